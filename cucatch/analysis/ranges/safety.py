"""The conditions under which one access is in bounds and aligned."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import gcd

from xdsl.ir import SSAValue

from cucatch.analysis.ranges.atoms import HEADROOM, NO_NEEDS, Atoms, Needs, Term, joined
from cucatch.analysis.ranges.comparisons import nonzero_when
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.integers import Scope
from cucatch.analysis.ranges.polynomial import ZERO, Monomial, Poly
from cucatch.analysis.ranges.targets import Target, targets
from cucatch.analysis.ranges.values import Address, Argument, Values
from cucatch.analysis.roots import Field
from cucatch.dialects import cucatch, editing
from cucatch.dialects.checks import Checked, unnarrowed
from cucatch.dialects.traits import Condition, bits_of

DEPENDS_ON_DATA = "its index has no bound that is known beforehand"
UNALIGNED = "its alignment is not known beforehand"
UNKNOWN_ROOT = "its pointer is loaded from memory or chosen at run time"
DEPENDS_ON_A_MAP = "its size is in a tensor map"
TOO_INTRICATE = "its function's arithmetic would take too long to follow"
_LAUNCH = Scope()
#: An access keeps its plain check if its condition nests over {} divisions, remainders or maxima.
_MOST_NESTING = 32  # guards and proofs are written by recursion
_SPARE_BYTES = 1 << 48
_LARGEST_SIZE = (1 << 31) - 1  # of one that is computed, which may wrap beyond this


@dataclass(slots=True, eq=False)
class Extent:
    """Where a pointer stands in its object. `offset` is 0, or it and `size` are leaves.

    Equal ones are made once and kept in `Values.extents`, so they are compared by identity.
    """

    pointer: Poly
    offset: Poly
    size: Poly
    needs: Needs = frozenset()


def facts_at(values: Values, check: Checked) -> Facts:
    facts, access = values.conditions.at(editing.block_of(check.user)), check.access
    if access.mask is None and access.unless is None and access.length is None:
        return facts
    unless = access.unless and Condition(access.unless.value, not access.unless.negated)
    not_empty = nonzero_when(access.length) if access.length is not None and not access.size else []
    for condition in (access.mask, unless, *reversed(not_empty)):
        if condition is not None:
            facts = values.conditions.given(condition, facts)
    return facts


def object_extent(values: Values, check: Checked, target: Target) -> Extent | None:
    """For a variable or stack slot, whose address cancels out of the access's."""
    source = target.metadata.owner
    if not isinstance(source, cucatch.ObjectMetadataOp):
        return None
    key = (source, check.access.space)
    if key not in values.extents:
        values.extents[key] = _object_extent(values, *key)
    extent: Extent | None = values.extents[key]
    return extent


def _object_extent(values: Values, source: cucatch.ObjectMetadataOp, space: str) -> Extent | None:
    info, base = source.info.data, values.of(source.address, 64)
    size = Term(Poly.of(info.size or 0)) if source.size is None else values.of(source.size, 32)
    pointer = base.poly
    if space == "generic" and info.space != "global":
        pointer += values.window(info.space)
    elif space not in (info.space, "generic", f"{info.space}::cluster"):
        return None
    if values.atoms.varies(size.poly) or values.atoms.interval(size.poly)[0] < 0:
        return None
    unwrapped = values.atoms.needing(-size.poly + _LARGEST_SIZE) if info.size is None else NO_NEEDS
    return Extent(pointer, Poly.of(0), size.poly, base.needs | size.needs | unwrapped)


def argument_pointer(values: Values, field: Field) -> Poly:
    return values.atoms.leaf(Argument(*field, 64), -(1 << 63), (1 << 63) - 1)


def fixed_pointer(values: Values, address: Poly, bits: int) -> Poly:
    """The leaves that an address is offset from."""

    def is_base(monomial: Monomial) -> bool:
        key = values.atoms[monomial[0]].key if len(monomial) == 1 else None
        return (
            isinstance(key, Address)
            or (isinstance(key, SSAValue) and bits_of(key) >= bits)
            or (isinstance(key, Argument) and key.bits == 64)
        )

    pointer = values.pointers.get((address, bits))
    if pointer is None:
        terms = {m: c for m, c in address.terms.items() if c == 1 and is_base(m)}
        pointer = values.pointers[address, bits] = Poly(terms)
    return pointer


