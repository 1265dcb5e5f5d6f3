"""The environment variables of a checked program, and its frameworks' private caches."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import shlex
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.run.client import at_start
from cucatch.toolchain import cache
from cucatch.toolchain.records import BUILDS_VARIABLE

GENERATION_VARIABLE = "CUCATCH_GENERATION"
NVCC_WRAPPER_VARIABLE = "CUCATCH_NVCC_WRAPPER"
BOOTSTRAP_FOLDER = Path(__file__).resolve().parent / "bootstrap"

# Numba's cache stays beside the source, where programs look for it. Its keys keep ours apart.
_PRIVATE_CACHES = {
    BUILDS_VARIABLE: "builds",
    "CUPY_CACHE_DIR": "cupy",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TORCH_EXTENSIONS_DIR": "extensions",
    "PYTORCH_KERNEL_CACHE_PATH": "jiterator",
}
_GENERATIONS = "frameworks"
#: Frameworks' caches are kept for {} versions of cucatch. Older ones go once they have not been
#: used for {_GRACE_SECONDS:seconds}.
_KEPT_GENERATIONS = 4
_GRACE_SECONDS = 7 * 24 * 3600  # a run may still be using an older one


def environment(environ: Mapping[str, str]) -> dict[str, str]:
    """`environ` with all that the hooks and the shim's records need."""
    root = cache.cache_root(environ)
    folder = root / _GENERATIONS / f"cucatch-{cache.make_key()[:16]}"
    name = f"{folder.name}-{_enter_generation(folder)}"
    path = [str(BOOTSTRAP_FOLDER), environ.get("PYTHONPATH")]
    return {
        **_jax_variables(environ),
        **environ,
        **{variable: str(folder / part) for variable, part in _PRIVATE_CACHES.items()},
        **_nvcc_variables(environ),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "TORCH_COMPILE_CACHE_KEY_TAG": environ.get("TORCH_COMPILE_CACHE_KEY_TAG", "") + name,
        cache.CACHE_VARIABLE: str(root),
        GENERATION_VARIABLE: name,
    }


@functools.cache
def generation() -> str:
    """Names the records that this run can see. A cubin without a record cannot be checked.

    The hooks put it in each framework's cache keys, since a program may choose its cache folder
    itself, and that may outlive ours. A process that has lost the shim records nothing, so what it
    compiles is kept apart too.
    """
    has_shim = hasattr(ctypes.CDLL(None), "cucatch_pool")
    return at_start[GENERATION_VARIABLE] + ("" if has_shim else "-unrecorded")


def _enter_generation(folder: Path) -> str:
    """Returns a token that lasts as long as the folder's records do."""
    token, chosen = folder / _PRIVATE_CACHES[BUILDS_VARIABLE] / "token", os.urandom(8).hex()
    with contextlib.suppress(OSError):
        is_new = not folder.exists()
        for part in _PRIVATE_CACHES.values():
            (folder / part).mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        if is_new:
            _remove_old_generations(folder.parent)
    with contextlib.suppress(OSError):
        token.symlink_to(chosen)  # of runs that start together, one succeeds
    with contextlib.suppress(OSError):
        return os.readlink(token)
    return chosen


def _jax_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """XLA's own allocator cuts arrays from one block. With this one, the driver sees each."""
    if "XLA_PYTHON_CLIENT_ALLOCATOR" in environ:
        return {}
    return {"XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def _remove_old_generations(parent: Path) -> None:
    by_age = sorted((folder.stat().st_mtime, folder) for folder in parent.glob("cucatch-*"))
    for last_use, folder in by_age[:-_KEPT_GENERATIONS]:
        if last_use < time.time() - _GRACE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


def _nvcc_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """CuPy's hook applies the wrapper itself: Makefiles also read NVCC."""
    from cucatch.frontends.cuda_toolkit import CHOICE_VARIABLE
    from cucatch.integrations.nvcc import wrapper_path

    try:
        wrapper = str(wrapper_path())
    except CucatchError:
        return {}  # nvcc's kernels are then counted as unchecked
    variables = {NVCC_WRAPPER_VARIABLE: wrapper, "PYTORCH_NVCC": shlex.quote(wrapper)}
    chosen = nvcc_in(environ.get("PYTORCH_NVCC", ""), environ)
    if chosen and CHOICE_VARIABLE not in environ:
        variables[CHOICE_VARIABLE] = chosen
    return variables


def nvcc_in(command: str, environ: Mapping[str, str] = os.environ) -> str | None:
    """The path of the nvcc in a command such as `ccache nvcc`."""
    words = [word for word in command.split() if os.path.basename(word) == "nvcc"]
    return shutil.which(words[0], path=environ.get("PATH")) if words else None
