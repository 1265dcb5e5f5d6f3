"""Translates the `memref` ops that make, load and store buffers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    MemRefType,
    NoneAttr,
)
from xdsl.ir import Operation

from cucatch.frontends.mlir import addressing, scalars
from cucatch.frontends.mlir.addressing import indices_of
from cucatch.frontends.mlir.emitter import (
    Emitter,
    Handlers,
    Index,
    Unsupported,
    Value,
    View,
    lanes_of,
)
from cucatch.frontends.mlir.symbols import find_symbol
from cucatch.frontends.mlir.views import (
    host_element,
    in_space,
    make_view,
    memref_type,
    merge,
    one_element,
    space_of,
)

HANDLERS = Handlers()

_HEAP_FUNCTIONS = {
    "malloc": ".extern .func (.param .b64 block) malloc(.param .b64 size);",
    "free": ".extern .func free(.param .b64 block);",
}
DYNAMIC_SHARED = "dynamic_shared_memory"
_VIEW_ALIGNMENT = 8  # `memref.view` may see a buffer of bytes as any other type


def load_element(out: Emitter, view: View, indices: Sequence[Index]) -> Value:
    if view.lanes is None:
        return addressing.load(out, view, indices)
    return lanes_of(
        view.lanes, lambda at: addressing.load(out, view, indices, lane=view.lane_number(at))
    )


def store_element(out: Emitter, view: View, indices: Sequence[Index], value: Value) -> None:
    for at, register in np.ndenumerate(np.array(value, object)):
        addressing.store(out, view, indices, register, lane=view.lane_number(at))


@HANDLERS.add("memref.load")
def _load(out: Emitter, op: memref.LoadOp) -> Value:
    return load_element(out, out.view(op.memref), indices_of(out, op.indices))


@HANDLERS.add("memref.store")
def _store(out: Emitter, op: memref.StoreOp) -> None:
    store_element(out, out.view(op.memref), indices_of(out, op.indices), out.values[op.value])


@HANDLERS.add("memref.copy")
def _copy(out: Emitter, op: memref.CopyOp) -> None:
    source, target = out.view(op.source), out.view(op.destination)

    def copy_from(indices: list[Index]) -> None:
        if len(indices) == len(source.sizes):
            store_element(out, target, indices, load_element(out, source, indices))
            return
        index = out.compute("b64", "mov.b64", 0)
        with out.counting(index, source.sizes[len(indices)], 1):
            copy_from([*indices, index])

    copy_from([])


def _size_in_bytes(out: Emitter, type_: MemRefType, dynamic: Sequence[Index]) -> Index:
    if not isinstance(type_.layout, NoneAttr):
        raise Unsupported(f"layout {type_.layout}")
    size: Index = one_element(type_).bytes
    for extent in merge(type_.get_shape(), dynamic):
        size = out.multiply_add(size, extent)
    return size


def _alignment(op: Operation, type_: MemRefType) -> int:
    wanted = op.properties.get("alignment") or op.attributes.get("alignment")
    alignment = wanted.value.data if isinstance(wanted, IntegerAttr) else 1
    if alignment < 1 or alignment.bit_count() != 1:
        raise Unsupported(f"alignment {alignment}")
    element = one_element(type_).element
    return max(alignment, _VIEW_ALIGNMENT if element.bits == 8 else element.size)


@HANDLERS.add("memref.alloca", "memref.alloc")
def _allocate(out: Emitter, op: memref.AllocaOp | memref.AllocOp) -> View:
    type_, dynamic = memref_type(op.memref), indices_of(out, op.dynamic_sizes)
    size, alignment = _size_in_bytes(out, type_, dynamic), _alignment(op, type_)
    space = "shared" if "workgroup" in op.attributes else space_of(type_)
    if isinstance(op, memref.AllocOp) and space in ("", "global"):
        return make_view(out, type_, "", _call_heap(out, "malloc", size), dynamic)
    space = space or "local"
    if isinstance(size, str) and space == "local":
        base = out.compute("b64", "alloca.u64", size, alignment)
    elif isinstance(size, int) and size > 0 and space in ("local", "shared"):
        name = out.unit.unique_name(op.memref.name_hint or "buffer")
        out.variables.append(f".{space} .align {alignment} .b8 {name}[{size}];")
        base = out.compute("b64", "mov.u64", name)
    else:
        raise Unsupported(f"allocation of {type_}")
    return make_view(out, type_, space, base, dynamic)


@HANDLERS.add("memref.dealloc")
def _deallocate(out: Emitter, op: memref.DeallocOp) -> None:
    if space_of(memref_type(op.memref)) in ("", "global"):
        _call_heap(out, "free", in_space(out, out.view(op.memref), "").base)


def _call_heap(out: Emitter, function: str, argument: Index) -> str:
    out.unit.declare(_HEAP_FUNCTIONS[function])
    return out.call(function, [out.in_register(argument)], "b64" * (function == "malloc"))


@HANDLERS.add("gpu.dynamic_shared_memory")
def _dynamic_shared(out: Emitter, op: Operation) -> View:
    out.unit.declare(f".extern .shared .align 16 .b8 {DYNAMIC_SHARED}[];")
    size = out.compute("b64", "cvt.u64.u32", out.compute("b32", "mov.u32", "%dynamic_smem_size"))
    base = out.compute("b64", "mov.u64", DYNAMIC_SHARED)
    return make_view(out, memref_type(op.results[0]), "shared", base, [size])


@HANDLERS.add("memref.get_global")
def _get_global(out: Emitter, op: memref.GetGlobalOp) -> View:
    variable, type_ = find_symbol(op, op.name_), memref_type(op.memref)
    if not isinstance(variable, memref.GlobalOp) or variable.type != type_:
        raise Unsupported(f"use of {op.name_}, which is not a global of type {type_},")
    space = space_of(type_) or "global"
    if variable not in out.unit.symbols:
        name = out.unit.symbols[variable] = out.unit.unique_name(variable.sym_name.data)
        with out.at(variable):
            out.unit.declare(_declare_global(variable, name, space))
    return make_view(
        out, type_, space, out.compute("b64", "mov.u64", out.unit.symbols[variable]), ()
    )


def _declare_global(op: memref.GlobalOp, name: str, space: str) -> str:
    shape, initial = op.type.get_shape(), op.initial_value
    size = math.prod(shape) * host_element(op.type).bytes
    declaration = f".{space} .align {_alignment(op, op.type)} .b8 {name}"
    if space == "shared" and 0 in shape:
        return f".extern {declaration}[];"  # MLIR's way to ask for dynamic shared memory
    initialised = isinstance(initial, DenseIntOrFPElementsAttr)
    if (
        DYNAMIC_INDEX in shape
        or not size
        or space == "local"
        or (initialised and space == "shared")
    ):
        raise Unsupported(f"{'initialised ' * initialised}global of type {op.type}")
    if not isinstance(initial, DenseIntOrFPElementsAttr):
        return f"{declaration}[{size}];"
    data = initial.data.data
    data = (data * -(-size // len(data)))[:size]  # a splat may be stored once
    return f"{declaration}[{size}] = {{{', '.join(map(str, data))}}};"


@HANDLERS.add("memref.dim")
def _dimension(out: Emitter, op: memref.DimOp) -> str:
    sizes, index = out.view(op.source).sizes, out.index(op.index)
    if isinstance(index, int):
        if not 0 <= index < len(sizes):
            raise Unsupported(f"dimension {index} at rank {len(sizes)}")
        return out.in_register(sizes[index])
    size = out.in_register(0)
    for position, extent in enumerate(sizes):
        chosen = out.compute("pred", "setp.eq.s64", index, position)
        size = scalars.select(out, "b64", chosen, extent, size)
    return size


@HANDLERS.add("memref.rank")
def _rank(out: Emitter, op: memref.RankOp) -> str:
    return out.in_register(len(out.view(op.source).sizes))
