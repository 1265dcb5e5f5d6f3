"""The MLIR front end: `gpu.func` kernels as `mlir-opt` prints them after outlining.

Kernels are written out as PTX with a `.loc` at each op's location, and the PTX front end turns that
into SSA form. docs/mlir.md says how arguments are passed.

- Memory spaces are none or 1 (global), 3 (workgroup), 4 (constant) and 5 (private), or their
  `#gpu.address_space`. `memref.alloc` uses the device heap, and `memref.alloca` without a space is
  private. Dynamic shared memory is `gpu.dynamic_shared_memory`, or a `memref.global` of size 0.
- A parallel loop that was not mapped to threads runs whole in each thread.
- A vector becomes one scalar for each lane. Each lane is checked, unless a mask or a transfer's
  padding leaves it out.
- A failed `cf.assert` traps.
- Below 64 bits, `exp`, `exp2`, `log`, `log2`, `log10`, `sin`, `cos` and `tanh` use the GPU's
  approximate instructions. Other functions are CUDA's, and need NVRTC.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from cucatch.analysis.locations import error_at
from cucatch.analysis.verifier import verify
from cucatch.dialects import ptx, state
from cucatch.frontends.mlir.kernels import convert
from cucatch.frontends.mlir.reading import parse_module, standard_context

__all__ = ["ConvertGpu", "parse_kernels", "parse_module", "standard_context"]


def parse_kernels(text: str, name: str) -> ModuleOp:
    """MLIR text as IR in the `ptx` dialect. IR that is in that dialect already stays as it is."""
    context = standard_context()
    module = parse_module(context, text, name, skip_host=True)
    verify(module)
    ConvertGpu().apply(context, module)
    return module


@dataclass(frozen=True)
class ConvertGpu(ModulePass):
    """Replaces the module's contents with its `gpu.func` kernels, in the `ptx` dialect.

    Calls are inlined and host code is dropped. A module in the `ptx` dialect is left alone.
    """

    name = "cucatch-convert-gpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if ptx.HeaderAttr.name in op.attributes:
            return
        try:
            converted = convert(op)
        except RecursionError:
            raise error_at(op, "regions and calls are nested too deeply") from None
        op.body.detach_block(op.body.block)
        converted.body.move_blocks(op.body)
        op.attributes = {ptx.HeaderAttr.name: ptx.HeaderAttr(state.header_of(converted))}
