"""Which accesses are fixed, and what goes into a launch's key. Each rule has a case against it."""

import pytest

from cucatch import compiler
from cucatch.frontends.ptx.slicing import Program
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.settings import Settings

MODULE = """\
.version 8.7
.target sm_100
.address_size 64
.func quiet() {{ ret; }}
.func ends() {{ exit; }}
.func steals() {{
    .shared .align 16 .b8 answer[32];
    {steal}
    ret;
}}
.entry k(.param .u64 p, .param .u64 q, .param .u64 wide, .param .u32 n, .param .f32 rate)
{{
    .shared .align 16 .b8 answer[32];
    .reg .pred %c, %d;
    .reg .b32 %t, %i, %j, %n, %v;
    .reg .b64 %p, %q, %wide, %x, %y;
    .reg .f32 %rate;
    ld.param.u64 %p, [p]; ld.param.u64 %q, [q]; ld.param.u64 %wide, [wide];
    ld.param.u32 %n, [n]; ld.param.f32 %rate, [rate];
    mov.u32 %t, %tid.x; mov.u32 %i, %t; ld.global.u32 %v, [%q];
    {body}
    mad.wide.u32 %x, %i, 4, %p;
    {guard} st.global.f32 [%x], %rate;
$end:
    ret;
}}
"""
STEAL = (
    "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128"
    " [answer], [answer+16];"
)
NAMES = {0: "p", 8: "q", 16: "wide", 24: "n", 28: "rate"}
LEAVE = "@%c bra $end;"


def planned(body, guard=""):
    text = MODULE.format(body=body, guard=guard, steal=STEAL)
    return SingleKernel(Program([text], "k.ptx"), "k", Settings())


def is_store_fixed(body, guard=""):
    single = planned(body, guard)
    sites = single.kernel.fixed.sites if single.kernel.fixed else ()
    return "st.global.f32" in [single.manifest.sites[site].opcode for site in sites]


def loop(limit):
    return f"$loop: add.u32 %i, %i, 1; setp.lt.u32 %c, %i, {limit}; @%c bra $loop;"


def choice(tested):
    return f"setp.eq.u32 %c, {tested}, 0; @%c bra $on; mov.u32 %i, 3; $on:"


SHUFFLE = "shfl.sync.idx.b32 %i, {}, 0, 31, -1;"
# In each pair the first leaves the store fixed, and the second does not.
ACCESSES = {
    "division": ("rem.u32 %i, %t, %n;", "rem.u32 %i, %t, %v;"),
    "floats": ("cvt.rzi.u32.f32 %i, %rate;", "mov.b32 %rate, %v; cvt.rzi.u32.f32 %i, %rate;"),
    "a lane": ("mov.u32 %i, %laneid;", "mov.u32 %i, %warpid;"),
    "a block": ("mov.u32 %i, %nctaid.y;", "mov.u32 %i, %cluster_ctarank;"),
    "shared bytes": ("mov.u32 %i, %dynamic_smem_size;", "mov.u32 %i, %clock;"),
    "a mask of lanes": ("mov.u32 %i, %lanemask_lt;", "activemask.b32 %i;"),
    "a register that was set": ("mov.u32 %j, 1; mov.u32 %i, %j;", "mov.u32 %i, %j;"),
    "an early return": tuple(f"setp.eq.u32 %c, {x}, 0; {LEAVE}" for x in ("%n", "%v")),
    "a trap": tuple(f"setp.ne.u32 %c, %v, 0; @%c bra $on; {x}; $on:" for x in ("trap", "exit")),
    "a loop with no way out": (
        "setp.ne.u32 %c, %v, 0; @%c bra $on; $spin: bra $spin; $on:",
        "$spin: st.global.f32 [%p], %rate; bra $spin;",
    ),
    "a branch that joins": (choice("%v").replace("%i", "%j"), choice("%v")),
    "a choice": (choice("%n"), choice("%v")),
    "a guarded sum": tuple(f"setp.eq.u32 %c, {x}, 0; @%c add.u32 %i, %i, 1;" for x in ("%n", "%v")),
    "a count of rounds": (loop("%n"), loop("%v")),
    "a wait": (loop("%v") + "mov.u32 %i, %t;", loop("%v")),
    "what is shuffled": (SHUFFLE.format("%t"), SHUFFLE.format("%v")),
    "who shuffles": (SHUFFLE.format("%t"), choice("%n") + SHUFFLE.format("%t")),
    "a call": ("call quiet;", "call ends;"),
    "a loaded pointer": ("mov.u64 %p, %q;", "ld.global.u64 %p, [%q];"),
    "blocks that are cancelled": ("", STEAL),
    "blocks that a callee cancels": ("call quiet;", "call steals;"),
}


@pytest.mark.parametrize("rule", ACCESSES)
def test_an_access_is_fixed_only_if_no_data_leads_to_it(rule):
    assert [is_store_fixed(body) for body in ACCESSES[rule]] == [True, False]


