"""The steps of a derivation with the words between them: lemmas and stages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from symderiv.calculus.steps import Chain, Lemma, Stage, Working
from symderiv.documents.forms import (
    as_written,
    by_entry,
    form_name,
    in_use,
    is_entrywise,
    matrix_form,
    polished,
    signs_outside,
    whole,
)
from symderiv.documents.outline import (
    Block,
    Formulas,
    Inline,
    Line,
    Section,
    inline,
    listed,
    merged,
    paragraph,
)
from symderiv.documents.scribe import ELEMENT_OF, Scribe
from symderiv.model.expr import Derivative, Index, Ref
from symderiv.notation.boxes import EQUALS, Box, Grid, row, walk
from symderiv.notation.measure import width

_RECALLED = 24
"""The ems that a definition may take in running text."""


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
    return Section("lemma", (f"The derivative of {lemma.function.replace('_', '-')}",), merged(blocks))


def _is_gradient(stage: Stage, working: Working) -> bool:
    subject = stage.chain.subject
    return not working.of and isinstance(subject, Derivative) and subject.body == Ref(working.loss)


def stage_sections(working: Working, scribe: Scribe, brief: bool) -> Iterator[Section]:
    for is_gradient, group in groupby(working.stages, lambda stage: _is_gradient(stage, working)):
        stages = list(group)
        title = "Backward pass" if is_gradient else "Derivation" if working.of else "Second derivatives"
        if brief:
            answers = {result.matrix_left for result in working.results}
            if on_the_way := [stage for stage in stages if whole(stage.chain.subject) not in answers]:
                yield Section("backward", (title,), (_summaries(on_the_way, scribe),))
            continue
        lead = paragraph("We work forward through the definitions, and differentiate each in turn.")
        yield Section("backward", (title,), () if is_gradient or len(stages) == 1 else (lead,))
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
            paragraph(_local_lead(stage, working, scribe)),
            *_chains(stage.local, scribe),
            paragraph("Therefore"),
        ]
    elif _is_gradient(stage, working) and stage.name in _used_by_loss(working):
        blocks.append(
            paragraph("We differentiate ", _recalled(Ref(working.loss), working, scribe), " directly:")
        )
    blocks.append(chain_block(stage.chain, scribe))
    # Where the matrix form only drops the indices, it would say nothing new.
    if (matrix := matrix_form(stage.matrix, scribe.context)) and not is_entrywise(matrix):
        line = scribe.line(whole(stage.chain.subject), matrix)
        blocks += [
            paragraph(f"or, in {form_name([matrix], scribe.context)} form,"),
            Formulas("equations", (line,)),
        ]
    return Section("stage", _heading(stage, working, scribe), merged(blocks), level=2)


def _used_by_loss(working: Working) -> frozenset[str]:
    loss = working.program.defined.get(working.loss)
    return loss.body.names if loss else frozenset()


def _recalled(use: Ref, working: Working, scribe: Scribe) -> Box:
    """An entry with its definition, or just its name if that is too long for running text."""
    name, definition = use.name, in_use(working, use.name)
    definition = (by_entry if definition.shape else as_written)(definition, scribe.context)
    if len(letters := tuple(sub for sub in dict.fromkeys(use.subs) if isinstance(sub, Index))) == len(
        use.subs
    ):
        definition = replace(
            definition, indices=letters, body=scribe.context.letters.spell(definition.at(letters), letters)
        )
    formula = row(scribe.inline(definition.left), EQUALS, scribe.display(definition.body))
    is_plain = not any(isinstance(part, Grid) for part in walk(formula))
    return formula if is_plain and width(formula, display=False) <= _RECALLED else scribe.name(name)


def _local_lead(stage: Stage, working: Working, scribe: Scribe) -> Inline:
    subjects = [chain.subject for chain in stage.local if isinstance(chain.subject, Derivative)]
    users = list(dict.fromkeys(whole(subject.body) for subject in subjects))
    held = any(subject.direct for subject in subjects)
    has_cases = any(chain.given for chain in stage.local)
    if not _is_gradient(stage, working):
        lead = inline("We first differentiate ", listed(map(scribe.inline, users)))
        return inline(lead, ", with the other variables held fixed" * held, "." if has_cases else ":")
    others = {
        s.body.name: s.body for s in subjects if isinstance(s.body, Ref) and s.body.name != working.loss
    }
    through = listed([_recalled(use, working, scribe) for use in others.values() or [Ref(working.loss)]])
    lead = inline(
        "Here " * (len(working.loss) > 1), scribe.name(working.loss), " depends on ", scribe.name(stage.name)
    )
    if not others:
        lead = inline("We differentiate ", through, " directly. ")
    elif len(others) < len(users):
        lead = inline(lead, " directly, and through ", through, ". ")
    else:
        lead = inline(lead, " only through " if len(others) == 1 else " through ", through, ". ")
    if held:
        return inline(lead, "In each definition we hold the other variables fixed", "." if has_cases else ":")
    if has_cases:
        return inline(lead, "There are two cases.")
    return inline(lead, "The local derivative is" if len(users) == 1 else "The local derivatives are")


def _summaries(stages: Iterable[Stage], scribe: Scribe, notes: bool = False) -> Formulas:
    """Each stage's result on one line, as a matrix if it has that form."""
    lines = []
    for stage in stages:
        subject, matrix = stage.chain.subject, matrix_form(stage.matrix, scribe.context)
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
