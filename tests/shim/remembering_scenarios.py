"""Launches that are remembered, and those that must not be."""

import collections
import functools
import itertools
import struct
import time
from pathlib import Path

from scenario_parts import blocks, scenario
from stand_in_driver import Crumb

from cucatch.run import client
from cucatch.run.journal import Journal, Outcome

CHECKED, REMEMBERED, PARTLY = Outcome.CHECKED, Outcome.REMEMBERED, Outcome.PARTLY_REMEMBERED
THREADS = 4
NEW_COUNTS = itertools.count(THREADS + 10)  # so that each scenario starts with nothing remembered


@functools.cache
def journal():
    rows = map(str.split, Path("/proc/self/maps").read_text().splitlines())
    ranges = [row[0] for row in rows if "/memfd:cucatch-journal" in row and not int(row[2], 16)]
    return Journal.from_address(int(ranges[0].partition("-")[0], 16))


def counted():
    kernels = journal().kernels[: journal().kernels_used]
    return collections.Counter({o: sum(k.launches[o] for k in kernels) for o in Outcome})


def outcomes(cu, *actions, waits=True):
    """What the summary will say of their launches."""
    found = []
    for action in actions:
        before = counted()
        action()
        found += (counted() - before).elements()
        if waits:
            cu.CtxSynchronize()
    return found


def repeat_until(cu, outcome, action):
    """A twin for remembered launches is loaded only once the device is found idle."""
    for _ in range(300):
        if outcomes(cu, action) == [outcome]:
            return
        time.sleep(0.01)
    raise AssertionError(f"no launch was {outcome.name}")


def spread(cu, out, count, rate=7, stream=0):
    """Gives an action, which writes the last few of so many elements."""
    return lambda: cu.launch("spread", THREADS, out, count - 1, rate, stream=stream)


def new_buffer(cu, short_by=0):
    count = next(NEW_COUNTS)
    return cu.malloc(4 * (count - short_by)), count


def warmed_up(cu):
    out, count = new_buffer(cu)
    assert outcomes(cu, *[spread(cu, out, count)] * 2) == [CHECKED, REMEMBERED]
    return out, count


def scatter(cu, stream=0):
    """Gives the action, and another that makes it write at an index, and says what it finds."""
    (places, count), out = new_buffer(cu), cu.malloc(40)
    cu.MemsetD32_v2(places, 0, count)
    cu.MemsetD32_v2(out, 0, 10)
    cu.CtxSynchronize()

    def aimed(index, action):
        cu.MemcpyHtoD_v2(places + 4 * (count - 1), struct.pack("i", index), 4)
        cu.CtxSynchronize()
        return outcomes(cu, action), cu.read(out, 10)[9]

    return lambda: cu.launch("scatter", THREADS, out, count - 1, places, stream=stream), aimed


@scenario("remembering")
def pool_moves_buffers_between_steps(cu, bug):
    """out-of-bounds|kernel spread|just past the end"""
    count, arena, found = next(NEW_COUNTS), cu.malloc(8192), []
    for step in range(4):
        out = arena + 1536 * step
        client.declare_allocation(out, 4 * (count - (bug and step == 3)), 512)
        found += outcomes(cu, spread(cu, out, count, step))
        assert cu.read(out, count - 1)[-1] == step
        client.release_allocation(out)
    assert found == [CHECKED, REMEMBERED, REMEMBERED, CHECKED if bug else REMEMBERED]


@scenario("remembering")
def learning_rate_changes(cu, bug):
    """out-of-bounds"""
    out, count = warmed_up(cu)
    for rate in (1, 1 << 20, -3):
        assert outcomes(cu, spread(cu, out, count, rate)) == [REMEMBERED]
        assert cu.read(out, count)[-1] == rate
    assert outcomes(cu, spread(cu, out, count + bug)) == [CHECKED if bug else REMEMBERED]


@scenario("remembering")
def remembered_buffer_is_freed(cu, bug):
    """use-after-free"""
    out, count = warmed_up(cu)
    if bug:
        cu.MemFree_v2(out)
    assert outcomes(cu, spread(cu, out, count)) == [CHECKED if bug else REMEMBERED]


