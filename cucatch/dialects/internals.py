"""xDSL's private members, under public names. No other module touches one.

They are used where xDSL's public way is several times slower, or where it has none. The exact pin
makes that safe, and this is the module to go through when the pin moves. Passes get what they
need of it from `editing`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    Operation,
    OpResult,
    Region,
    SSAValue,
    SSAValues,
    Use,
)
from xdsl.ir.affine import AffineExpr
from xdsl.irdl import IRDLOperation, VarIRConstruct
from xdsl.irdl.operations import BeforeVariadicSingleAccessor
from xdsl.parser import AttrParser, Parser, ParserState
from xdsl.parser.affine_parser import AffineParser
from xdsl.parser.base_parser import BaseParser
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken

from cucatch.dialects.nodes import QuickArgument, QuickBlock, QuickResult

OpT = TypeVar("OpT", bound=Operation)
DefinitionT = TypeVar("DefinitionT", bound=IRDLOperation)
_NOTHING: Any = SSAValues()
_new = object.__new__  # without the cost of `__init__`
_item = tuple.__getitem__  # `SSAValues` has its own, in Python

# Reading IR

operands_of: Callable[[Operation], tuple[SSAValue, ...]] = attrgetter("_operands")
targets_of: Callable[[Operation], Sequence[Block]] = attrgetter("_successors")
arguments_of: Callable[[Block], tuple[BlockArgument, ...]] = attrgetter("_args")
type_of: Callable[[SSAValue], Attribute] = attrgetter("_type")
user_and_index: Callable[[Use], tuple[Operation, int]] = attrgetter("_operation", "_index")


def operand_at(op: Operation, index: int) -> SSAValue:
    operand: SSAValue = _item(op._operands, index)
    return operand


class _QuickOperand(BeforeVariadicSingleAccessor):
    def __get__(self, op: Operation, objtype: object = None) -> Any:
        return _item(op._operands, self.idx)


def with_quick_operands(kind: type[DefinitionT]) -> type[DefinitionT]:
    """Makes the named operands of a defined op quicker to read than `op.operands[0]`."""
    for name, accessor in list(vars(kind).items()):
        is_single = isinstance(accessor, BeforeVariadicSingleAccessor)
        if is_single and accessor.construct is VarIRConstruct.OPERAND:
            setattr(kind, name, _QuickOperand(accessor.construct, accessor.idx))
    return kind


def ops_of(block: Block) -> list[Operation]:
    """A snapshot, so the block can be changed while it is walked."""
    ops, op = [], block._first_op
    while op is not None:
        ops.append(op)
        op = op._next_op
    return ops


def ops_among(blocks: Iterable[Block], kinds: Container[type[Operation]]) -> list[Any]:
    """The ops of exactly these classes."""
    ops = []
    for block in blocks:
        op = block._first_op
        while op is not None:
            if type(op) in kinds:
                ops.append(op)
            op = op._next_op
    return ops


def uses_of(value: SSAValue) -> list[Use]:
    uses, use = [], value.first_use
    while use is not None:
        uses.append(use)
        use = use._next_use
    return uses


def users_of(value: SSAValue) -> list[Operation]:
    """An op is listed once for each use."""
    users, use = [], value.first_use
    while use is not None:
        users.append(use._operation)
        use = use._next_use
    return users


def other_blocks_using(value: SSAValue, home: Block) -> list[Block]:
    blocks, use = [], value.first_use
    while use is not None:
        block = use._operation.parent
        if block is not home and block is not None:
            blocks.append(block)
        use = use._next_use
    return blocks


def blocks_of(region: Region) -> list[Block]:
    blocks, block = [], region.first_block
    while block is not None:
        blocks.append(block)
        block = block._next_block
    return blocks


def terminator(block: Block) -> Operation:
    assert block._last_op is not None
    return block._last_op


def successors_of(block: Block) -> Sequence[Block]:
    return () if block._last_op is None else block._last_op._successors


def after(value: SSAValue) -> Operation:
    """The first op that can use a value."""
    owner: Any = value.owner
    following: Operation | None = owner._next_op if isinstance(value, OpResult) else owner._first_op
    assert following is not None
    return following


# Changing IR


def make(
    kind: type[OpT],
    operands: Sequence[SSAValue],
    types: Iterable[Attribute],
    properties: dict[str, Attribute],
) -> OpT:
    """A new op without regions. It keeps `properties` itself."""
    op = _new(kind)
    op.properties = properties
    op.attributes = {}
    op.location = UNKNOWN_LOC
    op.parent = op._next_op = op._prev_op = None
    results: list[OpResult] = []
    for result_type in types:
        result = _new(QuickResult)
        result._type, result.op, result.index = result_type, op, len(results)
        result.first_use = None
        results.append(result)
    op.results = SSAValues(results) if results else _NOTHING
    _link(op, operands)
    return op


def _link(op: Operation, operands: Sequence[SSAValue]) -> None:
    uses: list[Use] = []
    for value in operands:
        use = _new(Use)
        use._operation, use._index, use._prev_use = op, len(uses), None
        use._next_use = first = value.first_use
        value.first_use = use
        if first is not None:
            first._prev_use = use
        uses.append(use)
    op._operands = SSAValues(operands) if uses else _NOTHING
    op._operand_uses = tuple(uses)


def _unlink(op: Operation) -> None:
    for value, use in zip(op._operands, op._operand_uses, strict=True):
        before, following = use._prev_use, use._next_use
        if following is not None:
            following._prev_use = before
        if before is None:
            value.first_use = following
        else:
            before._next_use = following
    op._operands, op._operand_uses = _NOTHING, ()


def set_operands(op: Operation, operands: Sequence[SSAValue]) -> None:
    _unlink(op)
    _link(op, operands)


def add_operands(op: Operation, operands: Sequence[SSAValue]) -> None:
    """Append to an op's operands, leaving the uses of those that it has."""
    values, uses = op._operands, op._operand_uses
    _link(op, operands)
    for use in op._operand_uses:
        use._index += len(uses)
    op._operands, op._operand_uses = SSAValues(values + op._operands), uses + op._operand_uses


