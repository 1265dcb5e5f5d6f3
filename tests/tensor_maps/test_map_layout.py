"""The GPU back end trusts the layout of a tensor map only if the driver encodes it so."""

import ctypes
from types import SimpleNamespace

import pytest

from cucatch import Sanitizer
from cucatch.runtime.driver import load_driver
from cucatch.runtime.map_layout import is_layout_known

# Type codes by CUtensorMapDataType, and the words that follow the flags.
CODES = (0, 1, 2, 3, 4, 5, 6, 7, 9, 10)
WORDS = (
    0x1000,
    0x87654320,
    0x40,
    0x10,
    0x2090,
    299,
    69_999,
    4,
    0x7FFFFFFF,
    8,
    0xF000688,
    0x1060402,
)


@pytest.mark.parametrize("spoilt", [None, *range(15)])
def test_a_change_in_any_word_is_noticed(spoilt):
    def encode(tensor, kind, rank, base, *_):
        base = base.value
        words = [base & 0xFFFFFFFF, base >> 32, rank - 1 << 4 | CODES[kind] << 7, *WORDS]
        if spoilt is not None:
            words[spoilt] ^= 0x10
        ctypes.memmove(tensor, (ctypes.c_uint32 * len(words))(*words), 4 * len(words))
        return 0

    library = SimpleNamespace(cuTensorMapEncodeTiled=encode)
    assert is_layout_known(library) == (spoilt is None)


@pytest.mark.gpu
def test_this_driver_has_the_layout():
    with Sanitizer("gpu") as s:
        s.malloc(1)
        assert is_layout_known(load_driver().library)
