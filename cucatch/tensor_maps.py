"""The bytes of a tensor map (`CUtensorMap`), defined once.

NVIDIA does not document them. This is what the driver and `tensormap.replace` write on sm_90, so
whoever launches checked code tests it against the driver first.
"""

import ctypes
from ctypes import c_uint8, c_uint32, c_uint64

MAP_BYTES = 128
MAP_USED_BYTES = 64  # a copy reads no more, and cuBLAS passes no more
MAP_MOST_RANK = 5


class TensorMap(ctypes.Structure):
    """Dimension 0 is the innermost. Its elements are adjacent, so it has no stride."""

    _fields_ = (
        ("base", c_uint64),
        ("flags", c_uint32),
        ("strides", c_uint32 * 4),  # of dimensions 1 to 4, in bytes >> MAP_STRIDE_SHIFT
        ("stride_tops", c_uint32),  # MAP_STRIDE_TOP_BITS more for each
        ("last_index", c_uint32 * 5),  # each dimension's extent, less one
        ("steps", c_uint8 * 3),  # each dimension's element stride, less one, in MAP_STEP_BITS
        ("box_last", c_uint8 * 5),  # the box's extent in each dimension, less one
        ("rest", c_uint32 * 17),
    )

    def flag(self, shift: int, count: int) -> int:
        return _bits(self.flags, shift, count)

    def element_bytes(self) -> int:
        code = self.flag(MAP_TYPE_SHIFT, MAP_TYPE_BITS)
        return _bits(MAP_ELEMENT_BYTES, code * MAP_ELEMENT_BYTES_BITS, MAP_ELEMENT_BYTES_BITS)

    def stride(self, axis: int) -> int:
        top = _bits(self.stride_tops, (axis - 1) * MAP_STRIDE_TOP_BITS, MAP_STRIDE_TOP_BITS)
        return (top << 32 | int(self.strides[axis - 1])) << MAP_STRIDE_SHIFT

    def step(self, axis: int) -> int:
        return _bits(int.from_bytes(self.steps, "little"), axis * MAP_STEP_BITS, MAP_STEP_BITS) + 1


def _bits(word: int, shift: int, count: int) -> int:
    return word >> shift & (1 << count) - 1


MAP_STRIDE_SHIFT = 4
MAP_STRIDE_TOP_BITS = 4
MAP_STEP_BITS = 3

# The fields of `flags`.
MAP_KIND_MASK = 0b1101  # zero in a tiled map. Bit 0 is im2col; bit 1 changes no address.
MAP_RANK_SHIFT = 4  # the rank, less one
MAP_RANK_BITS = 3
MAP_TYPE_SHIFT = 7
MAP_TYPE_BITS = 4
MAP_INTERLEAVE_SHIFT = 11
MAP_INTERLEAVE_BITS = 2
MAP_SWIZZLE_SHIFT = 13
MAP_SWIZZLE_BITS = 2
MAP_NAN_FILL_SHIFT = 15

# By type code, from the lowest bits: u8, u16, u32, s32, u64, s64, f16, f32, f32.ftz, f64 and bf16.
# The other codes have 0, and are not understood.
MAP_ELEMENT_BYTES = 0x2_8_4_4_2_8_8_4_4_2_1
MAP_ELEMENT_BYTES_BITS = 4

# A map is understood if these bits of `flags` hold nothing but its rank, and its type has a size.
MAP_FORM_MASK = (
    MAP_KIND_MASK
    | (1 << MAP_RANK_BITS) - 1 << MAP_RANK_SHIFT
    | (1 << MAP_INTERLEAVE_BITS) - 1 << MAP_INTERLEAVE_SHIFT
)

# A store or a reduction writes the innermost dimension in whole pieces of this size.
MAP_PIECE_BYTES = 16
