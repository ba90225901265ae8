"""From an expression to boxes: the one place that decides what a formula looks like."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from symderiv.model.expr import (
    ONE,
    Add,
    ArrayCall,
    Call,
    Compare,
    Const,
    Delta,
    Derivative,
    Div,
    Entry,
    Expr,
    Index,
    Logic,
    MatMul,
    Mul,
    Neg,
    NewAxis,
    Num,
    Over,
    OwnCall,
    Pow,
    Ref,
    Size,
    Slice,
    Transpose,
    Unspecified,
    Where,
)
from symderiv.model.structure import Model
from symderiv.notation import applications, conditions, derivatives
from symderiv.notation import precedence as slots
from symderiv.notation.boxes import (
    COMMA,
    MINUS,
    Box,
    Fence,
    Glyph,
    Role,
    Script,
    items_of,
    joined,
    number,
    operator,
    row,
    sign,
)
from symderiv.notation.context import Context, context_for
from symderiv.notation.matrices import Operand, operands, stretched, with_diagonal
from symderiv.notation.names import symbol
from symderiv.notation.numbers import digits, in_parts
from symderiv.notation.pieces import DOT, TRANSPOSED, Piece, product, quotient, raised, subscripted
from symderiv.notation.precedence import Level

_ODOT = operator("⊙")
_LONG_NUMERATOR = 12
"""Nodes above which a constant denominator reads better as a factor in front."""


def typeset(expr: Expr, context: Context | Model | None = None, linear: bool = False) -> Box:
    """`linear` keeps fractions on one line. A condition by itself is a statement, not as 0 or 1."""
    known = context_for(expr, context)
    setter, expr = Typesetter(known, linear), known.letters.spell(expr)
    return (conditions.statement(setter, expr) if isinstance(expr, Compare | Logic) else setter(expr)).box


@dataclass(frozen=True)
class Typesetter:
    context: Context
    linear: bool = False
    arithmetic: bool = False
    """For numbers filled into a formula: every factor stays as it is, with a dot before it."""

    @cached_property
    def small(self) -> Typesetter:
        """The typesetter for scripts."""
        return self if self.linear else replace(self, linear=True)

    def __call__(self, expr: Expr) -> Piece:
        match expr:
            case Ref(name) if name in self.context.derivatives:
                return self(derivatives.named(expr, self.context))
            case Const(name):
                hidden = symbol(name) in self.context.printed
                return Piece(
                    sign("∞") if name == "inf" else Glyph(name, Role.WORD) if hidden else symbol(name)
                )
            case Size(name) | Index(name) | Ref(name, ()):
                return Piece(self.name(name))
            case Num():
                return self._number(expr)
            case Add(terms):
                return self._sum([self.operand(term, expr) for term in terms])
            case Neg(arg):
                return _negated(self(arg))
            case Mul():
                return self._product(expr)
            case Div():
                return self._quotient(expr)
            case Pow():
                return self._power(expr)
            case Compare() | Delta() | Logic():
                return conditions.indicator(self, expr)
            case Where():
                return conditions.cases(self, expr)
            case Derivative():
                return derivatives.derivative(self, expr)
            case Over():
                return applications.over(self, expr)
            case Call() | OwnCall() | Unspecified():
                return applications.call(self, expr)
        return self._array(expr)

    def name(self, name: str) -> Box:
        return self.context.symbols.get(name) or symbol(name)

    def positions(self, subs: tuple[Expr, ...]) -> Box:
        """Subscripts, with commas unless each is one character."""
        boxes = [self.position(sub) for sub in subs]
        single = all(isinstance(b, Glyph) and len(b.text) == 1 and b.role != Role.SIGN for b in boxes)
        return row(*boxes) if single else joined(boxes, COMMA)

    def position(self, sub: Expr) -> Box:
        if isinstance(sub, Num):
            return number(sub.value + (not self.context.counts_from_zero))
        if isinstance(sub, Slice | NewAxis):
            return sign(":") if isinstance(sub, Slice) else Glyph("new", Role.WORD)
        return self.small(sub).box

    def operand(self, part: Expr, whole: Expr) -> Piece:
        """`part` of the element-wise operation `whole`."""
        if isinstance(part, Neg) and stretched(part.arg, whole, self.context):
            return _negated(self.operand(part.arg, whole))
        repeated = stretched(part, whole, self.context)
        return self._matrix_product(repeated) if repeated else self(part)

    def _number(self, expr: Num) -> Piece:
        literal = digits(expr)
        if literal is None:
            return self(in_parts(expr.value))
        mantissa, _, exponent = literal.partition("e")
        written = number(("0" if mantissa.startswith(".") else "") + mantissa.removesuffix("."))
        if not exponent:
            return Piece(written)
        power = Script(number(10), None, row(*[MINUS][: int(exponent) < 0], number(abs(int(exponent)))))
        if float(mantissa) == 1:
            return Piece(power, Level.FRACTION)
        return Piece(row(written, operator("×"), power), Level.PRODUCT)

    def _sum(self, terms: list[Piece]) -> Piece:
        boxes = [terms[0].put(slots.TERM)]
        for term in terms[1:]:
            first, *rest = items_of(term.put(slots.TERM))
            boxes += [operator("−"), *rest] if first == MINUS else [operator("+"), first, *rest]
        return Piece(row(*boxes), Level.SUM)

    def _product(self, expr: Mul) -> Piece:
        if self.arithmetic:
            return Piece(
                joined((self(factor).put(slots.FACTOR) for factor in _flat(expr)), DOT), Level.PRODUCT
            )
        factors = [f for f in _flat(expr) if f != ONE] or [ONE]
        first = (
            in_parts(factors[0].value) if isinstance(factors[0], Num) and factors[0].value < 0 else factors[0]
        )
        if len(factors) == 1:
            return self(first)
        factors.sort(key=lambda factor: isinstance(factor, Where))  # cases have no closing bracket
        if isinstance(first, Neg) and not isinstance(first.arg, Neg):
            return self(Neg(Mul((first.arg, *factors[1:]))))
        if scaled := with_diagonal(Mul(tuple(factors)), self.context):
            return self(scaled)
        # Scalars multiply the array that follows them, and ⊙ stands between arrays.
        groups: list[list[Piece]] = [[]]
        arrays = [factor for factor in factors if self.context.rank(factor)]
        seen = 0
        for factor in factors:
            piece, is_array = self.operand(factor, expr), factor in arrays
            inner_product = not is_array and isinstance(factor, MatMul)
            if inner_product or (is_array and len(arrays) > 1):
                piece = piece.within(slots.DENOMINATOR)
            groups[-1].append(piece)
            seen += is_array
            if is_array and seen < len(arrays):
                groups.append([])
        if len(groups) == 1:
            return product(groups[0])
        return Piece(joined((product(group).put(slots.FACTOR) for group in groups), _ODOT), Level.ELEMENTWISE)

    def _quotient(self, expr: Div) -> Piece:
        if isinstance(expr.top, Neg):
            return self(Neg(Div(expr.top.arg, expr.bottom)))
        if scaled := with_diagonal(expr, self.context):
            return self(scaled)
        factors = _flat(expr.top)
        beside = [factor for factor in factors if self._stands_beside(factor, expr)]
        if beside and not any(map(_is_large, expr.bottom.walk())):
            above = tuple(factor for factor in factors if factor not in beside)
            return self(Mul((Div(Mul(above) if above else ONE, expr.bottom), *beside)))
        return quotient(self.operand(expr.top, expr), self.operand(expr.bottom, expr), self.linear)

    def _stands_beside(self, factor: Expr, fraction: Div) -> bool:
        """Whether a factor of the numerator reads better after the fraction than above the line."""
        if isinstance(factor, Num):
            return False
        is_constant = not fraction.bottom.names
        if self.linear:
            return any(isinstance(part, Over) and _is_large(part) for part in factor.walk()) or isinstance(
                factor, Derivative
            )
        if any(map(_is_large, factor.walk())) or isinstance(factor, Div):
            return True
        if self.context.rank(fraction.bottom):
            return any(isinstance(part, MatMul) for part in factor.walk())
        return is_constant and (fraction.top.size > _LONG_NUMERATOR or self.context.rank(fraction.top) > 0)

    def _power(self, expr: Pow) -> Piece:
        if short := applications.power_of_call(self, expr):
            return short
        exponent = self.small(expr.exponent).put(slots.EXPONENT)
        entrywise = self.context.rank(expr) > 1
        if entrywise:  # or it would be a power of the matrix
            exponent = row(sign("⊙"), self.small(expr.exponent).put(slots.DENOMINATOR))
        return raised(self(expr.base), exponent)

    def _array(self, expr: Expr) -> Piece:
        found = operands(expr, self.context)
        if found != [Operand(expr)]:
            return self._matrix_product(found)
        match expr:
            case Ref(name, subs):
                base, positions = self.name(name), self.positions(self._told_apart(name, subs))
                entry = subscripted(Piece(base), positions)
                # w[0] would look like a variable called w_1.
                return (
                    Piece(Script(Fence("[", base, "]"), positions))
                    if entry.box in self.context.printed
                    else entry
                )
            case Entry(ArrayCall("log_softmax") as call, subs):
                return self(Call("log", (Entry(replace(call, name="softmax"), subs),)))
            case Entry(array, subs):
                return subscripted(self(array), self.positions(subs))
            case Slice() | NewAxis():
                return Piece(self.position(expr))
        assert isinstance(expr, ArrayCall) and not isinstance(expr, Transpose), expr
        return applications.array_call(self, expr)

    def _told_apart(self, name: str, subs: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """The subscripts without those on axes of length 1, so that a column's entries are μₙ."""
        shape = self.context.shapes.get(name, ())
        if len(shape) != len(subs) or any(isinstance(sub, Slice | NewAxis) for sub in subs):
            return subs
        return tuple(sub for sub, length in zip(subs, shape, strict=True) if length != ONE) or subs

    def _matrix_product(self, factors: list[Operand]) -> Piece:
        for n, factor in enumerate(factors):
            if isinstance(factor.array, Neg):
                inner = (
                    [replace(factor, array=factor.array.arg)]
                    if factor.transposed
                    else operands(factor.array.arg, self.context)
                )
                return _negated(self._matrix_product([*factors[:n], *inner, *factors[n + 1 :]]))
        pieces = []
        for factor in factors:
            piece = self(factor.array)
            if factor.ones:
                piece = Piece(Script(Glyph("1", Role.BOLD), piece.box))
            elif len(factors) > 1 and piece.level in (Level.OPEN, Level.PRODUCT):
                piece = piece.within(slots.DENOMINATOR)
            pieces.append(raised(piece, TRANSPOSED) if factor.transposed else piece)
        return product(pieces)


def _negated(piece: Piece) -> Piece:
    return Piece(row(MINUS, piece.put(slots.NEGATED)), Level.SIGNED)


def _flat(expr: Expr) -> list[Expr]:
    return [part for factor in expr.factors for part in _flat(factor)] if isinstance(expr, Mul) else [expr]


def _is_large(expr: Expr) -> bool:
    """Whether the node has a sign or a shape that would be cramped inside a fraction."""
    return isinstance(expr, Derivative | Where) or (
        isinstance(expr, Over) and expr.name in ("sum", "mean", "prod")
    )
