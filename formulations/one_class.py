"""Outlier detectors: a half-space and a ball in the kernel's space."""

import cvxpy as cp

from pinsvm_cvx.estimators.models import detector
from pinsvm_cvx.formulations.common import HINGE, checked_loss
from pinsvm_cvx.runtime.arguments import number


@detector
def OneClassSVM(H, X, nu=0.5, loss=HINGE, *, sample_weight):
    """The one-class SVM of Schölkopf et al. (2001), Estimating the Support of a High-Dimensional Distribution.

        min ½‖w‖² − ρ + (1/ν) mean L(ρ − w·φ(x_i))

    The rule is w·φ(x) − ρ. That of scikit-learn's OneClassSVM is νm times as large.

    Parameters
    ----------
    nu : float
        In (0, 1]. With the hinge, at most this share of the rows are outliers, and at least this share are support
        vectors.
    loss : Loss
        L, the hinge by default.
    """
    nu, loss = number("nu", nu, above=0, most=1), checked_loss(loss)
    f, rho = H.function("f", intercept=False), cp.Variable(name="rho")
    share = sample_weight / sample_weight.sum()
    cost = cp.sum_squares(f.w) / 2 - rho + share @ loss(rho - f(X)) / nu
    return cp.Problem(cp.Minimize(cost)), lambda Z: f(Z) - rho


@detector
def SVDD(H, X, nu=0.5, loss=HINGE, *, sample_weight):
    """The smallest ball that holds most rows: Tax and Duin (2004), Support Vector Data Description.

        min r² + (1/ν) mean L(‖φ(x_i) − w‖² − r²)

    This is convex in the centre w and ρ = (‖w‖² − r²)/2. The rule is r² − ‖φ(x) − w‖², which needs K(x, x), so the
    kernel cannot be precomputed.

    Parameters
    ----------
    nu : float
        In (0, 1]. The paper's C is 1/(νm). With the hinge, at most this share of the rows lies outside the ball.
    loss : Loss
        L, the hinge by default.
    """
    nu, loss = number("nu", nu, above=0, most=1), checked_loss(loss)
    f, rho = H.function("f", intercept=False), cp.Variable(name="rho")

    def excess(Z):  # ‖φ(z) − w‖² − r²
        return H.diagonal(Z) - 2 * f(Z) + 2 * rho

    share = sample_weight / sample_weight.sum()
    cost = cp.sum_squares(f.w) - 2 * rho + share @ loss(excess(X)) / nu
    return cp.Problem(cp.Minimize(cost)), lambda Z: -excess(Z)
