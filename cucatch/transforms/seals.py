"""Notices when something other than cucatch's own passes has changed a module.

Guards and proofs hold only for the code that they were derived from. So each pass leaves a digest
of every function, and the next compares it with what it finds.
"""

from __future__ import annotations

import zlib
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from cucatch.analysis.calls import CallGraph
from cucatch.dialects import ptx, state

_REST = ""  # stands for all that is not a function's definition


def note_edits(module: ModuleOp) -> state.Seal:
    """The module's seal, with what has happened to it since. Without one, anything may have."""
    seal = state.seal_of(module)
    if seal is None:
        return state.Seal(edited=bool(state.progress_of(module).passes))
    changed = {digest.name for digest in set(seal.digests) ^ set(_digests(module))}
    if not changed:
        return seal
    # A twin may have inlined what its original calls.
    originals = [function for function in state.functions(module) if not state.twin_of(function)]
    stale = _reaching_lone_changes(module, changed)
    changed = CallGraph(originals).leading_to(changed)
    diverged = {
        twin.original
        for function, twin in state.twins(module)
        if function.signature.data.kernel
        and not twin.partial
        and (
            (function.signature.data.name in changed) != (twin.original in changed)
            or function.signature.data.name in stale
        )
    }
    return seal._replace(edited=True, diverged=tuple(sorted(diverged.union(seal.diverged))))


def _reaching_lone_changes(module: ModuleOp, changed: set[str]) -> set[str]:
    """The functions that may come to inline a twin which changed without its original."""
    lone = [
        name
        for function, twin in state.twins(module)
        if not function.signature.data.kernel
        and function.signature.data.name in changed
        and twin.original not in changed
        # Until their calls are redirected, twins call its original.
        for name in (function.signature.data.name, twin.original)
    ]
    return CallGraph(state.functions(module)).leading_to(lone) if lone else set()


def renew(module: ModuleOp, seal: state.Seal) -> None:
    state.record(module, seal._replace(digests=_digests(module)))


def _digests(module: ModuleOp) -> tuple[state.Digest, ...]:
    printed = cache(Attribute.__str__)
    numbers: dict[object, int] = {}

    def describe(op: Operation) -> str:
        """As it is printed, apart from names and places, so that textual IR keeps its seal."""
        arguments = op.parent.args if op.parent is not None and op.prev_op is None else ()
        items = (op.parent, *arguments, *op.operands, *op.successors, *op.results)
        links = [numbers.setdefault(item, len(numbers)) for item in items]
        fields = sorted((*op.properties.items(), *op.attributes.items()), key=lambda f: f[0])
        texts = [printed(value) for key, value in fields if key != "at"]
        return f"{op.name}{links}{texts}{[printed(result.type) for result in op.results]}"

    digests = {_REST: 0}
    for item in module.ops:
        numbers.clear()
        is_defined = isinstance(item, ptx.FuncOp) and item.body.first_block is not None
        name = item.signature.data.name if isinstance(item, ptx.FuncOp) and is_defined else _REST
        text = "".join(map(describe, item.walk()))
        digests[name] = zlib.crc32(text.encode(errors="replace"), digests.get(name, 0))
    return tuple(state.Digest(*item) for item in digests.items())
