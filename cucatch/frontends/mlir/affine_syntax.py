"""Affine expressions as MLIR prints them, which multiply and divide by symbols too."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.parser import UnresolvedOperand
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from cucatch.dialects.internals import (
    OpenAffineParser,
    consume_token,
    current_token,
)

_PRODUCTS = {
    "*": AffineBinaryOpKind.Mul,
    "mod": AffineBinaryOpKind.Mod,
    "floordiv": AffineBinaryOpKind.FloorDiv,
    "ceildiv": AffineBinaryOpKind.CeilDiv,
}


class SemiAffineParser(OpenAffineParser):
    def combine(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        """Folds nothing: xDSL's own operators refuse symbols."""
        if binop.text in _PRODUCTS:
            return AffineBinaryOpExpr(_PRODUCTS[binop.text], lhs, rhs)
        addend = _negated(rhs) if binop.text == "-" else rhs
        return AffineBinaryOpExpr(AffineBinaryOpKind.Add, lhs, addend)

    def parse_primary(self, parse_optional_bare_id: Callable[[], AffineExpr | None]) -> AffineExpr:
        if self.parse_optional_punctuation("-"):
            return _negated(self.parse_primary(parse_optional_bare_id))
        return super().parse_primary(parse_optional_bare_id)

    def parse_indices(self) -> tuple[AffineMap, list[UnresolvedOperand]]:
        """`[%i + 1, symbol(%n), %pair#1]`, as a map over each value in turn."""
        operands: list[UnresolvedOperand] = []
        results = self.parse_comma_separated_list(
            self.Delimiter.SQUARE, lambda: self._parse_over_values(operands)
        )
        return AffineMap(len(operands), 0, tuple(results)), operands

    def parse_bounds(self, extreme: str) -> tuple[AffineMap, list[UnresolvedOperand], list[int]]:
        """`(max(0, %i), 4)` likewise, and how many results each bound is the extreme of."""
        operands: list[UnresolvedOperand] = []

        def bound() -> list[AffineExpr]:
            if not self.parse_optional_keyword(extreme):
                return [self._parse_over_values(operands)]
            return self.parse_comma_separated_list(
                self.Delimiter.PAREN, lambda: self._parse_over_values(operands)
            )

        groups = self.parse_comma_separated_list(self.Delimiter.PAREN, bound)
        results = tuple(result for group in groups for result in group)
        return AffineMap(len(operands), 0, results), operands, list(map(len, groups))

    def _parse_over_values(self, operands: list[UnresolvedOperand]) -> AffineExpr:
        """Each value that is met becomes a new dimension, and joins `operands`."""

        def value() -> AffineExpr | None:
            self.parse_optional_keyword("symbol")  # what follows reads as a group
            if current_token(self).kind != MLIRTokenKind.PERCENT_IDENT:
                return None
            token = consume_token(self)
            is_part = current_token(self).text[1:].isdigit() and current_token(self).text[0] == "#"
            part = int(consume_token(self).text[1:]) if is_part else 0
            operands.append(UnresolvedOperand(token.span, part))
            return AffineExpr.dimension(len(operands) - 1)

        return self.parse_expression(value)


def _negated(expression: AffineExpr) -> AffineExpr:
    if isinstance(expression, AffineConstantExpr):
        return AffineConstantExpr(-expression.value)
    return AffineBinaryOpExpr(AffineBinaryOpKind.Mul, expression, AffineConstantExpr(-1))
