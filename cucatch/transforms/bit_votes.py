"""Steers checked code round a fault in ptxas.

ptxas merges tests of one register's bits into an instruction that fills all seven predicate
registers. If those are then live across a call, as they are in CUB's radix sort once a failed
check can call out, it gives up: "Register allocation failed with register count of '7'".
Comparing with a zero that it cannot see through keeps the tests apart.
"""

from __future__ import annotations

import re

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cucatch.analysis.calls import is_added
from cucatch.dialects import editing, ptx, state
from cucatch.transforms.lower_checks import AfterLowering

_TEST = r"(setp\.(?:ne|eq)\.[bus]32 [%#]\w+, [%#]\w+), 0"
_WHOLE_TEST = re.compile(_TEST)
_VOTED_TEST_IN_SNIPPET = re.compile(rf"(?<=\n\t){_TEST};(?=\n\tvote\.)")
_OPAQUE_ZERO = ".reg .b32 %zero; mov.u32 %zero, %dynamic_smem_size; shr.u32 %zero, %zero, 31;"


class SeparateBitVotes(AfterLowering):
    """Leaves no test for zero just before a twin's vote that ptxas could merge with others."""

    name = "cucatch-separate-bit-votes"

    def run(self, module: ModuleOp) -> None:
        for function in filter(is_added, state.functions(module)):
            for op in editing.ops_among(editing.blocks_of(function.body), {ptx.InstOp}):
                text = ptx.template_of(op).text
                if text.startswith("vote."):
                    _hide_test_before(op)
                elif "\tvote." in text:
                    hidden = _VOTED_TEST_IN_SNIPPET.sub(_opaque, text)
                    op.properties["text"] = ptx.template_attr(hidden)


def _opaque(test: re.Match[str]) -> str:
    return f"{{ {_OPAQUE_ZERO} {test[1]}, %zero; }}"


def _hide_test_before(vote: Operation) -> None:
    test = vote.prev_op
    while isinstance(test, ptx.UndefOp):  # which is not printed
        test = test.prev_op
    if isinstance(test, ptx.InstructionOp) and (
        found := _WHOLE_TEST.fullmatch(ptx.template_of(test).text)
    ):
        hidden = editing.instruction(ptx.InstOp, _opaque(found), test.operands, [1])
        hidden.at = test.at
        editing.replace(test, hidden)
