"""Quantile regression: Takeuchi, Le, Sears and Smola (2006), Nonparametric Quantile Estimation."""

from itertools import pairwise

import cvxpy as cp
import numpy as np

from pinsvm_cvx.estimators.models import regressor
from pinsvm_cvx.runtime.arguments import BadNumber, number


def _cost(f, X, y, C, q):
    r = y - f(X)
    return cp.sum_squares(f.w) / 2 + C @ cp.maximum(q * r, (q - 1) * r)


@regressor
def QuantileSVR(H, X, y, C=1.0, q=0.5, *, sample_weight):
    """The kernel quantile regression of Takeuchi, Le, Sears and Smola (2006), Nonparametric Quantile Estimation.

        min ½‖w‖² + Σ C_i max(q r_i, (q − 1) r_i),    r = y − f

    Parameters
    ----------
    C : float
        The weight of the loss.
    q : float
        In (0, 1). At most this share of the rows lies below f, and at most 1 − q above.
    """
    C, q = number("C", C, above=0), number("q", q, above=0, below=1)
    f = H.function("f")
    return cp.Problem(cp.Minimize(_cost(f, X, y, C * sample_weight, q))), f


@regressor
def NonCrossingQuantiles(H, X, y, C=1.0, quantiles=(0.1, 0.5, 0.9), *, sample_weight):
    """Several quantiles that keep their order on the training rows: Takeuchi, Le, Sears and Smola (2006).

        min Σ_k [½‖w_k‖² + Σ_i C_i max(q_k r_ki, (q_k − 1) r_ki)]    s.t. f_k(x_i) ≤ f_k+1(x_i),    r_k = y − f_k

    `predict` gives the quantile nearest the median. ``functions_`` has them all, in order, as "f0", "f1" and so on.

    Parameters
    ----------
    C : float
        The weight of the loss.
    quantiles : sequence of float
        The levels q_k, which increase within (0, 1).
    """
    C = number("C", C, above=0)
    levels = [number("Each of quantiles", q, above=0, below=1) for q in np.atleast_1d(quantiles).tolist()]
    if not levels or any(low >= high for low, high in pairwise(levels)):
        raise BadNumber(f"quantiles must be one or more levels that increase, not {quantiles!r}.")
    fs = [H.function(f"f{k}") for k in range(len(levels))]
    cost = sum(_cost(f, X, y, C * sample_weight, q) for f, q in zip(fs, levels, strict=True))
    order = [(f(X) <= g(X)).set_label(f"{f.name} <= {g.name}") for f, g in pairwise(fs)]
    return cp.Problem(cp.Minimize(cost), order), fs[np.abs(np.subtract(levels, 0.5)).argmin()]
