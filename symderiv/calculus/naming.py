"""Gives names to the parts of a long definition that the chain rule should pass through one at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from symderiv.calculus.products import fraction_parts
from symderiv.model.expr import Add, Div, Expr, Index, Mul, Neg, Over, Ref, Where, div, mul, neg
from symderiv.model.functions import ARRAY_FUNCTIONS
from symderiv.model.indices import canonical, dims, subscripts
from symderiv.model.structure import Definition, Model

_LONG = 40
_LETTERS = "zusvraqhgm"


def with_named_parts(program: Model, wrt: tuple[str, ...]) -> Model:
    """`program` with a definition for each product of arrays inside a function, and the like."""
    return _Namer(program, wrt).run()


class _Namer:
    def __init__(self, program: Model, wrt: tuple[str, ...]) -> None:
        self.program = program
        self.varying = set(program.depending_on(wrt))
        self.definitions: list[Definition] = []
        self.named: dict[Expr, tuple[str, list[int]]] = {}
        letters = {letter for letters in program.letters.preferred.values() for letter in letters}
        letters |= {p.name for d in program.definitions for p in d.body.walk() if isinstance(p, Index)}
        self.taken = {name.lower() for name in program.taken | letters}
        self.names = self._names()

    def _names(self) -> Iterator[str]:
        unused = [letter for letter in _LETTERS if letter not in self.taken]
        yield from unused[:4]
        yield from (name for n in count(1) if (name := f"{(unused or ['z'])[0]}_{n}") not in self.taken)

    def run(self) -> Model:
        for definition in self.program.definitions:
            self.current = definition
            self.definitions.append(replace(definition, body=self._visit(definition.body, False)))
        return replace(self.program, definitions=tuple(self.definitions))

    def _visit(self, expr: Expr, in_sum: bool) -> Expr:
        if self.varying.isdisjoint(expr.names) or isinstance(expr, Ref):
            return expr
        if isinstance(expr, Where):
            # A branch that is not taken may be undefined, so only what cannot fail leaves it.
            return expr.map(lambda part: self._visit(part, in_sum) if _cannot_fail(part) else part)
        is_sum = isinstance(expr, Over) and expr.name in ("sum", "mean")
        whole = expr is self.current.body
        expr = expr.map(lambda child: self._visit(child, in_sum or is_sum))
        match expr:
            case Add() | Neg():
                return expr
            case Mul(factors):
                return Mul(
                    tuple(
                        self._argument(f) if f.size > _LONG or (in_sum and isinstance(f, Add)) else f
                        for f in factors
                    )
                )
            case Div(top, bottom):
                return Div(top, self._argument(bottom) if expr.free else bottom)
            case Over(name, _, body) if not is_sum:
                if not isinstance(body, Ref) and not self.varying.isdisjoint(body.names):
                    if body.free.issuperset(expr.indices):
                        expr = replace(expr, body=self._name(body, expr))
                is_loss = self.current.name == self.program.output and not self.current.shape
                is_layer = not ARRAY_FUNCTIONS[name].reduces and ARRAY_FUNCTIONS[name].axes != "matrix"
                plain = all(isinstance(p, Index) for p in expr.at) and expr.free.issuperset(expr.at)
                return self._name(expr) if is_layer and plain and not whole and not is_loss else expr
        return expr if is_sum else expr.map(self._argument)

    def _argument(self, expr: Expr) -> Expr:
        if self.varying.isdisjoint(expr.names) or not (expr.size > _LONG or _has_contraction(expr)):
            return expr
        negative, body = _signless(expr)
        return neg(self._name(body)) if negative else self._name(body)

    def _name(self, expr: Expr, call: Over | None = None) -> Expr:
        """A use of a name for `expr`, which may be the argument of the array function `call`."""
        indices, form = canonical(expr)
        if not expr.free <= subscripts(expr):
            return expr
        if form not in self.named:
            axes = self._axes(indices, call)
            name = next(self.names)
            name = name.capitalize() if len(axes) > 1 else name
            self.named[form] = name, [indices.index(axis) for axis in axes]
            self.varying.add(name)
            self.definitions.append(Definition(name, axes, expr, dims(axes), self.current.place))
        name, order = self.named[form]
        return Ref(name, tuple(indices[place] for place in order))

    def _axes(self, indices: tuple[Index, ...], call: Over | None) -> tuple[Index, ...]:
        """The indices in the order of the left side or the sum that has them all, or else as they appear."""
        stands_for = dict(zip(call.at, call.indices, strict=False)) if call else {}
        binders = [part.indices for part in self.current.body.walk() if isinstance(part, Over)]
        for listed in [self.current.indices, *binders]:
            order = [*(stands_for.get(index, index) for index in listed), *(call.indices if call else ())]
            if set(indices) <= set(order):
                return tuple(sorted(indices, key=order.index))
        return indices


def _signless(expr: Expr) -> tuple[bool, Expr]:
    """Whether `expr` has a minus sign, even under a sum as in `-U @ v`, and `expr` without it."""
    if isinstance(expr, Over) and expr.name == "sum":
        negative, body = _signless(expr.body)
        return negative, replace(expr, body=body)
    negative, top, bottom = fraction_parts(expr)
    return (True, div(mul(*top), mul(*bottom))) if negative else (False, expr)


def _has_contraction(expr: Expr) -> bool:
    """Whether a sum in `expr` runs along two different arrays, as a product of matrices does."""
    for part in expr.walk():
        if isinstance(part, Over) and part.name in ("sum", "mean"):
            along = {
                p.name for p in part.body.walk() if isinstance(p, Ref) and not p.free.isdisjoint(part.indices)
            }
            if len(along) > 1:
                return True
    return False


def _cannot_fail(expr: Expr) -> bool:
    """Whether all the sums in `expr` are of polynomials, and no other array function occurs."""
    sums = [part for part in expr.walk() if isinstance(part, Over)]
    allowed = (Over, Add, Neg, Mul, Ref, Index)
    inside = (p for part in sums for p in part.body.walk() if p.children)
    return (
        expr.size <= _LONG
        and all(s.name in ("sum", "mean") for s in sums)
        and all(isinstance(p, allowed) for p in inside)
    )
