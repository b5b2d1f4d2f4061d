"""The augmented Lagrangian method in v = (w, z) on a dense matrix, for any short form.

The losses are smoothed about the multipliers. Newton's method minimises that function, whose slopes are the next
multipliers. It polishes other solvers' answers, and fits what neither they nor the compiled methods can take.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, optimize

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.kernels.functions import dense
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.features import Features
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.runtime.machine import check_stop, require_memory
from pinsvm_cvx.solvers.result import Fit, Options, better

_POLISH_STEPS, _MOST_STEPS = 60, 500
_BYTES_PER_ENTRY = 48  # of the matrix and of the Hessian, with their copies


def solve(problem: Form, options: Options) -> Fit:
    space, m = problem.space, len(problem.y)
    n = len(problem.c) + (space.d if isinstance(space, LinearSpace) else m)
    require_memory(
        _BYTES_PER_ENTRY * n * (m + n),
        f"With a loss that cvxpy cannot state, this problem of {m:,} rows",
        "Use fewer rows or features.",
    )
    features = Features(space)
    v, s = np.zeros(features.matrix.shape[1] + len(problem.c)), np.clip(np.zeros(m), *problem.L.conjugate.domain)
    t = 1 / (problem.target_size or 1.0)
    fit = _steps(problem, features, v, s, t, options.tol, options.max_iter or _MOST_STEPS)
    return replace(fit, solver="native", form="primal")


def polish(problem: Form, features: Features, raw: Fit, tol: float) -> Fit:
    """A few steps from an answer that is already near."""
    assert raw.solution.w is not None and raw.solution.z is not None
    v, s = np.r_[features.coordinates(raw.solution.w), raw.solution.z], raw.certificate.s
    size = problem.target_size or float(np.abs(raw.certificate.u).mean()) or 1.0
    t = 1e3 * (np.abs(s[s != 0]).mean() if s.any() else 1.0) / size
    return _steps(problem, features, v, s, t, tol, _POLISH_STEPS, size)


def _steps(
    problem: Form, features: Features, v: Array, centre: Array, t: float, tol: float, most: int, size: float = 0.0
) -> Fit:
    C, conjugate, d = problem.C, problem.L.conjugate, features.matrix.shape[1]
    D = np.ones((len(C), len(problem.c))) if problem.D is None else dense(problem.D)
    A = problem.y[:, None] * np.hstack([dense(features.matrix), D])
    ridge, cost = np.r_[np.ones(d), np.zeros(D.shape[1])], np.r_[np.zeros(d), problem.c]
    best, is_explicit, size = None, isinstance(problem.space, LinearSpace), size or problem.target_size or 1.0
    for step in range(1, most + 1):
        check_stop()
        target = centre + t * (problem.e - A @ v)
        s = conjugate.prox(target, t)
        weights = C * _response(problem, target, s, t)
        descent = A.T @ problem.lam(s) - ridge * v - cost
        curved = np.sqrt(weights[weights > 0, None]) * A[weights > 0]
        hessian = curved.T @ curved
        # Where no row gives a direction curvature, the line search runs along it until one does.
        damping = 1e-13 * (hessian.diagonal() + t * (C @ A**2) / len(C)) * len(v) + 1e-300
        dv = linalg.cho_solve(linalg.cho_factor(hessian + np.diag(ridge + damping)), descent)
        du = -A @ dv
        alpha = _step_length(problem, t, target, du, float((ridge * v + cost) @ dv), float(ridge @ dv**2))
        v = v + alpha * dv
        # A whole step minimises a piecewise quadratic function. Any other is near its least when little is left.
        is_settled = problem.L.is_piecewise_quadratic or descent @ dv <= max(
            C @ (s - centre) ** 2 / t, tol * np.abs(s) @ C
        )
        if (alpha > (0.999 if problem.L.is_piecewise_quadratic else 0.9) and is_settled) or step == most:
            centre = conjugate.prox(target + alpha * t * du, t)
            t = min(10 * t, 1e7 * np.abs(s).max(initial=1e-3) / size)
            solution = Solution(features.held(v[:d]) if is_explicit else None, v[d:], problem.lam(centre))
            best = better(best, replace(Fit.of(problem, solution, tol), n_iter=step))
            if best.certificate.ok:
                break
    assert best is not None
    return best


def _step_length(problem: Form, t: float, target: Array, du: Array, slope: float, curvature: float) -> float:
    """The best step up to 1, given the slope and the curvature along it of the terms other than the losses."""

    def derivative(alpha: float) -> float:
        return slope + alpha * curvature + float(problem.lam(problem.L.conjugate.prox(target + alpha * t * du, t)) @ du)

    if not derivative(0) < 0 < derivative(1):
        return 1.0
    return optimize.brentq(derivative, 0, 1, xtol=1e-18, rtol=1e-6, disp=False)


def _response(problem: Form, target: Array, s: Array, t: float) -> Array:
    """ds/du of the smoothed losses: 0 where s rests on a kink of L*, and t where u rests on one of L."""
    response = np.zeros(len(s))
    for rows, L in problem.L.groups:
        for piece in L.conjugate().pieces():
            response[rows][(piece.low < s[rows]) & (s[rows] < piece.high)] = t / (1 + 2 * piece.a * t)
        if not L.pieces():
            u = L.prox(target[rows] / t, 1 / t)
            with np.errstate(divide="ignore"):
                smooth = 1 / (1 / t + 1 / np.nan_to_num(L.curvature(u)))
            response[rows] = np.where(np.isin(u, [*L.curve.kinks, *L.domain]), t, smooth)
    return response
