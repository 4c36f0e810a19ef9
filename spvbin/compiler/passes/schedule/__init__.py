"""What runs when: turns a `func.func` of plain loops into a host function, with a `gpu.launch` for each dispatch.

    scf.for %t {                               scf.for %t {
      scf.for %i { A(%i) }                       gpu.launch { band (%i) { A(%i)  B(%i) } }
      scf.for %i { B(%i) }               ->      gpu.launch { band (%i) { C(%i - 1, %i + 1) } }
      scf.for %i { C(%i - 1, %i + 1) }         }
    }

`planner` takes one block at a time. `forms` gives each nest its fastest form, by the estimates of `cost`: it tries
`exposure` for reductions, `fission`, `pivots` and `step_loops`. `fusion` then groups the nests into `tasks`.
`parallel_axes` finds each task's band, `dispatch` writes its code, and `host_function` puts the steps together.
"""
