"""The pass that keeps the spills of slow-path calls out of hot code."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp

from cucatch.dialects import state
from cucatch.lowering.call_saves import NEEDS_SAVES, save_around_calls
from cucatch.transforms.lower_checks import AfterLowering


class SaveAroundCalls(AfterLowering):
    """Makes each slow-path call save and restore the live registers, so that ptxas spills none."""

    name = "cucatch-save-around-calls"
    counts_twins_together: ClassVar[bool] = False  # towards the limit on calls

    def run(self, module: ModuleOp) -> None:
        marked = [f for f in state.functions(module) if NEEDS_SAVES in f.attributes]
        for function in marked:
            del function.attributes[NEEDS_SAVES]
        for together in [marked] if self.counts_twins_together else [[f] for f in marked]:
            save_around_calls(together)
