"""A constraint L(u) ≤ B on each entry of an affine u, restated as the interval in which u must lie.

Solvers and certificates measure a violation in a constraint's own units. Where L is flat, as u⁴ is at 0, a tiny
violation of L(u) ≤ B is a large one of u. And where L needs convex steps, the interval needs none.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality, NonNeg

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.expression import Node, U, linear
from pinsvm_cvx.losses.trees.levels import sublevel_sets
from pinsvm_cvx.modeling.affine import Numbers, Unreadable, all_of, any_of, varies
from pinsvm_cvx.modeling.expressions import constant, summands
from pinsvm_cvx.modeling.formulas import compact, loss_of, tree_of
from pinsvm_cvx.reporting.errors import NoSolution
from pinsvm_cvx.runtime.cvxpy_internals import Elementwise, MulExpression, Sum

_CLEARLY_NEGATIVE = 1e-13  # times a loss's scale, which is beyond the round-off of a least value of 0

Constraints = list[tuple[str, cp.Constraint]]
Terms = list[tuple[float, cp.Expression]]


class _Loss(NamedTuple):
    """factor·curve(u) in each entry, or the `reduction` of those entries, which is cp.sum or cp.max."""

    curve: Curve
    u: cp.Expression
    factor: Numbers
    reduction: Callable[[cp.Expression], cp.Expression] | None


def on_arguments(constraints: Constraints) -> Constraints:
    """Each bound on a loss as a piecewise linear constraint, with the same points and multiplier. Others are kept."""
    held = {id(c.args[0]) for _, c in constraints if _is_cap_of_zero(c)}
    restated = []
    for name, constraint in constraints:
        if isinstance(constraint, Inequality | NonNeg) and not all(side.is_affine() for side in constraint.args):
            with suppress(Unreadable):
                side = -constraint.expr if isinstance(constraint, NonNeg) else constraint.expr
                constraint = _restated(name, side, held) <= 0
        restated.append((name, constraint))
    return restated


def _is_cap_of_zero(constraint: cp.Constraint) -> bool:
    """Whether it is ξ ≤ 0, which an infinite cost of a slack ξ stands for."""
    is_cap = isinstance(constraint, Inequality) and isinstance(constraint.args[0], cp.Variable)
    return is_cap and constraint.args[1].is_constant() and not any_of(constant(constraint.args[1]))


def _restated(name: str, side: cp.Expression, held: set[int]) -> cp.Expression:
    """An expression that is at most 0 just where `side` is. The variables in `held` are not positive."""
    terms = [(weight, term) for weight, term in summands(side) if not term.is_constant()]
    bounds = (-weight * cp.broadcast_to(term, side.shape) for weight, term in summands(side) if term.is_constant())
    bound = compact(sum(map(constant, bounds), 0.0))
    with suppress(Unreadable):
        loss = _as_loss(terms, may_be_summed=False)
        if side.shape == (() if loss.reduction else loss.u.shape):
            excess = _excess(name, loss, bound)
            return loss.reduction(excess) if loss.reduction else excess
    if any_of(bound):
        raise Unreadable

    # A sum of terms that are never negative is at most 0 only if each of them is.
    total = cp.Constant(np.zeros(side.shape))
    for weight, term in terms:
        if weight < 0 and id(term) in held:
            total += weight * term
            continue
        loss = _as_loss([(weight, term)], may_be_summed=True)
        negative = sublevel_sets(loss.curve, (-_CLEARLY_NEGATIVE * loss.curve.scale,))
        if negative is None or negative[0] <= negative[1]:
            raise Unreadable
        excess = cp.pos(_excess(name, loss, 0.0))
        total += loss.reduction(excess) if loss.reduction else excess
    return total


def _excess(name: str, loss: _Loss, bound: Numbers) -> cp.Expression:
    """A piecewise linear function of each u, which is at most 0 just where the loss is at most the bound."""
    levels, places = np.unique(bound / loss.factor, return_inverse=True)
    if (ends := sublevel_sets(loss.curve, tuple(levels))) is None:
        raise Unreadable
    if any_of(ends[0] > ends[1]):
        raise NoSolution(f"is infeasible: {name} needs a loss of at most {levels[0] + 0:g}, and no u gives one.")
    low, high = (compact(end[places.ravel()]) for end in ends)
    return _tangents(loss.curve, loss.u, low, high, loss.factor)


def _as_loss(terms: Terms, may_be_summed: bool) -> _Loss:
    """The sum of the terms as one loss, unless it is convex and piecewise linear, and so needs no restating."""
    factor: Numbers = 1.0
    given: Numbers
    reduction = None
    while len(terms) == 1:
        weight, term = terms[0]
        if isinstance(term, Sum | cp.max) and not term.shape and not reduction:
            reduction, given, inner = cp.sum if isinstance(term, Sum) else cp.max, 1.0, term.args[0]
        elif isinstance(term, MulExpression) and term.args[0].shape == term.args[1].shape and term.args[0].ndim == 1:
            weights, inner = term.args if term.args[0].is_constant() else term.args[::-1]
            given, reduction = constant(weights), reduction if term.shape else cp.sum
        elif _sums_squares_of_a_loss(term):
            reduction, given, inner = cp.sum, 1 / constant(term.args[1]), cp.square(term.args[0])
        else:
            break
        factor, terms = factor * weight * given, list(summands(inner))
    if not all_of(factor > 0) or (reduction is cp.sum and not may_be_summed):
        raise Unreadable
    arguments: list[cp.Expression] = []
    tree = linear((weight, _tree(term, arguments)) for weight, term in terms)
    loss = loss_of(tree)
    pieces = loss.require_convex().pieces() if loss.is_convex else []
    if (pieces and not any(piece.a for piece in pieces)) or np.size(factor) not in (1, arguments[0].size):
        raise Unreadable
    return _Loss(loss.function.curve, arguments[0], factor, reduction)


def _sums_squares_of_a_loss(term: cp.Expression) -> bool:
    """Squares of an affine expression are left alone, since it may be a kernel's w, which has no entries."""
    is_sum = isinstance(term, cp.quad_over_lin) and not term.shape and term.args[1].is_constant()
    return is_sum and not term.args[0].is_affine()


