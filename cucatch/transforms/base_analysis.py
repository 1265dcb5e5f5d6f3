"""The pass that finds every access's root pointer and writes the result into the IR."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from cucatch import abi, gaps
from cucatch.analysis.call_targets import SYSTEM_CALLS
from cucatch.analysis.calls import CallGraph
from cucatch.analysis.escapes import Usage, escapes_below
from cucatch.analysis.exposure import taggable_pointers
from cucatch.analysis.pointers import FunctionPointers, passed_value
from cucatch.analysis.roots import Field, Variable
from cucatch.analysis.subword import whole_word_accesses
from cucatch.dialects import cucatch, editing, ptx, state
from cucatch.manifest import Pointer
from cucatch.settings import Settings
from cucatch.transforms import twins
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.catalog import CatalogBuilder
from cucatch.transforms.inlining import InlineFunctions
from cucatch.transforms.map_bases import add_map_bases
from cucatch.transforms.narrowing import take_out_elements
from cucatch.transforms.recursion import is_way_out
from cucatch.transforms.wiring import Wiring, count_unchecked

_MOST_CALL_BOUNDS = 8


@dataclass(frozen=True)
class BaseAnalysis(CucatchPass):
    """Gives each address in a twin its root's metadata.

    Afterwards every address operand in a twin is a `cucatch.pointer`. `metadata` is
    "parameters" (the launcher passes bounds), or "tagged" or "shadow" (kernels look them up).
    `relocatable` is for modules that will be linked with others.
    """

    name = state.ANALYSED
    prerequisite = InlineFunctions
    metadata: str = "parameters"
    relocatable: bool = False

    def prerequisites(self) -> list[CucatchPass]:
        Settings(metadata=self.metadata)  # refuses an unknown mode, before anything has changed
        is_given = "relocatable" in self.given_options()
        return [*[twins.CopyFunctions(self.relocatable)] * is_given, *super().prerequisites()]

    def run(self, module: ModuleOp) -> None:
        progress = state.progress_of(module)
        originals = [f for f in state.functions(module) if not state.twin_of(f)]
        twins.require_twins_of_kernels(module)
        indexings = take_out_elements(state.functions(module))
        add_map_bases(function for function, _ in state.twins(module))
        variables, catalog = state.variables(module), CatalogBuilder()
        functions = {
            function.signature.data.name: FunctionPointers(function, variables)
            for function, _ in state.twins(module)
        }
        graph = CallGraph(pointers.function for pointers in functions.values())
        _want_bounds_for_calls(functions, graph)
        passed = {name: self._passed_fields(p, module) for name, p in functions.items()}
        words = whole_word_accesses(functions, graph)
        wirings = {
            name: Wiring(pointers, functions, passed, catalog, words, indexings)
            for name, pointers in functions.items()
        }
        statics = {name: _statics(pointers) for name, pointers in functions.items()}
        strays = {name for name, p in functions.items() if _has_stray(p, statics[name])}
        described = {name: _describe(p, passed[name]) for name, p in functions.items()}
        # Another object's code may do anything with a pointer.
        taggable = set() if progress.relocatable else taggable_pointers(functions)
        for wiring in wirings.values():
            wiring.run()
        make_tags = _keep_tags(functions.values(), taggable)
        state.record(module, progress._replace(metadata=self.metadata, make_tags=make_tags))
        for name, wiring in wirings.items():
            twin = state.Twin(wiring.original, pointers=described[name])
            if wiring.pointers.signature.kernel:
                tree = [wirings[n] for n in graph.reachable_from(name) if n in wirings]
                members = [member.pointers.signature.name for member in tree]
                names = {s: None for m in members for s in statics[m] if strays.isdisjoint(members)}
                entries = [state.Static(s, catalog.variable(variables[s])) for s in names]
                twin = _with_needs(twin, tree, tuple(entries), graph, progress.relocatable)
            state.record(wiring.pointers.function, twin)
        for function in originals:
            if (
                function.signature.data.kernel
                and function.signature.data.name + twins.SUFFIX not in wirings
            ):
                count_unchecked(function, catalog, gaps.IN_KERNEL_WITHOUT_ROOM)
        for variable in variables.values():
            if variable.space in ("global", "const"):
                catalog.variable(variable)
        state.record(module, catalog.finish())

    def _passed_fields(self, pointers: FunctionPointers, module: ModuleOp) -> list[Field]:
        signature, fields = pointers.signature, sorted(pointers.fields)
        if not signature.kernel:
            return fields[:_MOST_CALL_BOUNDS] if _takes_bounds(signature) else []
        room = twins.spare_parameter_bytes(signature, state.header_of(module)) // abi.BOUNDS_BYTES
        return fields[:room] if self.metadata == "parameters" else []


def _with_needs(
    twin: state.Twin,
    tree: list[Wiring],
    statics: tuple[state.Static, ...],
    graph: CallGraph,
    relocatable: bool,
) -> state.Twin:
    """What a kernel must set up for all that it may call."""
    spaces = {space for wiring in tree for space in wiring.placer.lookup_spaces}
    callees = graph.reachable_from(tree[0].pointers.signature.name)
    # Another object's checked functions may look anything up.
    linked = relocatable and any(w.pointers.signature.linkage for w in tree[1:])
    has_entries = bool(statics) or any(wiring.placer.has_escaping_stack for wiring in tree)
    # Recursion measures its depth from the table.
    recurses = any(is_way_out(call) for w in tree for call in w.pointers.calls)
    thread_table = linked or recurses or (has_entries and bool(spaces - {"global"}))
    # `free` looks its pointer up too, and so does a call that must not pass a tag on.
    frees_or_leaves = "free" in callees or any(_calls_out(w.pointers) for w in tree)
    needs_shadow = linked or frees_or_leaves or bool(spaces & {"global", "generic", "const"})
    heap_in_module = bool(graph.callers_of("malloc"))
    return twin._replace(
        thread_table=thread_table,
        statics=statics if thread_table else (),
        needs_shadow=needs_shadow,
        uses_heap=linked
        or "malloc" in callees
        or "free" in callees
        or (heap_in_module and needs_shadow),
    )


def _keep_tags(functions: Iterable[FunctionPointers], taggable: Container[SSAValue]) -> bool:
    """Take out the tags that the program could see. False if none is left."""
    blocks = (block for f in functions if f.generic_locals for block in f.function.body.blocks)
    tags = editing.ops_among(blocks, {cucatch.TagOp})
    visible = [op for op in tags if op.address not in taggable]
    for op in visible:
        editing.replace_uses(op.result, op.address)
        editing.erase(op)
    return len(visible) < len(tags)


def _calls_out(pointers: FunctionPointers) -> bool:
    callees = (call.call.data.callee for call in pointers.calls)
    return any(not c.endswith(twins.SUFFIX) and c not in SYSTEM_CALLS for c in callees)


def _takes_bounds(signature: ptx.Signature) -> bool:
    """Other modules call an exported twin knowing only the original's signature."""
    return not signature.kernel and not signature.linkage


