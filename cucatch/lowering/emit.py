"""Prints the `ptx` dialect as PTX text."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cucatch.dialects import ptx, state
from cucatch.errors import CucatchError
from cucatch.lowering.emit_function import function_text, prototype_text


def emit_ptx(module: ModuleOp) -> str:
    header = state.header_of(module)
    parts = [f".version {header.version}\n.target {header.target}\n.address_size 64\n"]
    for op in module.ops:
        if isinstance(op, ptx.VariableOp):
            parts.append(f"{op.declaration.data.text};")
        elif isinstance(op, ptx.DirectiveOp):
            parts.append(op.text.data)
        elif not isinstance(op, ptx.FuncOp):
            raise CucatchError(f"'{op.name}' has no PTX form: convert it to the ptx dialect first")
        elif op.body.first_block is None:
            parts.append(f"{prototype_text(op.signature.data)};")
        else:
            parts.append(function_text(op))
    parts += [f'.file {n} "{_escaped(name)}"' for n, name in enumerate(header.files, start=1)]
    return "\n".join([*parts, ""])


def _escaped(name: str) -> str:
    """ptxas takes only printable ASCII, and no quote even when it is escaped."""
    return "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:03o}"
        for byte in name.encode(errors="surrogateescape")
    )
