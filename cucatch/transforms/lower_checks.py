"""The pass that leaves only the `ptx` dialect."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from cucatch.lowering.module import lower_module
from cucatch.transforms.base import LOWERED, CucatchPass
from cucatch.transforms.insert_checks import InsertChecks


@dataclass(frozen=True)
class LowerChecks(CucatchPass):
    """Expands metadata and checks into PTX, and adds the routines they call and the manifest.

    Accesses of other dialects must have become `ptx.memory` by now, keeping their pointers.
    """

    name = LOWERED
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        lower_module(module)
