"""The stand-in driver's allocations. Freed addresses come back as soon as a GPU's might."""

import ctypes
import mmap
import os
from ctypes import c_int, c_uint64, c_void_p

from driver_api import AllocationNode
from stand_in_operations import Free
from stand_in_parts import INVALID_VALUE, NOT_FOUND, OUT_OF_MEMORY, DriverError, put, word
from stand_in_queue import with_its_past

MEMORY_TYPE, RANGE_SIZE, POOL = 2, 12, 17
_LIBC = ctypes.CDLL(None)


class Memory:
    def __init__(self):
        super().__init__()
        self.sizes, self.owners, self.pools = {}, {}, {}  # by address
        self.mapped, self.mapped_ranges = {}, []
        self.pool_frees = []  # start, end and the work that frees them, since the device was idle
        self.memory_limit = 1 << 40

    def require_own(self, address):
        """No device has access to a peer's memory."""
        found = self.device.address_range(address)
        if found and self.owners.get(found[0], self.contexts[-1]) != self.contexts[-1]:
            raise DriverError(INVALID_VALUE)

    def allocate(self, size, stream=None):
        """What the pool has taken back goes only to a stream that is past that free."""
        if sum(self.sizes.values()) + size > self.memory_limit:
            raise DriverError(OUT_OF_MEMORY)
        barred = self.pool_frees = self.pool_frees if self.queue else []
        if stream and barred:
            past = with_its_past(self.past(stream))
            barred = [free for free in barred if not free[2].done and free[2] not in past]
        passed_over = []
        while True:
            address = self.device.allocate(size)
            if not any(start < address + size and address < end for start, end, _ in barred):
                break
            passed_over.append(address)
        for other in passed_over:
            self.release_unchanged(other)
        self.pool_frees = [f for f in self.pool_frees if f[0] < address or f[1] > address + size]
        self.sizes[address], self.owners[address] = size, self.contexts[-1]
        return address

    def release_unchanged(self, address):
        """Queued work may still use what is there."""
        self.device._memory.allocations.release(address)

    def release(self, address):
        if self.sizes.pop(address, None) is None:
            raise DriverError(INVALID_VALUE)
        self.pools.pop(address, None)
        self.device.release(address)

    def cuMemAlloc_v2(self, out, size):
        put(out, self.allocate(size))

    cuMemAllocManaged = cuMemAllocHost_v2 = cuMemAddressReserve = cuMemAlloc_v2

    def cuMemAllocPitch_v2(self, out, pitch, width, height):
        put(pitch, -(-width // 512) * 512)
        self.cuMemAlloc_v2(out, word(pitch) * height)

    def cuMemPoolCreate(self, out):
        self.new(out, "pool")

    def cuDeviceGetDefaultMemPool(self, out):
        put(out, 0)

    def cuMemAllocAsync(self, out, size, stream):
        self.cuMemAllocFromPoolAsync(out, size, 0, stream)

    def cuMemAllocFromPoolAsync(self, out, size, pool, stream):
        stream = self.stream(stream)
        if stream.capture:
            described = AllocationNode(size=size)
            graph = stream.capture.graph
            self.capture_node(self.allocation_node(graph, stream.last_nodes, described), stream)
            put(out, described.address)
        else:
            put(out, self.allocate(size, stream))
            self.pools[word(out)] = pool

    def cuMemFreeAsync(self, address, stream):
        stream = self.stream(stream)
        if stream.capture:
            self.capture_node(self.free_node(address), stream)
        elif address in self.graph_memory:
            self.free_graph_memory(address)
            self.submit(Free(address), stream, at_once=True)
        elif address in self.sizes:
            work = self.submit(Free(address), stream, at_once=True)
            self.pool_frees.append((address, address + self.sizes.pop(address), work))
            self.pools.pop(address, None)
            self.release_unchanged(address)
        else:
            raise DriverError(INVALID_VALUE)

    def cuMemFree_v2(self, address):
        """It waits for the device, unless the memory is a pool's or a graph's."""
        if address in self.graph_memory:
            self.free_graph_memory(address)
            return
        if address not in self.pools:
            self.cuCtxSynchronize()
        self.release(address)

    def cuMemFreeHost(self, address):
        self.cuCtxSynchronize()
        if self.mapped.pop(address, None) is None:
            self.release(address)

    def cuMemGetInfo_v2(self, available, total):
        put(available, self.memory_limit - sum(self.sizes.values()))

    def cuMemGetAddressRange_v2(self, base, size, address):
        if not (found := self.device.address_range(address)):
            raise DriverError(NOT_FOUND)
        put(base, found[0])
        put(size, found[1])

    def cuPointerGetAttributes(self, count, attributes, results, address):
        start, end = self.device.open_range()
        found, attribute = self.device.address_range(address), c_int.from_address(attributes).value
        if attribute == MEMORY_TYPE:
            put(word(results), 2 if found or start <= address < end else 0, c_int)
        elif attribute == POOL:
            put(word(results), self.pools.get(address, 0))
        elif attribute == RANGE_SIZE and found:
            put(word(results), found[1])

    def is_pinned(self, address):
        return any(address in mapped for mapped in self.mapped_ranges)

    def map_for_device(self, size):
        address, view = self.device.allocate_mapped(size + mmap.PAGESIZE)
        host = ctypes.addressof(ctypes.c_char.from_buffer(view))
        self.mapped_ranges += [range(at, at + size + mmap.PAGESIZE) for at in (address, host)]
        return host + -host % mmap.PAGESIZE, address + -host % mmap.PAGESIZE

    def cuMemHostAlloc(self, out, size):
        host, self.mapped[host] = self.map_for_device(size)
        put(out, host)

    def cuMemHostRegister_v2(self, host, size):
        if os.environ.get("STAND_IN_REFUSES_FILES"):
            raise DriverError(INVALID_VALUE)
        target, self.mapped[host] = self.map_for_device(size)
        # With an old size of 0, this maps the same shared pages a second time.
        _LIBC.mremap(c_void_p(host), c_uint64(0), c_uint64(size), 3, c_void_p(target))

    def cuMemHostGetDevicePointer_v2(self, out, host):
        put(out, self.mapped[host])
