import pytest

import symderiv as sd
from symderiv.notation.breaking import broken
from symderiv.notation.latex import latex
from symderiv.notation.measure import width
from symderiv.notation.text import columns, text
from symderiv.notation.typeset import typeset

TERMS = " + ".join(f"{n} * a**{n}" for n in range(2, 24))


def box_of(source, linear):
    model = sd.parse(f"a: data; b: data\ny = {source}")
    return typeset(model.definitions[0].body, model, linear)


def in_text(source, limit):
    return [
        text(line).strip() for line in broken(box_of(source, True), limit, lambda box: columns(text(box)))
    ]


def test_breaks_before_the_outermost_operator():
    assert in_text("a * (b + a + 1) - b * (a + b + 2)", 20) == ["a(b + a + 1)", "− b(a + b + 2)"]


def test_a_broken_product_shows_its_sign():
    assert in_text("(b + a + 1) * (a + b + 2)", 20) == ["(b + a + 1)", "× (a + b + 2)"]


def test_nothing_is_lost():
    source = f"log({TERMS}) - b"
    assert " ".join(in_text(source, 30)) == text(box_of(source, True))


@pytest.mark.parametrize(
    "shape",
    ["{0}", "b * ({0})**2", "({0}) / b", "b / ({0})", "({0}) / (1 + {0})", "sqrt({0})", "exp({0})",
     "abs({0})", "b**({0})", "{0} if b > 0 else b"],
)  # fmt: skip
def test_every_construct_fits(shape):
    lines = broken(box_of(shape.format(TERMS), False), 30, width)
    assert all(width(line) <= 30 for line in lines)
    assert all(latex(line).count(r"\left") == latex(line).count(r"\right") for line in lines)
