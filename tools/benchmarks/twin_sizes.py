"""Assembles each kernel of a module, and its twin as `cucatch run` would, and measures both."""

from __future__ import annotations

import re
import resource
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import find_toolkit
from cucatch.frontends.ptx.slicing import Program
from cucatch.lowering.registers import limit_twin
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.settings import Settings

HERE = Path(__file__).resolve().parent
ARCHITECTURE = "-arch=sm_90"
_INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(?!NOP)[@A-Z]", re.MULTILINE)


class Cost(NamedTuple):
    instructions: int  # with the routines that it calls, and without padding
    spilled: int  # bytes of spill stores in the kernel itself
    seconds: float  # ptxas's CPU time
    registers: int


class Pair(NamedTuple):
    original: Cost
    twin: Cost


def ptx_of(source: str, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "module.ptx")
        _run(find_toolkit() / "nvcc", ARCHITECTURE, "-ptx", *options, HERE / source, "-o", ptx)
        return ptx.read_text("utf-8")


def pairs(ptx: str, *, proofs: bool, careful: bool = False, repeats: int = 1) -> Iterator[Pair]:
    """With `proofs`, a kernel's partial twin stands for it, if it has one."""
    program = Program([ptx], "benchmark.ptx")
    for name in re.findall(r"\.entry (\w+)", ptx):
        single = SingleKernel(program, name, Settings())
        twin = single.twin(partial=proofs and single.kernel.partial is not None, careful=careful)
        original = cost_of(program.slice(name).modules[0], repeats)
        capped = limit_twin(twin.listing, twin.name, original.registers).text
        yield Pair(original, cost_of(capped, repeats))


def cost_of(ptx: str, repeats: int = 1) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx, "utf-8")
        times = []
        for _ in range(repeats):
            before = _children_seconds()
            log = _run(find_toolkit() / "ptxas", ARCHITECTURE, "-v", source, "-o", cubin).stderr
            times.append(_children_seconds() - before)
        code = _run("nvdisasm", "--print-code", "--no-dataflow", cubin).stdout
    spilled = int(re.findall(r"entry function.*?(\d+) bytes spill stores", log, re.DOTALL)[0])
    registers = max(map(int, re.findall(r"Used (\d+) registers", log)))
    return Cost(len(_INSTRUCTION.findall(code)), spilled, min(times), registers)


def total(costs: Sequence[Cost]) -> Cost:
    instructions, spilled, seconds, registers = zip(*costs, strict=True)
    return Cost(sum(instructions), sum(spilled), sum(seconds), max(registers))


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        raise CucatchError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise CucatchError(f"{Path(command[0]).name} failed:\n{done.stderr}")
    return done
