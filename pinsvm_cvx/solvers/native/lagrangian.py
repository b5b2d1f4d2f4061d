"""The native solver in the primal: an augmented Lagrangian method whose steps see only the rows near a kink.

Each round minimises the primal with the loss smoothed about the current multipliers, takes the result's
multipliers as the next centre, and sharpens the smoothing. A large problem starts from a sample of its rows.
A loss without kinks needs no smoothing, and the method is then Newton's own.
"""

from math import inf, sqrt

import numpy as np

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.runtime.machine import require_memory
from pinsvm_cvx.solvers.native.curved import CurvedNewton, LinearNewton
from pinsvm_cvx.solvers.native.design import Design
from pinsvm_cvx.solvers.native.kernel_newton import KernelNewton
from pinsvm_cvx.solvers.native.newton import Newton, Rows
from pinsvm_cvx.solvers.native.run import AIM, Run
from pinsvm_cvx.solvers.native.scalars import beside
from pinsvm_cvx.solvers.native.smoothing import UNSMOOTHED, within_reach
from pinsvm_cvx.solvers.native.tables import group_bounds

FIRST_PENALTY = 0.5  # t, for slopes and targets of about 1
_MOST_STIFFNESS = 1e3  # of one row at first, t·C·‖x‖², beside the norm's 1. From more, Newton's method crawls.
_SYSTEM_BYTES = 32  # per entry of the Hessian, with its factor and their copies
_THINNING = 5  # each sample has this many times the rows of the one before
_LEAST_RUNS, _LONGEST_RUN = 200, 256  # so many runs still follow data that are sorted; longer ones are read no faster
_WORTH_SCREENING = 40_000  # entries of X
_MOST_NEAR = 0.7  # the share of the rows above which leaving out the others saves less than it costs
_MOST_SCREENINGS, _WIDENING = 4, 3  # tries in a round, each with this many times the reach of the last
_MOST_SCREENED_STEPS = 50  # before all rows are checked
_MOST_OVERREACHING = 1 / 8  # the share of the rows that may move beyond their reach before a screened step is undone
_ROOM_TO_BALANCE = 1.2  # times the imbalance, that the near rows' multipliers must be able to take up
_REACH = 1.5  # times a row's move in the last round. The next should move it less.
_SAMPLING_REACH = 4  # times a sample's standard error
_FEWEST_SAMPLED, _FEWEST_SAMPLED_PER_VARIABLE = 500, 8  # rows; a smaller sample's fit is no guide
_WORTH_ESTIMATING = 30  # times tol; a round that moves s by more is not the last
_MANY_STEPS = 100  # after which every round is estimated, so that a stall is noticed
_PROGRESS = 0.8  # a round is idle unless it brings the gap below this share of the least so far
_GROWTH = ((1, 20), (3, 6), (7, 3), (inf, 2))  # of t, after a round of at most so many steps
_LARGEST_PENALTY = 1e-2 / EPS  # beyond it, the last digit of u decides s
_MOST_IDLE_ROUNDS = 12
_MOST_UNSMOOTHED_STEPS = 400
_MOST_REFUSALS = 4  # certificates that fail where the gradient said that they would hold


def solve(run: Run, s: Array, v: Array | None = None, t: float | None = None) -> Array:
    """Solve from the multipliers s and, if given, v = (w, z, b) and the penalty t. Returns the last s."""
    problem, m = run.problem, len(s)
    assert isinstance(problem.space, LinearSpace)
    n = problem.space.d + len(problem.c)
    require_memory(_SYSTEM_BYTES * n**2, f"Newton's method on {n:,} variables", "Use fewer rows or features.")
    design = Design(problem.space.X if problem.D is None else beside(problem.space.X, problem.D))
    t = t or _first_penalty(problem)
    newton = (LinearNewton if run.is_curved else Newton)(run, design, np.zeros(design.d + 1) if v is None else v, t)
    if isinstance(newton, CurvedNewton):
        return _curved(newton, s, from_samples=v is None)
    reach = _from_samples(run, newton, s) if v is None else inf
    return _rounds(newton, _started(newton, np.arange(m), problem.C, s), reach)


