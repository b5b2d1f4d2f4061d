"""Samples of a smooth tree, and all its roots."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite, nan

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.trees import smooth
from pinsvm_cvx.losses.trees.enclosures import NOISE, Bounds, by_intervals, refined
from pinsvm_cvx.losses.trees.expression import Node, affine, nodes
from pinsvm_cvx.losses.trees.smooth import derivative

MOST_BREAKS = 200
TOO_MANY = f"The loss has more than {MOST_BREAKS} pieces, or pieces too close together to be found."

# A grid has points at these distances to each side of a centre. They are densest where a margin's u mostly lies.
_DISTANCES = np.r_[np.geomspace(1e-9, 1e-2, 57)[:-1], np.geomspace(1e-2, 1e2, 257)[:-1], np.geomspace(1e2, 1e12, 81)]
_OFFSETS = np.r_[-_DISTANCES[::-1], 0, _DISTANCES]
_FAR = np.geomspace(1e12, 1e50, 128)  # sixth powers, as in the curvature of a quotient, do not yet overflow
_RECOMPUTED = 4  # of the points of a search at which floating point fails, mpmath takes this many
_PARTS, _MOST_ROUNDS = 128, 12  # a bracket is cut into so many parts, so often, which is more than a float's 53 bits
_MOST_LANDMARKS = 8  # of each argument in a tree


def grid(low: float, high: float, centres: Sequence[float] = ()) -> Array:
    """Points strictly between low and high, at every scale of distance from 0, the ends and the centres."""
    around = np.unique([0.0, *centres, *filter(isfinite, (low, high))])
    u = np.unique(np.r_[(around[:, None] + _OFFSETS).ravel(), inside(low, high)])
    return u[(low < u) & (u < high)]


def cover(low: float, high: float) -> Array:
    """The ends of cells that cover all of [low, high], as far as |u| = 10⁵⁰."""
    u = np.unique(np.r_[grid(low, high), -_FAR, _FAR, low, high])
    return u[(low <= u) & (u <= high) & np.isfinite(u)]


def inside(low: float, high: float) -> float:
    """A point well between low and high."""
    if isfinite(low) and isfinite(high):
        return low / 2 + high / 2
    return low + 1 + abs(low) if isfinite(low) else high - 1 - abs(high) if isfinite(high) else 0.0


def sample(tree: Node, u: Array) -> tuple[Array, Array]:
    """Those of the points u at which the tree can be evaluated, and its values there; 0 where they are round-off."""
    values, errors = smooth.estimate(tree, u)
    failed = np.flatnonzero(~np.isfinite(errors) | np.isnan(values))
    if len(failed):
        few = failed[np.linspace(0, len(failed) - 1, _RECOMPUTED).astype(int)]
        values[failed] = nan
        values[few], errors[few] = smooth.evaluate(tree, u[few], 1.0)[0], 0.0
    known = ~np.isnan(values)
    return u[known], np.where(np.abs(values) > errors, values, 0.0)[known]


def sign_between(tree: Node, low: float, high: float) -> float:
    """The sign of a tree that does not change it between low and high."""
    if line := affine(tree):
        return float(np.sign(line[0] * inside(low, high) + line[1]))
    return float(np.sign(np.sign(sample(tree, grid(low, high))[1]).sum()))


def sign_changes(tree: Node, u: Array) -> list[float]:
    """The roots of a tree between those of the increasing points u at which its signs differ."""
    u, values = sample(tree, u)
    signed = np.flatnonzero(values)
    changes = np.flatnonzero(np.diff(np.sign(values[signed])))
    changes = np.sort(changes[np.argsort(np.abs(u[signed[changes]]))[: MOST_BREAKS + 1]])  # those nearest to 0
    return [_root(tree, u[signed[k]], u[signed[k + 1]], np.sign(values[signed[k]])) for k in changes]


def _root(tree: Node, low: float, high: float, first_sign: float) -> float:
    """The root in this bracket. Of the numbers that are a root up to round-off, it is the one with fewest digits."""
    for _ in range(_MOST_ROUNDS):
        u, values = sample(tree, np.linspace(low, high, _PARTS + 1))
        after = u[values * first_sign < 0].min(initial=high)
        before = u[(values * first_sign > 0) & (u < after)].max(initial=low)
        if (before, after) == (low, high):
            break
        low, high = before, after
    middle = low / 2 + high / 2
    rounded = [0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 17))]
    return next((x for x in rounded if low <= x <= high), float(middle))


def roots(tree: Node, low: float, high: float, touching: bool = False) -> list[float]:
    """Where a smooth tree changes sign between low and high; with `touching`, also where it only reaches 0."""
    if line := affine(tree):
        return [-line[1] / line[0]] if line[0] and low < -line[1] / line[0] < high else []
    u = refined(tree, cover(low, high), _avoids_zero if touching else _has_one_sign)
    if u is None:
        raise ValueError(TOO_MANY)
    u = u[(low < u) & (u < high)]
    found = sign_changes(tree, u)
    if len(found) > MOST_BREAKS:
        raise ValueError(TOO_MANY)
    return sorted(found + _touching_roots(tree, u)) if touching else found


def _touching_roots(tree: Node, u: Array) -> list[float]:
    """Where the tree reaches 0 and turns back: the roots of its derivative in each run of points at which it is ≈ 0."""
    values, errors = smooth.estimate(tree, u)
    around = by_intervals(tree, np.r_[u[:1], u[:-1]], np.r_[u[1:], u[-1:]])
    is_small = (np.abs(values) <= 4 * NOISE * errors) & ~_is_nonzero(around)
    runs = np.flatnonzero(np.diff(np.r_[False, is_small, False])).reshape(-1, 2)
    if len(runs) > MOST_BREAKS:
        raise ValueError(TOO_MANY)
    turns = [turn for first, last in runs for turn in sign_changes(derivative(tree), u[max(first - 1, 0) : last + 1])]
    at, values = sample(tree, np.array(turns))
    return at[values == 0].tolist()


def _has_one_sign(bounds: Bounds) -> Array:
    return (bounds.low >= -bounds.noise) | (bounds.high <= bounds.noise)


def _is_nonzero(bounds: Bounds) -> Array:
    return (bounds.low > bounds.noise) | (bounds.high < -bounds.noise)


def _avoids_zero(bounds: Bounds) -> Array:
    """Whether the tree is nowhere zero on a cell, or else so near zero on all of it that cutting it tells no more."""
    return _is_nonzero(bounds) | (np.maximum(-bounds.low, bounds.high) <= 2 * bounds.noise)


def landmarks(tree: Node, low: float, high: float) -> list[float]:
    """Where the argument of some function in the tree is 0 or turns. A narrow bump or a steep step lies at one."""
    found: list[float] = []
    for x in dict.fromkeys(node.args[0] for node in nodes(tree) if len(node.args) == 1 and node.name != "sum"):
        if affine(x):
            found += roots(x, low, high)
        else:
            u = grid(low, high, found)
            found += sign_changes(x, u)[:_MOST_LANDMARKS] + sign_changes(derivative(x), u)[:_MOST_LANDMARKS]
    return found
