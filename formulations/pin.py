"""The pin-SVM: (6) and (7) of Huang, Shi and Suykens, Support Vector Machine Classifier with Pinball Loss."""

from math import inf

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.runtime.arguments import number


@classifier
def PinSVM(H, X, y, C=1.0, tau=0.5, *, sample_weight):
    """The SVM with the pinball loss max(u, −τu).

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u, ξ ≥ −τu

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    tau : float
        At least −1. Below zero, |τ| may not exceed the smaller class total of C_i over the larger.
    """
    C, tau = number("C", C, above=0, finite=False), number("tau", tau, least=-1)
    f, xi = H.function("f"), cp.Variable(len(y), name="xi")
    u = 1 - cp.multiply(y, f(X))
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ xi
    return cp.Problem(cp.Minimize(cost), [(xi >= u).set_label("alpha"), (xi >= -tau * u).set_label("beta")]), f


@PinSVM.attach_dual
def dual(H, X, y, C, tau, sample_weight):
    """max Σ λ_i − ½ λᵀQλ    s.t. yᵀλ = 0, −τC ≤ λ ≤ C

    The paper has λ = α − β with α ≥ 0, β ≥ 0 and α + β/τ = C, which fix β = τ(C − λ)/(1 + τ) and leave this box.
    """
    if C == inf:
        return None
    lam, C = cp.Variable(len(y), name="lambda"), C * sample_weight
    gain = cp.sum(lam) - H.norm_squared(lam, y) / 2
    balance = [y @ lam == 0] if H.has_intercept else []
    return cp.Problem(cp.Maximize(gain), [lam >= -tau * C, lam <= C, *balance]), cp.multiply(y, lam)


@PinSVM.attach_multipliers
def multipliers(found, tau):
    """The paper writes β's constraint as ξ/τ ≥ −u, which needs τ > 0. Its β is therefore τ times that of ξ ≥ −τu."""
    return found | {"beta": tau * found["beta"]}
