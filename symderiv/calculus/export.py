"""A gradient as one SymPy expression in the model's inputs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from symderiv.calculus.matrix import array_form
from symderiv.calculus.steps import Working
from symderiv.errors import NotSupportedError, SymderivError
from symderiv.model.expr import Derivative, Ref
from symderiv.model.indices import replace_refs
from symderiv.model.structure import Definition, needed

_MAX_SIZE = 20_000
_MAX_DEPTH = 120


def gradient_in_sympy(working: Working, name: str) -> Any:
    """A matrix expression if the variable was a `MatrixSymbol`; for another array, its general entry."""
    import sympy

    from symderiv.model.symbolic import to_sympy, to_sympy_matrix

    full, gradient = working.full, _written_out(working, name)
    symbol = full.origin.symbols.get(name)
    if not isinstance(symbol, sympy.MatrixSymbol) or gradient.shape != full.shapes[name]:
        return to_sympy(gradient.body, full)
    array = array_form(gradient.body, gradient.indices) if gradient.indices else None
    if array is not None and (matrix := to_sympy_matrix(array, full)) is not None:
        return matrix.T if symbol.rows == 1 else matrix
    letters = (to_sympy(index, full) for index in gradient.indices)
    position = tuple(sympy.Dummy() if length == 1 else next(letters) for length in symbol.shape)
    return sympy.FunctionMatrix(*symbol.shape, sympy.Lambda(position, to_sympy(gradient.body, full)))


def _written_out(working: Working, name: str) -> Definition:
    if name not in working.wrt:
        raise SymderivError(f"this derivation has gradients for {', '.join(working.wrt)}, not for {name}")
    wanted = Derivative(Ref(working.of or working.loss), Ref(name))
    result = next(own for own, meaning in working.derivatives.items() if meaning == wanted)
    written: dict[str, Definition] = {}
    for definition in needed(working.full.definitions, [result]):
        cited = [other for other in definition.body.names if other in written]
        body = replace_refs(definition.body, lambda use: written[use.name].at(use.subs), cited)
        if body.size > _MAX_SIZE or body.depth > _MAX_DEPTH:
            raise NotSupportedError(f"the gradient for {name} is too long to write as one expression")
        written[definition.name] = replace(definition, body=body)
    return written[result]
