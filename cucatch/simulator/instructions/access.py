"""Moves, loads, stores, and conversions between address spaces."""

from __future__ import annotations

import numpy as np

from cucatch.frontends.ptx.syntax import Address, Group, Operand, Special, Symbol
from cucatch.simulator.addressing import locate_bytes
from cucatch.simulator.memory import (
    CONSTANTS,
    LOCAL_WINDOW,
    OPEN,
    PARAMETERS,
    SHARED_WINDOW,
    SPACE_BITS,
    WINDOWS,
)
from cucatch.simulator.operands import SINK, Site, compiles, constant
from cucatch.simulator.register_file import WORD, word_name
from cucatch.simulator.threads import Reader, Step, Threads, Writer
from cucatch.simulator.values import (
    DTYPES,
    LOW_WORD,
    Array,
    DType,
    FaultError,
    UnsupportedError,
    spread,
)

_SPACE_BYTES = 1 << SPACE_BITS
_GENERIC_RANGES = {
    "shared": (SHARED_WINDOW, _SPACE_BYTES),
    "cluster": (SHARED_WINDOW, LOW_WORD + 1),
    "local": (LOCAL_WINDOW, _SPACE_BYTES),
    "const": (OPEN + CONSTANTS.start, len(CONSTANTS)),
    "param": (OPEN + PARAMETERS.start, len(PARAMETERS)),
}


@compiles("mov")
def _move(site: Site) -> Step:
    target, source = site.operands
    if site.has("v2", "v4") and isinstance(source, Special):
        source = Group("{", tuple(Special(f"{source.name}.{axis}") for axis in "xyzw"))
    if site.has("v2", "v4"):
        return _move_each(site, target, source, site.type)
    if site.type == "b128":
        return _move_wide(site, target, source)
    if isinstance(source, Group) and len(source.items) > 1:
        read, write = _packer(site, source.items, site.type), site.target(target, site.type)
    elif isinstance(target, Group) and len(target.items) > 1:
        read, write = site.source(source, site.type), _unpacker(site, target.items, site.type)
    else:
        read, write = site.source(source, site.type), site.target(target, site.type)
    return lambda threads: write(threads, read(threads))


def _move_each(site: Site, target: Operand, source: Operand, type_name: str) -> Step:
    readers = [site.source(item, type_name) for item in site.elements(source, type_name)[0]]
    writers = [site.target(item, type_name) for item in site.elements(target, type_name)[0]]
    return _move_together(readers, writers)


def _move_wide(site: Site, target: Operand, source: Operand) -> Step:
    def halves(operand: Operand) -> list[tuple[Operand, ...]]:
        if not isinstance(operand, Group):
            return [(half,) for half in site.elements(operand, "b128")[0]]
        middle = len(operand.items) // 2
        return [operand.items[:middle], operand.items[middle:]]

    readers = [_packer(site, half, "b64") for half in halves(source)]
    return _move_together(readers, [_unpacker(site, half, "b64") for half in halves(target)])


def _move_together(readers: list[Reader], writers: list[Writer]) -> Step:
    pairs = list(zip(readers, writers, strict=True))

    def run(threads: Threads) -> None:
        for values, write in [(read(threads).copy(), write) for read, write in pairs]:
            write(threads, values)

    return run


def _packer(site: Site, items: tuple[Operand, ...], type_name: str) -> Reader:
    dtype = DTYPES[type_name]
    bits = 8 * dtype.itemsize // len(items)
    first, *others = (site.source(item, f"b{bits}") for item in items)

    def read(threads: Threads) -> Array:
        packed = first(threads).astype(dtype)
        for index, part in enumerate(others, 1):
            packed = packed | part(threads).astype(dtype) << index * bits
        return packed

    return read


def _unpacker(site: Site, items: tuple[Operand, ...], type_name: str) -> Writer:
    bits = 8 * DTYPES[type_name].itemsize // len(items)
    parts = [site.target(item, f"b{bits}") for item in items]

    def write(threads: Threads, values: Array) -> None:
        for index, part in enumerate(parts):
            part(threads, values >> index * bits)

    return write


def _parameter_views(
    site: Site, address: Operand, dtype: DType, count: int
) -> list[tuple[str, int, DType, int]] | None:
    """Where the elements of an access lie, if it is to a parameter held in registers."""
    if not isinstance(address, Address) or not isinstance(address.base, Symbol):
        return None
    if not site.routine.is_in_registers(address.base):
        return None
    if address.offset % dtype.itemsize:
        raise UnsupportedError("the parameter access is misaligned")
    offsets = (address.offset + index * dtype.itemsize for index in range(count))
    return [(word_name(address.base.name, at), WORD, dtype, at % WORD) for at in offsets]


