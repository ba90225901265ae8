"""Derivatives: by which variable, total or with other names held fixed, and in what layout."""

from __future__ import annotations

from dataclasses import replace

from symderiv.checker.meaning import builtins, calls, variables
from symderiv.checker.meaning.reading import Reading, Scope, Slope
from symderiv.checker.meaning.usage import TWO, applications, names_in
from symderiv.checker.meaning.values import Jacobian, Value, diagonal, scalar, transposed
from symderiv.checker.text.pages import Unreadable
from symderiv.checker.text.syntax import (
    Differential,
    Factors,
    Invoked,
    Name,
    Power,
    Stack,
    Subscripted,
    Transposed,
    bare,
    letter_of,
)
from symderiv.checker.text.vocabulary import built_in
from symderiv.model.expr import Derivative, Expr, Ref
from symderiv.model.indices import dims, in_order, substitute
from symderiv.model.structure import Definition


def differential(r: Reading, operator: Differential, top: Expr, scope: Scope) -> Value:
    if not operator.by:
        return _gradient(r, operator, top, scope)
    for by in operator.by:
        _prepare(r, bare(by))
    value = r.read(_called(r, bare(top), operator.by[0]), scope)
    for n, by in enumerate(operator.by):
        value = differentiate(r, value, by, scope, (top, operator.by[: n + 1]))
    return value


def _prepare(r: Reading, by: Expr) -> None:
    """To differentiate by a call, or by a name for one, that call must be a variable wherever it occurs."""
    by = bare(by.base) if isinstance(by, Transposed | Subscripted) else by
    if isinstance(by, Name):
        near, _ = r.knowledge.candidates(by, r.knowledge.usage.symbol(by).key, r.now)
        if not near or near[0].parameters is not None:
            if by.text in r.knowledge.calls and r.knowledge.usage.is_function(by):
                r.learn(("variable", by.text))
            return
        by = near[0].body
    if isinstance(by, Factors | Invoked) and (isinstance(by, Invoked) or len(by.items) == 2):
        call = next(applications(by), None)
        if call and r.knowledge.usage.is_function(call.function) and call.function in (by.items if isinstance(by, Factors) else [by.function]):
            r.learn(("variable", call.function.text))


def _called(r: Reading, top: Expr, by: Expr) -> Expr:
    """In `dσ/dz`, σ may stand for σ(z)."""
    if isinstance(top, Name) and isinstance(by, Name) and by.text != top.text:
        near, _ = r.knowledge.candidates(top, r.knowledge.usage.symbol(top).key, r.now)
        takes_one = len(near[0].parameters or ()) == 1 if near else bool(built_in(top.text)) or top.text == "σ"
        if takes_one and r.prefer(("is called", top, by), top.text not in r.knowledge.calls and not near and bool(built_in(top.text))):
            return Invoked(top, (by,))
    return top


def differentiate(r: Reading, top: Value, by: Expr, scope: Scope, question: object) -> Value:
    syntax = bare(by)
    variable = r.read(bare(syntax.base) if isinstance(syntax, Transposed) else syntax, scope)
    return _derivative(r, top, variable, question)


def _derivative(r: Reading, top: Value, variable: Value, question: object) -> Value:
    by = variable.at(*r.fresh(variable.shape))
    if not isinstance(by, Ref) or by.name in r.labels:
        raise Unreadable("a derivative by something that is not a variable is not supported")
    if any(isinstance(sub, Ref) for sub in by.subs):
        r.doubt("two of the labels that pick the variable may be equal", decisive=bool(by.subs[0].children))
    entry = top.at(*r.fresh(top.shape))
    of = entry.name if isinstance(entry, Ref) else ""
    is_held = _holds_fixed(r, entry, by.name, question)
    r.slopes.append(Slope(entry.names, by.name, bool(of), is_held))

    def at(*positions: Expr) -> Expr:
        return Derivative(top.at(*positions[: top.rank]), variable.at(*positions[top.rank :]), is_held)

    if not top.rank and not variable.rank:
        return scalar(at(), variable.loose)
    value = Value(top.shape + variable.shape, at, None, (), Jacobian(of, by.name, top.rank))
    if top.rank == variable.rank:
        usual = r.choose(("layout", top.rank), ["rows", "diagonal", "columns"][: 2 + (top.rank == 1)], 0.9)
        layout = r.choose(("layout", question), list(dict.fromkeys([usual, "rows", "diagonal", "columns"])), 1.2)
        if layout == "diagonal":
            r.convention("the derivative of an array by one of its shape is taken entry by entry")
            return diagonal(r, value)
        if layout == "columns" and top.rank == 1:
            return transposed(value)
    return value


