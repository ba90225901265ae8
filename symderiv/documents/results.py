"""The boxed results, in index form and in matrix form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from symderiv.calculus.steps import Working
from symderiv.documents.forms import form_name, matrix_form, shortest_form, whole
from symderiv.documents.opening import all_stated
from symderiv.documents.outline import Block, Formulas, Section, inline, paragraph
from symderiv.documents.polish import polished
from symderiv.documents.scribe import Scribe
from symderiv.model.expr import Derivative, Expr

Equation = tuple[Expr, Expr]

_MAX_RECALLED = 8


def result_section(working: Working, scribe: Scribe, brief: bool) -> Section:
    results = working.results
    uses = list(dict.fromkeys(assumption for result in results for assumption in result.uses))
    given = inline("Given ", all_stated(uses, scribe), ",") if uses else ("We have found that",)
    blocks: list[Block] = [paragraph(given)]
    indexed: list[Equation] = [(result.left, polished(result.index_form)) for result in results]
    blocks.append(_formulas("boxed", indexed, scribe))
    recalled = [] if brief else _cited(indexed, working, scribe, as_matrices=False)
    blocks += _recalled(recalled, scribe)
    forms = [matrix_form(result.matrix_form, scribe.context) for result in results]
    if arrays := [form for form, result in zip(forms, results, strict=True) if form and result.left.free]:
        # A result that has no matrix form stands in this box too, as it was.
        matrices = [
            (result.matrix_left, form) if form else equation
            for form, result, equation in zip(forms, results, indexed, strict=True)
        ]
        blocks += [
            paragraph(f"In {form_name(arrays, scribe.context)} form,"),
            _formulas("boxed", matrices, scribe),
        ]
        cited = [] if brief else _cited(matrices, working, scribe, as_matrices=True)
        blocks += _recalled(cited if cited != recalled else [], scribe)
    if entries := [(left, polished(right)) for result in results for left, right in result.entries]:
        blocks += [paragraph("Entry by entry,"), _formulas("equations", entries, scribe)]
    return Section("result", ("Result",), tuple(blocks))


def _formulas(kind: str, equations: Sequence[Equation], scribe: Scribe) -> Formulas:
    return Formulas(kind, tuple(scribe.line(left, right) for left, right in equations))


def _recalled(equations: Sequence[Equation], scribe: Scribe) -> Iterator[Block]:
    if len(equations) > _MAX_RECALLED:
        yield paragraph("with the derivatives on the right as found above.")
    elif equations:
        yield paragraph("where")
        yield _formulas("equations", equations, scribe)


def _cited(
    equations: Sequence[Equation], working: Working, scribe: Scribe, as_matrices: bool
) -> list[Equation]:
    """The earlier derivatives that `equations` cite, however indirectly, in the order of computing them."""

    def citations(expr: Expr) -> set[Expr]:
        return {whole(part) for part in expr.walk() if isinstance(part, Derivative)}

    answers = {result.matrix_left for result in working.results}
    wanted = set[Expr]().union(*(citations(right) for _, right in equations))
    found: list[Equation] = []
    for stage in reversed(working.stages):
        subject = stage.chain.subject
        if whole(subject) in wanted and whole(subject) not in answers:
            indexed = subject, polished(stage.chain.result)
            found.append(shortest_form(stage, scribe.context) if as_matrices else indexed)
            wanted |= citations(found[-1][1])
    return found[::-1]
