"""A job as a function that runs a compiled kernel.

The kernel's source ends with the function that is called. It looks up the shapes of its arguments, and Numba
checks their types. Only when one of these fails does a call come here, to be checked, converted and laid out.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import get_cython_function_address

from symderiv.model.expr import Size
from symderiv.model.structure import Input
from symderiv.numeric.arguments import Inputs
from symderiv.numeric.jobs import Job
from symderiv.numeric.modules import declarations
from symderiv.numeric.native import cache, team
from symderiv.numeric.native.host import Host
from symderiv.numeric.native.kernel import write_kernel
from symderiv.numeric.native.memory import FIELDS, lay_out, length_of
from symderiv.numeric.native.nests import arrange
from symderiv.numeric.native.operations import NAMESPACES
from symderiv.numeric.native.schedule import schedule

MAX_SHAPES = 256
"""How many combinations of shapes a function remembers the layout for."""

_NUMBERS = (float, int, np.float64, np.float32)


class _Compiled(NamedTuple):
    run: Callable[..., int]
    body: Any


class Runner:
    def __init__(self, job: Job) -> None:
        plan = job.plan()
        self._declared = plan.inputs
        self._inputs = Inputs(*declarations(plan))
        self._kernel = write_kernel(job, arrange(schedule(plan)))
        axes = {dim for given in plan.inputs for dim in given.shape}
        self._shapes_give_lengths = all(i.labels in axes for i in plan.inputs if isinstance(i.labels, Size))
        self._host = Host(self._kernel.hosted)
        self._compiled: dict[Any, _Compiled] = {}
        self._by_lengths: dict[Any, tuple[Any, ...]] = {}
        self._known: dict[Any, tuple[Any, ...]] = {}
        self.source = self._kernel.source
        namespace = self._executed(
            {"np": np, "known": self._known, "prepare": self._prepare, "failures": self._host.failures}
        )
        self.function: Callable[..., Any] = namespace[job.name]
        self._key = namespace["key_of"]

    def _executed(self, names: dict[str, Any]) -> dict[str, Any]:
        namespace = {"__name__": __name__, **names}
        exec(compile(self.source, "<symderiv kernel>", "exec"), namespace)
        return namespace

    def _prepare(self, *values: Any) -> Any:
        *checked, dtype = self._inputs.checked(*values)
        arrays, lengths = checked[: len(values)], tuple(checked[len(values) :])
        ready = self._by_lengths.get((lengths, dtype))
        if ready is None:
            if len(self._by_lengths) >= MAX_SHAPES:
                self._by_lengths.clear()
                self._known.clear()
            ready = self._by_lengths[lengths, dtype] = self._laid_out(lengths, dtype)
        given = [_as_argument(*pair) for pair in zip(self._declared, arrays, strict=True)]
        is_unchanged = all(
            a is b or (type(a) in _NUMBERS and not b.ndim) for a, b in zip(values, given, strict=True)
        )
        if is_unchanged and self._shapes_give_lengths:
            self._known[self._key(*values)] = ready
        return self.function(*given, ready)

    def _laid_out(self, lengths: tuple[int, ...], dtype: Any) -> tuple[Any, ...]:
        kernel, itemsize = self._kernel, np.dtype(dtype).itemsize
        compiled = self._compiled.get(dtype) or self._compile(dtype)
        sizes = dict(zip(kernel.dimensions, lengths, strict=True))
        layout = lay_out(kernel.program, kernel.slots, sizes, itemsize, team.threads())
        uses_blas, blas = kernel.program.uses_blas, "dgemm" if itemsize == 8 else "sgemm"
        fields = {
            "drive": team.compiled().address,
            "body": compiled.body.address,
            "host": self._host.address,
            "blas": get_cython_function_address("scipy.linalg.cython_blas", blas) if uses_blas else 0,
            **layout.fields,
        }
        words = np.array([*(fields[name] for name in FIELDS), *lengths, *np.ravel(layout.slots)], np.int64)

        def with_team(place: int, _: int, *arguments: Any) -> int:
            return team.TEAM.run(compiled.run, place, arguments, uses_blas)

        results = [step for step in kernel.program.schedule.plan.results.values() if step.rank]
        shapes = [tuple(length_of(dim, sizes) for dim in step.shape) for step in results]
        run = with_team if fields["parts"] > 1 else compiled.run
        return run, words, team.place_of_words(words), np.dtype(dtype), layout.entries, *shapes

    def _compile(self, dtype: Any) -> _Compiled:
        name, real = np.dtype(dtype).name, numba.from_dtype(np.dtype(dtype))
        namespace = self._executed(NAMESPACES[name])
        inputs = [
            numba.types.Array(numba.int64 if given.labels else real, len(given.shape), "C", readonly=True)
            if given.shape or given.labels
            else numba.float64
            for given in self._declared
        ]
        results = self._kernel.program.schedule.plan.results.values()
        outputs = [numba.types.Array(real, step.rank, "C") for step in results if step.rank]
        arguments = (numba.int64, numba.int64, real[::1], *inputs, *outputs)
        body = cache.callback(namespace["run_stage"], name + self.source)
        run = cache.dispatcher(namespace["run_stages"], arguments, repr(arguments) + self.source)
        return self._compiled.setdefault(dtype, _Compiled(run, body))


def _as_argument(given: Input, array: Any) -> Any:
    if not given.shape and not given.labels:
        return array[()]
    return array if array.flags.c_contiguous and array.flags.aligned else np.array(array, order="C")
