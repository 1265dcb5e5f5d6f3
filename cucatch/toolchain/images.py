"""Finds the PTX that a running kernel was made from, in the image that the driver was given.

PTX for another virtual architecture is another program, as `__CUDA_ARCH__` differs. So this first
works out which entry of a fat binary runs, and then takes only the PTX behind that one.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from cucatch import gaps
from cucatch.free_sums import FREE_SUM, without_fusing
from cucatch.ptx_heads import looks_like_ptx
from cucatch.textio import verbatim
from cucatch.toolchain import debug_text, elf, fatbin
from cucatch.toolchain.code import Code, NoPtxError
from cucatch.toolchain.cubin import Cubin, is_cubin
from cucatch.toolchain.fatbin import Entry, Kind
from cucatch.toolchain.ptxas_options import DEBUG, fuses_multiplies, read_options

Recorded = Callable[[bytes], Code | None]

_FIRST_WITH_FAMILIES = 100


def code_behind(
    image: bytes,
    *,
    ptx_version: int,
    binary_version: int,
    recorded: Recorded,
    objects: Sequence[bytes] = (),
    device_version: int = 0,
) -> Code:
    """Raises `NoPtxError` if there is none.

    `image` is PTX, a cubin, a fat binary or a host object. The versions are the running kernel's
    attributes and the GPU's compute capability, such as 75, 90 and 90. `recorded` knows the images
    that a compiler was seen to make. `objects` are the fat binaries that `image` was linked from.
    """
    search = _Search(ptx_version, binary_version, device_version or binary_version, recorded)
    if is_cubin(image):
        return search.recorded_or(image, lambda: search.behind_cubin(Cubin(image), objects=objects))
    if image.startswith(elf.MAGIC):
        fatbins = list(itertools.islice(fatbin.fatbins_in_object(image), 2))
        if len(fatbins) != 1:
            raise NoPtxError(gaps.HOST_OBJECT)
        image = fatbins[0]
    if image.startswith(fatbin.MAGIC):
        return search.behind_fatbin(fatbin.read_entries(image), objects)
    return search.recorded_or(image, lambda: Code((_as_ptx(image),)))


@dataclass(frozen=True)
class _Search:
    ptx_version: int
    binary_version: int
    device_version: int
    recorded: Recorded
    unpack: fatbin.Unpacker = field(default_factory=fatbin.Unpacker)

    def recorded_or(self, image: bytes, find: Callable[[], Code]) -> Code:
        try:
            known = self.recorded(image)
        except NoPtxError:  # it has the better reason, but the image may hold PTX all the same
            with contextlib.suppress(NoPtxError):
                return find()
            raise
        return known or find()

    def behind_fatbin(self, entries: list[Entry], objects: Sequence[bytes]) -> Code:
        for entry in self._usable(entries, Kind.CUBIN):
            cubin = Cubin(self.unpack(entry))
            # A linked cubin has one virtual architecture, though its parts may have several.
            if objects or cubin.virtual_architecture in (self.ptx_version, 0):
                find = functools.partial(self.behind_cubin, cubin, entry, entries, objects)
                return self.recorded_or(cubin.data, find)
        for entry in self._usable(entries, Kind.PTX):
            if entry.architecture == self.ptx_version:
                return self._from_entry(entry)
        if objects:
            return self._linked(None, objects)
        raise NoPtxError(gaps.LINK_TIME_OPTIMISED if _has_lto(entries) else gaps.NO_PTX)

    def behind_cubin(
        self,
        cubin: Cubin,
        entry: Entry | None = None,
        siblings: Sequence[Entry] = (),
        objects: Sequence[bytes] = (),
    ) -> Code:
        code = self._linked(cubin, objects) if objects else self._assembled(cubin, entry, siblings)
        name = code.name or (_name(entry) if entry else "")
        return replace(
            code, name=name, target=cubin.target, release=cubin.release, cubin=cubin.data
        )

    def _usable(self, entries: Sequence[Entry], kind: Kind) -> list[Entry]:
        """Those that this GPU can run, in the order that the driver and nvlink prefer."""

        def runs(entry: Entry) -> bool:
            if entry.suffix == "a":
                return entry.architecture == self.binary_version == self.device_version
            same_family = entry.architecture // 10 == self.binary_version // 10
            is_portable = kind == Kind.PTX and not entry.suffix
            return entry.architecture <= self.binary_version and (same_family or is_portable)

        usable = [entry for entry in entries if entry.kind == kind and runs(entry)]
        return sorted(usable, key=lambda e: (-e.architecture, ("a", "f", "").index(e.suffix)))

    def _from_entry(self, entry: Entry) -> Code:
        options, linked = read_options(entry.options), "--compile-only" in entry.options.split()
        return Code((_as_ptx(self.unpack(entry)),), _name(entry), options, linked=linked)

    def _assembled(self, cubin: Cubin, entry: Entry | None, siblings: Sequence[Entry]) -> Code:
        """The PTX beside the cubin, or else the copy inside it."""
        texts = [e for e in siblings if e.kind == Kind.PTX]
        if entry and texts:
            wanted = debug_text.virtual_target(cubin) or _virtual_target(cubin, entry)
            for text in texts:
                if f"{text.architecture}{text.suffix}" == wanted:
                    if not cubin.tools:
                        return self._from_entry(text)
                    code = self._from_entry(replace(text, options=""))
                    return replace(code, options=_noted_options(cubin), linked=cubin.is_relocatable)
        return _from_debug_text(cubin, texts[0].options if texts else None, gaps.NO_PTX)

    def _linked(self, cubin: Cubin | None, objects: Sequence[bytes]) -> Code:
        parts = [fatbin.read_entries(one) for one in objects]
        if any(map(_has_lto, parts)) and not (cubin and _is_plain_link(cubin)):
            # The objects may hold PTX too, but what runs was optimised across them.
            if cubin is None:
                raise NoPtxError(gaps.LINK_TIME_OPTIMISED)
            return _from_debug_text(cubin, None, gaps.LINK_TIME_OPTIMISED)
        codes, libraries = [], []
        for one, entries in zip(objects, parts, strict=True):
            try:
                codes.append(self._behind_object(entries))
            except NoPtxError:
                libraries.append(one)
        if not codes:
            raise NoPtxError(gaps.NO_PTX)
        return replace(joined(codes), libraries=tuple(libraries))

    def _behind_object(self, entries: list[Entry]) -> Code:
        for entry in self._usable(entries, Kind.CUBIN):
            return self.behind_cubin(Cubin(self.unpack(entry)), entry, entries)
        for entry in self._usable(entries, Kind.PTX):
            return self._from_entry(entry)
        raise NoPtxError(gaps.NO_PTX)


def _virtual_target(cubin: Cubin, entry: Entry) -> str:
    """Where the cubin does not say, the most specific target that it can have come from."""
    virtual = cubin.virtual_architecture
    if virtual == entry.architecture:
        return f"{virtual}{entry.suffix}"
    in_family = virtual >= _FIRST_WITH_FAMILIES and virtual // 10 == entry.architecture // 10
    return f"{virtual}{'f' if entry.suffix and in_family else ''}"


def _from_debug_text(cubin: Cubin, command: str | None, reason: str) -> Code:
    """`command` is what the build gave ptxas for another target. CUDA 12 records no more."""
    if not debug_text.is_in(cubin):
        raise NoPtxError(reason)
    is_noted = any(tool.name == "ptxas" for tool in cubin.tools)
    is_debug = cubin.elf.named(".debug_info") is not None
    are_known = is_noted or is_debug or command is not None
    texts = debug_text.modules_in(cubin, options_are_known=are_known)
    modules = tuple(map(_if_ptx, texts))
    if is_noted:
        options = _noted_options(cubin)
    elif command is not None:
        options = read_options(command)
    else:
        options = DEBUG if is_debug else ("-lineinfo",)
    return Code(modules, debug_text.UNKNOWN_FILE, options, linked=debug_text.is_relocatable(cubin))


def _noted_options(cubin: Cubin) -> tuple[str, ...]:
    noted = [read_options(tool.command) for tool in cubin.tools if tool.name == "ptxas"]
    if len(set(map(fuses_multiplies, noted))) > 1:
        raise NoPtxError(gaps.MIXED_ROUNDING)
    return noted[0] if noted else ()


def joined(codes: list[Code]) -> Code:
    """There is one set of options, so where it fuses, an object that did not must say so."""
    fusing = [
        c for c in codes if fuses_multiplies(c.options) and any(map(FREE_SUM.search, c.modules))
    ]
    main = max(fusing or codes, key=lambda code: sum(map(len, code.modules)))
    modules = tuple(
        text if fuses_multiplies(code.options) else without_fusing(text)
        for code in codes
        for text in code.modules
    )
    return Code(modules, main.name, main.options, linked=True)


def _has_lto(entries: Sequence[Entry]) -> bool:
    return any(entry.kind == Kind.LTO_IR for entry in entries)


def _is_plain_link(cubin: Cubin) -> bool:
    """Where it optimises all the objects as one, nvlink leaves only the note of ptxas."""
    links = [tool.command.split() for tool in cubin.tools if tool.name == "nvlink"]
    return bool(links) and not {"-lto", "-dlto"}.intersection(links[0])


def _as_ptx(data: bytes) -> str:
    return _if_ptx(verbatim(data.partition(b"\0")[0]))


def _if_ptx(text: str) -> str:
    if not looks_like_ptx(text):
        raise elf.DamagedError("module")
    return text


def _name(entry: Entry) -> str:
    stem = PurePosixPath(entry.source.strip()).stem
    return f"{stem}.ptx" if stem else ""
