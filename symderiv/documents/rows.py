"""Fits aligned lines to the width of a page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from symderiv.documents.outline import Inline, Line
from symderiv.notation.boxes import QUAD, Box, items_of, row
from symderiv.notation.breaking import Measure, broken

_WIDEST_LEFT = 0.35
"""The share of the page above which a left side gets a row to itself."""


@dataclass(frozen=True)
class PrintedRow:
    left: Box | None
    right: Box
    note: Inline = ()
    continues: bool = False
    """Whether it carries on the formula of the row above, and so is indented."""


def fitted(lines: Sequence[Line], page: float, measure: Measure) -> list[PrintedRow]:
    """Each line as one row or several. Its note goes with the last of them."""

    def hangs(line: Line) -> bool:
        return line.left is not None and measure(line.left) > _WIDEST_LEFT * page

    margin = max((measure(line.left) for line in lines if line.left and not hangs(line)), default=0)
    indent = 2 * measure(QUAD)
    rows: list[PrintedRow] = []
    for line in lines:
        left = line.left
        if left is not None and hangs(line):
            parts = broken(left, page - margin - indent, measure)
            rows += [PrintedRow(None, part, continues=n > 0) for n, part in enumerate(parts)]
            left = None
        relation, *body = items_of(line.right)
        first, *rest = broken(row(*body), page - margin - indent, measure)
        parts = [row(relation, first), *rest]
        for n, part in enumerate(parts):
            rows.append(PrintedRow(None if n else left, part, line.note if n == len(rest) else (), n > 0))
    return rows
