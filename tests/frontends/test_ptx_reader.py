"""The PTX reader: what it builds, and how it refuses bad text."""

import random
import time

import pytest
from ptx_mutations import mutate

from cucatch.errors import InputError
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.ptx.reader import MAX_INLINING, read_module
from cucatch.frontends.ptx.syntax import (
    Address,
    AddressOf,
    Group,
    Immediate,
    Instruction,
    Label,
    Position,
    Pragma,
    Register,
    Selected,
    Special,
    Symbol,
)

HEADER = ".version 8.0\n.target sm_90a, debug\n.address_size 64\n"
R0, R1, D0, P0 = Register("%r0", 32), Register("%r1", 32), Register("%d0", 64), Register("%p0", 1)
SAMPLE = f"""{HEADER}
.extern .func (.param .b32 n) vprintf(.param .b64 a, .param .b64 b);
.global .attribute(.managed) .align 4 .u32 pool[2][3] = {{{{1}}, {{2, 3 + 4}}}};
.const .u8 bytes[] = {{0xFF00(generic(pool)+4), 7}};
.extern .shared .align 16 .b8 dynamic[];
.func (.reg .b32 r) same(.reg .b32 x) {{ mov.b32 r, x; ret; }}
.visible .entry k(.param .u64 .ptr.global.align 16 out, .param .align 8 .b8 blob[24])
.maxntid 64,1,1 .pragma "nounroll"; {{
    .reg .b32 %r<4>; .reg .b64 %d<2>; .reg .pred %p<2>; .reg .v2 .f32 v; // a /* comment
    .loc 1 10 3
    ld.param.u64 %d0, [out]; /* another
    */ .loc 2 20 1, function_name $name, inlined_at 1 10 3
    shape: .callprototype (.param .b32 _) _ (.param .b32 _);
    list: .branchtargets a, b;
    brx.idx %r0, list;
a:  {{ .reg .b32 t; .param .b32 arg; st.param.b32 [arg], t;
      call (%r1),
        %d1, (arg), shape; }}
b:  .pragma "used_bytes_mask 15;";
    .loc 2 30 1, function_name $name+4, inlined_at 2 20 1
    @!%p0 ld.global.v2.f32 v, [%d0+-8];
}}
.file 1 "a//b\\303\\251 \\"c\\".cu", 0, 0
.section .debug_str {{ $name: .b8 107, 0 }}
"""


def in_kernel(body):
    return f"{HEADER}.entry k() {{ .reg .b32 %r<2>; .reg .b64 %d<2>; .reg .pred %p<2>;\n{body}\n}}"


def read_body(body):
    return read_module(in_kernel(body), "k.ptx").items[0].body


def test_a_whole_module():
    module = read_module(SAMPLE, "k.ptx")
    vprintf, pool, data, dynamic, same, kernel, section = module.items
    assert (module.version, module.target) == ("8.0", "sm_90a, debug")
    assert module.files == {1: 'a//bé "c".cu'}
    assert section.text == ".section .debug_str { $name: .b8 107, 0 }"
    assert (vprintf.linkage, vprintf.body, len(vprintf.params)) == ("extern", None, 2)
    assert (pool.size, [value.value for value in pool.initial]) == (24, [1, 0, 0, 2, 7])
    assert pool.prefix == ".global .attribute(.managed) .align 4 .u32"
    assert (data.size, data.initial[0]) == (2, AddressOf("pool", 4, True, 1))
    assert (dynamic.size, dynamic.align, dynamic.suffix) == (None, 16, "[]")
    assert same.body[0].operands == (Register("r", 32), Register("x", 32))
    assert [(p.space, p.size, p.align) for p in kernel.params] == [
        ("param", 8, 8),
        ("param", 24, 8),
    ]
    assert kernel.directives == [".maxntid 64, 1, 1", '.pragma "nounroll";']
    assert kernel.branch_targets == {"list": ["a", "b"]}
    assert kernel.prototypes == {"shape": ".callprototype (.param .b32 _) _ (.param .b32 _)"}
    *_, call, label, pragma, load = kernel.body
    assert call.operands[2:] == (Group("(", (Symbol("arg"),)), Symbol("shape"))
    assert (call.line, label, pragma) == (20, Label("b"), Pragma('"used_bytes_mask 15;"'))
    assert load.guard == Register("%p0", 1, negated=True)
    assert load.position == Position(2, 30, 1, Position(2, 20, 1, Position(1, 10, 3)))
    assert [register.bits for register in load.operands[0].items] == [32, 32]


@pytest.mark.parametrize(
    ("text", "operand"),
    [
        ("[ %d0 + 0 ]", Address(D0)),
        ("[%d0+-8]", Address(D0, -8)),
        ("[%d0-8+2]", Address(D0, -6)),
        ("[0x40]", Address(None, 64)),
        ("[%d0, {%r0, %r1}]", Address(D0, 0, (Group("{", (R0, R1)),))),
        ("_|%p0", Group("|", (Special("_"), P0))),
        ("{%r0,%r1} | %p0", Group("|", (Group("{", (R0, R1)), P0))),
        ("-%r0.b1", Selected("-", R0, ".b1")),
        ("%tid.x", Special("%tid.x")),
        ("k+4", Symbol("k", 4)),
        ("WARP_SZ", Immediate("32", 32)),
        ("010", Immediate("010", 8)),
        ("(0xF0 & 0xCC) ^ 1 << 1", Immediate("194", 194)),
        ("-7 / 2", Immediate("-3", -3)),
        ("-1 < 1U ? 5 : 6", Immediate("6", 6)),
        ("-0f3F800000", Immediate("0fBF800000", None)),
        ("1.0 / 4.0", Immediate("0d3FD0000000000000", None)),
    ],
)
def test_operands(text, operand):
    (instruction,) = read_body(f"future.op::x {text}, %r1;")
    assert instruction.operands == (operand, R1)
    assert type(instruction.operands[0]) is type(operand)


