"""CuPy: the names of its kernels, and the arrays in its pools."""
