"""The detection suite's cases, and the ways to run them."""
