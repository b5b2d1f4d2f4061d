"""Semismooth Newton steps on the smoothed primal, in v = (w, z, b).

A step solves (ridge + t·X̃ᵀ diag(C∘θ) X̃) dv = r for the negative gradient r, and a line search follows. b is a lone
intercept, and z are any other free variables, whose columns D stand beside X. Since the rows need not give z any
curvature, it has a proximal term about its value at the start of the round, which fades as t grows.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import lapack

from pinsvm_cvx.kernels.functions import squared_norms
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.solvers.native.cholesky import cholesky
from pinsvm_cvx.solvers.native.run import Run
from pinsvm_cvx.solvers.native.smoothing import (
    LINE_SEARCH_SLACK,
    line_search,
    respond,
    reweigh,
    tally,
    to_sigma,
    with_walls,
)
from pinsvm_cvx.solvers.native.tables import group_bounds
from pinsvm_cvx.solvers.result import Fit

_ROWS_PER_WALL = 20  # for each variable: about one row in this many of those that decide the model rests on a bound
_PROXIMAL_WEIGHT = 1e-2  # at first, beside the curvature that one row gives
_LEAST_PROXIMAL_WEIGHT = 1e-12  # the same at any t, which keeps the Newton system within double precision
_BALANCED = 1e-12  # of Σ|λ|: an imbalance that is round-off, for which b need not move
_MOST_FUTILE_STEPS = 4  # in which no row changes piece


@dataclass(eq=False)
class Rows:
    """Some rows of X, with their state. θ is the share of the penalty t that each adds to the Hessian.

    They are in the order of their groups, and `bounds` says where each group starts and the last one ends.
    """

    index: Array
    y: Array
    C: Array
    centre: Array
    u: Array
    s: Array
    theta: Array
    bounds: Array

    def __getitem__(self, chosen: Array) -> Rows:
        columns = [column.take(chosen) for column in vars(self).values() if column is not self.bounds]
        return Rows(*[*columns, np.searchsorted(chosen, self.bounds)])


class Newton:
    """The iterate v, and the negative gradient r = X̃ᵀc − (w, the costs of z and b) for c = y∘λ.

    r is only ever corrected for the multipliers that change. So rows that are left out of a step simply keep
    theirs, and r does not carry the round-off of Xᵀc, which at large C exceeds w itself.
    """

    def __init__(self, run: Run, design: Any, v: Array, t: float) -> None:
        self.run, self.design, self.v, self.t = run, design, v, t
        self.d, self.has_intercept = design.d, run.problem.has_intercept
        self.r, self.ridge = np.zeros(len(v)), np.ones(len(v))
        self.ridge[-1] = 0
        self.n_w = self.d - (0 if run.problem.D is None else len(run.problem.c))
        self.free = slice(self.n_w, self.d) if self.n_w < self.d else None  # where z is in v
        self.first_t, self.fading, self.z_centre = t, np.inf, v[self.n_w : self.d].copy()
        self.pieces = self._pieces()
        self.error = self.moved = self.z_moved = (
            0.0  # squared: the gradient, the move from the centre, and z's part of it
        )

    def _pieces(self) -> Array:
        return with_walls(self.run.pieces, self._wall_units)

    def _wall_units(self) -> Array:
        """For each group, how many of its rows weigh as much in the Hessian as the rows that one bound holds back."""
        problem, weights = self.run.problem, np.ones(1)
        sizes = np.diff(bounds := group_bounds(problem.L, len(problem.y)))
        if len(sizes) > 1:
            samples = [np.arange(start, stop, 1 + (stop - start) // 50) for start, stop in pairwise(bounds)]
            weights = np.array([np.mean(problem.C[own] * squared_norms(self.design.X[own])) for own in samples])
        return weights @ sizes / (_ROWS_PER_WALL * len(self.v) * np.where(weights > 0, weights, np.inf))

    @cached_property
    def _row_curvatures(self) -> Array:
        """For each entry of z, the C·d² of a typical row that it is in."""
        problem = self.run.problem
        squares = problem.D * problem.D
        return np.maximum(problem.C @ squares / np.maximum((squares != 0).sum(axis=0), 1), 1e-30 * problem.C.min())

    @cached_property
    def H(self) -> Array:
        return np.zeros((len(self.v), len(self.v)))

    def estimate(self, rows: Rows) -> float:
        w, r = self.v[: self.n_w], self.r[: self.n_w]
        return self.run.estimate(rows.u, rows.s, self.v[self.free or -1], float(w @ w), float(r @ r))

    def certify(self, rows: Rows) -> Fit:
        return self.run.certify(rows.s, self.v[: self.n_w], self.v[self.free or -1])

    def refine(self, rows: Rows) -> None:
        """Make the loops' table of the loss exact at these rows. That of a piecewise quadratic loss already is."""

    def recentre(self, rows: Rows) -> None:
        """Begin a round: centre the smoothing on s, and the proximal term on z."""
        to_sigma(self.pieces, rows.bounds, rows.s, rows.centre)
        if free := self.free:
            self.r[free] += self.ridge[free] * (self.v[free] - self.z_centre)
            self.fading = min(self.fading, _PROXIMAL_WEIGHT * self.first_t**2 / self.t)
            weight = max(self.fading, _LEAST_PROXIMAL_WEIGHT * self.t)
            self.z_centre, self.ridge[free] = self.v[free].copy(), weight * self._row_curvatures

    def start(self, rows: Rows, c: Array) -> None:
        """Take r afresh for the multipliers c of these rows."""
        self.r[:-1], self.r[-1] = -self.v[:-1], c.sum() - self.run.problem.c[0] if self.has_intercept else 0.0
        if free := self.free:
            self.r[free] = -self.run.problem.c - self.ridge[free] * (self.v[free] - self.z_centre)
        self.design.add_sum(rows.index, c, self.r)

    def respond(self, rows: Rows) -> None:
        """Bring s, θ and r in line with u, the centre and t."""
        s = np.empty(len(rows.s))
        respond(self.pieces, rows.bounds, self.t, rows.centre, rows.u, rows.u, 0.0, s, rows.theta)
        self._accept(rows, s)

    @property
    def is_settled(self) -> bool:
        """Whether the gradient is small beside the move from the centre, which makes the outer method converge."""
        return self.error <= self.moved

    @property
    def is_held_back(self) -> bool:
        """Whether z has far to go, and t is so large that precision keeps its proximal term from fading."""
        return 2 * self.z_moved > self.moved and self.fading < _LEAST_PROXIMAL_WEIGHT * self.t

    def _is_unbalanced(self, rows: Rows) -> bool:
        return bool(abs(self.r[-1]) > _BALANCED * (rows.C @ np.abs(rows.s)))

    def minimise(self, rows: Rows, most: int = 500) -> int:
        """Take steps on these rows until settled; returns how many."""
        D, change, futile = np.zeros(len(rows.s)), np.empty(len(rows.s)), 0
        curved, changed = reweigh(rows.C, rows.theta, D, change)
        for steps in range(1, most + 1):  # noqa: B007
            self.run.n_iter += 1
            afresh = 2 * changed >= curved  # cheaper than correcting, and it clears earlier round-off
            if afresh:
                self.H.fill(0)
            self.design.add_outer(rows.index, D if afresh else change, self.H)
            alpha = self._step(rows, curved)
            if self.is_settled or alpha == 0 or self.run.is_over:
                break
            curved, changed = reweigh(rows.C, rows.theta, D, change)
            futile = 0 if changed else futile + 1
            if futile > (0 if alpha == 1 and curved else _MOST_FUTILE_STEPS):  # on unchanged pieces a step is exact
                break
        return steps

    def _step(self, rows: Rows, curved: int) -> float:
        """Solve for dv, with `curved` rows that have curvature, and move along dv as far as is best."""
        n, r = self.d + (self.has_intercept and curved > 0), self.r
        dv = np.zeros(len(r))
        if not curved and self._is_unbalanced(rows):
            dv[-1] = np.sign(r[-1])  # no curvature in b: move it alone, until some row gives it some
        else:
            dv[:n] = lapack.dpotrs(cholesky(lambda: self.t * self.H[:n, :n], self.ridge[:n]), r[:n], 1)[0]
        descent, dw = float(r @ dv), dv * self.ridge
        if not 0 < descent < np.inf:
            return 0.0
        du, s = self.design.margins(rows.index, rows.y, dv), np.empty(len(rows.s))
        state = (rows.C, rows.centre, rows.u, du, rows.s, s, rows.theta)
        alpha = line_search(self.pieces, rows.bounds, self.t, *state, descent, float(dv @ dw), LINE_SEARCH_SLACK)
        self.v += alpha * dv
        r -= alpha * dw
        self._accept(rows, s)
        return alpha

    def _accept(self, rows: Rows, s: Array) -> None:
        dc = np.empty(len(s))
        state = rows.y, rows.C, rows.centre, rows.s, s, rows.theta
        excess, moved, curvature = tally(self.pieces, rows.bounds, *state, dc)
        self.design.add_sum(rows.index, dc, self.r)
        rows.s = s
        self.r[-1] += excess * self.has_intercept
        self.error = self._norm_squared(self.r[: self.n_w])
        self.error += self.r[-1] ** 2 / (self.t * (abs(curvature) + rows.C[0]))
        self.moved = moved / self.t
        if free := self.free:
            self.error += float(self.r[free] ** 2 @ (1 / self.ridge[free]))
            self.z_moved = float(self.ridge[free] @ (self.v[free] - self.z_centre) ** 2)
            self.moved += self.z_moved

    def _norm_squared(self, r: Array) -> float:
        return float(r @ r)
