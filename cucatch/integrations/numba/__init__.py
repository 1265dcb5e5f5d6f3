"""Numba: the names and lines of its kernels, and when its arrays die."""
