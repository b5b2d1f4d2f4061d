"""The Karush-Kuhn-Tucker conditions of any solved cvxpy problem."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

import cvxpy as cp
import numpy as np

from pinsvm_cvx.checks import stationarity
from pinsvm_cvx.checks.cones import Condition, expressions, hermitian_part, ratio
from pinsvm_cvx.checks.stationarity import ObjectiveScale
from pinsvm_cvx.checks.tape import FLOOR_SHARE, Step, Tape, value_of
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.reporting.text import Report, Table, table
from pinsvm_cvx.runtime.arguments import number

CONDITIONS = ("primal_feasibility", "dual_feasibility", "stationarity", "complementarity")
_ZERO = 1e-8  # a term of the objective this small, relative to its arguments, counts as zero


@dataclass(frozen=True, repr=False)
class KKTReport(Report):
    """What `check_kkt` returns. It prints as a table, and is true if all four conditions hold.

    Attributes
    ----------
    primal_feasibility, dual_feasibility, stationarity, complementarity : float
        The residuals, each relative to the terms that it is made of. One is infinite if a value that it needs is
        missing.
    tol : float
        The largest residual that passes; see `limit`.
    notes : tuple of str
        Which constraints are the worst, and how stationarity was measured.
    curved : bool
        Whether the problem is neither a linear nor a quadratic program.
    """

    primal_feasibility: float
    dual_feasibility: float
    stationarity: float
    complementarity: float
    tol: float
    notes: tuple[str, ...] = ()
    curved: bool = False

    def limit(self, condition: str) -> float:
        """The largest residual that passes. It is `tol`, but ten times that for the stationarity of a `curved` problem.

        On a curved cone, a solver's point is only as exact as the square root of its gap.

        Parameters
        ----------
        condition : str
            The name of one of the four residuals.
        """
        return 10 * self.tol if self.curved and condition == "stationarity" else self.tol

    @property
    def failed(self) -> list[str]:
        """The names of the conditions that do not hold."""
        return [name for name in CONDITIONS if not getattr(self, name) <= self.limit(name)]

    @property
    def ok(self) -> bool:
        """Whether all four conditions hold."""
        return not self.failed

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> Table:
        """The residuals as the table that is printed. It also has `to_markdown` and `to_latex`."""
        rows = [
            (
                name.replace("_", " "),
                f"{getattr(self, name):.1e}",
                f"{self.limit(name):g}",
                "FAILS" if name in self.failed else "holds",
            )
            for name in CONDITIONS
        ]
        title = f"The KKT conditions {'hold' if self.ok else 'do not hold'}."
        return table(("condition", "residual", "limit", ""), rows, title, self.notes)


@np.errstate(all="ignore")
def check_kkt(problem: cp.Problem, tol: float = 1e-4) -> KKTReport:
    """Check the values and multipliers that a convex problem holds. The solver's status is ignored.

    Parameters
    ----------
    problem
        A solved cvxpy problem. It is left as it is.
    tol
        The largest relative residual that passes; see `KKTReport.limit`. The default is what cvxpy's solvers reach at
        their own defaults.

    Returns
    -------
    KKTReport
        It prints as a table of the four residuals. `ok` is the verdict, and `failed` names the conditions that do not
        hold.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import pinsvm_cvx as ps
    >>> x = cp.Variable()
    >>> problem = cp.Problem(cp.Minimize(x**2), [x >= 1])
    >>> optimum = problem.solve("CLARABEL")
    >>> ps.check_kkt(problem).ok
    True
    >>> x.value = 0.5
    >>> ps.check_kkt(problem).failed
    ['primal_feasibility', 'stationarity', 'complementarity']
    """
    tol = number("tol", tol, above=0)
    _refuse_unfit(problem)
    if any(value_of(variable) is None for variable in problem.variables()):
        if problem.status is None:
            raise ValueError("The problem has not been solved. Call problem.solve() first.")
        return KKTReport(inf, inf, inf, inf, tol, (f"There is no point to check: the status is {problem.status}.",))

    tape = Tape([problem.objective.expr, *(e for c in problem.constraints for e in expressions(c))])
    conditions = [Condition(constraint, tape) for constraint in problem.constraints]
    violations = [condition.primal_violation() for condition in conditions]
    primal = max([*violations, _unstated_violation(tape)])
    notes = _worst("The most violated is constraint", violations, tol)
    if missing := [k for k, condition in enumerate(conditions) if not condition.multipliers]:
        return KKTReport(primal, inf, inf, inf, tol, (*notes, f"Constraint {missing[0]} has no multiplier."))

    goal = tape[problem.objective.expr], np.array([-1.0 if isinstance(problem.objective, cp.Maximize) else 1.0])
    scale = _objective_scale(tape, goal[0])
    size = scale.size
    seeds = [goal, *(seed for condition in conditions for seed in condition.seeds())]
    dual_violations = [condition.dual_violation(FLOOR_SHARE * size) for condition in conditions]
    slack = [ratio(condition.slackness(), size) for condition in conditions]
    notes += _worst("The multiplier furthest outside its cone is that of constraint", dual_violations, tol)
    notes += _worst("The largest product of multiplier and slack is at constraint", slack, tol)

    residual, gap = stationarity.residuals(tape, seeds, scale) if tape.has_gradient else (inf, 0.0)
    # The multiplier of a PSD attribute is chosen after those of the kinks, not together with them.
    has_psd_and_kinks = bool(tape.kinks or tape.domains) and any(map(stationarity.definiteness, tape.variables))
    is_best_choice = tape.has_gradient and tape.has_every_subgradient and not has_psd_and_kinks
    if max(residual, gap / size) > tol and not is_best_choice:
        residual, gap = stationarity.by_descent(tape, seeds, size), 0.0
        notes.append("Stationarity was measured by minimising the Lagrangian near the point, which took a solve.")
    elif residual > tol:
        # An interior-point solver leaves a small multiplier on every kink and bound, however distant. Allowing for
        # them all makes a larger cone program, so it comes second.
        refined = stationarity.residuals(tape, seeds, scale, refine=True)
        if max(refined[0], sum(slack) + refined[1] / size) <= tol:
            residual, gap = refined
    dual, complementarity = max(dual_violations, default=0.0), sum(slack) + ratio(gap, size)
    return KKTReport(primal, dual, residual, complementarity, tol, tuple(notes), curved=not problem.is_qp())


def _refuse_unfit(problem: cp.Problem) -> None:
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"check_kkt takes a cvxpy Problem, not {type(problem).__name__}. Models have certificate_.")
    if problem.is_mixed_integer():
        raise ValueError("A problem with integer variables has no KKT conditions.")
    if not problem.is_dcp():
        raise ValueError("The problem is not convex by cvxpy's rules, so its KKT conditions would prove nothing.")


def _worst(sentence: str, residuals: list[float], tol: float) -> list[str]:
    return [f"{sentence} {np.argmax(residuals)}."] if max(residuals, default=0) > tol else []


def _unstated_violation(tape: Tape) -> float:
    """The worst violation of a constraint that is only implied: a variable's attribute or an atom's domain."""
    worst = [ratio(np.maximum(-step.value, 0), step.size) for step in tape.domains]
    for step in tape.variables:
        worst += [ratio(np.maximum(-slack, 0), step.size) for _, slack in stationarity.slacks(step)]
        if sign := stationarity.definiteness(step):
            eigenvalues = np.linalg.eigvalsh(hermitian_part(sign * step.value, step.expression.shape))
            worst.append(ratio(np.maximum(-eigenvalues, 0), step.size[0]))
    return max(worst, default=0.0) if all(np.isfinite(step.value).all() for step in tape.variables) else inf


def _objective_scale(tape: Tape, objective: Step) -> ObjectiveScale:
    """The sum of the absolute values of the objective's terms, constants aside.

    Terms may be small by chance, so its change as the variables move by their units is added, up to 1. Where
    every term is zero, as for a loss on separable rows, only that change is left to give a scale. The objective may
    then be flat, so the change is taken along its steepest pieces.
    """
    if not tape.has_gradient:
        size = float(np.abs(objective.value[0]) + min(1.0, objective.size[0])) or 1.0
        return ObjectiveScale(size, FLOOR_SHARE * size)

    def change(slopes: dict[Step, Array]) -> float:
        return float(sum(slopes[step].sum() * unit for step, unit in tape.units.items() if step in slopes))

    terms = list(_terms(tape, objective, np.ones(1)))
    if all(
        weights @ np.abs(step.value) <= _ZERO * np.sum(weights * tape.units.get(step, step.size))
        for step, weights in terms
    ):
        size = change(tape.steepest(objective)) or 1.0
        return ObjectiveScale(size, size)
    size = sum(float(weights @ np.abs(step.value)) for step, weights in terms)
    size += min(1.0, change(tape.backpropagate([(objective, np.ones(1))], magnitudes=True)))
    return ObjectiveScale(size, FLOOR_SHARE * size)


def _terms(tape: Tape, step: Step, weights: Array) -> Iterator[tuple[Step, Array]]:
    """The variables and nonlinear atoms of which a step is a weighted sum, with the absolute weights."""
    if step.is_affine:
        for J, source in zip(step.jacobians, step.inputs, strict=True):
            yield from _terms(tape, source, abs(J).T @ weights)
    elif step.inputs or step in tape.units:
        yield step, weights
