"""What every cucatch pass does before and after its own work."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from cucatch.dialects import editing, state
from cucatch.errors import CucatchError

LOWERED = "cucatch-lower-checks"


@dataclass(frozen=True)
class CucatchPass(ModulePass):
    """Runs a missing prerequisite first, and does nothing if it has already run."""

    prerequisite: ClassVar[type[CucatchPass] | None] = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        state.header_of(op)
        done = state.progress_of(op).passes
        if self.name in done:
            return
        if LOWERED in done:
            raise CucatchError(f"{self.name} cannot run after {LOWERED}")
        if self.prerequisite is not None:
            self.prerequisite().apply(ctx, op)
        with editing.collector_paused():
            self.run(op)
        progress = state.progress_of(op)
        state.record(op, progress._replace(passes=(*progress.passes, self.name)))

    @abstractmethod
    def run(self, module: ModuleOp) -> None: ...
