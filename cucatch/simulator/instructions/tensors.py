"""Tensor maps: tiled copies and reductions through them, and the instructions that edit them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cucatch import tensor_maps as maps
from cucatch.frontends.ptx.syntax import Address, Group, Operand
from cucatch.simulator.addressing import locate, locate_bytes
from cucatch.simulator.instructions.asynchronous import signal
from cucatch.simulator.instructions.atomics import OPERATIONS, apply_update, update_for
from cucatch.simulator.memory import SPACE_BITS
from cucatch.simulator.operands import Site, compiles, constant
from cucatch.simulator.threads import Reader, Step, Threads
from cucatch.simulator.values import DTYPES, Array, FaultError, UnsupportedError, round_up
from cucatch.tensor_maps import TensorMap

_TYPES = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32", "f64", "bf16")  # by code
_MAP_ALIGNMENT = 64
_ALIGNMENT = 16
_SWIZZLED_ROW = 128


class _Tile:
    """Every element of a box, in the order that it has in shared memory."""

    def __init__(self, tensor: TensorMap, corner: Sequence[int], *, is_load: bool) -> None:
        code = tensor.flag(maps.MAP_TYPE_SHIFT, maps.MAP_TYPE_BITS)
        if tensor.flags & 1 or tensor.flag(maps.MAP_INTERLEAVE_SHIFT, maps.MAP_INTERLEAVE_BITS):
            raise UnsupportedError("its map is interleaved, or is for im2col")
        if code >= len(_TYPES) or tensor.flag(maps.MAP_NAN_FILL_SHIFT, 1):
            raise UnsupportedError("its map has packed elements, or fills with NaN")
        if tensor.flag(maps.MAP_RANK_SHIFT, maps.MAP_RANK_BITS) + 1 != len(corner):
            raise FaultError("a tensor map of another rank")
        if is_load and not tensor.base:
            raise FaultError("a load through a tensor map whose base is null")
        self.type = _TYPES[code]
        self._swizzle = tensor.flag(maps.MAP_SWIZZLE_SHIFT, maps.MAP_SWIZZLE_BITS)
        size = tensor.element_bytes()
        if corner[0] * size % _ALIGNMENT or (not is_load and min(corner) < 0):
            raise FaultError(f"an illegal tile, at {tuple(corner)}")
        addresses, inside = np.array([tensor.base], np.uint64), np.array([True])
        for axis, start in reversed(list(enumerate(corner))):
            extent, stride, step = tensor.last_index[axis] + 1, size, 1
            if axis:
                stride, step = tensor.stride(axis), tensor.step(axis)
            elif not is_load:
                extent = round_up(extent * size, maps.MAP_PIECE_BYTES) // size
            indices = np.arange(start, start + tensor.box_last[axis] + 1, step)
            offsets = indices.view(np.uint64) * np.uint64(stride)
            addresses = np.add.outer(addresses, offsets).ravel()
            inside = np.logical_and.outer(inside, (indices >= 0) & (indices < extent)).ravel()
        self.is_inside: Array = inside.repeat(size)  # for each byte
        self.addresses: Array = np.add.outer(addresses[inside].view(np.int64), range(size)).ravel()

    def in_shared(self, start: int) -> Array:
        """A swizzle permutes the 16-byte pieces of each 128 by the bits just above those."""
        plain = start + np.arange(len(self.is_inside))
        moved: Array = plain ^ plain // _SWIZZLED_ROW % (1 << self._swizzle) * _ALIGNMENT
        return moved


def _offsets(threads: Threads, lane: int, space: str, addresses: Array) -> Array:
    if not len(addresses):
        return addresses
    try:
        return locate(threads.batch, np.full(len(addresses), lane), space, addresses, 1)
    except FaultError as fault:
        fault.index = int(np.searchsorted(threads.lanes, lane))
        raise


def _tile_at(threads: Threads, lane: int, at: int, corner: Sequence[int], is_load: bool) -> _Tile:
    if at % _MAP_ALIGNMENT:
        raise FaultError(f"a misaligned tensor map at {at:#x}")
    data = threads.batch.memory.bytes[
        locate_bytes(threads.batch, lane, "", at, maps.MAP_USED_BYTES)
    ]
    tensor = TensorMap.from_buffer_copy(data.tobytes().ljust(maps.MAP_BYTES, b"\0"))
    return _Tile(tensor, corner, is_load=is_load)


def _map_and_corner(site: Site, operand: Operand) -> list[Reader]:
    if not isinstance(operand, Address) or len(operand.extra) != 1:
        raise UnsupportedError("its tensor has an unexpected form")
    [corner] = operand.extra
    items = corner.items if isinstance(corner, Group) else (corner,)
    address = site.address(operand._replace(extra=()), "")
    return [address, *(site.source(item, "s32") for item in items)]


@compiles("cp.tensor")
def _copy(site: Site) -> Step:
    site.allow(*(word for word in site.modifiers if word != "cta_group::2"))
    return _load(site) if site.spaces[1] == "global" else _store(site)


def _load(site: Site) -> Step:
    is_multicast = any(word.startswith("multicast") for word in site.modifiers)
    readers = [
        site.address(site.operands[0], "shared"),
        site.address(site.operands[2], "shared"),
        site.source(site.operands[3], "u32") if is_multicast else constant(0, "u32"),
        *_map_and_corner(site, site.operands[1]),
    ]

    def run(threads: Threads) -> None:
        memory = threads.batch.memory
        for lane, target, barrier, blocks, at, *corner in threads.one_by_one(readers):
            tile = _tile_at(threads, lane, at, corner, is_load=True)
            data = np.zeros(len(tile.is_inside), np.uint8)
            data[tile.is_inside] = memory.bytes[_offsets(threads, lane, "global", tile.addresses)]
            places = np.append(tile.in_shared(target), barrier)
            ranks = [rank for rank in range(blocks.bit_length()) if blocks >> rank & 1]
            copies = [places % (1 << SPACE_BITS) | rank + 1 << SPACE_BITS for rank in ranks]
            for addresses in copies if is_multicast else [places]:
                offsets = _offsets(threads, lane, "shared", addresses)
                memory.bytes[offsets[:-1]] = data
                signal(memory, int(offsets[-1]), 0, -len(data), drops=False)

    return run


def _store(site: Site) -> Step:
    operation = site.choice(OPERATIONS) if site.has("reduce") else None
    readers = [site.address(site.operands[1], "shared"), *_map_and_corner(site, site.operands[0])]

    def run(threads: Threads) -> None:
        memory = threads.batch.memory
        for lane, source, at, *corner in threads.one_by_one(readers):
            tile = _tile_at(threads, lane, at, corner, is_load=False)
            box = memory.bytes[_offsets(threads, lane, "shared", tile.in_shared(source))]
            data, offsets = box[tile.is_inside], _offsets(threads, lane, "global", tile.addresses)
            if operation is None:
                memory.bytes[offsets] = data
            elif len(data):
                values, update = data.view(DTYPES[tile.type]), update_for(operation, tile.type)
                apply_update(memory, update, offsets[:: values.itemsize], values)
        memory.changes += 1

    return run


@compiles("tensormap")
def _edit(site: Site) -> Step:
    return _replace(site) if site.has("replace") else _publish(site)


def _publish(site: Site) -> Step:
    readers = list(map(site.address, site.operands[:2], site.spaces))

    def run(threads: Threads) -> None:
        batch = threads.batch
        for lane, target, source in threads.one_by_one(readers):
            data = batch.memory.bytes[locate_bytes(batch, lane, "shared", source, maps.MAP_BYTES)]
            batch.memory.bytes[locate_bytes(batch, lane, "global", target, maps.MAP_BYTES)] = data
        batch.memory.changes += 1

    return run


def _replace(site: Site) -> Step:
    field = site.modifiers[2]
    readers = [
        site.address(site.operands[0], site.space),
        site.source(site.operands[1], "u32") if site.operands[2:] else constant(0, "u32"),
        site.source(site.operands[-1], site.type),
    ]

    def run(threads: Threads) -> None:
        batch = threads.batch
        for lane, at, axis, value in threads.one_by_one(readers):
            offsets = locate_bytes(batch, lane, site.space, at, maps.MAP_BYTES)
            whole = int.from_bytes(batch.memory.bytes[offsets].tobytes(), "little")
            for offset, shift, count, bits in _places(field, axis, value):
                start, mask = 8 * offset + shift, (1 << count) - 1
                whole = whole & ~(mask << start) | (bits & mask) << start
            batch.memory.bytes[offsets] = list(whole.to_bytes(len(offsets), "little"))
        batch.memory.changes += 1

    return run


def _places(field: str, axis: int, value: int) -> list[tuple[int, int, int, int]]:
    """For each piece of a field: a byte offset, a shift, a width in bits, and what goes there."""
    flags = TensorMap.flags.offset
    match field:
        case "global_address":
            return [(TensorMap.base.offset, 0, 64, value)]
        case "rank":
            return [(flags, maps.MAP_RANK_SHIFT, maps.MAP_RANK_BITS, value)]
        case "box_dim":
            return [(TensorMap.box_last.offset + axis, 0, 8, value - 1)]
        case "global_dim":
            return [(TensorMap.last_index.offset + 4 * axis, 0, 32, value - 1)]
        case "global_stride":
            stride, width = value >> maps.MAP_STRIDE_SHIFT, maps.MAP_STRIDE_TOP_BITS
            top = (TensorMap.stride_tops.offset, axis * width, width, stride >> 32)
            return [(TensorMap.strides.offset + 4 * axis, 0, 32, stride), top]
        case "element_stride":
            width = maps.MAP_STEP_BITS
            return [(TensorMap.steps.offset, axis * width, width, value - 1)]
        case "elemtype" if value < len(_TYPES):
            return [(flags, maps.MAP_TYPE_SHIFT, maps.MAP_TYPE_BITS, value)]
        case "interleave_layout":
            return [(flags, maps.MAP_INTERLEAVE_SHIFT, maps.MAP_INTERLEAVE_BITS, value)]
        case "swizzle_mode" if value < 1 << maps.MAP_SWIZZLE_BITS:
            return [(flags, maps.MAP_SWIZZLE_SHIFT, maps.MAP_SWIZZLE_BITS, value)]
        case "fill_mode":
            return [(flags, maps.MAP_NAN_FILL_SHIFT, 1, value)]
    raise UnsupportedError(f"it does not know {value} as a map's {field}")
