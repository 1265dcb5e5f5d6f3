"""Builds the stand-in driver and the test kernels, and runs programs under `cucatch run`."""

import os
import platform
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import stand_in_driver
import stand_in_sanitizer

from cucatch.runtime.report_json import from_json
from cucatch.signatures import Declared, comment, number, pointer_to

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SECONDS = 200  # on a busy machine, the driver can take 20 s to make one context


def run_tool(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compile_c(source, output, *flags):
    run_tool("cc", "-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Werror", source, "-o", output, *flags)
    return output


def build_stand_in(folder):
    entries = (f"ENTRY({name})\n" for name in stand_in_driver.entry_points())
    version = "GLIBC_2.2.5" if platform.machine() == "x86_64" else "GLIBC_2.17"
    (folder / "entries.h").write_text(
        f'#define SYSTEM_DLSYM_VERSION "{version}"\n{"".join(entries)}'
    )
    flags = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{folder}", "-ldl")
    return compile_c(HERE / "stand_in.c", folder / "libcuda.so.1", *flags)


def build_stand_in_sanitizer(folder, driver):
    entries = (f"ENTRY({name})\n" for name in stand_in_sanitizer.entry_points())
    (folder / "sanitizer_entries.h").write_text("".join(entries))
    flags = ("-shared", "-fPIC", f"-I{folder}", driver)
    return compile_c(HERE / "stand_in_sanitizer.c", folder / "libsanitizer-public.so", *flags)


def build_kernels(folder, source=HERE / "kernels.cu"):
    """Writes kernels.ptx, and bare.cubin, which holds no PTX."""
    plain = folder / "kernels.ptx"
    run_tool("nvcc", "-arch=sm_75", "-ptx", "-lineinfo", source, "-o", plain)
    out = Declared("out", pointer_to(number("i32", "int")))
    stated = "".join(comment(kernel, [out, Declared("n")]) for kernel in ("fill", "poke"))
    plain.write_text(plain.read_text() + stated)
    run_tool("nvcc", "-arch=sm_75", "-cubin", source, "-o", folder / "bare.cubin")


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    violations: list
    summary: dict

    def __str__(self):
        return f"status {self.status}, {self.summary}\n{self.stdout[-1000:]}\n{self.stderr[-5000:]}"

    @property
    def kinds(self):
        return [str(violation.kind) for violation in self.violations]


@dataclass
class Runner:
    folder: Path
    environment: dict
    allow_unchecked: bool = True  # many programs here only allocate, copy and free

    def command(self, *arguments):
        allowed = ["--allow-unchecked"] if self.allow_unchecked else []
        return [sys.executable, "-m", "cucatch", "run", *allowed, *map(str, arguments)]

    def run(self, *command, flags=(), stdin="", **variables):
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        process = subprocess.Popen(
            self.command("--json", report, *flags, "--", *command),
            env={**self.environment, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        try:
            stdout, stderr = process.communicate(stdin, SECONDS)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            print(process.communicate()[1][-5000:])  # how far it got
            raise
        found = from_json(report.read_text()) if report.exists() else ([], {})
        return Run(process.returncode, stdout, stderr, *found)

    def python(self, code, **options):
        """`code` starts with `cu`, a connection to the driver."""
        script = self.folder / "program.py"
        script.write_text(f"import os, sys, driver_api; cu = driver_api.connect()\n{code}")
        return self.run(sys.executable, script, **options)


def make_runner(folder, cache, kernels, stand_in=None):
    def extended(variable, *paths):
        return os.pathsep.join(filter(None, [*map(str, paths), os.environ.get(variable)]))

    # Installed like a framework, so that reports look past its frames.
    installed = folder / "site-packages"
    installed.mkdir()
    (installed / "driver_api.py").symlink_to(HERE / "driver_api.py")
    environment = {
        **os.environ,
        "PYTHONPATH": extended("PYTHONPATH", installed, HERE, ROOT),
        "PYTHONSAFEPATH": "1",
        "CUCATCH_CACHE_DIR": str(cache),
        "SHIM_TEST_PTX": str(kernels / "kernels.ptx"),
        "OPENBLAS_NUM_THREADS": "1",
    }
    if stand_in:
        environment["LD_LIBRARY_PATH"] = extended("LD_LIBRARY_PATH", stand_in.parent)
    return Runner(folder, environment)
