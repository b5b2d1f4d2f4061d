"""Newton's system in the span of the rows, by conjugate gradients that a low-rank factor of K preconditions.

For curvatures D ≥ 0, it finds the changes da of the coefficients and db of the intercept with

    da + D∘(K·da + db) = r,    Σ da = total.

1. Factorise K ≈ GᵀG + diag(rest), and solve the system with that in the place of K, by Woodbury's identity. Where the
   rows with D > 0 are few, or K is far from any low rank, factorise their whole block instead.
2. Correct the answer by conjugate gradients on the true K, and keep a mixture of the iterates with a small residual.
3. Enlarge G whenever the iterations so far, or those that are foreseen, cost more than that does.

Costs are counted in the nanoseconds of `kernel_products`.
"""

from collections.abc import Callable
from math import inf, log, sqrt

import numpy as np
from scipy.linalg import blas, lapack

from pinsvm_cvx.kernels import LinearSpace, Space
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.machine import blas_threads, check_stop, in_ranges
from pinsvm_cvx.solvers.native.cholesky import cholesky
from pinsvm_cvx.solvers.native.design import summed
from pinsvm_cvx.solvers.native.kernel_products import BYTE, MULTIPLY_ADD, Products
from pinsvm_cvx.solvers.native.subspace import BYTES_PER_ENTRY, LEAST_DIRECTIONS, MOST_DIRECTIONS

_PIVOTS = 128  # drawn at a time: enough for matrix products to run at full speed
_CHUNK = 1024  # rows of the factor that are scaled at a time, so that no copy of it is held
MOST_ITERATIONS = 500  # of one solve. The next step goes on from its answer.
_MOST_RANK, _LARGEST_BLOCK = 5000, 8000  # a factorisation cannot be interrupted
_SINGLE_PRECISION = 1e5  # its error in K stays well below 1/D while √m·max(D)·‖φ‖² is less than this
_SMALL = 700  # rows whose matrix stays in the processor's cache in double precision
_MATRIX_SHARE, _SUBSPACE_SHARE = 0.7, 0.15  # of `cache_size`, at most. The factor gets most of what is left.
_WORKING_SHARE = 0.75  # of the room for a factorisation; the remainder is for vectors and temporary copies
_BYTES_PER_RANK_SQUARED = 32  # for the factor's Gram matrix, its copies and its Cholesky factor
_PIVOT_NOISE = 300  # units of round-off, below which a remainder of the diagonal is no pivot
_ITERATIONS_PER_ROOT = 0.1  # for each e-fold fall of the error, times √(Σ D·rest), as measured on public data
_GROWTH = 1.6  # of the rank at a time
_PATIENCE = 2.0  # the factor grows after iterations that cost this many times as much, since it saves only some
_WORTH_GROWING = 0.9  # a growth that leaves more than this share of the foreseen cost is the last before a solve
_NEARLY_SOLVED = 30  # times the squared error that is allowed. So close to the end, a larger factor cannot repay.
_LAG_WASTE = 2.0  # the share of a step that old curvatures waste, for each share by which they are wrong
_CHEAP = 0.25  # a preconditioner that costs less than this share of a step is made for every step
_OVERHEAD = 4e4  # nanoseconds of Python in one iteration


def _coordinates(G: Array, c: Array) -> Array:
    """Gc."""
    c, out = c.astype(G.dtype), np.empty(len(G), G.dtype)
    in_ranges(lambda i, j: np.matmul(G[i:j], c, out=out[i:j]), len(out), G.size)
    return out.astype(float)


def _values(G: Array, w: Array) -> Array:
    """Gᵀw."""
    w, out = w.astype(G.dtype), np.empty(G.shape[1], G.dtype)
    in_ranges(lambda i, j: np.matmul(w, G[:, i:j], out=out[i:j]), len(out), G.size)
    return out.astype(float)


