"""Measures how fast `cucatch instrument` is, and how its time and memory grow. It needs no GPU.

    python tools/benchmark_compile.py [--sizes 10000,30000,100000]

The input is the benchmark's CUDA kernels, repeated: as many kernels, and as one function that runs
all their bodies in turn. Each figure is for a whole process, start-up included, with a cold cache.
Python's bytecode is compiled beforehand, as it is in an installed package.
"""

from __future__ import annotations

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.preparing import HERE, compile_kernel

ENTRY = re.compile(r"\.visible \.entry (\w+)\((.*?)\)([^{]*)(\{.*\n\})", re.DOTALL)
INSTRUCTION = re.compile(r"^\s*[@a-z].*;", re.MULTILINE)
LEAST_RATE, MOST_MEGABYTES = 5000, 800


class Kernel(NamedTuple):
    parameters: str
    directives: str
    body: str


def sample_kernels() -> tuple[str, list[tuple[str, str]]]:
    """The text that starts a module, and each kernel that needs nothing from its own module."""
    kernels, header = [], ""
    for path in sorted((HERE / "kernels").glob("*.cu")):
        if not re.search(r"#include|__constant__|__noinline__|extern __shared__", path.read_text()):
            ptx = compile_kernel(path.stem, 90)[0]
            header = ptx[: ptx.index("\n", ptx.index(".address_size"))]
            # Inlined positions name labels in a debug section, which cannot be repeated.
            ptx = re.sub(r", function_name .*", "", ptx)
            kernels.append((path.stem, re.sub(r"\.loc\s+\d+", ".loc 1", ptx)))
    return f'{header}\n.file 1 "kernels.cu"\n', kernels


def repeat(samples: list[tuple[str, str]], instructions: int) -> list[Kernel]:
    """Copies, with parameters, variables and labels of their own."""
    copies: list[Kernel] = []
    for number, (name, ptx) in enumerate(itertools.cycle(samples)):
        if instructions <= 0:
            break
        renamed = re.sub(rf"\b({name}_param_|_ZZ)|(\$L__\w)", rf"\g<0>{number}_", ptx)
        copies.append(Kernel(*ENTRY.findall(renamed)[0][1:]))
        instructions -= len(INSTRUCTION.findall(copies[-1].body))
    return copies


def many_functions(kernels: list[Kernel]) -> str:
    return "".join(
        f".visible .entry kernel{number}({kernel.parameters}){kernel.directives}{kernel.body}\n"
        for number, kernel in enumerate(kernels)
    )


def one_function(kernels: list[Kernel]) -> str:
    """The bodies share parameters, the nth of each type, and each `ret` goes to the next body."""
    parameters, bodies = {}, []
    for number, kernel in enumerate(kernels):
        body = kernel.body.replace("ret;", f"bra $next{number};")
        for kind, name, position in re.findall(r"\.(\w+) (\w+_(\d+))\b", kernel.parameters):
            parameters[f"{kind}_{position}"] = f".param .{kind} {kind}_{position}"
            body = re.sub(rf"\b{name}\b", f"{kind}_{position}", body)
        bodies.append(f"{body}\n$next{number}:\n")
    return (
        f".visible .entry whole({', '.join(parameters.values())})\n{{\n{''.join(bodies)}ret;\n}}\n"
    )


def measure(ptx: str, bytecode: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input.ptx")
        source.write_text(ptx, "utf-8")
        command = [
            sys.executable,
            "-m",
            "cucatch",
            "instrument",
            str(source),
            "-o",
            f"{folder}/out.ptx",
        ]
        environment = {**os.environ, "CUCATCH_CACHE_DIR": f"{folder}/cache"}
        environment |= {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"cucatch instrument ended with status {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--sizes",
        type=lambda text: [int(size) for size in text.split(",")],
        default=[10_000, 30_000, 100_000],
        help="numbers of input instructions",
    )
    options = parser.parse_args()
    header, samples = sample_kernels()
    bytecode = tempfile.TemporaryDirectory()
    measure(header + many_functions(repeat(samples, 1)), bytecode.name)
    print("| Input | Instructions | CPU seconds | Instructions a second | Peak MB |")
    print("|---|---:|---:|---:|---:|")
    for shape, size in itertools.product((many_functions, one_function), options.sizes):
        ptx = header + shape(repeat(samples, size))
        count = len(INSTRUCTION.findall(ptx))
        seconds, megabytes = measure(ptx, bytecode.name)
        title = shape.__name__.replace("_", " ")
        figures = f"{count:,} | {seconds:.1f} | {count / seconds:,.0f} | {megabytes:.0f}"
        print(f"| {title} | {figures} |", flush=True)
    bytecode.cleanup()
    print(f"\nTargets: {LEAST_RATE:,} a second, and {MOST_MEGABYTES} MB for 100,000 instructions.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
