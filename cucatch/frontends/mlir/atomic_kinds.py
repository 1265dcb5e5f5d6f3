"""The kinds of `memref.atomic_rmw`, which the generic form gives as numbers.

MLIR 22 renumbered them, and xDSL follows it. Nothing in a file says which release printed it.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, IntegerType

KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
_KINDS_OF_21 = (
    *("addf", "addi", "assign", "maximumf", "maxs", "maxu", "minimumf", "mins"),
    *("minu", "mulf", "muli", "ori", "andi", "maxnumf", "minnumf"),
)


def kind_of(op: memref.AtomicRMWOp, kinds: Sequence[str] = KINDS) -> str | None:
    """None if it has no kind that suits its type."""
    number = op.kind.value.data
    if not 0 <= number < len(kinds):
        return None
    is_integer = isinstance(op.value.type, IntegerType)
    suits = kinds[number] == "assign" or kinds[number].endswith("f") != is_integer
    return kinds[number] if suits else None


def renumber(ops: Sequence[memref.AtomicRMWOp]) -> None:
    """Takes those that mlir-opt printed for MLIR 21's, unless their types rule that out."""
    found = [kind_of(op, _KINDS_OF_21) for op in ops]
    for op, kind in zip(ops, found, strict=True) if None not in found else ():
        op.properties["kind"] = IntegerAttr(KINDS.index(kind), 64)
