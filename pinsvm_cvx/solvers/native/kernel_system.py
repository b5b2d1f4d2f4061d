"""Newton's system in the span of the rows, by conjugate gradients that a low-rank factor of K preconditions.

For curvatures D ≥ 0, it finds the changes da of the coefficients and db of the intercept with

    da + D∘(K·da + db) = r,    Σ da = total.

Where the rows with D > 0 are few, or K is far from any low rank, their whole block is factorised instead.
"""

from collections.abc import Callable
from math import inf, log, sqrt

import numpy as np
from scipy.linalg import blas, lapack

from pinsvm_cvx.kernels import LinearSpace, Space
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.machine import blas_threads, check_stop, in_ranges, memory_available
from pinsvm_cvx.solvers.native.cholesky import cholesky
from pinsvm_cvx.solvers.native.design import summed
from pinsvm_cvx.solvers.native.kernel_products import BYTE, MULTIPLY_ADD, Products

_PIVOTS = 128  # drawn at a time
_CHUNK = 1024  # rows of the factor that are scaled at a time
_MOST_ITERATIONS = 500
_MOST_RANK, _LARGEST_BLOCK = 5000, 8000  # a factorisation cannot be interrupted
_SINGLE_PRECISION = 1e5  # its error in K stays well below 1/D while √m·max(D)·‖φ‖² is less than this
_SMALL = 700  # rows whose matrix stays in the processor's cache in double precision
_ITERATIONS_PER_ROOT = 0.06  # for each e-fold fall of the error, times √(Σ D·rest)
_GROWTH = 1.6  # of the rank at a time
_OVERHEAD = 4e4  # nanoseconds of Python in one iteration


