"""Front ends: PTX text, CUDA C++ and MLIR become the `ptx` dialect."""
