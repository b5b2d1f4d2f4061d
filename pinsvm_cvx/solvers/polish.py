"""Removing the last digits of a solver's error from its answer, and no more than those."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np
from scipy import linalg, optimize

from pinsvm_cvx.certificates.certificate import Certificate, Polish
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.kernels.functions import dense
from pinsvm_cvx.losses.function import Array, ConvexFunction
from pinsvm_cvx.modeling.features import Features
from pinsvm_cvx.modeling.form import Form, Losses, breaks
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.solvers.result import Fit, Options, Problem, better, why_not_native

# A polish may move the solver's own objective by this share of the part of it that depends on the model. An answer
# that needs more is to another problem, or is no answer.
_LAST_DIGITS = 1e-3
_MOST_STEPS = 60
_MOST_ENTRIES, _MOST_COLUMNS = 30_000_000, 3000  # of the dense matrix of the Newton steps here


def candidates(problem: Problem, solution: Solution, options: Options, may_polish: bool) -> Iterator[Fit]:
    """Models to store, the sparsest first."""
    if not isinstance(problem, Form):
        yield Fit.of(problem, solution, options.tol)
        return
    if problem.has_intercept and problem.L.single:
        solution = replace(solution, z=None)
    raw = Fit.of(problem, solution, options.tol)
    if problem.L.is_piecewise_quadratic:
        s = _snapped(problem, raw.certificate)
        if may_polish or np.abs(s - raw.certificate.s).max() <= options.tol * np.abs(s).max():
            snapped = Fit.of(problem, replace(solution, lam=problem.lam(s)), options.tol)
            if _is_near(problem, raw.certificate, snapped.certificate, options.form):
                yield snapped
        if may_polish and (fit := _polished(problem, raw, s, options)):
            polish = Polish(fit.n_iter, raw.certificate.relative_gap)
            if _is_near(problem, raw.certificate, fit.certificate, options.form):
                yield replace(fit, certificate=replace(fit.certificate, polish=polish))
    yield raw


def _is_near(problem: Form, raw: Certificate, new: Certificate, form: str) -> bool:
    """Whether the solver's own side of the problem was all but solved."""
    size, lam = problem.target_size or inf, np.abs(new.lam) / abs(problem.scale)
    variation = problem.radius * max(new.norm_w or 0.0, problem.radius * float(np.linalg.norm(lam)))
    unit = max(abs(new.primal), new.gap / new.relative_gap if 0 < new.relative_gap < inf else 0.0)
    if problem.D is None and lam.any():  # at small C the objective is almost a constant
        unit = min(unit, abs(problem.scale) * lam.sum() * min(size, variation))
    allowed = _LAST_DIGITS * unit
    if problem.D is not None or not lam.any():  # the optimum may be zero
        allowed += 1e-9 * abs(problem.scale) * problem.C.sum()
    is_dual_near = raw.dual_feasibility <= 10 * _LAST_DIGITS and abs(raw.dual - new.dual) <= allowed
    is_primal_near = raw.primal_feasibility <= 10 * _LAST_DIGITS and abs(raw.primal - new.primal) <= allowed
    return is_dual_near or (form == "primal" and is_primal_near)


def _snapped(problem: Form, raw: Certificate) -> Array:
    """Put on a kink of L* each multiplier that is nearer to it than its u is to leaving the kink's range."""
    u, s = raw.u, raw.s
    variation = problem.radius * max(raw.norm_w or 0.0, problem.radius * float(np.linalg.norm(problem.lam(s))))
    size = problem.target_size or np.abs(u).mean()
    variation = min(size, variation) if problem.D is None else size
    t = np.abs(s).max() / variation if variation and s.any() else 1.0

    def snapped(rows: slice, conjugate: ConvexFunction) -> Array:
        moved = conjugate.prox(s[rows] + t * u[rows], t)
        return np.where(np.isin(moved, breaks(conjugate)), moved, s[rows])

    return problem.balanced(problem.L.conjugate.each(snapped))


