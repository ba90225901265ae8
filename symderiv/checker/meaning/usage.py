"""How a document uses its symbols, and from that which scripts are indices and which are part of a name."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from symderiv.checker.text.syntax import (
    Big,
    Bracket,
    Differential,
    Factors,
    Invoked,
    Name,
    Offset,
    Power,
    Primed,
    Run,
    Shorthand,
    Subscripted,
    Transposed,
    Word,
    bare,
    letter_of,
)
from symderiv.checker.text.vocabulary import built_in
from symderiv.model.expr import Compare, Expr, Num, Slice, num

TWO = num(2)
_USUAL_INDICES = frozenset("ijk")
_USUAL_FUNCTIONS = frozenset(["f", "g", "h", "σ", "φ", "ψ", "ς", "ℓ", "P", "Φ"])


class Form(NamedTuple):
    """A symbol with so many indices: `x`, `x_j` and `x^{(i)}_j` are three forms of the key `x`."""

    key: str
    labels: int = 0
    subs: int = 0

    @property
    def indices(self) -> int:
        return self.labels + self.subs


class Symbol(NamedTuple):
    key: str
    """The base with the scripts that are part of its name, spelt as in the model language."""
    labels: tuple[Expr, ...] = ()
    subs: tuple[Expr, ...] = ()

    @property
    def form(self) -> Form:
        return Form(self.key, len(self.labels), len(self.subs))


def base_of(key: str) -> str:
    return key.partition("_")[0].rstrip("'")


def script_text(script: Expr) -> str:
    match script:
        case Num(value):
            return str(value)
        case Offset(letter, by):
            return f"{letter}{by:+}" if by else letter
        case Word(text):
            return text
        case Name(text, subs, labels, primes):
            return text + "'" * primes + "".join(map(script_text, subs + labels))
    return "".join(map(script_text, script.children))


def unwrap(item: Expr) -> Expr:
    """What carries the scripts of `item`."""
    while isinstance(item, Power | Transposed | Subscripted | Primed):
        item = item.base
    return item


def rewrap(item: Expr, core: Expr) -> Expr:
    """`item` with `core` in place of what carries its scripts."""
    if isinstance(item, Power | Transposed | Subscripted | Primed):
        return replace(item, base=rewrap(item.base, core))
    return core


def applications(expr: Expr) -> Iterator[Invoked]:
    """Each name that a bracket follows, be it a call or a product."""
    for part in expr.walk():
        if isinstance(part, Invoked):
            yield part
        elif isinstance(part, Factors):
            for (name, item), join in zip(pairwise(part.items), part.joins[1:], strict=True):
                bracket = unwrap(item)
                if isinstance(name, Name) and isinstance(bracket, Bracket) and bracket.opener in "([" and not join:
                    yield Invoked(name, bracket.items)


def script_letters(expr: Expr) -> list[str]:
    """The letters in the scripts of `expr` that no sum within it binds, with repeats."""
    if isinstance(expr, Name | Subscripted):
        scripts = expr.subs + expr.labels if isinstance(expr, Name) else expr.subs
        inner = [] if isinstance(expr, Name) else script_letters(expr.base)
        return inner + [x for s in scripts for x in ([letter_of(s)] if letter_of(s) else script_letters(s))]
    if isinstance(expr, Invoked):
        return [letter for part in (expr.function, *expr.args) for letter in script_letters(part)]
    found: list[str] = []
    bound: set[str] = set()
    for child in expr.children:
        found += [letter for letter in script_letters(child) if letter not in bound]
        if isinstance(child, Big) and isinstance(expr, Factors | Run):
            bound.update(child.letters)
    return found


def names_in(expr: Expr) -> Iterator[Name]:
    """The symbols in `expr`, without those that are only scripts or limits."""
    if isinstance(expr, Name):
        yield expr
        for sub in expr.subs:
            if isinstance(sub, Name) and not letter_of(sub):
                yield sub
    elif isinstance(expr, Invoked):
        for part in (expr.function, *expr.args):
            yield from names_in(part)
    elif not isinstance(expr, Big):
        for child in [expr.base] if isinstance(expr, Subscripted) else expr.children:
            yield from names_in(child)


@dataclass
class Usage:
    indices: set[str] = field(default_factory=lambda: set(_USUAL_INDICES))
    """Letters that are indices wherever they are subscripts."""
    samples: set[str] = field(default_factory=lambda: {"i"})
    """Letters that are indices as labels too."""
    steps: set[str] = field(default_factory=set)
    """Letters that take offsets. They count layers or times, and so are part of a name."""
    slots: set[tuple[str, int, int]] = field(default_factory=set)
    """Where a base takes an index: the base, its number of subscripts, and the place among them."""
    sizes: set[str] = field(default_factory=set)
    alone: set[str] = field(default_factory=set)
    """Names that occur with no script."""
    arrays: set[str] = field(default_factory=set)
    """Bases that are somewhere bold, transposed or subscripted."""
    functions: set[str] = field(default_factory=set)
    differentiated: set[str] = field(default_factory=set)
    squares: set[str] = field(default_factory=set)
    """Names whose square is a variable in its own right, as σ² is."""
    forms: dict[str, set[Form]] = field(default_factory=lambda: defaultdict(set))
    counts: Counter[str] = field(default_factory=Counter)
    """How often each base occurs."""
    _symbols: dict[Name, Symbol] = field(default_factory=dict)

    def learn(self, sides: list[Expr], ranks: Iterable[tuple[Name, int]]) -> None:
        """Take in all the document's sides, and the ranks that it declares."""
        for side in sides:
            self._note(side)
        names = {name: None for side in sides for name in names_in(side)}
        for name, rank in ranks:
            self.arrays.update([name.text] * bool(rank))
            count = len(name.subs) + rank
            self.slots.update((name.text, count, n) for n in range(len(name.subs), count))
        for _ in range(2):
            for name in names:
                for n, sub in enumerate(name.subs):
                    slot, letter = (name.text, len(name.subs), n), letter_of(sub)
                    if letter in self.indices and not self._spells_word(name):
                        self.slots.add(slot)
                    elif letter and slot in self.slots and letter not in self.alone and letter.islower():
                        self.indices.add(letter)
        for name in names:
            form = self.symbol(name).form
            self.forms[form.key].add(form)

    def _note(self, side: Expr) -> None:
        for part in side.walk():
            match part:
                case Big(_, letters, _, high):
                    self.indices.update(letters)
                    self.sizes.update(self.symbol(name).key for name in (names_in(high) if high else ()))
                    labelled = {letter_of(label) for name in names_in(side) for label in name.labels}
                    self.samples.update(labelled.intersection(letters))
                case Offset(letter, by) if by:
                    self.steps.add(letter)
                case Transposed(Name(text)):
                    self.arrays.add(text)
                case Subscripted(base, subs) if not (isinstance(base, Bracket) and base.opener in "‖|"):
                    self.indices.update(letter_of(sub) for sub in subs if letter_of(sub) not in self.alone)
                case Shorthand(Name(text)):
                    self.differentiated.add(text)
                case Differential(by, top):
                    for variable in map(bare, (*by, *([top] if top else []))):
                        if isinstance(core := unwrap(variable), Name):
                            self.differentiated.add(core.text)
                        if variable in by and isinstance(variable, Power) and variable.exponent == TWO:
                            self.squares.update([core.text] if isinstance(core, Name) else [])
        self.indices.discard("")
        self._symbols.clear()
        for name in names_in(side):
            self.counts[name.text] += 1
            (self.arrays if name.bold or name.subs else self.alone).add(name.text)
        for call in applications(side):
            if call.function.primes or _is_plain(call.args):
                self.functions.add(call.function.text)

    def _spells_word(self, name: Name) -> bool:
        letters = [letter_of(sub) for sub in name.subs]
        return len(letters) > 2 and all(letters) and sum(letter not in self.indices for letter in letters) > 1

    def is_function(self, name: Name) -> bool:
        """Whether a bracket after `name` is more likely its argument than a factor."""
        return name.text in self.functions or bool(built_in(name.text)) or name.text == "σ"

    def could_be_function(self, name: Name) -> bool:
        return self.is_function(name) or name.text in _USUAL_FUNCTIONS or len(base_of(name.text)) > 1

    def symbol(self, name: Name, bound: Container[str] = (), entries_from: int | None = None) -> Symbol:
        """`name` parted into its key and its indices.

        The letters in `bound` are indices for certain, and so are numbers from `entries_from` up.
        """
        if entries_from is not None or (bound and (name.subs or name.labels)):
            return self._symbol(name, bound, entries_from)
        if name not in self._symbols:
            self._symbols[name] = self._symbol(name, (), None)
        return self._symbols[name]

    def _symbol(self, name: Name, bound: Container[str], entries_from: int | None) -> Symbol:
        scripts = [sub for sub in name.subs if not isinstance(sub, Compare)]
        is_word = self._spells_word(name) and not any(letter_of(sub) in bound for sub in scripts)
        subs: list[Expr] = []
        tags = ["".join(map(script_text, scripts))] * is_word
        for n, sub in enumerate([] if is_word else scripts):
            letter = letter_of(sub)
            stem = letter.rstrip("'")
            if letter:
                usual = stem in self.indices or (name.text, len(scripts), n) in self.slots
                is_index = letter in bound or (usual and stem not in self.steps)
            elif isinstance(sub, Num):
                is_index = entries_from is not None and sub.value >= entries_from
            elif isinstance(sub, Offset) and sub.letter in bound:
                is_index = True
            else:
                is_index = isinstance(sub, Slice | Name) or (isinstance(sub, Word) and sub.text in bound)
            if isinstance(sub, Name) and not letter and sub.text in bound:  # y_{t_k} has two indices
                subs += [Name(sub.text), *sub.subs]
            elif is_index:
                subs.append(sub)
            else:
                tags.append(script_text(sub))
        labels, marks = [], []
        for label in name.labels:
            letter = letter_of(label)
            is_sample = letter in self.samples and letter not in self.steps
            if letter in bound or is_sample or (isinstance(label, Offset) and label.letter in bound):
                labels.append(Name(label.letter) if isinstance(label, Offset) and not label.by else label)
            else:
                marks.append(script_text(label))
        key = "_".join([name.text, *tags, *["prime"] * name.primes]) + (f"__{','.join(marks)}" if marks else "")
        return Symbol(key, tuple(labels), tuple(subs))


def _is_plain(args: tuple[Expr, ...]) -> bool:
    """Whether nobody would put these brackets around a factor."""
    return len(args) > 1 or isinstance(args[0], Name | Compare)
