"""The passes that only `cucatch run` has, for one kernel whose twin gets a module of its own.

They need facts of a running program, so they have no flag in `cucatch-opt`.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, UnitAttr

from cucatch.analysis.calls import has_function_pointers
from cucatch.analysis.obstacles import refuse_obstacles
from cucatch.analysis.own_addresses import refuse_visible_addresses
from cucatch.analysis.ranges.function import Ranges
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.free_sums import without_fusing
from cucatch.frontends.ptx.slicing import Slice
from cucatch.lowering.manifest_builder import build_manifest
from cucatch.lowering.module import lower_module
from cucatch.lowering.variants import Care
from cucatch.manifest import Manifest
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.eliminate_checks import eliminate
from cucatch.transforms.find_fixed_accesses import drop_fixed_checks
from cucatch.transforms.fusion import keep_products_from_calls
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.lower_checks import AfterLowering, LowerChecks
from cucatch.transforms.prove_launches import drop_proved_checks, make_partial, partial_name, prove
from cucatch.transforms.pruning import drop_unused
from cucatch.transforms.save_around_calls import SaveAroundCalls
from cucatch.transforms.sharing import share


class Choice(NamedTuple):
    """Which of a kernel's twins to make."""

    partial: bool = False
    careful: bool = False
    remembered: bool = False
    doubted: frozenset[int] = frozenset()  # it is for launches where only these conditions fail


class Single(NamedTuple):
    """What these passes are told."""

    kernel: str
    cut: Slice  # that the module was built from
    own: Set[str]  # the global variables that the twin's module keeps
    fuses: bool = True  # the original's assembler was free to fuse products into sums
    # These two are known once there is a plan.
    planned: Manifest | None = None
    choice: Choice = Choice()


@dataclass(frozen=True)
class _Told(CucatchPass):
    single: Single


class RefuseObstacles(_Told):
    """Lets through only a kernel that does the same from another module as from its own."""

    name = "cucatch-refuse-obstacles"

    def run(self, module: ModuleOp) -> None:
        refuse_obstacles(module)
        refuse_visible_addresses(module, self.single.own, self.single.cut.slots)


class KeepProductsFromCalls(_Told):
    """Leaves no product to be fused across a call that the original's assembler could not see."""

    name = "cucatch-keep-products-from-calls"

    def run(self, module: ModuleOp) -> None:
        keep_products_from_calls(module, {*self.single.cut.targets, *self.single.cut.foreign})


class GiveUpOriginal(_Told):
    """Lets the kernel's twin take its body, which saves a copy, if nothing will need it."""

    name = "cucatch-give-up-original"

    def run(self, module: ModuleOp) -> None:
        # Lowering would look there only for function pointers.
        if not self.single.cut.names_kernels and not has_function_pointers(module):
            for function in state.functions(module):
                if function.signature.data.kernel:
                    function.attributes[state.UNWANTED] = UnitAttr()


class EliminateAndProve(CucatchPass):
    """Does what `EliminateChecks` and `ProveLaunches` do, but makes no partial twin.

    They share one analysis: both ask about the same scope, and neither changes any arithmetic.
    """

    name = "cucatch-eliminate-and-prove"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        variables = state.variables(module)
        for function, twin in state.twins(module):
            with Ranges(function, variables) as ranges:
                eliminate(function, ranges)
                if function.signature.data.kernel:
                    ranges.renew_budget()
                    prove(function, twin, ranges)


def planned_manifest(module: ModuleOp) -> Manifest:
    """It names the partial twins that `ChooseTwin` could make."""
    partials = {twin.original: partial_name(function) for function, twin in state.twins(module)}
    manifest = build_manifest(module)
    kernels = (replace(kernel, partial=partials.get(kernel.name)) for kernel in manifest.kernels)
    return replace(manifest, kernels=tuple(kernels))


class ChooseTwin(_Told):
    """Leaves one kernel's twin, with only the checks that the chosen launches need."""

    name = "cucatch-choose-twin"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        for function, twin in state.twins(module):
            if twin.original == self.single.kernel:
                _take_arguments_as_untagged(function)
                _leave_out_checks(function, twin, self.single.choice)
            elif function.signature.data.kernel:
                editing.detach(function)


class LowerChosenTwin(_Told, LowerChecks):
    """As `LowerChecks`, but it adds no careful twin, and the plan's manifest stays in force."""

    def run(self, module: ModuleOp) -> None:
        care = Care.CAREFUL if self.single.choice.careful else Care.EXACT
        lower_module(module, care, planned=self.single.planned)


class SaveAroundAllCalls(SaveAroundCalls):
    """As `SaveAroundCalls`, with one limit for the twin and its callees, as a launch waits."""

    counts_twins_together = True


class LinkToOriginal(_Told, AfterLowering):
    """Makes the twin use the variables and function addresses of its original's module."""

    name = "cucatch-link-to-original"

    def run(self, module: ModuleOp) -> None:
        kernel, cut, own = self.single[:3]
        for function in state.functions(module):
            if function.signature.data.name == kernel and not cut.names_kernels:
                editing.detach(function)
        share(module, own, cut.targets)


class DropUnused(AfterLowering):
    """Leaves only the kernel's twin and what that names, without debug sections."""

    name = "cucatch-drop-unused"

    def run(self, module: ModuleOp) -> None:
        drop_unused(module)


class ForbidFusion(AfterLowering):
    """Makes each sum name its rounding: the driver's compiler has no option that stops fusing."""

    name = "cucatch-forbid-fusion"

    def run(self, module: ModuleOp) -> None:
        for function in state.functions(module):
            for op in editing.ops_among(editing.blocks_of(function.body), {ptx.InstOp}):
                text = ptx.template_of(op).text
                if (rounded := without_fusing(text)) != text:
                    op.text = ptx.template_attr(rounded)


def _leave_out_checks(function: ptx.FuncOp, twin: state.Twin, choice: Choice) -> None:
    if choice.remembered:
        drop_fixed_checks(function)
    if choice.partial:
        make_partial(function)
    elif choice.doubted:
        drop_proved_checks(function, choice.doubted)
    if choice.partial or choice.remembered:
        state.record(function, twin._replace(proof=None))
    elif twin.proof is not None:
        function.attributes[state.AFTER_A_PROOF] = UnitAttr()


def _take_arguments_as_untagged(kernel: ptx.FuncOp) -> None:
    """`cucatch run` gives them no tags."""
    blocks = editing.blocks_of(kernel.body)
    for strip in editing.ops_among(blocks, {cucatch.StripOp}):
        if isinstance(strip.address.owner, ptx.ParamOp):
            editing.replace_uses(strip.result, strip.address)
            editing.erase(strip)
    for op in editing.ops_among(blocks, cucatch.ACCESS_OPS):
        is_argument = isinstance(checks.metadata_source(op), cucatch.ParamMetadataOp)
        if checks.info_of(op).tagged and (is_argument or checks.is_chosen_argument(op.metadata)):
            checks.amend(op, tagged=False)
