"""MLIR's scalar ops, compared with NumPy."""

import math

import numpy as np
import pytest
from mlir_helpers import bf16, from_bf16, kernel

DTYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "index": np.int64,
    "f16": np.float16,
    "bf16": np.uint16,
    "f32": np.float32,
    "f64": np.float64,
}


def elementwise(run, source, a, b, cases):
    """Each case is an op on %a and %b, its result type, and the expected values."""
    count = len(a)
    arguments = [f"%in{n}: memref<{count}x{source}>" for n in "ab"]
    body = [f"%{n} = memref.load %in{n}[%i] : memref<{count}x{source}>" for n in "ab"]
    for n, (op, result, _) in enumerate(cases):
        arguments.append(f"%out{n}: memref<{count}x{result}>")
        body.append(f"%r{n} = {op}\nmemref.store %r{n}, %out{n}[%i] : memref<{count}x{result}>")
    outputs = [np.zeros(count, DTYPES[result]) for _, result, _ in cases]
    assert run(kernel(", ".join(arguments), "\n".join(body)), (a, b, *outputs), (count,)) == []
    return outputs


def assert_exact(run, source, a, b, cases):
    for output, (op, _, expected) in zip(elementwise(run, source, a, b, cases), cases, strict=True):
        np.testing.assert_array_equal(output, np.asarray(expected).astype(output.dtype), op)


def power(x, bits):
    return np.uint64(pow(x, x, 1 << bits)).view(np.int64) if x >= 0 else -1 * (x == -1)


@pytest.mark.parametrize("t", ["i8", "i16", "i32", "i64"])
def test_integer_arithmetic(run, t):
    limits, generator = np.iinfo(DTYPES[t]), np.random.default_rng(1)
    a, b = generator.integers(limits.min + 1, limits.max, (2, 64), DTYPES[t])
    b[:32] = generator.choice([-7, -2, -1, 1, 2, 3, 7], 32)
    b[b == 0] = 1
    ua, ub = a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")
    binary = {
        "addi": a + b,
        "subi": a - b,
        "muli": a * b,
        "divsi": (a - np.fmod(a, b)) // b,
        "remsi": np.fmod(a, b),
        "divui": ua // ub,
        "remui": ua % ub,
        "floordivsi": a // b,
        "ceildivsi": -(-a // b),
        "ceildivui": ua // ub + (ua % ub != 0),
        "minsi": np.minimum(a, b),
        "maxsi": np.maximum(a, b),
        "minui": np.minimum(ua, ub),
        "maxui": np.maximum(ua, ub),
        "andi": a & b,
        "ori": a | b,
        "xori": a ^ b,
    }
    tests = {
        "eq": a == b,
        "ne": a != b,
        "slt": a < b,
        "sge": a >= b,
        "ule": ua <= ub,
        "ugt": ua > ub,
    }
    lengths = np.array([int(x).bit_length() for x in ua])
    cases = [(f"arith.{op} %a, %b : {t}", t, result) for op, result in binary.items()]
    cases += [(f"arith.cmpi {op}, %a, %b : {t}", "i1", result) for op, result in tests.items()]
    cases += [
        (f"arith.constant 3 : {t}", t, np.full(64, 3)),
        (f"arith.shli %a, %r{len(cases)} : {t}", t, a << 3),
        (f"arith.shrsi %a, %r{len(cases)} : {t}", t, a >> 3),
        (f"arith.shrui %a, %r{len(cases)} : {t}", t, ua >> 3),
        (f"math.absi %a : {t}", t, abs(a)),
        (f"math.ctpop %a : {t}", t, np.bitwise_count(ua)),
        (f"math.ctlz %a : {t}", t, limits.bits - lengths),
        (f"math.cttz %b : {t}", t, np.bitwise_count((ub & -ub) - 1)),
        (f"arith.index_castui %a : {t} to index", "index", ua),
        (f"math.ipowi %a, %r{len(cases)} : {t}", t, a * a * a),
        (f"math.ipowi %b, %b : {t}", t, [power(int(x), limits.bits) for x in b]),
        (f"arith.index_cast %a : {t} to index", "index", a),
        (f"arith.trunci %a : {t} to i1", "i1", a & 1),
        (f"arith.sitofp %a : {t} to f32", "f32", a),
        (f"arith.uitofp %a : {t} to f64", "f64", ua),
    ]
    if t != "i64":
        cases += [
            (f"arith.extsi %a : {t} to i64", "i64", a),
            (f"arith.extui %a : {t} to i64", "i64", ua),
        ]
    if t != "i8":
        cases += [(f"arith.trunci %a : {t} to i8", "i8", a)]
    assert_exact(run, t, a, b, cases)


def test_booleans(run):
    a, b = np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1], bool)
    cases = [
        ("arith.constant true", "i1", [1] * 4),
        ("arith.xori %a, %r0 : i1", "i1", ~a),
        ("arith.addi %a, %b : i1", "i1", a ^ b),
        ("arith.select %a, %b, %r1 : i1", "i1", np.where(a, b, ~a)),
        ("arith.cmpi slt, %a, %b : i1", "i1", a & ~b),
        ("arith.extsi %a : i1 to i32", "i32", -a.astype(int)),
        ("arith.extui %a : i1 to i64", "i64", a),
    ]
    assert_exact(run, "i1", a, b, cases)


