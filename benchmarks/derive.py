"""Times `symderiv derive` as whole processes: `python benchmarks/derive.py [--runs N]`.

Each figure is the least over the runs of the process's CPU time, which other work on the machine disturbs
less than it does the clock. The command is single-threaded, so on an idle machine the two agree.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from symderiv.model.loading import example_names

COMMAND = (sys.executable, "-m", "symderiv")
DEPTHS = (25, 50, 100, 200)

TRANSFORMER = '''"""Transformer block with two heads"""
X: param[T, D]
epsilon: data
{heads}
R = X + {merged}
{first}
W_in: param[D, F]; b_in: param[F]; W_out: param[F, D]; b_out: param[D]
U = H_1 @ W_in + b_in
M = H_1 + (U * (1 + erf(U / sqrt(2))) / 2) @ W_out + b_out
{second}
'''
HEAD = """WQ_{n}: param[D, E]; WK_{n}: param[D, E]; WV_{n}: param[D, E]; WO_{n}: param[E, D]
Q_{n} = X @ WQ_{n}; K_{n} = X @ WK_{n}; V_{n} = X @ WV_{n}
P_{n} = softmax(Q_{n} @ K_{n}.T / sqrt(E))
O_{n} = P_{n} @ V_{n}"""
NORM = """gamma_{n}: param[D]; beta_{n}: param[D]
mu_{n}[t] = mean({x}[t, d] for d in D)
s_{n}[t] = sqrt(mean(({x}[t, d] - mu_{n}[t])**2 for d in D) + epsilon)
N_{n}[t, d] = ({x}[t, d] - mu_{n}[t]) / s_{n}[t]
H_{n} = gamma_{n} * N_{n} + beta_{n}"""

# The same losses as the examples, for SymPy alone.
SYMPY = {
    "logistic": """
x, y, w, b = symbols("x y w b"); s = 1 / (1 + exp(-(w * x + b)))
L, variables = y * log(1 / s) + (1 - y) * log(1 / (1 - s)), [w, b]""",
    "tanh": """
x = symbols("x"); L, variables = tanh(x), [x]""",
    "gelu": """
x = symbols("x"); L, variables = x * (1 + erf(x / sqrt(2))) / 2, [x]""",
    "softmax": """
z, y, w, w0 = (IndexedBase(n) for n in ("z", "y", "w", "w0"))
c, j, k, l, m, C, J = symbols("c j k l m C J", integer=True, positive=True)
def gamma(i): return Sum(w[j, i] * z[j], (j, 1, J)) + w0[i]
L = Sum(y[c] * log(Sum(exp(gamma(l)), (l, 1, C)) / exp(gamma(c))), (c, 1, C))
variables = [w[m, k], w0[k]]""",
    "ridge": """
X, y, w = (IndexedBase(n) for n in "Xyw"); lam = Symbol("lambda")
n, d, k, N, D = symbols("n d k N D", integer=True, positive=True)
L = Sum((Sum(X[n, d] * w[d], (d, 1, D)) - y[n])**2, (n, 1, N)) + lam * Sum(w[d]**2, (d, 1, D))
variables = [w[k]]""",
}


def network(layers):
    lines = ['"""Deep network"""', "A_0: data[N, H]", "Y: data[N, H]"]
    for n in range(1, layers + 1):
        lines += [f"W_{n}: param[H, H]", f"b_{n}: param[H]"]
        lines += [f"Z_{n} = A_{n - 1} @ W_{n} + b_{n}", f"A_{n} = tanh(Z_{n})"]
    return "\n".join([*lines, f"L = sum((A_{layers} - Y)**2) / 2"])


def transformer():
    return TRANSFORMER.format(
        heads="\n".join(HEAD.format(n=n) for n in (1, 2)),
        merged="O_1 @ WO_1 + O_2 @ WO_2",
        first=NORM.format(n=1, x="R"),
        second=NORM.format(n=2, x="M"),
    )


def measure(runs, *command):
    """Seconds of CPU time, and peak memory in MB. Raises CalledProcessError if the command fails."""
    found = []
    for _ in range(runs):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        found.append(
            (
                usage.ru_utime + usage.ru_stime,
                usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)),
            )
        )
    return min(found)


def table(title, *columns):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def line(*cells):
    print(
        f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else cell for cell in cells)} |", flush=True
    )


def derive(runs, model, form):
    return measure(runs, *COMMAND, "derive", model, "--format", form)


def beside_sympy(runs):
    table(
        "Seconds beside SymPy's diff, simplify and latex", "Example", "symderiv, with steps", "SymPy, without"
    )
    for name, setup in SYMPY.items():
        script = f"from sympy import *{setup}\nfor v in variables: print(latex(simplify(diff(L, v))))"
        try:
            theirs = measure(runs, sys.executable, "-c", script)[0]
        except subprocess.CalledProcessError:
            theirs = "raises an exception"
        line(name, derive(runs, name, "tex")[0], theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    formats = ["text", "md", "tex", "html", "sym", *["pdf"] * bool(importlib.util.find_spec("typst"))]

    print(f"`symderiv --help`: {measure(3 * runs, *COMMAND, '--help')[0]:.2f} s")
    table("Seconds for each example", "Example", *formats)
    for name in example_names():
        line(name, *(derive(runs, name, form)[0] for form in formats))

    table("Large models, as Markdown", "Model", "Seconds", "Peak MB")
    large = {f"{depth} layers": network(depth) for depth in DEPTHS} | {"transformer block": transformer()}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in large.items():
            path = Path(folder, "model.sym")
            path.write_text(text, encoding="utf-8")
            seconds, memory = derive(runs, str(path), "md")
            line(name, seconds, f"{memory:.0f}")

    beside_sympy(runs)


if __name__ == "__main__":
    main()
