"""Plain Unicode, for a terminal."""

from __future__ import annotations

from symderiv.documents.formats.common import Format
from symderiv.documents.options import Options
from symderiv.documents.outline import Formulas, Graph, Inline
from symderiv.documents.rows import wrapped
from symderiv.notation.boxes import Box
from symderiv.notation.text import columns, text

_INDENT = 4


class Text(Format):
    template = "document.txt"
    usual_width = 100
    linear = True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.page -= _INDENT

    def escape(self, text: str) -> str:
        return text

    def math(self, box: Box) -> str:
        return text(box).strip()

    def measure(self, box: Box) -> float:
        return columns(text(box))

    def underline(self, title: str, mark: str) -> str:
        return mark * min(columns(title), self.page + _INDENT)

    def wrapped(self, pieces: Inline, bullet: str = "") -> str:
        """Running text, broken between words."""
        lines = wrapped(pieces, self.page + _INDENT - len(bullet), self._columns)
        return bullet + f"\n{' ' * len(bullet)}".join(map(self.inline, lines))

    def _columns(self, pieces: Inline) -> int:
        return columns(self.inline(pieces))

    def lines(self, block: Formulas) -> list[str]:
        """Aligned rows, with the reasons in a column where they fit beside them."""
        rows = self.rows(block)
        lefts = [text(row.left) if row.left else "" for row in rows]
        margin = max(map(columns, lefts))
        formulas = [
            " " * (margin - columns(left)) + left + (" " * 3 * row.continues + " " + text(row.right).strip())
            for left, row in zip(lefts, rows, strict=True)
        ]
        notes = [f"[{self.inline(row.note)}]" if row.note else "" for row in rows]
        latest = max(self.page - max(map(columns, notes)), self.page // 3)
        ends = (columns(formula) + 3 for formula, note in zip(formulas, notes, strict=True) if note)
        column = max((end for end in ends if end <= latest), default=min(latest, margin + 8))
        lines = []
        for formula, note in zip(formulas, notes, strict=True):
            if note and columns(formula) + 2 <= column <= self.page - columns(note):
                lines.append(_padded(formula, column) + note)
            else:
                under = wrapped((note,), self.page - column, self._columns) if note else []
                lines += [formula, *(" " * column + self.inline(part) for part in under)]
        return _framed(lines) if block.kind == "boxed" else lines

    def tree(self, graph: Graph) -> list[str]:
        """The graph from its output down: under each variable hang those that it uses."""
        uses: dict[int, list[int]] = {}
        for source, target in graph.edges:
            uses.setdefault(target, []).append(source)
        rows: list[tuple[str, str]] = []
        seen = set()
        pending = [(len(graph.nodes) - 1, "", "")]
        while pending:
            n, branch, stem = pending.pop()
            node = graph.nodes[n]
            if n in seen:
                rows.append((branch + text(node.forward[-1]) + " (as above)" * (n in uses), ""))
                continue
            seen.add(n)
            forward = branch + self._fullest(node.forward, 0.55 * self.page - len(branch))
            rows.append(
                (forward, self._fullest(node.backward, 0.45 * self.page - 3) if node.backward else "")
            )
            below = sorted(uses.get(n, []), key=lambda source: source in uses)
            for source in reversed(below):
                last = source == below[-1]
                pending.append((source, stem + ("└ " if last else "├ "), stem + ("  " if last else "│ ")))
        column = max(columns(forward) for forward, _ in rows) + 3
        return [_padded(forward, column) + backward if backward else forward for forward, backward in rows]

    def _fullest(self, forms: tuple[Box, ...], limit: float) -> str:
        return text(next((box for box in forms if self.measure(box) <= limit), forms[-1]))


def _padded(line: str, width: int) -> str:
    return line + " " * (width - columns(line))


def _framed(lines: list[str]) -> list[str]:
    inner = max(map(columns, lines))
    return [
        f"┌{'─' * (inner + 2)}┐",
        *(f"│ {_padded(line, inner)} │" for line in lines),
        f"└{'─' * (inner + 2)}┘",
    ]