def conditions(
    values: Values,
    check: Checked,
    extent_of: Callable[[Target], Extent | str | None],
    size: Poly | None = None,
) -> Needs | str:
    """Polynomials that make the access safe if none is negative, or why there are none.

    `size` is for an access that is `sized_by_map`.
    """
    budget, found = values.bounds.budget, NO_NEEDS
    if check.access.sized_by_map and size is None:
        return DEPENDS_ON_A_MAP
    if not budget.spend():
        return TOO_INTRICATE
    if not (possible := targets(values, check)):
        return UNKNOWN_ROOT
    for target in possible:
        extent = extent_of(target) or UNKNOWN_ROOT
        if isinstance(extent, str):
            return extent
        key = (check.op, target.address.poly, target.address.needs, extent, size)
        needs = values.verdicts.get(key) or _inside(values, check, target.address, extent, size)
        if isinstance(needs, str):
            return needs
        values.verdicts[key] = needs
        found |= needs
    for index, extent_value in unnarrowed(check.metadata)[1]:
        if (in_shape := _inside_dimension(values, check, index, extent_value)) is None:
            return DEPENDS_ON_DATA
        found |= in_shape
    budget.spend(len(found) // 4)
    if any(map(values.atoms.is_broken, found)):
        return DEPENDS_ON_DATA
    if values.atoms.deepest > _MOST_NESTING and values.atoms.nesting(found) > _MOST_NESTING:
        return TOO_INTRICATE
    return found


def _inside_dimension(
    values: Values, check: Checked, index: SSAValue, extent: SSAValue
) -> Needs | None:
    facts = facts_at(values, check)
    if (unreached := facts.impossible()) is not None:
        return unreached
    # An index that is inside its extent has not wrapped.
    at, size = values.of(index, 64), values.number(extent, 64, facts, signed=True)
    found = at.needs | size.needs
    for poly in (at.poly, size.poly - at.poly - 1):
        needs = values.bounds.prove(poly, facts, trust_types=size.poly.number is not None)
        if needs is None:
            return None
        found |= needs
    return found


def _counts(atoms: Atoms, need: Poly, named: set[int]) -> bool:
    return any(atoms[atom].kind == "mod" for atom in need.atoms() & named)


def _excused(values: Values, needs: Needs, facts: Facts) -> Needs:
    """A launch needs no room for code that its sizes keep it out of."""
    if not needs or None not in facts.by_atom:
        return needs
    if facts not in values.excuses:
        values.excuses[facts] = _excuses(values, facts.by_atom[None])
    atoms, (remainders, spare) = values.atoms, values.excuses[facts]
    if not remainders and not spare.poly.terms:
        return needs
    named = {atom for fact in remainders for atom in fact.poly.atoms()}
    excuses, found = [-fact.poly - 1 for fact in remainders], set[Poly]()
    for need in needs:
        # One that only asks for headroom, or counts the remainder's trips, is met without help.
        if need.constant < HEADROOM and need.single_atom is None:
            need = need if _counts(atoms, need, named) else atoms.maximum((need, *excuses))
            need += spare.poly
        found.add(need)
    return atoms.needing(*found).union(spare.needs, *(fact.needs for fact in remainders))


def _excuses(values: Values, fixed: list[Term]) -> tuple[list[Term], Term]:
    """The tests of what an unrolled loop leaves over, and the room that failing another gives."""
    atoms, remainders, limits = values.atoms, [], []
    for fact in fixed:
        kinds = {atoms[atom].kind for atom in fact.poly.atoms()}
        if "mod" in kinds:
            remainders.append(fact)
        elif values.bounds.at_launch and "zero" not in kinds:
            limits += [] if values.usual.meets(frozenset([fact.poly])) else [fact]
    missed = atoms.maximum((ZERO, *(-fact.poly for fact in limits)))
    return remainders, joined(missed * _SPARE_BYTES, *limits)


def _unless_switched_off(values: Values, needs: Needs, facts: Facts, extent: Extent) -> Needs:
    """An optional buffer needs no room in a launch that passes null, or clears its flag."""
    atoms, size = values.atoms, extent.size.single_atom
    for fact in facts.by_atom.get(None, ()) if size is not None else ():
        index, *others = fact.poly.atoms() or [None]
        if index is None or others or atoms[index].kind != "zero":
            continue
        # A count that is tested, as before a loop, already makes its needs hold when it is 0.
        tested = atoms[index].operands[0].atoms()
        optional = {n for n in needs if size in n.atoms() and tested.isdisjoint(n.atoms())}
        if optional:
            # Added, and not taken as a maximum, so that needs still differ only by constants.
            spared = {need.plus_multiple(fact.poly, -_SPARE_BYTES) for need in optional}
            needs = needs - optional | spared | fact.needs
    return needs


def _is_limited_by_data(values: Values, offset: Poly, facts: Facts) -> bool:
    """After `if (i < *count)`, the grid bounds i, but one such condition would fail the proof."""
    loaded = [top for top in facts.by_atom if top is not None and values.atoms[top].loaded]
    if not loaded:
        return False
    indices = {atom for atom in offset.atoms() if values.atoms[atom].varies}
    tests = (fact for top in loaded if top not in indices for fact in facts.by_atom[top])
    return any(indices & fact.poly.atoms() for fact in tests)


def _distances(address: Poly, extent: Extent) -> tuple[Poly, Poly, Poly, Poly]:
    """From the object's start, and to its end; and then the leaves that each of those lacks."""
    offset = address - extent.pointer
    if not extent.offset.terms:
        return offset, extent.size - offset, ZERO, ZERO
    return offset, -offset, extent.offset, extent.size - extent.offset


def _inside(
    values: Values, check: Checked, address: Term, extent: Extent, size: Poly | None
) -> Needs | str:
    access, facts = check.access, facts_at(values, check)
    if (unreached := facts.impossible()) is not None:
        return unreached
    address = values.certainty.settled(address, facts)
    fixed = access.size if access.length is None else access.limit
    end = Term(Poly.of(fixed) if size is None else size)
    if access.length is not None and not access.limit:
        length = values.number(access.length, bits_of(access.length), facts, signed=False)
        end = Term(length.poly * access.scale + access.size, length.needs)
    # Accesses that differ by a constant share these two, and so what is known of their bounds.
    shape, shift = address.poly.without_constant(), address.poly.constant
    if (distances := values.distances.get((shape, extent))) is None:
        distances = values.distances[shape, extent] = _distances(shape, extent)
    offset, left, before, after = distances
    found, trust = address.needs | extent.needs | end.needs, extent.size.number is not None
    if not trust and values.scope == _LAUNCH and _is_limited_by_data(values, offset, facts):
        return DEPENDS_ON_DATA
    start, room = offset + (shift + access.skipped), left - (end.poly + shift)
    for poly, apart in ((start, before), (room, after)):
        needs = values.bounds.prove(poly, facts, trust_types=trust, apart=apart, any_strides=True)
        if needs is None:
            return DEPENDS_ON_DATA
        if poly is start and values.bounds.at_launch and before.terms:
            below = frozenset(need - before for need in needs if before.atoms() & need.atoms())
            if not values.usual.meets(below):
                if values.atoms.is_data(offset):  # such a condition would fail the whole proof
                    return DEPENDS_ON_DATA
                needs = _excused(values, needs, facts)
        if poly is room:
            needs = _unless_switched_off(values, _excused(values, needs, facts), facts, extent)
        found |= needs
    # The accesses of an unrolled loop differ by multiples of their alignment.
    key = (shape, shift % access.align, access.align)
    if key not in values.alignments:
        values.alignments[key] = _aligned(values, address.poly, access.align)
    aligned = values.alignments[key]
    return UNALIGNED if aligned is None else found | aligned


def _aligned(values: Values, address: Poly, align: int, depth: int = 2) -> Needs | None:
    """Each varying part must be a multiple by its fixed factor alone."""
    atoms = values.atoms
    if atoms.alignment(address) >= align:
        return NO_NEEDS
    top = atoms.top(address)
    if top is not None and atoms[top].align < align and (choices := atoms[top].choices) and depth:
        options = [option.term for option in choices() or ()]
        each = [
            _aligned(values, address.substitute(top, t.poly), align, depth - 1) for t in options
        ]
        if options and None not in each:
            return NO_NEEDS.union(*filter(None, each), *(term.needs for term in options))
    for index in sorted(address.atoms()):
        step = atoms.alignment(address.split(index)[0])
        if atoms[index].kind == "mod" and atoms[index].varies and step < align:
            numerator, divisor = atoms[index].operands
            is_rounding = not numerator.atoms().isdisjoint(address.atoms())
            # It is a multiple if both are, and `x - x % n` is one of n.
            if not atoms.varies(divisor) and (divisor.number is None or is_rounding):
                whole = atoms.div(numerator, divisor) * divisor
                address = address.substitute(index, numerator - whole)
    factors: dict[Monomial, Poly] = {}
    for monomial, coefficient in address.terms.items():
        if atoms.alignment(Poly({monomial: coefficient})) < align:
            varying = tuple(atom for atom in monomial if atoms[atom].varies)
            fixed = tuple(atom for atom in monomial if not atoms[atom].varies)
            scale = coefficient * atoms.alignment(Poly({varying: 1}))
            factors[varying] = factors.get(varying, Poly.of(0)) + Poly({fixed: scale})
    remainders = [atoms.mod(factor, Poly.of(align)) for factor in factors.values()]
    if any(atoms.interval(remainder)[0] > 0 for remainder in remainders):
        return None
    return atoms.needing(*(-remainder for remainder in remainders))


def shape_of(need: Poly) -> tuple[Poly, int]:
    """A need in lowest terms: its part with atoms, and its constant."""
    shape = need.without_constant()
    scale = gcd(*shape.terms.values())
    return (
        (shape.divide(Poly.of(scale))[0], need.constant // scale)
        if scale > 1
        else (shape, need.constant)
    )


def strongest(needs: Iterable[Poly]) -> list[Poly]:
    """Of needs that differ by a constant, only the least matters. The order is stable."""
    least: dict[Poly, int] = {}
    for need in needs:
        shape, constant = shape_of(need)
        if constant < least.setdefault(shape, constant):
            least[shape] = constant
    return sorted([shape + constant for shape, constant in least.items()], key=Poly.ordered)
