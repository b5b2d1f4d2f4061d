"""What the methods of the native solver share during one fit: counting, estimating and certifying."""

from math import inf

import numpy as np

from pinsvm_cvx.certificates.certificate import certify, fenchel_young, units
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.modeling.problem import Problem
from pinsvm_cvx.runtime.machine import check_stop
from pinsvm_cvx.solvers.result import Fit, Options, better

MOST_ITERATIONS = 5000


class Run:
    """One fit. `best` is the best model certified so far, and `last` the latest."""

    def __init__(self, problem: Problem, options: Options) -> None:
        assert isinstance(problem.L, PLQ)
        self.problem, self.options, self.tol = problem, options, options.tol
        # All that the compiled loops know of the loss: on the piece [low, high] of L*, u = u₀ + βs.
        self.pieces = np.array([(p.low, p.high, p.b, 2 * p.a) for p in problem.L.conjugate().pieces()])
        self.n_iter = 0
        self.unit = inf  # what the last estimate measured the gap against
        self.best: Fit | None = None

    @property
    def is_over(self) -> bool:
        check_stop()
        certified = self.best is not None and self.best.certificate.ok
        return certified or self.n_iter >= (self.options.max_iter or MOST_ITERATIONS)

    def estimate(self, u: Array, s: Array, w_squared: float, r_squared: float = 0.0) -> float:
        """What the certificate's worst measure would be, from the solver's own running values."""
        problem, overshoot = self.problem, 0.0
        if problem.L.domain != (-inf, inf):
            given, u = u, np.clip(u, *problem.L.domain)
            overshoot = float(np.max(np.abs(given - u) / np.maximum(np.abs(1 - u), min(1.0, problem.model.R))))
        slack, losses = fenchel_young(problem, u, s)
        objective_unit, slack_unit, w_unit = units(problem, problem.lam(s), losses, max(w_squared, 0.0), self.tol)
        self.unit = min(objective_unit, slack_unit)
        gap = slack + 0.5 * r_squared
        return max(gap / objective_unit, slack / slack_unit, overshoot, max(r_squared, 0.0) ** 0.5 / w_unit)

    def certify(self, s: Array, w: Array | None = None, b: float | None = None) -> Fit:
        """Certify s with w(λ) or, in the linear case, a w of its own."""
        problem = self.problem
        lam = problem.lam(problem.balanced(s))
        w = problem.space.weights(problem.y * lam) if w is None else w.copy()
        fit = Fit(w, certify(problem, w, lam, self.tol, guess=b))
        self.best = better(self.best, fit)
        self.options.say(f"certificate after {self.n_iter} iterations: worst measure {fit.certificate.worst:.1e}")
        return fit

    def note(self, method: str, estimate: float, rows: int) -> None:
        self.options.say(f"{self.n_iter:5d}  {method:<18} {rows:8d} rows  gap about {estimate:.1e}")
