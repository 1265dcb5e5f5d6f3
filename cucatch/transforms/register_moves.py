"""The pass that keeps `setmaxnreg` out of twins that make calls."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.calls import calls_in, is_added
from cucatch.dialects import editing, ptx, state
from cucatch.transforms.lower_checks import AfterLowering


class DropRegisterMoves(AfterLowering):
    """Leaves no `setmaxnreg` in a twin that calls, as ptxas cannot fit a call in a shrunken warp.

    Callees lose it with their kernel, or one could wait for registers that nobody gives up.
    """

    name = "cucatch-drop-register-moves"

    def run(self, module: ModuleOp) -> None:
        for function in filter(is_added, state.functions(module)):
            ops = editing.ops_among(editing.blocks_of(function.body), {ptx.InstOp})
            moves = [op for op in ops if ptx.template_of(op).opcode.startswith("setmaxnreg")]
            if moves and (
                not function.signature.data.kernel
                or calls_in(function)
                or any("call " in ptx.template_of(op).text for op in ops)  # of a routine
            ):
                for op in moves:
                    editing.erase(op)
