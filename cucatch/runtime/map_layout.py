"""Tests the undocumented layout of a tensor map against what the driver encodes.

If they differ, a `Sanitizer` refuses to load a module whose checks read maps.

This uses ctypes, as the map that cuda-bindings would pass is not aligned as the driver requires.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_uint32, c_uint64

from cucatch import tensor_maps as maps
from cucatch.tensor_maps import TensorMap

_BASE = 0x7F12_3456_7800
_DIMS = (300, 70_000, 5, 1 << 31, 9)
_STRIDES = (0x1_0000, 0x98_7654_3200, 0x400, 0x20_0000_0100)
_BOX = (16, 3, 5, 7, 2)
_STEPS = (1, 2, 3, 4, 1)
_SIZES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2)  # by CUtensorMapDataType


def is_layout_known(library: ctypes.CDLL) -> bool:
    encode = getattr(library, "cuTensorMapEncodeTiled", None)  # it came with CUDA 12
    if encode is None:
        return False
    return all(_reads_back(encode, kind, size) for kind, size in enumerate(_SIZES))


def _reads_back(encode: Callable[..., int], kind: int, size: int) -> bool:
    room = ctypes.create_string_buffer(2 * maps.MAP_BYTES)
    tensor = TensorMap.from_buffer(room, -ctypes.addressof(room) % maps.MAP_BYTES)
    wide, narrow = c_uint64 * len(_DIMS), c_uint32 * len(_DIMS)
    shape = (wide(*_DIMS), wide(*_STRIDES), narrow(*_BOX), narrow(*_STEPS))
    if encode(ctypes.byref(tensor), kind, len(_DIMS), c_uint64(_BASE), *shape, 0, 0, 0, 0):
        return False
    return bool(
        tensor.base == _BASE
        and tensor.flags & maps.MAP_FORM_MASK == len(_DIMS) - 1 << maps.MAP_RANK_SHIFT
        and tensor.element_bytes() == size
        and tuple(map(tensor.stride, range(1, len(_DIMS)))) == _STRIDES
        and tuple(last + 1 for last in (*tensor.last_index, *tensor.box_last)) == _DIMS + _BOX
        and tuple(map(tensor.step, range(len(_DIMS)))) == _STEPS
    )