def _want_bounds_for_calls(functions: dict[str, FunctionPointers], graph: CallGraph) -> None:
    """A parameter needs bounds if the function accesses it, or passes it to one that does."""
    pending = dict.fromkeys(functions)
    while pending:
        name, _ = pending.popitem()
        caller = functions[name]
        values = [
            passed_value(call, field)
            for call in caller.calls
            if (callee := functions.get(call.call.data.callee)) and _takes_bounds(callee.signature)
            for field in callee.fields
        ]
        if caller.want(value for value in values if value is not None):
            pending.update(dict.fromkeys(graph.callers_of(name)))


def _statics(pointers: FunctionPointers) -> list[str]:
    """The shared and managed variables that a pointer from memory could point into."""
    found = []
    for root in pointers.definitions:
        if isinstance(root, Variable) and (variable := pointers.variable(root.name)):
            is_static = variable.space == "shared" or ".managed" in variable.prefix
            sized = variable.size is not None or variable.space == "shared"
            if is_static and sized and pointers.usage(root) is Usage.ESCAPES:
                found.append(root.name)
    return found


def _has_stray(pointers: FunctionPointers, statics: list[str]) -> bool:
    """A one-based pointer to a variable has no tag, and would be taken for its neighbour's."""
    return any(escapes_below(pointers.definitions[Variable(name)]) for name in statics)


def _describe(pointers: FunctionPointers, passed: list[Field]) -> tuple[Pointer, ...]:
    offsets = pointers.signature.offsets
    return tuple(
        Pointer(
            field.parameter,
            offsets[field.parameter] + field.offset,
            passed=field in passed,
            address_only=pointers.usage(field) is Usage.ADDRESS,
            certain=field in pointers.roots.likely,
        )
        for field in sorted(pointers.fields)
    )
