"""The rows of a text report as a SARIF message, whose places are links."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cucatch.run.supervisor.sarif.project import Project
from cucatch.runtime.details import Location, Stack
from cucatch.runtime.report_text import Writer, describe_place
from cucatch.textio import printable

# Braces would be placeholders, and square brackets links.
_ESCAPES = str.maketrans({"{": "{{", "}": "}}", "[": "\\[", "]": "\\]", "\\": "\\\\"})


def escaped(text: str) -> str:
    return printable(text).translate(_ESCAPES)


def location(frame: Location, project: Project) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if artifact := project.artifact(frame):
        region = {"region": {"startLine": frame.line}} if frame.line > 0 else {}
        found["physicalLocation"] = {"artifactLocation": artifact, **region}
    else:
        found["message"] = {"text": escaped(describe_place(frame))}
    if frame.function:
        found["logicalLocations"] = [{"name": printable(frame.function), "kind": "function"}]
    return found


class MessageWriter(Writer):
    """Writes one report, and keeps the places and the stacks that it comes across."""

    def __init__(self, project: Project) -> None:
        super().__init__(colour=False)
        self._project = project
        self.related: list[dict[str, Any]] = []
        self.stacks: dict[tuple[str, Stack], None] = {}  # each with its label, once

    def heading(self, kind: str, title: str) -> str:
        return f"{kind}: {escaped(title)}."  # where room is short, only this sentence is shown

    def row(self, label: str, text: str, style: str = "") -> str:
        return f"{label}: {escaped(text)}" if label else escaped(text)

    def place(self, label: str, frame: Location) -> str:
        found = location(frame, self._project)
        if "physicalLocation" not in found:
            return super().place(label, frame)
        number = len(self.related) + 1
        self.related.append({"id": number, **found, "message": {"text": label}})
        return f"{label}: [{escaped(describe_place(frame))}]({number})"

    def host_stack(self, label: str, stack: Stack) -> Iterator[str]:
        if stack:
            self.stacks[label, stack] = None
        return super().host_stack(label, stack)
