"""Takes out of a lowered module all that its checked kernels do not need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp, StringAttr

from cucatch.analysis.calls import calls_in, is_added
from cucatch.analysis.closure import closure
from cucatch.dialects import editing, ptx, state
from cucatch.frontends.ptx.outline import read_statements
from cucatch.frontends.ptx.words import words_among
from cucatch.listing import Statement, joined
from cucatch.lowering.emit_function import INSTRUCTIONS, call_template
from cucatch.lowering.registers import ROUTINE_ADDRESSES, routine_addresses

_Part = ptx.FuncOp | ptx.VariableOp | Statement  # the last is from a directive's text


def drop_unused(module: ModuleOp) -> None:
    header, ops = state.header_of(module), editing.ops_of(module.body.block)
    raw = {
        op: read_statements(op.text.data, header.source)
        for op in ops
        if isinstance(op, ptx.DirectiveOp)
    }
    parts: defaultdict[str, list[_Part]] = defaultdict(list)
    for op in ops:
        if isinstance(op, ptx.FuncOp | ptx.VariableOp):
            parts[_name_of(op)].append(op)
    for statement in (s for statements in raw.values() for s in statements if s.name):
        parts[statement.name].append(statement)

    def named_by(name: str) -> Iterator[str]:
        return (word for part in parts.get(name, ()) for word in words_among(_text(part), parts))

    kernels = (f for f in state.functions(module) if f.signature.data.kernel and is_added(f))
    needed = closure(map(_name_of, kernels), named_by)
    for op in ops:
        if isinstance(op, ptx.DirectiveOp):
            op.text = StringAttr(joined(s for s in raw[op] if s.name in needed or not s.kind))
        elif isinstance(op, ptx.FuncOp | ptx.VariableOp) and _name_of(op) not in needed:
            editing.detach(op)
    # Nothing names this table, and it must not keep a routine.
    if routines := needed.intersection(named_by(ROUTINE_ADDRESSES)):
        editing.append(module.body.block, editing.directive(routine_addresses(routines)))
    # The sections have gone, which ptxas would ask for under a debug target.
    target = ", ".join(word for word in header.target.split(", ") if word != "debug")
    module.attributes[ptx.HeaderAttr.name] = ptx.HeaderAttr(header._replace(target=target))


def _name_of(op: ptx.FuncOp | ptx.VariableOp) -> str:
    return (op.signature.data if isinstance(op, ptx.FuncOp) else op.declaration.data).name


def _text(part: _Part) -> str:
    """All of it that may name something else."""
    if isinstance(part, Statement):
        return part.head + part.body
    if isinstance(part, ptx.VariableOp):
        return part.declaration.data.suffix
    templates = set(
        map(ptx.template_of, editing.ops_among(editing.blocks_of(part.body), INSTRUCTIONS))
    )
    templates.update(call_template(call.call.data) for call in calls_in(part))
    return "\n".join([template.text for template in templates])
