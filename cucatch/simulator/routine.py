"""A function made ready to run: its frame, its registers and its blocks of compiled steps."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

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
from cucatch.simulator.memory import LOCAL_END, PARAMETERS
from cucatch.simulator.threads import Reader, Step, Threads, View, Writer
from cucatch.simulator.values import DTYPES, Array, DType, FaultError, round_up

if TYPE_CHECKING:
    from cucatch.simulator.program import Program

WORD = 8  # call parameters and 128-bit registers are held as registers of this many bytes
_STACK_ALIGNMENT = 16


class Routine:
    def __init__(self, program: Program, function: Function, number: int) -> None:
        self.program = program
        self.function = function
        self.number = number
        self.views: list[View] = []
        self.steps: dict[int, list[tuple[Step, Instruction | None]]] = {}  # by block, once reached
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
    def _stack_use(self) -> tuple[int, int, int] | None:
        """The frame's alignment, and the views that hold its base and the caller's stack."""
        offsets = self.frame_layout[0]
        if not offsets and not any(item.opcode.startswith("alloca") for item in self.instructions):
            return None
        alignment = max([_STACK_ALIGNMENT, *(self.variables[name].align for name in offsets)])
        return alignment, self._hidden("frame"), self._hidden("caller's stack")

    def enter(self, threads: Threads) -> None:
        if self._stack_use:
            alignment, base, saved = self._stack_use
            threads.registers[saved][threads.index] = threads.batch.stack_pointers[threads.index]
            threads.registers[base][threads.index] = push(threads, self.frame_layout[1], alignment)

    def leave(self, threads: Threads) -> None:
        if self._stack_use:
            saved = threads.registers[self._stack_use[2]]
            threads.batch.stack_pointers[threads.index] = saved[threads.index]

    def frame_address(self, name: str) -> Reader:
        base, offset = self._hidden("frame"), self.frame_layout[0][name]
        return lambda threads: threads.registers[base][threads.index] + offset

    def reader(self, register: str, size: int, dtype: DType, offset: int = 0) -> Reader:
        number = self._number(View(register, size, dtype, offset))
        return lambda threads: threads.registers[number][threads.index]

    def writer(self, register: str, size: int, dtype: DType, offset: int = 0) -> Writer:
        number = self._number(View(register, size, dtype, offset))

        def write(threads: Threads, values: Array) -> None:
            threads.registers[number][threads.index] = values

        return write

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
        return self._number(View(f"<{name}>", WORD, DTYPES["s64"], 0))

    def _number(self, view: View) -> int:
        if view not in self._view_numbers:
            self._view_numbers[view] = len(self.views)
            self.views.append(view)
        return self._view_numbers[view]


def word_name(name: str, offset: int) -> str:
    """The register that holds a byte of a call parameter or of a 128-bit register."""
    return f"{name}#{offset // WORD}"


def lay_out(variables: list[Variable], start: int, grain: int = 1) -> tuple[dict[str, int], int]:
    """Place variables one after another. Returns their offsets, and the end."""
    offsets = {}
    for variable in variables:
        offsets[variable.name] = start = round_up(start, max(variable.align, grain))
        start += round_up(variable.size or 0, grain)
    return offsets, start


def push(threads: Threads, size: Array | int, alignment: int) -> Array:
    """Take room from each thread's stack, and return its local address."""
    batch = threads.batch
    pointers: Array = batch.stack_pointers[threads.index] - size
    pointers &= -alignment
    overflowing = (LOCAL_END - pointers).view(np.uint64) > batch.launch.stack_bytes
    if np.count_nonzero(overflowing):
        raise FaultError("stack overflow", int(overflowing.argmax()))
    batch.stack_pointers[threads.index] = pointers
    return pointers
