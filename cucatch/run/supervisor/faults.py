"""The report of a device that has died: which launch did it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cucatch.runtime.details import Stack
from cucatch.runtime.report_text import Writer, kernel_title
from cucatch.toolchain.demangle import demangle


@dataclass(frozen=True)
class FaultLaunch:
    """A launch that was running when the device died. In JSON it also has a demangled `kernel`."""

    error: str
    mangled_kernel: str | None  # None for a graph, unless it has just one
    in_graph: bool
    host_stack: Stack

    def document(self) -> dict[str, Any]:
        return {
            **vars(self),
            "kernel": self.mangled_kernel and demangle(self.mangled_kernel),
            "host_stack": [frame._asdict() for frame in self.host_stack],
        }

    def title(self) -> str:
        if self.mangled_kernel is None:
            return "a graph"
        return (
            f"kernel {kernel_title(demangle(self.mangled_kernel))}" + " of a graph" * self.in_graph
        )


def render_fault(launches: Sequence[FaultLaunch], *, colour: bool = False) -> str:
    return "\n".join(fault_lines(launches, Writer(colour)))


def fault_lines(launches: Sequence[FaultLaunch], writer: Writer) -> Iterator[str]:
    first, *others = launches
    where = f"one of {len(launches)} launches that were running" if others else first.title()
    yield writer.heading("device-fault", f"{first.error}, in {where}")
    for launch in launches:
        if others:
            yield writer.row("running", launch.title())
        yield from writer.host_stack("launched", launch.host_stack)
