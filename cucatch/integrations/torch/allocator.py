"""Bounds each PyTorch tensor by the bytes that it asked of the caching allocator.

The allocator reports to a C++ callback, which is compiled once for each build of PyTorch.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from cucatch.errors import CucatchError
from cucatch.integrations.hooks import guarded, wrap
from cucatch.integrations.notices import first_line, show_progress, warn_once
from cucatch.run import client
from cucatch.toolchain import cache

_SOURCE = Path(__file__).with_name("tracker.cpp")


def install(cuda: ModuleType) -> None:
    # The allocator exists once CUDA has started, and queued calls run before its first use.
    cuda._lazy_call(_attach)


def _attach() -> None:
    torch = sys.modules["torch"]
    functions = client.pool_functions()
    with guarded("torch.allocator"):
        if functions is None or torch.version.hip:
            return
        if torch.cuda.get_allocator_backend() == "cudaMallocAsync":
            return  # the driver sees each tensor
        try:
            library = build_tracker(Path(torch.__path__[0]), torch.compiled_with_cxx11_abi())
            tracker = ctypes.CDLL(str(library))
        except (CucatchError, OSError) as error:
            # Turning the cache off would give exact bounds, but no `memory_stats`.
            warn_once(
                "cannot check PyTorch's tensors one by one, as the tracker for its allocator does "
                f"not build ({first_line(error)}). Overruns within a cached segment and uses after "
                "free are missed. To catch them, install a C++20 compiler or name one in CXX, or "
                "turn the cache off with PYTORCH_NO_CUDA_MEMORY_CACHING=1"
            )
            return
        track = tracker.cucatch_track_torch
        track.restype = ctypes.c_char_p
        pool = client.register_pool(client.TORCH_POOL)
        if problem := track(pool, *map(ctypes.c_void_p, functions)):
            raise CucatchError(problem.decode(errors="replace"))

        @wrap(torch._C, "_cuda_setCheckpointPoolState")
        def restore_pool(original: Any, *args: Any, **kwargs: Any) -> Any:
            tracker.cucatch_torch_restores(True)
            try:
                return original(*args, **kwargs)
            finally:
                tracker.cucatch_torch_restores(False)


def build_tracker(torch: Path, cxx11_abi: bool) -> Path:
    """The tracker for the PyTorch installed in the given folder."""
    allocator = (torch / "lib" / "libc10_cuda.so").stat()
    identity = (str(torch), allocator.st_size, allocator.st_mtime_ns, _SOURCE.read_bytes())
    folder = cache.cache_root() / "torch"
    library = folder / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.so"
    cache.build_once(library, lambda: _compile(torch, cxx11_abi, library))
    return library


def _compile(torch: Path, cxx11_abi: bool, library: Path) -> None:
    show_progress("building the tracker for PyTorch's allocator; later runs reuse it")
    draft = library.with_suffix(f".{os.getpid()}.partial")
    command = [
        #: The C++ compiler for the library that follows PyTorch's pool. The default is `c++`.
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++20", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden"),
        f"-D_GLIBCXX_USE_CXX11_ABI={cxx11_abi:d}",
        *(f"-I{folder}" for folder in (torch / "include", *_cuda_headers(torch))),
        *(str(_SOURCE), f"-L{torch / 'lib'}", "-lc10_cuda", "-lc10", "-o", str(draft)),
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        raise CucatchError(done.stderr.decode(errors="replace"))
    cache.seal_library(draft)
    draft.replace(library)


def _cuda_headers(torch: Path) -> Iterator[Path]:
    """NVIDIA's wheels come first. They may lack `crt/`, which Triton and any toolkit have."""
    packages = [torch.parent, *map(Path, sys.path)]
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    if nvcc := shutil.which("nvcc"):
        toolkits.insert(2, str(Path(nvcc).resolve().parent.parent))
    for pattern in ("nvidia/cu[0-9]*/include", "nvidia/cuda_runtime/include"):
        yield from (found for folder in packages for found in folder.glob(pattern))
    yield from (Path(toolkit, "include") for toolkit in toolkits if toolkit)
    yield from (folder / "triton/backends/nvidia/include" for folder in packages)
