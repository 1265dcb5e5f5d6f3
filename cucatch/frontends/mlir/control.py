"""Translates `scf`, `cf` and calls, which are inlined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith, cf, func, gpu, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, Region, SSAValue

from cucatch.frontends.mlir import scalars
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Index, Scalar, Unsupported, Value
from cucatch.frontends.mlir.symbols import find_symbol
from cucatch.frontends.mlir.views import assign, variable

HANDLERS = Handlers()

_EXITS = (
    *("gpu.return", "gpu.yield", "func.return", "scf.yield", "scf.condition", "affine.yield"),
    *("memref.alloca_scope.return", "memref.atomic_yield", "vector.yield"),
    *("scf.reduce", "scf.reduce.return", "scf.forall.in_parallel"),
)
TERMINATORS = (*_EXITS, "cf.br", "cf.cond_br", "cf.switch")


def run_region(
    out: Emitter, region: Region, arguments: Sequence[Value], results: Sequence[Value]
) -> None:
    """Emit a region that leaves what it yields in `results`, and go on after it."""
    if (entry := region.first_block) is None:
        return
    if _is_straight(region):
        assign(out, results, _run_block(out, entry, arguments))
        return
    labels, done = {block: out.label() for block in region.blocks}, out.label()
    for block in region.blocks:
        out.values.update(zip(block.args, _variables(out, block.args), strict=True))
    assign(out, _values(out, entry.args), arguments)
    # Any search from the entry reaches a value's definition before its uses.
    order, seen = [entry], {entry}
    for block in order:
        out.mark(labels[block])
        last = _run_body(out, block)
        with out.at(last):
            if last.name in _EXITS:
                assign(out, results, _values(out, last.operands))
                out.emit("bra", done)
            else:
                _branch(out, last, labels)
        order += [target for target in dict.fromkeys(last.successors) if target not in seen]
        seen.update(last.successors)
    out.mark(done)


def _is_straight(region: Region) -> bool:
    return len(region.blocks) == 1 and not any(op.successors for op in region.ops)


def _run_once(
    out: Emitter, op: Operation, region: Region, arguments: Sequence[Value]
) -> list[Value]:
    """The results of `op`. One block's are not copied, so that a view keeps its source's limits."""
    if _is_straight(region):
        return _run_block(out, region.block, arguments)
    results = _variables(out, op.results)
    run_region(out, region, arguments, results)
    return results


def run_scalar_region(out: Emitter, region: Region, *arguments: str) -> str:
    """For a region that yields one value, of its arguments' type."""
    result = out.register(out.kind_of(arguments[0]))
    if not region.blocks:
        raise Unsupported("empty region")
    run_region(out, region, arguments, [result])
    return result


@contextmanager
def allocation_scope(out: Emitter, op: Operation, region: Region) -> Iterator[None]:
    """Give back the stack that the region's allocas take, unless `op` may return one of them."""
    grows = any(isinstance(o, memref.AllocaOp) and o.dynamic_sizes for o in region.walk())
    if not grows or any(isinstance(result.type, MemRefType) for result in op.results):
        yield
        return
    top = out.compute("b64", "stacksave.u64")
    yield
    out.emit("stackrestore.u64", top)


def _values(out: Emitter, values: Iterable[SSAValue]) -> list[Value]:
    return [out.values[value] for value in values]


def _variables(out: Emitter, values: Iterable[SSAValue]) -> list[Value]:
    return [variable(out, value.type) for value in values]


def _run_body(out: Emitter, block: Block) -> Operation:
    """Translate all but the terminator, which is returned."""
    if block.last_op is None:
        raise Unsupported("empty block")
    for op in block.ops:
        if op is not block.last_op:
            out.translate(op)
    return block.last_op


def _run_block(out: Emitter, block: Block, arguments: Sequence[Value]) -> list[Value]:
    if len(arguments) != len(block.args):
        raise Unsupported(
            f"transfer of {len(arguments)} values where {len(block.args)} are expected"
        )
    out.values.update(zip(block.args, arguments, strict=True))
    last = _run_body(out, block)
    if last.name not in _EXITS:
        with out.at(last):
            raise Unsupported(f"operation '{last.name}'")
    return _values(out, last.operands)


def _branch(out: Emitter, op: Operation, labels: dict[Block, str]) -> None:
    def jump(target: Block, arguments: Sequence[SSAValue], condition: str = "") -> None:
        if condition and not arguments:
            out.emit(f"@{condition} bra", labels[target])
            return
        skip = out.label()
        if condition:
            out.emit(f"@!{condition} bra", skip)
        assign(out, _values(out, target.args), _values(out, arguments))
        out.emit("bra", labels[target])
        if condition:
            out.mark(skip)

    if isinstance(op, cf.BranchOp):
        jump(op.successor, op.arguments)
    elif isinstance(op, cf.ConditionalBranchOp):
        jump(op.then_block, op.then_arguments, out.scalar(op.cond))
        jump(op.else_block, op.else_arguments)
    elif isinstance(op, cf.SwitchOp):
        cases = op.case_values.get_values() if op.case_values else ()
        for case, target, arguments in zip(cases, op.case_blocks, op.case_operand, strict=True):
            jump(target, arguments, scalars.equals(out, op.flag, case))
        jump(op.default_block, op.default_operands)
    else:
        raise Unsupported(f"operation '{op.name}'")


