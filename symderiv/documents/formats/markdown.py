"""Markdown with LaTeX mathematics and a Mermaid graph."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from symderiv.documents.drawing import is_wide, labels
from symderiv.documents.formats.common import Format, note_width
from symderiv.documents.formats.tex import aligned_row
from symderiv.documents.outline import Formulas, Graph, Inline, Node, inline
from symderiv.documents.rows import wrapped
from symderiv.notation.boxes import Box, is_tall
from symderiv.notation.latex import latex, prose
from symderiv.notation.text import marked_up

GITHUB_BUDGET = 2_000
"""GitHub renders no mathematics on a page past this cost: 1 for each formula, and 1 for each `{` in it."""

_LABEL = 26
# A backslash before a bracket would start mathematics in some readers, so those are written as entities.
_ESCAPES = (
    {c: f"\\{c}" for c in "`*_#$|~"}
    | {c: f"&#{ord(c)};" for c in "\\[]{}"}
    | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
)


class Markdown(Format):
    template = "document.md"
    usual_width = 44

    def escape(self, text: str) -> str:
        return text.translate(str.maketrans(_ESCAPES))

    def math(self, box: Box) -> str:
        formula = latex(box).strip()
        return f"$`{formula}`$" if self.options.flavour == "github" else f"${formula}$"

    def lines(self, block: Formulas) -> list[str]:
        """The rows of an `aligned`. Reasons form a column if all fit, else each follows its step."""
        rows = self.rows(block)
        room = self.page - max((self.measure(row.left) for row in rows if row.left), default=0) - 1
        widths = [self.measure(row.right) + 2 * row.continues for row in rows]
        in_column = max(widths) + max(note_width(row.note) for row in rows) <= room
        lines = []
        for row, used in zip(rows, widths, strict=True):
            line, note = aligned_row(row), inline("(", row.note, ")")
            if not row.note:
                lines.append(line)
            elif in_column:
                lines.append(f"{line} && {_words(note)}")
            elif used + note_width(row.note) + 1 <= room:
                lines.append(rf"{line} \qquad {_words(note)}")
            else:
                under = wrapped(note, room - 2, note_width)
                lines += [line, *(rf"& \qquad {_words(part)}" for part in under)]
        return lines

    def direction(self, graph: Graph) -> str:
        return "LR" if is_wide(graph) else "TD"

    def label(self, node: Node) -> str:
        """For Mermaid, whose labels take a little HTML, and `#35;` for a character that would be syntax."""

        def escape(text: str) -> str:
            return re.sub(r"""[<>&"#`$*_\\]""", lambda match: f"#{ord(match[0])};", text)

        return "<br>".join(marked_up(box, escape) for box in labels(node, _LABEL))

    def anchors(self, titles: Iterable[str]) -> list[str]:
        """The names that GitHub gives to headings."""
        seen: Counter[str] = Counter()
        found = []
        for title in titles:
            name = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            found.append(f"{name}-{seen[name]}" if seen[name] else name)
            seen[name] += 1
        return found


def _words(note: Inline) -> str:
    def spelled(piece: str | Box) -> str:
        return (
            prose(piece) if isinstance(piece, str) else r"\textstyle " * is_tall(piece) + latex(piece).strip()
        )

    return " ".join(map(spelled, note))


def github_cost(document: str) -> int:
    formulas = re.findall(r"(?s)```math\n.*?```|\$`.*?`\$", document)
    return sum(1 + formula.count("{") for formula in formulas)
