"""Support vector regression, which ignores residuals r = y − f within a tube of half-width ε."""

import cvxpy as cp

from pinsvm_cvx.estimators.models import regressor
from pinsvm_cvx.formulations.common import HINGE, checked_loss
from pinsvm_cvx.runtime.arguments import number


@regressor
def EpsSVR(H, X, y, C=1.0, epsilon=0.1, loss=HINGE, *, sample_weight):
    """The ε-SVR of Vapnik (1995), The Nature of Statistical Learning Theory.

        min ½‖w‖² + Σ C_i [L(r_i − ε) + L(−r_i − ε)]

    With the hinge, the bracket is max(|r_i| − ε, 0), as in scikit-learn's SVR.

    Parameters
    ----------
    C : float
        The weight of the loss.
    epsilon : float
        The tube's half-width, which is not negative.
    loss : Loss
        L, the hinge by default.
    """
    C, epsilon, loss = number("C", C, above=0), number("epsilon", epsilon, least=0), checked_loss(loss)
    f = H.function("f")
    r = y - f(X)
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ (loss(r - epsilon) + loss(-r - epsilon))
    return cp.Problem(cp.Minimize(cost)), f


@regressor
def NuSVR(H, X, y, C=100.0, nu=0.5, loss=HINGE, *, sample_weight):
    """The ν-SVR of Schölkopf, Smola, Williamson and Bartlett (2000), New Support Vector Algorithms.

        min ½‖w‖² + C (νε + mean [L(r_i − ε) + L(−r_i − ε)])    s.t. ε ≥ 0

    The tube's half-width is a variable, ``values_["epsilon"]``.

    Parameters
    ----------
    C : float
        The weight of the mean loss. The C of scikit-learn's NuSVR is this one divided by the number of rows.
    nu : float
        In (0, 1]. With the hinge, at most this share of the rows lies outside the tube.
    loss : Loss
        L, the hinge by default.
    """
    C, nu, loss = number("C", C, above=0), number("nu", nu, above=0, most=1), checked_loss(loss)
    f, epsilon = H.function("f"), cp.Variable(name="epsilon")
    r, share = y - f(X), sample_weight / sample_weight.sum()
    cost = cp.sum_squares(f.w) / 2 + C * (nu * epsilon + share @ loss(r - epsilon) + share @ loss(-r - epsilon))
    return cp.Problem(cp.Minimize(cost), [(epsilon >= 0).set_label("eta")]), f
