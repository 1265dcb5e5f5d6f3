"""Tells whether a kernel can stop its device even though all of its accesses are in bounds."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.calls import ops_in
from cucatch.dialects import instructions, ptx, state

# These trap, or have rules that the hardware enforces and no check does.
_FAULTING = frozenset(
    {"trap", "brkpt", "brx", "alloca", "mbarrier", "mapa", "multimem", "setmaxnreg"}
    | {"wgmma", "tcgen05", "tensormap", "clusterlaunchcontrol", "bulk", "cluster"}
)


def may_fault(module: ModuleOp) -> bool:
    """`module` has just been built. Any call may be an assertion's, or overflow the stack."""
    ops = [op for function in state.functions(module) for op in ops_in(function)]
    opcodes = {ptx.template_of(op).opcode for op in ops if isinstance(op, ptx.InstructionOp)}
    return ptx.CallOp in map(type, ops) or any(map(_may_fault, opcodes))


def _may_fault(text: str) -> bool:
    opcode = instructions.opcode(text)
    is_listed = not _FAULTING.isdisjoint((opcode.name, *opcode.modifiers))
    return is_listed or not instructions.is_known(opcode.name)
