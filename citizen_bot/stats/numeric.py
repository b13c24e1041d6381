"""The array types of this package, and root finding without the slow import of scipy.optimize."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

TAIL = 0.025  # Each side of a 95% interval.


def solve_rising(
    function: Callable[[float], float], target: float, low: float, high: float, steps: int = 44
) -> float:
    """Returns where a rising function reaches `target`, or the nearer end if it never does."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if function(middle) < target else (low, middle)
    return (low + high) / 2
