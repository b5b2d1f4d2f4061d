"""Kernel functions, evaluated by NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils import assert_all_finite

from pinsvm_cvx.kernels.objects import as_given
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.machine import sum_of_squares

Matrix = Any  # a dense array or a sparse CSR matrix

# ‖x‖² + ‖z‖² − 2x·z loses digits in proportion to γ‖x‖². Beyond this, differences are taken instead.
LARGEST_EXPONENT = 1e4


@dataclass(frozen=True)
class Kernel:
    """x·z, exp(−γ‖x − z‖²), (γ x·z + coef0)^degree, a callable of two matrices, or "precomputed"."""

    name: str | Callable[[Matrix, Matrix], Matrix]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_definite(self) -> bool:
        """Whether its matrices are positive semidefinite whatever the data."""
        return self.name in ("linear", "rbf") or (self.name == "poly" and self.coef0 >= 0)

    def __call__(self, A: Matrix, B: Matrix) -> Array:
        if callable(self.name):
            return _checked(self.name(as_given(A), as_given(B)), (A.shape[0], B.shape[0]))
        if self.name == "rbf":
            K = _squared_distances(A, B, self.gamma)
            K *= -self.gamma
            return np.exp(K, out=K)
        K = dense(A @ B.T)
        return K if self.name == "linear" else (self.gamma * K + self.coef0) ** self.degree

    def check_range(self, X: Matrix) -> None:
        """Refuse data on which the kernel overflows."""
        if self.name not in ("linear", "rbf", "poly"):
            return
        with np.errstate(over="ignore"):
            if self.name == "poly":
                largest = (self.gamma * squared_norms(X).max() + abs(self.coef0)) ** self.degree
            else:
                largest = sum_of_squares(entries_of(X))
        if not largest < 1e150:  # the solvers square it
            with np.errstate(invalid="ignore"):  # it sums the entries, which warns if inf meets −inf
                assert_all_finite(X, input_name="X")
            advice = "Rescale the features" + " or lower the degree" * (self.name == "poly")
            raise ValueError(f"The {self.name} kernel overflows double precision on these features. {advice}.")


def entries_of(X: Matrix) -> Array:
    """The stored entries as one vector."""
    return X.data if sparse.issparse(X) else X.ravel()


def squared_norms(X: Matrix) -> Array:
    return X.power(2) @ np.ones(X.shape[1]) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def _squared_distances(A: Matrix, B: Matrix, gamma: float) -> Array:
    if not sparse.issparse(A):
        centre = A.mean(axis=0)
        if gamma * squared_norms(A - centre).max() > LARGEST_EXPONENT:
            return cdist(A, dense(B), "sqeuclidean")
        return _expanded(A - centre, dense(B) - centre)
    if gamma * squared_norms(A).max() <= LARGEST_EXPONENT:
        return _expanded(A, B)
    # Sparse rows cannot be centred, so their large columns, such as a timestamp, are taken out and differenced.
    large = np.unique(A.indices[gamma * A.data**2 * np.diff(A.indptr).max() > LARGEST_EXPONENT])
    rest = sparse.diags_array(np.isin(np.arange(A.shape[1]), large, invert=True).astype(float))
    distances = _expanded(A @ rest, B @ rest)
    for columns in np.array_split(large, len(large) // 256 + 1):
        distances += cdist(dense(A[:, columns]), dense(B[:, columns]), "sqeuclidean")
    return distances


def _expanded(A: Matrix, B: Matrix) -> Array:
    distances = dense(A @ (-2.0 * B.T))
    distances += squared_norms(A)[:, None]
    distances += squared_norms(B)
    return np.maximum(distances, 0, out=distances)


def _checked(K: Matrix, shape: tuple[int, int]) -> Array:
    K = np.asarray(dense(K), dtype=float)
    if K.shape != shape:
        raise ValueError(f"kernel(A, B) must return the matrix of all pairs of rows, shape {shape}, not {K.shape}.")
    if not np.isfinite(K).all():
        raise ValueError("kernel(A, B) returned NaN or inf.")
    return K
