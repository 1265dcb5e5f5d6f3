"""Says which element of which argument a violation was for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cucatch import abi, signatures
from cucatch.manifest import Kernel, Manifest
from cucatch.runtime.declarations import declared_of
from cucatch.runtime.details import Element
from cucatch.runtime.sources import Sources
from cucatch.runtime.violation import Violation
from cucatch.signatures import DYNAMIC, Declared, Type


def with_element(
    violation: Violation,
    address: int,
    pointers: Sequence[int],
    kernel: Kernel,
    manifest: Manifest,
    sources: Sources,
    position: int | None = None,
) -> Violation:
    """`address` is as the device recorded it, and `pointers` are the launch's `kernel.pointers`.

    The index counts from the argument, which need not be the start of its allocation. `position`
    is the pointer's among them, if the record says.
    """
    if violation.element is not None or violation.action == "free":
        return violation
    if position is None:
        position = _position(violation, kernel, pointers)
    if position is None or position >= len(pointers):
        return violation
    pointer = kernel.pointers[position]
    declared = declared_of(kernel, _source(kernel, manifest, sources))[pointer.parameter]
    within = pointer.offset - kernel.parameters[pointer.parameter].offset
    there = (p for p in signatures.leaves(declared) if p.offset == within and p.type.target)
    leaf = next(there, Declared())
    name = leaf.name if declared.name else ""  # a member's alone would mislead
    offset = _distance(pointers[position], address)
    return replace(violation, element=_element(leaf._replace(name=name), offset))


def _position(violation: Violation, kernel: Kernel, pointers: Sequence[int]) -> int | None:
    """A struct may hold several pointers, of which the allocation tells."""
    own = [i for i, p in enumerate(kernel.pointers) if p.parameter == violation.argument]
    allocation = violation.allocation
    if len(own) > 1 and own[-1] < len(pointers) and allocation and allocation.size is not None:
        base, size = allocation.base, allocation.size
        own = [i for i in own if 0 <= (pointers[i] & abi.ADDRESS_MASK) - base <= size]
    return own[0] if len(own) == 1 else None


def _source(kernel: Kernel, manifest: Manifest, sources: Sources) -> str:
    """The text of the file that defines the kernel."""
    sites = (site for site in manifest.sites if site.function == kernel.name and site.frames)
    return "" if kernel.declared else next((sources.text(s.frames[-1].file) for s in sites), "")


def _distance(pointer: int, address: int) -> int:
    """Signed. Checked code may have taken the pointer's tag off the address."""
    half = 1 << (abi.TAG_SHIFT - 1 if pointer > abi.ADDRESS_MASK else 63)
    return (address - pointer + half) % (2 * half) - half


def _element(pointer: Declared, offset: int) -> Element | None:
    target, shape = pointer.type.target, pointer.type.shape
    if target is None or not target.size or shape is None or any(n <= 0 for n in shape[1:]):
        return None
    if _is_open_ended(target):
        return None
    indices = [offset // target.size]
    for extent in reversed(shape[1:]):
        indices[:1] = divmod(indices[0], extent)
    return Element(pointer.name, target.name, tuple(indices), () if DYNAMIC in shape else shape)


def _is_open_ended(struct: Type) -> bool:
    """What follows a struct that ends in `float data[]` is that array, not the next struct."""
    last = struct.members[-1].type if struct.members else Type()
    return last.is_array and not last.size
