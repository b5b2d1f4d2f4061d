"""One primal problem and its supposed dual, solved and compared."""

import warnings
from dataclasses import dataclass, field
from itertools import combinations
from math import inf, isclose, isfinite, isnan, nan
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.checks.jacobians import flat, kind
from pinsvm_cvx.checks.tape import value_of
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.cvxpy_internals import AffAtom

AGREE, NO_OPTIMUM, NOT_SOLVED, OFFSET = "ok", "no optimum", "not solved", "constant offset"
SOLVER_ERROR = 1e-8  # A solver reports an optimal value of zero as anything up to about this.
_MOST_PAIRED = 40  # multipliers whose differences are tried too, as λ = α − β needs
_OPTIONS = {cp.CLARABEL: {"tol_gap_abs": 1e-10}}
_STRICT_OPTIONS = {cp.CLARABEL: {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}}


@dataclass(frozen=True, repr=False, eq=False)
class Case:
    """The optimal values on one instance, and what they show.

    Attributes
    ----------
    verdict
        "ok", "unbounded", "infeasible", "weak duality broken", "gap", "no optimum" or "not solved".
    primal, dual
        The optimal values; infinite where a problem is infeasible or unbounded, NaN where the solver failed.
    X, y, parameters
        What the builders were called with.
    """

    verdict: str
    primal: float
    dual: float
    problems: tuple[cp.Problem, cp.Problem]
    X: Any = None
    y: Any = None
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.verdict not in (AGREE, NO_OPTIMUM)

    @property
    def offset(self) -> float:
        return self.dual - self.primal

    @property
    def setting(self) -> str:
        rows = [] if self.y is None else [f"m = {len(self.y)}"]
        return ", ".join(rows + [f"{name} = {value}" for name, value in self.parameters.items()])

    def __repr__(self) -> str:
        return f"Case({self.verdict}: primal {self.primal:.8g}, dual {self.dual:.8g}; {self.setting})"

    def explanation(self) -> str:
        return {
            AGREE: "The optimal values agree.",
            NO_OPTIMUM: "Neither problem has a finite optimum, which shows nothing about the derivation.",
            NOT_SOLVED: "The solver did not reach the accuracy needed. Rescale the data, or pass another solver.",
            "unbounded": "The dual is unbounded although the primal is feasible, so weak duality is broken. "
            "Look for a missing constraint or a wrong sign.",
            "infeasible": "The dual is infeasible although the primal is bounded. Look for a wrong sign or a "
            "constraint too many.",
            "weak duality broken": f"Weak duality is broken: the dual passes the primal by {abs(self.offset):.6g}. "
            "Look for a missing term, a wrong sign or a constraint that is too loose.",
            "gap": f"There is a gap: the dual falls short of the primal by {abs(self.offset):.6g}. "
            "Look for a term too many or a constraint that is too tight.",
        }[self.verdict]


def compare(primal: cp.Problem, dual: cp.Problem, tol: float, solver: str, **instance: Any) -> Case:
    """Solve both. A dual written in the primal's sense, as in min ½λᵀQλ − Σλ, counts with its sign changed."""
    verdict, p, d = _judge(primal, dual, tol, solver, _OPTIONS.get(solver, {}))
    if verdict not in (AGREE, NO_OPTIMUM) and solver in _STRICT_OPTIONS:  # the fault may be the solver's
        strict = _judge(primal, dual, tol, solver, _STRICT_OPTIONS[solver])
        verdict, p, d = strict if strict[0] in (verdict, AGREE, NO_OPTIMUM) else (NOT_SOLVED, *strict[1:])
    return Case(verdict, p, d, (primal, dual), **instance)


def _judge(
    primal: cp.Problem, dual: cp.Problem, tol: float, solver: str, options: dict[str, float]
) -> tuple[str, float, float]:
    p, p_exact = _solve(primal, "primal", solver, options)
    d, d_exact = _solve(dual, "dual", solver, options)
    d = -d if is_negated(primal, dual) else d
    sense = 1 if isinstance(primal.objective, cp.Minimize) else -1
    if isclose(p, d, rel_tol=tol, abs_tol=SOLVER_ERROR) or _is_solver_error(p - d, primal, dual):
        verdict = AGREE if isfinite(p) else NO_OPTIMUM
    elif isnan(p) or isnan(d) or (not (p_exact and d_exact) and _may_be_equal(p, d)):
        verdict = NOT_SOLVED
    elif sense * d == inf:
        verdict = "unbounded"
    elif sense * d == -inf:
        verdict = "infeasible" if isfinite(p) else NO_OPTIMUM
    else:
        verdict = "weak duality broken" if sense * d > sense * p else "gap"
    return verdict, p, d


