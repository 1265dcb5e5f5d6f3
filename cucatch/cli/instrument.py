"""`cucatch instrument`: writes checked PTX, and says how each access is covered."""

from __future__ import annotations

import gc
import json
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cucatch import gaps, textio
from cucatch.blame import blamed_frame
from cucatch.cli import options
from cucatch.cli.main import CLEAN
from cucatch.errors import InputError
from cucatch.manifest import Frame, Manifest, Site, Status
from cucatch.runtime import loading
from cucatch.runtime.report_text import Gap, plural, short_path, with_advice
from cucatch.runtime.sources import Sources
from cucatch.toolchain.demangle import demangle

SUMMARY_VERSION = 1

_STATUS_COLUMNS = max(len(status) for status in Status) + 2


def main(argv: list[str]) -> int:
    flags = _parser().parse_args(argv)
    source = loading.read_source(flags.input)
    if source.language != "ptx" and flags.output and _is_same_file(flags.input, flags.output):
        raise InputError("the output would overwrite the source", flags.output)
    settings = replace(options.settings_from(flags), relocatable=flags.relocatable)
    with _garbage_kept():
        built = loading.build(source, settings, options.compile_options_from(flags))
    if flags.output == "-":
        sys.stdout.write(built.ptx)
    elif flags.output is not None:
        textio.write_atomically(flags.output, built.ptx)

    summary = _summarise(built.manifest)
    # Whether the input had checks, and was left as it was.
    summary["already_checked"] = source.language == "ptx" and built.original is None
    if flags.explain:
        # With --explain: each line's `file`, `line`, `source` and `accesses`, which say if they are
        # `remembered`.
        summary["lines"] = _explain(built.manifest, Sources({source.name: source.text}))
    lines = [json.dumps(summary, indent=2)] if flags.json else _as_text(source.name, summary)
    for line in lines:
        text = line if flags.json else textio.printable(line)
        print(text, file=sys.stderr if flags.output == "-" else sys.stdout)
    return CLEAN


@contextmanager
def _garbage_kept() -> Iterator[None]:
    """The process is about to end, and collecting the IR would add a quarter to its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _parser() -> options.Parser:
    parser = options.Parser(
        "instrument", "Write checked PTX, and say what is checked, proved and left unchecked."
    )
    parser.add_argument("input", metavar="IN", help="a .ptx, .cu or .mlir file")
    parser.add_argument(
        "-o", "--output", metavar="OUT.ptx", help="`-` is standard output; by default, none"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument(
        "--explain",
        action="store_true",
        help="say how each source line is covered, why, and what closes each gap",
    )
    parser.add_argument(
        "--relocatable", action="store_true", help="the module will be linked with others (-rdc)"
    )
    options.add_settings(parser)
    options.add_compile_options(parser)
    return parser


def _is_same_file(first: str, second: str) -> bool:
    return os.path.exists(second) and os.path.samefile(first, second)


def _accesses(manifest: Manifest) -> list[Site]:
    return [site for site in manifest.sites if site.is_access]


def _summarise(manifest: Manifest) -> dict[str, Any]:
    sites = _accesses(manifest)
    counts = Counter(site.status for site in sites)
    unchecked = Counter(site.reason for site in sites if site.status is Status.UNCHECKED)
    calls = Counter(site.reason for site in manifest.sites if site.is_gap and not site.is_access)
    coarse = Counter(site.coarse for site in sites if site.coarse)
    without_twin = {demangle(k.name): k.reason for k in manifest.kernels if not k.twin}
    return {
        "version": SUMMARY_VERSION,  # of this format
        # Accesses that are guarded or checked each time.
        "checked": counts[Status.GUARDED] + counts[Status.CHECKED],
        # Those that are always safe or provable at launch.
        "proved": counts[Status.SAFE] + counts[Status.LAUNCH],
        "unchecked": counts[Status.UNCHECKED],  # the rest
        "kernels": len(manifest.kernels),  # how many there are
        # The accesses of each status.
        "by_status": {status.value: counts[status] for status in Status},
        "unchecked_by_reason": dict(unchecked.most_common()),  # the unchecked accesses, by reason
        # Accesses whose bounds are wider than their own object.
        "coarse_by_reason": dict(coarse.most_common()),
        "unchecked_kernels": without_twin,  # each kernel that has no twin, with the reason
        # Calls that may reach code without checks.
        "unchecked_calls_by_reason": dict(calls.most_common()),
        # Each other kernel that can reach an unchecked access, with the reasons.
        "partly_checked_kernels": {
            demangle(k.name): list(k.unchecked) for k in manifest.kernels if k.twin and k.unchecked
        },
        # What the user can do about each reason.
        "advice": gaps.advice_by_reason([*unchecked, *calls, *coarse, *without_twin.values()]),
    }


def _explain(manifest: Manifest, sources: Sources) -> list[dict[str, Any]]:
    """Each of the user's lines, with its accesses grouped by how they are covered."""
    lines: defaultdict[tuple[str, int], Counter[tuple[object, ...]]] = defaultdict(Counter)
    fixed = {site for kernel in manifest.kernels if kernel.fixed for site in kernel.fixed.sites}
    for index, site in enumerate(manifest.sites):
        if site.is_access or site.is_gap:
            frame = blamed_frame(site.frames) or Frame("", 0, 0)
            group = (site.status.value, site.action, site.space, site.reason, site.coarse)
            lines[frame.file, frame.line][*group, index in fixed] += 1
    fields = ("status", "action", "space", "reason", "coarse", "remembered")
    return [
        {
            "file": file,
            "line": line,
            "source": sources.line(file, line),
            "accesses": [
                {**dict(zip(fields, group, strict=True)), "count": count}
                for group, count in groups.items()
            ],
        }
        for (file, line), groups in sorted(lines.items())
    ]


