"""What a call may lead to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from cucatch.dialects import ptx
from cucatch.dialects.traits import bits_of

# The driver provides these, so there is no checked copy to link with.
SYSTEM_CALLS = ("malloc", "free", "vprintf", "__assertfail")

_ALIGN = re.compile(r"\.align\s+(\w+)")

# How an argument is declared, or a bare register's bits, or None for a literal.
_Shape = tuple[str, str, str] | int | None


class CallShape(NamedTuple):
    """What a call through a pointer passes and takes."""

    arguments: tuple[_Shape, ...]
    results: tuple[_Shape, ...]

    @staticmethod
    def of(call: ptx.CallOp) -> CallShape:
        layout = call.call.data
        return CallShape(
            _shapes(layout.arguments, call.operands), _shapes(layout.results, call.results)
        )

    def fits(self, target: ptx.Signature) -> bool:
        return _fits(self.arguments, target.params) and _fits(self.results, target.results)


def _declared(prefix: str, suffix: str) -> tuple[str, str, str]:
    """What ptxas compares in a direct call: the width, and an array's length and alignment."""
    align = _ALIGN.search(prefix) if suffix else None
    return prefix.rpartition(".")[2].lstrip("usbf"), suffix, align[1] if align else ""


def _shapes(arguments: Sequence[ptx.Argument], values: Sequence[SSAValue]) -> tuple[_Shape, ...]:
    def shape(argument: ptx.Argument) -> _Shape:
        if argument.prefix:
            return _declared(argument.prefix, argument.suffix)
        item = argument.transfers[0].items[0]
        is_register = item[0] in "%#" and item[1:].isdigit()
        return bits_of(values[int(item[1:])]) if is_register else None

    return tuple(map(shape, arguments))


def _fits(shapes: Sequence[_Shape], params: Sequence[ptx.Declaration]) -> bool:
    def fits(shape: _Shape, param: ptx.Declaration) -> bool:
        if isinstance(shape, tuple):
            return shape == _declared(param.prefix, param.suffix)
        return not param.suffix and shape in (None, 8 * (param.size or 0))

    return len(shapes) == len(params) and all(map(fits, shapes, params))