class KernelSystem:
    """K ≈ GᵀG + diag(rest), by a randomly pivoted Cholesky factorisation that grows while that saves time."""

    def __init__(self, space: Space, has_intercept: bool, room: float) -> None:
        self.space, self.has_intercept, self.diagonal = space, has_intercept, space.diagonal
        self.room = room  # in bytes
        fitting = int(_SUBSPACE_SHARE * self.room / (BYTES_PER_ENTRY * space.m))
        self.directions = max(LEAST_DIRECTIONS, min(fitting, MOST_DIRECTIONS))  # that a `Subspace` may hold
        self.rng = np.random.default_rng(0)
        self._start(np.float32 if space.m > _SMALL and not isinstance(space, LinearSpace) else np.float64)

    def _start(self, dtype: type) -> None:
        m, self.is_rough = self.space.m, dtype is np.float32
        self.G: Array = np.empty((0, m), dtype)
        self.rest = self.diagonal.copy()
        self._inverse: tuple[Array, Callable[[Array], Array]] | None = None  # with the D that it is for
        self.is_whole = False  # whether that is the inverse of the whole block
        self.inverse_cost = 0.0
        # The work of iterations since the factor grew, and the part of it that is blamed on old curvatures.
        self.spent = self.wasted = 0.0
        self.product = Products(self.space, dtype, _MATRIX_SHARE * self.room)
        # The factor is copied as it grows, and there are a few matrices of its rank squared.
        self.held = self.product.nbytes + BYTES_PER_ENTRY * m * self.directions
        room, per_rank = max(self.room - self.held, 0.0), 2 * self.G.itemsize * m
        self.pivots = int(np.clip(room / (128 * m), 4, _PIVOTS))
        square = _BYTES_PER_RANK_SQUARED
        rank = (sqrt(per_rank**2 + 4 * square * _WORKING_SHARE * room) - per_rank) / (2 * square)
        self.most_rank = int(min(m, _MOST_RANK, max(8, rank)))

    def needs_more_digits(self, D: Array) -> bool:
        """Change to double precision if these curvatures call for it, and say so."""
        if not (self.is_rough and sqrt(len(D)) * np.max(D * self.diagonal) > _SINGLE_PRECISION):
            return False
        del self.product  # and the matrix that it holds
        self._start(np.float64)
        return True

    def approximate(self, c: Array) -> Array:
        """About Kc."""
        return _values(self.G, _coordinates(self.G, c)) + self.rest * c

    def norm_squared(self, c: Array) -> float:
        """About cᵀKc."""
        return float(np.sum(_coordinates(self.G, c) ** 2) + self.rest @ c**2)

    def _can_grow(self, D: Array) -> bool:
        return len(self.G) < self.most_rank and float(D @ self.rest) >= 1

    def _grow(self, D: Array, rank: int) -> None:
        """Add pivots, drawn in proportion to what each row's remainder adds to the system."""
        k, rank, self._inverse = len(self.G), min(rank, self.most_rank), None
        self.spent = 0.0
        G = np.empty((rank, len(D)), self.G.dtype)
        noise = _PIVOT_NOISE * float(np.finfo(G.dtype).eps) * self.diagonal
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
            by_factor = MULTIPLY_ADD * self.G.itemsize * np.count_nonzero(D) * len(self.G) ** 2
            by_block = self._block_cost(D)
            self.is_whole = bool(by_block < self._foreseen(D, accuracy) + by_factor)
            of_the_block = self._by_the_block(D) if self.is_whole else None
            self._inverse = D, of_the_block or self._by_the_factor(D)
            self.inverse_cost, self.wasted = by_block if self.is_whole else by_factor, 0.0
        return self._inverse[1]

    def _block_cost(self, D: Array) -> float:
        """Of computing and factorising the block of the rows with D > 0; infinite if that does not fit."""
        n, size = int(np.count_nonzero(D)), self.G.itemsize
        fits = n <= _LARGEST_BLOCK and size * n**2 + self.G.nbytes + self.held <= _WORKING_SHARE * self.room
        return size * n**2 * (MULTIPLY_ADD * n / 6 + 8 * BYTE) if fits else inf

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
            w = lapack.dpotrs(factor, _coordinates(G, E * residual), lower=True)[0]
            return E * (residual - _values(G, w))

        return inverse

    @property
    def iteration_cost(self) -> float:
        return self.product.cost + 2 * BYTE * self.G.nbytes + _OVERHEAD

    def _foreseen(self, D: Array, accuracy: float) -> float:
        """The cost of the iterations that the present factor needs."""
        return _ITERATIONS_PER_ROOT * sqrt(D @ self.rest) * -log(accuracy) * self.iteration_cost

    def _grows(self, D: Array, work: float) -> bool:
        """Enlarge the factor if that repays itself in iterations of this cost, and say whether it has grown."""
        k, rank = len(self.G), int(len(self.G) * _GROWTH) + _PIVOTS // 3
        dearer = MULTIPLY_ADD * self.G.itemsize * (len(D) + np.count_nonzero(D) + rank) * rank**2
        dearer *= self.iteration_cost / self.product.cost  # a larger factor also slows every iteration
        if k and (self.is_whole or work < _PATIENCE * dearer or not self._can_grow(D)):
            return False
        self._grow(D, rank if k else _PIVOTS)
        return len(self.G) > k

    def _grow_ahead(self, D: Array, accuracy: float, most: int) -> None:
        """Enlarge the factor for the iterations that are foreseen, while that lowers their cost."""
        ahead = self._foreseen(D, accuracy) if len(self.G) else inf
        while self._grows(D, min(ahead, most * self.iteration_cost, self._block_cost(D))):
            ahead, before = self._foreseen(D, accuracy), ahead
            if ahead > _WORTH_GROWING * before:
                break

    def lagged(self, D: Array, step_cost: float) -> Array:
        """The curvatures of the present preconditioner, until their error has cost as much as a new one; then D."""
        if self._grows(D, self.spent) or not self._inverse:
            return D
        change = float(np.abs(D - self._inverse[0]).sum() / D.sum())
        self.wasted += step_cost * _LAG_WASTE * change
        is_cheap = self.inverse_cost < _CHEAP * step_cost
        return D if is_cheap or self.wasted >= self.inverse_cost else self._inverse[0]

    def solve(
        self,
        D: Array,
        r: Array,
        total: float,
        accuracy: float,
        most: int = MOST_ITERATIONS,
        keep: Callable[[Array, Array], None] | None = None,
    ) -> tuple[Array, Array, float, bool]:
        """da, K·da, db, and whether their error in the Hessian's norm is at most `accuracy` times their own size.

        It takes at most `most` products with K, and gives each to `keep` with its direction.
        """
        self._grow_ahead(D, accuracy, most)
        is_curved = D > 0

        def over_D(x: Array) -> Array:
            return np.divide(x, D, out=np.zeros(len(D)), where=is_curved)

        def product(p: Array) -> Array:
            self.spent += self.iteration_cost
            Kp = self.product(p)
            if keep:
                keep(p, Kp)
            return Kp

        # The start solves the system with the approximate K, so single precision never sees r, which may be huge.
        corrected = self._projected(D, accuracy)
        fixed = np.where(is_curved, 0.0, r)
        pull = _values(self.G, _coordinates(self.G, fixed)) if fixed.any() else 0.0
        da, db = corrected(over_D(r) - pull, fixed.sum() - total)
        da += fixed
        df = product(da)
        # Conjugate gradients for x = da − r in (1/D + K)·x + db = −K·r. The rows of a state are da, f and the residual.
        state = np.array([da, df + db, -(df + db + over_D(da - r))])
        best, best_db, p, before = state.copy(), db, np.zeros(len(D)), inf
        for count in range(1, most + 1):
            check_stop()
            z, shift = corrected(state[2], 0.0) if count < most else (p, 0.0)
            db, state[1], state[2] = db + shift, state[1] + shift, state[2] - shift
            # Their residuals rise and fall, and a running mixture of the iterates has one that only falls.
            change = state - best
            share = -(D @ (best[2] * change[2])) / length if (length := D @ change[2] ** 2) else 1.0
            best, best_db = best + share * change, best_db + share * (db - best_db)
            error, allowed = D @ best[2] ** 2, accuracy**2 * (best[0] @ (best[1] - best_db) + D @ best[1] ** 2)
            if error <= allowed or count == most or not (now := float(state[2] @ z)) > 0:
                break
            if error > _NEARLY_SOLVED * allowed and self._grows(D, self.spent):
                del corrected
                corrected, before = self._projected(D, accuracy), inf
                continue
            p, before = z + now / before * p, now
            Kp = product(p)
            image = Kp + over_D(p)
            if not 0 < (length := now / (p @ image)) < inf:
                break
            state += length * np.array([p, Kp, -image])
        return best[0], best[1] - best_db, best_db, bool(error <= allowed)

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
