"""Finds the functions that are missing from a native stack because they ended in a jump.

An optimising compiler does that to `void launch() { kernel<<<1, 1>>>(); }`, and so takes away
the very line that a report should name.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence

from cucatch.run.supervisor import binutils

Address = tuple[str, int]  # a file, and a place in it

_LONGEST_CHAIN = 3
_PART_OF_FUNCTION = re.compile(r"(_body)?(\..*)?$")  # as the shim's hooks and the compiler split it

_symbol_at = functools.cache(binutils.symbol_at)
_jumps_out_of = functools.cache(binutils.jumps_out_of)


@functools.cache
def jumps_between(inner: Address, outer: Address) -> Sequence[Address]:
    """The jumps that led from the call at `outer` to `inner`'s function, the last one first.

    Where there is more than one way, none is guessed.
    """
    called = binutils.callee(*outer)
    reached = called and _PART_OF_FUNCTION.sub("", _symbol_at(*inner))
    if not reached:
        return ()
    files = list(dict.fromkeys([outer[0], inner[0]]))
    ways = list(_ways(called, reached, files, _LONGEST_CHAIN))
    return ways[0] if len(ways) == 1 else ()


def _ways(start: str, end: str, files: Sequence[str], most: int) -> Iterator[list[Address]]:
    if _PART_OF_FUNCTION.sub("", start) == end:
        yield []
    elif most:
        for file in files:
            for address, target in _jumps_out_of(file, start):
                for way in _ways(target, end, files, most - 1):
                    yield [*way, (file, address)]
