"""What streams, events, pools and graphs do, as a program that a GPU and the stand-in must pass."""

import ctypes
from ctypes import byref, c_int, c_uint64

from driver_api import (
    INTERPROCESS,
    LEGACY,
    PER_THREAD,
    AllocationNode,
    CopyNode,
    FillNode,
    IpcHandle,
    allocation_node,
    connect,
    copy_node,
    handle_list,
)

INVALID_VALUE, NOT_READY, UNJOINED = 1, 600, 904
KERNEL, COPY, FILL, ALLOCATION, FREE = 0, 1, 2, 10, 11


def is_held(cu, stream):
    return cu.status("StreamQuery", stream) == NOT_READY


def warm_up(cu):
    """The first fill or copy may wait for the device."""
    out = cu.malloc(8)
    for stream in (LEGACY, PER_THREAD, cu.stream()):
        cu.MemsetD32Async(out, 1, 1, stream)
        cu.MemcpyAsync(out + 4, out, 4, stream)


def events_carry_a_hold(cu):
    first, second, free = cu.stream(), cu.stream(), cu.stream()
    event, (words, address) = cu.event(), cu.pinned(4)
    with cu.held(first):
        cu.StreamWaitEvent(free, event, 0)  # never recorded
        cu.EventRecord(event, first)
        cu.StreamWaitEvent(second, event, 0)
        assert cu.status("EventQuery", event) == NOT_READY
        cu.EventRecordWithFlags(event, free, 0)  # which changes no earlier wait
        cu.StreamWriteValue32_v2(second, address, 5, 0)
        cu.StreamWriteValue64_v2(free, address + 8, 6 | 7 << 32, 0)
        cu.EventSynchronize(event)
        cu.StreamSynchronize(free)
        assert is_held(cu, second) and words[:] == [0, 0, 6, 7]
    cu.StreamSynchronize(second)
    assert words[0] == 5


def the_legacy_stream_joins_blocking_ones(cu):
    first, second, free = cu.stream(blocking=True), cu.stream(blocking=True), cu.stream()
    out = cu.malloc(4)
    with cu.held(first):
        for stream in (second, PER_THREAD):
            cu.MemsetD32Async(out, 1, 1, stream)
            cu.StreamSynchronize(stream)
        cu.status(cu.entry("cuMemsetD32Async", PER_THREAD), out, 1, 1, 0)
        assert cu.status(cu.entry("cuStreamSynchronize", PER_THREAD), 0) == 0
        for stream in (LEGACY, second, PER_THREAD):
            cu.MemsetD32Async(out, 2, 1, stream)
            assert is_held(cu, stream)
        cu.MemsetD32Async(out, 3, 1, free)
        cu.StreamSynchronize(free)
    assert cu.read(out, 1) == [2]


def copies_wait_their_turn(cu):
    stream, (words, _), first, second = cu.stream(), cu.pinned(2), cu.malloc(4), cu.malloc(4)
    host = ctypes.addressof(words)
    with cu.held(stream):
        cu.MemcpyHtoDAsync_v2(first, host, 4, stream)
        cu.MemcpyAsync(second, first, 4, stream)
        cu.MemcpyDtoHAsync_v2(host + 4, second, 4, stream)
        words[0] = 9
        cu.StreamDestroy_v2(stream)
    cu.CtxSynchronize()
    assert words[1] == 9


def the_pool_follows_the_order(cu):
    first, second, event = cu.stream(), cu.stream(), cu.event()
    address = cu.get("MemAllocAsync", 4096, first)
    with cu.held(first):
        cu.MemFreeAsync(address, first)
        assert cu.get("MemAllocAsync", 4096, first) == address
        cu.MemFreeAsync(address, first)
        assert cu.get("MemAllocAsync", 4096, second) != address
        cu.EventRecord(event, first)
        cu.StreamWaitEvent(second, event, 0)
        assert cu.is_real or cu.get("MemAllocAsync", 4096, second) == address


def edges_by_type(cu, graph):
    def kind(node):
        found = c_int()
        cu.GraphNodeGetType(node, byref(found))
        return found.value

    sources, targets, count = (c_uint64 * 16)(), (c_uint64 * 16)(), c_uint64(16)
    cu.GraphGetEdges_v2(graph, sources, targets, None, byref(count))
    return {(kind(sources[i]), kind(targets[i])) for i in range(count.value)}


