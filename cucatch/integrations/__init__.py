"""What `cucatch run` and `cucatch nvcc` need."""
