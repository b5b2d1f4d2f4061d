"""The certificate of a problem with cones. Its primal side is the user's own problem at the stored model."""

from __future__ import annotations

from math import inf

import numpy as np

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.certificates.declared import evaluated
from pinsvm_cvx.duality.cones import Cones
from pinsvm_cvx.duality.conic import ConicProblem
from pinsvm_cvx.losses.convex.bisection import bisect
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.answer import Solved
from pinsvm_cvx.modeling.expressions import Evaluator
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.modeling.statement import Part

# A solver's point is never exactly zero. An objective below this share of its smallest coefficient cannot be told
# from zero, which has no relative gap.
_VANISHING = 1e-7
_FLOOR_SHARE = 1e-2  # a residual whose own terms vanish is judged against this share of the largest term
_TINY = 1e-300  # keeps a denominator positive


def certify(problem: ConicProblem, solution: Solution, tol: float) -> Certificate:
    """The five measures for min ½xᵀPx + cᵀx + d with b − Ax in the cones. docs/certificate.md defines them."""
    solved = problem.assign(solution)
    declared, x, lam = evaluated(problem.part, Evaluator()), solution.z, solution.lam
    assert x is not None
    P, c, A, b = problem.P, problem.c, problem.A, problem.b
    Px, slack = P @ x, b - A @ x
    if problem.is_step:  # its objective has the convex bounds in place of the declared losses
        declared = declared._replace(objective=problem.sense * (0.5 * float(x @ Px) + float(c @ x) + problem.d))
    gradient = Px + c + A.T @ lam

    # For any x' in the cones, the objective is at least dual + gradient·x'.
    dual = problem.sense * (problem.d - 0.5 * float(x @ Px) - float(b @ lam))
    gap = abs(declared.objective - dual) + abs(float(gradient @ x))

    size_of_f = problem.part.sample.unit
    coefficients = np.abs(c) + size_of_f * P.diagonal()
    largest_coefficient = max(coefficients.max(), _TINY)
    zero = _VANISHING * size_of_f * coefficients.min(where=coefficients > 0, initial=largest_coefficient)
    is_zero = declared.size <= zero and _are_constant(problem.part, solved)
    objective_size = zero / tol if is_zero else max(declared.size, _TINY)

    multiplier_size = max(np.abs(lam).max(initial=0), _FLOOR_SHARE * largest_coefficient)
    dual_feasibility = 0.0
    for cones in problem.cones:
        outside = _outside_the_dual(cones, lam[cones.rows])
        dual_feasibility = max(dual_feasibility, outside / multiplier_size)
        if cones.is_curved:  # on rows of huge numbers, a multiplier that is barely outside spoils the dual bound
            dual_feasibility = max(dual_feasibility, outside * np.abs(slack[cones.rows]).max() / objective_size)

    terms = np.abs(Px) + np.abs(c) + abs(A).T @ np.abs(lam)
    terms += _FLOOR_SHARE * max(terms.max(), largest_coefficient)
    is_finite = np.isfinite(gap)
    return Certificate(
        primal=declared.objective if is_finite else problem.sense * inf,
        dual=declared.objective - problem.sense * gap if is_finite else -problem.sense * inf,
        gap=gap if is_finite else inf,
        relative_gap=gap / objective_size if is_finite else inf,
        primal_feasibility=declared.violation,
        dual_feasibility=float(dual_feasibility),
        stationarity=float(np.max(np.abs(gradient) / terms)),
        complementarity=abs(float(lam @ slack)) / objective_size,
        tol=tol,
        is_bound=False,
    )


def _are_constant(part: Part, solved: Solved) -> bool:
    """Whether every penalised function is. On large features, a tiny ‖w‖ does not show that."""
    in_objective = {variable.id for _, term in part.terms for variable in term.variables()}
    spreads = [np.ptp(values) for f, (_, _, values) in solved.items() if f.w.id in in_objective]
    return all(spread <= _VANISHING**0.5 * part.sample.unit for spread in spreads)


@np.errstate(all="ignore")
def _outside_the_dual(cones: Cones, lam: Array) -> float:
    """How far the multipliers must move inwards to lie in the dual cones."""
    if cones.kind == "zero":
        return 0.0
    if cones.kind == "nonnegative":
        return max(0.0, -lam.min())
    if cones.kind == "semidefinite":
        entries = cones.unpacking() @ lam
        return max(0.0, -np.linalg.eigvalsh(entries.reshape(cones.order, cones.order))[0])
    point = lam.reshape(cones.count, cones.length).T
    if cones.kind == "second-order":
        return max(0.0, np.max(np.linalg.norm(point[1:], axis=0) - point[0]))

    def is_inside(step: Array) -> Array:
        if cones.kind == "power":
            bases = point[:-1] / cones.powers + step
            return np.all(bases >= 0, axis=0) & (np.prod(bases**cones.powers, axis=0) >= np.abs(point[-1]))
        u, v, w = point[0] - step, point[1] + step, point[2] + step
        return (u < 0) & (w > 0) & (v >= u * (1 + np.log(w / -u)))

    return float(bisect(is_inside, np.zeros(cones.count), 1e150, steps=16)[1].max())
