"""What a document defines, declares and assumes, and which of it applies at a given step."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from symderiv.checker.meaning.usage import Form, Usage, script_text
from symderiv.checker.text.syntax import Differential, Invoked, Name, Offset, Shorthand, bare, letter_of
from symderiv.errors import Place
from symderiv.model.expr import Expr, Num, num

_NEAR = 3
"""So many formulas on, a definition can still be the "where ..." of a step."""
_ALTERNATIVES = 4
_LAYERS = 8


class Moment(NamedTuple):
    """A place in the argument: the number of the relation, of its formula, and of its section."""

    order: int
    formula: int
    section: int


@dataclass(frozen=True, eq=False)
class Meaning:
    """`name(parameters)_entry = body`."""

    name: Name
    body: Expr
    moment: Moment
    place: Place
    source: str
    parameters: tuple[Expr, ...] | None = None
    entry: tuple[Expr, ...] = ()
    kind: str = "formula"
    """`formula`, `where` (it explains what came before), `value` (a stated number) or `solution`."""

    @property
    def is_derivative(self) -> bool:
        body = bare(self.body)
        return isinstance(body, Differential | Shorthand) or any(isinstance(c, Differential) and not c.top for c in body.children[:1])


@dataclass(frozen=True)
class Declaration:
    form: Form
    shape: tuple[Expr, ...]
    moment: Moment
    labels: Expr | None = None
    """For integer labels, how many values they take."""


class Fact(NamedTuple):
    """`simplex`, `binary`, `signs`, `symmetric` or `positive`, of the variable `key`."""

    kind: str
    key: str


@dataclass
class Knowledge:
    usage: Usage = field(default_factory=Usage)
    meanings: dict[str, list[Meaning]] = field(default_factory=lambda: defaultdict(list))
    """By the base of the name."""
    declarations: dict[str, list[Declaration]] = field(default_factory=lambda: defaultdict(list))
    facts: set[Fact] = field(default_factory=set)
    unspecified: set[str] = field(default_factory=set)
    calls: dict[str, list[tuple[Moment, Invoked]]] = field(default_factory=lambda: defaultdict(list))
    hints: dict[int, set[Form]] = field(default_factory=lambda: defaultdict(set))
    """For each section, what it transposes."""
    losses: list[tuple[Moment, Expr]] = field(default_factory=list)
    """What is differentiated, or looks like a loss."""
    variables: dict[str, dict[Expr, None]] = field(default_factory=lambda: defaultdict(dict))
    """For each name, what it is differentiated by."""
    from_zero: set[int] = field(default_factory=set)
    """The sections in which labels count from 0."""
    sums_implied: bool = False
    _same: dict[int, int] = field(default_factory=dict)
    _instances: dict[tuple[Meaning, Expr], Meaning] = field(default_factory=dict)
    _by_key: dict[tuple[Name, int], list[Meaning]] = field(default_factory=dict)

    def equate(self, one: Moment, other: Moment) -> None:
        """Note that the definitions made at two moments say the same."""
        self._same[other.order] = self._same.get(one.order, one.order)

    def agree(self, one: Meaning, other: Meaning) -> bool:
        first, second = (self._same.get(m.moment.order, m.moment.order) for m in (one, other))
        return first == second

    def all_for(self, name: Name, key: str) -> list[Meaning]:
        """Every definition of `key`, which `name` spells, with those made for a layer in general."""
        known = self.meanings.get(name.text, [])
        if (name, len(known)) not in self._by_key:
            exact = [meaning for meaning in known if self.key_of(meaning) == key]
            # A function's tag is often dropped, or added later: h for h_θ(x).
            tagged = [m for m in known if m.parameters and bool(m.name.subs) != bool(name.subs) and m not in exact]
            plain = Name(name.text, (), name.labels)
            tagged = [m for m in tagged if replace(m.name, subs=()) == plain and not any(self.usage.symbol(n).subs or any(isinstance(s, Num) for s in n.subs) for n in (name, m.name))]
            instances = (self._instance(meaning, name) for meaning in known if meaning not in exact)
            self._by_key[name, len(known)] = exact + tagged + [m for m in instances if m and self.key_of(m) == key]
        return self._by_key[name, len(known)]

    def key_of(self, meaning: Meaning) -> str:
        return self.usage.symbol(meaning.name).key

    def _instance(self, meaning: Meaning, use: Name) -> Meaning | None:
        """The definition of `z^{[l]}` as one of `z^{[l+1]}` or `z^{[2]}`."""
        own = meaning.name
        for pattern, target in [*zip(own.labels, use.labels, strict=False), *zip(own.subs, use.subs, strict=False)]:
            letter, by = (pattern.letter, pattern.by) if isinstance(pattern, Offset) else (letter_of(pattern), 0)
            counts = letter in self.usage.steps or (pattern in own.labels and letter not in self.usage.samples)
            if letter.islower() and counts and script_text(pattern) != script_text(target):
                value = _moved(target, -by)
                in_reach = isinstance(value, Num) and 0 < value.value <= _LAYERS
                if value and (in_reach or (isinstance(value, Offset) and abs(value.by) <= 1)):
                    if (meaning, value) not in self._instances:
                        name, body = (_at_step(part, letter, value) for part in (own, meaning.body))
                        assert isinstance(name, Name)
                        self._instances[meaning, value] = replace(meaning, name=name, body=body)
                    return self._instances[meaning, value]
        return None

    def candidates(self, name: Name, key: str, now: Moment) -> tuple[list[Meaning], list[Meaning]]:
        """The definitions that a reader at `now` would turn to, best first, and those that are far-fetched."""
        fresh = self.declaration(key, now)
        near, far = [], []
        for meaning in self.all_for(name, key):
            then = meaning.moment
            ahead = then.order > now.order
            close = then.section == now.section and then.formula - now.formula <= _NEAR
            outdated = fresh and then.section < fresh.moment.section <= now.section and self._repeats(key, fresh)
            if meaning.kind == "value" or outdated:
                continue
            rank = (-1 if meaning.kind == "where" else 1) if ahead else 0 if then.section == now.section else 2
            # Of equal forms of one definition the first is the one that names its parts.
            origin = self._same.get(then.order, then.order)
            order = (rank, then.order if ahead else -origin, then.order)
            (far if meaning.kind == "solution" or (ahead and not close) else near).append((order, meaning))
        near.sort(key=lambda pair: pair[0])
        far.sort(key=lambda pair: abs(pair[1].moment.order - now.order))
        return [m for _, m in near[: 3 * _ALTERNATIVES]], [m for _, m in far[:2]]

    def _repeats(self, key: str, declaration: Declaration) -> bool:
        return self.declarations[key][0].moment.section < declaration.moment.section

    def stated_value(self, name: Name, key: str, now: Moment) -> Meaning | None:
        values = [m for m in self.all_for(name, key) if m.kind == "value" and m.moment.order != now.order]
        before = [m for m in values if m.moment.order < now.order]
        return before[-1] if before else next((m for m in values if m.moment.formula - now.formula <= _NEAR), None)

    def declaration(self, key: str, now: Moment) -> Declaration | None:
        known = self.declarations.get(key, [])
        here = [d for d in known if d.moment.section == now.section]
        before = [d for d in here or known if d.moment.order <= now.order]
        return before[-1] if before else here[0] if here else None

    def latest_call(self, text: str, now: Moment) -> Invoked | None:
        calls = self.calls.get(text, [])
        before = [call for moment, call in calls if moment.order <= now.order]
        return before[-1] if before else calls[0][1] if calls else None


def _moved(script: Expr, by: int) -> Expr | None:
    if isinstance(script, Num):
        return num(script.value + by)
    if isinstance(script, Offset):
        return Offset(script.letter, script.by + by)
    return Offset(letter_of(script), by) if letter_of(script) else None


def _at_step(expr: Expr, letter: str, value: Expr) -> Expr:
    def script(part: Expr) -> Expr:
        if letter_of(part) == letter or (isinstance(part, Offset) and part.letter == letter):
            return _moved(value, part.by if isinstance(part, Offset) else 0) or part
        return part

    if isinstance(expr, Name):
        return replace(expr, subs=tuple(map(script, expr.subs)), labels=tuple(map(script, expr.labels)))
    return expr.map(lambda child: _at_step(child, letter, value))