class KernelSystem:
    """K ≈ GᵀG + diag(rest), by a randomly pivoted Cholesky factorisation that grows while that saves time."""

    def __init__(self, space: Space, has_intercept: bool, cache_size: float) -> None:
        self.space, self.has_intercept, self.diagonal = space, has_intercept, space.diagonal
        self.room = min(cache_size * 2**20, memory_available() / 2) if space.m > 5000 else cache_size * 2**20
        self.rng = np.random.default_rng(0)
        self._start(np.float32 if space.m > _SMALL and not isinstance(space, LinearSpace) else np.float64)

    def _start(self, dtype: type) -> None:
        m, self.is_rough = self.space.m, dtype is np.float32
        self.G: Array = np.empty((0, m), dtype)
        self.rest = self.diagonal.copy()
        self._inverse: tuple[Array, Callable[[Array], Array]] | None = None  # with the D that it is for
        self.is_whole = False  # whether that is the inverse of the whole block
        self.product = Products(self.space, dtype, 0.75 * self.room)
        # The factor is copied as it grows, and there are a few matrices of its rank squared.
        room, per_rank = self.room - self.product.nbytes, 2 * self.G.itemsize * m
        self.pivots = int(np.clip(room / (128 * m), 4, _PIVOTS))
        rank = (sqrt(per_rank**2 + 4 * 32 * 0.7 * room) - per_rank) / (2 * 32)
        self.most_rank = int(min(m, _MOST_RANK, max(8, rank)))

    def needs_more_digits(self, D: Array) -> bool:
        """Change to double precision if these curvatures call for it, and say so."""
        if not (self.is_rough and sqrt(len(D)) * np.max(D * self.diagonal) > _SINGLE_PRECISION):
            return False
        del self.product  # and the matrix that it holds
        self._start(np.float64)
        return True

    def _coordinates(self, c: Array) -> Array:
        """Gc."""
        c, out = c.astype(self.G.dtype), np.empty(len(self.G), self.G.dtype)
        in_ranges(lambda i, j: np.matmul(self.G[i:j], c, out=out[i:j]), len(out), self.G.size)
        return out.astype(float)

    def _values(self, w: Array) -> Array:
        """Gᵀw."""
        w, out = w.astype(self.G.dtype), np.empty(self.space.m, self.G.dtype)
        in_ranges(lambda i, j: np.matmul(w, self.G[:, i:j], out=out[i:j]), len(out), self.G.size)
        return out.astype(float)

    def norm_squared(self, c: Array) -> float:
        """About cᵀKc."""
        return float(np.sum(self._coordinates(c) ** 2) + self.rest @ c**2)

    def _can_grow(self, D: Array) -> bool:
        return len(self.G) < self.most_rank and float(D @ self.rest) >= 1

    def _grow(self, D: Array, rank: int) -> None:
        """Add pivots, drawn in proportion to what each row's remainder adds to the system."""
        k, rank, self._inverse = len(self.G), min(rank, self.most_rank), None
        G, noise = np.empty((rank, len(D)), self.G.dtype), 300 * float(np.finfo(self.G.dtype).eps) * self.diagonal
        G[:k], self.G = self.G, G
        while k < rank and (total := D @ self.rest) >= 1:
            check_stop()
            drawn = np.unique(self.rng.choice(len(D), min(self.pivots, rank - k), p=D * self.rest / total))
            rows, known = self.space.rows(drawn, G.dtype.type), G[:k, drawn].T
            block = rows[:, drawn] - known @ known.T
            L, pivots, found, _ = lapack.dpstrf(block, tol=noise[drawn].max(), lower=True)
            if found and L[0, 0] ** 2 > noise[drawn].max():
                inverse = np.tril(lapack.dtrtri(L[:found, :found], lower=True)[0]).astype(G.dtype)
                kept = pivots[:found] - 1
                self._extend(G[:k], known[kept], rows[kept], inverse, G[k : k + found])
                k += found
            self.rest[drawn] = 0
            self.rest[self.rest < noise] = 0
        self.G = G[:k]

    def _extend(self, G: Array, known: Array, rows: Array, inverse: Array, new: Array) -> None:
        def task(i: int, j: int) -> None:
            np.matmul(inverse, rows[:, i:j] - known @ G[:, i:j], out=new[:, i:j])
            self.rest[i:j] -= np.einsum("ij,ij->j", new[:, i:j], new[:, i:j])

        in_ranges(task, self.space.m, (len(G) + len(new)) * new.size / 4)

    def _preconditioner(self, D: Array, accuracy: float) -> Callable[[Array], Array]:
        """About the inverse of 1/D + K. It is zero where D is."""
        if not (self._inverse and np.allclose(D, self._inverse[0], rtol=1e-6, atol=0)):
            self._inverse = None
            n, size = int(np.count_nonzero(D)), self.G.itemsize
            fits = n <= _LARGEST_BLOCK and size * n**2 + self.G.nbytes + self.product.nbytes <= 0.8 * self.room
            iterations = _ITERATIONS_PER_ROOT * sqrt(D @ self.rest) * -log(accuracy)
            iterating = iterations * (self.product.cost + _OVERHEAD) + MULTIPLY_ADD * size * n * len(self.G) ** 2
            self.is_whole = fits and size * n**2 * (MULTIPLY_ADD * n / 6 + 8 * BYTE) < iterating
            self._inverse = D, (self.is_whole and self._by_the_block(D)) or self._by_the_factor(D)
        return self._inverse[1]

    def _by_the_block(self, D: Array) -> Callable[[Array], Array] | None:
        """None if single precision does not suffice."""
        rows, dtype = np.flatnonzero(D), self.G.dtype.type
        with blas_threads.released(len(rows) ** 3 / 6):
            if self.is_rough:
                block = np.ascontiguousarray(self.space.block(rows, dtype))
                block.flat[:: len(rows) + 1] += np.minimum(1 / D[rows], 1e30)
                L, failed = lapack.spotrf(block.T, lower=True, overwrite_a=True, clean=False)
                if failed:
                    self.is_whole = False
                    return None
            else:
                L = cholesky(lambda: self.space.block(rows), 1 / D[rows])
        trsv = blas.strsv if self.is_rough else blas.dtrsv

        def inverse(residual: Array) -> Array:
            z = np.zeros(len(D))
            z[rows] = trsv(L, trsv(L, residual[rows], lower=True), lower=True, trans=True)
            return z

        return inverse

    def _by_the_factor(self, D: Array) -> Callable[[Array], Array]:
        """The inverse of 1/D + diag(rest) + GᵀG, by Woodbury's identity."""
        G, E = self.G, D / (1 + D * self.rest)
        if not len(G):
            return lambda residual: E * residual
        curved, roots = np.flatnonzero(E), np.sqrt(E).astype(G.dtype)

        def add(M: Array, first: int, last: int) -> None:
            for start in range(first, last, _CHUNK):
                check_stop()
                part = slice(start, min(start + _CHUNK, last))
                scaled = (G[:, part] if len(curved) == len(E) else G.take(curved[part], 1)) * roots[curved[part]]
                M += scaled @ scaled.T

        M = summed(add, np.empty((len(G), len(G)), G.dtype), len(curved), len(curved) * len(G) ** 2 / 8)
        # The identity subtracts nearly equal terms. With M rounded upwards, the difference stays positive.
        factor = cholesky(lambda: M.astype(float), 1 + 20 * float(np.finfo(G.dtype).eps) * M.diagonal())

        def inverse(residual: Array) -> Array:
            w = lapack.dpotrs(factor, self._coordinates(E * residual), lower=True)[0]
            return E * (residual - self._values(w))

        return inverse

    def _patience(self, D: Array, is_last: bool) -> float:
        """The iterations after which a larger factor would have been cheaper. Its Gram matrix is due at each step."""
        k, size, m = len(self.G), self.G.itemsize, len(D)
        applying = 2 * BYTE * size * k * m
        if self.is_whole or not self._can_grow(D):
            return inf
        dearer = MULTIPLY_ADD * size * (np.count_nonzero(D) + k) * k**2 * (2.0 if is_last else 1.5)
        return 4 + dearer / (self.product.cost + _OVERHEAD) * (1 + applying / self.product.cost)

    def solve(self, D: Array, r: Array, total: float, accuracy: float, is_last: bool) -> tuple[Array, Array, float]:
        """da, K·da and db, whose error in the Hessian's norm is at most `accuracy` times their own size.

        `is_last` says that no system with other curvatures will follow.
        """
        if not len(self.G):
            self._grow(D, _PIVOTS)
        is_curved = D > 0

        def over_D(x: Array) -> Array:
            return np.divide(x, D, out=np.zeros(len(D)), where=is_curved)

        # The start solves the system with the approximate K, so single precision never sees r, which may be huge.
        corrected = self._projected(D, accuracy)
        fixed = np.where(is_curved, 0.0, r)
        pull = self._values(self._coordinates(fixed)) if fixed.any() else 0.0
        da, db = corrected(over_D(r) - pull, fixed.sum() - total)
        da += fixed
        df = self.product(da)
        # Conjugate gradients for x = da − r in (1/D + K)·x + db = −K·r.
        residual, p, before, patience = -(df + db + over_D(da - r)), np.zeros(len(D)), inf, self._patience(D, is_last)
        for _ in range(_MOST_ITERATIONS):
            check_stop()
            z, shift = corrected(residual, 0.0)
            db, residual = db + shift, residual - shift
            error, size, now = D @ residual**2, accuracy**2 * (da @ df + D @ (df + db) ** 2), float(residual @ z)
            if error <= size or not now > 0:
                break
            if (patience := patience - 1) < 0 and error > 30 * size:
                del corrected
                self._grow(D, int(len(self.G) * (_GROWTH**2 if is_last else _GROWTH)) + _PIVOTS // 3)
                corrected, before, patience = self._projected(D, accuracy), inf, self._patience(D, is_last)
                continue
            p, before = z + now / before * p, now
            Kp = self.product(p)
            image = Kp + over_D(p)
            if not 0 < (length := now / (p @ image)) < inf:
                break
            da, df, residual = da + length * p, df + length * Kp, residual - length * image
        return da, df, db

    def _projected(self, D: Array, accuracy: float) -> Callable[[Array, float], tuple[Array, float]]:
        """The preconditioner, with the shift of b at which the entries of its result sum to −excess."""
        inverse = self._preconditioner(D, accuracy)
        ones = inverse(np.ones(len(D))) if self.has_intercept else np.zeros(len(D))
        weight = float(ones.sum()) or 1.0

        def corrected(residual: Array, excess: float) -> tuple[Array, float]:
            z = inverse(residual)
            shift = (z.sum() + excess) / weight if self.has_intercept else 0.0
            return z - shift * ones, shift

        return corrected
