"""The spelling of exact numbers."""

from __future__ import annotations

from decimal import Context, Decimal, Inexact
from fractions import Fraction

from symderiv.model.expr import Div, Expr, Neg, Num, num

_SMALL_DENOMINATOR = 64
_EXACT = Context(prec=40, traps=[Inexact])


def digits(number: Num) -> str | None:
    """A number that is not negative as a literal, or None where a fraction reads better."""
    value = number.value
    if value < 0:
        return None
    if number.text:
        return number.text.lower()
    if value.denominator == 1:
        return str(value)
    if value.denominator <= _SMALL_DENOMINATOR:
        return None
    try:
        return str(_EXACT.divide(Decimal(value.numerator), Decimal(value.denominator))).lower()
    except Inexact:
        return None


def in_parts(value: Fraction) -> Expr:
    """A number without a literal, by its sign or as a quotient."""
    return Neg(Num(-value)) if value < 0 else Div(num(value.numerator), num(value.denominator))
