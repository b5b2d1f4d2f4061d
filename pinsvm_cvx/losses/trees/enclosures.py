"""Bounds on a smooth tree over whole intervals, so that nothing can hide between the points at which it is sampled.

1. Interval arithmetic bounds the tree on each cell of a grid. That settles most cells, however wide they are.
2. Where terms cancel, those bounds are too loose, and the tree is interpolated at Chebyshev points instead. The error
   is bounded by the tree's size on a complex disc about the cell (Trefethen, Approximation Theory and Approximation
   Practice, Theorem 8.2).
3. A cell on which the question is still open is cut up, and its parts are tried in the next round.

The bounds hold up to the round-off of the tree itself.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan, pi, sqrt
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.losses.trees import smooth
from pinsvm_cvx.losses.trees.expression import Node, nodes, summands

NOISE = 16  # times the error bound of one value: interpolation adds up the errors of all its points
_POINTS = chebyshev.chebpts1(18)  # with this disc, they leave an error as small as round-off
_DISC = 4.0  # its radius, in half-widths of the cell
_ELLIPSE = _DISC + sqrt(_DISC**2 - 1)  # the parameter of the largest Bernstein ellipse inside the disc
_TRUNCATION = 4 * _ELLIPSE ** (1 - len(_POINTS)) / (_ELLIPSE - 1)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_POINTS, len(_POINTS) - 1))
_CUTS = np.linspace(0, 1, 9)  # an open cell is cut into eight
_NARROWEST = 1e-30  # floating point would let cells beside 0 shrink for 300 more rounds
_MOST_CELLS = 40_000  # in one round. Only a tree that swings without end has needed more.


class Bounds(NamedTuple):
    """The least and greatest value on each cell, NaN where unknown, and how much of either may be round-off.

    All three may be those of a positive multiple of the tree, so they tell only of its sign.
    """

    low: Array
    high: Array
    noise: Array


@np.errstate(all="ignore")
def refined(tree: Node, u: Array, is_settled: Callable[[Bounds], Array]) -> Array | None:
    """The increasing points u, and enough others that each cell between two is settled; None if that takes too many.

    A cell also counts as settled if it cannot be cut further, or floating point gives no value anywhere in it.
    """
    if any(node.name == "opaque" for node in nodes(tree)):  # it has no formula to bound
        return u
    found, left, right = [u], u[:-1], u[1:]
    while len(left):
        if len(left) > _MOST_CELLS:
            return None
        is_open = right - left > np.maximum(8 * EPS * np.abs(left), _NARROWEST)
        for bounds_of in (by_intervals, by_interpolation):
            cells = np.flatnonzero(is_open)
            if len(cells):
                bounds = _without_overflow(bounds_of, tree, left[cells], right[cells])
                is_open[cells] = ~is_settled(bounds) & ~np.isposinf(bounds.noise)
        cuts = np.outer(left[is_open], 1 - _CUTS) + np.outer(right[is_open], _CUTS)
        found.append(cuts.ravel())
        left, right = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    return np.unique(np.concatenate(found))


def _without_overflow(bounds_of: Callable[..., Bounds], tree: Node, left: Array, right: Array) -> Bounds:
    """The tree's bounds; where they overflow, those of the tree with its positive exponential factor taken out."""
    bounds = np.array(bounds_of(tree, left, right))
    failed = ~np.isfinite(bounds).all(axis=0)
    for cells, _, rest in smooth.rescalings(tree, left / 2 + right / 2, failed):
        again = np.array(bounds_of(rest, left[cells], right[cells]))
        is_finite = np.isfinite(again).all(axis=0)
        failed[cells] = ~is_finite
        is_better = is_finite | ~np.isfinite(bounds[2, cells])
        bounds[:, cells[is_better]] = again[:, is_better]
    return Bounds(*bounds)


@np.errstate(all="ignore")
def by_intervals(tree: Node, left: Array, right: Array) -> Bounds:
    """Bounds by interval arithmetic.

    Only the round-off of the outermost sum counts as noise. Far out, sin(u) has no digits, but it is still in [−1, 1].
    """
    known: dict[int, tuple[Array, Array]] = {}
    offset, terms = summands(tree)
    zeros = np.zeros(len(left))
    low, high = _interval(tree, left, right, known)
    sizes = (abs(weight) * np.abs(_interval(term, left, right, known)).min(axis=0) for weight, term in terms)
    noise = 2 * NOISE * EPS * sum(sizes, zeros + abs(offset))
    return Bounds(low + zeros, high + zeros, np.where(np.isfinite(noise), noise, 0.0))


