"""Gives each kind of syntax its value."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from symderiv.checker.meaning import builtins, calls, derivatives, products, sums, variables
from symderiv.checker.meaning.algebra import contract
from symderiv.checker.meaning.dims import Mismatch
from symderiv.checker.meaning.outline import squared
from symderiv.checker.meaning.positions import as_number, condition, kronecker, subscripted
from symderiv.checker.meaning.reading import Reading, Scope
from symderiv.checker.meaning.usage import TWO, script_text
from symderiv.checker.meaning.values import (
    Value,
    along,
    array_rank,
    entrywise,
    is_capital,
    promote,
    scalar,
    transposed,
)
from symderiv.checker.text import dots
from symderiv.checker.text.pages import Unreadable
from symderiv.checker.text.syntax import (
    ONES,
    Applied,
    Big,
    Bracket,
    Cases,
    Differential,
    Factors,
    Invoked,
    Name,
    Power,
    Primed,
    Quotient,
    Run,
    Shorthand,
    Stack,
    Subscripted,
    Terms,
    Transposed,
    bare,
    letter_of,
)
from symderiv.checker.text.vocabulary import built_in
from symderiv.model.expr import (
    ONE,
    ZERO,
    Add,
    Call,
    Compare,
    Const,
    Delta,
    Div,
    Expr,
    Logic,
    Neg,
    Num,
    Over,
    Pow,
    Where,
    num,
)
from symderiv.model.indices import substitute

_MINUS_ONE = Neg(ONE)
_UNDEFINED = Div(ZERO, ZERO)


def interpret(r: Reading, syntax: Expr, scope: Scope) -> Value:
    match syntax:
        case Name():
            return _name(r, syntax, scope)
        case Num() | Const():
            return scalar(syntax)
        case Factors():
            return products.factors(r, syntax, scope)
        case Terms():
            return _terms(r, sums.extended(r, syntax, scope), scope)
        case Bracket():
            return _bracket(r, syntax, scope)
        case Quotient(top, bottom):
            above = r.read(top, scope)
            value = entrywise(r, Div, [above, r.read(bottom, scope)])
            loose = above.loose or tuple(form for form in value.loose if not is_capital(form))
            return replace(value, loose=loose) if not value.rank else value
        case Power():
            return _power(r, syntax, scope)
        case Invoked(function):
            return (derivatives.primed_call if function.primes else calls.call)(r, syntax, scope)
        case Differential(_, top) if top is not None:
            return derivatives.differential(r, syntax, top, scope)
        case Transposed(base):
            return _transposed(r, base, scope)
        case Subscripted():
            return _subscripted(r, syntax, scope)
        case Compare() | Logic():
            return condition(r, syntax, scope)
        case Cases():
            return _cases(r, syntax, scope)
        case Stack() | Run():
            return _stack(r, syntax, scope)
        case Primed(base):
            return derivatives.primed(r, base, 1, scope)
        case Shorthand(by):
            return _shorthand(r, by, scope)
        case Applied(name, args, axes):
            return builtins.apply(r, name, [r.read(arg, scope) for arg in args], axes)
    if isinstance(syntax, Big | Differential):
        raise Unreadable("an operator has nothing to apply to")
    raise Unreadable(f"{script_text(syntax) or 'this'} is not understood here")


def _is_defined(r: Reading, name: Name) -> bool:
    return bool(r.knowledge.candidates(name, r.knowledge.usage.symbol(name).key, r.now)[0])


def _name(r: Reading, name: Name, scope: Scope) -> Value:
    if name in scope.values:
        return scope.values[name]
    if (whole := scope.values.get(Name(name.text))) and name.subs and not name.labels:
        symbol = r.knowledge.usage.symbol(name, scope.bound, entries_from=r.first)
        if symbol.key == name.text:
            return subscripted(r, whole, symbol.subs, scope)
    if letter_of(name) in scope.bound:
        return scalar(as_number(r, scope.bound[letter_of(name)]))
    if not _is_defined(r, name) and (value := _conventional(r, name, scope)):
        return value
    if name.text in r.knowledge.calls and (latest := _latest_call(r, name, scope)):
        return r.read(latest, scope)
    return variables.variable(r, name, scope)


def _conventional(r: Reading, name: Name, scope: Scope) -> Value | None:
    """What a symbol means by custom, if the document does not define it."""
    usage, letter = r.knowledge.usage, letter_of(name)
    key = usage.symbol(name, scope.bound).key
    if r.knowledge.declaration(key, r.now) and name.text not in ("I", ONES) and not (key in usage.sizes and not name.bold):
        return None
    if name.subs and isinstance(name.subs[0], Compare | Logic) and len(name.subs) == 1:
        return r.read(name.subs[0], scope)
    if letter in ("e", "π") and not name.bold and r.prefer(("constant", letter), letter not in usage.differentiated, 1.5):
        return scalar(Const("pi") if letter == "π" else Call("exp", (ONE,)))
    if name.text in ("δ", ONES, "I") and len(name.subs) == 2 and not name.labels:
        if not any(isinstance(sub, Num) for sub in name.subs) or r.prefer("δ with a number is Kronecker's"):
            if r.prefer(("Kronecker", name.text), cost=2):
                r.convention("δ is Kronecker's delta") if name.text == "δ" else None
                return scalar(kronecker(r, name.subs[0], name.subs[1], scope))
    if name.text in ("I", "Id", "I_bb", ONES) and len(name.subs) < 2 and r.prefer(("constant", name.text), cost=2):
        length = r.dims.named(sums.length_name(r, name.subs[0])) if name.subs else r.dims.new()
        if name.text == ONES:
            return Value((length,), lambda _: ONE, False)
        return builtins.identity(length) if r.prefer("I is a matrix", cost=1.5) else scalar(ONE)
    if (name.text in usage.squares and _is_defined(r, squared(name))) or ("square", name) in r.learnt:
        return builtins.apply(r, "sqrt", [variables.variable(r, squared(name), scope)])
    if (key in usage.sizes or ("size", key) in r.learnt) and not name.bold and not usage.symbol(name, scope.bound).form.indices:
        if r.prefer(("is a size", key), name.text not in usage.differentiated and (bool(name.subs) or name.text not in usage.arrays or name.text in "nmNkdK"), 1.5):
            return scalar(r.dims.named(key))
    if name.primes and (_is_defined(r, plain := replace(name, primes=0)) or name.text in r.knowledge.calls):
        if r.prefer(("prime is a derivative", name)):
            latest = r.knowledge.latest_call(name.text, r.now)
            if latest and not _is_defined(r, plain):
                return r.read(replace(latest, function=name), scope)
            return derivatives.primed(r, plain, name.primes, scope)
    return None


def _latest_call(r: Reading, name: Name, scope: Scope) -> Invoked | None:
    """A function's name alone is its latest application, or its definition with its own parameters."""
    knowledge = r.knowledge
    near, _ = knowledge.candidates(name, knowledge.usage.symbol(name).key, r.now)
    latest = knowledge.latest_call(name.text, r.now)
    if latest is None or (near and near[0].parameters is None) or not knowledge.usage.is_function(name):
        return None
    if any(Name(name.text) == other.name or name == other.name for other, _ in r.open if other.parameters is None):
        return None
    call = replace(latest, function=name)
    if knowledge.usage.symbol(replace(latest.function, primes=0)).key != knowledge.usage.symbol(name).key:
        return None
    if near:
        if knowledge.usage.symbol(near[0].name).form[1:] != knowledge.usage.symbol(name).form[1:]:
            return None
        parameters = near[0].parameters or ()
        own = Invoked(name, parameters)
        takes_name = len(parameters) == 1 == len(call.args) and name.text in ("σ", "g", "φ")
        return call if call != own and r.prefer(("stands for", name), takes_name, 1.2) else None
    if name.subs and not latest.function.subs and not built_in(name.text) and name.text != "σ":
        return None
    usual = name.text not in knowledge.usage.squares and not knowledge.declaration(name.text, r.now)
    return call if r.prefer(("stands for", name), usual and knowledge.usage.could_be_function(name), 1.2) else None