def set_operand(op: Operation, index: int, value: SSAValue) -> None:
    operands, use = list(op._operands), op._operand_uses[index]
    operands[index].remove_use(use)
    value.add_use(use)
    operands[index] = value
    op._operands = SSAValues(operands)


def set_successors(op: Operation, targets: Sequence[Block]) -> None:
    for use in op._successor_uses:
        op._successors[use._index].remove_use(use)
    uses = []
    for index, target in enumerate(targets):
        uses.append(Use(op, index))
        target.add_use(uses[-1])
    op._successors, op._successor_uses = tuple(targets), tuple(uses)


def append(block: Block, op: OpT) -> OpT:
    last = block._last_op
    op.parent, op._prev_op, op._next_op = block, last, None
    if last is None:
        block._first_op = op
    else:
        last._next_op = op
    block._last_op = op
    return op


def insert_before(anchor: Operation, op: OpT) -> OpT:
    block, previous = anchor.parent, anchor._prev_op
    assert block is not None
    op.parent, op._prev_op, op._next_op = block, previous, anchor
    anchor._prev_op = op
    if previous is None:
        block._first_op = op
    else:
        previous._next_op = op
    return op


def detach(op: OpT) -> OpT:
    block, previous, following = op.parent, op._prev_op, op._next_op
    assert block is not None
    op.parent = op._prev_op = op._next_op = None
    if previous is None:
        block._first_op = following
    else:
        previous._next_op = following
    if following is None:
        block._last_op = previous
    else:
        following._prev_op = previous
    return op


def erase(op: Operation) -> None:
    _unlink(detach(op))
    if op._successors:
        set_successors(op, ())


def dispose_of_ops(block: Block) -> None:
    """Break the cycles among a block's ops, which nothing may read again."""
    op, block._first_op, block._last_op = block._first_op, None, None
    while op is not None:
        for use in op._operand_uses:
            use._prev_use = use._next_use = None
        op.results = op._operands = op._operand_uses = _NOTHING
        op._prev_op, op._next_op, op = None, None, op._next_op


def new_block(types: Iterable[Attribute] = ()) -> Block:
    block = _new(QuickBlock)
    block._first_op = block._last_op = block._next_block = block._prev_block = None
    block.parent = block.first_use = None
    block._args = tuple([_argument(block, index, kind) for index, kind in enumerate(types)])
    return block


