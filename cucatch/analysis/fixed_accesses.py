"""Finds a kernel's fixed accesses: those that every launch with the same values makes alike.

Neither the address of such an access nor the way to it depends on data: on what is loaded, what a
call returns, a clock, or how threads are scheduled.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.analysis.closure import closure
from cucatch.analysis.control_dependence import deciding_branches
from cucatch.dialects import checks, cucatch, editing, ptx
from cucatch.dialects.checks import Checked
from cucatch.dialects.templates import CACHED_TEMPLATES, Template
from cucatch.dialects.traits import Effect, effect_of

_SPECIAL = re.compile(r"%([a-z_]+)")
# These follow from a launch's shape. The others tell of the hardware, or of a cluster.
_FIXED_SPECIALS = frozenset(
    {"tid", "ntid", "ctaid", "nctaid", "laneid", "dynamic_smem_size"}
    | {f"lanemask_{test}" for test in ("eq", "le", "lt", "ge", "gt")}
)
_FIXED_OPS = (
    *(cucatch.ParamMetadataOp, cucatch.ObjectMetadataOp, cucatch.SelectMetadataOp),
    *(cucatch.ChooseMetadataOp, cucatch.NarrowMetadataOp, cucatch.AimMetadataOp),
    *(cucatch.TagOp, cucatch.StripOp),
)
_PURE_INSTRUCTIONS = (ptx.ArithOp, ptx.SlotOp, ptx.InstOp)

# A value; a block, for how often it runs; a branch, for where it goes; or a check.
_Node = SSAValue | Block | Operation


class FixedAccesses(NamedTuple):
    checks: list[Checked]
    values: set[SSAValue]  # all that they depend on


def fixed_accesses(cfg: Cfg, found: Sequence[Checked]) -> FixedAccesses:
    """Those among `found`. The kernel must call nothing that may end a thread."""
    inputs = _Inputs(cfg)
    candidates = {c.op: c for c in found if _can_be_fixed(c)}
    inputs.known |= {op: [editing.block_of(c.user), *_used(c)] for op, c in candidates.items()}
    users: dict[_Node, list[_Node]] = {}
    for node in closure(list[_Node](candidates), inputs.of):
        for source in inputs.of(node):
            users.setdefault(source, []).append(node)
    from_data = closure(inputs.data, lambda node: users.get(node, ()))
    # Each copy of a site must be fixed, as its checks go together.
    sites = {
        checks.info_of(c.op).site for c in found if c.op not in candidates or c.op in from_data
    }
    fixed = [c for op, c in candidates.items() if checks.info_of(op).site not in sites]
    needed = closure(list[_Node](check.op for check in fixed), inputs.of)
    return FixedAccesses(fixed, {node for node in needed if isinstance(node, SSAValue)})


def _can_be_fixed(check: Checked) -> bool:
    access, is_freeable = check.access, checks.info_of(check.op).freeable
    return not (is_freeable or access.sized_by_map or access.space == "shared::cluster")


def _used(check: Checked) -> list[SSAValue]:
    return [*check.op.operands, *extents_of(check)]


def extents_of(check: Checked) -> list[SSAValue]:
    """The values that say which bytes from its address an access touches, if any."""
    access = check.access
    tests = [condition.value for condition in (access.mask, access.unless) if condition]
    items = (*tests, access.length, access.byte_mask, *access.ignored)
    return [item for item in items if isinstance(item, SSAValue)]


class _Inputs:
    """What each node depends on directly. Those that are data are noted as they are met."""

    def __init__(self, cfg: Cfg) -> None:
        self._cfg, self._deciding = cfg, deciding_branches(cfg)
        self.known: dict[_Node, list[_Node]] = {}
        self.data: list[_Node] = []

    def of(self, node: _Node) -> list[_Node]:
        if node not in self.known:
            found = self._find(node)
            self.known[node] = found or []
            if found is None:
                self.data.append(node)
        return self.known[node]

    def _find(self, node: _Node) -> list[_Node] | None:
        if isinstance(node, Block):
            if node not in self._deciding:
                return None  # a clean launch never gets there
            return list(map(editing.terminator, self._deciding[node]))
        if isinstance(node, Operation):
            assert isinstance(node, ptx.BranchOp)
            block = editing.block_of(node)
            ways = [target for target in self._cfg.successors[block] if target in self._deciding]
            return [block, node.selector] if node.selector and ways[1:] else [block]
        if isinstance(node, BlockArgument):
            return self._of_argument(node)
        op = node.owner
        assert isinstance(op, Operation)
        return list(editing.operands_of(op)) if self._is_function(op) else None

    def _of_argument(self, argument: BlockArgument) -> list[_Node]:
        edges = self._cfg.incoming[argument.block]
        values = {edge.values[argument.index] for edge in edges} - {argument}
        branches = (editing.terminator(edge.source) for edge in edges)
        return [*values, *branches] if len(values) > 1 else [*values]

    def _is_function(self, op: Operation) -> bool:
        """Whether its results follow from its operands, the thread and the launch."""
        if type(op) is ptx.ParamOp:
            return not op.operands
        if not isinstance(op, _PURE_INSTRUCTIONS):
            return isinstance(op, _FIXED_OPS)
        text = ptx.template_of(op)
        if text.opcode.startswith("shfl.sync"):  # here, every lane gives this very operand
            return op.parent is self._cfg.entry and text.guard is None
        return effect_of(op) is Effect.NONE and _reads_only_the_shape(text)


@lru_cache(CACHED_TEMPLATES)
def _reads_only_the_shape(text: Template) -> bool:
    is_of_cluster = text.opcode.startswith(("mapa", "getctarank"))
    return not is_of_cluster and _FIXED_SPECIALS.issuperset(_SPECIAL.findall(text.text))
