"""Tells whether a kernel can stop its device even though all of its accesses are in bounds."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cucatch.analysis.calls import ops_in
from cucatch.dialects import instructions, ptx, state

# These trap, or have rules that the hardware enforces and no check does.
_FAULTING = frozenset(
    {"trap", "brkpt", "brx", "alloca", "mbarrier", "mapa", "multimem", "setmaxnreg"}
    | {"wgmma", "tcgen05", "tensormap", "clusterlaunchcontrol", "bulk", "cluster"}
)


def may_fault(module: ModuleOp) -> bool:
    """`module` has just been built. Any call may be an assertion's, or overflow the stack."""
    return any(_may_fault(op) for function in state.functions(module) for op in ops_in(function))


def _may_fault(op: Operation) -> bool:
    if not isinstance(op, ptx.InstructionOp):
        return isinstance(op, ptx.CallOp)
    opcode = instructions.opcode(ptx.template_of(op).opcode)
    is_listed = not _FAULTING.isdisjoint((opcode.name, *opcode.modifiers))
    return is_listed or not instructions.is_known(opcode.name)
