"""The slope of any loss as a polyline, which is how compiled loops know a loss that is not piecewise quadratic."""

from __future__ import annotations

from functools import cached_property, lru_cache
from math import inf, isfinite

import numpy as np

from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.function import Array, ConvexFunction
from pinsvm_cvx.losses.trees import smooth
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.expression import Node
from pinsvm_cvx.losses.trees.roots import inside

_GAP = 1e-9  # the relative duality gap that a segment's error may cause
_DISTANCES = np.r_[
    np.geomspace(1e-9, 1e-2, 7, endpoint=False), np.geomspace(1e-2, 1e2, 25), np.geomspace(1e3, 1e12, 10)
]
_STEEPEST = 1e13  # times the loss's scale; the last segment goes on beyond it
_MOST_HALVINGS, _MOST_VERTICES = 24, 20_000  # of one smooth stretch


class Polyline:
    """Vertices (u, s) with s a slope of the loss at u, from left to right. The first and last segments have no end.

    A kink or an end of the domain is a vertical segment. An error δ in the slope costs only δ²/2L″ in the duality
    gap, so about a thousand vertices stand for a smooth loss.
    """

    def __init__(self, curve: Curve, points: list[Array], is_convex: bool) -> None:
        self.curve, self.points, self.is_convex = curve, points, is_convex
        u, s = np.concatenate([self._stretch(k, own) for k, own in enumerate(points)], axis=1)
        if is_convex:  # round-off must not make the slope fall
            centre = int(np.abs(u).argmin())
            s = np.r_[np.minimum.accumulate(s[centre::-1])[:0:-1], np.maximum.accumulate(s[centre:])]
        (low, high), rise = curve.domain, curve.scale
        if low > -inf:
            u, s = np.r_[u[0], u], np.r_[s[0] - max(rise, abs(s[0])), s]
        if high < inf:
            u, s = np.r_[u, u[-1]], np.r_[s, s[-1] + max(rise, abs(s[-1]))]
        is_new = np.r_[True, (np.diff(u) != 0) | (np.diff(s) != 0)]
        self.vertices = np.column_stack([u[is_new], s[is_new]])

    def _stretch(self, k: int, points: Array) -> Array:
        """The vertices of stretch k: at the points, and at its ends unless the slope is infinite there."""
        curve, (low, high, _) = self.curve, self.curve.stretches[k]
        u, s = _slopes(curve.tree(k, 1), points, curve.scale)
        if isfinite(low) and isfinite(first := float(curve.measure(low, 1, 1)[0])):
            is_joined = k and low not in curve.kinks  # the stretch before has this vertex
            u, s = (u, s) if is_joined else (np.r_[low, u], np.r_[first, s])
        if isfinite(high) and isfinite(last := float(curve.measure(high, 1, -1)[0])):
            u, s = np.r_[u, high], np.r_[s, last]
        return np.array([u, s])

    @cached_property
    def is_smooth(self) -> bool:
        """Whether the loss has one finite slope at every u."""
        return self.curve.domain == (-inf, inf) and not len(self.curve.kinks)

    @cached_property
    def _table(self) -> Array:
        """For each vertex: u, s, the loss up to a constant, and the curvature to its right."""
        u, s = self.vertices.T
        runs, centre = np.diff(u), int(np.abs(u).argmin())
        areas = runs * (s[1:] + s[:-1]) / 2  # summed outwards, so that far vertices cost no digits
        values = np.r_[-np.cumsum(areas[:centre][::-1])[::-1], 0, np.cumsum(areas[centre:])]
        return np.array([u, s, values, np.r_[np.divide(np.diff(s), runs, where=runs > 0, out=np.zeros(len(runs))), 0]])

    def at(self, u: Array) -> tuple[Array, Array]:
        """The loss, up to a constant, and its slope."""
        table = self._table
        start, s, value, curvature = table[:, np.searchsorted(table[0, 1:-1], u, "right")]
        slope = s + curvature * (u - start)
        return value + (u - start) * (s + slope) / 2, slope

    def through(self, u: Array) -> Polyline:
        """The polyline with further vertices at these u, near which it is then as exact as the loss itself."""
        u = u.astype(np.float32).astype(float)  # between closer vertices, the rise would be round-off
        points = [
            np.union1d(own, u[(low < u) & (u < high)])
            for own, (low, high, _) in zip(self.points, self.curve.stretches, strict=True)
        ]
        return Polyline(self.curve, points, self.is_convex)


@lru_cache(maxsize=64)
def polyline_of(L: ConvexFunction, subtracted: ConvexFunction | None = None) -> Polyline:
    """That of L, or of L − subtracted."""
    curve = Difference(L, subtracted).curve if subtracted else L.curve
    return Polyline(curve, [_points(curve, k) for k in range(len(curve.stretches))], subtracted is None)


def _slopes(slope: Node, u: Array, scale: float) -> tuple[Array, Array]:
    """Those points at which floating point gives the slope, and its values there."""
    s, errors = smooth.estimate(slope, u)
    known = smooth.is_accurate(s, errors, scale, 1e-7) & (np.abs(s) <= _STEEPEST * scale)
    return u[known], s[known]


@np.errstate(all="ignore")
def _points(curve: Curve, k: int) -> Array:
    """Halve the segments of stretch k until each is close enough to the slope at its middle."""
    (low, high, formula), slope = curve.stretches[k], curve.tree(k, 1)
    if smooth.quadratic(formula) is not None:
        middle = inside(low, high)
        u = np.array([middle - 1 - abs(middle), middle, middle + 1 + abs(middle)])
        return u[(low < u) & (u < high)]
    anchors = np.array([0.0, *filter(isfinite, (low, high))])
    u = np.union1d(anchors[:, None] + np.r_[-_DISTANCES, 0, _DISTANCES], inside(low, high))
    u, s = _slopes(slope, u[(low < u) & (u < high)], curve.scale)
    found, segments = [u], np.array([u[:-1], u[1:], s[:-1], s[1:]])
    for _ in range(_MOST_HALVINGS):
        left, right, s_left, s_right = segments
        middle = left / 2 + right / 2
        s, round_off = smooth.estimate(slope, middle)
        error = np.abs(s - s_left / 2 - s_right / 2)
        gap = error**2 * (right - left) / (np.abs(s_right - s_left) + error)
        coarse = (gap > _GAP * (np.abs(s) + 1e-4 * curve.scale) * (1 + np.abs(middle))) & (error > 8 * round_off)
        if not coarse.any() or sum(map(len, found)) > _MOST_VERTICES:
            break
        found.append(middle[coarse])
        halves = np.array([[left, middle, s_left, s], [middle, right, s, s_right]])[:, :, coarse]
        segments = np.concatenate(halves, axis=1)
    return np.unique(np.concatenate(found))
