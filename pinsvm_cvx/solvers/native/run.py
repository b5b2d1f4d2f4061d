"""What the methods of the native solver share during one fit: counting, estimating and certifying."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from pinsvm_cvx.certificates.short import fenchel_young, imbalance_of, units
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.runtime.machine import check_stop, memory_available
from pinsvm_cvx.solvers.native.tables import pieces_of
from pinsvm_cvx.solvers.restriction import SparseWeights
from pinsvm_cvx.solvers.result import Fit, Options, better, is_final

MOST_ITERATIONS = 5000
AIM = 0.7  # the share of tol that an estimate must reach, so that the certificate seldom refuses
_ALWAYS_FITS = 5000  # rows; for so few, asking how much memory is free would take longer than it is worth
# The declared constraints are checked too, in their own units. A power of a bound counts an overshoot several times
# over, and a bound of zero may have been written with any factor.
_BOUND_MARGIN, _ZERO_MARGIN = 10, 1e4
_MOST_CANCELLATION = 1e-2  # a value below this share of its terms is not pursued any further
# Constraints that cannot be met drive their multipliers up without end. A fit gives up when the round-off that those
# leave in f is this share of the targets.
_MOST_NOISE = 1e-4


class Run:
    """One fit. `best` is the best model certified so far."""

    def __init__(self, problem: Form, options: Options) -> None:
        self.problem, self.options, self.tol = problem, options, options.tol
        self.pieces = pieces_of(problem.L)
        self.is_curved = not self.pieces.size or bool(problem.subtracted)  # the losses are then known as polylines
        self.n_iter, self.has_diverged, self._is_final = 0, False, False
        self.unit = inf  # what the last estimate measured the gap against
        self.best: Fit | None = None
        self.factors: Any = None

    @property
    def is_over(self) -> bool:
        check_stop()
        return self._is_final or self.has_diverged or self.n_iter >= (self.options.max_iter or MOST_ITERATIONS)

    @property
    def needs_another_method(self) -> bool:
        return not (self.is_over or (self.best and self.best.certificate.ok))

    @cached_property
    def room(self) -> float:
        """The bytes that a method may take."""
        room = self.options.cache_size * 2**20
        return min(room, memory_available() / 2) if len(self.problem.y) > _ALWAYS_FITS else room

    @property
    def remaining(self) -> Options:
        """For a fit that is a part of this one."""
        return replace(self.options, max_iter=max(1, (self.options.max_iter or MOST_ITERATIONS) - self.n_iter))

    def estimate(self, u: Array, s: Array, z: Any, w_squared: float, r_squared: float = 0.0) -> float:
        """What the certificate's worst measure would be, from the solver's own running values.

        z is an array if the form has a D, and else the intercept.
        """
        problem, overshoot, breach = self.problem, 0.0, 0.0
        if not problem.L.is_finite:
            given, u = u, np.clip(u, *problem.L.domain)
            if len(rows := (given != u).nonzero()[0]):
                limits = np.abs((problem.e - u)[rows])
                size = problem.target_size or np.abs(given).max()
                if problem.D is not None or not problem.L.single:
                    limits, size, breach = limits / _BOUND_MARGIN, size / _ZERO_MARGIN, self._breach(u, given - u)
                overshoot = float(np.max(np.abs(given - u)[rows] / np.where(limits, limits, size)))
        slack, losses = fenchel_young(problem, u, s)
        z, lam = np.array([z] * problem.has_intercept) if problem.D is None else z, problem.lam(s)
        unit = units(problem, lam, z, losses, max(w_squared, 0.0), self.tol)
        self.unit = min(unit.objective, unit.slack)
        gap = slack + 0.5 * r_squared + breach
        if problem.D is not None:
            gap += float(np.abs(z) @ np.abs(problem.imbalance(lam)))
            overshoot = max(overshoot, imbalance_of(problem, lam, unit.lam))
        if overshoot > self.tol and not (isinstance(problem.space, LinearSpace) or problem.is_feasible_at_zero):
            noise = EPS * problem.space.term_size(lam)
            self.has_diverged = noise > _MOST_NOISE * (problem.target_size or inf)
        objective = unit.objective
        if problem.D is not None or problem.has_linear_term:  # terms may cancel: aim at tol of the value itself
            value = 0.5 * w_squared + losses.sum() + problem.c @ z + problem.constant
            objective = min(objective, max(abs(value), _MOST_CANCELLATION * objective))
        if not objective:  # λ = 0, where the equalities do not allow it
            return 1.0
        return max(gap / objective, slack / unit.slack, overshoot, max(r_squared, 0.0) ** 0.5 / unit.w)

    def _breach(self, u: Array, beyond: Array) -> float:
        """What the declared objective gains where rows lie `beyond` the ends u of their domain."""
        slopes = np.where(beyond > 0, *self.problem.L.subgradient(u))
        return abs(float(self.problem.lam(np.where(np.isfinite(slopes), slopes, 0.0)) @ beyond))

    def certify(self, s: Array, w: Array | None = None, z: Any = None) -> Fit:
        """Certify s with w(λ) or, in the linear case, a w of its own. An intercept z is only a guess at the best."""
        lam, w = self.problem.lam(self.problem.balanced(s)), None if w is None else w.copy()
        if self.problem.D is None:
            return self.judge(Solution(w, None, lam), z)
        return self.judge(Solution(w, np.zeros(len(self.problem.c)) if z is None else z.copy(), lam))

    def judge(self, solution: Solution, b: float | None = None) -> Fit:
        fit = self._with_zeros(solution) or Fit.of(self.problem, solution, self.tol, b)
        was_ok, self.best = self.best is not None and self.best.certificate.ok, better(self.best, fit)
        may_cancel = self.problem.D is not None and self.best.certificate.ok  # then it gets one more attempt
        self._is_final = was_ok or (is_final(self.best.certificate) if may_cancel else self.best.certificate.ok)
        self.options.say(f"certificate after {self.n_iter} iterations: worst measure {fit.certificate.worst:.1e}")
        return fit

    @cached_property
    def _sparse_weights(self) -> SparseWeights | None:
        is_one_loss = self.problem.L.single and self.problem.D is None  # no penalty on weights, so spare the search
        return None if is_one_loss else SparseWeights.of(self.problem, more_than=0)

    def _with_zeros(self, solution: Solution) -> Fit | None:
        """A 1-norm is there to give exact zeros, which the steps only approach. None unless that is certified."""
        weights = None if solution.w is None else self._sparse_weights
        zeroed = weights and weights.with_zeros(self.problem, solution)
        fit = zeroed and Fit.of(self.problem, zeroed, self.tol)
        return fit if fit and fit.certificate.ok else None

    def result(self, form: str) -> Fit:
        assert self.best is not None
        factors = self.factors if self.options.keeps_factors else None
        return replace(self.best, solver="native", form=form, n_iter=self.n_iter, factors=factors)

    def note(self, method: str, estimate: float, rows: int) -> None:
        self.options.say(f"{self.n_iter:5d}  {method:<18} {rows:8d} rows  gap about {estimate:.1e}")
