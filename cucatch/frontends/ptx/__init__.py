"""PTX text to a syntax tree (`reader`), and that tree to SSA (`builder`)."""
