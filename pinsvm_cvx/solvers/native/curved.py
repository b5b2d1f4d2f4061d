"""Newton's steps for a loss that is given by its polyline, so that the curvature of every row changes at every step.

1. Find a direction from the rows' curvatures, with those that are negative replaced by a share of their size.
2. Move along it: for a convex loss to near the minimum on the line, and for any other until the objective has fallen.
3. Correct the negative gradient r for the multipliers that have changed.

With features, the Hessian comes from a sample of the rows, serves several steps, and is corrected by L-BFGS.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from math import inf, sqrt
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.solvers.native.cholesky import cholesky
from pinsvm_cvx.solvers.native.newton import Newton, Rows
from pinsvm_cvx.solvers.native.quasi_newton import Memory
from pinsvm_cvx.solvers.native.run import Run
from pinsvm_cvx.solvers.native.smoothing import LINE_SEARCH_SLACK, LOOSE_SLACK, UNSMOOTHED, line_search, respond
from pinsvm_cvx.solvers.native.tables import Polylines
from pinsvm_cvx.solvers.result import Fit

_CONCAVE_SHARE = 0.1  # a row of negative curvature counts with this share of its size, which keeps steps finite
_LONGEST_MOVE = 1.0  # of a typical u in one step on a loss that is not convex, in units of the targets
_FARTHEST = 10.0  # the same for any loss, in units of the targets and the present u
_LAST_ON_A_SAMPLE = 6.0  # a step that gains less than this many times a sample's own error leaves less than that error
_SUFFICIENT_FALL = 1e-2  # Armijo's share of the fall that the first slope promises
_STILL_STEEP = 0.7  # of the first slope. If that much is left, the loss is concave along the step: try a longer one.
_STRETCH, _MOST_SHORTENINGS = 3.0, 40  # the factor between trial lengths; so many of them reach round-off
_SLOW = 30  # a step whose slope falls less than this many times calls for a new Hessian
_STALLED, _FEW_STEPS = 4, 3  # and less than this many times, after more than those steps, for one from all rows
_CHEAP_HESSIAN = 4  # steps; one that costs less is taken at once
_ROWS_PER_COLUMN = 200  # suffice for a Hessian whose steps gain about a digit each
_LONGEST_STRIDE = 40  # between those rows. Beside a pass over all rows, fewer would save nothing.
_STEPS_PER_FEATURE = 1 / 40  # a dense Hessian costs as much as this many steps


class CurvedNewton(Newton, ABC):
    """Steps along directions that need not be exactly Newton's."""

    def __init__(self, run: Run, design: Any, v: Array, t: float) -> None:
        self.polyline = Polylines.of(run.problem)
        self.exact = self.polyline  # the polyline with the vertices of `refine`
        super().__init__(run, design, v, t)

    def _pieces(self) -> Array:
        return self.polyline.vertices

    @property
    def is_unsmoothed(self) -> bool:
        return self.t >= UNSMOOTHED

    @abstractmethod
    def _direction(self, rows: Rows) -> tuple[Array, Array, Array, float]:
        """The step in the form whose product with r is its first slope, its changes dv and du, and ‖dw‖²."""

    @abstractmethod
    def shortfall(self, rows: Rows) -> float:
        """About the certificate's worst measure, from r alone, where the loss is not smoothed."""

    @abstractmethod
    def forget(self) -> bool:
        """Drop what earlier steps have added to the next direction, and say whether there was any."""

    def _remember(self, step: Array, fall: Array) -> None:
        """Learn from a step without smoothing, and the fall of r along it."""

    def has_drifted(self, rows: Rows) -> bool:
        """Whether u must be computed afresh, as the next step then does."""
        return False

    def refine(self, rows: Rows) -> None:
        self.exact = self.polyline.through(rows.u)
        self.pieces = self.exact.vertices
        self.respond(rows)

    def _curvatures(self, rows: Rows) -> Array:
        return rows.C * (
            rows.theta if self.polyline.is_convex else np.maximum(rows.theta, -_CONCAVE_SHARE * rows.theta)
        )

    def minimise(self, rows: Rows, most: int = 100) -> int:
        for steps in range(1, most + 1):  # noqa: B007
            descent = self.step(rows)
            if self.is_unsmoothed:  # these rows are a sample, whose own error is about d·Σλ² / ΣD
                total_curvature = self.t * float(rows.C @ np.abs(rows.theta))
                if descent * total_curvature <= _LAST_ON_A_SAMPLE * len(self.v) * np.sum((rows.C * rows.s) ** 2):
                    break
            elif self.is_settled or descent <= EPS * self.moved or self.run.is_over:
                break
        return steps

    def step(self, rows: Rows) -> float:
        """Take one step. Gives about twice the fall of the objective, and 0 if it cannot fall."""
        self.run.n_iter += 1
        step, dv, du, curvature = self._direction(rows)
        # Where the loss is nearly straight, the step may be so long that coming back would cancel every digit of u.
        move = blas.dasum(du) / (_FARTHEST * (blas.dasum(rows.u) + len(du) * self.run.problem.target_size) or inf)
        if move > 1:
            step, dv, du, curvature = step / move, dv / move, du / move, curvature / move**2
        before, s = self.r.copy(), np.empty(len(rows.s))
        descent, alpha = float(step @ before), 0.0
        if 0 < descent < inf and self.polyline.is_convex:
            state = (rows.C, rows.centre, rows.u, du, rows.s, s, rows.theta)
            slack = LOOSE_SLACK if self.is_unsmoothed else LINE_SEARCH_SLACK
            alpha = line_search(self.pieces, rows.bounds, self.t, *state, descent, curvature, slack)
        elif 0 < descent < inf:
            alpha = self._downhill(rows, du, s, descent, curvature)
        if not alpha:
            return self.step(rows) if self.forget() else 0.0
        self.v += alpha * dv
        self.r -= alpha * dv * self.ridge
        self._accept(rows, s)
        if self.is_unsmoothed:
            self._remember(alpha * step, before - self.r)
        return alpha * descent

    def _downhill(self, rows: Rows, du: Array, s: Array, descent: float, curvature: float) -> float:
        """A step length at which a loss that is not convex gives a lower objective; u, s and θ move there."""

        def change(alpha: float) -> tuple[float, float]:
            """Of the objective; and its derivative there."""
            respond(self.pieces, rows.bounds, self.t, rows.centre, rows.u, du, alpha, s, rows.theta)
            beyond_tangent = rows.C @ (self.exact.at(rows.u + alpha * du)[0] - start - alpha * du * rows.s)
            slope = (rows.C * du) @ (s - rows.s) + alpha * curvature - descent
            return beyond_tangent + alpha * (alpha * curvature / 2 - descent), slope

        start = self.exact.at(rows.u)[0]
        noise = 16 * EPS * float(rows.C @ np.abs(start))
        units = np.maximum(np.abs(rows.u) / 2, self.run.problem.target_size or 1.0)  # a far row may move further
        longest = _LONGEST_MOVE / (np.abs(du / units).mean() + 1e-300)
        alpha = min(1.0, longest)
        for _ in range(_MOST_SHORTENINGS):
            rise, slope = change(alpha)
            if rise <= noise - _SUFFICIENT_FALL * alpha * descent and slope < descent:
                break
            alpha /= _STRETCH
        else:
            change(0.0)
            return 0.0
        while slope < -_STILL_STEEP * descent and _STRETCH * alpha <= longest:
            further, slope = change(_STRETCH * alpha)
            if further >= rise:
                change(alpha)
                break
            alpha, rise = _STRETCH * alpha, further
        rows.u += alpha * du
        return alpha

    def _certified(self, s: Array, w: Array | None, b: float) -> Fit:
        if not self.is_unsmoothed:
            return self.run.certify(s, w, b)
        return self.run.judge(Solution(w, np.array([b] * self.has_intercept), self._multipliers(s, w is None)))

    def _multipliers(self, s: Array, are_the_model: bool) -> Array:
        """The λ that are stored and judged: within their box, and balanced if the certificate needs that."""
        problem = self.run.problem
        if self.polyline.is_convex:
            s = np.clip(s, *problem.L.conjugate.domain)
            return problem.lam(problem.balanced(s) if are_the_model else s)
        lam = problem.lam(s)
        if self.has_intercept and (total := np.abs(lam).sum()):
            lam = lam - problem.y * np.abs(lam) * (problem.imbalance(lam)[0] / total)
        return lam


