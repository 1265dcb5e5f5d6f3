"""Times builds with nvcc and with `cucatch nvcc`, from one small kernel to Thrust's algorithms.

Then runs a Thrust, CUB and cuBLAS program: plain, under `cucatch run` and under compute-sanitizer.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import find_toolkit
from cucatch.integrations.nvcc.wheels import library_folders

SOURCE = Path(__file__).resolve().parent / "benchmarks" / "thrust_cub.cu"
LIBRARIES = SOURCE.with_name("compiled")
SMALL = """
__global__ void fill(int *values) { values[threadIdx.x] = 1; }
int main() { fill<<<1, 1>>>(nullptr); }
"""
UNROLLED = """
__global__ void tile(const float *a, const float *b, float *c, int n) {
    float sum[16][16] = {};
    for (int k = 0; k < n; k++)
        _Pragma("unroll") for (int i = 0; i < 256; i++)
            sum[i / 16][i % 16] += a[k * n + i / 16] * b[k * n + i % 16];
    _Pragma("unroll") for (int i = 0; i < 256; i++) c[threadIdx.x + i * n] = sum[i / 16][i % 16];
}
"""
CUCATCH = [sys.executable, "-m", "cucatch"]


def cublas_options() -> list[str]:
    """nvcc's options for cuBLAS, which is in the toolkit or else in NVIDIA's wheels."""
    toolkit = find_toolkit().parent
    if (toolkit / "include/cublas_v2.h").exists() and any(toolkit.glob("lib64/libcublas.so")):
        return ["-lcublas", f"-Xlinker=-rpath={toolkit / 'lib64'}"]
    for site in sys.path:
        for library in Path(site).glob("nvidia/*/lib/libcublas.so.*"):
            return [
                f"-Xcompiler=-idirafter{library.parent.parent / 'include'}",
                f"-L{library.parent}",
                f"-l:{library.name}",
                f"-Xlinker=-rpath={library.parent}",
            ]
    raise CucatchError("cuBLAS is neither in the CUDA toolkit nor installed as a wheel")


def timed(command: list[str], **environment: str) -> tuple[float, subprocess.CompletedProcess[str]]:
    start = time.perf_counter()
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=os.environ | environment
    )
    return time.perf_counter() - start, done


def build_seconds(command: list[str], **environment: str) -> float:
    """CPU time, which other programs disturb less. nvcc runs one stage at a time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    _, done = timed(command, **environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise CucatchError(f"{' '.join(command)} failed:\n{done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def plain_nvcc() -> list[str]:
    toolkit = find_toolkit()
    return [str(toolkit / "nvcc"), *(f"-L{folder}" for folder in library_folders(toolkit))]


def time_builds(folder: Path, architecture: str, repeats: int) -> None:
    small, unrolled = folder / "small.cu", folder / "unrolled.cu"
    small.write_text(SMALL)
    unrolled.write_text(UNROLLED)
    builds = {
        "small, -cubin": (["-cubin", str(small)], repeats),
        "small, -c": (["-c", str(small)], repeats),
        "small program": ([str(small)], repeats),
        "unrolled, -c": (["-c", str(unrolled)], repeats),
        "CUB's sort, -c": (["-c", str(LIBRARIES / "cub_radix_sort.cu")], min(repeats, 2)),
        "Thrust, -c": (["-c", str(LIBRARIES / "thrust_algorithms.cu")], min(repeats, 2)),
    }
    # An installed package has its bytecode.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    build_seconds([*CUCATCH, "nvcc", "--version"], **bytecode)
    target = f"-gencode=arch={architecture.replace('sm_', 'compute_')},code={architecture}"
    print(f"{'build, CPU seconds':20}{'nvcc':>9}{'cucatch nvcc':>14}{'ratio':>9}")
    for name, (options, count) in builds.items():
        line = ["-O2", target, *options, "-o", str(folder / "built")]
        compilers = (plain_nvcc(), [*CUCATCH, "nvcc"])
        pairs = [[build_seconds([*c, *line], **bytecode) for c in compilers] for _ in range(count)]
        theirs, ours = map(min, zip(*pairs, strict=True))
        print(f"{name:20}{theirs:9.2f}{ours:14.2f}{ours / theirs:8.2f}x")


def build_program(program: Path, architecture: str) -> None:
    options = ["-O2", "-lineinfo", f"-arch={architecture}", *cublas_options()]
    build_seconds([*plain_nvcc(), *options, str(SOURCE), "-o", str(program)])


def time_runs(program: Path, sizes: list[str], cache: str) -> bool:
    checked = [*CUCATCH, "run", "--", str(program)]
    commands = {"plain": [str(program)], "cucatch run, cold": checked, "cucatch run": checked}
    if sanitizer := shutil.which("compute-sanitizer"):
        commands["compute-sanitizer"] = [sanitizer, "--error-exitcode", "1", str(program)]
    # This builds the shim, and the bytecode that an installed cucatch would have.
    warm = {"CUCATCH_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    timed([*CUCATCH, "run", "--allow-unchecked", "--", "true"], **warm)
    timed([sys.executable, "-c", "import cucatch.run.compiling.single_kernel"], **warm)
    print(f"{'run':20}{'ms a round':>11}{'ratio':>9}{'whole program, s':>18}")
    rounds: dict[str, float] = {}
    for name, command in commands.items():
        seconds, done = timed([*command, *sizes], CUCATCH_CACHE_DIR=cache)
        result = re.search(r"milliseconds a round: (\S+)", done.stderr)
        if done.returncode or not result:
            print(f"{name} failed with status {done.returncode}:\n{done.stdout}{done.stderr}")
            if name != "compute-sanitizer":  # which refuses some machines
                return False
            continue
        rounds[name] = float(result[1])
        print(f"{name:20}{rounds[name]:11.2f}{rounds[name] / rounds['plain']:8.2f}x{seconds:18.2f}")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("build", "run"), help="the build needs no GPU")
    parser.add_argument("--dir", type=Path, help="keep the program here, for a later --only run")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--repeats", type=int, default=5, help="of each small build")
    parser.add_argument("--elements", default="4000037")
    parser.add_argument("--rounds", default="10")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.dir or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        program = folder / "thrust_cub"
        if arguments.only != "run":
            time_builds(Path(temporary), arguments.arch, arguments.repeats)
        if not program.exists() and (arguments.dir or arguments.only != "build"):
            build_program(program, arguments.arch)
        if arguments.only == "build":
            return 0
        sizes = [arguments.elements, arguments.rounds]
        return 0 if time_runs(program, sizes, str(Path(temporary, "cache"))) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CucatchError as error:
        sys.exit(str(error))
