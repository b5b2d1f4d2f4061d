"""An SVM for all classes at once."""

import cvxpy as cp
import numpy as np

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.runtime.arguments import number


@classifier(multiclass=True)
def CrammerSingerSVM(H, X, y, C=1.0, *, sample_weight):
    """The multiclass SVM of Crammer and Singer (2001). It has a function for each class, and no intercepts.

        min ½ Σ_k ‖w_k‖² + Σ C_i ξ_i    s.t. ξ_i ≥ [k ≠ y_i] + f_k(x_i) − f_{y_i}(x_i) for each class k

    A row goes to the class whose f_k is the largest.

    Parameters
    ----------
    C : float
        The weight of the loss.
    """
    C = number("C", C, above=0)
    fs = [H.function(f"f{k}", intercept=False) for k in range(y.max() + 1)]

    def scores(Z):
        return cp.vstack([f(Z) for f in fs]).T

    rows, is_other = np.arange(len(y)), y[:, None] != np.arange(len(fs))
    losses = cp.max(is_other + scores(X), axis=1) - scores(X)[rows, y]
    cost = sum(cp.sum_squares(f.w) for f in fs) / 2 + C * sample_weight @ losses
    return cp.Problem(cp.Minimize(cost)), scores
