"""Guesses which conditions usual launches meet. A wrong guess costs time, never detection."""

from __future__ import annotations

from math import prod

from cucatch.analysis.ranges.atoms import Atoms, Needs
from cucatch.analysis.ranges.polynomial import ONE, Poly

# A need with a larger coefficient is of a hash, which is meant to wrap.
_LARGEST_STRIDE = 1 << 24
_SIZES = (1, 4097, 2, 1000, 7, 100_003, 64)
_MOST_NESTING = 8


class Usual:
    def __init__(self, atoms: Atoms, *, are_sizes: bool) -> None:
        """`are_sizes`: the fixed atoms are a launch's, and not indices from before a loop."""
        self._atoms, self._are_sizes = atoms, are_sizes
        self._verdicts: dict[Poly, bool] = {}
        self._samples: dict[tuple[int, int], int] = {}

    def meets(self, needs: Needs) -> bool:
        """A need that usual launches would fail is better not relied on."""
        for need in needs:
            if need not in self._verdicts:
                self._verdicts[need] = self._is_met(need)
        return all(map(self._verdicts.__getitem__, needs))

    def grant(self, need: Poly) -> None:
        """For one without which the kernel's arithmetic would make no sense."""
        self._verdicts[need] = True

    def _is_met(self, need: Poly) -> bool:
        atoms, slopes = self._atoms, [c for monomial, c in need.terms.items() if monomial]
        if (index := need.single_atom) is not None and atoms[index].kind == "promise":
            return True
        is_headroom = need.constant >= 1 << 14  # below the end of a type
        if is_headroom and all(
            abs(c) <= _LARGEST_STRIDE or abs(c) << 20 < need.constant for c in slopes
        ):
            return True
        is_rising = (
            need.constant + self._are_sizes * sum(slopes) >= 0 and min(slopes, default=1) > 0
        )
        if is_rising and not (self._are_sizes and any(atoms[a].is_open for a in need.atoms())):
            return True
        if not self._are_sizes or atoms.nesting([need]) > _MOST_NESTING:
            return False
        for index in () if is_headroom else need.atoms():
            if atoms[index].key == "%nctaid.x":
                # A grid seldom has blocks that start past the end, as `n - tile * ctaid` shows.
                first = need.substitute(index, ONE)
                return first.constant >= 0 and any(m and c > 0 for m, c in first.terms.items())
        return all(self._sampled(need, sample) >= 0 for sample in range(len(_SIZES)))

    def _sampled(self, poly: Poly, sample: int) -> int:
        terms = poly.terms.items()
        return sum(c * prod(self._value(index, sample) for index in m) for m, c in terms)

    def _value(self, index: int, sample: int) -> int:
        if (index, sample) not in self._samples:
            atom = self._atoms[index]
            value = _SIZES[(index + sample) % len(_SIZES)]
            if atom.kind == "promise":
                value = 0
            elif atom.operands:
                parts = [Poly.of(self._sampled(operand, sample)) for operand in atom.operands]
                is_undefined = atom.kind in ("div", "mod") and parts[1].constant <= 0
                value = 0 if is_undefined else self._atoms.remade(atom, parts).number or 0
            self._samples[index, sample] = min(max(value, atom.low), atom.high)
        return self._samples[index, sample]
