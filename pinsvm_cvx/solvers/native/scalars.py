"""The free scalars z, other than a lone intercept, as the dual methods treat them.

Their equalities Dᵀ(y∘λ) = c are kept by an augmented Lagrangian. With the penalty ½ Σ P_j (imbalance_j)², the dual is
one without equalities whose kernel is K + D P Dᵀ. After a round of steps on it, z moves by P·imbalance.
"""

import numpy as np
from scipy import optimize, sparse

from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.reporting.errors import NoSolution
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.jit import compiled

SMO_PENALTY = 4.0  # beside K_ii. More would shorten SMO's steps between rows that differ in D.
_INFEASIBLE = 2  # the status that linprog gives
_BALANCED = 1e-12  # a change of s that only round-off asks for
_MOST_INSIDE = 20  # for each equality; the imbalance is then far below one row's part
_SWEEPS = 4  # over the rows, for a start that is nearly balanced; the penalty takes up what is left


def squared_sizes(problem: Form) -> Array:
    """For each column of D, the square of a typical entry among those that count; 1 for an empty column."""
    squares = problem.D * problem.D
    sums, fourths = problem.problems.total(squares), problem.problems.total(squares * squares)
    return np.divide(fourths, sums, out=np.ones(sums.shape), where=fourths > 0)


def penalties(problem: Form, share: float) -> Array:
    """The P at which each scalar adds about `share` times a row's own K_ii to the kernel."""
    diagonal = problem.space.radii[0] ** 2
    return share * np.where(diagonal, diagonal, 1 / problem.total_C)[..., None] / squared_sizes(problem)


def check_bounded(problem: Form) -> None:
    """Refuse a problem whose box of λ does not meet the equalities. This is a linear program, so it is slow."""
    A = (sparse.diags_array(problem.y * problem.C) @ sparse.csr_array(problem.D)).T
    sizes, m = abs(A).max(axis=1).toarray().ravel() + 1e-300, len(problem.y)
    box = np.column_stack([np.full(m, end, float) for end in problem.L.conjugate.domain])
    target = -problem.imbalance(problem.lam(np.zeros(m))) / sizes
    if optimize.linprog(np.zeros(m), A_eq=A / sizes[:, None], b_eq=target, bounds=box).status == _INFEASIBLE:
        raise NoSolution(
            "is unbounded: its objective falls without limit as its free variables move. Look for a wrong sign, a "
            "missing constraint or norm, or a parameter out of its range."
        )


def nearly_balanced(problem: Form, s: Array) -> Array:
    """Move multipliers in a random order, each as far as reduces the imbalance, so that few end between bounds."""
    roots = squared_sizes(problem) ** -0.5 if problem.D is not None else np.ones(len(problem.c))
    imbalance = roots * problem.imbalance(problem.lam(s))
    if not imbalance.any():
        return s
    D = np.ones((len(s), 1)) if problem.D is None else problem.D
    A = np.ascontiguousarray(dense(D) * roots * (problem.y * problem.C)[:, None])
    low, high = problem.L.conjugate.domain
    low, high = np.maximum(low, s - 1), np.minimum(high, s + 1)  # or one row without bounds would take it all
    s = s.copy()
    _reduce_imbalance(A, low, high, np.tile(np.random.default_rng(0).permutation(len(s)), _SWEEPS), imbalance, s)
    return s


@compiled
def _reduce_imbalance(A: Array, low: Array, high: Array, order: Array, imbalance: Array, s: Array) -> None:
    """Coordinate descent on ‖imbalance‖², to which s_i adds s_i·A_i."""
    inside = 0  # steps that ended between the bounds
    for i in order:
        slope = curvature = 0.0
        for j in range(len(imbalance)):
            slope, curvature = slope + A[i, j] * imbalance[j], curvature + A[i, j] ** 2
        if abs(slope) > _BALANCED * curvature:
            new = min(max(s[i] - slope / curvature, low[i]), high[i])
            for j in range(len(imbalance)):
                imbalance[j] += (new - s[i]) * A[i, j]
            s[i], inside = new, inside + (low[i] < new < high[i])
            if inside > _MOST_INSIDE * len(imbalance):
                return


def beside(X: Matrix, D: Matrix) -> Matrix:
    """[X, D], sparse if X is and D's own entries do not fill it."""
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(D)], format="csr")
    if sparse.issparse(D) and 10 * (X.size + D.nnz) < D.shape[0] * (X.shape[1] + D.shape[1]):
        return sparse.hstack([sparse.csr_array(X), D], format="csr")
    return np.hstack([X, dense(D)])
