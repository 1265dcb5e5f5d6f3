"""An instruction being compiled: its modifiers, and readers and writers for its operands."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable

import numpy as np

from cucatch.frontends.ptx.syntax import (
    Address,
    Group,
    Immediate,
    Instruction,
    Operand,
    Register,
    Special,
    Symbol,
)
from cucatch.simulator.addressing import locate
from cucatch.simulator.flow import Block
from cucatch.simulator.memory import WINDOWS
from cucatch.simulator.program import Program
from cucatch.simulator.register_file import WORD, View, word_name
from cucatch.simulator.routine import Routine
from cucatch.simulator.special import special_register
from cucatch.simulator.stack import frame_address
from cucatch.simulator.threads import Reader, Step, Threads, Writer
from cucatch.simulator.values import (
    DTYPES,
    UNSIGNED,
    Array,
    DType,
    UnsupportedError,
    literal_bits,
    spread,
)

SINK = Special("_")
Operation = Callable[..., Array]


class Site:
    def __init__(
        self, program: Program, routine: Routine, block: Block, instruction: Instruction
    ) -> None:
        self.program = program
        self.routine = routine
        self.block = block
        self.operands = instruction.operands
        self.name, *self.modifiers = instruction.opcode.split(".")
        self.types = [word for word in self.modifiers if word in DTYPES or word == "b128"]
        bare = (word.partition("::")[0] for word in self.modifiers)
        self.spaces = [word for word in bare if word in WINDOWS]

    @property
    def type(self) -> str:
        return self.types[-1]

    @property
    def space(self) -> str:
        """The state space, or nothing for a generic access."""
        return self.spaces[0] if self.spaces else ""

    @property
    def following(self) -> int:
        """The block at which threads go on, for an instruction that ends its own."""
        assert self.block.following
        return self.block.following.rank

    def moved_to(self, routine: Routine) -> Site:
        """The same instruction, with operands that name another function's registers."""
        moved = copy.copy(self)
        moved.routine = routine
        return moved

    def has(self, *modifiers: str) -> bool:
        return any(modifier in self.modifiers for modifier in modifiers)

    def choice(self, options: Iterable[str], default: str | None = None) -> str:
        """Which of some modifiers the instruction has."""
        chosen = next((word for word in self.modifiers if word in options), default)
        if chosen is None:
            raise UnsupportedError
        return chosen

    def allow(self, *modifiers: str) -> None:
        """Refuse modifiers other than these and types, rather than ignore what they mean."""
        for word in self.modifiers:
            if word not in modifiers and word not in self.types:
                raise UnsupportedError(f"it does not know .{word}")

    def apply(self, operation: Operation, result: str, *sources: str) -> Step:
        """The step `operands[0] = operation(*operands[1:])`, given the operands' types."""
        write = self.target(self.operands[0], result)
        readers = [self.source(*pair) for pair in zip(self.operands[1:], sources, strict=True)]
        if len(readers) == 1:
            (a,) = readers
            return lambda threads: write(threads, operation(a(threads)))
        if len(readers) == 2:
            a, b = readers
            return lambda threads: write(threads, operation(a(threads), b(threads)))
        return lambda threads: write(threads, operation(*[read(threads) for read in readers]))

    def reader(self, register: str, size: int, dtype: DType, offset: int = 0) -> Reader:
        number = self.routine.view_number(View(register, size, dtype, offset))
        return lambda threads: threads.registers[number][threads.index]

    def writer(self, register: str, size: int, dtype: DType, offset: int = 0) -> Writer:
        number = self.routine.view_number(View(register, size, dtype, offset))

        def write(threads: Threads, values: Array) -> None:
            threads.registers[number][threads.index] = values

        return write

    def source(self, operand: Operand, type_name: str) -> Reader:
        """Its result may be a view of a register, or one element for all threads."""
        dtype = DTYPES[type_name]
        if isinstance(operand, Register) and operand.bits <= 64:
            size = max(operand.bits // 8, 1)
            if size < dtype.itemsize:
                narrow = self.reader(operand.name, size, UNSIGNED[size])
                return lambda threads: narrow(threads).astype(dtype)
            read = self.reader(operand.name, size, dtype)
            return (lambda threads: ~read(threads)) if operand.negated else read
        if isinstance(operand, Immediate):
            return constant(literal_bits(operand, type_name), type_name)
        if isinstance(operand, Special):
            special = special_register(operand.name)
            return lambda threads: special(threads).astype(dtype, copy=False)
        if isinstance(operand, Symbol):
            address = self._symbol_address(operand.name)
            return lambda threads: (address(threads) + operand.offset).astype(dtype)
        if isinstance(operand, Group) and len(operand.items) == 1:
            return self.source(operand.items[0], type_name)
        raise UnsupportedError("an operand has an unexpected form")

    def vector(self, operand: Operand, type_name: str) -> Reader:
        """As `source`, with an element for each thread."""
        read = self.source(operand, type_name)
        if isinstance(operand, Register):
            return read
        return lambda threads: spread(read(threads), threads.count)

    def target(self, operand: Operand, type_name: str) -> Writer:
        """Values are cut to the register's size, or extended as their own signedness says."""
        if operand == SINK:
            return lambda threads, values: None
        if isinstance(operand, Group) and len(operand.items) == 1:
            return self.target(operand.items[0], type_name)
        if not isinstance(operand, Register) or operand.bits > 64:
            raise UnsupportedError("its destination has an unexpected form")
        size, dtype = max(operand.bits // 8, 1), DTYPES[type_name]
        return self.writer(operand.name, size, dtype if size == dtype.itemsize else UNSIGNED[size])

    def elements(self, operand: Operand, type_name: str) -> tuple[list[Operand], str]:
        """The scalars of an operand that may be a vector or 128 bits wide, and their type."""
        items: list[Operand] = list(operand.items) if isinstance(operand, Group) else [operand]
        if type_name != "b128":
            return items, type_name
        return [half for item in items for half in _halves(item)], "b64"

    def results(self) -> tuple[Operand, Operand]:
        """Both sides of a destination `d|p`. The second is the sink if there is none."""
        first = self.operands[0]
        if isinstance(first, Group) and first.kind == "|":
            return first.items[0], first.items[1]
        return first, SINK

    def address(self, operand: Operand, space: str) -> Reader:
        """The int64 addresses that `[...]` denotes in a space."""
        if not isinstance(operand, Address) or operand.extra:
            raise UnsupportedError("its address has an unexpected form")
        offset = operand.offset
        if operand.base is None:
            return constant(offset, "s64")
        if isinstance(operand.base, Symbol):
            base = self._symbol_address(operand.base.name)
            offset += 0 if space else WINDOWS[self._symbol_space(operand.base.name)]
        else:
            base = self.source(operand.base, "s64")
        if not offset:
            return base
        displacement = _array(offset, "s64")
        return lambda threads: base(threads) + displacement

    def locator(self, operand: Operand, space: str, alignment: int) -> Reader:
        """Where in `Memory` each thread's access lies."""
        address = self.address(operand, space)

        def offsets(threads: Threads) -> Array:
            return locate(threads.batch, threads.lanes, space, address(threads), alignment)

        return offsets

    def _symbol_space(self, name: str) -> str:
        routine = self.routine
        if name in routine.frame_layout[0]:
            return "local"
        variable = routine.variables.get(name) or self.program.variables.get(("", name))
        return variable.space if variable else "global"

    def _symbol_address(self, name: str) -> Reader:
        routine = self.routine
        if name in routine.frame_layout[0]:
            return frame_address(routine, name)
        if name in routine.parameter_addresses:
            return constant(routine.parameter_addresses[name], "s64")
        key = self.program.key(routine.function.name, name)
        if self._symbol_space(name) == "shared":
            return lambda threads: threads.batch.launch.shared_addresses[key]
        return constant(self.program.address(key), "s64")


def constant(value: int, type_name: str) -> Reader:
    values = _array(value, type_name)
    return lambda threads: values


def _array(value: int, type_name: str) -> Array:
    return np.array([value % (1 << 64)], np.uint64).astype(DTYPES[type_name])


def _halves(operand: Operand) -> list[Operand]:
    if isinstance(operand, Register):
        return [Register(word_name(operand.name, offset), 64) for offset in (0, WORD)]
    if operand == SINK:
        return [SINK, SINK]
    raise UnsupportedError("a 128-bit operand is not a register")


Compiler = Callable[[Site], Step]
COMPILERS: dict[str, Compiler] = {}


def compiles(*names: str) -> Callable[[Compiler], Compiler]:
    """Register the function that turns instructions with these mnemonics into steps."""

    def register(compiler: Compiler) -> Compiler:
        COMPILERS.update(dict.fromkeys(names, compiler))
        return compiler

    return register


def nothing(threads: Threads) -> None:
    """The step of an instruction that has no effect here."""
