"""The simulated device's memory, and its address map.

Every state space lies in one lazily zeroed host mapping, so that any vector of addresses,
however mixed, becomes a vector of offsets into one array:

    allocations | the open range (parameters, constants, heap, variables) | shared and local
"""

from __future__ import annotations

import mmap
import sys

import numpy as np

from cucatch.device import DeviceError
from cucatch.simulator.best_fit import BestFit
from cucatch.simulator.values import DTYPES, Array, round_up

MIB = 1 << 20
GIB = 1 << 30

# Generic addresses. Linux puts neither a program's heap nor its mappings here.
WINDOW_SHIFT = 40
ALLOCATIONS = 0x40 << WINDOW_SHIFT
OPEN = 0x41 << WINDOW_SHIFT
SHARED_WINDOW = 0x42 << WINDOW_SHIFT
LOCAL_WINDOW = 0x43 << WINDOW_SHIFT
WINDOWS = {
    "global": 0,
    "const": OPEN,
    "param": OPEN,
    "shared": SHARED_WINDOW,
    "local": LOCAL_WINDOW,
}

#: Allocations may take {:bytes} in all. Only pages that are touched use RAM.
ALLOCATION_BYTES = 32 * GIB
OPEN_BYTES = 4 * GIB
SCRATCH_BYTES = 28 * GIB

# Within the open range. A .param or .const address is such an offset.
PARAMETERS = range(0x1000, MIB)
CONSTANTS = range(MIB, 512 * MIB)
GRID_WORKSPACE = range(513 * MIB, 513 * MIB + 256)
HEAP = range(514 * MIB, 522 * MIB)
VARIABLES = range(524 * MIB, OPEN_BYTES - 2 * MIB)

SHARED_START = 0x400
SPACE_BITS = 24  # of a shared or local address; above them, a shared one names a cluster's block
LOCAL_END = 1 << SPACE_BITS
STACK_TOP = LOCAL_END - 0x400

_SLAB = 2 * MIB  # at least this much stays mapped on either side of the allocations
_RETURNED_TO_HOST = 16 * MIB  # larger blocks lose their contents when freed
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


class Memory:
    def __init__(self) -> None:
        size = ALLOCATION_BYTES + OPEN_BYTES + SCRATCH_BYTES
        try:
            self._mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        except OSError as error:
            raise DeviceError(
                f"the simulator cannot reserve {size // GIB} GiB of address space "
                f"({error.strerror}): is `ulimit -v` set?"
            ) from None
        self.bytes: Array = np.frombuffer(self._mapping, np.uint8)
        self.views = {dtype: self.bytes.view(dtype) for dtype in set(DTYPES.values())}
        self.allocations = BestFit(ALLOCATIONS + _SLAB, ALLOCATION_BYTES - 3 * _SLAB, 512)
        self.heap = BestFit(OPEN + HEAP.start, len(HEAP), 16)
        self.scratch = BestFit(ALLOCATION_BYTES + OPEN_BYTES, SCRATCH_BYTES, mmap.PAGESIZE)
        self.mapped_bytes = 0  # from ALLOCATIONS on
        self.changes = 0  # rises whenever a kernel may have changed what other threads can see
        self._next_static = {CONSTANTS: CONSTANTS.start, VARIABLES: VARIABLES.start}
        self._statics: list[range] = []

    def allocate(self, size: int) -> int:
        address = self.allocations.allocate(size) if size >= 0 else None
        if address is None:
            raise DeviceError(f"out of device memory: cannot allocate {size} bytes")
        self.mapped_bytes = round_up(self.allocations.high_water - ALLOCATIONS, _SLAB) + _SLAB
        return address

    def release(self, address: int) -> None:
        size = self.allocations.release(address)
        if size is None:
            raise DeviceError(f"cannot release {address:#x}: no allocation starts there")
        if size >= _RETURNED_TO_HOST:
            self.zero(address, size)

    def place_static(self, area: range, size: int, alignment: int) -> int:
        """Room for a module's variable, as an offset into the open range."""
        start = round_up(self._next_static[area], alignment)
        if start + size > area.stop:
            raise DeviceError(f"out of device memory for a variable of {size} bytes")
        self._next_static[area] = start + size
        self._statics.append(range(OPEN + start, OPEN + start + size))
        return start

    def find(self, address: int) -> tuple[int, int] | None:
        """The start and size of the allocation or the module's variable at an address."""
        if address < OPEN:
            return self.allocations.find(address)
        return next(((span.start, len(span)) for span in self._statics if address in span), None)

    def span(self, address: int, size: int) -> Array:
        """The bytes at a global address, for the host to read or write."""
        offset = self._offset(address, size)
        return self.bytes[offset : offset + size]

    def zero(self, address: int, size: int) -> None:
        """Clear memory, handing whole pages back to the host rather than touching them."""
        start = self._offset(address, size)
        end = start + size
        first, last = round_up(start, mmap.PAGESIZE), end - end % mmap.PAGESIZE
        if sys.platform == "linux" and last - first >= MIB:
            self._mapping.madvise(mmap.MADV_DONTNEED, first, last - first)
            self.bytes[start:first] = 0
            start = last
        self.bytes[start:end] = 0

    def load(self, offsets: Array, dtype: np.dtype[np.generic]) -> Array:
        return self.views[dtype].take(offsets >> dtype.itemsize.bit_length() - 1)

    def store(self, offsets: Array, values: Array) -> None:
        self.views[values.dtype][offsets >> values.itemsize.bit_length() - 1] = values

    def _offset(self, address: int, size: int) -> int:
        if size == 0:
            return 0
        if ALLOCATIONS <= address < address + size <= ALLOCATIONS + self.mapped_bytes:
            return address - ALLOCATIONS
        if OPEN <= address < address + size <= OPEN + OPEN_BYTES:
            return address - OPEN + ALLOCATION_BYTES
        raise DeviceError(f"the {size} bytes at {address:#x} are not device memory")
