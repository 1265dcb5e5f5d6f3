"""Dense constants as MLIR prints them, where xDSL would read other values."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, i1
from xdsl.parser import AttrParser

from cucatch.dialects.internals import (
    DenseElement,
    OpenParser,
    resume_from,
)

_HEX_STRING = re.compile(r'<\s*"0x((?:[0-9A-Fa-f]{2})+)"\s*>')


class _Element(DenseElement):
    def to_type(self, parser: AttrParser, type: Any) -> Any:
        """MLIR prints a float as its bits if no short decimal is exact, as with infinity."""
        if not (isinstance(type, AnyFloat) and isinstance(self.value, int)):
            return super().to_type(parser, type)
        if not self.span.text.lower().startswith("0x"):
            return float(self.value)
        if self.value >> 8 * type.compile_time_size:
            parser.raise_error(f"{self.span.text} has too many bits for {type}", self.span)
        return type.unpack(self.value.to_bytes(type.compile_time_size, "little"), 1)[0]


class DenseParser(OpenParser):
    def parse_dense_element(self) -> DenseElement:
        found = super().parse_dense_element()
        return _Element(found.is_negative, found.value, found.span)

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """MLIR prints a long list as its bytes, and packs i1 eight to a byte."""
        start = self.pos
        if packed := _HEX_STRING.match(self.lexer.input.content, start):
            resume_from(self, packed.end())
            shaped = type
            if shaped is None:
                self.parse_punctuation(":")
                shaped = self.parse_dense_type()
            data, count = bytes.fromhex(packed[1]), math.prod(shaped.get_shape())
            if shaped.element_type == i1 and len(data) == -(-count // 8):
                bits = np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little")
                return DenseIntOrFPElementsAttr.from_list(shaped, bits.tolist())
            resume_from(self, start)
        return super().parse_dense_int_or_fp_elements_attr(type)
