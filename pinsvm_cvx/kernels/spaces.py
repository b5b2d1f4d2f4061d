"""The span of the training rows in feature space, and products with its Gram matrix K."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import linalg, sparse

from pinsvm_cvx.kernels.functions import Kernel, Matrix, squared_norms
from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.caching import cached_property

_CHUNK = 1_000_000  # kernel values held at a time by a product
_WORTH_UPDATING = 500  # rows; with fewer, a whole product is as fast as finding the entries that matter
_FAR = 10  # times the rows' spread: farther from the origin, they are centred
_MOST_GRAM_ROWS = 2000  # of a linear space that keeps its K, which then takes 32 MB
SAMPLED_ROWS = 48  # from which the scale of a space is judged


class Space(ABC):
    """The rows φ(x_i). A vector w is held as coefficients, w = Σ w_i φ(x_i), except in `LinearSpace`."""

    m: int
    ridge = 0.0  # what was added to the diagonal of a rounded kernel matrix
    _last_values: tuple[Array, Array, float] | None = None

    @abstractmethod
    def block(self, rows: Array, dtype: type = np.float64) -> Array:
        """K[rows, rows], as a new array."""

    @abstractmethod
    def rows(self, rows: Array, dtype: type = np.float64) -> Array:
        """K[rows], as a new array."""

    def band(self, start: int, stop: int, dtype: type) -> Array:
        """K[start:stop, :stop], where stop is m or a multiple of 16."""
        return self.rows(np.arange(start, stop), dtype)[:, :stop]

    @cached_property
    def diagonal(self) -> Array:
        starts = range(0, self.m, 128)
        return np.concatenate([self.block(np.arange(k, min(k + 128, self.m))).diagonal().copy() for k in starts])

    @abstractmethod
    def combine(self, c: Array, dtype: type = np.float64) -> Array:
        """Kc in double precision, from kernel values that need only be as exact as `dtype`."""

    @abstractmethod
    def subset(self, rows: Array) -> Space:
        """The space of these rows alone."""

    def weights(self, c: Array) -> Array:
        """w(c) = Σ c_i φ(x_i)."""
        return c

    def values(self, w: Array) -> Array:
        """w·φ(x_i) for every row. If few entries of w differ from the last call's, only their rows of K are read."""
        size = float(np.abs(w).sum())
        if self._last_values and self.m > _WORTH_UPDATING:
            last_w, values, terms = self._last_values
            change = w - last_w
            # Round-off grows with the terms that were ever summed. They may be twice those of a fresh product.
            terms += float(np.abs(change).sum()) + size / 64
            if terms <= 2 * size and np.count_nonzero(change) < np.count_nonzero(w):
                values = values + self.combine(change)
                self._last_values = w.copy(), values, terms
                return values.copy()
        values = self.combine(w)
        self._last_values = w.copy(), values, size
        return values.copy()

    def inner(self, w: Array, other: Array, values_of_other: Array) -> float:
        return float(w @ values_of_other)

    def norm_squared(self, w: Array) -> float:
        rows = (w != 0).nonzero()[0]
        return max(0.0, float(w[rows] @ self.subset(rows).combine(w[rows]))) if len(rows) else 0.0

    @property
    def in_memory(self) -> Space:
        """The space with its whole matrix at hand, as cvxpy needs it."""
        return self if isinstance(self, LinearSpace | GramSpace) else self._whole

    @cached_property
    def _whole(self) -> GramSpace:
        return GramSpace(self.block(np.arange(self.m)), self.ridge)

    @cached_property
    def factor(self) -> tuple[Array, Array]:
        """`pivoted_cholesky` of K, kept for the next fit on these rows."""
        return pivoted_cholesky(self.block(np.arange(self.m)))

    def term_size(self, w: Array) -> float:
        """The size of the terms that are summed in w·φ(x_i), which sets its round-off."""
        return float(np.linalg.norm(w)) * self.radii[0] ** 2

    @cached_property
    def rough_gram(self) -> Array:
        """All of K in single precision, kept for the next fit on these rows."""
        return np.ascontiguousarray(self.block(np.arange(self.m), np.float32))

    @cached_property
    def sample(self) -> Array:
        """Rows spread evenly over the data, from which its scale is judged."""
        return np.arange(0, self.m, -(-self.m // SAMPLED_ROWS))

    @cached_property
    def radii(self) -> tuple[float, float]:
        """The typical ‖φ(x_i)‖, about the origin and about the mean."""
        K = self.block(self.sample)
        about_origin, about_mean = radii_from(K.trace() / len(K), K.sum() / K.size)
        return float(about_origin), float(about_mean)


def radii_from(diagonal: Any, mean: Any) -> tuple[Any, Any]:
    """`Space.radii`, from the means of a kernel matrix's diagonal and of all its entries."""
    return np.sqrt(np.maximum(diagonal, 0.0)), np.sqrt(np.maximum(diagonal - mean, 0.0))


class LinearSpace(Space):
    """φ(x) = x, with w held as it is."""

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self.m, self.d = X.shape

    def block(self, rows: Array, dtype: type = np.float64) -> Array:
        if self.m <= min(self.d, _MOST_GRAM_ROWS) and 2 * len(rows) > self.m:  # K is then no larger than a dense X
            return self._gram.block(rows, dtype)
        X = self.X[rows]
        return dense(X @ X.T).astype(dtype, copy=False)

    def rows(self, rows: Array, dtype: type = np.float64) -> Array:
        return dense(self.X[rows] @ self.X.T).astype(dtype, copy=False)

    @cached_property
    def diagonal(self) -> Array:
        return squared_norms(self.X)

    @cached_property
    def _gram(self) -> GramSpace:
        return GramSpace(dense(self.X @ self.X.T))

    def combine(self, c: Array, dtype: type = np.float64) -> Array:
        return self.values(self.weights(c))

    def subset(self, rows: Array) -> LinearSpace:
        return LinearSpace(self.X[rows])

    def weights(self, c: Array) -> Array:
        return self.X.T @ c

    def values(self, w: Array) -> Array:
        return self.X @ w

    def inner(self, w: Array, other: Array, values_of_other: Array) -> float:
        return float(w @ other)

    def norm_squared(self, w: Array) -> float:
        return float(w @ w)

    def term_size(self, w: Array) -> float:
        sample = self.X[self.sample]
        return float(np.mean(abs(sample) @ np.abs(w)))

    @cached_property
    def centred(self) -> tuple[Array, LinearSpace] | None:
        """A centre and the rows about it, if they lie so far from the origin that w·x + b would cancel its digits."""
        if self.radii[0] <= _FAR * self.radii[1]:
            return None
        X, centre = self.X, np.asarray(self.X[self.sample].mean(axis=0)).ravel()
        if not sparse.issparse(X):
            return centre, LinearSpace(X - centre)
        centre[np.bincount(X.indices, minlength=self.d) < self.m] = 0  # only a full column can move and stay as sparse
        return centre, LinearSpace(sparse.csr_array((X.data - centre[X.indices], X.indices, X.indptr), shape=X.shape))


class GramSpace(Space):
    """A kernel matrix that is held in memory."""

    def __init__(self, K: Array, ridge: float = 0.0) -> None:
        self.K, self.m, self.ridge = K, len(K), ridge

    def block(self, rows: Array, dtype: type = np.float64) -> Array:
        block: Array = np.empty((len(rows), len(rows)), dtype)
        for start in range(0, len(rows), 32):  # a few rows at a time stay in the cache: faster than np.ix_
            some = rows[start : start + 32]
            if 4 * len(rows) < self.m and self.K.flags.c_contiguous:
                block[start : start + 32] = self.K.take(some[:, None] * self.m + rows)
            else:
                block[start : start + 32] = self.K[some].take(rows, axis=1)
        return block

    def rows(self, rows: Array, dtype: type = np.float64) -> Array:
        return self.K[rows].astype(dtype, copy=False)

    def combine(self, c: Array, dtype: type = np.float64) -> Array:
        is_sparse = self.m > _WORTH_UPDATING and 2 * np.count_nonzero(c) < self.m and self.K.flags.c_contiguous
        return (sparse.csr_array(c[None]) @ self.K)[0] if is_sparse else self.K @ c

    def subset(self, rows: Array) -> GramSpace:
        return GramSpace(self.block(rows), self.ridge)


class KernelSpace(Space):
    """A kernel whose values are computed when they are needed, and not kept."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel, self.X, self.m = kernel, X, X.shape[0]

    @cached_property
    def _whole(self) -> GramSpace:
        if callable(self.kernel.name):  # a copy is needed only of a block that may be changed
            return GramSpace(np.ascontiguousarray(self.kernel(self.X, self.X)))
        return GramSpace(self.block(np.arange(self.m)))

    def cross(self, B: Matrix) -> Array:
        """K(B, X)."""
        return self.kernel(self.X, B).T

    def against(self, B: Matrix, coefficients: Array) -> Array:
        """K(X, B) @ coefficients."""
        total = np.zeros((self.m, *coefficients.shape[1:]))
        step = max(16, _CHUNK // self.m)
        for start in range(0, B.shape[0], step):
            total += self.cross(B[start : start + step]).T @ coefficients[start : start + step]
        return total

    def block(self, rows: Array, dtype: type = np.float64) -> Array:
        X = self.X[rows]
        return np.array(self.kernel(X, X), dtype=dtype, order="C", copy=True if callable(self.kernel.name) else None)

    def rows(self, rows: Array, dtype: type = np.float64) -> Array:
        return np.array(self.cross(self.X[rows]), dtype, order="C", copy=True if callable(self.kernel.name) else None)

    def combine(self, c: Array, dtype: type = np.float64) -> Array:
        rows = np.flatnonzero(c)
        return self.against(self.X[rows], c[rows])

    def subset(self, rows: Array) -> KernelSpace:
        return KernelSpace(self.kernel, self.X[rows])


def pivoted_cholesky(K: Array) -> tuple[Array, Array]:
    """Φ with K = ΦΦᵀ, and the rows in which Φ is lower triangular.

    The rank is cut at round-off only: a coarser cut shows in the gap.
    """
    L, pivots, rank, _ = linalg.lapack.dpstrf(K, tol=8 * EPS * K.diagonal().max(), lower=True)
    Phi = np.zeros((len(K), max(rank, 1)))
    Phi[pivots - 1, :rank] = np.tril(L[:, :rank])
    return Phi, pivots[:rank] - 1
