"""Finds which definition of a variable reaches a block, and the block arguments that takes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from xdsl.ir import Attribute, Block, SSAValue

from cucatch.analysis.cfg import Graph


@dataclass(eq=False)
class Variable:
    type: Attribute
    defined_in: Collection[Block]
    at_end: dict[Block, SSAValue] = field(default_factory=dict)  # filled in by the caller
    at_start: dict[Block, SSAValue] = field(default_factory=dict)
    joins: set[Block] | None = None


class ReachingDefinitions:
    """Asks for a block argument only where a use needs one, so the result is pruned SSA."""

    def __init__(
        self,
        graph: Graph,
        add_argument: Callable[[Block, Attribute], SSAValue],
        undefined: Callable[[Attribute], SSAValue],
    ) -> None:
        self._graph = graph
        self._add_argument = add_argument
        self._undefined = undefined
        self._added: list[tuple[Block, Variable]] = []

    def at_start(self, variable: Variable, block: Block) -> SSAValue:
        """`at_end` must be complete for the blocks that dominate this one."""
        graph = self._graph
        if len(variable.defined_in) == 1:
            for only, value in variable.at_end.items():
                if only is not block and graph.dominates(only, block):
                    return value
        if variable.joins is None:
            variable.joins = graph.joins(variable.defined_in)
        current = block
        while (found := variable.at_start.get(current)) is None:
            if current in variable.joins:
                found = variable.at_start[current] = self._add_argument(current, variable.type)
                self._added.append((current, variable))
                break
            if current is graph.entry:
                found = variable.at_start[current] = self._undefined(variable.type)
                break
            current = graph.idom[current]
            if (found := variable.at_end.get(current)) is not None:
                break
        variable.at_start[block] = found
        return found

    def passed_values(self) -> dict[tuple[Block, Block], list[SSAValue]]:
        """For each edge, the values for its target's new arguments, in the order added."""
        passed: dict[tuple[Block, Block], list[SSAValue]] = {}
        for block, variable in self._added:  # grows as the loop runs
            for source in self._graph.predecessors[block]:
                value = variable.at_end.get(source) or self.at_start(variable, source)
                passed.setdefault((source, block), []).append(value)
        return passed
