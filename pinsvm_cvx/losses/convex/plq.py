"""Convex piecewise linear-quadratic functions, stored as the graph of their subdifferential."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from math import inf, isfinite
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses.function import SAME_POINT, Array, ConvexFunction, Interval, Piece, between
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.expression import polynomial

if TYPE_CHECKING:
    import cvxpy as cp


USE_A_DIFFERENCE = "Write it as the difference of two convex losses, first - second, to fit it locally."

# Where two pieces meet, relative to the size of their terms.
_SAME_VALUE = 1e-9  # which allows for coefficients that were typed with ten digits
_SAME_SLOPE = 1e-12


class Segment(NamedTuple):
    """A stretch of the graph that starts at (u, s) and leads away from the centre, as far as u + [low, high]."""

    u: float
    s: float
    curvature: float
    low: float
    high: float


class PLQ(ConvexFunction):
    """A convex piecewise linear-quadratic function L.

    The graph of ∂L is a rising polyline: flat where L is linear, vertical at a kink or an end of the
    domain. Exchanging its axes gives ∂L*, so the conjugate is exact.

    Parameters
    ----------
    u, s
        The polyline's vertices, s[j] ∈ ∂L(u[j]).
    left, right
        The slopes of its two rays: 0 if L goes on linearly, inf if the domain ends.
    value
        L at the centre, the vertex nearest the origin. Other values are integrated outwards from there,
        so that a far vertex (R = 1e12) costs no precision near the origin.
    """

    def __init__(self, u: ArrayLike, s: ArrayLike, left: float, right: float, value: float) -> None:
        self.u, self.s = np.array(u, dtype=float) + 0.0, np.array(s, dtype=float) + 0.0  # −0.0 becomes 0.0
        self.left, self.right, self.value = float(left), float(right), float(value)
        self.centre = _centre(self.u, self.s)

    @classmethod
    def through(cls, vertices: Sequence[tuple[float, float]], left: float, right: float, L: Callable) -> PLQ:
        """The function with this graph that agrees with L."""
        u, s = np.array(sorted(set(vertices))).T
        s = np.maximum.accumulate(s)  # round-off must not make the graph fall
        return cls(u, s, left, right, float(L(u[_centre(u, s)])))

    @cached_property
    def curvatures(self) -> Array:
        """ds/du on the left ray, between each two vertices and on the right ray."""
        du, ds = np.diff(self.u), np.diff(self.s)
        return np.r_[self.left, np.divide(ds, du, out=np.full(len(du), inf), where=du > 0), self.right]

    @cached_property
    def _starts(self) -> Array:
        """For each entry of `curvatures`, its vertex on the side of the centre."""
        k = np.arange(len(self.u) + 1)
        return k - (k > self.centre)

    @cached_property
    def segments(self) -> list[Segment]:
        """The stretches of the graph that are not vertical, from left to right."""
        ends = np.r_[-inf, self.u, inf]
        return [
            Segment(*map(float, (self.u[j], self.s[j], curvature, ends[k] - self.u[j], ends[k + 1] - self.u[j])))
            for k, (j, curvature) in enumerate(zip(self._starts, self.curvatures, strict=True))
            if curvature < inf
        ]

    @cached_property
    def domain(self) -> Interval:
        return (
            float(self.u[0]) if self.left == inf else -inf,
            float(self.u[-1]) if self.right == inf else inf,
        )

    def __call__(self, u: ArrayLike) -> Array:
        u = np.asarray(u, dtype=float)
        L = np.full(u.shape, self.value)
        # Each segment adds its rise. The special cases only save passes over what may be a million rows.
        for start, slope, curvature, low, high in self.segments:
            if slope or curvature:
                run = np.asarray((u - start if start else u).clip(low, high))
                if curvature or slope != 1:
                    run *= slope + 0.5 * curvature * run if curvature else slope
                L += run
        if self.left == inf and (outside := u < self.u[0]).any():
            L[outside] = inf
        if self.right == inf and (outside := u > self.u[-1]).any():
            L[outside] = inf
        return L[()]

    def subgradient(self, u: ArrayLike) -> tuple[Array, Array]:
        u = np.asarray(u, dtype=float)
        below, above = np.searchsorted(self.u, u, "left"), np.searchsorted(self.u, u, "right")
        start = self._starts[below]
        with np.errstate(invalid="ignore"):  # inf·0 arises only at vertices, which are looked up below
            on_segment = self.s[start] + self.curvatures[below] * (u - self.u[start])
        is_vertex = below < above
        low = np.where(is_vertex, np.r_[self.s, inf][below], on_segment)
        high = np.where(is_vertex, self.s[above - 1], on_segment)
        if self.left == inf:
            low[u == self.u[0]] = -inf
        if self.right == inf:
            high[u == self.u[-1]] = inf
        return low[()], high[()]

    def prox(self, z: ArrayLike, step: float = 1.0) -> Array:
        z = np.asarray(z, dtype=float)
        knots = self.u + step * self.s
        k = np.searchsorted(knots, z)
        start = self._starts[k]
        return self.u[start] + (z - knots[start]) / (1 + step * self.curvatures[k])

    @cached_property
    def _conjugate(self) -> PLQ:
        left, right = (1 / ray if ray else inf for ray in (self.left, self.right))
        dual = PLQ(self.s, self.u, left, right, self.u[self.centre] * self.s[self.centre] - self.value)
        dual._conjugate = self
        return dual

    def conjugate(self) -> PLQ:
        return self._conjugate

    def plus(self, other: ConvexFunction) -> ConvexFunction:
        if not isinstance(other, PLQ):
            return other.plus(self)
        low, high = max(self.domain[0], other.domain[0]), min(self.domain[1], other.domain[1])
        if low > high:
            raise ValueError(f"The loss would be +inf everywhere: {self.domain} and {other.domain} do not meet.")
        knots = np.union1d(self.u, other.u)
        knots = knots[(low <= knots) & (knots <= high)]
        slopes = np.add(self.subgradient(knots), other.subgradient(knots))
        vertices = [(u, s) for side in slopes for u, s in zip(knots, side, strict=True) if isfinite(s)]
        left, right = self.left + other.left, self.right + other.right
        return PLQ.through(vertices or [(low, 0.0)], left, right, lambda u: self(u) + other(u))

    def times(self, factor: float) -> PLQ:
        vertices = list(zip(self.u, factor * self.s, strict=True))
        return PLQ.through(vertices, factor * self.left, factor * self.right, lambda u: factor * self(u))

    def compose(self, a: float, b: float) -> PLQ:
        way = 1 if a > 0 else -1
        u, s = ((self.u - b) / a)[::way], (a * self.s)[::way]
        left, right = (a * a * self.left, a * a * self.right)[::way]
        return PLQ(u, s, left, right, float(self(self.u[::way][_centre(u, s)])))

    def restrict(self, low: float, high: float) -> ConvexFunction:
        ends = sorted({end for end in (low, high) if isfinite(end)})
        if not ends:
            return self
        left, right = inf if low > -inf else 0, inf if high < inf else 0
        indicator = PLQ(ends, np.zeros(len(ends)), left, right, 0)  # 0 on the interval, and +inf elsewhere
        return self.plus(indicator)

    @cached_property
    def _pieces(self) -> list[Piece]:
        ends = np.r_[-inf, self.u, inf]
        pieces: list[Piece] = []
        for k, (u, s, curvature, _, _) in zip(np.flatnonzero(self.curvatures < inf), self.segments, strict=True):
            a, b = curvature / 2, _difference(s, curvature * u)
            c = _difference(float(self(u)), (a * u + b) * u)
            piece = Piece(float(ends[k]), float(ends[k + 1]), a, b, c)
            if pieces and not _difference(pieces[-1].a, a) and not _difference(pieces[-1].b, b):
                piece = pieces.pop()._replace(high=piece.high)
            pieces.append(piece)
        return pieces or [Piece(*self.domain, 0.0, 0.0, self.value)]

    def pieces(self) -> list[Piece]:
        """The maximal intervals on which L is one polynomial, from left to right."""
        return list(self._pieces)

    @cached_property
    def curve(self) -> Curve:
        return Curve([(p.low, p.high, polynomial(p.a, p.b, p.c)) for p in self._pieces])

    def elementwise(self, u: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """The tangent at the centre, plus a kink or a Huber function for each stretch of the graph beyond it."""
        import cvxpy as cp

        k = self.centre
        L = self.s[k] * (u - self.u[k]) + self.value
        for side, ray in ((-1, self.left), (1, self.right)):
            outwards = list(zip(self.u[k::side], self.s[k::side], strict=True))
            for (start, slope), (end, next_slope) in pairwise(outwards):
                run, width, rise = cp.pos(side * (u - start)), abs(end - start), abs(next_slope - slope)
                if rise:
                    L += rise / (2 * width) * cp.huber(run, width) if width else rise * run
            if 0 < ray < inf:
                L += ray / 2 * cp.square(cp.pos(side * (u - outwards[-1][0])))
        return L, between(u, *self.domain)

    def total(self, u: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        import cvxpy as cp

        constraints = between(u, *self.domain)
        if len(self._pieces) > 1 and any(piece.a for piece in self._pieces):
            return self._total_by_segments(u, C)
        if len(self._pieces) > 1:
            return C @ cp.maximum(*(piece.b * u + piece.c for piece in self._pieces)), constraints
        _, _, a, b, c = self._pieces[0]
        return C @ (b * u + c) + (a * cp.sum_squares(cp.multiply(np.sqrt(C), u)) if a else 0), constraints

    def _total_by_segments(self, u: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Split u into one run per segment. Convexity makes a minimiser fill the nearer segments first."""
        import cvxpy as cp

        total, reached, constraints = self.value * C.sum(), self.u[self.centre], []
        for _, slope, curvature, low, high in self.segments:
            run = cp.Variable(u.shape)
            constraints += between(run, low, high)
            total = total + slope * (C @ run)
            if curvature:
                total = total + 0.5 * curvature * cp.sum_squares(cp.multiply(np.sqrt(C), run))
            reached = run + reached
        return total, [reached == u, *constraints]