def solve_in_the_span(run: Run, s: Array, v: Array | None = None, t: float | None = None) -> Array:
    """As `solve`, for any kernel: v holds the coefficients of the rows in w, and b."""
    v = np.zeros(len(s) + 1) if v is None else v
    return _curved(KernelNewton(run, v, t or _first_penalty(run.problem)), s, from_samples=False)


def _first_penalty(problem: Form) -> float:
    """It smooths the loss over about the size of the targets. At a large C that would be a hard margin at once."""
    stiffness = max(problem.C.max() * problem.radius**2, 1e-300)
    return min(FIRST_PENALTY / (problem.target_size or 1.0), _MOST_STIFFNESS / stiffness)


def _curved(newton: CurvedNewton, s: Array, from_samples: bool) -> Array:
    """Without smoothing if the loss has no kinks, and z needs no proximal term."""
    run, is_smooth = newton.run, newton.polyline.is_smooth and not newton.free
    newton.t = UNSMOOTHED if is_smooth else newton.t
    if from_samples:
        _from_samples(run, newton, s)
    rows = _started(newton, np.arange(len(s)), run.problem.C, s)
    if not is_smooth:
        return _rounds(newton, rows, inf)
    _unsmoothed(newton, rows)
    return rows.s


def _unsmoothed(newton: CurvedNewton, rows: Rows) -> None:
    run, refusals = newton.run, 0
    goal = run.tol / 2
    newton.respond(rows)
    for steps in range(_MOST_UNSMOOTHED_STEPS + 1):
        shortfall = newton.shortfall(rows)
        run.note("Newton", shortfall, len(rows.s))
        if (
            (shortfall > goal or newton.has_drifted(rows))
            and steps < _MOST_UNSMOOTHED_STEPS
            and not run.is_over
            and newton.step(rows)
        ):
            continue
        newton.certify(rows)
        if run.is_over or refusals == _MOST_REFUSALS:
            return
        goal, refusals = max(min(goal, shortfall) / 5, goal / 1000), refusals + 1
        newton.refine(rows)
        newton.start(rows, rows.y * run.problem.lam(rows.s))  # the first multipliers' round-off may exceed the last


def _rounds(newton: Newton, rows: Rows, reach: Array | float) -> Array:
    run, m = newton.run, len(rows.s)
    goal, least, idle = AIM * run.tol, inf, 0
    while True:
        before = rows.u.copy()
        steps = _round(newton, rows, reach)
        estimate = newton.moved / (rows.C @ np.abs(rows.s) or 1.0)  # a cheap screen: the gap is of this order or more
        if estimate <= _WORTH_ESTIMATING * run.tol or run.n_iter > _MANY_STEPS:
            estimate = newton.estimate(rows)
            least, idle = (estimate, 0) if estimate < _PROGRESS * least else (least, idle + 1)
            if idle:
                newton.refine(rows)
        run.note("Newton", estimate, int(np.count_nonzero(rows.theta)))
        if estimate <= goal or run.is_over or idle > _MOST_IDLE_ROUNDS:
            del before
            newton.certify(rows)
            if run.is_over or idle > _MOST_IDLE_ROUNDS:
                return rows.s
            goal, idle, before = goal / 4, idle + 2, rows.u.copy()
        du = np.abs(np.subtract(rows.u, before, out=before), out=before)
        du += sqrt(du @ du / m)
        reach = np.multiply(du, _REACH, out=du)
        newton.t = newton.t / 10 if newton.is_held_back else min(newton.t * _growth(steps), _LARGEST_PENALTY)
        newton.recentre(rows)


def _growth(steps: int) -> float:
    """The easier the last round, the more the next is sharpened."""
    return next(growth for most_steps, growth in _GROWTH if steps <= most_steps)


def _started(newton: Newton, index: Array, C: Array, s: Array) -> Rows:
    problem = newton.run.problem
    y = problem.y if len(index) == len(problem.y) else problem.y[index]
    e = problem.e[index] if np.ndim(problem.e) else problem.e
    u = e + (newton.design.margins(index, y, newton.v) if newton.v.any() else np.zeros(len(y)))
    bounds = np.searchsorted(index, group_bounds(problem.L, len(problem.y)))
    rows = Rows(index, y, C, np.empty(len(y)), u, s, np.zeros(len(y)), bounds)
    newton.recentre(rows)
    newton.start(rows, y * (C * s + problem.t[index]) if problem.has_linear_term else y * C * s)
    return rows


