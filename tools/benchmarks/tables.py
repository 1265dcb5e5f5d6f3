"""Turns the benchmark's results into a Markdown table and a plot. It needs no GPU."""

from __future__ import annotations

from pathlib import Path
from statistics import geometric_mean
from typing import Any

RESULTS_VERSION = 1
PEER = "compute-sanitizer"

Results = dict[str, Any]


def slowdowns(results: Results, configuration: str) -> dict[str, float]:
    return {
        name: times[configuration] / times["plain"]
        for name, kernel in results["kernels"].items()
        if configuration in (times := kernel["microseconds"]) and "plain" in times
    }


def markdown(results: Results, *, registers: bool = False) -> str:
    """Slowdowns over the plain kernel; with `registers`, each followed by its register count."""
    columns = {c: slowdowns(results, c) for c in results["configurations"] if c != "plain"}

    def cell(kernel: dict[str, Any], configuration: str, value: float | None) -> str:
        text = "failed" if configuration in kernel["errors"] else _number(value)
        count = kernel["registers"].get(configuration)
        return f"{text} ({count})" if registers and count else text

    rows = [["Kernel", "plain, µs", *columns]]
    for name, kernel in results["kernels"].items():
        plain = cell(kernel, "plain", kernel["microseconds"].get("plain"))
        rows.append([name, plain, *(cell(kernel, c, columns[c].get(name)) for c in columns)])
    for title, summarise in (("**geomean**", geometric_mean), ("**worst**", max)):
        values = (summarise(column.values()) if column else None for column in columns.values())
        rows.append([title, "", *map(_number, values)])
    if any(0 < len(column) < len(results["kernels"]) for column in columns.values()):
        rows.append(["kernels measured", "", *(str(len(column)) for column in columns.values())])
    widths = [max(len(row[i]) for row in rows) for i in range(len(rows[0]))]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def notes(results: Results) -> list[str]:
    lines = list(results["notes"])
    for name, costs in results["host_microseconds"].items():
        parts = (f"{what} {cost:.1f}" for what, cost in costs.items())
        lines.append(f"Host time for a launch of {name}, µs: {', '.join(parts)}.")
    proved = [name for name, kernel in results["kernels"].items() if kernel.get("proved")]
    if "default" in results["configurations"]:
        lines.append(f"Proved at launch, so run unchanged: {', '.join(proved) or 'none'}.")
    return lines


def failures(results: Results) -> list[str]:
    return [
        f"FAILED {name}, {configuration}: {error}"
        for name, kernel in results["kernels"].items()
        for configuration, error in kernel["errors"].items()
    ]


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter, ScalarFormatter

    names = list(results["kernels"])
    figure = Figure(figsize=(8, 1.5 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    measured = {c: slowdowns(results, c) for c in results["configurations"] if c != "plain"}
    for (configuration, column), marker in zip(measured.items(), "xso^vD", strict=False):
        if column:
            label = f"{configuration}: {geometric_mean(column.values()):.2f}"
            rows = [names.index(name) for name in column]
            axes.scatter(list(column.values()), rows, s=22, marker=marker, label=label)
    axes.set_xscale("log")
    largest = max((value for column in measured.values() for value in column.values()), default=1)
    axes.set_xticks([t for t in (1, 1.5, 2, 3, 5, 10, 30, 100, 300, 1000) if t < 2 * largest])
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(alpha=0.25)
    axes.set_xlabel(f"kernel time over the plain kernel's, on {results['device']}")
    figure.legend(loc="outside upper center", ncols=3, title="geometric mean", frameon=False)
    figure.savefig(path)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"
