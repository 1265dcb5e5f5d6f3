"""Base analysis: which root pointers each address is made from.

A value is a sum of roots with integer coefficients, plus offsets that are not tracked. So
`a + (b - a)` has the one root `b`. A phi or select of values with different roots is a root
of its own, whose metadata is the phi or select of theirs.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from xdsl.ir import BlockArgument, OpResult, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.analysis.distances import Distance, distance_in, shifted_down_and_up
from cucatch.analysis.top_byte import changes_top_bits
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    signed_value,
    without_copies,
)

_MOST_ROUNDS = 8
_MOST_ROOTS = 6
_KEEP_ROOTS = frozenset(
    ("copy", "add", "sub", "neg", "not", "mad", "or", "xor", "and", "select", "convert", "map")
) | {"to_generic", "from_generic"}


class Variable(NamedTuple):
    name: str


class Slot(NamedTuple):
    """The stack object that starts so many bytes into a frame."""

    frame: str
    start: int


class Field(NamedTuple):
    """Eight bytes of one of the function's parameters."""

    parameter: int
    offset: int


Root = Variable | Slot | Field | SSAValue


class Sum(NamedTuple):
    terms: tuple[tuple[Root, int], ...] = ()
    windowed: bool = False  # an offset into shared, local or constant memory, not an address


class Candidates(NamedTuple):
    """The address belongs to one of `added`, the likeliest first; `subtracted` may cancel it."""

    added: tuple[Root, ...]
    subtracted: tuple[Root, ...]


_OFFSET = Sum()


