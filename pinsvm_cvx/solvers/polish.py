"""Removing the last digits of a solver's error from its answer, and no more than those."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from pinsvm_cvx.certificates.certificate import Certificate, Polish
from pinsvm_cvx.losses.function import Array, ConvexFunction
from pinsvm_cvx.modeling.form import Form, breaks
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.solvers.result import Fit, Options, Problem, why_not_native

# A polish may move the solver's own objective by this share of the part of it that depends on the model. An answer
# that needs more is to another problem, or is no answer.
_LAST_DIGITS = 1e-3
_NEARLY_FEASIBLE = 1e-2  # the infeasibility up to which a solver's objective still says where it is
_NEARLY_ZERO = 1e-9  # of ΣC: the same allowance where the optimum may be zero, and so has no share


def candidates(problem: Problem, solution: Solution, options: Options, may_polish: bool) -> Iterator[Fit]:
    """Models to store, the sparsest first."""
    if not isinstance(problem, Form):
        yield Fit.of(problem, solution, options.tol)
        return
    if problem.has_intercept:
        solution = replace(solution, z=None)
    raw = Fit.of(problem, solution, options.tol)
    if problem.L.is_piecewise_quadratic:
        s = _snapped(problem, raw.certificate)
        if may_polish or np.abs(s - raw.certificate.s).max() <= options.tol * np.abs(s).max():
            snapped = Fit.of(problem, replace(solution, lam=problem.lam(s)), options.tol)
            if _is_near(problem, raw.certificate, snapped.certificate, options.form):
                yield snapped
        if may_polish and not why_not_native(problem):
            from pinsvm_cvx.solvers import native

            fit = native.polish(problem, raw, s, options)
            polish = Polish(fit.n_iter, raw.certificate.relative_gap)
            if _is_near(problem, raw.certificate, fit.certificate, options.form):
                yield replace(fit, certificate=replace(fit.certificate, polish=polish))
    yield raw


def _variation(problem: Form, certificate: Certificate, lam: Array) -> float:
    """About how much f varies over the rows, or would if the terms of w did not cancel."""
    return problem.radius * max(certificate.norm_w or 0.0, problem.radius * float(np.linalg.norm(lam)))


def _is_near(problem: Form, raw: Certificate, new: Certificate, form: str) -> bool:
    """Whether the solver's own side of the problem was all but solved."""
    size, lam = problem.target_size or inf, np.abs(new.lam) / abs(problem.scale)
    variation = _variation(problem, new, lam)
    unit = max(abs(new.primal), new.gap / new.relative_gap if 0 < new.relative_gap < inf else 0.0)
    if problem.D is None and lam.any():  # at small C the objective is almost a constant
        unit = min(unit, abs(problem.scale) * lam.sum() * min(size, variation))
    allowed = _LAST_DIGITS * unit
    if problem.D is not None or not lam.any():  # the optimum may be zero
        allowed += _NEARLY_ZERO * abs(problem.scale) * problem.C.sum()
    is_dual_near = raw.dual_feasibility <= _NEARLY_FEASIBLE and abs(raw.dual - new.dual) <= allowed
    is_primal_near = raw.primal_feasibility <= _NEARLY_FEASIBLE and abs(raw.primal - new.primal) <= allowed
    return is_dual_near or (form == "primal" and is_primal_near)


def _snapped(problem: Form, raw: Certificate) -> Array:
    """Put on a kink of L* each multiplier that is nearer to it than its u is to leaving the kink's range."""
    u, s = raw.u, raw.s
    variation = _variation(problem, raw, problem.lam(s))
    size = problem.target_size or np.abs(u).mean()
    variation = min(size, variation) if problem.D is None else size
    t = np.abs(s).max() / variation if variation and s.any() else 1.0

    def snapped(rows: slice, conjugate: ConvexFunction) -> Array:
        moved = conjugate.prox(s[rows] + t * u[rows], t)
        return np.where(np.isin(moved, breaks(conjugate)), moved, s[rows])

    return problem.balanced(problem.L.conjugate.each(snapped))
