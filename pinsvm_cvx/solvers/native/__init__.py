"""The native solver, for any convex loss, and the rule that picks its method.

1. Make the problem smaller where that is possible: by `column_generation`, and by the `elimination` of squares.
2. With few explicit features, solve the primal by `lagrangian`. Otherwise solve the dual: by `working_sets`; by
   `coordinate` ascent if the rows are sparse; or, if no multiplier rests at a bound, by Newton's steps in their span.
3. If the dual is too ill-conditioned to be certified, solve the primal on a factor of K.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.kernels.spaces import pivoted_cholesky
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form, Losses, breaks
from pinsvm_cvx.runtime.machine import blas_threads, require_memory
from pinsvm_cvx.solvers.native import column_generation, coordinate, lagrangian, proximal, scalars, working_sets
from pinsvm_cvx.solvers.native.elimination import Elimination
from pinsvm_cvx.solvers.native.run import Run
from pinsvm_cvx.solvers.restriction import SparseWeights
from pinsvm_cvx.solvers.result import MOST_FEATURES, Fit, Options

_POLISH_STEPS, _POLISH_STEPS_WITH_D = 12, 60  # free variables have no norm that would steady the steps
_FACTOR_BYTES = 64  # per entry of K, for the primal of a kernel problem
_ALWAYS_ON_A_FACTOR = 500  # rows, whose kernel matrix is factorised faster than an iterative method starts
_ALWAYS_FEW = 200  # features, whose Newton system costs less than the interpreter does
# The primal's factorisations cost about as much as the dual's passes where d³ is so many times the nonzeros of X; and
# a pass over fewer nonzeros costs as much as one over these, because of the interpreter.
_CUBE_PER_NONZERO, _FEW_NONZEROS = 500, 50_000
# The error of u, as a share of the targets, at a start from: stalled coordinate ascent, a fit at a neighbouring
# setting, and another solver's answer.
_ROUGH, _NEIGHBOUR, _ALMOST_SOLVED = 0.5, 0.2, 1e-4
_INFLATIONS = (1e-15, 1e-13)  # the round-off in a margin, where its terms are about 1 and where they cancel


@blas_threads.held()
def solve(problem: Form, options: Options, start: Fit | None) -> Fit:
    if weights := SparseWeights.of(problem):
        return column_generation.solve(Run(problem, options), weights, start, _with_all_weights)
    return _with_all_weights(problem, options, start)


def _with_all_weights(problem: Form, options: Options, start: Fit | None) -> Fit:
    run = Run(problem, options)
    form = options.form if options.form != "auto" else _faster_form(problem)
    earlier = start.factors if start and isinstance(start.factors, _Eliminated) else None
    if elimination := Elimination.of(problem, earlier and earlier.elimination):
        start = _without_squares(run, elimination, start, earlier)
        form = start.form
    if run.needs_another_method:
        method = _primal_first if form == "primal" else _dual_first
        method(run, _first_multipliers(problem, start), start)
    _clear_the_margin(run)
    return run.result(form)


class _Eliminated(NamedTuple):
    """A problem's squares, and the fit of its other rows."""

    elimination: Elimination
    fit: Fit


def _without_squares(run: Run, elimination: Elimination, start: Fit | None, earlier: _Eliminated | None) -> Fit:
    rest = elimination.of_the_rest(run.problem)
    if earlier and earlier.elimination is elimination and len(earlier.fit.certificate.groups) == len(rest.L.groups):
        start = earlier.fit
    elif start:
        start = Fit.of(rest, elimination.reduced(start.solution), run.tol)
    fit = _with_all_weights(rest, run.options, start)
    run.n_iter, run.factors = fit.n_iter, _Eliminated(elimination, fit)
    run.note("without the squares", fit.certificate.worst, len(elimination.rest))
    return replace(run.judge(elimination.restored(fit.solution, run.problem.y)), form=fit.form)


def _primal_first(run: Run, s: Array, start: Fit | None) -> None:
    if not _has_few_features(run.problem):
        s = _on_a_factor(run, s)
        if run.needs_another_method and run.is_curved and run.problem.D is None:
            _in_the_span(run, s, run.best)
    elif start:
        lagrangian.solve(run, s, _point(run.problem, start), _warm_penalty(run.problem, s, _NEIGHBOUR))
    else:
        lagrangian.solve(run, s)


def _dual_first(run: Run, s: Array, start: Fit | None) -> None:
    """Where the dual is too ill-conditioned to finish, as at large C on a kernel of low rank, the primal often can."""
    problem, space = run.problem, run.problem.space
    is_small = _has_few_features(problem) or space.m <= _ALWAYS_ON_A_FACTOR
    if not problem.has_a_norm or (run.is_curved and problem.D is not None and is_small):
        _primal_first(run, s, start)
        return
    if not run.is_curved and (problem.D is not None or (problem.c.any() and not start)):
        # Spread evenly, what the equalities ask for would make every multiplier free.
        s = problem.balanced(scalars.nearly_balanced(problem, s if start else _nearest_zero(problem)))
    if run.is_curved and problem.D is not None:
        proximal.solve(run, s, start.solution.z if start else None, _with_all_weights)
    elif run.is_curved or _has_only_free_multipliers(run):
        _in_the_span(run, s, start)
    elif isinstance(space, LinearSpace) and sparse.issparse(space.X):
        s, v = coordinate.solve(run, s, start.solution.z if start else None)
        if run.needs_another_method and _has_few_features(problem):
            s = lagrangian.solve(run, s, v, _warm_penalty(problem, s, _ROUGH))
    if run.needs_another_method and not run.is_curved:
        working_sets.solve(run, s, start, with_newton=False)
    if run.needs_another_method and (
        _has_few_features(problem) or _FACTOR_BYTES * space.m**2 <= 2**20 * run.options.cache_size
    ):
        _primal_first(run, _first_multipliers(problem, None), None)
    if run.best is None:
        run.certify(s)