def field_of(value: SSAValue, signature: ptx.Signature) -> Field | None:
    """Where in the parameters a value was loaded from."""
    if not isinstance(value, OpResult) or not isinstance(value.op, ptx.ParamOp):
        return None
    text = ptx.template_of(value.op)
    name, offset = text.brackets[0].base, text.brackets[0].offset
    lane = text.fields[0].strip("{}").split(", ").index(f"#{value.index}")
    index = next(i for i, param in enumerate(signature.params) if param.name == name)
    return Field(index, offset + lane * loaded_bits(value.op) // 8)


def loaded_bits(op: ptx.ParamOp) -> int:
    return int(ptx.template_of(op).opcode.rpartition(".")[2].lstrip("usbf"))


def slot_of(op: ptx.SlotOp) -> Slot | None:
    """None unless the op really adds a constant to the address of a frame."""
    found = arithmetic_of(op.results[0])
    if found is None or found.kind != "add" or not isinstance(found.inputs[1], int):
        return None
    frame = arithmetic_of(without_copies(found.inputs[0]))
    if frame is not None and frame.kind == "to_generic":
        frame = arithmetic_of(without_copies(frame.inputs[0]))
    return Slot(frame.detail, found.inputs[1]) if frame and frame.kind == "symbol" else None


class Roots:
    def __init__(
        self,
        signature: ptx.Signature,
        cfg: Cfg,
        spaces: Mapping[str, str],
        addresses: Iterable[SSAValue],
    ) -> None:
        """`spaces` gives each variable's. Only `addresses`, and what they come from, are traced."""
        self.signature, self.cfg, self._spaces = signature, cfg, spaces
        self.declared: set[Root] = set()  # the input says that these are pointers
        self.likely: set[Root] = set()
        self.space_of: dict[Root, str] = {}  # where a conversion shows it
        self.position: dict[SSAValue, int] = {}
        self._sums: dict[Input, Sum] = {}
        self._joins: set[SSAValue] = set()
        self._distances: dict[Input, Distance] = {}  # by the offset that holds it
        self._solve(self._trace(addresses))

    def candidates(self, value: SSAValue) -> Candidates:
        total = self._sums.get(value, _OFFSET)
        terms = (total if len(total.terms) < 2 else self._reduced(total)).terms
        if len(terms) == 1 and terms[0][1] > 0:
            return tuple.__new__(Candidates, ((terms[0][0],), ()))  # half the constructor's time
        added = [root for root, weight in terms if weight > 0]
        added.sort(key=lambda root: root not in self.likely)
        return Candidates(tuple(added), tuple(root for root, weight in terms if weight < 0))

    def note_accessed(self, addresses: Iterable[SSAValue]) -> None:
        """A root that alone explains one access is no mere offset in another."""
        for address in addresses:
            if len(added := self.candidates(address).added) == 1:
                self.likely.add(added[0])

    def _trace(self, addresses: Iterable[SSAValue]) -> list[tuple[SSAValue, Arithmetic | None]]:
        found: dict[SSAValue, Arithmetic | None] = {}
        pending: list[Input] = list(addresses)
        while pending:
            value = pending.pop()
            if isinstance(value, int) or value in found or bits_of(value) < 32:
                continue
            op = found[value] = arithmetic_of(value)
            if op is None and isinstance(value, BlockArgument):
                pending += self.cfg.inputs(value)
            elif op is not None and op.kind in _KEEP_ROOTS:
                pending += op.inputs[2:] if op.kind == "mad" else op.inputs
            elif op is not None and (unshifted := shifted_down_and_up(op)) is not None:
                pending.append(unshifted)
            if op is not None and (distance := distance_in(op)) is not None:
                self._distances[value] = distance
                pending.append(distance.value)
        order: list[SSAValue] = []
        for block in self.cfg.order:
            order += editing.arguments_of(block)
            for made in editing.ops_of(block):
                order += made.results
        self.position = {value: index for index, value in enumerate(order) if value in found}
        return [(value, found[value]) for value in self.position]

    def _solve(self, values: list[tuple[SSAValue, Arithmetic | None]]) -> None:
        """Assume that loops keep their roots, and start again without each that does not."""
        arguments = [
            value for value, op in values if op is None and isinstance(value, BlockArgument)
        ]
        for attempt in range(_MOST_ROUNDS + 1):
            if attempt == _MOST_ROUNDS:
                self._joins.update(arguments)
            self._sums.clear()
            for value, op in values:
                self._sums[value] = self._evaluate(value, op)
            wrong = [
                argument
                for argument in arguments
                if argument not in self._joins and not self._agree(self.cfg.inputs(argument))
            ]
            if not wrong:
                return
            self._joins.update(wrong)

    def _sum(self, value: Input) -> Sum:
        return _OFFSET if isinstance(value, int) else self._sums.get(value, _OFFSET)

    def _reduced(self, total: Sum) -> Sum:
        """Beside a known pointer, whatever else is added is an offset."""
        if len(total.terms) < 2 or any(weight < 0 for _, weight in total.terms):
            return total
        likely = tuple(term for term in total.terms if term[0] in self.likely)
        return total._replace(terms=likely) if likely else total

    def _agree(self, values: Iterable[Input]) -> bool:
        sums = [self._reduced(self._sum(value)) for value in values]
        first = dict(sums[0].terms)
        return all(dict(other.terms) == first for other in sums[1:])

    def _join(self, value: SSAValue, inputs: list[Input]) -> Sum:
        if value not in self._joins and self._agree(inputs):
            return self._reduced(self._sum(inputs[0]))
        self._joins.add(value)
        sums = [self._sum(item) for item in inputs]
        windowed = any(total.windowed for total in sums)
        whole = (s.terms for s in sums if all(weight > 0 for _, weight in s.terms))
        if any(root in self.likely for terms in whole for root, _ in terms):  # no differences
            self.likely.add(value)
        return Sum(((value, 1),), windowed) if windowed or bits_of(value) == 64 else _OFFSET

    def _root(self, root: Root, *, declared: bool = False, windowed: bool = False) -> Sum:
        if declared:
            self.declared.add(root)
            self.likely.add(root)
        return Sum(((root, 1),), windowed)

    def _evaluate(self, value: SSAValue, op: Arithmetic | None) -> Sum:
        if op is None and isinstance(value, BlockArgument):
            return self._join(value, [v for v in self.cfg.inputs(value) if v in self._sums])
        owner = value.owner
        if op is None:
            if is_alloca(value):
                return self._root(value, declared=True, windowed=True)
            if bits_of(value) != 64 or isinstance(owner, ptx.UndefOp):
                return _OFFSET
            if (field := field_of(value, self.signature)) is None:
                return self._root(value)
            if not isinstance(owner, ptx.ParamOp) or loaded_bits(owner) != 64:
                return _OFFSET
            return self._root(field, declared=".ptr" in self.signature.params[field[0]].prefix)
        if isinstance(owner, ptx.SlotOp) and (slot := slot_of(owner)) is not None:
            return self._root(slot, declared=True, windowed=self._sum(op.inputs[0]).windowed)
        return self._computed(value, op)

    def _computed(self, value: SSAValue, op: Arithmetic) -> Sum:
        if bits_of(value) == 64 and changes_top_bits(op):
            return self._root(value)  # its input's top byte would be taken for a tag
        sums = [self._sums.get(item, _OFFSET) for item in op.inputs]
        match op.kind:
            case "symbol" if op.detail in self._spaces:
                windowed = self._spaces[op.detail] != "global"
                return self._root(Variable(op.detail), declared=True, windowed=windowed)
            case "copy":
                return sums[0]
            case "mad":
                return self._indexed(value, sums[2], [value])
            case "add":
                return self._indexed(value, _combined(sums[0], sums[1], 1), op.inputs)
            case "sub":
                return _combined(sums[0], sums[1], -1)
            case "neg" | "not":
                return _combined(_OFFSET, sums[0], -1)
            case "select":
                return self._join(value, list(op.inputs[:2]))
            case "convert":
                keeps = sums[0].windowed or op.source_bits == bits_of(value)
                return sums[0] if keeps else _OFFSET
            case "to_generic" | "from_generic":
                return self._converted(value, op, sums[0])
            case "map":
                return self._root(value, declared=True, windowed=op.detail != "generic")
            case "or" | "xor" | "and":
                return self._masked(value, op, sums)
        unshifted = shifted_down_and_up(op)
        return _OFFSET if unshifted is None else self._sum(unshifted)

    def _indexed(self, value: SSAValue, total: Sum, offsets: Iterable[Input]) -> Sum:
        """`a[(b - a) + i]` is in b. Any other distance in an index is only an offset."""
        for distance in filter(None, map(self._distances.get, offsets)):
            if not total.terms:  # still an offset, which may meet its pointer later
                self._distances[value] = distance
            between = self._sum(distance.value)
            if self._cancels(between, total):
                if distance.optional:  # in either, so it is looked up
                    return self._root(value, windowed=total.windowed)
                return _combined(total, between, 1)
        return total

    @staticmethod
    def _cancels(distance: Sum, total: Sum) -> bool:
        return any(weight < 0 and (root, 1) in total.terms for root, weight in distance.terms)

    def _converted(self, value: SSAValue, op: Arithmetic, total: Sum) -> Sum:
        added = [root for root, weight in self._reduced(total).terms if weight > 0]
        if not total.terms and constant_of(op.inputs[0]) is None:
            # The input was computed in a way that hides its root, but this is a pointer.
            total, added = self._root(value), [value]
            self.space_of[value] = "generic" if op.kind == "to_generic" else op.detail
        for root in added:
            self.space_of.setdefault(root, op.detail if op.kind == "to_generic" else "generic")
        if len(added) == 1:
            self._root(added[0], declared=True)
            if op.detail == "global" and self.space_of[added[0]] == "generic":
                self.space_of[added[0]] = "global"
        return Sum(total.terms, op.kind == "from_generic" and op.detail != "global")

    def _masked(self, value: SSAValue, op: Arithmetic, sums: list[Sum]) -> Sum:
        rooted = [total for total in sums if total.terms]
        bits = bits_of(value)
        if not rooted:
            return _OFFSET
        if op.kind == "and":
            masks = [signed_value(m, bits) for m in map(constant_of, op.inputs) if m is not None]
            if masks and rounds_down(masks[0], bits):
                return rooted[0]
            if masks and 0 <= masks[0] < 1 << 40:
                return _OFFSET
        elif len(rooted) == 1:
            return rooted[0]
        return self._root(value) if bits == 64 else _OFFSET


def rounds_down(mask: int, bits: int) -> bool:
    """Whether `pointer & mask` is near enough to the pointer to be in the same object."""
    return -(1 << 16) <= signed_value(mask, bits) < 0


def is_alloca(value: SSAValue) -> bool:
    owner = value.owner
    return isinstance(owner, ptx.InstOp) and ptx.template_of(owner).opcode.startswith("alloca.")


def _combined(first: Sum, second: Sum, sign: int) -> Sum:
    if not second.terms:
        return first
    weights = dict(first.terms)
    if first.windowed != second.windowed:
        # The windowed one is the pointer, unless it is the distance between two.
        window = first if first.windowed else second
        is_distance = bool(window.terms) and sum(weight for _, weight in window.terms) <= 0
        if first.windowed != is_distance:
            return first
        weights.clear()
    for root, weight in second.terms:
        weights[root] = weights.get(root, 0) + sign * weight
    terms = tuple(term for term in weights.items() if term[1])
    return Sum(terms, second.windowed) if 0 < len(terms) <= _MOST_ROOTS else _OFFSET
