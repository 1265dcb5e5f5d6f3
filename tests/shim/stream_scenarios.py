"""A block is put to new use while another stream has yet to use it."""

import threading
from ctypes import byref

from driver_api import DISABLE_TIMING, INTERPROCESS, IpcHandle
from scenario_parts import scenario

from cucatch.run import client


class Race:
    """`busy` fills a stream-ordered block, which `idle` then frees, gets again and fills."""

    def __init__(self, cu):
        self.cu, self.busy, self.idle, self.event = cu, cu.stream(), cu.stream(), cu.event()
        self.block = cu.get("MemAllocAsync", 400, self.idle)
        self.use(self.idle)  # nothing can be loaded once a stream is held
        cu.CtxSynchronize()

    def use(self, stream=None):
        self.cu.launch("fill", 128, self.block, 100, stream=stream or self.busy)

    def reallocate(self):
        self.cu.MemFreeAsync(self.block, self.idle)
        assert self.cu.get("MemAllocAsync", 400, self.idle) == self.block

    def reuse(self):
        self.cu.MemsetD32Async(self.block, 9, 100, self.idle)

    def order(self):
        self.cu.EventRecord(self.event, self.busy)
        self.cu.StreamWaitEvent(self.idle, self.event, 0)

    def finish(self, bug):
        assert self.cu.read(self.block, 100) == [9] * 100 or bug
        self.cu.MemFreeAsync(self.block, self.idle)
        self.cu.CtxSynchronize()


@scenario("streams")
def wait_between_the_allocation_and_its_use(cu, bug):
    """use-after-free|by kernel fill|kernels.cu:5|in Race.use|in Race.reallocate|in Race.reuse|used
    in|reused in|by a copy or fill|record an event in stream 0x"""
    race = Race(cu)
    with cu.held(race.busy):
        race.use()
        race.reallocate()
        if not bug:
            race.order()
        race.reuse()
    race.finish(bug)


@scenario("streams", "stand-in")
def use_that_has_ended_unseen(cu, bug):
    """use-after-free"""
    race = Race(cu)
    race.use()
    if not bug:
        cu.stand_in.cuCtxSynchronize()  # behind the shim's back
    with cu.held(race.busy):  # the stream stays busy, so only the use's own crumb can tell
        race.reallocate()
        race.reuse()
    race.finish(bug)


@scenario("streams")
def wait_for_a_value(cu, bug):
    """use-after-free"""
    race, word = Race(cu), cu.table(0)
    with cu.held(race.busy):
        race.use()
        cu.StreamWriteValue32_v2(race.busy, word, 1, 0)
        if not bug:
            cu.StreamWaitValue32_v2(race.idle, word, 1, 0)
        race.reallocate()
        race.reuse()
    race.finish(bug)


@scenario("streams", "stand-in")
def event_of_another_process(cu, bug):
    """use-after-free"""
    race, handle = Race(cu), IpcHandle()
    offered = cu.event(INTERPROCESS | DISABLE_TIMING)
    cu.IpcGetEventHandle(byref(handle), offered)
    opened = cu.get("IpcOpenEventHandle", handle)
    with cu.held(race.busy):
        if bug:
            cu.EventRecord(offered, race.busy)
        race.use()
        if not bug:
            cu.EventRecord(offered, race.busy)
        cu.StreamWaitEvent(race.idle, opened, 0)
        race.reallocate()
        race.reuse()
    race.finish(bug)


@scenario("streams", "stand-in")
def host_that_was_made_to_wait(cu, bug):
    """use-after-free|by kernel fill"""
    race, other = Race(cu), cu.malloc(4096)
    module = cu.get("ModuleLoadData", cu.ptx)
    spread = cu.get("ModuleGetFunction", module, b"spread")
    cu.stand_in.stalled = True
    race.use()
    # Its twin is loaded once the device is idle, which a plain run would not have waited for.
    threading.Timer(0.2, setattr, (cu.stand_in, "stalled", False)).start()
    cu.launch(spread, 4, other, 8, 1, stream=race.idle)
    if not bug:
        race.order()
    race.reallocate()
    race.reuse()
    race.finish(bug)


@scenario("streams")
def memory_that_passes_through_unused_blocks(cu, bug):
    """use-after-free|the freed 400-byte test tensor|the 16-byte test tensor"""
    race, arena, pool = Race(cu), cu.malloc(4096), client.register_pool("test tensor")
    with cu.held(race.busy):
        client.declare_allocation(arena + 512, 400, 512, pool)
        cu.launch("fill", 128, arena + 512, 100, stream=race.busy)
        client.release_allocation(arena + 512, pool)
        for address, size in (arena, 2048), (arena + 256, 272):
            client.declare_allocation(address, size, size, pool)
            client.release_allocation(address, pool)
        client.declare_allocation(place := arena + (896 if bug else 912), 16, 16, pool)
        cu.MemsetD32Async(place, 9, 4, race.idle)
    cu.CtxSynchronize()


def use_without_a_crumb(race):
    for _ in range(40):  # more than it can afford at once
        race.use()


@scenario("streams", "stand-in")
def time_between_events(cu, bug):
    """use-after-free"""
    race, start, end = Race(cu), cu.event(0), cu.event(0)
    cu.EventRecord(start, race.busy)
    use_without_a_crumb(race)
    cu.EventRecord(end, race.busy)
    if not bug:
        with cu.stand_in.lock:
            cu.stand_in.cuEventSynchronize(end)
        cu.get("EventElapsedTime", start, end)
    with cu.held(race.busy):
        race.reallocate()
        race.reuse()
    race.finish(bug)


@scenario("streams", "stand-in")
def flag_in_host_memory(cu, bug):
    """use-after-free"""
    race, flag = Race(cu), cu.get("MemAllocHost_v2", 16)
    cu.launch("poke", 1, flag, 1, stream=race.busy)
    cu.CtxSynchronize()
    use_without_a_crumb(race)
    cu.launch("poke", 1, flag, 0, stream=race.busy)
    if not bug:
        with cu.stand_in.lock:
            cu.stand_in.cuCtxSynchronize()
    with cu.held(race.busy):
        race.reallocate()
        race.reuse()
    race.finish(bug)


@scenario("streams")
def wait_for_a_value_that_a_kernel_writes(cu, bug):
    """use-after-free"""
    race, word = Race(cu), cu.table(0, 0)
    cu.launch("poke", 1, word, 3, stream=race.busy)
    cu.CtxSynchronize()
    with cu.held(race.busy):
        race.use()
        cu.launch("poke", 1, word, 0, stream=race.busy)
        if not bug:
            cu.StreamWaitValue32_v2(race.idle, word, 7, 0)
        race.reallocate()
        race.reuse()
    race.finish(bug)


@scenario("streams", "stand-in")
def default_stream_of_a_thread_that_has_ended(cu, bug):
    """use-after-free|the use's stream"""
    race, per_thread, releases = Race(cu), 2, []

    def use():
        releases.append(cu.stand_in.hold(per_thread))
        race.use(per_thread)
        cu.EventRecord(race.event, per_thread)

    def reuse():
        if not bug:
            cu.StreamWaitEvent(per_thread, race.event, 0)
        cu.MemsetD32Async(race.block, 9, 100, per_thread)

    for step in (use, race.reallocate, reuse):
        thread = threading.Thread(target=step)
        thread.start()
        thread.join()
    releases[0]()
    cu.CtxSynchronize()
    race.finish(bug)
