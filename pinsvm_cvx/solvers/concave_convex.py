"""The concave-convex procedure for losses L − H, with L and H convex."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pinsvm_cvx.certificates.short import objective_at
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.reporting.errors import NoSolution
from pinsvm_cvx.solvers.result import Fit, Options

_MOST_STEPS = 200


def solve(problem: Form, options: Options, convex: Callable[[Form, Options, Fit | None], Fit]) -> Fit:
    """Replace H by its tangent at each row's u, which bounds the objective from above; fit; repeat."""
    fits: list[Fit] = []
    objectives: list[float] = []
    u, slopes = np.zeros(len(problem.y)), np.zeros(len(problem.y))
    slopes, settled = _tangents(problem, u, slopes), False
    while not settled and len(fits) < _MOST_STEPS:
        offset = sum(float(problem.C[rows] @ (slopes[rows] * u[rows] - H(u[rows]))) for rows, H in problem.subtracted)
        step = replace(problem, t=problem.t - problem.C * slopes, constant=problem.constant + offset, subtracted=())
        try:
            fit = convex(step, options, fits[-1] if fits else None)
        except NoSolution:
            if not problem.is_feasible_at_zero:
                raise
            raise NoSolution("is unbounded: its loss falls without limit. Bound f, as a finite R does.") from None
        u = np.clip(fit.certificate.u, *problem.L.domain)
        objective = objective_at(problem, fit.solution, fit.certificate)
        options.say(f"concave-convex step {len(fits) + 1}: objective {objective:.10g}")
        tangents = _tangents(problem, u, slopes)
        fall = np.sign(problem.scale) * (objectives[-1] - objective) if objectives else np.inf
        settled = np.array_equal(tangents, slopes) or fall <= options.tol * abs(objective)
        if fall >= 0 or not fit.certificate.ok:  # a certified step can rise by its gap at most, and is dropped
            fits.append(fit)
            objectives.append(objective)
        if not fit.certificate.ok:
            break
        slopes = tangents
    ending = "" if settled else " It stopped before the objective settled."
    note = (
        f"The loss is not convex, so this optimum is local: the objective is {objectives[-1]:.10g} after "
        f"{len(fits)} convex steps, and the table is the last step's.{ending}"
    )
    last, steps = fits[-1].certificate, tuple(fit.certificate for fit in fits)
    unsettled = (("the descent", "The convex steps did not settle."),) * (not settled and last.ok)
    certificate = replace(
        last,
        steps=steps,
        descent=tuple(objectives),
        remarks=(*last.remarks, note),
        discrepancies=last.discrepancies + unsettled,
    )
    return replace(fits[-1], certificate=certificate, n_iter=sum(fit.n_iter for fit in fits))


def _tangents(problem: Form, u: np.ndarray, before: np.ndarray) -> np.ndarray:
    """A slope of H at each u. On a kink it is the nearest to the last one, so that the steps end."""
    slopes = before.copy()
    for rows, H in problem.subtracted:
        slopes[rows] = np.clip(before[rows], *H.subgradient(u[rows]))
    return slopes
