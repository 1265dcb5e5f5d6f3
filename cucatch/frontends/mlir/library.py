"""Translates the `math` ops that no instruction computes, and `gpu.printf`: all become calls.

The functions are CUDA's, from NVRTC, which are those that MLIR's own lowering calls.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Collection

from xdsl.dialects.builtin import BytesAttr, StringAttr
from xdsl.ir import Operation

from cucatch.errors import InputError
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.mlir import scalars
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Scalar, Unsupported
from cucatch.ptx_heads import VERSION_LINE

HANDLERS = Handlers()

# A factor for the operand, the instruction, and a factor for its result. There are none for f64.
_APPROXIMATE = {
    "math.exp": (math.log2(math.e), "ex2", 1.0),
    "math.exp2": (1.0, "ex2", 1.0),
    "math.log": (1.0, "lg2", math.log(2)),
    "math.log2": (1.0, "lg2", 1.0),
    "math.log10": (1.0, "lg2", math.log10(2)),
    "math.sin": (1.0, "sin", 1.0),
    "math.cos": (1.0, "cos", 1.0),
    "math.tanh": (1.0, "tanh", 1.0),
}
_FUNCTIONS = {
    **{name: name.removeprefix("math.") for name in _APPROXIMATE},
    **{
        f"math.{name}": name
        for name in (
            *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cosh"),
            *("erf", "erfc", "expm1", "log1p", "round", "sinh", "tan"),
        )
    },
    "math.powf": "pow",
    "arith.remf": "fmod",
}
_TYPES = {"f32": ("float", "f"), "f64": ("double", "")}
_NOT_CODE = re.compile(
    r"^\s*(\.(loc|file|version|target|address_size)\s|//).*\n|^\.visible ", re.MULTILINE
)
_PRINT = ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);"


def definitions(functions: Collection[str], name: str) -> tuple[str, str]:
    """The PTX version that these C functions need, and their code."""
    try:
        code = _compiled("\n".join(sorted(functions)))
    except InputError as error:
        raise InputError(f"its math comes from CUDA: {error.message}", name) from None
    version = VERSION_LINE.search(code)
    assert version is not None
    return version[1], _NOT_CODE.sub("", code)


@functools.lru_cache
def _compiled(source: str) -> str:
    return compile_source(source, "math.cu", ["-rdc=true"], architecture=75)


def _call(out: Emitter, function: str, scalar: Scalar, *operands: str) -> str:
    type_, suffix = _TYPES[scalar.kind]
    name, names = f"__mlir_{function}{suffix}", "abc"[: len(operands)]
    formals = ", ".join(f"{type_} {letter}" for letter in names)
    body = f"return {function}{suffix}({', '.join(names)});"
    out.unit.functions.add(f'extern "C" __device__ {type_} {name}({formals}) {{ {body} }}')
    return scalars.narrow(out, out.call(name, operands, scalar.kind), scalar)


@HANDLERS.add(*_FUNCTIONS)
@scalars.elementwise
def _function(out: Emitter, op: Operation) -> str:
    def scaled(register: str, factor: float) -> str:
        if factor == 1:
            return register
        return out.compute("f32", "mul.rn.f32", register, scalars.float_literal(factor))

    scalar, operands = Scalar.of_each(op.results[0].type), list(map(out.scalar, op.operands))
    if not scalar.floating:
        raise Unsupported(f"type {op.results[0].type}")
    if scalar.bits == 64 or op.name not in _APPROXIMATE:
        return _call(out, _FUNCTIONS[op.name], scalar, *operands)
    before, opcode, after = _APPROXIMATE[op.name]
    result = out.compute("f32", f"{opcode}.approx.f32", scaled(operands[0], before))
    return scalars.narrow(out, scaled(result, after), scalar)


@HANDLERS.add("gpu.printf")
def _print(out: Emitter, op: Operation) -> None:
    """As in C, narrow values are passed as `int` and `double`."""
    text = op.properties["format"]
    assert isinstance(text, StringAttr | BytesAttr)
    data = text.data if isinstance(text, BytesAttr) else text.data.encode(errors="surrogateescape")
    name, listed = out.unit.unique_name("format"), ", ".join(map(str, data + b"\0"))
    out.unit.declare(f".global .b8 {name}[{len(data) + 1}] = {{{listed}}};")
    out.unit.declare(_PRINT)
    area, end = out.unit.unique_name("printed"), 0
    out.variables.append(f".local .align 8 .b8 {area}[{8 * len(op.operands) or 8}];")
    base = out.compute("b64", "mov.u64", area)
    for value in op.operands:
        scalar, register = Scalar.of(value.type), out.scalar(value)
        passed = Scalar(64, floating=True) if scalar.floating else Scalar(scalar.width)
        if scalar.kind == "f32":
            register = out.compute("f64", "cvt.f64.f32", register)
        elif not scalar.floating:
            register = scalars.resize(out, register, scalar, passed, scalar.bits > 1)
        start = end + -end % passed.size
        scalars.store(out, "local", passed, f"[{base}+{start}]", register)
        end = start + passed.size
    format_ = out.compute("b64", "cvta.global.u64", out.compute("b64", "mov.u64", name))
    out.call("vprintf", (format_, out.compute("b64", "cvta.local.u64", base)), "b32")
