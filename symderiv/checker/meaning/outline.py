"""The argument of a document: its relations in order, with what each of them does."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from symderiv.checker.meaning import remarks
from symderiv.checker.meaning.knowledge import Declaration, Fact, Knowledge, Meaning, Moment
from symderiv.checker.meaning.usage import TWO, applications, base_of, names_in, unwrap
from symderiv.checker.text.chains import EQUALS, Chain, Side, read_chains
from symderiv.checker.text.comments import Statement, read_statements
from symderiv.checker.text.macros import Macros, cut
from symderiv.checker.text.pages import Comment, Formula, Unreadable
from symderiv.checker.text.parser import parse
from symderiv.checker.text.syntax import (
    DOTS,
    Big,
    Bracket,
    Differential,
    Factors,
    Invoked,
    Name,
    Power,
    Primed,
    Shorthand,
    Subscripted,
    Terms,
    Transposed,
    bare,
    letter_of,
)
from symderiv.checker.text.tokens import Token, tokenize
from symderiv.checker.text.vocabulary import Vocabulary, built_in, learn
from symderiv.errors import Place
from symderiv.model.expr import ONE, ZERO, Compare, Expr, Logic, Num

_COMPARED = {"=": "==", "≠": "!=", "<": "<", ">": ">", "≤": "<=", "≥": ">="}
_LOSSES = ("L", "J", "L_cal", "E", "C", "ℓ", "loss", "Loss", "cost", "Cost")
_ERRORS = ("δ", "Δ")


@dataclass(frozen=True)
class Member:
    """One side of a chain, parsed if it can be."""

    side: Side
    syntax: Expr | None
    problem: Unreadable | None = None


@dataclass(frozen=True)
class Link:
    """One relation of a chain."""

    relation: Token
    left: Member
    right: Member
    moment: Moment
    role: str
    """`claim`, `restates` (a definition that may repeat an earlier one), `statement`, or `other` if not an `=`."""
    note: str = ""
    meaning: Meaning | None = None

    @property
    def place(self) -> Place:
        return self.right.side.formula.page.place(self.relation.start)


@dataclass(frozen=True)
class Passage:
    """A chain, ready to be judged."""

    links: tuple[Link, ...]
    conditions: tuple[Expr, ...] = ()
    """Written beside it."""
    context: tuple[Expr, ...] = ()
    """Conditions in the prose before it, which may or may not be meant for it."""
    is_solving: bool = False
    """Whether it comes after an equation that is being solved."""


@dataclass(frozen=True)
class Outline:
    passages: list[Passage]
    knowledge: Knowledge
    vocabulary: Vocabulary


@dataclass(frozen=True)
class Head:
    """A side that can be given a meaning."""

    name: Name
    parameters: tuple[Expr, ...] | None = None
    entry: tuple[Expr, ...] = ()


def has_derivative(expr: Expr | None) -> bool:
    return expr is not None and (
        any(isinstance(part, Differential | Shorthand | Primed) for part in expr.walk())
        or any(call.function.primes for call in applications(expr))
    )


def is_number(expr: Expr | None) -> bool:
    """Whether `expr` names no variable."""
    return expr is not None and all(built_in(name.text) or name.text in ("e", "π") for name in names_in(expr))


def squared(name: Name) -> Name:
    return replace(name, text=f"{name.text}²")


def outline(found: list[Formula | Comment], model: list[Statement]) -> Outline:
    parts = _chains(found)
    vocabulary = learn(part for _, part in parts if isinstance(part, Chain))
    said = [(s, Place("the model", 1, 1), 0, 0) for s in model]
    chains = []
    for number, part in parts:
        if isinstance(part, Chain):
            chains.append((number, part, [_member(side, vocabulary) for side in part.sides]))
        else:
            place = part.page.place(part.start)
            said += [(s, place, number, part.section) for s in read_statements(part.text, place)]
    words = {name.text for s, *_ in said for name in names_in(s.subject) if s.kind != "assume" and name.text.isalpha()}
    if any(len(word) > 1 and word not in vocabulary.words for word in words):
        vocabulary = replace(vocabulary, words=vocabulary.words | {word for word in words if len(word) > 1})
        chains = [(number, chain, [_member(side, vocabulary) for side in chain.sides]) for number, chain, _ in chains]
    return _Outliner(vocabulary).run(said, chains)


def _chains(found: list[Formula | Comment]) -> list[tuple[int, Chain | Comment]]:
    """The chains and comments, each with the number of formulas up to it that state a relation."""
    macros = Macros()
    parts: list[tuple[int, Chain | Comment]] = []
    previous: Chain | None = None
    number = 0
    for item in found:
        if isinstance(item, Comment):
            parts.append((number, item))
            continue
        try:
            tokens = tokenize(macros.expand(cut(item)))
            chains = read_chains(tokens, item, previous if previous and not item.ignored else None)
        except Unreadable as problem:
            chains = _unread(item, problem)
        if item.ignored:
            previous = None
            continue
        number += any(chain.relations for chain in chains)
        parts += [(number, chain) for chain in chains]
        mains = [c for c in chains if c.role == "main" and (c.relations or item.display or not previous)]
        previous = mains[-1] if mains else previous
    return parts


def _unread(formula: Formula, problem: Unreadable) -> list[Chain]:
    """A formula that cannot be tokenized, as one chain of sides that say why."""
    text = formula.page.text[formula.start : formula.end]
    signs = [m.start() + formula.start for m in re.finditer(r"(?<!\{[a-z])=", text)][:100]
    bounds = zip([formula.start, *(n + 1 for n in signs)], [*signs, formula.end], strict=True)
    sides = [Side([Token("unknown", "", start, end)], formula, problem) for start, end in bounds]
    return [Chain(sides, [Token("sign", "=", n, n + 1) for n in signs])]


def _member(side: Side, vocabulary: Vocabulary) -> Member:
    try:
        return Member(side, None, side.problem) if side.problem else Member(side, parse(side.tokens, vocabulary))
    except Unreadable as problem:
        return Member(side, None, problem)


@dataclass
class _Outliner:
    vocabulary: Vocabulary
    knowledge: Knowledge = field(default_factory=Knowledge)
    order: int = 0
    seen: set[str] = field(default_factory=set)
    """The keys that relations have used so far."""
    unknowns: set[str] = field(default_factory=set)
    """What the last equation that was set to zero may be solved for."""
    context: list[tuple[Moment, Expr]] = field(default_factory=list)

    def run(self, said: list[tuple[Statement, Place, int, int]], chains: list[tuple[int, Chain, list[Member]]]) -> Outline:
        shapes = {id(chain): self._shapes(chains, n) for n, (_, chain, _) in enumerate(chains)}
        sides = [m.syntax for _, chain, members in chains for m in members if m.syntax and chain.role != "condition"]
        sides += [part for statement, *_ in said for part in (statement.subject, statement.body) if part]
        ranks = [(name, len(m.shape)) for pairs in shapes.values() for name, m in pairs if m.shape is not None]
        ranks += [(s.subject, len(s.shape)) for s, *_ in said if s.kind == "shape" and isinstance(s.subject, Name)]
        self.knowledge.usage.learn(sides, ranks)
        passages, section = [], -1
        pending = said[::-1]
        for number, chain, members in chains:
            while pending and pending[-1][2] < number:
                self._take_in(*pending.pop())
            if chain.formula.section != section:
                section, self.unknowns, self.context = chain.formula.section, set(), []
            now = self._moment(number, section)
            for name, membership in shapes[id(chain)]:
                self._declare(name, membership, now)
            self.knowledge.sums_implied |= bool(re.search("Einstein|summation convention", chain.formula.prose))
            if chain.relations:
                passages.append(self._passage(chain, members, now))
        while pending:
            self._take_in(*pending.pop())
        return Outline(passages, self.knowledge, self.vocabulary)

    def _moment(self, formula: int, section: int) -> Moment:
        self.order += 1
        return Moment(self.order, formula, section)

    def _shapes(self, chains: list[tuple[int, Chain, list[Member]]], n: int) -> list[tuple[Name, remarks.Membership]]:
        """The names to which chain `n` gives a shape or a set of values."""
        _, chain, members = chains[n]
        if chain.relations and chain.relations[-1].is_("∈"):
            membership = remarks.membership(chain.sides[-1].tokens, self.vocabulary)
            subjects = [members[0].syntax]
            for _, other, (first, *rest) in reversed(chains[max(0, n - 8) : n]):  # as in x, y ∈ R^d
                if rest or other.formula is not chain.formula:
                    break
                subjects.append(first.syntax)
        else:
            shape = remarks.shape_in_prose(chain, self.vocabulary) if n else None
            membership, subjects = (shape and remarks.Membership(shape)) or None, [chains[n - 1][2][0].syntax]
        heads = [self._head(subject) for subject in subjects] if membership else []
        return [(head.name, membership) for head in heads if head and head.parameters is None and membership]

    def _declare(self, name: Name, membership: remarks.Membership, now: Moment) -> None:
        knowledge = self.knowledge
        form = knowledge.usage.symbol(name).form
        if membership.fact:
            knowledge.facts.add(Fact(membership.fact, form.key))
        if membership.shape is not None and not (membership.labels and letter_of(name) in knowledge.usage.indices):
            knowledge.declarations[form.key].append(Declaration(form, membership.shape, now, membership.labels))
            lengths = (*membership.shape, *([membership.labels] if membership.labels else []))
            knowledge.usage.sizes.update(knowledge.usage.symbol(n).key for dim in lengths for n in names_in(dim))
        if membership.from_zero:
            knowledge.from_zero.add(now.section)

    def _take_in(self, statement: Statement, place: Place, formula: int, section: int) -> None:
        now, subject = self._moment(formula, section), statement.subject
        if statement.kind == "assume":
            self._assume(subject)
        elif isinstance(subject, Name) and statement.kind == "symmetric":
            self._assume(Compare("==", subject, Transposed(subject)))
        elif isinstance(subject, Name) and statement.kind == "shape":
            self._declare(subject, remarks.Membership(statement.shape, statement.body), now)
        elif isinstance(subject, Name) and statement.kind == "function":
            self.knowledge.usage.functions.add(subject.text)
            self.knowledge.unspecified.add(subject.text)
        elif statement.body is not None and isinstance(subject, Name | Invoked):
            head = Head(subject) if isinstance(subject, Name) else Head(subject.function, subject.args)
            self._add(Meaning(head.name, statement.body, now, place, statement.source, head.parameters))
            self._note_calls(statement.body, now)
            self.seen.update(self._keys(subject), self._keys(statement.body))

    def _assume(self, test: Expr) -> None:
        symbol = self.knowledge.usage.symbol
        self.knowledge.facts.update(Fact(kind, symbol(name).key) for kind, name in remarks.facts_in(test))

    def _add(self, meaning: Meaning) -> None:
        self.knowledge.meanings[meaning.name.text].append(meaning)
        if meaning.parameters is not None:
            self.knowledge.usage.functions.add(meaning.name.text)
        if meaning.name.text in _LOSSES:
            self.knowledge.losses.append((meaning.moment, meaning.name))

    def _keys(self, expr: Expr | None) -> set[str]:
        return {self.knowledge.usage.symbol(name).key for name in names_in(expr)} if expr else set()

    def _note_calls(self, expr: Expr, now: Moment) -> None:
        knowledge = self.knowledge
        for call in applications(expr):
            if self._keys(call.function).isdisjoint(key for arg in call.args for key in self._keys(arg)):
                knowledge.calls[call.function.text].append((now, call))
        for part in expr.walk():
            if isinstance(part, Transposed) and isinstance(name := bare(part.base), Name):
                knowledge.hints[now.section].add(knowledge.usage.symbol(name).form)
            elif isinstance(part, Differential) and isinstance(part.top, Name):
                knowledge.variables[part.top.text].update(dict.fromkeys(part.by))
                if part.top.text in _LOSSES:
                    knowledge.losses.append((now, part.top))

    def _head(self, expr: Expr | None) -> Head | None:
        match expr:
            case Name(text) if not built_in(text):
                return Head(expr)
            case Power(Name(text) as name, two) if two == TWO and text in ("σ", "s", *self.knowledge.usage.squares):
                self.knowledge.usage.squares.add(text)
                return Head(squared(name))
            case Factors((Name(primes=0) as name, item), ("", "")) if not built_in(name.text):
                bracket = item.base if isinstance(item, Subscripted) else item
                if isinstance(bracket, Bracket) and bracket.opener in "([" and all(map(_is_parameter, bracket.items)):
                    return Head(name, bracket.items, item.subs if isinstance(item, Subscripted) else ())
        return None

    def _passage(self, chain: Chain, members: list[Member], now: Moment) -> Passage:
        for member in members:
            if member.syntax and any(relation.is_(*EQUALS) for relation in chain.relations):
                self._note_calls(member.syntax, now)
        tests = [
            Compare(_COMPARED[relation.text], left.syntax, right.syntax)
            for relation, left, right in zip(chain.relations, members, members[1:], strict=False)
            if relation.text in _COMPARED and left.syntax and right.syntax
        ]
        for test in tests if chain.role != "condition" else []:
            self._assume(test)
        if len(members) == 2 and members[0].syntax and "\\succ" in chain.formula.page.text[chain.relations[0].start :][:6]:
            self._assume(Compare("==", members[0].syntax, Transposed(members[0].syntax)))
        context = tuple(test for then, test in reversed(self.context) if now.formula - then.formula <= 4)
        is_solving = bool(self.unknowns)
        links: list[Link] = []
        for n in range(len(chain.relations)):
            links.append(self._link(chain, members, n, self._moment(now.formula, now.section), links))
        if tests and (chain.role == "condition" or _could_be_condition(tests, chain)):
            self.context.append((now, tests[0] if len(tests) == 1 else Logic("and", tuple(tests))))
        elif any(relation.is_(*EQUALS) for relation in chain.relations):
            self.seen.update(key for member in members for key in self._keys(member.syntax))
            self._note_equation(members)
        written = [_member(Side(tokens, chain.formula), self.vocabulary).syntax for tokens in chain.conditions]
        written += [s for m in members if m.syntax for n in m.syntax.walk() if isinstance(n, Name) for s in n.subs if _is_proviso(s, n)]
        return Passage(tuple(links), tuple(test for test in written if test), context, is_solving)

    def _note_equation(self, members: list[Member]) -> None:
        sides = [member.syntax for member in members if member.syntax]
        if ZERO in (sides[0], sides[-1]) if sides else False:
            if any(not is_number(side) and not isinstance(side, Name) for side in sides):
                self.unknowns |= self.knowledge.usage.differentiated | {""}

    def _link(self, chain: Chain, members: list[Member], n: int, now: Moment, links: list[Link]) -> Link:
        relation, left, right = chain.relations[n], members[n], members[n + 1]
        link = Link(relation, left, right, now, "claim")
        if not relation.is_(*EQUALS):
            return replace(link, role="other")
        if chain.role == "condition":
            return replace(link, role="statement", note="a condition")
        if not left.side.tokens:
            return link
        start = max((m + 1 for m in range(n) if not chain.relations[m].is_(*EQUALS)), default=0)
        head, last = self._head(left.syntax), self._head(right.syntax)
        leading = all(earlier.role != "claim" and earlier.meaning for earlier in links[start:])
        if relation.is_("=:") and last and left.syntax:
            return self._define(link, last, members[start], chain)
        if head and n == 0 and self._is_update(head, right.syntax):
            return replace(link, role="statement", note="an update")
        if head and leading and (n == start == 0 or not self._earlier(head, now)):
            if not (last and not self._earlier(last, now) and self._earlier(head, now) and n + 2 == len(members)):
                return self._define(link, head, right, chain)
        if last and left.syntax and not self._earlier(last, now) and self._is_named_here(last, members, n, relation):
            is_gradient = has_derivative(members[start].syntax) and base_of(last.name.text) in _ERRORS
            onward = n + 2 < len(members) and not has_derivative(members[start].syntax)
            source = members[start] if is_gradient else members[n + 2] if onward else left
            return self._define(link, last, source, chain)
        previous = links[-1].meaning if links else None
        if previous and head and previous.name == head.name and previous.body == right.syntax:
            return replace(link, role="statement", note=links[-1].note)
        self._add_form(links[start:], right, now)
        return link

    def _earlier(self, head: Head, now: Moment) -> list[Meaning]:
        symbol = self.knowledge.usage.symbol
        form = symbol(head.name).form
        known = self.knowledge.all_for(head.name, form.key)
        same = [m for m in known if m.kind != "value" and (m.parameters is None or symbol(m.name).form == form)]
        return [m for m in same if head.parameters is None or m.parameters is None or _fits(m.parameters, head.parameters)]

    def _is_update(self, head: Head, body: Expr | None) -> bool:
        if body is None or head.parameters is not None:
            return False
        symbol = self.knowledge.usage.symbol
        if isinstance(body, Bracket) and DOTS in body.items:
            return False
        is_descent = any(isinstance(part, Differential) for part in body.walk()) and isinstance(body, Terms)
        if is_descent and isinstance(first := body.children[0], Name) and first.text == head.name.text:
            return True
        return symbol(head.name) in {symbol(name) for name in names_in(body)}

    def _is_named_here(self, last: Head, members: list[Member], n: int, relation: Token) -> bool:
        """Whether `... = name` introduces the name."""
        key = self.knowledge.usage.symbol(last.name).key
        before = [member.syntax for member in members[: n + 1]]
        if any(key in self._keys(side) for side in before):
            return False
        if base_of(key) in _ERRORS or not relation.is_("="):
            return not (base_of(key) == "δ" and len(last.name.subs) == 2 and relation.is_("="))
        is_new = key not in self.seen or bool(self._head(before[-1]) and self._earlier(self._head(before[-1]) or last, Moment(0, 0, 0)))
        return is_new and not any(map(has_derivative, before)) and last.name.text not in ("I", "e", "π", "σ")

    def _define(self, link: Link, head: Head, source: Member, chain: Chain) -> Link:
        name, body, now = head.name, source.syntax, link.moment
        shown = link.left.side.source if source is link.right else link.right.side.source
        earlier = self._earlier(head, now)
        if (any(meaning.is_derivative for meaning in earlier[-1:]) and not has_derivative(body)) or (
            earlier and earlier[-1].is_derivative and not isinstance(bare(body or ONE), Differential)
        ):
            return link
        is_recursive = head.parameters and body and any(call.function == name for call in applications(body))
        if is_recursive or (name.primes and (self.knowledge.meanings.get(name.text) or head.parameters)):
            return link
        statement = replace(link, role="statement", note=f"defines {shown}")
        if body is None or (isinstance(body, Bracket) and body.opener == "\\{"):
            return statement
        if _lists_entries(body, name):
            return replace(statement, note=f"lists the entries of {shown}")
        if is_number(body):
            kind = "value"
        elif base_of(name.text) in self.unknowns and head.parameters is None and name.text not in _LOSSES:
            kind = "solution"
        else:
            kind = "where" if re.search(r"\b(where|with|here)\b[^.]{0,20}$|其中", chain.formula.prose, re.I) else "formula"
        meaning = Meaning(name, body, now, link.place, f"{shown} = {source.side.source}", head.parameters, head.entry, kind)
        if kind == "value" and head.parameters is not None and earlier:
            return link
        self._add(meaning)
        if kind == "value":
            return replace(statement, note=f"a value for {shown}", meaning=meaning)
        role = "restates" if earlier and source is link.right else "claim" if has_derivative(link.left.syntax) else "statement"
        return replace(statement, role=role, meaning=meaning)

    def _add_form(self, links: list[Link], right: Member, now: Moment) -> None:
        """A later side of a definition's chain is another form of that definition."""
        first = links[0].meaning if links else None
        if first and right.syntax and not first.is_derivative and not self._is_update(Head(first.name), right.syntax):
            kind = "value" if is_number(right.syntax) else first.kind
            if not (kind != "value" and first.kind == "value") and right.syntax != ZERO:
                self._add(replace(first, body=right.syntax, moment=now, kind=kind))
                self.knowledge.equate(first.moment, now)


