"""The intercept that minimises the primal for a given w."""

from itertools import pairwise
from math import inf, isfinite

import numpy as np

from pinsvm_cvx.losses.function import EPS, Array, Interval
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.modeling.problem import Problem


def best_intercept(problem: Problem, g: Array, guess: float | None = None) -> float:
    """The b that minimises Σ C_i L(1 − y_i (g_i + b)); the midpoint, where a whole interval does.

    A guess only saves time.
    """
    if not problem.fit_intercept:
        return 0.0
    low, high = _feasible(problem, g)
    if low >= high:  # w overshoots the bound: share the excess between the two sides
        return (low + high) / 2
    L = problem.L
    ends = _by_sorting(problem, L, g, guess) if isinstance(L, PLQ) else _by_bisection(problem, g, low, high)
    finite = [end for end in (min(max(end, low), high) for end in ends) if isfinite(end)]
    return sum(finite) / len(finite) if finite else 0.0


def _feasible(problem: Problem, g: Array) -> Interval:
    """The b that keep every u in the domain of L."""
    low, high = problem.L.domain
    if (low, high) == (-inf, inf):
        return low, high
    positive, negative = g[problem.y > 0], g[problem.y < 0]
    return (
        float(max(1 - high - positive.min(), low - 1 - negative.min())),
        float(min(1 - low - positive.max(), high - 1 - negative.max())),
    )


def _by_sorting(problem: Problem, L: PLQ, g: Array, guess: float | None) -> Interval:
    """Follow the derivative in b, which is A + B·b between the points where a row changes piece."""
    y, C, pieces = problem.y, problem.C, L.pieces()
    first, last, positive = pieces[0], pieces[-1], y > 0
    A = float((y * C) @ (problem.delta - first.b - (last.b - first.b) * positive))
    times = [y * (1 - piece.high) - g for piece in pieces[:-1]]
    jumps = [C * (after.slope(after.low) - before.slope(after.low)) for before, after in pairwise(pieces)]
    knots = np.concatenate([[-inf], *times])
    flat = 16 * EPS * len(y) ** 0.5 * float(C.sum()) * max(abs(piece.b) for piece in pieces)
    if not any(piece.a for piece in pieces):
        return _crossing(knots, np.concatenate([[A], *jumps]), flat, guess)

    order = np.argsort(knots)
    knots = np.append(knots[order], inf)
    curvature = 2 * C * np.where(positive, last.a, first.a)
    bends = [2 * y * C * (before.a - after.a) for before, after in pairwise(pieces)]
    steps = [jump - bend * time for jump, bend, time in zip(jumps, bends, times, strict=True)]
    As = np.cumsum(np.concatenate([[A + curvature @ (g - y)], *steps])[order])
    Bs = np.cumsum(np.concatenate([[curvature.sum()], *bends])[order])
    Bs[Bs <= 64 * EPS * Bs.max()] = 0
    flat += 64 * EPS * np.abs(As).max()
    with np.errstate(divide="ignore", invalid="ignore"):
        roots = -As / Bs
    rises = np.where(Bs > 0, roots, np.where(As >= -flat, -inf, inf))  # from here on the derivative is ≥ 0
    falls = np.where(Bs > 0, roots, np.where(As <= flat, inf, -inf))  # up to here it is ≤ 0
    left = np.min(np.maximum(rises, knots[:-1]), where=rises <= knots[1:], initial=inf)
    right = np.max(np.minimum(falls, knots[1:]), where=falls >= knots[:-1], initial=-inf)
    return float(left), float(right)


def _crossing(knots: Array, jumps: Array, flat: float, guess: float | None) -> Interval:
    """Where the running sum of the jumps, in the order of their knots, is within `flat` of zero."""
    if guess is not None and len(knots) > 1000:  # only the knots near a good guess need sorting
        before = knots < guess - 1e-3
        near = (~before & (knots <= guess + 1e-3)).nonzero()[0]
        ends = _crossing(np.append(knots[near], -inf), np.append(jumps[near], jumps @ before), flat, None)
        if isfinite(ends[0]) and isfinite(ends[1]):
            return ends
    order = np.argsort(knots)
    knots, slope = np.append(knots[order], inf), np.cumsum(jumps[order])
    return float(knots[np.searchsorted(slope, -flat, "left")]), float(knots[np.searchsorted(slope, flat, "right")])


def _by_bisection(problem: Problem, g: Array, low: float, high: float) -> Interval:
    """The ends of the set on which the loss is least, from its values alone."""
    y, C = problem.y, problem.C

    def losses(b: Array) -> Array:
        u = 1 - y * (g + b[:, None])
        L = problem.L(np.clip(u, *problem.L.domain).ravel()).reshape(u.shape)
        return (L - problem.delta * u) @ C

    centre = (low + high) / 2 if isfinite(high - low) else -float(np.median(g))
    powers = 4.0 ** np.arange(-1, 15)
    grid = np.unique(np.clip(centre + np.r_[-powers, 0, powers], low, high))
    for _ in range(30):
        with np.errstate(over="ignore"):
            values = losses(grid)
        if not isfinite(least := values.min()):
            return centre, centre
        best = np.flatnonzero(values <= least + 8 * EPS * abs(least))
        if len(best) > 4:
            break
        grid = np.linspace(grid[max(best[0] - 1, 0)], grid[min(best[-1] + 1, len(grid) - 1)], 9)

    def edge(inside: float, outside: float) -> float:
        while abs(outside - inside) > 1e-9 * (1 + abs(inside)):
            middle = (inside + outside) / 2
            is_least = losses(np.array([middle]))[0] <= least + 8 * EPS * abs(least)
            inside, outside = (middle, outside) if is_least else (inside, middle)
        return float(inside) if abs(inside - centre) < powers[-1] / 2 else np.sign(inside - centre) * inf

    return edge(grid[best[0]], grid[max(best[0] - 1, 0)]), edge(grid[best[-1]], grid[min(best[-1] + 1, len(grid) - 1)])
