"""Explains the notation that an article uses and its model does not define."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from symderiv.calculus.steps import Working
from symderiv.documents.outline import Inline, inline, listed
from symderiv.documents.scribe import Scribe
from symderiv.model.expr import (
    ONE,
    Add,
    ArrayCall,
    Call,
    Const,
    Derivative,
    Div,
    Expr,
    Mul,
    Over,
    Pow,
    Ref,
    Shape,
    Size,
    Unspecified,
)
from symderiv.model.formulas import spelled_out
from symderiv.model.functions import ARRAY_FUNCTIONS, FUNCTIONS, LAYOUTS
from symderiv.notation.applications import function_name
from symderiv.notation.arguments import as_array_call
from symderiv.notation.boxes import EQUALS, Box, Fence, Glyph, Role, Row, Script, items_of, row, sign, walk
from symderiv.notation.conditions import BOLD_ONE, DELTA
from symderiv.notation.derivatives import DIRECT
from symderiv.notation.names import symbol
from symderiv.notation.pieces import function

_MEANINGS = {
    "sigmoid": "the logistic sigmoid",
    "relu": "the rectifier (its slope at 0 is taken to be 0)",
    "erf": "the error function",
    "lgamma": "the logarithm of the gamma function",
    "digamma": "the derivative of the logarithm of the gamma function",
    "polygamma": "a derivative of the digamma function, whose order is its first argument",
    "sign": "−1, 0 or 1, as its argument is negative, zero or positive",
    "trace": "the trace",
}
_COMMON = ("tanh", "norm")
"""Functions with a definition that no reader needs to be reminded of."""


def legend(working: Working, scribe: Scribe, formulas: Iterable[Box]) -> tuple[Inline, ...]:
    """One sentence for each convention that `formulas`, which `scribe` has typeset, rely on."""
    parts = list(dict.fromkeys(part for expr in scribe.printed for part in expr.walk()))
    boxes = list(dict.fromkeys(part for formula in formulas for part in walk(formula)))
    derived = {lemma.function for lemma in working.lemmas}
    found = [
        *_functions(scribe, parts, derived),
        *_symbols(scribe, parts, boxes),
        *_arrays(scribe, parts, boxes),
    ]
    if working.model.counts_from_zero:
        found.append(("Indices and labels count from 0.",))
    return tuple(found)


def _functions(scribe: Scribe, parts: list[Expr], derived: set[str]) -> Iterator[Inline]:
    calls = [part for part in parts if isinstance(part, Call | Over | ArrayCall)]
    for name in dict.fromkeys(call.name.replace("log_softmax", "softmax") for call in calls):
        shown = function_name(scribe.setter, name)
        formula = _definition(name, scribe) if name not in derived else ()
        if name in _MEANINGS and (name not in derived or shown != function(name)):
            yield inline(shown, f" is {_MEANINGS[name]}", inline(", ", formula) if formula else "", ".")
        elif formula and name not in _COMMON:
            yield inline(formula, ".")
        if name in ARRAY_FUNCTIONS and ARRAY_FUNCTIONS[name].axes == "last":
            if any(_is_of_matrix(call, scribe) for call in calls if call.name.endswith(name)):
                yield inline("The ", shown, " of a matrix is taken row by row.")
    for name in dict.fromkeys(part.name for part in parts if isinstance(part, Unspecified) and part.order):
        yield inline("A prime on ", scribe.name(name), " marks its derivative.")


def _is_of_matrix(call: Expr, scribe: Scribe) -> bool:
    shown = as_array_call(call) if isinstance(call, Over) else call
    arrays = (part.args[0] for part in (shown or call).walk() if isinstance(part, ArrayCall))
    return scribe.context.rank(next(arrays, ONE)) > 1


def _definition(name: str, scribe: Scribe) -> Inline:
    """`f(u) = ...`, if the function's record has a definition."""
    letter = scribe.spare_letter()
    call: Call | Over = Call(name, (Ref(letter),))
    shape: Shape = ()
    if name in ARRAY_FUNCTIONS and name not in FUNCTIONS:
        lengths = (dim for own in reversed(list(scribe.context.shapes.values())) for dim in own[-1:])
        shape = (next(lengths, Size("N")),)
        outer, inner = scribe.context.letters.pick(shape * 2)
        call = Over(name, (inner,), Ref(letter, (inner,)), () if ARRAY_FUNCTIONS[name].reduces else (outer,))
    meaning = None if name in LAYOUTS else spelled_out(call)
    if meaning is None:
        return ()
    local = replace(scribe.with_variables({letter: shape}), printed={})
    return (row(local.inline(call), EQUALS, local.display(meaning)),)


