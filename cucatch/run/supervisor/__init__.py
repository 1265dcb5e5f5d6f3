"""The `cucatch run` process: it starts the program, and turns what the shim finds into reports."""
