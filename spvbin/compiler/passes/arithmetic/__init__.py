"""Says the operations that Vulkan lacks, or defines otherwise than MLIR, as formulas in those that it has."""
