"""The numbers of a worked example: checks what the user gave, and evaluates the rest."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from symderiv.calculus.steps import Working
from symderiv.errors import SymderivError
from symderiv.model.evaluate import Bound, Point, Position, precise
from symderiv.model.expr import Add, Call, Compare, Const, Expr, Logic, Neg, Num, Over, Ref, Size, num
from symderiv.model.functions import ALIASES, FUNCTIONS, Real
from symderiv.model.indices import dims, in_order
from symderiv.model.scope import suggestion
from symderiv.model.shapes import shape_text
from symderiv.model.structure import Assumption, Input, Model
from symderiv.notation.sym import to_sym

MAX_ENTRIES = 400
"""In one array: more than a page can show."""

MAX_OPERATIONS = 300_000

_TOLERANCE = 1e-9
_DIGITS = 400
"""So many that what is left of an exact cancellation is 0 as a float."""
_LARGEST = 10**1000

Array = tuple[tuple[int, ...], dict[Position, float]]
"""The length of each axis, and the entries."""


class _BoundedPoint(Point):
    def value(self, expr: Expr, bound: Bound | None = None) -> Any:
        found = super().value(expr, bound)
        # The sine of a number with a billion digits would take for ever. Infinity marks an entry to skip.
        if _LARGEST < abs(found) < math.inf:
            raise OverflowError
        return found


@dataclass(frozen=True)
class Values:
    model: Model
    point: Point
    functions: Mapping[str, str]
    """The built-in that stands for each unspecified function."""

    @cached_property
    def _has_infinity(self) -> bool:
        """Whether the model writes ∞ itself, as for an entry that a maximum must skip."""
        return any(Const("inf") in definition.body.walk() for definition in self.model.definitions)

    def lengths(self, name: str) -> tuple[int, ...]:
        return tuple(map(self.point.length, self.model.shapes[name]))

    def positions(self, name: str) -> list[Position]:
        return self.point.positions(self.model.shapes[name])

    def entry(self, name: str, position: Position) -> Real:
        return self.of(Ref(name, tuple(map(num, position))))

    def of(self, expr: Expr) -> Real:
        """The value in high precision."""
        try:
            value = self.point.value(expr)
            if math.isfinite(value) or (math.isinf(value) and self._has_infinity):
                return value
        except (ArithmeticError, ValueError, TypeError):
            pass
        raise SymderivError(
            f"at these values {to_sym(expr)} is not a finite real number", hint="choose other values"
        )


def values_at(working: Working, at: Mapping[str, object]) -> Values:
    model = working.full
    inputs = [i.name for i in model.inputs]
    for name in at:
        if name not in (known := [*inputs, *model.unspecified, *model.dimensions]):
            hint = suggestion(name, known) or f"its inputs are {', '.join(inputs)}"
            raise SymderivError(f"{name} is not an input of this model", hint=hint)
    if missing := [name for name in (*inputs, *model.unspecified) if name not in at]:
        hint = "give each as in x=2, w=[1,2], W=[[1,2],[3,4]] or g=tanh"
        raise SymderivError(f"the worked example needs a value for {', '.join(missing)}", hint=hint)
    arrays = {name: _array(name, at[name], len(model.shapes[name])) for name in inputs}
    functions = {name: _function(name, at[name]) for name in model.unspecified}
    context = precise(_DIGITS)

    def unspecified(name: str, order: int, argument: Any) -> Any:
        return context.diff(lambda u: FUNCTIONS[functions[name]].evaluate(context, u), argument, order)

    def entry(name: str, position: Position) -> Any:
        return context.mpf(repr(arrays[name][1][position]))

    point = _BoundedPoint(model.defined, _sizes(model, arrays, at), entry, context, unspecified)
    values = Values(model, point, functions)
    for name in model.shapes:
        if math.prod(values.lengths(name)) > MAX_ENTRIES:
            raise _too_large(name)
    if (
        sum(_operations(d.body, point) * math.prod(values.lengths(d.name)) for d in model.definitions)
        > MAX_OPERATIONS
    ):
        raise SymderivError(
            f"this worked example is over the limit of {MAX_OPERATIONS:,} operations",
            hint="choose smaller arrays",
        )
    for labels in (i for i in model.inputs if i.labels):
        _check_labels(labels, values)
    # In order, so that no evaluation recurses through the whole model.
    for definition in model.definitions:
        for position in values.positions(definition.name):
            values.entry(definition.name, position)
    for written, lowered in zip(working.model.assumptions, model.assumptions, strict=True):
        if not _holds(lowered, values):
            stated = (
                to_sym(written.subject)
                if written.kind == "holds"
                else f"{written.kind}({to_sym(written.subject)})"
            )
            raise SymderivError(
                f"these values break the assumption {stated}", hint="the derivation relies on it"
            )
    return values


def _operations(expr: Expr, point: Point) -> int:
    repeats = math.prod(map(point.length, dims(expr.indices))) if isinstance(expr, Over) else 1
    return 1 + repeats * sum(_operations(child, point) for child in expr.children)


def _too_large(name: str) -> SymderivError:
    return SymderivError(f"{name} would be over the limit of {MAX_ENTRIES} entries for a worked example")


def _array(name: str, value: object, rank: int) -> Array:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not rank:
        if not isinstance(value, int | float | Fraction) or not -1e300 < value < 1e300:
            raise SymderivError(f"the value of {name} has {repr(value)[:40]} where a finite number belongs")
        return (), {(): float(value)}
    if not isinstance(value, Sequence) or isinstance(value, str) or not value:
        raise SymderivError(f"the value of {name} has {repr(value)[:40]} where a list belongs")
    if len(value) > MAX_ENTRIES:
        raise _too_large(name)
    rows = [_array(name, item, rank - 1) for item in value]
    if len({lengths for lengths, _ in rows}) > 1:
        raise SymderivError(f"the rows of {name} differ in length")
    entries = {(n, *position): entry for n, (_, own) in enumerate(rows) for position, entry in own.items()}
    return (len(rows), *rows[0][0]), entries


def _function(name: str, value: object) -> str:
    chosen = ALIASES.get(str(value), str(value))
    if chosen not in FUNCTIONS or FUNCTIONS[chosen].arity != 1:
        raise SymderivError(
            f"{name} must be the name of a built-in function of one number, as in {name}=tanh"
        )
    return chosen


def _sizes(model: Model, arrays: Mapping[str, Array], at: Mapping[str, object]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name in model.dimensions:
        if name in at:
            size = at[name]
            if not isinstance(size, int) or size < 1:
                raise SymderivError(f"the dimension {name} must be a whole number above 0")
            sizes[name] = size
    for name, (lengths, _) in arrays.items():
        shape = model.shapes[name]
        for dim, length in zip(shape, lengths, strict=True):
            wanted = sizes.setdefault(dim.name, length) if isinstance(dim, Size) else _fixed(dim)
            if wanted != length:
                cause = f"{name} is {shape_text(shape)}, so it needs {wanted} entries where it has {length}"
                raise SymderivError(cause)
    if unknown := [name for name in model.dimensions if name not in sizes]:
        raise SymderivError(
            f"the values do not show the size of {unknown[0]}", hint=f"add it, as in {unknown[0]}=3"
        )
    return sizes


def _fixed(dim: Expr) -> int:
    assert isinstance(dim, Num)
    return int(dim.value)


def _check_labels(labels: Input, values: Values) -> None:
    assert labels.labels is not None
    count = values.point.length(labels.labels)
    for position in values.positions(labels.name):
        label = float(values.entry(labels.name, position))
        if not (label.is_integer() and 0 <= label < count):
            raise SymderivError(
                f"{labels.name} holds {label:g}, but its labels are the whole numbers from 0 to {count - 1}"
            )


def _holds(assumption: Assumption, values: Values) -> bool:
    subject, point = assumption.subject, values.point
    if assumption.kind == "holds":
        indices = in_order(subject)
        test = _tolerant(subject)
        return all(
            point.value(test, dict(zip(indices, p, strict=True))) for p in point.positions(dims(indices))
        )
    import numpy as np

    assert isinstance(subject, Ref)
    entries = [float(values.entry(subject.name, position)) for position in values.positions(subject.name)]
    matrix = np.reshape(entries, values.lengths(subject.name))
    if not np.allclose(matrix, matrix.swapaxes(-1, -2), rtol=_TOLERANCE, atol=0):
        return False
    return assumption.kind == "symmetric" or bool(np.linalg.eigvalsh(matrix).min() > 0)


def _tolerant(test: Expr) -> Expr:
    """`test`, with each equality allowed the rounding of numbers as typed."""
    if isinstance(test, Compare) and test.op == "==":
        return Compare("<=", Call("abs", (Add((test.left, Neg(test.right))),)), Num(Fraction(_TOLERANCE)))
    return test.map(_tolerant) if isinstance(test, Logic) else test
