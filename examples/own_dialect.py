"""A tiny dialect that gets cucatch's checks, merged and hoisted, by having two traits.

cucatch knows nothing of `array`. Run this file to see the optimised IR and a report.
"""

import numpy as np
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.rewriter import Rewriter

import cucatch
from cucatch.compiler import pipeline, to_ptx
from cucatch.dialects.traits import Access, AccessesMemory, Arithmetic, ComputesInteger, constant_of
from cucatch.frontends.mlir import parse_module, standard_context
from cucatch.passes import instruction
from cucatch.settings import Settings


class IndexesWords(ComputesInteger):
    def arithmetic(self, op):
        if (index := constant_of(op.index)) is not None:
            return Arithmetic("add", (op.array, 4 * index))
        return Arithmetic("mad", (op.index, 4, op.array))


class TouchesWord(AccessesMemory):
    def accesses(self, op):
        action = "read" if op.results else "write"
        return [Access(operand=0, space="global", action=action, size=4, align=4)]


@irdl_op_definition
class ElementOp(IRDLOperation):
    name = "array.element"
    array = operand_def(i64)
    index = operand_def(i64)
    address = result_def(i64)
    traits = traits_def(IndexesWords())
    assembly_format = "$array `[` $index `]` attr-dict"


@irdl_op_definition
class LoadOp(IRDLOperation):
    name = "array.load"
    address = operand_def()  # an i64 at first, and a !cucatch.ptr once it is checked
    value = result_def(i32)
    traits = traits_def(TouchesWord())
    assembly_format = "$address attr-dict `:` type($address)"


@irdl_op_definition
class StoreOp(IRDLOperation):
    name = "array.store"
    address = operand_def()
    value = operand_def(i32)
    traits = traits_def(TouchesWord())
    assembly_format = "$address `,` $value attr-dict `:` type($address)"


ARRAY = Dialect("array", [ElementOp, LoadOp, StoreOp])

# Each op as PTX, where %N is operand N and #0 is the result.
LOWERINGS = {
    ElementOp: ("mad.lo.s64 #0, %1, 4, %0", [64]),
    LoadOp: ("ld.global.u32 #0, [%0]", [32]),
    StoreOp: ("st.global.u32 [%0], %1", []),
}

# for (i = 0; i < n; i++) out[i] = in[0] + in[1]
KERNEL = """
builtin.module attributes {
    ptx.header = #ptx.header<version = "7.0", target = "sm_75", source = "fill.mlir">} {
  ptx.func <name = "fill", kernel = true, linkage = "visible", params = [
      <name = "in", prefix = ".param .u64", size = 8, align = 8>,
      <name = "out", prefix = ".param .u64", size = 8, align = 8>,
      <name = "n", prefix = ".param .u32", size = 4, align = 4>]> {
    %in = ptx.param "ld.param.u64 #0, [in]" -> i64
    %out = ptx.param "ld.param.u64 #0, [out]" -> i64
    %n = ptx.param "ld.param.u32 #0, [n]" -> i32
    %zero = ptx.arith "mov.u32 #0, 0" -> i32
    %one = ptx.arith "mov.u64 #0, 1" -> i64
    %second = array.element %in[%one]
    %a = array.load %in : i64
    %b = array.load %second : i64
    %sum = ptx.arith "add.s32 #0, %0, %1" (%a, %b : i32, i32) -> i32
    %any = ptx.arith "setp.gt.s32 #0, %0, 0" (%n : i32) -> i1
    ptx.br (%any : i1) ^loop(%zero : i32), ^done
  ^loop(%i: i32):
    %index = ptx.arith "cvt.s64.s32 #0, %0" (%i : i32) -> i64
    %place = array.element %out[%index]
    array.store %place, %sum : i64
    %next = ptx.arith "add.s32 #0, %0, 1" (%i : i32) -> i32
    %more = ptx.arith "setp.lt.s32 #0, %0, %1" (%next, %n : i32, i32) -> i1
    ptx.br (%more : i1) ^loop(%next : i32), ^done
  ^done:
    ptx.ret
  }
}
"""


def add_checks():
    context = standard_context()
    context.load_dialect(ARRAY)
    module = parse_module(context, KERNEL, "fill.mlir")
    for step in pipeline(Settings(prove=False)):  # a launch proof would leave nothing to see
        step.apply(context, module)
    return module


def lower_arrays(module):
    for op in list(module.walk()):
        if type(op) in LOWERINGS:
            text, result_bits = LOWERINGS[type(op)]
            Rewriter.replace_op(op, instruction(text, op.operands, result_bits))


def fill(checked_ptx, n):
    """Fills 8 elements if `n` is 8. Returns them, and what went wrong."""
    out = np.zeros(8, np.int32)
    with cucatch.Sanitizer() as sanitizer:
        kernel = sanitizer.load(code=checked_ptx).get_function("fill")
        kernel((1,), (1,), (np.array([3, 4], np.int32), out, np.int32(n)))
        return out, sanitizer.violations()


if __name__ == "__main__":
    module = add_checks()
    print(module)
    lower_arrays(module)
    checked_ptx = to_ptx(module)
    for n in (8, 9):
        out, violations = fill(checked_ptx, n)
        print(f"\nn = {n}: {out}", *violations, sep="\n")
