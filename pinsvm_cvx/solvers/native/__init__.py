"""The native solver, for any loss, and the rule that picks its method."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.kernels.spaces import pivoted_cholesky
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form, breaks
from pinsvm_cvx.runtime.machine import blas_threads, require_memory
from pinsvm_cvx.solvers.native import coordinate, lagrangian
from pinsvm_cvx.solvers.native.run import Run
from pinsvm_cvx.solvers.native.working_sets import WorkingSets
from pinsvm_cvx.solvers.result import Fit, Options

_POLISH_STEPS = 12
_FACTOR_BYTES = 64  # per entry of K, for the primal of a kernel problem
_MOST_FEATURES = 3000  # for a Newton system in (w, b)


@blas_threads.held()
def solve(problem: Form, options: Options, start: Fit | None) -> Fit:
    run = Run(problem, options)
    form = options.form if options.form != "auto" else _faster_form(problem)
    (_primal_first if form == "primal" else _dual_first)(run, _first_multipliers(problem, start), start)
    _clear_the_margin(run)
    assert run.best is not None
    return replace(run.best, solver="native", form=form, n_iter=run.n_iter)


def _primal_first(run: Run, s: Array, start: Fit | None) -> None:
    if not _has_few_features(run.problem):
        s = _on_a_factor(run, s)
        if not run.is_over and run.is_curved:
            _in_the_span(run, s, run.best)
        elif not run.is_over:
            _working_sets(run, s, newton=True)
    elif start:
        lagrangian.solve(run, s, start.v, _warm_penalty(s, 5))
    else:
        lagrangian.solve(run, s)


def _dual_first(run: Run, s: Array, start: Fit | None) -> None:
    """Where the dual is too ill-conditioned to finish, as at large C on a kernel of low rank, the primal often can."""
    problem, space = run.problem, run.problem.space
    if run.is_curved or _has_only_free_multipliers(run):
        _in_the_span(run, s, start)
    elif isinstance(space, LinearSpace) and sparse.issparse(space.X):
        s, v = coordinate.solve(run, s, start.intercept if start else 0.0, 1000)
        if not run.is_over and _has_few_features(problem):
            s = lagrangian.solve(run, s, v, _warm_penalty(s, 2))
    if not (run.is_over or run.is_curved):
        _working_sets(run, s, newton=False)
    if not run.is_over and (_has_few_features(problem) or _FACTOR_BYTES * space.m**2 <= 2**20 * run.options.cache_size):
        _primal_first(run, _first_multipliers(problem, None), None)
    if run.best is None:
        run.certify(s)


def _has_only_free_multipliers(run: Run) -> bool:
    """Whether the loss curves everywhere, as least squares does, so that no working set could leave a row out."""
    L = run.problem.L.single
    assert L is not None
    is_curved_throughout = run.problem.L.is_finite and all(p.a for p in L.pieces()) and run.pieces[:, 3].all()
    return bool(is_curved_throughout) and not isinstance(run.problem.space, LinearSpace)


def _in_the_span(run: Run, s: Array, start: Fit | None) -> None:
    if start:
        v = np.append(run.problem.y * start.solution.lam, start.intercept)
        lagrangian.solve_in_the_span(run, s, v, _warm_penalty(s, 5))
    else:
        lagrangian.solve_in_the_span(run, s)


@blas_threads.held()
def descend(problem: Form, options: Options, start: Fit) -> Fit:
    """Newton's steps on a smooth loss that is not convex. Each lowers the objective."""
    run, s = Run(problem, options), np.zeros(len(problem.y))
    if _has_few_features(problem):
        lagrangian.solve(run, s, start.v)
    else:
        _in_the_span(run, s, start)
    assert run.best is not None
    return replace(run.best, n_iter=run.n_iter)


def polish(problem: Form, fit: Fit, s: Array, options: Options) -> Fit:
    """Sharpen another solver's answer by a few Newton steps: too few to stand in for that solver."""
    run = Run(problem, replace(options, max_iter=_POLISH_STEPS, verbose=False))
    if _has_few_features(problem):
        lagrangian.solve(run, s, fit.v, _warm_penalty(s, 1e4))
    else:
        _working_sets(run, s, newton=True)
    assert run.best is not None
    return replace(run.best, n_iter=run.n_iter)


def _has_few_features(problem: Form) -> bool:
    return isinstance(problem.space, LinearSpace) and problem.space.d <= min(_MOST_FEATURES, max(problem.space.m, 200))


def _faster_form(problem: Form) -> str:
    """The primal, unless factorising its d × d system would cost many passes over the data."""
    space = problem.space
    if not (isinstance(space, LinearSpace) and _has_few_features(problem)):
        return "dual"
    if not problem.L.is_piecewise_quadratic:
        return "primal"
    return "dual" if sparse.issparse(space.X) and space.d**3 > 500 * max(space.X.nnz, 50_000) else "primal"


def _first_multipliers(problem: Form, start: Fit | None) -> Array:
    """A feasible s: near λ = 0, or near an earlier fit, whose multipliers at an end of their box move with it."""
    low, high = problem.L.conjugate.domain
    if start is None:
        return problem.balanced(np.clip(0.0 - problem.t / problem.C, low, high))
    before, s = start.certificate, start.certificate.s
    assert before.L is not None
    old_low, old_high = before.L.conjugate().domain
    if np.abs(s).max() < 0.5 * min(abs(kink) for kink in (*breaks(before.L.conjugate()), 1.0) if kink):
        s = problem.slopes(start.solution.lam)  # No multiplier was at its bound, so λ is still optimal for the new C.
    if np.isfinite([low, high]).all():
        s = np.where((s == old_low) & (s != 0), low, np.where(s == old_high, high, s))
    return problem.balanced(np.clip(s, low, high))


def _warm_penalty(s: Array, sharpness: float) -> float:
    """The t at which a typical multiplier moves by its own size when u moves by 1/sharpness."""
    return sharpness * float(np.abs(s[s != 0]).mean()) if s.any() else 0.5


def _working_sets(run: Run, s: Array, newton: bool) -> None:
    WorkingSets(run, run.problem.balanced(s)).solve(newton)


def _clear_the_margin(run: Run) -> None:
    """Scale the model up by a hair, which puts the rows on the margin on the side that costs nothing.

    At a C so large that the margin is hard, C times their round-off outweighs the objective.
    """
    fit = run.best
    assert fit is not None
    for hair in (1e-15, 1e-13, 1e-11, 1e-9, 1e-7):
        if not run.is_over and fit.certificate.primal_feasibility <= run.tol:
            s = np.clip(fit.certificate.s * (1 + hair), *run.problem.L.conjugate.domain)
            run.certify(s, fit.v[:-1] * (1 + hair) if isinstance(run.problem.space, LinearSpace) else None)


def _on_a_factor(run: Run, s: Array) -> Array:
    """The primal of a kernel problem: the linear one on Φ, where K = ΦΦᵀ. Its multipliers are the model."""
    problem, m = run.problem, len(s)
    require_memory(
        _FACTOR_BYTES * m**2, f"The primal form on {m:,} rows", "Use form='dual', which needs no m × m matrix."
    )
    Phi, _ = pivoted_cholesky(problem.space.block(np.arange(m)))
    inner = Run(replace(problem, space=LinearSpace(Phi)), run.options)
    s = lagrangian.solve(inner, s)
    run.n_iter = inner.n_iter
    run.certify(s)
    return s
