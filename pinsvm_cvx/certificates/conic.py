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
from pinsvm_cvx.modeling.expressions import Evaluator
from pinsvm_cvx.modeling.solution import Solution

# A solver's point is never exactly zero. An objective below this share of its smallest coefficient cannot be told
# from zero, which has no relative gap.
_VANISHING = 1e-7


def certify(problem: ConicProblem, solution: Solution, tol: float) -> Certificate:
    solved = problem.assign(solution)
    own, x, lam = evaluated(problem.part, Evaluator()), solution.z, solution.lam
    assert x is not None
    P, c, A, b = problem.P, problem.c, problem.A, problem.b
    Px, slack, magnitudes = P @ x, b - A @ x, abs(A)
    if problem.is_step:  # its objective has the convex bounds in place of the declared losses
        own = own._replace(objective=problem.sense * (0.5 * float(x @ Px) + float(c @ x) + problem.d))
    gradient = Px + c + A.T @ lam
    natural = problem.part.sample.unit
    coefficients = np.abs(c) + natural * P.diagonal()

    # For any x' in the cones, the objective is at least dual + gradient·x'.
    dual = problem.sense * (problem.d - 0.5 * float(x @ Px) - float(b @ lam))
    gap = abs(own.objective - dual) + abs(float(gradient @ x))
    zero = _VANISHING * natural * coefficients.min(where=coefficients > 0, initial=max(coefficients.max(), 1e-300))
    # On large features ‖w‖ is tiny too, so a penalised function must also be constant.
    in_objective = {variable.id for _, term in problem.part.terms for variable in term.variables()}
    is_flat = all(np.ptp(at) <= _VANISHING**0.5 * natural for f, (_, _, at) in solved.items() if f.w.id in in_objective)
    unit = zero / tol if own.size <= zero and is_flat else max(own.size, 1e-300)
    terms = np.abs(Px) + np.abs(c) + magnitudes.T @ np.abs(lam)
    largest = max(np.abs(lam).max(initial=0), 1e-2 * coefficients.max(), 1e-300)
    outside = max((_outside_the_dual(cones, lam[cones.rows]) for cones in problem.cones), default=0.0)
    is_finite = np.isfinite(gap)
    return Certificate(
        primal=own.objective if is_finite else problem.sense * inf,
        dual=own.objective - problem.sense * gap if is_finite else -problem.sense * inf,
        gap=gap if is_finite else inf,
        relative_gap=gap / unit if is_finite else inf,
        primal_feasibility=own.violation,
        dual_feasibility=outside / largest,
        stationarity=float(np.max(np.abs(gradient) / (terms + 1e-2 * max(terms.max(), coefficients.max(), 1e-300)))),
        complementarity=abs(float(lam @ slack)) / unit,
        tol=tol,
        is_bound=False,
    )


@np.errstate(all="ignore")
def _outside_the_dual(cones: Cones, lam: Array) -> float:
    """How far the multipliers must move inwards to lie in the dual cones."""
    if cones.kind == "zero":
        return 0.0
    if cones.kind == "nonnegative":
        return max(0.0, -lam.min())
    if cones.kind == "semidefinite":
        entries = cones.unpacking() @ lam
        return max(0.0, -np.linalg.eigvalsh(entries.reshape(round(len(entries) ** 0.5), -1))[0])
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
