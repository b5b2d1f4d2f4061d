"""The hinge SVM: (4) and (8) of Huang, Shi and Suykens, Support Vector Machine Classifier with Pinball Loss."""

from math import inf

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.runtime.arguments import number


@classifier
def HingeSVM(H, X, y, C=1.0, *, sample_weight):
    """The hinge SVM.

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u, ξ ≥ 0

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    """
    C = number("C", C, above=0, finite=False)
    f, xi = H.function("f"), cp.Variable(len(y), name="xi")
    u = 1 - cp.multiply(y, f(X))
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ xi
    return cp.Problem(cp.Minimize(cost), [(xi >= u).set_label("alpha"), (xi >= 0).set_label("gamma")]), f


@HingeSVM.attach_dual
def dual(H, X, y, C, sample_weight):
    """max Σ λ_i − ½ λᵀQλ    s.t. yᵀλ = 0, 0 ≤ λ ≤ C"""
    if C == inf:
        return None
    lam, C = cp.Variable(len(y), name="lambda"), C * sample_weight
    gain = cp.sum(lam) - H.norm_squared(lam, y) / 2
    balance = [y @ lam == 0] if H.has_intercept else []
    return cp.Problem(cp.Maximize(gain), [lam >= 0, lam <= C, *balance]), cp.multiply(y, lam)
