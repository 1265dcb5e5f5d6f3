"""Turns a device's `abi.Record` into a `Violation`. It knows nothing of who launched the kernel."""

from __future__ import annotations

from collections.abc import Mapping

from cucatch import abi, gaps
from cucatch.abi import Event, Origin
from cucatch.blame import blamed_frame, users_frame
from cucatch.manifest import Frame, Manifest, Site, Status
from cucatch.runtime.details import Allocation, Element, Kind, Stack
from cucatch.runtime.sources import Sources
from cucatch.runtime.violation import Violation
from cucatch.toolchain.demangle import demangle, plain_name, variable_name

HEAP_BLOCK = "device-heap block"
_KINDS = {
    Event.OUT_OF_BOUNDS: Kind.OUT_OF_BOUNDS,
    Event.DEAD: Kind.USE_AFTER_FREE,
    Event.MISALIGNED: Kind.MISALIGNED,
    Event.WILD: Kind.WILD_POINTER,
    Event.INVALID_FREE: Kind.INVALID_FREE,
    Event.DOUBLE_FREE: Kind.DOUBLE_FREE,
    Event.UNCHECKED: Kind.WILD_POINTER,
}
_UNKNOWN_SITE = Site("", "access", "", "", (), Status.CHECKED, "")


def origin_of(record: abi.Record) -> Origin:
    return Origin(record.info >> abi.ORIGIN_SHIFT)


def decode_record(
    record: abi.Record,
    manifest: Manifest,
    kernel: str,
    allocation: Allocation | None = None,
    *,
    argument: int | None = None,
    count: int = 1,
    host_stack: Stack = (),
    sources: Sources | None = None,
    manifests: Mapping[int, Manifest] | None = None,
) -> Violation:
    """Describe any record but `Event.RUNAWAY`.

    `kernel` is the original's mangled name. `allocation` is what the host knows of the memory,
    as it was at that launch: if it is `freed`, a miss becomes a use after free. Variables and
    device-heap blocks need none. Pass an `Event.UNCHECKED` record only once its address is known
    to be wild. `manifests`, by `Manifest.module`, finds a malloc or free in another module.
    """
    sources = sources or Sources()
    site = _site(manifest, record.site)
    origin = origin_of(record)
    space = site.space
    if origin is Origin.OBJECT and record.event == Event.INVALID_FREE and not record.base:
        allocation = Allocation(0, None, "thread's stack or its block's shared memory")
    elif origin in (Origin.OBJECT, Origin.BOUNDARY):
        allocation, space = _describe_object(record, manifest, sources, space)
    elif origin is Origin.HEAP:
        known = {**(manifests or {}), manifest.module: manifest}
        allocation = _describe_heap_block(record, known, sources)
    elif allocation is None and origin in (Origin.ARGUMENT, Origin.TABLE) and record.base:
        dead = bool(record.info & abi.INFO_DEAD)
        allocation = Allocation(record.base, None if dead else record.size, freed=dead)
    kind = _kind(record, allocation)
    if allocation is not None and space in ("generic", ""):
        space = "global"
    frames, own = _frames(record, manifest, sources)
    is_free = kind in (Kind.INVALID_FREE, Kind.DOUBLE_FREE)
    return Violation(
        kind=kind,
        action="free" if is_free else site.action,
        address=_without_tag(record.address, allocation),
        size=0 if is_free else record.width,
        space=space,
        kernel=demangle(kernel),
        mangled_kernel=kernel,
        file=own and own.file,
        line=own and own.line,
        thread=(record.thread[0], record.thread[1], record.thread[2]),
        block=(record.block[0], record.block[1], record.block[2]),
        frames=frames,
        argument=site.argument if argument is None else argument,
        allocation=allocation,
        host_stack=host_stack,
        count=max(count, 1),
        element=_element(record.indices, manifest),
    )


def _element(found: abi.Indices, manifest: Manifest) -> Element | None:
    if not 0 < found.array <= len(manifest.arrays) or found.rank > abi.MOST_INDICES:
        return None
    name, type_ = manifest.arrays[found.array - 1]
    return Element(name, type_, tuple(found.index[: found.rank]), tuple(found.extent[: found.rank]))


def describe_place(record: abi.Record, manifest: Manifest) -> str:
    """`file:line` of the user's code behind a record."""
    _, own = _frames(record, manifest, Sources())
    return f"{own.file}:{own.line}" if own else "an unknown line"