def _centre(u: Array, s: Array) -> int:
    return int(np.argmin(np.abs(u) + np.abs(s)))


def _difference(x: float, y: float) -> float:
    """x − y, or zero where they differ by round-off alone."""
    return 0.0 if abs(x - y) <= SAME_POINT * abs(x) else x - y


def _numbers(given: ArrayLike, wanted: str) -> Array:
    try:
        return np.asarray(list(given) if isinstance(given, Iterator) else given, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}, not {given!r}.") from None


def from_pieces(breaks: ArrayLike, coefficients: ArrayLike, scale: float = 0.0) -> PLQ:
    """Join polynomials (a, b, c) at the breaks between them, refusing what is not convex.

    `scale` is the size of the numbers that the coefficients were computed from, and so of their round-off.
    """
    breaks = _numbers(breaks, "breaks must be a list of numbers")
    table = _numbers(coefficients, "coefficients must be a list of triples (a, b, c)")
    if breaks.ndim != 1 or table.shape != (len(breaks) + 1, 3):
        raise ValueError(
            f"{breaks.size} breaks need {breaks.size + 1} pieces (a, b, c); coefficients has shape {table.shape}."
        )
    if not (np.isfinite(breaks).all() and np.isfinite(table).all()) or np.any(np.diff(breaks) <= 0):
        raise ValueError(
            "breaks must increase, and breaks and coefficients be finite. To end the domain, use restrict."
        )
    pieces = [Piece(*ends, *row) for ends, row in zip(pairwise(np.r_[-inf, breaks, inf]), table, strict=True)]
    for piece in pieces:
        if piece.a < 0:
            raise ValueError(
                f"The loss is not convex: a = {piece.a:g} on [{piece.low:g}, {piece.high:g}]. {USE_A_DIFFERENCE}"
            )
    vertices = [vertex for before, after in pairwise(pieces) for vertex in _joint(before, after, scale)]

    def L(u: float) -> Array:
        return np.polyval(table[np.searchsorted(breaks, u)], u)

    return PLQ.through(vertices or [(0.0, pieces[0].b)], 2 * pieces[0].a, 2 * pieces[-1].a, L)


