"""How each array library spells the steps of a plan. The emitter brackets every operand."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from symderiv.model.functions import Function


@dataclass(frozen=True)
class Target:
    spellings: Mapping[str, str]
    """A pattern for each key of `NUMPY.spellings`, but for those in `SPECIAL_CASES`, which may be left out.

    `dtype` is a variable that the module's frame sets. A reduction may use `axes` or einsum's `letters`.
    """
    function: Callable[[Function], str]
    """The pattern for a built-in function."""
    reserved: frozenset[str]
    """The names that the patterns and the frame use."""
    native: frozenset[str] = frozenset()
    """The functions to call whole although their record has a `stable` formula."""
    in_place: bool = False
    """Whether arrays may be overwritten, as NumPy allows. If not, `scatter` must be among the spellings:
    `{0}` plus `{2}` at the tuple of positions `{1}`, which select along the leading axes and may repeat."""
    takes_numbers: bool = True
    """Whether functions accept Python numbers. If not, they are given the spelling `scalar` of each."""


OPERATORS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "power": "{0} ** {1}",
    "negative": "-{0}",
    "square": "{0} ** 2",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "not": "~{0}",
    "matmul": "{0} @ {1}",
    "transpose": "{0}.T",
    **{relation: f"{{0}} {relation} {{1}}" for relation in ("<", "<=", ">", ">=", "==", "!=")},
}
"""What every library spells alike."""

SPECIAL_CASES = {"max of rows": "max", "vector product": "matmul"}
"""Spellings that a library may have for speed, and the general ones that otherwise serve."""

NUMPY = Target(
    OPERATORS
    | {
        "const": "np.{name}",
        "constant": "float({0})",  # a function of sizes and numbers, which every target spells as NumPy does
        "scalar": "dtype({0})",
        "count": "np.arange({length})",
        "real": "{0}.astype(dtype)",
        "where": "np.where({0}, {1}, {2})",
        "zeros": "np.zeros({shape}, dtype)",
        "spread": "np.full({shape}, {0}, dtype)",
        "permute": "{0}.transpose({axes})",
        "sum": "np.einsum({letters}, {0})",  # several times faster than `sum` when an axis is short
        "max": "{0}.max(axis={axes})",
        "min": "{0}.min(axis={axes})",
        "sum of all": "{0}.sum()",
        "max of all": "{0}.max()",
        "min of all": "{0}.min()",
        "max of rows": "row_max({0})",
        "vector product": "{0}.dot({1})",
        "inner": "np.vdot({0}, {1})",
        "einsum": "np.einsum({letters}, {0}, {1})",
        "large einsum": "np.einsum({letters}, {0}, {1}, optimize=True)",
        "inv": "np.linalg.inv({0})",
        "logdet": "np.linalg.slogdet({0})[1]",
    },
    lambda function: function.numpy,
    frozenset(["np", "special", "dtype", "float", "_inputs", "row_max"]),
    in_place=True,
)
