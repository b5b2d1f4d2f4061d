"""Pairs of small classes, fitted in stacks, since a call for each pair would cost more than its fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from pinsvm_cvx.estimators.learned import Learned
from pinsvm_cvx.estimators.remarks import may_be_zero
from pinsvm_cvx.estimators.rowwise import Rowwise
from pinsvm_cvx.estimators.setting import Setting
from pinsvm_cvx.estimators.training import Rows
from pinsvm_cvx.kernels import Space
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.stack import Stack, StackSpace
from pinsvm_cvx.runtime.machine import each
from pinsvm_cvx.runtime.segments import Segments

if TYPE_CHECKING:
    from pinsvm_cvx.solvers.native.stacks import StackFit

# Classes are put in batches of at most this many rows, and a stack holds the pairs between two batches. Its kernel
# matrix then takes 8 MB. A class of more than half as many gains nothing from a stack.
_BATCH_ROWS = 512


def settled(solved: StackFit) -> Array:
    """Which problems of a stack need no fit of their own: they are certified, and have one f, whose w is not zero.

    Any other is left to the methods of a single fit, so that it gets the model that it would get there.
    """
    numbers, lam = solved.measures.numbers, solved.measures.by_row["lam"]
    with np.errstate(all="ignore"):  # the multipliers of an infeasible problem may have overflowed
        terms = solved.radius * np.sqrt(solved.problems.dot(lam, lam))
        has_no_direction = may_be_zero(numbers["norm_w"], np.sqrt(2 * numbers["gap"]), terms)
    return solved.measures.ok & solved.is_determined & ~has_no_direction


@dataclass(frozen=True, eq=False)
class StackedPairs:
    """A solved stack. Its problems are the pairs numbered `numbers`, and its rows are the workspace's `rows`."""

    solved: StackFit
    numbers: Array
    rows: Array
    kept: Array | None
    rowwise: Rowwise
    parameters: dict[str, Any]
    ridge: float

    def learned(self, k: int) -> Learned:
        entries = self.solved.problems[k]
        order = np.argsort(self.rows[entries])
        rows, fit = self.rows[entries][order], self.solved.fit(k, self.rowwise.form, order)
        y, rows = self.solved.y[entries][order], rows if self.kept is None else self.kept[rows]
        return self.rowwise.learned(self.parameters, fit, y, rows, self.solved.radius[k], self.ridge)


def _pair_numbers(pairs: Array, k: int) -> Array:
    """The place of each pair first < second among the combinations of k classes."""
    first, second = pairs.T
    return first * (2 * k - first - 3) // 2 + second - 1


def fit_in_stacks(
    setting: Setting,
    rowwise: Rowwise,
    holds: Callable[[int], bool],
    rows: Rows,
    space: Space,
    members: list[Array],
    threaded: bool,
) -> list[StackedPairs]:
    """Solve the small pairs for whose number of rows the reading `holds`. `members` has the rows of each class."""
    from pinsvm_cvx.solvers.native import stacks

    if not stacks.takes(rowwise.form):
        return []
    sizes = np.array([len(own) for own in members])

    def fit(task: tuple[Array, Array]) -> StackedPairs:
        classes, places = task
        own, whole = np.concatenate([members[code] for code in classes]), Segments.of_sizes(sizes[classes])
        halves = Segments.of_sizes(whole.sizes[places].ravel())  # a problem is its first class, and then its second
        entries = halves.places() + halves.by_row(whole.starts[places].ravel())
        y = halves.by_row(np.tile([-1.0, 1.0], len(places)))
        of_pairs = StackSpace(space.block(own), entries, Segments(halves.starts[::2].copy()))
        C, c = rowwise.C * rows.weight[own][entries], np.tile(rowwise.form.c, (len(places), 1))
        solved = stacks.solve(Stack(of_pairs, y, C, rowwise.form.L, c=c), setting.options.tol, threaded=False)
        numbers = _pair_numbers(classes[places], len(sizes))
        return StackedPairs(solved, numbers, own[entries], rows.kept, rowwise, setting.parameters, space.ridge)

    return each(fit, _tasks(sizes, holds), threaded)


def _tasks(sizes: Array, holds: Callable[[int], bool]) -> list[tuple[Array, Array]]:
    """For each stack: its classes, and the two places among those of each of its pairs whose size `holds`."""
    batches: list[list[int]] = [[]]
    room = _BATCH_ROWS
    for code in np.flatnonzero(sizes <= _BATCH_ROWS // 2).tolist():
        if sizes[code] > room:
            batches, room = [*batches, []], _BATCH_ROWS
        batches[-1].append(code)
        room -= sizes[code]
    tasks = [
        (np.array(first + second), np.indices((len(first), len(second))).reshape(2, -1).T + np.array([0, len(first)]))
        for first, second in combinations(batches, 2)
    ]
    tasks += [(np.array(batch, int), np.transpose(np.triu_indices(len(batch), 1))) for batch in batches]
    totals = [sizes[classes][places].sum(axis=1) for classes, places in tasks]
    allowed = [m for m in np.unique(np.concatenate(totals)).tolist() if holds(m)]
    tasks = [(classes, places[np.isin(own, allowed)]) for (classes, places), own in zip(tasks, totals, strict=True)]
    return [task for task in tasks if len(task[1])]