def _symbols(scribe: Scribe, parts: list[Expr], boxes: list[Box]) -> Iterator[Inline]:
    scripts = [box for box in boxes if isinstance(box, Script)]
    if DELTA.text not in scribe.context.stems and any(box.base == DELTA for box in scripts):
        i, j = symbol("i"), symbol("j")
        yield inline(
            Script(DELTA, row(i, j)),
            " is the Kronecker delta: 1 if ",
            i,
            " and ",
            j,
            " are equal, and 0 if not.",
        )
    if any(BOLD_ONE in box.items for box in boxes if isinstance(box, Row)):
        yield inline(
            row(BOLD_ONE, Fence("[", sign("…"), "]")),
            " is 1 if the condition in the brackets holds, and 0 if not.",
        )
    if ones := next((box for box in scripts if box.base == BOLD_ONE), None):
        yield inline(Script(BOLD_ONE, ones.sub), " is a column of ones, with its length as the subscript.")
    if identity := next((part for part in parts if isinstance(part, ArrayCall) and part.name == "eye"), None):
        yield inline(scribe.inline(identity), " is the identity matrix of that size.")
    if function("diag") in boxes:
        yield inline(
            function("diag"), " puts a vector on the diagonal of a matrix, or takes the diagonal of a matrix."
        )
    for name in ("sum", "mean"):
        if function(name) in boxes:
            yield inline(function(name), f" is the {name} of all the entries of a matrix.")
    if any(isinstance(box, Fence) and box.left == "‖" for box in boxes):
        yield inline(
            Fence("‖", sign("⋅"), "‖"), " is the Euclidean norm: the root of the sum of the squared entries."
        )
    if any(box.sub == DIRECT and isinstance(box.base, Fence) for box in scripts):
        yield ("A derivative marked “direct” holds the other variables of the definition fixed.",)
    if Const("pi") in parts and isinstance(constant := scribe.inline(Const("pi")), Glyph):
        if constant.role == Role.WORD:
            yield inline(constant, " is the constant 3.14159…, as the model has its own use for that letter.")
    if any(box.sub and sign(":") in items_of(box.sub) for box in scripts):
        yield ("A colon in a subscript stands for all the entries along that axis.",)
    for box in scripts:
        if (
            isinstance(box.base, Fence)
            and box.base.left == "["
            and Script(box.base.body, box.sub) in scribe.context.printed
        ):
            yield inline(
                box,
                " is an entry of ",
                box.base.body,
                ", while ",
                Script(box.base.body, box.sub),
                " is another variable.",
            )


def _arrays(scribe: Scribe, parts: list[Expr], boxes: list[Box]) -> Iterator[Inline]:
    rank = scribe.context.rank
    entrywise = [part for part in parts if isinstance(part, Add | Mul | Div | Pow | Call) and rank(part)]
    if any(isinstance(box, Glyph) and box.text == "⊙" for box in boxes):
        powers = any(isinstance(part, Pow) and rank(part) > 1 for part in entrywise)
        yield inline(
            sign("⊙"),
            " multiplies entry by entry" + ", and in an exponent marks a power of each entry" * powers + ".",
        )
    kinds = {"Quotients": any(isinstance(p, Div) and rank(p.bottom) for p in entrywise)}
    kinds["Powers"] = any(isinstance(part, Pow) and rank(part) == 1 for part in entrywise)
    kinds["Functions"] = any(isinstance(part, Call) for part in entrywise)
    if named := [kind for kind, used in kinds.items() if used]:
        subject = "".join(map(str, listed(named))).capitalize()
        yield (f"{subject} of arrays are taken entry by entry.",)
    shapes = scribe.context.shapes
    if any(isinstance(p, Ref) and len(p.subs) > 1 and ONE in shapes.get(p.name, ()) for p in parts):
        yield ("An axis of length 1 takes no subscript.",)
    if any(isinstance(part, Derivative) and rank(part.body) == rank(part.by) == 1 for part in parts):
        yield ("The derivative of a vector by a vector is a matrix, with a row for each entry of the first.",)
    if any(rank(child) == 1 < rank(part) for part in entrywise for child in part.children):
        yield ("A vector that is combined entry by entry with a matrix is applied to each of its rows.",)
