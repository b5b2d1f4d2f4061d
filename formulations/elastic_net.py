"""SVMs whose 1-norm penalty sets weights to zero."""

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.formulations.common import HINGE, checked_loss, expansions
from pinsvm_cvx.runtime.arguments import BadNumber, number


@classifier
def ElasticNetSVM(H, X, y, l1=0.01, l2=0.01, loss=HINGE, basis=None, random_state=0, *, sample_weight):
    """The SVM of Wang, Zhu and Zou (2006), The Doubly Regularized Support Vector Machine.

        min λ₁‖w‖₁ + (λ₂/2)‖w‖² + mean L(u_i)

    With l2=0 it is that of Zhu, Rosset, Hastie and Tibshirani (2003), 1-norm Support Vector Machines. With the linear
    kernel it selects features. With another, f(x) = Σ w_j K(x, x_j) + b, and it selects rows.

    Parameters
    ----------
    l1, l2 : float
        λ₁ and λ₂. Neither is negative, and one is positive.
    loss : Loss
        L, the hinge by default.
    basis : int or float, optional
        The number or the share of the rows that are drawn as the x_j. By default all rows are.
    random_state : int
        The seed of that draw.
    """
    l1, l2, loss = number("l1", l1, least=0), number("l2", l2, least=0), checked_loss(loss)
    if not l1 and not l2:
        raise BadNumber("l1 and l2 are both 0, which leaves w without a penalty. Make one of them positive.")
    ((f, norm_squared),) = expansions(H, ["f"], X, sample_weight, basis, random_state)
    share = sample_weight / sample_weight.sum()
    cost = l1 * cp.norm1(f.w) + l2 / 2 * norm_squared + share @ loss(1 - cp.multiply(y, f(X)))
    return cp.Problem(cp.Minimize(cost)), f
