"""Hands the usual allocation and free in a CuPy `MemoryPool` to the shim's `cupy_pool.c`.

That reads CuPy's objects and needs the GIL. Where it does not fit, Python does all the work.
"""

from __future__ import annotations

import ctypes
import enum
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint64, c_void_p, py_object
from typing import Any

from cupy.cuda import device, memory, memory_hook
from cupy_backends.cuda import stream

from cucatch.integrations.hooks import wrap
from cucatch.run import client

_COMPILED = (  # in the order of `_Setup`, with their signatures
    (device, "get_device_id", b"int (int __pyx_skip_dispatch)"),
    (stream, "get_stream_ptr", b"intptr_t (int)"),
)


class _Setup(ctypes.Structure):
    _fields_ = (
        ("plain_malloc", py_object),  # MemoryPool's own
        ("general_malloc", py_object),  # ours, for every case
        ("shelf_malloc", py_object),
        ("no_room", py_object),  # what that raises rather than grow
        ("free_unheard", py_object),  # frees a shelf's block behind the back of hooks
        ("hooks", py_object),
        ("lease_name", py_object),
        ("hooks_in_use", c_bool),  # whether any thread has ever asked for its own
        ("compiled", c_void_p * len(_COMPILED)),
        ("doc", c_char_p),
        ("pool", c_int64),
        ("granule", c_int64),
        ("quarantine_bytes", c_int64),
        ("quarantine_blocks", c_int64),
        ("largest_quarantined", c_int64),
        ("largest_padded", c_int64),
        ("padded_bytes", c_int64),
    )


class Limit(enum.IntEnum):
    """The pool's. The shim does not ask for it, and leaves the next loan to Python if it must."""

    UNKNOWN = 0
    NONE = 1
    SOME = 2


class ShelfCounts(ctypes.Structure):
    """What both sides keep up to date."""

    _fields_ = (("quarantined_bytes", c_int64), ("padded_bytes", c_int64), ("limit", c_int64))


_shim: Any = None  # once the shortcut is installed
_setup = _Setup(hooks=memory_hook.get_memory_hooks, lease_name="_cucatch_lease")


def method(plain_malloc: Any, general_malloc: Any, **facts: Any) -> Any:
    """What to use as `MemoryPool.malloc`. `facts` are the other fields of `_Setup`."""
    global _shim
    compiled = [_compiled_function(*entry) for entry in _COMPILED]
    if not (client.active() and all(compiled) and _has_known_layout()):
        return general_malloc
    shim = ctypes.PyDLL(None)
    for function, result, arguments in (
        (shim.cucatch_cupy_reaches_python, c_bool, ()),
        (shim.cucatch_cupy_malloc, py_object, (py_object, c_void_p)),
        (shim.cucatch_cupy_shelf, py_object, (py_object, c_int, py_object, c_void_p)),
        (shim.cucatch_cupy_is_lending, c_bool, ()),
    ):
        function.restype, function.argtypes = result, arguments
    if not shim.cucatch_cupy_reaches_python():
        return general_malloc
    _setup.plain_malloc, _setup.general_malloc = plain_malloc, general_malloc
    _setup.compiled[:] = compiled
    _setup.doc = (plain_malloc.__doc__ or "").encode()
    for name, value in facts.items():
        setattr(_setup, name, value)
    wrap(memory_hook, "get_memory_hooks")(_get_hooks)
    ctypes.pythonapi.Py_IncRef(py_object(_setup))  # finalisers may allocate after this module dies
    _shim = shim
    return shim.cucatch_cupy_malloc(memory.MemoryPool, ctypes.byref(_setup))


def share(store: object, ordinal: int, pool: Any, quarantine: Any, counts: ShelfCounts) -> object:
    """Lets the shim use a shelf for as long as the store keeps what this returns."""
    parts = (pool, quarantine, quarantine.append, quarantine.popleft, counts)
    return _shim and _shim.cucatch_cupy_shelf(store, ordinal, parts, ctypes.byref(counts))


def is_lending() -> bool:
    """Whether the shim is asking a pool for a block, and has found its memory already."""
    return bool(_shim and _shim.cucatch_cupy_is_lending())


def _get_hooks(original: Any) -> Any:
    """Entering a hook comes here, through `pool.py`."""
    _setup.hooks_in_use = True
    return original()


def _compiled_function(module: Any, name: str, signature: bytes) -> int | None:
    get = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)
    try:
        capsule = module.__pyx_capi__[name]
        return int(get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))
    except (KeyError, ValueError):
        return None


def _has_known_layout() -> bool:
    """A free-threaded Python's objects have a longer head, so it fails this too."""

    def words(value: object) -> list[int]:
        return list((c_uint64 * (type(value).__basicsize__ // 8)).from_address(id(value)))

    block = memory.BaseMemory()
    block.ptr, block.size = 1024, 400
    pointer, pool = memory.MemoryPointer(block, 8), memory.MemoryPool(words)
    return (
        words(block)[2:4] == [1024, 400]
        and words(pointer)[3:6:2] == [1032, id(block)]
        and words(pool)[4:5] == [id(words)]
    )
