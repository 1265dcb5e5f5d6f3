"""One function's range analyses, one for each scope that is asked about."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from typing import Self

from cucatch.analysis.calls import ops_in
from cucatch.analysis.cfg import Cfg
from cucatch.analysis.ranges.budget import Budget
from cucatch.analysis.ranges.constants import Constants
from cucatch.analysis.ranges.values import Scope, Values
from cucatch.dialects import ptx


class Ranges:
    """Valid inside a `with`, until the function's control flow or arithmetic changes."""

    def __init__(self, function: ptx.FuncOp, variables: Mapping[str, ptx.Declaration]) -> None:
        self.signature = function.signature.data
        self.cfg = Cfg(function.body)
        own = {variable.name: variable for variable in self.signature.variables}
        self._variables = ChainMap(own, variables)  # type: ignore[arg-type]
        budget = Budget(len(ops_in(function)))
        self._constants = Constants(self.signature, self.cfg, budget)
        self._scopes: dict[Scope, Values] = {}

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
