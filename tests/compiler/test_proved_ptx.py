"""Forms that only other compilers write. Each is proved, and its near miss is not let through."""

import contextlib

import pytest
from generators.checking import Runner
from integer_kernels import HEADER, SETTINGS, bytes_of, disagreements, kernel, launch_of

THREADS = 8


def store(index):
    return f"cvt.s64.s32 %at, {index}; add.s64 %at, %data, %at; st.global.u8 [%at], 1;"


def trip():
    """Of Numba's `range`: the index is %r3, the next %r4, and %r5 counts those that are left."""
    return f"""shr.s32 %r6, %r3, 31; and.b32 %r6, %r6, %r1; add.s32 %r6, %r6, %r3; {store("%r6")}
    setp.gt.s32 %p1, %r5, 0; selp.b32 %r3, %r4, 0, %p1;
    selp.b32 %r6, %r11, 0, %p1; add.s32 %r4, %r4, %r6;
    selp.b32 %r6, -1, 0, %p1; add.s32 %r5, %r5, %r6;"""


def counted(first, step, count):
    """Unrolled twice, with the trip that is left over last."""
    return f"""mov.u32 %r3, {first}; mov.u32 %r11, {step}; setp.gt.s32 %p0, {count}, 0;
    selp.b32 %r6, %r11, 0, %p0; add.s32 %r4, %r3, %r6;
    selp.b32 %r6, -1, 0, %p0; add.s32 %r5, {count}, %r6;
    setp.lt.s32 %p2, {count}, 1; @%p2 ret;
    and.b32 %r7, {count}, 1; sub.s32 %r8, {count}, %r7;
    setp.lt.s32 %p3, {count}, 2; @%p3 bra REST;
    TOP: {trip() * 2}
    add.s32 %r8, %r8, -2; setp.ne.s32 %p4, %r8, 0; @%p4 bra TOP;
    REST: setp.eq.s32 %p5, %r7, 0; @%p5 ret; {trip()}"""


# How many of `tid, tid + ntid, ...` are below %r0.
STRIDES = """mov.u32 %r12, %tid.x; mov.u32 %r13, %ntid.x; sub.s32 %r14, %r0, %r12; mov.u32 %r15, 0;
    setp.gt.s32 %p6, %r13, 0; setp.gt.s32 %p7, %r14, 0; xor.pred %p8, %p6, %p7; @%p8 bra COUNTED;
    div.s32 %r16, %r14, %r13; rem.s32 %r17, %r14, %r13;
    setp.gt.s32 %p9, %r17, 0; selp.b32 %r17, 1, 0, %p9; add.s32 %r15, %r16, %r17;
    COUNTED:"""
PACKED = """mov.u32 %r3, %tid.x; sub.s32 %r4, %r3, 2; setp.ge.s32 %p0, %r4, %r0;
    selp.b16 %h0, -1, 0, %p0; shl.b16 %h0, %h0, 1; shr.u32 %r5, %r4, 31; cvt.u16.u32 %h1, %r5;
    or.b16 %h2, %h1, %h0; and.b16 %h2, %h2, MASK; setp.ne.b16 %p1, %h2, 0; @%p1 ret;"""
SEVENTH = """mov.u32 %r3, %tid.x; add.s32 %r3, %r3, %r0; mul.hi.s32 %r4, %r3, -1840700269;
    add.s32 %r4, %r4, %r3; shr.u32 %r5, %r4, 31; shr.s32 %r4, %r4, 2; add.s32 %r4, %r4, %r5;
    mad.lo.s32 %r4, %r4, -7, %r3;"""
SIGN = """mov.u32 %r3, %tid.x; add.s32 %r3, %r3, %r0; bfe.s32 %r4, %r3, 21, 1;
    mov.u32 %r5, %tid.x; add.s32 %r4, %r4, %r5;"""
POWER = "add.s32 %r3, %r0, -1; popc.b32 %r3, %r3; mov.u32 %r4, 64; shr.u32 %r4, %r4, %r3;"
SEARCH = """mov.u32 %r3, 0; mov.u32 %r4, %r0; setp.ge.s32 %p0, %r3, %r4; @%p0 ret;
    TOP: add.s32 %r5, %r3, %r4; shr.s32 %r5, %r5, 1; STORE
    setp.lt.s32 %p1, %r5, %r1; add.s32 %r6, %r5, 1; selp.b32 %r3, %r6, %r3, %p1;
    add.s32 %r7, %r4, GROWTH; selp.b32 %r4, %r7, %r5, %p1;
    setp.lt.s32 %p2, %r3, %r4; @%p2 bra TOP;""".replace("STORE", store("%r5"))
SCALED = """cvt.rn.f32.s32 %r3, %r0; mul.f32 %r3, %r3, 0f3F800000; cvt.rzi.s32.f32 %r3, %r3;
    mov.u32 %r4, %tid.x; sub.s32 %r3, %r3, %r1; max.s32 %r3, %r3, 0; add.s32 %r3, %r3, %r4;"""
PAIRED = """cvt.u16.u32 %h0, %r0; mov.u32 %r3, %tid.x; cvt.u16.u32 %h1, %r3;
    mov.b32 %r4, {%h0, %h1}; mov.b32 %r5, 0x20001; add.s16x2 %r6, %r4, %r5;
    mov.b32 {_, %h2}, %r6; cvt.s32.s16 %r7, %h2; cvt.s32.s16 %r8, %r6; add.s32 %r7, %r7, %r8;"""
