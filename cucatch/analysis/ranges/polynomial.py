"""Polynomials with integer coefficients, over atoms that are numbered."""

from __future__ import annotations

from functools import lru_cache

Monomial = tuple[int, ...]  # sorted; an atom is repeated for each power
UNRANKED = -1


class Poly:
    """Immutable. Those that differ by a constant share a shape, and so what is known of it."""

    __slots__ = ("_hash", "_opposite", "_shape", "_split", "ends", "terms", "top")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._shape: Poly | None = None
        self._opposite: Poly | None = None
        self._split: tuple[int, tuple[Poly, Poly]] | None = None  # the latest
        # Remembered by `Atoms`, which knows the atoms' ranges and ranks.
        self.ends: tuple[int, int] | None = None
        self.top = UNRANKED

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(number: int) -> Poly:
        return Poly({(): int(number)} if number else {})

    @staticmethod
    def atom(index: int) -> Poly:
        return Poly({(index,): 1})

    def __hash__(self) -> int:
        if self._hash is None:
            terms = self.terms
            if () in terms:
                shape = self._shape or self.without_constant()
                self._hash = (shape._hash or hash(shape)) + terms[()]
            else:
                self._hash = hash(frozenset(terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Poly and self.terms == other.terms

    def __repr__(self) -> str:
        parts = ("*".join([str(c), *(f"x{a}" for a in m)]) for m, c in self.ordered())
        return " + ".join(parts) or "0"

    def ordered(self) -> list[tuple[Monomial, int]]:
        return sorted(self.terms.items())

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @property
    def number(self) -> int | None:
        """The value, if there are no atoms."""
        terms = self.terms
        return None if len(terms) > 1 else terms.get(()) if terms else 0

    @property
    def single_atom(self) -> int | None:
        if len(self.terms) == 1:
            [(monomial, coefficient)] = self.terms.items()
            if coefficient == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    def atoms(self) -> set[int]:
        return set().union(*self.terms)

    def without_constant(self) -> Poly:
        if () not in self.terms:
            return self
        if self._shape is None:
            self._shape = Poly(self.terms.copy())
            del self._shape.terms[()]
        return self._shape

    def both_shapes(self) -> tuple[Poly, Poly]:
        """Its own, and that of its negation."""
        shape = self.without_constant()
        if shape._opposite is None:
            shape._opposite = -shape
        return shape, shape._opposite

    def __add__(self, other: Poly | int) -> Poly:
        if isinstance(other, int):
            return self._shifted(other) if other else self
        return self.plus_multiple(other, 1)

    def __sub__(self, other: Poly | int) -> Poly:
        if isinstance(other, int):
            return self._shifted(-other) if other else self
        return self.plus_multiple(other, -1)

    def plus_multiple(self, other: Poly, number: int) -> Poly:
        others = other.terms
        if not others or not number:
            return self
        if len(others) == 1 and () in others:
            return self._shifted(number * others[()])
        terms = self.terms.copy()
        for monomial, coefficient in others.items():
            if monomial not in terms:
                terms[monomial] = number * coefficient
            elif total := terms[monomial] + number * coefficient:
                terms[monomial] = total
            else:
                del terms[monomial]
        return Poly(terms)

    def plus_product(self, left: Poly, right: Poly) -> Poly:
        number = left.number
        return self + left * right if number is None else self.plus_multiple(right, number)

    def _shifted(self, number: int) -> Poly:
        shape, total = self, number
        if () in self.terms:
            shape, total = self._shape or self.without_constant(), self.terms[()] + number
        if not total:
            return shape
        shifted = Poly({**shape.terms, (): total})
        shifted._shape, shifted.top = shape, shape.top
        if self.ends is not None:
            shifted.ends = (self.ends[0] + number, self.ends[1] + number)
        return shifted

    def __neg__(self) -> Poly:
        return self._scaled(-1)

    def _scaled(self, number: int) -> Poly:
        if number == 1:
            return self
        terms = self.terms.copy() if number else {}
        for monomial in terms:
            terms[monomial] *= number
        return Poly(terms)

    def __mul__(self, other: Poly | int) -> Poly:
        if isinstance(other, int):
            return self._scaled(other)
        if (number := other.number) is not None:
            return self._scaled(number)
        if (number := self.number) is not None:
            return other._scaled(number)
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right)) if left and right else left or right
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Poly({m: c for m, c in terms.items() if c})

    def has(self, atom: int) -> bool:
        for monomial in self.terms:  # noqa: SIM110  (`any` takes twice as long)
            if atom in monomial:
                return True
        return False

    def split(self, atom: int) -> tuple[Poly, Poly]:
        """(c, r) such that this is `c * atom + r`, and r is free of the atom."""
        if self._split is None or self._split[0] != atom:
            factor: dict[Monomial, int] = {}
            rest = {}
            for monomial, coefficient in self.terms.items():
                if atom in monomial:
                    at = monomial.index(atom)
                    factor[monomial[:at] + monomial[at + 1 :]] = coefficient
                else:
                    rest[monomial] = coefficient
            is_number = len(factor) == 1 and () in factor
            self._split = (atom, (Poly.of(factor[()]) if is_number else Poly(factor), Poly(rest)))
        return self._split[1]

    def substitute(self, atom: int, value: Poly) -> Poly:
        factor, rest = self.split(atom)
        if not factor.terms:
            return self
        return rest.plus_product(
            factor.substitute(atom, value) if factor.has(atom) else factor, value
        )

    def divide(self, divisor: Poly) -> tuple[Poly, Poly]:
        """(q, r) such that this is `q * divisor + r`, taking out only whole terms."""
        if len(divisor.terms) != 1:
            return self._divide_exactly(divisor)
        [(factors, scale)] = divisor.terms.items()
        if scale == 1 and not factors:
            return self, ZERO
        quotient, rest = {}, {}
        for monomial, coefficient in self.terms.items():
            remaining = _without(monomial, factors) if factors else monomial
            if remaining is not None and coefficient % scale == 0:
                quotient[remaining] = coefficient // scale
            else:
                rest[monomial] = coefficient
        return Poly(quotient), Poly(rest)

    def _divide_exactly(self, divisor: Poly) -> tuple[Poly, Poly]:
        if divisor.terms:
            lead = max(divisor.terms, key=lambda monomial: (len(monomial), monomial))
            quotient, _ = self.divide(Poly({lead: divisor.terms[lead]}))
            if quotient * divisor == self:
                return quotient, ZERO
        return ZERO, self


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for factor in factors:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)


ZERO = Poly({})
ONE = Poly.of(1)
