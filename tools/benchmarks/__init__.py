"""The benchmark's kernels, their inputs, and how they are timed and reported."""
