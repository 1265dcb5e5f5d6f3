"""Corners where a range rule could excuse a bad access. The unoptimised checks are the judge."""

import contextlib

import pytest
from generators.checking import Runner
from integer_kernels import HEADER, SETTINGS, bytes_of, check, disagreements, kernel, launch_of

from cucatch.analysis.ranges import budget
from cucatch.compiler import instrument
from cucatch.manifest import Status


def store(index):
    return f"cvt.s64.s32 %at, {index}; add.s64 %at, %data, %at; st.global.u8 [%at], 1;"


def repeated(body):
    """Four trips of %r9, which is enough to earn a guard."""
    return f"""mov.u32 %r9, 0;
    AGAIN: {body}
    add.s32 %r9, %r9, 1; setp.lt.s32 %p9, %r9, 4; @%p9 bra AGAIN;"""


# The kernel; then the buffer's size and the scalars of a clean launch, and of a bad one.
CASES = {
    "a loop's second exit hides behind a flag": (
        f"""mov.u32 %r3, 0; mov.u32 %r5, 8; setp.eq.s32 %p4, %r1, 1; @%p4 bra DONE;
        TOP: add.s32 %r3, %r3, 1; mov.u32 %r5, %r3;
        setp.ne.s32 %p0, %r3, 8; setp.lt.s32 %p1, %r3, %r0; and.pred %p2, %p0, %p1;
        selp.b32 %r4, 1, 0, %p2; setp.ne.s32 %p3, %r4, 0; @!%p3 bra DONE; bra TOP;
        DONE: sub.s32 %r6, %r5, 8; {store("%r6")}""",
        (1, [8]),
        (1, [3]),
    ),
    "a guard divides by a number that the kernel never divides by": (
        "and.b32 %r5, %r1, 7; and.b32 %r6, %r2, 7;"
        + repeated(f"""mov.u32 %r3, 0; setp.lt.s32 %p0, %r0, 1; @%p0 bra USE;
        div.s32 %r3, %r9, %r0;
        USE: add.s32 %r4, %r3, %r5; max.s32 %r4, %r4, %r6; {store("%r4")}"""),
        (6, [-1, 5]),
        (5, [-1, 5]),
    ),
    "a skipped division is taken for a division by zero": (
        f"""mov.u32 %r3, %tid.x; and.b32 %r4, %r0, 255; mov.u32 %r5, 0;
        setp.eq.s32 %p0, %r4, 0; @%p0 bra USE;
        div.s32 %r6, %r3, %r4; mul.lo.s32 %r5, %r6, %r4;
        USE: sub.s32 %r7, %r3, %r5; {store("%r7")}""",
        (4, [0]),
        (3, [0]),
    ),
    "a mask is constant only if nothing wraps": (
        """add.s32 %r3, %r0, 1; cvt.s64.s32 %d2, %r3; cvt.s64.s32 %d3, %r0; sub.s64 %d4, %d2, %d3;
        and.b64 %d5, %d0, %d4; add.s64 %at, %data, %d5; st.global.u8 [%at], 1;""",
        (2, [5, 0, 0, 2**32]),
        (2, [2**31 - 1, 0, 0, 2**32]),
    ),
    "a loop runs only after an overflow": (
        f"""add.s32 %r3, %r0, 1; setp.ge.s32 %p0, %r3, %r0; @%p0 ret;
        mov.u32 %r4, 0; cvt.u16.u32 %h0, %r1; mov.u16 %h1, 0;
        TOP: {store("%r4")}
        add.s32 %r4, %r4, 1; add.s16 %h1, %h1, 4096; setp.ne.s16 %p1, %h1, %h0; @%p1 bra TOP;""",
        (16, [2**31 - 1, 0]),
        (15, [2**31 - 1, 0]),
    ),
    "an offset changes only the top byte, under a block's guard": (
        "add.s64 %d2, %data, %d0;"
        + repeated("""cvt.s64.s32 %d3, %r9; add.s64 %at, %d2, %d3; st.global.u8 [%at], 1;
        bar.sync 0;"""),
        (4, []),
        (4, [0, 0, 0, 2**56]),
    ),
    "a guard's sum overflows from a distant pointer": (
        "add.s64 %d2, %data, %d0;"
        + repeated("cvt.s64.s32 %d3, %r9; add.s64 %at, %d2, %d3; st.global.u8 [%at], 1;"),
        (4, []),
        (4, [0, 0, 0, 2**63 - 1]),
    ),
    "a negative divisor is written as an unsigned number": (
        "mov.u32 %r3, %r0;" + repeated(store("%r3") + "div.s32 %r3, %r3, 0xFFFFFFFE;"),
        (9, [1]),
        (9, [8]),
    ),
    "the size of an alloca wraps": (
        """and.b64 %d2, %d0, 0x3FFFFFFFFFFFFFFF; shl.b64 %d3, %d2, 3; alloca.u64 %d4, %d3, 8;
        st.local.u8 [%d4+8], 1;""",
        (1, [0, 0, 0, 2]),
        (1, [0, 0, 0, 2**61 + 1]),
    ),
    "a conversion is narrower than its register": (
        f"and.b32 %r3, %r0, 255; cvt.s8.s32 %r4, %r3; {store('%r4')}",
        (256, [127]),
        (256, [128]),
    ),
    "two of a pointer's three sources are alike only for some arguments": (
        """.shared .b8 spare[8]; mov.u64 %d3, spare; cvta.shared.u64 %d3, %d3;
        shr.s32 %r3, %r0, 31; cvt.s64.s32 %d2, %r3; add.s64 %d2, %data, %d2;
        mov.u32 %r4, %tid.x; setp.eq.s32 %p0, %r4, 0; setp.eq.s32 %p1, %r4, 1;
        mov.u64 %at, %data; @%p0 bra USE; mov.u64 %at, %d2; @%p1 bra USE; mov.u64 %at, %d3;
        USE: st.u8 [%at], 1;""",
        (4, [1]),
        (4, [-1]),
    ),
    "a float is the largest of three": (
        f"""cvt.rn.f32.s32 %r3, %r0; max.f32 %r3, %r3, 0f00000000, 0f42000000;
        cvt.rzi.s32.f32 %r3, %r3; {store("%r3")}""",
        (33, [2]),
        (32, [2]),
    ),
    **{
        f"{shift} by {amount}, which has more bits than the number": (
            f"""mov.u32 %r4, 65537; cvt.u16.u32 %h0, %r0; {shift} %h0, %h0, {amount};
            cvt.u32.u16 %r3, %h0; sub.s32 %r3, %r3, %r1; {store("%r3")}""",
            (32, [8, 0]),
            (32, [8, 2]),
        )
        for shift in ("shr.u16", "shl.b16")
        for amount in ("65537", "%r4")
    },
}


