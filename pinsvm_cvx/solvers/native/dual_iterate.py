"""The iterate that the rounds of `working_sets` improve, and which of its rows violate the optimality conditions."""

from math import inf, sqrt
from typing import Any

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.solvers.native import scalars, smo
from pinsvm_cvx.solvers.native.run import Run
from pinsvm_cvx.solvers.native.tables import group_numbers

_AVERAGING = 0.25  # the weight of the latest f in its running average
_KERNEL_NOISE = 1.5e-7  # the typical error of a kernel value in single precision


class DualIterate:
    """s, with g = Kc − y∘e for c = y∘λ.

    Attributes
    ----------
    b
        What the free scalars z add to f: the intercept itself, or else Dz, with an entry for each row.
    up, down, level
        The thresholds of `smo`, less Dz, so that at the optimum up ≤ level ≤ down. `width` is how far that fails.
    free, misplaced
        The rows whose s lies inside a piece of L*, and how many of the others want to move.
    exact_s
        s when g was last exact, if single precision has updated g since.
    """

    def __init__(self, run: Run, s: Array, z: Array | None) -> None:
        problem = run.problem
        self.run, self.problem, self.yC, self.ye = run, problem, problem.y * problem.C, problem.y * problem.e
        self.s, self.group = s.copy(), group_numbers(problem.L, len(s))
        self.b: Any = 0.0
        self.up, self.down = np.empty(len(s)), np.empty(len(s))
        self.exact_s: Array | None = None
        self._averaged_f: Array | None = None
        self.make_g_exact()
        if problem.D is not None:
            self.z, self.penalties = np.zeros(len(problem.c)), scalars.penalties(problem, scalars.SMO_PENALTY)
            self.move_scalars(self.z if z is None else z)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @property
    def scalars(self) -> Any:
        return self.b if self.problem.D is None else self.z

    def make_g_exact(self) -> None:
        space = self.problem.space
        self.g, self.exact_s = space.values(space.weights(self.problem.y * self.problem.lam(self.s))) - self.ye, None

    def move_scalars(self, dz: Array) -> None:
        self.z = self.z + dz
        self.b = self.problem.D @ self.z

    def survey(self) -> None:
        """Bring the thresholds, the intercept and the counts up to date."""
        problem, up, down = self.problem, self.up, self.down
        g = self.g if problem.D is None else self.g + self.b
        smo.thresholds(self.run.pieces, self.group, problem.y, g, self.s, up, down)
        is_free = (up == down) & (self.s != 0)  # a row that has never moved is not worth a place yet
        self.free, top, bottom = is_free.nonzero()[0], float(up.max()), float(down.min())
        if not problem.has_intercept:
            top, bottom = max(top, 0.0), min(bottom, 0.0)
        elif len(self.free):
            self.b = float(up[self.free].sum()) / len(self.free)
        elif ends := [end for end in (top, bottom) if abs(end) < smo.NEVER / 2]:
            self.b = sum(ends) / len(ends)
        self.width, self.level = top - bottom, self.b if problem.D is None else 0.0
        if problem.D is not None:
            self.imbalance = problem.imbalance(problem.lam(self.s))
            self.pull = problem.D @ (self.penalties * self.imbalance)  # what the penalty adds to f
            self.width = max(self.width, float(np.abs(self.pull).max()))
        self.misplaced = int(np.count_nonzero(((up > self.level) | (down < self.level)) & ~is_free))

    def estimate(self) -> float:
        """About the certificate's worst measure."""
        y = self.problem.y
        w_squared = float((y * self.problem.lam(self.s)) @ (self.g + self.ye))
        return self.run.estimate(-y * (self.g + self.b), self.s, self.scalars, w_squared)

    def drift(self) -> float:
        """The relative gap that single precision's errors in g can hide."""
        if self.exact_s is None:
            return 0.0
        dc = self.yC * (self.s - self.exact_s)
        error = _KERNEL_NOISE * self.problem.space.radii[0] ** 2 * sqrt(dc @ dc)
        return error * float(self.problem.C[self.free].sum()) / self.run.unit

    def certify(self) -> float:
        """Gives the worst measure. The certificate's own product with K also makes g exact."""
        fit = self.run.certify(self.s, z=self.scalars)
        self.s, self.exact_s = fit.certificate.s.copy(), None
        self.b = fit.intercept if self.problem.D is None else self.b
        self.g = -self.problem.y * fit.certificate.u - self.b
        return fit.certificate.worst

    def violation(self, rows: Array | slice) -> Array:
        return np.maximum(np.maximum(self.up[rows] - self.level, self.level - self.down[rows]), 0)

    def working_set(self, free: Array, q: int, is_far: bool) -> Array:
        """These free rows, the q others that most want to rise, and the q that most want to fall.

        Far from the optimum the worst rows all pull one way and the rounds zigzag. So they are judged by an
        averaged f, and drawn at random in proportion to their violation.
        """
        m, f, before = len(self.s), self.g + self.b, self._averaged_f
        self._averaged_f = f if before is None or not is_far else before + _AVERAGING * (f - before)
        level, is_chosen = self._averaged_f - (self.g if self.problem.D is None else f), np.zeros(m, bool)
        others = max(m - q, 0)
        for violation in (self.up - level, level - self.down):
            if is_far:
                violation *= self.rng.random(m)
            violation[free] = -inf
            is_chosen[violation.argpartition(others)[others:]] = True
        is_chosen[free] = True
        return is_chosen.nonzero()[0]
