"""A new function is one record: with nothing else it derives, prints, compiles and checks."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# The record goes in before anything reads the table, as it would if it stood in the source.
PRELUDE = r"""
from symderiv.model.functions import FUNCTIONS, Function

FUNCTIONS["asinh"] = Function(
    "asinh", ("1 / sqrt(1 + u**2)",), lambda m, u: m.log(u + m.sqrt(1 + u * u)), "np.arcsinh({0})", "asinh"
)

import numpy as np
import symderiv as sd
from symderiv.cli import main

text = "x: param[N]\nL = sum(asinh(2 * x))"
model, x = sd.parse(text), np.array([0.5, -3.0])
value, slope = np.arcsinh(2 * x).sum(), 2 / np.sqrt(1 + 4 * x**2)


def module(target):
    open("m.sym", "w").write(text)
    assert main(["code", "m.sym", "--target", target, "-o", "m.py"]) == 0
    return __import__("m")
"""

USES = {
    "symderiv": r"""
page = sd.derive(model).to_markdown()
assert "asinh" in page and sd.check(text=page).summary["undecided"] == 0
assert sd.check(text=r"$\frac{d}{dx} \mathrm{asinh}(x) = \frac{1}{\sqrt{1 + x^2}}$").summary["holds"] == 1
assert sd.check(text=r"$\frac{d}{dx} \mathrm{asinh}(x) = \frac{1}{\sqrt{2 + x^2}}$").summary["wrong"] == 1
result = sd.lambdify(model)(x)
assert np.allclose(result[0], value) and np.allclose(result[1]["x"], slope)
""",
    "numba": """
result = sd.lambdify(model, backend="numba")(x)
assert np.allclose(result[0], value) and np.allclose(result[1]["x"], slope)
""",
    "torch": """
import torch
assert np.allclose(module("torch").loss(torch.tensor(x)).item(), value)
""",
    "jax": """
assert np.allclose(module("jax").loss(x), value)
""",
}


@pytest.mark.parametrize("library", USES)
def test_one_record_is_enough(library, tmp_path):
    if not find_spec(library):
        pytest.skip(f"needs {library}")
    script = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n{PRELUDE}{USES[library]}"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