@np.errstate(all="ignore")
def by_interpolation(tree: Node, left: Array, right: Array) -> Bounds:
    """Bounds from the Chebyshev series on each cell, whose polynomials lie in [−1, 1], and from its error."""
    centre, half_width = left / 2 + right / 2, right / 2 - left / 2
    values, errors = smooth.in_floats(tree, centre + np.outer(_POINTS, half_width))
    mean, *others = _TO_COEFFICIENTS @ values
    spread = np.abs(others).sum(axis=0) + _TRUNCATION * _disc(tree, centre, _DISC * half_width, {})[1]
    return Bounds(mean - spread, mean + spread, NOISE * np.fmin.reduce(errors, axis=0, initial=inf))


def _interval(node: Node, left: Array, right: Array, known: dict[int, tuple[Array, Array]]) -> tuple[Array, Array]:
    """The least and the greatest value of the node while u is between left and right."""
    if node.name == "variable":
        return left, right
    if id(node) in known:
        return known[id(node)]
    inner = [_interval(arg, left, right, known) for arg in node.args]
    if node.name == "sum":
        low = high = node.data[0]
        for weight, ends in zip(node.data[1], inner, strict=True):
            a, b = ends if weight > 0 else ends[::-1]
            low, high = low + weight * a, high + weight * b
    elif node.name == "product":
        low, high = inner[0]
        for a, b in inner[1:]:
            corners = np.array([low * a, low * b, high * a, high * b])
            low, high = corners.min(axis=0), corners.max(axis=0)
    else:
        low, high = _image(node, *inner[0])
    known[id(node)] = low, high
    return low, high


def _image(node: Node, a: Array, b: Array) -> tuple[Array, Array]:
    """The image of [a, b] under a function of one argument. All but sin, cos and whole powers are monotone."""
    at_a, at_b = (smooth.unary(node, end)[0] for end in (a, b))
    low, high = np.minimum(at_a, at_b), np.maximum(at_a, at_b)
    if node.name in ("sin", "cos"):
        peak = pi / 2 if node.name == "sin" else 0.0
        has_peak, has_dip = (np.floor((b - x) / (2 * pi)) >= np.ceil((a - x) / (2 * pi)) for x in (peak, peak + pi))
        return np.where(has_dip, -1.0, low), np.where(has_peak, 1.0, high)
    if node.name == "raised" and node.data.is_integer():
        has_zero, is_even = (a <= 0) & (b >= 0), node.data % 2 == 0
        if node.data < 0:
            return np.where(has_zero & (not is_even), -inf, low), np.where(has_zero, inf, high)
        return np.where(has_zero & is_even, 0.0, low), high
    return low, high


def _disc(node: Node, centre: Array, radius: Array, known: dict[int, tuple[Array, Array]]) -> tuple[Array, Array]:
    """The node at the centre, and how far it moves while u stays in the complex disc; NaN if that has a singularity."""
    if node.name == "variable":
        return centre, radius
    if id(node) in known:
        return known[id(node)]
    inner = [_disc(arg, centre, radius, known) for arg in node.args]
    if node.name == "sum":
        value, spread = node.data[0], np.zeros(len(centre))
        for weight, (x, r) in zip(node.data[1], inner, strict=True):
            value, spread = value + weight * x, spread + abs(weight) * r
    elif node.name == "product":
        value, spread = inner[0]
        for x, r in inner[1:]:
            value, spread = value * x, spread * (np.abs(x) + r) + np.abs(value) * r
    else:
        value = smooth.unary(node, inner[0][0])[0]
        spread = _spread(node, *inner[0])
    known[id(node)] = value, spread
    return value, spread


def _spread(node: Node, x: Array, r: Array) -> Array:
    """A bound on |f(z) − f(x)| for complex z within r of x, where f is the node's function."""
    size = np.abs(x)
    match node.name:
        case "raised" if node.data > 0 and node.data.is_integer():
            return node.data * (size + r) ** (node.data - 1) * r
        case "raised":
            return size**node.data * np.expm1(-abs(node.data) * np.log1p(-r / size))
        case "exp":
            return -np.exp(x + r) * np.expm1(-r)
        case "log":
            return -np.log1p(-r / size)
        case "logistic" | "sigmoid":
            change = -np.exp(r - size) * np.expm1(-r) / (1 + np.exp(-size))  # relative, of 1 + exp(−|z|)
            if node.name == "logistic":
                return np.where(x > 0, r, 0.0) - np.log1p(-change)
            return np.where(change < 1, change / (1 - change), nan)
        case "atan":
            to_pole = np.hypot(1, x) - r
            return np.where(to_pole > 0, r / to_pole**2, nan)
        case "erf":
            return 2 / sqrt(pi) * r * np.exp(r**2 - np.maximum(size - r, 0) ** 2)
    assert node.name in ("sin", "cos")
    return np.expm1(r)
