"""Measures how fast plans and twins are made, in CPU time and without ptxas. It needs no GPU.

    python tools/benchmark_compile.py [--only 'cub*,triton'] [--kernels] [--dir DIR]

Each input goes to a fresh process. That makes every twin of every kernel, each from the module's
text as `cucatch run` would, and counts the instructions of the kernel and of what it calls.
Python's bytecode is compiled beforehand, as it is in an installed package.
"""

from __future__ import annotations

import argparse
import fnmatch
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.preparing import HERE, compile_kernel

from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import find_toolkit
from cucatch.toolchain.demangle import plain_name

ENTRY = re.compile(r"\.visible \.entry (\w+)\((.*?)\)([^{]*)(\{.*\n\})", re.DOTALL)
INSTRUCTION = re.compile(r"^\s*[@a-z].*;", re.MULTILINE)
LEAST_RATE = 5000
FIRST_TWIN_RUNS = 5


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


def built_by_nvcc(name: str) -> list[str]:
    source = HERE / "compiled" / f"{name}.cu"
    options = ["-ptx", "-arch=sm_90", "-lineinfo", "-o", "-"]
    return [subprocess.check_output([find_toolkit() / "nvcc", *options, source], text=True)]


def built_by_triton() -> list[str]:
    return [compile_kernel(f"triton_{name}", 90)[0] for name in ("softmax", "matmul", "attention")]


def timed_kernels() -> list[str]:
    return [compile_kernel(path.stem, 90)[0] for path in sorted(HERE.glob("kernels/*.cu"))]


def joined(instructions: int) -> list[str]:
    header, samples = sample_kernels()
    return [header + one_function(repeat(samples, instructions))]


INPUTS: dict[str, Callable[[], list[str]]] = {
    "cub_radix_sort": partial(built_by_nvcc, "cub_radix_sort"),
    "thrust_algorithms": partial(built_by_nvcc, "thrust_algorithms"),
    "strided_arrays": partial(built_by_nvcc, "strided_arrays"),
    "triton": built_by_triton,
    "timed_kernels": timed_kernels,
    "joined_10000": partial(joined, 10_000),
    "joined_100000": partial(joined, 100_000),
}


def stored(name: str, make: Callable[[], list[str]], folder: Path) -> Path:
    path = folder / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(make()), "utf-8")
    return path


def measure(modules: Path, repeats: int) -> dict[str, Any]:
    """Each time is the least of several runs, as other work on the machine slows a core."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "OPENBLAS_NUM_THREADS": "1"}
    environment["PYTHONPYCACHEPREFIX"] = str(modules.with_name("bytecode"))
    command = [sys.executable, "-P", str(HERE / "making_twins.py"), str(modules)]
    runs = [json.loads(subprocess.check_output(command, env=environment)) for _ in range(repeats)]
    same_twins = zip(*(run["twins"] for run in runs), strict=True)
    twins = [min(same, key=itemgetter("seconds")) for same in same_twins]
    return {**min(runs, key=itemgetter("start_seconds")), "twins": twins}


def print_row(title: str, twins: list[dict[str, Any]], megabytes: str = "") -> None:
    count, seconds = (sum(twin[key] for twin in twins) for key in ("instructions", "seconds"))
    figures = f"{len(twins)} | {count:,} | {seconds:.2f} | {count / seconds:,.0f} | {megabytes}"
    print(f"| {title} | {figures} |", flush=True)


def print_first_twin(folder: Path) -> None:
    small = stored("gather", lambda: [compile_kernel("gather", 90)[0]], folder)
    result = measure(small, FIRST_TWIN_RUNS)  # the first of them compiles the bytecode
    start, twin = result["start_seconds"], result["twins"][0]["seconds"]
    print(f"A small kernel in a fresh process: {start:.3f} s to start, {twin:.3f} s for its twin\n")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="*", help=f"patterns for: {', '.join(INPUTS)}")
    parser.add_argument("--kernels", action="store_true", help="add a row for each twin")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dir", type=Path, help="keep the inputs here, for later runs")
    options = parser.parse_args()
    names = [name for wanted in options.only.split(",") for name in fnmatch.filter(INPUTS, wanted)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.dir or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        print_first_twin(folder)
        print("| Input | Twins | Instructions | CPU seconds | Instructions a second | Peak MB |")
        print("|---|---:|---:|---:|---:|---:|")
        for name in names:
            result = measure(stored(name, INPUTS[name], folder), options.repeats)
            print_row(name, result["twins"], f"{result['megabytes']:.0f}")
            for twin in result["twins"] * options.kernels:
                kernel = re.split(r"[<(]", plain_name(twin["kernel"]))[0].rpartition("::")[2]
                print_row(f"- {kernel}{', partial' * twin['partial']}", [twin])
    print(f"\nTarget: {LEAST_RATE:,} a second.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CucatchError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
