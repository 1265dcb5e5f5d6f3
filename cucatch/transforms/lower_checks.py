"""The pass that leaves only the `ptx` dialect."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.coverage import require_coverage
from cucatch.dialects import state
from cucatch.lowering.module import lower_module
from cucatch.transforms.base import LOWERED, CucatchPass
from cucatch.transforms.dominated_checks import RemoveDominatedChecks
from cucatch.transforms.eliminate_checks import EliminateChecks
from cucatch.transforms.find_fixed_accesses import FindFixedAccesses
from cucatch.transforms.hoist_checks import HoistChecks
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.merge_checks import MergeChecks
from cucatch.transforms.prove_launches import ProveLaunches
from cucatch.transforms.reopening import reopen

_REPEATABLE = (
    *(InsertChecks, EliminateChecks, ProveLaunches, FindFixedAccesses),
    *(HoistChecks, RemoveDominatedChecks, MergeChecks),
)


class LowerChecks(CucatchPass):
    """Expands metadata and checks into PTX, and adds the routines they call and the manifest.

    Accesses of other dialects must have become `ptx.memory` by now, keeping their pointers.
    One with neither a check nor a recorded reason is refused. If anything but these passes has
    changed the module, its guards and proofs are first derived again.
    """

    name = LOWERED
    prerequisite = InsertChecks
    precedes_lowering = False

    def run(self, module: ModuleOp) -> None:
        if (seal := state.seal_of(module)) is not None:  # so others may have had the module
            require_coverage(module)
            if seal.edited:
                _derive_again(module)
            del module.attributes[state.SealAttr.name]
        lower_module(module)


class AfterLowering(CucatchPass):
    """A pass that sees only the `ptx` dialect, and knows a twin by its name."""

    prerequisite = LowerChecks
    precedes_lowering = False


def _derive_again(module: ModuleOp) -> None:
    reopen(module)
    for step in _REPEATABLE:
        if step.name in state.progress_of(module).passes:
            step().run(module)
