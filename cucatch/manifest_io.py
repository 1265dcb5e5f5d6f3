"""Stores a `Manifest` as JSON, and carries it inside checked PTX as a one-line comment."""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from cucatch import signatures
from cucatch.errors import InputError
from cucatch.manifest import (
    FORMAT_VERSION,
    Array,
    Fixed,
    Frame,
    Kernel,
    KeyTerm,
    Manifest,
    MemoryObject,
    Parameter,
    Pointer,
    Proof,
    Site,
    Status,
)

MARKER = "// cucatch-manifest "
_COMMENT = re.compile(re.escape(MARKER) + r"(\d{1,9}) ([A-Za-z0-9+/=]*)")
_MAX_JSON_BYTES = 1 << 29
_DAMAGED = "its cucatch manifest is damaged; instrument the original input again"

_T = TypeVar("_T", bound=Hashable)


class _Pool(dict[_T, int], Generic[_T]):
    """Numbers values in the order that they are first asked for."""

    def __missing__(self, value: _T) -> int:
        index = self[value] = len(self)
        return index


def to_json(manifest: Manifest) -> str:
    """One line of ASCII. Sites repeat their texts and frames, so those are stored once."""
    texts: _Pool[str] = _Pool()
    stacks: _Pool[tuple[Frame, ...]] = _Pool()
    sites = [
        (
            texts[site.function],
            texts[site.action],
            texts[site.space],
            texts[site.opcode],
            stacks[site.frames],
            texts[site.status.value],
            texts[site.reason],
            site.argument,
            texts[site.coarse],
            site.instruction,
        )
        for site in manifest.sites
    ]
    objects = [(o.name, o.space, o.size, o.function, stacks[o.frames]) for o in manifest.objects]
    frames = [[(texts[f.file], f.line, f.column) for f in stack] for stack in stacks]
    document = {
        "version": FORMAT_VERSION,
        "module": manifest.module,
        "metadata": manifest.metadata,
        "kernels": [_kernel_document(kernel) for kernel in manifest.kernels],
        "sites": sites,
        "objects": objects,
        "arrays": manifest.arrays,
        "stacks": frames,
        "texts": list(texts),
    }
    return json.dumps(document, separators=(",", ":"))


def from_json(text: str | bytes, name: str = "<manifest>") -> Manifest:
    try:
        document = json.loads(text)
        _check_version(document["version"], name)
        return _read_manifest(document)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(_DAMAGED, name) from None


def embed(manifest: Manifest) -> str:
    """A PTX comment, without a newline. It is base64, so no name or path can break out of it."""
    packed = base64.b64encode(zlib.compress(to_json(manifest).encode(), 3)).decode()
    return f"{MARKER}{FORMAT_VERSION} {packed}"


def extract(ptx: str, name: str) -> Manifest | None:
    """The manifest of checked PTX, or None if the PTX is not checked."""
    start = 0 if ptx.startswith(MARKER) else ptx.find("\n" + MARKER) + 1
    if not ptx.startswith(MARKER, start):
        return None
    match = _COMMENT.match(ptx, start)
    if match is None:
        raise InputError(_DAMAGED, name)
    _check_version(int(match[1]), name)
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(match[2]), _MAX_JSON_BYTES)
    except (ValueError, zlib.error):
        raise InputError(_DAMAGED, name) from None
    return from_json(text, name)


def _check_version(version: int, name: str) -> None:
    if version == FORMAT_VERSION:
        return
    age, remedy = (
        ("a newer", "upgrade cucatch, or ") if version > FORMAT_VERSION else ("an older", "")
    )
    raise InputError(
        f"checked by {age} cucatch (format {version}; this one reads format {FORMAT_VERSION}): "
        f"{remedy}instrument the original input again",
        name,
    )


def _kernel_document(kernel: Kernel) -> dict[str, Any]:
    return {**vars(kernel), "proof": kernel.proof and vars(kernel.proof)}


def _read_manifest(document: dict[str, Any]) -> Manifest:
    texts = document["texts"]
    statuses = {status.value: status for status in Status}
    stacks = [
        tuple(Frame(texts[file], line, column) for file, line, column in stack)
        for stack in document["stacks"]
    ]
    sites = tuple(
        Site(
            texts[function],
            texts[action],
            texts[space],
            texts[opcode],
            stacks[stack],
            statuses[texts[status]],
            texts[reason],
            argument,
            texts[coarse],
            instruction,
        )
        for function, action, space, opcode, stack, status, reason, argument, coarse, instruction in (  # noqa: E501
            document["sites"]
        )
    )
    objects = tuple(
        MemoryObject(name, space, size, function, stacks[stack])
        for name, space, size, function, stack in document["objects"]
    )
    kernels = tuple(_read_kernel(kernel) for kernel in document["kernels"])
    arrays = tuple(Array(name, type_) for name, type_ in document["arrays"])
    return Manifest(document["module"], document["metadata"], kernels, sites, objects, arrays)


def _read_kernel(document: dict[str, Any]) -> Kernel:
    nested: dict[str, Any] = {
        "parameters": tuple(Parameter(*row) for row in document["parameters"]),
        "pointers": tuple(Pointer(*row) for row in document["pointers"]),
        "proof": document["proof"] and _read_proof(document["proof"]),
        "fixed": document["fixed"] and _read_fixed(*document["fixed"]),
        **{key: tuple(document[key]) for key in ("unchecked", "grid", "block")},
        "declared": signatures.from_rows(document["declared"]),
    }
    return Kernel(**{**document, **nested})


def _read_fixed(sites: Any, others: Any, sums: Any, buffers: Any) -> Fixed:
    terms = tuple(tuple(KeyTerm(*term) for term in total) for total in sums)
    return Fixed(tuple(sites), None if others is None else tuple(others), terms, tuple(buffers))


def _read_proof(document: dict[str, Any]) -> Proof:
    nested: dict[str, Any] = {
        "steps": tuple((step, a, b) for step, a, b in document["steps"]),
        "conditions": tuple(document["conditions"]),
        "by_site": tuple((site, tuple(share)) for site, share in document["by_site"]),
    }
    return Proof(**{**document, **nested})
