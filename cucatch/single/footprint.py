"""What it takes to tell that a twin spills too much, and how many registers it may have instead.

Giving up occupancy costs a kernel more than a few spills do. It pays once ptxas keeps a word on the
stack for every dozen or so of the original's instructions.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.calls import ops_in
from cucatch.analysis.launch_shape import declared_sizes
from cucatch.dialects import ptx, state
from cucatch.lowering.registers import most_registers, register_budget

_INSTRUCTIONS_A_SPILL = 18
_FEWEST_SPILLS = 8
_LARGEST_BLOCK = (1024, 1, 1)


class Footprint(NamedTuple):
    instructions: int  # of the original
    frame_bytes: int  # that the twin declares
    threads: int  # the most that a block can have

    @classmethod
    def of(cls, lowered: ModuleOp, twin: str, instructions: int) -> Footprint:
        signatures = {f.signature.data.name: f.signature.data for f in state.functions(lowered)}
        variables = (v for signature in signatures.values() for v in signature.variables)
        sizes = (declared_sizes(signatures[twin], name) for name in (".reqntid", ".maxntid"))
        threads = math.prod(next(filter(None, sizes), _LARGEST_BLOCK))
        return cls(instructions, sum(variable.size or 0 for variable in variables), threads)

    def registers_wanted(self, used: int, frame_bytes: int) -> int:
        """Given the original's registers, and the frame of a twin that was held to their budget."""
        spills = (frame_bytes - self.frame_bytes) // 4
        if spills < max(_FEWEST_SPILLS, self.instructions // _INSTRUCTIONS_A_SPILL):
            return used
        return max(used, min(register_budget(used) + spills, most_registers(self.threads)))


def count_instructions(module: ModuleOp) -> int:
    ops = (op for function in state.functions(module) for op in ops_in(function))
    return sum(isinstance(op, ptx.InstructionOp) for op in ops)
