"""Seeded generators of CUDA kernels, for the differential and the property tests."""
