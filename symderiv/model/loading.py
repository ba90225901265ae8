"""Models from files and from the built-in examples."""

from __future__ import annotations

import os
from pathlib import Path

from symderiv.errors import SymderivError
from symderiv.files import read_text
from symderiv.model.reader import parse
from symderiv.model.scope import suggestion
from symderiv.model.source import MAX_CHARACTERS
from symderiv.model.structure import Model

MAX_BYTES = 4 * MAX_CHARACTERS

_EXAMPLES = Path(__file__).parents[1] / "examples"


def load(path: str | os.PathLike[str]) -> Model:
    """Read a `.sym` file."""
    return parse(read_text(path, MAX_BYTES), str(path))


def example_names() -> list[str]:
    return sorted(path.stem for path in _EXAMPLES.glob("*.sym"))


def example_text(name: str) -> str:
    if name not in example_names():
        hint = suggestion(name, example_names()) or "`symderiv examples` lists them"
        raise SymderivError(f"there is no example called {name}", hint=hint)
    return read_text(_EXAMPLES / f"{name}.sym", MAX_BYTES)


def example(name: str) -> Model:
    """A built-in example, by the name that `symderiv examples` lists."""
    return parse(example_text(name), f"{name}.sym")