def _from_samples(run: Run, newton: Newton, s: Array) -> float:
    """Fit ever larger samples, each smoothed about as widely as its sampling error. Gives the last one's error."""
    problem, d, reach = run.problem, newton.d + 1, inf
    fewest = max(_FEWEST_SAMPLED_PER_VARIABLE * d, _FEWEST_SAMPLED)
    strides = [_THINNING**k for k in range(1, 9) if len(s) // _THINNING**k >= fewest]
    if not strides or problem.has_linear_term:
        return reach
    classes = [
        (group.start or 0) + rows
        for group, _ in problem.L.groups
        for y in (-1, 1)
        if len(rows := np.flatnonzero(problem.y[group] == y))
    ]
    usual, in_runs = newton.t, isinstance(newton, CurvedNewton)  # its every step reads all rows of a sample
    totals = [problem.C[rows].sum() for rows in classes]
    for stride in reversed(strides):
        parts = [_thinned(rows, max(1, min(stride, len(rows) // (2 * d))), in_runs) for rows in classes]
        C = np.concatenate(
            [problem.C[rows] * (total / problem.C[rows].sum()) for rows, total in zip(parts, totals, strict=True)]
        )
        index = np.concatenate(parts)
        if in_runs:
            order = np.argsort(index, kind="stable")
            index, C = index[order], C[order]
        _round(newton, _started(newton, index, C, s[index]), reach)
        error = sqrt(d / len(index))
        newton.t, reach = max(newton.t, usual / error), _SAMPLING_REACH * error * (problem.target_size or 1.0)
    return reach


def _thinned(rows: Array, stride: int, in_runs: bool) -> Array:
    """About one row in `stride`. Runs of neighbours are read from memory several times as fast as single rows."""
    length = min(len(rows) // (stride * _LEAST_RUNS), _LONGEST_RUN) if in_runs else 0
    chosen = rows[rows % (stride * length) < length] if length > 1 else rows[:0]
    return chosen if 2 * stride * len(chosen) > len(rows) else rows[::stride]  # labels may repeat as the runs do


def _round(newton: Newton, rows: Rows, reach: Array | float) -> int:
    """Minimise the smoothed primal. Rows whose u is not expected to `reach` a kink are left out, then checked."""
    steps = 0
    newton.respond(rows)
    for _ in range(_MOST_SCREENINGS):
        if (chosen := _near(newton, rows, reach)) is None:
            break
        near, before = rows[chosen], (newton.v.copy(), newton.r.copy())
        steps += newton.minimise(near, most=_MOST_SCREENED_STEPS)
        du = newton.design.margins(rows.index, rows.y, newton.v - before[0])
        if np.count_nonzero(np.abs(du) > reach) > _MOST_OVERREACHING * len(du):  # the other rows might have stopped it
            newton.v, newton.r = before
        else:
            rows.u += du
            rows.centre[chosen], rows.u[chosen], rows.s[chosen] = near.centre, near.u, near.s
            newton.respond(rows)
            if newton.is_settled or newton.run.is_over:
                return steps
        reach = reach * _WIDENING
    return steps + newton.minimise(rows)


def _near(newton: Newton, rows: Rows, reach: Array | float) -> Array | None:
    """The rows within reach of a kink, unless they are most rows, or too few to bring yᵀλ to zero."""
    m, pieces = len(rows.u), newton.run.pieces
    if isinstance(newton, CurvedNewton):  # the multipliers of curved pieces all move
        return None
    if m * newton.d <= _WORTH_SCREENING or (isinstance(reach, float) and reach == inf):
        return None
    near = np.zeros(m, bool)
    reach = np.full(m, reach) if isinstance(reach, float) else reach
    within_reach(pieces, rows.bounds, newton.t, rows.centre, rows.u, reach, near)
    chosen = near.nonzero()[0]
    if not newton.d < len(chosen) < _MOST_NEAR * m:
        return None
    s, rising = rows.s[chosen], rows.y[chosen] * newton.r[-1] < 0
    counts = np.diff(np.searchsorted(chosen, rows.bounds))
    room = rows.C[chosen] @ np.where(rising, pieces[:, -1, 1].repeat(counts) - s, s - pieces[:, 0, 0].repeat(counts))
    return chosen if room > _ROOM_TO_BALANCE * abs(newton.r[-1]) else None