def _has_only_free_multipliers(run: Run) -> bool:
    """Whether the loss curves everywhere, as least squares does, so that no working set could leave a row out."""
    problem = run.problem
    if not (run.pieces[..., 3].all() and problem.L.is_finite and problem.D is None):
        return False
    return all(p.a for _, L in problem.L.groups for p in L.pieces()) and not isinstance(problem.space, LinearSpace)


def _in_the_span(run: Run, s: Array, start: Fit | None) -> None:
    if start:
        v = np.append(run.problem.y * start.solution.lam, start.intercept)
        lagrangian.solve_in_the_span(run, s, v, _warm_penalty(run.problem, s, _NEIGHBOUR))
    else:
        lagrangian.solve_in_the_span(run, s)


@blas_threads.held()
def descend(problem: Form, options: Options, start: Fit) -> Fit:
    """Newton's steps on a smooth loss that is not convex. Each lowers the objective."""
    run, s = Run(problem, options), np.zeros(len(problem.y))
    if _has_few_features(problem):
        lagrangian.solve(run, s, _point(problem, start), lagrangian.FIRST_PENALTY)
    else:
        _in_the_span(run, s, start)
    assert run.best is not None
    return replace(run.best, n_iter=run.n_iter)


def polish(problem: Form, fit: Fit, s: Array, options: Options) -> Fit:
    """Sharpen another solver's answer by a few Newton steps: too few to stand in for that solver."""
    most = _POLISH_STEPS if problem.D is None else _POLISH_STEPS_WITH_D
    run = Run(problem, replace(options, max_iter=most, verbose=False))
    if _has_few_features(problem):
        lagrangian.solve(run, s, _point(problem, fit), _warm_penalty(problem, s, _ALMOST_SOLVED))
    else:
        working_sets.solve(run, s, fit, with_newton=True)
    assert run.best is not None
    return replace(run.best, n_iter=run.n_iter)


def _has_few_features(problem: Form) -> bool:
    space = problem.space
    return isinstance(space, LinearSpace) and space.d <= min(MOST_FEATURES, max(space.m, _ALWAYS_FEW))


def _point(problem: Form, fit: Fit) -> Array:
    """v = (w, z, b), as `Newton` holds it."""
    w, z = fit.solution.w, fit.solution.z
    return np.append(w, fit.intercept) if problem.D is None else np.r_[w, z, 0.0]  # type: ignore[arg-type]


def _faster_form(problem: Form) -> str:
    """The primal, unless factorising its d × d system would cost many passes over the data."""
    space = problem.space
    if not (isinstance(space, LinearSpace) and _has_few_features(problem)):
        return "dual"
    if not problem.L.is_piecewise_quadratic:
        return "primal"
    return (
        "dual"
        if sparse.issparse(space.X) and space.d**3 > _CUBE_PER_NONZERO * max(space.X.nnz, _FEW_NONZEROS)
        else "primal"
    )


def _nearest_zero(problem: Form) -> Array:
    """The s in its box whose λ is nearest 0."""
    return np.clip(0.0 - problem.t / problem.C, *problem.L.conjugate.domain)


def _first_multipliers(problem: Form, start: Fit | None) -> Array:
    """A feasible s: near λ = 0, or near an earlier fit, whose multipliers at an end of their box move with it."""
    low, high = problem.L.conjugate.domain
    if start is None:
        return problem.balanced(_nearest_zero(problem))
    before, s = start.certificate, start.certificate.s
    old = Losses(before.groups).conjugate
    old_low, old_high = old.domain
    nearest_bound = min(abs(kink) for _, own in old.groups for kink in (*breaks(own), 1.0) if kink)
    if np.abs(s).max() < nearest_bound / 2:
        s = problem.slopes(start.solution.lam)  # No multiplier was at its bound, so λ is still optimal for the new C.
    is_box = np.isfinite(high - low)
    if np.any(is_box):
        s = np.where(is_box & (s == old_low) & (s != 0), low, np.where(is_box & (s == old_high), high, s))
    return problem.balanced(np.clip(s, low, high))


def _warm_penalty(problem: Form, s: Array, error: float) -> float:
    """The t at which a typical multiplier moves by its own size when u moves by this share of the targets."""
    t = float(np.abs(s[s != 0]).mean()) / error if s.any() else lagrangian.FIRST_PENALTY
    return t / (problem.target_size or 1.0)


def _clear_the_margin(run: Run) -> None:
    """Scale the model up very slightly, which puts the rows on the margin on the side that costs nothing.

    At a C so large that the margin is hard, C times their round-off outweighs the objective.
    """
    fit = run.best
    assert fit is not None
    problem, w, z = run.problem, fit.solution.w, fit.solution.z
    assert w is not None and z is not None
    for inflation in _INFLATIONS:
        if run.needs_another_method and fit.certificate.primal_feasibility <= run.tol:
            s, factor = fit.certificate.s, 1 + inflation
            own_w = factor * w if isinstance(problem.space, LinearSpace) else None
            run.certify(
                np.clip(factor * s, *problem.L.conjugate.domain), own_w, None if problem.D is None else factor * z
            )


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
    assert inner.best is not None
    run.certify(s, z=None if problem.D is None else inner.best.solution.z)
    return s
