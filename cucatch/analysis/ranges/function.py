"""One function's range analyses, one for each scope that is asked about."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from functools import cached_property
from typing import Self

from xdsl.ir import Block, SSAValue

from cucatch.analysis.calls import ops_in
from cucatch.analysis.cfg import Cfg, Loop
from cucatch.analysis.data_dependence import made_from_data
from cucatch.analysis.grid_loops import grid_loops
from cucatch.analysis.ranges.budget import Budget
from cucatch.analysis.ranges.constants import Constants
from cucatch.analysis.ranges.integers import Scope
from cucatch.analysis.ranges.values import Values
from cucatch.dialects import ptx


class Ranges:
    """Valid inside a `with`, until the function's control flow or arithmetic changes."""

    def __init__(self, function: ptx.FuncOp, variables: Mapping[str, ptx.Declaration]) -> None:
        self.signature = function.signature.data
        self._function = function
        params = self.signature.params if self.signature.kernel else ()
        own = {variable.name: variable for variable in (*params, *self.signature.variables)}
        self._variables = ChainMap(own, variables)  # type: ignore[arg-type]
        self._scopes: dict[Scope, Values] = {}

    @cached_property
    def cfg(self) -> Cfg:
        return Cfg(self._function.body)

    @cached_property
    def from_data(self) -> set[SSAValue]:
        return made_from_data(self.cfg)

    @cached_property
    def grid_loops(self) -> set[Loop]:
        return grid_loops(self.cfg)

    @cached_property
    def _constants(self) -> Constants:
        return Constants(self.signature, self.cfg, Budget(len(ops_in(self._function))))

    def renew_budget(self) -> None:
        """For a second pass, which may do as much work as if it had an analysis of its own."""
        for values in self._scopes.values():
            values.bounds.budget.renew()
            values.bounds.forget_failures()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for values in self._scopes.values():
            values.release()

    def within(self, scope: Scope) -> Values:
        if scope not in self._scopes:
            self._scopes[scope] = Values(
                self.signature, self.cfg, self._constants, self._variables, scope
            )
        return self._scopes[scope]

    def numbers(self, value: SSAValue, block: Block) -> range | None:
        """What a 64-bit value may be in that block, if constants bound it."""
        values = self.within(Scope())
        term, facts = values.of(value, 64), values.conditions.at(block)
        low, negated_high = (values.bounds.lower(poly, facts) for poly in (term.poly, -term.poly))
        if low is None or negated_high is None or term.needs or low.needs or negated_high.needs:
            return None
        least, most = low.poly.number, (-negated_high.poly).number
        return None if least is None or most is None else range(least, most + 1)
