"""Where the problems of a search stand in its stacks."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pinsvm_cvx.estimators.tuning.folds import Entry, Fold
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.points import Points
from pinsvm_cvx.modeling.stack import Stack, StackSpace, kind_of
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.segments import Segments


class Problem(NamedTuple):
    """A part of an entry."""

    entry: Entry
    part: int
    form: Form
    points: Array


class Layout:
    """A stack that serves for any kernel. Its arrays have an entry for each of its `problems`.

    Attributes
    ----------
    is_the_rule
        Whether the problem's function is its model's rule. That is then w·φ(x) + beta·z + offset.
    """

    def __init__(self, paths: list[list[Problem]], points: Points) -> None:
        self.problems = [problem for path in paths for problem in path]
        self._stack, self._points = Stack.of([[problem.form for problem in path] for path in paths]), points
        self._rows = np.concatenate([problem.points for problem in self.problems])
        self._segments = Segments.of_sizes([len(problem.points) for problem in self.problems])
        entries, nothing = [problem.entry for problem in self.problems], (np.zeros(self._stack.c.shape[1]), 0.0)
        self.place, self.fold = np.array([(entry.place, entry.fold) for entry in entries]).T
        self.is_the_rule = np.array([entry.intercept is not None for entry in entries])
        self.beta, self.offset = (np.array([(entry.intercept or nothing)[k] for entry in entries]) for k in (0, 1))

    def stack(self, K: Array) -> Stack:
        """For the kernel matrix K of all the rows of X."""
        return replace(self._stack, space=StackSpace(self._points.kernel_matrix(K), self._rows, self._segments))


def laid_out(entries: list[Entry], folds: list[Fold], m: int) -> list[Layout]:
    """A stack for each kind of problem. In it, problems that differ only in their numbers are a path of rising C."""
    all_points = Points(m)
    kinds: dict[Any, dict[Any, list[Problem]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        all_points = Points(m) if all_points.is_full else all_points
        for part, (form, rows) in enumerate(zip(entry.forms, entry.rows, strict=True)):
            points = all_points.of(rows, folds[entry.fold].rows)
            losses = tuple((own.stop, L) for own, L in form.L.groups)
            D = None if form.D is None else dense(form.D).tobytes()
            path = kinds[all_points, kind_of(form)][entry.fold, losses, points.tobytes(), form.y.tobytes(), D]
            path.append(Problem(entry, part, form, points))
    return [
        Layout([sorted(path, key=lambda problem: problem.form.total_C) for path in paths.values()], own_points)
        for (own_points, _), paths in kinds.items()
    ]
