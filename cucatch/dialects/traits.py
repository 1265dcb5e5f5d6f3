"""How the passes see ops. A dialect opts in by giving its ops these traits.

An op with none of them, and without xDSL's `Pure`, is assumed to do anything: no access is
moved across it, and code around it is only versioned behind a block-uniform guard.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation, SSAValue
from xdsl.traits import OpTrait, Pure

from cucatch.dialects.internals import type_of

Input = SSAValue | int


class Condition(NamedTuple):
    """An `i1` value that must be true, or false if `negated`."""

    value: SSAValue
    negated: bool = False


class Access(NamedTuple):
    """One address operand: `size` bytes at `operands[operand] + offset`."""

    operand: int
    space: str  # "global", "shared", "shared::cluster", "local", "const" or "generic"
    action: str  # "read", "write" or "atomic"; "hint" if no byte is touched
    size: int
    align: int = 1
    offset: int = 0
    mask: Condition | None = None  # the access happens only where this holds
    unless: Condition | None = None  # and only where this does not
    length: SSAValue | None = None  # if given, the size is `size + length * scale`
    scale: int = 1
    limit: int = 0  # the most that such a size can be, if that is known
    lanes: int = 32  # only the first so many lanes of a warp access memory
    skipped: int = 0  # leading bytes that are not touched, or are loaded but never used
    barrier: bool = False  # other threads may be waiting for it
    unchecked: str = ""  # why it cannot be checked, if it cannot
    # These two only take bytes away, so what holds of the whole access holds of what is left.
    byte_mask: Input | None = None  # bit i is clear if byte i of every 16 is not touched
    ignored: tuple[Input, ...] = ()  # how many bytes at the start and at the end are not touched
    # If set, a tensor map gives the size: of its "box" in shared memory, or a "tile" from its base.
    sized_by_map: str = ""

    @property
    def is_bulk(self) -> bool:
        """Whether it may be longer than the bytes that it is aligned to."""
        return self.size > self.align if self.length is None else not self.limit


class Arithmetic(NamedTuple):
    """What an op's one integer result is.

    | kind | inputs | result |
    |---|---|---|
    | copy, neg, not | a | `a`, `-a`, `~a` |
    | add, sub, mul, div, rem, min, max, and, or, xor, shl, shr | a, b | as in C, wrapping |
    | mad | a, b, c | `a * b + c` |
    | mulhi | a, b | the upper half of the product |
    | extract | a, start, count | a field of bits |
    | mask | start, count | a field of ones |
    | select | a, b, p | `p ? a : b` |
    | compare | a, b | `detail` is eq, ne, lt, le, gt or ge |
    | convert | a | truncated or extended |
    | to_generic, from_generic | a | the address in or from the space in `detail` |
    | map | a, rank | the same shared address in another block of the cluster |
    | special, symbol | none | the special register or address named in `detail` |
    """

    kind: str
    inputs: tuple[Input, ...]
    signed: bool = False
    source_bits: int = 0  # convert, compare, widening mul and mad: the inputs' width
    detail: str = ""


class Effect(IntEnum):
    """What an op does beyond producing results. Each level includes those below."""

    NONE = 0
    READS = 1  # a plain load
    WRITES = 2  # changes memory or hidden state
    ORDERS = 3  # may see what other threads did: atomics, fences, volatile loads
    CONVERGENT = 4  # threads must reach it together: barriers, warp-wide ops, calls


class AccessesMemory(OpTrait, ABC):
    """The op reads or writes through address operands.

    Base analysis replaces each such operand with a `!cucatch.ptr`, which the op must accept.
    """

    @abstractmethod
    def accesses(self, op: Operation) -> Sequence[Access]: ...


class ComputesInteger(OpTrait, ABC):
    """The op is pure integer or address arithmetic."""

    @abstractmethod
    def arithmetic(self, op: Operation) -> Arithmetic | None: ...


class HasEffect(OpTrait, ABC):
    """Says exactly what the op does, where the other traits would suggest too much or little."""

    @abstractmethod
    def effect(self, op: Operation) -> Effect: ...


class _Traits(NamedTuple):
    memory: AccessesMemory | None
    integer: ComputesInteger | None
    effect: HasEffect | None
    pure: bool


@cache
def _traits(kind: type[Operation]) -> _Traits:
    return _Traits(
        next((trait for trait in kind.traits if isinstance(trait, AccessesMemory)), None),
        next((trait for trait in kind.traits if isinstance(trait, ComputesInteger)), None),
        next((trait for trait in kind.traits if isinstance(trait, HasEffect)), None),
        any(isinstance(trait, Pure) for trait in kind.traits),
    )


def accesses_of(op: Operation) -> Sequence[Access]:
    """An `Access` for each of the op's addresses.

    In a twin, a copy through a tensor map has one more operand than its text names, for its tile.
    """
    trait = _traits(type(op)).memory
    return () if trait is None else trait.accesses(op)


def arithmetic_of(value: Input) -> Arithmetic | None:
    """The `Arithmetic` that computes an integer, if that is known."""
    op: Operation | None = getattr(value, "op", None)  # far quicker than asking its class
    if op is None:
        return None
    trait = _traits(type(op)).integer
    return None if trait is None else trait.arithmetic(op)


def effect_of(op: Operation) -> Effect:
    """What the op does beyond producing results."""
    traits = _traits(type(op))
    if traits.effect is not None:
        return traits.effect.effect(op)
    if traits.integer is not None or traits.pure:
        return Effect.NONE
    if traits.memory is None:
        return Effect.CONVERGENT
    actions = {access.action for access in traits.memory.accesses(op)}
    if "atomic" in actions:
        return Effect.ORDERS
    return Effect.WRITES if "write" in actions else Effect.READS


def bits_of(value: SSAValue) -> int:
    """The width of an integer value, or 0 for any other type."""
    kind = type_of(value)
    return kind.width.data if type(kind) is IntegerType else 0


def without_copies(value: Input) -> Input:
    while (op := arithmetic_of(value)) is not None and op.kind == "copy":
        value = op.inputs[0]
    return value


def constant_of(value: Input) -> int | None:
    """The number that a value always is, if there is one."""
    if type(value) is int:
        return value
    value = without_copies(value)
    return value if isinstance(value, int) else None


def signed_value(number: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (number + half) % (1 << bits) - half
