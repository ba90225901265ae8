"""Numbers as typed, and arithmetic on them that would overflow or is undefined."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction

from symderiv.model.expr import Add, Div, Expr, Mul, Neg, Num, Pow

MAX_DIGITS = 60
MAX_EXPONENT = 1_000_000


class ConstantError(Exception):
    """A number that cannot be used. The reader adds the place."""


def read_number(text: str) -> Num:
    text = text.replace("_", "")
    if len(text) > MAX_DIGITS:
        raise ConstantError(f"this number is over the limit of {MAX_DIGITS} digits")
    mantissa, _, exponent = text.lower().partition("e")
    if abs(int(exponent or 0)) > 400 or math.isinf(float(text)) or (float(mantissa) and not float(text)):
        raise ConstantError(f"{text} is outside the range of floating-point numbers")
    return Num(Fraction(Decimal(text)), text)


class Constants:
    """Follows the size of the constant parts of an expression while it is built, from the leaves up."""

    def __init__(self) -> None:
        self._values: dict[Expr, float] = {}

    def value(self, expr: Expr) -> float | None:
        if isinstance(expr, Neg):
            inner = self.value(expr.arg)
            return None if inner is None else -inner
        return float(expr.value) if isinstance(expr, Num) else self._values.get(expr)

    def check(self, expr: Expr) -> None:
        if isinstance(expr, Div) and self.value(expr.bottom) == 0:
            raise ConstantError("division by zero")
        if isinstance(expr, Pow) and abs(self.value(expr.exponent) or 0) > MAX_EXPONENT:
            raise ConstantError(f"this exponent is over the limit of {MAX_EXPONENT:,}")
        if not isinstance(expr, Add | Mul | Div | Pow):
            return
        known = [value for child in expr.children if (value := self.value(child)) is not None]
        if len(known) < len(expr.children):
            return
        try:
            if isinstance(expr, Div | Pow):
                result = known[0] / known[1] if isinstance(expr, Div) else math.pow(*known)
            else:
                result = sum(known) if isinstance(expr, Add) else math.prod(known)
        except OverflowError:
            result = math.inf
        except ValueError:
            raise ConstantError("this power is not a real number") from None
        if math.isinf(result):
            raise ConstantError("this is outside the range of floating-point numbers")
        self._values[expr] = result
