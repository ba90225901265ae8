"""Chooses the form in which a definition is printed: the author's, unless only NumPy could read it."""

from __future__ import annotations

from dataclasses import replace

from symderiv.model.expr import ONE, ArrayCall, Entry, Expr, MatMul, NewAxis, Over, OwnCall, Slice, Transpose
from symderiv.model.functions import LAYOUTS
from symderiv.model.lowering import Lowering, Positions
from symderiv.model.structure import Definition
from symderiv.notation.context import Context
from symderiv.notation.matrices import is_linear_algebra

_REDUCTIONS = ("sum", "mean", "max", "min")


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
        return super().entry(expr, at)


def is_entrywise(expr: Expr) -> bool:
    """Whether each entry of `expr` depends only on that entry of the arrays in it."""
    mixing = ArrayCall | MatMul | Transpose | Entry | Over | Slice | NewAxis
    return not any(isinstance(part, mixing) for part in expr.walk())
