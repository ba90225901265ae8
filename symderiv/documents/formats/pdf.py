"""PDF without TeX, by way of Typst."""

from __future__ import annotations

import tempfile
from pathlib import Path

from symderiv.documents.formats.common import Format
from symderiv.errors import SymderivError
from symderiv.notation.boxes import Box
from symderiv.notation.typst import quoted, typst


class Typst(Format):
    template = "document.typ"
    usual_width = 40

    def escape(self, text: str) -> str:
        return f"#{quoted(text)};"

    def math(self, box: Box) -> str:
        formula = f"${typst(box)}$"
        return f"#box[{formula}];" if self.measure(box) < self.page / 2 else formula

    def display(self, box: Box) -> str:
        return f"$display({typst(box)})$"


def compiled(source: str) -> bytes:
    try:
        import typst as compiler
    except ImportError:
        raise SymderivError(
            "PDF needs the typst package", hint='install it with: pip install "symderiv[pdf]"'
        ) from None
    try:
        # A root of its own leaves the source no other file to read.
        with tempfile.TemporaryDirectory() as root:
            path = Path(root, "document.typ")
            path.write_text(source, encoding="utf-8")
            return compiler.compile(str(path), root=root)
    except compiler.TypstError as error:
        raise SymderivError(f"Typst could not set the document: {error}") from None
