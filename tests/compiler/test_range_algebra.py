"""The algebra under the range analysis, against brute force over small numbers."""

from itertools import product
from math import prod
from random import Random

import pytest

from cucatch.analysis.ranges import constants, safety
from cucatch.analysis.ranges.atoms import Atom, Atoms, Term
from cucatch.analysis.ranges.bounds import Bounds
from cucatch.analysis.ranges.budget import Budget
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.dialects.traits import Arithmetic, signed_value

SEEDS = 400
LEAVES = {"n": (-3, 5), "d": (1, 3)}
VARIABLES = {"i": (0, 5), "j": (-2, 2)}
POINTS = [
    dict(zip([*LEAVES, *VARIABLES], numbers, strict=True))
    for numbers in product(*(range(low, high + 1) for low, high in (LEAVES | VARIABLES).values()))
]


def wrapped(number, bits, signed):
    return signed_value(number, bits) if signed else number % (1 << bits)


def evaluate(atoms, poly, point):
    def value_of(atom):
        operands = [evaluate(atoms, operand, point) for operand in atom.operands]
        match atom.kind, operands:
            case "div", [a, b]:
                return a // b if b > 0 else 0
            case "mod", [a, b]:
                return a % b if b > 0 else 0
            case "max", _:
                return max(operands)
            case "wrap", [a]:
                return wrapped(a, *atom.width)
        return point[atom.key]

    return sum(c * prod(value_of(atoms[a]) for a in m) for m, c in poly.terms.items())


def are_met(atoms, needs, point):
    return all(evaluate(atoms, need, point) >= 0 for need in needs)


