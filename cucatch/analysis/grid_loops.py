"""Recognises loops that stride over the whole grid. Most launches go round those only once."""

from __future__ import annotations

from cucatch.analysis.cfg import Cfg, Loop
from cucatch.analysis.closure import closure
from cucatch.dialects.traits import Input, arithmetic_of


def grid_loops(cfg: Cfg) -> set[Loop]:
    return {loop for loop in cfg.loops if _strides_over_grid(cfg, loop)}


def _strides_over_grid(cfg: Cfg, loop: Loop) -> bool:
    edges = (edge for edge in cfg.incoming[loop.header] if edge.source in loop.blocks)
    carried: list[Input] = [value for edge in edges for value in edge.values]
    steps = map(arithmetic_of, closure(carried, _inputs_of))
    return any(op is not None and op.detail == "%nctaid.x" for op in steps)


def _inputs_of(value: Input) -> tuple[Input, ...]:
    op = arithmetic_of(value)
    return op.inputs if op else ()
