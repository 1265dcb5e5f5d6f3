"""Runs the cases of one file through `cucatch.Sanitizer`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from harness.memory import SETTINGS, Memory, Outcome, finish
from harness.processes import describe

from cucatch import CucatchError, Sanitizer
from cucatch.frontends.cuda import compile_source
from detection_cases.cases import CASES
from detection_cases.script import BUILDS, KERNELS, Allocate, Free, Script
from detection_cases.verdicts import Verdict, Verdicts, judge

NEEDS_HOPPER = ("copies.cu", "matrices.cu")


@functools.cache
def compile_cases(file: str, build: str) -> str:
    path = KERNELS / file
    architecture = 90 if file in NEEDS_HOPPER else None
    options = (f"-I{KERNELS}", *BUILDS[build])
    return compile_source(path.read_text("utf-8"), str(path), options, architecture=architecture)


def run_cases(names: Sequence[str], build: str, backend: str, settings: str) -> Verdicts:
    ptx = compile_cases(CASES[names[0]].file, build)
    verdicts = {}
    with Sanitizer(backend=backend, **SETTINGS[settings]) as sanitizer:
        plain, checked = sanitizer.load(code=ptx, checked=False), sanitizer.load(code=ptx)
        for name in names:
            case = CASES[name]
            try:
                expected = perform(case.script(bug=False), Memory(sanitizer, tagged=False), plain)
                clean = perform(case.script(bug=False), Memory(sanitizer), checked)
                with_bug = perform(case.script(bug=True), Memory(sanitizer), checked)
            except Exception as error:
                verdicts[name] = Verdict(error=describe(error))
                with contextlib.suppress(CucatchError):
                    sanitizer.violations()  # or they would count against the next case
                continue
            same_output = clean.outputs == expected.outputs
            verdicts[name] = judge(case, with_bug.violations, clean.violations, same_output)
    return verdicts


def perform(script: Script, memory: Memory, module: Any) -> Outcome:
    for step in script.steps:
        if isinstance(step, Allocate):
            memory.allocate(step.buffer)
            memory.upload(step.buffer)
        elif isinstance(step, Free):
            memory.free(step.pointer)
        else:
            memory.run(module.get_function(step.kernel), step.launch)
    return finish(memory)
