"""Checked functions have larger frames, and recursion that fitted before must still fit."""

from __future__ import annotations

# The margin is for the kernel's own frame, the last checked ones and the support routines.
#: For kernels that recurse, call through pointers or use `alloca`, the stack becomes {} times as
#: large, as far as 1/{} of the free memory allows, plus {:bytes}, also under `cucatch run`. Deeper
#: recursion goes on unchecked.
STACK_FACTOR, STACK_SHARE, STACK_MARGIN = 4, 8, 2048


def stack_needed(asked: int, free_memory: int, threads: int) -> int:
    """The driver keeps a stack for each of the `threads` that the device can hold at once.

    It also raises the limit by itself for a kernel with a large frame, so `asked` can be large.
    """
    spare = free_memory // STACK_SHARE // threads
    return asked + min((STACK_FACTOR - 1) * asked, spare) + STACK_MARGIN


def stack_budget(asked: int, given: int) -> int:
    """`Context.stack_budget`, which leaves the program's own limit to unchecked recursion."""
    return max(given - asked - STACK_MARGIN, 1)
