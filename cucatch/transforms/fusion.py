"""Makes a twin round its floating-point products as the original does.

ptxas fuses a `mul` that names no rounding into the `add` that uses it, which then rounds once
and not twice. A check between the two would stop that, so a product that ptxas would fuse is
copied to just before its sum. An approximate quotient ends in a multiplication, so it is a product
too.

Its rules, as observed in CUDA 13.0: products with one use go first, then the others sum by
sum. A product is fused only while all of its remaining uses are sums in its own basic block, which
treat subnormals as it does. Of two in one sum, the one with fewer uses wins, and then the first.

Rounding may still differ where a product meets the next iteration's sum, as ptxas unrolls by the
code's size; where PTX repeats a sum; or across a dead or constant division or square root.
"""

from __future__ import annotations

import re
from collections.abc import Container

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.traits import Effect, Input, arithmetic_of, effect_of
from cucatch.ptx_heads import read_target
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.twins import CopyFunctions, twin_functions

_PRODUCT = re.compile(
    r"(mul(\.ftz)?\.(f16|f16x2|bf16|bf16x2|f32|f32x2|f64)"
    r"|mul\.rn(\.ftz)?\.f32x2"  # ptxas fuses packed floats even if they name their rounding
    r"|div\.(approx|full)(\.ftz)?\.f32|rcp\.approx\.f32) .*"
)
_SUM = re.compile(r"(add|sub)((\.ftz)?(\.sat)?\.b?f\w+|\.rn(\.ftz)?\.f32x2)")
# ptxas sees through these.
_TRANSPARENT = re.compile(r"(neg(\.ftz)?\.b?f\w+|mov\.[bf]\d+) #0, %0")
# ptxas ends a basic block at these, and most of them become code with branches.
_BOUNDARY = re.compile(
    r"(div|rcp|sqrt)\.r[nzmp]\b|rsqrt\.approx\.f64|(div|rem)\.(s\d+|u16|u64)|bfind\.\S*64"
    r"|membar\.(?!proxy)|fence\.(?!proxy|mbarrier_init)|brkpt|pmevent|trap"
)
_DEEPEST_CONSTANT = 6
_ONE = "0f3F800000"

_Path = list[Operation]


class FixFusion(CucatchPass):
    """Makes each twin round its products as its original does, whatever is put between them."""

    name = "cucatch-fix-fusion"
    prerequisite = CopyFunctions
    implied_by = state.ANALYSED

    def run(self, module: ModuleOp) -> None:
        if not read_target(state.header_of(module).target).is_debug:  # or ptxas fuses nothing
            for function in twin_functions(module):
                _fix_fusion(function)


def is_fusable(value: SSAValue) -> bool:
    op = value.owner
    return type(op) is ptx.InstOp and _PRODUCT.fullmatch(ptx.template_of(op).text) is not None


def _fix_fusion(function: ptx.FuncOp) -> None:
    products = _products(function)
    if not products:
        return
    stretch = _stretches(function)
    uses = {
        product: paths
        for product, paths in zip(products, map(_paths, products), strict=True)
        if all(_ends_in_sum(path) and stretch[path[-1]] == stretch[product] for path in paths)
    }
    fusable = set(uses)
    offers: dict[Operation, list[_Path]] = {}
    for path in (path for paths in uses.values() for path in paths):
        offers.setdefault(path[-1], []).append(path)

    def preference(path: _Path) -> tuple[int, int]:
        return len(uses[path[0]]), list(path[-1].operands).index(path[-2].results[0])

    sums = [op for op in stretch if op in offers]
    for total in sorted(sums, key=lambda op: min(map(preference, offers[op]))[0] > 1):
        paths = sorted((path for path in offers[total] if path[0] in fusable), key=preference)
        if paths:
            _sink(paths[0])
            fusable -= {path[0] for path in paths[1:]}
    for product, paths in uses.items():
        for step in (step for path in paths for step in reversed(path[:-1])):
            if step.parent is not None and step.results[0].first_use is None:
                editing.erase(step)
        if product.parent is not None:
            # What is left of it lost to another product, and must not be fused in its place.
            _never_fuse(product)


