"""Violations, and what went unchecked, as text for people."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from cucatch.gaps import advice_for
from cucatch.runtime.details import Allocation, Details, Element, Kind, Location, Reuse, Stack
from cucatch.textio import printable
from cucatch.toolchain.demangle import without_tags

_ERROR, _BOLD, _PLACE, _FAINT = "1;31", "1", "36", "2"
_LABEL_COLUMNS = 11
_NULL_PAGE = 1 << 16
_HOST_FRAMES = 3
_MAX_KERNEL_COLUMNS = 200


def use_colour(stream: TextIO) -> bool:
    #: Turns colour off. By default, reports are in colour on a terminal.
    if os.environ.get("NO_COLOR"):
        return False
    #: Turns colour on.
    if os.environ.get("FORCE_COLOR", "0") not in ("", "0"):
        return True
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def render(violation: Details, *, colour: bool = False) -> str:
    """One report, without a final newline."""
    return "\n".join(Writer(colour).report(violation))


def render_all(violations: Sequence[Details], *, colour: bool = False) -> str:
    return "\n\n".join(render(violation, colour=colour) for violation in violations)


def summarise(violations: Sequence[Details]) -> str:
    """`3 violations: 2 out-of-bounds, 1 double-free`."""
    if not violations:
        return "no violations"
    kinds = Counter(violation.kind for violation in violations)
    listed = ", ".join(f"{number} {kind}" for kind, number in kinds.items())
    return f"{plural(len(violations), 'violation')}: {listed}"


class Gap(NamedTuple):
    """Something that went unchecked."""

    reason: str
    lines: Sequence[str] = ()  # what a summary says of it


def with_advice(gaps: Iterable[Gap]) -> Iterator[str]:
    """Gaps that call for the same advice come together, and it follows them once."""
    lines: defaultdict[str | None, list[str]] = defaultdict(list)
    for gap in gaps:
        lines[advice_for(gap.reason)] += gap.lines
    for advice, shared in lines.items():
        yield from shared
        if advice:
            yield f"    advice: {advice}"


def plural(number: int, noun: str, several: str = "") -> str:
    return f"{number:,} {noun if number == 1 else several or noun + 's'}"


def short_path(file: str) -> str:
    """A path relative to the current folder, if it lies inside it."""
    try:
        return file.removeprefix(os.getcwd() + os.sep)
    except OSError:
        return file


class Writer:
    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def report(self, violation: Details) -> Iterator[str]:
        yield self.heading(violation.kind, _title(violation))
        if violation.kernel is None:
            yield from self.host_stack("at", violation.host_stack)
        else:
            yield from self._device_frames(violation)
        if violation.thread is not None:
            yield self.row("thread", f"{violation.thread} of block {violation.block}")
        if violation.element is not None:
            yield from self._element(violation.element)
        yield self.row("address", _position(violation))
        allocation = violation.allocation
        if violation.argument is not None:
            ordinal = _ordinal(violation.argument + 1)
            yield self.row("pointer", f"argument {violation.argument} (the kernel's {ordinal})")
        if allocation is not None:
            yield from self.host_stack(_origin(allocation), allocation.allocated_at)
            yield from self.host_stack("freed", allocation.freed_at)
        if (reached := violation.reached) is not None:
            offset = violation.address - reached.base
            yield self.row("lands in", f"{_describe(reached)} (offset {offset:+})")
            yield from self.host_stack("made at", reached.allocated_at)
        if violation.kernel is not None:
            yield from self.host_stack("launched", violation.host_stack)
        if violation.reuse is not None:
            yield self.row("used in", violation.stream)
            yield from self._reuse(violation.reuse)
        if violation.count > 1:
            yield self.row("count", f"{violation.count:,} times; the first is shown")
        if violation.note:
            yield self.row("note", violation.note)
        if violation.suppression:
            yield self.row("if meant", "this line in a --suppressions file lets it go ahead:")
            yield self.row("", violation.suppression)

    def heading(self, kind: str, title: str) -> str:
        return f"{self._paint(f'{kind}:', _ERROR)} {self._paint(title, _BOLD)}"

    def _reuse(self, reuse: Reuse) -> Iterator[str]:
        user = f"kernel {kernel_title(reuse.kernel)}" if reuse.kernel else "a copy or fill"
        yield self.row("reused in", f"{reuse.stream}, by {user}")
        yield from self.host_stack("reused at", reuse.host_stack)
        yield self.row("reused as", _describe(reuse.allocation))
        if reuse.allocation.allocated_at[:1] != reuse.host_stack[:1]:
            yield from self.host_stack("made at", reuse.allocation.allocated_at)

    def _element(self, element: Element) -> Iterator[str]:
        text = f"{element.name}[{', '.join(map(str, element.indices))}]"
        if element.shape:
            text += f" of {' x '.join(map(str, element.shape))}"
        yield self.row("element", f"{text}, of type {element.type}" if element.type else text)
        for dimension in element.outside:
            index, extent = element.indices[dimension], element.shape[dimension]
            yield self.row(
                "", f"index {index} is outside dimension {dimension}, whose extent is {extent}"
            )

    def _device_frames(self, violation: Details) -> Iterator[str]:
        frames = violation.frames
        if not frames and violation.file is not None:
            frames = (Location(violation.file, violation.line or 0),)
        if not frames:
            if violation.code_offset is not None:
                yield self.row("at", f"offset {violation.code_offset:#x} of its machine code")
            return
        places = [(frame.file, frame.line) for frame in frames]
        blamed = (violation.file, violation.line)
        own = places.index(blamed) if blamed in places else 0
        yield from self._frame("at", frames[own]._replace(function=""), style=_BOLD)
        for index in reversed(range(own)):
            yield from self._frame("inside", frames[index], with_source=index == 0)
        for frame in frames[own + 1 :]:
            yield from self._frame("called by", frame)

    def host_stack(self, label: str, stack: Stack) -> Iterator[str]:
        for index, frame in enumerate(stack[:_HOST_FRAMES]):
            if index == 0:
                yield from self._frame(label, frame)
            else:
                yield self.row("", "from " + describe_place(frame), _FAINT)

    def _frame(
        self, label: str, frame: Location, *, with_source: bool = True, style: str = ""
    ) -> Iterator[str]:
        yield self.place(label, frame)
        if frame.source and with_source:
            yield self.row("", "| " + frame.source.expandtabs(1), style)

    def place(self, label: str, frame: Location) -> str:
        return self.row(label, describe_place(frame), _PLACE)

    def row(self, label: str, text: str, style: str = "") -> str:
        return f"  {self._paint(label.ljust(_LABEL_COLUMNS), _FAINT)}{self._paint(text, style)}"

    def _paint(self, text: str, style: str) -> str:
        """Every piece of text passes through here, so none reaches a terminal unescaped."""
        text = printable(text)
        return f"\x1b[{style}m{text}\x1b[0m" if self._colour and style and text.strip() else text


def _title(violation: Details) -> str:
    what = violation.action
    if what != "free" and not violation.size:
        what = "use of a pointer"
    elif what != "free":
        what = (
            f"{'atomic update' if what == 'atomic' else what} of {plural(violation.size, 'byte')}"
        )
        if violation.space not in ("", "generic"):
            what += f" in {'constant' if violation.space == 'const' else violation.space} memory"
    elif violation.kind is Kind.DOUBLE_FREE:
        what = "second free of the same memory"
    else:
        what = "free of a pointer that no matching allocation returned"
    if violation.kernel is None:
        return f"{what}, by the host"
    return f"{what}, by kernel {kernel_title(violation.kernel)}"


def kernel_title(kernel: str) -> str:
    title = without_tags(kernel)
    return title[:_MAX_KERNEL_COLUMNS] + "..." * (len(title) > _MAX_KERNEL_COLUMNS)


def describe_place(frame: Location) -> str:
    place = short_path(frame.file) + (f":{frame.line}" if frame.line else "")
    return f"{place} in {frame.function}" if frame.function else place


def _position(violation: Details) -> str:
    address, allocation = f"{violation.address:#x}", violation.allocation
    if violation.kind is Kind.MISALIGNED:
        address += " is not aligned for this access, and"
    if allocation is None:
        if violation.element is not None and violation.element.outside:
            return address  # the index is at fault, wherever it leads
        if violation.address < _NULL_PAGE:
            plus = f" plus {violation.address:,}" if violation.address else ""
            return f"{address} is a null pointer{plus}"
        return f"{address} is in no known allocation"
    what = _describe(allocation)
    if not allocation.base:
        return f"{address} belongs to {what}"
    offset = violation.address - allocation.base
    return (
        f"{address} {_relation(offset, violation.size, allocation.size)} {what} (offset {offset:+})"
    )


def _relation(offset: int, width: int, size: int | None) -> str:
    if offset < 0:
        return f"is {plural(-offset, 'byte')} before"
    if size is not None and offset >= size and (offset or width):
        return f"is {plural(offset - size, 'byte') if offset > size else 'just'} past the end of"
    if size is not None and offset + width > size:
        return f"starts an access that runs {plural(offset + width - size, 'byte')} past the end of"
    return f"is {plural(offset, 'byte')} into" if offset else "is the start of"


def _describe(allocation: Allocation) -> str:
    words = ["the"]
    if allocation.freed:
        words.append("expired" if "stack" in allocation.description else "freed")
    if allocation.size is not None:
        words.append(f"{allocation.size}-byte")
    words.append(allocation.description)
    if allocation.name:
        words.append(f"'{allocation.name}'")
    return " ".join(words)


def _origin(allocation: Allocation) -> str:
    """PTX does not say where a stack object was declared, only where its address is taken."""
    if allocation.description.startswith("stack object"):
        return "first use"
    return "declared" if allocation.description.endswith("variable") else "allocated"


def _ordinal(number: int) -> str:
    teen = number % 100 in (11, 12, 13)
    return f"{number}{'th' if teen else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
