"""Checked functions have larger frames, and recursion that fitted before must still fit."""

from __future__ import annotations

import contextlib
import graphlib
import re

# The limit on a thread's stack becomes this many times the program's, and these bytes more.
# The margin is for the kernel's own frame, the last checked ones and the support routines.
#: For kernels that recurse, call through pointers or use `alloca`, the stack grows by this factor
#: and these bytes, also under `cucatch run`. Deeper recursion goes on unchecked.
STACK_FACTOR, STACK_MARGIN = 4, 2048

_FUNCTION = re.compile(r"\.(?:entry|func)\s*(?:\.attribute\S*\s*)?(?:\([^)]*\)\s*)?([\w$%]+)")
_CALL = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?([\w$%]+)")
_UNKNOWN_DEPTH = (".callprototype", "alloca.")


def stack_budget(asked: int, given: int) -> int:
    """`Context.stack_budget`, which leaves the program's own limit to unchecked recursion."""
    return max(given - asked - STACK_MARGIN, 1)


def with_unbounded_stack(ptx: str) -> set[str]:
    """The functions whose depth the assembler cannot tell, so that the context's limit applies."""
    _, *pieces = _FUNCTION.split(re.sub(r"//.*", "", ptx))
    calls = graphlib.TopologicalSorter[str]()
    for name, body in zip(pieces[::2], pieces[1::2], strict=True):
        as_if_recursive = [name] * any(word in body for word in _UNKNOWN_DEPTH)
        calls.add(name, *_CALL.findall(body), *as_if_recursive)
    with contextlib.suppress(graphlib.CycleError):
        calls.prepare()
    unbounded = set(pieces[::2])
    while leaves := calls.get_ready():
        unbounded.difference_update(leaves)
        calls.done(*leaves)
    return unbounded
