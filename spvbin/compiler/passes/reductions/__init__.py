"""Finds the parallelism of loops that accumulate, as `analysis/accumulators.py` recognises them.

Some loops must be restated first: `promotion` takes accumulators out of memory, `keys` and `restarts` give extremes
their plain form, and `searches` takes the `break` out of a loop.

`sharing` tells whether a team of invocations can take such a loop. The team runs it in `rounds`, and reads its
`streams` as vectors. To give a nest the whole grid, `splitting` cuts its loops into `chunks`, and `scatter` makes its
updates atomic; `schedule/exposure.py` chooses between the two. `partials` has the algebra that they have in common.
"""
