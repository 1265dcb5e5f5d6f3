"""The PTX behind code that was compiled during a run, this one or an earlier.

The shim records each step of a build: what a compiler, assembler or linker was given, and what it
gave. This follows those steps back. It may run a compiler again, so it belongs in a worker process.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from cucatch import gaps
from cucatch.errors import CucatchError
from cucatch.ptx_heads import looks_like_ptx
from cucatch.textio import verbatim
from cucatch.toolchain import elf, fatbin, images, records, replays
from cucatch.toolchain.build_options import assembler_options
from cucatch.toolchain.build_sources import with_sources
from cucatch.toolchain.code import Code, NoPtxError
from cucatch.toolchain.cubin import Cubin, is_cubin
from cucatch.toolchain.line_transfer import with_lines_of
from cucatch.toolchain.records import BUILD_RECORD, LABEL_RECORD, OPTIMISED_RECORD, Record
from cucatch.toolchain.records import builds_folder as builds_folder

_ARCHIVE, _MEMBER_HEADER, _MEMBER_SIZE = b"!<arch>\n", 60, slice(48, 58)
_LTO_IR = (b"\xed\x43\x4e\x7f", b"BC\xc0\xde")
_ASSEMBLERS = ("ptxas", records.NVRTC)
_HAS_LINES = re.compile(r"^[ \t]*\.loc\s", re.MULTILINE)
_DEFINED = re.compile(r"^\.visible\s+\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)", re.MULTILINE)
_MOST_STEPS = 8  # a link may give back the very cubin that it was given


def recorded(folder: Path, image: bytes) -> Code | None:
    """The code behind a cubin or PTX. None if nothing is known of it. May raise `NoPtxError`."""
    return _History(folder, lines=False).behind(image)


def recorded_with_lines(folder: Path, image: bytes) -> Code | None:
    """The same instructions as `recorded` gives, with line info wherever that can be had.

    This compiles the source again, so it is only for a kernel that has something to report.
    """
    return _History(folder, lines=True).behind(image)


@dataclass(frozen=True)
class _History:
    folder: Path
    lines: bool
    steps: int = 0

    def behind(self, image: bytes) -> Code | None:
        build = records.read(self.folder, BUILD_RECORD, image)
        if build is None or self.steps > _MOST_STEPS:
            return None
        label = self._label(image)
        if is_cubin(image):
            cubin = Cubin(image + b"\0")  # CuPy drops the last byte, as if it ended a string
            code = replace(self, steps=self.steps + 1)._behind_cubin(cubin, build, label)
        else:
            code = self._compiled(_text(image), build, label)
        return code and replace(
            code,
            name=label.text("name") or code.name,
            notes=label.text("notes") or code.notes,
            no_end_pointers=code.no_end_pointers or bool(label.text("no-end-pointers")),
        )

    def _label(self, image: bytes) -> Record:
        return records.read(self.folder, LABEL_RECORD, image) or Record()

    def _behind_cubin(self, cubin: Cubin, build: Record, label: Record) -> Code | None:
        tool, options = build.text("tool"), assembler_options(build, cubin)
        if tool not in _ASSEMBLERS:
            code = self._linked(cubin, build, options)
        elif len(texts := list(filter(_is_ptx, build.values("input")))) != 1:
            return None
        elif tool == records.NVRTC:
            code = replace(self._compiled(_text(texts[0]), build, label), options=options)
        else:
            code = replace(self._given(texts[0]), options=options, assembler=build.text("path"))
        if code is None:
            return None
        linked = code.linked or cubin.elf.header.e_type == "ET_REL"
        return replace(
            code, target=cubin.target, linked=linked, release=cubin.release, cubin=cubin.data
        )

    def _given(self, ptx: bytes, name: str = "") -> Code:
        return self.behind(ptx) or Code((_text(ptx),), name)

    def _compiled(self, ptx: str, build: Record, label: Record) -> Code:
        # Numba's kernel may have lines while its device functions have none.
        if self.lines and (build.text("tool") == records.NVVM or not _HAS_LINES.search(ptx)):
            with contextlib.suppress(CucatchError):
                ptx = with_lines_of(ptx, _text(replays.compiled_with_lines(build, lto=False)))
        ptx, sources = with_sources(ptx, [(build, label)])
        stem = PurePosixPath(build.text("name")).stem
        return Code((ptx,), stem and f"{stem}.ptx", sources=sources)

    def _linked(self, cubin: Cubin, build: Record, options: tuple[str, ...]) -> Code | None:
        inputs = build.values("input")
        optimises = not {"-lto", "--lto", "-dlto", "--dlto", "--link-time-opt"}.isdisjoint(
            build.texts("option")
        )
        optimised = [index for index, data in enumerate(inputs) if optimises and _has_lto(data)]
        if optimised and build.text("tool") != records.NVJITLINK:
            return None
        codes, libraries = [], []
        if optimised:
            codes.append(replace(self._optimised(cubin, build, optimised), options=options))
        for index, (data, name) in enumerate(zip(inputs, build.texts("input-name"), strict=False)):
            if index not in optimised:
                found = self._behind_input(cubin, data, name, options)
                codes += found
                if not found and data.startswith(_ARCHIVE):
                    libraries.append(data)
        if not codes:
            return None
        return replace(
            images.joined(codes),
            linked=len(optimised) < len(inputs),
            assembler=next((code.assembler for code in codes if code.assembler), ""),
            notes="".join(code.notes for code in codes),
            sources={file: text for code in codes for file, text in code.sources.items()},
            libraries=tuple(libraries),
        )

    def _behind_input(
        self, output: Cubin, data: bytes, name: str, options: tuple[str, ...]
    ) -> list[Code]:
        """Nothing for one without PTX: calls into that then lead to no known function."""
        if _is_ptx(data):
            return [replace(self._given(data, PurePosixPath(name).name), options=options)]
        architecture = int(re.sub(r"\D", "", output.target))
        codes = []
        for image in [data] if is_cubin(data) else _fatbins(data):
            with contextlib.suppress(NoPtxError):
                code = images.code_behind(
                    image,
                    ptx_version=0,
                    binary_version=architecture,
                    recorded=self.behind,
                    objects=() if is_cubin(image) else (image,),
                )
                codes.append(code)
        if not data.startswith(_ARCHIVE):
            return codes
        taken = {symbol.name for symbol in output.symbols if symbol.section}
        return [c for c in codes if taken.intersection(_DEFINED.findall("\n".join(c.modules)))]

    def _optimised(self, cubin: Cubin, build: Record, indices: Sequence[int]) -> Code:
        kinds, every = build.texts("input-type"), build.values("input")
        inputs = [(int(kinds[index]), every[index]) for index in indices]
        if known := records.read(self.folder, OPTIMISED_RECORD, cubin.data):
            ptx = known.text("ptx")
        else:
            try:
                ptx = _text(replays.linked_ptx(build, inputs))
            except CucatchError as error:
                raise NoPtxError(gaps.LINK_GAVE_NO_PTX.format(error)) from None
            records.write(self.folder, OPTIMISED_RECORD, cubin.data, [("ptx", ptx)])
        builds = [records.read(self.folder, BUILD_RECORD, data) for _, data in inputs]
        if self.lines:
            with contextlib.suppress(CucatchError):
                again = [
                    (kind, _lto_with_lines(source) or data)
                    for (kind, data), source in zip(inputs, builds, strict=True)
                ]
                ptx = with_lines_of(ptx, _text(replays.linked_ptx(build, again, "-lineinfo")))
        programs = [
            (b, self._label(data)) for b, (_, data) in zip(builds, inputs, strict=True) if b
        ]
        ptx, sources = with_sources(ptx, programs)
        return Code((ptx,), sources=sources)


def _lto_with_lines(build: Record | None) -> bytes:
    with contextlib.suppress(CucatchError):
        return replays.compiled_with_lines(build, lto=True) if build else b""
    return b""


def _text(ptx: bytes) -> str:
    return verbatim(ptx.partition(b"\0")[0])


def _is_ptx(data: bytes) -> bool:
    """By its content: CuPy gives the driver cubins and calls them PTX."""
    return looks_like_ptx(verbatim(data.partition(b"\0")[0])) and not data.startswith(_ARCHIVE)


def _has_lto(data: bytes) -> bool:
    entries = (entry for one in _fatbins(data) for entry in fatbin.read_entries(one))
    return data.startswith(_LTO_IR) or any(entry.kind == fatbin.Kind.LTO_IR for entry in entries)


def _fatbins(data: bytes) -> Iterator[bytes]:
    if data.startswith(fatbin.MAGIC):
        yield data
    for member in _members(data) if data.startswith(_ARCHIVE) else [data]:
        if member.startswith(elf.MAGIC) and not is_cubin(member):
            yield from fatbin.fatbins_in_object(member)


def _members(archive: bytes) -> Iterator[bytes]:
    at = len(_ARCHIVE)
    while (size := archive[at : at + _MEMBER_HEADER][_MEMBER_SIZE].strip()).isdigit():
        at += _MEMBER_HEADER
        yield archive[at : at + int(size)]
        at += int(size) + int(size) % 2
