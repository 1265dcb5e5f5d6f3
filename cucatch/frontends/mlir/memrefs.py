"""Translates `memref`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    MemRefType,
    NoneAttr,
)
from xdsl.ir import Operation, SSAValue

from cucatch.frontends.mlir import scalars
from cucatch.frontends.mlir.custom_syntax import ATOMIC_KINDS
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Index, Scalar, Unsupported, View
from cucatch.frontends.mlir.symbols import find_symbol
from cucatch.frontends.mlir.views import in_space, make_view, merge, row_major, space_of

HANDLERS = Handlers()

_ATOMICS = {
    "addf": "add.f",
    "addi": "add.u",
    "assign": "exch.b",
    "maxs": "max.s",
    "maxu": "max.u",
    "mins": "min.s",
    "minu": "min.u",
    "ori": "or.b",
    "xori": "xor.b",
    "andi": "and.b",
}
_HEAP_FUNCTIONS = {
    "malloc": ".extern .func (.param .b64 block) malloc(.param .b64 size);",
    "free": ".extern .func free(.param .b64 block);",
}
_LARGEST_DISPLACEMENT = (1 << 31) - 1
_VIEW_ALIGNMENT = 8  # `memref.view` may see a buffer of bytes as any other type


def _type(value: SSAValue) -> MemRefType:
    if not isinstance(value.type, MemRefType):
        raise Unsupported(f"type {value.type}")
    return value.type


def _linear(out: Emitter, view: View, indices: Iterable[Index]) -> Index:
    offset = view.offset
    for index, stride in zip(indices, view.strides, strict=True):
        offset = out.multiply_add(index, stride, offset)
    return offset


def _address(out: Emitter, view: View, indices: Sequence[Index]) -> str:
    if len(indices) != len(view.sizes):
        raise Unsupported(f"use of {len(indices)} indices at rank {len(view.sizes)}")
    distance = out.multiply_add(_linear(out, view, indices), view.element.size)
    if isinstance(distance, int) and abs(distance) <= _LARGEST_DISPLACEMENT:
        return f"[{view.base}+{distance}]"
    return f"[{out.compute('b64', 'add.s64', view.base, distance)}]"


def _indices(out: Emitter, values: Iterable[SSAValue]) -> list[Index]:
    return [out.index(value) for value in values]


@HANDLERS.add("memref.load")
def _load(out: Emitter, op: memref.LoadOp) -> str:
    view = out.view(op.memref)
    address = _address(out, view, _indices(out, op.indices))
    return scalars.load(out, view.space, view.element, address)


@HANDLERS.add("memref.store")
def _store(out: Emitter, op: memref.StoreOp) -> None:
    _store_at(out, out.view(op.memref), _indices(out, op.indices), out.scalar(op.value))


def _store_at(out: Emitter, view: View, indices: Sequence[Index], register: str) -> None:
    if view.space == "const":
        raise Unsupported("write to constant memory")
    scalars.store(out, view.space, view.element, _address(out, view, indices), register)


@HANDLERS.add("memref.atomic_rmw")
def _atomic(out: Emitter, op: memref.AtomicRMWOp) -> str:
    view, number = out.view(op.memref), op.kind.value.data
    kind = ATOMIC_KINDS[number] if 0 <= number < len(ATOMIC_KINDS) else str(number)
    fits = kind == "assign" or view.element.floating == (kind == "addf")
    if (
        kind not in _ATOMICS
        or not fits
        or view.element.bits < 32
        or view.space in ("local", "const")
    ):
        raise Unsupported(f"atomic '{kind}' on {op.memref.type}")
    opcode = ".".join(filter(None, ("atom", view.space, f"{_ATOMICS[kind]}{view.element.bits}")))
    address = _address(out, view, _indices(out, op.indices))
    return out.compute(view.element.kind, opcode, address, out.scalar(op.value))


@HANDLERS.add("memref.copy")
def _copy(out: Emitter, op: memref.CopyOp) -> None:
    source, target = out.view(op.source), out.view(op.destination)

    def copy_from(indices: list[Index]) -> None:
        if len(indices) == len(source.sizes):
            value = scalars.load(out, source.space, source.element, _address(out, source, indices))
            _store_at(out, target, indices, value)
            return
        index = out.compute("b64", "mov.b64", 0)
        with out.counting(index, source.sizes[len(indices)], 1):
            copy_from([*indices, index])

    copy_from([])


def _size_in_bytes(out: Emitter, type_: MemRefType, dynamic: Sequence[Index]) -> Index:
    if not isinstance(type_.layout, NoneAttr):
        raise Unsupported(f"layout {type_.layout}")
    size: Index = Scalar.of(type_.element_type).size
    for extent in merge(type_.get_shape(), dynamic):
        size = out.multiply_add(size, extent)
    return size


def _alignment(op: Operation, type_: MemRefType) -> int:
    wanted = op.properties.get("alignment") or op.attributes.get("alignment")
    alignment = wanted.value.data if isinstance(wanted, IntegerAttr) else 1
    if alignment < 1 or alignment.bit_count() != 1:
        raise Unsupported(f"alignment {alignment}")
    element = Scalar.of(type_.element_type)
    return max(alignment, _VIEW_ALIGNMENT if element.bits == 8 else element.size)


@HANDLERS.add("memref.alloca", "memref.alloc")
def _allocate(out: Emitter, op: memref.AllocaOp | memref.AllocOp) -> View:
    type_, dynamic = _type(op.memref), _indices(out, op.dynamic_sizes)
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
    if space_of(_type(op.memref)) in ("", "global"):
        _call_heap(out, "free", in_space(out, out.view(op.memref), "").base)


def _call_heap(out: Emitter, function: str, argument: Index) -> str:
    if _HEAP_FUNCTIONS[function] not in out.unit.declarations:
        out.unit.declarations.append(_HEAP_FUNCTIONS[function])
    operand = out.compute("b64", "mov.b64", argument)
    if function == "malloc":
        block = out.register("b64")
        out.emit("call", f"({block})", function, f"({operand})")
        return block
    out.emit("call", function, f"({operand})")
    return operand


@HANDLERS.add("memref.get_global")
def _get_global(out: Emitter, op: memref.GetGlobalOp) -> View:
    variable, type_ = find_symbol(op, op.name_), _type(op.memref)
    if not isinstance(variable, memref.GlobalOp) or variable.type != type_:
        raise Unsupported(f"use of {op.name_}, which is not a global of type {type_},")
    space = space_of(type_) or "global"
    if variable not in out.unit.symbols:
        name = out.unit.symbols[variable] = out.unit.unique_name(variable.sym_name.data)
        with out.at(variable):
            out.unit.declarations.append(_declare_global(variable, name, space))
    return make_view(
        out, type_, space, out.compute("b64", "mov.u64", out.unit.symbols[variable]), ()
    )


def _declare_global(op: memref.GlobalOp, name: str, space: str) -> str:
    shape, element = op.type.get_shape(), Scalar.of(op.type.element_type)
    size, initial = math.prod(shape) * element.size, op.initial_value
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
        return _in_register(out, sizes[index])
    size = _in_register(out, 0)
    for position, extent in enumerate(sizes):
        chosen = out.compute("pred", "setp.eq.s64", index, position)
        size = scalars.select(out, "b64", chosen, extent, size)
    return size


@HANDLERS.add("memref.rank")
def _rank(out: Emitter, op: memref.RankOp) -> str:
    return _in_register(out, len(out.view(op.source).sizes))


def _in_register(out: Emitter, index: Index) -> str:
    register = out.compute("b64", "mov.b64", index)
    if isinstance(index, int):
        out.constants[register] = index
    return register


def _window(
    out: Emitter, op: memref.SubviewOp | memref.ReinterpretCastOp
) -> list[tuple[Index, ...]]:
    """The op's offsets, sizes and strides."""
    static = (op.static_offsets, op.static_sizes, op.static_strides)
    dynamic = (op.offsets, op.sizes, op.strides)
    return [merge(s.get_values(), _indices(out, d)) for s, d in zip(static, dynamic, strict=True)]


