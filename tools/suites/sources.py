"""Where each project's tests come from, and which of them are left out."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

LIGER_VERSION = "0.8.7"  # its source release is also what runs, so it need not be installed


@dataclass(frozen=True)
class Suite:
    name: str
    folder: Path  # where pytest runs
    files: list[str]  # as pytest takes them
    options: tuple[str, ...] = ()
    left_out: str = "^$"  # matches the names of tests that must not run


def cupy(sources: Path) -> Suite:
    (distribution,) = set(importlib.metadata.packages_distributions()["cupy"])
    version = importlib.metadata.version(distribution)
    # Only its tests: its other folders would hide the installed CuPy.
    folder = _release(sources, "cupy", version, "tests/", "pyproject.toml")
    # The others need the network, several GPUs, or files that the release lacks.
    files = _files(folder, r"tests/cupyx?_tests/(?!distributed|tools|.*nccl)")
    # The tests of legacy FFT callbacks skip themselves wherever LD_PRELOAD is set.
    return Suite("cupy", folder, files, ("-m", "not slow and not multi_gpu"), "cb_ver='legacy'")


def numba(sources: Path) -> Suite:
    package = importlib.util.find_spec("numba_cuda")
    if package is None or package.origin is None:
        raise SystemExit("numba-cuda is not installed")
    files = _files(Path(package.origin).parent, r"numba/cuda/tests/(cudadrv|cudapy|doc_ex|nrt)")
    modules = [name.removesuffix(".py").replace("/", ".") for name in files]
    folder = sources / "numba"  # its tests write to the current folder
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pytest.ini").write_text("[pytest]\nconsider_namespace_packages = true\n")
    # numba-cuda 0.30 needs what NumPy 2.5 dropped, also in the processes that its tests start.
    (folder / "sitecustomize.py").write_text("import numpy\nnumpy.row_stack = numpy.vstack\n")
    # That test takes half of the device as managed memory, which can hang a GPU that is shared.
    return Suite("numba", folder, modules, ("--pyargs",), "undersubscribe")


def liger(sources: Path) -> Suite:
    folder = _release(sources, "liger_kernel", LIGER_VERSION, "src/", "test/", "pyproject.toml")
    # The others need models from the network, several GPUs, or compilers other than Triton.
    files = _files(folder, r"test/(chunked_loss|ops|transformers)/(?!.*(auto_model|cutedsl))")
    return Suite("liger", folder, files, ("-o", "log_cli=false"), "dtensor|fsdp|ddp|distributed")


SUITES = {"cupy": cupy, "numba": numba, "liger": liger}


def _files(folder: Path, pattern: str) -> list[str]:
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("test_*.py"))
    return [name for name in names if re.match(pattern, name)]


def _release(sources: Path, project: str, version: str, *parts: str) -> Path:
    """Unpacks `parts` of a source release, which is downloaded unless `sources` holds it."""
    name = f"{project}-{version}"
    archive = sources / f"{name}.tar.gz"
    if not archive.exists():
        # pip would run the release's build script, which for CuPy needs the CUDA toolkit.
        download = ["-m", "unearth", "--no-binary", "--download", sources, f"{project}=={version}"]
        if subprocess.run([sys.executable, *download], stdout=subprocess.DEVNULL).returncode:
            raise SystemExit(f"cannot download {archive.name}: put it in {sources}")
    wanted = tuple(f"{name}/{part}" for part in parts)
    with tarfile.open(archive) as release:
        members = [member for member in release if member.name.startswith(wanted)]
        release.extractall(sources, members, filter="data")
    return sources / name
