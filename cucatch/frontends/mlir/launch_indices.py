"""Translates the `gpu` ops that say where a thread is in its launch."""

from __future__ import annotations

from xdsl.dialects import gpu
from xdsl.ir import Operation

from cucatch.frontends.mlir import collectives
from cucatch.frontends.mlir.emitter import Emitter, Handlers

HANDLERS = Handlers()

_SPECIAL_REGISTERS = {
    "gpu.thread_id": "%tid",
    "gpu.block_id": "%ctaid",
    "gpu.block_dim": "%ntid",
    "gpu.grid_dim": "%nctaid",
}


def _special(out: Emitter, name: str) -> str:
    return out.compute("b64", "cvt.u64.u32", out.compute("b32", "mov.u32", name))


@HANDLERS.add(*_SPECIAL_REGISTERS)
def _launch_index(out: Emitter, op: gpu.ThreadIdOp) -> str:
    return _special(out, f"{_SPECIAL_REGISTERS[op.name]}.{op.dimension.data}")


@HANDLERS.add("gpu.global_id")
def _global_index(out: Emitter, op: gpu.GlobalIdOp) -> str:
    parts = (_special(out, f"{name}.{op.dimension.data}") for name in ("%ctaid", "%ntid", "%tid"))
    return out.compute("b64", "mad.lo.s64", *parts)


@HANDLERS.add("gpu.lane_id")
def _lane(out: Emitter, op: Operation) -> str:
    return _special(out, "%laneid")


@HANDLERS.add("gpu.subgroup_size")
def _warp_size(out: Emitter, op: Operation) -> str:
    return out.in_register(collectives.WARP_SIZE)


@HANDLERS.add("gpu.subgroup_id", "gpu.num_subgroups")
def _warps(out: Emitter, op: Operation) -> str:
    if op.name == "gpu.subgroup_id":
        threads = collectives.thread_in_block(out)
    else:
        all_threads = collectives.threads_in_block(out)
        threads = out.compute("b32", "add.s32", all_threads, collectives.WARP_SIZE - 1)
    return out.compute(
        "b64", "cvt.u64.u32", out.compute("b32", "div.u32", threads, collectives.WARP_SIZE)
    )
