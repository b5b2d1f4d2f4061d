"""A descent to a stationary point, for losses L − H with L and H convex.

Replacing H by its tangent at any `anchor` bounds the objective from above, by a convex problem. The concave-convex
procedure solves that problem, moves the anchor to its answer, and repeats.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.polyline import polyline_of
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.reporting.errors import NoSolution
from pinsvm_cvx.solvers import rays
from pinsvm_cvx.solvers.result import Fit, Options, Problem, why_not_native
from pinsvm_cvx.solvers.starts import lower_start

ConvexSolver = Callable[[Problem, Options, Fit | None], Fit]

_MOST_STEPS = 1000  # against a descent that never settles
_LOOSEST = 1e-2  # the tolerance of a first step that others are sure to follow
_BEFORE_NEWTON = 0.1  # the same if Newton's steps follow, for which it need only choose the valley
_GAP_SHARE = 0.03  # a later step is solved to this share of the gap that is left, so that its error hides no descent
_TIGHTEST = 1e-3  # times tol. A step that still rises is no step.


def solve(problem: Problem, options: Options, convex: ConvexSolver) -> Fit:
    """A stationary point, unless the objective is found to have no lower bound."""
    if not (isinstance(problem, Form) and (ends := rays.falling_ends(problem))):
        return _from_two_starts(problem, options, convex)
    for z in np.eye(len(problem.c)):
        rays.check_ray(problem, Solution(None, z, np.zeros(len(problem.y))))
    fit = _from_two_starts(problem, options, convex)
    rays.check_ray(problem, fit.solution)
    remark = f"The loss falls without limit as u → {' or '.join(ends)}, so the objective may have no minimum."
    return replace(fit, certificate=replace(fit.certificate, remarks=(*fit.certificate.remarks, remark)))


def _from_two_starts(problem: Problem, options: Options, convex: ConvexSolver) -> Fit:
    """Descend from the tangents at u = 0, and again from a second start if that is already lower than the result."""
    descent = Descent(problem, options, convex)
    fit = descent.run(np.zeros(len(problem.y) if isinstance(problem, Form) else len(problem.anchor)))
    # With a kernel and a piecewise linear H, L-BFGS seldom ends lower, and takes many times as long as the descent.
    if not isinstance(problem, Form) or (descent.ends and not isinstance(problem.space, LinearSpace)):
        return fit
    if (u := lower_start(problem, fit.certificate.primal, options.tol)) is not None:
        options.say("a second start is lower")
        other = Descent(problem, options, convex, is_near=True).run(u)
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
    is_near: bool = False  # whether the first anchor is almost stationary, so that a rough step would lose ground
    last: Fit | None = None
    objectives: list[float] = field(default_factory=list)
    steps: list[Certificate] = field(default_factory=list)
    n_iter: int = 0

    def __post_init__(self) -> None:
        problem = self.problem
        self.sense = np.sign(problem.scale) if isinstance(problem, Form) else problem.sense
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
            step = self._convex_step(anchor, accuracy, step)
            fit, reached = self._judged(step)
            is_solved = step.certificate.ok
            if not is_solved and self.steps:
                break
            if self._keep(fit, step, is_final=fit.certificate.ok and not streak):
                if fit.certificate.ok or not is_solved:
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
        except NoSolution as error:
            if isinstance(problem, Form) and problem.is_feasible_at_zero:
                raise NoSolution(rays.UNBOUNDED) from None
            if isinstance(problem, Form):
                raise
            raise NoSolution(f"{error} This was found with a convex bound in the place of its loss.") from None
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
        else:
            judged = Fit.of(problem, solution, self.options.tol)
            u = np.concatenate([bound.argument().ravel() for bound in problem.explicit.bounds])
        certificate = replace(judged.certificate, polish=step.certificate.polish)
        return replace(step, certificate=certificate, factors=None), u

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


def _majorised(problem: Problem, anchor: Array) -> Problem:
    if not isinstance(problem, Form):
        return problem.at(anchor, is_step=True)
    slopes, offset = np.zeros(len(anchor)), 0.0
    for rows, H in problem.subtracted:
        slopes[rows] = np.clip(0.0, *H.subgradient(anchor[rows]))
        offset += float(problem.C[rows] @ (slopes[rows] * anchor[rows] - H(anchor[rows])))
    t = problem.t - problem.C * slopes if slopes.any() else problem.t
    return replace(problem, t=t, constant=problem.constant + offset, subtracted=())
