"""Finds the values that hold a position which the program rounded, and follows them everywhere.

A value's `Rounding` says that some term of it counts in units of 2**unit but moves in steps of
2**step. So `p & ~15` has (0, 4), `i >> 5` has (-5, 0), and `words + (i >> 5)` has (-3, 2).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue, Use

from cucatch.analysis.calls import CallGraph, ops_in
from cucatch.analysis.pointers import FunctionPointers
from cucatch.analysis.roots import Field
from cucatch.dialects import editing, ptx
from cucatch.dialects.memory_instructions import element_bytes
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    accesses_of,
    arithmetic_of,
    bits_of,
    constant_of,
    signed_value,
)

ANY_STEP = 99  # the alignment is a variable, so the position is taken to be in bytes
UNCHANGED = ("copy", "convert", "to_generic", "from_generic")
_LARGEST_UNIT = 4  # no access is aligned to more than two of these
_MOST_ZEROS = 8
_MOST_DEPTH = 8
_UNDONE = (("div", "mul"), ("shr", "shl"))
_SEEDS = ("and", "or.", "shr", "shl", "div", "rem", "bfe", "mul")


class Way(Enum):
    DOWN = "down"
    UP = "up"  # as after a loop's head is peeled: what is indexed from there is plain data
    REMAINDER = "remainder"  # what rounding takes away
    NUDGED = "nudged"  # moved by a constant that is part of a word, as in `odd ? p - 1 : p`


class Rounding(NamedTuple):
    way: Way
    unit: int
    step: int
    on_step: bool = False  # it may be of a pointer, and only whole steps have been added since

    @property
    def block_step(self) -> int:
        """A variable alignment is taken to be that of the widest common vector."""
        return 4 if self.step == ANY_STEP else self.step


class Roundings:
    def __init__(
        self, functions: Mapping[str, FunctionPointers], graph: CallGraph, *, nudges: bool
    ) -> None:
        self._functions, self._graph = functions, graph
        self._found: dict[SSAValue, set[Rounding]] = {}
        self._pending: list[tuple[FunctionPointers, SSAValue, set[Rounding]]] = []
        self._stored: set[tuple[str, Rounding]] = set()
        for function in functions.values():
            blocks = editing.blocks_of(function.function.body)
            for op in editing.ops_among(blocks, {ptx.ArithOp}):
                if ptx.template_of(op).opcode.startswith(_SEEDS):
                    [result] = op.results
                    self._add(function, result, _made_by(function, result))
            for op in ops_in(function.function) if nudges else ():
                for value, nudge in _nudged_by(op):
                    self._add(function, value, [Rounding(Way.NUDGED, _zeros_of(nudge), 2)])
        while self._pending:
            function, value, new = self._pending.pop()
            for use in editing.uses_of(value):
                self._follow(function, value, use, new)

    def of(self, value: Input) -> Collection[Rounding]:
        return () if isinstance(value, int) else self._found.get(value, ())

    def _add(self, function: FunctionPointers, value: SSAValue, more: Iterable[Rounding]) -> None:
        if new := set(more).difference(self._found.get(value, ())):
            self._found.setdefault(value, set()).update(new)
            self._pending.append((function, value, new))

    def _follow(
        self, function: FunctionPointers, value: SSAValue, use: Use, new: set[Rounding]
    ) -> None:
        user = use.operation
        result = next(iter(user.results), None)
        if result is not None and (op := arithmetic_of(result)) is not None:
            if bits_of(result) > 1:
                self._add(function, result, _through(function, op, value, new))
        elif isinstance(user, ptx.BranchOp):
            for target, values in user.edges():
                for argument, passed in zip(target.args, values, strict=True):
                    if passed is value:
                        self._add(function, argument, new)
        elif isinstance(user, ptx.CallOp):
            if callee := self._functions.get(user.call.data.callee):
                for field in fields_given(user, use.index):
                    for received in callee.definitions.get(field, ()):
                        self._add(callee, received, new)
        elif is_returned_by(user):
            self._return(function.signature.name, value, new)
        elif bits_of(value) == 64 and _is_stored(use):
            self._store(function.signature.name, new)

    def _return(self, name: str, value: SSAValue, new: set[Rounding]) -> None:
        for caller in map(self._functions.__getitem__, self._graph.callers_of(name)):
            for call in caller.calls:
                for result in call.results if call.call.data.callee == name else ():
                    if result.type == value.type:
                        self._add(caller, result, new)

    def _store(self, name: str, new: set[Rounding]) -> None:
        """Memory is not followed, so any pointer that the same kernel loads may be this one."""
        pointers = {r for r in new if r.way is Way.DOWN and r.unit == 0 < r.step}
        pointers = {r for r in pointers if (name, r) not in self._stored}
        self._stored.update((name, rounding) for rounding in pointers)
        callers = self._graph.leading_to([name]) if pointers else ()
        related = {callee for caller in callers for callee in self._graph.reachable_from(caller)}
        for function in filter(None, map(self._functions.get, related)):
            for op, _ in function.accesses:
                for result in op.results:
                    if bits_of(result) == 64:
                        self._add(function, result, pointers)


def fields_given(call: ptx.CallOp, operand: int) -> Iterator[Field]:
    """Where in the callee's parameters a call puts one of its operands."""
    for parameter, argument in enumerate(call.call.data.arguments):
        for opcode, offset, items in argument.transfers:
            for lane, item in enumerate(items):
                if operand_index(item) == operand:
                    yield Field(parameter, offset + (lane and lane * _lane_bytes(opcode)))


