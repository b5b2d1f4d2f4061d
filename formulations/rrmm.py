"""The robust relative margin machine."""

from math import inf

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.runtime.arguments import number


@classifier
def RRMM(H, X, y, C=1.0, tau=0.5, R=2.0, *, sample_weight):
    """The robust relative margin machine: the pin-SVM with the spread of f bounded by R.

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u, ξ ≥ −τu, −R ≤ f ≤ R

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    tau : float
        At least −1.
    R : float or Relative
        The bound on |f| over the training rows. inf or None is no bound.
    """
    C, tau = number("C", C, above=0, finite=False), number("tau", tau, least=-1)
    R = inf if R is None else number("R", R, above=0, finite=False)
    if R <= 1:
        H.note(f"With R = {R:g} ≤ 1 no row has u < 0, so τ has no effect.")
    f, xi = H.function("f"), cp.Variable(len(y), name="xi")
    u = 1 - cp.multiply(y, f(X))
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ xi
    slacks = [(xi >= u).set_label("alpha"), (xi >= -tau * u).set_label("beta")]
    spread = [(f(X) <= R).set_label("mu"), (f(X) >= -R).set_label("nu")]
    return cp.Problem(cp.Minimize(cost), slacks + spread), f


@RRMM.attach_dual
def dual(H, X, y, C, tau, R, sample_weight):
    """max Σ α_i − R Σ (μ_i + ν_i) − ½ λᵀQλ    s.t. yᵀλ = 0, −τC ≤ α ≤ C, μ ≥ 0, ν ≥ 0

    Here λ = α − y∘(μ − ν). The paper's v is y∘λ, and w = Σ v_i φ(x_i).
    """
    if C == inf or R in (inf, None):
        return None
    lam, alpha, mu, nu = (cp.Variable(len(y), name=name) for name in ("lambda", "alpha", "mu", "nu"))
    C = C * sample_weight
    gain = cp.sum(alpha) - R * cp.sum(mu + nu) - H.norm_squared(lam, y) / 2
    box = [alpha >= -tau * C, alpha <= C, mu >= 0, nu >= 0, lam == alpha - cp.multiply(y, mu - nu)]
    balance = [y @ lam == 0] if H.has_intercept else []
    return cp.Problem(cp.Maximize(gain), [*box, *balance]), cp.multiply(y, lam)


@RRMM.attach_multipliers
def multipliers(found, tau):
    """The paper's α is that of the loss as a whole, and lies in [−τC, C]."""
    beta = found.pop("beta")
    return found | {"alpha": found["alpha"] - tau * beta}
