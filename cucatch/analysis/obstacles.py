"""Finds what would assemble in a module of the twin's own, but go wrong there."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cucatch import gaps
from cucatch.analysis.calls import ops_in
from cucatch.analysis.closure import closure
from cucatch.analysis.escapes import passed_to
from cucatch.dialects import ptx, state
from cucatch.dialects.traits import bits_of
from cucatch.errors import CucatchError

_TAKES_CONSTANT_ADDRESS = re.compile(r"(?:ld(?:\.weak)?|cvta)\.const\b[^%]*%(\d+)")
_NAMED_OPERAND = re.compile(r"(?:, |{)([A-Za-z_$][\w$]*)")
_LOW_BITS = re.compile(r"and\.b64 .*, (\d+)\b")
_HIGH_HALF = 0xFFFFFFFF << 32


def refuse_obstacles(module: ModuleOp) -> None:
    """`module` has just been built."""
    variables = state.variables(module)
    shared = {name for name, found in variables.items() if found.space in ("global", "const")}
    constants = {name for name in shared if variables[name].space == "const"}
    functions = state.functions(module)
    names = {function.signature.data.name for function in functions}
    for function in functions:
        signature = function.signature.data
        for own in (*signature.params, *signature.results, *signature.variables):
            if own.name in shared:
                raise CucatchError(gaps.HIDDEN_VARIABLE.format(signature.name, own.name))
        ops = ops_in(function)
        texts = {op: ptx.template_of(op).text for op in ops if isinstance(op, ptx.InstructionOp)}
        addresses = {
            op.operands[int(taken[1])]
            for op, text in texts.items()
            if ".const" in text and (taken := _TAKES_CONSTANT_ADDRESS.search(text))
        }
        if addresses and not addresses <= _whole_addresses(function, constants):
            raise CucatchError(gaps.ODD_CONSTANTS)
        # A twin finds the addresses to replace or follow where they are moved into registers.
        if named := names & _unmoved_names(ops, set(texts.values())):
            raise CucatchError(gaps.ADDRESS_WITHOUT_MOV.format(min(named)))


def _unmoved_names(ops: Sequence[Operation], texts: Collection[str]) -> set[str]:
    names = _NAMED_OPERAND.findall("\n".join(t for t in texts if not t.startswith("mov.")))
    arguments = (a for op in ops if type(op) is ptx.CallOp for a in op.call.data.arguments)
    return {*names, *(item for a in arguments for moved in a.transfers for item in moved.items)}


def _whole_addresses(function: ptx.FuncOp, constants: Collection[str]) -> set[SSAValue]:
    """The values that may hold all 64 bits of a constant's address in the twin.

    In the original that is a small offset, which may be cut to 32 bits or kept in memory.
    """
    return closure(_first_addresses(function, constants), _made_from)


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
        if isinstance(op, ptx.BranchOp) and (argument := passed_to(op, use.index)):
            yield argument
        elif isinstance(op, ptx.InstructionOp) and not isinstance(op, ptx.MemoryOp):
            mask = _LOW_BITS.search(ptx.template_of(op).text)
            if not mask or int(mask[1]) >= _HIGH_HALF:
                yield from (result for result in op.results if bits_of(result) == 64)
