"""Parses MLIR text with xDSL, giving each op a location and each failure one message."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import gpu, memref, scf
from xdsl.dialects.builtin import (
    FileLineColLoc,
    IndexType,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    MemRefType,
    StringAttr,
    VectorType,
)
from xdsl.ir import Attribute, AttributeInvT, Operation, SSAValue
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.irdl import IRDLOperation
from xdsl.parser import ForwardDeclaredValue, UnresolvedOperand
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from cucatch.analysis.locations import file_location
from cucatch.dialects.internals import (
    consume_token,
    current_token,
    resume_from,
    state_of,
)
from cucatch.frontends.mlir import custom_syntax, dialect_syntax, missing_ops
from cucatch.frontends.mlir.affine_syntax import SemiAffineParser
from cucatch.frontends.mlir.dense_syntax import DenseParser

_ADDRESS_SPACES = {"global": 1, "workgroup": 3, "constant": 4, "private": 5}
_ALIAS = re.compile(r"^\s*([#!][\w$.]+)\s*=\s*", re.M)
# The attributes that are one word, which is kept as a string.
_WORD_ATTRIBUTE = re.compile(
    r"#(gpu<(?:all_reduce_op|shuffle_mode)\s|index<cmp_predicate\s|vector\.iterator_type<"
    r"|gpu\.(?:block|warpgroup|warp|thread|lane)<)\s*(\w+)>"
)
# xDSL refuses a property that it does not know, so these become attributes. Any other may change
# what its op means.
_UNKNOWN_PROPERTIES = (
    *("known_block_size", "known_grid_size", "roundingmode"),
    *("upper_bound", "alignment", "nontemporal", "no_inline", "fastmath", "overflowFlags"),
    *("arg_attrs", "res_attrs", "workgroup_attrib_attrs", "private_attrib_attrs"),
    "branch_weights",
)
# xDSL's op and attribute constructors check what they are given with these.
REJECTIONS = (DiagnosticException, ValueError, AssertionError, LookupError, NotImplementedError)


def _is_on_vectors(op: Operation) -> bool:
    """Whether a load's or a store's memref holds vectors, or another op's first operand is one."""
    types = op.operand_types
    if op.name in ("vector.load", "vector.store"):
        types = [type_.element_type for type_ in types if isinstance(type_, MemRefType)]
    return any(isinstance(type_, VectorType) for type_ in types[:1])


class _Aliases(dict[str, Attribute]):
    """An alias that has not been met is read at its first use."""

    def __init__(self, read: Callable[[str], Attribute | None]) -> None:
        self._read = read

    def __contains__(self, name: Any) -> bool:
        if not super().__contains__(name) and (value := self._read(name)) is not None:
            self[name] = value
        return super().__contains__(name)


