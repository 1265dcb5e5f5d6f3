"""For a program with a pool of its own: `cucatch.declare_allocation` and `release_allocation`."""

from __future__ import annotations

import operator

from cucatch.errors import CucatchError
from cucatch.run import client


def declare_allocation(address: int, size: int) -> None:
    """Make `size` bytes of a larger device allocation an allocation of their own.

    Kernels that are given a pointer into them may reach no further. Outside `cucatch run` this
    does nothing.
    """
    client.declare_allocation(_unsigned(address, "address"), _unsigned(size, "size"))


def release_allocation(address: int) -> None:
    """Free what `declare_allocation` declared. Kernels that are already queued may still use it."""
    client.release_allocation(_unsigned(address, "address"))


def _unsigned(value: int, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise CucatchError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not 0 <= number < 1 << 64:
        raise CucatchError(f"{name} must be from 0 to 2**64 - 1, not {number}")
    return number