def _shorthand(r: Reading, by: Expr, scope: Scope) -> Value:
    is_factor = "d" in r.knowledge.usage.sizes or _is_defined(r, Name("d"))
    if r.prefer("d is a factor", is_factor and not r.knowledge.losses, 1.5):
        return r.read(Factors((Name("d"), by), ("", "")), scope)
    return derivatives.shorthand(r, by, scope)


def _terms(r: Reading, syntax: Terms, scope: Scope) -> Value:
    def combine(*terms: Expr) -> Expr:
        signed = [Neg(term) if sign == "-" else term for sign, term in zip(syntax.signs, terms, strict=True)]
        return Add(tuple(signed)) if len(signed) > 1 else signed[0]

    values = [r.read(term, scope) for term in syntax.terms]
    value = entrywise(r, combine, values, alike=True)
    return replace(value, jacobian=values[0].jacobian) if len(values) == 1 else value


def _bracket(r: Reading, syntax: Bracket, scope: Scope) -> Value:
    if syntax.opener == "⟨" and len(syntax.items) == 2:
        left, right = (r.read(item, scope) for item in syntax.items)
        for value in (left, right):
            promote(r, value)
        if left.rank != right.rank:
            raise Mismatch(f"there is no inner product of {left.kind} and {right.kind}")
        return contract(r, left, right, left.rank)
    if len(syntax.items) > 1:
        if syntax.opener == "\\{":
            raise Unreadable("a set is not supported")
        return r.read(dots.stack(syntax.items, True), scope)
    if syntax.opener == "|" and letter_of(syntax.items[0]) in r.knowledge.usage.sizes:
        return scalar(r.dims.named(letter_of(syntax.items[0])))
    value = r.read(syntax.items[0], scope)
    if syntax.opener == "|":
        options = [["abs"], ["abs", "norm"], ["det", "abs"]][min(value.rank, 2)]
        if not value.rank and r.has_shapes:
            promote(r, value, among=is_capital)
        return builtins.apply(r, r.choose(("bars", syntax), options), [value])
    if syntax.opener in ("‖", "√"):
        return builtins.apply(r, "norm" if syntax.opener == "‖" else "sqrt", [value])
    return value


