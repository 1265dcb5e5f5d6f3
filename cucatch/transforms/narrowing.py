"""Turns what a front end knows of an access's indices into narrower metadata for it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from cucatch.dialects import cucatch, editing, ptx
from cucatch.dialects.traits import accesses_of


class Indexing(NamedTuple):
    array: Attribute
    pairs: Sequence[SSAValue]  # each index, then its extent


Indexings = dict[tuple[Operation, int], list[Indexing]]  # by an access's op and operand


def take_out_elements(functions: Iterable[ptx.FuncOp]) -> Indexings:
    """Erase each `cucatch.element`, so that roots are traced through plain addresses."""
    blocks = [block for function in functions for block in editing.blocks_of(function.body)]
    elements = editing.ops_among(blocks, {cucatch.ElementOp})
    found: Indexings = {}
    for user in dict.fromkeys(user for op in elements for user in editing.users_of(op.result)):
        for access in accesses_of(user):
            source = user.operands[access.operand].owner
            while isinstance(source, cucatch.ElementOp):
                pairs = list(source.indices_and_extents)
                found.setdefault((user, access.operand), []).append(Indexing(source.info, pairs))
                source = source.address.owner
    for op in elements:
        editing.replace_uses(op.result, op.address)
        editing.erase(op)
    return found


def narrow(anchor: Operation, metadata: SSAValue, indexings: Sequence[Indexing]) -> SSAValue:
    """The first indexing is the access's own, and the others are those of what it is a view of."""
    for array, pairs in reversed(indexings):
        operands, info = [metadata, *pairs], {"info": array}
        op = editing.make(cucatch.NarrowMetadataOp, operands, [cucatch.METADATA], info)
        metadata = editing.insert_before(anchor, op).results[0]
    return metadata
