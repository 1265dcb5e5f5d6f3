"""Writes conditions as the steps of a launch proof."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce
from typing import NamedTuple

from cucatch.analysis.launch_shape import Sizes
from cucatch.analysis.ranges import safety
from cucatch.analysis.ranges.atoms import NO_NEEDS, Atom, Needs
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.analysis.ranges.values import Argument, Values
from cucatch.dialects import state
from cucatch.manifest import Step
from cucatch.transforms.map_steps import MapLeaf, MapSteps

_GRID = ("%nctaid.x", "%nctaid.y", "%nctaid.z")
_LAUNCH_VALUES = (*_GRID, "%ntid.x", "%ntid.y", "%ntid.z", "%dynamic_smem_size")
_OPERATIONS = {"div": Step.DIVIDE, "mod": Step.MODULO, "max": Step.MAXIMUM}
_LIMB = 1 << 62


class LaunchLeaf(NamedTuple):
    """The key of a leaf that only the launcher knows: the offset or size of a pointer."""

    step: Step
    pointer: int


class StepWriter:
    def __init__(self, values: Values, grid_scale: Sizes) -> None:
        self._values = values
        self._scales = {name: n for name, n in zip(_GRID, grid_scale, strict=True) if n != 1}
        self.steps: dict[tuple[int, int, int], int] = {}
        self._written: dict[Poly, int] = {}
        self._atoms: dict[int, int] = {}
        self._shapes: dict[Poly, Poly] = {}

    def share(self, needs: Needs) -> None:
        """Write the part of each need that others may have too, to see how long the proof gets."""
        for need in needs.difference(self._shapes):
            shape = self._shapes[need] = safety.shape_of(need)[0]
            self._poly(shape)

    def finish(self, proved: Mapping[int, Needs], *, complete: bool) -> state.LaunchProof:
        """Each site is given the strongest condition of each shape that it needs, once shared."""
        self.steps.clear()
        self._written.clear()
        self._atoms.clear()
        needs = safety.strongest(NO_NEEDS.union(*proved.values()))
        by_shape = {need.without_constant(): self._poly(need) for need in needs}
        by_site = tuple(
            (site, *sorted({by_shape[self._shapes[need]] for need in needs}))
            for site, needs in proved.items()
        )
        conditions = (*by_shape.values(), *map(self._within_limit, self._scales))
        return state.LaunchProof(tuple(self.steps), conditions, by_site, complete)

    def _launch_value(self, name: str) -> int:
        """A special register as the kernel reads it, which is not always as the host passed it."""
        passed = self._step(Step.LAUNCH, _LAUNCH_VALUES.index(name))
        if name not in self._scales:
            return passed
        return self._step(Step.MULTIPLY, passed, self._constant(self._scales[name]))

    def _within_limit(self, name: str) -> int:
        """The analysis takes a grid's limits for granted, but the host's is not the real one."""
        negated = self._step(Step.MULTIPLY, self._launch_value(name), self._constant(-1))
        most = self._values.constants.specials[name][1]
        return self._step(Step.ADD, negated, self._constant(most))

    def _step(self, step: Step, a: int, b: int = 0) -> int:
        return self.steps.setdefault((int(step), a, b), len(self.steps))

    def _constant(self, number: int) -> int:
        if abs(number) <= _LIMB:
            return self._step(Step.CONSTANT, number)
        high, low = divmod(number, _LIMB)
        shifted = self._step(Step.MULTIPLY, self._constant(high), self._constant(_LIMB))
        return self._step(Step.ADD, shifted, self._constant(low))

    def _poly(self, poly: Poly) -> int:
        if (written := self._written.get(poly)) is None:
            total = None
            for monomial, coefficient in reversed(poly.ordered()):
                product = None if coefficient == 1 and monomial else self._constant(coefficient)
                for index in monomial:
                    if index not in self._atoms:
                        self._atoms[index] = self._atom(self._values.atoms[index])
                    factor = self._atoms[index]
                    product = (
                        factor if product is None else self._step(Step.MULTIPLY, product, factor)
                    )
                assert product is not None
                total = product if total is None else self._step(Step.ADD, total, product)
            written = self._written[poly] = self._constant(0) if total is None else total
        return written

    def _atom(self, atom: Atom) -> int:
        operands, key = [self._poly(operand) for operand in atom.operands], atom.key
        if atom.kind in _OPERATIONS:
            return self._step(_OPERATIONS[atom.kind], *operands)
        if atom.kind == "promise":
            least = reduce(partial(self._step, Step.MINIMUM), operands, self._constant(0))
            return self._step(Step.MAXIMUM, least, self._constant(-1))
        if atom.kind == "pick":
            test, first, second = atom.operands
            at_most_one = self._step(Step.MINIMUM, self._poly(test + 1), self._constant(1))
            flag = self._step(Step.MAXIMUM, at_most_one, self._constant(0))
            gain = self._step(Step.MULTIPLY, flag, self._poly(first - second))
            return self._step(Step.ADD, operands[2], gain)
        if atom.kind == "zero":
            assert isinstance(key, int)
            low_bits = self._step(Step.WRAP_UNSIGNED, operands[0], key)
            negated = self._step(Step.MULTIPLY, low_bits, self._constant(-1))
            one_less = self._step(Step.ADD, negated, self._constant(1))
            return self._step(Step.MAXIMUM, one_less, self._constant(0))
        if isinstance(key, LaunchLeaf):
            return self._step(key.step, key.pointer)
        if isinstance(key, MapLeaf):
            return MapSteps(key, self._step).size()
        if isinstance(key, Argument):
            start = self._values.signature.offsets[key.parameter] + key.offset
            return self._step(Step.SIGNED, start, key.bits // 8)
        if isinstance(key, str):
            return self._launch_value(key)
        bits, signed = atom.width
        return self._step(Step.WRAP_SIGNED if signed else Step.WRAP_UNSIGNED, operands[0], bits)
