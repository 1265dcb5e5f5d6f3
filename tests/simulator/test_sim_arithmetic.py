"""Single instructions, bit for bit: against exact arithmetic in Python, and against a GPU."""

import itertools
import math
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from sim_harness import HEADER, launch

from cucatch.runtime.gpu import GpuDevice
from cucatch.simulator import SimDevice

MODES = ("rn", "rz", "rm", "rp")
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}  # exponent, fraction
INTEGERS = ("u16", "s16", "u32", "s32", "u64", "s64")
COLUMNS = 4


def bits_of(kind):
    """Besides PTX's types, `n32` is a small number and `z32` a divisor."""
    return 32 if kind.endswith("x2") else int(kind.lstrip("bfsunz"))


def kernel(name, code, result, sources):
    """`code` is an opcode, or statements that compute d from x0, x1... with predicate p."""
    if ";" not in code:
        code += f" d, {', '.join(f'x{i}' for i in range(len(sources)))};"
    loads = "".join(
        f".reg .b{max(bits_of(kind), 16)} x{i}; ld.global.b{bits_of(kind)} x{i}, [row+{8 * i}];"
        for i, kind in enumerate(sources)
    )
    return f""".visible .entry {name}(.param .u64 rows) {{
        .reg .b64 row; .reg .b32 i, block; .reg .pred p; .reg .b{max(bits_of(result), 16)} d;
        mov.u32 i, %tid.x; mov.u32 block, %ctaid.x; mad.lo.u32 i, block, 32, i;
        ld.param.u64 row, [rows]; mad.wide.u32 row, i, {8 * COLUMNS}, row;
        {loads} {code} st.global.u64 [row], 0; st.global.b{bits_of(result)} [row], d; ret; }}\n"""


