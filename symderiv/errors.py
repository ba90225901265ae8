"""The errors that symderiv raises on purpose. Each message is complete as it stands."""

from __future__ import annotations

from dataclasses import dataclass

_EXCERPT = 100


@dataclass(frozen=True)
class Place:
    """A position in a user's text. Lines and columns count characters from 1."""

    path: str
    line: int
    column: int
    text: str = ""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, cut to a readable width, with a caret under the column."""
        start = max(0, self.column - 1 - _EXCERPT // 2) if len(self.text) > _EXCERPT else 0
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : start + _EXCERPT])
        return f"    {shown}\n    {' ' * (self.column - 1 - start)}^"


class SymderivError(ValueError):
    """Bad input or usage: the cause, and where known the place and the next step."""

    def __init__(self, cause: str, place: Place | None = None, hint: str = "") -> None:
        super().__init__(cause, place, hint)
        self.cause = cause
        self.place = place
        self.hint = hint

    def __str__(self) -> str:
        lines = [f"{self.place}: {self.cause}" if self.place else self.cause]
        if self.place and self.place.text.strip():
            lines.append(self.place.excerpt())
        if self.hint:
            lines.append(f"    {self.hint}")
        return "\n".join(lines)


class ModelError(SymderivError):
    """A model that is not valid."""


class NotSupportedError(SymderivError):
    """A request that makes sense, but that symderiv cannot carry out."""
