"""Lowers a module: its twins, the routines that they call, and its manifest."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, Region

from cucatch import manifest_io
from cucatch.analysis.calls import has_function_pointers
from cucatch.dialects import editing, ptx, state
from cucatch.errors import InputError
from cucatch.links import OF_A_LIBRARY
from cucatch.lowering import matrix_loads
from cucatch.lowering.call_saves import NEEDS_SAVES
from cucatch.lowering.frame import Surroundings, TwinFrame, checked_signature
from cucatch.lowering.function import FunctionLowering
from cucatch.lowering.manifest_builder import build_manifest
from cucatch.lowering.registers import routine_addresses
from cucatch.lowering.support import support_text
from cucatch.lowering.variants import Care, variants
from cucatch.lowering.watch import answer_watch
from cucatch.manifest import Manifest, Site, Status
from cucatch.ptx_heads import read_target

_HEADER_SUFFIXES = (".h", ".hpp", ".cuh", ".hh", ".hxx", ".inl")
_FLUSH = "__cucatch_flush"
_HEAP_CALLS = {
    "malloc": ".extern .func (.param .b64 result) malloc(.param .b64 size);",
    "free": ".extern .func free(.param .b64 pointer);",
}


def lower_module(
    module: ModuleOp, care: Care = Care.BOTH, *, planned: Manifest | None = None
) -> None:
    """Records will be read by `planned`, if that was built before the last passes ran.

    Its holder then needs no copy of it in the text.
    """
    manifest = planned or build_manifest(module)
    progress, variables = state.progress_of(module), state.variables(module)
    twins = variants(module, manifest.kernels, care)

    routines: set[str] = set()
    user_sites = frozenset(i for i, site in enumerate(manifest.sites) if _is_users_call(site))
    unchecked_calls = frozenset(
        index
        for index, site in enumerate(manifest.sites)
        if site.action == "call" and site.status is Status.UNCHECKED
    )
    blocks = [block for variant in twins for block in editing.blocks_of(variant.function.body)]
    ops = editing.ops_among(blocks, {ptx.ArithOp, ptx.InstOp})
    opcodes = {ptx.template_of(op).opcode for op in ops}
    maps_shared = any(opcode.startswith("mapa") for opcode in opcodes)
    has_wgmma = any(opcode.startswith("wgmma") for opcode in opcodes)
    moves_registers = any(opcode.startswith("setmaxnreg") for opcode in opcodes)
    standard_calls = not (has_wgmma or moves_registers)
    takes_addresses = standard_calls and not has_function_pointers(module)
    # By the standard convention, reports of notes need no saves. But ptxas uses it only for the
    # first kernel that it compiles, so the twin must be alone in its module.
    has_cheap_reports = takes_addresses and care is not Care.BOTH
    architecture, _, is_debug = read_target(state.header_of(module).target)
    surroundings = Surroundings(
        variables,
        make_tags=progress.make_tags,
        global_tags=progress.metadata != "shadow",
        has_redux=architecture >= 80,
        maps_shared=maps_shared,
        user_sites=user_sites,
        unchecked_calls=unchecked_calls,
        arrays={array: index for index, array in enumerate(manifest.arrays)},
        routines=routines,
        rows=[],
        cold_matrix_loads=[],
    )
    prototypes: list[Operation] = []
    for function, twin, cfg, finals, is_careful in twins:
        called: set[str] = set()
        frame = TwinFrame(function, twin, surroundings._replace(routines=called))
        frame.open_table()
        lowering = FunctionLowering(function, frame, cfg, finals)
        lowering.run()
        if frame.is_kernel and is_careful:
            answer_watch(frame, function.signature.data)
        routines |= called
        needs_saves = not (is_debug or (has_cheap_reports and called == {_FLUSH}))
        if standard_calls and needs_saves and lowering.shares_registers():
            function.attributes[NEEDS_SAVES] = UnitAttr()
        signature = ptx.SignatureAttr(checked_signature(function.signature.data, twin))
        function.properties["signature"] = signature
        del function.attributes[state.TwinAttr.name]
        if not signature.data.kernel:
            prototypes.append(
                ptx.FuncOp.create(properties={"signature": signature}, regions=[Region()])
            )
    block = module.body.block
    if twins:
        listed = _listed(manifest, variables, _mentioned(ops, variables))
        support = support_text(
            sorted(routines),
            manifest.module,
            listed,
            surroundings.rows,
            has_release=architecture >= 70,
        )
        support += matrix_loads.declaration(surroundings)
        if routines and takes_addresses:
            support += routine_addresses(routines)
        block.insert_ops_before(
            [editing.directive(_heap_declarations(module, routines) + support), *prototypes],
            twins[0][0],
        )
    if planned is None:
        block.add_op(editing.directive(manifest_io.embed(manifest)))
    module.attributes.pop(state.CatalogAttr.name, None)


def manifest_of(module: ModuleOp) -> Manifest:
    """The one that lowering left in it."""
    source = state.header_of(module).source
    for op in reversed(module.ops):
        if isinstance(op, ptx.DirectiveOp) and (found := manifest_io.extract(op.text.data, source)):
            return found
    raise InputError("its checks are lowered, but it has no manifest", source)


def _is_users_call(site: Site) -> bool:
    names = (frame.file.rpartition("/")[2].lower() for frame in site.frames)
    return site.action == "call" and any(
        "." in n and not n.endswith(_HEADER_SUFFIXES) for n in names
    )


def _heap_declarations(module: ModuleOp, routines: set[str]) -> str:
    """Our malloc frees quarantined blocks, even in a module that never calls free."""
    if not any(f"__cucatch_{name}" in routines for name in _HEAP_CALLS):
        return ""
    declared = {function.signature.data.name for function in state.functions(module)}
    return "".join(f"{text}\n" for name, text in _HEAP_CALLS.items() if name not in declared)


def _mentioned(ops: list[Operation], variables: dict[str, ptx.Declaration]) -> set[str]:
    fields = (ptx.template_of(op).fields for op in ops if not editing.operands_of(op))
    return set().union(*fields, *(variable.refers for variable in variables.values()))


def _listed(
    manifest: Manifest, variables: dict[str, ptx.Declaration], mentioned: set[str]
) -> list[tuple[str, int, int]]:
    """The variables whose address an initialiser may take, for lookups by address."""
    listed = []
    for index, entry in enumerate(manifest.objects):
        variable = None if entry.function else variables.get(entry.name)
        if variable is None or variable.space not in ("global", "const") or not variable.size:
            continue
        if (
            variable.size <= 8
            and re.match(OF_A_LIBRARY, variable.name)
            and entry.name not in mentioned
        ):
            continue
        if not any(word in variable.prefix for word in (".managed", ".extern", "ref")):
            listed.append((variable.name, variable.size, index))
    return listed
