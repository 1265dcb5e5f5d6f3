"""Barriers, and the instructions by which a warp's threads exchange values."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from cucatch.frontends.ptx.syntax import Immediate, Operand
from cucatch.simulator.instructions.atomics import REDUCTIONS
from cucatch.simulator.operands import Site, compiles, nothing
from cucatch.simulator.threads import Meeting, Reader, Step, Threads
from cucatch.simulator.values import (
    DTYPES,
    LOW_WORD,
    WARP,
    Array,
    FaultError,
    UnsupportedError,
    spread,
)
from cucatch.simulator.waiting import BARRIERS, BLOCK_BARRIER, CLUSTER_BARRIER, warp_bits

WHOLE_WARP = Immediate("-1", -1)


def warp_wide(
    site: Site, kind: Hashable, members: Operand, finish: Step, offer: Reader | None = None
) -> Step:
    """Run `finish` once the live threads that each mask names have all made their offers."""
    read_masks = site.source(members, "u32")
    meeting = Meeting(kind, site.block.rank, site.following, finish)

    def run(threads: Threads) -> None:
        waiting = threads.batch.waiting
        waiting.awaited[threads.index] = masks = read_masks(threads)
        if offer:
            waiting.offers[threads.index] = offer(threads)
        complete = threads.count == waiting.live_count
        if not complete:
            absent = warp_bits(waiting.live) & ~warp_bits(threads.flags())
            complete = not np.count_nonzero(absent[threads.lanes // WARP] & masks)
        threads.meet(meeting, complete=complete)

    return run


def _kind(site: Site) -> Hashable:
    return (site.name, *sorted(site.modifiers))


def _members(threads: Threads) -> Array:
    """For each thread, the mask of those that take part with it."""
    waiting = threads.batch.waiting
    masks: Array = waiting.awaited[threads.index] & warp_bits(waiting.live)[threads.lanes // WARP]
    return masks


def _warp_offers(threads: Threads) -> Array:
    """For each thread, a row of what its warp's lanes offer."""
    rows: Array = threads.batch.waiting.offers.reshape(-1, WARP)[threads.lanes // WARP]
    return rows


def _synchronised(site: Site) -> None:
    if not site.has("sync"):
        raise UnsupportedError("the form without .sync needs a GPU older than sm_70")


@compiles("activemask")
def _active_mask(site: Site) -> Step:
    write = site.target(site.operands[0], "b32")
    return lambda threads: write(threads, warp_bits(threads.flags())[threads.lanes // WARP])


@compiles("shfl")
def _shuffle(site: Site) -> Step:
    _synchronised(site)
    mode = site.choice(("up", "down", "bfly", "idx"))
    write, write_valid = map(site.target, site.results(), ("b32", "pred"))
    read_step, read_limits = (site.source(operand, "s32") for operand in site.operands[2:4])

    def finish(threads: Threads) -> None:
        lane = threads.lanes & WARP - 1
        step, limits = read_step(threads) & 31, read_limits(threads)
        segment = limits >> 8 & 31
        bound = lane & segment | limits & 31 & ~segment
        if mode == "idx":
            source = lane & segment | step & ~segment
        else:
            source = lane ^ step if mode == "bfly" else lane + (step if mode == "down" else -step)
        valid = source >= bound if mode == "up" else source <= bound
        write(threads, threads.batch.waiting.offers.take(threads.lanes + (source - lane) * valid))
        write_valid(threads, valid)

    offer = site.source(site.operands[1], "b32")
    return warp_wide(site, _kind(site), site.operands[4], finish, offer)


@compiles("vote")
def _vote(site: Site) -> Step:
    _synchronised(site)
    mode = site.choice(("all", "any", "uni", "ballot"))
    write = site.target(site.operands[0], site.type)

    def finish(threads: Threads) -> None:
        members = _members(threads)
        ayes = warp_bits(threads.batch.waiting.offers != 0)[threads.lanes // WARP] & members
        if mode == "ballot":
            write(threads, ayes)
        elif mode == "any":
            write(threads, ayes != 0)
        else:
            write(threads, (ayes == members) | ((ayes == 0) & (mode == "uni")))

    offer = site.source(site.operands[1], "pred")
    return warp_wide(site, _kind(site), site.operands[2], finish, offer)


@compiles("match")
def _match(site: Site) -> Step:
    write, write_all = map(site.target, site.results(), ("b32", "pred"))
    wants_all = site.has("all")

    def finish(threads: Threads) -> None:
        members = _members(threads)
        own = threads.batch.waiting.offers[threads.index]
        alike = warp_bits((_warp_offers(threads) == own[:, None]).ravel()) & members
        write(threads, alike * (alike == members) if wants_all else alike)
        write_all(threads, alike == members)

    offer = site.source(site.operands[1], site.type)
    return warp_wide(site, _kind(site), site.operands[2], finish, offer)


@compiles("redux")
def _reduce(site: Site) -> Step:
    if site.type == "f32":
        raise UnsupportedError
    name = site.choice(REDUCTIONS)
    dtype = DTYPES[site.type]
    limits = np.iinfo(dtype)
    neutral = {"min": limits.max, "max": limits.min, "and": LOW_WORD}.get(name, 0)
    write = site.target(site.operands[0], site.type)

    def finish(threads: Threads) -> None:
        included = _members(threads)[:, None] >> np.arange(WARP, dtype=np.uint32) & 1
        values = np.where(included, _warp_offers(threads).astype(dtype), neutral)
        write(threads, REDUCTIONS[name].reduce(values, 1))

    offer = site.source(site.operands[1], "b32")
    return warp_wide(site, _kind(site), site.operands[2], finish, offer)


@compiles("elect")
def _elect(site: Site) -> Step:
    write, write_elected = map(site.target, site.results(), ("b32", "pred"))

    def finish(threads: Threads) -> None:
        members = _members(threads)
        leader = np.bitwise_count(~members & members - 1)
        write(threads, leader)
        write_elected(threads, threads.lanes % WARP == leader)

    return warp_wide(site, _kind(site), site.operands[1], finish)


@compiles("bar", "barrier")
def _barrier(site: Site) -> Step:
    if site.has("warp"):
        return warp_wide(site, _kind(site), site.operands[0], nothing)
    if site.has("cluster"):
        return _cluster_barrier(site)
    reduces, only_arrives = site.has("red"), site.has("arrive")
    operands = site.operands[1:-1] if reduces else site.operands
    read_barrier = site.source(operands[0], "u32")
    read_count = site.source(operands[1], "u32") if len(operands) > 1 else None
    offer = site.source(site.operands[-1], "pred") if reduces else None
    finish = _barrier_reduction(site) if reduces else nothing
    meeting = Meeting(BLOCK_BARRIER, site.block.rank, site.following, finish)
    is_plain = not read_count and not reduces

    def run(threads: Threads) -> None:
        batch, waiting = threads.batch, threads.batch.waiting
        if is_plain and threads.count == waiting.live_count:
            threads.jump(meeting.following)
            return
        barriers = spread(read_barrier(threads), threads.count)
        if barriers.max() >= BARRIERS:
            raise FaultError(f"there is no barrier {barriers.max()}", int(barriers.argmax()))
        blocks = threads.lanes // batch.launch.block_lanes
        waiting.expected[blocks, barriers] = read_count(threads) if read_count else 0
        if only_arrives:
            waiting.arrive(threads.lanes, barriers)
            threads.jump(meeting.following)
            return
        waiting.awaited[threads.index] = barriers
        if offer:
            waiting.offers[threads.index] = offer(threads)
        threads.meet(meeting, complete=False)

    return run


def _barrier_reduction(site: Site) -> Step:
    mode = site.choice(("popc", "and", "or"))
    write = site.target(site.operands[0], site.type)

    def finish(threads: Threads) -> None:
        batch, waiting = threads.batch, threads.batch.waiting
        lanes = np.flatnonzero(waiting.released)
        party = np.arange(batch.width) // batch.launch.block_lanes * BARRIERS + waiting.awaited
        own = party[threads.index]
        ayes = np.bincount(party[lanes], waiting.offers[lanes] != 0)[own]
        if mode == "popc":
            write(threads, ayes)
        else:
            write(threads, ayes > 0 if mode == "or" else ayes == np.bincount(party[lanes])[own])

    return finish


def _cluster_barrier(site: Site) -> Step:
    meeting = Meeting(CLUSTER_BARRIER, site.block.rank, site.following, nothing)

    def arrive(threads: Threads) -> None:
        threads.batch.waiting.cluster_phases[threads.index] += 1
        threads.jump(meeting.following)

    if site.has("arrive"):
        return arrive
    return lambda threads: threads.meet(meeting, complete=False)
