"""A convex function given by smooth formulas between breaks, and its statement in cvxpy's atoms."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from math import exp, isclose, sqrt
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses.convex.conic import Conic
from pinsvm_cvx.losses.function import EPS, Array, NotConic, between
from pinsvm_cvx.losses.trees import smooth
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.expression import Node, U, affine, call, constant, linear, polynomial, summands, to_cvxpy
from pinsvm_cvx.losses.trees.roots import grid, sample
from pinsvm_cvx.losses.trees.smooth import quadratic
from pinsvm_cvx.losses.trees.splitting import curve_of

if TYPE_CHECKING:
    import cvxpy as cp

_SHARED_WITH_CVXPY = ("variable", "exp", "log", "logistic", "log_sum_exp", "maximum", "minimum", "abs")
_SIMPLE_POWERS = (-2, -1, -0.5, 0.5, 1.5, 2, 3, 4)
_LARGEST_EXPONENT = 700  # whose exponential is a float


class ConvexCurve(Conic):
    """A convex curve. `whole` is its formula before it was split at its kinks, if it had one."""

    def __init__(self, curve: Curve, whole: Node | None = None) -> None:
        self.curve, self.whole = curve, whole
        super().__init__(call(self), *curve.domain)

    def __call__(self, u: ArrayLike) -> Array:
        return self.curve(u)

    def round_off(self, u: Array) -> Array:
        return self.curve.measure(u)[1]

    def tangent(self, u: Array) -> tuple[Array, Array, Array]:
        values, errors = self.curve.measure(u)
        return values, self.slope(u, np.where(u < self.high, 1, -1)), errors + 4 * EPS * np.abs(values)

    def slope(self, u: Array, side: ArrayLike) -> Array:
        if np.ndim(side) == 0:
            return self.curve.slope(u, 1 if np.greater(side, 0) else -1)
        slope, right = np.empty(u.shape), np.greater(side, 0)
        slope[right], slope[~right] = self.curve.slope(u[right], 1), self.curve.slope(u[~right], -1)
        return slope

    @cached_property
    def _statement(self) -> Curve:
        """Stretches in cvxpy's atoms, each convex by cvxpy's rules: one for the whole line if that can be had."""
        if self.whole:
            with suppress(NotConic):
                return Curve([(self.low, self.high, _convex_atoms(self.whole, self.low, self.high))])
        return Curve([(low, high, _convex_atoms(tree, low, high)) for low, high, tree in self.curve.stretches])

    def elementwise(self, u: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """With several stretches, each has its share of u. Convexity makes a minimiser fill them in their order."""
        import cvxpy as cp

        entries, stretches, breaks = cp.vec(u, order="F"), self._statement.stretches, self._statement.breaks
        if len(stretches) == 1:
            return cp.reshape(to_cvxpy(stretches[0][2], entries), u.shape, order="F"), between(u, *self.domain)
        L, reached, constraints = -self(breaks).sum(), -breaks.sum(), []
        for low, high, tree in stretches:
            share = cp.Variable(u.size)
            constraints += between(share, low, high)
            L, reached = to_cvxpy(tree, share) + L, share + reached
        return cp.reshape(L, u.shape, order="F"), [self._tie(reached, entries), *constraints]

    def _tie(self, reached: cp.Expression, u: cp.Expression) -> cp.Constraint:
        """reached = u. That is not convex unless u is affine, but for a monotone function one side of it is enough."""
        if not u.is_affine():
            least_slope, greatest_slope = self.conjugate().domain
            if least_slope >= 0:
                return reached >= u
            if greatest_slope <= 0:
                return reached <= u
        return reached == u

    def total(self, u: cp.Expression, C: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        L, constraints = self.elementwise(u)
        return C @ L, constraints


def _not_conic() -> NotConic:
    return NotConic(
        "The loss is convex, but cvxpy's atoms cannot state it, so no cvxpy solver can take it. They can state sums, "
        "maxima and pieces of powers, exp, log, log(1 + exp), log(cosh) and sqrt(1 + u^2), nested by cvxpy's rules."
    )


def _convex_atoms(tree: Node, low: float, high: float) -> Node:
    import cvxpy as cp

    stated = _atoms(tree, low, high)
    if not to_cvxpy(stated, cp.Variable(2)).is_convex():
        raise _not_conic()
    return stated


def _atoms(node: Node, low: float, high: float) -> Node:
    """The same function between low and high, in the nodes that `to_cvxpy` takes."""
    if (row := quadratic(node)) is not None:
        return polynomial(*row, "power")
    if node.name == "sum":
        offset, terms = summands(node)
        return linear([(weight, _atoms(term, low, high)) for weight, term in terms], offset)
    if node.name == "raised":
        return _power(node.args[0], node.data, low, high)
    if node.name == "product":
        return _product(node.args, low, high)
    if node.name not in _SHARED_WITH_CVXPY or (node.name == "log" and _sign(node.args[0], low, high) <= 0):
        raise _not_conic()
    return node._replace(args=tuple(_atoms(arg, low, high) for arg in node.args))


def _sign(node: Node, low: float, high: float) -> int:
    """1 if the node is never negative between low and high, −1 if it is never positive, and else 0."""
    curve = curve_of(node, low, high)
    values = np.concatenate([sample(tree, grid(start, end))[1] for start, end, tree in curve.stretches])
    return 1 if np.all(values >= 0) else -1 if np.all(values <= 0) else 0


def _power(base: Node, p: float, low: float, high: float) -> Node:
    """base^p in cvxpy's powers, which are those of a base that is not negative."""
    a, b, c = quadratic(base) or (0, 0, 0)
    if a > 0 and p >= 0.5 and (least := c - b * b / (4 * a)) >= 0:  # the base is the square of a Euclidean norm
        norm = Node("norm", (linear([(sqrt(a), U)], b / (2 * sqrt(a))), constant(sqrt(least))), 2.0)
        return norm if p == 0.5 else _power_atom(norm, 2 * p)
    x = _atoms(base, low, high)
    if p > 0 and p % 2 == 0 and affine(x):
        return _power_atom(Node("abs", (x,)), p)
    sign = _sign(base, low, high)
    if not sign or (sign < 0 and not p.is_integer()):
        raise _not_conic()
    x = linear([(sign, x)])
    x = Node("maximum", (x, constant(0))) if p > 1 else x  # which tells cvxpy that the power rises with it
    return linear([(1 if sign > 0 else (-1) ** int(p), _power_atom(x, p))])


