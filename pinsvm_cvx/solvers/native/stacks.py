"""Solve many small problems on one kernel matrix in compiled code, and certify them together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from pinsvm_cvx.certificates.short import Measures, measure
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.polyline import polyline_of
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.modeling.stack import Stack
from pinsvm_cvx.runtime.machine import blas_threads, check_stop, each, thread_count
from pinsvm_cvx.runtime.segments import Segments
from pinsvm_cvx.solvers.native import in_memory, scalars, small_primal
from pinsvm_cvx.solvers.native.cholesky import dpotrf, spotrf
from pinsvm_cvx.solvers.native.small_dual import Scratch
from pinsvm_cvx.solvers.native.tables import Polylines, group_numbers, pieces_of
from pinsvm_cvx.solvers.result import Fit
from pinsvm_cvx.solvers.uniqueness import MOST_SCALARS, is_determined

# Rows of a problem. With more, working sets on part of K are faster; or, for a smooth loss, a low-rank factor of it.
_MOST_ROWS, _MOST_SMOOTH_ROWS = 3200, 1000
_ENTRIES_PER_CALL = 5e7  # of the problems' kernel matrices: about a second's work, since Ctrl-C acts only between calls
_TASKS_PER_THREAD = 4  # so that the threads end at about the same time


@dataclass(frozen=True, eq=False)
class StackFit:
    """The answers, without the kernel matrix.

    Attributes
    ----------
    is_determined
        Whether the free variables have one optimal value.
    everywhere
        Each problem's w·φ(x) at all the points of K, if that was asked for.
    """

    problems: Segments
    y: Array
    z: Array
    measures: Measures
    n_iter: Array
    radius: Array
    is_determined: Any
    everywhere: Array | None

    def fit(self, k: int, form: Form, order: Array | None = None) -> Fit:
        """Problem k, whose objective has the scale of `form`, with its rows in the given order."""
        rows = np.r_[self.problems[k]] if order is None else self.problems.starts[k] + order
        measures = self.measures.of(k, rows)
        solution = Solution(self.y[rows] * measures.by_row["lam"], self.z[k].copy(), measures.by_row["lam"])
        return Fit(solution, measures.certificate(form), "native", "dual", int(self.n_iter[k]))


def takes(form: Form) -> bool:
    """Whether a stack can hold this problem. Its losses must be convex: piecewise quadratic, or one smooth one."""
    if form.subtracted or len(form.c) > MOST_SCALARS:
        return False
    if form.L.is_piecewise_quadratic:
        return len(form.y) <= _MOST_ROWS
    L = form.L.single
    return L is not None and form.D is None and len(form.y) <= _MOST_SMOOTH_ROWS and polyline_of(L).is_smooth


@blas_threads.held()
def solve(stack: Stack, tol: float, *, threaded: bool, everywhere: bool = False) -> StackFit:
    """Solve and judge every problem. One that has no solution, or is too hard for these methods, is not certified."""
    space, n, rows = stack.space, len(stack.problems), len(stack.y)
    roots = np.empty((n, 0)) if stack.D is None else np.sqrt(scalars.penalties(stack, scalars.SMO_PENALTY))
    problems = in_memory.Problems(
        K=space.K,
        starts=stack.problems.starts,
        rows=space.points,
        group=group_numbers(stack.L, rows),
        y=stack.y,
        C=stack.C,
        e=np.full(rows, stack.e, float),
        t=np.full(rows, stack.t, float),
        E=np.empty((rows, 0)) if stack.D is None else np.ascontiguousarray(stack.D * stack.problems.by_row(roots)),
        cost=stack.c if stack.D is None else stack.c * roots,
        has_intercept=stack.has_intercept,
        tol=float(tol),
    )
    answers = in_memory.Answers(np.zeros(rows), np.zeros(n), np.zeros(roots.shape), np.zeros(n, int))
    _run(stack, problems, answers, threaded)

    z = answers.b[:, None] if stack.has_intercept else answers.z * roots
    s = answers.s if stack.L.is_piecewise_quadratic else stack.balanced(np.clip(answers.s, *stack.L.conjugate.domain))
    lam = stack.lam(s)
    w = stack.y * lam
    with np.errstate(all="ignore"):  # the multipliers of an infeasible problem may have overflowed
        g, f = space.values_everywhere(w) if everywhere else (None, None)
        measures = measure(stack, Solution(w, z, lam), tol, g)
    return StackFit(
        stack.problems, stack.y, z, measures, answers.rounds, np.asarray(stack.radius), is_determined(stack, s), f
    )


def _run(stack: Stack, problems: in_memory.Problems, answers: in_memory.Answers, threaded: bool) -> None:
    """Share the paths out among the threads, and follow them in calls that are short enough to interrupt."""
    sizes = stack.problems.sizes
    starts = np.arange(len(sizes) + 1) if stack.paths is None else stack.paths.starts
    is_fresh = np.zeros(len(sizes), bool)
    is_fresh[starts[:-1]] = True
    step = ceil(_ENTRIES_PER_CALL / sizes.max() ** 2)

    def follow(ends: tuple[int, int]) -> None:
        method, potrf, table, scratch = _method(stack, int(sizes[slice(*ends)].max()))
        for first in range(*ends, step):
            check_stop()
            method(potrf, table, problems, is_fresh, first, min(first + step, ends[1]), answers, scratch)

    threads = thread_count() if threaded else 1
    tasks = min(len(starts) - 1, _TASKS_PER_THREAD * (threads - 1) + 1)
    cuts = starts[np.linspace(0, len(starts) - 1, tasks + 1).astype(int)]
    each(follow, list(pairwise(cuts.tolist())), threaded)


def _method(stack: Stack, m: int) -> tuple[Callable[..., None], Any, Array, Any]:
    """The compiled method for problems of up to m rows, with its LAPACK routine, its table of losses and its memory."""
    if stack.L.is_piecewise_quadratic:
        scratch = Scratch.of(m, stack.c.shape[1], len(stack.space.K))
        return in_memory.follow, dpotrf, pieces_of(stack.L), scratch
    return small_primal.follow, spotrf, Polylines.of(stack).vertices, np.empty((2, m**2), np.float32)