def _subscripted(r: Reading, syntax: Subscripted, scope: Scope) -> Value:
    base = syntax.base
    if isinstance(base, Bracket) and base.opener in "‖|":
        kind = script_text(syntax.subs[0]) if len(syntax.subs) == 1 else ""
        if kind in ("2", "F", "Fro", "fro"):
            return r.read(replace(base, opener="‖"), scope)
        if kind != "1":
            raise Unreadable("this norm, or a value at a stated point, is not supported")
        value = r.read(base.items[0], scope)
        promote(r, value)
        return builtins.apply(r, "sum", [builtins.apply(r, "abs", [value])])
    if any(isinstance(sub, Compare) for sub in syntax.subs):
        raise Unreadable("a value at a stated point is not supported in this form")
    return subscripted(r, r.read(base, scope), syntax.subs, scope)


def _transposed(r: Reading, base: Expr, scope: Scope) -> Value:
    r.has_shapes = True
    if letter_of(base) == "e":
        value = variables.variable(r, Name("e"), scope)
    else:
        value = r.read(base, scope)
    if value.loose and isinstance(bare(base), Name):
        r.learn(("rank", value.loose[0]), array_rank(r, value.loose[0]))
    promote(r, value)
    if value.rank == 1 and value.row is None and r.prefer(("gradient is a column", base), cost=1.1):
        return replace(value, row=not r.choices.get("vectors are columns"), jacobian=None)
    return transposed(value)


