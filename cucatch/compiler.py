"""The pipeline: PTX in, checked PTX out. Every route runs the one list in `_passes`."""

from __future__ import annotations

from itertools import dropwhile, takewhile
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from cucatch import manifest_io, transforms
from cucatch.dialects import editing, state
from cucatch.frontends.ptx.builder import parse_ptx
from cucatch.frontends.ptx.outline import read_statements
from cucatch.listing import Listing, Statement
from cucatch.lowering.emit import RAW, emit_ptx, emit_statements
from cucatch.lowering.module import manifest_of
from cucatch.manifest import Manifest
from cucatch.ptx_heads import isa_version, read_target
from cucatch.settings import Settings
from cucatch.transforms import separate_twin
from cucatch.transforms.base import CucatchPass, run_passes
from cucatch.transforms.separate_twin import ChooseTwin, Single

__all__ = ["CheckedModule", "instrument", "instrument_ir", "pipeline", "reprint", "to_ptx"]

_DEFAULTS = Settings()


class CheckedModule(NamedTuple):
    """Checked PTX, and its manifest, which the PTX also holds in a comment."""

    ptx: str
    manifest: Manifest


def _passes(settings: Settings, single: Single | None = None) -> list[CucatchPass]:
    """For a whole module, or for a `single` kernel of `cucatch run`."""
    optimizes, proves, whole = settings.optimize, settings.proves, single is None
    proves_single = proves and not whole
    steps = [
        single and separate_twin.RefuseObstacles(single),
        single and separate_twin.KeepProductsFromCalls(single),
        single and separate_twin.GiveUpOriginal(single),
        # Make twins that do what their originals do.
        transforms.CopyFunctions(settings.relocatable),
        transforms.FixFusion(),
        transforms.DevirtualizeCalls(),
        transforms.RedirectCalls(),
        transforms.LimitRecursion(),
        transforms.UnifySharedVariables(),
        transforms.InlineFunctions(),
        # Check each access.
        transforms.BaseAnalysis(settings.metadata),
        transforms.InsertChecks(),
        # Find the checks that a launch can do without.
        optimizes and not proves_single and transforms.EliminateChecks(),
        proves and whole and transforms.ProveLaunches(),
        proves_single and separate_twin.EliminateAndProve(),
        proves and transforms.FindFixedAccesses(),
        # A single kernel has its plan now, and waits here until a launch needs a twin.
        single and ChooseTwin(single),
        # Make the other checks cheap.
        optimizes and transforms.HoistChecks(),
        optimizes and transforms.RemoveDominatedChecks(),
        optimizes and transforms.MergeChecks(),
        # Turn them into PTX that ptxas assembles well.
        separate_twin.LowerChosenTwin(single) if single else transforms.LowerChecks(),
        transforms.DropRegisterMoves(),
        separate_twin.SaveAroundAllCalls() if single else transforms.SaveAroundCalls(),
        transforms.SeparateBitVotes(),
        single and separate_twin.LinkToOriginal(single),
        single and separate_twin.DropUnused(),
        single and not single.fuses and separate_twin.ForbidFusion(),
        # `cucatch run` assembles its twins itself, and sets their limits then.
        whole and transforms.FitRegisterLimits(),
    ]
    return [step for step in steps if isinstance(step, CucatchPass)]


PASSES = tuple(type(step) for step in _passes(_DEFAULTS))  # those that have flags


def pipeline(settings: Settings) -> list[CucatchPass]:
    """The passes that come before lowering."""
    return [step for step in _passes(settings) if step.precedes_lowering]


def passes_before_printing(module: ModuleOp) -> list[CucatchPass]:
    """Lowering and all that follows it, unless no pass has given the module a twin."""
    steps = _passes(_DEFAULTS) if state.progress_of(module).passes else []
    return [step for step in steps if not step.precedes_lowering]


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
    settings = settings or Settings(metadata=progress.metadata, relocatable=progress.relocatable)
    with editing.collector_paused():
        run_passes(module, _passes(settings), sealed=bool(progress.passes))
        return finish(module)


def finish(module: ModuleOp) -> CheckedModule:
    """Lower and print a module that passes have run on, with no more optimisation."""
    return CheckedModule(to_ptx(module), manifest_of(module))


def to_ptx(module: ModuleOp) -> str:
    """Print a module at any stage. Its checks, if it has any, are lowered first."""
    run_passes(module, passes_before_printing(module))
    return emit_ptx(module)


def reprint(text: str, name: str) -> str:
    """PTX parsed into the IR and printed again, with no pass between."""
    return emit_ptx(parse_ptx(text, name, keep_text=False))


def plan_single(module: ModuleOp, settings: Settings, single: Single) -> Manifest:
    """Run as many passes as a launch plan needs."""
    run_passes(module, takewhile(_precedes_choice, _passes(settings, single)), sealed=False)
    return separate_twin.planned_manifest(module)


def finish_single(module: ModuleOp, settings: Settings, single: Single) -> Listing:
    """Run the passes that `plan_single` left, and print the twin's module."""
    run_passes(module, dropwhile(_precedes_choice, _passes(settings, single)), sealed=False)
    header, statements = state.header_of(module), list[Statement]()
    for found in emit_statements(module):
        statements += read_statements(found.head, header.source) if found.kind == RAW else [found]
    return Listing(isa_version(header.version), read_target(header.target), tuple(statements))


def _precedes_choice(step: CucatchPass) -> bool:
    return not isinstance(step, ChooseTwin)
