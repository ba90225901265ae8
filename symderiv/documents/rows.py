"""Fits aligned lines to the width of a page."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

from symderiv.documents.outline import Inline, Line, inline
from symderiv.notation.boxes import QUAD, Box, is_relation, items_of, row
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
            note = line.note if n == len(rest) else ()
            rows.append(PrintedRow(None if n else left, part, note, not is_relation(items_of(part)[0])))
    return rows


def grouped(rows: Sequence[PrintedRow], most: int) -> list[list[PrintedRow]]:
    """Groups of at most `most` rows, unless one formula alone has more: no formula is parted."""
    formulas: list[list[PrintedRow]] = []
    for printed in rows:
        if printed.left is not None or not formulas:
            formulas.append([])
        formulas[-1].append(printed)
    most = ceil(len(rows) / ceil(len(rows) / most))  # groups of about one size
    groups: list[list[PrintedRow]] = []
    for formula in formulas:
        if groups and len(groups[-1]) + len(formula) <= most:
            groups[-1] += formula
        else:
            groups.append(formula)
    return groups


def wrapped(note: Inline, room: float, measure: Callable[[Inline], float]) -> list[Inline]:
    """Running text in lines no wider than `room`, broken between words."""
    words: list[Inline] = [()]
    for piece in note:
        for part in re.split("( )", piece) if isinstance(piece, str) else [piece]:
            if part == " ":
                words.append(())
            else:
                words[-1] += (part,)
    lines = words[:1]
    for word in words[1:]:
        if measure(longer := inline(lines[-1], " ", word)) <= room:
            lines[-1] = longer
        else:
            lines.append(word)
    return [inline(line) for line in lines]
