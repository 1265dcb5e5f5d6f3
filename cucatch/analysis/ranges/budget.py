"""A limit on the work of one function's range analysis, which keeps its time linear."""

from __future__ import annotations

# Real kernels take 1 or 2 steps an op, and small ones up to 9.
#: Range analysis takes at most {} steps for a function, and {_AN_OP} more for each op. Accesses
#: that it has not reached by then keep their plain checks.
_FLAT = 10_000
_AN_OP = 20


class Budget:
    """Counts steps and not seconds, so that the same input always gives the same output."""

    def __init__(self, ops: int = 0) -> None:
        self._left = self._whole = _FLAT + _AN_OP * ops

    def renew(self) -> None:
        self._left = self._whole

    def spend(self, steps: int = 1) -> bool:
        """False once it has run out. The caller must then give an answer that claims nothing."""
        self._left -= steps
        return self._left >= 0
