"""`cucatch run`: checks an unmodified program."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable
from typing import Any, TextIO

from cucatch import textio
from cucatch.cli import options
from cucatch.cli.main import VIOLATIONS
from cucatch.errors import CucatchError, InputError
from cucatch.integrations.variables import environment
from cucatch.run.supervisor.config import Config, KernelFilter
from cucatch.run.supervisor.findings import Findings
from cucatch.run.supervisor.main import Saver, supervise
from cucatch.run.supervisor.output import Output
from cucatch.run.supervisor.sarif.document import to_sarif
from cucatch.run.supervisor.sarif.project import Project
from cucatch.run.supervisor.suppressions import read_suppressions
from cucatch.runtime import report_json
from cucatch.settings import Settings

_EPILOG = """\
A FILTER is kne=NAME, kns=SUBSTRING or regex=PATTERN, or any of several joined by commas.
Commas inside a pattern or a template's arguments belong to it. A bare name means kne=.
Each is tried on the mangled name, the demangled one, and the plain one without parameters.
--kernel-name-exclude wins over --kernel-name. Skips and counts apply to each process.
In a FILE to be written, %p is cucatch's process id, %q{NAME} a variable or nothing, and %% is %.
An earlier report is removed before the program starts. If the log's disk fills up, reports go to
standard error.
Exit status: the program's if it fails; else --error-exitcode after a report or a device fault;
else 2 if no kernel was checked or reports were lost; else 0."""


def main(argv: list[str]) -> int:
    parser = _parser()
    flags = parser.parse_args(_with_leak_check_value(argv))
    command = flags.command[1:] if flags.command[:1] == ["--"] else flags.command
    if not command:
        parser.error("give a program to run, as in `cucatch run -- python app.py`")
    if flags.error_exitcode > 255:
        parser.error("--error-exitcode must be between 0 and 255")
    config = _config(flags)
    report, sarif = (_report_path(template) for template in (flags.json, flags.sarif))
    log = flags.log_file and _expand(flags.log_file)
    program = shutil.which(command[0])
    if program is None:  # before the old log is emptied
        raise CucatchError(f"cannot run {command[0]}: there is no such executable file")
    _check_distinct([report, sarif, log], flags.suppressions, program)
    with _open_log(log) as stream:
        save = _claim_reports(report, sarif, os.path.abspath(program))
        return supervise(command, config, Output(stream), save, environment)


def _parser() -> options.Parser:
    parser = options.Parser("run", "Check the CUDA kernels of an unmodified program.", _EPILOG)
    parser.usage = "cucatch run [FLAGS] -- COMMAND..."
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)

    add = parser.add_argument_group("what to check").add_argument
    for flag, verb in (("--kernel-name", "check only"), ("--kernel-name-exclude", "do not check")):
        add(flag, metavar="FILTER", action="append", default=[], help=f"{verb} these kernels")
    add(
        "-s",
        "--launch-skip",
        metavar="N",
        type=_count,
        default=0,
        help="leave the first N launches of those kernels unchecked",
    )
    add("-c", "--launch-count", metavar="N", type=_count, default=0, help="then check only N")
    add(
        "--machine-code",
        choices=("all", "sample", "none"),
        default=Config.machine_code,
        help="which launches without PTX to check (default: %(default)s)",
    )
    add(
        "--leak-check",
        choices=("full", "no"),
        default="no",
        help="report memory never freed, in-kernel malloc's too; alone it means full",
    )
    add("--allow-unchecked", action="store_true", help="pass even if no kernel was checked")
    add("--no-optimize", action="store_true", help="leave every check where it was inserted")
    add("--no-prove", action="store_true", help="prove and remember nothing at launch")

    add = parser.add_argument_group("reports").add_argument
    add(
        "--error-exitcode",
        metavar="N",
        type=_count,
        default=VIOLATIONS,
        help="the exit status after a report (default: %(default)s)",
    )
    add("--halt-on-error", action="store_true", help="end the program at the first report")
    add(
        "--print-limit",
        metavar="N",
        type=_count,
        default=Config.print_limit,
        help="print at most N reports; 0 is all (default: %(default)s)",
    )
    add("--log-file", metavar="FILE", help="write reports there, not to standard error")
    add("--json", metavar="FILE", help="also write the reports and the summary as JSON")
    add("--sarif", metavar="FILE", help="also write them as SARIF, for CI to show on their lines")
    add(
        "--suppressions",
        metavar="FILE",
        action="append",
        default=[],
        help="leave out the reports that it lists, and let those accesses go ahead",
    )
    return parser


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _with_leak_check_value(argv: list[str]) -> list[str]:
    """Compute Sanitizer's flag takes `full`. Ours may also stand alone, just before the command."""
    with contextlib.suppress(ValueError):
        at = argv.index("--leak-check")
        is_ours = "--" not in argv[:at] and not _parser().parse_args(argv[:at]).command
        if is_ours and argv[at + 1 : at + 2] not in (["full"], ["no"]):
            return [*argv[: at + 1], "full", *argv[at + 1 :]]
    return argv


