"""What the compiler tells the runtime about checked PTX. Plain data, which travels with it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import NamedTuple

from cucatch.signatures import Declared

FORMAT_VERSION = 6


class Frame(NamedTuple):
    """A place in the source."""

    file: str
    line: int
    column: int


class Status(StrEnum):
    """How an access is covered, from the cheapest to the dearest.

    In the IR, only a checked access keeps its check. The others have a `cucatch.pointer`, or a
    `cucatch.tag_check` where a free could intervene. `LAUNCH` changes no op, so only a `Site`
    shows it.
    """

    SAFE = "always safe"  # in bounds in every launch
    LAUNCH = "provable at launch"  # needs no check in a launch whose proof holds
    GUARDED = "guarded"  # a guard covers it
    CHECKED = "checked each time"  # it has a check of its own
    UNCHECKED = "unchecked"  # counted as a gap: no launch that can reach it is called proved


@dataclass(frozen=True)
class Site:
    """One memory operand, pointer lookup or call of the input."""

    function: str  # as in the input, so mangled
    action: str  # "read", "write", "atomic"; or, which are not accesses, "call" and "lookup"
    space: str  # "global", "shared", "local", "const", "generic", "param"; "" if none
    opcode: str
    frames: tuple[Frame, ...]  # innermost first; the PTX line where there is no line info
    status: Status
    reason: str  # why it has that status
    argument: int | None = None  # the kernel parameter that the address always derives from
    coarse: str = ""  # why its bounds are wider than its own object, if they are
    instruction: int = 0  # the same for the operands of one instruction

    @property
    def is_access(self) -> bool:
        return self.action in ("read", "write", "atomic")

    @property
    def reads_tensor_map(self) -> bool:
        """Whether its check or its proof relies on the layout in `cucatch.tensor_maps`."""
        return ".bulk.tensor" in self.opcode and self.status is not Status.UNCHECKED

    @property
    def is_gap(self) -> bool:
        """An unchecked access, or a call that may make some. A cache hint touches no byte."""
        return self.status is Status.UNCHECKED and (self.is_access or self.action == "call")


@dataclass(frozen=True)
class MemoryObject:
    """A variable or stack object. Object 0 stands for one that is not known."""

    name: str
    space: str
    size: int | None  # None for dynamic shared memory and alloca
    function: str = ""  # whose frame holds it
    frames: tuple[Frame, ...] = ()


class Array(NamedTuple):
    """What the source calls an array or a view whose indices are checked, and its elements."""

    name: str = ""
    type: str = ""


class Parameter(NamedTuple):
    name: str
    offset: int  # in the kernel's packed parameter buffer
    size: int
    type: str  # "u64", "f32"; "b8" for a struct


class Pointer(NamedTuple):
    """Eight bytes of a parameter that the kernel may use as a root pointer."""

    parameter: int
    offset: int  # in the packed parameter buffer
    passed: bool  # twins take its `abi.Bounds`; if not, they look it up
    address_only: bool  # never compared or stored, so stripping its tag changes nothing
    certain: bool  # false if it may as well be an integer
    exact: bool = False  # only a careful twin can take bounds for it that are in doubt
    nullable: bool = False  # with `exact`: the others can take null, too


class Step(IntEnum):
    """One step `(step, a, b)` of a `Proof`. `x[i]` is the value of the earlier step i."""

    CONSTANT = 0  # a, which fits 64 signed bits
    SIGNED = 1  # the b bytes at offset a of the packed parameters, as the program passed them
    UNSIGNED = 2
    LAUNCH = 3  # (grid x, y, z, block x, y, z, dynamic shared bytes)[a], as the host passed them
    OFFSET = 4  # pointers[a] without its tag, minus the base of its Bounds
    SIZE = 5  # the size in those Bounds
    ADD = 6  # x[a] + x[b]
    MULTIPLY = 7
    DIVIDE = 8  # rounds down; 0 if x[b] <= 0
    MODULO = 9  # in [0, x[b]); 0 if x[b] <= 0
    MINIMUM = 10
    MAXIMUM = 11
    WRAP_SIGNED = 12  # the low b bits of x[a]
    WRAP_UNSIGNED = 13


@dataclass(frozen=True)
class Proof:
    """Conditions on a launch under which every `Status.LAUNCH` access of a kernel is safe.

    It holds if each step in `conditions` is at least 0. Arithmetic is exact. It fails if a step
    does not fit 128 signed bits, or reads Bounds that are not a live `Origin.ARGUMENT`.
    """

    steps: tuple[tuple[int, int, int], ...]
    conditions: tuple[int, ...]
    by_site: tuple[tuple[int, tuple[int, ...]], ...]  # each site's share of the conditions
    complete: bool  # nothing else in the kernel needs a check


class KeyTerm(NamedTuple):
    """`factor` times the number in `size` bytes of the packed parameters, modulo 2**64."""

    offset: int
    size: int
    factor: int = 1


class Fixed(NamedTuple):
    """A kernel's accesses that do not depend on data, and the key of a launch.

    If no inline test failed in one launch, these are safe in any other with the same key: the same
    shape, the same `sums`, and the same offset, size and origin in the Bounds of `buffers`.
    """

    sites: tuple[int, ...]
    others: tuple[int, ...] | None  # the sites that still need checks; None if its calls may too
    sums: tuple[tuple[KeyTerm, ...], ...]
    buffers: tuple[int, ...]  # indices into the kernel's pointers


@dataclass(frozen=True)
class Kernel:
    """How to launch one kernel.

    Where `proof` holds and is complete, and every tagged pointer is `address_only`, launch
    `name` itself with those tags stripped. Where it only holds, launch `partial` if there is
    one. Otherwise launch `twin`. Twins take the arguments as given, then `abi.TwinHeader`.

    If there is a `careful` twin, it takes the place of both in a launch that has suppressions, or
    that device code may skip or change. So it does if the `abi.Bounds` of an `exact` pointer have
    another origin than `abi.Origin.ARGUMENT`, or any of `abi.INFO_DOUBTS`.
    """

    name: str
    twin: str | None  # None if the kernel could not be given one; `reason` says why
    partial: str | None
    parameters: tuple[Parameter, ...]
    pointers: tuple[Pointer, ...]
    proof: Proof | None
    needs_shadow: bool  # it looks pointers up, so the device's tables must be current
    uses_heap: bool  # it may call malloc or free, or meet their blocks
    reason: str = ""
    # Why the accesses that it can reach are unchecked, each reason once. With any, a launch may
    # still run `name` itself, but it is not proved safe.
    unchecked: tuple[str, ...] = ()
    declared: tuple[Declared, ...] = ()  # one for each parameter, if its front end stated them
    grid: tuple[int, ...] = ()  # the sizes that every launch must have, if its source says
    block: tuple[int, ...] = ()
    scope: str = ""  # the `gpu.module` that holds it
    careful: str | None = None
    fixed: Fixed | None = None
    # The assembler cannot tell how deep its stack gets, so the context's limit applies.
    unbounded_stack: bool = True


@dataclass(frozen=True)
class Manifest:
    """How each access of a module is covered, and how to launch each kernel."""

    module: int  # 32 bits, from the input's content and the settings
    metadata: str  # the `Settings.metadata` that it was built with
    kernels: tuple[Kernel, ...]
    sites: tuple[Site, ...]
    objects: tuple[MemoryObject, ...]
    arrays: tuple[Array, ...] = ()
