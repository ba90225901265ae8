"""The backward pass in the model language."""

from __future__ import annotations

from dataclasses import replace

from symderiv.calculus.steps import Working
from symderiv.model.expr import Over, Where
from symderiv.model.lowering import Lowering
from symderiv.model.structure import Definition
from symderiv.notation.context import Context
from symderiv.notation.sym import definition_to_sym


def backward_source(working: Working) -> str:
    context = Context.of(working.full, {definition.name: definition.shape for definition in working.backward})
    return "".join(f"{definition_to_sym(_plain(d, context), context)}\n" for d in working.backward)


def _plain(definition: Definition, context: Context) -> Definition:
    """In index form if an `if` or a generator would hold arrays, which other programs cannot read."""
    if not any(isinstance(part, Where | Over) and context.rank(part) for part in definition.body.walk()):
        return definition
    rest = context.letters.pick(definition.shape[len(definition.indices) :], definition.indices)
    return replace(
        definition,
        indices=definition.indices + rest,
        body=Lowering(context.shapes).entry(definition.body, rest),
    )