def _holds_fixed(r: Reading, entry: Expr, by: str, question: object) -> bool:
    """A choice only if the variable acts both directly and through other names."""
    own = r.definitions.get(entry.name) if isinstance(entry, Ref) and entry.name != by else None
    body = own.body if own else entry
    if by not in body.names or by not in r.reach(body.names - {by}):
        return False
    # In a chain rule the factors are local, and the derivative that they add up to is total.
    first = r.slopes[0] if r.slopes else None
    is_factor = first is not None and first.of != entry.names and isinstance(entry, Ref)
    usual = r.choose("held fixed", [is_factor, True, False], 0.7)
    held = r.prefer(("held fixed", question), usual, 0.9)
    if held:
        r.convention(f"other names are held fixed in a derivative by {by}")
    return held


def _temporary(r: Reading, value: Value) -> Value:
    """`value` as a variable of its own."""
    own = r.fresh(value.shape)
    entry = value.at(*own)
    outer = tuple(index for index in in_order(entry) if index not in own)
    renamed = r.fresh(dims(outer))
    name = r.unused("u#")
    body = substitute(entry, dict(zip(outer, renamed, strict=True)))
    r.define(Definition(name, renamed + own, body, dims(renamed + own)))
    return replace(value, at=lambda *at: Ref(name, outer + at), jacobian=None)


def _at_arguments(r: Reading, invoked: Invoked, scope: Scope) -> tuple[Value, list[Value]]:
    """A call, and its arguments as variables that it can be differentiated by."""
    args = [r.read(arg, scope) for arg in invoked.args]
    entries = [arg.at(*r.fresh(arg.shape)) for arg in args]
    if all(isinstance(entry, Ref) for entry in entries) and len(set(invoked.args)) == len(args):
        return r.read(invoked, scope), args
    args = [_temporary(r, arg) for arg in args]
    stand_ins = tuple(Name(f"#{n}") for n in range(len(args)))
    inner = replace(scope, values={**scope.values, **dict(zip(stand_ins, args, strict=True))})
    return r.read(Invoked(invoked.function, stand_ins), inner), args


def primed_call(r: Reading, invoked: Invoked, scope: Scope) -> Value:
    """`f'(z)`: the slope of the function f at z, or the derivative of the variable f by z."""
    order, function = invoked.function.primes, replace(invoked.function, primes=0)
    if order > 4:
        raise Unreadable("only derivatives up to order 4 are supported")
    near, _ = r.knowledge.candidates(function, r.knowledge.usage.symbol(function).key, r.now)
    argument = invoked.args[0]
    if len(invoked.args) == 1 and isinstance(argument, Name) and not built_in(function.text):
        is_variable = bool(near) and len(near[0].parameters or ()) != 1
        if r.prefer(("is differentiated by", invoked), is_variable, 1.2):
            return r.read(Differential((argument,) * order, function, order), scope)
    if len(invoked.args) == 1 and not calls.is_specified(r, function):
        return calls.unspecified(r, replace(invoked, function=function), scope, order)
    return _slopes(r, replace(invoked, function=function), order, scope)


def _slopes(r: Reading, invoked: Invoked, order: int, scope: Scope) -> Value:
    value, args = _at_arguments(r, invoked, scope)
    if len(args) > 1:
        if order > 2 or any(arg.rank for arg in args):
            raise Unreadable("it is not clear what this gradient is taken by")
        for _ in range(order):
            parts = {Name(f"#{n}"): _derivative(r, value, arg, (invoked, n)) for n, arg in enumerate(args)}
            value = r.read(Stack(tuple(parts)), Scope(values=dict(parts.items())))
        return value
    for n in range(order):
        rank = value.rank
        value = _derivative(r, value, args[0], (invoked, n))
        if rank == args[0].rank > 0 and value.rank > rank and not (n and rank == 1 and "number" in r.memo.get(invoked, ())):
            value = diagonal(r, value)
        r.memo[invoked] = ("number",) if not rank else ()
    return replace(value, row=args[0].row) if value.rank == 1 else value