def _power_atom(x: Node, p: float) -> Node:
    """A simple power takes a few second-order cones, which more solvers have. Any other takes an exact power cone."""
    return Node("power" if p in _SIMPLE_POWERS else "raised", (x,), p)


def _product(factors: tuple[Node, ...], low: float, high: float) -> Node:
    """A product of exponentials, or a line times the logarithm or the exponential of a line."""
    if all(factor.name == "exp" for factor in factors):
        return _atoms(smooth.apply("exp", linear((1, factor.args[0]) for factor in factors)), low, high)
    for line, other in (factors, factors[::-1]) if len(factors) == 2 else ():
        if (outer := affine(line)) and other.name in ("log", "exp") and (inner := affine(other.args[0])):
            ratio = outer[0] / inner[0]  # line = ratio·x + rest, where x is the function's argument
            rest = 0.0 if isclose(outer[1], ratio * inner[1], rel_tol=1e-14) else outer[1] - ratio * inner[1]
            if other.name == "log":
                return linear([(-ratio, Node("entr", other.args)), (rest, other)])
            z = linear([(1, other.args[0])], rest / ratio)
            if _sign(z, low, high) > 0 and abs(rest / ratio) < _LARGEST_EXPONENT:
                return linear([(ratio * exp(-rest / ratio), Node("xexp", (Node("maximum", (z, constant(0))),)))])
    raise _not_conic()
