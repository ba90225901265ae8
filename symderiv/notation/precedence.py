"""How tightly things bind, and so where brackets go, in the model language and in mathematics."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, auto


class Level(IntEnum):
    """From the loosest to the tightest."""

    CHOICE = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    RELATION = auto()
    SUM = auto()
    SIGNED = auto()
    ELEMENTWISE = auto()
    """`a ⊙ b`, and `a * b` beside `@`."""
    OPEN = auto()
    """`∑ a` or `log a`, which would swallow a factor that came next."""
    QUOTIENT = auto()
    """`a / b` on one line."""
    PRODUCT = auto()
    FRACTION = auto()
    """A stacked fraction, and whatever else is whole but cannot carry a script, as `x²`."""
    ATOM = auto()


@dataclass(frozen=True)
class Slot:
    """A place for an operand: the loosest level that needs no brackets there, in each kind of notation."""

    source: Level
    maths: Level


ANYWHERE = Slot(Level.CHOICE, Level.CHOICE)
BRANCH = Slot(Level.OR, Level.CHOICE)
COMPARED = Slot(Level.SUM, Level.SUM)
TERM = Slot(Level.SUM, Level.SUM)
NEGATED = Slot(Level.ELEMENTWISE, Level.ELEMENTWISE)
SUMMAND = Slot(Level.CHOICE, Level.OPEN)
FIRST_FACTOR = Slot(Level.SIGNED, Level.PRODUCT)
FACTOR = Slot(Level.FRACTION, Level.PRODUCT)
LAST_FACTOR = Slot(Level.FRACTION, Level.OPEN)
NUMERATOR = Slot(Level.SIGNED, Level.PRODUCT)
DENOMINATOR = Slot(Level.FRACTION, Level.FRACTION)
BASE = Slot(Level.ATOM, Level.ATOM)
EXPONENT = Slot(Level.FRACTION, Level.CHOICE)

CONNECTIVES = {"or": Level.OR, "and": Level.AND, "not": Level.NOT}
JOINED = {
    "or": Slot(Level.AND, Level.NOT),
    "and": Slot(Level.NOT, Level.NOT),
    "not": Slot(Level.ATOM, Level.ATOM),
}