class LocatingParser(DenseParser):
    """Also reads what MLIR 21 prints and xDSL does not know, in the ops that kernels use."""

    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, text, name)
        self._unread = {match[1]: match.end() for match in _ALIAS.finditer(text)}
        self._locations: dict[str, LocationAttr] = {}
        self.starts: list[int] = []  # of the ops being parsed, innermost last
        self.names: list[str] = []  # likewise, once they are known
        self.generic_atomics: list[memref.AtomicRMWOp] = []
        self.is_from_mlir = False  # some kernel is marked as MLIR marks it, and xDSL does not
        self._file = StringAttr(name)
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._bare_name = False
        self._first_uses: dict[str, int] = {}

    def parse_operation_at(self, position: int) -> Operation:
        """One op that uses no value from outside it. The aliases that it uses are read too."""
        if not isinstance(self.attribute_aliases, _Aliases):
            self.attribute_aliases = _Aliases(self._read_alias)
        resume_from(self, position)
        op = self.parse_operation()
        if undefined := list(self.forward_ssa_references):
            listed = ", ".join(f"%{name}" for name in undefined)
            self.raise_error(
                f"values used but not defined: [{listed}]", self._first_uses[undefined[0]]
            )
        return op

    def location_at(self, position: int) -> FileLineColLoc:
        line = bisect.bisect(self._line_starts, position)
        column = position - self._line_starts[line - 1] + 1
        return FileLineColLoc(self._file, IntAttr(line), IntAttr(column))

    def blame(self, error: ParseError) -> int:
        """xDSL points at the token after a faulty op, or at the end for an undefined value."""
        position: int = error.span.start
        if position != self.pos:
            return position
        if not self.starts:
            undefined = (
                self.forward_ssa_references if current_token(self).kind == MLIRTokenKind.EOF else ()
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
        if fault := self._fault_in(op):
            self.raise_error(fault, self.starts[-1])
        start = self.starts.pop()
        self.names.pop()
        if file_location(op) is None:
            op.location = self.location_at(start)
        if isinstance(op, gpu.FuncOp):
            custom_syntax.attributions_to_allocas(op)
        elif isinstance(op, scf.IndexSwitchOp) and op.regions:
            dialect_syntax.ended(op.regions[0], scf.YieldOp)
        elif op.name in missing_ops.ON_VECTORS and _is_on_vectors(op):
            op.__class__ = missing_ops.ON_VECTORS[op.name]
        return op

    def _fault_in(self, op: Operation) -> str:
        """What xDSL would crash on later, instead of refusing it."""
        for operand in op.operands:
            if isinstance(operand, ForwardDeclaredValue) and not any(
                operand in parts.values() for parts in self.forward_ssa_references.values()
            ):
                return "it uses a value that it defines itself"
        if isinstance(op, memref.LoadOp | memref.StoreOp):
            type_ = op.memref.type
            if isinstance(type_, MemRefType) and len(op.indices) != type_.get_num_dims():
                return f"{type_} takes an index for each dimension"
        if isinstance(op, scf.WhileOp):
            given = [block.arg_types for region in op.regions for block in region.blocks]
            if given != [op.operand_types, op.result_types]:
                return "its regions' arguments must match its operands and results"
        return ""

    def parse_optional_argument(self, expect_type: bool = True) -> Any:
        argument = super().parse_optional_argument(expect_type)
        if argument is not None and not expect_type:
            self.parse_optional_location()  # of a loop's counter
        return argument

    def parse_generic_form(self, op_type: type[Operation]) -> Operation:
        op = super().parse_generic_form(op_type)
        known = op.get_irdl_definition().properties if isinstance(op, IRDLOperation) else None
        for key in _UNKNOWN_PROPERTIES:
            if key in op.properties and known is not None and key not in known:
                op.attributes[key] = op.properties.pop(key)
        if isinstance(op, memref.AtomicRMWOp):
            self.generic_atomics.append(op)
        if isinstance(op, memref.GlobalOp):
            op.properties = custom_syntax.GLOBAL_DEFAULTS | op.properties
        if isinstance(op, gpu.FuncOp) and "gpu.kernel" in op.attributes:
            op.properties["kernel"] = op.attributes.pop("gpu.kernel")
            self.is_from_mlir = True
        return op

    @contextmanager
    def _at_alias(self, name: str) -> Iterator[None]:
        here = self.pos
        resume_from(self, self._unread.pop(name))  # so one that refers to itself is undefined
        yield
        resume_from(self, here)

    def _read_alias(self, name: str) -> Attribute | None:
        if name not in self._unread:
            return None
        with self._at_alias(name):
            return self.parse_attribute()

    def parse_bare_location(self) -> LocationAttr:
        """Also what `mlir-opt --mlir-print-debuginfo` prints: ranges, and aliases after use."""
        alias = current_token(self).text
        if alias in self._unread:
            with self._at_alias(alias):
                found = self.expect(self.parse_optional_location, "expected loc(...)")
            self._locations[alias] = found
        if alias in self._locations:
            consume_token(self)
            return self._locations[alias]
        location = super().parse_bare_location()
        if isinstance(location, FileLineColLoc) and self.parse_optional_keyword("to"):
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location

    def parse_optional_attribute(self) -> Attribute | None:
        if word := _WORD_ATTRIBUTE.match(self.lexer.input.content, self.pos):
            resume_from(self, word.end())
            return StringAttr(word[2])
        if current_token(self).text != "#gpu.address_space":
            return super().parse_optional_attribute()
        consume_token(self)
        with self.in_angle_brackets():
            space = self.parse_identifier()
            if space not in _ADDRESS_SPACES:
                self.raise_error(f"unknown address space '{space}'")
        return IntegerAttr(_ADDRESS_SPACES[space], 64)

    def parse_affine_map(self) -> AffineMap:
        return SemiAffineParser(state_of(self)).parse_affine_map()

    def parse_affine_set(self) -> AffineSet:
        return SemiAffineParser(state_of(self)).parse_affine_set()

    def parse_affine_map_of_ssa_ids(self) -> tuple[AffineMap, Sequence[SSAValue[IndexType]]]:
        found, operands = SemiAffineParser(state_of(self)).parse_indices()
        self.parse_optional_attr_dict()
        return found, [self.resolve_operand(operand, IndexType()) for operand in operands]

    def parse_result_names(self) -> list[tuple[Span, int]]:
        results = super().parse_result_names()
        self._bare_name = current_token(self).kind == MLIRTokenKind.BARE_IDENT
        return results

    def op_named(self, name: str) -> type[Operation]:
        self.names.append(name)
        op_type = missing_ops.OPS.get(name) or super().op_named(name)
        self.names[-1] = op_type.name
        if self._bare_name and op_type.name in custom_syntax.PARSERS:
            return cast(type[Operation], custom_syntax.Syntax(op_type))
        return op_type