def test_inner_names_are_renamed_only_on_a_clash():
    scope = "{ .reg .b64 t, %r1; bra L; L: use t, %r1, %r0; }"
    body = read_body(f"{scope} {scope} L: use %r1;")
    first, second, outer = (s.operands for s in body if getattr(s, "opcode", "") == "use")
    labels = [statement.name for statement in body if isinstance(statement, Label)]
    assert (first[0].name, first[2], outer, labels[2]) == ("t", R0, (R1,), "L")
    assert len({register.name for register in (*first, *second, *outer)}) == 6
    assert len(set(labels)) == 3
    assert [body[0].operands, body[3].operands] == [(Symbol(name),) for name in labels[:2]]


def test_a_declaration_hides_an_outer_name_only_from_there_on():
    before, after = read_body("{ use %r0; .reg .b64 %r0; use %r0; }")
    assert (before.operands[0].bits, after.operands[0].bits) == (32, 64)


def test_line_ends_and_a_trailing_nul_do_not_matter():
    assert read_module(SAMPLE.replace("\n", "\r\n") + "\0", "k") == read_module(SAMPLE, "k")


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (" \n", 1, "empty"),
        ("\x7fELF\x02", 1, "not PTX"),
        (".version 8.0\n.address_size 64", 2, ".target"),
        (HEADER.replace("64", "32"), 3, "address_size 64"),
        (in_kernel("ret;")[:-1], 5, "truncated"),
        (in_kernel("add.s32 %r0, %r1;")[:-5], 5, "truncated"),
        (HEADER + "/* never closed;", 4, "cannot read|truncated"),
        (HEADER + ".entry k(.param .u32 n)", 4, "truncated"),
        (HEADER + ".global .u64 p = missing;", 4, "undefined"),
        (HEADER + ".global .u8 p[1] = {1, 2};", 4, "more initial values"),
        (HEADER + ".global .u8 p[1 << 60];", 4, "limit"),
        (HEADER + ".global .u8 p[2][1 << 40] = {{1}, {2}};", 4, "gaps"),
        (HEADER + ".entry k() {}\n.entry k() {}", 5, "defined twice"),
        (in_kernel("mov.b32 %r2, 1;"), 5, "undefined register '%r2'"),
        (in_kernel("mov.b32 %r01, 1;"), 5, "undefined register"),
        (in_kernel("{ inner: }\nbra inner;"), 6, "undefined label"),
        (in_kernel("ld.param. %r0, [0];"), 5, "cannot read"),
        (in_kernel("bra %r0;"), 5, "label"),
        (in_kernel("call f, ();"), 5, "undefined"),
        (in_kernel("@%r0 ret;"), 5, "not a predicate"),
        (in_kernel("mov.b32 %r0, 1\nret;"), 5, "cannot read"),
        (in_kernel("mov.b32 %r0, 1 / 0;"), 5, "division by zero"),
        (in_kernel("mov.b32 %r0, " + "9" * 5000 + ";"), 5, "cannot read|64 bits"),
        (in_kernel("mov.b32 %r0, \x1b[31m;"), 5, r"\\x1b"),
        (in_kernel("{" * 10**5), 5, "nested"),
        (in_kernel("use " + "-" * 10**5 + "1;"), 5, "nested"),
        (in_kernel("use " + "{" * 10**5 + "}" * 10**5 + ";"), 5, "nested"),
        (in_kernel("use " + "[" * 10**5 + "]" * 10**5 + ";"), 5, "nested|cannot read"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_bad_text_gets_one_message(text, line, message):
    with pytest.raises(InputError, match=message) as error:
        read_module(text, "bad.ptx")
    assert str(error.value).startswith(f"bad.ptx:{line}: ")


def test_inlining_chains_are_bounded_and_still_end_in_the_function():
    inlined = ".loc 1 2 0, function_name f, inlined_at 1 {} 0\n"
    (instruction,) = read_body(inlined.format(1) + inlined.format(2) * 1000 + "ret;")
    chain = [instruction.position]
    while chain[-1].inlined_at:
        chain.append(chain[-1].inlined_at)
    assert len(chain) <= MAX_INLINING
    assert chain[-1].line == 1


def test_time_grows_linearly():
    def seconds(count):
        scope = "{{ .reg .b32 t; L: add.s32 t, %x{}, 1; @%p0 bra L; }}\n"
        text = in_kernel(".reg .b32 %x<2000000000>;" + "".join(map(scope.format, range(count))))
        start = time.process_time()
        body = read_module(text, "big.ptx").items[0].body
        assert sum(isinstance(statement, Instruction) for statement in body) == 2 * count
        return time.process_time() - start

    assert seconds(10_000) < 40 * seconds(1000)


def test_damaged_text_is_read_or_refused():
    source = '__global__ void k(int *p) { int a[4] = {1, 2}; printf("%d", a[*p]); }'
    originals = [SAMPLE, compile_source(source, "k.cu", ())]
    rng = random.Random(0)
    refused = 0
    for _ in range(1500):
        text = mutate(rng.choice(originals), rng)
        try:
            read_module(text, "fuzz.ptx")
        except InputError as error:
            refused += 1
            assert 1 <= error.line <= text.count("\n") + 1
            assert str(error).isprintable()
    assert 0 < refused < 1500
