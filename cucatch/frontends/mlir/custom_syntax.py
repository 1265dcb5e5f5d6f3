"""MLIR's usual syntax for the `gpu` and `memref` ops that xDSL parses only in generic form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import gpu, memref
from xdsl.dialects.builtin import (
    AffineMapAttr,
    DenseResourceAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Operation
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from cucatch.dialects.internals import (
    consume_token,
    current_token,
)
from cucatch.frontends.mlir import dialect_syntax, loop_syntax
from cucatch.frontends.mlir.atomic_kinds import KINDS
from cucatch.frontends.mlir.dialect_syntax import (
    indices_in,
    last_signature,
    last_type,
    result_types,
    typed_operands,
)

# MLIR leaves these out, and xDSL requires them.
GLOBAL_DEFAULTS: dict[str, Attribute] = {
    "sym_visibility": StringAttr("public"),
    "initial_value": UnitAttr(),
}


@dataclass(frozen=True)
class Syntax:
    """Stands in for an op class where the parser calls its `parse`."""

    op_type: type[Operation]

    def dialect_name(self) -> str:
        return self.op_type.dialect_name()

    def parse(self, parser: Parser) -> Operation:
        return PARSERS[self.op_type.name](parser, self.op_type)


def attributions_to_allocas(function: gpu.FuncOp) -> None:
    """MLIR makes workgroup and private buffers extra arguments, which xDSL's verifier refuses."""
    entry = function.body.first_block
    signature = function.properties.get("function_type")
    if entry is None or entry.first_op is None or not isinstance(signature, FunctionType):
        return
    count = function.attributes.pop("workgroup_attributions", None)
    workgroup = count.value.data if isinstance(count, IntegerAttr) else 0
    first = entry.first_op
    for position, argument in enumerate(entry.args[len(signature.inputs) :]):
        if not isinstance(argument.type, MemRefType):
            return
        alloca = memref.AllocaOp.build(operands=[[], []], result_types=[argument.type])
        if position < workgroup:
            alloca.attributes["workgroup"] = UnitAttr()
        alloca.location, alloca.memref.name_hint = function.location, argument.name_hint
        entry.insert_op_before(alloca, first)
        argument.replace_all_uses_with(alloca.memref)
        entry.erase_arg(argument)


def _skip_targets(parser: Parser) -> None:
    depth = int(parser.parse_optional_punctuation("[") is not None)
    while depth:
        if current_token(parser).kind == MLIRTokenKind.EOF:
            parser.raise_error("']' expected")
        token = consume_token(parser).text
        depth += (token == "[") - (token == "]")


def _module(parser: Parser, op_type: type[Operation]) -> Operation:
    name = parser.parse_symbol_name()
    _skip_targets(parser)
    attributes = _attributes(parser)
    body = parser.parse_region()
    if not body.blocks:
        body.add_block(Block())
    return op_type.create(properties={"sym_name": name}, attributes=attributes, regions=[body])


def _function(parser: Parser, op_type: type[Operation]) -> Operation:
    def argument() -> Parser.Argument:
        parsed = parser.parse_argument()
        parser.parse_optional_attr_dict()
        parser.parse_optional_location()
        return parsed

    def arguments() -> list[Parser.Argument]:
        return parser.parse_comma_separated_list(parser.Delimiter.PAREN, argument)

    name, inputs, outputs = parser.parse_symbol_name(), arguments(), result_types(parser)
    workgroup = arguments() if parser.parse_optional_keyword("workgroup") else []
    private = arguments() if parser.parse_optional_keyword("private") else []
    signature = FunctionType.from_lists([item.type for item in inputs], outputs)
    properties: dict[str, Attribute] = {"function_type": signature}
    if parser.parse_optional_keyword("kernel"):
        properties["kernel"] = UnitAttr()
    attributes = _attributes(parser)
    attributes.update(sym_name=name, workgroup_attributions=IntegerAttr(len(workgroup), 64))
    body = parser.parse_region([*inputs, *workgroup, *private])
    return op_type.create(properties=properties, attributes=attributes, regions=[body])


def _attributes(parser: Parser) -> dict[str, Attribute]:
    found = parser.parse_optional_attr_dict_with_keyword()
    return dict(found.data) if found else {}


def _dimension(parser: Parser, op_type: type[Operation]) -> Operation:
    axis = gpu.DimensionAttr(parser.parse_str_enum(gpu.DimensionEnum))
    op = _identifier(parser, op_type)
    op.properties["dimension"] = axis
    return op


