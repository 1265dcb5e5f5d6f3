"""Spares a kernel's twin from taking tags off its arguments, to which `cucatch run` gives none."""

from __future__ import annotations

from cucatch.dialects import checks, cucatch, editing, ptx


def take_arguments_as_untagged(kernel: ptx.FuncOp) -> None:
    blocks = editing.blocks_of(kernel.body)
    for strip in editing.ops_among(blocks, {cucatch.StripOp}):
        if isinstance(strip.operands[0].owner, ptx.ParamOp):
            editing.replace_uses(strip.result, strip.operands[0])
            editing.erase(strip)
    for op in editing.ops_among(blocks, cucatch.ACCESS_OPS):
        is_argument = isinstance(checks.metadata_source(op), cucatch.ParamMetadataOp)
        if checks.info_of(op).tagged and (is_argument or checks.is_chosen_argument(op.operands[1])):
            checks.amend(op, tagged=False)
