"""A second start for a loss that is not convex."""

import numpy as np
from scipy import optimize

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.polyline import polyline_of
from pinsvm_cvx.modeling.features import Features
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.runtime.machine import blas_threads, check_stop

_MOST_ENTRIES, _MOST_KERNEL_ROWS = 2_000_000, 1000  # beyond these it would cost more than the descent itself
_MOST_ITERATIONS = 500


@blas_threads.held()
def lower_start(problem: Form, objective: float, tol: float) -> Array | None:
    """u where L-BFGS ends from w = 0 and z = 0, if the declared objective is clearly lower there than `objective`.

    Its path, along the gradient of the loss itself, often ends in another valley than the convex steps do.
    """
    space, y, C = problem.space, problem.y, problem.C
    is_small = space.X.size <= _MOST_ENTRIES if isinstance(space, LinearSpace) else space.m <= _MOST_KERNEL_ROWS
    if not (is_small and problem.L.is_finite):
        return None
    Phi, u = Features(space).matrix, np.empty(len(y))
    d, values, slopes = Phi.shape[1], np.empty(len(y)), np.empty(len(y))
    polylines = [
        (rows, polyline_of(L, *(H for own, H in problem.subtracted if own == rows))) for rows, L in problem.L.groups
    ]

    def value_and_gradient(v: Array) -> tuple[float, Array]:
        check_stop()
        w, z = v[:d], v[d:]
        u[:] = problem.e - y * (Phi @ w + problem.shifts(z))
        for rows, polyline in polylines:
            values[rows], slopes[rows] = polyline.at(u[rows])
        lam = problem.lam(slopes)
        value = 0.5 * w @ w + problem.c @ z + C @ values + np.sum(problem.t * u)
        return value, np.r_[w - Phi.T @ (y * lam), -problem.imbalance(lam)[: len(z)]]

    start, settings = np.zeros(d + len(problem.c)), {"maxiter": _MOST_ITERATIONS}
    with np.errstate(all="ignore"):
        v = optimize.minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=settings).x
        value = value_and_gradient(v)[0] - C @ values + C @ problem.L(u) + problem.constant
        value -= sum(C[rows] @ H(u[rows]) for rows, H in problem.subtracted)
    return u if value < objective / problem.scale - tol * abs(value) else None
