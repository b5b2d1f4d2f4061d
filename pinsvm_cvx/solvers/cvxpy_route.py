"""Solve through cvxpy: ask, snap, certify; then polish, and ask for more, until the certificate holds."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from math import inf

import cvxpy as cp
import numpy as np

from pinsvm_cvx.certificates.certificate import certify
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.modeling.problem import Problem
from pinsvm_cvx.runtime.machine import interruptibly
from pinsvm_cvx.solvers.backends import Backend, backend
from pinsvm_cvx.solvers.programs import Program, Programs, build
from pinsvm_cvx.solvers.result import CannotRun, Fit, Options, SolverFailure, better

_FAR_BOUND = 1e3  # an R beyond this rarely binds, and ruins a solver's scaling
_NEAR = 0.1  # a solver that ran out of iterations further off than this has not solved the problem


def solve(problem: Problem, options: Options, programs: Programs | None = None) -> Fit:
    problem = replace(problem, space=problem.space.in_memory)
    entry, best, n_iter, failure = backend(options.solver), None, 0, ""
    for stated in _statements(problem):
        program = programs.get(stated, options.form) if programs else build(stated, options.form)
        for accuracy in entry.accuracies(options.tol):
            settings = entry.options(accuracy, options.max_iter) | options.solver_options
            try:
                w, lam = _run(program, entry, options, settings)
            except SolverFailure as error:
                failure = str(error)
                continue
            steps = program.problem.solver_stats.num_iters or 0
            n_iter += steps
            ran_out = program.problem.status == cp.USER_LIMIT or steps >= (options.max_iter or inf)
            cut_short = ran_out and bool(options.max_iter or options.solver_options)  # by the user's own limit
            for fit in _candidates(problem, w, lam, options, 0.0 if cut_short else _NEAR if ran_out else inf):
                if program.problem.status == cp.OPTIMAL and not options.solver_options:
                    fit.certificate.claimed = float(program.problem.value), accuracy
                best = better(best, fit)
                if best.certificate.ok:
                    break
            assert best is not None
            best.n_iter = n_iter
            if best.certificate.ok or cut_short:
                return best
            if ran_out:  # it would only retrace its steps
                break
    if best is None:
        raise SolverFailure(
            f"{options.solver} returned no solution for the {options.form} of {problem.model.loss.name} ({failure}). "
            + (problem.model.doubt or "Rescale the features, or try the other form or solver='auto'")
            + "."
        )
    return best


def _statements(problem: Problem) -> Iterator[Problem]:
    """What to hand to the solver. Its answer is certified for the problem as given either way."""
    if _FAR_BOUND < problem.model.R < inf and (free := problem.with_bound(inf)).is_bounded:
        yield free
    yield problem


def _run(program: Program, entry: Backend, options: Options, settings: dict) -> tuple[Array | None, Array]:
    stated = program.problem
    try:
        data, chain, inverse = stated.get_problem_data(options.solver.upper(), solver_opts=dict(settings))
    except cp.SolverError:
        raise CannotRun(
            f"solver {options.solver!r} lacks the cones or the quadratic objective of this problem. Use 'clarabel'."
        ) from None
    try:
        # No warm start: OSQP can return its previous answer when a parameter changes the sparsity.
        answer = interruptibly(lambda: chain.solve_via_data(stated, data, False, options.verbose, dict(settings)))
        if entry.was_interrupted(answer):
            raise KeyboardInterrupt
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the certificate says how inaccurate
            stated.unpack_results(answer, chain, inverse)
    except cp.SolverError as error:
        raise SolverFailure(str(error.__cause__ or error.__context__ or "it reported an error")) from error
    w, lam = program.variables.solution()
    if lam is None or program.problem.status in cp.settings.INF_OR_UNB or not np.isfinite(lam).all():
        raise SolverFailure(f"its status is {program.problem.status}")
    return w, lam


def _candidates(problem: Problem, w: Array | None, lam: Array, options: Options, near: float) -> Iterator[Fit]:
    """Models to store, the sparsest first. Only an answer whose relative gap is below `near` is polished.

    A kernel model is stored as its multipliers in either form.
    """
    explicit = w if isinstance(problem.space, LinearSpace) else None

    def fit(lam: Array) -> Fit:
        w = problem.space.weights(problem.y * lam) if explicit is None else explicit
        return Fit(w, certify(problem, w, lam, options.tol))

    raw = fit(lam)
    polish = raw.certificate.relative_gap < near
    if isinstance(problem.L, PLQ):
        s = _snapped(problem, problem.L, raw)
        if polish or np.abs(s - raw.certificate.s).max() <= options.tol * np.abs(s).max():
            yield fit(problem.lam(s))
        if polish:
            from pinsvm_cvx.solvers.native import polish as newton_steps

            yield newton_steps(problem, raw, s, options)
    yield raw


def _snapped(problem: Problem, L: PLQ, fit: Fit) -> Array:
    """Put on a kink of L* each multiplier that is nearer to it than its u is to leaving the kink's range."""
    u, s, lam = fit.certificate.u, fit.certificate.s, fit.certificate.lam
    variation = min(1.0, problem.radius * max(fit.certificate.norm_w, problem.radius * float(np.linalg.norm(lam))))
    t = np.abs(s).max() / variation if variation and s.any() else 1.0
    moved = L.conjugate().prox(s + t * u, t)
    return problem.balanced(np.where(np.isin(moved, L.s), moved, s))
