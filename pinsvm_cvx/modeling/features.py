"""A space as cvxpy takes it: as explicit features, or as a quadratic form."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from pinsvm_cvx.kernels import GramSpace, LinearSpace, Space
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.machine import require_memory

_BYTES_PER_ENTRY, _BYTES_PER_ROW = 320, 6000  # measured on RRMM: cvxpy's copies, and the solver's factor


def entries(space: Space) -> int:
    """The size of the matrix that cvxpy would be given."""
    return space.X.size if isinstance(space, LinearSpace) else space.m**2


def check_memory(rows: int, size: float, variables: int = 0) -> None:
    """Refuse a problem with a matrix of this size if cvxpy could not hold it."""
    require_memory(
        _BYTES_PER_ENTRY * size + _BYTES_PER_ROW * (rows + variables / 4),
        f"Through cvxpy, this problem of {rows:,} rows (its matrix alone is {8e-9 * size:,.1f} GB)",
        "Use fewer rows or, for a model that it takes, solver='native', which stores no such matrix.",
    )


class Features:
    """A matrix Φ with K = ΦΦᵀ. Sparse features lose their empty columns, of which there may be millions."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.used: Any = None
        self.matrix: Matrix = space.X if isinstance(space, LinearSpace) else space.factor[0]
        X: Matrix = self.matrix
        if sparse.issparse(X):
            self.used, columns = np.unique(X.indices, return_inverse=True)
            self.matrix = sparse.csr_array((X.data, columns, X.indptr), shape=(space.m, max(len(self.used), 1)))

    def coordinates(self, w: Array) -> Array:
        """The coordinates of a vector that is held as the space holds it."""
        if not isinstance(self.space, LinearSpace):
            return self.matrix.T @ w
        return w if self.used is None else np.resize(w[self.used], self.matrix.shape[1])

    def held(self, w: Array) -> Array:
        """The vector with these coordinates, as the space holds it."""
        if isinstance(self.space, LinearSpace):
            return w if self.used is None else np.bincount(self.used, w[: len(self.used)], self.space.d)
        pivots, coefficients = self.space.factor[1], np.zeros(self.space.m)
        if len(pivots):
            coefficients[pivots] = linalg.solve_triangular(self.matrix[pivots], w, lower=True, trans="T")
        return coefficients


def norm_squared(space: Space, lam: cp.Expression, y: Array) -> cp.Expression:
    """‖Σ λ_i y_i φ_i‖², through the features where they are the smaller matrix."""
    if isinstance(space, LinearSpace) and (space.d < space.m or sparse.issparse(space.X)):
        return cp.sum_squares((sparse.diags_array(y) @ Features(space).matrix).T @ lam) if space.d else cp.Constant(0)
    space = space.in_memory
    K = space.K if isinstance(space, GramSpace) else space.block(np.arange(space.m))
    # cvxpy's own test of definiteness is absolute, and refuses valid Gram matrices.
    return cp.quad_form(lam, cp.psd_wrap((K + K.T) * np.outer(y, 0.5 * y)))
