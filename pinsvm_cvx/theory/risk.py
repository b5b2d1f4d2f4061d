"""The conditional risk η·L(1 − t) + (1 − η)·L(1 + t), where η = P(y = 1 | x) and t = f(x)."""

from math import inf

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.convex.bisection import bisect
from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.theory.shapes import breaks, has_lost_digits

# θ = 2η − 1. The risk is symmetric about η = ½, and losses go wrong near ½ and 1 first.
THETA = np.r_[1e-6, 1e-5, 1e-4, 1e-3, np.arange(1, 200) / 200, 1 - 10.0 ** -np.arange(3, 13)]
ETA = (1 + THETA) / 2
# A minimiser further out than this counts as infinite: for a convex loss, and for the grid search of any other.
_FAR, _GRID_END = 1e12, 1e4


def largest_answer(loss: Loss) -> float:
    """The largest |t| of finite risk: R under a spread bound, and negative if even t = 0 has none."""
    low, high = loss.domain
    largest = min(1 - low, high - 1)
    return -inf if largest == 0 and loss(1.0) == inf else largest  # a barrier is infinite at its domain's end


def conditional_risk(loss: Loss, eta: ArrayLike, t: ArrayLike) -> Array:
    """The expected loss η·L(1 − t) + (1 − η)·L(1 + t) of answering f(x) = t.

    Parameters
    ----------
    loss : Loss
        The loss L.
    eta : float or array
        η = P(y = 1 | x), strictly between 0 and 1.
    t : float or array
        The answer.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> float(ps.theory.conditional_risk(ps.losses.hinge(), eta=0.75, t=1))
    0.5
    """
    eta, t = _probabilities(eta), np.asarray(t, dtype=float)
    right, wrong = (loss(np.clip(u, *loss.domain)) for u in (1 - t, 1 + t))
    return np.where(np.abs(t) <= largest_answer(loss), eta * right + (1 - eta) * wrong, inf)[()]


def _probabilities(eta: ArrayLike) -> Array:
    eta = np.asarray(eta, dtype=float)
    if not np.all((eta > 0) & (eta < 1)):
        raise ValueError("eta must lie strictly between 0 and 1.")
    return eta


def minimiser(loss: Loss, eta: ArrayLike, most: float = inf) -> tuple[Array, Array]:
    """The least and the greatest t ≤ `most` that minimise the conditional risk; infinite if it falls for ever.

    Exact for a convex loss. For any other it is a search over the loss's breaks and a fine grid.

    Parameters
    ----------
    loss : Loss
        The loss L.
    eta : float or array
        η = P(y = 1 | x), strictly between 0 and 1.
    most : float
        Only answers t up to this are allowed.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> low, high = ps.theory.minimiser(ps.losses.least_squares(), eta=[0.25, 0.9])
    >>> low.round(6)
    array([-0.5,  0.8])
    """
    eta = _probabilities(eta)
    if largest_answer(loss) < 0:
        raise ValueError(f"{loss.name} is infinite at f = 0, so its conditional risk is infinite everywhere.")
    if has_lost_digits(loss):
        raise ValueError(f"The parts of {loss.name} cancel beyond the digits that can be computed.")
    start, end = -min(largest_answer(loss), _FAR), min(largest_answer(loss), _FAR, most)
    search = _by_slopes if loss.is_convex else _by_grid
    with np.errstate(all="ignore"):
        low, high = (np.where(np.abs(t) >= _FAR, t * inf, t) for t in search(loss, eta.ravel(), start, end))
    return low.reshape(eta.shape)[()], high.reshape(eta.shape)[()]


def _by_slopes(loss: Loss, eta: Array, start: float, end: float) -> tuple[Array, Array]:
    """A convex risk is least between the first t at which it rises to the right and the last to the left."""

    def rise(t: Array, side: int) -> Array:
        """The risk's rate of change as t moves right (side 1) or left (−1)."""
        right, wrong = (loss.subgradient(np.clip(u, *loss.domain)) for u in (1 - t, 1 + t))
        return side * ((1 - eta) * wrong[side > 0] - eta * right[side < 0])

    starts, ends = np.full(len(eta), start), np.full(len(eta), end)
    low = np.where(rise(starts, 1) >= 0, start, bisect(lambda t: rise(t, 1) >= 0, starts, ends)[1])
    high = np.where(rise(ends, -1) >= 0, end, bisect(lambda t: rise(t, -1) >= 0, ends, starts)[1])
    return np.minimum(low, high), np.maximum(low, high)  # 1 ± t is rounded, which can swap them