def _lane_bytes(opcode: str) -> int:
    return element_bytes(tuple(opcode.split(".")))


def is_returned_by(op: Operation) -> bool:
    """Calls hold their own stores, so any other store to a parameter is of a result."""
    return type(op) is ptx.InstOp and ptx.template_of(op).opcode.startswith("st.param")


def _is_stored(use: Use) -> bool:
    accesses = accesses_of(use.operation)
    return bool(accesses) and all(a.operand != use.index and a.action != "read" for a in accesses)


def _is_pointer(function: FunctionPointers, value: Input) -> bool:
    added = () if isinstance(value, int) else function.roots.candidates(value).added
    return bool(added) and added[0] in function.roots.likely


def _may_be_pointer(function: FunctionPointers, value: Input) -> bool:
    source = unconverted(value)
    return _is_pointer(function, source) or (isinstance(source, SSAValue) and bits_of(source) == 64)


def unconverted(value: Input) -> Input:
    """The value that this one is a copy of, whatever its width or space was."""
    while (op := arithmetic_of(value)) is not None and op.kind in UNCHANGED:
        value = op.inputs[0]
    return value


def producer(value: Input) -> Arithmetic | None:
    return arithmetic_of(unconverted(value))


def _number(value: Input) -> int | None:
    """A constant, also one that a debug build widens before it is used."""
    source = unconverted(value)
    return source if isinstance(source, int) else None


def _zeros_of(number: int) -> int:
    return (number & -number).bit_length() - 1 if number else _MOST_ZEROS


def _log2(number: int) -> int | None:
    return number.bit_length() - 1 if number > 0 and not number & number - 1 else None


def _made_by(function: FunctionPointers, value: SSAValue) -> Iterator[Rounding]:
    """The roundings that a value's own op does."""
    op = arithmetic_of(value)
    if op is None or (bits := bits_of(value)) == 1:
        return
    if bits < 64 and op.kind in ("mul", "shl"):  # these only finish a rounding of a pointer
        return
    position, number = op.inputs[0], _number(op.inputs[1])
    if number is None:
        if bits_of(value) == 64:
            yield from _by_a_variable(op)
        return
    number = signed_value(number, bits_of(value))
    if _is_less_one_bit(value):
        yield Rounding(Way.DOWN, 0, 1)
    elif op.kind == "and" and _is_less_one_bit(position):
        yield Rounding(Way.DOWN, _zeros_of(number), _zeros_of(number) + 1)
    elif op.kind == "and":
        yield from _masked(function, position, number)
    elif op.kind == "rem":
        if step := _log2(number):
            yield Rounding(Way.REMAINDER, 0, step, _may_be_pointer(function, position))
    elif op.kind == "or":
        if (step := _log2(number + 1)) and (zeros := _known_zeros(function, position)) < step:
            yield Rounding(Way.DOWN, zeros, step)
    elif op.kind in ("shr", "extract", "div"):
        shift = _log2(number) if op.kind == "div" else number
        if shift and (zeros := _known_zeros(function, _without_bias(position))) < shift:
            yield Rounding(Way.DOWN, zeros - shift, 0, _may_be_pointer(function, position))
        if op.kind == "extract" and (count := _number(op.inputs[2])):
            yield Rounding(Way.REMAINDER, 0, count)


def _is_less_one_bit(value: Input) -> bool:
    """A compiler writes `x & 2 ? -1 : 0` as a shift up to the sign, and back."""
    op = arithmetic_of(value)
    if op is None or isinstance(value, int) or op.kind != "shr" or not op.signed:
        return False
    inner = arithmetic_of(op.inputs[0])
    return _number(op.inputs[1]) == bits_of(value) - 1 and inner is not None and inner.kind == "shl"


