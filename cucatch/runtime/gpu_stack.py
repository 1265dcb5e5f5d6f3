"""Checked functions have larger frames, and recursion that fitted before must still fit."""

from __future__ import annotations

# The limit on a thread's stack becomes this many times the program's, and these bytes more.
# The margin is for the kernel's own frame, the last checked ones and the support routines.
#: For kernels that recurse, call through pointers or use `alloca`, the stack becomes {} times as
#: large plus {:bytes}, also under `cucatch run`. Deeper recursion goes on unchecked.
STACK_FACTOR, STACK_MARGIN = 4, 2048


def stack_budget(asked: int, given: int) -> int:
    """`Context.stack_budget`, which leaves the program's own limit to unchecked recursion."""
    return max(given - asked - STACK_MARGIN, 1)
