"""What the driver says and does must not give away red zones, the quarantine or old records."""

import ctypes
import struct
import threading
from ctypes import byref, c_int, c_uint64, c_void_p

from scenario_parts import MIB, overflow, scenario

MEMORY_TYPE, RANGE_SIZE, THREAD_LOCAL, RELAXED, DEVICE = 2, 12, 1, 2, 2
READ_MOSTLY, FIRST_DEVICE, WRITE_32, WRITE_64 = 1, 1, 2, 5


def attribute(cu, which, address):
    value = c_uint64()
    cu.PointerGetAttributes(
        1, byref(c_int(which)), byref(c_void_p(ctypes.addressof(value))), address
    )
    return value.value


@scenario("unchanged")
def questions_about_a_pointer(cu, bug):
    """out-of-bounds"""
    address, freed = cu.malloc(400), cu.malloc(400)
    cu.MemFree_v2(freed)
    assert attribute(cu, RANGE_SIZE, address + 8) == 400
    types = [attribute(cu, MEMORY_TYPE, at) for at in (address + 399, address + 400, freed)]
    assert types == [DEVICE, 0, 0]
    assert cu.status("MemGetAddressRange_v2", None, byref(c_uint64()), address + 512) != 0
    overflow(cu, address, bug)


@scenario("unchanged")
def hints_about_a_range(cu, bug):
    """out-of-bounds"""
    address, freed = (cu.get("MemAllocManaged", 400, 1) for _ in range(2))
    cu.MemFree_v2(freed)
    for start, size, status in (address, 400, 0), (address + 1, 400, 1), (freed, 400, 1):
        assert cu.status("MemAdvise_v2", start, size, READ_MOSTLY, FIRST_DEVICE) == status
        lists = struct.pack("Q", start), struct.pack("Q", size)
        assert cu.status("MemDiscardBatchAsync", *lists, 1, 0, cu.stream()) == status
    overflow(cu, cu.malloc(400), bug)


@scenario("unchanged")
def value_written_past_the_end(cu, bug):
    """out-of-bounds: write of 4 bytes|by the host"""
    address = cu.malloc(400) + 396 + 4 * bug
    assert cu.status("StreamWriteValue32_v2", cu.stream(), address, 7, 0) == bug


@scenario("unchanged")
def batch_with_a_value_too_wide(cu, bug):
    """out-of-bounds: write of 8 bytes|by the host"""
    address = cu.malloc(404)
    batch = struct.pack("iQ32x", WRITE_32, address)
    batch += struct.pack("iQ32x", WRITE_64 if bug else WRITE_32, address + 400)
    assert cu.status("StreamBatchMemOp_v2", cu.stream(), 2, batch, 0) == bug


@scenario("unchanged")
def peer_copy_of_too_many_rows(cu, bug):
    """out-of-bounds: write of 576 bytes|by the host"""
    sides = (
        struct.pack("32xi12xQ8x3Q", DEVICE, cu.malloc(n), cu.context, 64, 9) for n in (576, 512)
    )
    assert cu.status("Memcpy3DPeer", b"".join(sides) + struct.pack("3Q", 64, 8 + bug, 1)) == bug


@scenario("unchanged")
def batch_with_a_copy_too_long(cu, bug):
    """out-of-bounds: read of 513 bytes"""
    columns = ([cu.malloc(600), cu.malloc(600)], [cu.malloc(512), cu.malloc(512)], [8, 512 + bug])
    lists = [struct.pack("2Q", *column) for column in columns]
    order = struct.pack("i20x", 1), bytes(8), 1
    assert cu.status("MemcpyBatchAsync_v2", *lists, 2, *order, cu.stream()) == bug


@scenario("unchanged", "stand-in")
def copy_from_an_array(cu, bug):
    """out-of-bounds: write of 401 bytes"""
    assert cu.status("MemcpyAtoD_v2", cu.malloc(400), 1, 0, 400 + bug) == bug


@scenario("unchanged")
def fill_node_too_long(cu, bug):
    """out-of-bounds: write of 404 bytes"""
    fill = struct.pack("2Q2I2Q", cu.malloc(400), 0, 0, 4, 100 + bug, 1)
    node, graph = byref(c_uint64()), cu.get("GraphCreate", 0)
    assert cu.status("GraphAddMemsetNode", node, graph, None, 0, fill, cu.context) == bug


@scenario("unchanged", "stand-in")
def red_zones_cost_a_bounded_amount(cu, bug):
    """out-of-bounds"""
    pooled, pages = cu.get("MemAllocAsync", 400, 0), [cu.malloc(2 * MIB) for _ in range(100)]
    assert cu.stand_in.sizes[pooled] == 400
    assert 0 < sum(cu.stand_in.sizes[page] > 2 * MIB for page in pages) <= 16
    assert cu.stand_in.sizes[cu.malloc(1024)] > 1024
    cu.launch("poke", 1, pages[-1], MIB // 2 - 1 + bug)
    for page in pages:
        cu.MemFree_v2(page)


@scenario("unchanged", "stand-in")
def free_that_failed(cu, bug):
    """double-free"""
    address = cu.malloc(400)
    cu.stand_in.failing["cuMemFree_v2"] = 201
    assert cu.status("MemFree_v2", address) == 201
    overflow(cu, address, False)
    cu.MemFree_v2(address)
    if bug:
        assert cu.status("MemFree_v2", address) == 1


@scenario("unchanged", "stand-in")
def addresses_of_a_destroyed_pool(cu, bug):
    """use-after-free"""
    pool = cu.get("MemPoolCreate", None)
    early, late = (cu.get("MemAllocFromPoolAsync", 400, pool, 0) for _ in range(2))
    cu.MemFreeAsync(early, 0)
    if not bug:
        cu.MemPoolDestroy(pool)
    cu.MemFreeAsync(late, 0)
    unseen = [cu.stand_in.device.allocate(400) for _ in range(2)]  # as by an import
    assert sorted(unseen) == sorted([early, late])
    for address in unseen:
        cu.launch("poke", 1, address, 0)
    assert bug or cu.read(early, 1) + cu.read(late, 1) == [7, 7]


@scenario("unchanged")
def free_during_another_threads_capture(cu, bug):
    """use-after-free"""
    address, stream = cu.malloc(400), cu.stream()
    other = threading.Thread(target=lambda: (cu.CtxSetCurrent(cu.context), cu.MemFree_v2(address)))
    with cu.capture(stream, THREAD_LOCAL):
        other.start()
        other.join()
    fresh = cu.malloc(400)
    cu.launch("poke", 1, address if bug else fresh, 0)


@scenario("unchanged")
def capture_given_up(cu, bug):
    """out-of-bounds"""
    stream, address = cu.stream(), cu.malloc(80)
    cu.StreamBeginCapture_v2(stream, RELAXED)
    cu.StreamDestroy_v2(stream)
    cu.CtxSetLimit(0, 1024)
    cu.launch("recurse", 1, address, 19 + bug)  # which cannot be checked during a capture


@scenario("unchanged", "stand-in")
def pointer_sent_to_a_running_kernel(cu, bug):
    """use-after-free|by kernel serve"""
    mailbox, address = cu.table(0), cu.get("MemAllocAsync", 400, 0)
    cu.MemFreeAsync(address, 0)
    cu.launch("serve", 1, mailbox, 99)
    assert bug or cu.get("MemAllocAsync", 400, 0) == address
    cu.stand_in.device.write(mailbox, struct.pack("Q", address))
    assert bug or cu.read(address, 100)[99] == 7
