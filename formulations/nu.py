"""The ν-SVM, whose margin is a variable."""

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.formulations.common import HINGE, checked_loss
from pinsvm_cvx.reporting.errors import NoSolution
from pinsvm_cvx.runtime.arguments import number


@classifier(class_weight=False)
def NuSVM(H, X, y, nu=0.5, loss=HINGE, *, sample_weight):
    """The ν-SVM of Schölkopf, Smola, Williamson and Bartlett (2000), New Support Vector Algorithms.

        min ½‖w‖² − νρ + mean L(ρ − y_i f_i)    s.t. ρ ≥ 0

    The decision function of scikit-learn's NuSVC is f/ρ, and ρ is ``values_["rho"]``. Like LIBSVM's ν-SVM, it has no
    class weights, since they would change which ν have a solution. It takes `sample_weight`.

    Parameters
    ----------
    nu : float
        In (0, 1]. With the hinge, at most this share of the rows lies inside the margin, and at least this share are
        support vectors. Above twice the smaller class's share of the weight, the problem is unbounded.
    loss : Loss
        L, the hinge by default.
    """
    nu, loss = number("nu", nu, above=0, most=1), checked_loss(loss)
    f, rho = H.function("f"), cp.Variable(name="rho")
    share = sample_weight / sample_weight.sum()
    if H.has_intercept and loss.is_convex:
        # The dual needs each class's multipliers to add up to ν/2, and none exceeds its share times L's greatest slope.
        most = 2 * min(share[y > 0].sum(), share[y < 0].sum()) * loss.slopes[1]
        if nu > most * (1 + 1e-12):
            raise NoSolution(f"is unbounded: the smaller class's share of the weight allows nu up to {most:.4g}.")
    cost = cp.sum_squares(f.w) / 2 - nu * rho + share @ loss(rho - cp.multiply(y, f(X)))
    return cp.Problem(cp.Minimize(cost), [(rho >= 0).set_label("delta")]), f