def test_a_mask_counts_like_a_branch():
    masked = [is_store_fixed(f"setp.eq.u32 %c, {x}, 0;", "@%c") for x in ("%n", "%v")]
    assert masked == [True, False]


def test_only_a_kernel_without_calls_can_do_without_a_twin():
    others = [planned(body).kernel.fixed.others for body in ("", "mov.u32 %i, %v;", "call quiet;")]
    assert others == [(), (1,), None]


def key_of(body):
    """All but the lowest bytes of the pointers, which every one of these kernels needs."""

    def text(terms):
        named = (f"{'+-'[t.factor < 0]}{NAMES[t.offset]}{'%256' * (t.size == 1)}" for t in terms)
        signs = "".join(named)
        return (signs if signs[0] == "+" else signs.translate({43: 45, 45: 43}))[1:]

    found = set(map(text, planned(body).kernel.fixed.sums))
    assert found & {"p", "p%256"} and found & {"q", "q%256"}
    return " ".join(sorted(found - {"p%256", "q%256"}))


def compare(test, left, right):
    return f"setp.{test}.u64 %c, {left}, {right}; {LEAVE}"


PICK = "setp.eq.u32 %d, %t, 0; selp.b64 {}, %d;"
WRAPS = "sub.u64 %y, %x, 256;" + compare("lt", "%y", "%x")
WALK = "$loop: st.global.u8 [%p], 0; {} add.u32 %t, %t, 1; setp.lt.u32 %c, %t, 9; @%c bra $loop;"
KEYS = {
    "a value that is only stored": ("", ""),
    "a float that feeds an address": ("cvt.rzi.u32.f32 %i, %rate;", "rate"),
    "a count that decides a branch": (f"setp.eq.u32 %c, %n, 0; {LEAVE}", "n"),
    "a count that decides only a trap": ("setp.ne.u32 %c, %n, 0; @%c bra $on; trap; $on:", ""),
    "a wide offset": ("shl.b64 %x, %wide, 2; add.u64 %p, %p, %x;", "wide"),
    "a narrowed offset": ("cvt.u32.u64 %i, %wide;", "wide"),
    "a test of alignment": ("and.b64 %x, %p, 255;" + compare("ne", "%x", 0), ""),
    "a test of higher bits": ("and.b64 %x, %p, 511;" + compare("ne", "%x", 0), "p"),
    "rounding": ("and.b64 %p, %p, -256;", ""),
    "coarser rounding": ("and.b64 %p, %p, -512;", "p"),
    "a test for null": (compare("eq", "%p", 0), ""),
    "a test for another value": (compare("eq", "%p", 4096), "p"),
    "a test of a number for zero": (compare("eq", "%wide", 0), "wide"),
    "equal pointers": (compare("eq", "%p", "%q"), "p-q"),
    "an end": (compare("ge", "%p", "%wide"), "p-wide wide%256"),
    "a sum that may wrap": ("mov.u64 %x, %wide;" + WRAPS, "wide"),
    "a pointer that cannot": ("mov.u64 %x, %p;" + WRAPS, ""),
    "nor can either of two": (PICK.format("%x, %p, %q") + WRAPS, ""),
    "but a pointer's bits can": ("and.b64 %x, %p, 0xf00;" + WRAPS, "p"),
    "and so can a distance": ("sub.u64 %y, %p, %q;" + PICK.format("%x, %y, %p") + WRAPS, "p q"),
    "a choice of pointers": (PICK.format("%p, %p, %q"), ""),
    "a choice that is hashed": (PICK.format("%x, %p, %q") + "popc.b64 %i, %x;", "p q"),
    "a pointer that walks": (WALK.format("add.u64 %p, %p, 4;"), ""),
    "one that strides": (WALK.format("add.u64 %p, %p, %wide;"), "wide"),
    "pointers that swap": (WALK.format("mov.u64 %x, %p; mov.u64 %p, %q; mov.u64 %q, %x;"), "p q"),
    "a jump by a table": (
        "cvt.u32.u64 %j, %wide; $ways: .branchtargets $on, $end; brx.idx %j, $ways; $on:",
        "wide",
    ),
}


@pytest.mark.parametrize("rule", KEYS)
def test_the_key_has_what_matters_and_no_more(rule):
    body, expected = KEYS[rule]
    assert key_of(body) == expected


def test_the_key_has_the_room_only_of_buffers_that_matter():
    assert planned("").kernel.fixed.buffers == (0, 1)
    assert planned("mov.u32 %i, %v;").kernel.fixed.buffers == (1,)
    tested = f"mov.u32 %i, %v; {compare('eq', '%p', 0)} st.global.u8 [%q+9], 0;"
    assert planned(tested).kernel.fixed.buffers == (0, 1)


def test_without_proofs_nothing_is_fixed():
    names = [[step.name for step in compiler.pipeline(Settings(prove=p))] for p in (True, False)]
    assert ["cucatch-find-fixed-accesses" in each for each in names] == [True, False]
