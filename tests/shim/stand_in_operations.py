"""What the stand-in driver's streams and graphs hold. `TYPE` is the type of a graph's node."""

from dataclasses import dataclass

from driver_api import CONDITIONAL, AllocationNode, CopyNode, FillNode, Shape


@dataclass
class Operation:
    """By itself, it does nothing."""

    TYPE = 5
    enabled = True


@dataclass
class Kernel(Operation):
    TYPE = 0
    function: int
    shape: Shape
    arguments: list
    enabled: bool = True
    updatable: int = 0
    given: int = 0  # what its patches get
    allows_patches: bool = True


@dataclass
class Copy(Operation):
    TYPE = 1
    described: CopyNode
    staged: bytes | None = None  # what pageable memory held at the call


@dataclass
class Fill(Operation):
    TYPE = 2
    described: FillNode


@dataclass
class HostCall(Operation):
    TYPE = 3
    function: int
    data: int


@dataclass
class Child(Operation):
    TYPE = 4
    body: int
    taken: bool = True


class Branch(Child):
    TYPE = CONDITIONAL


@dataclass
class EventWait(Operation):
    TYPE = 6
    event: int


@dataclass
class EventRecord(Operation):
    TYPE = 7
    event: int


@dataclass
class Allocation(Operation):
    TYPE = 10
    described: AllocationNode


@dataclass
class Free(Operation):
    TYPE = 11
    address: int


@dataclass
class ValueWrite(Operation):
    TYPE = 12
    address: int
    value: bytes


@dataclass
class ValueWait(Operation):
    TYPE = 12
    address: int
    value: int
    flags: int

    def is_met_by(self, found):
        """At least (cyclically), equal, and, nor."""
        at_least = (found - self.value) % 2**32 < 2**31
        either = found | self.value
        return (at_least, found == self.value, found & self.value, either != 2**32 - 1)[self.flags]


@dataclass
class Hold(Operation):
    """Like a long kernel, of which the shim knows nothing."""

    released: bool = False

    def release(self):
        self.released = True