def _by_grid(loss: Loss, eta: Array, start: float, end: float) -> tuple[Array, Array]:
    """The ends of the grid points whose risk is least up to round-off. The grid has every scale, and the breaks."""
    sizes = np.r_[np.abs(breaks(loss) - 1), np.geomspace(1e-8, _GRID_END, 1200), np.linspace(0, 4, 2001)]
    t = np.unique(np.clip(np.r_[-sizes, sizes], start, end))
    risks = conditional_risk(loss, eta[:, None], t)
    risks[np.isnan(risks)] = inf
    least = risks.min(axis=1, keepdims=True)
    right_error, wrong_error = (loss.function.curve.measure(1 + side * t)[1] for side in (-1, 1))
    noise = eta[:, None] * right_error + (1 - eta[:, None]) * wrong_error
    noise = np.where(np.isfinite(noise), noise, 0.0) + 4 * EPS * np.abs(least)
    best = risks - noise <= (risks + noise).min(axis=1, keepdims=True)
    t = np.where((np.abs(t) == _GRID_END) & (largest_answer(loss) > _GRID_END), t * inf, t)
    low, high = np.where(best, t, inf).min(axis=1), np.where(best, t, -inf).max(axis=1)
    # A risk that tends to a limit looks level once it is within round-off of it, but its slope still shows.
    falls_to_the_right = (high == inf) & _falls(loss, eta, low, 1)
    falls_to_the_left = (low == -inf) & _falls(loss, eta, high, -1)
    return np.where(falls_to_the_right, inf, low), np.where(falls_to_the_left, -inf, high)


def _falls(loss: Loss, eta: Array, t: Array, side: int) -> Array:
    """Whether the risk falls, a little beyond t, as t moves right (side 1) or left (−1)."""
    t = np.where(np.isfinite(t), t + side * 0.1 * np.abs(t), 0.0)
    (right, right_error), (wrong, wrong_error) = (loss.function.curve.measure(1 + way * t, 1) for way in (-1, 1))
    return side * (eta * right - (1 - eta) * wrong) > 4 * (right_error + wrong_error)


def least_risk(loss: Loss, eta: ArrayLike, most: float = inf) -> Array:
    """The infimum of the conditional risk over the answers t. It may be −inf.

    Parameters
    ----------
    loss : Loss
        The loss L.
    eta : float or array
        η = P(y = 1 | x), strictly between 0 and 1.
    most : float
        Only answers t up to this are allowed.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.least_risk(ps.losses.hinge(), eta=[0.5, 0.75]).round(6)
    array([1. , 0.5])
    """
    t = np.clip(0.0, *minimiser(loss, eta, most))
    # Without a minimiser, the risk has a finite infimum if it has levelled off between two far answers.
    near, far = (conditional_risk(loss, eta, np.where(np.isinf(t), np.copysign(end, t), t)) for end in (_FAR, _FAR**2))
    with np.errstate(invalid="ignore"):
        has_levelled_off = near - far <= 1e-3 * loss.function.curve.scale
    return np.where(np.isfinite(t) | has_levelled_off, far, -inf)[()]


def cost_of_wrong_sign(loss: Loss) -> Array:
    """At each of `ETA`, the least excess risk of an answer t ≤ 0."""
    if largest_answer(loss) >= 0:
        loss = loss - float(loss(1.0))  # a large constant would swallow the small costs near η = ½
    wrong, best = least_risk(loss, ETA, most=0.0), least_risk(loss, ETA)
    return np.subtract(wrong, best, out=np.zeros(len(ETA)), where=wrong > best)


def psi(loss: Loss) -> tuple[Array, Array]:
    """Points (θ, ψ(θ)) of the greatest convex ψ with ψ(excess error) ≤ excess risk for every distribution.

    This is the ψ-transform of Bartlett, Jordan and McAuliffe.

    Parameters
    ----------
    loss : Loss
        The loss L.

    Returns
    -------
    theta, psi : array
        Excess errors θ from 0 to 1, and ψ at each.

    Examples
    --------
    >>> import numpy as np
    >>> import pinsvm_cvx as ps
    >>> theta, psi = ps.theory.psi(ps.losses.least_squares())
    >>> np.allclose(psi, theta**2)
    True
    """
    theta, cost = np.r_[0, THETA], np.r_[0, cost_of_wrong_sign(loss)]
    if not np.isfinite(cost).all():
        raise ValueError(f"The risk of {loss.name} has no minimum, so there is no excess risk to bound.")
    widths = np.diff(theta)
    slopes = isotonic_regression(np.diff(cost) / widths, weights=widths).x  # those of the convex minorant
    return theta, np.r_[0, np.cumsum(slopes * widths)]
