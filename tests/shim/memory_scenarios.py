"""Each kind of the driver's memory, and the frees, copies and fills of it."""

import ctypes
import mmap
import struct
import subprocess
import sys
from ctypes import byref, c_uint64

from scenario_parts import FILLED, MIB, overflow, scenario
from stand_in_parts import OUT_OF_MEMORY

from cucatch import abi


@scenario("memory")
def device_memory(cu, bug):
    """out-of-bounds: write of 4 bytes|kernels.cu:5|just past the end of the 400-byte allocation
    'out'|out[100], of type int|scenarios.py|in device_memory|address = cu.malloc(400)|launched"""
    address = cu.malloc(400)
    overflow(cu, address, bug)
    base, size = c_uint64(), c_uint64()
    cu.MemGetAddressRange_v2(byref(base), byref(size), address + 8)
    assert (base.value, size.value) == (address, 400)


@scenario("memory")
def managed_memory(cu, bug):
    """out-of-bounds|400-byte managed allocation"""
    address = cu.get("MemAllocManaged", 400, 1)
    if cu.is_real:
        cu.StreamAttachMemAsync(0, address, 400, 1)
    overflow(cu, address, bug)


@scenario("memory")
def pinned_memory(cu, bug):
    """out-of-bounds|400-byte pinned host allocation"""
    address = cu.get("MemAllocHost_v2", 400)
    overflow(cu, address, bug)
    cu.MemFreeHost(address)


@scenario("memory", "gpu")
def registered_memory(cu, bug):
    """out-of-bounds|range of registered host memory"""
    page = mmap.mmap(-1, 4096)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    cu.MemHostRegister_v2(address, 400, 2)
    cu.launch("fill", 128, cu.get("MemHostGetDevicePointer_v2", address, 0), 100 + bug)
    cu.CtxSynchronize()
    cu.MemHostUnregister(address)
    assert list(struct.unpack_from("101i", page)) == [*FILLED, 0]


