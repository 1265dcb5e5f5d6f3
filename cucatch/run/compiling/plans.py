"""A kernel's launch plan for the shim, and its description for reports."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cucatch import manifest_io
from cucatch.manifest import Kernel, Manifest
from cucatch.run import plan_format as layout
from cucatch.run.plan_format import PlanFlag, PointerFlag
from cucatch.toolchain.code import Code

_STRIDE = 1 << 13
_SEES_HOST = frozenset({"volatile", "sys", "cv"})
_SEES_OTHERS = _SEES_HOST | {"acquire", "relaxed", "cas"}
_MAY_POLL = _SEES_OTHERS | {"atom", "cg", "mmio"}


@dataclass(frozen=True)
class Description:
    """What reports need to know of one kernel."""

    manifest: Manifest | None = None
    sources: Mapping[str, str] = field(default_factory=dict)
    ptx_name: str = ""  # the file that its frames name where there is no line info

    @classmethod
    def of(cls, manifest: Manifest, code: Code, ptx_name: str) -> Description:
        frames = [frame for site in manifest.sites for frame in site.frames]
        sources = dict(code.sources)
        quoted = {frame.line for frame in frames if frame.file == ptx_name}
        if quoted and len(code.modules) == 1:
            sources[ptx_name] = only_lines(code.modules[0], quoted)
        return cls(manifest, sources, ptx_name)

    def to_bytes(self) -> bytes:
        assert self.manifest is not None
        text = json.dumps([manifest_io.embed(self.manifest), self.sources, self.ptx_name])
        return self.manifest.module.to_bytes(4, "little") + zlib.compress(text.encode(), 1)

    @staticmethod
    def module_of(data: bytes) -> int:
        """Few descriptions are ever read further."""
        return int.from_bytes(data[:4], "little")

    @classmethod
    def from_bytes(cls, data: bytes) -> Description:
        manifest, sources, ptx_name = json.loads(zlib.decompress(data[4:]))
        return cls(manifest_io.extract(manifest, ptx_name), sources, ptx_name)

    def with_lines_of(self, other: Description) -> Description:
        """`other` is of the same instructions, compiled with line info."""
        ours, theirs = self.manifest, other.manifest
        if ours is None or theirs is None or _outline(ours) != _outline(theirs):
            return self
        return replace(other, manifest=replace(theirs, module=ours.module))


def only_lines(text: str, wanted: Collection[int]) -> str:
    """The others are left empty. A module may have millions, so they are only counted."""
    parts, at, number, last = [], 0, 1, 1
    for goal in sorted(line for line in wanted if line > 0):
        while 0 < (skipped := text.count("\n", at, at + _STRIDE)) <= goal - number:
            at, number = text.rindex("\n", at, at + _STRIDE) + 1, number + skipped
        while number < goal and (end := text.find("\n", at)) >= 0:
            at, number = end + 1, number + 1
        if number == goal:
            end = text.find("\n", at)
            parts += ["\n" * (goal - last), text[at:end] if end >= 0 else text[at:]]
            last = goal
    return "".join(parts)


def _outline(manifest: Manifest) -> list[tuple[object, ...]]:
    sites = [(site.function, site.opcode) for site in manifest.sites]
    return [*sites, *((found.name, found.size) for found in manifest.objects)]


def encode_plan(
    kernel: Kernel, manifest: Manifest, digest: int, no_end_pointers: bool, may_fault: bool = True
) -> bytes:
    """`manifest` is of this kernel alone."""
    proof = kernel.proof
    steps, conditions = (proof.steps, proof.conditions) if proof else ((), ())
    sums, buffers = (kernel.fixed.sums, kernel.fixed.buffers) if kernel.fixed else ((), ())
    modifiers = _ways_of_reading(manifest)
    flags = (
        PlanFlag.HAS_PTX
        | PlanFlag.HAS_TWIN * (kernel.twin is not None)
        | PlanFlag.HAS_PARTIAL * (kernel.partial is not None)
        | PlanFlag.HAS_CAREFUL * (kernel.careful is not None)
        | PlanFlag.HAS_PROOF * (proof is not None)
        | PlanFlag.PROOF_COMPLETE * (proof is not None and proof.complete)
        | PlanFlag.NEEDS_SHADOW * kernel.needs_shadow
        | PlanFlag.USES_HEAP * kernel.uses_heap
        | PlanFlag.NO_END_POINTERS * no_end_pointers
        | PlanFlag.LISTENS * bool(modifiers & _SEES_HOST)
        | PlanFlag.ENDS * _cannot_poll(kernel, modifiers)
        | PlanFlag.CANNOT_FAULT * (not may_fault and not kernel.unchecked)
        | PlanFlag.MAY_WAIT * bool(modifiers & _SEES_OTHERS)
        | PlanFlag.READS_TENSOR_MAPS * any(site.reads_tensor_map for site in manifest.sites)
        | _fixed_flags(kernel)
    )
    header = layout.PlanHeader(
        digest=digest,
        flags=flags,
        parameters=len(kernel.parameters),
        pointers=len(kernel.pointers),
        steps=len(steps),
        terms=sum(map(len, sums)),
        conditions=len(conditions),
        parameter_bytes=max((p.offset + p.size for p in kernel.parameters), default=0),
    )
    parts = [bytes(header)]
    parts += [bytes(layout.PlanParameter(p.offset, p.size)) for p in kernel.parameters]
    for index, pointer in enumerate(kernel.pointers):
        use = PointerFlag.PASSED * pointer.passed | PointerFlag.CERTAIN * pointer.certain
        use |= PointerFlag.EXACT * pointer.exact | PointerFlag.NULLABLE * pointer.nullable
        use |= PointerFlag.IN_KEY * (index in buffers)
        parts.append(bytes(layout.PlanPointer(pointer.offset, use)))
    parts += [bytes(layout.PlanStep(a, b, step)) for step, a, b in steps]
    for terms in sums:
        parts += [bytes(layout.PlanTerm(t.factor, t.offset, t.size, t == terms[-1])) for t in terms]
    parts.append(struct.pack(f"<{len(conditions)}I", *conditions))
    return b"".join([*parts, c_string(kernel.reason or "\n".join(kernel.unchecked))])


def _ways_of_reading(manifest: Manifest) -> set[str]:
    return {
        modifier
        for site in manifest.sites
        if site.action in ("read", "atomic") and site.space in ("global", "generic")
        for modifier in site.opcode.split(".")
    }


def waits_for_nothing(kernel: Kernel, manifest: Manifest) -> bool:
    """Whether it reads nothing in a way that could serve for waiting."""
    return _cannot_poll(kernel, _ways_of_reading(manifest))


def _cannot_poll(kernel: Kernel, ways_of_reading: set[str]) -> bool:
    return not ways_of_reading & _MAY_POLL and not kernel.unchecked


def doubted_conditions(kernel: Kernel, doubts: layout.Doubts) -> frozenset[int]:
    bits = int.from_bytes(doubts, "little")
    conditions = enumerate(kernel.proof.conditions if kernel.proof else ())
    return frozenset(step for n, step in conditions if bits >> n % layout.DOUBT_BITS & 1)


def _fixed_flags(kernel: Kernel) -> int:
    if (fixed := kernel.fixed) is None:
        return 0
    proved = {site for site, _ in kernel.proof.by_site} if kernel.proof else set()
    return (
        PlanFlag.HAS_FIXED
        | PlanFlag.ALL_FIXED * (fixed.others == ())
        | PlanFlag.ALL_FIXED_OR_PROVED * (fixed.others is not None and proved >= set(fixed.others))
        | PlanFlag.FIXED_ARE_PROVED * (proved >= set(fixed.sites))
    )


def encode_refusal(reason: str) -> bytes:
    return bytes(layout.PlanHeader(flags=PlanFlag.HAS_PTX)) + c_string(reason)


def encode_without_ptx(reason: str, digest: int, variables: Sequence[str]) -> bytes:
    strings = (reason, *variables[: layout.PLAN_VARIABLES])
    return bytes(layout.PlanHeader(digest)) + b"".join(map(c_string, strings))


def c_string(text: str) -> bytes:
    return text.replace("\0", " ").encode(errors="replace") + b"\0"