@pytest.mark.parametrize("case", CASES)
def test_optimised_code_agrees_with_plain_checks(case):
    body, clean, bad = CASES[case]
    with contextlib.ExitStack() as stack:
        runner = Runner(HEADER + kernel("k", body), "sim", SETTINGS, stack)
        for (size, scalars), is_bad in ((clean, False), (bad, True)):
            launch = launch_of(bytes_of(size), scalars, block=4)
            violations, wrong = disagreements(runner, "k", launch)
            assert (bool(violations), wrong) == (is_bad, [])


@pytest.mark.timeout(10)
@pytest.mark.parametrize("start", ["%r0", "%tid.x", "3"])
@pytest.mark.parametrize(
    "rest", ["lo.s32 %r3, %r3, %r3", "hi.u32 %r3, %r3, %r3; add.s32 %r3, %r3, %r1"]
)
def test_repeated_squaring_compiles(start, rest):
    body = f"mov.u32 %r3, {start};" + f"mul.{rest};" * 28 + store("%r3")
    assert len(instrument(HEADER + kernel("k", body), "k.ptx").manifest.sites) == 1


def test_a_deep_nest_of_divisions_is_left_out_of_the_proof():
    link = "div.u32 %r3, %r3, %r1; add.s32 %r3, %r3, %r2;"
    body = "mov.u32 %r3, %r0;" + (link + store("%r3")) * 50
    first, *_, last = instrument(HEADER + kernel("k", body), "k.ptx").manifest.sites
    assert first.status is Status.LAUNCH
    assert last.status is not Status.LAUNCH


@pytest.mark.parametrize("steps", [1, 4, 12])
def test_code_agrees_with_plain_checks_when_the_budget_runs_out(steps, monkeypatch):
    body = "mov.u32 %r3, %tid.x;" + ("add.s32 %r3, %r3, %r0;" + store("%r3")) * 20
    text = HEADER + kernel("k", body)
    assert instrument(text, "k.ptx").manifest.sites[-1].status is Status.LAUNCH
    monkeypatch.setattr(budget, "_FLAT", steps)
    monkeypatch.setattr(budget, "_AN_OP", 0)
    assert instrument(text, "k.ptx").manifest.sites[-1].status is not Status.LAUNCH
    assert check(range(5), 2)[0] == []


def test_random_integer_kernels():
    problems, reported, proved = check(range(40), 3)
    assert problems == []
    assert min(reported, proved) >= 20  # otherwise agreement would be easy
