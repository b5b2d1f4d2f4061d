"""The intercept that minimises the primal for a given w."""

from itertools import pairwise
from math import inf, isfinite

import numpy as np

from pinsvm_cvx.losses.function import EPS, Array, Interval
from pinsvm_cvx.modeling.form import Form, Losses

_WORTH_A_GUESS, _GUESS_ERROR = 1000, 1e-3  # knots; and about how far a solver's own intercept is from the best
_DISTANCES = 4.0 ** np.arange(-1, 15)  # from the centre, at which a curved loss is tried first. The last stands for ∞.
_GRID, _MOST_REFINEMENTS = 9, 30  # each grid is a quarter as wide as the last, so that these reach round-off
_EDGE_ERROR = 1e-9  # of an end of the interval. Its square is what shows in the objective.


def best_intercept(form: Form, g: Array, guess: float | None = None) -> float:
    """The b that minimises the primal for Φw = g; the midpoint, if an interval does.

    A guess only saves time.
    """
    L, zeros = form.L, form.y * form.e - g  # u_i = y_i (zeros_i − b)
    low, high = _feasible(L, form.y, zeros)
    if low >= high:  # w overshoots the bound: share the excess between the two sides
        return (low + high) / 2
    ends = _by_sorting(form, zeros, guess) if L.is_piecewise_quadratic else _by_bisection(form, zeros, low, high)
    finite = [end for end in (min(max(end, low), high) for end in ends) if isfinite(end)]
    return sum(finite) / len(finite) if finite else 0.0


def _feasible(L: Losses, y: Array, zeros: Array) -> Interval:
    """The b that keep every u in the domain of L."""
    if L.is_finite:
        return -inf, inf
    (low, high), positive = L.domain, y > 0
    return float(np.max(zeros - np.where(positive, high, -low))), float(np.min(zeros - np.where(positive, low, -high)))


def _by_sorting(form: Form, zeros: Array, guess: float | None) -> Interval:
    """Follow the derivative in b, which is A + B·b between the points where a row changes piece.

    At such a knot it jumps, and B bends. A derivative within `flat` of zero is zero but for round-off.
    """
    A, B, flat = form.c[0] - (float(form.y @ form.t) if form.has_linear_term else 0.0), 0.0, 0.0
    is_curved = any(piece.a for _, L in form.L.groups for piece in L.pieces())
    places, jumps, bends = [], [], []
    for rows, L in form.L.groups:
        y, C, own, pieces = form.y[rows], form.C[rows], zeros[rows], L.pieces()
        first, last, positive = pieces[0], pieces[-1], y > 0
        A -= float((y * C) @ (first.b + (last.b - first.b) * positive))
        places += [own - y * piece.high if piece.high else own for piece in pieces[:-1]]
        jumps += [C * (after.slope(after.low) - before.slope(after.low)) for before, after in pairwise(pieces)]
        flat += 16 * EPS * len(zeros) ** 0.5 * float(C.sum()) * max(abs(piece.b) for piece in pieces)
        if is_curved:
            curvature = 2 * C * np.where(positive, last.a, first.a)
            A, B = A - curvature @ own, B + curvature.sum()
            bends += [2 * y * C * (before.a - after.a) for before, after in pairwise(pieces)]
    knots = np.concatenate([[-inf], *places])
    if not is_curved:
        return _crossing(knots, np.concatenate([[A], *jumps]), flat, guess)

    order = np.argsort(knots)
    knots = np.append(knots[order], inf)
    steps = [jump - bend * place for jump, bend, place in zip(jumps, bends, places, strict=True)]
    As = np.cumsum(np.concatenate([[A], *steps])[order])
    Bs = np.cumsum(np.concatenate([[B], *bends])[order])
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
    if guess is not None and len(knots) > _WORTH_A_GUESS:  # only the knots near a good guess need sorting
        before = knots < guess - _GUESS_ERROR
        near = (~before & (knots <= guess + _GUESS_ERROR)).nonzero()[0]
        ends = _crossing(np.append(knots[near], -inf), np.append(jumps[near], jumps @ before), flat, None)
        if isfinite(ends[0]) and isfinite(ends[1]):
            return ends
    order = np.argsort(knots)
    knots, slope = np.append(knots[order], inf), np.cumsum(jumps[order])
    return float(knots[np.searchsorted(slope, -flat, "left")]), float(knots[np.searchsorted(slope, flat, "right")])


def _by_bisection(form: Form, zeros: Array, low: float, high: float) -> Interval:
    """The ends of the set on which the objective is least, from its values alone."""
    y, C, slope = form.y, form.C, form.c[0] - float(np.sum(form.y * form.t))

    def losses(b: Array) -> Array:
        total = slope * (b - centre)
        for rows, L in form.L.groups:
            u = y[rows] * (zeros[rows] - b[:, None])
            total += L(np.clip(u, *L.domain).ravel()).reshape(u.shape) @ C[rows]
        return total

    centre = (low + high) / 2 if isfinite(high - low) else float(np.median(zeros))
    grid = np.unique(np.clip(centre + np.r_[-_DISTANCES, 0, _DISTANCES], low, high))
    for _ in range(_MOST_REFINEMENTS):
        with np.errstate(over="ignore"):
            values = losses(grid)
        if not isfinite(least := values.min()):
            return centre, centre
        best = np.flatnonzero(values <= least + 8 * EPS * abs(least))
        if len(best) > _GRID // 2:  # the objective is flat to round-off
            break
        grid = np.linspace(grid[max(best[0] - 1, 0)], grid[min(best[-1] + 1, len(grid) - 1)], _GRID)

    def edge(inside: float, outside: float) -> float:
        while abs(outside - inside) > _EDGE_ERROR * (1 + abs(inside)):
            middle = (inside + outside) / 2
            is_least = losses(np.array([middle]))[0] <= least + 8 * EPS * abs(least)
            inside, outside = (middle, outside) if is_least else (inside, middle)
        return float(inside) if abs(inside - centre) < _DISTANCES[-1] / 2 else np.sign(inside - centre) * inf

    return edge(grid[best[0]], grid[max(best[0] - 1, 0)]), edge(grid[best[-1]], grid[min(best[-1] + 1, len(grid) - 1)])
