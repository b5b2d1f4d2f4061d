"""A function of u as smooth formulas between breaks. `splitting` makes one from an expression tree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses.function import SAME_POINT, Array, Interval
from pinsvm_cvx.losses.trees import smooth
from pinsvm_cvx.losses.trees.expression import (
    Node,
)
from pinsvm_cvx.losses.trees.roots import grid, inside, landmarks, sample
from pinsvm_cvx.losses.trees.smooth import derivative

_ACCURACIES = (smooth.ACCURACY, smooth.ACCURACY, 1e-8)  # of values, slopes and curvatures
_BLOCK = 8192  # entries whose intermediate results stay in the processor's cache
_MOST_TURNS = 16  # peaks and dips of one stretch that are sampled more closely
_POINTS_AT_A_TURN = 32
_LARGEST_ROUND_OFF = 1e-6  # relative. A greater error comes from a singularity, and must not excuse a jump.

Stretch = tuple[float, float, Node]  # a smooth tree, and the ends between which it holds


class Curve:
    """Smooth trees on adjacent intervals. Beyond the first and the last, the function is +inf."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches: list[Stretch] = list(stretches)
        self.breaks = np.array([high for _, high, _ in self.stretches[:-1]], dtype=float) + 0.0
        self.domain: Interval = self.stretches[0][0], self.stretches[-1][1]
        self._derivatives = {(k, 0): tree for k, (_, _, tree) in enumerate(self.stretches)}
        self._samples: dict[tuple[int, int], tuple[Array, Array]] = {}

    def samples(self, k: int, order: int) -> tuple[Array, Array]:
        """Points of stretch k and a derivative at them, with more points around each of its peaks and dips."""
        if (k, order) not in self._samples:
            low, high, formula = self.stretches[k]
            tree = self.tree(k, order)
            u = grid(low, high, landmarks(formula, low, high)) if tree.args else np.array([inside(low, high)])
            u, values = sample(tree, u)
            for _ in range(2):
                with np.errstate(invalid="ignore", over="ignore"):
                    rises = np.sign(np.diff(values))
                    turns = np.flatnonzero(rises[:-1] * rises[1:] < 0)
                    depths = np.abs(values[turns] + values[turns + 2] - 2 * values[turns + 1])
                deepest = turns[np.argsort(-depths)[:_MOST_TURNS]]
                if len(deepest):
                    closer = np.linspace(u[deepest], u[deepest + 2], _POINTS_AT_A_TURN)
                    u, values = sample(tree, np.union1d(u, closer))
            self._samples[k, order] = u, values
        return self._samples[k, order]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_samples": {}}

    def tree(self, k: int, order: int = 0) -> Node:
        """The formula of stretch k, or that of its first or second derivative."""
        if (k, order) not in self._derivatives:
            self._derivatives[k, order] = derivative(self.tree(k, order - 1))
        return self._derivatives[k, order]

    @cached_property
    def scale(self) -> float:
        """How much the function changes between 0 and ±1, or further out if it is flat there.

        The error of a value that is smaller than this is measured against this.
        """
        u = np.clip([0.0, 1, -1, 2, -2, 10, -10], *self.domain)
        values, errors = self._estimate(u, 0, 1)
        with np.errstate(invalid="ignore"):
            changes = np.abs(values - values[0])
        clear = changes[changes > 1e3 * (errors + errors[0])]  # those that have three digits
        return float(clear[0]) if len(clear) else 1.0

    def _estimate(self, u: Array, order: int, side: int) -> tuple[Array, Array]:
        """As `measure`, in floating point alone."""
        values, errors = np.empty((2, len(u)))
        for k, rows in self._places(u, side):
            values[rows], errors[rows] = smooth.estimate(self.tree(k, order), u[rows])
        return values, errors

    def _places(self, u: Array, side: int) -> Iterator[tuple[int, Array | slice]]:
        """The number of each stretch that holds some of the points u, with the indices of those points."""
        if len(self.stretches) == 1:
            yield 0, slice(None)
            return
        places = np.searchsorted(self.breaks, u, "right" if side > 0 else "left")
        for k in np.flatnonzero(np.bincount(places)):
            yield int(k), np.flatnonzero(places == k)

    def measure(self, u: ArrayLike, order: int = 0, side: int = 1) -> tuple[Array, Array]:
        """The derivative of that order to the right (side 1) or left (−1) of each u, and a bound on its error."""
        u = np.asarray(u, dtype=float)
        points, found = np.clip(u.ravel(), *self.domain), np.empty((2, u.size))
        for start in range(0, u.size, _BLOCK):
            block, (values, errors) = points[start : start + _BLOCK], found[:, start : start + _BLOCK]
            for k, rows in self._places(block, side):
                tree = self.tree(k, order)
                values[rows], errors[rows] = smooth.evaluate(tree, block[rows], self.scale, side, _ACCURACIES[order])
        found[0, np.isnan(points)] = nan
        return found[0].reshape(u.shape), found[1].reshape(u.shape)

    def __call__(self, u: ArrayLike) -> Array:
        u = np.asarray(u, dtype=float)
        return np.where((u < self.domain[0]) | (u > self.domain[1]), inf, self.measure(u)[0])[()]

    def slope(self, u: ArrayLike, side: int = 1) -> Array:
        """The slope on one side. It is −inf left of the domain and +inf right of it."""
        u, (low, high) = np.asarray(u, dtype=float), self.domain
        slope = self.measure(u, 1, side)[0]
        if high < inf:
            slope[(u > high) | ((u == high) & (side > 0))] = inf
        if low > -inf:
            slope[(u < low) | ((u == low) & (side < 0))] = -inf
        return slope[()]

    def curvature(self, u: ArrayLike, side: int = 1) -> Array:
        return self.measure(u, 2, side)[0][()]

    def jumps(self, order: int) -> Array:
        """By how much the value (order 0) or the slope (1) rises at each break; 0 where that is only round-off."""
        if not len(self.breaks):
            return np.empty(0)
        (left, left_error), (right, right_error) = (self.measure(self.breaks, order, side) for side in (-1, 1))
        with np.errstate(invalid="ignore"):
            # A break is itself rounded, which moves the two sides apart by their next derivatives.
            steepness = sum(np.abs(self.measure(self.breaks, order + 1, side)[0]) for side in (-1, 1))
            moved = SAME_POINT * np.abs(self.breaks) * np.nan_to_num(steepness, posinf=0)
            size = np.maximum(np.abs(left), self.scale)
            # It was found in floating point, so further digits of the two sides do not bring them closer.
            rough = sum(self._estimate(self.breaks, order, side)[1] for side in (-1, 1))
            rough = np.where(rough <= _LARGEST_ROUND_OFF * size, rough, 0.0)
            noise = 8 * np.maximum(left_error + right_error, rough) + moved + 1e-12 * size
            return np.where((np.abs(right - left) <= noise) & np.isfinite(noise), 0.0, right - left)

    @cached_property
    def kinks(self) -> Array:
        """The points at which the slope jumps."""
        return self.breaks[self.jumps(1) != 0]
