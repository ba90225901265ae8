"""The one place that finds the Jinja2 templates."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import jinja2

_PACKAGE = Path(__file__).parent


@cache
def environment(overrides: Path | None = None) -> jinja2.Environment:
    """Templates from `overrides` first, then ours: inside the package in a wheel, beside it in a checkout."""
    folders = [*([overrides] if overrides else []), _PACKAGE / "templates", _PACKAGE.parent / "templates"]
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(folders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
