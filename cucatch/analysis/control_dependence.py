"""Which branches decide whether, and how often, a block runs in a launch that ends well."""

from __future__ import annotations

from xdsl.ir import Block

from cucatch.analysis.cfg import Cfg, Graph
from cucatch.dialects import editing, ptx


def deciding_branches(cfg: Cfg) -> dict[Block, set[Block]]:
    """For each block, those whose branches decide on it.

    A block from which a thread can only trap, or go round for ever, is left out. A branch that has
    just one other way to go then decides nothing.
    """
    end = editing.new_block()
    trapping = {op.parent for op in editing.ops_among(cfg.order, {ptx.InstOp}) if _traps(op)}
    backwards = {b: [p for p in cfg.predecessors[b] if p not in trapping] for b in cfg.order}
    backwards[end] = [b for b in cfg.order if not cfg.successors[b] and b not in trapping]
    frontiers = Graph(end, backwards).frontiers
    return {block: found for block, found in frontiers.items() if block is not end}


def _traps(op: ptx.InstOp) -> bool:
    return ptx.template_of(op).text == "trap"
