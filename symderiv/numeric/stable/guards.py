"""Keeps 0 times infinity out of a model and its derivatives, where the limit is 0."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from symderiv.model.expr import (
    ONE,
    ZERO,
    Add,
    Call,
    Compare,
    Div,
    Expr,
    Logic,
    Mul,
    Neg,
    Num,
    Over,
    Pow,
    Ref,
    Where,
    add,
    div,
    mul,
    num,
)
from symderiv.model.indices import replace_refs
from symderiv.model.structure import Definition, Model
from symderiv.numeric.products import Product, can_fail, number_in

MAX_INLINED = 60
"""The nodes in a definition that is written out where it is used."""

Table = Mapping[str, Definition]


def _rewritten(model: Model, variables: frozenset[str], rewrite: Callable[[Expr, Table], Expr]) -> Model:
    """`rewrite` applied to each node from the leaves up. It gets the definitions that it may open."""
    done: dict[str, Definition] = {}

    def visit(expr: Expr) -> Expr:
        return rewrite(expr.map(visit), done)

    definitions = []
    for definition in model.definitions:
        definitions.append(replace(definition, body=visit(definition.body)))
        if definition.name not in variables:
            done[definition.name] = definitions[-1]
    return replace(model, definitions=tuple(definitions))


def _opened(expr: Expr, table: Table) -> Expr:
    return table[expr.name].at(expr.subs) if isinstance(expr, Ref) and expr.name in table else expr


def smooth_roots(model: Model, variables: frozenset[str]) -> Model:
    """Gives a norm the slope 0 at 0, and takes the root and the kink out of its square."""

    def is_squares(expr: Expr, table: Table, depth: int = 0) -> bool:
        match _opened(expr, table) if depth < 4 else expr:
            case Pow(_, exponent):
                return number_in(exponent) == 2
            case Mul((left, right)) if left == right:
                return True
            case Over("sum" | "mean", _, inner) | Div(inner, _) | Where(_, inner, Num(0)):
                return is_squares(inner, table, depth + 1)
            case Add(terms):
                return all(is_squares(term, table, depth + 1) for term in terms)
        return False

    def rewrite(expr: Expr, table: Table) -> Expr:
        match expr:
            case Over("norm", indices, body):
                return Call("length", (Over("sum", indices, Pow(body, num(2))),))
            case Call("sqrt", (base,)) if is_squares(base, table):
                return Call("length", (base,))
            case Pow(base, exponent) if (power := number_in(exponent)) is not None:
                match _opened(base, table):
                    case _ if 2 * power == 1 and is_squares(base, table):
                        return Call("length", (base,))
                    case Call("length", (squares,)) if power % 2 == 0:
                        return squares if power == 2 else Pow(squares, Num(power / 2))
                    case Call("abs", (inner,)) if power % 2 == 0:
                        return Pow(inner, exponent)
        return expr

    return _rewritten(model, variables, rewrite)


def guarded(model: Model, variables: frozenset[str]) -> Model:
    """Makes `0 * log(0)` zero, and moves what may be undefined into the branch that uses it."""
    branched = _rewritten(model, variables, _Branches().rewrite)
    return _rewritten(branched, variables, _Logarithms(variables).rewrite)


class _Branches:
    """A slope that is undefined where a branch is not taken must be found inside that branch."""

    def __init__(self) -> None:
        self._inlined: dict[str, Definition] = {}
        self._seen = 0

    def rewrite(self, expr: Expr, table: Table) -> Expr:
        for definition in list(table.values())[self._seen :] if len(table) > self._seen else ():
            body = self._written_out(definition.body)
            if body.size <= MAX_INLINED and (can_fail(body) or _is_curved(body)):
                self._inlined[definition.name] = replace(definition, body=body)
        self._seen = len(table)
        if isinstance(expr, Where):
            return Where(expr.test, self._written_out(expr.then), self._written_out(expr.otherwise))
        return expr

    def _written_out(self, expr: Expr) -> Expr:
        names = [name for name in expr.names if name in self._inlined]
        return replace_refs(expr, lambda ref: self._inlined[ref.name].at(ref.subs), names)


def _is_curved(body: Expr) -> bool:
    """Whether it is element-wise with a slope that reads its argument, which may be a missing value."""
    parts = list(body.walk())
    return not any(isinstance(p, Over) for p in parts) and any(isinstance(p, Pow | Call) for p in parts)


class _Logarithms:
    def __init__(self, variables: frozenset[str]) -> None:
        self._variables = variables

    def rewrite(self, expr: Expr, table: Table) -> Expr:
        if not isinstance(expr, Mul):
            return expr
        product = Product().times(expr)
        for n, factor in enumerate(product.top):
            others = [other for other in product.without(n).top if other.names or other.free]
            if not others or not self._has_log(factor, table):
                continue
            weight, bases = mul(*others), set[Expr]()
            safe = self._safe(factor, weight, table, bases)
            if not bases:
                continue
            term = mul(weight, safe)
            if isinstance(weight, Ref) and weight.name in self._variables and weight in bases:
                term = Where(_is_zero(weight), Call("cusp", (weight, factor)), term)
            constants = [other for other in product.without(n).top if other not in others]
            return div(mul(Num(product.coefficient), *constants, term), mul(*product.bottom))
        return expr

    def _has_log(self, expr: Expr, table: Table, depth: int = 0) -> bool:
        """Whether `expr` is linear in a logarithm."""
        match expr:
            case Call("log", (argument,)):
                return bool(argument.names)
            case Ref(name) if name in table and depth < 3 and table[name].body.size <= MAX_INLINED:
                return self._has_log(table[name].body, table, depth + 1)
            case Div(top, _):
                return self._has_log(top, table, depth)
        is_linear = isinstance(expr, Add | Neg | Mul)
        return is_linear and any(self._has_log(child, table, depth) for child in expr.children)

    def _safe(self, expr: Expr, weight: Expr, table: Table, bases: set[Expr]) -> Expr:
        """`expr` with 1 in the place of each 0 under a logarithm, wherever `weight` is 0."""
        if not self._has_log(expr, table):
            return expr
        if isinstance(expr, Ref):
            return self._safe(_opened(expr, table), weight, table, bases)
        if not isinstance(expr, Call):
            return expr.map(lambda child: self._safe(child, weight, table, bases))

        def lifted(part: Expr) -> Expr:
            if isinstance(inner := _opened(part, table), Div) and not any(
                isinstance(p, Over) for p in inner.walk()
            ):
                part = inner
            if isinstance(part, Mul | Div):
                return part.map(lifted)
            fits = weight.free <= part.free or part.free <= weight.free
            if not part.names or not fits or _is_floored(part):
                return part
            bases.add(part)
            both = _is_zero(part) if part == weight else Logic("and", (_is_zero(weight), _is_zero(part)))
            return add(part, both)

        return Call("log", (lifted(expr.args[0]),))


def _is_zero(expr: Expr) -> Expr:
    return Compare("==", expr, ZERO)


def _is_floored(expr: Expr) -> bool:
    """Whether a small number, or a guard, has been added to keep `expr` from 0."""
    terms = expr.terms if isinstance(expr, Add) else ()
    return any(isinstance(term, Num) and 0 < term.value < ONE.value for term in terms)
