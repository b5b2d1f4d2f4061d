"""What solvers and certificates need from a convex function of one variable."""

from __future__ import annotations

from abc import ABC, abstractmethod
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinsvm_cvx.reporting.errors import CannotRun

if TYPE_CHECKING:
    import cvxpy as cp

    from pinsvm_cvx.losses.trees.curve import Curve

Array = NDArray[Any]
Interval = tuple[float, float]
EPS = float(np.finfo(float).eps)
TINY = float(np.finfo(float).tiny)  # the least normal number, which bounds the error of an underflow
SAME_POINT = 64 * EPS  # relative. Two ways to compute one kink or coefficient differ by less than this.


class NotConic(CannotRun):
    """A convex function that cvxpy's atoms cannot state. Only the native solver can take it."""


def between(u: cp.Expression, low: float, high: float) -> list[cp.Constraint]:
    """low ≤ u ≤ high, without the sides that are infinite."""
    return ([u >= low] if low > -inf else []) + ([u <= high] if high < inf else [])


class Piece(NamedTuple):
    """a·u² + b·u + c on [low, high]."""

    low: float
    high: float
    a: float
    b: float
    c: float

    def slope(self, u: float) -> float:
        return self.b + 2 * self.a * u if self.a else self.b


class ConvexFunction(ABC):
    """A closed convex function L on the real line, applied elementwise. Immutable."""

    @abstractmethod
    def __call__(self, u: ArrayLike) -> Array:
        """L(u), which is +inf outside the domain. A value found by search errs upwards."""

    @property
    @abstractmethod
    def domain(self) -> Interval:
        """The ends of the interval on which L is finite."""

    @abstractmethod
    def subgradient(self, u: ArrayLike) -> tuple[Array, Array]:
        """The ends of ∂L(u). Both are −inf left of the domain and +inf right of it."""

    @abstractmethod
    def prox(self, z: ArrayLike, step: float = 1.0) -> Array:
        """The u that minimises step·L(u) + ½(u − z)²."""

    @abstractmethod
    def conjugate(self) -> ConvexFunction:
        """L*(s) = sup s·u − L(u)."""

    @abstractmethod
    def total(self, u: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Σ C_i L(u_i) for cvxpy: a convex expression, to be minimised under the constraints beside it.

        It raises `NotConic` if cvxpy has no atoms for L.
        """

    @abstractmethod
    def plus(self, other: ConvexFunction) -> ConvexFunction:
        """u ↦ L(u) + other(u)."""

    @abstractmethod
    def times(self, factor: float) -> ConvexFunction:
        """u ↦ factor·L(u), for a positive factor."""

    @abstractmethod
    def compose(self, a: float, b: float) -> ConvexFunction:
        """u ↦ L(a·u + b), for a ≠ 0."""

    @abstractmethod
    def restrict(self, low: float, high: float) -> ConvexFunction:
        """L on [low, high], and +inf elsewhere."""

    @property
    @abstractmethod
    def curve(self) -> Curve:
        """L as smooth formulas between breaks."""

    def curvature(self, u: ArrayLike, side: int = 1) -> Array:
        """The second derivative to the right (side 1) or left (−1) of points of the domain."""
        return np.maximum(self.curve.curvature(u, side), 0.0)

    def round_off(self, u: Array) -> Array | float:
        """A bound on the error of L(u) beyond that of its last digits."""
        return 0.0

    def pieces(self) -> list[Piece]:
        """The intervals on which L is one polynomial, from left to right; none unless it is piecewise quadratic."""
        return []

    def unreached(self, u: Array, margin: float = 1e-4) -> list[Piece]:
        """The pieces with no u further than `margin` inside them: a fit says nothing about these."""
        return [p for p in self.pieces() if not np.any((p.low + margin < u) & (u < p.high - margin))]

    def elementwise(self, u: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """L(u_i) in place i, in the form of `total`. This general way states each entry's epigraph on its own."""
        import cvxpy as cp

        bounds, entries, constraints = cp.Variable(u.size), cp.vec(u, order="F"), []
        for i in range(u.size):
            value, needed = self.total(entries[i : i + 1], np.ones(1))
            constraints += [value <= bounds[i], *needed]
        return cp.reshape(bounds, u.shape, order="F"), constraints

    def conjugate_total(self, lam: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Σ C_i L*(λ_i / C_i) for cvxpy, in the form of `total`."""
        return self.conjugate().total(lam / C, C)
