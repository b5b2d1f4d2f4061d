"""The pin-SVM with an insensitive zone: (16) and (18) of Huang, Shi and Suykens."""

from math import inf

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.runtime.arguments import number


@classifier
def EpsPinSVM(H, X, y, C=1.0, tau=0.5, epsilon=0.1, *, sample_weight):
    """The SVM with the loss max(u − ε, 0, −τu − ε).

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u − ε, ξ ≥ −τu − ε, ξ ≥ 0

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    tau, epsilon : float
        Neither is negative. The loss is zero on [−ε/τ, ε].
    """
    C = number("C", C, above=0, finite=False)
    tau, epsilon = number("tau", tau, least=0), number("epsilon", epsilon, least=0)
    f, xi = H.function("f"), cp.Variable(len(y), name="xi")
    u = 1 - cp.multiply(y, f(X))
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ xi
    constraints = [
        (xi >= u - epsilon).set_label("alpha"),
        (xi >= -tau * u - epsilon).set_label("beta"),
        (xi >= 0).set_label("gamma"),
    ]
    return cp.Problem(cp.Minimize(cost), constraints), f


@EpsPinSVM.attach_dual
def dual(H, X, y, C, tau, epsilon, sample_weight):
    """max Σ λ_i − ε Σ (C_i − γ_i) − ½ λᵀQλ    s.t. yᵀλ = 0, −τ(C − γ) ≤ λ ≤ C − γ, γ ≥ 0

    The box is α = λ + β ≥ 0 and β ≥ 0 with α + β/τ + γ = C. As printed, (18) lacks the constant −ε Σ C_i, and (17)
    has the wrong sign on γ twice.
    """
    if C == inf:
        return None
    lam, gamma, C = cp.Variable(len(y), name="lambda"), cp.Variable(len(y), name="gamma"), C * sample_weight
    gain = cp.sum(lam) - epsilon * cp.sum(C - gamma) - H.norm_squared(lam, y) / 2
    box = [lam >= -tau * (C - gamma), lam <= C - gamma, gamma >= 0]
    balance = [y @ lam == 0] if H.has_intercept else []
    return cp.Problem(cp.Maximize(gain), [*box, *balance]), cp.multiply(y, lam)


@EpsPinSVM.attach_multipliers
def multipliers(found, tau):
    """The paper divides β's constraint by τ, so its β is τ times that of ξ ≥ −τu − ε."""
    return found | {"beta": tau * found["beta"]}
