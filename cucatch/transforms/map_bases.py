"""Gives each tensor copy in a twin its map's base address, which makes its tile an access."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from cucatch.analysis.parameter_places import parameter_place
from cucatch.analysis.roots import Field
from cucatch.dialects import editing, ptx
from cucatch.dialects.tensor_copies import tensor_copy
from cucatch.tensor_maps import MAP_USED_BYTES, TensorMap


def add_map_bases(functions: Iterable[ptx.FuncOp]) -> None:
    """The base of a map in a kernel's parameters is then a pointer argument like any other."""
    for function in functions:
        signature, blocks = function.signature.data, editing.blocks_of(function.body)
        bases: dict[Field | None, SSAValue] = {}
        for op in editing.ops_among(blocks, {ptx.MemoryOp}):
            if (copy := tensor_copy(ptx.template_of(op))) is None:
                continue
            address, place = op.operands[int(copy.map.base)], None
            if signature.kernel:
                place = parameter_place(address, copy.map.offset, MAP_USED_BYTES, signature)
            if place not in bases:
                first = editing.ops_of(blocks[0])[0]
                bases[place] = editing.insert_before(first, _base(place, signature)).results[0]
            editing.add_operands(op, [bases[place]])


def _base(place: Field | None, signature: ptx.Signature) -> Operation:
    if place is None:
        return editing.make(ptx.UndefOp, (), [ptx.INTEGERS[64]], {})
    name, offset = signature.params[place.parameter].name, place.offset + TensorMap.base.offset
    return editing.instruction(ptx.ParamOp, f"ld.param.u64 #0, [{name}+{offset}]", (), [64])
