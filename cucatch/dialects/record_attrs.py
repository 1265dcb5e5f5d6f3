"""Attributes that hold one named tuple, written `<name = "x", size = 4>`.

Passes read these fields for every instruction, so they are plain Python values and not
nested attributes. Fields that have their default are left out of the text.
"""

from __future__ import annotations

from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, ClassVar, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

from xdsl.ir import Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer

RecordT = TypeVar("RecordT", bound=tuple[Any, ...])


class RecordAttr(Data[RecordT], Generic[RecordT]):
    record: ClassVar[type]

    def __init__(self, data: RecordT) -> None:
        """Parsing checks each field's type, and there is nothing else to verify."""
        object.__setattr__(self, "data", data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> RecordT:
        value: RecordT = parse_value(parser, cls.record)
        return value

    def print_parameter(self, printer: Printer) -> None:
        print_value(printer, self.data)


def print_value(printer: Printer, value: Any) -> None:
    if value is None:
        printer.print_string("none")
    elif isinstance(value, bool):
        printer.print_string("true" if value else "false")
    elif isinstance(value, str):
        printer.print_bytes_literal(str(value).encode("utf-8", "surrogateescape"))
    elif isinstance(value, int):
        printer.print_string(str(int(value)))
    elif hasattr(value, "_fields"):
        defaults = value._field_defaults
        shown = [(k, v) for k, v in value._asdict().items() if defaults.get(k, ...) != v]
        with printer.in_angle_brackets():
            for index, (key, item) in enumerate(shown):
                printer.print_string(f"{', ' if index else ''}{key} = ")
                print_value(printer, item)
    else:
        with printer.in_square_brackets():
            printer.print_list(value, lambda item: print_value(printer, item))


def parse_value(parser: AttrParser, hint: Any) -> Any:
    origin, options = get_origin(hint), get_args(hint)
    if origin in (UnionType, Union):
        if parser.parse_optional_keyword("none"):
            return None
        return parse_value(parser, next(o for o in options if o is not NoneType))
    if origin is tuple:
        items = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parse_value(parser, options[0])
        )
        return tuple(items)
    if hint is bool:
        return parser.parse_boolean()
    if hint is int:
        return parser.parse_integer(allow_boolean=False)
    if issubclass(hint, str):
        text = parse_text(parser)
        if issubclass(hint, Enum) and text not in list(hint):
            parser.raise_error(f"expected one of: {', '.join(map(str, hint))}")
        return hint(text)
    return _parse_record(parser, hint)


def parse_text(parser: AttrParser) -> str:
    text = parser.parse_optional_str_literal()
    if text is None:  # xDSL takes a literal with escaped non-ASCII bytes for a bytes literal
        return parser.parse_bytes_literal().decode("utf-8", "surrogateescape")
    return text


@cache
def _field_types(record: type) -> dict[str, Any]:
    return get_type_hints(record)


def _parse_record(parser: AttrParser, record: Any) -> Any:
    types = _field_types(record)

    def field() -> tuple[str, Any]:
        key = parser.parse_identifier()
        if key not in types:
            parser.raise_error(f"unknown field '{key}'; expected one of: {', '.join(types)}")
        parser.parse_punctuation("=")
        return key, parse_value(parser, types[key])

    fields = dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, field))
    for key in types.keys() - fields.keys() - record._field_defaults.keys():
        parser.raise_error(f"missing field '{key}'")
    return record(**fields)
