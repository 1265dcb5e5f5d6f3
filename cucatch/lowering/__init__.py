"""Check ops to `ptx` ops, and those to PTX text."""
