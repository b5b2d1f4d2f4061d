"""Fitted functions in the layout of scikit-learn's SVC."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pinsvm_cvx.estimators.fits import Fits
from pinsvm_cvx.estimators.workspace import Workspace
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array

_MOST_COPIED = 1_000_000  # entries of X. A linear model keeps no copy of a larger one.


@dataclass(eq=False)
class Expansion:
    """Support rows grouped by class, with a coefficient against each other class.

    As in SVC, a positive value means the second class where there are two, and a pair's first class otherwise.
    """

    support: Array
    n_support: Array
    dual_coef: Array
    intercept: Array
    coef: Array | None

    @classmethod
    def of(cls, fits: Fits, workspace: Workspace) -> Expansion:
        """`support` counts among the workspace's rows."""
        rows, first = workspace.rows, fits.first.single
        sign = 1.0 if fits.count == 1 else -1.0
        assert first is not None
        table = first.c[None] if fits.count == 1 else _against_each_class(fits, workspace)
        used = np.asarray(table.any(axis=0))
        classes = [np.arange(len(used))] if rows.classes is None else workspace.members
        groups = [members[used[members]] for members in classes]
        support, sizes = np.concatenate(groups), np.array([len(group) for group in groups], np.int32)
        coef = None
        if first.w is not None:  # linear models are never stacked, so `alone` has every pair
            coef = sign * np.array([one.single.w for _, one in sorted(fits.alone.items()) if one.single])
        intercept = fits.gathered(lambda one: one.single.b, lambda stack: stack.solved.z.sum(axis=1))
        return cls(support, sizes, table.take(support, axis=1), sign * intercept, coef)


def _against_each_class(fits: Fits, workspace: Workspace) -> Array:
    """SVC's `dual_coef_` for all rows. A row's coefficient against class j is in line j, or j − 1 past its own."""
    codes, k = workspace.rows.y, len(workspace.rows.classes)
    table = np.zeros((k - 1, len(codes)))
    first, second = np.triu_indices(k, 1)

    def enter(numbers: Array | int, rows: Array | None, c: Array) -> None:
        """Enter the coefficients c that these rows have in the pairs of these numbers."""
        lines = np.where(codes[rows] == second[numbers], first[numbers], second[numbers] - 1)
        table[lines, rows] = -c

    for stack in fits.stacks:
        solved = stack.solved
        enter(solved.problems.by_row(stack.numbers), stack.rows, solved.y * solved.measures.by_row["lam"])
    for number, learned in fits.alone.items():
        enter(number, workspace.within(workspace.pairs[number]), learned.single.c)  # type: ignore[union-attr]
    return table


class SupportRows:
    """The support vectors, which a call returns.

    A linear model predicts without them, and with the pinball loss they are all of X. So a large one keeps the caller's
    X in place of a copy, with a checksum that shows whether X has been changed since.
    """

    _support: Array | None = None
    _digest: tuple[int, ...] = ()

    def __init__(self, X: Matrix, support: Array, is_linear: bool) -> None:
        if is_linear and X.size > _MOST_COPIED:
            self._X, self._support, self._digest = X, support, _digest(X)
        elif isinstance(X, np.ndarray):
            self._X = X.take(support, axis=0)
        else:  # indexing has already copied the rows of a sparse matrix
            self._X = X[support] if sparse.issparse(X) else X[support].copy()

    def __call__(self) -> Matrix:
        if self._X is None or (self._support is not None and _digest(self._X) != self._digest):
            raise AttributeError(
                "X was changed after the fit, and a linear model of more than a million entries keeps no copy of it. "
                "Its support vectors are the rows support_ of X as it was."
            )
        return self._X if self._support is None else self._X[self._support]

    def __getstate__(self) -> dict[str, object]:
        try:
            return {"_X": self()}
        except AttributeError:
            return {"_X": None}


def _digest(X: Matrix) -> tuple[int, ...]:
    from pinsvm_cvx.runtime.digest import digest

    return tuple(map(digest, (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)))
