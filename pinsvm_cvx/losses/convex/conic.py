"""Convex functions written in cvxpy that are not piecewise linear-quadratic, and their conjugates."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from math import inf, isfinite
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses.convex.bisection import bisect
from pinsvm_cvx.losses.convex.entropies import Entropy
from pinsvm_cvx.losses.convex.piecewise import as_plq
from pinsvm_cvx.losses.convex.plq import PLQ
from pinsvm_cvx.losses.convex.slope_graph import FAR, SlopeGraph
from pinsvm_cvx.losses.function import EPS, TINY, Array, ConvexFunction, Interval, between
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.expression import (
    Node,
    U,
    affine,
    call,
    jet,
    linear,
    negated,
    nonnegative_args,
    polynomial,
    substitute,
    summands,
    to_cvxpy,
    value,
)
from pinsvm_cvx.losses.trees.splitting import curve_of

if TYPE_CHECKING:
    import cvxpy as cp

_BLOCK = 16_384  # entries whose intermediate results stay in the processor's cache
_STILL_RISING = 1e-3  # a slope that gains this share of its rise between √FAR and FAR is taken to have no limit


class Conic(ConvexFunction):
    """An expression tree on the interval [low, high]. At an end it may be +inf, as −log u is at 0."""

    def __init__(self, tree: Node, low: float = -inf, high: float = inf) -> None:
        if low > high:
            raise ValueError("The loss would be +inf everywhere: no u lies in the domain of all its parts.")
        self.tree, self.low, self.high = tree, float(low) + 0.0, float(high) + 0.0

    @staticmethod
    def from_callable(function: Callable[[cp.Expression], cp.Expression]) -> ConvexFunction:
        """What `function` does to a cvxpy vector at this moment: a PLQ if it is one, or else a Conic."""
        from pinsvm_cvx.losses.convex.tracing import trace

        return Conic.from_tree(trace(function))

    @staticmethod
    def from_tree(tree: Node) -> ConvexFunction:
        """The function of a tree that is convex by cvxpy's rules."""
        return as_plq(tree) or Conic(tree, *_domain_of(tree))._somewhere_finite()

    def _somewhere_finite(self) -> Conic:
        if self.low == self.high and not isfinite(self(self.low)):
            raise ValueError(f"The loss would be +inf everywhere, even at u = {self.low:g}.")
        return self

    @property
    def domain(self) -> Interval:
        return self.low, self.high

    @cached_property
    def curve(self) -> Curve:
        return curve_of(self.tree, *self.domain)

    @property
    def searched(self) -> Interval:
        """The domain, cut off far away."""
        return max(self.low, -FAR), min(self.high, FAR)

    @cached_property
    def centre(self) -> float:
        """A point near the origin and well inside the domain."""
        margin = min(1.0, (self.high - self.low) / 2)
        return min(max(0.0, self.low + margin), self.high - margin)

    @np.errstate(all="ignore")
    def __call__(self, u: ArrayLike) -> Array:
        u = np.asarray(u, dtype=float)
        flat, L = u.ravel(), np.empty(u.size)
        for start in range(0, u.size, _BLOCK):
            block = flat[start : start + _BLOCK]
            values = self._values(block)
            is_infinite = (block < self.low) | (block > self.high) | np.isnan(values)
            L[start : start + _BLOCK] = np.where(is_infinite, inf, values)
        L[np.isnan(flat)] = np.nan
        return L.reshape(u.shape)[()]

    def _values(self, u: Array) -> Array:
        """The values, with NaN for an overflow. Those outside the domain may be anything."""
        return value(self.tree, np.clip(u, self.low, self.high))

    @np.errstate(all="ignore")
    def slope(self, u: Array, side: ArrayLike) -> Array:
        """The slope to the right (side 1) or left (−1) of each point of a vector u."""
        side = np.broadcast_to(np.asarray(side, dtype=float), u.shape)
        slope = side * jet(self.tree, np.clip(u, self.low, self.high), side).rate + 0.0
        slope = np.where(np.isnan(slope), (u - self.centre) * inf, slope)  # overflow, far from the centre
        slope[(u > self.high) | ((u == self.high) & (side > 0))] = inf
        slope[(u < self.low) | ((u == self.low) & (side < 0))] = -inf
        return slope

    @np.errstate(all="ignore")
    def tangent(self, u: Array) -> tuple[Array, Array, Array]:
        """At points of the domain: L, one of its slopes, and a bound on the round-off of L."""
        side = np.where(u < self.high, 1.0, -1.0)
        at = jet(self.tree, u, side)
        return at.value, side * at.rate, 4 * EPS * at.size

    def subgradient(self, u: ArrayLike) -> tuple[Array, Array]:
        u = np.asarray(u, dtype=float)
        low, high = (self.slope(u.ravel(), side).reshape(u.shape)[()] for side in (-1, 1))
        return low, high

    @cached_property
    def graph(self) -> SlopeGraph:
        """The graph of ∂L, for the searches of `prox` and the conjugate."""
        return SlopeGraph(self)

    def prox(self, z: ArrayLike, step: float = 1.0) -> Array:
        z = np.asarray(z, dtype=float)
        return self.graph.solve(1.0, step, z.ravel()).u.reshape(z.shape)[()]

    def first(self, reached: Callable[[Array], Array], size: int, side: int = 1) -> Array:
        """The first u at which each of `size` conditions holds, going right (side 1) or left (−1)."""
        start, end = self.searched[::side]
        with np.errstate(over="ignore"):
            return bisect(reached, np.full(size, np.nextafter(start, -side * inf)), end)[1]

    @cached_property
    def _conjugate(self) -> ConvexFunction:
        return Conjugate(self)

    def conjugate(self) -> ConvexFunction:
        return self._conjugate

    def plus(self, other: ConvexFunction) -> ConvexFunction:
        tree = linear([(1, self.tree), (1, _tree_of(other))])
        return Conic(tree, *self.domain).restrict(*other.domain)

    def times(self, factor: float) -> ConvexFunction:
        return Conic(linear([(factor, self.tree)]), *self.domain)

    def compose(self, a: float, b: float) -> ConvexFunction:
        return Conic(substitute(self.tree, {U: linear([(a, U)], b)}), *sorted((end - b) / a for end in self.domain))

    def restrict(self, low: float, high: float) -> ConvexFunction:
        if low <= self.low and self.high <= high:
            return self
        return Conic(self.tree, max(low, self.low), min(high, self.high))._somewhere_finite()

    def elementwise(self, u: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        import cvxpy as cp

        entries = cp.vec(u, order="F")
        constant, terms = summands(self.tree)
        L, constraints = cp.Constant(np.full(u.size, constant)), between(u, *self.domain)
        for weight, term in terms:
            if term.name == "call":
                part, needed = term.data.elementwise(to_cvxpy(term.args[0], entries))
                L, constraints = L + weight * part, constraints + needed
            else:
                L += weight * to_cvxpy(term, entries)
        return cp.reshape(L, u.shape, order="F"), constraints

    def total(self, u: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        constraints = between(u, *self.domain)
        constant, terms = summands(self.tree)
        total = constant * C.sum()
        for weight, term in terms:
            if term.name == "call":
                part, needed = term.data.total(to_cvxpy(term.args[0], u), weight * C)
                total, constraints = total + part, constraints + needed
            else:
                total = total + (weight * C) @ to_cvxpy(term, u)
        return total, constraints

    def conjugate_total(self, lam: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        """sup λᵀu − t over t ≥ Σ C_i L(u_i): the support function of that epigraph at (λ, −1)."""
        import cvxpy as cp

        point, bound = cp.Variable(len(C) + 1), cp.Variable(name="conjugate")
        total, constraints = self.total(point[:-1], C)
        support = cp.suppfunc(point, [total <= point[-1], *constraints])
        # In the objective, the atom would be evaluated after each solve by another solve.
        return bound, [support(cp.hstack([lam, np.array([-1.0])])) <= bound]


class Conjugate(Conic):
    """L*(s) = sup s·u − L(u) of a Conic L, in closed form or by a search for the slope s, rounded upwards."""

    def __init__(self, primal: Conic) -> None:
        self.primal = primal
        super().__init__(call(self), _last_slope(primal, -1), _last_slope(primal, 1))

    @cached_property
    def entropy(self) -> Entropy | None:
        """The closed form, where it is that of one exponential or logistic term."""
        low, high, tree = self.primal.curve.stretches[0]
        return Entropy.of(tree) if (low, high) == (-inf, inf) else None

    def _values(self, u: Array) -> Array:
        return self.entropy.upper_bound(u) if self.entropy else self._searched_bound(u)

    def _searched_bound(self, s: Array) -> Array:
        L = self.primal
        u, before, after = L.graph.solve(0.0, 1.0, s)
        value, slope, round_off = L.tangent(u)
        # s·u − L(u) is concave, so its tangent at u bounds it up to the maximiser, which lies in the bracket.
        room = np.where(s > slope, after - u, u - before)
        tangent = np.where(room > 0, np.abs(s - slope) * room, 0.0)
        bound = s * u - value + tangent + 4 * EPS * np.abs(s * u) + round_off + TINY
        return np.where((s < L.graph.s[0]) | (s > L.graph.s[-1]), inf, bound)

    @np.errstate(all="ignore")
    def slope(self, u: Array, side: ArrayLike) -> Array:
        """The greatest (side 1) or least (−1) point at which L has the slope u."""
        slope = self.entropy.slope(u) if self.entropy else self._searched_slope(u, np.broadcast_to(side, u.shape))
        return np.where(u > self.high, inf, np.where(u < self.low, -inf, slope))

    def _searched_slope(self, s: Array, side: Array) -> Array:
        L = self.primal
        slope = L.graph.solve(0.0, 1.0, s).u
        may_be_flat = np.isin(s, L.graph.s)  # L may have this slope on a whole interval
        for way in (1, -1):
            rows = may_be_flat & (side == way)
            slope[rows] = _last_with_slope(L, s[rows], way)
        return np.where(np.abs(slope) == FAR, np.copysign(inf, slope), slope)

    def prox(self, z: ArrayLike, step: float = 1.0) -> Array:
        z = np.asarray(z, dtype=float)
        return np.clip(z - step * self.primal.prox(z / step, 1 / step), self.low, self.high)  # Moreau

    def conjugate(self) -> Conic:
        return self.primal

    @cached_property
    def curve(self) -> Curve:
        """L* has no formula, so its stretches are opaque. Its kinks are the slopes of the straight pieces of L."""
        lines = filter(None, (affine(tree) for _, _, tree in self.primal.curve.stretches))
        ends = [self.low, *sorted({slope for slope, _ in lines if self.low < slope < self.high}), self.high]
        return Curve([(low, high, Node("opaque", (U,), (self, 0))) for low, high in pairwise(ends)])

    @np.errstate(all="ignore")
    def curvature(self, u: ArrayLike, side: int = 1) -> Array:
        """1/L″ at the point where L has the slope u, and 0 while that point rests on a kink or an end."""
        s = np.asarray(u, dtype=float)
        x = self.slope(s.ravel(), side).reshape(s.shape)
        low, high = self.primal.subgradient(x)
        rests = np.isin(x, [*self.primal.curve.kinks, *self.primal.domain]) & (s < high if side > 0 else s > low)
        return np.where(np.isinf(x), inf, np.where(rests, 0.0, 1 / self.primal.curvature(x, side)))[()]

    elementwise = ConvexFunction.elementwise

    def total(self, u: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        import cvxpy as cp

        return self.primal.conjugate_total(cp.multiply(C, u), C)

    def conjugate_total(self, lam: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        return self.primal.total(lam / C, C)


def _tree_of(function: ConvexFunction) -> Node:
    if isinstance(function, Conic):
        return function.tree
    if not isinstance(function, PLQ) or len(function.pieces()) > 1:
        return call(function)
    _, _, a, b, c = function.pieces()[0]
    return polynomial(a, b, c, "power")


def _last_with_slope(L: Conic, s: Array, side: int) -> Array:
    """The greatest (side 1) or least (−1) point at which L has each slope s."""
    return L.first(lambda u: side * L.slope(u, -side) <= side * s, len(s), -side)


def _last_slope(L: Conic, side: int) -> float:
    """The slope that L tends to on one side, estimated from within so that L* is finite there."""
    if isfinite(L.domain[side > 0]):
        return side * inf
    points = L.centre + side * np.array([0, 1e12, FAR**0.5, FAR])
    central, distant, nearer, last = side * L.slope(points, side)
    if not isfinite(last) or last - nearer > _STILL_RISING * (last - central):
        return side * inf
    if distant < last:  # as slow as u − log u, whose conjugate is +inf at the limit itself
        last -= 8 * EPS * abs(last)
    return float(side * last)


@np.errstate(all="ignore")
def _domain_of(node: Node) -> Interval:
    """Where every argument that must not be negative is not. cvxpy's rules make each concave or positive."""
    low, high = -inf, inf
    for arg in node.args:
        ends = _domain_of(arg)
        low, high = max(low, ends[0]), min(high, ends[1])
    for arg in nonnegative_args(node):
        if low <= high:
            ends = _where_nonnegative(arg, low, high)
            low, high = max(low, ends[0]), min(high, ends[1])
    return low, high


def _where_nonnegative(node: Node, low: float, high: float) -> Interval:
    """The interval on which a concave tree is not negative, found by bisection to each side of its peak."""
    if (line := affine(node)) and line[0]:
        root = -line[1] / line[0]
        return (root, inf) if line[0] > 0 else (-inf, root)
    convex = Conic(negated(node), low, high)
    peak = convex.first(lambda u: convex.slope(u, 1) >= 0, 1)
    if convex(peak[0]) > 0:
        return inf, -inf
    ends = np.array(convex.searched)
    last, _ = bisect(lambda u: convex(u) > 0, peak, ends)
    first_end, last_end = np.where(convex(ends) > 0, last, [low, high])
    return float(first_end), float(last_end)