def _polished(problem: Form, raw: Fit, s: Array, options: Options) -> Fit | None:
    if not why_not_native(problem):
        from pinsvm_cvx.solvers import native

        return native.polish(problem, raw, s, options)
    features = Features(problem.space)
    columns = features.matrix.shape[1] + len(problem.c)
    if columns > _MOST_COLUMNS or columns * len(s) > _MOST_ENTRIES:
        return None
    return _newton_steps(problem, features, raw, options.tol)


def _newton_steps(problem: Form, features: Features, raw: Fit, tol: float) -> Fit | None:
    """The augmented Lagrangian method in v = (w, z), from an answer that is already near.

    The losses are smoothed about the multipliers. Newton's method minimises that piecewise quadratic function, whose
    slopes are the next multipliers.
    """
    C, conjugate, d = problem.C, problem.L.conjugate, features.matrix.shape[1]
    D = np.ones((len(C), len(problem.c))) if problem.D is None else dense(problem.D)
    A = problem.y[:, None] * np.hstack([dense(features.matrix), D])
    ridge, cost = np.r_[np.ones(d), np.zeros(D.shape[1])], np.r_[np.zeros(d), problem.c]
    assert raw.solution.w is not None and raw.solution.z is not None
    v, centre = np.r_[features.coordinates(raw.solution.w), raw.solution.z], raw.certificate.s
    size = problem.target_size or float(np.abs(raw.certificate.u).mean()) or 1.0
    t = 1e3 * (np.abs(centre[centre != 0]).mean() if centre.any() else 1.0) / size
    best, is_explicit = None, isinstance(problem.space, LinearSpace)
    for step in range(1, _MOST_STEPS + 1):
        target = centre + t * (problem.e - A @ v)
        s = conjugate.prox(target, t)
        weights = C * _response(conjugate, s, t)
        descent = A.T @ problem.lam(s) - ridge * v - cost
        curved = np.sqrt(weights[weights > 0, None]) * A[weights > 0]
        hessian = curved.T @ curved
        # Where no row gives a direction curvature, the line search runs along it until one does.
        damping = 1e-13 * (hessian.diagonal() + t * (C @ A**2) / len(C)) * len(v) + 1e-300
        dv = linalg.cho_solve(linalg.cho_factor(hessian + np.diag(ridge + damping)), descent)
        du = -A @ dv
        alpha = _step_length(problem, t, target, du, float((ridge * v + cost) @ dv), float(ridge @ dv**2))
        v = v + alpha * dv
        if alpha > 0.999:
            centre = conjugate.prox(target + alpha * t * du, t)
            t = min(10 * t, 1e7 * np.abs(s).max(initial=1e-3) / size)
            solution = Solution(features.held(v[:d]) if is_explicit else None, v[d:], problem.lam(centre))
            best = better(best, replace(Fit.of(problem, solution, tol), n_iter=step))
            if best.certificate.ok:
                break
    return best


def _step_length(problem: Form, t: float, target: Array, du: Array, slope: float, curvature: float) -> float:
    """The best step up to 1, given the slope and the curvature along it of the terms other than the losses."""

    def derivative(alpha: float) -> float:
        return slope + alpha * curvature + float(problem.lam(problem.L.conjugate.prox(target + alpha * t * du, t)) @ du)

    if not derivative(0) < 0 < derivative(1):
        return 1.0
    return optimize.brentq(derivative, 0, 1, xtol=1e-18, rtol=1e-6, disp=False)


def _response(conjugate: Losses, s: Array, t: float) -> Array:
    """ds/du of the smoothed losses: 0 where s rests on a kink of L*."""
    response = np.zeros(len(s))
    for rows, function in conjugate.groups:
        for piece in function.pieces():
            response[rows][(piece.low < s[rows]) & (s[rows] < piece.high)] = t / (1 + 2 * piece.a * t)
    return response