@compiles("ld", "ldu")
def _load(site: Site) -> Step:
    items, type_name = site.elements(site.operands[0], site.type)
    dtype = DTYPES[type_name]
    writers = [site.target(item, type_name) for item in items]
    if views := _parameter_views(site, site.operands[1], dtype, len(items)):
        return _move_together([site.reader(*view) for view in views], writers)
    locator = site.locator(site.operands[1], site.space, dtype.itemsize * len(items))
    polls = site.has("volatile", "relaxed", "acquire", "cv", "cg", "mmio")
    shift = dtype.itemsize.bit_length() - 1
    elements = site.program.memory.views[dtype]

    def run(threads: Threads) -> None:
        threads.batch.polls += polls
        indices = locator(threads) >> shift
        for index, write in enumerate(writers):
            write(threads, elements.take(indices + index if index else indices))

    return run


@compiles("st")
def _store(site: Site) -> Step:
    if site.has("async"):
        raise UnsupportedError
    if site.has("bulk"):
        return _zero_bytes(site)
    items, type_name = site.elements(site.operands[1], site.type)
    dtype = DTYPES[type_name]
    readers = {i: site.source(item, type_name) for i, item in enumerate(items) if item != SINK}
    if views := _parameter_views(site, site.operands[0], dtype, len(items)):
        writers = [site.writer(*views[index]) for index in readers]
        return _move_together(list(readers.values()), writers)
    locator = site.locator(site.operands[0], site.space, dtype.itemsize * len(items))
    shift = dtype.itemsize.bit_length() - 1
    memory = site.program.memory
    elements = memory.views[dtype]
    is_visible = site.space not in ("local", "param")

    def run(threads: Threads) -> None:
        first = spread(locator(threads) >> shift, threads.count)
        for index, read in readers.items():
            indices = first + index if index else first
            # Comparing costs time, and matters only once threads may be spinning.
            if is_visible and threads.batch.has_yielded:
                before = elements.take(indices)
                elements[indices] = read(threads)
                memory.changes += bool(np.count_nonzero(elements.take(indices) != before))
            else:
                elements[indices] = read(threads)
                memory.changes += is_visible

    return run


def _zero_bytes(site: Site) -> Step:
    address, size = site.address(site.operands[0], site.space), site.source(site.operands[1], "s64")

    def run(threads: Threads) -> None:
        memory = threads.batch.memory
        for lane, start, count in threads.one_by_one((address, size)):
            if (start | count) % 8 or not 0 <= count <= _SPACE_BYTES:
                raise FaultError(f"misaligned or oversized bulk store of {count} bytes")
            memory.bytes[locate_bytes(threads.batch, lane, site.space, start, count)] = 0
        memory.changes += 1

    return run


@compiles("cvta")
def _convert_address(site: Site) -> Step:
    window = WINDOWS[site.space]
    source = site.operands[1]
    if isinstance(source, Symbol) and source.name in site.routine.frame_layout[0]:
        window = LOCAL_WINDOW
    if not window:
        return site.apply(lambda address: address, site.type, "u64")
    if site.has("to"):
        return site.apply(lambda address: address & LOW_WORD, site.type, "u64")
    return site.apply(lambda address: address & LOW_WORD | window, site.type, "u64")


def _is_in(addresses: Array, space: str) -> Array:
    start, size = _GENERIC_RANGES[space]
    return addresses - start < size


@compiles("isspacep")
def _is_space(site: Site) -> Step:
    def is_global(addresses: Array) -> Array:
        return ~(
            _is_in(addresses, "cluster") | _is_in(addresses, "local") | _is_in(addresses, "const")
        )

    space = "cluster" if site.has("shared::cluster") else site.space
    if space == "global":
        return site.apply(is_global, "pred", "u64")
    return site.apply(lambda addresses: _is_in(addresses, space), "pred", "u64")


@compiles("mapa")
def _map_to_block(site: Site) -> Step:
    write = site.target(site.operands[0], site.type)
    address, rank = (site.source(operand, "s64") for operand in site.operands[1:])
    own_rank = site.source(Special("%cluster_ctarank"), "s64")
    rank_bits = LOW_WORD + 1 - _SPACE_BYTES

    def run(threads: Threads) -> None:
        ranks = rank(threads)
        block = np.where(ranks == own_rank(threads), 0, ranks + 1 << SPACE_BITS & rank_bits)
        write(threads, address(threads) & ~rank_bits | block)

    return run


@compiles("getctarank")
def _block_of(site: Site) -> Step:
    write = site.target(site.operands[0], "u32")
    address = site.source(site.operands[1], "u32")
    own_rank = site.source(Special("%cluster_ctarank"), "u32")

    def run(threads: Threads) -> None:
        block = address(threads) >> SPACE_BITS
        write(threads, np.where(block, block - 1, own_rank(threads)))

    return run


@compiles("createpolicy")
def _create_policy(site: Site) -> Step:
    """A cache policy is opaque, and means nothing here."""
    return _move_together([constant(0, "b64")], [site.target(site.operands[0], "b64")])
