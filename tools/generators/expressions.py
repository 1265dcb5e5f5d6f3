"""Expressions whose text is both C++ and Python, so that a kernel's indices can be worked out."""

from collections.abc import Callable
from typing import Any

MACROS = """\
#define DIV(a, b) ((a) / (b))
#define MOD(a, b) ((a) % (b))
#define AND(a, b) ((a) && (b))
#define OR(a, b) ((a) || (b))
#define PICK(c, a, b) ((c) ? (a) : (b))
#define POPC(x) __popc(x)
#define AROUND(x, n) ((x) < 0 ? (x) + (n) : (x))
#define FOLD(x) ((x) < 0 ? -1 - (x) : (x))
#define REFLECT(x, last) min((x), (last) - (x))
#define QUOTIENT(x, d) ((d) & (d) - 1 ? (x) / (d) : (x) >> __popc((d) - 1))
#define REMAINDER(x, d) ((d) & (d) - 1 ? (x) % (d) : (x) & (d) - 1)
#define I32(x) ((int)(x))
#define U32(x) ((unsigned)(x))
#define I64(x) ((long long)(x))
#define U64(x) ((unsigned long long)(x))
"""


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _cast(bits: int, signed: bool) -> Callable[[int], int]:
    lowest = -(1 << bits - 1) if signed else 0
    return lambda value: (value - lowest) % (1 << bits) + lowest


FUNCTIONS: dict[str, Any] = {
    "DIV": _divide,
    "MOD": lambda a, b: a - _divide(a, b) * b,
    "AND": lambda a, b: a and b,
    "OR": lambda a, b: a or b,
    "PICK": lambda c, a, b: a if c else b,
    "POPC": int.bit_count,
    "AROUND": lambda x, n: x + n if x < 0 else x,
    "FOLD": lambda x: max(x, -1 - x),
    "REFLECT": lambda x, last: min(x, last - x),
    "QUOTIENT": lambda x, d: x // d,
    "REMAINDER": lambda x, d: x % d,
    "I32": _cast(32, True),
    "U32": _cast(32, False),
    "I64": _cast(64, True),
    "U64": _cast(64, False),
}
