"""The SVM whose values are nearly uncorrelated with sensitive features."""

import cvxpy as cp
import numpy as np

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.formulations.common import HINGE, checked_loss
from pinsvm_cvx.runtime.arguments import number
from pinsvm_cvx.runtime.arrays import dense


@classifier(per_row=["sensitive"], optional=["sensitive"])
def FairSVM(H, X, y, C=1.0, bound=0.05, columns=None, loss=HINGE, *, sample_weight, sensitive):
    """The SVM of Zafar, Valera, Gomez Rodriguez and Gummadi (2017), Fairness Constraints.

        min ½‖w‖² + Σ C_i L(u_i)    s.t. |mean (z_i − mean z) f_i| ≤ c for each sensitive feature z

    Give the sensitive features as ``fit(X, y, sensitive=...)``, a vector or a column for each, or name `columns`.

    Parameters
    ----------
    C : float
        The weight of the loss.
    bound : float
        c, the largest covariance, which is not negative.
    columns : int or list of int, optional
        The columns of X that are sensitive. They remain features of f, whereas the data `sensitive` does not.
    loss : Loss
        L, the hinge by default.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.FairSVM(bound=0.1).fit(X, y, sensitive=X[:, 0] > 0).certificate_.ok
    True
    """
    C, bound, loss = number("C", C, above=0), number("bound", bound, least=0), checked_loss(loss)
    f, share = H.function("f"), sample_weight / sample_weight.sum()
    z = _sensitive_features(H, X, columns, sensitive)
    covariance = (share * (z - share @ z).T) @ f(X)
    cost = cp.sum_squares(f.w) / 2 + C * sample_weight @ loss(1 - cp.multiply(y, f(X)))
    return cp.Problem(cp.Minimize(cost), [(cp.abs(covariance) <= bound).set_label("fairness")]), f


def _sensitive_features(H, X, columns, sensitive):
    given = [] if sensitive is None else [sensitive]
    if columns is not None:
        if not H.has_features:
            raise ValueError("columns needs X to be a matrix of features. Use fit(X, y, sensitive=...) instead.")
        chosen, width = np.atleast_1d(columns), X.shape[1]
        if chosen.dtype.kind not in "iu" or chosen.ndim > 1 or not np.all((-width <= chosen) & (chosen < width)):
            raise ValueError(f"columns must pick some of X's {width} columns by number, not {columns!r}.")
        given.append(X[:, chosen])
    if not given:
        raise ValueError("FairSVM needs a sensitive feature: set columns, or call fit(X, y, sensitive=...).")
    try:
        z = np.column_stack([dense(part) for part in given]).astype(float)
    except (TypeError, ValueError):
        z = np.array(np.nan)  # text is refused below, as NaN is
    if not np.isfinite(z).all():
        raise ValueError("sensitive must hold finite numbers. Give each group but one a column of 0 and 1.")
    return z