@pytest.mark.parametrize("t", ["f16", "f32", "f64"])
def test_float_arithmetic(run, t):
    a, b = (np.random.default_rng(2).standard_normal((2, 32)) * 9).astype(DTYPES[t])
    b[0], b[1], a[2] = np.nan, a[1], 2.5
    binary = {
        "arith.addf": a + b,
        "arith.subf": a - b,
        "arith.mulf": a * b,
        "arith.divf": a / b,
        "arith.maximumf": np.maximum(a, b),
        "arith.minimumf": np.minimum(a, b),
        "arith.maxnumf": np.fmax(a, b),
        "arith.minnumf": np.fmin(a, b),
        "math.copysign": np.copysign(a, b),
    }
    unary = {
        "math.absf": abs(a),
        "arith.negf": -a,
        "math.floor": np.floor(a),
        "math.ceil": np.ceil(a),
        "math.trunc": np.trunc(a),
        "math.roundeven": np.rint(a),
    }
    tests = {
        "olt": a < b,
        "oeq": a == b,
        "uge": ~(a < b),
        "une": a != b,
        "uno": b != b,
        "true": a == a,
    }
    cases = [(f"{op} %a : {t}", t, result) for op, result in unary.items()]
    cases += [(f"{op} %a, %b : {t}", t, result) for op, result in binary.items()]
    cases += [(f"arith.cmpf {op}, %a, %b : {t}", "i1", result) for op, result in tests.items()]
    bits = f"i{t[1:]}"
    cases += [
        (f"arith.bitcast %a : {t} to {bits}", bits, a.view(DTYPES[bits])),
        (f"arith.bitcast %r{len(cases)} : {bits} to {t}", t, a),
        (f"math.sqrt %r0 : {t}", t, np.sqrt(abs(a))),
        (f"arith.constant 0.1 : {t}", t, np.full(32, 0.1)),
        (f"arith.fptosi %a : {t} to i32", "i32", a),
        (f"arith.fptoui %r0 : {t} to i8", "i8", abs(a)),
    ]
    for other in {"f16", "f32", "f64"} - {t}:
        cases.append((f"arith.{'extf' if other > t else 'truncf'} %a : {t} to {other}", other, a))
    assert_exact(run, t, a, b, cases)


