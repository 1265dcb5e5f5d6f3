"""MLIR's usual syntax for the loops and branches that xDSL reads otherwise, or not at all."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects import affine, cf, scf
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    TensorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand

from cucatch.dialects.internals import (
    state_of,
)
from cucatch.frontends.mlir.affine_syntax import SemiAffineParser
from cucatch.frontends.mlir.dialect_syntax import (
    Kind,
    ended,
    indices_in,
    mixed_list,
    operand_list,
    result_types,
    typed_operands,
)
from cucatch.frontends.mlir.missing_ops import OPS


def _counters(parser: Parser) -> list[Parser.Argument]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
    )


def _segments(*groups: Sequence[SSAValue]) -> dict[str, Attribute]:
    return {"operandSegmentSizes": DenseArrayBase.from_list(i32, list(map(len, groups)))}


def _parallel(parser: Parser, kind: Kind) -> Operation:
    def after(word: str) -> list[SSAValue]:
        parser.parse_characters(word)
        return indices_in(parser, parser.Delimiter.PAREN)

    counters, ranges = _counters(parser), [after(word) for word in ("=", "to", "step")]
    initial: list[UnresolvedOperand] = []
    if parser.parse_optional_keyword("init"):
        with parser.in_parens():
            initial = operand_list(parser)
    types, body = result_types(parser), ended(parser.parse_region(counters), scf.ReduceOp)
    parser.parse_optional_attr_dict()
    groups = (*ranges, parser.resolve_operands(initial, types, parser.pos))
    return kind.create(
        operands=[value for group in groups for value in group],
        result_types=types,
        properties=_segments(*groups),
        regions=[body],
    )


def _forall(parser: Parser, kind: Kind) -> Operation:
    def after(word: str) -> tuple[list[int], list[SSAValue]]:
        parser.parse_characters(word)
        return mixed_list(parser)

    counters = _counters(parser)
    if parser.parse_optional_keyword("in"):
        ranges = [([0] * len(counters), []), mixed_list(parser), ([1] * len(counters), [])]
    else:
        ranges = [after(word) for word in ("=", "to", "step")]
    body, end = parser.parse_region(counters), OPS["scf.forall.in_parallel"]
    if not isinstance(body.block.last_op, end):
        body.block.add_op(end.create(regions=[Region(Block())]))
    parser.parse_optional_attr_dict()
    properties = _segments(*(values for _, values in ranges), ())
    for name, (numbers, _) in zip(("LowerBound", "UpperBound", "Step"), ranges, strict=True):
        properties[f"static{name}"] = DenseArrayBase.from_list(i64, numbers)
    operands = [value for _, values in ranges for value in values]
    return kind.create(operands=operands, properties=properties, regions=[body])


def _affine_parallel(parser: Parser, kind: Kind) -> Operation:
    counters, operands, properties = _counters(parser), list[SSAValue](), dict[str, Attribute]()
    for word, side, extreme in (("=", "lower", "max"), ("to", "upper", "min")):
        parser.parse_characters(word)
        found, values, groups = SemiAffineParser(state_of(parser)).parse_bounds(extreme)
        operands += [parser.resolve_operand(value, IndexType()) for value in values]
        properties[f"{side}BoundsMap"] = AffineMapAttr(found)
        properties[f"{side}BoundsGroups"] = DenseIntOrFPElementsAttr.from_list(
            TensorType(i32, [len(groups)]), groups
        )
    steps, kinds = [1] * len(counters), []
    if parser.parse_optional_keyword("step"):
        steps = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_integer)
    if parser.parse_optional_keyword("reduce"):
        kinds = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_str_literal)
    properties["steps"] = ArrayAttr(IntegerAttr(step, i64) for step in steps)
    properties["reductions"] = ArrayAttr(map(StringAttr, kinds))
    types, body = result_types(parser), ended(parser.parse_region(counters), affine.YieldOp)
    parser.parse_optional_attr_dict()
    return kind.create(operands=operands, result_types=types, properties=properties, regions=[body])


_Assignment = tuple[Parser.UnresolvedArgument, UnresolvedOperand]


def _assignments(parser: Parser) -> list[_Assignment]:
    """`(%sum = %zero)`. MLIR prints no list that is empty."""

    def assignment() -> _Assignment:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        return argument, parser.parse_unresolved_operand()

    return parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, assignment) or []


def _typed(
    parser: Parser, pairs: Sequence[_Assignment], types: Sequence[Attribute]
) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    operands = parser.resolve_operands([value for _, value in pairs], types, parser.pos)
    return [a.resolve(type_) for (a, _), type_ in zip(pairs, types, strict=True)], operands


def _for(parser: Parser, kind: Kind) -> Operation:
    """One result's type needs no brackets."""

    def after(word: str) -> UnresolvedOperand:
        parser.parse_characters(word)
        return parser.parse_unresolved_operand()

    counter, bounds = (
        parser.parse_argument(expect_type=False),
        list(map(after, ("=", "to", "step"))),
    )
    pairs = _assignments(parser) if parser.parse_optional_keyword("iter_args") else []
    types = result_types(parser)
    counted = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
    arguments, initial = _typed(parser, pairs, types)
    operands = [*(parser.resolve_operand(bound, counted) for bound in bounds), *initial]
    body = ended(parser.parse_region([counter.resolve(counted), *arguments]), scf.YieldOp)
    attributes = parser.parse_optional_attr_dict()
    return kind.create(operands=operands, result_types=types, regions=[body], attributes=attributes)


def _while(parser: Parser, kind: Kind) -> Operation:
    pairs = _assignments(parser)
    parser.parse_punctuation(":")
    signature = parser.parse_function_type()
    arguments, operands = _typed(parser, pairs, signature.inputs.data)
    before = parser.parse_region(arguments)
    parser.parse_keyword("do")
    regions = [before, parser.parse_region()]
    parser.parse_optional_attr_dict_with_keyword()
    return kind.create(operands=operands, result_types=signature.outputs.data, regions=regions)


def _if(parser: Parser, kind: Kind) -> Operation:
    """Its one result's type needs no brackets either."""
    condition = parser.resolve_operand(parser.parse_unresolved_operand(), i1)
    types, regions = result_types(parser), [ended(parser.parse_region(), scf.YieldOp)]
    has_else = parser.parse_optional_keyword("else")
    regions.append(ended(parser.parse_region(), scf.YieldOp) if has_else else Region())
    attributes = parser.parse_optional_attr_dict()
    return kind.create(
        operands=[condition], result_types=types, regions=regions, attributes=attributes
    )


def _conditional_branch(parser: Parser, kind: Kind) -> Operation:
    def target() -> tuple[Block, Sequence[SSAValue]]:
        parser.parse_punctuation(",")
        block = parser.parse_successor()
        if not parser.parse_optional_punctuation("("):
            return block, ()
        arguments = typed_operands(parser)
        parser.parse_punctuation(")")
        return block, arguments

    condition = parser.resolve_operand(parser.parse_unresolved_operand(), i1)
    if parser.parse_optional_keyword("weights"):
        with parser.in_parens():
            parser.parse_attribute()
    op = cf.ConditionalBranchOp(condition, *target(), *target())
    op.attributes |= parser.parse_optional_attr_dict()
    return op


PARSERS: dict[str, Callable[[Parser, Kind], Operation]] = {
    "scf.parallel": _parallel,
    "scf.forall": _forall,
    "affine.parallel": _affine_parallel,
    "scf.for": _for,
    "scf.while": _while,
    "scf.if": _if,
    "cf.cond_br": _conditional_branch,
}
