"""Changes the methods of a compiled class in place. A subclass would show in `type(x)`."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator

from cucatch.errors import CucatchError

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_FLAGS_OFFSET = object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p)  # of tp_flags


@contextlib.contextmanager
def mutable(kind: type) -> Iterator[None]:
    """Lets `setattr` work on the class. Compiled callers still reach its own methods."""
    flags = ctypes.c_ulong.from_address(id(kind) + _FLAGS_OFFSET)
    if flags.value != kind.__flags__:
        raise CucatchError("this Python lays out its classes in an unknown way")
    was_immutable = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE
    try:
        yield
    finally:
        flags.value |= was_immutable
