"""The set of u at which a curve is at most some level."""

from __future__ import annotations

from functools import lru_cache
from math import inf

import numpy as np

from pinsvm_cvx.losses.convex.bisection import bisect
from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.roots import inside, roots

_FAR = 1e50  # as far as a formula is analysed. It stands for an infinite end of the domain.


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def sublevel_sets(curve: Curve, levels: tuple[float, ...]) -> tuple[Array, Array] | None:
    """For each level, the ends of {u: curve(u) ≤ level}, which are (inf, −inf) if it is empty.

    None unless each is known to be one interval, as it is for a convex or quasiconvex curve.
    """
    if (u := _turns(curve)) is None:
        return None
    (values, errors), level = curve.measure(u), np.array(levels)
    if np.isnan(values).any():
        return None
    round_off = np.nan_to_num(errors + 4 * EPS * np.abs(values), posinf=0)
    is_within, is_below = values - round_off <= level[:, None], values + round_off < level[:, None]
    for end, neighbour in ((0, 1), (-1, -2)):
        if abs(u[end]) == _FAR:  # a level that is only approached, as 0 is by exp(u), is not reached
            is_within[:, end] &= is_below[:, end] | is_within[:, neighbour]
    first, last = is_within.argmax(axis=1), len(u) - 1 - is_within[:, ::-1].argmax(axis=1)
    is_empty = ~is_within.any(axis=1)
    if np.any(~is_empty & (is_within.sum(axis=1) <= last - first)):
        return None

    def end_beyond(k: Array, side: int) -> Array:
        # Where a turn is at the level, it is the end. A search would be misled by round-off in a flat minimum.
        outer = np.where(is_below[np.arange(len(k)), k], np.clip(k + side, 0, len(u) - 1), k)
        end = bisect(lambda v: ~(curve(v) <= level), u[k], u[outer])[0]
        return np.where(is_empty, -side * inf, np.where(np.abs(end) == _FAR, side * inf, end))

    return end_beyond(first, -1), end_beyond(last, 1)


@lru_cache(maxsize=256)
def _turns(curve: Curve) -> Array | None:
    """Increasing points, from one end of the domain to the other, between which the curve is monotone."""
    points = [*curve.domain, *curve.breaks]
    for k, (low, high, _) in enumerate(curve.stretches):
        try:
            points += roots(curve.tree(k, 1), low, high) or [inside(low, high)]
        except ValueError:  # too many, as for a periodic formula
            return None
    return np.unique(np.clip(points, -_FAR, _FAR))
