"""Solve min ½xᵀHx − qᵀx subject to low ≤ x ≤ high and a few equalities, from one factorisation H = LLᵀ.

With multipliers ν on the equalities and on the coordinates that are held at a bound, x = H⁻¹(q − ν). So each guess at
which are held costs only a small system in those entries of H⁻¹. Block principal pivoting corrects the guess until
every sign is right. The factor and those entries then serve for other q and other bounds, and H may be bordered.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.machine import check_stop
from pinsvm_cvx.solvers.native.cholesky import cholesky

_MOST_GUESSES = 50  # past these, a shorter step is cheaper than more pivoting
_LEAST_CORRECTED = 0.25  # the share of the wrong guesses that is corrected at a time, where all at once would cycle
_ALWAYS_WATCHED = 1000  # coordinates whose columns of L⁻¹ are small enough to hold whatever the block's size


class BoxSolver:
    """For the equalities Aᵀx = target + softness∘ν. A softness of 1/P makes one a penalty of weight P.

    Only `watched` coordinates may be held. Z = L⁻¹[A, e_j, ...] has a column for each, and M = ZᵀZ + diag(softness).
    L is kept as `bands` of rows, each the part left of the diagonal and the triangle on it.
    """

    def __init__(self, softness: Array) -> None:
        self.n, self.k = 0, len(softness)
        self.bands: list[tuple[Array, Array]] = []
        self.watched, self.Z, self.M = np.empty(0, int), np.empty((0, self.k), order="F"), np.diag(softness)

    def extend(self, border: Array, corner: Callable[[], Array], ridge: Array, A: Array, watched: int) -> None:
        """Add coordinates, whose rows of H are [borderᵀ, corner() + diag(ridge)]. The last `watched` may be held."""
        new, rest = len(A), np.zeros((len(A), self.Z.shape[1]), order="F")
        rest[:, : self.k], left = A, np.empty((new, 0))
        if self.n:
            left = self._forward(border).T
            schur = corner() - blas.dgemm(1.0, left, left, trans_b=True)
            corner, rest = schur.copy, rest - (blas.dgemm(1.0, left, self.Z) if rest.size else 0.0)
        L = cholesky(corner, ridge)
        self.bands.append((left, L))
        if rest.size:
            rest = blas.dtrsm(1.0, L, rest, lower=True, overwrite_b=True)
            self.M = self.M + blas.dgemm(1.0, rest, rest, trans_a=True)
        self.n, self.Z = self.n + new, np.asfortranarray(np.vstack([self.Z, rest]))
        if watched:  # their columns of L⁻¹ are zero above their own rows
            columns = np.tril(lapack.dtrtri(L[-watched:, -watched:], lower=True)[0])
            self._watch(np.arange(self.n - watched, self.n), columns)

    def _watch(self, coordinates: Array, columns: Array) -> None:
        """`columns` are the last rows of their columns of L⁻¹."""
        (rows, count), known = columns.shape, self.Z.shape[1]
        Z = np.zeros((self.n, known + count), order="F")
        Z[:, :known], Z[-rows:, known:] = self.Z, columns
        border = blas.dgemm(1.0, Z[-rows:], columns, trans_a=True)
        self.Z, self.M = Z, np.block([[self.M, border[:known]], [border.T]])
        self.watched = np.r_[self.watched, coordinates]

    def _forward(self, B: Array) -> Array:
        """L⁻¹B."""
        X, start = np.empty(B.shape, order="F"), 0
        for left, L in self.bands:
            own = slice(start, start + len(L))
            if B.ndim == 1:
                X[own] = blas.dtrsv(L, B[own] - _product(left, X[:start]), lower=True)
            else:
                X[own] = blas.dtrsm(1.0, L, B[own] - blas.dgemm(1.0, left, X[:start]) if start else B[own], lower=True)
            start += len(L)
        return X

    def _backward(self, z: Array) -> Array:
        """L⁻ᵀz, in the place of z."""
        for left, L in reversed(self.bands):
            start = left.shape[1]
            own = slice(start, start + len(L))
            z[own] = blas.dtrsv(L, z[own], lower=True, trans=True)
            z[:start] -= _product(left, z[own], trans=True)
        return z

    def solve(self, q: Array, low: Array, high: Array, target: Array) -> tuple[Array, Array] | None:
        """x and the equalities' multipliers; None if the guesses do not settle, or the step is too long."""
        n, rng = self.n, np.random.default_rng(0)
        most_watched = max(_ALWAYS_WATCHED, n // 2, len(self.watched) + n // 4)  # with more, the step is too long
        side = np.where(high[self.watched] == 0, 1, np.where(low[self.watched] == 0, -1, 0))
        # A bound that is already active has a multiplier of about q. Leaving that out keeps the cancellation small.
        first_nu = np.zeros(n)
        first_nu[self.watched] = np.where(side * q[self.watched] > 0, q[self.watched], 0)
        z = self._forward(q - first_nu)
        while True:
            watched, x0 = self.watched, _product(self.Z, z, trans=True)
            nu = _pivot(self.M, x0, low[watched], high[watched], first_nu[watched], side, target, rng)
            if nu is None:
                return None
            x = self._backward(z - _product(self.Z, nu))
            is_outside = (x < low) | (x > high)
            is_outside[watched] = False
            new = np.flatnonzero(is_outside)
            if not len(new):
                x[watched] = np.where(side > 0, high[watched], np.where(side < 0, low[watched], x[watched]))
                return np.clip(x, low, high), nu[: self.k]
            if len(watched) + len(new) > most_watched:
                return None
            units = np.zeros((n, len(new)), order="F")
            units[new, np.arange(len(new))] = 1
            self._watch(new, self._forward(units))
            side = np.r_[side, np.where(x[new] > high[new], 1, -1)]


def _product(A: Array, x: Array, trans: bool = False) -> Array:
    """By SciPy's BLAS, as everything here is. NumPy has its own, whose threads would compete with those."""
    return blas.dgemv(1.0, A, x, trans=trans) if A.size else np.zeros(A.shape[trans])


def _pivot(
    M: Array, x0: Array, low: Array, high: Array, first_nu: Array, side: Array, sums: Array, rng: np.random.Generator
) -> Array | None:
    """Correct `side` (−1 low, 0 free, +1 high) in place. Gives the multipliers of `sums`, then ν − first_nu."""
    k, fewest, share = len(sums), np.inf, 1.0
    if not len(M):
        return np.empty(0)
    for _ in range(_MOST_GUESSES):
        check_stop()
        nu = np.r_[np.zeros(k), np.where(side, 0.0, -first_nu)]
        held = np.flatnonzero(np.r_[np.ones(k), side])
        if len(held):
            target = np.r_[sums, np.where(side > 0, high, low)][held]
            factor = cholesky(partial(M[held].take, held, axis=1), 0.0)
            nu[held] = lapack.dpotrs(factor, (x0 - blas.dsymv(1.0, M.T, nu))[held] - target, lower=True)[0]
        x = (x0 - blas.dsymv(1.0, M.T, nu))[k:]
        wrong = np.flatnonzero(np.where(side, side * (nu[k:] + first_nu) < 0, (x < low) | (x > high)))
        if not len(wrong):
            return nu
        # Correcting all at once can cycle. A random part of them cannot, for long.
        fewest, share = (
            (len(wrong), min(1.0, 2 * share)) if len(wrong) < fewest else (fewest, max(_LEAST_CORRECTED, share / 2))
        )
        wrong = rng.permutation(wrong)[: int(np.ceil(share * len(wrong)))]
        side[wrong] = np.where(side[wrong], 0, np.where(x[wrong] > high[wrong], 1, -1))
    return None
