"""Control flow: order, dominance and natural loops. Every walk is iterative."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.ir import Block, BlockArgument, Region, SSAValue

from cucatch.dialects import editing
from cucatch.dialects.ptx import BranchOp


@dataclass(eq=False)
class Loop:
    header: Block
    latches: list[Block]
    parent: Loop | None = None
    children: list[Loop] = field(default_factory=list)
    blocks: dict[Block, None] = field(default_factory=dict)  # in order, inner loops' included
    depth: int = 1


@dataclass(slots=True)
class Incoming:
    """One edge into a block: where from, which of that block's targets, and its values."""

    source: Block
    target_index: int
    values: list[SSAValue]


class Graph:
    """The blocks that can be reached from an entry, in reverse post-order, with dominators."""

    def __init__(self, entry: Block, successors: Mapping[Block, Sequence[Block]]) -> None:
        self.entry = entry
        self.successors = successors
        self.order = _reverse_post_order(entry, successors)
        self.number = {block: index for index, block in enumerate(self.order)}
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for target in successors[block]:
                sources = self.predecessors[target]
                if not sources or sources[-1] is not block:
                    sources.append(block)

    @cached_property
    def idom(self) -> dict[Block, Block]:
        """Immediate dominators, by Cooper, Harvey and Kennedy's iteration. The entry has none."""
        number, predecessors = self.number.__getitem__, self.predecessors.values()
        # Latest predecessor first keeps a block with thousands of them linear.
        sources = [list(map(number, reversed(blocks))) for blocks in predecessors]
        idom = [0] + [-1] * (len(self.order) - 1)
        changed = True
        while changed:
            changed = False
            for index in range(1, len(idom)):
                best = -1
                for other in sources[index]:
                    if idom[other] < 0:
                        continue
                    while best >= 0 and other != best:
                        if other > best:
                            other = idom[other]
                        else:
                            best = idom[best]
                    best = other
                if best != idom[index]:
                    idom[index], changed = best, True
        return {self.order[i]: self.order[idom[i]] for i in range(1, len(idom))}

    @cached_property
    def _intervals(self) -> dict[Block, tuple[int, int]]:
        """Each block's place in a pre-order of the dominator tree, and where its subtree ends."""
        size = dict.fromkeys(self.order, 1)
        for block in reversed(self.order[1:]):
            size[self.idom[block]] += size[block]
        intervals = {self.entry: (0, size[self.entry])}
        free = {self.entry: 1}
        for block in self.order[1:]:
            start = free[self.idom[block]]
            free[self.idom[block]] += size[block]
            intervals[block], free[block] = (start, start + size[block]), start + 1
        return intervals

    def dominates(self, first: Block, second: Block) -> bool:
        start, end = self._intervals[first]
        return start <= self._intervals[second][0] < end

    @cached_property
    def frontiers(self) -> dict[Block, set[Block]]:
        frontiers: dict[Block, set[Block]] = {block: set() for block in self.order}
        for block, sources in self.predecessors.items():
            for runner in sources if len(sources) > 1 else ():
                while runner is not self.idom[block] and block not in frontiers[runner]:
                    frontiers[runner].add(block)
                    runner = self.idom[runner]
        return frontiers

    def joins(self, definitions: Iterable[Block]) -> set[Block]:
        """Where definitions in these blocks meet: their iterated dominance frontier."""
        found: set[Block] = set()
        pending = list(definitions)
        while pending:
            new = self.frontiers[pending.pop()] - found
            found |= new
            pending += new
        return found

    @cached_property
    def loop_of(self) -> dict[Block, Loop]:
        """The innermost natural loop of each block that is in one."""
        innermost: dict[Block, Loop] = {}
        number = self.number
        for header in reversed(self.order):
            sources = self.predecessors[header]
            if not sources or number[sources[-1]] < number[header]:  # they are in order
                continue
            later = (p for p in sources if number[p] >= number[header])
            if latches := [p for p in later if self.dominates(header, p)]:
                self._discover(Loop(header, latches), innermost)
        for block in self.order if innermost else ():
            loop = innermost.get(block)
            if loop is not None and block is loop.header and loop.parent is not None:
                loop.depth = loop.parent.depth + 1
                loop.parent.children.append(loop)
            while loop is not None:
                loop.blocks[block] = None
                loop = loop.parent
        return innermost

    def _discover(self, loop: Loop, innermost: dict[Block, Loop]) -> None:
        innermost[loop.header] = loop
        pending = list(loop.latches)
        while pending:
            block = pending.pop()
            inner = innermost.get(block)
            if inner is None:
                innermost[block] = loop
                pending += self.predecessors[block]
                continue
            while inner.parent is not None:
                inner = inner.parent
            if inner is not loop:
                inner.parent = loop
                pending += self.predecessors[inner.header]

    @cached_property
    def loops(self) -> list[Loop]:
        """Outer loops come before the loops inside them."""
        loops = [loop for block, loop in self.loop_of.items() if loop.header is block]
        return sorted(loops, key=lambda loop: self.number[loop.header])


def graph_of(body: Region) -> Graph:
    return Graph(*_edges(body))


def _edges(body: Region) -> tuple[Block, dict[Block, Sequence[Block]]]:
    blocks = editing.blocks_of(body)
    return blocks[0], {block: editing.successors_of(block) for block in blocks}


class Cfg(Graph):
    """A snapshot of a function's control flow, and of the values that its edges carry."""

    def __init__(self, body: Region) -> None:
        super().__init__(*_edges(body))
        self.incoming: dict[Block, list[Incoming]] = {block: [] for block in self.order}
        for block in self.order:
            if type(branch := block.last_op) is BranchOp:
                for index, (target, values) in enumerate(branch.edges()):
                    self.incoming[target].append(Incoming(block, index, values))

    def inputs(self, argument: BlockArgument) -> list[SSAValue]:
        return [edge.values[argument.index] for edge in self.incoming[argument.block]]


def _reverse_post_order(entry: Block, successors: Mapping[Block, Sequence[Block]]) -> list[Block]:
    order, seen = [], {entry}
    stack = [(entry, iter(successors[entry]))]
    while stack:
        block, remaining = stack[-1]
        for target in remaining:
            if target not in seen:
                seen.add(target)
                stack.append((target, iter(successors[target])))
                break
        else:
            order.append(block)
            stack.pop()
    return order[::-1]