def _identifier(parser: Parser, op_type: type[Operation]) -> Operation:
    if parser.parse_optional_keyword("upper_bound"):
        parser.parse_integer()
    attributes = parser.parse_optional_attr_dict()
    if parser.parse_optional_punctuation(":"):
        parser.parse_type()
    return op_type.create(result_types=[IndexType()], attributes=attributes)


def _barrier(parser: Parser, op_type: type[Operation]) -> Operation:
    return op_type.create(attributes=parser.parse_optional_attr_dict())


def _return(parser: Parser, op_type: type[Operation]) -> Operation:
    return op_type.create(operands=typed_operands(parser))


def _from_to(parser: Parser) -> tuple[Attribute, Attribute]:
    source = last_type(parser)
    parser.parse_keyword("to")
    return source, parser.parse_type()


def _cast(parser: Parser, op_type: type[Operation]) -> Operation:
    operand = parser.parse_unresolved_operand()
    source, result = _from_to(parser)
    return op_type.create(operands=[parser.resolve_operand(operand, source)], result_types=[result])


def _rank(parser: Parser, op_type: type[Operation]) -> Operation:
    operand = parser.parse_unresolved_operand()
    parser.parse_punctuation(":")
    buffer = parser.resolve_operand(operand, parser.parse_type())
    return op_type.create(operands=[buffer], result_types=[IndexType()])


def _copy(parser: Parser, op_type: type[Operation]) -> Operation:
    operands = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    return op_type.create(operands=parser.resolve_operands(operands, _from_to(parser), parser.pos))


def _transpose(parser: Parser, op_type: type[Operation]) -> Operation:
    operand, order = parser.parse_unresolved_operand(), AffineMapAttr(parser.parse_affine_map())
    source, result = _from_to(parser)
    return op_type.create(
        operands=[parser.resolve_operand(operand, source)],
        result_types=[result],
        properties={"permutation": order},
    )


def _atomic(parser: Parser, op_type: type[Operation]) -> Operation:
    kind = parser.parse_optional_str_literal() or parser.parse_identifier()
    if kind not in KINDS:
        parser.raise_error(f"unknown kind of atomic '{kind}'")
    value = parser.parse_unresolved_operand()
    parser.parse_punctuation(",")
    buffer = parser.parse_unresolved_operand()
    indices = indices_in(parser, parser.Delimiter.SQUARE)
    signature = last_signature(parser)
    operands = parser.resolve_operands([value, buffer], signature.inputs.data, parser.pos)
    return op_type.create(
        operands=[*operands, *indices],
        result_types=signature.outputs.data,
        properties={"kind": IntegerAttr(KINDS.index(kind), 64)},
    )


def _initial_value(parser: Parser, tensor: TensorType[Any]) -> Attribute:
    if parser.parse_optional_keyword("dense_resource"):
        with parser.in_angle_brackets():
            return DenseResourceAttr.from_params(parser.parse_identifier(), tensor)
    parser.parse_keyword("dense")
    return parser.parse_dense_int_or_fp_elements_attr(tensor)


def _global(parser: Parser, op_type: type[Operation]) -> Operation:
    properties = dict(GLOBAL_DEFAULTS)
    if visibility := parser.parse_optional_str_literal():
        properties["sym_visibility"] = StringAttr(visibility)
    if parser.parse_optional_keyword("constant"):
        properties["constant"] = UnitAttr()
    properties["sym_name"] = parser.parse_symbol_name()
    parser.parse_punctuation(":")
    properties["type"] = buffer = parser.parse_type()
    if not isinstance(buffer, MemRefType):
        parser.raise_error("expected a memref type")
    if parser.parse_optional_punctuation("=") and not parser.parse_optional_keyword(
        "uninitialized"
    ):
        tensor = TensorType(buffer.element_type, buffer.get_shape())
        properties["initial_value"] = _initial_value(parser, tensor)
    return op_type.create(properties={**properties, **parser.parse_optional_attr_dict()})


PARSERS: dict[str, Callable[[Parser, type[Operation]], Operation]] = {
    **dialect_syntax.PARSERS,
    **loop_syntax.PARSERS,
    "gpu.module": _module,
    "gpu.func": _function,
    "gpu.barrier": _barrier,
    "gpu.return": _return,
    "gpu.yield": _return,
    **{
        f"gpu.{name}": _dimension
        for name in ("thread_id", "block_id", "block_dim", "grid_dim", "global_id")
    },
    **{
        f"gpu.{name}": _identifier
        for name in ("lane_id", "subgroup_id", "subgroup_size", "num_subgroups")
    },
    "memref.cast": _cast,
    "memref.memory_space_cast": _cast,
    "memref.rank": _rank,
    "memref.copy": _copy,
    "memref.transpose": _transpose,
    "memref.atomic_rmw": _atomic,
    "memref.global": _global,
}
