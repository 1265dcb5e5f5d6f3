"""Times a Thrust, CUB and cuBLAS program: its build with nvcc and with `cucatch nvcc` on a cold
cache, and its run plain, under `cucatch run` and under compute-sanitizer.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import find_toolkit

SOURCE = Path(__file__).resolve().parent / "benchmarks" / "thrust_cub.cu"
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


def build(compiler: list[str], program: Path, architecture: str) -> float:
    options = ["-O2", f"-arch={architecture}", str(SOURCE), "-o", str(program), *cublas_options()]
    with tempfile.TemporaryDirectory() as cache:
        seconds, done = timed([*compiler, *options], CUCATCH_CACHE_DIR=cache)
    # A build that left the checks out would be fast, and mean nothing.
    if done.returncode or "unchecked" in done.stderr:
        raise CucatchError(f"building {program.name} failed:\n{done.stderr}")
    return seconds


def time_builds(plain: Path, checked: Path, architecture: str) -> None:
    # Each uses one core. Side by side, both meet the same load from other programs.
    with ThreadPoolExecutor(2 if len(os.sched_getaffinity(0)) >= 4 else 1) as pool:
        base = pool.submit(build, [str(find_toolkit() / "nvcc")], plain, architecture)
        ours = pool.submit(build, [*CUCATCH, "nvcc"], checked, architecture)
    print(f"{'build':20}{'seconds':>9}{'ratio':>9}{'bytes':>12}")
    for name, job, program in (("nvcc", base, plain), ("cucatch nvcc", ours, checked)):
        ratio = job.result() / base.result()
        print(f"{name:20}{job.result():9.1f}{ratio:8.2f}x{program.stat().st_size:12,}")


def time_runs(plain: Path, checked: Path, sizes: list[str]) -> bool:
    commands = {
        "plain": [str(plain)],
        "checked build alone": [str(checked)],
        "cucatch run": [*CUCATCH, "run", "--", str(checked)],
    }
    if sanitizer := shutil.which("compute-sanitizer"):
        commands["compute-sanitizer"] = [sanitizer, "--error-exitcode", "1", str(plain)]
    timed([*CUCATCH, "run", "--allow-unchecked", "--", "true"])  # builds the shim
    print(f"{'run':20}{'ms a round':>11}{'ratio':>9}{'whole program, s':>18}")
    rounds: dict[str, float] = {}
    for name, command in commands.items():
        seconds, done = timed([*command, *sizes])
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
    parser.add_argument("--dir", type=Path, help="keep the programs here, for a later --only run")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--elements", default="4000037")
    parser.add_argument("--rounds", default="10")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.dir or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        plain, checked = folder / "thrust_cub_plain", folder / "thrust_cub_checked"
        if arguments.only != "run" or not (plain.exists() and checked.exists()):
            time_builds(plain, checked, arguments.arch)
        if arguments.only == "build":
            return 0
        return 0 if time_runs(plain, checked, [arguments.elements, arguments.rounds]) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CucatchError as error:
        sys.exit(str(error))
