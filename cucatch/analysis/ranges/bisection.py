"""Loops that close in on a place from both sides, as a binary search does."""

from __future__ import annotations

from xdsl.ir import BlockArgument

from cucatch.analysis.cfg import Loop
from cucatch.analysis.ranges.atoms import NO_NEEDS, Needs, Term
from cucatch.analysis.ranges.comparisons import Comparison
from cucatch.analysis.ranges.conditions import Conditions
from cucatch.analysis.ranges.integers import Integers
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.analysis.ranges.recurrences import Recurrences
from cucatch.dialects.traits import without_copies


def bound_search(
    integers: Integers,
    conditions: Conditions,
    loop: Loop,
    recurrences: Recurrences,
    test: Comparison,
) -> None:
    """If the loop goes on while `low < high`, guess that neither moves outward, and confirm it.

    Confirming it makes terms that rest on the guess, and they cannot be taken back. So all that
    does rest on it needs a promise, which is kept or broken afterwards.
    """
    sides = [_carried(loop, recurrences, without_copies(item)) for item in (test.left, test.right)]
    if test.relation not in ("lt", "le") or sides[0] is None or sides[1] is None:
        return
    pair, atoms = (sides[0], sides[1]), integers.atoms
    ends = list(filter(None, map(recurrences.ends, pair)))
    if pair[0] is pair[1] or any(map(integers.assumed, pair)) or not integers.bounds.at_launch:
        return
    first, last = (integers.number(e[0], test.bits, recurrences.facts, signed=True) for e in ends)
    for atom in atoms.within(last.poly - first.poly):
        if atom.kind == "wrap" or (atom.is_data and not (atom.choices or atom.operands)):
            return  # its ends have no bounds themselves
    low, high = map(integers.variable, pair)
    if low.single_atom is None or high.single_atom is None:
        return
    gap = int(test.relation == "lt")
    apart = None
    if without_copies(test.left) is not pair[0]:  # tested at the end of each trip
        apart = integers.certainty.holds(last.poly - first.poly - gap, recurrences.facts)

    def guesses(a: Poly, b: Poly) -> list[Poly]:
        return [a - first.poly, last.poly - b, *([] if apart is None else [b - a - gap])]

    promise = atoms.promise()
    implied = [] if apart is None else [last.poly - low - gap, high - first.poly - gap]
    for fact in guesses(low, high) + implied:
        atoms[max(fact.atoms() & (low + high).atoms())].facts.append(
            Term(fact, frozenset([promise]))
        )
    for value, poly in zip(pair, (low, high), strict=True):
        atoms[min(poly.atoms())].is_data = False
        integers.assume(value, Term(poly))
    needs: Needs | None = first.needs | last.needs | (apart or NO_NEEDS)
    for edge in integers.cfg.incoming[loop.header]:
        if edge.source in loop.blocks:
            facts = conditions.along(edge)
            a, b = (integers.number(end[1], test.bits, facts, signed=True) for end in ends)
            for guess in guesses(a.poly, b.poly):
                proof = integers.certainty.holds(guess, facts)
                needs = (
                    None if needs is None or proof is None else needs | proof | a.needs | b.needs
                )
    atoms.settle_promise(promise, needs)
    if needs is None:
        for index in (low + high).atoms():
            atoms[index].facts.clear()


def _carried(loop: Loop, recurrences: Recurrences, item: object) -> BlockArgument | None:
    """The value that this is, now or on the next trip, unless it only adds a step."""
    for value in loop.header.args:
        if (ends := recurrences.ends(value)) and (item is value or item is ends[1]):
            return None if recurrences.chain(ends[1]) else value
    return None
