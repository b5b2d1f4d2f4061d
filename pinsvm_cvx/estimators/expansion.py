"""Fitted functions in the layout of scikit-learn's SVC, and the decision values of that layout."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from pinsvm_cvx.estimators.learned import Single
from pinsvm_cvx.estimators.workspace import Workspace
from pinsvm_cvx.kernels import Kernel
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.basis import kernel_sums

_ROWS_AT_A_TIME = 4096
_MOST_COPIED = 1_000_000  # entries of X, for a linear model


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
    def of(cls, singles: list[Single], workspace: Workspace) -> Expansion:
        """`support` counts among the workspace's rows."""
        rows, sign = workspace.rows, 1.0 if len(singles) == 1 else -1.0
        if len(singles) == 1:
            table = singles[0].c[None]
        else:
            table = np.zeros((len(rows.classes) - 1, len(rows.weight)))
            for pair, single in zip(workspace.pairs, singles, strict=True):
                assert pair and rows.y is not None
                within = workspace.within(pair)
                table[np.where(rows.y[within] == pair[1], pair[0], pair[1] - 1), within] = -single.c
        used = table.any(axis=0)
        classes = [True] if rows.classes is None else [rows.y == code for code in range(len(rows.classes))]
        groups = [np.flatnonzero(used & in_class) for in_class in classes]
        support, sizes = np.concatenate(groups), np.array([len(group) for group in groups], np.int32)
        coef = None if singles[0].w is None else sign * np.array([single.w for single in singles])
        return cls(support, sizes, table.take(support, axis=1), sign * np.array([one.b for one in singles]), coef)


class SupportRows:
    """The support vectors. A large linear model predicts without them, and with the pinball loss they are all of X.

    So it keeps the caller's X and not a copy, with a digest by which it knows whether that still holds the same rows.
    """

    _support: Array | None = None
    _digest: tuple[int, ...] = ()

    def __init__(self, X: Matrix, support: Array, is_linear: bool) -> None:
        if is_linear and X.size > _MOST_COPIED:
            self._X, self._support, self._digest = X, support, _digest(X)
        else:
            self._X = X.take(support, axis=0) if isinstance(X, np.ndarray) else X[support].copy()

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


def decision_values(kernel: Kernel, Z: Matrix, vectors: Matrix, n_support: Array, dual_coef: Array) -> Array:
    """w·φ(z) for each row and pair. For a precomputed kernel, `vectors` are the columns of Z to read."""
    k, ends = len(n_support), np.append(0, n_support.cumsum())
    if k <= 2:
        return kernel_sums(kernel, Z, ends[-1])(vectors, dual_coef[0])[:, None]
    if Z.shape[0] > _ROWS_AT_A_TIME:
        parts = (Z[start : start + _ROWS_AT_A_TIME] for start in range(0, Z.shape[0], _ROWS_AT_A_TIME))
        return np.vstack([decision_values(kernel, part, vectors, n_support, dual_coef) for part in parts])
    against = kernel_sums(kernel, Z, ends[-1])
    sums = [against(vectors[ends[i] : ends[i + 1]], dual_coef[:, ends[i] : ends[i + 1]].T).T for i in range(k)]
    return np.array([sums[i][j - 1] + sums[j][i] for i, j in combinations(range(k), 2)]).T


def votes(is_won: Array, k: int) -> Array:
    """Each class's wins, given for each pair whether its first class won."""
    first, second = np.eye(k)[np.array(np.triu_indices(k, 1))]
    return is_won @ (first - second) + second.sum(axis=0)


def one_against_rest(pairwise: Array, k: int) -> Array:
    """SVC's column for each class: its wins, plus its summed decision values on a scale that never outweighs one."""
    first, second = np.eye(k)[np.array(np.triu_indices(k, 1))]
    confidence = pairwise @ (first - second)
    return votes(pairwise >= 0, k) + confidence / (3 * (np.abs(confidence) + 1))
