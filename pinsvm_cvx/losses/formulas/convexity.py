"""Whether a curve is convex, and its split into two convex functions if it is not."""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise
from math import inf

import numpy as np

from pinsvm_cvx.losses.convex import plq
from pinsvm_cvx.losses.convex.convex_curve import ConvexCurve
from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.function import Array, ConvexFunction
from pinsvm_cvx.losses.trees.curve import Curve, Stretch
from pinsvm_cvx.losses.trees.enclosures import NOISE, refined
from pinsvm_cvx.losses.trees.expression import Node, U, linear
from pinsvm_cvx.losses.trees.roots import cover, inside, sign_between, sign_changes
from pinsvm_cvx.losses.trees.smooth import constant, estimate, minus, quadratic, raised

# A stretch's curvature is rounded up to one of these shares of its peak. More levels give a closer bound and so
# fewer convex steps, but more pieces in each.
_LEVELS = np.array([0, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1])
_MOST_CELLS = 40
_FARTHEST = 100  # times the distance of the peak. A cell that ended beyond it would ruin a cvxpy solver's scaling.
_MARGIN = 1.001  # for a peak that lies between two samples


def is_convex(curve: Curve) -> bool:
    """Whether it is shown that no kink turns downwards and the curvature is nowhere negative beyond its round-off."""
    stretches = range(len(curve.stretches))
    return (
        bool(np.all(curve.jumps(1) >= 0))
        and all(np.all(curve.samples(k, 2)[1] >= 0) for k in stretches)  # which refutes most, and quickly
        and all(_curves_upwards(curve, k) for k in stretches)
    )


@np.errstate(all="ignore")
def _curves_upwards(curve: Curve, k: int) -> bool:
    """Between the samples of stretch k too. Where the bounds cannot decide that, the answer is no."""
    (low, high, _), curvature = curve.stretches[k], curve.tree(k, 2)
    if not curvature.args:
        return True
    u = refined(curvature, cover(low, high), lambda bounds: (bounds.low >= -bounds.noise) | (bounds.high < 0))
    if u is None:
        return False
    u = u[(low < u) & (u < high)]
    (slopes, slope_errors), (curvatures, errors) = estimate(curve.tree(k, 1), u), estimate(curvature, u)
    # A bend so sharp that its curvature is lost in round-off still shows in the slopes to its two sides.
    steepest_before = np.fmax.accumulate(slopes - NOISE * slope_errors)
    return not (np.any(curvatures < -NOISE * errors) or np.any(slopes + NOISE * slope_errors < steepest_before))


def function_of(curve: Curve, tree: Node | None = None) -> ConvexFunction | Difference:
    """The convex function that a curve on the whole line is, or else a difference. `tree` is its unsplit formula."""
    return _convex(curve, tree) if is_convex(curve) else difference_of(curve, tree)


@lru_cache(maxsize=64)
def difference_of(curve: Curve, tree: Node | None = None) -> Difference:
    """The curve as a difference, whose first part is piecewise quadratic wherever the curvature has a bound."""
    bounds = [_curvature_bound(curve, k) for k in range(len(curve.stretches))]
    cells = [cell for k, bound in enumerate(bounds) for cell in bound or _convex_stretches(curve, k)]
    convex = _joined(curve, cells)
    rest = [(low, high, minus(part, curve.tree(_stretch_of(curve, low, high)))) for low, high, part in convex.stretches]
    difference = Difference(_convex(convex), _convex(Curve(rest)), tree)
    vars(difference)["curve"] = curve  # the tree need not be split again
    return difference


def _convex(curve: Curve, tree: Node | None = None) -> ConvexFunction:
    rows = [row for _, _, part in curve.stretches if (row := quadratic(part)) is not None]
    if len(rows) < len(curve.stretches) or curve.domain != (-inf, inf):
        return ConvexCurve(curve, tree)
    return plq.from_pieces(curve.breaks, rows, scale=curve.scale)


def _stretch_of(curve: Curve, low: float, high: float) -> int:
    return int(np.searchsorted(curve.breaks, inside(low, high)))


def _curvature_bound(curve: Curve, k: int) -> list[Stretch]:
    """Parabolas on cells of stretch k that curve at least as much as it does; none if its curvature has no bound."""
    low, high, _ = curve.stretches[k]
    u, curvatures = curve.samples(k, 2)
    peak = curvatures.max(initial=0.0)
    if not peak or np.ptp(curvatures) == 0:
        return [(low, high, linear([(peak / 2, raised(U, 2))]))]
    away = (np.minimum(u - low, high - u) > min(1e-6, (high - low) / 4)) & (np.abs(u - np.clip(0, low, high)) < 1e6)
    if peak == inf or peak > 1.01 * curvatures[away].max(initial=0.0):  # it goes on growing towards an end
        return []
    levels = _LEVELS[np.searchsorted(_LEVELS, np.maximum(curvatures[1:], curvatures[:-1]) / peak)]
    limit = _FARTHEST * max(1.0, *np.abs(u[curvatures >= peak / 2][[0, -1]]))
    for far in (u[:-1] < -limit, u[1:] > limit):
        levels[far] = levels[far].max(initial=0.0)
    changes = np.flatnonzero(np.diff(levels)) + 1
    if len(changes) > _MOST_CELLS:
        levels, changes = np.ones(1), changes[:0]
    cells = zip(pairwise([low, *u[changes].tolist(), high]), levels[np.r_[0, changes]], strict=True)
    return [(start, end, linear([(_MARGIN * peak * level / 2, raised(U, 2))])) for (start, end), level in cells]


def _convex_stretches(curve: Curve, k: int) -> list[Stretch]:
    """Stretch k itself where it is convex, and nothing where it is concave."""
    (low, high, tree), curvature = curve.stretches[k], curve.tree(k, 2)
    ends = [low, *sign_changes(curvature, curve.samples(k, 2)[0]), high]
    return [(a, b, tree if sign_between(curvature, a, b) > 0 else constant(0)) for a, b in pairwise(ends)]


def _joined(curve: Curve, cells: list[Stretch]) -> Curve:
    """Add a line to each cell so that they join with the curve's upward kinks, and touch the curve at u = 0."""
    loose = Curve(cells)
    u, rises = loose.breaks, dict(zip(curve.breaks, np.maximum(curve.jumps(1), 0), strict=True))
    values, slopes = ([loose.measure(u, order, side)[0] for side in (-1, 1)] for order in (0, 1))
    turns = slopes[0] - slopes[1] + np.array([rises.get(x, 0.0) for x in u])
    steps = values[0] - values[1] - turns * u
    origin = 0.0 if curve.domain[0] < 0 < curve.domain[1] else inside(*curve.domain)
    centre = int(np.searchsorted(u, origin, "right"))

    def outwards(changes: Array, at_centre: float) -> Array:
        """Sums taken from the centre, so that a far break costs no digits near 0."""
        return at_centre + np.r_[-np.cumsum(changes[:centre][::-1])[::-1], 0, np.cumsum(changes[centre:])]

    b = outwards(turns, float(curve.measure(origin, 1)[0] - loose.measure(origin, 1)[0]))
    c = outwards(steps, float(curve(origin) - loose(origin)) - b[centre] * origin)
    return Curve([(low, high, linear([(1, tree), (b[k], U)], c[k])) for k, (low, high, tree) in enumerate(cells)])