def _power(r: Reading, syntax: Power, scope: Scope) -> Value:
    if derivatives.is_square(r, syntax) and syntax.base not in scope.values:
        assert isinstance(syntax.base, Name)
        name = squared(syntax.base)
        if _is_defined(r, name):
            return variables.variable(r, name, scope)
        if not _is_defined(r, syntax.base) and r.prefer(("is a variable", name)):
            r.learn(("square", syntax.base))
            return variables.variable(r, name, scope)
    exponent = r.read(syntax.exponent, scope)
    if letter_of(syntax.base) == "e" and not (_is_defined(r, Name("e")) and r.prefer(("power of e", syntax), isinstance(syntax.exponent, Num))):
        if not isinstance(syntax.exponent, Num) or "e" not in r.knowledge.usage.arrays | r.knowledge.usage.differentiated:
            return builtins.apply(r, "exp", [exponent])
    base = r.read(syntax.base, scope)
    is_entrywise = isinstance(syntax.exponent, Bracket) and syntax.exponent.opener == "⊙"
    power = None if exponent.rank or is_entrywise else exponent.at()
    if power == _MINUS_ONE and r.has_shapes:
        promote(r, base, among=is_capital)
    if base.rank == 2 and power is not None and r.dims.can_unify(*base.shape):
        if power == _MINUS_ONE and r.prefer(("inverse", syntax), cost=1.5):
            return builtins.apply(r, "inv", [base])
        if power in (TWO, num(3), Neg(TWO)) and r.prefer(("matrix power", syntax), r.dims.same(*base.shape)):
            base = builtins.apply(r, "inv", [base]) if isinstance(power, Neg) else base
            return reduce(lambda one, other: contract(r, one, other, 1), [base] * (3 if power == num(3) else 2))
        if r.dims.same(*base.shape):
            r.doubt("a power of a matrix is taken entry by entry", decisive=power != TWO)
    value = entrywise(r, Pow, [base, exponent])
    if base.rank == 1 and power == TWO and r.prefer("the square of a vector is a number", False, 1.2):
        return along(r, "sum", value, [0])
    return replace(value, loose=base.loose) if not value.rank else value


def _cases(r: Reading, syntax: Cases, scope: Scope) -> Value:
    def combine(*parts: Expr) -> Expr:
        tests, values = parts[: len(syntax.tests)], parts[len(syntax.tests) :]
        result = values[-1] if len(values) > len(tests) else _UNDEFINED
        for test, value in reversed(list(zip(tests, values, strict=False))):
            result = Where(test, value, result)
        return result

    if not all(isinstance(test, Compare | Logic) for test in syntax.tests):
        raise Unreadable("the condition of a case is not understood")
    values = [r.read(value, scope) for value in syntax.values]
    return entrywise(r, combine, [*(r.read(test, scope) for test in syntax.tests), *values])


def _stack(r: Reading, syntax: Stack | Run, scope: Scope) -> Value:
    """A new axis: the first, or the last if the entries stand side by side."""
    if isinstance(syntax, Run):
        assert isinstance(syntax.over, Big)
        summed = sums.ranged(r, syntax.over, syntax.item, scope)
        sample = summed.at(*r.fresh(summed.shape))
        if not isinstance(sample, Over) or sample.where or sample.name != "stack":
            raise Unreadable("the pattern that the dots continue is not clear")
        (index,) = sample.indices
        length, inner = index.dim, summed

        def entry(at: Expr, *rest: Expr) -> Expr:
            return substitute(summed.at(*rest).children[0], {index: at})
    else:
        values = [r.read(item, scope) for item in syntax.items]
        if len({value.rank for value in values}) > 1:
            raise Unreadable("a matrix in blocks is not supported")
        length, inner = r.dims.new(len(values)), entrywise(r, lambda *parts: parts[0], values)

        def entry(at: Expr, *rest: Expr) -> Expr:
            result = values[-1].at(*rest)
            for n in reversed(range(len(values) - 1)):
                result = Where(Delta(at, num(n)), values[n].at(*rest), result)
            return result

    if inner.rank > 1 or (inner.rank == 1 and inner.row is not None and inner.row == syntax.across):
        raise Unreadable("a matrix in blocks is not supported")
    if syntax.across and inner.rank:
        return Value((*inner.shape, length), lambda row, column: entry(column, row))
    return Value((length, *inner.shape), entry, None)
