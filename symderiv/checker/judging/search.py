"""Tries the readings of a step, the likeliest first, until one holds."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice

from symderiv.checker.judging import points
from symderiv.checker.judging.points import Proviso
from symderiv.checker.judging.trial import Outcome, Trial, vanishes
from symderiv.checker.meaning.claims import Claim, Question, read
from symderiv.checker.meaning.dims import Mismatch
from symderiv.checker.meaning.reading import Choices, Reading, Slope
from symderiv.checker.text.pages import Unreadable

_WITH_FACTS = 10
"""So many readings are also tried under the silent facts."""
_PATIENCE = 6
"""So many more readings may still better a `conditional`."""


@dataclass(frozen=True)
class Attempt:
    reading: Reading
    problem: Unreadable | Mismatch | None = None
    trial: Trial | None = None
    outcome: Outcome = field(default_factory=lambda: Outcome("undefined"))
    provisos: tuple[Proviso, ...] = ()

    @property
    def claim(self) -> Claim:
        assert self.trial
        return self.trial.claim

    @property
    def pathless(self) -> list[Slope]:
        """The derivatives in which nothing leads from the variable to the numerator."""
        return [slope for slope in self.reading.slopes if slope.by not in self.reading.reach(slope.of)]

    @property
    def is_vacuous(self) -> bool:
        """Whether a side is 0 only for want of a definition."""
        if self.outcome.left is None or not self.pathless:
            return False
        claim, outcome = self.claim, self.outcome
        is_stated = not claim.right.names and all(s.of - self.reading.inputs.keys() or not s.is_of_name for s in self.pathless)
        if outcome.kind == "agree" and is_stated:
            return False
        return any(side.names and vanishes(values) for side, values in ((claim.left, outcome.left), (claim.right, outcome.right)))

    @property
    def agrees(self) -> bool:
        """A far-fetched reading or a fact does not count if it only makes both sides 0."""
        if self.outcome.kind != "agree" or self.is_vacuous:
            return False
        is_plain = not self.provisos and set(self.reading.choices) <= {"condition in the prose", "held fixed", "stated values"}
        return is_plain or not vanishes(self.outcome.left) or not (self.claim.left.names and self.claim.right.names)

    @property
    def is_conditional(self) -> bool:
        return bool(self.reading.provisos) or not all(points.is_stated(self.claim, p) for p in self.provisos)


@dataclass(frozen=True)
class Search:
    attempts: list[Attempt]
    success: Attempt | None

    @property
    def primary(self) -> Attempt:
        """The reading to report a failure by: the first that makes sense."""
        return next((a for a in self.attempts if a.outcome.kind == "differ" and not a.is_vacuous), self.attempts[0])


def attempt(question: Question, choices: Choices, seed: Reading | None = None) -> Attempt:
    reading, claim = read(question, choices, seed)
    if not isinstance(claim, Claim):
        return Attempt(reading, claim)
    trial = Trial(claim)
    return Attempt(reading, None, trial, trial.run())


def under_facts(failed: Attempt) -> Attempt | None:
    if failed.trial and failed.outcome.kind == "differ" and not failed.is_vacuous:
        for provisos in points.silent_facts(failed.claim, failed.trial.parts):
            retried = replace(failed, outcome=failed.trial.run(provisos), provisos=provisos)
            if retried.agrees and retried.outcome.coverage >= 0.7 * failed.outcome.coverage:
                return retried
    return None


def _attempts(question: Question, favourites: list[Choices]) -> Iterator[Attempt]:
    """Each reading differs from an earlier one in one answer."""
    numbers = count()
    queue: list[tuple[float, int, Choices]] = [(0, next(numbers), {})]
    queue += [(0.1, next(numbers), choices) for choices in favourites if choices]
    seen = {frozenset(choices.items()) for *_, choices in queue}
    while queue:
        cost, _, choices = heapq.heappop(queue)
        tried = attempt(question, choices)
        yield tried
        # After a reading that made no sense, one more change costs little. After one that did, it is a long shot.
        base = cost * (0.6 if tried.outcome.kind == "differ" and not tried.is_vacuous else 0.8) + 0.3 * bool(choices)
        for asked, (options, price) in tried.reading.asked.items():
            for answer in range(1, options) if asked not in choices else ():
                changed = {**choices, asked: answer}
                if (key := frozenset(changed.items())) not in seen:
                    seen.add(key)
                    heapq.heappush(queue, (base + price + 0.1 * (answer - 1), next(numbers), changed))


def search(question: Question, limit: int, favourites: list[Choices]) -> Search:
    """`favourites` are readings that held nearby."""
    attempts: list[Attempt] = []
    fallback: Attempt | None = None
    work = 0
    for tried in islice(_attempts(question, favourites), limit):
        attempts.append(tried)
        found = tried if tried.agrees else under_facts(tried) if len(attempts) <= _WITH_FACTS and not fallback else None
        if found and not found.is_conditional:
            return Search(attempts, found)
        if found and not fallback:
            fallback, limit = found, len(attempts) + _PATIENCE
        work += tried.reading.work * 2_000 + (tried.outcome.world.work if tried.outcome.world else 0)
        if len(attempts) >= limit or work > 200_000_000 or tried.outcome.kind == "too large":
            break
    return Search(attempts, fallback)
