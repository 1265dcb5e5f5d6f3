"""Asynchronous copies, which complete at once here, and the mbarriers that track them."""

from __future__ import annotations

import numpy as np

from cucatch.frontends.ptx.syntax import Immediate, Register
from cucatch.simulator.addressing import locate, locate_bytes
from cucatch.simulator.instructions.atomics import OPERATIONS, apply_update, update_for
from cucatch.simulator.memory import Memory
from cucatch.simulator.operands import Site, compiles, constant, nothing
from cucatch.simulator.threads import Reader, Step, Threads
from cucatch.simulator.values import DTYPES, UNSIGNED, Array, FaultError, UnsupportedError, spread

# An mbarrier's word is opaque. Here it holds, from the top: the phase (1 bit), the bytes still
# expected (23, modulo), the arrivals still pending (20) and the arrivals of a whole phase (20).
_COUNT_BITS = 20
_COUNT_MASK = (1 << _COUNT_BITS) - 1
_BYTES_SHIFT = 2 * _COUNT_BITS
_PHASE_SHIFT = 63
_BYTES_MASK = (1 << _PHASE_SHIFT - _BYTES_SHIFT) - 1
_BULK_ALIGNMENT = 16
_MOST_IGNORED = 15
_UNMODELLED = ("multicast::", "layout::", "phase_type::", "mbarrier::report::validity")
_ZERO, _ONE = constant(0, "s64"), constant(1, "s64")


def signal(memory: Memory, offset: int, arrivals: int, expected_bytes: int, drops: bool) -> int:
    """Update one mbarrier, and return its earlier state."""
    words = memory.views[UNSIGNED[8]]
    state = int(words[offset >> 3])
    phase = state >> _PHASE_SHIFT
    outstanding = (state >> _BYTES_SHIFT) + expected_bytes & _BYTES_MASK
    pending = (state >> _COUNT_BITS) - arrivals & _COUNT_MASK
    total = state - arrivals * drops & _COUNT_MASK
    if not pending and not outstanding:
        phase, pending = phase ^ 1, total
    words[offset >> 3] = (
        phase << _PHASE_SHIFT | outstanding << _BYTES_SHIFT | pending << _COUNT_BITS | total
    )
    memory.changes += 1
    return state


def _signaller(locator: Reader, arrivals: Reader, size: Reader, *, drops: bool = False) -> Reader:
    def run(threads: Threads) -> Array:
        memory, rows = threads.batch.memory, threads.one_by_one((locator, arrivals, size))
        states = [signal(memory, at, n, more, drops) for _, at, n, more in rows]
        return np.array(states, np.uint64)

    return run


def _discarding(read: Reader) -> Step:
    def run(threads: Threads) -> None:
        read(threads)

    return run


def _negated(read: Reader) -> Reader:
    return lambda threads: -read(threads)


def _refuse_unmodelled(site: Site) -> None:
    site.allow(*(word for word in site.modifiers if not word.startswith(_UNMODELLED)))


@compiles("mbarrier")
def _mbarrier(site: Site) -> Step:
    _refuse_unmodelled(site)
    action = site.modifiers[0]
    if action == "pending_count":
        return site.apply(lambda state: state >> _COUNT_BITS & _COUNT_MASK, "u32", "b64")
    if action in ("test_wait", "try_wait"):
        return _test_wait(site)
    if action in ("arrive", "arrive_drop"):
        return _arrive(site)
    locator = site.locator(site.operands[0], site.space, 8)
    if action == "inval":
        return _discarding(locator)
    amount = site.source(site.operands[1], "s64")
    if action in ("expect_tx", "complete_tx"):
        size = amount if action == "expect_tx" else _negated(amount)
        return _discarding(_signaller(locator, _ZERO, size))
    if action != "init":
        raise UnsupportedError

    def initialise(threads: Threads) -> None:
        count = amount(threads) & _COUNT_MASK
        threads.batch.memory.store(
            spread(locator(threads), threads.count), count << _COUNT_BITS | count
        )
        threads.batch.memory.changes += 1

    return initialise


def _arrive(site: Site) -> Step:
    write = site.target(site.operands[0], "b64")
    amount = site.source(site.operands[2], "s64") if len(site.operands) > 2 else _ONE
    arrivals, size = (_ONE, amount) if site.has("expect_tx") else (amount, _ZERO)
    locator = site.locator(site.operands[1], site.space, 8)
    arrive = _signaller(locator, arrivals, size, drops=site.has("arrive_drop"))
    return lambda threads: write(threads, arrive(threads))