def test_approximate_math(run):
    a = np.linspace(0.1, 3, 32, dtype=np.float32)
    names = ["exp", "exp2", "log", "log2", "log10", "sin", "cos", "tanh"]
    cases = [(f"math.{name} %a : f32", "f32", getattr(np, name)(a)) for name in names]
    cases.append(("math.rsqrt %a : f32", "f32", a**-0.5))
    for output, (op, _, expected) in zip(elementwise(run, "f32", a, a, cases), cases, strict=True):
        tolerance = 1e-3 if "tanh" in op else 1e-5
        np.testing.assert_allclose(output, expected, tolerance, 1e-5, err_msg=op)


@pytest.mark.parametrize(("t", "tolerance"), [("f16", 2e-3), ("f32", 1e-6), ("f64", 1e-14)])
def test_math_from_cuda(run, t, tolerance):
    a, b = np.linspace(-0.9, 0.8, 8).astype(DTYPES[t]), np.linspace(1.5, 5, 8).astype(DTYPES[t])
    x, y = a.astype(float), b.astype(float)
    of_a = ["acos", "asin", "asinh", "atan", "atanh", "cbrt", "cosh", "erf", "erfc", "expm1"]
    of_a += ["log1p", "sinh", "tan", *["exp", "exp2", "sin", "cos", "tanh"] * (t == "f64")]
    of_b = ["acosh", *["log", "log2", "log10"] * (t == "f64")]
    cases = [(f"math.{n} %a : {t}", t, list(map(getattr(math, n), x))) for n in of_a]
    cases += [(f"math.{n} %b : {t}", t, list(map(getattr(math, n), y))) for n in of_b]
    cases += [
        ("arith.constant -3 : i32", "i32", [-3] * 8),
        (f"math.fpowi %b, %r{len(cases)} : {t}, i32", t, y**-3),
        (f"math.round %b : {t}", t, np.floor(y + 0.5)),
        (f"math.atan2 %a, %b : {t}", t, np.arctan2(x, y)),
        (f"math.powf %b, %a fastmath<fast> : {t}", t, y**x),
        (f"arith.remf %b, %a : {t}", t, np.fmod(y, x)),
    ]
    for output, (op, _, expected) in zip(elementwise(run, t, a, b, cases), cases, strict=True):
        np.testing.assert_allclose(output, expected, tolerance, err_msg=op)


@pytest.mark.parametrize("t", ["f16", "f32", "f64"])
def test_classes_of_floats(run, t):
    tiny = np.finfo(DTYPES[t]).smallest_normal
    a = np.array([0, tiny / 2, -tiny, 1, -np.inf, np.nan], DTYPES[t])
    kinds = {"nan": np.isnan(a), "inf": np.isinf(a), "finite": np.isfinite(a)}
    kinds["normal"] = [0, 0, 1, 1, 0, 0]
    assert_exact(run, t, a, a, [(f"math.is{n} %a : {t}", "i1", kinds[n]) for n in kinds])


def test_bf16_is_rounded_after_each_op(run):
    a, b = bf16(np.random.default_rng(3).standard_normal((2, 64)) * 9)
    a[:3], b[:3] = bf16([1, 1 + 2**-7, 3e38]), bf16([2**-8, 2**-8, 3e38])  # ties, and an overflow
    x, y = from_bf16(a), from_bf16(b)
    with np.errstate(over="ignore"):
        cases = [
            ("arith.addf %a, %b : bf16", "bf16", bf16(x + y)),
            ("arith.mulf %r0, %b : bf16", "bf16", bf16(from_bf16(bf16(x + y)) * y)),
            ("arith.extf %a : bf16 to f64", "f64", x),
            ("arith.truncf %r2 : f64 to bf16", "bf16", a),
            ("arith.constant 0.1 : bf16", "bf16", bf16([0.1] * 64)),
            ("arith.bitcast %a : bf16 to i16", "i16", a.view(np.int16)),
            ("arith.bitcast %r5 : i16 to f16", "f16", a.view(np.float16)),
            ("arith.cmpf olt, %a, %b : bf16", "i1", x < y),
            ("arith.subf %r0, %r0 : bf16", "bf16", [0, 0, 0x7FC0, *[0] * 61]),
        ]
    assert_exact(run, "bf16", a, b, cases)