@HANDLERS.add("memref.subview")
def _subview(out: Emitter, op: memref.SubviewOp) -> View:
    source = out.view(op.source)
    offsets, sizes, steps = _window(out, op)
    if not len(offsets) == len(sizes) == len(steps) == len(source.sizes):
        raise Unsupported("window whose rank is not the source's")
    strides = [out.multiply_add(a, b) for a, b in zip(source.strides, steps, strict=True)]
    kept = _kept_dimensions(op.static_sizes.get_values(), _type(op.result).get_shape())
    return replace(
        source,
        offset=_linear(out, source, offsets),
        sizes=tuple(sizes[i] for i in kept),
        strides=tuple(strides[i] for i in kept),
    )


def _kept_dimensions(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """A subview may drop dimensions of size 1. Which of several makes no difference."""
    kept: list[int] = []
    for position, size in enumerate(sizes):
        spare = len(sizes) - position > len(shape) - len(kept)
        if not (size == 1 and spare and shape[len(kept) : len(kept) + 1] != (1,)):
            kept.append(position)
    if len(kept) != len(shape):
        raise Unsupported("result shape that does not match the sizes")
    return kept


@HANDLERS.add("memref.reinterpret_cast")
def _reinterpret(out: Emitter, op: memref.ReinterpretCastOp) -> View:
    offsets, sizes, strides = _window(out, op)
    if len(offsets) != 1 or len(sizes) != len(strides):
        raise Unsupported("list of offsets or strides")
    return replace(out.view(op.source), offset=offsets[0], sizes=sizes, strides=strides)


@HANDLERS.add("memref.view")
def _view_bytes(out: Emitter, op: memref.ViewOp) -> View:
    source = out.view(op.source)
    shift = out.multiply_add(source.offset, 1, out.index(op.byte_shift))
    base = out.compute("b64", "add.s64", source.base, shift)
    return make_view(out, _type(op.result), source.space, base, _indices(out, op.sizes))


@HANDLERS.add("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(out: Emitter, op: Operation) -> View:
    view, space = out.view(op.operands[0]), space_of(_type(op.results[0]))
    return in_space(out, view, space or view.space)


@HANDLERS.add("memref.collapse_shape")
def _collapse(out: Emitter, op: memref.CollapseShapeOp) -> View:
    source = out.view(op.src)
    sizes: list[Index] = []
    strides: list[Index] = []
    for group in _groups(op, len(source.sizes)):
        size: Index = 1
        for dimension in group:
            size = out.multiply_add(size, source.sizes[dimension])
        innermost = next((d for d in reversed(group) if source.sizes[d] != 1), group[-1])
        sizes.append(size)
        strides.append(source.strides[innermost])
    return replace(source, sizes=tuple(sizes), strides=tuple(strides))


@HANDLERS.add("memref.expand_shape")
def _expand(out: Emitter, op: memref.ExpandShapeOp) -> View:
    source = out.view(op.src)
    sizes = merge(op.static_output_shape.get_values(), _indices(out, op.output_shape))
    strides = [
        out.multiply_add(inner, outer)
        for group, outer in zip(_groups(op, len(sizes)), source.strides, strict=False)
        for inner in row_major(out, [sizes[d] for d in group])
    ]
    return replace(source, sizes=sizes, strides=tuple(strides + [1] * (len(sizes) - len(strides))))


def _groups(op: memref.AlterShapeOperation, rank: int) -> list[list[int]]:
    groups = [[item.value.data for item in group] for group in op.reassociation]
    if groups and (not all(groups) or sum(map(len, groups)) != rank):
        raise Unsupported(f"reassociation {groups} at rank {rank}")
    return groups