def keep_products_from_calls(module: ModuleOp, opaque: Container[str]) -> None:
    """ptxas cannot fuse across a call of these functions, or through a pointer. A twin may inline
    such a call, and must not fuse either."""

    def crosses(op: Operation, function: str) -> bool:
        if isinstance(op, ptx.CallOp):
            return op.call.data.callee in opaque or bool(op.call.data.prototype)
        is_result = isinstance(op, ptx.InstructionOp) and "st.param" in ptx.template_of(op).opcode
        return is_result and function in opaque

    for function in state.functions(module) if opaque else ():
        for product in _products(function):
            if any(crosses(path[-1], function.signature.data.name) for path in _paths(product)):
                _never_fuse(product)


def _products(function: ptx.FuncOp) -> list[Operation]:
    others = editing.ops_among(editing.blocks_of(function.body), {ptx.InstOp})
    return [op for op in others if len(op.results) == 1 and is_fusable(*op.results)]


def _never_fuse(product: Operation) -> None:
    text, value = ptx.template_of(product).text, product.results[0]
    if text.startswith("mul"):
        product.properties["text"] = ptx.template_attr(re.sub(r"^mul(\.rn)?", "mul.rn", text))
        return
    # A quotient takes no rounding mode. ptxas drops a factor of one, but keeps its rounding.
    rounded = editing.single(
        ptx.InstOp, 32, f"mul.rn{'.ftz' * _flushes(product)}.f32", [value, _ONE]
    )
    editing.insert_before(editing.after(value), rounded)
    editing.replace_uses(value, rounded.results[0], keep=rounded)


def _flushes(op: Operation) -> bool:
    return ".ftz" in ptx.template_of(op).opcode


def _stretches(function: ptx.FuncOp) -> dict[Operation, int]:
    """Numbers the ops by the basic block that ptxas will see: it joins those that only jump."""
    cfg, numbers, count = Cfg(function.body), dict[Operation, int](), 0
    for block in cfg.order:
        sources = cfg.predecessors[block]
        is_joined = len(sources) == 1 and len(cfg.successors[sources[0]]) == 1
        count += 1
        number = numbers[editing.terminator(sources[0])] if is_joined else count
        for op in editing.ops_of(block):
            if _is_boundary(op):
                number = count = count + 1
            numbers[op] = number
    return numbers


def _is_boundary(op: Operation) -> bool:
    if not isinstance(op, ptx.InstructionOp):
        return isinstance(op, ptx.CallOp)
    text = ptx.template_of(op)
    if _BOUNDARY.match(text.opcode):
        return True
    if text.guard is None or _is_constant(op.operands[text.guard]):
        return False
    # A guard becomes a branch, unless the instruction only computes, or is dead.
    effect = effect_of(op)
    is_dead = effect is Effect.READS and op.results and not any(map(editing.uses_of, op.results))
    return bool(effect) and not is_dead and not text.opcode.startswith("mov.")


def _is_constant(value: Input, depth: int = _DEEPEST_CONSTANT) -> bool:
    """Inline assembly often tests a flag that its caller has made a constant."""
    if isinstance(value, int):
        return True
    op = arithmetic_of(value) if depth else None
    return bool(op and op.inputs and all(_is_constant(item, depth - 1) for item in op.inputs))


def _paths(product: Operation) -> list[_Path]:
    """From a product, through negations and copies, to each op that really uses it."""
    paths: list[_Path] = []
    pending = [[product]]
    while pending:
        path = pending.pop()
        for user in dict.fromkeys(editing.users_of(path[-1].results[0])):
            text = ptx.template_of(user).text if isinstance(user, ptx.InstructionOp) else ""
            (pending if _TRANSPARENT.fullmatch(text) else paths).append([*path, user])
    return paths


def _ends_in_sum(path: _Path) -> bool:
    last = path[-1]
    is_sum = type(last) is ptx.InstOp and _SUM.fullmatch(ptx.template_of(last).opcode) is not None
    is_doubled = list(last.operands[:2]) == [*path[-2].results] * 2  # ptxas fuses neither half
    return is_sum and not is_doubled and _flushes(last) == _flushes(path[0])


def _sink(path: _Path) -> None:
    """Give a sum its own copy of the product, with nothing between them."""
    *steps, total = path
    copies: dict[SSAValue, SSAValue] = {}
    for step in steps:
        editing.insert_before(total, editing.copy_op(step, copies))
    operands, used = list(total.operands), steps[-1].results[0]
    operands[operands.index(used)] = copies[used]
    editing.set_operands(total, operands)
