"""The Python front end: from a function's syntax tree to the IR that the MLIR parser gives.

It interprets the function once, with stand-ins for what is known only at run time (`values`). Constants are
computed on the spot, calls are inlined, and whatever touches a stand-in emits operations. From the top down:

| File | Job |
| --- | --- |
| `translate`, `signature` | a kernel and the types of its parameters |
| `statements`, `expressions`, `liveness` | the syntax |
| `library`, `prelude` | the functions that a kernel may call |
| `sequences`, `arrays`, `checks` | iteration, views, memory accesses and their bounds |
| `control` | branches and loops, and the variables that they merge |
| `arithmetic`, `indices`, `writer` | NumPy's scalar operations |
| `source`, `script`, `constants` | what is read from outside: text, globals and closures |
"""
