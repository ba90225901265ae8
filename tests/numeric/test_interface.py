import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import symderiv as sd
from symderiv.cli import main
from symderiv.model.functions import FUNCTIONS
from tests.support.checks import EXAMPLES

GOOD = {"X": np.arange(6.0).reshape(3, 2), "t": np.array([0, 3, 1]), "W": np.eye(2, 4), "b": np.zeros(4)}


@pytest.fixture(scope="module", params=["numpy", "numba"])
def f(request):
    pytest.importorskip(request.param)
    return sd.lambdify(sd.example("softmax_regression"), backend=request.param)


def assert_same(result, expected):
    np.testing.assert_allclose(result[0], expected[0], rtol=1e-13)
    assert list(result[1]) == list(expected[1])
    for name, array in expected[1].items():
        np.testing.assert_allclose(result[1][name], array, rtol=1e-13, atol=1e-15)


def test_ways_to_pass_arguments(f):
    expected = f(**GOOD)
    assert_same(f(*GOOD.values()), expected)
    assert_same(f(GOOD["X"], GOOD["t"], b=GOOD["b"], W=GOOD["W"]), expected)
    assert_same(f(**{name: array.tolist() for name, array in GOOD.items()}), expected)
    assert_same(f(**{name: array.astype(np.int8) for name, array in GOOD.items()}), expected)
    assert_same(f(**{name: array.astype(">f8") for name, array in GOOD.items()}), expected)
    assert_same(pickle.loads(pickle.dumps(f))(**GOOD), expected)


def test_pandas(f):
    pd = pytest.importorskip("pandas")
    tables = {
        "X": pd.DataFrame(GOOD["X"]),
        "t": pd.Series(GOOD["t"], dtype="Int64"),
        "b": pd.Series(GOOD["b"]),
    }
    assert_same(f(**GOOD | tables), f(**GOOD))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"W": np.eye(3, 4)}, r"W must have shape \[D, C\], but has shape \(3, 4\); D is 2 in X"),
        ({"b": np.zeros((4, 1))}, r"b must have shape \[C\], but has shape \(4, 1\)"),
        ({"b": np.zeros(1)}, "C is 4 in W"),
        ({"X": np.zeros((0, 2))}, "N must be at least 1"),
        ({"t": np.array([0, 4, 1])}, r"t\[1\] is 4, but must be a whole number from 0 to 3"),
        ({"t": np.array([0, 1, -1])}, r"t\[2\] is -1"),
        ({"t": [0.5, 1, 1]}, r"t\[0\] is 0.5"),
        ({"t": [np.nan, 1, 1]}, r"t\[0\] is nan"),
        ({"b": None}, "b is None"),
        ({"b": [0, 1, None, 1]}, "b has missing values"),
        ({"W": sparse.eye_array(2, 4)}, r"pass W.toarray\(\)"),
        ({"b": ["a"] * 4}, "b must hold real numbers"),
        ({"b": np.zeros(4, complex)}, "b must hold real numbers"),
        ({"b": np.ma.masked_equal([0, 1, 2, 3], 1)}, "b has missing values"),
        ({"X": [[1, 2], [3], [4, 5]]}, "X is a list that is not an array"),
        ({"w": 1}, "there is no input called w"),
    ],
)
def test_a_bad_argument_is_named(f, change, message):
    f(**GOOD)
    with pytest.raises(sd.SymderivError, match=message):
        f(**GOOD | change)


def test_a_bad_call(f):
    with pytest.raises(sd.SymderivError, match="missing inputs: W, b"):
        f(GOOD["X"], t=GOOD["t"])
    with pytest.raises(sd.SymderivError, match="X was given twice"):
        f(GOOD["X"], **GOOD)
    with pytest.raises(sd.SymderivError, match="5 arguments were given for 4 inputs"):
        f(*GOOD.values(), 1)
    with pytest.raises(sd.SymderivError, match=r"direction_W must have shape \[D, C\]"):
        f.hvp({"W": np.ones(2)}, **GOOD)
    with pytest.raises(sd.SymderivError, match="no variable called V"):
        f.hessian("V", **GOOD)
    with pytest.raises(sd.SymderivError, match="the name of one parameter"):
        f.hessian("W", "b", **GOOD)