class Expressions:
    """Makes pairs: a polynomial, and a plain Python function that it should equal."""

    def __init__(self, seed):
        self.random, self.atoms = Random(seed), Atoms()
        self.names = {name: self.atoms.leaf(name, *ends) for name, ends in LEAVES.items()}
        for place, (name, ends) in enumerate(VARIABLES.items()):
            self.names[name] = self.atoms.add(
                Atom("variable", *ends, True, (0, place, 0), key=name)
            )

    def divisor(self):
        scale, varies = self.random.choice([1, 2, 3, 4, 6, 8]), self.random.random() < 0.3
        shift = self.random.choice([0, 0, 1])
        if varies:
            return (self.names["d"] + shift) * scale, lambda at: (at["d"] + shift) * scale
        return Poly.of(scale), lambda at: scale

    def any(self, depth):
        choice, atoms = self.random.choice, self.atoms
        if not depth:
            name, scale, shift = (
                choice([*self.names]),
                choice([1, 1, 2, 4, -1, 0]),
                choice([0, 1, -3]),
            )
            return self.names[name] * scale + shift, lambda at: at[name] * scale + shift
        (p, f), (q, g), (d, h) = self.any(depth - 1), self.any(choice(range(depth))), self.divisor()
        bits, signed = choice([2, 3, 4]), choice([False, True])
        forms = [
            (lambda: p + q, lambda at: f(at) + g(at)),
            (lambda: p - q, lambda at: f(at) - g(at)),
            (lambda: p * q, lambda at: f(at) * g(at)),
            (lambda: p * d + q, lambda at: f(at) * h(at) + g(at)),
            (lambda: atoms.div(p, d), lambda at: f(at) // h(at)),
            (lambda: atoms.mod(p, d), lambda at: f(at) % h(at)),
            (lambda: p - atoms.mod(p, d), lambda at: f(at) - f(at) % h(at)),
            (lambda: p - atoms.div(p, d) * d, lambda at: f(at) % h(at)),
            (lambda: atoms.maximum((p, q)), lambda at: max(f(at), g(at))),
            (lambda: atoms.minimum((p, q)), lambda at: min(f(at), g(at))),
            (lambda: atoms.wrap(p, bits, signed=signed), lambda at: wrapped(f(at), bits, signed)),
        ]
        make, function = choice(forms)
        return make(), function


def test_polynomials_keep_their_values_ranges_and_alignments():
    for seed in range(SEEDS):
        made = Expressions(seed)
        poly, function = made.any(3)
        (low, high), align = made.atoms.interval(poly), made.atoms.alignment(poly)
        for point in made.random.sample(POINTS, 25):
            value = function(point)
            assert evaluate(made.atoms, poly, point) == value, (seed, point)
            assert low <= value <= high, (seed, point)
            assert value % align == 0, (seed, point)


def test_bounds_and_proofs_hold_wherever_their_facts_and_needs_do():
    bounded = proved = 0
    for seed in range(SEEDS):
        made = Expressions(seed)
        atoms, bounds = made.atoms, Bounds(made.atoms, Budget())
        poly, function = made.any(made.random.choice([2, 3]))
        known = [made.any(made.random.choice([0, 1, 1])) for _ in range(2)]
        facts = bounds.nothing.plus([Term(fact) for fact, _ in known])
        bound, needs = bounds.lower(poly, facts), bounds.prove(poly, facts, trust_types=True)
        for point in made.random.sample(POINTS, 60):
            if any(holds(point) < 0 for _, holds in known):
                continue
            if bound and are_met(atoms, bound.needs, point):
                bounded += 1
                assert not atoms.varies(bound.poly), seed
                assert evaluate(atoms, bound.poly, point) <= function(point), (seed, point)
            if needs is not None and are_met(atoms, safety.strongest(needs), point):
                proved += 1
                assert function(point) >= 0, (seed, point)
    assert min(bounded, proved) > 5 * SEEDS


@pytest.mark.parametrize("divisor", [3, 5, 7, 10])
@pytest.mark.parametrize("most", [100, 1 << 15, 1 << 18])
def test_a_reciprocal_becomes_a_division_only_where_it_is_exact(divisor, most):
    atoms, multiplier = Atoms(), (1 << 16) // divisor + 1
    poly = atoms.div(atoms.leaf("x", 0, most) * multiplier, Poly.of(1 << 16))
    for x in (*range(20), *range(most - 20, most + 1)):
        assert evaluate(atoms, poly, {"x": x}) == x * multiplier >> 16


BITS = 8


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPERATIONS = {
    "add": lambda a, b, c: a + b,
    "sub": lambda a, b, c: a - b,
    "neg": lambda a, b, c: -a,
    "mul": lambda a, b, c: a * b,
    "mad": lambda a, b, c: a * b + c,
    "and": lambda a, b, c: a & b,
    "or": lambda a, b, c: a | b,
    "xor": lambda a, b, c: a ^ b,
    "min": lambda a, b, c: min(a, b),
    "max": lambda a, b, c: max(a, b),
    "shl": lambda a, b, c: a << b % 256,
    "shr": lambda a, b, c: a >> b % 256,
    "div": lambda a, b, c: truncated(a, b) if b else -1,
    "rem": lambda a, b, c: a - truncated(a, b) * b if b else -1,
    "extract": lambda a, b, c: a >> b % 256 & (1 << c % 256) - 1,
}


def some_numbers(random):
    """A few numbers, and the tightest that can be known of them."""
    centre, step = random.choice([0, 0, 1, 4, 7, 64, 126, -1, -128]), random.choice([0, 1, 2, 16])
    numbers = [signed_value(centre + step * random.randint(-1, 3), BITS) for _ in range(3)]
    ones = (numbers[0] | numbers[1] | numbers[2]) % (1 << BITS)
    return numbers, constants.Known(min(numbers), max(numbers), ones)


def allows(known, number, bits):
    return known.low <= signed_value(number, bits) <= known.high and (
        not number % (1 << bits) & ~known.ones
    )


@pytest.mark.parametrize("kind", OPERATIONS)
def test_what_is_known_of_a_result_is_true(kind):
    random = Random(kind)
    for _ in range(SEEDS):
        signed = kind != "extract" and random.random() < 0.5
        numbers, inputs = zip(*(some_numbers(random) for _ in range(3)), strict=True)
        known = constants._transfer(Arithmetic(kind, (), signed), list(inputs), BITS)
        for operands in product(*numbers):
            result = OPERATIONS[kind](*(wrapped(n, BITS, signed) for n in operands))
            assert allows(known, result, BITS), (signed, inputs, operands)


def test_what_is_known_of_a_conversion_is_true():
    random = Random(0)
    for source, bits, signed in product([4, 8], [4, 8, 12], [False, True]):
        for numbers, known in (some_numbers(random) for _ in range(SEEDS // 4)):
            result = constants._extended(known, source, bits, signed=signed)
            assert all(allows(result, wrapped(n, source, signed), bits) for n in numbers)
