"""The code of one dispatch: gives each invocation a tile of a band's points, as vector operations.

    band (%i in 0 to %n) {                  scf.for %t = %invocation to %tiles step %invocations {
      %a = memref.load %x[%i]         ->      %a = vector.transfer_read %x[%t * 4] : vector<4xf32>
      memref.store %a, %y[%i]                 vector.transfer_write %a, %y[%t * 4]
    }                                       }   // and then the points that fill no tile, one an invocation

`plan` makes the body of a tile: `tiling` chooses its shape, and `interior`, `registers`, `unroll` and `vectorize`
transform it. `emission` places it in the loops that `distribution` shares among the invocations.

A band that `contraction` can take apart gets a tile for each workgroup instead: see `staging`.
"""