@pytest.mark.parametrize("formula", ["x if x > 0 else exp(x) - 1", "x", "digamma(x)"])
def test_a_scalar_result_is_a_float(formula):
    value, grads = sd.lambdify(sd.parse(f"x: param\nL = {formula}"))(2)
    assert type(value) is type(grads["x"]) is np.float64


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "leaves the function g unspecified"),
        ({"functions": {"h": "tanh"}}, "does not declare `h: function`"),
        ({"functions": {"g": np.tanh}}, "must be given as text"),
        ({"functions": {"g": "tanhh"}}, "unknown name tanhh"),
        ({"backend": "jax"}, "no back end called jax"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sd.SymderivError, match=message):
        sd.lambdify(sd.example("backpropagation"), **options)


def test_derivatives_of_an_unspecified_function():
    f = sd.lambdify(sd.parse("g: function\nx: param\ny = g(x) + g.prime(x)"), functions={"g": "u**3"})
    assert f(2) == (8 + 12, {"x": 12 + 12})


def test_lengths_that_the_model_implies():
    with pytest.raises(sd.SymderivError, match="D must be at least 3"):
        sd.lambdify(sd.parse("w: param[D]\nL = w[2]"))([1, 2])
    f = sd.lambdify(sd.parse("g: data[N] in G\nx: param[N]\nL = mean(sum((g == k) * x) ** 2 for k in G)"))
    assert f([0, 2, 0], [1, 3, 2])[0] == 6


def test_names_that_python_would_refuse_or_merge():
    names = ["lambda", "np", "dtype", "self", "ℓ", "l", "ϵ", "float", "term", "_inputs", "value_and_grad"]
    text = "".join(f"{name}: param\n" for name in names)
    f = sd.lambdify(
        sd.parse(text + "L = " + " + ".join(f"{n + 1} * exp({name})" for n, name in enumerate(names)))
    )
    assert f(**dict.fromkeys(names, 0.0))[1] == {name: n + 1 for n, name in enumerate(names)}
    assert sd.lambdify(sd.parse("ϵ: param\nL = ϵ**2"))(ϵ=3)[0] == 9


def test_names_that_the_generated_code_would_choose(f):
    text = "first: param[span]\nv = -exp(first)\nminus_v = sin(v)\nrows = sum(v * minus_v)"
    value, grads = sd.lambdify(sd.parse(text), backend=f.backend)([0.0])
    np.testing.assert_allclose([value, *grads["first"]], [np.sin(1), np.sin(1) + np.cos(1)])


def test_helpers_are_not_part_of_the_language():
    assert FUNCTIONS["held"].name == "held"
    with pytest.raises(sd.ModelError, match="unknown function held"):
        sd.parse("x: param\nL = held(x)")


def test_the_module_stands_alone(tmp_path):
    title = """'''Stays text: \"\"\" + str(1 / 0) + \"\"\" \\x '''\n"""
    (tmp_path / "loss.sym").write_text(title + EXAMPLES["softmax_regression"].partition("\n")[2])
    assert main(["code", str(tmp_path / "loss.sym"), "--wrt", "b", "-o", str(tmp_path / "loss.py")]) == 0
    script = """
import sys, loss
value, grads = loss.value_and_grad([[1.0]], [1], [[0.0, 0.0]], [0.0, 0.0])
assert not {"symderiv", "scipy", "sympy"} & set(sys.modules)
assert "str(1 / 0)" in loss.__doc__
assert "W  [D, C]" in loss.value_and_grad.__doc__
print(list(grads), grads["b"])
"""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "['b'] [ 0.5 -0.5]\n", done.stderr


def test_an_unspecified_function_becomes_an_argument_of_the_module(capfd):
    assert main(["code", "backpropagation"]) == 0
    namespace = {}
    exec(capfd.readouterr().out, namespace)
    inputs = [np.ones(2), np.ones(2), *np.random.default_rng(0).normal(size=(3, 2, 2))]
    expected = sd.lambdify(sd.example("backpropagation"), functions={"g": "sin"})(*inputs)
    assert_same(namespace["value_and_grad"](*inputs, g=np.sin, g_prime=np.cos), expected)
