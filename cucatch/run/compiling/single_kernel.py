"""One kernel's way through the passes: first as far as its proof, and on if it needs a twin."""

from __future__ import annotations

import zlib
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from cucatch import compiler, gaps, signatures
from cucatch.analysis.calls import ops_in
from cucatch.analysis.may_fault import may_fault
from cucatch.dialects import editing, state
from cucatch.errors import CucatchError
from cucatch.frontends.ptx import linking, syntax
from cucatch.frontends.ptx.builder import build_module, state_signatures
from cucatch.frontends.ptx.reader import read_module
from cucatch.frontends.ptx.slicing import COMPILER_CONSTANT, Program, Slice
from cucatch.links import Links
from cucatch.listing import Listing
from cucatch.manifest import Kernel
from cucatch.settings import Settings
from cucatch.transforms.separate_twin import Choice, Single
from cucatch.transforms.sharing import TARGETS, links_of
from cucatch.transforms.twins import SUFFIX


class SingleTwin(NamedTuple):
    name: str
    listing: Listing
    links: Links
    instructions: int  # of its original, with what that calls
    unbounded_stack: bool
    original: str
    array_bytes: int  # of the local arrays in its original

    @property
    def ptx(self) -> str:
        return self.listing.text


class SingleKernel:
    def __init__(
        self,
        program: Program,
        name: str,
        settings: Settings,
        *,
        notes: str = "",
        has_libraries: bool = False,
        fuses: bool = True,
    ) -> None:
        """`notes` are `signatures.comment`s. `has_libraries`: its link had inputs without PTX.

        Unless it `fuses`, its twin rounds as under `--fmad=false` whatever assembles it.
        """
        if SUFFIX in name:
            raise CucatchError(gaps.ALREADY_CHECKED)
        cut = program.slice(name)
        with editing.collector_paused():
            self._module = module = _build(cut, program.name)
            self.may_fault = may_fault(module)
            self._instructions = sum(len(ops_in(f)) for f in state.functions(module))
            stated = signatures.comments_in(program.notes + notes, program.name)
            state_signatures(module, {name: stated[name]} if name in stated else {})
            # The names of these do not find the original's.
            ambiguous = (
                state.variables(module) if has_libraries or program.repeats_constants else ()
            )
            single = Single(name, cut, set(filter(COMPILER_CONSTANT.match, ambiguous)), fuses)
            self.manifest = compiler.plan_single(module, settings, single)
        self._settings, self._single = settings, single._replace(planned=self.manifest)
        self.kernel: Kernel = next(k for k in self.manifest.kernels if k.name == name)

    def twin(
        self,
        *,
        partial: bool,
        careful: bool = False,
        remembered: bool = False,
        doubted: frozenset[int] = frozenset(),
    ) -> SingleTwin:
        """This uses the object up. With `doubted` conditions, it is for when only those fail."""
        module, wanted = self._module, self.kernel.partial if partial else self.kernel.twin
        if wanted is None:
            raise CucatchError(self.kernel.reason or "it has no such twin")
        choice = Choice(partial, careful, remembered, doubted)
        with editing.collector_paused():
            functions = state.functions(module)
            listing = compiler.finish_single(
                module, self._settings, self._single._replace(choice=choice)
            )
            links = links_of(module, {statement.name for statement in listing.statements})
            for function in functions:
                editing.dispose(function)
        arrays = sum(o.size or 0 for o in self.manifest.objects if o.space == "local")
        return SingleTwin(
            wanted,
            listing,
            links,
            self._instructions,
            self.kernel.unbounded_stack,
            self.kernel.name,
            arrays,
        )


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
    return build_module(module, digest, keep_text=False)
