"""The stand-in driver's copies and fills. They queue in a stream, as kernels do."""

import ctypes
import itertools

from driver_api import DEVICE, HOST, FillNode, copy_node
from stand_in_operations import Copy, Fill
from stand_in_parts import DriverError, low


def is_on_device(address):
    from cucatch.simulator.memory import ALLOCATIONS, SHARED_WINDOW

    return ALLOCATIONS <= address < SHARED_WINDOW


def row_start(side, layer, row):
    base = side.host if side.type == HOST else side.device
    return base + ((side.z + layer) * side.height + side.y + row) * side.pitch + side.x


class Copies:
    def read(self, address, size):
        return (self.device.read if is_on_device(address) else ctypes.string_at)(address, size)

    def write(self, address, data):
        if is_on_device(address):
            self.device.write(address, data)
        else:
            ctypes.memmove(address, data, len(data))

    def copy(self, operation):
        copy = operation.described
        for place in itertools.product(range(copy.depth), range(copy.height)):
            data = operation.staged or self.read(row_start(copy.source, *place), copy.width)
            self.write(row_start(copy.target, *place), data)

    def fill(self, fill):
        for row in range(fill.height):
            start = fill.target + row * fill.pitch
            if fill.element_size == 4:
                self.device.fill(start, fill.value, fill.width)
            else:
                self.write(
                    start, fill.value.to_bytes(4, "little")[: fill.element_size] * fill.width
                )

    def require_usable(self, *addresses):
        if self.error:
            raise DriverError(self.error)
        for address in filter(is_on_device, addresses):
            self.require_own(address)

    def is_pageable(self, address):
        return not is_on_device(address) and not self.is_pinned(address)

    def cuMemcpyAsync(self, target, source, size, stream):
        """Pageable memory has been read, or written, by the time that this returns."""
        stream = self.stream(stream)
        self.require_usable(target, source)
        types = [DEVICE if is_on_device(address) else HOST for address in (target, source)]
        operation = Copy(copy_node(target, source, size, *types))
        if self.is_pageable(source) and not stream.capture:
            operation.staged = self.read(source, size)
        work = self.submit(operation, stream)
        if self.is_pageable(target) and not stream.capture:
            self.wait_for([work])

    cuMemcpyHtoDAsync_v2 = cuMemcpyDtoHAsync_v2 = cuMemcpyDtoDAsync_v2 = cuMemcpyAsync

    def cuMemcpy(self, target, source, size):
        """The host does not wait for a copy within the device."""
        self.cuMemcpyAsync(target, source, size, 0)
        if not (is_on_device(target) and is_on_device(source)):
            self.cuStreamSynchronize(0)

    cuMemcpyHtoD_v2 = cuMemcpyDtoH_v2 = cuMemcpyDtoD_v2 = cuMemcpy

    def submit_fill(self, stream, fill):
        self.require_usable(fill.target)
        self.submit(Fill(fill), self.stream(stream))

    def cuMemsetD8Async(self, target, value, count, stream):
        self.submit_fill(stream, FillNode(target, 0, value & 0xFF, 1, count, 1))

    def cuMemsetD32Async(self, target, value, count, stream):
        self.submit_fill(stream, FillNode(target, 0, low(value), 4, count, 1))

    def cuMemsetD32_v2(self, target, value, count):
        self.cuMemsetD32Async(target, value, count, 0)

    def cuMemsetD2D32_v2(self, target, pitch, value, count, rows):
        self.submit_fill(0, FillNode(target, pitch, low(value), 4, count, rows))
