"""Seeded random points, with small unequal lengths, and the silent facts that can be imposed on them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, cycle
from typing import Any
from zlib import crc32

import numpy as np

from symderiv.checker.judging.arrays import Array
from symderiv.checker.meaning.claims import Claim
from symderiv.checker.meaning.knowledge import Fact
from symderiv.checker.meaning.usage import base_of
from symderiv.model.expr import ONE, Add, Compare, Delta, Expr, Logic, Neg, Num, Ref

LENGTHS = ((3, 4, 5, 2), (5, 4, 3, 2), (2, 3))
"""The usual lengths, then others for a matrix that was singular, then small ones."""
_LABEL_LETTERS = ("y", "t", "Y", "T", "d", "target", "label")
_SCALES = frozenset("δελγασ²τβηνκρ")
"""Scalars that are positive by custom."""


@dataclass(frozen=True)
class Proviso:
    """A silent fact: about the values of the input `name`, or a `test` on indices."""

    kind: str
    name: str = ""
    axis: int = -1
    test: Expr | None = None


def lengths(claim: Claim, usual: tuple[int, ...], tight: bool) -> dict[str, int]:
    """A length for each axis. If `tight`, one whose entries are numbered ends at the last of them."""
    dims = claim.reading.dims
    known, spare = dims.lengths(), cycle(usual)
    used = [dims.root(dim) for variable in claim.reading.inputs.values() for dim in variable.shape]
    chosen = {}
    for root in dict.fromkeys([*used, *known]):
        length = known[root]
        numbered = max(length.entries, 2) if tight and length.entries else 0
        chosen[root] = max(length.exactly or numbered or next(spare), length.entries)
    return {name: chosen[root] for name, root in dims.roots().items()}


@lru_cache(maxsize=2_000)
def _uniform(name: str, shape: tuple[int, ...], stream: int) -> Array:
    return np.random.default_rng([crc32(name.encode()), stream]).random(shape)


def draw(claim: Claim, sizes: dict[str, int], spread: str, count: int, provisos: tuple[Proviso, ...], inverts: bool) -> dict[str, Array]:
    """Each input at `count` points: all between 0 and 1 (`unit`), larger (`wide`) or of both signs (`signed`)."""
    r = claim.reading
    varied = {slope.by for slope in r.slopes}
    inputs = {}
    for name, variable in r.inputs.items():
        shape = (count, *(sizes[dim.name] for dim in variable.shape))  # type: ignore[attr-defined]
        values = np.round(0.1 + 0.8 * _uniform(name, shape, 0), 3)
        is_positive = Fact("positive", variable.key) in r.knowledge.facts
        is_positive |= not variable.shape and set(base_of(name)) <= _SCALES and name not in varied
        if spread == "wide" or (spread == "signed" and not is_positive):
            scale = 0.5 + 5 * _uniform(name, (count, *[1] * len(variable.shape)), 1) ** 2
            values = scale * (values if spread == "wide" else 2.5 * values - 1.25)
        if inverts and len(shape) > 2 and shape[-1] == shape[-2]:
            values = values + 2 * np.eye(shape[-1])
        if name in r.labels:
            values = np.floor(_uniform(name, shape, 0) * sizes[r.labels[name].name])  # type: ignore[attr-defined]
        for proviso in provisos:
            if proviso.name == name:
                values = _imposed(proviso, values, _uniform(name, shape, 2))
        inputs[name] = values
    return inputs


def _imposed(proviso: Proviso, values: Array, chance: Array) -> Array:
    if proviso.kind == "simplex":
        return (0.1 + chance) / (0.1 + chance).sum(proviso.axis, keepdims=True)
    if proviso.kind == "one-hot":
        return (chance == chance.max(proviso.axis, keepdims=True)).astype(float)
    if proviso.kind == "symmetric":
        return (values + values.swapaxes(-1, -2)) / 2
    ones = (chance[:1] < 0.5) ^ (np.arange(len(values)) % 2 == 1).reshape(-1, *[1] * (values.ndim - 1))
    ones = np.concatenate([ones[:2], chance[2:] < 0.5])  # both values occur, whatever the chance
    return np.where(ones, 1.0, 0.0 if proviso.kind == "binary" else -1.0)


def unspecified(module: Any, name: str, order: int, u: Any) -> Any:
    """A derivative of a smooth function with values between 0 and 1, given NumPy or an mpmath context."""
    a, b, c, d = map(float, _uniform(name, (4,), 3))
    turn = order * module.pi / 2
    waves = [(0.25, 0.7 + 0.5 * a, 6 * b), (0.15, 1.5 + 0.5 * c, 6 * d)]
    return 0.5 * (not order) + sum(size * rate**order * module.sin(rate * u + phase + turn) for size, rate, phase in waves)


def parts_of(claim: Claim) -> Iterator[Expr]:
    for expr in (claim.left, claim.right, *([claim.given] if claim.given else [])):
        yield from expr.walk()
    for definition in claim.reading.definitions.values():
        yield from definition.body.walk()


def evident(claim: Claim, parts: list[Expr]) -> tuple[Proviso, ...]:
    """An input that is compared with 0, 1 or -1 must be able to take that value."""
    kinds: dict[str, str] = {}
    for part in parts:
        if isinstance(part, Compare) and part.op in ("==", "!=") and isinstance(part.left, Ref):
            if part.left.name in claim.reading.inputs and part.left.name not in claim.reading.labels:
                if part.right == Neg(ONE):
                    kinds[part.left.name] = "signs"
                elif isinstance(part.right, Num) and part.right.value in (0, 1):
                    kinds.setdefault(part.left.name, "binary")
    return tuple(Proviso(kind, name) for name, kind in kinds.items())


def silent_facts(claim: Claim, parts: list[Expr]) -> list[tuple[Proviso, ...]]:
    """The facts worth trying, alone or together."""
    r = claim.reading
    varied = {slope.by for slope in r.slopes}
    complements = {
        term.arg.name
        for part in parts
        if isinstance(part, Add) and part.terms[0] == ONE
        for term in part.terms[1:2]
        if isinstance(term, Neg) and isinstance(term.arg, Ref)
    }
    found: list[Proviso] = []
    symmetric: list[Proviso] = []
    for name, variable in r.inputs.items():
        stated = {fact.kind for fact in r.knowledge.facts if fact.key == variable.key}
        is_label = name not in r.labels and base_of(variable.key) in _LABEL_LETTERS and "_hat" not in name
        is_target = is_label or (name not in varied and base_of(variable.key) in ("p", "q", "P", "π") and name not in r.labels)
        if variable.shape and (is_target or "simplex" in stated):
            found += [Proviso("simplex", name, axis) for axis in (-1, -2)[: len(variable.shape)]]
        if (name not in varied and is_label) or "binary" in stated or (name in complements and name not in varied and not name.startswith("#") and base_of(name) not in _SCALES):
            found.append(Proviso("binary", name))
        if (name not in varied and is_label) or "signs" in stated:
            found.append(Proviso("signs", name))
        if variable.shape and is_label and name not in varied:
            found.append(Proviso("one-hot", name))
        is_square = len(variable.shape) == 2 and r.dims.same(*variable.shape)
        if is_square and ("symmetric" in stated or (name in claim.squares and base_of(name) not in ("W", "w", "X", "x"))):
            symmetric.append(Proviso("symmetric", name))
    found += _on_indices(claim, parts)
    together = [tuple(symmetric)] * (len(symmetric) > 1)
    stated_ones = tuple({p.name: p for p in reversed(found + symmetric) if is_stated(claim, p)}.values())
    return list(dict.fromkeys([stated_ones] * bool(stated_ones) + [(p,) for p in found + symmetric] + together))


def _on_indices(claim: Claim, parts: list[Expr]) -> Iterator[Proviso]:
    r = claim.reading
    lettered = [index for index in claim.free if not index.name.startswith("#")]
    for one, other in combinations(lettered, 2):
        if r.dims.same(one.dim, other.dim):
            yield Proviso("distinct", test=Logic("not", (Delta(one, other),)))
    for name, values in r.labels.items():
        subs = [next((i for i in lettered if r.dims.same(i.dim, dim)), None) for dim in r.inputs[name].shape]
        for index in lettered:
            if r.dims.same(index.dim, values) and all(subs):
                yield Proviso("label", test=Delta(index, Ref(name, tuple(sub for sub in subs if sub))))


def is_stated(claim: Claim, proviso: Proviso) -> bool:
    variable = claim.reading.inputs.get(proviso.name)
    return bool(variable and Fact(proviso.kind, variable.key) in claim.reading.knowledge.facts)


def size_of(claim: Claim, sizes: dict[str, int]) -> int:
    """The entries of the largest input."""
    shapes = (variable.shape for variable in claim.reading.inputs.values())
    return max((math.prod(sizes[dim.name] for dim in shape) for shape in shapes), default=1)  # type: ignore[attr-defined]
