"""`atom` and `red`. Threads that hit the same address take effect in the order of their lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cucatch.simulator.addressing import locate
from cucatch.simulator.ieee import flush, narrow, odd_sum, widen
from cucatch.simulator.instructions.floating import extremum, halves
from cucatch.simulator.memory import (
    ALLOCATION_BYTES,
    LOCAL_WINDOW,
    OPEN_BYTES,
    SPACE_BITS,
    Memory,
)
from cucatch.simulator.operands import SINK, Operation, Site, compiles
from cucatch.simulator.threads import Reader, Step, Threads
from cucatch.simulator.values import (
    DTYPES,
    Array,
    FaultError,
    UnsupportedError,
    is_float,
    packed,
    select,
    spread,
    unsigned,
)

REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
OPERATIONS = (*REDUCTIONS, "exch", "cas", "inc", "dec")
_CROWD = 16  # an address with more lanes than this is served by itself


class Update(NamedTuple):
    once: Operation  # the new values, from the old ones and the operands, for distinct addresses
    # The values that one address holds in turn, from its first one and all lanes' operands.
    history: Operation | None


def _in_python(rule: Callable[..., int]) -> Operation:
    def history(first: Array, *operands: Array) -> Array:
        values = [first.item()]
        for row in zip(*[operand.tolist() for operand in operands], strict=True):
            values.append(rule(values[-1], *row))
        return np.array(values, first.dtype)

    return history


def _swap_history(first: Array, expected: Array, new: Array) -> Array:
    """Usually one lane wins, or none."""
    values = first.repeat(len(new) + 1)
    start = 0
    for _ in range(_CROWD):
        winners = (expected[start:] == values[start]) & (new[start:] != values[start])
        if not winners.any():
            return values
        start += int(winners.argmax()) + 1
        values[start:] = new[start - 1]
    chain = _in_python(lambda old, wanted, value: value if old == wanted else old)
    values[start:] = chain(values[start : start + 1], expected[start:], new[start:])
    return values


_UPDATES = {
    "exch": Update(lambda old, new: new, lambda first, new: np.concatenate((first, new))),
    "cas": Update(lambda old, expected, new: select(new, old, old == expected), _swap_history),
    "inc": Update(
        lambda old, limit: np.where(old >= limit, 0, old + 1),
        _in_python(lambda old, limit: 0 if old >= limit else old + 1),
    ),
    "dec": Update(
        lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
        _in_python(lambda old, limit: limit if old == 0 or old > limit else old - 1),
    ),
}


def update_for(name: str, type_name: str, *, flushes: bool = False) -> Update:
    if name in _UPDATES:
        return _UPDATES[name]
    if is_float(type_name):
        return _float_update(name, type_name, flushes)
    ufunc = REDUCTIONS[name]
    return Update(
        ufunc,
        lambda first, values: ufunc.accumulate(np.concatenate((first, values)), 0, first.dtype),
    )


def _float_update(name: str, type_name: str, flushes: bool) -> Update:
    form = type_name.removesuffix("x2")
    operation = (np.add if form == "f64" else odd_sum) if name == "add" else extremum(name)
    tidy: Operation = (lambda bits: flush(bits, form)) if flushes else lambda bits: bits

    def once(old: Array, value: Array) -> Array:
        results = [
            tidy(
                narrow(
                    operation(widen(tidy(part(old)), form), widen(tidy(part(value)), form)), form
                )
            )
            for part in halves(type_name)
        ]
        return results[0] if len(results) == 1 else packed(*results)

    def history(first: Array, values: Array) -> Array:
        terms = tidy(np.concatenate((first, values))).view(f"f{first.itemsize}")
        sums = tidy(narrow(np.add.accumulate(terms).astype(np.float64), form))
        sums[0] = first[0]
        return sums

    return Update(once, history if name == "add" and type_name in ("f16", "f32", "f64") else None)


def apply_update(memory: Memory, update: Update, offsets: Array, *operands: Array) -> Array:
    """Update memory, and return the value that each lane found."""
    dtype = operands[0].dtype
    elements = memory.views[dtype]
    indices = offsets >> dtype.itemsize.bit_length() - 1
    before = elements.take(indices)
    if not np.count_nonzero(indices[1:] <= indices[:-1]):
        elements[indices] = update.once(before, *operands)
        found = before
    else:
        found = _apply_colliding(elements, update, indices, operands)
    memory.changes += bool(np.count_nonzero(elements.take(indices) != before))
    return found


def _apply_colliding(
    elements: Array, update: Update, indices: Array, operands: tuple[Array, ...]
) -> Array:
    order = indices.argsort(kind="stable")
    ordered = indices[order]
    edges = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1], [True])))
    starts, ends = edges[:-1], edges[1:]
    found = np.empty(len(indices), elements.dtype)
    if update.history:
        crowded = (ends - starts > _CROWD) | (len(starts) == 1)
        for start, end in zip(starts[crowded].tolist(), ends[crowded].tolist(), strict=True):
            lanes, cell = order[start:end], elements[ordered[start] :][:1]
            history = update.history(cell, *[operand[lanes] for operand in operands])
            found[lanes], cell[0] = history[:-1], history[-1]
        starts, ends = starts[~crowded], ends[~crowded]
    while len(starts):  # each address's next lane
        lanes, cells = order[starts], ordered[starts]
        found[lanes] = old = elements.take(cells)
        elements[cells] = update.once(old, *[operand[lanes] for operand in operands])
        unfinished = starts + 1 < ends
        starts, ends = starts[unfinished] + 1, ends[unfinished]
    return found


def _locator(site: Site, address_index: int, size: int) -> Reader:
    address = site.address(site.operands[address_index], site.space)
    space = site.space

    def offsets(threads: Threads) -> Array:
        addresses = address(threads)
        is_local = addresses >> SPACE_BITS == LOCAL_WINDOW >> SPACE_BITS
        if not space and np.count_nonzero(is_local):
            raise FaultError("atomic operation on local memory", int(is_local.argmax()))
        return spread(locate(threads.batch, threads.lanes, space, addresses, size), threads.count)

    return offsets


@compiles("atom", "red")
def _atomic(site: Site) -> Step:
    if site.has("async"):
        raise UnsupportedError
    name = site.choice(OPERATIONS)
    address_index = int(site.name == "atom")
    sources = site.operands[address_index + 1 :][: 2 if name == "cas" else 1]
    columns = [site.elements(source, site.type)[0] for source in sources]
    results, kind = site.elements(site.operands[0] if address_index else SINK, site.type)
    size = DTYPES[kind].itemsize
    readers = [[site.vector(item, kind) for item in row] for row in zip(*columns, strict=True)]
    writers = [site.target(result, kind) for result in results]
    locator = _locator(site, address_index, size * len(readers))
    memory = site.program.memory
    # Adding singles flushes subnormal numbers in global memory, but not in shared memory.
    in_shared, in_global = (
        update_for(name, kind, flushes=f and kind == "f32") for f in (False, not site.has("noftz"))
    )
    is_wide = site.type == "b128"

    def run(threads: Threads) -> None:
        threads.batch.polls += address_index
        offsets = locator(threads)
        rows = [[read(threads) for read in row] for row in readers]
        if is_wide:
            found = _swap_wide(memory, offsets, np.array(rows))
        else:
            update = in_global if offsets[0] < ALLOCATION_BYTES + OPEN_BYTES else in_shared
            found = [
                apply_update(memory, update, offsets + index * size, *row)
                for index, row in enumerate(rows)
            ]
        for write, values in zip(writers, found, strict=False):
            write(threads, values)

    return run


def _swap_wide(memory: Memory, offsets: Array, operands: Array) -> list[Array]:
    """A 128-bit `exch` or `cas`. `operands` is indexed by half, operand and lane."""
    found = np.empty((2, len(offsets)), np.uint64)
    for lane, offset in enumerate(offsets.tolist()):
        cell = memory.bytes[offset : offset + 16].view(np.uint64)
        found[:, lane] = cell
        if operands.shape[1] == 1 or (cell == operands[:, 0, lane]).all():
            cell[:] = unsigned(operands[:, -1, lane])
            memory.changes += bool((cell != found[:, lane]).any())
    return list(found)
