"""What `xdsl-opt` finds through the `xdsl.universe` entry point.

Every run of `xdsl-opt` imports this module, so it loads the rest of cucatch only on request.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.universe import Universe
from xdsl.utils.frontend import Frontend
from xdsl.utils.target import Target


def _lazily(reference: str) -> Callable[[], Any]:
    return partial(pkgutil.resolve_name, reference)


@dataclass(frozen=True)
class PtxFrontend(Frontend):
    name = "ptx"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        from cucatch.frontends.ptx.builder import parse_ptx
        from cucatch.textio import input_text

        return parse_ptx(input_text(input.read(), input_name), input_name)


@dataclass(frozen=True)
class PtxTarget(Target):
    name = "ptx"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from cucatch.compiler import to_ptx

        output.write(to_ptx(module))


# A test keeps this in step with `cucatch.compiler.PASSES`.
_PASSES = {
    "cucatch-convert-gpu": "frontends.mlir:ConvertGpu",
    "cucatch-copy-functions": "transforms.twins:CopyFunctions",
    "cucatch-fix-fusion": "transforms.fusion:FixFusion",
    "cucatch-devirtualize-calls": "transforms.dispatch:DevirtualizeCalls",
    "cucatch-redirect-calls": "transforms.redirect_calls:RedirectCalls",
    "cucatch-limit-recursion": "transforms.recursion:LimitRecursion",
    "cucatch-unify-shared-variables": "transforms.shared_variables:UnifySharedVariables",
    "cucatch-inline-functions": "transforms.inlining:InlineFunctions",
    "cucatch-base-analysis": "transforms.base_analysis:BaseAnalysis",
    "cucatch-insert-checks": "transforms.insert_checks:InsertChecks",
    "cucatch-eliminate-checks": "transforms.eliminate_checks:EliminateChecks",
    "cucatch-prove-launches": "transforms.prove_launches:ProveLaunches",
    "cucatch-find-fixed-accesses": "transforms.find_fixed_accesses:FindFixedAccesses",
    "cucatch-hoist-checks": "transforms.hoist_checks:HoistChecks",
    "cucatch-remove-dominated-checks": "transforms.dominated_checks:RemoveDominatedChecks",
    "cucatch-merge-checks": "transforms.merge_checks:MergeChecks",
    "cucatch-lower-checks": "transforms.lower_checks:LowerChecks",
    "cucatch-drop-register-moves": "transforms.register_moves:DropRegisterMoves",
    "cucatch-save-around-calls": "transforms.save_around_calls:SaveAroundCalls",
    "cucatch-separate-bit-votes": "transforms.bit_votes:SeparateBitVotes",
    "cucatch-fit-register-limits": "transforms.fit_register_limits:FitRegisterLimits",
}

UNIVERSE = Universe(
    all_dialects={
        "ptx": _lazily("cucatch.dialects.ptx:PTX"),
        "cucatch": _lazily("cucatch.dialects.state:CUCATCH"),
    },
    all_passes={name: _lazily(f"cucatch.{place}") for name, place in _PASSES.items()},
    all_frontends={"ptx": lambda: PtxFrontend},
    all_targets={"ptx": lambda: PtxTarget},
)
