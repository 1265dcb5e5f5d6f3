"""Writes a module of the `ptx` dialect as PTX. All of the compiler's output comes from here."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.calls import is_added
from cucatch.dialects import originals, ptx, state
from cucatch.dialects.locs import without_inlining
from cucatch.errors import CucatchError
from cucatch.listing import Statement, joined
from cucatch.lowering.emit_function import body_text, function_text, prototype_text

_WORD = re.compile(r"[\w$]+")
RAW = "directive"  # the kind of a statement that the IR holds only as text


def emit_ptx(module: ModuleOp) -> str:
    return joined(emit_statements(module))


def emit_statements(module: ModuleOp) -> Iterator[Statement]:
    header = state.header_of(module)
    defined = (f for f in state.functions(module) if f.body.first_block is not None)
    printed = {function: function_text(function) for function in defined if not is_added(function)}
    plain = printed | _copies(module, printed)
    yield Statement(f".version {header.version}\n.target {header.target}\n.address_size 64\n\n")
    for op in module.ops:
        if isinstance(op, ptx.VariableOp):
            declared = op.declaration.data
            yield Statement(f"{declared.text};\n", kind="variable", name=declared.name)
        elif isinstance(op, ptx.DirectiveOp):
            yield Statement(f"{op.text.data}\n", kind=RAW)
        elif isinstance(op, ptx.FuncOp):
            yield _function(op, plain.get(op))
        else:
            raise CucatchError(f"'{op.name}' has no PTX form: convert it to the ptx dialect first")
    for number, name in enumerate(header.files, start=1):
        yield Statement(f'.file {number} "{_escaped(name)}"\n')


def _function(function: ptx.FuncOp, original_text: str | None) -> Statement:
    """An original's text is kept whole, as it is never given a limit."""
    signature = function.signature.data
    if original_text is not None:
        head, body = f"{original_text}\n", ""
    elif function.body.first_block is None:
        head, body = f"{prototype_text(signature)};\n", ""
    else:
        head, body = f"{prototype_text(signature)}\n", f"{body_text(function)}\n"
    kind = "entry" if signature.kernel else "func"
    return Statement(head, body, kind, signature.name, signature.linkage, signature.directives)


def _copies(module: ModuleOp, printed: Mapping[ptx.FuncOp, str]) -> dict[ptx.FuncOp, str]:
    """The input's text of each function that still prints as it did then."""
    kept, unedited = originals.originals_of(module), {}
    if not kept:
        return {}
    used_by_others: set[str] = set()
    for function, text in printed.items():
        original = kept.get(function.signature.data.name)
        if original is not None and original.digest == originals.digest_of(text):
            unedited[function] = original
        else:
            used_by_others.update(_WORD.findall(text))
    # A text's own variable hides the module's, so no pass may have changed that or shared it out.
    declared = {(n, v.text) for n, v in state.variables(module).items() if n not in used_by_others}
    directives = (op.text.data for op in module.ops if isinstance(op, ptx.DirectiveOp))
    has_names = any(text.startswith(".section") and ".debug_str" in text for text in directives)
    return {
        function: original.text if has_names else without_inlining(original.text)
        for function, original in unedited.items()
        if declared.issuperset(original.own.items())
    }


def _escaped(name: str) -> str:
    """ptxas takes only printable ASCII, and no quote even when it is escaped."""
    if name.isascii() and name.isprintable() and '"' not in name and "\\" not in name:
        return name
    return "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:03o}"
        for byte in name.encode(errors="surrogateescape")
    )
