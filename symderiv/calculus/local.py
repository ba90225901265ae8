"""The direct derivative of one definition by one entry, with the steps that lead to it."""

from __future__ import annotations

from collections.abc import Iterable

from symderiv.calculus.cost import OPERATION, cost
from symderiv.calculus.deltas import collapsed, settled
from symderiv.calculus.rules import Differentiation, jacobian_entry, quotient_rule
from symderiv.calculus.simplifier import Simplifier
from symderiv.calculus.steps import Chain, Reason
from symderiv.calculus.trail import Trail, diagonal
from symderiv.model.expr import ZERO, Delta, Derivative, Div, Expr, Index, Logic, Over, Ref
from symderiv.model.indices import substitute

_SHOWN_WHOLE = 14 * OPERATION


def local_chains(simplifier: Simplifier, subject: Derivative, body: Expr, explain: bool) -> list[Chain]:
    """Chains of which the last gives `subject`, the derivative of a definition whose right side is `body`.

    With `explain`, any cases come first, and a softmax inside `body` is differentiated as a step by itself.
    """
    by = subject.by
    assert isinstance(by, Ref)
    trail = Trail(simplifier, subject)
    if explain and _is_quotient(body, by):
        assert isinstance(body, Div)
        return _quotient(simplifier, subject, body)
    is_call = isinstance(body, Over) and bool(body.at)
    rules = Differentiation.by(by, postpone=explain and not is_call)
    slope = simplifier.tidied(collapsed(rules.of(body)))
    trail.to("differentiate", slope, named(rules.rules, body, by))
    if any(isinstance(part, Derivative) for part in slope.walk()):
        trail.substitute(_with_jacobians, by_cases=True)
    else:
        trail.simplify()
    return [trail.chain]


def _is_quotient(body: Expr, by: Ref) -> bool:
    return isinstance(body, Div) and by.name in body.bottom.names and cost(body) <= _SHOWN_WHOLE


def _with_jacobians(expr: Expr) -> Expr:
    return jacobian_entry(expr) if isinstance(expr, Derivative) else expr.map(_with_jacobians)


def _quotient(simplifier: Simplifier, subject: Derivative, body: Div) -> list[Chain]:
    """The quotient rule written out: on and off the diagonal separately, if those differ."""
    assert isinstance(subject.by, Ref)
    rules = Differentiation.by(subject.by)
    slope = quotient_rule(body, lambda part: simplifier.tidied(collapsed(rules.of(part))))

    def chain(own: Expr, value: Expr, given: Expr | None = None) -> Chain:
        trail = Trail(simplifier, own, given)
        trail.to("differentiate", value, ("quotient rule",))
        trail.simplify()
        return trail.chain

    whole = chain(subject, slope)
    delta = diagonal(slope)
    if delta is None or slope == ZERO:
        return [whole]
    row, column = sorted(delta.children, key=lambda side: side in subject.by.free)
    assert isinstance(row, Index)
    on = chain(substitute(subject, {row: column}), settled(substitute(slope, {row: column})))
    off = chain(subject, settled(slope, delta), Logic("not", (Delta(row, column),)))
    both = Trail(simplifier, subject)
    uses = tuple(dict.fromkeys(assumption for step in whole.steps for assumption in step.uses))
    both.to("cases", whole.result, ("both cases in one formula",), uses)
    return [on, off, both.chain]


def named(rules: Iterable[str], body: Expr, by: Ref) -> Reason:
    """The rules that a differentiation used, as a reason."""
    laws = [rule for rule in rules if " " in rule]
    functions = [rule for rule in rules if " " not in rule]
    if functions:
        listed = ", ".join(functions[:-1]) + " and " * (len(functions) > 1) + functions[-1]
        laws.append(f"derivative{'s' * (len(functions) > 1)} of {listed}")
    if laws:
        return (", ".join(laws),)
    summed = [
        p for p in body.walk() if isinstance(p, Over) and by.name in p.names and p.name in ("sum", "mean")
    ]
    return (
        ("only one term of the sum has ", by)
        if summed and by.subs and _once(summed, by)
        else ("linear in ", by)
    )


def _once(sums: list[Over], by: Ref) -> bool:
    """Whether each index of the one sum among `sums` is a subscript of the one use of the variable."""
    uses = [part for part in sums[0].walk() if isinstance(part, Ref) and part.name == by.name]
    return len(sums) == len(uses) == 1 and set(sums[0].indices) <= set(uses[0].subs)
