"""Builds the `ptx` dialect from a syntax tree."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cucatch import signatures
from cucatch.dialects import editing, originals, ptx
from cucatch.dialects.locs import renumbered
from cucatch.errors import InputError
from cucatch.frontends.ptx import dumps, syntax
from cucatch.frontends.ptx.builder_body import build_body
from cucatch.frontends.ptx.builder_calls import UnsupportedCall
from cucatch.frontends.ptx.linking import link
from cucatch.frontends.ptx.reader import read_module
from cucatch.lowering.emit_function import function_text

_NAME = re.compile(r"[$A-Za-z_][\w$]*")
_REGISTER = re.compile(r"%(?:[ptr]|r[csdq])?[0-9]+")  # as the emitter names them
_IN_FRAME = ("local", "param", "reg")


def parse_ptx(text: str, name: str, *, keep_text: bool = True) -> ModuleOp:
    """PTX, or what `cuobjdump -ptx` prints, as IR. `name` is the file that reports give.

    With `keep_text`, a function that no pass edits is written out as it came in.

    In textual IR those texts are the attribute `ptx.originals`: delete it to have every function
    printed. A function is printed all the same if a variable in its body must move to module scope,
    where its twin can share it. Beside twins, a shared variable's offset or a constant bank's slot
    may still differ, and under `-G` a kernel may take more shared memory.
    """
    with editing.collector_paused():
        is_dump = dumps.is_dump(text)
        module = link(dumps.choose(text, name), name) if is_dump else read_module(text, name)
        digest = zlib.crc32(text.encode(errors="replace"))
        built = build_module(module, digest, keep_text=keep_text)
        state_signatures(built, signatures.comments_in(text, name))
        return built


def state_signatures(module: ModuleOp, stated: Mapping[str, Sequence[signatures.Declared]]) -> None:
    for kernel, parameters in stated.items():
        module.body.block.add_op(editing.directive(signatures.comment(kernel, parameters).rstrip()))


def build_module(module: syntax.Module, digest: int, *, keep_text: bool = True) -> ModuleOp:
    """`digest` identifies the input: modules that run together need different ones."""
    directives = [item.text for item in module.items if isinstance(item, syntax.Directive)]
    debug_names = {name for text in directives for name in _NAME.findall(text)}
    variables = {item.name: item for item in module.items if isinstance(item, syntax.Variable)}
    taken = {item.name for item in module.items if not isinstance(item, syntax.Directive)}
    files = {number: index for index, number in enumerate(sorted(module.files), start=1)}
    ops: list[Operation] = []
    kept: dict[str, originals.Original] = {}
    for item in module.items:
        if isinstance(item, syntax.Variable):
            if _REGISTER.fullmatch(item.name):
                message = f"the variable {item.name} is named like a register: rename it"
                raise InputError(message, module.name, item.line)
            ops.append(_variable(item, item.name))
        elif isinstance(item, syntax.Directive):
            ops.append(editing.directive(item.text))
        else:
            # A function and its checked copy must share these, so they move to module scope.
            moved = {v.name: v for v in item.variables if v.space not in _IN_FRAME}
            renamed = {name: _unused(name, taken) for name in moved}
            own = [_variable(variable, renamed[name]) for name, variable in moved.items()]
            try:
                body = build_body(item, variables, renamed, debug_names, files)
            except UnsupportedCall as error:
                raise InputError(error.message, module.name, error.line) from None
            properties = {"signature": ptx.SignatureAttr(_signature(item))}
            function = ptx.FuncOp.create(properties=properties, regions=[body])
            ops += [*own, function]
            # The text would have variables of its own. Only shared ones end with their launch.
            if keep_text and item.body is not None and all(map(_is_shared, moved.values())):
                kept[item.name] = _original(function, renumbered(item.text, files), own)
    names = tuple(module.files[number] for number in files)
    header = ptx.Header(module.version, module.target, module.name, names, digest)
    built = ModuleOp(ops, {ptx.HeaderAttr.name: ptx.HeaderAttr(header)})
    if kept:
        originals.record(built, kept)
    return built


def _is_shared(variable: syntax.Variable) -> bool:
    return variable.space == "shared"


def _original(function: ptx.FuncOp, text: str, own: list[ptx.VariableOp]) -> originals.Original:
    declared = {op.declaration.data.name: op.declaration.data.text for op in own}
    return originals.Original(f"{text}\n", originals.digest_of(function_text(function)), declared)


def _unused(name: str, taken: set[str]) -> str:
    new = name
    while new in taken:
        new = f"{name}${len(taken)}" if new == name else new + "_"
    taken.add(new)
    return new


def _declaration(variable: syntax.Variable) -> ptx.Declaration:
    refers = (item.name for item in variable.initial if isinstance(item, syntax.AddressOf))
    return ptx.Declaration(
        variable.name,
        variable.prefix,
        variable.suffix,
        variable.space,
        variable.size,
        variable.align,
        tuple(dict.fromkeys(refers)),
    )


def _variable(variable: syntax.Variable, name: str) -> ptx.VariableOp:
    declaration = ptx.DeclarationAttr(_declaration(variable)._replace(name=name))
    return ptx.VariableOp.create(properties={"declaration": declaration})


def _signature(function: syntax.Function) -> ptx.Signature:
    return ptx.Signature(
        function.name,
        function.is_kernel,
        function.linkage,
        tuple(map(_declaration, function.params)),
        tuple(map(_declaration, function.results)),
        tuple(function.directives),
        tuple(_declaration(v) for v in function.variables if v.space == "local"),
        function.attributes,
        function.line,
    )