def _as_text(name: str, summary: dict[str, Any]) -> Iterator[str]:
    for line in summary.get("lines", ()):
        yield f"{short_path(line['file'])}:{line['line']}: {line['source']}".rstrip()
        yield from map(_access_as_text, line["accesses"])
    if summary.get("lines"):
        yield ""
    if summary["already_checked"]:
        yield f"{name} is already checked, and was left as it is"
    total = sum(summary["by_status"].values())
    yield f"{name}: {plural(total, 'access', 'accesses')} in {plural(summary['kernels'], 'kernel')}"
    for word, statuses in (
        ("checked", (Status.GUARDED, Status.CHECKED)),
        ("proved", (Status.SAFE, Status.LAUNCH)),
    ):
        parts = [f"{n:,} {status}" for status in statuses if (n := summary["by_status"][status])]
        yield f"{summary[word]:>8,} {word}" + (f" ({', '.join(parts)})" if parts else "")
    yield f"{summary['unchecked']:>8,} unchecked"
    yield from _by_reason(summary["unchecked_by_reason"])
    if calls := summary["unchecked_calls_by_reason"]:
        count = sum(calls.values())
        yield f"{count:>8,} {'call' if count == 1 else 'calls'} that may reach code without checks"
        yield from _by_reason(calls)
    if coarse := summary["coarse_by_reason"]:
        yield f"{sum(coarse.values()):>8,} of all these have bounds wider than their own object"
        yield from _by_reason(coarse)
    for kernel, reason in summary["unchecked_kernels"].items():
        yield f"kernel {kernel} will run unchecked: {reason}"
    for kernel, reasons in summary["partly_checked_kernels"].items():
        yield f"kernel {kernel} will be checked only in part: {'; '.join(reasons)}"
    if "lines" in summary and summary["advice"]:
        yield ""
        yield from with_advice(Gap(reason, [reason]) for reason in summary["advice"])


def _access_as_text(access: dict[str, Any]) -> str:
    what = plural(access["count"], f"{access['space']} {access['action']}".strip())
    why = f": {access['reason']}" if access["reason"] else ""
    coarse = f" (wide bounds: {access['coarse']})" if access["coarse"] else ""
    gains = access["remembered"] and access["status"] != Status.LAUNCH
    remembered = "; once for each launch shape under cucatch run" if gains else ""
    return f"    {access['status']:{_STATUS_COLUMNS}}{what}{why}{remembered}{coarse}"


def _by_reason(counts: dict[str, int]) -> Iterator[str]:
    for reason, count in counts.items():
        yield f"{'':9}{count:,}: {reason}"
