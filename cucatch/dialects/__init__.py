"""The `ptx` and `cucatch` dialects, and the traits through which passes see ops."""
