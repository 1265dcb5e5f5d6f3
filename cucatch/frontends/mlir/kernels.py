"""Translates `gpu.func` kernels, and the ops of `gpu` inside them, to a PTX module."""

from __future__ import annotations

import re
from collections.abc import Iterator

from xdsl.dialects import gpu
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Attribute, Operation

from cucatch.analysis.locations import error_at
from cucatch.frontends.mlir import control, memrefs, scalars
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Scalar, Unit, Unsupported, Value
from cucatch.frontends.mlir.views import make_view, space_of

HANDLERS = Handlers({**scalars.HANDLERS, **memrefs.HANDLERS, **control.HANDLERS})

_HEADER = ".version 7.3\n.target sm_75\n.address_size 64"
_PTX_NAME = re.compile(r"[A-Za-z][\w$]*|[_$][\w$]+", re.ASCII)
_SPECIAL_REGISTERS = {
    "gpu.thread_id": "%tid",
    "gpu.block_id": "%ctaid",
    "gpu.block_dim": "%ntid",
    "gpu.grid_dim": "%nctaid",
}
_WARP_SIZE = 32


def find_kernels(module: ModuleOp) -> list[gpu.FuncOp]:
    return [
        op
        for op in module.walk()
        if isinstance(op, gpu.FuncOp) and (op.kernel is not None or "gpu.kernel" in op.attributes)
    ]


def to_ptx(module: ModuleOp) -> str:
    """PTX for the kernels of a verified module, with each instruction at its op's location."""
    kernels, unit = find_kernels(module), Unit()
    if not kernels:
        raise error_at(module, "found no kernel: expected a 'gpu.func' that is marked 'kernel'")
    for kernel in kernels:
        name = kernel.sym_name.data
        if not _PTX_NAME.fullmatch(name):
            raise error_at(kernel, f"'{name}' cannot be the name of a PTX kernel")
        if name in unit.names:
            raise error_at(kernel, f"the name '{name}' is taken")
        unit.names.add(name)
    entries = [_kernel(unit, kernel) for kernel in kernels]
    files = [f".file {index} {_quoted(name)}" for name, index in unit.files.items()]
    return "\n\n".join([_HEADER, *unit.declarations, *entries, *files]) + "\n"


def _quoted(name: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in name.encode(errors="replace")) + '"'


def _kernel(unit: Unit, kernel: gpu.FuncOp) -> str:
    out, name, formals = Emitter(unit, HANDLERS), kernel.sym_name.data, list[str]()

    def parameter(scalar: Scalar) -> str:
        formal = unit.unique_name(f"{name}_param_{len(formals)}")
        formals.append(f"\t.param .{scalars.memory_type(scalar)} {formal}")
        return scalars.load(out, "param", scalar, f"[{formal}]")

    def numbers() -> Iterator[str]:
        while True:
            yield parameter(Scalar(64))

    def argument(type_: Attribute) -> Value:
        if not isinstance(type_, MemRefType):
            return parameter(Scalar.of(type_))
        if space_of(type_) not in ("", "global"):
            raise Unsupported(f"kernel argument of type {type_}")
        base = out.compute("b64", "cvta.to.global.u64", parameter(Scalar(64)))
        return make_view(out, type_, "global", base, numbers())

    with out.at(kernel):
        out.callers.append(kernel)
        control.run_region(out, kernel.body, [argument(t) for t in kernel.function_type.inputs], ())
        out.emit("ret")
    listed = ",\n".join(formals)
    return f".visible .entry {name}(\n{listed}\n)\n{out.body()}"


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
    return out.compute("b64", "mov.b64", _WARP_SIZE)


@HANDLERS.add("gpu.subgroup_id")
def _warp(out: Emitter, op: Operation) -> str:
    thread = _special(out, "%tid.z")
    for axis in "yx":
        size, index = _special(out, f"%ntid.{axis}"), _special(out, f"%tid.{axis}")
        thread = out.compute("b64", "mad.lo.s64", thread, size, index)
    return out.compute("b64", "div.u64", thread, _WARP_SIZE)


@HANDLERS.add("gpu.num_subgroups")
def _warps(out: Emitter, op: Operation) -> str:
    x, y, z = (_special(out, f"%ntid.{axis}") for axis in "xyz")
    threads = out.multiply_add(out.multiply_add(x, y), z, _WARP_SIZE - 1)
    return out.compute("b64", "div.u64", threads, _WARP_SIZE)


@HANDLERS.add("gpu.barrier")
def _barrier(out: Emitter, op: Operation) -> None:
    out.emit("bar.sync", 0)
