"""The Python front end: from a function's syntax tree to the IR that the MLIR parser gives.

It interprets the function once, with stand-ins for what is known only at run time (`values`). Constants are
computed on the spot, calls are inlined, and whatever touches a stand-in emits operations. From the top down:

| File | Job |
| --- | --- |
| `translate`, `signature`, `results` | a kernel, the types of its parameters, and what it returns |
| `arguments`, `accumulators` | on the finished IR: what the host computes, and which sums may change their order |
| `statements`, `expressions`, `liveness`, `inlining` | the syntax |
| `library`, `prelude`, `explicit`, `ndarray/` | the functions that a kernel may call |
| `sequences`, `arrays`, `ranges` | iteration, views, and subscripts with their bounds |
| `memrefs`, `sizes`, `recomputing` | the memory behind arrays, and the lengths of their axes |
| `operators` | operations on numbers whose type may depend on the path |
| `control`, `merging`, `slots`, `invariants` | branches and loops, and the variables that meet in them |
| `arithmetic`, `integers`, `floats`, `comparisons` | NumPy's scalars, and Python's own ints and floats |
| `writer`, `preconditions`, `host`, `checks` | settling what must hold: by proof, on the host, or on the device |
| `values`, `kinds` | the stand-ins and their types |
| `source`, `script`, `constants` | what is read from outside: text, globals and closures |
"""
