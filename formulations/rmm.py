"""The relative margin machine of Shivaswamy and Jebara."""

from math import inf

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.runtime.arguments import number


@classifier
def RMM(H, X, y, C=1.0, R=2.0, *, sample_weight):
    """The relative margin machine: the hinge SVM with the spread of f bounded by R.

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u, ξ ≥ 0, −R ≤ f ≤ R

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    R : float or Relative
        The bound on |f| over the training rows. inf or None is no bound.
    """
    C = number("C", C, above=0, finite=False)
    R = inf if R is None else number("R", R, above=0, finite=False)
    f, xi = H.function("f"), cp.Variable(len(y), name="xi")
    u = 1 - cp.multiply(y, f(X))
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ xi
    slacks = [(xi >= u).set_label("alpha"), (xi >= 0).set_label("gamma")]
    spread = [(f(X) <= R).set_label("mu"), (f(X) >= -R).set_label("nu")]
    return cp.Problem(cp.Minimize(cost), slacks + spread), f


@RMM.attach_dual
def dual(H, X, y, C, R, sample_weight):
    """max Σ α_i − R Σ (μ_i + ν_i) − ½ λᵀQλ    s.t. yᵀλ = 0, 0 ≤ α ≤ C, μ ≥ 0, ν ≥ 0

    Here λ = α − y∘(μ − ν). The paper's v is y∘λ, and w = Σ v_i φ(x_i).
    """
    if C == inf or R in (inf, None):
        return None
    lam, alpha, mu, nu = (cp.Variable(len(y), name=name) for name in ("lambda", "alpha", "mu", "nu"))
    C = C * sample_weight
    gain = cp.sum(alpha) - R * cp.sum(mu + nu) - H.norm_squared(lam, y) / 2
    box = [alpha >= 0, alpha <= C, mu >= 0, nu >= 0, lam == alpha - cp.multiply(y, mu - nu)]
    balance = [y @ lam == 0] if H.has_intercept else []
    return cp.Problem(cp.Maximize(gain), [*box, *balance]), cp.multiply(y, lam)
