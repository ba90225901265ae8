"""One module for each command, with `add_arguments(parser)` and `run(args)`, which gives the exit status.

`--help` imports them all, so each imports what does the work inside `run`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from symderiv.errors import SymderivError

if TYPE_CHECKING:
    from symderiv.model.structure import Model

MODEL_HELP = "a .sym file, - for standard input, or the name of a built-in example"


def read_model(argument: str) -> Model:
    """The model that a MODEL argument names. A file wins over an example of the same name."""
    from symderiv.files import decode
    from symderiv.model.loading import MAX_BYTES, example, example_names, load
    from symderiv.model.reader import parse
    from symderiv.model.scope import suggestion

    if argument == "-":
        return parse(decode(sys.stdin.buffer.read(MAX_BYTES + 1), "<stdin>"), "<stdin>")
    if not os.path.isfile(argument) and argument in example_names():
        return example(argument)
    if not os.path.exists(argument):
        hint = suggestion(argument, example_names()) or "`symderiv examples` lists the examples"
        raise SymderivError(f"{argument} is neither a file nor a built-in example", hint=hint)
    return load(argument)


def protect(sources: Iterable[str], output: str | None) -> None:
    """Refuse to write over a file that the command reads."""
    if output and output != "-" and os.path.isfile(output):
        if any(os.path.isfile(source) and os.path.samefile(source, output) for source in sources):
            raise SymderivError(
                f"{output} is itself an input, and would be lost", hint="write to another file"
            )


def deliver(content: str | bytes, path: str | None) -> None:
    """Write to `path`, or without one to standard output, as UTF-8."""
    from symderiv.files import write

    if path is None or path == "-":
        sys.stdout.buffer.write(content.encode() if isinstance(content, str) else content)
        sys.stdout.buffer.flush()
    else:
        write(path, content)
