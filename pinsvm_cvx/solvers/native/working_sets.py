"""The native solver in the dual: a decomposition method, which improves one working set of rows at a time.

1. Find the free multipliers, and those on a bound that violate the optimality conditions most (`dual_iterate`).
2. Improve them by SMO (`smo_rounds`). Once that has become slow, take Newton's steps on them (`newton_rounds`).
3. Update g = Kc from the rows that changed, and certify when the gap that g shows is small enough.

An intercept's equality is kept exactly, and those of other free scalars by a penalty: see `scalars`. Work is counted,
in nanoseconds of a model machine, rather than timed, so that a fit is repeatable.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.solvers.native.dual_iterate import DualIterate
from pinsvm_cvx.solvers.native.newton_rounds import Block, NewtonRounds, newton_work
from pinsvm_cvx.solvers.native.run import AIM, Run
from pinsvm_cvx.solvers.native.smo_rounds import SmoRounds
from pinsvm_cvx.solvers.result import Fit

# Violators on each side of a working set. With fewer, a round's fixed cost would outweigh its steps.
_FEWEST_VIOLATORS, _VIOLATORS_PER_FREE_ROW, _VIOLATORS_PER_ROW = 192, 1 / 4, 1 / 32
# Rows that Newton's block takes beyond the violators, since its step may make violators of them.
_SPARE_ROWS, _SPARE_PER_FREE_ROW = 16, 1 / 20

_PROGRESS = 3  # a fall of the gap by this factor counts as progress
_SWITCH_SHARE = 0.2  # Newton's steps begin when SMO has spent this share of one without progress
_MOST_SMO_ROUNDS, _MOST_NEWTON_ROUNDS = 60, 300  # without progress
_MOST_SWEEPS = 8  # of parts over the free rows without progress, after which the parts grow
_LEAST_GAIN = 1e-3  # of the gap. A Newton round that gains less is idle.
_MOST_IDLE_ROUNDS, _IDLE_SWEEP = 12, 0.1  # an idle sweep of parts counts for so much of a round

# Single precision leaves an error in g, its drift. Below this gap, a certificate is computed to remove it once it may
# account for a fifth of the gap, and for three times tol.
_NEAR = 1e-2
_DRIFT_MARGIN, _LEAST_DRIFT = 5, 3
_SMO_REFUSALS, _MOST_REFUSALS = 2, 7  # certificates that fail where the running estimate said they would hold
_FAR = 1e9  # stands for the gap at λ = 0, which is not worth computing

# A descent's late steps ask for more digits than SMO gives cheaply, and move the linear term t by less than a typical
# multiplier. Few rows then change their piece, so Newton's steps need little damping, and one block serves many steps.
_MANY_DIGITS, _LIGHT_DAMPING = 3e-4, 1e-5


class Kept(NamedTuple):
    """What a fit leaves for the next: its problem, and its last block if it ended with Newton's steps."""

    problem: Form
    block: Block | None


@dataclass
class _SinceProgress:
    """The gap at the last progress, and what has come since."""

    gap: float
    work: float = 0.0
    rounds: int = 0
    idle: float = 0.0


def solve(run: Run, s: Array, start: Fit | None, with_newton: bool) -> None:
    """From the multipliers s, which lie in their box."""
    problem = run.problem
    iterate = DualIterate(run, problem.balanced(s), start.solution.z if start else None)
    smo, newton = SmoRounds(iterate, run.room), NewtonRounds(iterate, run.room)
    prefers_newton = False
    kept = start.factors if start and isinstance(start.factors, Kept) else None
    if kept and run.tol < _MANY_DIGITS and _has_hardly_moved(kept.problem, problem, s):
        iterate.survey()
        if len(iterate.free) < newton.most_rows:
            # The move makes every row a violator. Most are none once the free rows have made up for it.
            newton.block, prefers_newton = kept.block, True
            newton.most_delta = _LIGHT_DAMPING * (problem.target_size or inf) / np.abs(s).mean()
            newton.improve(0, inf)
            run.n_iter += 1
    _rounds(iterate, smo, newton, with_newton, prefers_newton)
    if not (run.best and run.best.certificate.ok):
        run.certify(iterate.s, z=None if problem.D is None else iterate.z)
    run.factors = Kept(problem, newton.block)


def _has_hardly_moved(before: Form, now: Form, s: Array) -> bool:
    """Whether two problems have the same Φ, D and C, which a block depends on, and a slightly different t."""
    is_same = before.space is now.space and before.D is now.D and np.array_equal(before.C, now.C)
    return is_same and 0 < np.max(np.abs(now.t - before.t) / now.C) <= np.abs(s).mean()


def _rounds(
    iterate: DualIterate, smo: SmoRounds, newton: NewtonRounds, with_newton: bool, prefers_newton: bool
) -> None:
    run, m = iterate.run, len(iterate.s)
    goal, refusals, since = AIM * run.tol, 0, _SinceProgress(inf)
    while not run.is_over and since.idle < _MOST_IDLE_ROUNDS:
        iterate.survey()
        is_untouched = not (run.n_iter or with_newton or run.problem.lam(iterate.s).any())
        gap = _FAR if is_untouched else iterate.estimate()
        run.note("Newton" if with_newton else "SMO", gap, len(iterate.free))
        if gap <= goal or iterate.width <= 0 or _has_drifted(iterate, gap):
            goal, refusals = goal / 2 if gap <= goal else goal, refusals + 1
            since.gap = gap = iterate.certify()
            goal = goal if gap < inf else goal / 100  # no scaling brings it into the domain: be exact
            if run.is_over or refusals > _MOST_REFUSALS:
                return
            iterate.survey()
            with_newton |= refusals > _SMO_REFUSALS
        if gap < since.gap / _PROGRESS:
            since = _SinceProgress(gap)
        n_free, misplaced = len(iterate.free), iterate.misplaced
        q = int(max(_FEWEST_VIOLATORS, _VIOLATORS_PER_FREE_ROW * n_free, _VIOLATORS_PER_ROW * m))
        n = min(n_free + min(misplaced, q), newton.most_rows)
        is_slow = prefers_newton or since.work > _SWITCH_SHARE * newton_work(n, m)
        if not with_newton and is_slow and (misplaced <= q or since.rounds > _MOST_SMO_ROUNDS):
            with_newton, since.rounds = True, 0
        run.n_iter, since.rounds = run.n_iter + 1, since.rounds + 1
        if not with_newton:
            since.work += smo.improve(q, gap / goal)
            continue
        is_in_parts = n == newton.most_rows
        if is_in_parts and newton.part_rows < n and since.rounds * newton.part_rows > _MOST_SWEEPS * n_free:
            newton.enlarge_parts()
            since.rounds = 0
        enough = misplaced + _SPARE_ROWS + int(_SPARE_PER_FREE_ROW * n_free)
        gain = newton.improve(min(max(q, misplaced // 2), enough), gap)
        if not gain > _LEAST_GAIN * gap * run.unit or since.rounds > _MOST_NEWTON_ROUNDS:
            since.idle += _IDLE_SWEEP * newton.part_rows / max(n_free, n) if is_in_parts else 1


def _has_drifted(iterate: DualIterate, gap: float) -> bool:
    drift = iterate.drift() if gap < _NEAR else 0.0
    return drift > _LEAST_DRIFT * iterate.run.tol and gap < _DRIFT_MARGIN * drift
