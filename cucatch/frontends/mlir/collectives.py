"""Translates the `gpu` ops through which threads exchange values."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from cucatch.frontends.mlir import control, scalars
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Index, Scalar, Unsupported, Value

HANDLERS = Handlers()
WARP_SIZE = 32

_MODES = {"xor": "bfly", "up": "up", "down": "down", "idx": "idx"}


def thread_in_block(out: Emitter) -> str:
    """In 32 bits, as is `threads_in_block`."""
    thread = out.compute("b32", "mov.u32", "%tid.z")
    for axis in "yx":
        size, index = (out.compute("b32", "mov.u32", f"%{name}.{axis}") for name in ("ntid", "tid"))
        thread = out.compute("b32", "mad.lo.s32", thread, size, index)
    return thread


def threads_in_block(out: Emitter) -> str:
    x, y, z = (out.compute("b32", "mov.u32", f"%ntid.{axis}") for axis in "xyz")
    return out.compute("b32", "mul.lo.s32", out.compute("b32", "mul.lo.s32", x, y), z)


def _shuffle(
    out: Emitter, mode: str, scalar: Scalar, value: str, offset: Index, width: str
) -> tuple[str, str]:
    """Another of the first `width` lanes' value, and whether there is such a lane."""
    everyone = out.compute("b32", "mov.b32", -1)
    members = out.compute(
        "b32", "shr.u32", everyone, out.compute("b32", "sub.s32", WARP_SIZE, width)
    )
    limit = 0 if mode == "up" else out.compute("b32", "sub.s32", width, 1)
    valid = out.register("pred")

    def exchange(word: str, kind: str = "b32") -> str:
        result = out.register(kind)
        out.emit(f"shfl.sync.{mode}.b32", f"{result}|{valid}", word, offset, limit, members)
        return result

    if scalar.bits == 1:
        word = exchange(scalars.select(out, "b32", value, 1, 0))
        return out.compute("pred", "setp.ne.b32", word, 0), valid
    if scalar.width == 32:
        return exchange(value, scalar.kind), valid
    low, high = out.register("b32"), out.register("b32")
    out.emit("mov.b64", f"{{{low}, {high}}}", value)
    return out.compute(scalar.kind, "mov.b64", f"{{{exchange(low)}, {exchange(high)}}}"), valid


@HANDLERS.add("gpu.shuffle")
def _shuffle_op(out: Emitter, op: Operation) -> list[Value]:
    value, (offset, width) = op.operands[0], map(out.scalar, op.operands[1:])
    if (mode := _MODES.get(name := _word(op, "mode"))) is None:
        raise Unsupported(f"mode '{name}'")
    scalar, given = Scalar.of_each(value.type), out.values[value]
    if isinstance(given, str):
        return list(_shuffle(out, mode, scalar, given, offset, width))
    lanes = out.vector(value)
    found = [_shuffle(out, mode, scalar, lane, offset, width) for lane in lanes.flat]
    return [np.array([lane for lane, _ in found], object).reshape(lanes.shape), found[0][1]]


def _word(op: Operation, name: str) -> str:
    return str(getattr(op.properties[name], "data", ""))


def _warp_of(out: Emitter, thread: str, threads: str) -> tuple[str, str]:
    """Its first thread, and how many it has: a block's last warp may be short."""
    first = out.compute("b32", "and.b32", thread, -WARP_SIZE)
    rest = out.compute("b32", "sub.s32", threads, first)
    return first, out.compute("b32", "min.s32", rest, WARP_SIZE)


@HANDLERS.add("gpu.subgroup_reduce")
@scalars.elementwise
def _subgroup_reduce(out: Emitter, op: Operation) -> str:
    """A cluster's first lane gathers the result, which is right in a short warp too."""
    scalar, value = Scalar.of_each(op.results[0].type), out.scalar(op.operands[0])
    size, stride = _number(op, "cluster_size", WARP_SIZE), _number(op, "cluster_stride", 1)
    if size.bit_count() != 1 or stride.bit_count() != 1 or not 0 < size * stride <= WARP_SIZE:
        raise Unsupported(f"cluster of size {size} and stride {stride}")
    _, width = _warp_of(out, thread_in_block(out), threads_in_block(out))
    for step in range(size.bit_length() - 1):
        other, valid = _shuffle(out, "down", scalar, value, stride << step, width)
        combined = scalars.combine(out, _word(op, "op"), scalar, value, other)
        value = scalars.select(out, scalar.kind, valid, combined, value)
    lane = out.compute("b32", "mov.u32", "%laneid")
    first = out.compute("b32", "and.b32", lane, ~((size - 1) * stride))
    return _shuffle(out, "idx", scalar, value, first, width)[0]


def _number(op: Operation, name: str, default: int) -> int:
    found = op.properties.get(name)
    return found.value.data if isinstance(found, IntegerAttr) else default


@HANDLERS.add("gpu.all_reduce")
def _all_reduce(out: Emitter, op: Operation) -> str:
    scalar = Scalar.of(op.results[0].type)

    def combine(a: str, b: str) -> str:
        if "op" in op.properties:
            return scalars.combine(out, _word(op, "op"), scalar, a, b)
        return control.run_scalar_region(out, op.regions[0], a, b)

    thread, threads = thread_in_block(out), threads_in_block(out)
    first, width = _warp_of(out, thread, threads)
    value = out.scalar(op.operands[0])
    for distance in (1, 2, 4, 8, 16):
        other, valid = _shuffle(out, "down", scalar, value, distance, width)
        value = scalars.select(out, scalar.kind, valid, combine(value, other), value)
    is_leader = out.compute("pred", "setp.eq.s32", thread, first)
    return _across_warps(out, scalar, value, is_leader, (thread, threads), combine)


def _across_warps(
    out: Emitter,
    scalar: Scalar,
    value: str,
    is_leader: str,
    place: tuple[str, str],
    combine: Callable[[str, str], str],
) -> str:
    """Each warp's first thread leaves its value in shared memory, and all fold those."""
    (thread, threads), name = place, out.unit.unique_name("all_reduce")
    out.variables.append(f".shared .align {scalar.size} .b8 {name}[{WARP_SIZE * scalar.size}];")
    base = out.compute("b64", "mov.u64", name)

    def slot(owner: str) -> str:
        warp = out.compute("b32", "shr.u32", owner, 5)
        return f"[{out.compute('b64', 'mad.wide.u32', warp, scalar.size, base)}]"

    scalars.store(out, "shared", scalar, slot(thread), value, is_leader)
    out.emit("bar.sync", 0)
    total = scalars.load(out, "shared", scalar, f"[{base}]")
    owner = out.compute("b32", "mov.b32", WARP_SIZE)
    with out.counting(owner, threads, WARP_SIZE):
        more = scalars.load(out, "shared", scalar, slot(owner))
        out.emit(f"mov.{scalar.kind}", total, combine(total, more))
    out.emit("bar.sync", 0)  # the op may be in a loop
    return total


@HANDLERS.add("gpu.barrier")
def _barrier(out: Emitter, op: Operation) -> None:
    out.emit("bar.sync", 0)
