"""One HTML file with MathML, which needs no network and no script."""

from __future__ import annotations

import html
from math import inf

from symderiv.documents.formats.common import Format
from symderiv.documents.outline import Formulas, Inline
from symderiv.notation.boxes import Box
from symderiv.notation.breaking import chunks
from symderiv.notation.mathml import mathml

_PHONE = 15
"""The ems that a phone has for a formula."""


class Html(Format):
    template = "document.html"
    usual_width = 42
    page_height = inf

    def escape(self, text: str) -> str:
        return html.escape(text)

    def math(self, box: Box) -> str:
        return mathml(box, display=False)

    def is_wide(self, block: Formulas) -> bool:
        """Whether on a phone the left sides had better stand above the right ones."""
        margin = max((self.measure(line.left) for line in block.lines if line.left), default=0)
        return margin > _PHONE / 3 and any(
            margin + self.measure(line.right) > _PHONE + 4 for line in block.lines
        )

    def prose(self, pieces: Inline) -> str:
        """Running text, whose longer formulas may wrap too."""
        return "".join(
            self.escape(piece) if isinstance(piece, str) else self.display(piece, False) for piece in pieces
        )

    def display(self, box: Box, full_size: bool = True) -> str:
        """A formula in pieces, between which the browser breaks the line as its width demands."""
        pieces = chunks(box, _PHONE, 0.8 * self.page, self.measure)
        if not full_size and self.measure(box) <= _PHONE:
            pieces = [box]
        return "".join(mathml(piece, full_size) for piece in pieces)
