"""What the shim asks of the compiler in `cucatch run`, and the binary answers, defined once.

A plan is a `PlanHeader`, then its `PlanParameter`s, `PlanPointer`s, `PlanStep`s, `PlanTerm`s and
conditions (32 bits each), then a string that ends in NUL: why there is no twin, or else a line for
each gap in its checks. Without PTX, the names of the module's variables follow, each with its NUL.

A twin is a `TwinImage`, then its `Link`s, then the image and the probe, each padded to eight bytes,
and then strings that end in NUL. The first is the twin's name, or else why there is no image.
"""

import ctypes
from ctypes import c_int64, c_uint8, c_uint32, c_uint64
from enum import IntEnum, IntFlag

PROBE_TABLE = "__cucatch_probe"  # in a probe, a word for each `LinkKind.FUNCTION`
VARIANTS = 16
#: Checks of machine code know the {} largest variables of a kernel's own module.
PLAN_VARIABLES = 32  # the most that a plan names: each makes checks of machine code slower
DOUBT_BITS = 256


class VariantFlag(IntFlag):
    PARTIAL = 1  # without the checks that the proof covers
    CAREFUL = 2  # for bounds that are in doubt, suppressions and watched launches
    REMEMBERED = 4  # without the checks of fixed accesses
    DOUBTING = 8  # without those that the proof covers even if the request's `doubts` are negative


class Doubts(ctypes.Structure):
    """A set of a proof's conditions. The nth has bit `n % DOUBT_BITS`."""

    _fields_ = (("words", c_uint64 * (DOUBT_BITS // 64)),)


class CompileRequest(ctypes.Structure):
    """The kernel's name follows."""

    _fields_ = (
        ("image", c_uint64),
        ("ptx_version", c_uint32),
        ("binary_version", c_uint32),
        ("device_version", c_uint32),
        ("driver_version", c_uint32),
        ("registers", c_uint32),
        ("jit_level", c_uint32),  # one more than the optimisation level that it was loaded with
        ("jit_debug", c_uint32),
        ("variant", c_uint32),
        ("doubts", Doubts),
    )


class PlanFlag(IntFlag):
    HAS_PROOF = 1
    PROOF_COMPLETE = 2
    NEEDS_SHADOW = 4
    USES_HEAP = 8
    NO_END_POINTERS = 16
    MAY_WAIT = 32  # for the host or for another kernel
    LISTENS = 64
    HAS_PTX = 128
    HAS_TWIN = 256
    HAS_PARTIAL = 512
    HAS_CAREFUL = 1024
    ENDS = 2048  # it reads nothing in a way that could serve for waiting
    READS_TENSOR_MAPS = 4096  # its checks or its proof rely on `cucatch.tensor_maps`
    CANNOT_FAULT = 8192  # as long as its accesses are in bounds
    HAS_FIXED = 1 << 14
    ALL_FIXED = 1 << 15  # the original can run a remembered launch
    ALL_FIXED_OR_PROVED = 1 << 16  # it can if the proof holds too
    FIXED_ARE_PROVED = 1 << 17  # nothing is gained by remembering a launch whose proof holds


class PointerFlag(IntFlag):
    PASSED = 1
    CERTAIN = 2
    EXACT = 4
    NULLABLE = 8
    IN_KEY = 16  # launches are alike only with the same room round it


class PlanHeader(ctypes.Structure):
    _fields_ = (
        ("digest", c_uint64),  # names its `Description`
        ("flags", c_uint32),
        ("parameters", c_uint32),
        ("pointers", c_uint32),
        ("steps", c_uint32),
        ("terms", c_uint32),
        ("conditions", c_uint32),
        ("parameter_bytes", c_uint32),  # of the original kernel's packed parameters
    )


class PlanParameter(ctypes.Structure):
    _fields_ = (("offset", c_uint32), ("size", c_uint32))


class PlanPointer(ctypes.Structure):
    _fields_ = (("offset", c_uint32), ("flags", c_uint32))


class PlanStep(ctypes.Structure):
    _fields_ = (("a", c_int64), ("b", c_uint32), ("step", c_uint32))


class PlanTerm(ctypes.Structure):
    """A `manifest.KeyTerm`."""

    _fields_ = (
        ("factor", c_int64),
        ("offset", c_uint32),
        ("size", c_uint8),
        ("ends_sum", c_uint8),
    )


class TwinImage(ctypes.Structure):
    _fields_ = (
        ("image_bytes", c_uint64),  # a cubin, or PTX for the driver to compile
        ("probe_bytes", c_uint64),  # the original's PTX, with PROBE_TABLE
        ("links", c_uint32),
        ("unbounded_stack", c_uint32),
    )


class LinkKind(IntEnum):
    VARIABLE = 0
    FUNCTION = 1
    LISTED = 2  # a variable that the twin only looks for by address


class Link(ctypes.Structure):
    """A word of one of the tables in `cucatch.links`."""

    _fields_ = (
        ("value", c_uint64),  # a variable's size, or 0; a function's number, if it has one
        ("name", c_uint32),  # an offset into the strings
        ("kind", c_uint32),
        ("row", c_uint64),
    )