def _nudged_by(op: Operation) -> Iterator[tuple[SSAValue, int]]:
    """The values that an op shows to be a part of a word away from one, with that part."""
    for access in accesses_of(op) if type(op) is ptx.MemoryOp else ():
        if access.action == "atomic" and access.offset % access.align and access.align <= 4:
            yield op.operands[access.operand], access.offset
    found = arithmetic_of(op.results[0]) if type(op) is ptx.ArithOp else None
    if found is None or found.kind not in ("add", "sub", "select"):
        return
    for number in map(_number, found.inputs[:2]):
        if number and number % 4:
            yield op.results[0], number
        # Where one path steps back a short, the other takes the word at the pointer itself.
        if number == -2 and found.kind == "add" and isinstance(found.inputs[0], SSAValue):
            yield found.inputs[0], number


def _masked(function: FunctionPointers, position: Input, mask: int) -> Iterator[Rounding]:
    on_step = _may_be_pointer(function, position)
    if 0 < mask < 1 << _MOST_ZEROS:
        yield Rounding(Way.REMAINDER, _zeros_of(mask), mask.bit_length(), on_step)
    cleared = ~mask & (1 << mask.bit_length()) - 1  # below the highest bit that it keeps
    added = producer(position)
    # `3 - (i & 3)` becomes `~i & 3`. Once that is scaled, the low bits are ones, but as constant.
    varying = added.inputs[0] if added and added.kind == "not" else position
    if cleared and (dropped := cleared & -1 << _known_zeros(function, varying)):
        step = cleared.bit_length()
        addend = _number(added.inputs[1]) if added and added.kind == "add" else None
        is_up = addend == (1 << step) - 1 and _is_pointer(function, position)
        yield Rounding(Way.UP if is_up else Way.DOWN, _zeros_of(dropped), step, on_step)


def _by_a_variable(op: Arithmetic) -> Iterator[Rounding]:
    """`p & -a`, `p & ~(a - 1)`, `p & a - 1`, `p % a`, `p / a * a` or `p >> n << n`."""
    if op.kind == "rem":
        yield Rounding(Way.REMAINDER, 0, ANY_STEP, on_step=True)
    for one, other in (op.inputs[:2], op.inputs[1::-1]):
        inner = producer(one)
        if inner is None:
            continue
        if op.kind == "and" and inner.kind in ("neg", "not"):
            yield Rounding(Way.DOWN, 0, ANY_STEP, on_step=True)
        elif op.kind == "and" and inner.kind in ("add", "sub"):
            if _number(inner.inputs[0]) == 0:
                yield Rounding(Way.DOWN, 0, ANY_STEP, on_step=True)
            elif _number(inner.inputs[1]) in (1, -1):
                yield Rounding(Way.REMAINDER, 0, ANY_STEP, on_step=True)
        elif (inner.kind, op.kind) in _UNDONE and unconverted(inner.inputs[1]) is unconverted(
            other
        ):
            yield Rounding(Way.DOWN, 0, ANY_STEP, on_step=True)


def _without_bias(dividend: Input) -> Input:
    """A signed division adds the shifted sign of its dividend before it shifts."""
    op = arithmetic_of(dividend)
    if op is None or op.kind != "add":
        return dividend
    bias = op.inputs[1]
    while (shift := arithmetic_of(bias)) is not None and shift.kind == "shr":
        bias = shift.inputs[0]
    return bias if bias is op.inputs[0] else dividend


def _known_zeros(function: FunctionPointers, start: Input) -> int:
    """How many low bits are clear already, so that dropping them rounds nothing."""
    known: dict[SSAValue, int] = {}

    def zeros(value: Input, depth: int) -> int:
        if isinstance(value, int):
            return _zeros_of(value)
        if value not in known:
            known[value] = _MOST_ZEROS  # a loop keeps the zeros that its start and its step have
            known[value] = computed(value, depth + 1) if depth < _MOST_DEPTH else 0
        return known[value]

    def computed(value: SSAValue, depth: int) -> int:
        if isinstance(value, BlockArgument):
            return min((zeros(item, depth) for item in function.cfg.inputs(value)), default=0)
        op = arithmetic_of(value)
        if op is None:
            return 0
        if op.kind in ("copy", "convert", "neg", "add", "sub", "or", "xor", "select", "min", "max"):
            return min(zeros(item, depth) for item in op.inputs[:2])
        if op.kind in ("mul", "mad"):
            product = zeros(op.inputs[0], depth) + zeros(op.inputs[1], depth)
            return min([product, *(zeros(item, depth) for item in op.inputs[2:])])
        if op.kind == "and":
            return max(zeros(item, depth) for item in op.inputs)
        return zeros(op.inputs[0], depth) + (_number(op.inputs[1]) or 0) if op.kind == "shl" else 0

    return max(min(zeros(start, 0), 64), 0)


