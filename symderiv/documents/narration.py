"""The steps of a derivation with the words between them: lemmas, stages and results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from symderiv.calculus.steps import Chain, Lemma, Stage, Working
from symderiv.documents.forms import reads_as_matrices
from symderiv.documents.opening import stated
from symderiv.documents.outline import (
    Block,
    Formulas,
    Inline,
    Line,
    Paragraph,
    Section,
    inline,
    listed,
    paragraph,
)
from symderiv.documents.scribe import ELEMENT_OF, Scribe, positive_first, signs_outside
from symderiv.model.expr import Derivative, Expr, Ref
from symderiv.notation.boxes import row

_ROWS_IN_A_BOX = 8
"""A box cannot run on to the next page."""


def polished(expr: Expr) -> Expr:
    return positive_first(signs_outside(expr))


def whole(expr: Expr) -> Expr:
    """The variable or the derivative of which `expr` is an entry."""
    if isinstance(expr, Derivative):
        return Derivative(whole(expr.body), whole(expr.by))
    return Ref(expr.name) if isinstance(expr, Ref) else expr


def chain_block(chain: Chain, scribe: Scribe) -> Formulas:
    """A step that changes nothing on the page gets no line."""
    subject = scribe.display(chain.subject)
    lines: list[Line] = []
    for step in chain.steps:
        # While values are filled in, each term stays where it stood in the line above.
        keeps_order = step.rule == "substitute" and step is not chain.steps[-1]
        after = signs_outside(step.after) if keeps_order else polished(step.after)
        line = scribe.line(None, after, scribe.phrase(step.reason))
        if not lines or line.right != lines[-1].right:
            lines.append(line)
    return Formulas("chain", (replace(lines[0], left=subject), *lines[1:]))


def _chains(chains: Sequence[Chain], scribe: Scribe) -> Iterator[Block]:
    """Chains in order, with the cases among them introduced as such."""
    after_case = False
    for chain, following in zip(chains, [*chains[1:], None], strict=True):
        if chain.given is not None:
            yield paragraph("Off the diagonal, for ", scribe.inline(chain.given), ",")
        elif following is not None and following.given is not None:
            yield paragraph("On the diagonal,")
        elif after_case:
            yield paragraph("Together,")
        yield chain_block(chain, scribe)
        after_case = chain.given is not None


def lemma_section(lemma: Lemma, scribe: Scribe) -> Section:
    argument = lemma.argument
    local = scribe.with_variables({argument.name: argument.shape})
    member = row(local.name(argument.name), ELEMENT_OF, local.space(argument.shape))
    has_cases = len(lemma.chains) > 1
    blocks = (
        paragraph("For any ", member, ", by definition,"),
        Formulas("equations", (local.line(lemma.call, lemma.definition),)),
        paragraph("Its derivative has two cases." if has_cases else "Therefore"),
        *_chains(lemma.chains, local),
    )
    return Section("lemma", (f"The derivative of {lemma.function.replace('_', '-')}",), _merged(blocks))


def _merged(blocks: Iterable[Block]) -> tuple[Block, ...]:
    """The blocks, with paragraphs that follow each other run together."""
    merged: list[Block] = []
    for block in blocks:
        if merged and isinstance(block, Paragraph) and isinstance(merged[-1], Paragraph):
            merged[-1] = paragraph(merged[-1].text, " ", block.text)
        else:
            merged.append(block)
    return tuple(merged)


def matrix_form(stage: Stage, scribe: Scribe) -> Expr | None:
    return (
        polished(stage.matrix) if stage.matrix and reads_as_matrices(stage.matrix, scribe.context) else None
    )


def _is_gradient(stage: Stage, working: Working) -> bool:
    subject = stage.chain.subject
    return not working.of and isinstance(subject, Derivative) and subject.body == Ref(working.loss)


def stage_sections(working: Working, scribe: Scribe, brief: bool) -> Iterator[Section]:
    for is_gradient, group in groupby(working.stages, lambda stage: _is_gradient(stage, working)):
        stages = list(group)
        title = "Backward pass" if is_gradient else "Derivation" if working.of else "Second derivatives"
        if brief:
            yield Section("backward", (title,), (_summaries(stages, scribe),))
            continue
        if is_gradient:
            lead = inline(
                "We work back from ", scribe.name(working.model.output), ", one variable at a time."
            )
        else:
            lead = ("We work forward through the definitions, differentiating each in turn.",)
        yield Section("backward", (title,), (paragraph(lead),) if len(stages) > 1 else ())
        for repeats, run in groupby(stages, lambda stage: stage.like is not None):
            if repeats:
                yield _repeats(list(run), scribe)
            else:
                yield from (_stage(stage, working, scribe) for stage in run)


def _heading(stage: Stage, working: Working, scribe: Scribe) -> Inline:
    subject = whole(stage.chain.subject)
    assert isinstance(subject, Derivative)
    if _is_gradient(stage, working):
        kind = "Gradient" if scribe.context.rank(subject.by) else "Derivative"
        return inline(f"{kind} with respect to ", scribe.inline(subject.by))
    return inline("The derivative ", scribe.inline(subject))


def _stage(stage: Stage, working: Working, scribe: Scribe) -> Section:
    blocks: list[Block] = []
    if stage.local:
        blocks += [
            paragraph(_local_lead(stage, scribe)),
            *_chains(stage.local, scribe),
            paragraph("Therefore"),
        ]
    elif _is_gradient(stage, working):
        blocks.append(paragraph("From the definition of ", scribe.name(working.loss), ","))
    blocks.append(chain_block(stage.chain, scribe))
    if matrix := matrix_form(stage, scribe):
        line = scribe.line(whole(stage.chain.subject), matrix)
        blocks += [paragraph("or, in matrix form,"), Formulas("equations", (line,))]
    return Section("stage", _heading(stage, working, scribe), _merged(blocks), level=2)


def _local_lead(stage: Stage, scribe: Scribe) -> Inline:
    subjects = [chain.subject for chain in stage.local if isinstance(chain.subject, Derivative)]
    users = list(dict.fromkeys(whole(subject.body) for subject in subjects))
    variables = list(dict.fromkeys(whole(subject.by) for subject in subjects))
    names, used = listed(map(scribe.inline, users)), listed(map(scribe.inline, variables))
    held = ", with every other variable in its definition held fixed" * any(s.direct for s in subjects)
    end = "." if any(chain.given for chain in stage.local) else ":"
    if len(users) == 1:
        return inline("Only ", names, " uses ", used, f" directly. We first differentiate it{held}{end}")
    return inline("The definitions of ", names, " use ", used, f". We first differentiate each{held}{end}")


def _summaries(stages: Iterable[Stage], scribe: Scribe, notes: bool = False) -> Formulas:
    """Each stage's result on one line, as a matrix if it has that form."""
    lines = []
    for stage in stages:
        subject, matrix = stage.chain.subject, matrix_form(stage, scribe)
        note = inline("as for ", scribe.inline(Ref(stage.like))) if notes and stage.like else ()
        lines.append(
            scribe.line(whole(subject), matrix, note)
            if matrix
            else scribe.line(subject, polished(stage.chain.result), note)
        )
    return Formulas("equations", tuple(lines))


