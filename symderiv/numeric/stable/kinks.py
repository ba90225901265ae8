"""Takes out kinks that cancel, as in `max(z, 0) + log(1 + exp(-abs(z)))`, whose slopes at 0 would not."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

from symderiv.model.expr import ZERO, Call, Expr
from symderiv.numeric.stable.algebra import Linear, Vector, is_negative, unit
from symderiv.numeric.stable.writing import Writer, call, written

_HALF = Fraction(1, 2)


def smoothed(linear: Linear, writer: Writer, read: Callable[[Expr], Linear]) -> Linear:
    """`linear` with every kink written as an absolute value, if then none is left."""

    def in_absolutes(atom: Expr) -> Linear:
        match atom:
            case Call("abs", (arg,)):
                return _absolute(read(arg))
            case Call("relu", (arg,)):
                return in_absolutes(call("max", arg, ZERO))
            case Call("max" | "min" as name, args):
                left, right = map(read, args)
                return (left + right + _absolute(left - right) * (1 if name == "max" else -1)) * _HALF
            case Call("softplus"):
                match list(writer.arguments.get(atom, {}).items()):
                    case [(Call("abs", (arg,)), amount)]:
                        inner = read(arg) * amount
                        return writer.softplus(inner) + (_absolute(inner) - inner) * _HALF
        return unit(atom)

    if not any(isinstance(atom, Call) and atom in writer.arguments for atom in linear):
        return linear
    smooth = Vector(item for atom, amount in linear.items() for item in (in_absolutes(atom) * amount).items())
    return linear if any(isinstance(atom, Call) and atom.name == "abs" for atom in smooth) else smooth


def _absolute(linear: Linear) -> Linear:
    scale = max(map(abs, linear.values()), default=Fraction(1))
    return unit(call("abs", written(linear * ((-1 if is_negative(linear) else 1) / scale))), scale)
