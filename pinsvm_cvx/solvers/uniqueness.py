"""Whether a problem's free variables have one optimal value. If not, which one a fit finds depends on its start."""

from math import inf
from typing import Any

import numpy as np

from pinsvm_cvx.losses.function import TINY, Array
from pinsvm_cvx.modeling.form import Form, breaks
from pinsvm_cvx.runtime.arrays import dense

MOST_SCALARS = 8  # More are weights, whose values are seldom unique even where f is, and are not looked at.
_ON_A_KINK = 1e-4  # of the largest s. What is left of the equalities' residual can hold a row this far off its kink.
_DEPENDENT = 1e-10  # an eigenvalue of the columns' correlations that only round-off tells from zero


def is_determined(form: Form, s: Array) -> Any:
    """A row's optimal s fixes its u, unless it rests on a kink of L*. Such rows fix z if their D has full rank.

    A lone intercept is always determined, since the middle of its interval is taken.
    """
    if form.D is None or form.D.shape[1] > MOST_SCALARS:
        return True
    each = form.problems
    distance = form.L.conjugate.each(lambda rows, L: np.abs(s[rows, None] - [inf, *breaks(L)]).min(axis=1))
    D = dense(form.D) * (distance > _ON_A_KINK * each.by_row(each.largest(np.abs(s))))[:, None]
    gram = np.stack([each.dot(column, D) for column in D.T], axis=-1)
    norms = np.sqrt(np.diagonal(gram, axis1=-2, axis2=-1) + TINY)
    return np.linalg.eigvalsh(gram / norms[..., :, None] / norms[..., None, :])[..., 0] > _DEPENDENT
