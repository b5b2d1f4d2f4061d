"""SVMs that also weigh the mean and the variance of all the rows' values."""

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.formulations.common import HINGE, checked_loss
from pinsvm_cvx.runtime.arguments import number


def _variance(values, share):
    return share @ cp.square(values - share @ values)


@classifier
def SigmaSVM(H, X, y, C=1.0, D=0.5, loss=HINGE, *, sample_weight):
    """The Σ-SVM of Shivaswamy and Jebara (2010), Maximum Relative Margin and Data-Dependent Regularization.

        min ((1 − D)/2)‖w‖² + (D/2) wᵀSw + Σ C_i L(u_i)

    S is the covariance of the φ(x_i), so wᵀSw is the variance of f on the training rows.

    Parameters
    ----------
    C : float
        The weight of the loss.
    D : float
        In [0, 1). At 0 this is the SVM, and towards 1 it is the SVM of whitened rows.
    loss : Loss
        L, the hinge by default.
    """
    C, D, loss = number("C", C, above=0), number("D", D, least=0, below=1), checked_loss(loss)
    f, share = H.function("f"), sample_weight / sample_weight.sum()
    penalty = (1 - D) / 2 * cp.sum_squares(f.w) + D / 2 * _variance(f(X), share)
    return cp.Problem(cp.Minimize(penalty + C * sample_weight @ loss(1 - cp.multiply(y, f(X))))), f


@classifier
def LDM(H, X, y, C=1.0, lambda1=1.0, lambda2=1.0, loss=HINGE, *, sample_weight):
    """The model of Zhang and Zhou (2014), Large Margin Distribution Machine. It has no intercept.

        min ½‖w‖² + λ₁v − λ₂g + Σ C_i L(u_i),    g = mean y_i f_i,    v = 2 mean (y_i f_i − g)²

    Parameters
    ----------
    C : float
        The weight of the loss.
    lambda1, lambda2 : float
        The weights of the margins' variance and of their mean. Neither is negative.
    loss : Loss
        L, the hinge by default.
    """
    C, loss = number("C", C, above=0), checked_loss(loss)
    lambda1, lambda2 = number("lambda1", lambda1, least=0), number("lambda2", lambda2, least=0)
    f, share = H.function("f", intercept=False), sample_weight / sample_weight.sum()
    margins = cp.multiply(y, f(X))
    moments = 2 * lambda1 * _variance(margins, share) - lambda2 * (share @ margins)
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + moments + C * sample_weight @ loss(1 - margins))), f
