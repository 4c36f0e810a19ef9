"""The compiler: MLIR and Python in, a `Module` out."""