def _argument(block: Block, index: int, kind: Attribute) -> BlockArgument:
    argument = _new(QuickArgument)
    argument._type, argument.block, argument.index = kind, block, index
    argument.first_use, argument.location = None, UNKNOWN_LOC
    return argument


def add_argument(block: Block, kind: Attribute) -> BlockArgument:
    block._args += (_argument(block, len(block._args), kind),)
    return block._args[-1]


def move_tail(first: Operation, head: Block, tail: Block) -> None:
    """Move an op, and all that follow it, from `head` to the empty block `tail`."""
    previous = first._prev_op
    tail._first_op, tail._last_op = first, head._last_op
    head._last_op, first._prev_op = previous, None
    if previous is None:
        head._first_op = None
    else:
        previous._next_op = None
    for op in ops_of(tail):
        op.parent = tail


def copy_op(op: OpT, values: dict[SSAValue, SSAValue]) -> OpT:
    """A copy that uses the mapped operands, and whose results are added to the map."""
    if op.regions:
        return op.clone(values)
    operands, results = op._operands, op.results
    new = _new(type(op))
    new.properties, new.attributes = op.properties.copy(), op.attributes.copy()
    new.location = op.location
    new.parent = new._next_op = new._prev_op = None
    copies = []
    for result in results:
        copy = values[result] = _new(QuickResult)
        copy._type, copy.op, copy.index, copy.first_use = result._type, new, result.index, None
        copies.append(copy)
    new.results = SSAValues(copies) if copies else _NOTHING
    _link(new, list(map(values.get, operands, operands)))
    return new


def copy_blocks(
    blocks: Sequence[Block], values: dict[SSAValue, SSAValue], without: type[Operation]
) -> dict[Block, Block]:
    copies = {block: new_block(map(type_of, block._args)) for block in blocks}
    for block, copy in copies.items():
        if block._args:
            values.update(zip(block._args, copy._args, strict=True))
        for op in ops_of(block):
            if type(op) is not without:
                new = append(copy, copy_op(op, values))
                if op._successors:
                    set_successors(new, [copies.get(target, target) for target in op._successors])
    return copies


# Parsing


def state_of(parser: BaseParser) -> ParserState[Any]:
    """Another parser that is made from it reads on from the same place."""
    return parser._parser_state


def current_token(parser: BaseParser) -> MLIRToken:
    return parser._current_token


def consume_token(parser: BaseParser) -> MLIRToken:
    return parser._consume_token()


def resume_from(parser: BaseParser, position: int) -> None:
    parser._resume_from(position)


class _Lexer(MLIRLexer):
    # xDSL's own pattern takes exponential time over a string that is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*"')


DenseElement = AttrParser._TensorLiteralElement


class OpenParser(Parser):
    """A subclass can call and override these steps, which xDSL keeps private."""

    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, "", name)
        self._parser_state = ParserState(_Lexer(Input(text, name)))

    parse_result_names = Parser._parse_op_result_list
    op_named = Parser._get_op_by_name
    parse_generic_form = Parser._parse_generic_operation
    parse_bare_location = Parser._parse_location
    parse_dense_element = Parser._parse_tensor_literal_element
    parse_dense_type = Parser._parse_dense_literal_type

    def _parse_op_result_list(self) -> list[tuple[Span, int]]:
        return self.parse_result_names()

    def _get_op_by_name(self, name: str) -> type[Operation]:
        return self.op_named(name)

    def _parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        return self.parse_generic_form(op_type)

    def _parse_location(self) -> LocationAttr:
        return self.parse_bare_location()

    def _parse_tensor_literal_element(self) -> DenseElement:
        return self.parse_dense_element()


class OpenAffineParser(AffineParser):
    """Likewise, for affine expressions."""

    parse_expression = AffineParser._parse_affine_expr
    parse_primary = AffineParser._parse_primary
    combine = AffineParser._create_binop_expr

    def _parse_primary(self, parse_optional_bare_id: Callable[[], AffineExpr | None]) -> AffineExpr:
        return self.parse_primary(parse_optional_bare_id)

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        return self.combine(lhs, rhs, binop)
