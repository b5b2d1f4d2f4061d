"""The optimality condition (11) for any loss, convex or not."""

from dataclasses import replace

import numpy as np
from scipy.optimize import lsq_linear

from pinsvm_cvx.kernels.spaces import pivoted_cholesky
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.theory import fitted
from pinsvm_cvx.theory.finding import Finding
from pinsvm_cvx.theory.sample import Sample
from pinsvm_cvx.theory.shapes import slope_range

_TOLERANCE = 1e-3  # of u and of the residual, as for any curved loss


def optimality(loss: Loss, sample: Sample | None = None) -> Finding:
    """w/C = Σ ζ_i y_i φ(x_i) and Σ ζ_i y_i = 0, with ζ_i ∈ ∂L(u_i). The margin is what is left of the tolerance.

    The fit's multipliers are tried as ζ. For a loss that is not convex they are those of the last convex step, and
    other ζ may give the same w, so if they fail, the ζ that come closest are found by least squares.
    """
    sample = sample or Sample()
    finding = fitted.optimality(loss, sample)
    if loss.is_convex or finding.holds is not False or not finding.values:
        return finding
    given, u = finding.values["zeta"], finding.values["u"]
    low, high = slope_range(loss.function, u - _TOLERANCE, u + _TOLERANCE)
    rows = (
        np.c_[pivoted_cholesky(sample.K)[0] / np.sqrt(sample.K.diagonal().max() or 1.0), np.ones(len(u))]
        * sample.y[:, None]
    )
    zeta, wanted = np.clip(given, low, high), np.r_[given @ rows[:, :-1], 0.0]
    if (free := low < high).any():
        bounds = (low - zeta)[free], (high - zeta)[free]
        zeta[free] += lsq_linear(rows[free].T, wanted - zeta @ rows, bounds).x
    residual = float(np.linalg.norm(zeta @ rows - wanted) / (np.abs(zeta).sum() or 1.0))
    if residual > _TOLERANCE:
        return finding
    text, values = f"residual {residual:.1g}, with the nearest ζ", {"u": u, "zeta": zeta}
    return replace(finding, holds=True, text=text, margin=_TOLERANCE - residual, counterexample=None, values=values)
