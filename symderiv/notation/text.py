"""Mathematics as one line of Unicode, for a terminal."""

from __future__ import annotations

import unicodedata

from symderiv.model.expr import Expr
from symderiv.model.structure import Model
from symderiv.notation.boxes import (
    ACCENTS,
    Accent,
    Big,
    Box,
    Bracket,
    Fence,
    Fraction,
    Gap,
    Glyph,
    Grid,
    Role,
    Root,
    Row,
    Script,
    items_of,
)
from symderiv.notation.context import Context
from symderiv.notation.names import head
from symderiv.notation.typeset import typeset

_BELOW = dict(zip("0123456789+−=(),aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎,ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True))
_ABOVE = dict(zip("0123456789+−()⊤′∗", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ᵀ′*", strict=True))
_PLAIN = {"⋅": "·"}


def to_text(expr: Expr, context: Context | Model | None = None) -> str:
    return text(typeset(expr, context, linear=True))


def columns(line: str) -> int:
    """The width of `line` in a terminal."""
    if line.isascii():
        return len(line)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in line)


def text(box: Box, small: bool = False) -> str:
    """`small` is for scripts, which have no spaces."""
    match box:
        case Glyph(content, Role.OPERATOR | Role.RELATION):
            return _PLAIN.get(content, content) if small else f" {_PLAIN.get(content, content)} "
        case Glyph(content, Role.COMMA):
            return content if small else f"{content} "
        case Glyph(_, Role.BOLD):
            return "𝟏"
        case Glyph(content):
            return content
        case Gap(width):
            return " " * max(1, round(2 * width))
        case Row(items):
            return "".join(text(item, small) for n, item in enumerate(items) if not _closes_up(items, n))
        case Fraction(top, bottom):
            return f"({text(top)})/({text(bottom)})"
        case Script(base, sub, sup):
            below, above = _script(sub, _BELOW, "_{}"), _script(sup, _ABOVE, "^()")
            return text(base, small) + (above + below if above.startswith(("⁽", "′", "*")) else below + above)
        case Accent(base, mark):
            return unicodedata.normalize("NFC", text(base) + ACCENTS[mark])
        case Root(body):
            return f"√{text(body, small)}"
        case Fence(left, body, right):
            return f"{left}{text(body, small)}{right}"
        case Bracket(content):
            return content
        case Big(symbol, below, above):
            limits = (
                f"_{{{text(below, True)}…{text(above, True)}}}" if above else _script(below, _BELOW, "_{}")
            )
            return symbol.text + limits
        case Grid("cases", rows):
            return ", ".join(" ".join(text(cell, small) for cell in cells) for cells in rows)
        case Grid("matrix", rows):
            return "[" + "; ".join(", ".join(map(text, cells)) for cells in rows) + "]"
    separator = "," if box.kind == "limits" else ""
    return separator.join(text(cell, small) for cells in box.rows for cell in cells)


def _closes_up(items: tuple[Box, ...], n: int) -> bool:
    """Whether item `n` is a gap between factors that needs no space, as in 2x or σ(1 − σ)."""
    gap = items[n]
    if not (isinstance(gap, Gap) and gap.factors and 0 < n < len(items) - 1):
        return False
    before, after = items[n - 1], head(items[n + 1])
    opens = isinstance(after, Fence) and after.left == "("
    if isinstance(before, Glyph):
        return opens or (
            before.role == Role.NUMBER and isinstance(after, Glyph) and after.role == Role.LETTER
        )
    return opens and isinstance(before, Fence)


def _script(box: Box | None, table: dict[str, str], marks: str) -> str:
    """In small letters where Unicode has them all, and otherwise after `_` or `^`."""
    if box is None:
        return ""
    content = text(box, small=True)
    if all(character in table for character in content):
        return "".join(table[character] for character in content)
    is_whole = isinstance(box, Glyph | Fence) or (marks[0] == "_" and content.isascii() and content.isalnum())
    is_whole |= content.startswith("⊙") and len(items_of(box)) == 2
    return marks[0] + (content if is_whole else f"{marks[1]}{content}{marks[2]}")
