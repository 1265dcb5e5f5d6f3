"""`cucatch launch`: runs one kernel, with buffers and scalars described on the command line."""

from __future__ import annotations

import argparse
import io
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cucatch import gaps, textio
from cucatch.cli import options, passing, values
from cucatch.cli.main import CLEAN, VIOLATIONS
from cucatch.cli.passing import Path
from cucatch.device import DeviceFault
from cucatch.errors import CucatchError
from cucatch.runtime import element_types, report_json, report_text
from cucatch.runtime.backends import BACKENDS
from cucatch.runtime.log import Statistics
from cucatch.runtime.report_text import Gap, plural
from cucatch.runtime.sanitizer import Sanitizer
from cucatch.runtime.violation import Violation

_EXAMPLE = "example:\n  cucatch launch k.cu scale --grid 4 --block 256 'f32[1000]=iota' 2.5 1000"
_NEGATIVE = re.compile(r"-(\.?\d|inf$|nan$)")
_PATH = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})*")


def main(argv: list[str]) -> int:
    # argparse takes -1e-3 for a flag, but nothing that starts with a space.
    flags = _parser().parse_intermixed_args([f" {a}" if _NEGATIVE.match(a) else a for a in argv])
    arguments = [values.parse_value(text.removeprefix(" ")) for text in flags.arguments]
    buffers = dict(passing.buffers_in(arguments))
    printed = [inner for path in flags.print for inner in _buffers_at(path, buffers)]
    saved = [(_one_buffer_at(path, buffers), file) for path, file in flags.save]
    settings = options.settings_from(flags)
    with (
        warnings.catch_warnings(record=True) as notices,
        Sanitizer(
            flags.backend,
            optimize=settings.optimize,
            prove=settings.prove,
            metadata=settings.metadata,
        ) as sanitizer,
    ):
        warnings.simplefilter("always", RuntimeWarning)
        try:
            pointers = _launch(sanitizer, flags, arguments)
            found = [_without_host_stacks(violation) for violation in sanitizer.violations()]
        except DeviceFault:
            if flags.json or flags.output is not None:  # or an earlier report would speak for it
                _report(flags, [], sanitizer)
            raise
        _report(flags, found, sanitizer)
        try:
            contents = {
                path: _read(sanitizer, pointers[path], buffers[path])
                for path in (*printed, *(path for path, _ in saved))
            }
        except DeviceFault:
            warnings.warn("cucatch: the buffers were lost with it", RuntimeWarning, stacklevel=1)
        else:
            _show_buffers(flags, printed, saved, contents)
    for notice in notices:
        print(textio.printable(str(notice.message)), file=sys.stderr)
    return VIOLATIONS if found else CLEAN


def _parser() -> options.Parser:
    parser = options.Parser(
        "launch", "Run one kernel with checks, and report.", f"{values.SYNTAX}\n\n{_EXAMPLE}"
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="a .cu, .ptx or .mlir file")
    add("kernel", metavar="KERNEL", help="its plain, demangled or mangled name")
    add("arguments", metavar="ARGUMENT", nargs="*", default=[], help="see below")
    add(
        "--grid",
        type=_dimensions,
        default=(1,),
        metavar="X[,Y[,Z]]",
        help="how many blocks, or clusters under __block_size__ (default: 1)",
    )
    add(
        "--block",
        type=_dimensions,
        default=(1,),
        metavar="X[,Y[,Z]]",
        help="how many threads in each (default: 1)",
    )
    add("--shared", type=int, default=0, metavar="BYTES", help="dynamic shared memory")
    add("--cooperative", action="store_true", help="for kernels that synchronise the grid")
    add("--no-check-types", action="store_true", help="pass buffers of any element type")
    add(
        "--backend",
        choices=BACKENDS,
        default="auto",
        help="where to run (default: a GPU if there is one)",
    )
    repeated: dict[str, Any] = {"action": "append", "default": []}
    shown = "show buffer argument N (from 0); N.M is a struct's member"
    add("--print", type=_path, metavar="N", help=shown, **repeated)
    add(
        "--save", type=_destination, metavar="N=FILE.npy", help="save buffer argument N", **repeated
    )
    add("--json", action="store_true", help="report as JSON")
    add("-o", "--output", metavar="FILE", help="write the report here, not to standard output")
    options.add_settings(parser)
    options.add_compile_options(parser)
    return parser


