"""A job as the text of a standalone module."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

from symderiv.model.expr import Expr, Num, Shape, Size
from symderiv.numeric.arguments import Inputs
from symderiv.numeric.emitter import Listing, emit
from symderiv.numeric.jobs import Job
from symderiv.numeric.plan import Plan
from symderiv.numeric.targets import NUMPY
from symderiv.templating import environment


def numpy_module(job: Job) -> str:
    plan = job.plan()
    listing = emit(plan, NUMPY, job.sections)
    shapes, labels, least = declarations(plan)
    extras = [f"{key}={value!r}" for key, value in (("labels", labels), ("least", least)) if value]
    return render(
        "numpy",
        job,
        listing,
        declared=", ".join([repr(shapes), *extras]),
        sizes=[listing.sizes[name] for name in size_order(plan)],
        checks=inspect.getsource(Inputs),
    )


def render(template: str, job: Job, listing: Listing, **more: Any) -> str:
    """The module that `templates/code/<template>.py.j2` frames."""
    shapes = job.model.shapes
    arguments = [
        (listing.inputs[i.name], _shape(i.shape) + (f", labels in {_length(i.labels)}" if i.labels else ""))
        for i in job.model.inputs
    ]
    results = [
        *([(job.value, _shape(shapes[job.value]))] if job.value else []),
        *((f"grads[{name!r}]", _shape(shapes[result])) for name, result in job.outputs.items()),
    ]
    return (
        environment()
        .get_template(f"code/{template}.py.j2")
        .render(
            title=_as_text(job.model.title),
            job=job,
            listing=listing,
            arguments=_table(arguments),
            results=_table(results),
            code="\n".join(line for section in listing.sections for line in section.lines),
            **more,
        )
    )


def declarations(plan: Plan) -> tuple[dict[str, tuple[str | int, ...]], dict[str, str | int], dict[str, int]]:
    """The arguments of `Inputs`."""
    shapes = {given.name: tuple(map(_length, given.shape)) for given in plan.inputs}
    return shapes, {i.name: _length(i.labels) for i in plan.inputs if i.labels}, dict(plan.least)


def size_order(plan: Plan) -> list[str]:
    """The dimensions in the order in which `Inputs.checked` gives their lengths."""
    lengths = [*(dim for i in plan.inputs for dim in i.shape), *(i.labels for i in plan.inputs)]
    return list(dict.fromkeys(dim.name for dim in lengths if isinstance(dim, Size)))


def _length(dim: Expr) -> str | int:
    assert isinstance(dim, Size | Num)
    return dim.name if isinstance(dim, Size) else int(dim.value)


def _shape(shape: Shape) -> str:
    return f"[{', '.join(str(_length(dim)) for dim in shape)}]" if shape else "scalar"


def _table(rows: Iterable[tuple[str, str]]) -> list[str]:
    rows = list(rows)
    width = max((len(name) for name, _ in rows), default=0)
    return [f"{name:{width}}  {text}" for name, text in rows]


def _as_text(title: str) -> str:
    """`title` on one line, escaped for a docstring."""
    printable = "".join(c if c.isprintable() else " " for c in title)
    return " ".join(printable.split()).replace("\\", "\\\\").replace('"', '\\"')
