"""MLIR's usual syntax for the ops inside kernels that no declared format describes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AffineSetAttr,
    BoolAttr,
    DenseArrayBase,
    FunctionType,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand

from cucatch.frontends.mlir.missing_ops import CASTS, OPS

Kind = type[Operation]

_PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}
_ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def operand_list(parser: Parser) -> list[UnresolvedOperand]:
    found = parser.parse_optional_undelimited_comma_separated_list(
        parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    )
    return found or []


def typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """`%a, %b : i32, f32`, or nothing."""
    if not (operands := operand_list(parser)):
        return ()
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return parser.resolve_operands(operands, types, parser.pos)


def result_types(parser: Parser) -> list[Attribute]:
    """`-> f32`, `-> (f32, i1)`, or nothing."""
    if not parser.parse_optional_punctuation("->"):
        return []
    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if listed is None else list(listed)


def ended(region: Region, terminator: Kind) -> Region:
    """MLIR does not print a last op that yields nothing."""
    if not region.blocks:
        region.add_block(Block())
    if not isinstance(region.blocks[-1].last_op, terminator):
        region.blocks[-1].add_op(terminator.create())
    return region


def indices_in(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    found = parser.parse_optional_comma_separated_list(
        delimiter, lambda: parser.parse_operand(IndexType())
    )
    return list(found or ())


def mixed_list(parser: Parser) -> tuple[list[int], list[SSAValue]]:
    """`(4, %n)`, as numbers with a gap for each value, and the values."""
    values: list[SSAValue] = []

    def item() -> int:
        if (operand := parser.parse_optional_unresolved_operand()) is None:
            return parser.parse_integer()
        values.append(parser.resolve_operand(operand, IndexType()))
        return DYNAMIC_INDEX

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, item), values


def last_type(parser: Parser) -> Attribute:
    """Attributes may stand before it, but none that these ops depend on."""
    parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return parser.parse_type()


def last_signature(parser: Parser) -> FunctionType:
    found = last_type(parser)
    if not isinstance(found, FunctionType):
        parser.raise_error("expected a function type")
    return found


def _last_vector(parser: Parser) -> VectorType:
    found = last_type(parser)
    if not isinstance(found, VectorType):
        parser.raise_error("expected a vector type")
    return found


def _index_constant(parser: Parser, kind: Kind) -> Operation:
    parser.parse_optional_attr_dict()
    value = IntegerAttr(parser.parse_integer(), IndexType())
    return kind.create(result_types=[IndexType()], properties={"value": value})


def _truth(parser: Parser, kind: Kind) -> Operation:
    parser.parse_optional_attr_dict()
    value = BoolAttr.from_bool(parser.parse_boolean())
    return kind.create(result_types=[i1], properties={"value": value})


def _comparison(parser: Parser, kind: Kind) -> Operation:
    predicate, operands = parser.parse_identifier(), indices_in(parser, parser.Delimiter.PAREN)
    parser.parse_optional_attr_dict()
    properties = {"pred": StringAttr(predicate)}
    return kind.create(operands=operands, result_types=[i1], properties=properties)


def _skip_flags(parser: Parser) -> None:
    """They allow a compiler liberties, which the translation does not take."""
    if parser.parse_optional_keyword("fastmath") or parser.parse_optional_keyword("overflow"):
        parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_identifier)


def _test(parser: Parser, kind: Kind) -> Operation:
    """A comparison, or a question such as `math.isnan`."""
    properties: dict[str, Attribute] = {}
    if predicates := _PREDICATES.get(kind.name):
        word = parser.parse_optional_str_literal() or parser.parse_identifier()
        if word not in predicates:
            parser.raise_error(f"unknown predicate '{word}'")
        properties["predicate"] = IntegerAttr(predicates.index(word), i64)
        parser.parse_punctuation(",")
    operands = operand_list(parser)
    _skip_flags(parser)
    given = last_type(parser)
    return kind.create(
        operands=[parser.resolve_operand(operand, given) for operand in operands],
        result_types=[VectorType(i1, given.get_shape()) if isinstance(given, VectorType) else i1],
        properties=properties,
    )


def _select(parser: Parser, kind: Kind) -> Operation:
    operands, given, condition = operand_list(parser), last_type(parser), cast(Attribute, i1)
    if parser.parse_optional_punctuation(","):
        condition, given = given, parser.parse_type()
    resolved = parser.resolve_operands(operands, [condition, given, given], parser.pos)
    return kind.create(operands=resolved, result_types=[given])


def _cast(parser: Parser, kind: Kind) -> Operation:
    operand, attributes = parser.parse_unresolved_operand(), dict[str, Attribute]()
    if mode := parser.parse_optional_keyword_in(_ROUNDING_MODES):
        attributes["roundingmode"] = IntegerAttr(_ROUNDING_MODES.index(mode), i32)
    _skip_flags(parser)
    source = parser.resolve_operand(operand, last_type(parser))
    parser.parse_keyword("to")
    return kind.create(operands=[source], result_types=[parser.parse_type()], attributes=attributes)


def _applied(parser: Parser, expected: type[Attribute]) -> tuple[Attribute, list[SSAValue]]:
    """`#map(%d0, %d1)[%s0]`"""
    found = parser.parse_attribute()
    if not isinstance(found, expected):
        parser.raise_error(f"expected an {expected.name}")
    dimensions = indices_in(parser, parser.Delimiter.PAREN)
    return found, dimensions + indices_in(parser, parser.Delimiter.SQUARE)


def _extreme(parser: Parser, kind: Kind) -> Operation:
    found, operands = _applied(parser, AffineMapAttr)
    parser.parse_optional_attr_dict()
    return kind.create(operands=operands, result_types=[IndexType()], properties={"map": found})


def _with_basis(parser: Parser, kind: Kind) -> Operation:
    """`%index into (4, %n)`, or `[%row, %column] by (4, %n)`."""
    parser.parse_optional_keyword("disjoint")
    listed = indices_in(parser, parser.Delimiter.SQUARE)
    indices = listed or [parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())]
    parser.parse_keyword("by" if listed else "into")
    numbers, values = mixed_list(parser)
    types = [last_type(parser)]
    while parser.parse_optional_punctuation(","):
        types.append(parser.parse_type())
    properties = {"static_basis": DenseArrayBase.from_list(i64, numbers)}
    return kind.create(operands=[*indices, *values], result_types=types, properties=properties)


def _affine_if(parser: Parser, kind: Kind) -> Operation:
    (condition, operands), types = _applied(parser, AffineSetAttr), result_types(parser)

    def branch() -> Region:
        return ended(parser.parse_region(), affine.YieldOp)

    regions = [branch(), branch() if parser.parse_optional_keyword("else") else Region()]
    parser.parse_optional_attr_dict()
    properties = {"condition": condition}
    return kind.create(
        operands=operands, result_types=types, properties=properties, regions=regions
    )


def _generic_atomic(parser: Parser, kind: Kind) -> Operation:
    buffer = parser.parse_unresolved_operand()
    indices, given = indices_in(parser, parser.Delimiter.SQUARE), last_type(parser)
    if not isinstance(given, MemRefType):
        parser.raise_error("expected a memref type")
    operands, body = [parser.resolve_operand(buffer, given), *indices], parser.parse_region()
    parser.parse_optional_attr_dict()
    return kind.create(operands=operands, result_types=[given.element_type], regions=[body])


def _printf(parser: Parser, kind: Kind) -> Operation:
    text = parser.parse_optional_str_literal()
    if text is None:  # xDSL takes a literal with escaped bytes that are not ASCII for bytes
        text = parser.parse_bytes_literal().decode(errors="surrogateescape")
    parser.parse_optional_attr_dict()
    # Without a comma, a value that follows is the next op's result.
    operands = typed_operands(parser) if parser.parse_optional_punctuation(",") else ()
    return kind.create(operands=operands, properties={"format": StringAttr(text)})


def _shuffle(parser: Parser, kind: Kind) -> Operation:
    mode, operands, given = parser.parse_identifier(), operand_list(parser), last_type(parser)
    return kind.create(
        operands=parser.resolve_operands(operands, [given, i32, i32], parser.pos),
        result_types=[given, i1],
        properties={"mode": StringAttr(mode)},
    )


def _all_reduce(parser: Parser, kind: Kind) -> Operation:
    properties: dict[str, Attribute] = {}
    if name := parser.parse_optional_identifier():
        properties["op"] = StringAttr(name)
    operand = parser.parse_unresolved_operand()
    if parser.parse_optional_keyword("uniform"):
        properties["uniform"] = UnitAttr()
    body = parser.parse_region()
    signature = last_signature(parser)
    return kind.create(
        operands=parser.resolve_operands([operand], signature.inputs.data, parser.pos),
        result_types=signature.outputs.data,
        properties=properties,
        regions=[body],
    )


def _subgroup_reduce(parser: Parser, kind: Kind) -> Operation:
    properties: dict[str, Attribute] = {"op": StringAttr(parser.parse_identifier())}
    operand = parser.parse_unresolved_operand()

    def setting() -> None:
        name = parser.parse_identifier()
        parser.parse_punctuation("=")
        properties[f"cluster_{name}"] = IntegerAttr(parser.parse_integer(), i32)

    parser.parse_optional_keyword("uniform")
    if parser.parse_optional_keyword("cluster"):
        parser.parse_comma_separated_list(parser.Delimiter.PAREN, setting)
    signature = last_signature(parser)
    return kind.create(
        operands=parser.resolve_operands([operand], signature.inputs.data, parser.pos),
        result_types=signature.outputs.data,
        properties=properties,
    )


def _product(parser: Parser, kind: Kind) -> Operation:
    """A contraction names its result's type, and an outer product leaves it to be worked out."""
    properties, operands = parser.parse_optional_attr_dict(), operand_list(parser)
    if combining := parser.parse_optional_attr_dict().get("kind"):
        properties["kind"] = combining
    left = _last_vector(parser)
    parser.parse_punctuation(",")
    right = parser.parse_type()
    if parser.parse_optional_keyword("into"):
        result = parser.parse_type()
    else:
        columns = right.get_shape() if isinstance(right, VectorType) else ()
        result = VectorType(left.element_type, [*left.get_shape(), *columns])
    resolved = parser.resolve_operands(operands, [left, right, result][: len(operands)], parser.pos)
    return kind.create(operands=resolved, result_types=[result], properties=properties)


