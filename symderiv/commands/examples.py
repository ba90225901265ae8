"""List the built-in examples, or print one."""

from __future__ import annotations

import argparse

from symderiv.commands import deliver


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the example to print")


def run(args: argparse.Namespace) -> int:
    from symderiv.model.loading import example, example_names, example_text

    if args.name:
        deliver(example_text(args.name), None)
    else:
        width = max(map(len, example_names()))
        deliver("".join(f"{name:{width}}  {example(name).title}\n" for name in example_names()), None)
    return 0
