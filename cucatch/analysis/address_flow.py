"""Finds all that each value may ever be, in any order of instructions and for any caller.

It raises an error where one of the twin module's own addresses could be seen.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

from xdsl.ir import Operation, SSAValue

from cucatch.analysis import calls
from cucatch.analysis.call_targets import SYSTEM_CALLS
from cucatch.analysis.closure import closure
from cucatch.analysis.private_memory import (
    CODE,
    LITERAL,
    OTHER,
    Fact,
    PrivateMemory,
    Reader,
    grow,
    refuse_own_addresses,
)
from cucatch.analysis.ranges.function import Ranges
from cucatch.analysis.roots import slot_of
from cucatch.dialects import editing, ptx
from cucatch.dialects.templates import Bracket, operand_index
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    signed_value,
)

_WIDTH = re.compile(r"\.[bsuf](\d+)\b")
# Its calls keep nothing that they are given, but for those that change a graph's nodes.
_DEVICE_RUNTIME = re.compile(r"(__)?cuda(?!.*Graph)[A-Z]")
UNCHANGED = ("copy", "to_generic", "from_generic")
_WORD = 8


def start_of(function: str, variable: ptx.Declaration) -> Fact:
    return Fact(function, variable.name, range(variable.size or _WORD))


class AddressFlow:
    def __init__(
        self,
        functions: Mapping[str, ptx.FuncOp],
        callees: Mapping[ptx.CallOp, Sequence[str]],
        ranges: Mapping[str, Ranges],
        named: Mapping[str, Fact],
    ) -> None:
        self._callees, self._ranges, self._named = callees, ranges, named
        self._signatures = {name: function.signature.data for name, function in functions.items()}
        self._function_of = {op: name for name, f in functions.items() for op in calls.ops_in(f)}
        self._own = {
            (name, own.name): start_of(name, own)
            for name, signature in self._signatures.items()
            for own in (*signature.params, *signature.results, *signature.variables)
            if own.space in ("param", "local")
        }
        self._slots: defaultdict[Fact, list[int]] = defaultdict(list)
        for op in self._function_of:
            if isinstance(op, ptx.SlotOp) and (slot := slot_of(op)):
                self._slots[self._address_of(op, slot.frame)].append(slot.start)
        self._values: defaultdict[SSAValue, set[Fact]] = defaultdict(set)
        self._pending: dict[Reader, None] = dict.fromkeys(self._function_of)
        self.memory = PrivateMemory(self._pending)

    def settle(self) -> None:
        for name, signature in self._signatures.items():
            for param in signature.params if signature.kernel else ():
                self.memory.write(self._own.get((name, param.name), OTHER).anywhere, {OTHER})
        self._drain()
        # What the device runtime fills in, beyond the first word, has no writer here.
        loaded = (r for op in self._function_of if type(op) is ptx.MemoryOp for r in op.results)
        for value in [value for value in loaded if not self._values[value]]:
            self._define(value, {OTHER})
        self._drain()

    def _drain(self) -> None:
        while self._pending:
            for reader in list(self._pending):
                del self._pending[reader]
                self._visit(reader)

    def _visit(self, reader: Reader) -> None:
        if isinstance(reader, Fact):
            self.memory.share(reader)
        elif isinstance(reader, ptx.BranchOp):
            for target, passed in reader.edges():
                for argument, value in zip(target.args, passed, strict=True):
                    self._define(argument, self._values[value])
        elif isinstance(reader, ptx.CallOp):
            self._call(reader)
        elif isinstance(reader, ptx.InstructionOp):
            if brackets := ptx.template_of(reader).brackets:
                self._access(reader, brackets[0])
            elif not reader.results:
                self.memory.let_out(self._inputs(reader))
            else:
                for result in reader.results:
                    self._define(result, self._computed(reader, arithmetic_of(result)))

    def _computed(self, op: ptx.InstructionOp, found: Arithmetic | None) -> Set[Fact]:
        inputs, kind = self._inputs(op), found.kind if found else ""
        if found is not None:
            parts = [{OTHER} if isinstance(v, int) else self._values[v] for v in found.inputs]
            if kind == "symbol":
                return {self._address_of(op, found.detail)}
            if kind in UNCHANGED or kind == "select":
                return set[Fact]().union(*parts[:2])
            if kind == "add":
                return self._sum(op, found.inputs, parts)
            if kind == "compare":
                _refuse_if_told_apart(found, parts)
                return {OTHER}
            if kind == "sub":  # a length, or a step back
                refuse_own_addresses(inputs, (CODE,))
                inputs -= {LITERAL} if LITERAL in parts[1] or not parts[1] else set()
                return {fact.anywhere for fact in inputs} | {OTHER}
            if kind == "convert" and bits_of(op.results[0]) == 32:  # for a length in an `int`
                inputs.discard(LITERAL)
        refuse_own_addresses(inputs)
        return {fact.anywhere for fact in inputs} | {OTHER}

    def _sum(self, op: Operation, inputs: Sequence[Input], parts: Sequence[Set[Fact]]) -> Set[Fact]:
        if isinstance(op, ptx.SlotOp) and (slot := slot_of(op)):
            frame = self._address_of(op, slot.frame)
            later = (start for start in self._slots[frame] if start > slot.start)
            within = range(slot.start, min(later, default=frame.within.stop))
            return {frame._replace(within=within, offsets=within[:1]) if within else frame.anywhere}
        refuse_own_addresses({*parts[0], *parts[1]}, (CODE,))
        pointers = [part - {OTHER} for part in parts]
        # An index leaves a pointer in its object, but `(to - array) + element` does not.
        made = {OTHER} if all(OTHER in part for part in parts) or all(pointers) else set()
        for moving, index in zip(pointers, reversed(inputs), strict=True):
            steps = self._steps(op, index) if moving else None
            made |= {fact.moved(steps) for fact in moving}
        return made

    def _steps(self, op: Operation, index: Input) -> range | None:
        """At -G an array is followed by spilled values, so its end is known only from its index."""
        if (number := constant_of(index)) is not None:
            step = signed_value(number, bits_of(op.results[0]))
            return range(step, step + 1)
        if isinstance(index, int) or bits_of(index) != 64:
            return None
        return self._ranges[self._function_of[op]].numbers(index, editing.block_of(op))

    def _access(self, op: ptx.InstructionOp, address: Bracket) -> None:
        text = ptx.template_of(op)
        name, base = text.opcode.partition(".")[0], address.base
        if name not in ("ld", "st"):  # no other instruction works on a stack
            self._leave(op, self._inputs(op))
            return
        pointers = self._item(op, base if isinstance(base, str) else f"%{base}")
        items = text.fields[name == "st"].strip("{}").split(", ")
        moved = ptx.Transfer(text.opcode, address.offset, tuple(items))
        (self._store if name == "st" else self._load)(op, moved, pointers)
        for result, earlier in zip(op.results, op.operands[text.counts[0] :], strict=False):
            self._define(result, self._values[earlier])

    def _call(self, op: ptx.CallOp) -> None:
        call = op.call.data
        for callee in self._callees[op]:
            signature = self._signatures[callee]
            for passed, declared, move in (
                (call.arguments, signature.params, self._store),
                (call.results, signature.results, self._load),
            ):
                for argument, own in zip(passed, declared, strict=False):
                    for transfer in argument.transfers:
                        move(op, transfer, {self._own.get((callee, own.name), OTHER)})
        if self._callees[op]:
            return
        kept = self._inputs(op)
        if _DEVICE_RUNTIME.match(call.callee):
            for pointer in kept - {CODE, LITERAL}:
                self.memory.write(pointer.moved(range(_WORD)), {OTHER})
            kept.clear()
        elif call.callee in SYSTEM_CALLS:
            printed = closure(kept, lambda pointer: self.memory.read(op, pointer.anywhere))
            refuse_own_addresses(printed, (CODE,))
            kept.clear()
        self._leave(op, kept)

    def _leave(self, op: Operation, kept: Set[Fact]) -> None:
        """For an op whose work is not followed."""
        self.memory.let_out(kept)
        for result in op.results:
            self._define(result, {OTHER})

    def _load(self, op: Operation, transfer: ptx.Transfer, pointers: Set[Fact]) -> None:
        for item, span in _lanes(transfer):
            if item.startswith("#"):
                held = [self.memory.read(op, pointer.moved(span)) for pointer in pointers]
                self._define(op.results[int(item[1:])], set[Fact]().union(*held))

    def _store(self, op: Operation, transfer: ptx.Transfer, pointers: Set[Fact]) -> None:
        for item, span in _lanes(transfer):
            facts = self._item(op, item)
            for pointer in pointers:
                self.memory.write(pointer.moved(span), facts)

    def _inputs(self, op: Operation) -> set[Fact]:
        return set[Fact]().union(*(self._values[value] for value in op.operands))

    def _item(self, op: Operation, item: str) -> set[Fact]:
        if (index := operand_index(item)) is None:
            return {self._address_of(op, item)}
        return set(self._values[op.operands[index]])

    def _address_of(self, op: Operation, name: str) -> Fact:
        return self._own.get((self._function_of[op], name)) or self._named.get(name, OTHER)

    def _define(self, value: SSAValue, facts: Set[Fact]) -> None:
        if grow(self._values[value], facts):
            self._pending.update(dict.fromkeys(use.operation for use in value.uses))


def _refuse_if_told_apart(test: Arithmetic, parts: Sequence[Set[Fact]]) -> None:
    """Any copy differs from null, and C++ orders only pointers into one object."""
    if test.source_bits == 64 and 0 in map(constant_of, test.inputs):
        return
    for one, other in (parts, parts[::-1]):
        refuse_own_addresses(one, (CODE,))
        if test.detail in ("eq", "ne") and OTHER in other:
            refuse_own_addresses(one)


def _lanes(transfer: ptx.Transfer) -> Iterator[tuple[str, range]]:
    """Each item, with its bytes."""
    width = _WIDTH.search(transfer.opcode)
    size = int(width[1]) // 8 if width else _WORD
    for lane, item in enumerate(transfer.items):
        yield item, range(start := transfer.offset + lane * size, start + size)