def _from_elements(parser: Parser, kind: Kind) -> Operation:
    operands, result = operand_list(parser), _last_vector(parser)
    resolved = [parser.resolve_operand(operand, result.element_type) for operand in operands]
    return kind.create(operands=resolved, result_types=[result])


def _to_elements(parser: Parser, kind: Kind) -> Operation:
    operand, given = parser.parse_unresolved_operand(), _last_vector(parser)
    types = [given.element_type] * given.element_count()
    return kind.create(operands=[parser.resolve_operand(operand, given)], result_types=types)


def _element(parser: Parser, kind: Kind) -> Operation:
    """`%vector[%i : i32]`, after `%value,` for an insertion."""
    *values, vector = operand_list(parser) or parser.raise_error("operand expected")
    with parser.in_square_brackets():
        position = typed_operands(parser)
    given = _last_vector(parser)
    inserted = [parser.resolve_operand(value, given.element_type) for value in values]
    return kind.create(
        operands=[*inserted, parser.resolve_operand(vector, given), *position],
        result_types=[given if values else given.element_type],
    )


def _mask(parser: Parser, kind: Kind) -> Operation:
    operands, body = operand_list(parser), parser.parse_region()
    given = last_type(parser)
    types = result_types(parser)
    if not body.blocks:
        body.add_block(Block())
    last = body.blocks[-1].last_op
    if last is None or last.name != "vector.yield":
        body.blocks[-1].add_op(OPS["vector.yield"].create(operands=last.results if last else ()))
    resolved = parser.resolve_operands(operands, [given, *types[: len(operands) - 1]], parser.pos)
    return kind.create(operands=resolved, result_types=types, regions=[body])


PARSERS: dict[str, Callable[[Parser, Kind], Operation]] = {
    "index.constant": _index_constant,
    "index.bool.constant": _truth,
    "index.cmp": _comparison,
    **{f"math.is{name}": _test for name in ("nan", "inf", "finite", "normal")},
    **dict.fromkeys(_PREDICATES, _test),
    "arith.select": _select,
    **dict.fromkeys((*CASTS, "arith.extf", "arith.truncf"), _cast),
    **dict.fromkeys(("affine.apply", "affine.min", "affine.max"), _extreme),
    **dict.fromkeys(("affine.linearize_index", "affine.delinearize_index"), _with_basis),
    "affine.if": _affine_if,
    "memref.generic_atomic_rmw": _generic_atomic,
    "gpu.printf": _printf,
    "gpu.shuffle": _shuffle,
    "gpu.all_reduce": _all_reduce,
    "gpu.subgroup_reduce": _subgroup_reduce,
    **dict.fromkeys(("vector.contract", "vector.outerproduct"), _product),
    "vector.splat": _from_elements,
    "vector.from_elements": _from_elements,
    "vector.to_elements": _to_elements,
    "vector.extractelement": _element,
    "vector.insertelement": _element,
    "vector.mask": _mask,
}