def explain_runaway(record: abi.Record, manifest: Manifest, kernel: str) -> str:
    return (
        f"stopped {demangle(kernel)}: thread {tuple(record.thread)} of block "
        f"{tuple(record.block)} kept failing at {describe_place(record, manifest)}, as happens "
        "when a loop's end depends on a bad load, which gives zero"
    )


def explain_unchecked(record: abi.Record, manifest: Manifest) -> str:
    """Why an `Event.UNCHECKED` access was let through, to count it by."""
    site = _site(manifest, record.site)
    if site.status is Status.UNCHECKED and site.reason:
        return site.reason
    return gaps.UNBOUNDED_POINTER


def _site(manifest: Manifest, index: int) -> Site:
    return manifest.sites[index] if index < len(manifest.sites) else _UNKNOWN_SITE


def _kind(record: abi.Record, allocation: Allocation | None) -> Kind:
    kind = _KINDS[Event(record.event)]
    if origin_of(record) in (Origin.OBJECT, Origin.BOUNDARY):
        return Kind.USE_AFTER_SCOPE if kind is Kind.USE_AFTER_FREE else kind
    if allocation and allocation.freed and kind in (Kind.OUT_OF_BOUNDS, Kind.WILD_POINTER):
        return Kind.USE_AFTER_FREE
    return kind


def _without_tag(address: int, allocation: Allocation | None) -> int:
    """A wild pointer's top byte is no tag, and helps to recognise it (-1, say)."""
    return address & abi.ADDRESS_MASK if allocation else address


def blame_rank(site: Site) -> int:
    """A report blames the last call from the user's code where that outranks the access."""
    own = users_frame(site.frames)
    # NVRTC's built-in functions have no line info, and a line of PTX has no column.
    return 0 if own is None else 1 + bool(own.column)


def _frames(record: abi.Record, manifest: Manifest, sources: Sources) -> tuple[Stack, Frame | None]:
    """Every known frame, and the one to blame. Under -G a header's function is a real call."""
    site = _site(manifest, record.site)
    caller = _site(manifest, record.caller - 1) if record.caller else site
    if blame_rank(caller) > blame_rank(site):
        return _stack(site, sources) + _stack(caller, sources), blamed_frame(caller.frames)
    return _stack(site, sources), blamed_frame(site.frames)


def _stack(site: Site, sources: Sources) -> Stack:
    """Only the outermost frame's function is known: the others were inlined into it."""
    inlined = tuple(sources.locate(frame) for frame in site.frames[:-1])
    return inlined + tuple(sources.locate(f, plain_name(site.function)) for f in site.frames[-1:])


def _describe_object(
    record: abi.Record, manifest: Manifest, sources: Sources, space: str
) -> tuple[Allocation, str]:
    index = record.info & abi.INFO_OBJECT_MASK
    dead = record.event == Event.DEAD or bool(record.info & abi.INFO_DEAD)
    base = record.base & abi.ADDRESS_MASK
    if not 0 < index < len(manifest.objects):
        noun = "stack object" if dead or space == "local" else "variable"
        size = None if dead else record.size
        return Allocation(base, size, noun, freed=dead), "local" if dead else space
    found = manifest.objects[index]
    name = variable_name(found.name)
    if found.space == "local":
        owner = f" of {plain_name(found.function)}" if found.function else ""
        noun = f"stack object{owner}"
        name = "" if name.startswith("__local_depot") else name
    elif found.space == "shared" and found.size is None:
        noun = "dynamic shared memory region"
    else:
        noun = f"{'constant' if found.space == 'const' else found.space} variable"
    declared = tuple(sources.locate(frame) for frame in found.frames)
    size = found.size if dead else record.size
    return Allocation(base, size, noun, name, dead, declared), found.space


def heap_stack(place: int, manifests: Mapping[int, Manifest], sources: Sources) -> Stack:
    """`place` is `module << 32 | site`, of an in-kernel malloc or free."""
    manifest = manifests.get(place >> 32) if place else None
    return _stack(_site(manifest, place & 0xFFFFFFFF), sources) if manifest else ()


def _describe_heap_block(
    record: abi.Record, manifests: Mapping[int, Manifest], sources: Sources
) -> Allocation:
    freed = record.event in (Event.DEAD, Event.DOUBLE_FREE) or bool(record.info & abi.INFO_DEAD)
    return Allocation(
        record.base,
        record.size,
        HEAP_BLOCK,
        freed=freed,
        allocated_at=heap_stack(record.allocated_at, manifests, sources),
        freed_at=heap_stack(record.freed_at, manifests, sources) if freed else (),
    )
