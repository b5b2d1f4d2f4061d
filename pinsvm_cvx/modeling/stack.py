"""Many small problems as one `Form`, so that the certificate judges them all in one pass.

Each row of Φ is a point of one kernel matrix. The problems' vectors lie end to end, and what is a number
for one problem is an array with an entry for each.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from pinsvm_cvx.kernels.spaces import SAMPLED_ROWS, radii_from
from pinsvm_cvx.losses.function import EPS, Array, ConvexFunction
from pinsvm_cvx.modeling.affine import take, varies
from pinsvm_cvx.modeling.form import Form, Losses
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.runtime.segments import Segments


@dataclass(eq=False)
class StackSpace:
    """What a certificate asks of a `Space`, for the block-diagonal matrix of K on each problem's `points`."""

    K: Array
    points: Array
    problems: Segments

    def __post_init__(self) -> None:
        self.K = np.ascontiguousarray(self.K)

    def weights(self, c: Array) -> Array:
        return c

    def values(self, w: Array) -> Array:
        from pinsvm_cvx.kernels.subsets import add_products

        values = np.zeros(len(w))
        add_products(self.K, self.points, self.problems.starts, w, values, np.empty(len(self.K)))
        return values

    def values_everywhere(self, w: Array) -> tuple[Array, Array]:
        """`values`; and each problem's w·φ(x) at all the points of K, in a row of its own."""
        n, m = len(self.problems), len(self.K)
        places = self.problems.by_row(m * np.arange(n)) + self.points
        everywhere = np.bincount(places, w, n * m).reshape(n, m) @ self.K  # a point may stand in several rows
        return everywhere.take(places), everywhere

    def inner(self, w: Array, other: Array, values_of_other: Array) -> Array:
        return self.problems.dot(w, values_of_other)

    def norm_squared(self, w: Array) -> Any:
        return np.maximum(self.inner(w, w, self.values(w)), 0.0) if w.any() else np.zeros(len(self.problems))

    def term_size(self, w: Array) -> Array:
        return np.sqrt(self.problems.dot(w, w)) * self.radii[0] ** 2

    @cached_property
    def radii(self) -> tuple[Array, Array]:
        """From the rows that each problem's own space would sample."""
        from pinsvm_cvx.kernels.subsets import sampled_means

        means = np.empty((2, len(self.problems)))
        sampled_means(self.K, self.points, self.problems.starts, SAMPLED_ROWS, means)
        return radii_from(*means)


class ScatteredLosses(Losses):
    """Losses whose groups are arrays of row numbers, so that all the rows of one loss are evaluated at once."""

    @cached_property
    def _places(self) -> Array:
        return np.argsort(np.concatenate([rows for rows, _ in self.groups]), kind="stable")

    def each(self, task: Callable[[Any, ConvexFunction], Any]) -> Any:
        return super().each(task)[..., self._places]

    @staticmethod
    def count(rows: Any) -> int:
        return len(rows)

    def between(self, own: slice) -> Losses:
        """Those of one problem, in which the rows of a loss are neighbours."""
        groups = []
        for rows, L in self.groups:
            inside = rows[slice(*np.searchsorted(rows, [own.start, own.stop]))] - own.start
            if len(inside):
                groups.append((slice(int(inside[0]), int(inside[-1]) + 1), L))
        return Losses(tuple(sorted(groups, key=lambda group: group[0].start)))


def kind_of(form: Form) -> tuple[Any, ...]:
    """Forms of equal kind may share a stack. Their losses may differ only if all are piecewise quadratic."""
    curved_loss = None if form.L.is_piecewise_quadratic else form.L.single
    return len(form.c), form.D is None, form.has_linear_term, bool(form.c.any()), curved_loss


@dataclass(frozen=True, eq=False)
class Stack(Form):
    """Its space is a `StackSpace`, and z and c have a row for each problem.

    Attributes
    ----------
    target_sizes
        The `target_size` of each problem.
    paths
        Runs of problems that differ only in their numbers, so that each may start from the answer before it. By
        default each problem stands alone.
    """

    space: Any
    target_sizes: Any = 1.0
    paths: Segments | None = field(default=None, repr=False)

    @classmethod
    def of(cls, paths: Sequence[Sequence[Form]]) -> Stack:
        """The stack of forms of one kind. It has no space yet, and so serves for any kernel."""
        forms = [form for path in paths for form in path]
        sizes, first = [len(form.y) for form in forms], forms[0]

        def joined(parts: list[Any]) -> Any:
            if not any(map(varies, parts)) and len(set(parts)) == 1:
                return parts[0]
            return np.concatenate([np.broadcast_to(part, m) for part, m in zip(parts, sizes, strict=True)])

        y, C, e, t = (joined([getattr(form, name) for form in forms]) for name in ("y", "C", "e", "t"))
        return cls(
            None,
            y,
            C,
            _joined_losses(forms),
            e,
            np.array([form.c for form in forms]),
            None if first.D is None else np.vstack([dense(form.D) for form in forms]),
            t,
            np.array([form.constant for form in forms]),
            target_sizes=np.array([form.target_size for form in forms]),
            paths=Segments.of_sizes([len(path) for path in paths]),
        )

    @property
    def problems(self) -> Segments:  # type: ignore[override]
        return self.space.problems

    @property
    def target_size(self) -> Any:
        return self.target_sizes

    @cached_property
    def total_C(self) -> Any:
        return self.problems.total(self.C)

    def shifts(self, z: Array) -> Any:
        if self.D is None:
            return self.problems.by_row(z.sum(axis=1))
        return np.einsum("ij,ij->i", self.D, self.problems.by_row(z))

    def imbalance(self, lam: Array) -> Array:
        if self.D is None:
            return self.problems.dot(self.y, lam)[:, None] - self.c
        return self.problems.dot(self.y * lam, self.D) - self.c

    def balanced(self, s: Array) -> Array:
        if not self.has_intercept:
            return s
        lam, given = self.lam(s), s
        is_off = np.abs(self.imbalance(lam)[:, 0]) > 4 * EPS * self.problems.total(np.abs(lam))
        for k in np.flatnonzero(is_off).tolist():
            rows, s = self.problems[k], s.copy() if s is given else s
            L = self.L.between(rows) if isinstance(self.L, ScatteredLosses) else self.L
            alone = Form(self.space, self.y[rows], self.C[rows], L, c=self.c[k], t=take(self.t, rows))
            s[rows] = alone.balanced(s[rows])
        return s


def _joined_losses(forms: list[Form]) -> Losses:
    functions = {L for form in forms for _, L in form.L.groups}
    if len(functions) == 1:
        return Losses(((slice(None), functions.pop()),))
    rows_of, starts = defaultdict(list), np.cumsum([0, *(len(form.y) for form in forms)])
    for form, ends in zip(forms, pairwise(starts), strict=True):
        for rows, L in form.L.groups:
            rows_of[L].append(np.arange(*ends)[rows])
    return ScatteredLosses(tuple((np.concatenate(rows), L) for L, rows in rows_of.items()))
