"""A descent to a stationary point, for losses L − H with L and H convex.

Replacing H by its tangent at any `anchor` bounds the objective from above, by a convex problem. The concave-convex
procedure solves that problem, moves the anchor to its answer, and repeats.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.duality.conic import ConicProblem
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.polyline import polyline_of
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.relaxation import relaxed
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.reporting.errors import NoSolution, SolverFailure
from pinsvm_cvx.solvers import rays
from pinsvm_cvx.solvers.result import Fit, Options, Problem, why_not_native
from pinsvm_cvx.solvers.starts import lower_start

ConvexSolver = Callable[[Problem, Options, Fit | None], Fit]

_MOST_STEPS = 1000  # against a descent that never settles
_LOOSEST = 1e-2  # the tolerance of a first step that others are sure to follow
_BEFORE_NEWTON = 0.1  # the same if Newton's steps follow, for which it need only choose the valley
_GAP_SHARE = 0.03  # a later step is solved to this share of the gap that is left, so that its error hides no descent
_TIGHTEST = 1e-3  # times tol. A step that still rises is no step.
_NO_VIOLATION = 1e-8  # a mean slack, as a share of its loss's scale, that a solver cannot tell from zero
_CLEAR_VIOLATION = 100  # times tol and the losses' size. A smaller least violation may be the descent's own error.
_RUNAWAY = 10  # where a loss falls without limit, the model's ray is tested each time that u has grown by this factor


def solve(problem: Problem, options: Options, convex: ConvexSolver) -> Fit:
    """A stationary point, unless the objective is found to have no lower bound."""
    if not isinstance(problem, Form):
        return _with_cones(problem, options, convex)
    if not (ends := rays.falling_ends(problem)):
        return _from_two_starts(problem, options, convex)
    for z in np.eye(len(problem.c)):
        rays.check_ray(problem, Solution(None, z, np.zeros(len(problem.y))))
    with np.errstate(all="ignore"):  # a step may run away until it overflows
        fit = _from_two_starts(problem, options, convex, may_fall=True)
    rays.check_ray(problem, fit.solution)
    remark = f"The loss falls without limit as u → {' or '.join(ends)}, so the objective may have no minimum."
    return replace(fit, certificate=replace(fit.certificate, remarks=(*fit.certificate.remarks, remark)))


def _with_cones(problem: ConicProblem, options: Options, convex: ConvexSolver) -> Fit:
    """Descend from the tangents at u = 0, or else from a feasible point.

    A convex bound in a constraint cuts off points that meet it, and may cut off all. A first descent then minimises
    the constraints' violation. The bounds that touch the losses at its end do not cut off that point.
    """
    try:
        return Descent(problem, options, convex).run(np.zeros(len(problem.anchor)))
    except (NoSolution, SolverFailure):
        if not (relaxation := relaxed(problem.part)):
            raise
    options.say("looking for a feasible point")
    search = ConicProblem(relaxation)
    nearest = Descent(search, options, convex, goal=_NO_VIOLATION).run(np.zeros(len(search.anchor)))
    assert nearest.solution.anchor is not None
    search.at(nearest.solution.anchor).assign(nearest.solution)
    least = nearest.certificate
    size = max(1.0, *(bound.size() / bound.node.loss.function.curve.scale for bound in search.explicit.bounds))
    if least.ok and not least.is_local and least.primal > _CLEAR_VIOLATION * options.tol * size:
        raise NoSolution("is infeasible: no function meets all its constraints on these rows.")
    try:
        fit = Descent(problem, options, convex).run(_arguments(problem))
    except (NoSolution, SolverFailure):
        if least.primal <= _NO_VIOLATION:
            raise
        raise NoSolution(
            "could not be fitted: no function was found that meets all its constraints on these rows. There may be "
            "one, since the search for it is local. Loosen the bound on the loss."
        ) from None
    return replace(fit, n_iter=nearest.n_iter + fit.n_iter)


def _from_two_starts(problem: Form, options: Options, convex: ConvexSolver, may_fall: bool = False) -> Fit:
    """Descend from the tangents at u = 0, and again from a second start if that is already lower than the result."""
    descent = Descent(problem, options, convex, may_fall)
    fit = descent.run(np.zeros(len(problem.y)))
    # With a kernel and a piecewise linear H, L-BFGS seldom ends lower, and takes many times as long as the descent.
    if descent.ends and not isinstance(problem.space, LinearSpace):
        return fit
    if (u := lower_start(problem, fit.certificate.primal, options.tol)) is not None:
        options.say("a second start is lower")
        other = Descent(problem, options, convex, may_fall, is_near=True).run(u)
        is_lower = np.sign(problem.scale) * (other.certificate.primal - fit.certificate.primal) < 0
        if (other.certificate.ok, is_lower) > (fit.certificate.ok, False):
            return replace(other, n_iter=fit.n_iter + other.n_iter)
    return fit


@dataclass(eq=False)
class Descent:
    """One descent. `last` is its lowest point, judged by the loss itself; `steps` are what the solvers certified."""

    problem: Problem
    options: Options
    convex: ConvexSolver
    may_fall: bool = False  # whether a loss falls without limit
    is_near: bool = False  # whether the first anchor is almost stationary, so that a rough step would lose ground
    goal: float = -np.inf  # an objective that is low enough to stop at
    last: Fit | None = None
    objectives: list[float] = field(default_factory=list)
    steps: list[Certificate] = field(default_factory=list)
    n_iter: int = 0

    def __post_init__(self) -> None:
        problem = self.problem
        self.sense = np.sign(problem.scale) if isinstance(problem, Form) else problem.sense
        self._tested_size = 0.0  # of u, where a ray was last tested
        self.is_native = self.options.may_be_native and not why_not_native(problem)
        # The tangents of a piecewise linear H are finitely many, so its steps end by themselves.
        self.ends = isinstance(problem, Form) and all(
            H.pieces() and not any(piece.a for piece in H.pieces()) for _, H in problem.subtracted
        )

    def run(self, anchor: Array) -> Fit:
        """The anchor runs ahead of the last point, as in Nesterov's method, until a step fails to descend."""
        tol, may_be_rough = self.options.tol, self.is_native and not self.ends and self._has_no_bounds()
        accuracy = max(tol, _LOOSEST) if may_be_rough and not self.is_near else tol
        step, u, streak, has_newton = None, anchor, 0, self._is_smooth()
        accuracy = _BEFORE_NEWTON if has_newton and accuracy > tol else accuracy
        for _ in range(_MOST_STEPS):
            try:
                step = self._convex_step(anchor, accuracy, step)
            except (NoSolution, SolverFailure):
                if not streak:
                    raise
                anchor, streak = u, 0  # bounds that touch ahead of the last point may cut off every point
                continue
            fit, reached = self._judged(step)
            is_solved = step.certificate.ok
            if not is_solved and self.steps and not streak:
                break
            if (is_solved or not self.steps) and self._keep(fit, step, is_final=fit.certificate.ok and not streak):
                if fit.certificate.ok or not is_solved or fit.certificate.primal <= self.goal:
                    break
                if has_newton and (found := self._newton(fit)):
                    fit, reached, u = found, found.certificate.u, found.certificate.u
                    if fit.certificate.ok:
                        break
                has_newton, streak = False, streak + (len(self.steps) > 1 and not self.ends)
                anchor, u = reached + streak / (streak + 3) * (reached - u), reached
                if may_be_rough:
                    accuracy = min(accuracy, max(tol / 2, _GAP_SHARE * fit.certificate.relative_gap))
            elif streak:
                anchor, streak = u, 0
            elif accuracy > _TIGHTEST * tol:  # the step rose by its own error
                accuracy /= 10
            else:
                break
        return self._result()

    def _has_no_bounds(self) -> bool:
        """Otherwise a rough step could overstep one, and look lower than any point that does not."""
        return isinstance(self.problem, Form) and self.problem.L.is_finite

    def _is_smooth(self) -> bool:
        problem = self.problem
        if not (self.is_native and isinstance(problem, Form) and problem.L.single and problem.D is None):
            return False
        return polyline_of(problem.L.single, problem.subtracted[0][1]).is_smooth

    def _convex_step(self, anchor: Array, accuracy: float, last: Fit | None) -> Fit:
        problem = self.problem
        try:
            fit = self.convex(
                _majorised(problem, anchor), replace(self.options, tol=accuracy, keeps_factors=True), last
            )
        except NoSolution:
            if isinstance(problem, Form) and problem.is_feasible_at_zero:
                raise NoSolution(rays.UNBOUNDED) from None
            raise
        self.n_iter += fit.n_iter
        if accuracy < self.options.tol:  # the extra digits were a wish, and not a condition
            fit = replace(fit, certificate=replace(fit.certificate, tol=self.options.tol))
        return fit if isinstance(problem, Form) else replace(fit, solution=replace(fit.solution, anchor=anchor))

    def _judged(self, step: Fit) -> tuple[Fit, Array]:
        """A step's answer with the certificate of the loss itself, and the losses' arguments there."""
        problem, solution = self.problem, step.solution
        if isinstance(problem, Form):
            assert solution.z is not None
            g = problem.y * (problem.e - step.certificate.u) - problem.shifts(solution.z)
            judged = Fit.of(problem, solution, self.options.tol, values=g)
            u = np.clip(judged.certificate.u, *problem.L.domain)
            self._check_runaway(judged)
        else:
            judged = Fit.of(problem, solution, self.options.tol)
            u = _arguments(problem)
        certificate = replace(judged.certificate, polish=step.certificate.polish)
        return replace(step, certificate=certificate, factors=None), u

    def _check_runaway(self, fit: Fit) -> None:
        if self.may_fall and (size := np.abs(fit.certificate.u).max()) > _RUNAWAY * self._tested_size:
            assert isinstance(self.problem, Form)
            self._tested_size = size
            rays.check_ray(self.problem, fit.solution)

    def _keep(self, fit: Fit, step: Fit, is_final: bool) -> bool:
        """Add a point if it is lower. A stationary one takes the place of those that are lower by less than tol."""
        value = self.sense * fit.certificate.primal
        error = max(fit.certificate.gap, self.options.tol * abs(value))
        lower = sum(self.sense * earlier < value for earlier in self.objectives)
        if lower and not (is_final and value - error <= self.sense * self.objectives[-1]):
            return False
        kept, self.last = len(self.steps) - lower, fit
        self.objectives[kept:], self.steps[kept:] = [fit.certificate.primal], [step.certificate]
        self.options.say(f"descent step {len(self.steps)}: objective {fit.certificate.primal:.10g}")
        return True

    def _newton(self, start: Fit) -> Fit | None:
        """Newton's steps on the loss itself, which count as one step of the descent."""
        from pinsvm_cvx.solvers import native

        assert isinstance(self.problem, Form)
        fit = native.descend(self.problem, self.options, start)
        self.n_iter += fit.n_iter
        self._check_runaway(fit)
        fit = replace(fit, solver=start.solver, form=start.form)
        is_near = fit.certificate.worst <= _LOOSEST
        step = replace(
            fit, certificate=replace(fit.certificate, tol=self.options.tol if fit.certificate.ok else _LOOSEST)
        )
        return fit if is_near and self._keep(fit, step, is_final=fit.certificate.ok) else None

    def _result(self) -> Fit:
        assert self.last
        certificate = replace(self.last.certificate, steps=tuple(self.steps), descent=tuple(self.objectives))
        return replace(self.last, certificate=certificate, n_iter=self.n_iter)


def _arguments(problem: ConicProblem) -> Array:
    """The u of the losses that need convex steps, at the values that the declared variables hold."""
    return np.concatenate([bound.argument().ravel() for bound in problem.explicit.bounds])


def _majorised(problem: Problem, anchor: Array) -> Problem:
    if not isinstance(problem, Form):
        return problem.at(anchor, is_step=True)
    slopes, offset = np.zeros(len(anchor)), 0.0
    for rows, H in problem.subtracted:
        slopes[rows] = np.clip(0.0, *H.subgradient(anchor[rows]))
        offset += float(problem.C[rows] @ (slopes[rows] * anchor[rows] - H(anchor[rows])))
    t = problem.t - problem.C * slopes if slopes.any() else problem.t
    return replace(problem, t=t, constant=problem.constant + offset, subtracted=())
