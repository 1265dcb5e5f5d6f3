"""Turns the times of the calls into a table and a list of failures. It needs no GPU."""

from collections.abc import Iterator
from statistics import geometric_mean, median
from typing import Any

PEER, PTX_ONLY = "compute-sanitizer", "--machine-code=none"
COLUMNS = {
    "repeated": ("cucatch", "repeated"),
    "new shapes": ("cucatch", "new"),
    "new shapes, PTX only": (PTX_ONLY, "new"),
    PEER: (PEER, "repeated"),
}
EXACT_TOLERANCE, INEXACT_TOLERANCE = 1e-10, 1e-3
MESSAGE_WIDTH = 300

Sides = dict[str, dict[str, Any]]  # what each side's process said of one call


def microseconds(sides: Sides, side: str, way: str) -> list[float]:
    return [sample["microseconds"] for sample in sides.get(side, {}).get(way, ())]


def slowdown(sides: Sides, side: str, way: str) -> float | None:
    times, plain = microseconds(sides, side, way), microseconds(sides, "plain", way)
    if not times or not plain:
        return None
    if way == "repeated":
        return median(times) / median(plain)
    return median(after / before for after, before in zip(times, plain, strict=False))


def _cell(sides: Sides, side: str, way: str, value: float | None) -> str:
    if value is None:
        return "-"
    waited = side != PEER and median(sample["waited"] for sample in sides[side][way]) > 0.5
    return (f"{value:.0f}" if side == "plain" else _ratio(value)) + "*" * waited


def _ratio(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


def markdown(calls: dict[str, Sides]) -> str:
    columns = {
        title: {name: slowdown(sides, *column) for name, sides in calls.items()}
        for title, column in COLUMNS.items()
        if any(column[0] in sides for sides in calls.values())
    }
    rows = [["Call", "plain, µs", *columns], ["---", *["--:"] * (1 + len(columns))]]
    for name, sides in calls.items():
        times = microseconds(sides, "plain", "repeated")
        plain = _cell(sides, "plain", "repeated", median(times) if times else None)
        rows.append([name, plain, *(_cell(sides, *COLUMNS[t], columns[t][name]) for t in columns)])
    measured = [list(filter(None, column.values())) for column in columns.values()]
    for title, summarise in (("**geomean**", geometric_mean), ("**worst**", max)):
        rows.append([title, "", *(_ratio(summarise(got)) if got else "-" for got in measured)])
    if any(len(got) < len(calls) for got in measured):
        rows.append(["calls measured", "", *(f"{len(got)} of {len(calls)}" for got in measured)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    if any(cell.endswith("*") for row in rows for cell in row[1:]):
        lines += ["", "\\* The call waits for the device, so some host time is included."]
    return "\n".join(lines)


def by_family(calls: dict[str, Sides]) -> str:
    """Each family's geometric mean, and its worst call."""
    families = {name.partition("/")[0]: name.partition("/")[0] + "/" for name in calls}
    rows = [["Family", "Calls", *COLUMNS], ["---", *["--:"] * (1 + len(COLUMNS))]]
    for family, start in {**families, "all": ""}.items():
        own = [sides for name, sides in calls.items() if name.startswith(start)]
        rows.append([family, str(len(own))])
        for column in COLUMNS.values():
            got = [ratio for sides in own if (ratio := slowdown(sides, *column))]
            is_whole = len(got) == len(own)
            rows[-1].append(
                f"{_ratio(geometric_mean(got))} ({_ratio(max(got))})" if is_whole else "-"
            )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _digests(result: dict[str, Any]) -> list[list[float]]:
    samples = (*result.get("repeated", ()), *result.get("new", ()))
    return [sample["digest"] for sample in samples if "digest" in sample]


def failures(calls: dict[str, Sides]) -> Iterator[str]:
    for name, sides in calls.items():
        for side, result in sides.items():
            if "error" in result:
                yield f"FAILED {name}, {side}: {' '.join(result['error'].split())[:MESSAGE_WIDTH]}"
        plain, checked = sides.get("plain", {}), sides.get("cucatch", {})
        tolerance = EXACT_TOLERANCE if plain.get("exact") else INEXACT_TOLERANCE
        for before, after in zip(_digests(plain), _digests(checked), strict=False):
            # Written so that a NaN fails.
            if not all(
                abs(a - b) <= tolerance * before[1] for a, b in zip(after, before, strict=True)
            ):
                yield f"FAILED {name}: its result sums to {after}, and to {before} in a plain run"
                break