def _joint(before: Piece, after: Piece, scale: float) -> list[tuple[float, float]]:
    """The one or two vertices of the graph where two pieces meet."""
    u = before.high
    terms = np.array([before[2:], after[2:]]) * [u * u, u, 1]
    values = terms.sum(axis=1)
    if abs(values[1] - values[0]) > _SAME_VALUE * max(np.abs(terms).max(), scale):
        raise ValueError(f"The loss is not convex: it jumps from {values[0]:g} to {values[1]:g} at u = {u:g}.")
    s, s_after = before.slope(u), after.slope(u)
    if abs(s_after - s) <= _SAME_SLOPE * max(abs(before.b), abs(after.b), abs(s), scale):
        return [(u, s_after if before.a else s)]  # a linear piece keeps exactly one slope
    if s_after < s:
        raise ValueError(
            f"The loss is not convex: its slope falls from {s:g} to {s_after:g} at u = {u:g}. {USE_A_DIFFERENCE}"
        )
    return [(u, s), (u, s_after)]


def from_lines(lines: ArrayLike) -> PLQ:
    """The maximum of lines (slope, intercept)."""
    wanted = "lines must be a list of finite (slope, intercept) pairs"
    table = _numbers(lines, wanted)
    if table.ndim != 2 or table.shape[1] != 2 or not len(table) or not np.isfinite(table).all():
        raise ValueError(f"{wanted}, not {lines!r}.")
    envelope: list[tuple[float, float, float]] = []  # slope, intercept, and the u from which it is on top
    for slope, intercept in dict(sorted(table.tolist())).items():  # of parallel lines the highest stays
        start = -inf
        while envelope:
            start = (envelope[-1][1] - intercept) / (slope - envelope[-1][0])
            if _difference(start, envelope[-1][2]) > 0 or len(envelope) == 1:
                break
            envelope.pop()
        envelope.append((slope, intercept, start))
    vertices = [(after[2], slope) for before, after in pairwise(envelope) for slope in (before[0], after[0])]
    return PLQ.through(vertices or [(0.0, envelope[0][0])], 0, 0, lambda u: np.max(table @ [u, 1]))
