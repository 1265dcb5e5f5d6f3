"""What can be reached in a graph that a function describes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def closure(first: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    """`first`, and all that follows from them."""
    found = set(pending := list(first))
    while pending:
        new = set(following(pending.pop())) - found
        found |= new
        pending += new
    return found
