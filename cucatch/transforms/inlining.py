"""Inlines small device functions into twins, as ptxas would into the originals.

Once checked they are too large for ptxas to inline, and their pointers' origins and loop bounds
would be hidden behind a call.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from cucatch.analysis.calls import calls_in, ops_in
from cucatch.analysis.cfg import Cfg
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import bits_of
from cucatch.frontends.ptx.syntax import Position
from cucatch.ptx_heads import read_target
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.fusion import is_fusable
from cucatch.transforms.shared_variables import UnifySharedVariables
from cucatch.transforms.twins import twin_functions

_MOST_OPS = 120
_MOST_ADDED = 2000

_Place = tuple[str, int]  # a parameter, and an offset in it


class InlineFunctions(CucatchPass):
    """Puts the bodies of small twins in place of the calls to them, as ptxas does for originals."""

    name = "cucatch-inline-functions"
    prerequisite = UnifySharedVariables
    implied_by = state.ANALYSED

    def run(self, module: ModuleOp) -> None:
        if not read_target(state.header_of(module).target).is_debug:  # or ptxas inlines nothing
            for function in _inline_small_functions(twin_functions(module)):
                editing.dispose(editing.detach(function))


def _inline_small_functions(functions: Sequence[ptx.FuncOp]) -> list[ptx.FuncOp]:
    """Returns the functions that are no longer needed."""
    small = {f.signature.data.name: f for f in functions if _is_small_leaf(f)}
    inlined, called = set[str](), set[str]()
    for function in functions if small else ():
        room = _MOST_ADDED
        for call in reversed(calls_in(function)):
            name = call.call.data.callee
            if name in small and room > 0 and _inline(call, small[name]):
                inlined.add(name)
                room -= sum(1 for _ in ops_in(small[name]))
            else:
                called.add(name)
    return [f for f in functions if f.signature.data.name in inlined - called]


def _is_small_leaf(function: ptx.FuncOp) -> bool:
    """One with a frame stays, so that its stack objects go out of scope."""
    signature = function.signature.data
    if signature.kernel or signature.linkage or signature.variables:
        return False
    names = [param.name for param in (*signature.params, *signature.results)]
    ops = list(ops_in(function))
    if len(ops) > _MOST_OPS or not any(type(op) is ptx.MemoryOp for op in ops):
        return False
    for op in ops:
        text = ptx.template_of(op).text if isinstance(op, ptx.InstructionOp) else ""
        if isinstance(op, ptx.CallOp) or text.startswith(("alloca", "stack")):
            return False
        if any(name in text for name in names) and _scalar_place(op) is None:
            return False
    return True


def _scalar_place(op: Operation) -> _Place | None:
    """Where an op loads a parameter from, or stores a result to, if it moves one whole register."""
    text = ptx.template_of(op)
    moved = (*op.results, *op.operands)
    if (
        len(moved) != 1
        or len(text.brackets) != 1
        or not text.text.startswith(("ld.param", "st.param"))
    ):
        return None
    is_whole = text.opcode.endswith(str(bits_of(moved[0]))) and ".v" not in text.opcode
    return (str(text.brackets[0].base), text.brackets[0].offset) if is_whole else None


def _transfers(
    arguments: Sequence[ptx.Argument], params: Sequence[ptx.Declaration]
) -> dict[_Place, tuple[str, str]]:
    """The opcode and item of each transfer. A vector's item is left empty."""
    return {
        (param.name, offset): (opcode, items[0] if len(items) == 1 else "")
        for argument, param in zip(arguments, params, strict=False)
        for opcode, offset, items in argument.transfers
    }


def _inline(call: ptx.CallOp, callee: ptx.FuncOp) -> bool:
    signature, layout = callee.signature.data, call.call.data
    passed = _transfers(layout.arguments, signature.params)
    wanted = {
        item: (place, opcode)
        for place, (opcode, item) in _transfers(layout.results, signature.results).items()
    }
    order = Cfg(callee.body).order
    for op in ops_in(callee):
        if type(op) is ptx.ParamOp:
            opcode, item = passed.get(_scalar_place(op) or ("", 0), ("", ""))
            index, bits = operand_index(item), bits_of(op.results[0])
            if not item or not opcode.endswith(str(bits)):
                return False
            if index is not None and (
                bits_of(call.operands[index]) != bits or is_fusable(call.operands[index])
            ):
                return False
    places = [wanted.get(f"#{index}", (("", 0), "")) for index in range(len(call.results))]
    for block in (block for block in order if isinstance(block.last_op, ptx.ReturnOp)):
        stored = _stored(block)
        for (place, opcode), result in zip(places, call.results, strict=True):
            value = stored.get(place)
            if (
                value is None
                or value.type != result.type
                or not opcode.endswith(str(bits_of(value)))
                or is_fusable(value)
            ):
                return False
    _splice(call, order, passed, [place for place, _ in places])
    return True


def _is_result_store(op: Operation) -> bool:
    return type(op) is ptx.InstOp and ptx.template_of(op).opcode.startswith("st.param")


def _stored(block: Block) -> dict[_Place | None, SSAValue]:
    return {
        _scalar_place(op): op.operands[0] for op in editing.ops_of(block) if _is_result_store(op)
    }


def _splice(
    call: ptx.CallOp,
    order: list[Block],
    passed: dict[_Place, tuple[str, str]],
    results: list[_Place],
) -> None:
    assert call.next_op is not None
    head, rest = editing.block_of(call), editing.split_before(call.next_op)
    for result in call.results:
        editing.replace_uses(result, editing.add_argument(rest, result.type))
    copies = list(editing.copy_blocks(order, {}).values())
    assert head.parent is not None
    head.parent.insert_block_after(copies, head)
    editing.set_edges(editing.terminator(head), [(copies[0], [])], None)
    for block in copies:
        for op in editing.ops_of(block):
            if type(op) is ptx.ParamOp:
                opcode, item = passed[_scalar_place(op) or ("", 0)]
                index = operand_index(item)
                if index is None:
                    move = "mov." + opcode.rpartition(".")[2]
                    kind = (
                        ptx.InstOp
                        if ".f" in move or not item.lstrip("-").isdigit()
                        else ptx.ArithOp
                    )
                    editing.replace(op, editing.single(kind, bits_of(op.results[0]), move, [item]))
                else:
                    editing.replace_uses(op.results[0], call.operands[index])
                    editing.erase(op)
            elif isinstance(op, ptx.ReturnOp):
                stored = _stored(block)
                editing.replace(op, editing.branch([(rest, [stored[place] for place in results])]))
            elif (position := ptx.position_of(op)) is not None and position.file:
                op.properties["at"] = ptx.PositionAttr(_inlined(position, ptx.position_of(call)))
        for op in filter(_is_result_store, editing.ops_of(block)):
            editing.erase(op)
    editing.erase(call)


def _inlined(position: Position, caller: Position | None) -> Position:
    outer = caller if position.inlined_at is None else _inlined(position.inlined_at, caller)
    return position._replace(inlined_at=outer)
