"""Looks for one edit after which a failed step holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from symderiv.checker.judging.edits import Edit, Editor
from symderiv.checker.judging.search import Attempt, attempt, under_facts
from symderiv.checker.judging.trial import vanishes
from symderiv.checker.meaning.claims import Question
from symderiv.checker.text.chains import Side
from symderiv.checker.text.pages import Unreadable
from symderiv.checker.text.parser import parse
from symderiv.checker.text.vocabulary import Vocabulary
from symderiv.model.expr import Expr

_MAX_WORK = 150_000
"""Nodes read, in the whole search."""


@dataclass(frozen=True)
class Repair:
    edit: Edit
    on_left: bool
    old: str
    """The token that is replaced, if one is."""
    source: str
    syntax: Expr

    def __str__(self) -> str:
        return f"{self.edit.what}{' on the left' * self.on_left}: {self.source}"


def repairs(
    question: Question, failed: Attempt, left: Side, right: Side, vocabulary: Vocabulary, limit: int, mend_left: bool
) -> Iterator[Repair]:
    """Edits of the right side, and with `mend_left` then of the left."""
    tokens = {False: vocabulary.joined(right.tokens), True: vocabulary.joined(left.tokens)}
    editors = {False: Editor(right, tokens[False], left, tokens[True]), True: Editor(left, tokens[True], right, tokens[False])}
    for editor in editors.values():
        editor.offer(name for name, variable in failed.reading.inputs.items() if len(name) == 1)
    ratio = failed.outcome.ratio if failed.outcome.kind == "differ" else None
    seen = {question.left, question.right}
    work = 0
    for on_left in (False, True)[: 1 + mend_left]:
        for edit in islice(_edits(editors[on_left], editors[not on_left], failed, None if on_left else ratio), limit):
            try:
                syntax = parse(edit.applied(tokens[on_left]), vocabulary)
            except Unreadable:
                continue
            if syntax in seen:
                continue
            seen.add(syntax)
            mended = replace(question, left=syntax, subject=syntax) if on_left else replace(question, right=syntax)
            tried = attempt(mended, failed.reading.choices, failed.reading if edit.kind != "transpose" else None)
            work += tried.reading.work + (tried.outcome.world.work // 5_000 if tried.outcome.world else 0)
            held = tried if tried.agrees else under_facts(tried) if failed.reading.knowledge.facts or len(seen) < 30 else None
            if held and held.outcome.coverage >= 0.9 * failed.outcome.coverage and (not vanishes(held.outcome.left) or not question.right.children):
                old = tokens[on_left][edit.start].text if edit.end == edit.start + 1 else ""
                yield Repair(edit, on_left, old, edit.written(left if on_left else right, tokens[on_left]), syntax)
            if work > _MAX_WORK:
                return


def _edits(editor: Editor, other: Editor, failed: Attempt, ratio: float | None) -> Iterator[Edit]:
    transposes = editor.transposes() if failed.reading.has_shapes else iter(())
    return chain(
        editor.whole(ratio) if ratio else (),
        transposes if failed.problem else (),
        editor.signs(),
        editor.index_edits(),
        transposes,
        editor.numbers(),
        editor.renamings(),
        editor.factors(other.atoms()[:6]),
    )
