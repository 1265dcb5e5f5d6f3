"""The compiler in `cucatch run`, which makes a kernel's plan and twins when the shim asks."""
