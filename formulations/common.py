"""What several declarations share. A user's own declaration could do all of this too."""

import warnings
from math import inf
from numbers import Integral

import cvxpy as cp
import numpy as np
from sklearn.utils import check_random_state

from pinsvm_cvx.losses import Loss, hinge
from pinsvm_cvx.runtime.arguments import BadNumber, number

HINGE = hinge()


def checked_loss(loss):
    if not isinstance(loss, Loss):
        raise BadNumber(f"loss must be a Loss, such as losses.pinball(tau=0.5) or Loss.from_cvxpy(...), not {loss!r}.")
    return loss


def check_direction(loss):
    """Papers also write losses in the margin y·f, and such a formula would train a classifier to be wrong."""
    on_the_margin, as_far_on_the_wrong_side = loss([0.0, 2.0])
    if as_far_on_the_wrong_side < on_the_margin < inf:
        warnings.warn(
            "This loss costs less for a misclassified row (u = 2) than for one on the margin (u = 0). A loss is a "
            "function of u = 1 − y·f, and not of y·f: the hinge is max(0, u). Put 1 − u in the place of y·f.",
            stacklevel=2,
        )


def whole_number(name, value):
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise BadNumber(f"{name} must be a whole number ≥ 1, not {value!r}.")
    return int(value)


def expansions(H, names, X, sample_weight, basis, random_state):
    """For each name, an expansion f and its ‖w‖². They share one basis: all rows, or a number or a share of them.

    A row of weight s stands for s copies, which would divide its coefficient among them. So it adds w_j²/s to ‖w‖².
    """
    rows, copies = X, sample_weight
    if basis is not None:
        if isinstance(basis, Integral):
            count = whole_number("basis", basis)
        else:
            count = int(np.ceil(number("basis, as a share of the rows,", basis, above=0, most=1) * X.shape[0]))
        chosen = np.sort(check_random_state(random_state).permutation(X.shape[0])[:count])
        rows, copies = X[chosen], sample_weight[chosen]
    functions = [H.expansion(name, rows=rows) for name in names]
    if functions[0].centres is not None:
        return [(f, (1 / copies) @ cp.square(f.w)) for f in functions]
    if basis is not None:
        H.note("With the linear kernel, w has a coordinate for each feature, so basis has no effect.")
    return [(f, cp.sum_squares(f.w)) for f in functions]
