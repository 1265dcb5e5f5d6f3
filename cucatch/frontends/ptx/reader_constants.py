"""PTX literals and constant expressions, and the helpers that all of the reader shares."""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from cucatch.frontends.ptx.syntax import Immediate

#: PTX that is nested more than {} levels deep is refused.
MAX_NESTING = 100  # of scopes, brackets and operators
NAME = r"(?:[A-Za-z][A-Za-z0-9_$]*+|[_$%][A-Za-z0-9_$]++)"
WARP_SIZE = 32

_WORD = 1 << 64
_FLOAT = (
    r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}"
    r"|(?:[0-9]++\.[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]+)?|[0-9]++[eE][-+]?[0-9]+"
)
_INTEGER = r"(?:0[xX][0-9a-fA-F]{1,64}|0[bB][01]{1,64}|0[0-7]{0,64}|[1-9][0-9]{0,64})U?"
_IS_FLOAT = re.compile(_FLOAT).fullmatch
_IS_INTEGER = re.compile(_INTEGER).fullmatch
_TOKENS = re.compile(rf"{_FLOAT}|{_INTEGER}|\(\s*\.[su]64\s*\)|\w+|<<|>>|[<>=!]=|&&|\|\||\S")
_BRACKETS_AND_COMMAS = re.compile(r"[][(){},]")

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_TESTS: dict[str, Callable[[float, float], object]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "&&": lambda a, b: a and b,
    "||": lambda a, b: a or b,
}
_FLOAT_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_INTEGER_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "%": lambda a, b: (a % _WORD) % (b % _WORD),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << min(b % _WORD, 64),
    ">>": lambda a, b: a >> min(b % _WORD, 64),
}


class MalformedError(Exception):
    """What is wrong with the statement being read. The reader adds the file and line."""


def quoted(text: str) -> str:
    """A short, printable excerpt for a message."""
    text = " ".join(text[:200].split())
    return ascii(text if len(text) <= 60 else text[:57] + "...")


def split_list(text: str) -> list[str]:
    """Split at the commas that no bracket encloses."""
    parts = []
    depth = start = 0
    for match in _BRACKETS_AND_COMMAS.finditer(text):
        mark = match[0]
        if mark in "([{":
            depth += 1
            if depth > MAX_NESTING:
                raise MalformedError(f"brackets are nested more than {MAX_NESTING} deep")
        elif mark != ",":
            depth -= 1
        elif depth == 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    if depth:
        raise MalformedError(f"unbalanced brackets in {quoted(text)}")
    parts.append(text[start:].strip())
    return parts


@lru_cache(maxsize=4096)
def read_constant(text: str) -> Immediate:
    """A literal as it was written, or an expression folded."""
    if _IS_FLOAT(text):
        return Immediate(text, None)
    if _IS_INTEGER(text):
        return Immediate(text, _integer_literal(text).value)
    if text[:3].lower() == "-0f" and _IS_FLOAT(text[1:]):
        return Immediate(f"0f{int(text[3:], 16) ^ 1 << 31:08X}", None)
    result = _Expression(text).evaluate()
    if isinstance(result, float):
        return Immediate("0d" + struct.pack(">d", result).hex().upper(), None)
    return Immediate(str(result.value), result.value)


def read_integer(text: str) -> int:
    value = read_constant(text.strip()).value
    if value is None:
        raise MalformedError(f"expected an integer, found {quoted(text)}")
    return value


def float_value(literal: str) -> float:
    """The value of a floating-point literal."""
    kind = literal[:2].lower()
    if kind in ("0f", "0d"):
        return float(struct.unpack(">" + kind[1], bytes.fromhex(literal[2:]))[0])
    return float(literal)


class _Integer(NamedTuple):
    value: int
    unsigned: bool


def _wrapped(value: int, unsigned: bool) -> _Integer:
    value %= _WORD
    return _Integer(value if unsigned or value < _WORD // 2 else value - _WORD, unsigned)


def _integer_literal(text: str) -> _Integer:
    digits = text.removesuffix("U")
    value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
    if value >= _WORD:
        raise MalformedError(f"{quoted(text)} does not fit in 64 bits")
    return _Integer(value, digits != text or value >= _WORD // 2)


class _Expression:
    """Precedence climbing, with C's rules on 64-bit integers and doubles."""

    def __init__(self, text: str) -> None:
        self._tokens = ["", *reversed(_TOKENS.findall(text))]
        self._invalid = MalformedError(f"cannot read {quoted(text)}")

    def evaluate(self) -> _Integer | float:
        try:
            result = self._conditional(0)
        except ZeroDivisionError:
            raise MalformedError("division by zero in a constant expression") from None
        self._expect("")
        return result

    def _expect(self, token: str) -> None:
        if self._tokens.pop() != token:
            raise self._invalid

    def _conditional(self, depth: int) -> _Integer | float:
        condition = self._binary(0, depth)
        if self._tokens[-1] != "?":
            return condition
        self._tokens.pop()
        chosen = self._conditional(depth + 1)
        self._expect(":")
        otherwise = self._conditional(depth + 1)
        return chosen if self._integer(condition).value else otherwise

    def _binary(self, lowest: int, depth: int) -> _Integer | float:
        left = self._unary(depth)
        while (level := _PRECEDENCE.get(self._tokens[-1], -1)) >= lowest:
            sign = self._tokens.pop()
            left = self._apply(sign, left, self._binary(level + 1, depth + 1))
        return left

    def _apply(
        self, sign: str, left: _Integer | float, right: _Integer | float
    ) -> _Integer | float:
        if isinstance(left, float) or isinstance(right, float):
            x, y = (side if isinstance(side, float) else side.value for side in (left, right))
            if sign in _TESTS:
                return _Integer(int(bool(_TESTS[sign](x, y))), False)
            if sign not in _FLOAT_OPERATORS:
                raise self._invalid
            return _FLOAT_OPERATORS[sign](x, y)
        unsigned = left.unsigned or (right.unsigned and sign not in ("<<", ">>"))
        a, b = _wrapped(left.value, unsigned).value, _wrapped(right.value, unsigned).value
        if sign in _TESTS:
            return _Integer(int(bool(_TESTS[sign](a, b))), False)
        return _wrapped(_INTEGER_OPERATORS[sign](a, b), unsigned)

    def _unary(self, depth: int) -> _Integer | float:
        if depth > MAX_NESTING:
            raise MalformedError(f"an expression is nested more than {MAX_NESTING} deep")
        token = self._tokens.pop()
        if token == "(":
            inner = self._conditional(depth + 1)
            self._expect(")")
            return inner
        if token == "WARP_SZ":
            return _Integer(WARP_SIZE, False)
        if _IS_FLOAT(token):
            return float_value(token)
        if _IS_INTEGER(token):
            return _integer_literal(token)
        if not token or token[0] not in "+-!~(":
            raise self._invalid
        return self._prefixed(token, self._unary(depth + 1))

    def _prefixed(self, sign: str, operand: _Integer | float) -> _Integer | float:
        if sign == "+":
            return operand
        if sign == "-" and isinstance(operand, float):
            return -operand
        value, unsigned = self._integer(operand)
        if sign == "-":
            return _wrapped(-value, unsigned)
        if sign == "!":
            return _Integer(int(not value), False)
        return _wrapped(~value, True) if sign == "~" else _wrapped(value, "u" in sign)

    def _integer(self, operand: _Integer | float) -> _Integer:
        if isinstance(operand, float):
            raise self._invalid
        return operand
