"""Builds one op that holds several PTX instructions.

A check is a handful of instructions, a branch and a call. As one op it costs the compiler a
tenth of what its own ops and blocks would.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from cucatch.dialects import editing, ptx
from cucatch.dialects.templates import UNIQUE

Item = SSAValue | int | str
ALL_LANES = 0xFFFFFFFF


class Snippet:
    def __init__(self) -> None:
        self._operands: dict[SSAValue, str] = {}
        self._widths: list[int] = []
        self._lines: list[str] = []
        self._leaves = False
        self._temporaries = 0

    def text(self, item: Item) -> str:
        if isinstance(item, (str, int)):
            return str(item)
        if item not in self._operands:
            self._operands[item] = f"%{len(self._operands)}"
        return self._operands[item]

    def result(self, bits: int) -> str:
        self._widths.append(bits)
        return f"#{len(self._widths) - 1}"

    def temporary(self, bits: int) -> str:
        self._temporaries += 1
        name = f"%t{self._temporaries}"
        self._lines.append(f".reg .{'pred' if bits == 1 else f'b{bits}'} {name};")
        return name

    def emit(self, opcode: str, *items: Item, when: str = "") -> None:
        guard = f"@{when} " if when else ""
        fields = []
        for item in items:
            fields.append(item if type(item) is str else self.text(item))
        self._lines.append(f"{guard}{opcode} {', '.join(fields)};")

    def compute(self, bits: int, opcode: str, *items: Item) -> str:
        name = line = self.temporary(bits)
        for item in items:
            line = f"{line}, {item if type(item) is str else self.text(item)}"
        self._lines.append(f"{opcode} {line};")
        return name

    def halves(self, wide: Item) -> tuple[str, str]:
        """The low and the high 32 bits."""
        low, high = self.temporary(32), self.temporary(32)
        self.emit("mov.b64", f"{{{low}, {high}}}", wide)
        return low, high

    def at(self, base: Item, offset: int) -> str:
        return f"[{self.text(base)}+{offset}]"

    def call(self, function: str, *arguments: Item, result: str = "") -> None:
        passed = f"({', '.join(map(self.text, arguments))})"
        self.emit("call", *[f"({result})"] * bool(result), function, passed)

    def declare(self, text: str) -> None:
        self._lines.append(f"{text};")

    def leave_if(self, condition: str) -> None:
        """Skip the rest of the snippet."""
        self._leaves = True
        self.emit("bra", f"$done{UNIQUE}", when=condition)

    def leave_unless(self, condition: str) -> None:
        self.leave_if(f"!{condition}")

    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        """Branch round what is emitted inside the `with`."""
        label = f"$past{len(self._lines)}_{UNIQUE}"
        self.emit("bra", label, when=f"!{condition}")
        yield
        self._lines.append(f"{label}:")

    def insert_before(self, anchor: Operation) -> list[SSAValue]:
        text = "\n\t".join(["{", *self._lines, f"$done{UNIQUE}: }}" if self._leaves else "}"])
        op = editing.instruction(ptx.InstOp, text, list(self._operands), self._widths)
        return list(editing.insert_before(anchor, op).results)


def emit_before(anchor: Operation, bits: int, opcode: str, *items: Item) -> SSAValue:
    [result] = editing.insert_before(
        anchor, editing.single(ptx.InstOp, bits, opcode, items)
    ).results
    return result
