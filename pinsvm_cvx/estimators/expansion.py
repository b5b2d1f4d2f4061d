"""Fitted pairs in the layout of scikit-learn's SVC, and the decision values of that layout."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pinsvm_cvx.estimators.fitting import PairFit
from pinsvm_cvx.estimators.training import Rows
from pinsvm_cvx.kernels import Kernel, kernel_space
from pinsvm_cvx.kernels.functions import Matrix, dense
from pinsvm_cvx.losses.function import Array

_WORTH_COMPILING = 100_000  # kernel values
_ROWS_AT_A_TIME = 4096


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
    def of(cls, fits: list[PairFit], rows: Rows, linear: bool) -> Expansion:
        """`support` counts among `rows`."""
        k, sign = len(rows.classes), 1.0 if len(fits) == 1 else -1.0
        table = np.zeros((k - 1, len(rows.codes)))
        for pair in fits:
            c = sign * pair.y * pair.fit.certificate.lam
            if pair.within is None:
                table[0] = c
            else:
                table[np.where(pair.y > 0, pair.first, pair.second - 1), pair.within] = c
        used = table.any(axis=0)
        groups = [np.flatnonzero(used & (rows.codes == code)) for code in range(k)]
        support = np.concatenate(groups)
        coef = sign * np.array([pair.fit.w for pair in fits]) if linear else None
        intercept = sign * np.array([pair.intercept for pair in fits])
        return cls(
            support, np.array([len(group) for group in groups], np.int32), table.take(support, axis=1), intercept, coef
        )


def decision_values(kernel: Kernel, Z: Matrix, vectors: Matrix, n_support: Array, dual_coef: Array) -> Array:
    """w·φ(z) for each row and pair. For a precomputed kernel, `vectors` are the columns of Z to read."""
    k, ends = len(n_support), np.r_[0, np.cumsum(n_support)]
    if k > 2 and Z.shape[0] > _ROWS_AT_A_TIME:
        parts = (Z[start : start + _ROWS_AT_A_TIME] for start in range(0, Z.shape[0], _ROWS_AT_A_TIME))
        return np.vstack([decision_values(kernel, part, vectors, n_support, dual_coef) for part in parts])
    if kernel.name == "precomputed":

        def against(columns: Array, coefficients: Array) -> Array:
            return dense(Z[:, columns]) @ coefficients
    else:
        against = kernel_space(kernel, Z, Z.shape[0] * ends[-1] > _WORTH_COMPILING).against  # type: ignore[assignment]
    if k == 2:
        return against(vectors, dual_coef[0])[:, None]
    sums = [against(vectors[ends[i] : ends[i + 1]], dual_coef[:, ends[i] : ends[i + 1]].T).T for i in range(k)]
    return np.array([sums[i][j - 1] + sums[j][i] for i, j in combinations(range(k), 2)]).T


def votes(pairwise: Array, k: int) -> tuple[Array, Array]:
    """Each class's wins, and the sum of its decision values, over its pairs."""
    first, second = np.eye(k)[np.array(np.triu_indices(k, 1))]
    return (pairwise > 0) @ (first - second) + second.sum(axis=0), pairwise @ (first - second)