def _repeats(stages: list[Stage], scribe: Scribe) -> Section:
    names = [scribe.inline(Ref(name)) for name in dict.fromkeys(stage.name for stage in stages)]
    title = inline("The same for ", listed(names)) if len(names) <= 4 else ("The same for the other layers",)
    lead = paragraph("Steps that we have already taken, with other names, give")
    return Section("stage", title, (lead, _summaries(stages, scribe, notes=True)), level=2)


def result_section(working: Working, scribe: Scribe) -> Section:
    results = working.results
    indexed = [(result.left, polished(result.index_form)) for result in results]
    matrices = [
        (result.matrix_left, polished(result.matrix_form))
        for result in results
        if result.matrix_form and reads_as_matrices(result.matrix_form, scribe.context)
    ]
    uses = list(dict.fromkeys(assumption for result in results for assumption in result.uses))
    blocks: list[Block] = []
    if uses:
        blocks.append(
            paragraph("Given that ", listed(stated(assumption, scribe) for assumption in uses), ",")
        )
    blocks += _boxes([*_cited(indexed, working, scribe, False), *indexed], scribe)
    if matrices:
        blocks += [
            paragraph("In matrix form,"),
            *_boxes([*_cited(matrices, working, scribe, True), *matrices], scribe),
        ]
    if entries := [
        scribe.line(left, polished(right)) for result in results for left, right in result.entries
    ]:
        blocks += [paragraph("Entry by entry,"), Formulas("equations", tuple(entries))]
    return Section("result", ("Result",), tuple(blocks))


def _boxes(equations: Sequence[tuple[Expr, Expr]], scribe: Scribe) -> Iterator[Formulas]:
    lines = [scribe.line(left, right) for left, right in equations]
    count = -(-len(lines) // _ROWS_IN_A_BOX)
    for n in range(count):
        yield Formulas("boxed", tuple(lines[n * len(lines) // count : (n + 1) * len(lines) // count]))


def _cited(
    equations: Sequence[tuple[Expr, Expr]], working: Working, scribe: Scribe, as_matrices: bool
) -> list[tuple[Expr, Expr]]:
    """The earlier derivatives that `equations` cite, however indirectly, so that the box is complete."""

    def citations(expr: Expr) -> set[Expr]:
        return {whole(part) for part in expr.walk() if isinstance(part, Derivative)}

    shown = {whole(left) for left, _ in equations}
    wanted = set().union(*(citations(right) for _, right in equations))
    found = []
    for stage in reversed(working.stages):
        subject = stage.chain.subject
        if whole(subject) in wanted - shown:
            matrix = matrix_form(stage, scribe) if as_matrices else None
            found.append((whole(subject), matrix) if matrix else (subject, polished(stage.chain.result)))
            wanted |= citations(found[-1][1])
    return found[::-1]
