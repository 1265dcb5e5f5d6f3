"""A function made ready to run: its blocks, the layout of its frame and its registers' numbers."""

from __future__ import annotations

from functools import cached_property

from cucatch.frontends.ptx.syntax import (
    Address,
    Function,
    Instruction,
    Operand,
    Register,
    Symbol,
    Variable,
)
from cucatch.simulator.flow import Block, ordered_blocks
from cucatch.simulator.memory import PARAMETERS
from cucatch.simulator.register_file import WORD, View
from cucatch.simulator.values import DTYPES, round_up

_STACK_ALIGNMENT = 16


class Routine:
    def __init__(self, function: Function, number: int) -> None:
        self.function = function
        self.number = number
        self.views: list[View] = []
        self._view_numbers: dict[View, int] = {}

    @cached_property
    def blocks(self) -> list[Block]:
        return ordered_blocks(self.function)

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [item for item in self.function.body or () if isinstance(item, Instruction)]

    @cached_property
    def variables(self) -> dict[str, Variable]:
        function = self.function
        return {item.name: item for item in function.results + function.params + function.variables}

    @cached_property
    def symbols(self) -> dict[str, bool]:
        """The names that the body uses, and whether each is ever used outside brackets."""
        names: dict[str, bool] = {}
        for instruction in self.instructions:
            for operand in instruction.operands:
                if isinstance(operand, Symbol):
                    names[operand.name] = True
                elif isinstance(operand, Address) and isinstance(operand.base, Symbol):
                    names.setdefault(operand.base.name, False)
        return names

    @cached_property
    def calls_indirectly(self) -> bool:
        return any(
            isinstance(operand, Register)
            for instruction in self.instructions
            if instruction.opcode.startswith("call")
            for operand in instruction.operands
        )

    @cached_property
    def parameter_addresses(self) -> dict[str, int]:
        """Where a kernel's parameters lie in the .param space."""
        parameters = self.function.params if self.function.is_kernel else []
        return lay_out(parameters, PARAMETERS.start)[0]

    @cached_property
    def frame_layout(self) -> tuple[dict[str, int], int]:
        """The offsets and total size of local variables, and of parameters used by address."""
        in_frame = [
            variable
            for name, variable in self.variables.items()
            if variable.space == "local"
            or (
                variable.space == "param"
                and self.symbols.get(name)
                and name not in self.parameter_addresses
            )
        ]
        return lay_out(in_frame, 0, WORD)

    @cached_property
    def stack_use(self) -> tuple[int, int, int] | None:
        """The frame's alignment, and the views that hold its base and the caller's stack."""
        offsets = self.frame_layout[0]
        if not offsets and not any(item.opcode.startswith("alloca") for item in self.instructions):
            return None
        alignment = max([_STACK_ALIGNMENT, *(self.variables[name].align for name in offsets)])
        return alignment, self.frame_view, self._hidden("caller's stack")

    @cached_property
    def frame_view(self) -> int:
        """The view that holds the frame's base."""
        return self._hidden("frame")

    def is_in_registers(self, operand: Operand | None) -> bool:
        """Whether this names a .param variable that needs no memory."""
        if not isinstance(operand, Symbol) or operand.name not in self.variables:
            return False
        return (
            self.variables[operand.name].space == "param"
            and operand.name not in self.parameter_addresses
            and operand.name not in self.frame_layout[0]
        )

    def _hidden(self, name: str) -> int:
        return self.view_number(View(f"<{name}>", WORD, DTYPES["s64"], 0))

    def view_number(self, view: View) -> int:
        if view not in self._view_numbers:
            self._view_numbers[view] = len(self.views)
            self.views.append(view)
        return self._view_numbers[view]


def lay_out(variables: list[Variable], start: int, grain: int = 1) -> tuple[dict[str, int], int]:
    """Place variables one after another. Returns their offsets, and the end."""
    offsets = {}
    for variable in variables:
        offsets[variable.name] = start = round_up(start, max(variable.align, grain))
        start += round_up(variable.size or 0, grain)
    return offsets, start
