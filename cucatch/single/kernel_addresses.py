"""Follows kernels' addresses through registers, stacks and calls.

A twin launches its own module's copy of a kernel, which has another address than the original's.
That cannot show while the address goes nowhere but to the device runtime.

The analysis finds all that each value and each byte of private memory may ever hold, whatever the
order of instructions and whoever the caller.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cucatch.analysis.calls import CallGraph, addresses_taken, aliases_in, ops_in
from cucatch.analysis.ranges.function import Ranges
from cucatch.analysis.roots import slot_of
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.templates import Bracket, operand_index
from cucatch.dialects.traits import Input, arithmetic_of, bits_of, signed_value
from cucatch.errors import CucatchError
from cucatch.transforms.twins import SYSTEM_CALLS

T = TypeVar("T")
_Place = tuple[str, str]  # a function, and one of its variables, parameters or results

_WIDTH = re.compile(r"\.[bsuf](\d+)\b")
_DEVICE_RUNTIME = re.compile(r"(__)?cuda[A-Z]")
_UNCHANGED = ("copy", "to_generic", "from_generic")
_WORD = 8
_NO_END = 1 << 32
_MOST_EXACT = 32  # pointers in one value. A loop would make ever more.


class _Fact(NamedTuple):
    """A pointer into a function's own variable, parameter or result; or one of the two below."""

    function: str
    variable: str
    within: range  # the bytes of the object that it points into, from the variable's start
    offsets: range  # those that it may point to

    @property
    def place(self) -> _Place:
        return self.function, self.variable

    @property
    def anywhere(self) -> _Fact:
        return self._replace(offsets=self.within)

    def moved(self, by: range | None) -> _Fact:
        """One that may leave its object must come back before it is used, so it may be anywhere."""
        if (
            by
            and self.offsets[0] + by[0] in self.within
            and self.offsets[-1] + by[-1] in self.within
        ):
            return self._replace(offsets=range(self.offsets[0] + by[0], self.offsets.stop + by[-1]))
        return self.anywhere

    def bytes_at(self, offset: int, size: int) -> range:
        return self.moved(range(offset, offset + size)).offsets


# A kernel's address, or what was made from one.
_KERNEL = _Fact("", "kernel", range(1), range(1))
# A number, or a pointer into memory that others can read.
_OTHER = _Fact("", "other", range(1), range(1))
_Reader = Operation | _Fact  # an op, or whoever has got a pointer that escaped


def refuse_visible_addresses(module: ModuleOp, own: Collection[str]) -> None:
    """`module` has just been built. Its twin will keep its `own` global variables."""
    functions = state.functions(module)
    kernels = {f.signature.data.name for f in functions if f.signature.data.kernel}
    variables = state.variables(module)
    sources = kernels | {name for name in own if kernels.intersection(variables[name].refers)}
    taken = addresses_taken(module, functions)
    if sources.isdisjoint(taken):
        return
    graph, by_name = CallGraph(functions), {f.signature.data.name: f for f in functions}
    naming = (name for name, f in by_name.items() if sources & addresses_taken(module, [f]))
    roots = graph.leading_to(naming)  # most child kernels are not among them
    needed = {name for root in roots for name in graph.reachable_from(root)} & by_name.keys()
    defined = {name: by_name[name] for name in sorted(needed) if by_name[name].body.first_block}
    with ExitStack() as stack:
        ranges = {name: stack.enter_context(Ranges(f, variables)) for name, f in defined.items()}
        _Flow(defined, ranges, sources).settle(kernels | taken | set(aliases_in(module).values()))


