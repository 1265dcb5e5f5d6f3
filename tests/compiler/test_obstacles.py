"""A kernel gets no twin where that would go wrong in a module of its own."""

import pytest

from cucatch.errors import CucatchError
from cucatch.frontends.ptx.slicing import Program
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.settings import Settings

MODULE = """.version 8.0
.target sm_75
.address_size 64
.const .align 4 .u32 weights[4], others[4];
.global .align 8 .u64 kept = weights;
.func (.param .b32 value) read(.param .b64 from) {{
    .reg .b64 at; .reg .b32 word;
    ld.param.b64 at, [from]; ld.const.u32 word, [at]; st.param.b32 [value], word; ret;
}}
.visible .entry k(.param .u64 out, .param .u64 offset) {{
    .reg .b64 to, by, at, other; .reg .b32 word; .reg .pred more;
    ld.param.u64 to, [out]; ld.param.u64 by, [offset];
    mov.u64 at, weights; add.u64 at, at, by;
    {}
    ld.const.u32 word, [at]; st.global.u32 [to], word; ret;
}}
"""


def twin_of(middle):
    return SingleKernel(Program([MODULE.format(middle)], "k.ptx"), "k", Settings()).twin(
        partial=False
    )


@pytest.mark.parametrize(
    "middle",
    [
        "and.b64 at, at, -4;",
        "and.b64 at, at, 0xFFFFFFFFFFFFFFFC;",
        "ld.global.u64 at, [to]; cvta.to.const.u64 at, at;",
        "mov.u64 other, others; setp.eq.u64 more, by, 0; selp.b64 at, at, other, more;",
        "again: add.u64 at, at, 4; ld.const.u32 word, [at]; setp.ne.u32 more, word, 0;"
        "@more bra again;",
        "{ .param .b64 a; .param .b32 r; st.param.b64 [a], at; call (r), read, (a); }",
    ],
)
def test_whole_addresses_of_constants_are_read_in_global_memory(middle):
    assert "ld.global.nc.u32" in twin_of(middle).ptx


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        ("and.b64 at, at, 4294967292;", "constant memory"),
        ("and.b64 at, at, 0xFFFF;", "constant memory"),
        ("cvt.u32.u64 word, at; cvt.u64.u32 at, word;", "constant memory"),
        ("ld.global.u64 at, [kept];", "constant memory"),
        ("st.global.u64 [to+8], read;", "address of read without a mov"),
        ("{ .param .b64 a; st.param.b64 [a], k; call (word), read, (a); }", "k without a mov"),
        ("setp.eq.u64 more, by, k;", "address of k without a mov"),
        (".local .u32 kept[4]; mov.u64 other, kept; st.local.u32 [other], 1;", "each have a kept"),
    ],
)
def test_what_would_lead_elsewhere_in_a_twin_is_refused(middle, reason):
    with pytest.raises(CucatchError, match=reason):
        twin_of(middle)


def test_only_the_libraries_small_constants_are_left_out_of_a_slice():
    own, theirs = "_ZN3own4pairE", "_ZN4cuda3std3__45tupleE"
    variables = "".join(f".global .align 4 .b8 {name}[8];\n" for name in (own, theirs))
    (text,) = Program([MODULE.format("") + variables], "k.ptx").slice("k").modules
    assert own in text and theirs not in text


def test_linked_kernels_of_one_name_are_the_same_only_if_weak():
    weak, private = (MODULE.format("").replace(".visible", word) for word in (".weak", ""))
    assert ".entry k" in Program([weak, weak], "k.ptx").slice("k").modules[0]
    with pytest.raises(CucatchError, match="different kernels of its name"):
        Program([private, weak], "k.ptx").slice("k")


@pytest.mark.parametrize("name", ["k", "read"])
def test_weak_definitions_must_agree_in_their_arithmetic(name):
    def module(division):
        text = MODULE.format("{ .param .b64 a; .param .b32 r; call (r), read, (a); }")
        text = text.replace(".visible", ".weak").replace(".func", ".weak .func")
        before = "st.param.b32" if name == "read" else "st.global.u32"
        return text.replace(before, f"{division} word, word, word; {before}")

    exact, fast = module("div.rn.f32"), module("div.approx.ftz.f32")
    assert ".entry k" in Program([exact, exact.replace("word", "x")], "k.ptx").slice("k").modules[0]
    with pytest.raises(CucatchError, match=f"define {name} with different arithmetic"):
        Program([exact, fast], "k.ptx").slice("k")
