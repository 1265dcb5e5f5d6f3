"""The pass that makes checked PTX fit its kernels' own register limits."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp, StringAttr

from cucatch.dialects import ptx, state
from cucatch.frontends.ptx.outline import read_statements
from cucatch.listing import joined
from cucatch.lowering import registers
from cucatch.ptx_heads import isa_version
from cucatch.transforms.lower_checks import AfterLowering

_LAUNCH_BOUNDS = (".maxnreg", ".minnctapersm")


class FitRegisterLimits(AfterLowering):
    """Makes a kernel's own register limit hold for all that its twin calls, under any assembler."""

    name = "cucatch-fit-register-limits"

    def run(self, module: ModuleOp) -> None:
        header, functions = state.header_of(module), state.functions(module)
        directives = [d for function in functions for d in function.signature.data.directives]
        if not any(directive.startswith(_LAUNCH_BOUNDS) for directive in directives):
            return
        least = registers.least_limit(directives)
        limits_each = (
            state.progress_of(module).relocatable
            and isa_version(header.version) >= registers.FIRST_WITH_LOCAL_LIMITS
        )
        for function in functions if limits_each else ():
            _limit(function, least)
        for op in module.ops:
            if isinstance(op, ptx.DirectiveOp) and "__cucatch_" in op.text.data:
                routines = read_statements(op.text.data, header.source)
                op.text = StringAttr(
                    joined(
                        registers.with_local_limits(routines, least, {})
                        if limits_each
                        else registers.with_bound_routines(routines)
                    )
                )


def _limit(function: ptx.FuncOp, least: int) -> None:
    signature = function.signature.data
    limit = registers.local_limit(signature.name, signature.directives, least, {})
    if limit and function.body.first_block is not None:
        limited = signature._replace(directives=(*signature.directives, limit))
        function.signature = ptx.SignatureAttr(limited)
