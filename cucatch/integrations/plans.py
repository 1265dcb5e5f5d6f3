"""Embeds launch plans in PTX, so that `cucatch run` can check a kernel from its handle alone.

They are device variables, which survive assembling, fat binaries and linking. A link that drops
what the host code does not name (nvlink's default) would drop them and the twins, so device
links need `-ignore-host-info`.
"""

from __future__ import annotations

import ctypes
import hashlib
import json
import re
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cucatch import manifest_io
from cucatch.errors import CucatchError
from cucatch.integrations import plan_format as layout
from cucatch.integrations.plan_format import PlanFlag, PointerFlag
from cucatch.manifest import Kernel, Manifest
from cucatch.runtime.gpu_stack import with_unbounded_stack

_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_ENTRY_DEFINITION = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\([^)]*\))?[^;{]*(?:\{|\.pragma)")
_BUNDLE = re.compile(rf"^\.weak \.global \.align 8 \.u64 {layout.BUNDLE_PREFIX}", re.MULTILINE)
_WORDS_PER_LINE = 8
_SEES_HOST = frozenset({"volatile", "sys", "cv"})


class Checked(Protocol):
    """What `compiler.instrument` returns, named here so that this imports without xDSL."""

    @property
    def ptx(self) -> str: ...

    @property
    def manifest(self) -> Manifest: ...


@dataclass(frozen=True)
class Description:
    """What reports need to know of one module."""

    manifest: Manifest | None = None
    sources: Mapping[str, str] = field(default_factory=dict)


def attach_plans(
    checked: Checked,
    *,
    sources: Mapping[str, str] | None = None,
    no_end_pointers: bool = False,
) -> str:
    """The checked PTX with its launch plans. PTX that has them is returned as it is.

    `sources` gives the text of files, by the name in the line info, that will be gone at run time.
    `no_end_pointers` promises that an argument at the start of one allocation never stands for the
    end of the one before it.
    """
    if has_plans(checked.ptx):
        return checked.ptx
    manifest = checked.manifest
    deep = with_unbounded_stack(checked.ptx)
    listening = _listening(manifest)
    plans = {
        k.name: encode_plan(
            k,
            PlanFlag.NO_END_POINTERS * no_end_pointers
            | PlanFlag.UNBOUNDED_STACK * (k.twin in deep)
            | PlanFlag.LISTENS * (k.name in listening),
        )
        for k in manifest.kernels
    }
    text = {
        "manifest": manifest_io.embed(manifest),
        "sources": dict(sources or {}),
    }
    return checked.ptx + _variables(manifest.module, plans, text)


def _listening(manifest: Manifest) -> set[str]:
    """The kernels that can see what the host writes while they run."""
    kernels = {kernel.name for kernel in manifest.kernels}
    functions = {
        site.function
        for site in manifest.sites
        if site.action in ("read", "atomic")
        and site.space in ("global", "generic")
        and _SEES_HOST.intersection(site.opcode.split("."))
    }
    return functions if functions <= kernels else kernels


def mark_unchecked(ptx: str, reason: str) -> str:
    """Plain PTX whose kernels the summary will count as unchecked because of `reason`."""
    names = _ENTRY_DEFINITION.findall(_COMMENT_OR_STRING.sub(" ", ptx))
    if not names or has_plans(ptx):
        return ptx
    plan = encode_plan(Kernel("", None, None, (), (), None, False, False, reason))
    module = zlib.crc32((ptx + reason).encode(errors="replace"))
    return ptx + _variables(module, dict.fromkeys(names, plan), {})


def has_plans(ptx: str) -> bool:
    return _BUNDLE.search(ptx) is not None


def encode_plan(kernel: Kernel, flags: int = 0) -> bytes:
    """`flags` are those that do not follow from `kernel`."""
    proof = kernel.proof
    steps, conditions = (proof.steps, proof.conditions) if proof else ((), ())
    flags |= (
        PlanFlag.HAS_PROOF * (proof is not None)
        | PlanFlag.PROOF_COMPLETE * (proof is not None and proof.complete)
        | PlanFlag.NEEDS_SHADOW * kernel.needs_shadow
        | PlanFlag.USES_HEAP * kernel.uses_heap
    )
    header = layout.PlanHeader(
        flags=flags,
        parameters=len(kernel.parameters),
        pointers=len(kernel.pointers),
        steps=len(steps),
        conditions=len(conditions),
        parameter_bytes=max((p.offset + p.size for p in kernel.parameters), default=0),
    )
    parts = [bytes(header)]
    parts += [bytes(layout.PlanParameter(p.offset, p.size)) for p in kernel.parameters]
    for pointer in kernel.pointers:
        use = PointerFlag.PASSED * pointer.passed | PointerFlag.CERTAIN * pointer.certain
        parts.append(bytes(layout.PlanPointer(pointer.offset, use)))
    parts += [bytes(layout.PlanStep(a, b, step)) for step, a, b in steps]
    parts.append(struct.pack(f"<{len(conditions)}I", *conditions))
    reason = kernel.reason or "\n".join(kernel.unchecked)
    for text in (kernel.twin or "", kernel.partial or "", reason):
        parts.append(text.replace("\0", " ").encode(errors="replace") + b"\0")
    return _pad(b"".join(parts))


def describe(bundle: bytes) -> Description:
    """Reads a bundle that the shim found in a running program."""
    try:
        header = layout.BundleHeader.from_buffer_copy(bundle)
        text = json.loads(zlib.decompressobj().decompress(bundle[header.text_offset :]))
        manifest = manifest_io.extract(text.get("manifest", ""), f"module {header.module:08x}")
        return Description(manifest, text.get("sources", {}))
    except (ValueError, AttributeError, zlib.error) as error:
        raise CucatchError(f"a checked module's description is damaged: {error}") from error


def _variables(module: int, plans: Mapping[str, bytes], text: Mapping[str, object]) -> str:
    offsets = {}
    end = ctypes.sizeof(layout.BundleHeader)
    for name, plan in plans.items():
        offsets[name] = end
        end += len(plan)
    body = b"".join(plans.values()) + _pad(zlib.compress(json.dumps(text).encode()))
    digest = int.from_bytes(hashlib.blake2b(body, digest_size=8).digest(), "little")
    common = (layout.PLAN_MAGIC, layout.PLAN_VERSION, module)
    bundle = bytes(layout.BundleHeader(*common, end, digest)) + body
    lines = ["", _variable(f"{layout.BUNDLE_PREFIX}{module:08x}", bundle)]
    for name, offset in offsets.items():
        locator = bytes(layout.Locator(*common, offset, digest))
        lines.append(_variable(name + layout.LOCATOR_SUFFIX, locator))
    return "\n".join(lines) + "\n"


def _variable(name: str, data: bytes) -> str:
    words = [f"{word:#x}" for (word,) in struct.iter_unpack("<Q", data)]
    rows = (words[i : i + _WORDS_PER_LINE] for i in range(0, len(words), _WORDS_PER_LINE))
    values = ",\n".join(", ".join(row) for row in rows)
    return f".weak .global .align 8 .u64 {name}[{len(words)}] = {{{values}}};"


def _pad(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)
