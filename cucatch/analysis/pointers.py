"""What base analysis needs to know of one function before it changes anything."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from xdsl.ir import BlockArgument, Operation, SSAValue

from cucatch.analysis.calls import ops_in
from cucatch.analysis.cfg import Cfg
from cucatch.analysis.escapes import Usage, usage_of
from cucatch.analysis.roots import (
    Field,
    Root,
    Roots,
    Slot,
    Variable,
    field_of,
    is_alloca,
    slot_of,
)
from cucatch.dialects import editing, ptx
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import Access, accesses_of, arithmetic_of, bits_of, without_copies

TAGGABLE_SPACES = ("global", "generic")


def needs_root(access: Access, op: Operation) -> bool:
    """An access that is not checked still needs one, so that its tag is known of."""
    if access.unchecked:
        return (
            access.space in TAGGABLE_SPACES
            and bits_of(editing.operand_at(op, access.operand)) == 64
        )
    return True


def passed_value(call: ptx.CallOp, field: Field) -> SSAValue | None:
    """The 64-bit operand that a call stores in a field of its callee's parameters."""
    arguments = call.call.data.arguments
    if field.parameter >= len(arguments):
        return None
    for opcode, offset, items in arguments[field.parameter].transfers:
        lane, rest = divmod(field.offset - offset, 8)
        if not rest and 0 <= lane < len(items) and (opcode.endswith("64") or not opcode):
            index = operand_index(items[lane])
            if index is not None and bits_of(call.operands[index]) == 64:
                return call.operands[index]
    return None


def _is_plain_arithmetic(op: Operation) -> bool:
    """It neither names a symbol nor converts an address."""
    return bool(editing.operands_of(op)) and not ptx.template_of(op).opcode.startswith("cvta")


class FunctionPointers:
    def __init__(self, function: ptx.FuncOp, variables: Mapping[str, ptx.Declaration]) -> None:
        self.function = function
        self.signature = signature = function.signature.data
        self.cfg = Cfg(function.body)
        # A device function's parameter moves to the stack when its address is taken.
        space = "param" if signature.kernel else "local"
        own = [*signature.variables, *(p._replace(space=space) for p in signature.params)]
        self.own_variables = {variable.name: variable for variable in own}
        self._module_variables = variables
        self.accesses: list[tuple[Operation, list[Access]]] = []
        self.calls: list[ptx.CallOp] = []
        self.definitions: dict[Root, list[SSAValue]] = {}  # of variables, slots and fields
        self.generic_locals: list[SSAValue] = []  # where pointers to the stack become generic
        for op in ops_in(function):
            self._collect(op)
        addresses = [
            editing.operand_at(op, access.operand)
            for op, accesses in self.accesses
            for access in accesses
            if needs_root(access, op)
        ]
        passed = [value for call in self.calls for value in call.operands]
        names = (root.name for root in self.definitions if isinstance(root, Variable))
        spaces = {name: found.space for name in names if (found := self.variable(name))}
        self.roots = Roots(signature, self.cfg, spaces, [*addresses, *passed, *self.generic_locals])
        self.roots.note_accessed(addresses)
        self.fields: dict[Field, None] = {}  # those that some address is made from
        self._rivals: set[Root] = set()  # each is one of several that may explain an address
        self._visited: set[Root] = set()
        self.want([*addresses, *self.generic_locals])
        self._usages: dict[Root, Usage] = {}

    def variable(self, name: str) -> ptx.Declaration | None:
        return self.own_variables.get(name) or self._module_variables.get(name)

    def _collect(self, op: Operation) -> None:
        kind = type(op)
        if kind is ptx.InstOp or (kind is ptx.ArithOp and _is_plain_arithmetic(op)):
            return
        if isinstance(op, ptx.CallOp):
            self.calls.append(op)
        elif kind is ptx.ParamOp:
            for value in op.results:
                if (field := field_of(value, self.signature)) is not None:
                    self.definitions.setdefault(field, []).append(value)
        elif kind is not ptx.ArithOp and (accesses := accesses_of(op)):
            self.accesses.append((op, list(accesses)))
        elif len(op.results) == 1 and (found := arithmetic_of(value := op.results[0])) is not None:
            if isinstance(op, ptx.SlotOp) and (slot := slot_of(op)) is not None:
                self.definitions.setdefault(slot, []).append(value)
                frame = arithmetic_of(without_copies(found.inputs[0]))
                self.generic_locals += [value] * (frame is not None and frame.kind == "to_generic")
            elif found.kind == "symbol":
                self.definitions.setdefault(Variable(found.detail), []).append(value)
            elif found.kind == "to_generic" and found.detail == "local":
                self.generic_locals.append(value)

    def usage(self, root: Root) -> Usage:
        """The first answer stands, since base analysis then adds uses of its own."""
        if root not in self._usages:
            self._usages[root] = self._usage(root)
        return self._usages[root]

    def _usage(self, root: Root) -> Usage:
        if isinstance(root, SSAValue):
            return usage_of([root])
        if isinstance(root, Field):
            if Variable(self.signature.params[root.parameter].name) in self.definitions:
                return Usage.ESCAPES
            # Its upper half, where the tag is, may also be read by itself.
            overlapping = (Field(root.parameter, root.offset + byte) for byte in range(1, 8))
            if any(field in self.definitions for field in overlapping):
                return Usage.ESCAPES
        return usage_of(self.definitions.get(root, ()))

    def joined(self, root: Root) -> list[SSAValue]:
        """The pointers whose metadata a root's is made from, if it is a phi, select or mapa."""
        if not isinstance(root, SSAValue) or is_alloca(root):
            return []
        if isinstance(root, BlockArgument):
            return self.cfg.inputs(root)
        op = arithmetic_of(root)
        count = {"select": 2, "map": 1}.get(op.kind, 0) if op else 0
        return [v for v in op.inputs[:count] if isinstance(v, SSAValue)] if op else []

    def want(self, values: Iterable[SSAValue]) -> bool:
        """Note that these values need metadata. True if more parameters now do."""
        before, pending = len(self.fields), list(values)
        pending.reverse()
        while pending:
            added, subtracted = self.roots.candidates(pending.pop())
            if len(added) > 1:
                self._rivals.update(added)
            for root in (*added, *subtracted) if len(added) > 1 else added:
                if root not in self._visited:
                    self._visited.add(root)
                    pending += self.joined(root)
                    if isinstance(root, Field):
                        self.fields[root] = None
        return len(self.fields) > before

    def may_be_an_offset(self, root: Root) -> bool:
        return root in self._rivals and root not in self.roots.likely

    def slot_size(self, slot: Slot) -> int:
        """An object ends where the next one starts."""
        frame = self.variable(slot.frame)
        later = [
            other.start
            for other in self.definitions
            if isinstance(other, Slot) and other.frame == slot.frame and other.start > slot.start
        ]
        return max(min(later, default=(frame.size or 0) if frame else 0) - slot.start, 0)
