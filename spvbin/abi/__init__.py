"""What the compiler and the host agree on: types, layouts, push constants and the kernel description."""
