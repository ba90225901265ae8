"""A worked example: numbers carried forward through the model, and back through its derivatives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from symderiv.calculus.steps import Stage, Working
from symderiv.documents.forms import as_written, in_use, matrix_form, polished, whole
from symderiv.documents.graphs import graph
from symderiv.documents.outline import Block, Formulas, Line, Section, paragraph
from symderiv.documents.scribe import Scribe
from symderiv.documents.values import Values, values_at
from symderiv.model.expr import (
    Add,
    Call,
    Delta,
    Derivative,
    Expr,
    Neg,
    Num,
    Over,
    Ref,
    Size,
    Unspecified,
    div,
    num,
)
from symderiv.model.indices import dims, substitute
from symderiv.notation.boxes import (
    COMMA,
    EQUALS,
    QUAD,
    Box,
    Grid,
    items_of,
    joined,
    parenthesised,
    relation,
    row,
)
from symderiv.notation.derivatives import named
from symderiv.notation.measure import width
from symderiv.notation.text import text

_DIGITS = 4
_MAX_COLUMNS = 6
_MAX_WRITTEN_OUT = 45
"""Nodes in a formula with its numbers filled in."""

_SHARED_LINE = 22

_ABOUT = relation("≈")


def worked_section(working: Working, scribe: Scribe, at: Mapping[str, object], pictured: bool) -> Section:
    example = _Example(values_at(working, at), scribe, {d: name for name, d in working.derivatives.items()})
    full = working.full
    blocks: list[Block] = [
        paragraph("Take"),
        _side_by_side([line for i in full.inputs for line in example.given(i.name)]),
    ]
    if full.labels and not working.model.counts_from_zero:
        blocks.append(paragraph("where the labels, like all indices here, count from 1."))
    argument = Ref(scribe.spare_letter())
    chosen = example.values.functions.items()
    if functions := [scribe.line(Unspecified(g, 0, argument), Call(name, (argument,))) for g, name in chosen]:
        blocks += [paragraph("with"), _equations(functions)]
    forward = [line for d in working.program.definitions for line in example.forward(d.name, working)]
    backward = [line for stage in working.stages for line in example.backward(stage)]
    blocks += [
        paragraph(f"Forward, with numbers shown to {_DIGITS} significant digits,"),
        _equations(forward),
    ]
    blocks += [paragraph("Then the derivatives are" if working.of else "Backward,"), _equations(backward)]
    if pictured and not working.of and all(len(d.shape) < 2 for d in working.program.definitions):

        def gradient(name: str) -> tuple[Box, ...]:
            derivative = Derivative(Ref(working.loss), Ref(name))
            return example.label(example.names[derivative]) if derivative in example.names else ()

        blocks.append(graph(working, example.label, gradient, ("The computation graph with these numbers.",)))
    return Section("example", ("Worked example",), tuple(blocks))


def _equations(lines: list[Line]) -> Formulas:
    return Formulas("equations", tuple(lines))


def _side_by_side(lines: list[Line]) -> Formulas:
    """Short equations, several to a line."""
    packed = lines[:1]
    for line in lines[1:]:
        assert line.left is not None
        longer = row(packed[-1].right, COMMA, QUAD, line.left, line.right)
        if max(width(longer), len(text(longer)) / 3) <= _SHARED_LINE:
            packed[-1] = replace(packed[-1], right=longer)
        else:
            packed.append(line)
    return _equations(packed)


def _rounded(value: float) -> tuple[Expr, bool]:
    """The number as it is shown, and whether that is exact."""
    size, longer = abs(value), f"{abs(value):.{_DIGITS + 2}g}"
    is_exact = abs(float(longer) - size) <= 1e-13 * size
    spelling = longer if is_exact else f"{size:#.{_DIGITS}g}"
    shown = Num(Fraction(spelling), spelling)
    return Neg(shown) if value < 0 else shown, is_exact


@dataclass(frozen=True)
class _Example:
    values: Values
    scribe: Scribe
    names: Mapping[Expr, str]
    """The name of each derivative."""

    def _left(self, name: str, subs: tuple[Expr, ...] = ()) -> Expr:
        derivatives = {
            own: derivative for derivative, own in self.names.items() if isinstance(derivative, Derivative)
        }
        context = replace(
            self.scribe.context,
            derivatives=derivatives,
            shapes={**self.values.model.shapes, **self.scribe.context.shapes},
        )
        return named(Ref(name, subs), context) if name in derivatives else Ref(name, subs)

    def _number(self, name: str, position: tuple[int, ...]) -> tuple[Expr, bool]:
        shift = name in self.values.model.labels and not self.scribe.context.counts_from_zero
        return _rounded(self.values.entry(name, position) + shift)

    def _value(self, name: str, flat: bool = False) -> Box | None:
        """`= 2` or `≈` a matrix; None for an array that cannot be printed as one."""
        lengths = self.values.lengths(name)
        if len(lengths) > 2 or (len(lengths) == 2 and lengths[1] > _MAX_COLUMNS):
            return None
        numbers = [self._number(name, position) for position in self.values.positions(name)]
        cells = [self.scribe.inline(shown) for shown, _ in numbers]
        sign = EQUALS if all(exact for _, exact in numbers) else _ABOUT
        if not lengths:
            return row(sign, cells[0])
        if len(lengths) == 1 and (flat or self.scribe.linear or lengths[0] > _MAX_COLUMNS):
            return row(sign, parenthesised(joined(cells, COMMA)))
        columns = len(cells) // lengths[0]
        return row(
            sign, Grid("matrix", tuple(tuple(cells[n : n + columns]) for n in range(0, len(cells), columns)))
        )

    def given(self, name: str) -> list[Line]:
        if value := self._value(name):
            return [Line(self.scribe.display(self._left(name)), value)]
        lines = []
        for position in self.values.positions(name):
            shown, exact = self._number(name, position)
            left = self.scribe.display(self._left(name, tuple(map(num, position))))
            lines.append(Line(left, row(EQUALS if exact else _ABOUT, self.scribe.inline(shown))))
        return lines

    def label(self, name: str) -> tuple[Box, ...]:
        left = self.scribe.inline(self._left(name))
        value = self._value(name, flat=True) if len(self.values.lengths(name)) < 2 else None
        return (row(left, value), left) if value else (left,)

    def forward(self, name: str, working: Working) -> list[Line]:
        definition = as_written(in_use(working, name), self.scribe.context)
        return self._worked(name, definition.left, definition.body, working.program.defined[name].body)

    def backward(self, stage: Stage) -> list[Line]:
        subject, result, matrix = (
            stage.chain.subject,
            polished(stage.chain.result),
            matrix_form(stage.matrix, self.scribe.context),
        )
        name = self.names[whole(subject)]
        return (
            self._worked(name, whole(subject), matrix, result)
            if matrix
            else self._worked(name, subject, result, result)
        )

    def _worked(self, name: str, left: Expr, formula: Expr, indexed: Expr) -> list[Line]:
        """The formula, for a scalar the formula with its numbers, and the value."""
        line, values = self.scribe.line(left, formula), self.given(name)
        if left.free or len(values) > 1:
            return [line, *values]
        links = [line.right]
        if not self.values.lengths(name):
            exact: list[bool] = []
            filled = self._filled(indexed, exact)
            if filled is not None and filled.size <= _MAX_WRITTEN_OUT:
                links.append(row(EQUALS if all(exact) else _ABOUT, self.scribe.arithmetic(filled)))
        links.append(values[0].right)
        distinct = {items_of(link)[1:]: link for link in links}
        return [Line(line.left, row(*distinct.values()))]

    def _filled(self, expr: Expr, exact: list[bool]) -> Expr | None:
        """A scalar with numbers for its names and its sums written out; None if it has no such form."""
        match expr:
            case Ref() | Derivative():
                name, subs = self.names.get(whole(expr)) or _name(expr), _subscripts(expr)
                shown, is_exact = _rounded(self.values.of(Ref(name, subs)))
                exact.append(is_exact)
                return shown
            case Size() | Delta():
                return _rounded(self.values.of(expr))[0]
            case Over("sum" | "mean", indices, body, _, None):
                points = self.values.point.positions(dims(indices))
                if len(points) * body.size > 3 * _MAX_WRITTEN_OUT:
                    return None
                terms = Add(
                    tuple(substitute(body, dict(zip(indices, map(num, p), strict=True))) for p in points)
                )
                return self._filled(div(terms, num(len(points))) if expr.name == "mean" else terms, exact)
            case Over():
                shown, is_exact = _rounded(self.values.of(expr))
                exact.append(is_exact)
                return shown
        parts = {child: filled for child in expr.children if (filled := self._filled(child, exact))}
        return expr.map(parts.__getitem__) if len(parts) == len(set(expr.children)) else None


def _name(expr: Expr) -> str:
    assert isinstance(expr, Ref)
    return expr.name


def _subscripts(expr: Expr) -> tuple[Expr, ...]:
    return (
        expr.subs
        if isinstance(expr, Ref)
        else tuple(sub for child in expr.children for sub in _subscripts(child))
    )
