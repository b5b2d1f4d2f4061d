"""Eliminating the rows whose loss is a square, where features are explicit.

Those rows and the norm add up to one quadratic ½‖R(v − v₀)‖² in v = (w, z). In the variable w′ = R(v − v₀), the other
rows are a short form of their own: smaller, better conditioned, and most often with one loss. Free variables that the
squares leave undetermined stay free in it.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.machine import blas_threads, check_stop, in_ranges
from pinsvm_cvx.solvers.native.cholesky import cholesky
from pinsvm_cvx.solvers.native.design import summed
from pinsvm_cvx.solvers.restriction import on_rows

_LEAST_SHARE = 0.25  # of the rows; fewer squares do not repay copying the others
_LEAST_ENTRIES = 40_000  # of X; a smaller problem is solved before it is reduced
_MOST_VARIABLES = 5000  # a product cannot be interrupted, and these take about a second
_DEPENDENT = 1e-10  # the squared sine of the angle below which a column of D lies in the span of the others
_CHUNK = 2048  # rows that are copied at a time


class Elimination:
    """The squares of a problem. Here D has a column for the intercept too."""

    @classmethod
    def of(cls, problem: Form, earlier: Elimination | None) -> Elimination | None:
        """None where it would not repay. It is the `earlier` one if only the other rows' losses differ."""
        space = problem.space
        if problem.L.single or not isinstance(space, LinearSpace) or sparse.issparse(space.X):
            return None
        n, is_square = space.d + len(problem.c), np.zeros(space.m, bool)
        if space.m * n < _LEAST_ENTRIES or n > min(_MOST_VARIABLES, 2 * space.m):  # K would be the smaller matrix
            return None
        zero_at, beta = np.zeros((2, space.m))  # on such a row, s = (u − zero_at)/β
        for rows, L in problem.L.groups:
            if len(pieces := L.conjugate().pieces()) == 1 and pieces[0].a and L.conjugate().domain == (-np.inf, np.inf):
                is_square[rows], zero_at[rows], beta[rows] = True, pieces[0].b, 2 * pieces[0].a
        if not _LEAST_SHARE <= is_square.mean() < 1:
            return None
        # A square adds ½·weight·(target − f)² to the objective, and its y·λ is weight·(target − f).
        weights = np.divide(problem.C, beta, out=beta, where=is_square)
        pulls = problem.y * (weights * (problem.e - zero_at) + problem.t) * is_square
        D = np.ones((space.m, len(problem.c))) if problem.D is None else dense(problem.D)
        data = space.X, D, problem.c, weights, pulls
        return earlier if earlier and all(map(np.array_equal, data, earlier.data)) else cls(*data)

    def __init__(self, X: Array, D: Array, c: Array, weights: Array, pulls: Array) -> None:
        """`weights` are those of the squares, and 0 on the other rows. `pulls` are the weights times the targets."""
        self.data = self.X, self.D, self.c, self.weights, self.pulls = X, D, c, weights, pulls
        self.rest, squares, d = np.flatnonzero(weights == 0), np.flatnonzero(weights), X.shape[1]

        # The squares see z only as z[taken] + N·z[kept], which stands in v.
        self.taken, self.kept, self.N = _dependence(D[squares] * np.sqrt(weights[squares, None]))
        n = d + len(self.taken)
        gram = self._gram(squares, n)
        with blas_threads.released(n**3 / 6):
            self.Rt = cholesky(lambda: gram[:n, :n].copy(), np.arange(n) < d)
        self.v0 = lapack.dpotrs(self.Rt, gram[:n, n] - np.r_[np.zeros(d), c[self.taken]], lower=True)[0]
        A, self.f0 = self._whitened(n)
        self.space = LinearSpace(A)

    def of_the_rest(self, problem: Form) -> Form:
        """The problem of the other rows, in w′ and the free variables that are kept."""
        D, c = self.D[self.rest], self.c
        D, c = D[:, self.kept] - D[:, self.taken] @ self.N, c[self.kept] - c[self.taken] @ self.N
        return on_rows(problem, self.rest, self.space, D, c, self.f0)

    def _features(self, rows: Array, out: Array) -> Array:
        """The rows of [X, D[taken]], in the first columns of `out`."""
        d, is_run = self.X.shape[1], rows[-1] - rows[0] == len(rows) - 1
        out[:, :d] = self.X[rows[0] : rows[-1] + 1] if is_run else self.X[rows]
        out[:, d : d + len(self.taken)] = self.D[rows][:, self.taken] if len(self.taken) else 0
        return out

    def _gram(self, squares: Array, n: int) -> Array:
        """The upper triangle of Σ weight·aaᵀ, for each square's features followed by its target."""

        def weighted(rows: Array, out: Array) -> Array:
            A = self._features(rows, out)
            A[:, n] = self.pulls[rows] / self.weights[rows]
            return np.multiply(A, np.sqrt(self.weights[rows, None]), out=A)

        def add(gram: Array, first: int, last: int) -> None:
            chunk = np.empty((_CHUNK, n + 1))
            for start in range(first, last, _CHUNK):
                check_stop()
                rows = squares[start : min(start + _CHUNK, last)]
                A = weighted(rows, chunk[: len(rows)])
                gram += A.T @ A

        if len(squares) <= _CHUNK:  # then a sum for each thread would cost more than it saves
            with blas_threads.released(len(squares) * n**2 / 2):
                return blas.dsyrk(1.0, weighted(squares, np.empty((len(squares), n + 1))).T, lower=True).T
        return summed(add, np.empty((n + 1, n + 1)), len(squares), len(squares) * n**2 / 2)

    def _whitened(self, n: int) -> tuple[Array, Array]:
        """The other rows' features for w′, and their f at w′ = 0."""
        A, f0 = np.empty((len(self.rest), n)), np.empty(len(self.rest))
        # On many short rows, a product is several times as fast as a triangular solve.
        inverse = np.tril(lapack.dtrtri(self.Rt, lower=True)[0]).T if len(A) > 4 * n else None

        def fill(first: int, last: int) -> None:
            chunk = np.empty((min(_CHUNK, last - first), n))
            for start in range(first, last, _CHUNK):
                own = slice(start, min(start + _CHUNK, last))
                a = self._features(self.rest[own], chunk[: own.stop - start])
                f0[own] = a @ self.v0
                if inverse is None:
                    A[own] = blas.dtrsm(1.0, self.Rt, a.T, lower=True, overwrite_b=True).T
                else:
                    np.matmul(a, inverse, out=A[own])

        if inverse is None:
            with blas_threads.released(A.size * n / 2):
                fill(0, len(A))
        else:
            in_ranges(fill, len(A), A.size * n)
        return A, f0

    def reduced(self, solution: Solution) -> Solution:
        """The same point in the problem of the other rows."""
        assert solution.w is not None and solution.z is not None
        z = solution.z
        v = np.r_[solution.w, z[self.taken] + self.N @ z[self.kept]]
        return Solution(blas.dtrmv(self.Rt, v - self.v0, lower=True, trans=True), z[self.kept], solution.lam[self.rest])

    def restored(self, solution: Solution, y: Array) -> Solution:
        """The squares' multipliers are those at w′(λ), so that the error of w′ is not magnified by R."""
        assert solution.w is not None and solution.z is not None
        d = self.X.shape[1]
        own, implied = (
            self.v0 + blas.dtrsv(self.Rt, w, lower=True, trans=True)
            for w in (solution.w, self.space.weights(y[self.rest] * solution.lam))
        )
        f = self.X @ implied[:d]
        if len(self.taken):
            f += self.D[:, self.taken] @ implied[d:]
        lam, z = y * (self.pulls - self.weights * f), np.empty(len(self.c))
        lam[self.rest], z[self.kept], z[self.taken] = solution.lam, solution.z, own[d:] - self.N @ solution.z
        return Solution(own[:d], z, lam)


def _dependence(D: Array) -> tuple[Array, Array, Array]:
    """Independent columns, the other columns, and the N with D[:, others] = D[:, independent] @ N."""
    gram = D.T @ D
    if not gram.any():
        return np.empty(0, int), np.arange(len(gram)), np.empty((0, len(gram)))
    norms = np.sqrt(gram.diagonal()) + 1e-300
    _, pivots, rank, _ = lapack.dpstrf(gram / norms / norms[:, None], tol=_DEPENDENT)
    taken, kept = pivots[:rank] - 1, pivots[rank:] - 1
    return taken, kept, np.linalg.solve(gram[np.ix_(taken, taken)], gram[np.ix_(taken, kept)])
