"""Solve min ½xᵀHx − qᵀx subject to low ≤ x ≤ high and Σx = 0, from one factorisation H = LLᵀ.

With multipliers ν on the pinned coordinates, x = H⁻¹(q − ν). So each guess at which are pinned costs only a
small system in those entries of H⁻¹, and the guess is corrected until every sign is right.
"""

from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.machine import check_stop
from pinsvm_cvx.solvers.native.cholesky import cholesky

_MOST_GUESSES = 50


def solve_box(L: Array, q: Array, low: Array, high: Array, balanced: bool) -> Array | None:
    """x, or None if the guesses do not settle. Coordinates that start at a bound come last."""
    n, first = len(q), int(np.count_nonzero((low < 0) & (high > 0)))
    rng = np.random.default_rng(0)
    # Watched coordinates may be pinned. Column 0 of Z = L⁻¹[1, e_j, ...] stands for the sum.
    watched = np.arange(first, n)
    Z = np.zeros((n, 1 + n - first), order="F")
    Z[:, 0] = blas.dtrsv(L, np.ones(n), lower=True)
    if n > first:
        Z[first:, 1:] = np.tril(lapack.dtrtri(L[first:, first:], lower=True)[0])
    M = blas.dsyrk(1.0, Z[first:], trans=True) if n > first else np.zeros((1, 1))
    M[0, 0] = Z[:, 0] @ Z[:, 0]
    M = np.triu(M) + np.triu(M, 1).T
    # A bound already bears its share of q. Leaving that out of the solve keeps the cancellation small.
    side = np.where(high[watched] == 0, 1, -1)
    borne = np.zeros(n)
    borne[watched] = np.where(side * q[watched] > 0, q[watched], 0)
    z = blas.dtrsv(L, q - borne, lower=True)
    x0 = blas.dgemv(1.0, Z, z, trans=True)
    while True:
        nu = _pivot(M, x0, low[watched], high[watched], borne[watched], side, balanced, rng)
        if nu is None:
            return None
        x = blas.dtrsv(L, z - blas.dgemv(1.0, Z, nu), lower=True, trans=True)
        outside = (x < low) | (x > high)
        outside[watched] = False
        new = np.flatnonzero(outside)
        if not len(new):
            x[watched] = np.where(side > 0, high[watched], np.where(side < 0, low[watched], x[watched]))
            return np.clip(x, low, high)
        if len(watched) + len(new) > max(1000, n // 2, n - first + n // 4):  # too long a step, and too much memory
            return None
        E = np.zeros((n, len(new)), order="F")
        E[new, np.arange(len(new))] = 1
        E = blas.dtrsm(1.0, L, E, lower=True, overwrite_b=True)
        Z = np.concatenate([Z.T, E.T]).T
        border = blas.dgemm(1.0, Z, E, trans_a=True)
        M = np.block([[M, border[: len(M)]], [border.T]])
        x0 = np.r_[x0, blas.dgemv(1.0, E, z, trans=True)]
        watched, side = np.r_[watched, new], np.r_[side, np.where(x[new] > high[new], 1, -1)]


def _pivot(
    M: Array, x0: Array, low: Array, high: Array, borne: Array, side: Array, balanced: bool, rng: np.random.Generator
) -> Array | None:
    """Correct `side` (−1 low, 0 free, +1 high) in place, and return ν − borne, led by the sum's multiplier."""
    fewest, share = np.inf, 1.0
    for _ in range(_MOST_GUESSES):
        check_stop()
        nu = np.r_[0.0, np.where(side, 0.0, -borne)]
        P = np.flatnonzero(np.r_[balanced, side])
        if len(P):
            target = np.r_[0.0, np.where(side > 0, high, low)][P]
            factor = cholesky(partial(M[P].take, P, axis=1), 0.0)
            nu[P] = lapack.dpotrs(factor, (x0 - blas.dsymv(1.0, M.T, nu))[P] - target, lower=True)[0]
        x = (x0 - blas.dsymv(1.0, M.T, nu))[1:]
        wrong = np.flatnonzero(np.where(side, side * (nu[1:] + borne) < 0, (x < low) | (x > high)))
        if not len(wrong):
            return nu
        # Correcting all at once can cycle. A random part of them cannot, for long.
        fewest, share = (len(wrong), min(1.0, 2 * share)) if len(wrong) < fewest else (fewest, max(0.25, share / 2))
        wrong = rng.permutation(wrong)[: int(np.ceil(share * len(wrong)))]
        side[wrong] = np.where(side[wrong], 0, np.where(x[wrong] > high[wrong], 1, -1))
    return None
