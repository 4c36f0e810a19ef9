"""What runs when: turns a `func.func` of plain loops into a `gpu.func` that gives the same result on any grid.

    scf.for %i = 0 to %n { A(%i) }          gpu.func {
    scf.for %j = 0 to %n { B(%j) }    ->      band (%i in 0 to %n) { A(%i)  B(%i) }   // as `tile` emits it
                                            }

`parallel_axes` draws the parallel loops out into a band. `mapping` gives that to the grid, or else runs the
function's `phases` on one workgroup, or all of it on one invocation.
"""
