"""The choice between the compiled tiles and NumPy for evaluating a kernel."""

import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels.functions import LARGEST_EXPONENT, Kernel, Matrix, squared_norms
from pinsvm_cvx.kernels.spaces import KernelSpace
from pinsvm_cvx.losses.function import Array

# Dense rows are evaluated faster, but every row that they are evaluated against is then made dense too.
_ENTRIES_PER_SPARSE_TERM = 40  # dense entries that cost about as much as one nonzero or one sparse kernel value
_FEW_ENTRIES = 100_000  # of X, at which the overhead of sparse products outweighs what they save
_FEW_FEATURES = 256  # a row of these costs next to nothing to make dense


def _is_faster_dense(X: Matrix) -> bool:
    m, d = X.shape
    is_narrow = d <= max(_FEW_FEATURES, _ENTRIES_PER_SPARSE_TERM * m)
    return m * d <= _ENTRIES_PER_SPARSE_TERM * X.nnz or (is_narrow and m * d <= _FEW_ENTRIES)


def kernel_space(kernel: Kernel, X: Matrix, compiled: bool = True) -> KernelSpace:
    """The fastest space that evaluates this kernel on X to full precision."""
    if callable(kernel.name):
        return KernelSpace(kernel, X)
    if sparse.issparse(X) and _is_faster_dense(X):
        X = X.toarray()
    if sparse.issparse(X) or not compiled:
        return KernelSpace(kernel, X)
    from pinsvm_cvx.kernels.tiles import TiledSpace  # here, since it loads numba

    def keeps_digits(X: Array) -> bool:
        return kernel.name != "rbf" or kernel.gamma * squared_norms(X).max() <= LARGEST_EXPONENT

    if (
        3 * np.count_nonzero(X[0]) < X.shape[1]
        and 2 * np.count_nonzero(X, axis=1).max() < X.shape[1]
        and keeps_digits(X)
    ):
        return TiledSpace(kernel, X, None)
    centre = X.mean(axis=0) if kernel.name == "rbf" else np.zeros(X.shape[1])
    return TiledSpace(kernel, X, centre) if keeps_digits(X - centre) else KernelSpace(kernel, X)
