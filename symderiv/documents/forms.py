"""Chooses the form in which a formula is printed. None of this changes its value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from symderiv.calculus.matrix import array_form
from symderiv.calculus.steps import Working
from symderiv.model.expr import (
    ONE,
    ZERO,
    Add,
    ArrayCall,
    Delta,
    Derivative,
    Div,
    Entry,
    Expr,
    Index,
    MatMul,
    Mul,
    Neg,
    NewAxis,
    Over,
    OwnCall,
    Ref,
    Slice,
    Transpose,
    div,
    mul,
    neg,
)
from symderiv.model.functions import LAYOUTS
from symderiv.model.indices import dims
from symderiv.model.lowering import Lowering, Positions
from symderiv.model.structure import Definition
from symderiv.notation.context import Context
from symderiv.notation.matrices import is_linear_algebra

_REDUCTIONS = ("sum", "mean", "max", "min")


def in_use(working: Working, name: str) -> Definition:
    """The definition that the steps differentiate: the author's, unless a part of it was given a name."""
    definition, introduced = working.program.defined[name], {d.name: d for d in working.introduced}
    if name in introduced:
        return introduced[name]
    written = working.model.defined[name]
    if introduced.keys().isdisjoint(definition.body.names):
        return written
    array = array_form(definition.body, definition.indices) if written.shape and not written.indices else None
    return replace(definition, indices=(), body=array) if array else definition


def as_written(definition: Definition, context: Context) -> Definition:
    """The definition as the author wrote it, but with an index for whatever is summed."""
    body = with_indexed_sums(definition.body, context)
    if definition.indices or not reads_as_matrices(body, context) or any(map(_is_reduction, body.walk())):
        return by_entry(definition, context)
    return replace(definition, body=body)


def by_entry(definition: Definition, context: Context) -> Definition:
    """The definition of one entry. Unlike index form, it keeps the calls that the author wrote."""
    rest = context.letters.pick(definition.shape[len(definition.indices) :], definition.indices)
    indices = definition.indices + rest
    body = _Entries(context).entry(definition.body, rest)
    return replace(definition, indices=indices, body=context.letters.spell(body, indices))


def with_indexed_sums(expr: Expr, context: Context) -> Expr:
    """`expr`, with ∑ and an index in place of each sum of a whole array."""
    if (_is_reduction(expr) or isinstance(expr, Over)) and not context.rank(expr):
        return _Entries(context).entry(expr)
    if isinstance(expr, OwnCall):
        return replace(expr, args=tuple(with_indexed_sums(arg, context) for arg in expr.args))
    return expr.map(lambda child: with_indexed_sums(child, context))


def reads_as_matrices(expr: Expr, context: Context) -> bool:
    """Whether `expr` can be printed as it stands, and is no single row or column to be broadcast."""
    return is_linear_algebra(expr, context) and (
        context.rank(expr) < 2 or ONE not in (context.shape(expr) or ())
    )


def _is_reduction(expr: Expr) -> bool:
    return isinstance(expr, ArrayCall) and expr.name in _REDUCTIONS


class _Entries(Lowering):
    def __init__(self, context: Context) -> None:
        super().__init__(context.shapes)
        self.context = context

    def entry(self, expr: Expr, at: Positions = ()) -> Expr:
        if isinstance(expr, OwnCall) and is_entrywise(expr.value):
            return expr.map(lambda part: self.entry(part, at))
        is_call = isinstance(expr, ArrayCall) and expr.name not in (*_REDUCTIONS, *LAYOUTS)
        if (is_call or isinstance(expr, OwnCall)) and reads_as_matrices(expr, self.context):
            rank = self.context.rank(expr)
            return Entry(expr, at[len(at) - rank :]) if rank else expr
        entry = super().entry(expr, at)
        return signs_outside(entry) if isinstance(expr, MatMul) else entry


def is_entrywise(expr: Expr) -> bool:
    """Whether each entry of `expr` depends only on that entry of the arrays in it."""
    mixing = ArrayCall | MatMul | Transpose | Entry | Over | Slice | NewAxis
    return not any(isinstance(part, mixing) for part in expr.walk())


def polished(expr: Expr) -> Expr:
    return _positive_first(signs_outside(expr))


def whole(expr: Expr) -> Expr:
    """The variable or the derivative of which `expr` is an entry."""
    if isinstance(expr, Derivative):
        return Derivative(whole(expr.body), whole(expr.by))
    return Ref(expr.name) if isinstance(expr, Ref) else expr


def matrix_form(array: Expr | None, context: Context) -> Expr | None:
    """The engine's array form, if it can be printed as linear algebra."""
    return polished(array) if array and reads_as_matrices(array, context) else None


def form_name(arrays: Iterable[Expr], context: Context) -> str:
    return "matrix" if any(context.rank(part) > 1 for array in arrays for part in array.walk()) else "vector"


def without_unit_axes(expr: Expr) -> Expr:
    """The same value, with no sum or delta over an axis of length 1."""
    match expr:
        case Index(_, dim) if dim == ONE:
            return ZERO
        case Delta(left, right) if any(isinstance(side, Index) and side.dim == ONE for side in (left, right)):
            return ONE
        case Over("sum" | "mean", indices, body, _, None) if ONE in dims(indices):
            kept = tuple(index for index in indices if index.dim != ONE)
            return without_unit_axes(replace(expr, indices=kept) if kept else body)
        case Over(_, indices) if ONE in dims(indices):
            return expr
    return expr.map(without_unit_axes)


def signs_outside(expr: Expr) -> Expr:
    """The same value, with minus signs in front of products, quotients and sums over an index."""
    expr = expr.map(signs_outside)
    match expr:
        case Over("sum" | "mean", _, Neg(term)):
            return Neg(replace(expr, body=term))
        case Neg(inner):
            return neg(inner)
        case MatMul(Neg(left), right) | MatMul(left, Neg(right)):
            return neg(signs_outside(MatMul(left, right)))
        case ArrayCall("sum" | "mean", (Neg(inner),)):
            return Neg(replace(expr, args=(inner,)))
        case Entry(Neg(inner), subs):
            return Neg(Entry(inner, subs))
        case Mul(factors):
            return mul(*map(_sign_in_front, factors))
        case Div(top, bottom):
            return div(_sign_in_front(top), bottom)
    return expr


def _sign_in_front(expr: Expr) -> Expr:
    """−(a + b) for −a − b."""
    if isinstance(expr, Add) and all(isinstance(term, Neg) for term in expr.terms):
        return Neg(Add(tuple(map(neg, expr.terms))))
    return expr


def _positive_first(expr: Expr) -> Expr:
    """The same value, with each sum led by a positive term if it has one."""
    expr = expr.map(_positive_first)
    if isinstance(expr, Add):
        lead = next((n for n, term in enumerate(expr.terms) if not isinstance(term, Neg)), 0)
        return Add((expr.terms[lead], *expr.terms[:lead], *expr.terms[lead + 1 :]))
    return expr
