"""The default pipeline: PTX in, checked PTX out."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from cucatch import manifest_io
from cucatch.dialects import editing, state
from cucatch.frontends.ptx.builder import parse_ptx
from cucatch.lowering.emit import emit_ptx
from cucatch.lowering.module import lower_module
from cucatch.manifest import Manifest
from cucatch.settings import Settings
from cucatch.transforms import CucatchPass
from cucatch.transforms.base_analysis import BaseAnalysis
from cucatch.transforms.dominated_checks import RemoveDominatedChecks
from cucatch.transforms.eliminate_checks import EliminateChecks
from cucatch.transforms.find_fixed_accesses import FindFixedAccesses
from cucatch.transforms.hoist_checks import HoistChecks
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.lower_checks import LowerChecks
from cucatch.transforms.merge_checks import MergeChecks
from cucatch.transforms.prove_launches import ProveLaunches

__all__ = ["CheckedModule", "instrument", "instrument_ir", "pipeline", "reprint", "to_ptx"]

_DEFAULTS = Settings()


class CheckedModule(NamedTuple):
    """Checked PTX, and the manifest that also travels inside it."""

    ptx: str
    manifest: Manifest


def pipeline(settings: Settings) -> list[CucatchPass]:
    """The passes that come before lowering."""
    passes = [BaseAnalysis(settings.metadata, settings.relocatable), InsertChecks()]
    if settings.optimize:
        passes += [EliminateChecks(), *[ProveLaunches(), FindFixedAccesses()] * settings.proves]
        passes += [HoistChecks(), RemoveDominatedChecks(), MergeChecks()]
    return passes


def instrument(text: str, name: str, settings: Settings = _DEFAULTS) -> CheckedModule:
    """Add checks to PTX from the file `name`. PTX that has them is returned as it is."""
    manifest = manifest_io.extract(text, name)
    if manifest is not None:
        return CheckedModule(text, manifest)
    with editing.collector_paused():
        return instrument_ir(parse_ptx(text, name), settings)


def instrument_ir(module: ModuleOp, settings: Settings | None = None) -> CheckedModule:
    """Add checks to a module in the `ptx` dialect, which is used up.

    If passes have run on it, the settings default to theirs, and must agree with them.
    """
    progress = state.progress_of(module)
    steps = pipeline(
        settings or Settings(metadata=progress.metadata, relocatable=progress.relocatable)
    )
    with editing.collector_paused():
        if progress.passes:
            for step in steps:
                step.apply(Context(), module)
            return instrument(to_ptx(module), state.header_of(module).source)
        for step in steps:
            step.run_unsealed(module)
        manifest = lower_module(module)
        return CheckedModule(emit_ptx(module), manifest)


def to_ptx(module: ModuleOp) -> str:
    """Print a module at any stage. Its checks, if it has any, are lowered first."""
    if state.progress_of(module).passes:
        LowerChecks().apply(Context(), module)
    return emit_ptx(module)


def reprint(text: str, name: str) -> str:
    """PTX parsed into the IR and printed again, with no pass between."""
    return emit_ptx(parse_ptx(text, name, keep_text=False))
