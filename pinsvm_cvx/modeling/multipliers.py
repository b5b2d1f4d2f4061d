"""From the short form's λ back to the multipliers of the declared constraints.

A row's λ is the sum of the slopes of the terms that were joined in it, and a slack's cost is shared among the
bounds that it meets.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

import numpy as np

from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.loss import Loss
from pinsvm_cvx.losses.trees.expression import Node
from pinsvm_cvx.modeling.affine import Affine, Linear, Numbers, Unknown, adjoint, take
from pinsvm_cvx.modeling.formulas import loss_of
from pinsvm_cvx.modeling.rows import Placement
from pinsvm_cvx.modeling.statement import Part
from pinsvm_cvx.modeling.term import Source

_NEAR = 1e-9  # a kink this close to u, relative to its size, counts as reached


@dataclass(eq=False)
class _Share:
    """A `Placement` and its `Term`, without the affine map, which a fitted model should not keep."""

    rows: Array | slice
    a: Numbers
    b: Numbers
    loss: Loss
    weight: Numbers | None
    bounds: list[tuple[Source, Node]]
    power: int
    cap: Source | None
    equalities: dict[str, Linear]


class Multipliers:
    """Computes the declared constraints' multipliers on request. It holds no data and no cvxpy object.

    `sizes` are those of the blocks of rows, `order` is how the form then sorted the rows, `t` is the linear cost that
    the rows took over, and `linear` is the objective's linear part.
    """

    def __init__(
        self,
        part: Part,
        placements: list[Placement],
        sizes: list[int],
        order: Array | None,
        t: Numbers,
        linear: dict[Unknown, Numbers],
    ) -> None:
        self.shapes = {name: constraint.shape for name, constraint in part.constraints}
        self.order, self.t = order, t
        self.direct = {x.equality: cost for x, cost in linear.items() if x.equality}
        starts, self.shares = np.cumsum([0, *sizes]), []
        for placed in placements:
            term, own, start = placed.term, placed.own, starts[placed.block]
            rows = slice(start, starts[placed.block + 1]) if placed.rows is None else start + placed.rows
            shifts = Affine(term.u.n, {x: A for x, A in term.u.blocks.items() if x.equality}).rows(own)
            share = _Share(
                rows=rows,
                a=placed.a,
                b=placed.b,
                loss=term.loss,
                weight=take(term.weight, own),
                bounds=[(source.rows(own), tree) for source, tree in term.bounds],
                power=term.power,
                cap=term.cap and term.cap.rows(own),
                equalities={str(x.equality): A for x, A in shifts.blocks.items()},
            )
            self.shares.append(share)

    def __call__(self, u: Array, lam: Array) -> dict[str, Array]:
        """Each constraint's multiplier, with cvxpy's signs, given λ and a u at which it is a subgradient."""
        if self.order is not None:
            u, lam = u[np.argsort(self.order)], lam[np.argsort(self.order)]
        totals = {name: np.zeros(shape).ravel() + self.direct.get(name, 0.0) for name, shape in self.shapes.items()}

        def add(source: Source, amounts: Array) -> None:
            if source.name is not None:
                entries = np.arange(len(amounts)) if source.entries is None else source.entries
                np.add.at(totals[source.name], entries, source.factor * amounts)

        for share, slopes in zip(self.shares, self._slopes(u, lam - self.t), strict=True):
            for name, A in share.equalities.items():
                totals[name] += adjoint(A, slopes)
            if share.bounds:
                costs, parts = _among_bounds(share, share.a * u[share.rows] + share.b, slopes)
                for (source, _), part in zip(share.bounds, parts, strict=True):
                    add(source, costs * part)
                if share.cap:
                    add(share.cap, costs)
        return {name: total.reshape(self.shapes[name], order="F") for name, total in totals.items()}

    def _slopes(self, u: Array, lam: Array) -> list[Array]:
        """Split each row's λ among its terms, and give each term's slope in its own u.

        Every term starts at its subgradient nearest to 0. What is left of λ goes to the terms in their order, which has
        losses before constraints, so a constraint gets a multiplier only if the losses cannot take it.
        """
        left, ranges, amounts = lam.copy(), [], []
        for share in self.shares:
            slopes = _subgradient(share.loss, share.a * u[share.rows] + share.b)
            ends = np.sort(np.array(slopes) * share.a * (1.0 if share.weight is None else share.weight), axis=0)
            ranges.append(ends)
            amounts.append(np.clip(0.0, *ends))
            left[share.rows] -= amounts[-1]
        for share, ends, amount in zip(self.shares, ranges, amounts, strict=True):
            moved = np.clip(amount + left[share.rows], *ends) - amount
            amount += moved
            left[share.rows] -= moved
        return [amount / share.a for share, amount in zip(self.shares, amounts, strict=True)]


def _subgradient(loss: Loss, u: Array) -> tuple[Array, Array]:
    """The least and the greatest slope near u."""
    distance, function = _NEAR * (1 + np.abs(u)), loss.function
    before, after = np.clip(u - distance, *loss.domain), np.clip(u + distance, *loss.domain)
    if not isinstance(function, Difference):
        return function.subgradient(before)[0], function.subgradient(after)[1]
    convex, subtracted = function.convex.subgradient, function.subtracted.subgradient
    return convex(before)[0] - subtracted(after)[1], convex(after)[1] - subtracted(before)[0]


def _among_bounds(share: _Share, u: Array, slopes: Array) -> tuple[Array, Array]:
    """The derivative of the term by ξ = max(bounds), and each bound's fraction of it.

    The term's slope is that derivative times a mean of the slopes of the active bounds. The flattest and the steepest
    of them are enough to give any such mean.
    """
    bounds, each = [loss_of(tree) for _, tree in share.bounds], np.arange(len(u))
    values = np.array([bound(np.clip(u, *bound.domain)) for bound in bounds])
    low, high = np.array([_subgradient(bound, u) for bound in bounds]).transpose(1, 0, 2)
    xi = values.max(axis=0)
    largest_slope = np.maximum(np.abs(low), np.abs(high)).max(axis=0)
    is_active = values >= xi - 4 * _NEAR * (1 + np.abs(u)) * largest_slope  # two bounds part at twice that slope
    flattest = np.where(is_active, low, inf).argmin(axis=0)
    steepest = np.where(is_active, high, -inf).argmax(axis=0)
    least, greatest = low[flattest, each], high[steepest, each]
    with np.errstate(all="ignore"):
        if share.weight is None:
            costs = np.nan_to_num(slopes / np.where(slopes > 0, greatest, least), posinf=0, neginf=0)
        else:
            costs = share.weight * share.power * xi ** (share.power - 1)
        of_steepest = np.clip(np.nan_to_num((slopes / costs - least) / (greatest - least)), 0, 1)
    fractions = np.zeros(values.shape)
    fractions[flattest, each] = 1 - of_steepest
    fractions[steepest, each] += of_steepest
    return costs, fractions
