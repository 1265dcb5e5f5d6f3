"""Lets a loop remember that a tensor map in memory fits its allocation.

A changed map may only be used after a `fence.proxy.tensormap`, so what was read holds until then.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from cucatch.analysis.cfg import Cfg, Loop
from cucatch.analysis.closure import closure
from cucatch.dialects import editing, ptx
from cucatch.lowering.snippet import Snippet, emit_before

_HARMLESS_CALLS = ("vprintf", "__assertfail")


class MapMemo(NamedTuple):
    """Snippets overwrite these values: no pass runs after them."""

    address: SSAValue  # of the last map that fitted
    box_bytes: SSAValue  # 0 until there is one


class MapMemos:
    def __init__(self, cfg: Cfg, *, is_kernel: bool) -> None:
        self._cfg, self._is_kernel = cfg, is_kernel
        self._memos: dict[tuple[object, ...], MapMemo] = {}

    def for_copy(self, op: Operation, key: tuple[object, ...]) -> MapMemo | None:
        """The copies in a loop that have the same `key` share one."""
        loop = self._steady_loop(editing.block_of(op)) if self._is_kernel else None
        if loop is None:
            return None
        if (loop.header, *key) not in self._memos:
            self._memos[loop.header, *key] = self._new_memo(loop)
        return self._memos[loop.header, *key]

    def _new_memo(self, loop: Loop) -> MapMemo:
        anchor = editing.terminator(self._cfg.idom[loop.header])
        memo = MapMemo(*(emit_before(anchor, bits, f"mov.b{bits}", 0) for bits in (64, 32)))
        for source in self._cfg.predecessors[loop.header]:
            if source not in loop.blocks and source is not anchor.parent:
                snippet = Snippet()
                snippet.emit("mov.b32", memo.box_bytes, 0)
                snippet.insert_before(editing.terminator(source))
        return memo

    def _steady_loop(self, block: Block) -> Loop | None:
        """The outermost that comes after every fence."""
        found, loop = None, self._cfg.loop_of.get(block)
        while loop is not None and all(self._is_after(loop, *fence) for fence in self._fences):
            found, loop = loop, loop.parent
        return found

    def _is_after(self, loop: Loop, fence: Block, later: set[Block]) -> bool:
        """A fence beside it, or in a loop of its own, may be run by another warp meanwhile."""
        repeats = self._cfg.loop_of.get(fence)
        is_in_step = repeats is None or loop.header in repeats.blocks
        return is_in_step and fence not in loop.blocks and loop.header in later

    @cached_property
    def _fences(self) -> list[tuple[Block, set[Block]]]:
        """Each block that may hold one, with those that can follow it."""
        ops = editing.ops_among(self._cfg.order, {ptx.MemoryOp, ptx.CallOp})
        blocks = {editing.block_of(op) for op in ops if _may_change_a_map(op)}
        return [(block, closure([block], self._cfg.successors.__getitem__)) for block in blocks]


def _may_change_a_map(op: Operation) -> bool:
    if isinstance(op, ptx.CallOp):
        return not op.call.data.callee.endswith(_HARMLESS_CALLS)
    return ptx.template_of(op).opcode.startswith(("fence", "tensormap"))