def _test_wait(site: Site) -> Step:
    write = site.target(site.operands[0], "pred")
    locator = site.locator(site.operands[1], site.space, 8)
    awaited = site.source(site.operands[2], "b64")
    shift = 0 if site.has("parity") else _PHASE_SHIFT

    def run(threads: Threads) -> None:
        threads.batch.polls += 1
        phase = threads.batch.memory.load(locator(threads), UNSIGNED[8]) >> _PHASE_SHIFT
        write(threads, phase != awaited(threads) >> shift & 1)

    return run


@compiles("cp")
def _copy(site: Site) -> Step:
    if site.has("commit_group", "wait_group", "wait_all", "prefetch"):
        return nothing
    _refuse_unmodelled(site)
    if site.has("bulk"):
        return _bulk_copy(site)
    if site.has("mbarrier"):
        locator = site.locator(site.operands[0], site.space, 8)
        return _discarding(_signaller(locator, _ONE, _ZERO) if site.has("noinc") else locator)
    return _small_copy(site)


def _source_sizes(site: Site, size: int) -> Reader:
    """How many bytes `cp.async` reads: it is told a count, or to ignore its source."""
    masks = site.operands[3 : -1 if site.has("L2::cache_hint") else None]
    if not masks:
        return lambda threads: np.full(threads.count, size)
    if isinstance(masks[0], Register) and masks[0].bits == 1:
        ignores = site.source(masks[0], "pred")
        return lambda threads: np.where(ignores(threads), 0, size)
    return site.vector(masks[0], "u32")


def _small_copy(site: Site) -> Step:
    stated = site.operands[2]
    if not isinstance(stated, Immediate) or stated.value not in (4, 8, 16):
        raise UnsupportedError
    size = stated.value
    target = site.locator(site.operands[0], "shared", size)
    source = site.address(site.operands[1], "global")
    source_sizes = _source_sizes(site, size)
    memory = site.program.memory
    chunks = memory.bytes.view(f"V{size}")

    def run(threads: Threads) -> None:
        sizes = source_sizes(threads)
        data = np.zeros(threads.count, chunks.dtype)
        reading = np.flatnonzero(sizes)
        if len(reading):
            addresses = spread(source(threads), threads.count)[reading]
            try:
                offsets = locate(threads.batch, threads.lanes[reading], "global", addresses, size)
            except FaultError as fault:
                fault.index = int(reading[fault.index])
                raise
            data[reading] = chunks[offsets // size]
            data.view(np.uint8).reshape(-1, size)[np.arange(size) >= sizes[:, None]] = 0
        chunks[target(threads) // size] = data
        memory.changes += 1

    return run


def _bulk_copy(site: Site) -> Step:
    target_space, source_space = site.spaces
    target, source = map(site.address, site.operands[:2], site.spaces)
    size = site.source(site.operands[2], "s64")
    update = update_for(site.choice(OPERATIONS), site.type) if site.has("reduce") else None
    ignores = site.has("ignore_oob")
    left, right = (site.source(site.operands[i], "u32") if ignores else _ZERO for i in (3, 4))
    mask = site.source(site.operands[-1], "u16") if site.has("cp_mask") else constant(-1, "u16")
    complete: Step = nothing
    if site.has("mbarrier::complete_tx::bytes"):
        barrier = site.locator(site.operands[5 if ignores else 3], "shared", 8)
        complete = _discarding(_signaller(barrier, _ZERO, _negated(size)))

    def run(threads: Threads) -> None:
        batch, memory = threads.batch, threads.batch.memory
        readers = (target, source, size, left, right, mask)
        for lane, to, start, count, before, after, chosen in threads.one_by_one(readers):
            if (to | start | count) % _BULK_ALIGNMENT or count > _BYTES_MASK:
                raise FaultError(f"misaligned or oversized bulk copy of {count} bytes")
            if max(before, after) > _MOST_IGNORED:
                raise FaultError(f"a bulk copy told to ignore {max(before, after)} bytes")
            # A block of 16 is mapped whole or not at all, so the bytes left out cannot fault.
            data = memory.bytes[locate_bytes(batch, lane, source_space, start, count)]
            offsets = locate_bytes(batch, lane, target_space, to, count)
            data[:before] = data[count - after :] = 0  # the ISA leaves them indeterminate
            if update:
                values = data.view(DTYPES[site.type])
                apply_update(memory, update, offsets[:: values.itemsize], values)
            else:
                copied = chosen >> np.arange(count) % _BULK_ALIGNMENT & 1 == 1
                memory.bytes[offsets[copied]] = data[copied]
        memory.changes += 1
        complete(threads)

    return run
