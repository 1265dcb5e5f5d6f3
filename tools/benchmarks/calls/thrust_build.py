"""Builds thrust_calls.cu as a user would, into one library for each call."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).with_name("thrust_calls.cu")
FOLDER_VARIABLE = "BENCHMARK_BUILDS"
NVCC = ("nvcc", "-O2", "-lineinfo", "-arch=native", "-shared", "-Xcompiler=-fPIC")


def library(name: str, folder: Path | None = None) -> Path:
    folder = folder or Path(os.getenv(FOLDER_VARIABLE) or f"{tempfile.gettempdir()}/cucatch-calls")
    path = folder / f"{name}-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:8]}.so"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.so")
        subprocess.run([*NVCC, f"-DCALL_{name.upper()}", SOURCE, "-o", unfinished], check=True)
        unfinished.replace(path)
    return path
