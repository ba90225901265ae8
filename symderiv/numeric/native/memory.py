"""What a kernel is told at each call: the lengths, how the samples are cut up, and where its arrays lie."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from symderiv.model.expr import Expr, Num, Size
from symderiv.numeric.native.nests import BLOCK, GIVEN, PIECES, MatrixProduct, Program, members_of
from symderiv.numeric.native.schedule import is_hosted, running_loops
from symderiv.numeric.plan import Step

FIELDS = ("drive", "body", "host", "blas", "stages", "parts", "span", "block", "private")
"""The first words of a layout. The length of each dimension follows, then each slot's offset and size."""

CACHED_BYTES = 32 * 1024
"""A block's arrays are meant to fit in this much of the fastest cache."""
PRODUCT_ROWS = 128
"""The least rows for which BLAS is worth calling."""
PART_NANOSECONDS = 12_000
"""The least work that is worth handing to another thread."""


Slot = tuple[Step, ...]
"""The steps that take turns in one stretch of scratch memory."""


@dataclass(frozen=True)
class Layout:
    fields: Mapping[str, int]
    """Those of `FIELDS` that are not addresses."""
    slots: tuple[tuple[int, int], ...]
    """The offset and size of each, in entries."""
    entries: int
    """Of scratch memory, with room at its start for scalar results and for aligning the rest."""


def slots(program: Program) -> list[Slot]:
    """A block's array takes the place of one of the same shape that is no longer needed."""
    first: dict[Step, int] = {}
    last: dict[Step, int] = {}
    for turn, unit in enumerate(unit for stage in program.stages for unit in stage):
        for step in members_of(unit):
            first.setdefault(step, turn)
            last |= dict.fromkeys([step, *(use.step for use in step.args)], turn)
    found: list[list[Step]] = []
    by_shape: dict[object, list[list[Step]]] = {}
    for step in sorted(program.storage, key=lambda step: first.get(step, -1)):
        storage = program.storage[step]
        if storage.kind == GIVEN:
            continue
        shape = tuple((step.loops[axis], axis == program.schedule.leads.get(step)) for axis in storage.axes)
        alike = by_shape.setdefault(shape if storage.kind == BLOCK else step, [])
        free = next((slot for slot in reversed(alike) if last[slot[-1]] < first[step]), None)
        if free is None:
            alike.append(free := [])
            found.append(free)
        free.append(step)
    return [tuple(steps) for steps in found]


def length_of(dim: Expr, sizes: Mapping[str, int]) -> int:
    assert isinstance(dim, Size | Num)
    return sizes[dim.name] if isinstance(dim, Size) else int(dim.value)


def lay_out(
    program: Program, held: list[Slot], sizes: Mapping[str, int], itemsize: int, threads: int
) -> Layout:
    schedule, vector = program.schedule, 256 // itemsize

    def length(dim: Expr) -> int:
        return length_of(dim, sizes)

    def entries(step: Step, block: int, pad: int = vector) -> int:
        storage = program.storage[step]
        lead = schedule.leads[step] if storage.kind == BLOCK else None
        lengths = [block if axis == lead else length(step.loops[axis]) for axis in storage.axes]
        if storage.padded:
            lengths[-1] = _rounded(
                lengths[-1], pad if storage.axes[-1] == schedule.leads.get(step) else 64 // itemsize
            )
        return math.prod(lengths)

    samples = length(schedule.samples)
    units = [unit for sweep in program.stages[1::2] for unit in sweep]
    kinds = [program.storage[slot[0]].kind for slot in held]
    pieces = sum(entries(slot[0], 1) for slot, kind in zip(held, kinds, strict=True) if kind == PIECES)
    work = sum(
        _nanoseconds(unit, step) * math.prod(map(length, _loops(step)))
        for unit in units
        for step in members_of(unit)
    )
    parts = int(min(work / max(PART_NANOSECONDS, 2 * pieces), 8 * threads)) if threads > 1 else 1
    parts = (
        parts - parts % threads
        if parts > threads
        else max(parts, min(2, int(work > 2 * PART_NANOSECONDS + pieces) + 1))
    )

    per_row = sum(entries(slot[0], 1, 1) for slot, kind in zip(held, kinds, strict=True) if kind == BLOCK)
    streamed = [step for step, storage in program.storage.items() if storage.kind == GIVEN]
    per_row += sum(entries(step, 1) // samples for step in streamed if step.shape[0] == schedule.samples)
    block = CACHED_BYTES // (itemsize * max(per_row, 1))
    if any(isinstance(unit, MatrixProduct) or is_hosted(unit.steps[0]) for unit in units):
        block = max(block, min(PRODUCT_ROWS, 64 * block * 8))
    unit_rows = vector if block >= vector // 2 and samples >= 2 * vector * parts else 1
    span = _rounded(-(-samples // parts), unit_rows)
    block = _rounded(-(-span // -(-span // max(block, 1))), unit_rows)
    parts = -(-samples // span)

    placed, ends = [], {False: 0, True: 0}
    for slot, kind in zip(held, kinds, strict=True):
        size, spare = entries(slot[0], block), program.storage[slot[0]].first is not None
        placed.append((ends[kind == BLOCK] - spare * size, size))
        ends[kind == BLOCK] += _rounded(size * (parts - spare if kind == PIECES else 1), vector)
    fields = {
        "stages": len(program.stages),
        "parts": parts,
        "span": span,
        "block": block,
        "private": ends[True],
    }
    shifted = [
        (offset + ends[False] * (kind == BLOCK), size)
        for (offset, size), kind in zip(placed, kinds, strict=True)
    ]
    return Layout(
        fields,
        tuple(shifted),
        ends[False] + ends[True] * (threads if parts > 1 else 1) + len(schedule.plan.results) + vector,
    )


def _loops(step: Step) -> list[Expr]:
    return [step.loops[loop] for loop in running_loops(step)]


def _rounded(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _nanoseconds(unit: object, step: Step) -> float:
    """Roughly, for each turn of the loops."""
    if isinstance(unit, MatrixProduct):
        return 0.03
    return 5 if is_hosted(step) else 0.3 if step.op in ("call", "power", "gather", "scatter") else 0.08