@scenario("memory")
def pitched_memory(cu, bug):
    """out-of-bounds|just past the end"""
    pitch = c_uint64()
    address = cu.get("MemAllocPitch_v2", byref(pitch), 100, 3, 4)
    cu.launch("poke", 1, address, 3 * pitch.value // 4 - 1 + bug)


@scenario("memory")
def stream_ordered_free(cu, bug):
    """use-after-free|freed 400-byte stream-ordered allocation"""
    stream = cu.stream()
    address = cu.get("MemAllocAsync", 400, stream)
    cu.launch("fill", 128, address, 100, stream=stream)
    cu.MemFreeAsync(address, stream)
    cu.launch("fill", 128, address, bug, stream=stream)


@scenario("memory")
def free_then_allocate(cu, bug):
    """use-after-free|cu.MemFree_v2(stale)"""
    stale = cu.malloc(400)
    cu.MemFree_v2(stale)
    fresh = cu.malloc(400)
    cu.launch("fill", 128, stale if bug else fresh, 100)


@scenario("memory")
def double_free(cu, bug):
    """double-free|by the host|in double_free"""
    address = cu.malloc(400)
    cu.MemFree_v2(address)
    if bug:
        assert cu.status("MemFree_v2", address) == 1


@scenario("memory")
def interior_free(cu, bug):
    """invalid-free|16 bytes into the 400-byte allocation"""
    assert cu.status("MemFree_v2", cu.malloc(400) + 16 * bug) == bug


@scenario("memory")
def copy_too_long(cu, bug):
    """out-of-bounds: write of 401 bytes|by the host"""
    assert cu.status("MemcpyHtoD_v2", cu.malloc(400), bytes(401), 400 + bug) == bug


@scenario("memory")
def copy_from_freed(cu, bug):
    """use-after-free: read of 400 bytes"""
    address = cu.malloc(400)
    if bug:
        cu.MemFree_v2(address)
    assert cu.status("MemcpyDtoH_v2", ctypes.create_string_buffer(400), address, 400) == bug


@scenario("memory")
def fill_too_many_rows(cu, bug):
    """out-of-bounds: write of 1,040 bytes"""
    assert cu.status("MemsetD2D32_v2", cu.malloc(528), 512, 0, 4, 2 + bug) == bug


def map_page(cu, start):
    properties = struct.pack("4i16x", 1, 0, 1, 0)  # pinned memory on device 0
    cu.MemMap(start, 2 * MIB, 0, cu.get("MemCreate", 2 * MIB, properties, 0), 0)
    cu.MemSetAccess(start, 2 * MIB, struct.pack("3i", 1, 0, 3), 1)


def map_pages(cu, *numbers):
    address = cu.get("MemAddressReserve", 12 * MIB, 0, 0, 0)
    for number in numbers:
        map_page(cu, address + number * 2 * MIB)
    return address


@scenario("memory")
def buffer_of_several_mappings(cu, bug):
    """out-of-bounds|4194304-byte mapping"""
    cu.launch("poke", 1, map_pages(cu, 0, 1), MIB - 1 + bug)


@scenario("memory")
def unmapped(cu, bug):
    """use-after-free|2097152-byte mapping"""
    address = map_pages(cu, 0, 1)
    cu.MemUnmap(address + 2 * MIB, 2 * MIB)
    cu.launch("poke", 1, address + 2 * MIB * bug, 0)


@scenario("memory")
def mappings_that_meet_and_part(cu, bug):
    """out-of-bounds|just past the end of the 2097152-byte mapping"""
    address = map_pages(cu, 3, 0, 2, 4, 1)
    table = cu.table(address + 2 * MIB - 400)
    cu.launch("poke", 1, address, 10 * MIB // 4 - 1)
    cu.launch("fill_through", 128, table, 128)
    cu.CtxSynchronize()
    cu.MemUnmap(address + 2 * MIB, 2 * MIB)
    cu.launch("poke", 1, address + 4 * MIB, 6 * MIB // 4 - 1)
    cu.launch("fill_through", 128, table, 100 + bug)


@scenario("memory")
def pageable_host_pointer(cu, bug):
    """wild-pointer|the argument is 'out'"""
    host = ctypes.create_string_buffer(MIB)
    reachable = cu.get("DeviceGetAttribute", 88, 0)
    cu.launch("poke", 1, ctypes.addressof(host) if bug or reachable else cu.malloc(4), 0)
    if bug and reachable:
        cu.launch("poke", 1, 0, 0)
    cu.CtxSynchronize()


@scenario("memory")
def variable_and_null(cu, bug):
    """wild-pointer|null pointer"""
    variable = cu.get("ModuleGetGlobal_v2", None, cu.module, b"variable")
    cu.launch("poke", 1, variable, 7)
    assert cu.read(variable, 8)[7] == 7
    cu.launch("fill", 32, 0, bug)


@scenario("memory")
def end_and_one_based_pointers(cu, bug):
    """out-of-bounds|just past the end"""
    first, second = cu.malloc(512), cu.malloc(512)
    cu.launch("poke", 1, first + 512, -1 + bug)
    cu.launch("poke", 1, second - 4, 1)
    assert cu.read(second, 1) == [7]


def side_by_side(cu, size, allocate=None):
    """Three allocations in rising order, with at most a red zone between neighbours."""
    starts = sorted((allocate or cu.malloc)(size) for _ in range(16))
    triples = zip(starts, starts[1:], starts[2:], strict=False)
    return next(triple for triple in triples if triple[2] - triple[0] <= 2 * (size + 1023))


@scenario("memory")
def one_based_argument_into_a_neighbour(cu, bug):
    """out-of-bounds|past the end of the 400-byte allocation|lands in|
    400-byte allocation (offset +0)|out-of-bounds kernel=poke file=|kernels.cu line=8"""
    _, buffer, other = side_by_side(cu, 400)
    cu.launch("poke", 1, buffer - 4, (other - buffer) // 4 + 1 if bug else 1)
    assert bug or cu.read(buffer, 1) == [7]


@scenario("memory")
def one_based_argument_from_zero(cu, bug):
    """out-of-bounds|4 bytes before the 400-byte allocation"""
    cu.launch("poke", 1, side_by_side(cu, 400)[1] - 4, 1 - bug)


@scenario("memory")
def argument_just_past_the_end(cu, bug):
    """out-of-bounds|8 bytes past the end of the 400-byte allocation"""
    buffer, *_ = side_by_side(cu, 400)
    cu.launch("poke", 1, buffer + 408, 0 if bug else -3)
    assert bug or cu.read(buffer, 100)[99] == 7


@scenario("memory")
def one_based_pointer_that_is_loaded(cu, bug):
    """out-of-bounds"""
    freed, buffer, other = side_by_side(cu, 400)
    table = cu.table(buffer - 4, other - 4)
    cu.MemFree_v2(freed)
    cu.launch("poke_through", 1, table, 100)
    cu.launch("poke_through", 1, table + 8, 100 + bug)
    assert cu.read(buffer, 100)[99] == 7 and (bug or cu.read(other, 100)[99] == 7)


@scenario("memory")
def one_based_pointer_without_a_red_zone(cu, bug):
    """out-of-bounds"""
    _, buffer, _ = side_by_side(cu, 2048, lambda size: cu.get("MemAllocAsync", size, 0))
    cu.launch("poke", 1, buffer - 4, 512 + bug)
    assert bug or cu.read(buffer, 512)[511] == 7


@scenario("memory")
def end_pointer_in_what_is_left_of_a_freed_block(cu, bug):
    """out-of-bounds"""
    cu.MemFreeAsync(cu.get("MemAllocAsync", 4096, 0), 0)
    buffer = cu.get("MemAllocAsync", 1024, 0)
    cu.launch("poke_through", 1, cu.table(buffer + 1024), -2)
    cu.launch("poke", 1, buffer + 1024, -257 if bug else -1)
    assert bug or cu.read(buffer, 256)[254:] == [7, 7]


@scenario("memory", "stand-in")
def pointer_into_the_tables(cu, bug):
    """wild-pointer|is in no known allocation"""
    buffer = cu.malloc(400)
    table = cu.table(buffer)
    cu.launch("poke_through", 1, table, 0)
    arena = next(start for start, size in cu.stand_in.sizes.items() if size == abi.ARENA_BYTES)
    cu.launch("poke_through", 1, cu.table(arena) if bug else table, 0)


@scenario("memory")
def device_heap(cu, bug):
    """out-of-bounds|16-byte device-heap block"""
    cu.launch("use_heap", 1, cu.malloc(4), 3 + bug)


@scenario("memory", "stand-in")
def nearly_out_of_memory(cu, bug):
    """out-of-bounds"""
    overflow(cu, cu.malloc(400), False)
    cu.MemFree_v2(cu.malloc(MIB))
    cu.stand_in.memory_limit = sum(cu.stand_in.sizes.values())
    available = cu.get("MemGetInfo_v2", None)
    try:
        assert available >= MIB
        cu.launch("poke", 1, cu.malloc(available), available // 4 - 1 + bug)
    finally:
        cu.stand_in.memory_limit = 1 << 40


@scenario("memory", "stand-in")
def the_quarantine_gives_way_to_stacks_and_graphs(cu, bug):
    """out-of-bounds"""
    address, stream = cu.malloc(400), cu.stream()

    def short_of_memory(call):
        cu.MemFree_v2(cu.malloc(MIB))
        cu.stand_in.failing[call] = OUT_OF_MEMORY

    short_of_memory("cuCtxSetLimit")
    cu.CtxSetLimit(0, 1024)
    short_of_memory("cuCtxSetLimit")
    cu.launch("recurse", 1, address, 19)
    assert cu.stand_in.stack_limit > 4096
    with cu.capture(stream) as graph:
        cu.launch("fill", 128, address, 100, stream=stream)
    short_of_memory("cuGraphInstantiateWithFlags")
    replay = cu.instantiate(graph)
    short_of_memory("cuGraphLaunch")
    cu.GraphLaunch(replay, stream)
    cu.CtxSynchronize()
    short_of_memory("cuLaunchKernel")
    overflow(cu, address, bug)
    assert not cu.stand_in.failing


@scenario("memory", "stand-in")
def the_quarantine_keeps_what_a_graph_still_uses(cu, bug):
    """use-after-free"""
    address, spare, stream = cu.malloc(MIB), cu.malloc(MIB), cu.stream()
    with cu.capture(stream) as graph:
        cu.launch("fill", 128, address, 100, stream=stream)
    replay = cu.instantiate(graph)
    cu.MemFree_v2(address if bug else spare)
    cu.stand_in.failing["cuGraphLaunch"] = OUT_OF_MEMORY
    assert cu.status("GraphLaunch", replay, stream) == (OUT_OF_MEMORY if bug else 0)
    cu.CtxSynchronize()


IPC_CHILD = """
import ctypes, sys, driver_api
class Handle(ctypes.Structure): _fields_ = [("data", ctypes.c_ubyte * 64)]
cu = driver_api.connect()
address = cu.get("IpcOpenMemHandle_v2", Handle.from_buffer_copy(bytes.fromhex(sys.argv[1])), 1)
cu.launch("fill", 128, address, 100)
cu.launch("poke", 1, address, int(sys.argv[2]))
cu.CtxSynchronize()
cu.IpcCloseMemHandle(address)
"""


@scenario("ipc", "gpu")
def memory_of_another_process(cu, bug):
    """out-of-bounds|just past the end of the 4194304-byte allocation of another process"""
    address, handle = cu.malloc(4 * MIB), ctypes.create_string_buffer(64)
    cu.IpcGetMemHandle(handle, address)
    index = str(MIB - 1 + bug)
    subprocess.run([sys.executable, "-c", IPC_CHILD, handle.raw.hex(), index], check=True)
    assert cu.read(address, 100) == FILLED
