"""Newton's steps where w is held as coefficients of the rows: v = (a, b), with w = Σ a_i φ(x_i).

A loss with kinks, or a quadratic one, has each step's system solved by `KernelSystem`. Any other changes its curvatures
so much that solving one system well would be wasted:

1. Take a short burst of conjugate gradients, with curvatures that may be a few steps old.
2. Step to the best point that the `Subspace` of these and earlier directions offers, under a line search.
3. If that gains little, double the next burst; or, if the burst did solve its system, take Newton's own step next.

Products with K are in single precision where they can be, so u is computed afresh before their errors show.
"""

from __future__ import annotations

from math import sqrt

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.solvers.native.curved import CurvedNewton
from pinsvm_cvx.solvers.native.kernel_system import MOST_ITERATIONS, KernelSystem
from pinsvm_cvx.solvers.native.newton import Rows
from pinsvm_cvx.solvers.native.run import Run
from pinsvm_cvx.solvers.native.smoothing import FLATTEST
from pinsvm_cvx.solvers.native.subspace import Subspace
from pinsvm_cvx.solvers.result import Fit

# Of a step. One on a smoothed loss must find the rows that rest on kinks.
_ACCURACY, _SMOOTHED_ACCURACY = 0.15, 0.02
_ROUGH_ACCURACY = 5e-3  # about what a first step can reach in single precision
_FINEST_ACCURACY = 1e-8  # the square root of double precision's, since the gap is quadratic in the error
_NEGLIGIBLE = 1e-14  # a row's D·K_ii, beside the norm's 1 or the stiffest row's, below which it counts as flat
_DRIFT_REACH = 100  # u is computed afresh once the gap is within this factor of what its errors may hide
_STEP_OVERHEAD, _STEP_PER_ROW = 3e5, 250.0  # nanoseconds of a step outside its burst, which should cost about as much
_LEAST_GAIN = 0.15  # of a step's first slope, as a share of the slack, below which its burst was too short
_AIM = 0.25  # of tol, for the step that is meant to end a quadratic problem
_NOISE = 3e-6  # of a kernel value in single precision, with a margin for rows far from the centre


class _Coefficients:
    """The rows as `Newton` needs them, in their own span: row i has the coefficients of the i-th unit vector."""

    def __init__(self, run: Run) -> None:
        self.space, self.d = run.problem.space, run.problem.space.m

    def margins(self, rows: Array, y: Array, v: Array) -> Array:
        return -y * (self.space.combine(v[:-1]) + v[-1])

    def add_sum(self, rows: Array, c: Array, r: Array) -> None:
        r[:-1] += c


