"""The graphs of a loss, of its slope and of its conjugate."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pinsvm_cvx.losses import Loss
from pinsvm_cvx.plots import style
from pinsvm_cvx.reporting.escaping import plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pinsvm_cvx.losses.function import Interval

_U_REACH, _S_REACH = 3, 1.5  # how far from 0 the default view of u, and of a slope s, goes
_POINTS = 601  # on a curve


def loss(
    loss: Loss, ax: Axes | None = None, *, limits: Interval | None = None, margin: bool = False, **line: Any
) -> Axes:
    """Draw L(u) against u = 1 − y·f. Where the domain ends, a dotted line rises to +∞.

    Parameters
    ----------
    loss : Loss
        The loss L.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    limits : (float, float), optional
        The range of the horizontal axis.
    margin : bool
        Whether the horizontal axis is y·f in place of u.
    **line
        Options for matplotlib's `plot`, such as `label` and `color`.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ax = ps.plots.loss(ps.losses.pinball())
    >>> ax = ps.plots.loss(ps.losses.ramp(), ax, linestyle="--")
    """
    line.setdefault("label", _name(loss))
    low, high = loss.domain
    if margin:  # the clip keeps round-off from moving an end of the domain outside it
        ax = _graph(lambda yf: loss(np.clip(1 - yf, low, high)), (1 - high, 1 - low), ax, limits, _U_REACH, line)
        ax.set(xlabel="$yf(x)$", ylabel="$L(1 - yf(x))$")
    else:
        ax = _graph(loss, (low, high), ax, limits, _U_REACH, line)
        ax.set(xlabel="$u = 1 - yf(x)$", ylabel="$L(u)$")
    return ax


def conjugate(loss: Loss, ax: Axes | None = None, *, limits: Interval | None = None, **line: Any) -> Axes:
    """Draw the conjugate L*(s), which the dual charges for s = λ/C. Its domain is the range of λ/C.

    Parameters
    ----------
    loss : Loss
        The loss L, which must be convex.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    limits : (float, float), optional
        The range of the horizontal axis.
    **line
        Options for matplotlib's `plot`, such as `label` and `color`.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ax = ps.plots.conjugate(ps.losses.huber_pinball())
    """
    line.setdefault("label", _name(loss))
    dual = loss.conjugate()
    ax = _graph(dual, dual.domain, ax, limits, _S_REACH, line)
    ax.set(xlabel=r"$s = \lambda / C$", ylabel="$L^*(s)$")
    return ax


def influence(loss: Loss, ax: Axes | None = None, *, limits: Interval | None = None, **line: Any) -> Axes:
    """Draw the slope L′(u), which is how hard a row at u pulls on the model. A kink shows as a vertical step.

    Parameters
    ----------
    loss : Loss
        The loss L.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    limits : (float, float), optional
        The range of the horizontal axis.
    **line
        Options for matplotlib's `plot`, such as `label` and `color`.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ax = ps.plots.influence(ps.losses.ramp())
    """
    line.setdefault("label", _name(loss))
    left, right = np.clip(_view(loss.domain, _U_REACH) if limits is None else limits, *loss.domain)
    u = np.union1d(np.linspace(left, right, _POINTS), np.clip(loss.kinks, left, right))
    ax = style.axes(ax)
    ax.plot(np.repeat(u, 2), np.column_stack([loss.derivative(u, -1), loss.derivative(u, 1)]).ravel(), **line)
    ax.set(xlabel="$u = 1 - yf(x)$", ylabel="$L'(u)$")
    ax.margins(x=0)
    style.add_legend(ax)
    return ax


def _name(loss: Loss) -> str:
    if not isinstance(loss, Loss):
        raise TypeError(f"This plot takes a Loss, such as losses.pinball(tau=0.5) or model.loss_, not {loss!r}.")
    return plot_text(loss.name)


def _view(domain: Interval, half_width: float) -> Interval:
    """A range around 0, moved or widened to show the ends of the domain unless they are far out."""
    centre = min(max(0.0, domain[0]), domain[1])
    ends = [end for end in domain if abs(end - centre) <= 10 * half_width]
    room = half_width / 6
    shown = [centre - half_width, centre + half_width, *(end + side for end in ends for side in (-room, room))]
    return min(shown), max(shown)


def _graph(
    function: Callable,
    domain: Interval,
    ax: Axes | None,
    limits: Interval | None,
    half_width: float,
    line: dict[str, Any],
) -> Axes:
    """Draw a function on its domain. Where it is finite at an end of that, a dotted line rises from a dot."""
    left, right = _view(domain, half_width) if limits is None else limits
    t = np.linspace(max(left, domain[0]), min(right, domain[1]), _POINTS)
    t = t[(domain[0] <= t) & (t <= domain[1])]
    values = function(t)
    ax = style.axes(ax)
    (curve,) = ax.plot(t, values, **line)
    vertical = {"arrowstyle": "-", "linestyle": ":", "color": curve.get_color(), "shrinkA": 0, "shrinkB": 0}
    for end, value in dict(zip(t, values, strict=True)).items():
        if end in domain and np.isfinite(value):
            ax.plot(end, value, "o", color=curve.get_color(), markersize=3)
            # The top is in axes coordinates, so the line reaches it whatever is drawn later.
            ax.annotate("", (end, value), (end, 1), textcoords=("data", "axes fraction"), arrowprops=vertical)
            ax.update_datalim([(end, value + 0.5)])
    ax.update_datalim([(left, 0), (right, 0)], updatey=False)
    ax.margins(x=0)
    style.add_legend(ax)
    return ax
