"""Inputs that an adapter holds on to, converted once."""

from __future__ import annotations

from typing import Any

import numpy as np

from symderiv.model.structure import Input
from symderiv.numeric.arguments import Inputs
from symderiv.numeric.modules import length


def as_array(given: Input, value: Any) -> Any:
    """`value` as a NumPy array that fits the declaration, as far as that can be told from it alone."""
    labels = {given.name: length(given.labels)} if given.labels else {}
    return np.asarray(Inputs({given.name: tuple(map(length, given.shape))}, labels).checked(value)[0])
