"""The output of `cuobjdump -ptx`: under a banner each, a module for each file and architecture."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cucatch import ptx_heads
from cucatch.errors import InputError

_MEMBER = r"member [^\n]*:"
_NOTICE = r"cuobjdump \w+ *:[^\n]*"
_END = r"[ \t\r]*$"
_BANNER = rf"Fatbin (?P<kind>\w+) code:{_END}\n=+"
_DUMP = re.compile(rf"\s*+(?:(?:{_MEMBER}|{_NOTICE}){_END}\s*+)*+{_BANNER}{_END}", re.MULTILINE)
_BOUNDARY = re.compile(rf"^(?:(?P<member>{_MEMBER})|{_NOTICE}|{_BANNER}){_END}", re.MULTILINE)
_FIELD = re.compile(r"^(\w+) = (.*)", re.MULTILINE)


class Section(NamedTuple):
    start: int  # in the dump, of its banner
    end: int
    line: int  # at which `ptx` starts
    ptx: str
    origin: tuple[object, ...]  # the same for each architecture of one source file
    architecture: int
    suffix: str  # "a" is for this architecture alone, and "f" for its family
    relocatable: bool

    def runs_on(self, architecture: int) -> bool:
        if self.suffix == "a":
            return architecture == self.architecture
        same_family = architecture // 10 == self.architecture // 10
        return architecture >= self.architecture and (same_family or not self.suffix)


def section_of(ptx: str) -> Section:
    """One relocatable module that stands alone."""
    architecture, suffix, _ = ptx_heads.target_in(ptx)
    return Section(0, len(ptx), 1, ptx, (), architecture, suffix, relocatable=True)


def is_dump(text: str) -> bool:
    return _DUMP.match(text) is not None


def choose(text: str, name: str, architecture: int | None = None) -> list[Section]:
    """Of each source file, the newest PTX that runs on `architecture`, as the driver would pick.

    Without one it is the oldest, which runs on the most GPUs.
    """
    sections = list(_sections(text, name))
    if not sections:
        message = "cuobjdump found no PTX: build with `-arch=sm_NN` or `code=compute_NN`"
        raise InputError(message, name)
    usable = [s for s in sections if architecture is None or s.runs_on(architecture)]
    if not usable:
        targets = ", ".join(dict.fromkeys(f"sm_{s.architecture}{s.suffix}" for s in sections))
        raise InputError(f"it has no PTX that runs on sm_{architecture}, only for {targets}", name)
    targets_of = defaultdict(list)
    for section in usable:
        targets_of[section.origin].append((section.architecture, section.suffix))
    best = min if architecture is None else max
    return [s for s in usable if (s.architecture, s.suffix) == best(targets_of[s.origin])]


def for_architecture(text: str, name: str, architecture: int | None) -> str:
    """The dump with blank lines in place of all that `choose` leaves out."""
    pieces, end = [], 0
    for section in choose(text, name, architecture):
        pieces += ["\n" * text.count("\n", end, section.start), text[section.start : section.end]]
        end = section.end
    return "".join(pieces)


def _sections(text: str, name: str) -> Iterator[Section]:
    boundaries = list(_BOUNDARY.finditer(text))
    ends = [boundary.start() for boundary in boundaries[1:]] + [len(text)]
    member, line, counted = "", 1, 0
    for boundary, end in zip(boundaries, ends, strict=True):
        member = boundary["member"] or member
        if boundary["kind"] != "ptx":
            continue
        first = ptx_heads.VERSION_LINE.search(text, boundary.end(), end)
        target = ptx_heads.TARGET_LINE.search(text, boundary.end(), end)
        start = (first or boundary).start()
        line += text.count("\n", counted, start)
        counted = start
        if first is None or target is None:
            raise InputError("this section has no .version and .target: is it cut?", name, line)
        fields, ptx = dict(_FIELD.findall(text, boundary.end(), start)), text[start:end]
        # The source file is named only where there is line info.
        origin = (member, fields.get("identifier"), frozenset(ptx_heads.parameter_counts(ptx)))
        relocatable = "--compile-only" in fields.get("ptxasOptions", "").split()
        architecture, suffix, _ = ptx_heads.read_target(target[1])
        yield Section(boundary.start(), end, line, ptx, origin, architecture, suffix, relocatable)
