"""Tests the undocumented layout of a tensor map against what the driver encodes."""

from __future__ import annotations

import ctypes
from ctypes import c_uint32, c_uint64

from cucatch import tensor_maps as maps
from cucatch.runtime.driver import Driver
from cucatch.tensor_maps import TensorMap

_BASE = 0x7F12_3456_7800
_DIMS = (300, 70_000, 5, 1 << 31, 9)
_STRIDES = (0x1_0000, 0x98_7654_3200, 0x400, 0x20_0000_0100)
_BOX = (16, 3, 5, 7, 2)
_STEPS = (1, 2, 3, 4, 1)
_SIZES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2)  # by CUtensorMapDataType


def is_layout_known(driver: Driver) -> bool:
    return all(_decodes(driver, kind, size) for kind, size in enumerate(_SIZES))


def _decodes(driver: Driver, kind: int, size: int) -> bool:
    room = ctypes.create_string_buffer(2 * maps.MAP_BYTES)
    tensor = TensorMap.from_buffer(room, -ctypes.addressof(room) % maps.MAP_BYTES)
    wide, narrow = c_uint64 * len(_DIMS), c_uint32 * len(_DIMS)
    shape = (wide(*_DIMS), wide(*_STRIDES), narrow(*_BOX), narrow(*_STEPS))
    encode = driver.functions.get("cuTensorMapEncodeTiled")
    if not encode or encode(ctypes.byref(tensor), kind, len(_DIMS), _BASE, *shape, 0, 0, 0, 0):
        return False
    return bool(
        tensor.base == _BASE
        and tensor.flags & maps.MAP_FORM_MASK == len(_DIMS) - 1 << maps.MAP_RANK_SHIFT
        and tensor.element_bytes() == size
        and tuple(map(tensor.stride, range(1, len(_DIMS)))) == _STRIDES
        and tuple(last + 1 for last in (*tensor.last_index, *tensor.box_last)) == _DIMS + _BOX
        and tuple(map(tensor.step, range(len(_DIMS)))) == _STEPS
    )
