"""A fractional power of something with a multiple root, as in √(1 − exp(−u²)), which has a kink but no abs.

Beside such a root r the base g has lost all its digits, and rounded coefficients may even split the root or lift it.
So g is there replaced by its Taylor series, without the leading terms that are round-off:

    g(u)^p = |u − r|^(kp) · (c_k + c_(k+1)·|u − r| + …)^p
"""

from __future__ import annotations

from math import inf, isfinite

import numpy as np

from pinsvm_cvx.losses.trees import smooth
from pinsvm_cvx.losses.trees.enclosures import NOISE
from pinsvm_cvx.losses.trees.expression import Node, U, affine, linear
from pinsvm_cvx.losses.trees.smooth import product, raised

_DEGREE = 16  # so that the series reaches to where g has most of its digits again
_WIDTHS = 2.0 ** np.arange(4, -40, -1)  # that are tried for the part on which the series stands for g
_SHARES = np.linspace(0, 1, 9)[1:]  # of that width, at which the two must agree


def power_between(base: Node, p: float, low: float, high: float) -> list[tuple[float, float, Node]]:
    """Stretches of base^p from low to high, between which the base has no root."""
    start, end, stretches = low, high, []
    if first := _beside_root(base, p, low, 1, high - low):
        width, series = first
        start = low + width
        stretches.append((low, min(start, high), series))
    if last := _beside_root(base, p, high, -1, high - low):
        width, series = last
        end = high - width
        stretches.append((max(end, low), high, series))
    if start < end:
        stretches.insert(1 if first else 0, (start, end, raised(base, p)))
    return stretches


@np.errstate(all="ignore")
def _beside_root(base: Node, p: float, root: float, side: int, length: float) -> tuple[float, Node] | None:
    """If the base has a multiple root here: how far to this side the series holds, and the power of the series."""
    if not isfinite(root) or affine(base):
        return None
    for tree in (base, smooth.derivative(base)):
        value, error = smooth.estimate(tree, np.array([root]))
        moved = np.abs(smooth.estimate(tree, np.nextafter([root], side * inf))[0] - value)  # the root is rounded
        if not np.abs(value) <= NOISE * (error + moved):
            return None
    distance = linear([(side, U)], -side * root)
    if (row := smooth.quadratic(base)) and row[0] > 0:
        return inf, linear([(row[0] ** p, raised(distance, 2 * p))])
    series = smooth.taylor(base, root, side, _DEGREE)
    for width in _WIDTHS[length / 4 >= _WIDTHS]:
        u = root + side * width * _SHARES
        values, errors = smooth.estimate(base, u)
        terms = series * np.abs(u - root)[:, None] ** np.arange(_DEGREE + 1)
        order = int(np.argmax(np.abs(terms[-1]) > NOISE * errors[-1]))  # k: that of the first term above round-off
        agrees = np.abs(terms[:, order:].sum(axis=1) - values) <= 2 * errors
        if order > 1 and series[order] > 0 and agrees.all():
            rest = linear((c, raised(distance, k)) for k, c in enumerate(series[order:]))
            return float(width), product(raised(distance, order * p), raised(rest, p))
    return None
