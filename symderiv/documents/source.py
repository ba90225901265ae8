"""The backward pass in the model language."""

from __future__ import annotations

from dataclasses import replace

from symderiv.calculus.steps import Working
from symderiv.model.expr import NewAxis, Over, Slice, Where
from symderiv.model.lowering import Lowering
from symderiv.model.structure import Definition
from symderiv.notation.context import Context
from symderiv.notation.sym import definition_to_sym


def backward_source(working: Working) -> str:
    context = Context.of(working.full, {definition.name: definition.shape for definition in working.backward})
    return "".join(f"{definition_to_sym(_plain(d, context), context)}\n" for d in working.backward)


def _plain(definition: Definition, context: Context) -> Definition:
    """In index form if it has a `:`, or an array in an `if` or a generator: few other programs read those."""
    parts = list(definition.body.walk())
    if not any(
        isinstance(p, Slice | NewAxis) or (isinstance(p, Where | Over) and context.rank(p)) for p in parts
    ):
        return definition
    rest = context.letters.pick(definition.shape[len(definition.indices) :], definition.indices)
    return replace(
        definition,
        indices=definition.indices + rest,
        body=Lowering(context.shapes).entry(definition.body, rest),
    )
