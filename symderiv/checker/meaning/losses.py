"""A loss that is never defined is any smooth function of the last variables that it is differentiated by."""

from __future__ import annotations

from functools import partial

from symderiv.checker.meaning import builtins, variables
from symderiv.checker.meaning.reading import Reading, Scope, shown
from symderiv.checker.meaning.values import Value
from symderiv.checker.text.syntax import (
    Name,
)
from symderiv.model.expr import Expr, Ref
from symderiv.model.structure import Definition


def supply(r: Reading) -> None:
    undefined = [name for s in r.slopes if s.is_of_name for name in s.of if name in r.inputs and name != s.by]
    # One that is itself a variable of another comes first.
    for name in sorted(dict.fromkeys(undefined), key=lambda name: all(s.by != name for s in r.slopes)):
        loss = r.inputs[name]
        own = [slope for slope in r.slopes if slope.of == {name}]
        taken = list(dict.fromkeys(slope.by for slope in own))
        if len(taken) > 1 and any(by in r.inputs for by in _last(r, taken)):
            taken += _other_variables(r, loss.key)
        candidates = dict.fromkeys([*_last(r, taken), *(slope.by for slope in own if slope.is_held)])
        last = [by for by in candidates if by in r.definitions and name not in r.reach(frozenset([by]))]
        if last and not loss.shape:
            args = [Value(r.definitions[by].shape, partial(_entry, by)) for by in last]
            r.define(Definition(name, (), builtins.generic(r, name, args).at(), ()))
            r.memo["generic", name] = True
            r.convention(f"{shown(loss.key)} is any smooth function of {', '.join(map(shown, last))}")


def _entry(name: str, *at: Expr) -> Expr:
    return Ref(name, at)


def _last(r: Reading, names: list[str]) -> list[str]:
    """Those that none of the others depends on."""
    distinct = list(dict.fromkeys(names))
    return [name for name in distinct if name not in r.reach(frozenset(distinct) - {name})]


def _other_variables(r: Reading, key: str) -> list[str]:
    """The defined variables that the document differentiates `key` by, elsewhere."""
    found = []
    for by in list(r.knowledge.variables.get(key, ()))[:12]:
        if isinstance(by, Name) and r.knowledge.candidates(by, r.usage.symbol(by).key, r.now)[0]:
            value = variables.variable(r, by, Scope())
            entry = value.at(*r.fresh(value.shape))
            found += [entry.name] if isinstance(entry, Ref) else []
    return found
