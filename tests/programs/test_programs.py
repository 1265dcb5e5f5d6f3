"""Whole C++ programs, built by plain `nvcc -lineinfo`, and run on a GPU with and without checks.

A program's first comments say what to do with it:

    expect: ARGUMENT=VERDICT...     a kind, `quiet`, `leak`, `fault`, or `unchecked` for a bug that
                                    the summary must own up to having missed
    launches: twins=N unchecked=M   in a quiet run, at least N ran a twin and just M had no checks;
                                    `remembered=K` and `partly_remembered=K` ask for at least K
    unchanged: ARGUMENT...          these must print what a plain run does, as a quiet one must
    options: ...                    for `cucatch run`
    build: ...                      for nvcc, where NN is this GPU; each such line is a test

The comments `<- culprit` and `<- buffer` mark the lines that a report must name.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from checked_programs import ROOT, shared_cache, this_gpu

from cucatch.runtime.report_json import from_json

PROGRAMS = sorted(Path(__file__).parent.glob("*.cu"))
CUCATCH = [sys.executable, "-m", "cucatch"]
TIME_LIMIT = ["timeout", "--kill-after=5", "60"]  # a hang then ends with what it has printed


def settings(source, name):
    return re.findall(rf"^// {name}: (.*)", source.read_text(), re.MULTILINE)


def setting(source, name):
    return shlex.split(" ".join(settings(source, name)))


def pairs(source, name):
    return dict(pair.split("=") for pair in setting(source, name))


def marked(source, mark):
    lines = enumerate(source.read_text().splitlines(), 1)
    return [(source.name, number) for number, line in lines if f"<- {mark}" in line]


def place(file, line):
    return Path(file).name, line


def run(*command, **variables):
    path = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path} | variables
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace"
    )


def build(source, options, program, gpu):
    flags = options.replace("NN", gpu).split()
    for default, replaced_by in (("-O2", "-O"), ("-lineinfo", "-G")):
        flags += [default] * (replaced_by not in options)
    if "-arch" not in options:  # as -arch=native does, without asking the driver
        flags.append(f"-gencode=arch=compute_{gpu},code=sm_{gpu}")
    built = run("nvcc", source, *flags, "-Xcompiler=-g1", "-o", program)
    assert built.returncode == 0, built.stderr


def faults_of(source, argument, done, report, plain_output):
    """Each way in which a checked run differs from what the program expects."""
    if not report.exists():
        yield "there is no report"
        return
    verdict = pairs(source, "expect")[argument]
    violations, summary = from_json(report.read_text())
    found = {str(violation.kind) for violation in violations}
    found |= {name for name in ("leak", "fault") if summary[f"{name}s"]}
    if found != {verdict} - {"quiet", "unchecked"}:
        yield f"expected {verdict}, and found {found or 'nothing'}"
    if verdict == "unchecked":
        gaps = ("launches_unchecked", "unchecked_accesses", "unchecked_sites")
        if not any(summary[gap] for gap in gaps):
            yield "nothing is counted as unchecked"
    elif (done.returncode == 0) != (verdict == "quiet"):
        yield "the status is wrong"
    if verdict == "quiet" and (wanted := pairs(source, "launches")):
        twins = summary["launches_checked"] - summary["launches_proved"]
        unchecked = summary["launches_unchecked"]
        if twins < int(wanted["twins"]) or unchecked != int(wanted["unchecked"]):
            yield f"expected {wanted}, and found {twins} twins and {unchecked} unchecked"
        for name in wanted.keys() & {"remembered", "partly_remembered"}:
            if (count := summary[f"launches_{name}"]) < int(wanted[name]):
                yield f"expected {wanted}, and found {count} {name}"
        if summary["unchecked_accesses"]:
            yield "some accesses went unchecked"
    if verdict == "quiet" or argument in setting(source, "unchanged"):
        plain = plain_output()
        if done.stdout != plain or not plain.endswith("ok\n"):
            yield f"a plain run prints:\n{plain[-3000:]}"
    culprits, buffers = marked(source, "culprit"), marked(source, "buffer")
    if culprits and not all(place(v.file, v.line) in culprits for v in violations):
        yield f"a report names none of {culprits}"
    if buffers:
        made = [v.allocation.allocated_at[0]._asdict() for v in violations]
        made += [leak["allocated_at"][0] for leak in summary["leaks"]]
        if not all(place(frame["file"], frame["line"]) in buffers for frame in made):
            yield f"an allocation is at none of {buffers}"


BUILDS = [
    pytest.param(source, options, id=source.stem + options.replace(" ", ""))
    for source in PROGRAMS
    for options in settings(source, "build") or [""]
]


@pytest.mark.gpu
@pytest.mark.parametrize(("source", "options"), BUILDS)
def test_program(source, options, tmp_path, tmp_path_factory):
    program, cache = tmp_path / "program", str(shared_cache(tmp_path_factory))
    build(source, options, program, this_gpu())

    def checked(argument, *flags, **variables):
        command = (*CUCATCH, "run", *flags, *setting(source, "options"), "--", program, argument)
        return run(*TIME_LIMIT, *command, CUCATCH_CACHE_DIR=cache, **variables)

    def failure(argument):
        report = tmp_path / f"{argument}.json"
        done = checked(argument, "--json", report)
        faults = faults_of(
            source, argument, done, report, lambda: run(*TIME_LIMIT, program, argument).stdout
        )
        if not (said := "\n".join(faults)):
            return ""
        said = f"=== {argument}: {said}\n--- status {done.returncode}\n{done.stdout[-3000:]}"
        if done.returncode in (124, 137):
            pytest.fail(f"it hung\n{said}{done.stderr[-4000:]}", pytrace=False)
        trace = checked(argument, CUCATCH_TRACE="1").stderr
        return f"{said}{done.stderr[-4000:]}--- again, with a trace\n{trace[-6000:]}\n"

    assert pairs(source, "expect")
    if failures := "".join(map(failure, pairs(source, "expect"))):
        pytest.fail(failures, pytrace=False)
