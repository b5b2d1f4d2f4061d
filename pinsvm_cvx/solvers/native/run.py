"""What the methods of the native solver share during one fit: counting, estimating and certifying."""

from math import inf

import numpy as np

from pinsvm_cvx.certificates.short import fenchel_young, units
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.runtime.machine import check_stop
from pinsvm_cvx.solvers.result import Fit, Options, better

MOST_ITERATIONS = 5000


class Run:
    """One fit. `best` is the best model certified so far."""

    def __init__(self, problem: Form, options: Options) -> None:
        L = problem.L.single
        assert L is not None
        self.problem, self.options, self.tol = problem, options, options.tol
        # What the compiled loops know of a piecewise quadratic loss: on the piece [low, high] of L*, u = u₀ + βs.
        self.pieces = np.array([(p.low, p.high, p.b, 2 * p.a) for p in L.conjugate().pieces()])
        # Any other loss is known by its polyline.
        self.is_curved = not L.pieces() or bool(problem.subtracted)
        self.n_iter = 0
        self.unit = inf  # what the last estimate measured the gap against
        self.best: Fit | None = None

    @property
    def is_over(self) -> bool:
        check_stop()
        certified = self.best is not None and self.best.certificate.ok
        return certified or self.n_iter >= (self.options.max_iter or MOST_ITERATIONS)

    def estimate(self, u: Array, s: Array, b: float, w_squared: float, r_squared: float = 0.0) -> float:
        """What the certificate's worst measure would be, from the solver's own running values."""
        problem, overshoot = self.problem, 0.0
        if not problem.L.is_finite:
            given, u = u, np.clip(u, *problem.L.domain)
            if len(rows := (given != u).nonzero()[0]):
                limits = np.abs((problem.e - u)[rows])
                overshoot = float(np.max(np.abs(given - u)[rows] / np.where(limits, limits, problem.target_size or 1)))
        slack, losses = fenchel_young(problem, u, s)
        z = np.array([b] * problem.has_intercept)
        unit = units(problem, problem.lam(s), z, losses, max(w_squared, 0.0), self.tol)
        self.unit = min(unit.objective, unit.slack)
        gap = slack + 0.5 * r_squared
        return max(gap / unit.objective, slack / unit.slack, overshoot, max(r_squared, 0.0) ** 0.5 / unit.w)

    def certify(self, s: Array, w: Array | None = None, b: float | None = None) -> Fit:
        """Certify s with w(λ) or, in the linear case, a w of its own. b is a guess at the best intercept."""
        lam = self.problem.lam(self.problem.balanced(s))
        return self.judge(Solution(None if w is None else w.copy(), None, lam), b)

    def judge(self, solution: Solution, b: float | None = None) -> Fit:
        fit = Fit.of(self.problem, solution, self.tol, b)
        self.best = better(self.best, fit)
        self.options.say(f"certificate after {self.n_iter} iterations: worst measure {fit.certificate.worst:.1e}")
        return fit

    def note(self, method: str, estimate: float, rows: int) -> None:
        self.options.say(f"{self.n_iter:5d}  {method:<18} {rows:8d} rows  gap about {estimate:.1e}")