def _config(flags: argparse.Namespace) -> Config:
    return Config(
        settings=Settings(optimize=not flags.no_optimize, prove=not flags.no_prove),
        error_exitcode=flags.error_exitcode,
        included=[KernelFilter.parse(text) for text in flags.kernel_name],
        excluded=[KernelFilter.parse(text) for text in flags.kernel_name_exclude],
        launch_skip=flags.launch_skip,
        launch_count=flags.launch_count,
        print_limit=flags.print_limit,
        machine_code=flags.machine_code,
        leak_check=flags.leak_check == "full",
        halt_on_error=flags.halt_on_error,
        allow_unchecked=flags.allow_unchecked,
        suppressions=[rule for path in flags.suppressions for rule in read_suppressions(path)],
    )


def _expand(template: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] is None:
            return str(os.getpid()) if match[0] == "%p" else "%"
        return os.environ.get(match[1], "")  # as in Compute Sanitizer

    if path := re.sub(r"%[p%]|%q\{([^}]*)\}", value, template):
        return path
    raise InputError("cannot write it: it stands for an empty name", template)


def _report_path(template: str | None) -> str | None:
    if not template:
        return None
    _check_writable(path := _expand(template))
    return path


def _check_writable(path: str) -> None:
    """Before the program runs, not after."""
    if os.path.isdir(path) or path.endswith(os.sep):
        raise InputError("cannot write it: it is a folder", path)
    try:
        with contextlib.suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(path).st_mode):  # a device or a pipe is written in place
                if not os.access(path, os.W_OK):
                    raise InputError("cannot write it: it is read-only", path)
                return
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except (FileNotFoundError, PermissionError):
        raise InputError("cannot write it: its folder is missing or read-only", path) from None
    except OSError as error:
        raise InputError(f"cannot write it: {textio.describe_error(error)}", path) from None


def _check_distinct(outputs: list[str | None], inputs: list[str], program: str) -> None:
    taken = {os.path.realpath(path) for path in inputs}
    for path in filter(None, outputs):
        is_special = os.path.exists(path) and not os.path.isfile(path)
        if os.path.realpath(path) == os.path.realpath(program):
            raise InputError("cannot write it: it is the program", path)
        if os.path.realpath(path) in taken and not is_special:
            raise InputError("cannot write it: another flag names the same file", path)
        taken.add(os.path.realpath(path))


def _claim_reports(report: str | None, sarif: str | None, program: str) -> Saver:
    write_report, write_sarif = (_claim(path) if path else None for path in (report, sarif))
    project = Project()

    def save(findings: Findings, summary: dict[str, Any]) -> None:
        try:
            if write_report:
                write_report(report_json.to_json(findings.violations, summary))
        finally:  # one full disk must not cost both
            if write_sarif:
                write_sarif(to_sarif(findings, summary, project, program))

    return save


def _claim(path: str) -> Callable[[str], None]:
    """Removes an earlier run's report, which would pass for this one's if this one were killed."""
    mode = None
    if os.path.isfile(path):
        # As with `--json /dev/stdout > FILE`. Replacing it would lose the program's output.
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError):
                if os.path.samestat(os.stat(path), os.fstat(stream.fileno())):
                    return functools.partial(print, end="", file=stream, flush=True)
        path = os.path.realpath(path)
        mode = stat.S_IMODE(os.stat(path).st_mode)
        os.unlink(path)

    def write(text: str) -> None:
        textio.write_atomically(path, text)
        if mode is not None:
            os.chmod(path, mode)

    return write


def _open_log(path: str | None) -> contextlib.AbstractContextManager[TextIO]:
    if path is None:
        return contextlib.nullcontext(sys.stderr)
    try:
        return open(path, "w", encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"cannot write it: {textio.describe_error(error)}", path) from None