def evaluate(device, module, name, columns):
    count = len(columns[0])
    rows = np.zeros((-(-count // 32) * 32, COLUMNS), np.uint64)
    rows[:count, : len(columns)] = np.array(columns, np.uint64).T
    launch(device, module, name, rows, grid=len(rows) // 32)
    return rows[:count, 0].tolist()


def simulate(code, result, sources, columns):
    device = SimDevice()
    module = device.load(HEADER + kernel("k", code, result, sources), "k.ptx")
    return evaluate(device, module, "k", columns)


def samples(kind, count, rng):
    """Edge values, random bits, and numbers close enough in size to round and cancel."""
    if kind.endswith("x2"):
        return samples(kind[:-2], count, rng) << 16 | samples(kind[:-2], count, rng)
    if kind[0] == "n":
        return rng.integers(0, 70, count, np.uint64)
    bits = bits_of(kind)
    top = 1 << bits - 1
    noise = rng.integers(0, 2 * top, count, np.uint64)
    if kind in FLOATS:
        exponent, fraction = FLOATS[kind]
        one, infinity = (1 << exponent - 1) - 1 << fraction, (1 << exponent) - 1 << fraction
        edges = [0, 1, 1 << fraction, one, one + 1, one - 1, infinity - 1, infinity]
        edges += [edge | top for edge in edges] + [infinity | 1 << fraction - 1]
        short = noise >> bits - fraction - 3 >> (cut := rng.integers(0, fraction, count, np.uint64))
        near = (short << cut) + (one - (2 << fraction)) | noise << bits - 1 & top
    else:
        edges = [0, 1, 2, top - 1, top, top + 1, 2 * top - 1]
        near = noise >> rng.integers(0, bits, count, np.uint64)
    pools = [rng.choice(np.array(edges, np.uint64), count), noise, near]
    values = np.choose(rng.choice(3, count, p=[0.3, 0.25, 0.45]), pools)
    return np.maximum(values, 1) if kind[0] == "z" else values


def sample_columns(sources, count):
    rng = np.random.default_rng(7)
    return [samples(kind, count, rng).tolist() for kind in sources]


def integer_value(bits, kind):
    width = bits_of(kind)
    return bits - (bits >> width - 1 << width) if kind[0] == "s" else bits


def float_value(bits, kind):
    """A fraction, or None for what is not finite."""
    exponent, fraction = FLOATS[kind]
    field, mantissa = bits >> fraction & (1 << exponent) - 1, bits & (1 << fraction) - 1
    if field == (1 << exponent) - 1:
        return None
    scale = Fraction(2) ** (max(field, 1) - (1 << exponent - 1) + 1 - fraction)
    return (-1) ** (bits >> exponent + fraction) * (mantissa + (bool(field) << fraction)) * scale


def rounded(exact, kind, mode):
    """The bits of a non-zero fraction, found by bisection over all encodings."""
    exponent, fraction = FLOATS[kind]
    infinity = (1 << exponent) - 1 << fraction
    size, low, high = abs(exact), 0, infinity
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if float_value(middle, kind) <= size else (low, middle)
    below, above = float_value(low, kind), float_value(high, kind) or 2 ** (1 << exponent - 1)
    if mode == "rn":
        outwards = (size - below, low % 2) > (above - size, 0)
    else:
        outwards = size != below and mode == ("rm" if exact < 0 else "rp")
    return low + outwards | (exact < 0) << exponent + fraction


def truncated(a, b):
    return math.trunc(Fraction(a, b))


INTEGER_RULES = {
    "add": lambda w, a, b: a + b,
    "min": lambda w, a, b: min(a, b),
    "mul.hi": lambda w, a, b: a * b >> w,
    "mad.lo": lambda w, a, b, c: a * b + c,
    "mad.hi": lambda w, a, b, c: (a * b >> w) + c,
    "sad": lambda w, a, b, c: abs(a - b) + c,
    "div": lambda w, a, b: truncated(a, b) if b else -1,
    "rem": lambda w, a, b: a - b * truncated(a, b) if b else -1,
}
FLOAT_RULES = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: b and a / b,
    "fma": lambda a, b, c: a * b + c,
}


@pytest.mark.parametrize("kind", INTEGERS)
def test_integer_arithmetic(kind):
    width = bits_of(kind)
    for name, rule in INTEGER_RULES.items():
        sources = [kind] * (rule.__code__.co_argcount - 1)
        columns = sample_columns(sources, 200)
        rows = ([integer_value(x, kind) for x in row] for row in zip(*columns, strict=True))
        expected = [rule(width, *row) % (1 << width) for row in rows]
        assert simulate(f"{name}.{kind}", kind, sources, columns) == expected, name


@pytest.mark.parametrize(
    ("kind", "mode"), [*itertools.product(("f32", "f64"), MODES), ("f16", "rn"), ("bf16", "rn")]
)
def test_floating_point_is_exactly_rounded(kind, mode):
    for name, rule in FLOAT_RULES.items():
        sources = [kind] * rule.__code__.co_argcount
        columns = sample_columns(sources, 60)
        results = simulate(f"{name}.{mode}.{kind}", kind, sources, columns)
        for result, *row in zip(results, *columns, strict=True):
            values = [float_value(bits, kind) for bits in row]
            if None not in values and (exact := rule(*values)):
                assert result == rounded(exact, kind, mode), (name, row)


@pytest.mark.parametrize("mode", MODES)
def test_conversions_are_exactly_rounded(mode):
    pairs = [("f32", "f64"), ("f16", "f32"), ("bf16", "f32"), ("f32", "s64"), ("f64", "u64")]
    for target, source in pairs:
        (column,) = sample_columns([source], 80)
        results = simulate(f"cvt.{mode}.{target}.{source}", target, [source], [column])
        for result, bits in zip(results, column, strict=True):
            if exact := (float_value if source in FLOATS else integer_value)(bits, source):
                assert result == rounded(Fraction(exact), target, mode), (target, source, bits)


CARRY = "add.cc.u32 i, x0, x1; addc.cc.u32 i, x2, 0; addc.u32 d, i, 16;"
BORROW = "sub.cc.u32 i, x0, x1; subc.u32 d, x2, 0;"
LESS = "setp.{}.f32 p, x0, x1; selp.b32 d, 1, 0, p;"


@pytest.mark.parametrize(
    ("code", "result", "source", "operands", "expected"),
    [
        ("shl.b32", "b32", "b32", (1, 32), 0),
        ("shr.s32", "b32", "b32", (0x80000000, 99), 0xFFFFFFFF),
        ("shf.r.wrap.b32", "b32", "b32", (0x12345678, 0xAB, 40), 0xAB123456),
        ("shf.l.clamp.b32", "b32", "b32", (7, 9, 40), 7),
        ("prmt.b32", "b32", "b32", (0x44332211, 0x88776655, 0xF740), 0xFF885511),
        ("bfe.s32", "b32", "b32", (0x0F00, 8, 4), 0xFFFFFFFF),
        ("bfe.u32", "b32", "b32", (0xF0000000, 30, 8), 3),
        ("bfi.b32", "b32", "b32", (0xAB, 0xFFFFFFFF, 4, 4), 0xFFFFFFBF),
        ("lop3.b32 d, x0, x1, x2, 0xCA;", "b32", "b32", (0xFF00, 0x1234, 0x5678), 0x1278),
        ("dp4a.s32.u32", "b32", "b32", (0xFF020304, 0xFF010101, 300), 54),
        ("brev.b32", "b32", "b32", (6,), 0x60000000),
        ("clz.b64", "b32", "b64", (2**63 - 1,), 1),
        ("bfind.s32", "b32", "b32", (0xFFFFFFF0,), 3),
        ("fns.b32", "b32", "b32", (0xAAAAAAAA, 3, 2), 5),
        ("mul24.hi.s32", "b32", "b32", (0xFFFFFF, 0x10000), 0xFFFFFFFF),
        ("add.sat.s32", "b32", "b32", (0x7FFFFFFF, 5), 0x7FFFFFFF),
        (CARRY, "b32", "b32", (0xFFFFFFFF, 1, 0xFFFFFFFF), 17),
        (BORROW, "b32", "b32", (1, 2, 10), 9),
        ("cvt.s32.s8", "b32", "b32", (0x180,), 0xFFFFFF80),
        ("cvt.sat.u8.s32", "b32", "b32", (300,), 255),
        ("cvt.rni.s32.f32", "b32", "b32", (0x40200000,), 2),
        ("cvt.rzi.s32.f32", "b32", "b32", (0x7F800000,), 0x7FFFFFFF),
        ("cvt.rzi.s32.f32", "b32", "b32", (0x7FC00000,), 0),
        ("cvt.rn.f16x2.f32", "b32", "b32", (0x3F800000, 0xC0000000), 0x3C00C000),
        ("cvt.rn.satfinite.e4m3x2.f32", "b16", "b32", (0x7F800000, 0x3F800000), 0x7E38),
        ("add.f32", "b32", "b32", (0x7F800000, 0xFF800000), 0x7FFFFFFF),
        ("add.rm.f32", "b32", "b32", (0x3F800000, 0xBF800000), 0x80000000),
        ("fma.rn.f32", "b32", "b32", (0x3F800800, 0x3F800800, 0x1E000000), 0x3F801001),
        ("add.ftz.f32", "b32", "b32", (1, 1), 0),
        ("sqrt.rp.f32", "b32", "b32", (0x40000000,), 0x3FB504F4),
        ("min.f32", "b32", "b32", (0, 0x80000000), 0x80000000),
        ("max.f32", "b32", "b32", (0x7FC00000, 5), 5),
        ("add.f16x2", "b32", "b32", (0x3C004000, 0x3C004000), 0x40004400),
        (LESS.format("lt"), "b32", "b32", (0x7FC00000, 0), 0),
        (LESS.format("ltu"), "b32", "b32", (0x7FC00000, 0), 1),
    ],
)
def test_worked_examples(code, result, source, operands, expected):
    columns = [[operand] for operand in operands]
    assert simulate(code, result, [source] * len(operands), columns) == [expected]


def integer_cases():
    for kind in INTEGERS:
        for name, rule in INTEGER_RULES.items():
            last = f"z{bits_of(kind)}" if name in ("div", "rem") else kind
            yield f"{name}.{kind}", kind, [kind] * (rule.__code__.co_argcount - 2) + [last]
        yield f"shr.{kind}", kind, [kind, "n32"]
        yield f"set.le.u32.{kind}", "u32", [kind, kind]
    for kind in INTEGERS[2:]:
        yield f"bfe.{kind}", kind, [kind, "n32", "n32"]
        yield from ((f"bfind{form}.{kind}", "u32", [kind]) for form in ("", ".shiftamt"))
    for kind in ("b32", "b64"):
        yield f"bfi.{kind}", kind, [kind, kind, "n32", "n32"]
        yield f"shl.{kind}", kind, [kind, "n32"]
        yield f"brev.{kind}", kind, [kind]
        yield from ((f"{name}.{kind}", "u32", [kind]) for name in ("clz", "popc"))
    for code in (
        *(f"prmt.b32{mode}" for mode in ("", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16")),
        *(f"shf.{way}.{mode}.b32" for way in "lr" for mode in ("wrap", "clamp")),
        *("dp4a.s32.u32", "dp2a.hi.u32.s32", "mad24.hi.s32", "mad24.lo.u32", "mad.hi.sat.s32"),
        *(CARRY, BORROW, "lop3.b32 d, x0, x1, x2, 0x96;"),
        "mad.lo.cc.u32 i, x0, x1, x2; madc.hi.u32 d, x0, x1, 0;",
    ):
        yield code, "b32", ["b32"] * 3
    for code in ("bmsk.clamp.b32", "bmsk.wrap.b32", "szext.clamp.s32", "szext.wrap.u32"):
        yield code, "b32", ["n32"] * 2
    for code in ("add.sat.s32", "min.relu.s16x2", "add.u16x2"):
        yield code, "b32", ["b32"] * 2
    yield "mad.wide.s32", "s64", ["s32", "s32", "s64"]


def float_cases():
    arities = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "sqrt": 1, "rcp": 1}
    for (name, arity), mode, kind in itertools.product(arities.items(), MODES, ("f32", "f64")):
        yield f"{name}.{mode}.{kind}", kind, [kind] * arity
    for name, form in itertools.product(("add", "mul", "fma"), ("ftz.f32", "sat.f32", "sat.f16")):
        yield f"{name}.rn.{form}", form[4:], [form[4:]] * arities[name]
    for kind in (*FLOATS, "f16x2", "bf16x2"):
        yield from ((f"{name}.{kind}", kind, [kind] * 2) for name in ("min", "max"))
        if "16" in kind:
            yield from (
                (f"{n}.rn.{kind}", kind, [kind] * arities[n]) for n in ("add", "mul", "fma")
            )
    for kind in ("f32", "f64"):
        yield from ((f"{name}.{kind}", kind, [kind]) for name in ("abs", "neg"))
        yield f"copysign.{kind}", kind, [kind] * 2
        yield from ((f"set.{test}.u32.{kind}", "u32", [kind] * 2) for test in ("ne", "geu", "nan"))


def conversion_cases():
    for mode, kind in itertools.product(MODES, ("f16", "f32", "f64")):
        yield f"cvt.{mode}i.{kind}.{kind}", kind, [kind]
        for integer in INTEGERS[1:]:
            yield f"cvt.{mode}i.{integer}.{kind}", integer, [kind]
            yield f"cvt.{mode}.{kind}.{integer}", kind, [integer]
    for mode, (to, of) in itertools.product(
        MODES, [("f32", "f64"), ("f16", "f32"), ("bf16", "f32")]
    ):
        yield f"cvt.{mode}.{to}.{of}", to, [of]
    for to, of in [("f64", "f32"), ("f32", "f16"), ("f32", "bf16"), ("s64", "s16"), ("u16", "s64")]:
        yield f"cvt.{to}.{of}", to, [of]
    yield from ((f"cvt.sat.{to}.s64", to, ["s64"]) for to in ("u16", "s32", "u64"))
    yield "cvt.rn.relu.f16x2.f32", "b32", ["f32"] * 2
    yield from ((f"cvt.rn.satfinite.{to}.f32", "b16", ["f32"] * 2) for to in ("e4m3x2", "e5m2x2"))


CASES = [*integer_cases(), *float_cases(), *conversion_cases()]
ALL_KERNELS = HEADER.replace("8.0", "8.1") + "".join(
    kernel(f"k{number}", *case) for number, case in enumerate(CASES)
)


def all_results(device, count):
    module = device.load(ALL_KERNELS, "arithmetic.ptx")
    for number, (_, _, sources) in enumerate(CASES):
        columns = sample_columns(sources, count)
        yield columns, evaluate(device, module, f"k{number}", columns)


def test_every_case_for_the_gpu_assembles_and_gives_varied_results(tmp_path):
    for case, (_, results) in zip(CASES, all_results(SimDevice(), 64), strict=True):
        assert len(set(results)) > 1, case
    if not shutil.which("ptxas"):
        pytest.skip("needs ptxas")
    (path := tmp_path / "arithmetic.ptx").write_text(ALL_KERNELS)
    subprocess.run(["ptxas", "-arch=sm_90", "-O0", path, "-o", tmp_path / "cubin"], check=True)


def is_same(kind, a, b):
    """Which NaN a double holds depends on the order in which ptxas puts the operands."""
    return a == b or (kind == "f64" and min(a % 2**63, b % 2**63) > 0x7FF << 52)


@pytest.mark.gpu
def test_simulator_matches_the_gpu():
    differences = []
    both = zip(CASES, all_results(SimDevice(), 1024), all_results(GpuDevice(), 1024), strict=True)
    for (code, kind, _), (columns, simulated), (_, real) in both:
        rows = zip(simulated, real, *columns, strict=True)
        if wrong := [" ".join(map(hex, row)) for row in rows if not is_same(kind, *row[:2])]:
            differences.append(f"{code} ({len(wrong)}): {'; '.join(wrong[:3])}")
    if differences:
        pytest.fail("\n".join(["simulator, GPU, operands:", *differences]), pytrace=False)
