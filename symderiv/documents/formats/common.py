"""What every format offers its templates, which know it as `form`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from symderiv.documents.drawing import Drawing, drawings
from symderiv.documents.options import Options
from symderiv.documents.outline import Formulas, Graph, Inline
from symderiv.documents.rows import PrintedRow, fitted
from symderiv.notation.boxes import Box
from symderiv.notation.measure import text_width, width

_BOX_MARGIN = 2


class Format(ABC):
    template: ClassVar[str]
    usual_width: ClassVar[int]
    linear: ClassVar[bool] = False

    def __init__(self, options: Options) -> None:
        self.options = options
        self.page = options.width or self.usual_width

    @abstractmethod
    def escape(self, text: str) -> str:
        """Text that stays text."""

    @abstractmethod
    def math(self, box: Box) -> str:
        """A formula in running text."""

    def measure(self, box: Box) -> float:
        return width(box)

    def inline(self, pieces: Inline) -> str:
        return "".join(self.escape(piece) if isinstance(piece, str) else self.math(piece) for piece in pieces)

    def rows(self, block: Formulas) -> Sequence[PrintedRow]:
        return fitted(block.lines, self.page - _BOX_MARGIN * (block.kind == "boxed"), self.measure)

    def drawings(self, graph: Graph) -> list[Drawing]:
        return drawings(graph, self.page)

    def finished(self, document: str) -> str:
        """The last touch to the filled template."""
        return document


def note_width(note: Inline) -> float:
    return sum(text_width(piece) if isinstance(piece, str) else width(piece, False) for piece in note)
