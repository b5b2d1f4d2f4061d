"""What a solver is asked, and what it returns."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from pinsvm_cvx.certificates import conic, local, short
from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.duality.conic import ConicProblem
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.difference import is_conic
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.runtime.arguments import number
from pinsvm_cvx.solvers.restriction import SparseWeights

Problem = Form | ConicProblem

MOST_FEATURES = 3000  # in a dense Newton system, whose factorisation then takes a fifth of a second
_FEW_SCALARS = 200  # whose dense system costs little beside the rest of a step
_FILL = 20  # where that system has more than this many times the entries of D, a sparse solver does better


@dataclass(frozen=True)
class Options:
    """The estimators' arguments of the same names.

    `keeps_factors` says that a fit like this one follows, which may want its factorisations.
    """

    solver: str = "auto"
    form: str = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    solver_options: dict[str, Any] = field(default_factory=dict)
    cache_size: float = 1024
    verbose: bool = False
    keeps_factors: bool = False

    def __post_init__(self) -> None:
        number("tol", self.tol, above=0, most=0.1)
        number("cache_size", self.cache_size, above=0)
        if not isinstance(self.solver, str):
            raise ValueError(f"solver must be a name such as 'auto', 'native' or 'clarabel', not {self.solver!r}.")
        if self.form not in ("auto", "primal", "dual"):
            raise ValueError(f"form must be 'auto', 'primal' or 'dual', not {self.form!r}.")
        if self.max_iter is not None and not (isinstance(self.max_iter, Integral) and self.max_iter > 0):
            raise ValueError(f"max_iter must be a positive integer or None, not {self.max_iter!r}.")
        if not isinstance(self.solver_options, dict):
            raise ValueError(f"solver_options must be a dict or None, not {self.solver_options!r}.")
        if self.solver_options and self.may_be_native:
            raise ValueError("solver_options go to a cvxpy solver: name the one that they are for with solver=.")

    @property
    def may_be_native(self) -> bool:
        return self.solver.lower() in ("auto", "native")

    def say(self, progress: str) -> None:
        if self.verbose:
            print(progress, file=sys.stderr, flush=True)


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution, the verdict on it, and how it was found. `factors` is what its method would not compute again."""

    solution: Solution
    certificate: Certificate
    solver: str = ""
    form: str = ""
    n_iter: int = 0
    factors: Any = None

    @classmethod
    def of(
        cls, problem: Problem, solution: Solution, tol: float, guess: float | None = None, values: Array | None = None
    ) -> Fit:
        """Complete a solution and certify it. A guess at the intercept, or Φw from a certificate, only saves time."""
        if isinstance(problem, Form):
            solution, g = short.completed(problem, solution, guess) if values is None else (solution, values)
            return cls(solution, (local if problem.subtracted else short).certify(problem, solution, tol, g))
        if not problem.subtracted:
            return cls(solution, conic.certify(problem, solution, tol))
        step = problem if solution.anchor is None else problem.at(solution.anchor)
        return cls(solution, local.of_cones(step, conic.certify(step, solution, tol)))

    @property
    def intercept(self) -> float:
        """z, where that is one number or none."""
        return float(np.sum(self.solution.z))  # type: ignore[arg-type]


def better(best: Fit | None, other: Fit) -> Fit:
    """A certified fit before one that is not; then the one with the tighter gap, or else the smaller worst measure."""

    def rank(fit: Fit) -> tuple[bool, float]:
        return not fit.certificate.ok, fit.certificate.gap if fit.certificate.ok else fit.certificate.worst

    return other if best is None or rank(other) < rank(best) else best


def is_final(certificate: Certificate) -> bool:
    """Where terms cancel, a certified gap may still exceed `tol` of the objective, and is worth another attempt."""
    value = abs(certificate.primal)
    return certificate.ok and not certificate.tol * value < certificate.gap < 1e-3 * value


def why_not_native(problem: Problem) -> str:
    """What the native solver needs and this problem lacks; nothing if it takes the problem."""
    if not isinstance(problem, Form):
        return "needs a sum of elementwise losses, and this model has cones or terms that couple its rows"
    k = len(problem.c)
    if k <= _FEW_SCALARS or not all(is_conic(L) for _, L in problem.L.groups):  # no other solver takes such a loss
        return ""
    if (weights := SparseWeights.of(problem)) and k - len(weights.columns) <= _FEW_SCALARS:
        return ""
    is_dense = k**2 <= _FILL * problem.D.size
    if is_dense and isinstance(problem.space, LinearSpace) and problem.space.d + k <= MOST_FEATURES:
        return ""
    return f"needs few variables outside a squared norm, and this model has {k:,}"