def _through(
    function: FunctionPointers, op: Arithmetic, value: SSAValue, found: set[Rounding]
) -> Iterator[Rounding]:
    """What an op's result keeps of the roundings of one input."""
    kind, inputs = op.kind, op.inputs
    if kind in (*UNCHANGED, "map", "select", "min", "max"):
        yield from found
    elif kind in ("neg", "not"):
        yield from _negated(found)
    elif kind == "sub" and inputs[0] is not value:
        yield from _negated(found, _number(inputs[0]))
    elif kind == "xor":
        yield from _negated(found) if _number(inputs[1]) is None else found
    elif kind == "sub" and (low := _low_bits_of(value, inputs[1])) is not None:
        yield from _by_a_constant("and", ~low, found)  # as in the trip count of an unrolled loop
    elif kind in ("add", "sub", "or") or (kind == "mad" and inputs[2] is value):
        yield from _added_to(function, op, value, found)
    elif (number := _number(inputs[inputs[0] is value] if len(inputs) > 1 else 0)) is not None:
        yield from _by_a_constant(kind, signed_value(number, op.source_bits or 64), found)


def _low_bits_of(value: SSAValue, other: Input) -> int | None:
    """The m of an `other` that is `value & m`."""
    op = arithmetic_of(other)
    return _number(op.inputs[1]) if op and op.kind == "and" and op.inputs[0] is value else None


def _added_to(
    function: FunctionPointers, op: Arithmetic, value: SSAValue, found: set[Rounding]
) -> Iterator[Rounding]:
    others = op.inputs[:2] if op.kind == "mad" else [op.inputs[op.inputs[0] is value]]
    # A compiler writes the offset of a block's piece as `or`, and `p - rest` as `p + -rest`.
    is_piece = op.kind == "or" and _number(others[0]) is not None
    is_rest = (made := producer(value)) is not None and made.kind == "neg"
    for rounding in found:
        if rounding.way is Way.UP and op.kind != "sub" and _goes_forward(function, others[-1]):
            continue
        if rounding.on_step and not is_piece and not is_rest:
            zeros = sum(_known_zeros(function, other) for other in others)
            yield rounding._replace(on_step=zeros >= rounding.block_step)
        else:
            yield rounding


def _by_a_constant(kind: str, number: int, found: set[Rounding]) -> Iterator[Rounding]:
    rounded = [rounding for rounding in found if rounding.way in (Way.DOWN, Way.UP)]
    if kind == "and":
        yield from (rounding for rounding in rounded if number >> rounding.step & 1)
    elif kind == "rem":  # as in a hash table or a ring
        yield from (rounding for rounding in rounded if number > 1 << rounding.step)
    elif kind in ("mul", "mad", "shl"):
        shift = number if kind == "shl" else _log2(abs(number))
        yield from _scaled(_negated(found) if number < 0 else found, shift)
    elif kind in ("shr", "div") and (shift := number if kind == "shr" else _log2(number)):
        yield from _scaled((r for r in found if r.way is not Way.NUDGED), -shift)


def _scaled(found: Iterable[Rounding], shift: int | None) -> Iterator[Rounding]:
    for way, unit, step, on_step in found:
        largest = 1 if way is Way.NUDGED else _LARGEST_UNIT
        # A shift by 32 is the first half of a sign extension.
        if shift is None or (unit + shift > largest and shift != 32):
            continue
        if shift == 0 or (step != ANY_STEP and 0 <= step + shift < 64):
            yield Rounding(way, unit + shift, step + shift, on_step)


def _negated(found: Iterable[Rounding], minuend: int | None = None) -> Iterator[Rounding]:
    """Taking the remainder away rounds down, and adding what it lacks rounds up."""
    for rounding in found:
        if rounding.way is Way.REMAINDER:
            yield rounding._replace(way=Way.UP if minuend == 1 << rounding.step else Way.DOWN)
        else:
            yield rounding


def _goes_forward(function: FunctionPointers, other: Input) -> bool:
    """Whether what is added to a value is neither its pointer nor plainly negative."""
    if (number := constant_of(other)) is not None:
        return signed_value(number, 32) > 0
    while (inner := producer(other)) is not None and inner.kind in ("shl", "mul"):
        if signed_value(_number(inner.inputs[1]) or 0, 32) < 0:
            return False
        other = inner.inputs[0]
    is_negated = inner is not None and inner.kind in ("neg", "not", "sub")
    return not is_negated and not _is_pointer(function, other)
