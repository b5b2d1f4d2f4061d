"""Semismooth Newton steps on the smoothed primal, in v = (w, b)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.solvers.native.cholesky import cholesky
from pinsvm_cvx.solvers.native.run import Run
from pinsvm_cvx.solvers.native.smoothing import line_search, respond, reweigh, tally, to_sigma, with_walls
from pinsvm_cvx.solvers.result import Fit


@dataclass(eq=False)
class Rows:
    """Some rows of X, with their state. θ is the share of the penalty t that each adds to the Hessian."""

    index: Array
    y: Array
    C: Array
    centre: Array
    u: Array
    s: Array
    theta: Array

    def __getitem__(self, chosen: Array) -> Rows:
        return Rows(*(column.take(chosen) for column in vars(self).values()))


class Newton:
    """The iterate v, and the negative gradient r = (Xᵀc − w, Σc − the cost of b) for c = y∘λ.

    r is only ever corrected for the multipliers that change. So rows that are left out of a step simply keep
    theirs, and r does not carry the round-off of Xᵀc, which at large C exceeds w itself.
    """

    def __init__(self, run: Run, design: Any, v: Array, t: float) -> None:
        self.run, self.design, self.v, self.t = run, design, v, t
        self.d, self.balanced = design.d, run.problem.has_intercept
        self.r, self.ridge = np.zeros(len(v)), np.ones(len(v))
        self.ridge[-1] = 0
        self.pieces = self._pieces()
        self.error = self.moved = 0.0

    def _pieces(self) -> Array:
        return with_walls(self.run.pieces, max(1.0, len(self.run.problem.y) / (20 * len(self.v))))

    @cached_property
    def H(self) -> Array:
        return np.zeros((len(self.v), len(self.v)))

    def estimate(self, rows: Rows) -> float:
        w, r = self.v[:-1], self.r[:-1]
        return self.run.estimate(rows.u, rows.s, self.v[-1], float(w @ w), float(r @ r))

    def certify(self, rows: Rows) -> Fit:
        return self.run.certify(rows.s, self.v[:-1], self.v[-1])

    def refine(self, rows: Rows) -> None:
        """Make the loops' table of the loss exact at these rows. That of a piecewise quadratic loss already is."""

    def recentre(self, rows: Rows) -> None:
        to_sigma(self.pieces, rows.s, rows.centre)

    def start(self, rows: Rows, c: Array) -> None:
        """Take r afresh for the multipliers c of these rows."""
        self.r[:-1], self.r[-1] = -self.v[:-1], c.sum() - self.run.problem.c[0] if self.balanced else 0.0
        self.design.add_sum(rows.index, c, self.r)

    def respond(self, rows: Rows) -> None:
        """Bring s, θ and r in line with u, the centre and t."""
        s = np.empty(len(rows.s))
        respond(self.pieces, self.t, rows.centre, rows.u, rows.u, 0.0, s, rows.theta)
        self._accept(rows, s)

    @property
    def is_settled(self) -> bool:
        """Whether the gradient is small beside the move from the centre, which makes the outer method converge."""
        return self.error <= self.moved

    def minimise(self, rows: Rows, most: int = 500) -> int:
        """Take steps on these rows until settled; returns how many."""
        D, change, futile = np.zeros(len(rows.s)), np.empty(len(rows.s)), 0
        free, changed = reweigh(rows.C, rows.theta, D, change)
        for steps in range(1, most + 1):  # noqa: B007
            self.run.n_iter += 1
            afresh = 2 * changed >= free  # cheaper than correcting, and it clears earlier round-off
            if afresh:
                self.H.fill(0)
            self.design.add_outer(rows.index, D if afresh else change, self.H)
            alpha = self._step(rows, free)
            if self.is_settled or alpha == 0 or self.run.is_over:
                break
            free, changed = reweigh(rows.C, rows.theta, D, change)
            futile = 0 if changed else futile + 1
            if futile > (0 if alpha == 1 and free else 4):  # on unchanged pieces a step is exact but for round-off
                break
        return steps

    def _step(self, rows: Rows, free: int) -> float:
        """Solve (I + t·X̃ᵀDX̃) dv = r, and move along dv as far as is best."""
        n, r = self.d + (self.balanced and free > 0), self.r
        dv = np.zeros(len(r))
        if not free and abs(r[-1]) > 1e-12 * (rows.C @ np.abs(rows.s)):
            dv[-1] = np.sign(r[-1])  # no curvature in b: move it alone, until some row gives it some
        else:
            dv[:n] = lapack.dpotrs(cholesky(lambda: self.t * self.H[:n, :n], self.ridge[:n]), r[:n], 1)[0]
        descent, dw = float(r @ dv), dv * self.ridge
        if not 0 < descent < np.inf:
            return 0.0
        du, s = self.design.margins(rows.index, rows.y, dv), np.empty(len(rows.s))
        state = (rows.C, rows.centre, rows.u, du, rows.s, s, rows.theta)
        alpha = line_search(self.pieces, self.t, *state, descent, float(dw @ dw), 0.05)
        self.v += alpha * dv
        r -= alpha * dw
        self._accept(rows, s)
        return alpha

    def _accept(self, rows: Rows, s: Array) -> None:
        dc = np.empty(len(s))
        excess, moved, curvature = tally(self.pieces, rows.y, rows.C, rows.centre, rows.s, s, rows.theta, dc)
        self.design.add_sum(rows.index, dc, self.r)
        rows.s = s
        self.r[-1] += excess * self.balanced
        self.error = self._norm_squared(self.r[:-1]) + self.r[-1] ** 2 / (self.t * (abs(curvature) + rows.C[0]))
        self.moved = moved / self.t

    def _norm_squared(self, r: Array) -> float:
        return float(r @ r)