REREAD = f"""mov.u32 %r3, 0; TOP: {store("%r3")}
    add.s32 %r3, %r3, 1; LOAD setp.lt.s32 %p0, %r3, %r4; @%p0 bra TOP;"""
# %r0 trips, but only %r2 steps. The index then falls back to 0, which is before the buffer.
EARLY = f"""add.s64 %data, %data, -4; mov.u32 %r3, 4; mov.u32 %r4, 5; mov.u32 %r11, 1;
    add.s32 %r5, %r2, -1; mov.u32 %r8, %r0; setp.lt.s32 %p2, %r0, 1; @%p2 ret;
    TOP: {trip()} add.s32 %r8, %r8, -1; setp.ne.s32 %p4, %r8, 0; @%p4 bra TOP;"""
STRIDED = "add.s64 %data, %data, 1; mov.u32 %r3, %tid.x; mad.lo.s32 %r3, %r3, %r0, %r0;" + store(
    "%r3"
)
WORD = ".shared .align 1 .b8 tile[8]; st.shared.u32 [tile], 1;" + store("%r0")

# The kernel, its scalars, and the bytes that it needs.
PROVED = {
    "a range": (counted(0, 1, "%r0"), [7], 7),
    "an even range": (counted(2, 3, "%r0"), [4], 12),
    "a range that strides over the grid": (STRIDES + counted("%r12", "%r13", "%r15"), [37], 37),
    "an index from the end": (counted(-3, 1, "%r0"), [3, 9], 9),
    "predicates in bits": (PACKED.replace("MASK", "3") + store("%r4"), [3], 3),
    "a signed division by 7": (SEVENTH + store("%r4"), [100], 7),
    "the sign of a shifted number": (SIGN + store("%r4"), [5], THREADS),
    "a byte in a wider register": ("cvt.s8.s32 %r3, %r0;" + store("%r3"), [5], 6),
    "a shift by a count of bits": (POWER + store("%r4"), [16], 5),
    "two sums in one register": (PAIRED + store("%r7"), [10], 13 + THREADS),
    "a size that is read again": (REREAD.replace("LOAD", "ld.param.u32 %r4, [a];"), [9], 9),
    "words in the only shared array": (WORD, [2], 3),
    "a search": (SEARCH.replace("GROWTH", "0"), [20, 99], 20),
    "a mask that is never set": (
        "mov.pred %p0, 0; @%p0 st.global.u8 [%data+99], 1;" + store("%r0"),
        [2],
        3,
    ),
}
# The kernel, its scalars, and a size that the rule would wrongly accept.
MISSED = {
    "a range whose count runs out early": (EARLY, [7, 0, 3], 7),
    "a stride that is negative": (STRIDED, [-1], THREADS),
    "a predicate that is masked out": (PACKED.replace("MASK", "1") + store("%r4"), [3], 3),
    "a signed division of a negative number": (SEVENTH + store("%r4"), [-20], 7),
    "a sign that is set": (SIGN + store("%r4"), [1 << 21], THREADS),
    "a byte that is negative": ("cvt.s8.s32 %r3, %r0;" + store("%r3"), [128], 129),
    "a count of bits that is no logarithm": (POWER + store("%r4"), [17], 4),
    "a search whose end moves outward": (SEARCH.replace("GROWTH", "1"), [20, 22], 20),
    "a half that overflows": (PAIRED + store("%r7"), [2**15 - 1], 2**15 + 16),
    "a limit that is loaded": (
        REREAD.replace("LOAD", "ld.global.u8 %r4, [%at]; add.s32 %r4, %r4, %r0;"),
        [9],
        9,
    ),
    "words in a second shared array": (
        ".shared .align 1 .b8 flag[1]; st.shared.u8 [flag], 1;" + WORD,
        [2],
        3,
    ),
    "a float that rounds up": (SCALED + store("%r3"), [2**24 + 3, 2**24], 3 + THREADS),
    "a mask that is always set": ("mov.pred %p0, 0; @!%p0 st.global.u8 [%data+99], 1;", [], 99),
}


def outcomes(body, scalars, sizes):
    """For each size of buffer: whether it has violations, and whether it was proved."""
    with contextlib.ExitStack() as stack:
        runner = Runner(HEADER + kernel("k", body), "sim", SETTINGS, stack)
        sanitizer = runner.loaded["default"][0]
        for size in sizes:
            before = sanitizer.statistics.proved
            launch = launch_of(bytes_of(size), scalars, block=THREADS)
            violations, wrong = disagreements(runner, "k", launch)
            assert wrong == []
            yield bool(violations), sanitizer.statistics.proved > before


@pytest.mark.parametrize("form", PROVED)
def test_it_is_proved_only_if_it_fits(form):
    body, scalars, size = PROVED[form]
    assert list(outcomes(body, scalars, [size, size - 1])) == [(False, True), (True, False)]


@pytest.mark.parametrize("form", MISSED)
def test_a_near_miss_is_reported(form):
    body, scalars, size = MISSED[form]
    assert list(outcomes(body, scalars, [size])) == [(True, False)]
