"""Finding the mathematics in each kind of file, however it was saved."""

import json

import pytest

import symderiv as sd
from tests.checker.common import checked, verdicts

RIGHT, WRONG = r"\frac{d}{dx} x^2 = 2x", r"\frac{d}{dx} x^2 = 3x"


def check_file(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return sd.check(folder / name)


@pytest.mark.parametrize(
    "template",
    [
        "$@$",
        "$$@$$",
        "$ @ $",
        "$`@`$",
        r"\(@\)",
        r"\[@\]",
        r"\\(@\\)",
        r"\\[@\\]",
        "```math\n@\n```",
        "```{math}\n:label: one\n@\n```",
        "\\begin{equation}\n@\n\\end{equation}",
        "> $$\n> @\n> $$",
        "1. A list\n\n    then $@$",
        "It costs $5, or $10 with $@$.",
        '<script type="math/tex">@</script>',
    ],
)
def test_markdown_mathematics(template):
    assert verdicts(template.replace("@", WRONG)) == "w"


@pytest.mark.parametrize(
    "template",
    [
        "`$@$`",
        "```python\n$@$\n```",
        "~~~\n$@$\n~~~",
        "text\n\n    x = '$@$'",
        "<!-- $@$ -->",
        "<pre>$@$</pre>",
        r"\$@\$",
    ],
)
def test_markdown_that_is_not_mathematics(template):
    assert verdicts(template.replace("@", WRONG)) == ""


@pytest.mark.parametrize(
    "formula",
    [
        r"\frac{d}{dx\_1} x\_1^2 = 2x\_1",
        r"\\frac{d}{dx} x^2 = 2x",
        r"\begin{aligned} \frac{d}{dx} x^2 \\\\ &= 2x \end{aligned}",
        r"\frac{d}{dx} x^2 \newline = 2x",
        "\\frac{d}{dx} (−x^2) = −2\u200bx。",
        "\\frac{d}{dx} x^2 ＝ 2x，",
    ],
)
def test_escapes_and_other_scripts(formula):
    assert verdicts(f"$${formula}$$") == "h"


@pytest.mark.parametrize(
    "change", [lambda t: t.replace("\n", "\r\n"), lambda t: t.replace("\n", "\r"), lambda t: "\ufeff" + t]
)
def test_line_ends_and_marks(tmp_path, change):
    text = f"# Title\n\n```math\n{WRONG}\n```\n"
    assert [(s.line, s.column, s.verdict) for s in check_file(tmp_path, "a.md", change(text)).steps] == [
        (4, 18, "wrong")
    ]


def test_latex(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "macros.tex").write_text(
        r"\newcommand{\pd}[2][x]{\frac{\partial #2}{\partial #1}} \def\eq{&=}"
    )
    (tmp_path / "parts" / "more.tex").write_text("\n$\\pd{f} = 3x$")
    text = rf"""\input{{parts/macros}} \DeclareMathOperator{{\Tr}}{{tr}}
        \newcommand{{\be}}{{\begin{{equation}}}} \newcommand{{\ee}}{{\end{{equation}}}}
        % symderiv: f = x**2 * y
        % ${WRONG}$ costs 5\%
        \begin{{verbatim}} ${WRONG}$ \end{{verbatim}}
        \begin{{align}} \pd{{f}} \eq 2xy \\* \pd[y]{{f}} \eq x^2 % = 3
        \end{{align}}
        \be \Tr(AB) = \Tr(BA) \ee
        % symderiv: ignore
        \[ {WRONG} \]
        \input{{parts/more}}"""
    steps = check_file(tmp_path, "main.tex", text).steps
    assert [(step.line, step.verdict) for step in steps] == [
        (6, "holds"),
        (6, "holds"),
        (8, "holds"),
        (2, "wrong"),
    ]
    assert steps[-1].path.endswith("more.tex")
    assert sd.check(tmp_path).steps == steps


def test_input_stays_below_the_folder(tmp_path):
    (tmp_path / "secret.tex").write_text(f"${WRONG}$")
    folder = tmp_path / "paper"
    folder.mkdir()
    (folder / "link.tex").symlink_to(tmp_path / "secret.tex")
    text = rf"\input{{../secret}} \input{{{tmp_path}/secret.tex}} \input{{link}} \input{{main}} ${RIGHT}$"
    assert [step.verdict for step in check_file(folder, "main.tex", text).steps] == ["holds"]


def test_restructured_text(tmp_path):
    text = rf"""
.. symderiv: f = x**2

Inline :math:`{RIGHT}`, code ``:math:`a = b` `` and a block::

    .. math:: {WRONG}

.. math::
   :label: two

   \frac{{df}}{{dx}} &= x + x \\
   &= 2x

   {WRONG}

.. symderiv: ignore
.. math:: {WRONG}
"""
    steps = check_file(tmp_path, "a.rst", text).steps
    assert [(step.line, step.verdict[0]) for step in steps] == [(4, "h"), (11, "h"), (12, "h"), (14, "w")]


def test_notebook(tmp_path):
    cells = [
        {"cell_type": "markdown", "source": "$f = x^2$"},
        {"cell_type": "code", "source": [f"'${WRONG}$'"]},
        {"cell_type": "markdown", "source": ["So\n", "$$\\frac{df}{dx} = 3x$$"]},
    ]
    text = json.dumps({"cells": cells, "nbformat": 4})
    assert [(step.cell, step.line) for step in check_file(tmp_path, "a.ipynb", text).wrong] == [(3, 2)]
    assert checked(text).wrong[0].cell == 3


@pytest.mark.parametrize(
    ("content", "message"), [(b"{", "not valid JSON"), (b"[1]", "not a Jupyter"), (b"\xff\xfe", "UTF-8")]
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "a.ipynb").write_bytes(content)
    with pytest.raises(sd.SymderivError, match=message):
        sd.check(tmp_path / "a.ipynb")


def test_a_bad_comment_is_an_error_with_its_place():
    with pytest.raises(sd.SymderivError, match=r"(?s)<text>:2:20: 2x is neither.*2\*x"):
        checked("Notes\n<!-- symderiv: z = 2x -->")
