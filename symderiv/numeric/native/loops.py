"""The source of one nest of loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from symderiv.numeric.native.nests import BLOCK, PIECES, Nest
from symderiv.numeric.native.schedule import reduces
from symderiv.numeric.native.scope import (
    NEUTRAL,
    Position,
    Scope,
    cleared,
    indented,
    loop_name,
    loop_position,
)
from symderiv.numeric.plan import LOOKUP, POSITION, TRUTH, Step, Use
from symderiv.numeric.spelling import number_text
from symderiv.numeric.targets import OPERATORS


class NestWriter:
    def __init__(self, scope: Scope, nest: Nest) -> None:
        self._scope, self._program, self._steps = scope, scope.program, nest.steps
        first = nest.steps[0]
        self._order = scope.program.orders[first]
        lead = scope.program.schedule.leads.get(first)
        self._extents = [scope.extent(first, loop) for loop in self._order]
        self._letters = [loop_name(scope, first.loops[loop]) for loop in self._order]
        self._positions = [
            loop_position(letter, loop == lead, depth + 1)
            for depth, (loop, letter) in enumerate(zip(self._order, self._letters, strict=True))
        ]
        self._depth = len(self._order)
        is_wide = bool(self._order) and self._order[-1] == lead
        self._width, self._all = ("wide", "double") if is_wide else ("narrow", "single")
        self._span = scope.names.new("lanes") if self._order else "single"
        self._before: list[list[str]] = [[] for _ in range(self._depth + 1)]
        self._first: list[str] = []
        self._after: list[str] = []
        self._known: dict[object, str] = {}

    def lines(self) -> list[str]:
        for step in self._steps:
            at = dict(zip(self._program.orders[step], self._positions, strict=True))
            if reduces(step):
                self._reduce(step, at)
            else:
                self._known[step] = self._assign(self._value(step, at), self._depth)
                if step in self._program.storage:
                    value = self._known[step]
                    self._store(step, at, f"real({value}, {self._all})" if step.kind == TRUTH else value)
        lines = self._before[-1]
        for depth in reversed(range(self._depth)):
            letter, extent = self._letters[depth], self._extents[depth]
            if depth == self._depth - 1:
                head = f"for {letter} in range(0, {extent}, {self._width.upper()}):"
                span = f"{self._span} = {self._width}({extent} - {letter})"
                lines = [*self._before[depth], head, *indented([span, *lines]), *self._after]
            else:
                lines = [*self._before[depth], f"for {letter} in range({extent}):", *indented(lines)]
        return self._first + lines

    def _assign(self, expression: str, depth: int) -> str:
        """A variable for `expression`, set in the outermost loop that it can be."""
        if expression.isidentifier():
            return expression
        if expression not in self._known:
            self._known[expression] = self._scope.names.new("v")
            self._before[depth].append(f"{self._known[expression]} = {expression}")
        return self._known[expression]

    def _access(self, step: Step, at: Sequence[Position], array: str = "") -> tuple[str, str, int]:
        """The place of an entry; the span to move, or none for one entry; and the depth where it is known."""
        storage = self._program.storage[step]
        depth = max((position.depth for position in at), default=0)
        if depth < self._depth or not self._order:
            return self._scope.place(step, at, array), "", depth
        varying = [axis for axis, position in enumerate(at) if position.depth == self._depth]
        if varying != [storage.axes[-1]] or at[varying[0]].is_lanes:
            return (
                self._scope.place(step, [self._lanes(position) for position in at], array),
                self._span,
                depth,
            )
        is_ours = storage.padded and (storage.kind == BLOCK or not at[varying[0]].in_block)
        return self._scope.place(step, at, array), self._all if is_ours else self._span, depth

    def _lanes(self, position: Position) -> Position:
        if position.is_lanes or position.depth < self._depth or not self._order:
            return position
        text, in_block = (f"counting({t}, {self._all})" for t in (position.text, position.in_block))
        return Position(text, position.depth, True, in_block)

    def _reading(self, step: Step, at: Sequence[Position], array: str = "") -> tuple[str, int]:
        place, span, depth = self._access(step, at, array)
        return f"load({place}, {span})" if span else f"fetch({place}, {self._all})", depth

    def _store(self, step: Step, at: Mapping[int, Position], value: str) -> None:
        place, span, _ = self._access(step, [at[axis] for axis in range(step.rank)])
        self._before[-1].append(f"store({place}, {value}, {span})" if span else f"put({place}, {value})")

    def _subscripts(self, step: Step, at: Mapping[int, Position]) -> list[Position]:
        """Those of the array that a gather reads."""
        looked_up = (self._position(use, at) for use in step.args[1:])
        return [next(looked_up) if loop == LOOKUP else at[loop] for loop in step.args[0].axes]

    def _position(self, use: Use, at: Mapping[int, Position]) -> Position:
        return self._position_at(use.step, [at[loop] for loop in use.axes])

    def _position_at(self, step: Step, at: Sequence[Position]) -> Position:
        if step.op == "position":
            return Position(str(step.detail))
        if step.op == "count":
            return at[0]
        if step.op == "gather":
            return self._position_at(step.args[0].step, self._subscripts(step, dict(enumerate(at))))
        place, span, depth = self._access(step, at)
        return Position(
            self._assign(f"labels({place}, {span})" if span else f"word({place})", depth), depth, bool(span)
        )

    def _operand(self, use: Use, at: Mapping[int, Position]) -> str:
        if use.step.kind == POSITION:
            return self._as_lanes(self._position(use, at))
        return self._known.get(use.step) or self._entry(use.step, [at[loop] for loop in use.axes])

    def _as_lanes(self, position: Position) -> str:
        position = self._lanes(position)
        return position.text if position.is_lanes else f"repeated({position.text}, {self._all})"

    def _entry(self, step: Step, at: Sequence[Position]) -> str:
        match step.op:
            case "number":
                return f"real({number_text(step.detail)}, {self._all})"
            case "const":
                return f"real({step.detail}, {self._all})"
            case "size":
                return f"real({self._scope.names.of(step.detail)}, {self._all})"
        expression, depth = self._reading(step, at)
        return self._assign(f"{expression} != 0" if step.kind == TRUTH else expression, depth)

    def _value(self, step: Step, at: Mapping[int, Position]) -> str:
        if step.op == "gather":
            return self._entry(step.args[0].step, self._subscripts(step, at))
        if step.op == "merge":
            return self._merged(step.args[0].step, [at[axis] for axis in range(step.rank)])
        args = [self._operand(use, at) for use in step.args]
        match step.op:
            case "spread":
                return args[0]
            case "real":
                return f"real({args[0]}, {self._all})"
            case "scatter":
                pairs = zip(step.detail, args[2:], strict=True)
                test = " & ".join(f"({self._as_lanes(at[axis])} == {position})" for axis, position in pairs)
                return f"where({test}, {args[0]} + {args[1]}, {args[0]})"
            case "where" | "power":
                return f"{step.op}({', '.join(args)})"
        if step.op in ("call", "multiply"):
            args = [
                f"real({a}, {self._all})" if u.step.kind == TRUTH else a
                for a, u in zip(args, step.args, strict=True)
            ]
        return (
            f"{step.detail}_of({', '.join(args)})" if step.op == "call" else OPERATORS[step.op].format(*args)
        )

    def _merged(self, pieces: Step, at: Sequence[Position]) -> str:
        scope = self._scope
        total, part, name = scope.names.new("total"), scope.names.new("piece"), scope.array(pieces)
        first = self._program.storage[pieces].first
        other, _ = self._reading(pieces, at, f"{name} + {part} * {scope.size(pieces)}")
        self._before[-1] += [
            f"{total} = {self._reading(pieces, at, scope.array(first) if first else name)[0]}",
            f"for {part} in range(1, parts):",
            f"    {total} = {_combined(pieces.op, total, other)}",
        ]
        return total

    def _reduce(self, step: Step, at: dict[int, Position]) -> None:
        scope = self._scope
        is_scatter = step.op == "scatter"
        args = [self._operand(use, at) for use in (step.args[1:2] if is_scatter else step.args)]
        if is_scatter:
            at |= {
                axis: self._position(use, at) for axis, use in zip(step.detail, step.args[2:], strict=True)
            }
        entry = [at[axis] for axis in range(step.rank)]
        place, span, _ = self._access(step, entry)
        current, _ = self._reading(step, entry)
        is_piece = self._program.storage[step].kind == PIECES
        is_in_register = not span and len(step.loops) == step.rank + 1 and not is_scatter
        if not is_piece and not is_in_register:
            self._first += cleared(scope, step)
        if is_scatter and any(position.is_lanes for position in entry):
            self._before[-1].append(f"add_at({place}, {args[0]}, {span})")
        elif span:
            self._before[-1].append(f"store({place}, {_combined(step.op, current, *args)}, {span})")
        else:
            total = scope.names.new("total")
            self._before[-2].append(f"{total} = real({NEUTRAL.get(step.op, '0.0')}, {self._all})")
            self._before[-1].append(
                f"{total} = keep({_combined(step.op, total, *args)}, {total}, {self._span})"
            )
            value = f"{step.op if step.op in NEUTRAL else 'sum'}_across({total})"
            is_first = is_in_register and not is_piece
            self._after.append(f"put({place}, {value if is_first else _combined(step.op, current, value)})")


def _combined(op: str, total: str, *values: str) -> str:
    if len(values) == 2:
        return f"fma({values[0]}, {values[1]}, {total})"
    return f"{op}_of({total}, {values[0]})" if op in NEUTRAL else f"{total} + {values[0]}"
