"""The intermediate representation: MLIR's operations, values, regions and attributes."""
