"""SVMs for rows that are known only to within a ball of radius δ_i in the kernel's space."""

import cvxpy as cp
import numpy as np

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.formulations.common import HINGE, checked_loss
from pinsvm_cvx.runtime.arguments import number


def _radii(delta, uncertainty):
    delta = number("delta", delta, least=0)
    if uncertainty is None:
        return delta
    is_numeric = uncertainty.ndim == 1 and uncertainty.dtype.kind in "biuf"
    if not (is_numeric and np.all((uncertainty >= 0) & (uncertainty < np.inf))):
        raise ValueError("uncertainty must be a vector of finite numbers that are not negative.")
    return delta * uncertainty


@classifier(per_row=["uncertainty"], optional=["uncertainty"])
def TotalSVC(H, X, y, bound=1.0, delta=0.1, loss=HINGE, *, sample_weight, uncertainty):
    """The total SVC of Bi and Zhang (2004), Support Vector Classification with Input Data Uncertainty.

        min Σ L(u_i − γδ_i)    s.t. ‖w‖ ≤ γ

    Each row moves to the best point of its ball. This is the paper's convex form, which is exact for the hinge where
    the bound on ‖w‖ binds. Its kernel algorithm moves x_i instead of φ(x_i), and is not convex.

    Parameters
    ----------
    bound : float
        γ, which is positive.
    delta : float
        Each δ_i, which is not negative. ``fit(X, y, uncertainty=...)`` multiplies it by a factor for each row.
    loss : Loss
        L, the hinge by default.
    """
    bound, radii, loss = number("bound", bound, above=0), _radii(delta, uncertainty), checked_loss(loss)
    f = H.function("f")
    cost = sample_weight @ loss(1 - cp.multiply(y, f(X)) - bound * radii)
    return cp.Problem(cp.Minimize(cost), [(cp.norm(f.w) <= bound).set_label("norm")]), f


@classifier(per_row=["uncertainty"], optional=["uncertainty"])
def RobustSVM(H, X, y, C=1.0, delta=0.1, loss=HINGE, *, sample_weight, uncertainty):
    """The robust SVM of Shivaswamy, Bhattacharyya and Smola (2006), for balls, and with a penalty on ‖w‖.

        min ½‖w‖² + Σ C_i max L(u_i ± δ_i‖w‖)

    Each row moves to the worst point of its ball. For a loss that never falls, such as the hinge, the sign is +.

    Parameters
    ----------
    C : float
        The weight of the loss.
    delta : float
        Each δ_i, which is not negative. ``fit(X, y, uncertainty=...)`` multiplies it by a factor for each row.
    loss : Loss
        L, the hinge by default. It must be convex.
    """
    C, radii, loss = number("C", C, above=0), _radii(delta, uncertainty), checked_loss(loss)
    f, t = H.function("f"), cp.Variable(name="t")  # t stands for ‖w‖, since L(u − δ‖w‖) is not convex in w
    u = 1 - cp.multiply(y, f(X))
    worst = loss(u + radii * t) if loss.slopes[0] >= 0 else cp.maximum(loss(u + radii * t), loss(u - radii * t))
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ worst
    return cp.Problem(cp.Minimize(cost), [(cp.norm(f.w) <= t).set_label("norm")]), f
