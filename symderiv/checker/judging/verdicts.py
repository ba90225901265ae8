"""Gives each `=` of a document its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from symderiv.checker.judging import points, wording
from symderiv.checker.judging.doubts import RENAMED, doubts, missing_path, symbols
from symderiv.checker.judging.repair import Repair, repairs
from symderiv.checker.judging.search import Attempt, Search, attempt, search
from symderiv.checker.judging.trial import is_constant
from symderiv.checker.meaning.claims import Question
from symderiv.checker.meaning.dims import Mismatch
from symderiv.checker.meaning.outline import Link, Member, Outline, Passage, has_derivative, is_number
from symderiv.checker.meaning.reading import Choices, Doubt
from symderiv.checker.meaning.usage import applications, names_in
from symderiv.checker.report import Ruling
from symderiv.checker.text.pages import Unreadable
from symderiv.checker.text.syntax import ONES, Factors, Name, bare, bracketed, replaced
from symderiv.model.expr import ZERO, Expr

_READINGS = 60
_FEW = 8
_THOROUGH = 60
"""After so many failed steps in a document, the searches for readings and repairs are cut short."""


@dataclass(frozen=True)
class _Slip:
    """A wrong step, remembered so that what only follows from it is not reported again."""

    line: int
    good: Expr
    bad: Expr
    attempt: Attempt


@dataclass
class _Chain:
    """What the earlier links of a chain have settled."""

    passage: Passage
    good: Member | None = None
    """The last side that is known to equal the first."""
    is_broken: bool = False
    familiar: set[str] = field(default_factory=set)
    start: Member | None = None


def judge(outline: Outline) -> Iterator[tuple[Passage, list[Ruling | None]]]:
    """For each chain, a ruling on each relation that is an `=`."""
    judge = _Judge(outline)
    for passage in outline.passages:
        chain = _Chain(passage)
        yield passage, [judge.link(link, chain) for link in passage.links]


@dataclass
class _Judge:
    outline: Outline
    slips: list[_Slip] = field(default_factory=list)
    favourites: list[Choices] = field(default_factory=list)
    failures: int = 0

    def link(self, link: Link, chain: _Chain) -> Ruling | None:
        if chain.start is None:
            chain.start = link.left
            chain.good = link.left if link.left.syntax else None
        if link.role == "other":
            chain.start, chain.good, chain.is_broken = None, None, False
            return None
        if link.role == "claim":
            ruling = self._claim(link, chain)
        else:
            ruling = self._restatement(link, chain) if link.role == "restates" else Ruling("statement", link.note)
        follows = ruling.verdict in ("holds", "conditional") and not chain.is_broken
        if (follows or ruling.verdict == "statement" or chain.good is None) and link.right.syntax:
            chain.good = link.right
        elif not follows:
            chain.is_broken = True
        return ruling

    def _question(self, left: Member, link: Link, chain: _Chain) -> Question:
        assert left.syntax and link.right.syntax and chain.start
        passage = chain.passage
        knowledge = self.outline.knowledge
        return Question(knowledge, left.syntax, link.right.syntax, link.moment, chain.start.syntax, passage.conditions, passage.context)

    def _search(self, question: Question, limit: int = _READINGS) -> Search:
        found = search(question, limit if self.failures < _THOROUGH else min(limit, 2 * _FEW), self.favourites)
        if found.success:
            reading = found.success.reading
            if choices := {key: answer for key, answer in reading.choices.items() if key in reading.asked and key != "condition in the prose"}:
                self.favourites = [choices]
        return found

    def _restatement(self, link: Link, chain: _Chain) -> Ruling:
        assert link.meaning
        own = range(link.moment.order, chain.passage.links[-1].moment.order + 1)
        question = replace(self._question(link.left, link, chain), excluded=own)
        knowledge = self.outline.knowledge
        held = search(question, _FEW, []).success
        key = knowledge.key_of(link.meaning)
        earlier = [m for m in held.reading.meanings.values() if knowledge.key_of(m) == key] if held else []
        if held and earlier and not held.reading.provisos:
            knowledge.equate(earlier[0].moment, link.moment)
            return self._held(held, chain, f"repeats the definition on line {earlier[0].place.line}")
        return Ruling("statement", f"{link.note} anew: it differs from the earlier definition")

    def _held(self, held: Attempt, chain: _Chain, message: str = "the sides agree") -> Ruling:
        r, claim = held.reading, held.claim
        chain.familiar |= symbols(r, claim.left) | symbols(r, claim.right) if len(chain.passage.links) > 1 else set()
        stated = [p for p in held.provisos if points.is_stated(claim, p)]
        conventions = [*r.conventions, *(f"as stated, {wording.fact(claim, p)}" for p in stated)]
        conventions += [f"where {wording.expression(r, claim.given)}"] if claim.given else []
        conventions += ["the decimals are rounded"] * held.outcome.is_rounded
        needed = [*r.provisos, *(wording.fact(claim, p) for p in held.provisos if p not in stated)]
        if needed:
            return Ruling("conditional", f"holds given {' and '.join(needed)}", conventions=tuple(conventions))
        return Ruling("holds", message, conventions=tuple(conventions))

    def _claim(self, link: Link, chain: _Chain) -> Ruling:
        if link.right.problem:
            return _unread(link.right.problem, link.right)
        earlier = chain.good if chain.good is not link.left else None
        ruling = _unread(link.left.problem, link.left) if link.left.problem else None
        found = None
        if ruling is None:
            question = self._question(link.left, link, chain)
            found = self._search(question, _FEW if earlier or _may_be_equation(link, chain) else _READINGS)
            if found.success:
                return self._missing_transpose(question, found.success, link) or self._held(found.success, chain)
        if earlier:
            other = self._question(earlier, link, chain)
            again = self._search(other)
            if again.success:
                chain.is_broken = False
                return self._held(again.success, chain, f"agrees with the earlier side {_clipped(earlier.side.source)}")
            if found and (found := self._search(question)).success:
                return self._held(found.success, chain)
        if found:
            ruling = self._failed(question, found, link.left, link, chain)
        assert ruling
        was_judged = any(slip.good == earlier.syntax for slip in self.slips[-1:]) if earlier else True
        if ruling.verdict == "undecided" and earlier and not was_judged:
            against = self._failed(other, again, earlier, link, chain)
            return against if against.verdict == "wrong" else ruling
        return ruling

    def _missing_transpose(self, question: Question, held: Attempt, link: Link) -> Ruling | None:
        """A step that holds for scalars is wrong if its neighbours use arrays, and it lacks a transpose for those."""
        r = held.reading
        hints = r.knowledge.hints[link.moment.section]
        if r.has_shapes or not r.slopes or not any(form in hints and found.name in r.inputs for form, found in r.forms.items()):
            return None
        hinted = replace(question, hinted=True)
        first, other = (attempt(hinted, choices) for choices in ({}, {"vectors are columns": 1}))
        if first.agrees or other.agrees or first.reading.doubts.keys() - r.doubts.keys():
            return None
        candidates = repairs(hinted, first, link.left.side, link.right.side, self.outline.vocabulary, 12, False)
        repair = next((repair for repair in candidates if repair.edit.kind == "transpose"), None)
        return repair and self._wrong(first, repair, question, link)

    def _failed(self, question: Question, found: Search, left: Member, link: Link, chain: _Chain) -> Ruling:
        first, primary = found.attempts[0], found.primary
        if isinstance(first.problem, Mismatch) and (first.problem.declared or not primary.trial):
            primary = first
        if isinstance(primary.problem, Unreadable):
            return _unread(primary.problem, link.right)
        if statement := _equation(primary, link, chain):
            return statement
        if primary.trial and primary.outcome.kind != "differ" and not primary.is_vacuous:
            large = primary.outcome.kind == "too large"
            return Ruling("undecided", "this step is too large to evaluate" if large else "a side has no finite value at the points tried")
        if primary.trial and primary.is_vacuous:
            return _undecided(missing_path(primary))
        reasons = self._doubts(primary, first, left, link, chain)
        if decisive := next((doubt for doubt in reasons if doubt.decisive), None):
            return _undecided(decisive)
        if primary.trial and primary.trial.is_refuted(primary.outcome):
            return self._held(primary, chain)
        if carried := self._carried(question, primary):
            return Ruling("conditional", f"holds given the wrong step on line {carried.line}, which it carries on")
        self.failures += 1
        limit = 400 if self.failures < _THOROUGH else 12
        mend_left = left is chain.start or not chain.familiar
        candidates = repairs(question, primary, left.side, link.right.side, self.outline.vocabulary, limit, mend_left)
        repair = next((repair for repair in candidates if self._outweighs(repair, reasons, primary, link)), None)
        if reasons and not repair:
            return _undecided(reasons[0])
        return self._wrong(primary, repair, question, link)

    def _doubts(self, primary: Attempt, first: Attempt, left: Member, link: Link, chain: _Chain) -> list[Doubt]:
        is_derivative = has_derivative(left.syntax) or bool(primary.reading.slopes and isinstance(left.syntax, Name))
        found = doubts(primary, chain.familiar, is_derivative) if primary.trial else []
        if isinstance(primary.problem, Mismatch):
            found += [] if primary.problem.declared and "declared elsewhere" not in primary.reading.memo else [Doubt(f"the shapes are not clear: {primary.problem.cause}", "x: data[N]")]
            found += [doubt for doubt in primary.reading.doubts if doubt.decisive]
        elif primary is not first:
            found.append(missing_path(first) ._replace(decisive=False) if first.is_vacuous else Doubt("its likeliest reading makes no sense, and no other holds"))
        calls = [call for call in applications(left.syntax or ZERO) if self.outline.knowledge.usage.is_function(call.function)]
        is_property = isinstance(left.syntax, Factors) and len(left.syntax.items) == 2 and calls and not chain.passage.is_solving
        if not is_derivative and not is_property and (len(chain.passage.links) == 1 or chain.passage.is_solving):
            found.append(Doubt("it is not an identity; it may be an equation, or rest on a definition that is missing"))
        if is_number(link.right.syntax) and primary.trial and not is_constant(primary.outcome.left):
            has_values = any(m.kind == "value" for ms in self.outline.knowledge.meanings.values() for m in ms if m.moment.section == link.moment.section)
            found.append(Doubt("it gives a value at a point that is not fully stated", "x = ...", has_values or bool(primary.trial.decimals)))
        elif primary.trial and primary.trial.decimals and primary.outcome.ratio and abs(primary.outcome.ratio - 1) < 0.05:
            found.append(Doubt("the sides differ by little, perhaps from rounding", decisive=True))
        return found

    def _outweighs(self, repair: Repair, reasons: list[Doubt], failed: Attempt, link: Link) -> bool:
        """Whether `repair` shows a slip, and not a convention or a name that the prose explains."""
        kind, usage = repair.edit.kind, self.outline.knowledge.usage
        if reasons and (kind == "term" or (repair.on_left and kind in ("factor", "symbol"))):
            return False
        if failed.problem and kind != "transpose" and reasons and kind != "index":
            return False
        if "shorthand" in failed.reading.memo and kind == "factor" and "\\frac" in link.right.side.source:
            return False
        if any(doubt.cause.endswith(RENAMED) for doubt in reasons):
            new = repair.edit.new[0].text if repair.edit.new else ""
            is_inconsistent = any(token.text == new for token in link.right.side.tokens)
            return not repair.on_left and (kind in ("index", "transpose") or (kind == "symbol" and (is_inconsistent or usage.counts[repair.old] == 1)))
        return True

    def _carried(self, question: Question, failed: Attempt) -> _Slip | None:
        """The earlier slip that explains a failure, if one does."""
        for slip in reversed(self.slips[-5:]):
            for old, new in ((slip.good, slip.bad), (slip.bad, slip.good)):
                left, right = (replaced(side, bare(old), bracketed(new)) for side in (question.left, question.right))
                if (left, right) != (question.left, question.right) and old.size > 2:
                    if search(replace(question, left=left, right=right), 3, [failed.reading.choices]).success:
                        return slip
            if failed.trial and slip.attempt.trial and _same_error(slip.attempt, failed):
                return slip
        return None

    def _wrong(self, failed: Attempt, repair: Repair | None, question: Question, link: Link) -> Ruling:
        r = failed.reading
        self.slips.append(_Slip(link.place.line, question.left, question.right, failed))
        if question.subject and question.subject != question.left:
            self.slips.insert(-1, _Slip(link.place.line, question.subject, question.right, failed))
        used = tuple(f"{m.source} (line {m.place.line})" for m in dict.fromkeys(r.meanings.values()))
        conventions = (*r.conventions, *filter(None, [wording.shapes(r)]))
        ruling = Ruling("wrong", "the sides differ", str(repair or ""), definitions=used, conventions=conventions)
        if failed.problem:
            return replace(ruling, message=f"the shapes do not conform: {failed.problem.cause}")
        claim = failed.claim
        left, right = (wording.expression(r, side, claim.free) for side in (claim.left, claim.right))
        return replace(ruling, read_as=(left, right), counterexample=wording.counterexample(claim, failed.outcome))


def _same_error(earlier: Attempt, later: Attempt) -> bool:
    """Whether a derivative is off by the same factor as an earlier one that its chain rule contains."""
    r = later.reading
    if not earlier.reading.slopes or not r.slopes or earlier.outcome.kind != "differ":
        return False
    link, whole = earlier.reading.slopes[0], r.slopes[0]
    known = r.inputs.keys() | r.definitions.keys()
    if not {*link.of, link.by} <= known or not link.of <= r.reach(whole.of) or whole.by not in r.reach(frozenset([link.by])):
        return False
    with np.errstate(all="ignore"):
        before, now = ((o.left / o.right)[:3].reshape(3, -1) for o in (earlier.outcome, later.outcome))
        matched = np.isclose(now[:, :500, None], before[:, None, :500], rtol=1e-5).any(-1)
    return bool(np.all(matched | ~np.isfinite(now[:, :500])) and matched.any())


def _is_zero(syntax: Expr | None) -> bool:
    return syntax is not None and (bare(syntax) == ZERO)


def _may_be_equation(link: Link, chain: _Chain) -> bool:
    alone = len(chain.passage.links) == 1 and not has_derivative(link.left.syntax) and not isinstance(link.left.syntax, Name)
    return _is_zero(link.right.syntax) or _is_zero(link.left.syntax) or (alone and (chain.passage.is_solving or is_number(link.right.syntax)))


def _equation(failed: Attempt, link: Link, chain: _Chain) -> Ruling | None:
    """What fails as an identity may be an equation to solve, or a constraint."""
    if failed.outcome.kind == "differ" and not failed.is_vacuous and is_constant(failed.outcome.left) and is_constant(failed.outcome.right):
        return None
    if _may_be_equation(link, chain):
        return Ruling("statement", "an equation, not an identity")
    sides = link.left.syntax, link.right.syntax
    if len(chain.passage.links) == 1 and all(side and not has_derivative(side) and side.size <= 3 for side in sides):
        if not any(name.text == ONES for side in sides if side for name in names_in(side)) and not failed.reading.slopes:
            return Ruling("statement", "a condition, not an identity")
    return None


def _undecided(doubt: Doubt) -> Ruling:
    return Ruling("undecided", doubt.cause, comment=doubt.hint)


def _unread(problem: Unreadable, member: Member) -> Ruling:
    place = member.side.formula.page.place(problem.offset) if problem.offset is not None and problem.offset >= 0 else None
    where = f" (line {place.line}, column {place.column})" if place else ""
    return Ruling("undecided", f"cannot be read: {problem.cause}{where}", pointer=place)


def _clipped(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