class _Flow:
    def __init__(
        self, defined: Mapping[str, ptx.FuncOp], ranges: Mapping[str, Ranges], sources: Set[str]
    ) -> None:
        self._defined, self._ranges, self._sources = defined, ranges, sources
        self._function_of = {op: name for name, f in self._defined.items() for op in ops_in(f)}
        signatures = [function.signature.data for function in self._defined.values()]
        self._own = {
            (s.name, own.name): _Fact(s.name, own.name, range(_NO_END), range(1))
            for s in signatures
            for own in (*s.params, *s.results, *s.variables)
            if own.space in ("param", "local")
        }
        self._slots: defaultdict[_Place, list[int]] = defaultdict(list)
        for op, name in self._function_of.items():
            if isinstance(op, ptx.SlotOp) and (slot := slot_of(op)):
                self._slots[name, slot.frame].append(slot.start)
        self._values: defaultdict[SSAValue, set[_Fact]] = defaultdict(set)
        self._memory: defaultdict[_Place, dict[range, set[_Fact]]] = defaultdict(dict)
        self._readers: defaultdict[_Place, dict[range, set[_Reader]]] = defaultdict(dict)
        self._escaped = {_OTHER}
        self._pending: dict[_Reader, None] = dict.fromkeys(self._function_of)

    def settle(self, called_unseen: Set[str]) -> None:
        """`called_unseen` are the functions that may be entered other than by a direct call."""
        for name in called_unseen & self._defined.keys():
            signature = self._defined[name].signature.data
            for own in signature.params:
                self._write(self._own.get((name, own.name), _OTHER), range(_NO_END), {_OTHER})
            self._let_out({self._own.get((name, own.name), _OTHER) for own in signature.results})
        self._drain()
        # What the device runtime fills in, beyond the first word, has no writer here.
        loaded = (r for op in self._function_of if type(op) is ptx.MemoryOp for r in op.results)
        for value in [value for value in loaded if not self._values[value]]:
            self._define(value, {_OTHER})
        self._drain()

    def _drain(self) -> None:
        while self._pending:
            for reader in list(self._pending):
                del self._pending[reader]
                self._visit(reader)

    def _visit(self, reader: _Reader) -> None:
        if isinstance(reader, _Fact):
            self._write(reader, reader.within, {_OTHER})
            self._let_out(self._read(reader, reader, reader.within))
        elif isinstance(reader, ptx.BranchOp):
            self._branch(reader)
        elif isinstance(reader, ptx.CallOp):
            self._call(reader)
        elif isinstance(reader, ptx.InstructionOp):
            if brackets := ptx.template_of(reader).brackets:
                self._access(reader, brackets[0])
            else:
                self._compute(reader)

    def _branch(self, op: ptx.BranchOp) -> None:
        if op.selector is not None:
            _refuse_any_in(self._values[op.selector])
        for target, passed in op.edges():
            for argument, value in zip(target.args, passed, strict=True):
                self._define(argument, self._values[value])

    def _compute(self, op: ptx.InstructionOp) -> None:
        inputs = self._inputs(op)
        if not op.results:
            self._let_out(inputs)
        for result in op.results:
            if bits_of(result) == 1:
                _refuse_any_in(inputs)
            else:
                self._define(result, self._result(op, result, inputs))

    def _result(self, op: ptx.InstructionOp, result: SSAValue, inputs: Set[_Fact]) -> Set[_Fact]:
        found = arithmetic_of(result)
        if found is None:
            return {fact.anywhere for fact in inputs} | {_OTHER}
        if found.kind == "symbol":
            return self._named(op, found.detail)
        parts = [{_OTHER} if isinstance(v, int) else self._values[v] for v in found.inputs]
        if found.kind in _UNCHANGED:
            return parts[0]
        if found.kind == "select":
            return parts[0] | parts[1]
        if isinstance(op, ptx.SlotOp) and (slot := slot_of(op)):
            starts = self._slots[self._function_of[op], slot.frame]
            end = min((start for start in starts if start > slot.start), default=_NO_END)
            within = range(slot.start, end)
            return {_Fact(self._function_of[op], slot.frame, within, within[:1])}
        if found.kind != "add":
            return {fact.anywhere for fact in inputs} | {_OTHER}
        # An index added to a pointer into a stack leaves it there.
        made = parts[0] & parts[1] & {_OTHER}
        for part, index in zip(parts, reversed(found.inputs), strict=True):
            if moving := part - {_OTHER}:
                steps = self._steps(op, index)
                made |= {fact.moved(steps) for fact in moving}
        return made

    def _steps(self, op: Operation, index: Input) -> range | None:
        """At -G an array is followed by spilled values, so its end is known only from its index."""
        if isinstance(index, int):
            step = signed_value(index, bits_of(op.results[0]))
            return range(step, step + 1)
        ranges = self._ranges[self._function_of[op]]
        return ranges.numbers(index, editing.block_of(op)) if bits_of(index) == 64 else None

    def _access(self, op: ptx.InstructionOp, address: Bracket) -> None:
        text = ptx.template_of(op)
        name = text.opcode.partition(".")[0]
        base = address.base
        pointers = self._named(op, base) if isinstance(base, str) else self._item(op, f"%{base}")
        if name not in ("ld", "st"):  # no other instruction works on a stack
            self._let_out(self._inputs(op))
            for result in op.results:
                self._define(result, {_OTHER})
            return
        items = text.fields[name == "st"].strip("{}").split(", ")
        moved = ptx.Transfer(text.opcode, address.offset, tuple(items))
        (self._store if name == "st" else self._load)(op, moved, pointers)
        for result, earlier in zip(op.results, op.operands[text.counts[0] :], strict=False):
            self._define(result, self._values[earlier])

    def _call(self, op: ptx.CallOp) -> None:
        call = op.call.data
        if call.callee not in self._defined:
            self._call_unseen(op)
            return
        signature = self._defined[call.callee].signature.data
        for passed, declared, move in (
            (call.arguments, signature.params, self._store),
            (call.results, signature.results, self._load),
        ):
            for argument, own in zip(passed, declared, strict=False):
                pointer = self._own.get((call.callee, own.name), _OTHER)
                for transfer in argument.transfers:
                    move(op, transfer, {pointer})

    def _call_unseen(self, op: ptx.CallOp) -> None:
        callee = op.call.data.callee
        passed = {fact for value in op.operands for fact in self._values[value]}
        if _DEVICE_RUNTIME.match(callee):
            for pointer in passed - {_KERNEL}:
                self._write(pointer, pointer.bytes_at(0, _WORD), {_OTHER})
        elif callee in SYSTEM_CALLS:  # they read through a pointer, and do not keep it
            for pointer in passed:
                _refuse_any_in(self._read(op, pointer, pointer.within))
        else:
            self._let_out(passed)
        for result in op.results:
            self._define(result, {_OTHER})

    def _load(self, op: Operation, transfer: ptx.Transfer, pointers: Set[_Fact]) -> None:
        for item, offset, size in _lanes(transfer):
            if item.startswith("#"):
                held = [self._read(op, at, at.bytes_at(offset, size)) for at in pointers]
                self._define(op.results[int(item[1:])], set[_Fact]().union(*held))

    def _store(self, op: Operation, transfer: ptx.Transfer, pointers: Set[_Fact]) -> None:
        _refuse_any_in(pointers)
        for item, offset, size in _lanes(transfer):
            for pointer in pointers:
                self._write(pointer, pointer.bytes_at(offset, size), self._item(op, item))

    def _read(self, op: _Reader, pointer: _Fact, span: range) -> set[_Fact]:
        if pointer in (_OTHER, _KERNEL):  # a table of kernels counts as a kernel's address
            return {pointer}
        self._readers[pointer.place].setdefault(span, set()).add(op)
        return set[_Fact]().union(*_overlapping(self._memory[pointer.place], span))

    def _write(self, pointer: _Fact, span: range, facts: Set[_Fact]) -> None:
        if pointer == _OTHER:
            self._let_out(facts)
        elif _grow(self._memory[pointer.place].setdefault(span, set()), facts):
            for readers in _overlapping(self._readers[pointer.place], span):
                self._pending.update(dict.fromkeys(readers))

    def _let_out(self, facts: Set[_Fact]) -> None:
        """To where they cannot be followed. Anyone may then read and write what they point to."""
        _refuse_any_in(facts)
        objects = {fact.anywhere for fact in facts} - self._escaped
        self._escaped |= objects
        self._pending.update(dict.fromkeys(objects))

    def _inputs(self, op: Operation) -> set[_Fact]:
        return {fact for value in op.operands for fact in self._values[value]}

    def _item(self, op: Operation, item: str) -> Set[_Fact]:
        index = operand_index(item)
        return self._named(op, item) if index is None else set(self._values[op.operands[index]])

    def _named(self, op: Operation, name: str) -> Set[_Fact]:
        own = self._own.get((self._function_of[op], name))
        return {own or (_KERNEL if name in self._sources else _OTHER)}

    def _define(self, value: SSAValue, facts: Set[_Fact]) -> None:
        if _grow(self._values[value], facts):
            self._pending.update(dict.fromkeys(use.operation for use in value.uses))


def _lanes(transfer: ptx.Transfer) -> Iterator[tuple[str, int, int]]:
    """Each item, with its offset and size."""
    width = _WIDTH.search(transfer.opcode)
    size = int(width[1]) // 8 if width else _WORD
    return ((item, transfer.offset + lane * size, size) for lane, item in enumerate(transfer.items))


def _overlapping(cells: Mapping[range, T], span: range) -> list[T]:
    start, stop = span.start, span.stop
    return [held for cell, held in cells.items() if cell.start < stop and start < cell.stop]


def _grow(known: set[_Fact], facts: Set[_Fact]) -> bool:
    before = len(known)
    new = facts - known
    known.update(new if before < _MOST_EXACT else [fact.anywhere for fact in new])
    return len(known) > before


def _refuse_any_in(facts: Set[_Fact]) -> None:
    if _KERNEL in facts:
        raise CucatchError("it may store, print or compare the address of a kernel")
