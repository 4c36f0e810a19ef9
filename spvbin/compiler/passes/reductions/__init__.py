"""Finds the parallelism of loops that accumulate, as `analysis/accumulators.py` recognises them.

`sharing` gives such a loop to a team of invocations. `exposure` rewrites a nest for the whole grid: `splitting` cuts
its loops into chunks, and `scatter` makes its updates atomic. `partials` has the algebra that they have in common.
"""
