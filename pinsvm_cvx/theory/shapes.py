"""What kind of loss this is, judged by its graph and not by its name."""

from math import inf, isfinite

import numpy as np

from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.convex.plq import PLQ
from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.function import Array, ConvexFunction


def pinball_slopes(loss: Loss) -> tuple[float, float] | None:
    """(−τ·c, c) if the loss is c·max(u, −τu) plus a constant, with c > 0."""
    function = loss.function
    if not isinstance(function, PLQ) or function.domain != (-inf, inf):
        return None
    pieces = function.pieces()
    if any(piece.a for piece in pieces) or [piece.high for piece in pieces[:-1]] not in ([], [0.0]):
        return None
    return (pieces[0].b, pieces[-1].b) if pieces[-1].b > 0 else None


def breaks(loss: Loss) -> Array:
    """The points at which the loss changes its formula or its domain ends."""
    return np.array([*loss.function.curve.breaks, *filter(isfinite, loss.domain)])


def is_plq(loss: Loss) -> bool:
    """Whether the loss, or the convex part with which it is fitted, is piecewise linear-quadratic."""
    function = loss.function
    return isinstance(function.convex if isinstance(function, Difference) else function, PLQ)


def slope_range(function: ConvexFunction | Difference, left: Array, right: Array) -> tuple[Array, Array]:
    """Bounds on the function's slopes between `left` and `right`."""
    if isinstance(function, Difference):
        curve = function.curve
        points = [left, right, *(np.clip(u, left, right) for u in curve.breaks)]
        slopes = [curve.slope(u, side) for u in points for side in (-1, 1)]
        return np.min(slopes, axis=0), np.max(slopes, axis=0)
    return function.subgradient(left)[0], function.subgradient(right)[1]


def sample_points(loss: Loss) -> Array:
    """Points of the domain at every scale, and the loss's breaks."""
    sizes = np.geomspace(1e-3, 1e6, 400)
    return np.unique(np.clip(np.r_[0, -sizes, sizes, breaks(loss)], *loss.domain))


def has_lost_digits(loss: Loss) -> bool:
    """Whether the parts of a difference cancel so far that some of its values cannot be computed."""
    sizes = 10.0 ** np.arange(7)
    return not loss.is_convex and bool(np.isnan(loss(np.r_[-sizes, sizes])).any())


def lipschitz_constant(loss: Loss) -> float:
    """The steepest slope of the loss inside its domain. It is infinite if the slope has no bound.

    Parameters
    ----------
    loss : Loss
        The loss L.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.lipschitz_constant(ps.losses.pinball(tau=2))
    2.0
    """
    function, (low, high) = loss.function, loss.domain
    if low == high:
        return 0.0
    if isinstance(function, ConvexFunction):
        first = function.subgradient(low)[1] if low > -inf else loss.slopes[0]
        last = function.subgradient(high)[0] if high < inf else loss.slopes[1]
        return float(np.abs(np.r_[first, last]).max())
    u, slopes = _sampled_slopes(loss)
    # The slope counts as unbounded if it still grows by a thousandth beyond |u| = 1e5.
    still_growing = np.abs(slopes).max() > 1.001 * np.abs(slopes[np.abs(u) < 1e5]).max(initial=0)
    return inf if still_growing else float(np.abs(slopes).max())


def _sampled_slopes(loss: Loss) -> tuple[Array, Array]:
    """Points at every scale and the slopes at them, among which are both slopes of each kink and every peak."""
    curve, found = loss.function.curve, []
    for k, (low, high, _) in enumerate(curve.stretches):
        ends = [(np.array([u]), curve.slope([u], side)) for u, side in ((low, 1), (high, -1)) if isfinite(u)]
        found += [curve.samples(k, 1), *ends]
    u, slopes = map(np.concatenate, zip(*found, strict=True))
    return u, slopes
