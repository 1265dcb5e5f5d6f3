"""Converts between the indices of several dimensions and one index that counts through them all.

A basis is the sizes of all those dimensions but the first, whose index has no limit.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation

from cucatch.frontends.mlir import scalars
from cucatch.frontends.mlir.emitter import Emitter, Index, Unsupported
from cucatch.frontends.mlir.views import merge, numbers_of


def divide(out: Emitter, a: Index, b: Index) -> tuple[Index, Index]:
    """The quotient, rounded down, and the remainder. MLIR asks that the divisor is positive."""
    if isinstance(b, int) and b <= 0:
        raise Unsupported(f"division by {b}")
    if isinstance(a, int) and isinstance(b, int):
        return divmod(a, b)
    if isinstance(b, int) and b.bit_count() == 1:
        quotient = out.compute("b64", "shr.s64", a, b.bit_length() - 1)
        return quotient, out.compute("b64", "and.b64", a, b - 1)
    quotient, rest = (out.compute("b64", f"{name}.s64", a, b) for name in ("div", "rem"))
    is_negative = out.compute("pred", "setp.lt.s64", a, 0)
    is_short = out.both(is_negative, out.compute("pred", "setp.ne.s64", rest, 0))
    return (
        scalars.select(out, "b64", is_short, out.multiply_add(quotient, 1, -1), quotient),
        scalars.select(out, "b64", is_short, out.multiply_add(rest, 1, b), rest),
    )


def basis_of(out: Emitter, op: Operation, rank: int) -> tuple[Index, ...]:
    """That of an `affine` op, which may give the first size too."""
    static = numbers_of(op, "static_basis")
    dynamic = op.operands[len(op.operands) - static.count(DYNAMIC_INDEX) :]
    if len(static) - rank not in (-1, 0):
        raise Unsupported(f"basis of {len(static)} sizes at rank {rank}")
    return merge(static, map(out.index, dynamic))[len(static) - rank + 1 :]


def linearize(out: Emitter, indices: Sequence[Index], basis: Sequence[Index]) -> Index:
    position, *others = indices
    for index, size in zip(others, basis, strict=True):
        position = out.multiply_add(position, size, index)
    return position


def delinearize(out: Emitter, position: Index, basis: Sequence[Index]) -> list[Index]:
    inner: list[Index] = []
    for size in reversed(basis):
        # An empty dimension has no index that is right, so any will do.
        divisor = max(size, 1) if isinstance(size, int) else out.compute("b64", "max.s64", size, 1)
        position, index = divide(out, position, divisor)
        inner.insert(0, index)
    return [position, *inner]
