"""Folds each call sequence (`st.param`, `call`, `ld.param`) into one statement.

A call is then a single op, which passes can copy, redirect and give more arguments.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from cucatch.dialects import ptx
from cucatch.frontends.ptx import syntax
from cucatch.frontends.ptx.syntax import Address, Group, Immediate, Instruction, Register, Symbol

_WIDEST_TRANSFER = 8


class UnsupportedCall(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.message, self.line = message, line


@dataclass
class FoldedCall:
    instruction: Instruction
    callee: str = ""
    prototype: str = ""
    arguments: list[ptx.Argument] = field(default_factory=list)
    results: list[ptx.Argument] = field(default_factory=list)
    reads: list[Register] = field(default_factory=list)
    writes: list[Register] = field(default_factory=list)

    def layout(self) -> ptx.Call:
        arguments, results = tuple(self.arguments), tuple(self.results)
        return ptx.Call(self.callee, arguments, results, self.instruction.opcode, self.prototype)

    def item(self, operand: syntax.Operand, *, written: bool = False) -> str:
        if isinstance(operand, Register):
            registers = self.writes if written else self.reads
            registers.append(operand)
            return f"{'#' if written else '%'}{len(registers) - 1}"
        if isinstance(operand, Immediate):
            return operand.text
        if isinstance(operand, Symbol | syntax.Special):
            return operand.name
        raise UnsupportedCall(
            "this call has an operand that cannot be passed", self.instruction.line
        )


Statement = syntax.Statement | FoldedCall


def move_opcode(bits: int) -> str:
    return {1: "mov.pred", 8: "cvt.u8.u8"}.get(bits, f"mov.b{bits}")


def _copy(target: Register, source: syntax.Operand, like: Instruction) -> Instruction:
    is_float = isinstance(source, Immediate) and source.value is None
    opcode = f"mov.f{target.bits}" if is_float else move_opcode(target.bits)
    return Instruction(opcode, (target, source), None, like.line, like.position)


def _stored_at(statement: syntax.Statement) -> tuple[str, int] | None:
    if isinstance(statement, Instruction) and statement.opcode.startswith("st.param"):
        match statement.operands:
            case (Address(Symbol(name, start), offset), _):
                return name, start + offset
    return None


class _Folder:
    def __init__(self, function: syntax.Function) -> None:
        self.function = function
        self.variables = {v.name: v for v in function.variables if v.space == "param"}
        # A variable that serves several calls keeps what was last stored at each offset.
        self.stored: dict[str, dict[int, tuple[str, list[syntax.Operand]]]] = {}
        self.stores = Counter(map(_stored_at, function.body or ()) if self.variables else ())
        self.returned: dict[str, tuple[FoldedCall, int]] = {}
        self.out: list[Statement] = []

    def fold(self, statement: Instruction) -> None:
        name = statement.opcode.partition(".")[0]
        if name == "call":
            self._call(statement)
            return
        address = next((o for o in statement.operands if isinstance(o, Address)), None)
        base = address and address.base
        if address is None or not isinstance(base, Symbol) or base.name not in self.variables:
            if any(isinstance(o, Symbol) and o.name in self.variables for o in statement.operands):
                raise UnsupportedCall("the address of a call's parameter is taken", statement.line)
            self.out.append(statement)
        elif name == "st" and len(statement.operands) == 2:
            self._store(statement, base.name, address.offset + base.offset)
        elif name == "ld" and base.name in self.returned:
            self._load(statement, base.name, address.offset + base.offset)
        else:
            raise UnsupportedCall(f"'{base.name}' is read before any call sets it", statement.line)

    def _store(self, store: Instruction, name: str, offset: int) -> None:
        """Each place has a register, since stores on different paths may lead to one call."""
        items = _items(store.operands[1])
        width = store.opcode.rpartition(".")[2].lstrip("usbf")
        literal_bits = max(int(width), 16) if width in ("8", "16", "32", "64") else 0
        for lane, item in enumerate(items):
            bits = literal_bits * (self.stores[name, offset] > 1)
            if bits := item.bits if isinstance(item, Register) else bits:
                items[lane] = held = Register(f"{name} {offset} {lane} {bits}", bits)
                self.out.append(_copy(held, item, store))
        self.stored.setdefault(name, {})[offset] = (store.opcode, items)

    def _pass_on(self, name: str, call: Instruction) -> None:
        """One call's result is the next one's argument: load it and store it again."""
        variable = self.variables[name]
        step = min(variable.align, _WIDEST_TRANSFER)
        for offset in range(0, variable.size or 0, step):
            piece = Register(f"{name} piece {offset}", max(8 * step, 16))
            place = Address(Symbol(name), offset)
            load = call._replace(opcode=f"ld.param.b{8 * step}", operands=(piece, place))
            self._load(load, name, offset)
            store = call._replace(opcode=f"st.param.b{8 * step}", operands=(place, piece))
            self._store(store, name, offset)

    def _load(self, load: Instruction, name: str, offset: int) -> None:
        call, index = self.returned[name]
        items = []
        for item in _items(load.operands[0]):
            if isinstance(item, Register):
                temporary = Register(f"call {len(self.out)} {item.name}", item.bits)
                self.out.append(_copy(item, temporary, load))
                item = temporary
            items.append(call.item(item, written=True))
        transfers = (
            *call.results[index].transfers,
            ptx.Transfer(load.opcode, offset, tuple(items)),
        )
        call.results[index] = call.results[index]._replace(transfers=transfers)

    def _call(self, statement: Instruction) -> None:
        call, operands = FoldedCall(statement), list(statement.operands)
        results = _items(operands.pop(0)) if operands and isinstance(operands[0], Group) else []
        if not operands:
            raise UnsupportedCall("this call has no target", statement.line)
        call.callee = call.item(operands.pop(0))
        arguments = _items(operands.pop(0)) if operands and isinstance(operands[0], Group) else []
        if operands and isinstance(operands[0], Symbol):
            # A table of targets is a variable of the module, and keeps its name.
            call.prototype = self.function.prototypes.get(operands[0].name, operands[0].name)
        for operand in arguments:
            if isinstance(operand, Symbol) and self._holds_a_result(operand.name):
                self._pass_on(operand.name, statement)
            call.arguments.append(self._argument(call, operand, written=False))
        for operand in results:
            if isinstance(operand, Symbol):
                self.returned[operand.name] = (call, len(call.results))
                self.stored.pop(operand.name, None)
            call.results.append(self._argument(call, operand, written=True))
        self.out.append(call)

    def _holds_a_result(self, name: str) -> bool:
        return name in self.variables and name in self.returned and name not in self.stored

    def _argument(
        self, call: FoldedCall, operand: syntax.Operand, *, written: bool
    ) -> ptx.Argument:
        if not isinstance(operand, Symbol) or operand.name not in self.variables:
            return ptx.Argument((ptx.Transfer("", 0, (call.item(operand, written=written),)),))
        latest = {} if written else self.stored.get(operand.name, {})
        transfers = tuple(
            ptx.Transfer(opcode, offset, tuple(map(call.item, items)))
            for offset, (opcode, items) in latest.items()
        )
        variable = self.variables[operand.name]
        return ptx.Argument(transfers, variable.prefix, variable.suffix)


def _items(operand: syntax.Operand) -> list[syntax.Operand]:
    return list(operand.items) if isinstance(operand, Group) else [operand]


def fold_calls(function: syntax.Function) -> list[Statement]:
    folder = _Folder(function)
    for statement in function.body or ():
        if isinstance(statement, Instruction) and (
            folder.variables or statement.opcode.startswith("call")
        ):
            folder.fold(statement)
        else:
            folder.out.append(statement)
    return folder.out
