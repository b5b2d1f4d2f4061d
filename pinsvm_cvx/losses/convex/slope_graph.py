"""Solving a·u + step·∂L(u) ∋ target for a convex L, which gives its proximal points and its conjugate."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pinsvm_cvx.losses.convex.bisection import bisect
from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.losses.trees.roots import grid

if TYPE_CHECKING:
    from pinsvm_cvx.losses.convex.conic import Conic

FAR = 1e150  # searches end here, where squares do not yet overflow
_SECANT_STEPS = 8  # four or five reach round-off from a cell of the table
_SHORT_STEP = 1e-6  # relative. Only after such a step does the secant predict the next one well.
_FAR_POINTS = np.geomspace(1e13, 1e140, 8)  # they continue the table from the end of a grid towards FAR
_MOST_CENTRES = 8  # kinks around which the table is dense


class Root(NamedTuple):
    """A point close to the solution, and two between which both lie."""

    u: Array
    before: Array
    after: Array


class SlopeGraph:
    """A table of points (u, s) with s ∈ ∂L(u), which rises in both. A kink has a point for each of its slopes."""

    def __init__(self, L: Conic) -> None:
        self.L, kinks = L, L.curve.kinks
        low, high = L.searched
        corners = np.r_[kinks, low, high]
        beside = np.outer(kinks, [1 - 16 * EPS, 1 + 16 * EPS]).ravel()  # a kink is rounded; these pin it down
        points = np.r_[grid(*L.domain, kinks[:_MOST_CENTRES].tolist()), _FAR_POINTS, -_FAR_POINTS, beside]
        plain = np.setdiff1d(np.clip(points, low, high), corners)
        u = np.r_[plain, corners, corners]
        side = np.r_[np.ones(len(plain)), -np.ones(len(corners)), np.ones(len(corners))]
        order = np.lexsort((side, u))
        self.u, s = u[order], L.slope(u[order], side[order])
        self.centre = int(np.searchsorted(self.u, L.centre).clip(0, len(u) - 1))
        # Round-off must not make the table fall.
        left, right = np.minimum.accumulate(s[self.centre :: -1]), np.maximum.accumulate(s[self.centre :])
        self.s = np.r_[left[:0:-1], right]

    def _cells(self, knots: Array, target: Array) -> tuple[Array, Array]:
        """The indices of the two knots around each target, which are one and the same if the target is a knot."""
        # Where many u solve it, take the one nearest the centre, at which L has the least round-off.
        is_left = target < knots[self.centre]
        k = np.where(is_left, np.searchsorted(knots, target, "right"), np.searchsorted(knots, target, "left"))
        k = np.where(target == knots[self.centre], self.centre, k)
        first, last = np.maximum(k - 1, 0), np.minimum(k, len(knots) - 1)
        first = np.where(knots[last] == target, last, first)
        last = np.where(knots[first] == target, first, last)
        return first, last

    @np.errstate(all="ignore")
    def solve(self, a: float, step: float, target: Array) -> Root:
        """Look each target up, take secant steps inside its cell, and bisect where those do not settle."""
        knots = a * self.u + step * self.s
        first, last = self._cells(knots, target)
        before, after = self.u[first], self.u[last]
        u = np.where(np.isnan(target), target, after)

        rows = np.flatnonzero((before < after) & ~np.isnan(target))
        goal, low, high = target[rows], before[rows], after[rows]
        old, old_excess = low, knots[first[rows]] - goal
        new, excess = high, knots[last[rows]] - goal
        for count in range(_SECANT_STEPS):
            if not len(rows):
                break
            move = excess * ((new - old) / (old_excess - excess))
            is_inside = (low <= new + move) & (new + move <= high) & np.isfinite(old_excess)
            old, old_excess = new, excess
            new = np.where(is_inside, new + move, low / 2 + high / 2)
            excess = a * new + step * self.L.slope(new, 1) - goal
            low, high = np.where(excess <= 0, new, low), np.where(excess >= 0, new, high)
            u[rows], before[rows], after[rows] = new, low, high
            # Settled: the last step was short, and the next would be lost in round-off.
            next_move = np.abs(excess * ((new - old) / (old_excess - excess)))
            has_settled = (next_move <= 2 * EPS * (np.abs(new) + 1)) & (count > 1) & is_inside
            has_settled &= np.abs(new - old) <= _SHORT_STEP * (np.abs(new) + 1)
            going = ~(has_settled | (np.abs(excess) <= 2 * EPS * (np.abs(goal) + a * np.abs(new))))
            rows, goal, low, high, old, old_excess, new, excess = (
                x[going] for x in (rows, goal, low, high, old, old_excess, new, excess)
            )
        if len(rows):
            before[rows], after[rows] = bisect(lambda x: a * x + step * self.L.slope(x, 1) >= goal, low, high)
            # At the end of a barrier's domain L is infinite, so the neighbour inside it is taken.
            u[rows] = np.where(after[rows] == self.L.high, before[rows], after[rows])
        return Root(u, before, after)