def a_capture_forks_and_joins(cu):
    main, side, event, out = cu.stream(), cu.stream(), cu.event(), cu.malloc(8)
    with cu.capture(main) as graph:
        address = cu.get("MemAllocAsync", 8, main)
        cu.EventRecord(event, main)
        cu.StreamWaitEvent(side, event, 0)
        cu.MemsetD32Async(address, 3, 1, side)
        cu.launch("poke", 1, address, 1, stream=main)
        cu.EventRecord(event, side)
        cu.StreamWaitEvent(main, event, 0)
        cu.MemcpyDtoDAsync_v2(out, address, 8, main)
        cu.MemFreeAsync(address, main)
    forks = {(ALLOCATION, FILL), (ALLOCATION, KERNEL)}
    assert edges_by_type(cu, graph) == forks | {(FILL, COPY), (KERNEL, COPY), (COPY, FREE)}
    cu.GraphLaunch(cu.instantiate(graph), side)
    assert cu.read(out, 2) == [3, 7]

    with cu.capture(main):
        cu.MemFreeAsync(address := cu.get("MemAllocAsync", 8, main), main)
        assert cu.get("MemAllocAsync", 8, main) == address

    cu.StreamBeginCapture_v2(main, 0)
    cu.EventRecord(event, main)
    cu.StreamWaitEvent(side, event, 0)
    cu.MemsetD32Async(out, 3, 1, side)
    assert cu.status("StreamEndCapture", main, byref(c_uint64())) == UNJOINED


def nodes_are_added_by_hand(cu):
    graph, out, described = cu.get("GraphCreate", 0), cu.malloc(4), allocation_node(4)
    made = cu.get("GraphAddMemAllocNode", graph, None, 0, byref(described))
    fill, copy = FillNode(described.address, 0, 4, 4, 1, 1), copy_node(out, described.address, 4)
    filled = cu.get("GraphAddMemsetNode", graph, *handle_list(made), byref(fill), cu.context)
    copied = cu.get("GraphAddMemcpyNode", graph, *handle_list(filled), byref(copy), cu.context)
    cu.GraphMemAllocNodeGetParams(made, byref(got := AllocationNode()))
    assert (got.address, got.size) == (described.address, 4)
    cu.GraphMemcpyNodeGetParams(copied, byref(got := CopyNode()))
    assert (got.target.device, got.width) == (out, 4)
    instance = cu.instantiate(graph)
    cu.GraphLaunch(instance, 0)
    assert cu.read(out, 1) == [4] and cu.status("GraphLaunch", instance, 0) == INVALID_VALUE
    cu.MemFreeAsync(described.address, 0)
    fill.value = 5
    cu.GraphExecMemsetNodeSetParams(instance, filled, byref(fill), cu.context)
    cu.GraphLaunch(instance, 0)
    freeing = cu.get("GraphCreate", 0)
    cu.get("GraphAddMemFreeNode", freeing, None, 0, described.address)
    cu.GraphLaunch(cu.instantiate(freeing), 0)
    assert cu.read(out, 1) == [5]


def event_nodes_order_other_streams(cu):
    graph, before, after = cu.get("GraphCreate", 0), cu.event(), cu.event()
    waits = cu.get("GraphAddEventWaitNode", graph, None, 0, before)
    empty = cu.get("GraphAddEmptyNode", graph, *handle_list(waits))
    cu.get("GraphAddEventRecordNode", graph, *handle_list(empty), after)
    instance, held, other, calls = cu.instantiate(graph), cu.stream(), cu.stream(), []
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(calls.append)
    cu.GraphLaunch(instance, other)
    with cu.held(held):
        cu.EventRecord(before, held)
        cu.GraphLaunch(instance, other)
        cu.LaunchHostFunc(other, function, 8)
        assert cu.status("EventQuery", after) == NOT_READY and not calls
    cu.StreamSynchronize(other)
    assert calls == [8]


def the_stand_in_holds_unseen_and_opens_its_own_events(cu):
    if cu.is_real:
        return
    stream, event, handle = cu.stream(), cu.event(2 | INTERPROCESS), IpcHandle()
    cu.IpcGetEventHandle(byref(handle), event)
    opened, release = cu.get("IpcOpenEventHandle", handle), cu.stand_in.hold(stream)
    cu.EventRecord(event, stream)
    assert cu.status("EventQuery", opened) == NOT_READY
    release()
    cu.EventQuery(opened)


if __name__ == "__main__":
    cu = connect()
    for check in (
        warm_up,
        events_carry_a_hold,
        the_legacy_stream_joins_blocking_ones,
        copies_wait_their_turn,
        the_pool_follows_the_order,
        a_capture_forks_and_joins,
        nodes_are_added_by_hand,
        event_nodes_order_other_streams,
        the_stand_in_holds_unseen_and_opens_its_own_events,
    ):
        print(check.__name__, flush=True)
        check(cu)
        cu.CtxSynchronize()
