"""Finds what would assemble in a module of the twin's own, but go wrong there."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cucatch.analysis.calls import ops_in
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.traits import bits_of
from cucatch.errors import CucatchError

ODD_CONSTANTS = "it uses constant memory in a way that no other module can"

_TAKES_CONSTANT_ADDRESS = re.compile(r"(?:ld(?:\.weak)?|cvta)\.const\b[^%]*%(\d+)")
_LOW_BITS = re.compile(r"and\.b64 .*, (\d+)\b")
_HIGH_HALF = 0xFFFFFFFF << 32


def refuse_obstacles(module: ModuleOp) -> None:
    """`module` has just been built."""
    variables = state.variables(module)
    shared = {name for name, found in variables.items() if found.space in ("global", "const")}
    constants = {name for name in shared if variables[name].space == "const"}
    functions = state.functions(module)
    kernels = {f.signature.data.name for f in functions if f.signature.data.kernel}
    for function in functions:
        signature = function.signature.data
        for own in (*signature.params, *signature.results, *signature.variables):
            if own.name in shared:
                raise CucatchError(f"{signature.name} and its module each have a {own.name}")
        whole: set[SSAValue] | None = None
        for op in ops_in(function):
            text = ptx.template_of(op).text if isinstance(op, ptx.InstructionOp) else ""
            if ".const" in text and (taken := _TAKES_CONSTANT_ADDRESS.search(text)):
                whole = _whole_addresses(function, constants) if whole is None else whole
                if op.operands[int(taken[1])] not in whole:
                    raise CucatchError(ODD_CONSTANTS)
            elif _moved_name(op) in kernels:
                _refuse_unless_passed_on(op.results, function)


def _refuse_unless_passed_on(addresses: Iterable[SSAValue], function: ptx.FuncOp) -> None:
    """A twin launches its own module's copy of a kernel, which has another address."""
    stack = {own.name for own in function.signature.data.variables if own.space == "local"}
    on_stack = _all_made_from(op.results[0] for op in ops_in(function) if _moved_name(op) in stack)
    for value in _all_made_from(addresses):
        for user in editing.users_of(value):
            is_test = (
                isinstance(user, ptx.InstructionOp) and ptx.template_of(user).opcode[:3] == "set"
            )
            if is_test or (isinstance(user, ptx.MemoryOp) and on_stack.isdisjoint(user.operands)):
                raise CucatchError("it stores or compares the address of a kernel")


def _moved_name(op: Operation) -> str:
    if isinstance(op, ptx.InstructionOp) and not op.operands:
        text = ptx.template_of(op).text
        return text.rpartition(" ")[2] if text.startswith("mov.") else ""
    return ""


def _whole_addresses(function: ptx.FuncOp, constants: Collection[str]) -> set[SSAValue]:
    """The values that may hold all 64 bits of a constant's address in the twin.

    In the original that is a small offset, which may be cut to 32 bits or kept in memory.
    """
    return _all_made_from(_first_addresses(function, constants))


def _all_made_from(first: Iterable[SSAValue]) -> set[SSAValue]:
    found = set(pending := list(first))
    while pending:
        made = {value for value in _made_from(pending.pop()) if bits_of(value) == 64} - found
        found |= made
        pending += made
    return found


def _first_addresses(function: ptx.FuncOp, constants: Collection[str]) -> Iterator[SSAValue]:
    is_called = not function.signature.data.kernel
    for op in ops_in(function):
        is_first = isinstance(op, ptx.CallOp) or (is_called and isinstance(op, ptx.ParamOp))
        if isinstance(op, ptx.InstructionOp) and not is_first:
            text = ptx.template_of(op)
            names = (field.partition("+")[0] for field in text.fields[1:])
            is_first = text.opcode.startswith("cvta.to.const") or any(n in constants for n in names)
        if is_first:
            yield from (value for value in op.results if bits_of(value) == 64)
    if is_called and function.body.first_block:
        yield from function.body.first_block.args


def _made_from(value: SSAValue) -> Iterator[SSAValue]:
    for use in value.uses:
        op = use.operation
        if isinstance(op, ptx.BranchOp):
            for target, passed in op.edges():
                yield from (
                    to for to, sent in zip(target.args, passed, strict=True) if sent is value
                )
        elif isinstance(op, ptx.InstructionOp) and not isinstance(op, ptx.MemoryOp):
            mask = _LOW_BITS.search(ptx.template_of(op).text)
            if not mask or int(mask[1]) >= _HIGH_HALF:
                yield from op.results