@HANDLERS.add("cf.assert")
def _assert(out: Emitter, op: cf.AssertOp) -> None:
    out.emit(f"@!{out.scalar(op.arg)} trap")


@HANDLERS.add("arith.select")
@scalars.elementwise
def _select(out: Emitter, op: arith.SelectOp) -> Value:
    condition, (if_true, if_false) = out.scalar(op.cond), _values(out, (op.lhs, op.rhs))
    if isinstance(if_true, str) and isinstance(if_false, str):
        return scalars.select(out, out.kind_of(if_true), condition, if_true, if_false)
    result, done = variable(out, op.result.type), out.label()
    assign(out, [result], [if_true])
    out.emit(f"@{condition} bra", done)
    assign(out, [result], [if_false])
    out.mark(done)
    return result


def first_that_holds(
    out: Emitter, op: Operation, cases: Iterable[tuple[str, Region]], default: Region
) -> list[Value]:
    results, done = _variables(out, op.results), out.label()
    for condition, region in cases:
        otherwise = out.label()
        out.emit(f"@!{condition} bra", otherwise)
        run_region(out, region, (), results)
        out.emit("bra", done)
        out.mark(otherwise)
    run_region(out, default, (), results)
    out.mark(done)
    return results


@HANDLERS.add("scf.if")
def _if(out: Emitter, op: scf.IfOp) -> list[Value]:
    return first_that_holds(out, op, [(out.scalar(op.cond), op.true_region)], op.false_region)


@HANDLERS.add("scf.index_switch")
def _switch(out: Emitter, op: scf.IndexSwitchOp) -> list[Value]:
    tests = (scalars.equals(out, op.arg, case) for case in op.cases.get_values())
    return first_that_holds(out, op, zip(tests, op.case_regions, strict=True), op.default_region)


@HANDLERS.add("scf.for")
def _for(out: Emitter, op: scf.ForOp) -> list[Value]:
    if Scalar.of(op.lb.type).bits == 1:
        raise Unsupported("type i1")
    if "unsignedCmp" in op.attributes:
        raise Unsupported("unsigned comparison")
    return loop(out, op, op.iter_args, out.scalar(op.lb), out.index(op.ub), out.index(op.step))


def loop(
    out: Emitter, op: Operation, initial: Sequence[SSAValue], start: str, limit: Index, step: Index
) -> list[Value]:
    counter, carried = out.register(out.kind_of(start)), _variables(out, op.results)
    assign(out, [counter, *carried], [start, *_values(out, initial)])
    with out.counting(counter, limit, step), allocation_scope(out, op, op.regions[0]):
        run_region(out, op.regions[0], [counter, *carried], carried)
    return carried


@HANDLERS.add("scf.while")
def _while(out: Emitter, op: scf.WhileOp) -> list[Value]:
    carried, again, done = _variables(out, op.arguments), out.label(), out.label()
    assign(out, carried, _values(out, op.arguments))
    out.mark(again)
    passed = _run_block(out, op.before_region.block, carried)
    condition = op.before_region.block.last_op
    if not isinstance(condition, scf.ConditionOp) or len(passed) != 1 + len(op.results):
        raise Unsupported("condition that does not match the results")
    out.emit(f"@!{out.scalar(condition.condition)} bra", done)
    run_region(out, op.after_region, passed[1:], carried)
    out.emit("bra", again)
    out.mark(done)
    return passed[1:]


@HANDLERS.add("scf.execute_region")
def _execute(out: Emitter, op: Operation) -> list[Value]:
    return _run_once(out, op, op.regions[0], ())


@HANDLERS.add("memref.alloca_scope")
def _scope(out: Emitter, op: Operation) -> list[Value]:
    with allocation_scope(out, op, op.regions[0]):
        return _execute(out, op)


@HANDLERS.add("func.call")
def _call(out: Emitter, op: func.CallOp) -> list[Value]:
    callee = find_symbol(op, op.callee)
    if not isinstance(callee, func.FuncOp | gpu.FuncOp) or not callee.body.blocks:
        raise Unsupported(f"call of {op.callee}, which has no body here,")
    if callee in out.callers:
        raise Unsupported(f"recursive call of {op.callee}")
    out.callers.append(callee)
    with allocation_scope(out, op, callee.body):
        results = _run_once(out, op, callee.body, _values(out, op.arguments))
    out.callers.pop()
    return results