class LinearNewton(CurvedNewton):
    """In v = (w, b). Without smoothing, a Hessian is taken from a sample of the rows and serves for several steps."""

    def __init__(self, run: Run, design: Any, v: Array, t: float) -> None:
        super().__init__(run, design, v, t)
        self.memory = Memory()
        self.factor: Array | None = None
        self.sample: tuple[int, Array] | None = None  # the stride between the factor's rows, and their weights
        self.last_step: Array | None = None
        self.may_extrapolate = True  # until that has failed once
        self.age, self.descents = 0, [inf, inf]  # steps since the Hessian was taken, and the last two slopes

    def start(self, rows: Rows, c: Array) -> None:
        super().start(rows, c)
        self.sample = self.last_step = None
        self.memory.pairs.clear()
        self.descents = [inf, inf]

    def forget(self) -> bool:
        had_memory = bool(self.memory.pairs)
        self.memory.pairs.clear()
        return had_memory

    def _remember(self, step: Array, fall: Array) -> None:
        self.memory.add(step, fall)

    def _hessian_cost(self, rows: Rows) -> float:
        """In steps: of summing the Hessian over its sample, and of factorising it."""
        share, step = min(1.0, _ROWS_PER_COLUMN * len(self.v) / len(rows.s)), len(rows.s) * self.design.row_work
        return share * _STEPS_PER_FEATURE * self.design.row_work / 6 + len(self.v) ** 3 / (20 * step + 1e6)

    def _factorise(self, rows: Rows, D: Array) -> None:
        stride = int(np.clip(np.count_nonzero(D) / (_ROWS_PER_COLUMN * len(self.v)), 1, _LONGEST_STRIDE))
        has_stalled = self.descents[1] > self.descents[0] / _STALLED and self.age > _FEW_STEPS
        if not self.is_unsmoothed or (self.factor is not None and has_stalled):
            stride = 1
        index, weights = (np.ascontiguousarray(x[::stride]) for x in (rows.index, D))
        self.H.fill(0)
        self.sample = stride, weights * (D.sum() / (weights.sum() or 1.0))
        self.design.add_outer(index, self.sample[1], self.H)
        n = self.d + self.has_intercept
        self.factor, self.age = cholesky(lambda: self.t * self.H[:n, :n], self.ridge[:n]), 0
        if self.polyline.is_convex:
            self.memory.pairs.clear()

    def _direction(self, rows: Rows) -> tuple[Array, Array, Array, float]:
        D, cost = self._curvatures(rows), self._hessian_cost(rows)
        is_slow = self.descents[1] < inf and self.descents[1] > self.descents[0] / _SLOW
        if self.has_intercept and not D.any():  # no curvature in b: move it alone, until some row gives it some
            is_unbalanced = self._is_unbalanced(rows)
            dv = np.sign(self.r) * (1 - self.ridge) if is_unbalanced else self.r * self.ridge
        else:
            is_due = self.age >= 2 * cost if self.factor is None else is_slow and self.age >= cost
            is_due |= self.sample is None and cost < _CHEAP_HESSIAN
            if is_due or not self.is_unsmoothed:
                self._factorise(rows, D)
            dv = self.memory.direction(self.r, lambda r: self._solve(r, D))
        self.age, self.descents = self.age + 1, [self.descents[1], float(dv @ self.r)]
        return dv, dv, self.design.margins(rows.index, rows.y, dv), float(dv @ (self.ridge * dv))

    def _solve(self, r: Array, D: Array) -> Array:
        if self.factor is not None:
            dv = np.zeros(len(r))
            dv[: len(self.factor)] = lapack.dpotrs(self.factor, r[: len(self.factor)], 1)[0]
            return dv
        # Until a Hessian is worth its cost, the features are taken as uncorrelated and alike.
        total = self.t * D.sum() or 1.0
        diagonal = np.append(np.full(self.d, 1 + total * self.run.problem.space.radii[0] ** 2 / self.d), total)
        if self.memory.pairs:
            _, fall, curvature = self.memory.pairs[-1]
            diagonal *= fall @ (fall / diagonal) / curvature
        return r / diagonal

    def shortfall(self, rows: Rows) -> float:
        """The lesser of those of the multipliers as they are, and after the last step that `certify` can give them."""
        problem, w, r = self.run.problem, self.v[:-1], self.r
        lam = problem.lam(rows.s)
        residual = sqrt(r[:-1] @ r[:-1]) + abs(r[-1]) * problem.space.radii[0] / sqrt(self.d)
        size, total = max(sqrt(w @ w), problem.radius * sqrt(lam @ lam), 1e-300), blas.dasum(lam) + 1e-300
        unit = total * min(problem.target_size or inf, problem.radius * size or 1.0)
        plain, self.last_step = max(residual / size, abs(r[-1]) / total, residual**2 / (w @ w + unit)), None
        if self.sample and self.polyline.is_convex and self.may_extrapolate:
            dv = self._solve(r, rows.C)
            if (slack := (self.sample[0] + 1) * float(dv @ r) / unit) < plain:
                self.last_step = dv
                return slack
        return plain

    def certify(self, rows: Rows) -> Fit:
        """A last step moves only the multipliers of the Hessian's own rows, and along their tangents.

        That makes w(λ) = w exactly, at a cost in the gap that is of second order, and saves passes over the data.
        """
        if not self.is_unsmoothed:
            return super().certify(rows)
        s, v = rows.s, self.v.copy()
        if self.sample and self.last_step is not None:
            (stride, weights), s, self.may_extrapolate = self.sample, s.copy(), False
            index, y = (np.ascontiguousarray(x[::stride]) for x in (rows.index, rows.y))
            s[::stride] += self.t * weights * self.design.margins(index, y, self.last_step) / rows.C[::stride]
            v += self.last_step
        return self._certified(s, v[:-1], v[-1])
