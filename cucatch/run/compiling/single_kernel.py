"""One kernel's way through the passes: first as far as its proof, and on if it needs a twin."""

from __future__ import annotations

import re
import zlib
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, UnitAttr

from cucatch import compiler, gaps, signatures
from cucatch.analysis.calls import has_function_pointers, ops_in
from cucatch.analysis.faults import may_fault
from cucatch.analysis.obstacles import refuse_obstacles
from cucatch.analysis.own_addresses import refuse_visible_addresses
from cucatch.dialects import editing, ptx, state
from cucatch.errors import CucatchError
from cucatch.frontends.ptx import linking, syntax
from cucatch.frontends.ptx.builder import build_module, state_signatures
from cucatch.frontends.ptx.reader import read_module
from cucatch.frontends.ptx.slicing import COMPILER_CONSTANT, Program, Slice
from cucatch.links import Links
from cucatch.lowering.emit import module_text
from cucatch.lowering.module import lower_module
from cucatch.lowering.registers import with_routine_addresses
from cucatch.lowering.sharing import TARGETS, share, still_read
from cucatch.lowering.variants import Care
from cucatch.manifest import Kernel, Manifest
from cucatch.settings import Settings
from cucatch.transforms.find_fixed_accesses import drop_fixed_checks
from cucatch.transforms.fusion import keep_products_from_calls
from cucatch.transforms.hoist_checks import HoistChecks
from cucatch.transforms.plain_arguments import take_arguments_as_untagged
from cucatch.transforms.planning import plan
from cucatch.transforms.prove_launches import drop_proved_checks, make_partial
from cucatch.transforms.twins import SUFFIX


class SideTwin(NamedTuple):
    name: str
    ptx: str
    manifest: Manifest
    links: Links
    instructions: int  # of its original, with what that calls


class SingleKernel:
    def __init__(
        self,
        program: Program,
        name: str,
        settings: Settings,
        *,
        notes: str = "",
        has_libraries: bool = False,
    ) -> None:
        """`notes` are `signatures.comment`s. `has_libraries`: its link had inputs without PTX."""
        if SUFFIX in name:
            raise CucatchError(gaps.ALREADY_CHECKED)
        self._name = name
        self._keeps_constants = has_libraries or program.repeats_constants
        self._slice = program.slice(name)
        steps = compiler.pipeline(settings)
        early = next((i for i, s in enumerate(steps) if isinstance(s, HoistChecks)), len(steps))
        self._later_steps = steps[early:]
        with editing.collector_paused():
            self._module = _build(self._slice, program.name)
            refuse_visible_addresses(self._module, self._own_variables(), self._slice.slots)
            self.may_fault = may_fault(self._module)
            self._instructions = sum(len(ops_in(f)) for f in state.functions(self._module))
            stated = signatures.comments_in(program.notes + notes, program.name)
            state_signatures(self._module, {name: stated[name]} if name in stated else {})
            if not self._slice.names_kernels:
                _give_up_original(self._module)
            self.manifest = plan(self._module, steps[:early])
        self.kernel: Kernel = next(k for k in self.manifest.kernels if k.name == name)

    def twin(
        self,
        *,
        partial: bool,
        careful: bool = False,
        remembered: bool = False,
        doubted: frozenset[int] = frozenset(),
    ) -> SideTwin:
        """This uses the object up. With `doubted` conditions, it is for when only those fail."""
        module, wanted = self._module, self.kernel.partial if partial else self.kernel.twin
        if wanted is None:
            raise CucatchError(self.kernel.reason or "it has no such twin")
        with editing.collector_paused():
            functions = state.functions(module)
            for function, twin in state.twins(module):
                if function.signature.data.name == self.kernel.twin:
                    _leave_out_checks(function, twin, partial, remembered, doubted)
                elif function.signature.data.kernel:
                    editing.detach(function)
            for step in self._later_steps:
                step.run_unsealed(module)
            care = Care.CAREFUL if careful else Care.EXACT
            manifest = lower_module(module, care, planned=self.manifest)
            for function in state.functions(module):
                if function.signature.data.name == self._name and not self._slice.names_kernels:
                    editing.detach(function)
            links = share(module, self._own_variables(), self._slice.targets)
            # It has no DWARF sections, which ptxas would then ask for.
            header = state.header_of(module)
            target = re.sub(r",\s*debug\b", "", header.target)
            module.attributes[ptx.HeaderAttr.name] = ptx.HeaderAttr(header._replace(target=target))
            whole = module_text(module)
            cut = Program([whole], wanted, printed=True).only(wanted)
            text = with_routine_addresses(cut, whole)
            for function in functions:
                editing.dispose(function)
        return SideTwin(wanted, text, manifest, still_read(links, text), self._instructions)

    def _own_variables(self) -> set[str]:
        """Those that the twin's module keeps, as their names do not find the original's."""
        names = state.variables(self._module) if self._keeps_constants else ()
        return set(filter(COMPILER_CONSTANT.match, names))


def _leave_out_checks(
    function: ptx.FuncOp, twin: state.Twin, partial: bool, remembered: bool, doubted: frozenset[int]
) -> None:
    take_arguments_as_untagged(function)
    if remembered:
        drop_fixed_checks(function)
    if partial:
        make_partial(function)
    elif doubted:
        drop_proved_checks(function, doubted)
    if partial or remembered:
        state.record(function, twin._replace(proof=None))
    elif twin.proof is not None:
        function.attributes[state.AFTER_A_PROOF] = UnitAttr()


def _give_up_original(module: ModuleOp) -> None:
    """Its twin can then have its body. Lowering would look there only for function pointers."""
    if not has_function_pointers(module):
        for function in state.functions(module):
            if function.signature.data.kernel:
                function.attributes[state.UNWANTED] = UnitAttr()


def _build(cut: Slice, name: str) -> ModuleOp:
    module = (
        linking.join(cut.modules, name) if cut.modules[1:] else read_module(cut.modules[0], name)
    )
    if cut.targets:
        module.items.append(
            syntax.Variable(
                TARGETS,
                "global",
                "u64",
                8 * len(cut.targets),
                8,
                ".global .align 8 .u64",
                f"[{len(cut.targets)}] = {{{', '.join(cut.targets)}}}",
                initial=tuple(map(syntax.AddressOf, cut.targets)),
            )
        )
    digest = zlib.crc32("".join(cut.modules).encode(errors="replace"))
    built = build_module(module, digest, keep_text=False)
    refuse_obstacles(built)
    keep_products_from_calls(built, {*cut.targets, *cut.foreign})
    return built
