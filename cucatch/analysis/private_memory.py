"""What the stacks, parameters and results of some functions may ever hold, for `address_flow`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from typing import NamedTuple

from xdsl.ir import Operation

from cucatch import gaps
from cucatch.errors import CucatchError

_ROW = 32  # bytes that are looked up together
_MOST_EXACT = 32  # pointers into one object. More count as anywhere in it, so that loops settle.


class Fact(NamedTuple):
    """A pointer into a function's own variable, parameter or result; or one of the three below."""

    function: str
    variable: str
    within: range = range(1)  # the bytes of the object that it points into
    offsets: range = range(1)  # those that it may point to

    @property
    def anywhere(self) -> Fact:
        return Fact(self.function, self.variable, self.within, self.within)

    def moved(self, by: range | None) -> Fact:
        """One that may leave its object must come back before it is used, so it may be anywhere."""
        if not by:
            return self.anywhere
        first, last = self.offsets[0] + by[0], self.offsets[-1] + by[-1]
        if first in self.within and last in self.within:
            return Fact(self.function, self.variable, self.within, range(first, last + 1))
        return self.anywhere


# The addresses of the twin module's own copies. A function's come only from its own tables.
CODE = Fact("", "a kernel or function")
LITERAL = Fact("", "a string literal")
OTHER = Fact("", "")  # a number, or a pointer into memory that others can read

Reader = Operation | Fact  # an op, or whoever has got a pointer that escaped


def refuse_own_addresses(facts: Set[Fact], among: tuple[Fact, ...] = (CODE, LITERAL)) -> None:
    for own in among:
        if own in facts:
            raise CucatchError(gaps.OWN_ADDRESS.format(own.variable))


def grow(known: set[Fact], facts: Set[Fact]) -> bool:
    """Whether any was new."""
    before, new = len(known), facts - known
    if new and before >= _MOST_EXACT:
        counts = Counter(fact.anywhere for fact in known)
        new = {fact if counts[fact.anywhere] < _MOST_EXACT else fact.anywhere for fact in new}
    known.update(new)
    return len(known) > before


class _Row:
    def __init__(self) -> None:
        self.held: dict[range, set[Fact]] = {}
        self.readers: dict[range, set[Reader]] = {}


class PrivateMemory:
    def __init__(self, pending: dict[Reader, None]) -> None:
        """A reader is added to `pending` when there is more for it to read."""
        self._pending = pending
        self._rows: defaultdict[tuple[str, str, int], _Row] = defaultdict(_Row)
        self._escaped = {OTHER}

    def read(self, reader: Reader, bytes_: Fact) -> set[Fact]:
        """`bytes_.offsets` are all that are read."""
        if bytes_ in (OTHER, LITERAL, CODE):
            return {CODE if bytes_ == CODE else OTHER}
        found: set[Fact] = set()
        for row in self._rows_of(bytes_):
            row.readers.setdefault(bytes_.offsets, set()).add(reader)
            found.update(*(f for span, f in row.held.items() if _overlap(span, bytes_.offsets)))
        return found

    def write(self, bytes_: Fact, facts: Set[Fact]) -> None:
        refuse_own_addresses({bytes_})
        if bytes_ == OTHER:
            self.let_out(facts)
            return
        for row in self._rows_of(bytes_):
            if grow(row.held.setdefault(bytes_.offsets, set()), facts):
                for span, readers in row.readers.items():
                    if _overlap(span, bytes_.offsets):
                        self._pending.update(dict.fromkeys(readers))

    def let_out(self, facts: Set[Fact]) -> None:
        """To where they cannot be followed."""
        refuse_own_addresses(facts)
        objects = {fact.anywhere for fact in facts} - self._escaped
        self._escaped |= objects
        self._pending.update(dict.fromkeys(objects))

    def share(self, escaped: Fact) -> None:
        """Anyone may read and write what it points to."""
        self.write(escaped, {OTHER})
        self.let_out(self.read(escaped, escaped))

    def _rows_of(self, bytes_: Fact) -> Iterator[_Row]:
        numbers = range(bytes_.offsets[0] // _ROW, bytes_.offsets[-1] // _ROW + 1)
        return (self._rows[bytes_.function, bytes_.variable, number] for number in numbers)


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop
