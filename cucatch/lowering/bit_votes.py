"""Steers checked code round a fault in ptxas.

ptxas merges tests of one register's bits into an instruction that fills all seven predicate
registers. If those are then live across a call, as they are in CUB's radix sort once a failed
check can call out, it gives up: "Register allocation failed with register count of '7'".
Comparing with a zero that it cannot see through keeps the tests apart.
"""

from __future__ import annotations

import re

_DEFINITION = re.compile(r"^(?=(?:\.\w+ )*\.(?:func|entry) )", re.MULTILINE)
_CHECKED_NAME = re.compile(r"[^\n]*\w__cucatch\w*\(")
_VOTED_TEST = re.compile(
    r"^\t(setp\.(?:ne|eq)\.[bus]32 %\w+, %\w+), 0;(?=\n(?:\t\.loc .*\n)?\tvote\.)", re.MULTILINE
)
_OPAQUE_TEST = (
    r"\t{ .reg .b32 %zero; mov.u32 %zero, %dynamic_smem_size; shr.u32 %zero, %zero, 31; "
    r"\1, %zero; }"
)


def separate_bit_votes(ptx: str) -> str:
    """Equivalent PTX, given what the compiler emits. The original functions are not touched."""
    if "vote." not in ptx:
        return ptx
    return "".join(
        _VOTED_TEST.sub(_OPAQUE_TEST, part) if _CHECKED_NAME.match(part) else part
        for part in _DEFINITION.split(ptx)
    )
