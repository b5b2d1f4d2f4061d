"""Whether a curve is convex, and its split into two convex functions if it is not.

For the split, the line is cut into cells, and each gets a parabola that curves at least as much as the curve does
there. Joined with the curve's upward kinks, they make a convex G for which G − L is convex too, and L = G − (G − L).
"""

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
from pinsvm_cvx.losses.trees.expression import Node, U, constant, linear, minus, polynomial
from pinsvm_cvx.losses.trees.roots import cover, inside, sign_between, sign_changes
from pinsvm_cvx.losses.trees.smooth import estimate, quadratic

# A stretch's curvature is rounded up to one of these shares of its peak. More levels give a closer bound and so
# fewer convex steps, but more pieces in each.
_LEVELS = np.array([0, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1])
_MOST_CELLS = 40  # of one stretch. If the levels change more often, one parabola serves for all of it.
_FARTHEST = 100  # times the distance of the peak. A cell that ended beyond it would ruin a cvxpy solver's scaling.
_MARGIN = 1.001  # for a peak that lies between two samples

# A curvature has no bound if it is this many times larger very near an end of its stretch, or very far out.
_GROWTH, _VERY_NEAR, _VERY_FAR = 1.01, 1e-6, 1e6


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
    """Whether stretch k is convex between its samples too. Where the bounds cannot decide that, the answer is no."""
    (low, high, _), curvature = curve.stretches[k], curve.tree(k, 2)
    if not curvature.args:
        return True
    u = refined(curvature, cover(low, high), lambda bounds: (bounds.low >= -bounds.noise) | (bounds.high < 0))
    if u is None:
        return False
    u = u[(low < u) & (u < high)]
    slopes, slope_errors = estimate(curve.tree(k, 1), u)
    curvatures, errors = estimate(curvature, u)
    # A bend so sharp that its curvature is lost in round-off still shows in the slopes to its two sides.
    steepest_before = np.fmax.accumulate(slopes - NOISE * slope_errors)
    return not (np.any(curvatures < -NOISE * errors) or np.any(slopes + NOISE * slope_errors < steepest_before))


def function_of(curve: Curve, tree: Node | None = None) -> ConvexFunction | Difference:
    """The convex function that a curve on the whole line is, or else a difference. `tree` is its unsplit formula."""
    return _convex(curve, tree) if is_convex(curve) else difference_of(curve, tree)


@lru_cache(maxsize=64)
def difference_of(curve: Curve, tree: Node | None = None) -> Difference:
    """The curve as a difference, whose first part is piecewise quadratic wherever the curvature has a bound."""
    cells = []
    for k in range(len(curve.stretches)):
        cells += _curvature_bound(curve, k) or _convex_stretches(curve, k)
    convex = _joined(curve, cells)
    rest = [(low, high, minus(part, curve.tree(_stretch_of(curve, low, high)))) for low, high, part in convex.stretches]
    difference = Difference(_convex(convex), _convex(Curve(rest)), tree)
    vars(difference)["curve"] = curve  # the tree need not be split again
    return difference


def _convex(curve: Curve, tree: Node | None = None) -> ConvexFunction:
    """A curve that is known to be convex, as a PLQ if it is one."""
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
        return [(low, high, polynomial(peak / 2, 0, 0))]
    is_moderate = np.minimum(u - low, high - u) > min(_VERY_NEAR, (high - low) / 4)
    is_moderate &= np.abs(u - np.clip(0, low, high)) < _VERY_FAR
    if peak == inf or peak > _GROWTH * curvatures[is_moderate].max(initial=0.0):
        return []
    levels = _LEVELS[np.searchsorted(_LEVELS, np.maximum(curvatures[1:], curvatures[:-1]) / peak)]
    limit = _FARTHEST * max(1.0, *np.abs(u[curvatures >= peak / 2][[0, -1]]))
    for far in (u[:-1] < -limit, u[1:] > limit):
        levels[far] = levels[far].max(initial=0.0)
    changes = np.flatnonzero(np.diff(levels)) + 1
    if len(changes) > _MOST_CELLS:
        levels, changes = np.ones(1), changes[:0]
    cells = zip(pairwise([low, *u[changes].tolist(), high]), levels[np.r_[0, changes]], strict=True)
    return [(start, end, polynomial(_MARGIN * peak * level / 2, 0, 0)) for (start, end), level in cells]


def _convex_stretches(curve: Curve, k: int) -> list[Stretch]:
    """Cells for a stretch whose curvature has no bound: its own formula where it is convex, and 0 elsewhere."""
    (low, high, tree), curvature = curve.stretches[k], curve.tree(k, 2)
    ends = [low, *sign_changes(curvature, curve.samples(k, 2)[0]), high]
    return [(a, b, tree if sign_between(curvature, a, b) > 0 else constant(0)) for a, b in pairwise(ends)]


def _joined(curve: Curve, cells: list[Stretch]) -> Curve:
    """Add a line to each cell so that they join with the curve's upward kinks, and touch the curve at u = 0."""
    loose = Curve(cells)
    u = loose.breaks
    upward_kinks = dict(zip(curve.breaks, np.maximum(curve.jumps(1), 0), strict=True))

    def drops(order: int) -> Array:
        return loose.measure(u, order, -1)[0] - loose.measure(u, order, 1)[0]

    # By how much the slope b and the intercept c of the added line must change at each break.
    turns = drops(1) + np.array([upward_kinks.get(x, 0.0) for x in u])
    steps = drops(0) - turns * u
    origin = 0.0 if curve.domain[0] < 0 < curve.domain[1] else inside(*curve.domain)
    centre = int(np.searchsorted(u, origin, "right"))

    def outwards(changes: Array, at_centre: float) -> Array:
        """Sums taken from the centre, so that a far break costs no digits near 0."""
        return at_centre + np.r_[-np.cumsum(changes[:centre][::-1])[::-1], 0, np.cumsum(changes[centre:])]

    b = outwards(turns, float(curve.measure(origin, 1)[0] - loose.measure(origin, 1)[0]))
    c = outwards(steps, float(curve(origin) - loose(origin)) - b[centre] * origin)
    return Curve([(low, high, linear([(1, tree), (b[k], U)], c[k])) for k, (low, high, tree) in enumerate(cells)])
