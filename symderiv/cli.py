"""The `symderiv` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from symderiv import __version__
from symderiv.commands import check, code, derive, examples
from symderiv.errors import SymderivError

_COMMANDS = (derive, code, check, examples)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="symderiv",
        description="Declare a loss once: get its derivation, its gradient function and a check of notes.",
        epilog="Exit status: 0 fine, 1 a step is wrong, 2 bad input or usage.",
    )
    parser.add_argument("--version", action="version", version=f"symderiv {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        return int(args.run(args))
    except SymderivError as error:
        print(error, file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader has seen enough, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
