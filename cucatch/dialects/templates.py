"""Instruction templates: PTX text with `%N` for operand N and `#N` for result N."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_PLACEHOLDER = re.compile(r"([%#](?:(?<![\w$].)\d+|(?<=%)=))")
_HEAD = re.compile(r"(?:@(!?)%(\d+) )?(\S+) ?(.*)", re.DOTALL)
_FIELD = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|[^,\s])+")
_ADDRESS = re.compile(r"\[([^+,\]]+)(?:\+(-?\d+))?(?:,.*)?\](?:\.unified)?")

# Stands for a number that is unique to each printed op, for labels.
UNIQUE = "%="
CACHED_TEMPLATES = 1 << 13


class Bracket(NamedTuple):
    """`[base+offset]`. The base is an operand's index or a name."""

    field: int
    base: int | str
    offset: int


class Template:
    """A parsed template. Use `ptx.template_attr()`, which shares equal ones.

    It has the whole `text`, its `opcode` with modifiers, its comma-separated `fields`, and its
    `guard`: the operand index of its predicate, or None.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        head = _HEAD.fullmatch(text)
        negated, guard, opcode, rest = head.groups() if head else ("", None, "", "")
        self.guard: int | None = None if guard is None else int(guard)
        self.negated = bool(negated)
        self.opcode: str = opcode
        self._rest_length = len(rest)
        self._pieces = _PLACEHOLDER.split(text)  # every other one is a placeholder
        # How many operands and results the text names.
        self.counts, self._pick = _picker(tuple(self._pieces[1::2]))

    def filled(self, names: list[str]) -> str:
        """The text, given the names of the operands that it reads, of the results and of UNIQUE."""
        pieces = self._pieces.copy()
        pieces[1::2] = self._pick(names)
        return "".join(pieces)

    @cached_property
    def fields(self) -> list[str]:
        """The text of each comma-separated operand."""
        return _FIELD.findall(self.text, len(self.text) - self._rest_length)

    @cached_property
    def brackets(self) -> list[Bracket]:
        found = []
        for index, field in enumerate(self.fields):
            if address := _ADDRESS.fullmatch(field):
                operand = operand_index(address[1])
                base = address[1] if operand is None else operand
                found.append(Bracket(index, base, int(address[2] or 0)))
        return found


@lru_cache(CACHED_TEMPLATES)
def _picker(
    placeholders: tuple[str, ...],
) -> tuple[tuple[int, int], Callable[[list[str]], Sequence[str]]]:
    places = [(name[0], int(name[1:])) for name in placeholders if name != UNIQUE]
    operands, results = (
        max((index + 1 for sigil, index in places if sigil == wanted), default=0) for wanted in "%#"
    )
    slots = [
        operands + results if name == UNIQUE else int(name[1:]) + operands * (name[0] == "#")
        for name in placeholders
    ]
    return (operands, results), picker(slots)


def picker(indices: Iterable[int]) -> Callable[[Sequence[T]], Sequence[T]]:
    """Like `itemgetter`, but it gives a sequence however few the indices are."""
    slots = list(indices)
    if len(slots) > 1:
        return itemgetter(*slots)
    start = sum(slots)
    return itemgetter(slice(start, start + len(slots)))


def operand_index(field: str) -> int | None:
    return int(field[1:]) if field[:1] == "%" and field[1:].isdigit() else None


def integer(field: str) -> int | None:
    return int(field) if field.removeprefix("-").isdigit() else None
