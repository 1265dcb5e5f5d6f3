"""Reads the manifest off a module whose checks have not been lowered yet."""

from __future__ import annotations

import zlib
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from cucatch import gaps, signatures
from cucatch.analysis.calls import CallGraph
from cucatch.analysis.stack_depth import with_unbounded_stack
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.frontends.ptx.syntax import Position
from cucatch.lowering.exactness import demands
from cucatch.manifest import (
    Array,
    Frame,
    Kernel,
    Manifest,
    MemoryObject,
    Parameter,
    Proof,
    Site,
    Status,
)

_DEARNESS = {status: index for index, status in enumerate(Status)}
_PROVABLE = "its range follows from the grid and the arguments"


def build_manifest(module: ModuleOp) -> Manifest:
    header, progress, catalog = (
        state.header_of(module),
        state.progress_of(module),
        state.catalog_of(module),
    )
    files = (header.source, *header.files)

    def frames(position: Position | None) -> tuple[Frame, ...]:
        found: list[Frame] = []
        if position is not None and not position.file and header.files:
            return ()  # the compiler's own helper, among code with line info: its caller counts
        while position is not None:
            file = files[position.file] if position.file < len(files) else header.source
            found.append(Frame(file, position.line, position.column))
            position = position.inlined_at
        return tuple(found)

    verdicts = _verdicts(module)
    sites = []
    for index, entry in enumerate(catalog.sites):
        status, reason = verdicts.get(index) or _without_an_op(entry)
        place = (entry.function, entry.action, entry.space, entry.opcode, frames(entry.at))
        sites.append(Site(*place, status, reason, entry.argument, entry.coarse, entry.instruction))
    objects = [
        MemoryObject(o.name, o.space, o.size, o.function, frames(o.at)) for o in catalog.objects
    ]
    identity = repr((header.source, header.digest, progress)).encode(errors="replace")
    kernels = _kernels(module, sites)
    tables = (tuple(sites), tuple(objects), _arrays(module))
    return Manifest(zlib.crc32(identity), progress.metadata, kernels, *tables)


def _arrays(module: ModuleOp) -> tuple[Array, ...]:
    blocks = (b for function, _ in state.twins(module) for b in editing.blocks_of(function.body))
    ops = editing.ops_among(blocks, {cucatch.NarrowMetadataOp})
    return tuple(dict.fromkeys(op.info.data for op in ops))


def _without_an_op(entry: state.SiteEntry) -> tuple[Status, str]:
    """An access is safe only where a pass has recorded that."""
    if entry.unchecked or entry.action not in ("call", "lookup"):
        return Status.UNCHECKED, entry.unchecked or gaps.LOST_CHECK
    return Status.SAFE, ""


def _verdicts(module: ModuleOp) -> dict[int, tuple[Status, str]]:
    """For each access, the dearest treatment that it gets on a hot path. A gap counts anywhere."""
    verdicts: dict[int, tuple[Status, str]] = {}
    for function, twin in state.twins(module):
        if twin.partial:
            continue
        ops = editing.ops_among(editing.blocks_of(function.body), cucatch.ACCESS_OPS)
        for info in sorted(map(checks.info_of, ops), key=_weight, reverse=True):
            verdicts.setdefault(info.site, (info.status, info.reason or gaps.NO_CHECK))
        for site, *_ in twin.proof.by_site if twin.proof else ():
            if verdicts[site][0] is not Status.UNCHECKED:
                verdicts[site] = (Status.LAUNCH, _PROVABLE)
    return verdicts


def _weight(info: cucatch.Check) -> tuple[bool, int]:
    return not info.cold or info.status is Status.UNCHECKED, _DEARNESS[info.status]


def _reachable_gaps(module: ModuleOp, sites: list[Site]) -> dict[str, list[str]]:
    """The reasons of the unchecked accesses that each function can reach, by its original's name.

    A call is left out: it is counted if it turns out to reach code without checks. Nothing
    counts one that base analysis never saw, so that stays in.
    """
    homes: dict[str, set[str]] = {}
    for site in sites:
        if site.is_gap and (site.is_access or site.reason == gaps.LATE_CALL):
            homes.setdefault(site.reason, set()).add(site.function)
    if not homes:
        return {}
    twins = [(function, twin) for function, twin in state.twins(module) if not twin.partial]
    originals = {function.signature.data.name: twin.original for function, twin in twins}
    graph = CallGraph(function for function, _ in twins)
    found: dict[str, list[str]] = {}
    for reason, names in homes.items():
        callers = graph.leading_to(twin for twin, name in originals.items() if name in names)
        for name in names.union(originals[caller] for caller in callers):
            found.setdefault(name, []).append(reason)
    return found


def _kernels(module: ModuleOp, sites: list[Site]) -> tuple[Kernel, ...]:
    unchecked = _reachable_gaps(module, sites)
    twins = {
        (twin.original, twin.partial): (f.signature.data.name, twin)
        for f, twin in state.twins(module)
    }
    copies: dict[str, list[ptx.FuncOp]] = {}
    for function, twin in state.twins(module):
        copies.setdefault(twin.original, []).append(function)
    header = state.header_of(module)
    texts = (op.text.data for op in module.ops if isinstance(op, ptx.DirectiveOp))
    stated = signatures.comments_in("\n".join(texts), header.source)
    kernels = []
    for function in state.functions(module):
        signature = function.signature.data
        if not signature.kernel or function.body.first_block is None or state.twin_of(function):
            continue
        name, twin = twins.get((signature.name, False), (None, state.Twin(signature.name)))
        partial, _ = twins.get((signature.name, True), (None, None))
        reason = "" if name else gaps.NO_ROOM
        pointers = demands(copies.get(signature.name, ()), twin.pointers, header)
        careful = None if pointers is None else f"{name}_careful"
        described = (_parameters(signature), pointers or twin.pointers, _proof(twin.proof))
        needs = (twin.needs_shadow, twin.uses_heap)
        reached = tuple(unchecked.get(signature.name, ()))
        declared = signatures.fitting(stated, signature.name, [p.size for p in described[0]])
        kernel = Kernel(
            signature.name, name, partial, *described, *needs, reason, reached, declared
        )
        kernel = replace(kernel, grid=signature.grid, block=signature.block, scope=signature.scope)
        kernels.append(replace(kernel, careful=careful, fixed=twin.fixed))
    unbounded = with_unbounded_stack(module, (kernel.twin or kernel.name for kernel in kernels))
    return tuple(replace(k, unbounded_stack=(k.twin or k.name) in unbounded) for k in kernels)


def _parameters(signature: ptx.Signature) -> tuple[Parameter, ...]:
    def type_of(param: ptx.Declaration) -> str:
        words = [word[1:] for word in param.prefix.split()]
        return next((w for w in words if w[:1] in "usbf" and w[1:].isdigit()), "b8")

    placed = zip(signature.params, signature.offsets, strict=False)
    return tuple(Parameter(p.name, offset, p.size or 0, type_of(p)) for p, offset in placed)


def _proof(proof: state.LaunchProof | None) -> Proof | None:
    if proof is None:
        return None
    steps = tuple((step[0], step[1], step[2]) for step in proof.steps)
    by_site = tuple((entry[0], entry[1:]) for entry in proof.by_site)
    return Proof(steps, proof.conditions, by_site, proof.complete)
