"""Pieces of textual syntax that several ops share."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from cucatch.frontends.ptx.syntax import Position


def _print_operands(printer: Printer, values: Sequence[SSAValue]) -> None:
    if values:
        with printer.in_parens():
            printer.print_list(values, printer.print_ssa_value)
            printer.print_string(" : ")
            printer.print_list(values, lambda value: printer.print_attribute(value.type))


def _parse_operands(parser: Parser) -> list[SSAValue]:
    if not parser.parse_optional_punctuation("("):
        return []
    start = parser.pos
    names = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    parser.parse_punctuation(")")
    return list(parser.resolve_operands(names, types, start))


def print_values(printer: Printer, op: Operation) -> None:
    """` (%a, %b : i64, i32) -> i32`, leaving out what is empty."""
    printer.print_string(" " * bool(op.operands))
    _print_operands(printer, op.operands)
    if op.results:
        printer.print_string(" -> ")
        printer.print_list(op.result_types, printer.print_attribute)


def parse_values(parser: Parser) -> tuple[list[SSAValue], list[Attribute]]:
    operands = _parse_operands(parser)
    if not parser.parse_optional_punctuation("->"):
        return operands, []
    return operands, [*parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)]


def print_position(printer: Printer, position: Position | None) -> None:
    """` at 2:80:3 in 1:12:5`: file, line and column, then where that was inlined."""
    word = "at"
    while position is not None:
        printer.print_string(f" {word} {position.file}:{position.line}:{position.column}")
        word, position = "in", position.inlined_at


def parse_position(parser: Parser) -> Position | None:
    frames: list[tuple[int, int, int]] = []
    while parser.parse_optional_keyword("in" if frames else "at"):
        file = parser.parse_integer()
        parser.parse_punctuation(":")
        line = parser.parse_integer()
        parser.parse_punctuation(":")
        frames.append((file, line, parser.parse_integer()))
    position = None
    for frame in reversed(frames):
        position = Position(*frame, position)
    return position


def print_branch(
    printer: Printer, selector: SSAValue | None, edges: Sequence[tuple[Block, list[SSAValue]]]
) -> None:
    """` (%p : i1) ^bb1(%a : i32), ^bb2`"""
    if selector is not None:
        printer.print_string(" ")
        _print_operands(printer, [selector])
    for index, (target, values) in enumerate(edges):
        printer.print_string(", " if index else " ")
        printer.print_block_name(target)
        _print_operands(printer, values)


def parse_branch(parser: Parser) -> tuple[list[SSAValue], list[Block]]:
    operands, targets = _parse_operands(parser), list[Block]()
    while not targets or parser.parse_optional_punctuation(","):
        targets.append(parser.parse_successor())
        operands += _parse_operands(parser)
    return operands, targets
