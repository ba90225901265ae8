"""The Hessian and its diagonal, for code: forward mode over the backward pass, in factored form.

The derivative of an array by a parameter would be as large as both together. Here it is kept as a short sum
of products of deltas and smaller arrays, so that the diagonal can be taken before anything large is built.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations, count

from symderiv.calculus import polynomials as P
from symderiv.calculus.deltas import by_pattern, collapsed, settled
from symderiv.calculus.polynomials import Monomial, Poly
from symderiv.calculus.rules import Differentiation
from symderiv.calculus.simplifier import Simplifier
from symderiv.model.expr import Add, Delta, Div, Expr, Index, Mul, Neg, Over, Ref, add, div, mul, neg, total
from symderiv.model.indices import canonical, dims, fresh, replace_refs, substitute
from symderiv.model.structure import Definition, Model, needed

_MAX_TERMS = 16
_UNLIMITED = 1 << 60


def curvature(
    program: Model, gradient: str, by: str, name: str, simplifier: Simplifier, diagonal: bool
) -> list[Definition]:
    """Helpers, and last `name`: the derivative of the definition `gradient` by `by`, or its diagonal."""
    sweep = _Sweep(program, by, simplifier)
    target = program.defined[gradient]
    for definition in needed(program.definitions, [gradient]):
        if definition is not target and not definition.body.names.isdisjoint(sweep.slopes):
            terms = sweep.compressed(sweep.terms(definition), definition.indices)
            sweep.slopes[definition.name] = definition.indices, terms
    terms, indices = sweep.terms(target), target.indices + sweep.entry
    if diagonal:
        same = dict(zip(sweep.entry, target.indices, strict=True))
        terms, indices = [collapsed(settled(substitute(term, same))) for term in terms], target.indices
    result = Definition(name, indices, add(*sweep.compressed(terms, target.indices)), dims(indices))
    kept = _on_diagonals(list(needed([*sweep.helpers, result], [name])))
    return [replace(d, body=simplifier.tidied(d.body)) for d in kept]


class _Sweep:
    def __init__(self, program: Model, by: str, simplifier: Simplifier) -> None:
        self.program, self.simplifier, self.algebra = program, simplifier, simplifier.algebra
        shape = program.shapes[by]
        self.entry = tuple(Index(f"#by{n}", dim) for n, dim in enumerate(shape))
        own = fresh(shape)
        self.slopes = {by: (own, [mul(*map(Delta, own, self.entry))])}
        """For each name that varies, its indices and the terms of its derivative."""
        self.helpers: list[Definition] = []
        self._helpers: dict[Expr, str] = {}
        self._names = (name for n in count(1) if (name := f"curvature_{n}") not in program.taken)

    def terms(self, definition: Definition) -> list[Expr]:
        terms = []
        for name in sorted(definition.body.names & self.slopes.keys()):
            own, slope = self.slopes[name]
            inner = tuple(Index(f"#inner{n}", index.dim) for n, index in enumerate(own))
            local = collapsed(Differentiation.by(Ref(name, inner)).of(definition.body))
            for pattern, part in by_pattern(local).items():
                for piece in _separated(self.simplifier.shortest(part)):
                    for term in slope:
                        outer = substitute(term, dict(zip(own, inner, strict=True)))
                        terms.append(collapsed(total(inner, mul(*pattern, piece, outer))))
        return terms

    def compressed(self, terms: list[Expr], indices: tuple[Index, ...]) -> list[Expr]:
        """The same sum, with each contraction named, and terms merged where that builds nothing larger."""
        algebra = self.algebra
        algebra.work = _UNLIMITED

        def named_sums(atom: int, exponent: P.Exponent) -> Poly | None:
            own = algebra.atoms[atom]
            return algebra.power(self._named(own.tree), exponent) if own.kind == "sum" else None

        poly = P.plus(*(algebra.normal(piece) for term in terms for piece in _separated(term)))
        poly = self.simplifier.expansion.rewritten(poly, named_sums)
        while len(poly) > 1:
            excess, one, other = min((self._excess(a, b, indices), a, b) for a, b in combinations(poly, 2))
            if excess and len(poly) <= _MAX_TERMS:
                break
            pair = {one: poly[one], other: poly[other]}
            shared = P.common(pair)
            bracket = self._named(algebra.tree(P.scaled(pair, 1, P.raised(shared, -1))))
            poly = P.plus(P.minus(poly, pair), P.scaled(bracket, 1, shared))
        return [algebra.tree({monomial: coefficient}) for monomial, coefficient in poly.items()]

    def _excess(self, one: Monomial, other: Monomial, indices: tuple[Index, ...]) -> int:
        """0 if the bracket that merges two terms is no larger than an array at hand; else its axes."""
        trees = [self.algebra.atoms[atom].tree for atom, _ in set(one) ^ set(other)]
        spanned = frozenset().union(*(tree.free for tree in trees))
        if any(isinstance(tree, Delta) for tree in trees):
            return 2 * len(spanned)
        at_hand = [frozenset(indices), frozenset(self.entry), *(tree.free for tree in trees)]
        return 0 if any(spanned <= axes for axes in at_hand) else len(spanned)

    def _named(self, expr: Expr) -> Poly:
        indices, form = canonical(expr)
        if form not in self._helpers:
            self._helpers[form] = next(self._names)
            self.helpers.append(Definition(self._helpers[form], indices, expr, dims(indices)))
        return self.algebra.normal(Ref(self._helpers[form], indices))


def _separated(expr: Expr) -> list[Expr]:
    """Terms that sum to `expr`, with no bracket that holds a delta or is larger than every array in it."""
    match expr:
        case Add(terms):
            is_covered = any(isinstance(part, Ref) and part.free >= expr.free for part in expr.walk())
            if any(by_pattern(expr)) or not is_covered:
                return [piece for term in terms for piece in _separated(term)]
        case Neg(arg):
            return [neg(piece) for piece in _separated(arg)]
        case Div(top, bottom):
            return [div(piece, bottom) for piece in _separated(top)]
        case Mul(factors):
            pieces = [mul()]
            for factor in factors:
                own = _separated(factor) if len(pieces) <= _MAX_TERMS else [factor]
                pieces = [mul(piece, other) for piece in pieces for other in own]
            return pieces
        case Over("sum" | "mean", _, body):
            return [replace(expr, body=piece) for piece in _separated(body)]
    return [expr]


def _on_diagonals(definitions: list[Definition]) -> list[Definition]:
    """The definitions, with each helper that is only read on a diagonal cut down to that diagonal."""
    users: dict[str, list[int]] = {}
    for place in reversed(range(len(definitions))):
        helper, readers = definitions[place], users.get(definitions[place].name, [])
        uses = [
            p.subs
            for r in readers
            for p in definitions[r].body.walk()
            if isinstance(p, Ref) and p.name == helper.name
        ]
        columns = list(zip(*uses, strict=True))
        first = [columns.index(column) for column in columns]
        if len(set(first)) < len(first):
            kept = sorted(set(first))
            indices = tuple(helper.indices[axis] for axis in kept)
            body = collapsed(settled(helper.at(tuple(helper.indices[axis] for axis in first))))
            definitions[place] = Definition(helper.name, indices, body, dims(indices))

            def narrowed(use: Ref, kept: list[int] = kept) -> Expr:
                return Ref(use.name, tuple(use.subs[axis] for axis in kept))

            for r in readers:
                definitions[r] = replace(
                    definitions[r], body=replace_refs(definitions[r].body, narrowed, [helper.name])
                )
        for name in definitions[place].body.names:
            users.setdefault(name, []).append(place)
    return definitions
