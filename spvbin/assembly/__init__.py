"""SPIR-V assembly text, as spirv-dis prints it and spirv-as reads it."""
