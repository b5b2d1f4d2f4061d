"""The classifier of any loss."""

from math import inf

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.formulations.common import check_direction, checked_loss
from pinsvm_cvx.runtime.arguments import number


@classifier
def MarginClassifier(H, X, y, loss, C=1.0, R=None, *, sample_weight):
    """The classifier of any loss L, with the spread of f bounded if R is given.

        min ½‖w‖² + Σ C_i L(u_i)    s.t. −R ≤ f ≤ R

    Parameters
    ----------
    loss : Loss
        Its own parameters are set and searched as ``loss__name``.
    C : float
        The weight of the loss. inf asks for a hard margin.
    R : float or Relative
        The bound on |f| over the training rows. inf or None is no bound.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.MarginClassifier(ps.losses.huber_pinball(), C=10).fit(X, y).certificate_.ok
    True
    """
    loss, C = checked_loss(loss), number("C", C, above=0, finite=False)
    R = inf if R is None else number("R", R, above=0, finite=False)
    check_direction(loss)
    f = H.function("f")
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ loss(1 - cp.multiply(y, f(X)))
    spread = [(f(X) <= R).set_label("mu"), (f(X) >= -R).set_label("nu")] if R < inf else []
    return cp.Problem(cp.Minimize(cost), spread), f
