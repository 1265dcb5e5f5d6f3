"""Reads an MLIR file: all of it, or only its kernels and what they use."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects import get_all_dialects, gpu
from xdsl.dialects.builtin import DenseResourceAttr, ModuleOp, StringAttr, SymbolRefAttr, UnknownLoc
from xdsl.ir import Block, Operation, Region
from xdsl.utils.exceptions import ParseError

from cucatch.analysis.locations import error_at
from cucatch.dialects.ptx import PTX
from cucatch.dialects.state import CUCATCH
from cucatch.errors import InputError
from cucatch.frontends.mlir import atomic_kinds
from cucatch.frontends.mlir.binaries import read_binaries
from cucatch.frontends.mlir.definitions import Definition, Outline, Scope
from cucatch.frontends.mlir.emitter import refusal
from cucatch.frontends.mlir.kernels import KNOWN_OPS
from cucatch.frontends.mlir.parser import REJECTIONS, LocatingParser

_NO_KERNEL = "expected a 'gpu.func' that is marked 'kernel'"
_TOO_EARLY_OR_LATE = {
    "gpu.launch": "run `mlir-opt --gpu-kernel-outlining` on this 'gpu.launch' first",
    "nvvm.kernel": "run `mlir-opt --gpu-lower-to-nvvm-pipeline=cubin-format=isa` on this first",
    "gpu.module": _NO_KERNEL,
}
_IF_VALID = "; if mlir-opt takes it, try what that prints with --mlir-print-op-generic"


def standard_context() -> Context:
    """A context with cucatch's dialects and xDSL's own, which are loaded on first use."""
    context = Context()
    context.load_dialect(PTX)
    context.load_dialect(CUCATCH)
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    return context


def parse_module(context: Context, text: str, name: str, *, skip_host: bool = False) -> ModuleOp:
    """Ops whose `loc(...)` names no file get their place in `text`. Nothing is verified.

    With `skip_host`, a file of `gpu` code gives only its kernels and what they refer to.
    """
    outline = Outline(text if skip_host and "gpu." in text else "")
    has_kernels = any(definition.op == "gpu.func" for definition in outline.definitions)
    if not has_kernels:
        if "gpu.binary" in outline.words and (lowered := read_binaries(text, name)):
            return lowered
        for op, advice in _TOO_EARLY_OR_LATE.items():
            if op in outline.words:
                line = text.count("\n", 0, outline.words[op]) + 1
                raise InputError(f"found no kernel: {advice}", name, line)
    parser = None
    try:
        parser = LocatingParser(context, text, name)
        module = _device_code(parser, outline) if has_kernels else parser.parse_module()
    except ParseError as error:
        message, position = error.msg, parser.blame(error) if parser else error.span.start
    except (RecursionError, *REJECTIONS) as error:
        message = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        position = parser.starts[-1] if parser and parser.starts else parser.pos if parser else 0
    else:
        if isinstance(module.location, UnknownLoc):  # it is implicit
            module.location = parser.location_at(0)
        if parser.is_from_mlir:
            atomic_kinds.renumber(parser.generic_atomics)
        return module
    message = " ".join(message.split()) or "this operation is malformed"
    if skip_host and not has_kernels and "func.func" in text and "ptx." not in text:
        raise InputError(f"found no kernel: {_NO_KERNEL}", name)  # host code need not be readable
    if parser and has_kernels:
        opened = list(zip(parser.names, parser.starts, strict=False))
        if unknown := [(op, start) for op, start in opened if op not in KNOWN_OPS]:
            op, position = unknown[0]
            message = refusal(f"operation '{op}'", op)
        elif opened and message.endswith("is not registered"):
            message = refusal(f"type or attribute in '{opened[-1][0]}' ({message})")
        elif opened:
            message = f"cannot read this '{opened[-1][0]}': {message.rstrip('.')}{_IF_VALID}"
    raise InputError(message, name, text.count("\n", 0, position) + 1)


def _device_code(parser: LocatingParser, outline: Outline) -> ModuleOp:
    wanted = [definition for definition in outline.definitions if definition.op == "gpu.func"]
    ops: dict[Definition, Operation] = {}
    for definition in wanted:  # grows as the loop runs
        if definition not in ops:
            ops[definition] = parser.parse_operation_at(definition.start)
            for op in ops[definition].walk():
                _refuse_if_misread(op)
                if any(isinstance(value, DenseResourceAttr) for value in op.properties.values()):
                    raise error_at(op, refusal(f"dense_resource in '{op.name}'"))
                wanted += [d for name in _symbols(op) for d in outline.named(name, definition)]
    module = ModuleOp([])
    blocks: dict[Scope, Block] = {}

    def block_of(scope: Scope) -> Block:
        owner = scope.owner
        if scope.outer is None or owner is None:
            return block_of(scope.outer) if scope.outer else module.body.block
        if scope not in blocks:
            blocks[scope] = Block()
            kind = gpu.ModuleOp if owner.op == "gpu.module" else ModuleOp
            name = owner.name if kind is ModuleOp else owner.name or ""
            op = kind.create(
                regions=[Region(blocks[scope])], location=parser.location_at(owner.start)
            )
            if name is not None and owner.op.endswith("module"):
                op.properties["sym_name"] = StringAttr(name)
            block_of(scope.outer).add_op(op)
        return blocks[scope]

    for definition in sorted(ops, key=lambda definition: definition.start):
        block_of(definition.scope).add_op(ops[definition])
    return module


def _symbols(op: Operation) -> list[str]:
    found = (value for value in op.properties.values() if isinstance(value, SymbolRefAttr))
    return [(value.root_reference, *value.nested_references)[-1].data for value in found]


def _refuse_if_misread(op: Operation) -> None:
    """A pass may yet lower an op that has no translation, but not if xDSL defines it otherwise."""
    if op.name not in KNOWN_OPS:
        try:
            op.verify_()
        except REJECTIONS:
            raise error_at(op, refusal(f"operation '{op.name}'", op.name)) from None
