"""Lets a kernel call NumPy and SciPy on a block, for the functions that have no vector form."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from symderiv.model.functions import FUNCTIONS
from symderiv.numeric.plan import Step
from symderiv.numeric.targets import NUMPY

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_Memory = ctypes.c_char * (1 << 56)
_Words = ctypes.c_int64 * (1 << 10)


class Host:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.failures: dict[int, BaseException] = {}
        """What went wrong, by the number that the kernel then returns."""
        self._numbers = count(1)
        self._steps = [(step, _function(step)) for step in steps]
        self._callback = _Callback(self._serve)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def _serve(self, place: int) -> int:
        try:
            self._compute(iter(_Words.from_address(8 * place)))
        except BaseException as error:  # it cannot pass through the kernel, so the caller raises it
            self.failures[number := next(self._numbers)] = error
            return number
        return 0

    def _compute(self, words: Any) -> None:
        step, function = self._steps[next(words)]
        size, lengths = next(words), [next(words) for _ in step.loops]

        def array(axes: Sequence[int], rank: int) -> Any:
            memory: Any = _Memory.from_address(size * next(words))
            strides = {axis: size * next(words) for axis in axes}
            shape = [lengths[loop] if loop in strides else 1 for loop in range(rank)]
            return np.ndarray(shape, f"f{size}", memory, 0, [strides.get(loop, 0) for loop in range(rank)])

        def argument(source: Step, axes: Sequence[int]) -> Any:
            if source.op in ("number", "const"):
                return getattr(math, source.detail) if source.op == "const" else float(source.detail)
            return next(words) if source.op == "size" else array(axes, len(lengths))

        result = array(range(step.rank), step.rank)
        with np.errstate(all="ignore"):
            result[...] = function(*[argument(*use) for use in step.args])


def _function(step: Step) -> Callable[..., Any]:
    """The NumPy back end's own spelling, from the function's record."""
    pattern = FUNCTIONS[step.detail].numpy if step.op == "call" else NUMPY.spellings[step.op]
    namespace: dict[str, Any] = {"np": np}
    if "special." in pattern:
        from scipy import special

        namespace["special"] = special
    return eval(f"lambda u, v=None: {pattern.format('u', 'v')}", namespace)  # type: ignore[no-any-return]
