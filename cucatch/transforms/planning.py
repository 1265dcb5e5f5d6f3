"""Runs the passes that a launch plan needs, without the work that one twin has no use for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.ranges.function import Ranges
from cucatch.dialects import state
from cucatch.lowering.summary import build_manifest
from cucatch.manifest import Manifest
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.eliminate_checks import EliminateChecks, eliminate
from cucatch.transforms.prove_launches import ProveLaunches, partial_name, prove


def plan(module: ModuleOp, steps: Sequence[CucatchPass]) -> Manifest:
    """The manifest names partial twins, but none is made: `make_partial` can do that later."""
    proves = any(isinstance(step, ProveLaunches) for step in steps)
    for step in steps:
        if isinstance(step, ProveLaunches):
            _eliminate_and_prove(module)
        elif not (proves and isinstance(step, EliminateChecks)):
            step.run(module)
        step.note_run(module)
    partials = {twin.original: partial_name(function) for function, twin in state.twins(module)}
    manifest = build_manifest(module)
    kernels = (replace(kernel, partial=partials.get(kernel.name)) for kernel in manifest.kernels)
    return replace(manifest, kernels=tuple(kernels))


def _eliminate_and_prove(module: ModuleOp) -> None:
    """Both ask about the same scope, and neither changes any arithmetic."""
    variables = state.variables(module)
    for function, twin in state.twins(module):
        with Ranges(function, variables) as ranges:
            eliminate(function, ranges)
            if function.signature.data.kernel:
                ranges.renew_budget()
                prove(function, twin, ranges)