def _is_solver_error(difference: float, *problems: cp.Problem) -> bool:
    """A solver's error grows with the objective's terms, which can be far larger than their sum."""
    if not isfinite(difference):
        return False
    objectives = [problem.objective.expr for problem in problems]
    return abs(difference) <= SOLVER_ERROR * max(_size_of_terms(e) + np.abs(_constant(e)).sum() for e in objectives)


def _size_of_terms(expression: cp.Expression) -> float:
    if kind(expression) in ("addexpression", "negexpression"):
        return sum(map(_size_of_terms, expression.args))
    size = float(np.abs(flat(value_of(expression))).sum())
    return size if isfinite(size) else 0.0  # a solver's point may lie just outside an atom's domain


def _may_be_equal(p: float, d: float) -> bool:
    """Whether two values could be the same, given that a solver stopped short of its accuracy on one of them."""
    return isclose(p, d, rel_tol=1e-3, abs_tol=1e-5)


def is_negated(primal: cp.Problem, dual: cp.Problem) -> bool:
    return type(primal.objective) is type(dual.objective)


def _solve(problem: cp.Problem, role: str, solver: str, options: dict[str, float]) -> tuple[float, bool]:
    """The optimal value, and whether the solver reached its full accuracy."""
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"The {role} must be a cvxpy Problem, not {type(problem).__name__}.")
    if not problem.is_dcp() or problem.is_mixed_integer():
        raise ValueError(f"The {role} is not convex by cvxpy's rules. Wrap a Gram matrix in cp.psd_wrap.")
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # inaccuracy is judged by the caller
            problem.solve(solver=solver, warm_start=False, **options)
    except cp.SolverError:
        return nan, False
    if problem.status not in (*cp.settings.INF_OR_UNB, cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        return nan, False
    optimum = problem.solution.opt_val
    return nan if optimum is None else float(optimum), "inaccurate" not in problem.status


def looks_like_offset(case: Case, tol: float) -> str | None:
    """Evidence from one instance that only a constant is wrong, if there is any."""
    primal, dual = case.problems
    if not isfinite(case.offset) or case.verdict == NOT_SOLVED:
        return None
    constants = (
        _constant(dual.objective.expr) * (-1 if is_negated(primal, dual) else 1),
        -_constant(primal.objective.expr),
    )
    for constant in (*constants, sum(constants)):
        if constant and isclose(case.primal, case.dual - constant, rel_tol=tol, abs_tol=SOLVER_ERROR):
            return "the objectives' constant terms account for all of it"
    multipliers = [flat(v.value) for c in primal.constraints for v in c.dual_variables if v.value is not None]
    multipliers += [a - b for a, b in combinations(multipliers[:_MOST_PAIRED], 2) if a.shape == b.shape]
    if dual.variables() and all(_is_among(flat(value_of(v)), multipliers) for v in dual.variables()):
        return "the dual's solution is the primal's multipliers, so only its objective is off"
    return None


def _constant(expression: cp.Expression) -> Any:
    """The additive constant of an objective."""
    if expression.is_constant():
        return expression.value
    if not isinstance(expression, AffAtom):
        return np.zeros(expression.shape)
    return expression.numeric([_constant(arg) for arg in expression.args])


def _is_among(values: Array, multipliers: list[Array]) -> bool:
    """Whether the values are one of these vectors, or its negative, to the accuracy of a solver's point."""
    tolerance = 1e-3 * np.abs(values).max() + 1e-6 * max((np.abs(m).max() for m in multipliers), default=0)
    return any(
        np.abs(values - sign * m).max() <= tolerance for m in multipliers if m.shape == values.shape for sign in (1, -1)
    )