def _gradient(r: Reading, operator: Differential, top: Expr, scope: Scope) -> Value:
    """`∇f` with no variable named: by the arguments of f."""
    top = bare(top)
    if isinstance(top, Factors) and len(top.items) == 2:
        top = next(applications(top), top)
    if isinstance(top, Name):
        near, _ = r.knowledge.candidates(top, r.knowledge.usage.symbol(top).key, r.now)
        parameters = near[0].parameters if near else None
        latest = r.knowledge.latest_call(top.text, r.now)
        top = Invoked(top, parameters) if parameters else latest or top
    if isinstance(top, Invoked):
        r.learn(("gradient", r.knowledge.usage.symbol(top.function).key))
        if len(top.args) == 1 or r.prefer(("by all arguments", top)):
            return replace(_slopes(r, top, operator.order, scope), row=None)
        options: list[Expr] = list(top.args)
    else:
        options = [sub for sub in top.subs if isinstance(sub, Name) and sub.text not in r.knowledge.usage.indices] if isinstance(top, Name) else []
        options += [by for name in names_in(top) for by in r.knowledge.variables.get(name.text, ())]
        options += [name for name in names_in(top) if name.text in r.knowledge.usage.differentiated and name != top]
        r.doubt("∇ does not say what it differentiates by")
    if not options:
        raise Unreadable("∇ does not say what it differentiates by")
    by = r.choose(("gradient by", top), list(dict.fromkeys(options))[:3])
    return differential(r, Differential((by,) * operator.order), top, scope)


def primed(r: Reading, top: Expr, order: int, scope: Scope) -> Value:
    """`(uv)'` or `y'`: by the variable that the chain is about."""
    options: list[Expr] = []
    for part in (r.subject.walk() if r.subject else ()):
        options += part.by if isinstance(part, Differential) else []
    options += [call.args[0] for call in applications(r.subject or top) if call.function.primes]
    bodies = [top, *(m.body for name in names_in(top) for m in r.knowledge.candidates(name, name.text, r.now)[0][:1])]
    inputs = [name for body in bodies for name in names_in(body) if letter_of(name) in ("x", "z", "t", "θ", "w")]
    if not options:
        r.doubt("a prime does not say what it differentiates by")
    options = list(dict.fromkeys(options or [name for name in inputs if name != top]))
    if not options or order > 4:
        raise Unreadable("a prime does not say what it differentiates by")
    return differential(r, Differential((r.choose(("prime by", top), options[:3]),) * order), top, scope)


def shorthand(r: Reading, by: Expr, scope: Scope) -> Value:
    """`dz` is the derivative of the loss by z."""
    before = [loss for moment, loss in r.knowledge.losses if moment.order <= r.now.order]
    losses = list(dict.fromkeys([*reversed(before), *(loss for _, loss in r.knowledge.losses)]))[:3] or [Name("L")]
    loss = r.choose("the loss", losses, 0.8)
    assert isinstance(loss, Name)
    if isinstance(by, Name) and by.text == loss.text:
        raise Unreadable("differentials are not supported")
    r.convention(f"d before a name is the derivative of {loss.text} by it")
    r.doubt("d before a name may be a differential, or a gradient of another loss")
    r.memo["shorthand"] = True
    value = differential(r, Differential((by,)), loss, scope)
    return replace(value, row=False, jacobian=None) if value.rank == 1 else value


def supply_losses(r: Reading) -> None:
    """Makes each undefined name that is differentiated a generic function of its last variables."""
    undefined = [name for s in r.slopes if s.is_of_name for name in s.of if name in r.inputs and name != s.by]
    for name in sorted(dict.fromkeys(undefined), key=lambda name: all(s.by != name for s in r.slopes)):
        loss = r.inputs[name]
        taken = list(dict.fromkeys(slope.by for slope in r.slopes if slope.of == {name}))
        if len(taken) > 1 and any(by in r.inputs for by in _last(r, taken)):
            taken += _other_variables(r, loss.key)
        last = [by for by in _last(r, taken) if by in r.definitions and name not in r.reach(frozenset([by]))]
        if last and (not loss.shape or all(r.definitions[by].shape for by in last)):
            args = [Value(r.definitions[by].shape, lambda *at, by=by: Ref(by, at)) for by in last]
            own = r.fresh(loss.shape)
            if own:
                continue
            r.define(Definition(name, (), builtins.generic(r, name, args).at(), ()))
            r.memo["generic", name] = True
            r.convention(f"{loss.key} is any smooth function of {', '.join(by.partition('#')[0] for by in last)}")


def _last(r: Reading, names: list[str]) -> list[str]:
    """Those that none of the others depends on."""
    distinct = list(dict.fromkeys(names))
    return [name for name in distinct if name not in r.reach(frozenset(distinct) - {name})]


def _other_variables(r: Reading, key: str) -> list[str]:
    """The defined variables that the document differentiates `key` by, elsewhere."""
    found = []
    for by in list(r.knowledge.variables.get(key, ()))[:12]:
        if isinstance(by, Name) and r.knowledge.candidates(by, r.knowledge.usage.symbol(by).key, r.now)[0]:
            value = variables.variable(r, by, Scope())
            entry = value.at(*r.fresh(value.shape))
            found += [entry.name] if isinstance(entry, Ref) else []
    return found


def is_square(r: Reading, power: Power) -> bool:
    return power.exponent == TWO and isinstance(power.base, Name) and power.base.text in r.knowledge.usage.squares
