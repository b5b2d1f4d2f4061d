"""Better coordinates for free variables: about a far origin, and where their columns are nearly dependent.

Unpenalised weights often have such columns. Along the dependence the objective falls slowly but far, so a small
residual of Dᵀ(y∘λ) = c would pass for an optimum. On orthogonal columns it cannot, and Newton's systems keep their
digits.
"""

import numpy as np
from scipy import linalg, sparse

from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.modeling.formulas import ROUND_OFF
from pinsvm_cvx.runtime.arrays import dense

_WORST_CONDITION = 1e6  # of DᵀD, with columns of unit length, that is left as it is
_DEPENDENT = 1e-12  # the sine of a column's angle to the others below which only round-off tells it from them
_MARGIN = 1e3  # by which multipliers may exceed the least that meet the equalities
_MOST_COLUMNS = 3000  # a QR factorisation of more would take longer than most fits
_FAR = 100  # an offset is removed if it is this many times what is left of the targets
MANY_WEIGHTS = 300  # a Newton system in fewer costs less than finding out which of them are zero


def orthogonalised(D: Matrix, c: Array) -> tuple[Array, Array, Array] | None:
    """DT, Tᵀc and T, for z = Tz′; None if z will do. A column that the others span becomes zero."""
    m, k = D.shape
    if not 2 <= k <= _MOST_COLUMNS or (sparse.issparse(D) and k > MANY_WEIGHTS):
        return None
    if k > MANY_WEIGHTS and 2 * np.count_nonzero(np.count_nonzero(D, axis=1) == 1) > k:
        return None  # most have a row of their own, as in a 1-norm, and the solver looks for those
    gram = dense(D.T @ D)
    if not np.isfinite(gram).all():
        return None
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    if _is_well_conditioned(gram / norms / norms[:, None]):
        return None

    # With the columns in `order`, D / norms = Q [R₁ R₂]. Then T = [√m R₁⁻¹, −R₁⁻¹R₂; 0, I] gives DT = [√m Q, 0].
    D = dense(D)
    _, R, order = linalg.qr(D / norms, mode="raw", pivoting=True)
    rank = int(np.count_nonzero(np.abs(R.diagonal()) > _DEPENDENT))
    inverse = linalg.solve_triangular(R[:rank, :rank], np.eye(rank))
    T = np.zeros((k, k))
    T[order[:rank], :rank] = np.sqrt(m) * inverse
    T[order[:rank], rank:] = -inverse @ R[:rank, rank:]
    T[order[rank:], np.arange(rank, k)] = 1
    T /= norms[:, None]
    columns, costs = np.zeros((m, k)), c @ T
    columns[:, :rank] = D @ T[:, :rank]

    # A cost on a column of zeros makes the problem unbounded, unless what was taken for zero accounts for it.
    least_lam = np.linalg.norm(costs[:rank]) / np.sqrt(m)
    column_error = _DEPENDENT + ROUND_OFF * (norms @ np.abs(T[:, rank:]))
    costs[rank:] *= np.abs(costs[rank:]) > _MARGIN * least_lam * column_error
    return columns, costs, T


def _is_well_conditioned(correlations: Array) -> bool:
    """Whether no eigenvalue is below 1 / _WORST_CONDITION, as a Cholesky factorisation tells. It overwrites them."""
    np.fill_diagonal(correlations, 1 - 1 / _WORST_CONDITION)
    _, has_failed = linalg.lapack.dpotrf(correlations)
    return not has_failed


def far_origin(D: Matrix, c: Array, targets: Array) -> Array | None:
    """The z at which intercepts take up a large offset of the `targets` y∘e, if they have one.

    Beside that offset, what is left of the targets would pass for round-off. An intercept here is a column without
    a cost whose entries are all of one size.
    """
    if D.shape[1] > MANY_WEIGHTS or not targets.any():
        return None
    sizes = abs(sparse.csc_array(D))
    largest = sizes.max(axis=0).toarray().ravel()
    is_intercept = (c == 0) & (largest > 0) & np.isclose(sizes.sum(axis=0), largest * (sizes > 0).sum(axis=0), atol=0)
    if not is_intercept.any():
        return None
    A, z = sparse.csc_array(D)[:, is_intercept], np.zeros(len(c))
    z[is_intercept] = np.linalg.lstsq((A.T @ A).toarray(), A.T @ targets)[0]
    left, before = np.abs(targets - D @ z).mean(), np.abs(targets).mean()
    is_exact_fit = left <= 8 * EPS * before  # nothing would be left to give the problem a scale
    return z if not is_exact_fit and left < before / _FAR else None
