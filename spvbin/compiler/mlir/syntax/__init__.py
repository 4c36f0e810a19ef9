"""The custom forms, and parts of them, for which MLIR has C++ and no format: one file a dialect."""
