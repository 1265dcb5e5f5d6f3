"""What a report says, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    OUT_OF_BOUNDS = "out-of-bounds"  # not wholly inside the object that its pointer came from
    # That object has been freed, or its memory was reused too early.
    USE_AFTER_FREE = "use-after-free"
    USE_AFTER_SCOPE = "use-after-scope"  # it was on the stack of a function that has returned
    INVALID_FREE = "invalid-free"  # not the start of an allocation from the matching allocator
    DOUBLE_FREE = "double-free"  # it had already been freed
    MISALIGNED = "misaligned"  # the address is not aligned as the instruction needs
    WILD_POINTER = "wild-pointer"  # null, a pageable host address, or cucatch's own memory


class Location(NamedTuple):
    """A place in device or host code. What is not known is 0 or empty.

    A native frame without line info has only a file.
    """

    file: str
    line: int = 0
    column: int = 0
    function: str = ""
    source: str = ""  # the line's text


Stack = tuple[Location, ...]  # innermost first


@dataclass(frozen=True)
class Allocation:
    """The memory that an address was meant for."""

    base: int
    size: int | None  # None if it is no longer known
    description: str = "allocation"  # a noun: "CuPy array", "shared variable"
    name: str = ""
    freed: bool = False
    allocated_at: Stack = ()  # for a variable, its declaration
    freed_at: Stack = ()


@dataclass(frozen=True)
class Element:
    """The array element that an access was for, in the source's terms.

    The index counts from the kernel's argument, in that argument's own type. Names and types come
    from debug info or the kernel's signature, or else from its mangled name and source text, which
    say nothing of structs. Numba's arrays must be contiguous and of one dimension. There is no
    element for a `void*`, a struct that ends in a flexible array, or a loaded pointer. Under
    `-G`, a pointer in a struct that is passed by value is a loaded one.
    """

    name: str  # of the array or the pointer; empty if it is not known
    type: str  # the element type's name
    indices: tuple[int, ...]
    shape: tuple[int, ...] = ()  # one extent for each index; empty if it is not known

    @property
    def outside(self) -> list[int]:
        """The dimensions, from 0, whose index is outside their extent."""
        pairs = enumerate(zip(self.indices, self.shape, strict=False))
        return [dimension for dimension, (index, extent) in pairs if not 0 <= index < extent]


@dataclass(frozen=True)
class Reuse:
    """The work that was given freed memory too early."""

    stream: str
    kernel: str | None  # None for a copy or a fill
    host_stack: Stack
    allocation: Allocation  # the new one


@dataclass(frozen=True)
class Details:
    """Those of a bug's first occurrence. `count` counts them all."""

    kind: Kind  # in Python it compares equal to its text
    action: str  # "read", "write", "atomic" or "free"; "access" if it is not known which
    address: int  # without its tag
    size: int = 0  # bytes accessed
    space: str = "global"  # the memory space
    kernel: str | None = None  # demangled. None for a host error, as are the next five.
    mangled_kernel: str | None = None
    file: str | None = None  # the user's own line among `frames`
    line: int | None = None
    thread: tuple[int, int, int] | None = None  # the first that failed
    block: tuple[int, int, int] | None = None
    frames: Stack = ()  # the access and the calls that lead to it
    argument: int | None = None  # the kernel parameter that the pointer came from, from 0
    allocation: Allocation | None = None  # the memory that the address was meant for
    host_stack: Stack = ()  # the launch, or the host call that was at fault
    count: int = 1  # how often it happened
    note: str = ""  # a remark, such as that the device then faulted
    reached: Allocation | None = None  # another live allocation, in which the access landed
    suppression: str = ""  # the line that would allow that access, which may be meant
    element: Element | None = None
    code_offset: int | None = None  # in a kernel without PTX, the instruction's offset
    stream: str = ""  # the stream of the use, if there is a `reuse`
    reuse: Reuse | None = None  # set for a reuse across streams

    @property
    def offset(self) -> int | None:
        """The signed distance from the start of the allocation to the address."""
        base = self.allocation.base if self.allocation else 0
        return self.address - base if base else None

    @property
    def source(self) -> str:
        """The text of `line`, if the file could be read."""
        own = (frame for frame in self.frames if (frame.file, frame.line) == (self.file, self.line))
        return next((frame.source for frame in own), "")

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for repeats of one bug, such as the copies of an access in an unrolled loop."""
        place = self.frames or self.host_stack[:1]
        if self.reuse and self.allocation:  # whatever happened to get the memory
            place += self.host_stack[:1] + self.allocation.freed_at[:1]
        name = self.allocation.name if self.allocation else ""
        return (self.kind, self.action, self.mangled_kernel, place, self.argument, name)
