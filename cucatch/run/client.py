"""What Python code inside a checked program calls. Outside `cucatch run` it all does nothing."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from ctypes import c_bool, c_char_p, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

RUN_VARIABLE = "CUCATCH_RUN_DIR"

USER_POOL = 0  # blocks that the program declares itself; its bad releases are reported
# What reports call the blocks of two pools, for which they have advice.
TORCH_POOL = "PyTorch tensor"
CUPY_POOL = "CuPy array"

at_start: dict[str, str] = {}  # in a program with hooks, the environment that it started with


class PoolFunctions(NamedTuple):
    """Addresses of C functions that any thread may call. They never take the GIL."""

    declare: int  # void (uint32_t pool, uint64_t address, uint64_t size, uint64_t extent)
    declare_private: int  # likewise for a pool that may serve graphs, and then (bool is_rounded)
    release: int  # void (uint32_t pool, uint64_t address)
    mark_segment: int  # void (uint64_t address, uint64_t size)


def active() -> bool:
    """Whether this process runs under `cucatch run`, with the shim loaded."""
    return _shim() is not None


def run_directory() -> Path | None:
    """A private directory that all the run's processes share, and that goes when the run ends."""
    directory = (at_start or os.environ).get(RUN_VARIABLE)
    return Path(directory) if directory else None


def register_pool(name: str) -> int:
    """The number of a framework's pool, whose blocks reports call `name`."""
    shim = _shim()
    return int(shim.cucatch_pool(name.encode())) if shim else USER_POOL


def declare_allocation(address: int, size: int, extent: int = 0, pool: int = USER_POOL) -> None:
    """Bound accesses to a block of a pool by `size`. Up to `extent` bytes, the rest is red zone."""
    if shim := _shim():
        declare = shim.cucatch_pool_declare if pool == USER_POOL else shim.cucatch_python_declare
        declare(pool, address, size, extent)


def release_allocation(address: int, pool: int = USER_POOL) -> bool:
    """Free a declared block. Kernels that are already queued still see it live.

    For a framework's pool, an address that was never declared is ignored, and the result says
    whether a stream other than the default one may still be using the block.
    """
    shim = _shim()
    if shim is None:
        return False
    release = shim.cucatch_pool_release if pool == USER_POOL else shim.cucatch_python_release
    return bool(release(pool, address))


def forget_allocation(address: int, pool: int) -> None:
    """Free a block whose next user may not declare it. Its addresses are valid again at once."""
    if shim := _shim():
        shim.cucatch_python_forget(pool, address)


def pool_functions() -> PoolFunctions | None:
    """The calls of a pool, for an allocator written in C or C++."""
    shim = _shim()
    if shim is None:
        return None
    names = ("declare", "declare_private", "release", "segment")
    functions = (getattr(shim, f"cucatch_pool_{name}") for name in names)
    return PoolFunctions(*(ctypes.cast(function, c_void_p).value or 0 for function in functions))


def graphs_follow_addresses() -> None:
    """From now on, a graph may go on with a new allocation in the very place of its old one."""
    if shim := _shim():
        shim.cucatch_graphs_follow_addresses()


@contextlib.contextmanager
def graphs_that_follow_blocks() -> Iterator[None]:
    """A graph that this thread instantiates may go on with any block in an old one's place."""
    follow = getattr(_shim(), "cucatch_graphs_follow_blocks", lambda _: None)
    follow(True)
    try:
        yield
    finally:
        follow(False)


def checkpoint() -> list[str]:
    """Wait for the devices, and return the reports made since the last checkpoint.

    They are this process's and its children's, less the suppressed ones. A bug that was reported
    before a checkpoint is reported again if it happens after it.
    """
    shim = _shim()
    if shim is None:
        return []
    shim.cucatch_settle()
    return [report for report in _ask("CHECKPOINT", "").split("\0") if report]


def warn(message: str) -> None:
    """Print a warning, once for the whole run, where the reports go."""
    _ask("WARNING", message)


def progress(message: str) -> None:
    """Print a line that says what is taking long."""
    _ask("PROGRESS", message)


def _ask(kind: str, text: str) -> str:
    """This needs no shim, so it also serves compiler wrappers and the children of a fork."""
    directory = run_directory()
    if directory is None:
        return ""
    from cucatch.run import protocol

    with contextlib.suppress(OSError):  # the run is over, and this process has outlived it
        answer = protocol.ask(directory, protocol.Message[kind], text.encode(errors="replace"))
        return answer.decode(errors="replace")
    return ""


@functools.cache
def _shim() -> ctypes.CDLL | None:
    if run_directory() is None:
        return None
    shim = ctypes.CDLL(None)
    if not hasattr(shim, "cucatch_pool"):
        return None
    for function, result, arguments in (
        (shim.cucatch_pool, c_uint32, (c_char_p,)),
        (shim.cucatch_pool_declare, None, (c_uint32, c_uint64, c_uint64, c_uint64)),
        (shim.cucatch_pool_release, None, (c_uint32, c_uint64)),
        (shim.cucatch_pool_segment, None, (c_uint64, c_uint64)),
        (shim.cucatch_settle, None, ()),
    ):
        function.restype, function.argtypes = result, arguments
    # These keep the GIL: a framework calls them for each block, perhaps from many threads.
    for name, answer, numbers in (
        ("declare", None, 3),
        ("release", c_bool, 1),
        ("forget", None, 1),
    ):
        symbol = f"cucatch_python_{name}"
        kind = ctypes.PYFUNCTYPE(answer, c_uint32, *[c_uint64] * numbers)
        setattr(shim, symbol, kind((symbol, shim)))
    return shim
