"""Keeps 0 times infinity out of a model and its derivatives, where the limit is 0."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice

from symderiv.model.expr import (
    ONE,
    ZERO,
    Add,
    Call,
    Compare,
    Const,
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
from symderiv.model.functions import FUNCTIONS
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
    has_masks = any(Const("inf") in d.body.walk() for d in model.definitions)
    for rewrite in (
        _complement_first,
        _Branches().rewrite,
        _Logarithms(variables, has_masks).rewrite,
        _saturated_power,
    ):
        model = _rewritten(model, variables, rewrite)
    return model


def _complement_first(expr: Expr, table: Table) -> Expr:
    """Keeps the simplifier from turning `1 - p + eps` into `(1 + eps) - p`, which loses `eps`."""
    match expr:
        case Add((Num() as one, Neg() as part, *rest)) if rest:
            complement: Expr = Add((one, part))
        case Add((first, *rest)) if isinstance(opened := _opened(first, table), Add):
            is_complement = [type(term) for term in opened.terms] == [Num, Neg]
            complement = first if is_complement else ZERO
        case _:
            return expr
    if complement == ZERO or any(term.free for term in rest):
        return expr
    return Add((Call("whole", (complement,)), *rest))


class _Branches:
    """A slope that is undefined where a branch is not taken must be found inside that branch."""

    def __init__(self) -> None:
        self._inlined: dict[str, Definition] = {}
        self._seen = 0

    def rewrite(self, expr: Expr, table: Table) -> Expr:
        if not isinstance(expr, Where):
            return expr
        for definition in islice(table.values(), self._seen, None):
            body = self._written_out(definition.body)
            # A curved function's slope reads its argument, which may be a missing value.
            outer = _outside_sums(body)
            is_curved = any(isinstance(part, Pow | Call) and part.names for part in outer.walk())
            if body.size <= MAX_INLINED and (can_fail(outer) or (is_curved and outer == body)):
                self._inlined[definition.name] = replace(definition, body=body)
        self._seen = len(table)
        return Where(expr.test, self._written_out(expr.then), self._written_out(expr.otherwise))

    def _written_out(self, expr: Expr) -> Expr:
        return expr if isinstance(expr, Over) else _opened(expr.map(self._written_out), self._inlined)


def _outside_sums(expr: Expr) -> Expr:
    return Ref("#sum") if isinstance(expr, Over) else expr.map(_outside_sums)


def _saturated_power(expr: Expr, table: Table) -> Expr:
    """A power such as `abs(y - p) ** gamma` is flat where a probability has rounded to 0 or 1."""

    def saturates(part: Expr, depth: int) -> bool:
        match part:
            case Call("sigmoid" | "softplus") | Over("softmax" | "log_softmax"):
                return True
            case Ref(name):
                return name in table and depth < 4 and saturates(table[name].body, depth + 1)
        return not isinstance(part, Over) and any(saturates(child, depth) for child in part.children)

    if not isinstance(expr, Pow) or ((power := number_in(expr.exponent)) is not None and not 0 < power < 2):
        return expr
    if power == 1 or not saturates(expr.base, 0):
        return expr
    is_steep = [
        Compare(">", expr.exponent, ZERO),
        Compare("<", expr.exponent, num(2)),
        Compare("!=", expr.exponent, ONE),
    ]
    return Where(Logic("and", (*is_steep * (power is None), _is_zero(expr.base))), ZERO, expr)


def powers_at_zero(model: Model) -> Model:
    """For a model that is already differentiated: the slopes of `x ** k`, where x is 0, take their limits."""

    def rewrite(expr: Expr, table: Table) -> Expr:
        if not isinstance(expr, Mul):
            return expr
        factors = list(expr.factors)
        for n, factor in enumerate(expr.factors):
            for part in Product().times(_opened(factor, table)).top:
                if (
                    isinstance(power := _opened(part, table), Pow)
                    and power.exponent.names | power.exponent.free
                ):
                    factors = _beside_power(factors, n, power)
        return Mul(tuple(factors))

    return _rewritten(model, frozenset(), rewrite)


def _beside_power(factors: list[Expr], n: int, power: Pow) -> list[Expr]:
    """`x ** k * log(x)` is 0 for k > 0, and `k * x ** (k - 1)` is 0 for k = 0."""
    base, exponent = power.base, power.exponent

    def lifted(test: Expr) -> Expr:
        return add(base, Logic("and", (_is_zero(base), test)))

    def without_log(expr: Expr) -> Expr:
        if expr == Call("log", (base,)):
            return Call("log", (lifted(Compare(">", exponent, ZERO)),))
        return expr.map(without_log) if isinstance(expr, Add | Neg | Mul | Pow) else expr

    others = [factor for k, factor in enumerate(factors) if k != n and (factor.names or factor.free)]
    orders = [factor for factor in others if factor.names <= exponent.names and factor.free <= exponent.free]
    own = Pow(lifted(_is_zero(mul(*orders))), exponent) if orders and factors[n] == power else factors[n]
    return [own if k == n else without_log(factor) for k, factor in enumerate(factors)]


class _Logarithms:
    def __init__(self, variables: frozenset[str], has_masks: bool) -> None:
        """With `has_masks`, the model may set a logit to minus infinity, whose log_softmax is log(0)."""
        self._has_masks = has_masks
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
            case Over("log_softmax"):
                return self._has_masks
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
        if isinstance(expr, Over):
            bases.add(expr)
            return Where(Logic("and", (_is_zero(weight), Compare("==", expr, Neg(Const("inf"))))), ZERO, expr)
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
    """Whether a number keeps `expr` from 0: a small one, or any beside terms that are never negative."""
    terms = expr.terms if isinstance(expr, Add) else ()
    floor = sum(term.value for term in terms if isinstance(term, Num))
    return 0 < floor < 1 or (floor > 0 and all(isinstance(term, Num) or _is_positive(term) for term in terms))


def _is_positive(expr: Expr) -> bool:
    if isinstance(expr, Mul | Div):
        return all(isinstance(child, Num) or _is_positive(child) for child in expr.children)
    is_square = isinstance(expr, Pow) and number_in(expr.exponent) == 2
    return is_square or (isinstance(expr, Call) and FUNCTIONS[expr.name].positive)
