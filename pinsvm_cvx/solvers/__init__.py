"""Problem in, certified fit out; and the rule for "auto".

Every solver is a function solve(problem, options, start) that returns a `Fit`. `start` is an earlier fit on the same
rows, which it may begin from.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf

from pinsvm_cvx.duality import short
from pinsvm_cvx.duality.program import Program
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.function import NotConic
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.reporting.errors import CannotRun, SolverFailure
from pinsvm_cvx.solvers import cvxpy_route, descent
from pinsvm_cvx.solvers.result import Fit, Options, Problem, better, why_not_native
from pinsvm_cvx.solvers.uniqueness import is_determined

__all__ = ["Fit", "Options", "Problem", "is_native", "solve"]

_SECOND_OPINION_ENTRIES = 1_000_000  # of a problem that Clarabel tries if the native solver fails: a few seconds' work


def solve(problem: Problem, options: Options, start: Fit | None = None, by_hand: Program | None = None) -> Fit:
    """`by_hand` is a dual that a cvxpy solver is given in place of the derived one."""
    if problem.subtracted:  # never warm: the local optimum must not depend on earlier fits
        return descent.solve(problem, options, _convex)
    fit = _convex(problem, options, start, by_hand)
    if start and fit.solver == "native" and isinstance(problem, Form) and not is_determined(problem, fit.certificate.s):
        return _convex(problem, options, None, by_hand)  # so that the start does not choose among equal optima
    return fit


def _convex(problem: Problem, options: Options, start: Fit | None, by_hand: Program | None = None) -> Fit:
    if isinstance(problem, Form):
        problem.check_bounded()
    if not options.may_be_native:
        return cvxpy_route.solve(problem, replace(options, form=chosen_form(problem, options)), by_hand)
    best: Fit | None = None
    if not (obstacle := why_not_native(problem)):
        from pinsvm_cvx.solvers import native

        assert isinstance(problem, Form)
        best = native.solve(problem, options, start if start and _has_the_shape_of(start, problem) else None)
        is_final = options.solver.lower() == "native" or best.n_iter >= (options.max_iter or inf)
        if best.certificate.ok or is_final or short.size(problem) > _SECOND_OPINION_ENTRIES:
            if not best.certificate.ok and problem.D is not None:
                native.scalars.check_bounded(problem)
            return best
    elif options.solver.lower() == "native":
        raise CannotRun(f"solver 'native' {obstacle}. Use solver='auto' or 'clarabel'.")
    return _by_clarabel(problem, options, by_hand, best)


def _by_clarabel(problem: Problem, options: Options, by_hand: Program | None, best: Fit | None) -> Fit:
    """The better of `best` and Clarabel's fit: in the smaller form, and in the other if that is not certified."""
    first, failure = chosen_form(problem, options), None
    for form in (first, "dual" if first == "primal" else "primal") if options.form == "auto" else (first,):
        try:
            best = better(best, cvxpy_route.solve(problem, replace(options, solver="clarabel", form=form), by_hand))
        except SolverFailure as error:
            failure = error
        except NotConic:
            if best is None:
                raise
            break
        if best and best.certificate.ok:
            break
    if best is None:
        assert failure is not None
        raise failure
    return best


def is_native(problem: Problem, options: Options) -> bool:
    """Whether the fit goes to the native solver first."""
    return options.may_be_native and not why_not_native(problem)


def chosen_form(problem: Problem, options: Options) -> str:
    """The form that a cvxpy solver is given: unless one is asked for, the one with the smaller matrix."""
    if options.form != "auto":
        return options.form
    is_kernel = isinstance(problem, Form) and not (
        isinstance(problem.space, LinearSpace) and problem.space.d < problem.space.m
    )
    return "dual" if is_kernel else "primal"


def _has_the_shape_of(start: Fit, problem: Form) -> bool:
    """Whether an earlier fit is one of a problem of this shape."""
    solution, length = start.solution, problem.space.d if isinstance(problem.space, LinearSpace) else problem.space.m
    sizes = [len(part) for part in (solution.w, solution.z, solution.lam) if part is not None]
    return len(start.certificate.groups) == len(problem.L.groups) and sizes == [length, len(problem.c), len(problem.y)]
