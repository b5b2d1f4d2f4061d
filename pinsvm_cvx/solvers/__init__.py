"""Problem in, certified fit out; and the rule for "auto"."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from typing import TYPE_CHECKING

from scipy import sparse

from pinsvm_cvx.kernels import LinearSpace, Space
from pinsvm_cvx.losses.function import Difference
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.modeling.problem import Model, Problem
from pinsvm_cvx.runtime.machine import require_memory
from pinsvm_cvx.solvers import concave_convex
from pinsvm_cvx.solvers.result import CannotRun, Fit, Options, SolverFailure, better

if TYPE_CHECKING:
    from pinsvm_cvx.solvers.programs import Programs

__all__ = ["CannotRun", "Fit", "Options", "SolverFailure", "Sweep", "check_cvxpy_memory", "is_native", "solve"]

_CVXPY_BYTES_PER_ENTRY, _CVXPY_BYTES_PER_ROW = 320, 6000  # measured on RRMM: cvxpy's copies, the solver's factor
_SECOND_OPINION_ENTRIES = 1_000_000


@dataclass(eq=False)
class Sweep:
    """What one fit leaves for the next on the same rows: a start, and cvxpy's compiled problems."""

    last: Fit | None = None
    programs: Programs | None = None


def solve(problem: Problem, options: Options, sweep: Sweep | None = None) -> Fit:
    loss = problem.model.loss.function
    if isinstance(loss, Difference):  # never warm: the local optimum must not depend on earlier fits
        return concave_convex.solve(problem, loss, options, lambda step, last: _convex(step, options, Sweep(last)))
    fit = _convex(problem, options, sweep)
    if sweep:
        sweep.last = fit
    return fit


def is_native(model: Model, options: Options) -> bool:
    """Whether the fit goes to the native solver first."""
    return options.solver.lower() in ("auto", "native") and isinstance(model.L, PLQ)


def _convex(problem: Problem, options: Options, sweep: Sweep | None) -> Fit:
    problem.check_bounded()
    solver = options.solver.lower()
    if solver not in ("auto", "native"):
        return _through_cvxpy(problem, options, sweep)
    best: Fit | None = None
    if is_native(problem.model, options):
        from pinsvm_cvx.solvers import native

        best = native.solve(problem, options, sweep.last if sweep else None)
        if best.certificate.ok or solver == "native" or _entries(problem.space) > _SECOND_OPINION_ENTRIES:
            return best
    elif solver == "native":
        raise CannotRun(
            f"solver 'native' needs a piecewise linear-quadratic loss, and {problem.model.loss.name} is not one. "
            "Use solver='auto' or 'clarabel'."
        )
    if best and best.n_iter >= (options.max_iter or inf):
        return best
    first = _faster_form(problem)
    for form in (first, "dual" if first == "primal" else "primal") if options.form == "auto" else (options.form,):
        with suppress(SolverFailure):
            best = better(best, _through_cvxpy(problem, replace(options, solver="clarabel", form=form), sweep))
            if best.certificate.ok:
                break
    if best is None:
        advice = problem.model.doubt or "Rescale the features"
        raise SolverFailure(f"Clarabel returned no solution for {problem.model.loss.name}. {advice}.")
    return best


def _faster_form(problem: Problem) -> str:
    return "primal" if isinstance(problem.space, LinearSpace) and problem.space.d < problem.space.m else "dual"


def _through_cvxpy(problem: Problem, options: Options, sweep: Sweep | None) -> Fit:
    check_cvxpy_memory(problem.space)
    from pinsvm_cvx.solvers import cvxpy_route, programs

    if options.form == "auto":
        options = replace(options, form=_faster_form(problem))
    if sweep and not sweep.programs:
        sweep.programs = programs.Programs()
    fit = cvxpy_route.solve(problem, options, sweep.programs if sweep else None)
    return replace(fit, solver=options.solver.lower(), form=options.form)


def _entries(space: Space) -> float:
    """The size of the matrix that cvxpy would be given."""
    if not isinstance(space, LinearSpace):
        return space.m**2
    return space.X.nnz if sparse.issparse(space.X) else space.X.size


def check_cvxpy_memory(space: Space) -> None:
    entries = _entries(space)
    require_memory(
        _CVXPY_BYTES_PER_ENTRY * entries + _CVXPY_BYTES_PER_ROW * space.m,
        f"Through cvxpy, this problem of {space.m:,} rows (its matrix alone is {8e-9 * entries:,.1f} GB)",
        "Use solver='native', which stores no such matrix (for piecewise linear-quadratic losses), or fewer rows.",
    )
