"""The library that `cucatch run` preloads, as C source, and what compiles it."""
