"""Bisection down to neighbouring floating-point numbers, at any scale."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses.function import Array


def _ranks(x: Array) -> Array:
    """Integers in the order of the floats x, one apart for neighbours."""
    return np.sign(x).astype(np.int64) * np.abs(x).view(np.int64)


def _floats(ranks: Array) -> Array:
    return np.sign(ranks) * np.abs(ranks).view(float)


def bisect(reached: Callable[[Array], Array], start: ArrayLike, end: ArrayLike, steps: int = 64) -> tuple[Array, Array]:
    """Neighbours (before, after) between which `reached` turns true on each way from start to end.

    `reached` is taken to be false at start and true at end. Results have at least one dimension.
    The first twelve steps find the exponent and each further one a bit, so fewer than 64 leave a gap.
    """
    before, after = map(_ranks, np.broadcast_arrays(np.atleast_1d(start) + 0.0, np.atleast_1d(end) + 0.0))
    for _ in range(steps):
        middle = (before >> 1) + (after >> 1) + (before & after & 1)  # the sum would overflow
        undecided = (middle != before) & (middle != after)
        if not undecided.any():
            break
        there = reached(_floats(middle))
        before, after = np.where(undecided & ~there, middle, before), np.where(undecided & there, middle, after)
    return _floats(before), _floats(after)
