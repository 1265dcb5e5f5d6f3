"""Parses MLIR text with xDSL, giving each op a location and each failure one message."""

from __future__ import annotations

import bisect
import re
from collections.abc import Sequence
from typing import cast

from xdsl.context import Context
from xdsl.dialects import get_all_dialects, gpu
from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, AttributeInvT, Operation, Region, SSAValue
from xdsl.parser import ForwardDeclaredValue, Parser, UnresolvedOperand
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from cucatch.analysis.locations import file_location
from cucatch.dialects.ptx import PTX
from cucatch.dialects.state import CUCATCH
from cucatch.errors import InputError
from cucatch.frontends.mlir import custom_syntax

_ADDRESS_SPACES = {"global": 1, "workgroup": 3, "constant": 4, "private": 5}
_LOCATION_ALIAS = re.compile(r"^\s*(#[\w$.]+)\s*=\s*(?=loc\b)", re.M)
_HOST_OPS = {
    f"gpu.{name}"
    for name in (
        *("launch", "launch_func", "alloc", "dealloc", "memcpy", "memset", "wait"),
        *("host_register", "host_unregister", "set_default_device"),
    )
}
# xDSL's op and attribute constructors check what they are given with these.
_REJECTIONS = (DiagnosticException, ValueError, AssertionError, LookupError, NotImplementedError)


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

    With `skip_host`, a function that drives the GPU loses its body, which xDSL cannot parse.
    """
    parser = None
    try:
        parser = _LocatingParser(context, text, name, skip_host)
        module = parser.parse_module()
    except ParseError as error:
        message, position = error.msg, parser.blame(error) if parser else error.span.start
    except (RecursionError, *_REJECTIONS) as error:
        message = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        position = parser.starts[-1] if parser and parser.starts else parser.pos if parser else 0
    else:
        if isinstance(module.location, UnknownLoc):  # it is implicit
            module.location = FileLineColLoc(StringAttr(name), IntAttr(1), IntAttr(1))
        return module
    message = " ".join(message.split()) or "this operation is malformed"
    raise InputError(message, name, text.count("\n", 0, position) + 1)


class _LocatingParser(Parser):
    """Also reads MLIR's usual syntax for the `gpu` ops, which xDSL knows only in generic form."""

    def __init__(self, context: Context, text: str, name: str, skip_host: bool) -> None:
        super().__init__(context, text, name)
        self._skip_host = skip_host
        self._location_aliases = {m[1]: m.end() for m in _LOCATION_ALIAS.finditer(text)}
        self._locations: dict[str, LocationAttr] = {}
        self.starts: list[int] = []  # of the ops being parsed, innermost last
        self._file = StringAttr(name)
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._bare_name = False
        self._first_uses: dict[str, int] = {}

    def blame(self, error: ParseError) -> int:
        """xDSL points at the token after a faulty op, or at the end for an undefined value."""
        position: int = error.span.start
        if position != self.pos:
            return position
        if not self.starts:
            undefined = (
                self.forward_ssa_references if self._current_token.kind == MLIRTokenKind.EOF else ()
            )
            return min((self._first_uses[name] for name in undefined), default=position)
        so_far = self.lexer.input.content[self.starts[-1] : position]
        if so_far.count("{") > so_far.count("}"):
            return position
        lines = so_far.split("\n")
        while len(lines) > 1 and not lines[-1].partition("//")[0].strip():
            lines.pop()
        return self.starts[-1] + len("\n".join(lines))

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        value = super().resolve_operand(operand, type)
        if isinstance(value, ForwardDeclaredValue) and value.first_use is None:
            self._first_uses[operand.operand_name] = operand.span.start
        return value

    def parse_operation(self) -> Operation:
        self.starts.append(self.pos)
        op = super().parse_operation()
        start = self.starts.pop()
        if file_location(op) is None:
            line = bisect.bisect(self._line_starts, start)
            column = start - self._line_starts[line - 1] + 1
            op.location = FileLineColLoc(self._file, IntAttr(line), IntAttr(column))
        if isinstance(op, gpu.FuncOp):
            custom_syntax.attributions_to_allocas(op)
        return op

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        start, text = self.pos, self.lexer.input.content
        if self._skip_host and self.starts and text.startswith("func.func", self.starts[-1]):
            if _HOST_OPS.intersection(custom_syntax.skip_group(self, "{", "}")):
                return None
            self._resume_from(start)
        return super().parse_optional_region(arguments)

    def _parse_location(self) -> LocationAttr:
        """Also what `mlir-opt --mlir-print-debuginfo` prints: ranges, and aliases after use."""
        alias = self._current_token.text
        if (definition := self._location_aliases.pop(alias, None)) is not None:
            here = self.pos
            self._resume_from(definition)
            self._locations[alias] = self.expect(self.parse_optional_location, "expected loc(...)")
            self._resume_from(here)
        if alias in self._locations:
            self._consume_token()
            return self._locations[alias]
        location = super()._parse_location()
        if isinstance(location, FileLineColLoc) and self.parse_optional_keyword("to"):
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location

    def parse_optional_attribute(self) -> Attribute | None:
        if self._current_token.text != "#gpu.address_space":
            return super().parse_optional_attribute()
        self._consume_token()
        with self.in_angle_brackets():
            space = self.parse_identifier()
            if space not in _ADDRESS_SPACES:
                self.raise_error(f"unknown address space '{space}'")
        return IntegerAttr(_ADDRESS_SPACES[space], 64)

    def _parse_op_result_list(self) -> list[tuple[Span, int]]:
        results = super()._parse_op_result_list()
        self._bare_name = self._current_token.kind == MLIRTokenKind.BARE_IDENT
        return results

    def _get_op_by_name(self, name: str) -> type[Operation]:
        op_type = super()._get_op_by_name(name)
        if self._bare_name and op_type.name in custom_syntax.PARSERS:
            return cast(type[Operation], custom_syntax.Syntax(op_type))
        return op_type