class KernelNewton(CurvedNewton):
    """At the optimum a = y∘λ, so the coefficients are themselves the multipliers that are certified."""

    def __init__(self, run: Run, v: Array, t: float) -> None:
        super().__init__(run, _Coefficients(run), v, t)
        self.system = KernelSystem(run.problem.space, self.has_intercept, run.room)
        self.exact_a = v[:-1].copy()  # a when u was last computed in double precision
        self.subspace = Subspace(self.system.diagonal, self.has_intercept, self.system.directions)
        self.burst = 0  # the least number of products in the next step
        self.is_careful = False  # whether the next step is to be Newton's own

    def forget(self) -> bool:
        had_directions, self.is_careful = self.subspace.size > 1, True
        self.subspace.clear()
        return had_directions

    def _norm_squared(self, r: Array) -> float:
        return self.system.norm_squared(r)

    def _direction(self, rows: Rows) -> tuple[Array, Array, Array, float]:
        has_changed = self.system.needs_more_digits(self.t * rows.C * rows.theta)
        if has_changed or self.has_drifted(rows):
            self._move_to(rows, self.run.problem.e + self.design.margins(rows.index, rows.y, self.v))
        if has_changed:
            self.subspace.clear()
        D, r, total = self._curvatures(rows) * self.t, self.r[:-1], self.r[:-1].sum() - self.r[-1]
        stiffness = D * self.system.diagonal
        D[stiffness < _NEGLIGIBLE * min(1.0, stiffness.max())] = 0
        if not D.any():
            is_unbalanced = self._is_unbalanced(rows)
            da, db = r * (not is_unbalanced), float(np.sign(self.r[-1]) * is_unbalanced)
            df = self.system.product(da)
        elif not self.is_unsmoothed:
            da, df, db, _ = self.system.solve(D, r, total, _SMOOTHED_ACCURACY)
        elif not self.run.is_curved and self.run.pieces.shape[1] == 1:
            least = _ROUGH_ACCURACY if self.system.is_rough and not self.v.any() else _FINEST_ACCURACY
            accuracy = float(np.clip(sqrt(_AIM * self.run.tol / (self.shortfall(rows) or 1.0)), least, _ACCURACY))
            da, df, db, _ = self.system.solve(D, r, total, accuracy)
        elif self.is_careful:
            da, df, db, _ = self.system.solve(D, r, total, _ACCURACY)
            self.is_careful = False
        else:
            da, df, db = self._in_the_subspace(rows, D, total)
        return np.append(df, db), np.append(da, db), -rows.y * (df + db), float(da @ df)

    def _in_the_subspace(self, rows: Rows, D: Array, total: float) -> tuple[Array, Array, float]:
        """A burst that is too long to be kept whole adds only its answer to the span."""
        system, subspace = self.system, self.subspace
        overhead = _STEP_OVERHEAD + _STEP_PER_ROW * len(D)
        burst = max(self.burst, min(round(overhead / system.iteration_cost) + 1, subspace.longest_burst))
        is_kept = burst <= subspace.longest_burst
        lagged = system.lagged(D, overhead + burst * system.iteration_cost)
        subspace.make_room(burst if is_kept else 1)
        keep = subspace.add if is_kept else None
        da, df, db, is_solved = system.solve(lagged, self.r[:-1], total, _ACCURACY, burst, keep)
        if not is_kept:
            subspace.add(da, df)
        if is_solved and lagged is D and self.polyline.is_convex:  # it is Newton's step already
            self.burst = burst // 2
            return da, df, db
        da, df, db = subspace.step(self.r, self.t * rows.C * rows.theta, D, da)
        slack = self.r[:-1] ** 2 @ (1 / np.maximum(D, D @ D / D.sum())) / 2  # flat rows count as typical ones
        gains_little = df @ self.r[:-1] + db * self.r[-1] < _LEAST_GAIN * slack
        self.burst = min(2 * burst, MOST_ITERATIONS) if gains_little and not is_solved else burst // 2
        if gains_little and is_solved:
            self.forget()
        return da, df, db

    def _own_slopes(self, rows: Rows) -> Array:
        problem = self.run.problem
        s = np.where(rows.theta == 0, rows.s, problem.slopes(rows.y * self.v[:-1]))
        return np.clip(s, *problem.L.conjugate.domain) if self.polyline.is_convex else s

    def _w_squared(self, rows: Rows) -> float:
        return max(0.0, float(self.v[:-1] @ (rows.y * (self.run.problem.e - rows.u) - self.v[-1])))

    def estimate(self, rows: Rows) -> float:
        return self.run.estimate(rows.u, self._own_slopes(rows), self.v[-1], self._w_squared(rows))

    def _unit(self, rows: Rows) -> float:
        """About what the certificate measures the slack and the gap against."""
        problem = self.run.problem
        lam, w_squared = problem.lam(rows.s), self._w_squared(rows)
        variation = problem.radius * max(sqrt(w_squared), problem.radius * sqrt(lam @ lam))
        slack = float(np.abs(lam).sum()) * min(problem.target_size or np.inf, variation or 1.0)
        objective = (w_squared + float(np.abs(lam) @ np.abs(rows.u))) / 2  # exact for a square
        return min(slack, objective or slack) + 1e-300

    def shortfall(self, rows: Rows) -> float:
        """Each row's slack is about r²/2D. Near the end, add what it costs to put a on its bounds and balance it."""
        r, D, unit = self.r[:-1], rows.theta * self.t, self._unit(rows)
        floor = FLATTEST * (np.abs(D).mean() or np.abs(rows.s).mean()) + 1e-300
        slack = float(r @ (r / (rows.C * np.maximum(D, floor)))) / 2
        if slack <= self.run.tol * unit:
            moves = self.system.approximate(rows.y * self._multipliers(self._own_slopes(rows), True) - self.v[:-1])
            slack += self.t * float(rows.C * np.abs(rows.theta) @ moves**2) / 2
        return slack / unit

    def has_drifted(self, rows: Rows) -> bool:
        """Whether the errors of single precision in u would fail the certificate, and are much of what is left."""
        if not (self.system.is_rough and self.is_unsmoothed):
            return False
        noise = _NOISE * self.run.problem.space.radii[0] ** 2 * np.linalg.norm(self.v[:-1] - self.exact_a)
        drift = noise**2 * self.t * float(rows.C @ np.abs(rows.theta)) / self._unit(rows)
        return bool(drift > self.run.tol / 4 and self.shortfall(rows) < _DRIFT_REACH * drift)

    def certify(self, rows: Rows) -> Fit:
        """The certificate's own product with K also clears u of the errors of single precision."""
        fit = self._certified(self._own_slopes(rows), None, self.v[-1])
        if not fit.certificate.ok and self.system.is_rough:
            difference = self.system.product(self.v[:-1] - rows.y * fit.solution.lam) + self.v[-1] - fit.intercept
            self._move_to(rows, fit.certificate.u - rows.y * difference)
        return fit

    def _move_to(self, rows: Rows, u: Array) -> None:
        rows.u, self.exact_a = u, self.v[:-1].copy()
        self.respond(rows)