def _is_parameter(item: Expr) -> bool:
    if isinstance(item, Factors) and len(item.items) == 2:
        return isinstance(item.items[0], Name) and isinstance(unwrap(item.items[1]), Bracket)
    return (not isinstance(item, Terms | Factors | Num | Big) and not is_number(item)) or (not item.children and not isinstance(item, Num))


def _fits(parameters: tuple[Expr, ...], arguments: tuple[Expr, ...]) -> bool:
    pairs = zip(parameters, arguments, strict=False)
    return len(parameters) == len(arguments) and all((isinstance(p, Name) and isinstance(a, Name)) or p == a for p, a in pairs)


def _lists_entries(body: Expr, name: Name) -> bool:
    """Whether `body` is like `(x_1, ..., x_n)` for the name `x`."""
    names = list(names_in(body))
    is_list = any(part == DOTS or type(part).__name__ in ("Run", "Stack") or (isinstance(part, Bracket) and len(part.items) > 1) for part in [unwrap(body)])
    own = all(other.text.lower() == name.text.lower() and (other.subs or other.labels) for other in names)
    return is_list and bool(names) and own


def _could_be_condition(tests: list[Compare], chain: Chain) -> bool:
    simple = all(part.size <= 4 for test in tests for part in test.children)
    stated = any(test.op != "==" or isinstance(test.right, Num) or isinstance(test.right, Name) for test in tests)
    return simple and stated and not chain.formula.display and not has_derivative(tests[0])


def _is_proviso(sub: Expr, name: Name) -> bool:
    """Whether `sub` is the `k ≠ j` of `γ_{k (k ≠ j)}`, and not the test of an indicator."""
    return isinstance(sub, Compare) and len(name.subs) > 1
