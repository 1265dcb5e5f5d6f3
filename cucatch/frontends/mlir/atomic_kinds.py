"""The kinds of `memref.atomic_rmw`, which the generic form gives as numbers.

MLIR 22 renumbered them, and xDSL follows it. Nothing in a file says which release printed it.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute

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
    return _suitable(op.kind.value.data, op.value.type, kinds)


def kind_of_reduction(number: int, type_: Attribute) -> str | None:
    """`affine.parallel` numbers its reductions in the same way."""
    return _suitable(number, type_, _KINDS_OF_21) or _suitable(number, type_, KINDS)


def operation_of(kind: str) -> str:
    return f"arith.{kind}i" if kind[-1] in "su" else f"arith.{kind}"


def _suitable(number: int, type_: Attribute, kinds: Sequence[str]) -> str | None:
    if not 0 <= number < len(kinds):
        return None
    is_integer = isinstance(type_, IntegerType | IndexType)
    suits = kinds[number] == "assign" or kinds[number].endswith("f") != is_integer
    return kinds[number] if suits else None


def renumber(ops: Sequence[memref.AtomicRMWOp]) -> None:
    """Takes those that mlir-opt printed for MLIR 21's, unless their types rule that out."""
    found = [kind_of(op, _KINDS_OF_21) for op in ops]
    for op, kind in zip(ops, found, strict=True) if None not in found else ():
        op.properties["kind"] = IntegerAttr(KINDS.index(kind), 64)
