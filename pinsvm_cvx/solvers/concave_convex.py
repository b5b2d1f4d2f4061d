"""The concave-convex procedure for a loss L − H, with L and H convex."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pinsvm_cvx.losses.function import Difference
from pinsvm_cvx.modeling.problem import Problem
from pinsvm_cvx.solvers.result import Fit, Options

_MOST_STEPS = 200


def solve(problem: Problem, loss: Difference, options: Options, convex: Callable[[Problem, Fit | None], Fit]) -> Fit:
    """Replace H by its tangent at each row's u, which bounds the objective from above; fit; repeat."""
    fits: list[Fit] = []
    objectives: list[float] = []
    u = np.zeros(len(problem.y))
    delta = np.clip(u, *loss.subtracted.subgradient(0.0))
    settled = False
    while not settled and len(fits) < _MOST_STEPS:
        fit = convex(replace(problem, delta=delta), fits[-1] if fits else None)
        constant = float(problem.C @ (delta * u - loss.subtracted(u)))  # the tangent's, so that `primal` is the bound
        bound = replace(fit.certificate, primal=fit.certificate.primal + constant, dual=fit.certificate.dual + constant)
        fit = replace(fit, certificate=bound)
        u = np.clip(fit.certificate.u, *problem.L.domain)
        objective = 0.5 * fit.certificate.norm_w**2 + float(problem.C @ loss(u))
        options.say(f"concave-convex step {len(fits) + 1}: objective {objective:.10g}")
        tangent = np.clip(delta, *loss.subtracted.subgradient(u))
        fall = objectives[-1] - objective if objectives else np.inf
        settled = np.array_equal(tangent, delta) or fall <= options.tol * abs(objective)
        if fall >= 0 or not fit.certificate.ok:  # a certified step can rise by its gap at most, and is dropped
            fits.append(fit)
            objectives.append(objective)
        if not fit.certificate.ok:
            break
        delta = tangent
    ending = "" if settled else " It stopped before the objective settled."
    note = (
        f"The loss is not convex, so this optimum is local: the objective is {objectives[-1]:.10g} after "
        f"{len(fits)} convex steps, and the table is the last step's.{ending}"
    )
    last = fits[-1].certificate
    steps = [fit.certificate for fit in fits]
    certificate = replace(last, steps=steps, objectives=objectives, notes=[*last.notes, note])
    return replace(fits[-1], certificate=certificate, n_iter=sum(fit.n_iter for fit in fits))