def _dimensions(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+([,x]\d+){0,2}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not one to three numbers, such as 16,16")
    return tuple(int(size) for size in re.split("[,x]", text))


def _path(text: str) -> Path:
    if not _PATH.fullmatch(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a position, such as 0 or 0.1")
    return tuple(map(int, text.split(".")))


def _dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _destination(text: str) -> tuple[Path, str]:
    position, _, file = text.partition("=")
    if not _PATH.fullmatch(position) or not file:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form 0=out.npy")
    return _path(position), file


def _buffers_at(path: Path, buffers: Iterable[Path]) -> list[Path]:
    found = [inner for inner in buffers if inner[: len(path)] == path]
    if not found:
        raise CucatchError(f"argument {_dotted(path)} is not a buffer (the first argument is 0)")
    return found


def _one_buffer_at(path: Path, buffers: Iterable[Path]) -> Path:
    found = _buffers_at(path, buffers)
    if len(found) > 1:
        choices = ", ".join(map(_dotted, found))
        raise CucatchError(f"argument {_dotted(path)} holds several buffers: save one of {choices}")
    return found[0]


def _launch(
    sanitizer: Sanitizer, flags: argparse.Namespace, arguments: list[values.Value]
) -> dict[Path, int]:
    """Returns each buffer's device pointer."""
    module = sanitizer.load(flags.file, options=options.compile_options_from(flags))
    function = module.get_function(flags.kernel)
    passer = passing.Passer(sanitizer, function.kernel, check_types=not flags.no_check_types)
    passed = passer.arguments(arguments)
    function(flags.grid, flags.block, passed, flags.shared, cooperative=flags.cooperative)
    return passer.pointers


def _without_host_stacks(violation: Violation) -> Violation:
    """The host code is this command's own, which tells the user nothing."""
    allocation = violation.allocation
    if allocation is not None and allocation.description == "allocation":
        allocation = replace(allocation, description="buffer", allocated_at=())
    return replace(violation, host_stack=(), allocation=allocation)


def _report(flags: argparse.Namespace, found: list[Violation], sanitizer: Sanitizer) -> None:
    if flags.json:
        summary = {"backend": sanitizer.backend, **vars(sanitizer.statistics)}
        summary["advice"] = gaps.advice_by_reason(gap.reason for gap in _gaps(sanitizer.statistics))
        text = report_json.to_json(found, summary)
    else:
        colour = flags.output is None and report_text.use_colour(sys.stdout)
        reports = report_text.render_all(found, colour=colour) + "\n\n" if found else ""
        text = f"{reports}cucatch: {_verdict(found, sanitizer.statistics)}\n"
    if flags.output is None:
        sys.stdout.write(text)
    else:
        textio.write_atomically(flags.output, text)


def _verdict(found: list[Violation], statistics: Statistics) -> str:
    text = report_text.summarise(found)
    if statistics.faults:
        text = f"{text}; the device then faulted" if found else statistics.faults[-1]
    elif statistics.unchecked_sites or statistics.unchecked_events:
        text += " (the launch was checked only in part)"
    else:
        text += " (the launch was proved safe)" * statistics.proved
        text += " (the kernel ran unchecked)" * statistics.unchecked
    lines = [text, *report_text.with_advice(_gaps(statistics))]
    return "\n  ".join(map(textio.printable, lines))


def _gaps(statistics: Statistics) -> Iterator[Gap]:
    if statistics.unchecked:  # nothing else leaves a loaded kernel without a twin
        yield Gap(gaps.NO_ROOM, [f"unchecked: {gaps.NO_ROOM}"])
    for reason in statistics.unchecked_sites:
        yield Gap(reason, [f"unchecked: {reason}"])
    for reason, count in statistics.unchecked_events.most_common():
        yield Gap(reason, [f"unchecked {plural(count, 'time')}: {reason}"])
    if lost := statistics.lost_reports:
        line = f"{plural(lost, 'event')} went unreported, as the log was full"
        yield Gap(gaps.LOST_REPORTS, [line])


def _read(sanitizer: Sanitizer, pointer: int, buffer: values.Buffer) -> values.Array:
    array = sanitizer.read(pointer, buffer.array.dtype, buffer.array.shape)
    return element_types.from_bfloat16(array) if buffer.number == "bf16" else array


def _show_buffers(
    flags: argparse.Namespace,
    printed: list[Path],
    saved: list[tuple[Path, str]],
    contents: dict[Path, values.Array],
) -> None:
    stream = sys.stderr if flags.json and flags.output is None else sys.stdout
    for path in printed:
        print(f"argument {_dotted(path)}: {contents[path]}", file=stream)
    for path, file in saved:
        data = io.BytesIO()
        np.save(data, contents[path])
        textio.write_atomically(file, data.getvalue())