def _tree(expression: cp.Expression, arguments: list[cp.Expression]) -> Node:
    """The expression as an elementwise function of one affine expression, which is put into `arguments`."""
    if expression.is_constant():
        if varies(value := compact(constant(expression))):
            raise Unreadable
        return linear([], value)
    if expression.is_affine():
        arguments.append(expression)
        if expression is not arguments[0]:
            raise Unreadable
        return U
    if not isinstance(expression, Elementwise):
        terms = list(summands(expression))
        if terms[0][1] is expression:
            raise Unreadable
        return linear((weight, _tree(term, arguments)) for weight, term in terms)
    return tree_of(expression, tuple(_tree(arg, arguments) for arg in expression.args))


def _tangents(curve: Curve, u: cp.Expression, low: Numbers, high: Numbers, factor: Numbers) -> cp.Expression:
    """The greater of the tangents of factor·L − bound at the two ends, which keeps the constraint's multiplier.

    At a flat end there is no multiplier, and the slope 1 gives that of the bound on u.
    """

    def shaped(numbers: Numbers) -> Array | float:
        return np.reshape(numbers, u.shape, order="F") if varies(numbers) else numbers

    ends = [(side, end) for side, end in ((-1, low), (1, high)) if any_of(abs(end) < inf)] or [(1, high)]
    slopes = []
    for side, end in ends:
        slope, error = curve.measure(np.nan_to_num(np.atleast_1d(end), posinf=0, neginf=0), 1, side)
        slopes.append(compact(np.where((error < side * slope) & (side * slope < inf), slope, side)))
    least = compact(np.minimum(abs(slopes[0]), abs(slopes[-1])))  # outside the maximum, solvers can scale it away
    lines = [cp.multiply(shaped(s / least), u - shaped(end)) for (_, end), s in zip(ends, slopes, strict=True)]
    return cp.multiply(shaped(factor * least), cp.maximum(*lines) if len(lines) == 2 else lines[0])