@scenario("remembering")
def remembered_buffer_loses_alignment(cu, bug):
    """misaligned"""
    (_, count), out = warmed_up(cu), cu.malloc(4096) + 256 + 2 * bug
    client.declare_allocation(out, 4 * count)
    assert outcomes(cu, spread(cu, out, count)) == [CHECKED if bug else REMEMBERED]


@scenario("remembering")
def partly_remembered_launch_checks_its_data(cu, bug):
    """out-of-bounds|40-byte|kernel scatter"""
    launch, aimed = scatter(cu)
    repeat_until(cu, PARTLY, launch)
    assert aimed(9 + bug, launch) == ([PARTLY], 0 if bug else 7)


@scenario("remembering")
def pointer_at_the_end_of_a_neighbour(cu, bug):
    """out-of-bounds"""
    first, second = blocks(cu, 256, 256)
    assert outcomes(cu, *[spread(cu, second, 0)] * 3) == [CHECKED] * 3
    assert cu.read(first, 64)[-1] == 7
    if bug:  # the key is just as it was
        client.release_allocation(first)
    assert outcomes(cu, spread(cu, second, 0)) == [CHECKED]


@scenario("remembering")
def memory_without_bounds_vouches_for_nothing(cu, bug):
    """out-of-bounds|28-byte"""
    variable = cu.get("ModuleGetGlobal_v2", None, cu.module, b"variable")
    assert outcomes(cu, *[spread(cu, variable, 8)] * 3) == [CHECKED] * 3
    assert outcomes(cu, spread(cu, cu.malloc(32 - 4 * bug), 8)) == [CHECKED]


@scenario("remembering", "stand-in")
def verdict_outlasts_a_checkpoint(cu, bug):
    """out-of-bounds"""
    launch = spread(cu, *new_buffer(cu, short_by=bug))
    cu.launch("poke", 1, cu.malloc(4), 1)  # so that there is a log to empty
    launch()
    # Another thread's launch may be under way as the log is emptied: it has failed, but not ended.
    ends = [work for work in cu.stand_in.queue if isinstance(work, Crumb)]
    cu.stand_in.queue = [work for work in cu.stand_in.queue if work not in ends]
    reports = client.checkpoint()
    assert ends and len(reports) == 1 + bug, reports
    cu.stand_in.queue += ends
    cu.CtxSynchronize()
    assert outcomes(cu, launch) == [CHECKED if bug else REMEMBERED]


@scenario("remembering", "stand-in")
def no_verdict_is_waited_for(cu, bug):
    """out-of-bounds"""
    warmed_up(cu)
    launch = spread(cu, *new_buffer(cu, short_by=bug))
    cu.stand_in.stalled = True
    try:
        assert outcomes(cu, *[launch] * 3, waits=False) == [CHECKED] * 3
    finally:
        cu.stand_in.stalled = False
    assert len(cu.stand_in.queue) >= 3
    cu.CtxSynchronize()
    assert outcomes(cu, launch) == [CHECKED if bug else REMEMBERED]


@scenario("remembering", "stand-in")
def twin_for_remembered_launches_waits_its_turn(cu, bug):
    """out-of-bounds|40-byte"""
    cu.module = cu.get("ModuleLoadData", cu.ptx)
    launch, aimed = scatter(cu)
    assert outcomes(cu, launch) == [CHECKED]
    loaded = len(cu.stand_in.modules)
    cu.launch("fill", 1, cu.malloc(4), 1)
    cu.stand_in.stalled = True
    try:
        assert outcomes(cu, launch, waits=False) == [CHECKED]  # this one compiles it
        start = time.monotonic()
        assert outcomes(cu, launch, launch, waits=False) == [CHECKED] * 2
    finally:
        cu.stand_in.stalled = False
    assert len(cu.stand_in.modules) == loaded and time.monotonic() - start < 3
    repeat_until(cu, PARTLY, launch)
    assert len(cu.stand_in.modules) == loaded + 1
    assert aimed(9 + bug, launch) == ([PARTLY], 0 if bug else 7)
