"""Decision boundaries in the plane, with margins, the spread bound and the sets of points."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import cycle
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinsvm_cvx.plots import style
from pinsvm_cvx.plots.plane import Grid, Limits, around, final_step, like, plane_points
from pinsvm_cvx.reporting.escaping import plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# As in the pin-SVM paper: red crosses for class −1 and green stars for class +1.
_COLOURS = (style.RED, style.GREEN, style.BLUE, style.ORANGE, style.PURPLE, style.SKY, style.BLACK)
_MARKERS = ("x", (6, 2, 0), "1", "+", "3", ".")
_MARKS = {
    "support": ("s", "support vectors"),
    "S_zero": ("o", "$S_0$: on the margin"),
    "S_plus": ("^", "$S_+$: $yf < 1$"),
    "S_minus": ("v", "$S_-$: $yf > 1$"),
    "at_bound": ("D", "at the bound"),
}
_SET_SHADES = ("#d4d4d4", "#f3f3f3", "#d4d4d4")  # for f < −1, |f| < 1 and f > 1


def points(X: Any, y: ArrayLike, ax: Axes | None = None, *, legend: bool = True) -> Axes:
    """Draw points of two features, with a marker and a colour for each class.

    Parameters
    ----------
    X : array or data frame
        The rows, which have two features.
    y : array
        Their labels.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    legend : bool
        Whether to add a legend.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ax = ps.plots.points(X, y)
    """
    from matplotlib import rcParams

    P, labels = plane_points(X, y)
    ax = style.axes(ax)
    classes = np.unique(labels)
    names = ["−1", "+1"] if classes.tolist() == [-1, 1] else map(plot_text, classes)
    shrinking = np.clip((200 / len(P)) ** 0.25, 0.3, 1.0)  # beyond 200 points, so that they do not hide each other
    size = rcParams["lines.markersize"] * float(shrinking)
    for value, name, colour, marker in zip(classes, names, cycle(_COLOURS), cycle(_MARKERS), strict=False):
        look = {"marker": marker, "color": colour, "markersize": size, "markeredgewidth": size / 6, "linestyle": ""}
        ax.plot(*P[labels == value].T, label=f"class {name}", rasterized=len(P) > style.MOST_VECTOR_POINTS, **look)
    xlabel, ylabel = map(plot_text, X.columns) if hasattr(X, "columns") else ("$x(1)$", "$x(2)$")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    if legend:
        style.add_legend(ax, beside=True)
    return ax


def decision_boundary(
    model: Any,
    X: Any,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    margins: bool | None = None,
    bound: bool = True,
    mark: str | Iterable[str] | None = "auto",
    shade: bool = False,
    show_points: bool = True,
    limits: Limits | None = None,
    color: str = style.BLUE,
    linestyle: str = "-",
    label: str | None = None,
    legend: bool = True,
) -> Axes:
    """Draw the boundary f = 0 of a fitted classifier over points of two features.

    Parameters
    ----------
    model
        Any fitted scikit-learn classifier, pipeline or search. With more than two classes, or without a
        `decision_function`, the predicted regions are tinted instead.
    X, y
        The points.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    margins, bound : bool
        Whether to draw f = ±1, and f = ±R if the model has a spread bound. By default the margins are left out for a
        declared model whose loss is not one of 1 − y·f, since f = ±1 then means nothing.
    mark : str, list of str or None
        The sets for `mark_points`. "auto" is S₀ and the points at the bound, if X is what the model was fitted on.
    shade : bool
        Whether to shade |f| > 1, where correctly classified points are in S₋, and lightly |f| < 1.
    show_points : bool
        Whether to draw the points.
    limits : ((float, float), (float, float)), optional
        The ranges of the two axes.
    color, linestyle, label
        The look and name of the boundary. To lay a second model over the first, change these and pass
        ``show_points=False``.
    legend : bool
        Whether to add a legend.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ax = ps.plots.decision_boundary(ps.PinSVM().fit(X, y), X, y)
    """
    P, labels = plane_points(X, y)
    if margins is None:
        margins = getattr(final_step(model), "has_unit_margin_", True)
    limits = around(P) if limits is None else limits
    grid = Grid.over(limits)
    Z = like(X, grid.points)
    values = model.decision_function(Z) if hasattr(model, "decision_function") else None
    ax = style.axes(ax)
    if show_points:
        points(X, y, ax, legend=False)
    if values is None or values.ndim > 1:
        _regions(ax, grid, model.predict(Z), model.classes_)
    else:
        f = values.reshape(grid.x1.shape)
        R = getattr(final_step(model), "R_", inf)
        if shade:
            top = 2 + np.abs(f).max()
            ax.contourf(*grid, f, [-top, -1, 1, top], colors=_SET_SHADES, zorder=0)
            for colour, name in zip(_SET_SHADES, ("region of $S_-$", "region of $S_+$"), strict=False):
                ax.fill([], [], facecolor=colour, edgecolor=style.GREY, linewidth=0.4, label=name)
        name = f"{label}, " if label else ""
        level_lines(ax, grid, f, [0], color, linestyle, 1.6, f"{name}$f = 0$" if margins else label or "$f = 0$")
        if margins:
            level_lines(ax, grid, f, [-1, 1], color, linestyle, 0.7, rf"{name}$f = \pm 1$")
        if bound and R < inf:
            level_lines(ax, grid, f, [-R, R], style.BLACK, ":", 1.1, rf"{name}$f = \pm R$")
    if mark == "auto":
        mark = ["S_zero", "at_bound"] if _is_training_data(model, X, labels) else None
    if mark:
        mark_points(model, X, y, mark, ax)
    ax.set(xlim=limits[0], ylim=limits[1])
    if legend:
        style.add_legend(ax, beside=True)
    return ax


def mark_points(model: Any, X: Any, y: ArrayLike, sets: str | Iterable[str], ax: Axes | None = None) -> Axes:
    """Draw a mark around each training point that belongs to one of the given sets.

    Parameters
    ----------
    model : estimator
        A two-class model of this package that was fitted on X and y.
    X : array or data frame
        The rows, which have two features.
    y : array
        Their labels.
    sets : str or list of str
        "support" is the support vectors. "S_zero", "S_plus" and "S_minus" are the rows with y·f equal to, below and
        above 1. "at_bound" is the rows with |f| = R.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ax = ps.plots.mark_points(ps.HingeSVM().fit(X, y), X, y, "support", ps.plots.points(X, y))
    """
    P, labels = plane_points(X, y)
    kinds = [sets] if isinstance(sets, str) else list(sets)
    if unknown := set(kinds) - set(_MARKS):
        raise ValueError(f"The sets to mark are {', '.join(_MARKS)}, not {unknown.pop()!r}.")
    if not _is_training_data(model, X, labels):
        raise ValueError("Marking needs a two-class model of this package, and the X and y that it was fitted on.")
    ax, classifier = style.axes(ax), final_step(model)
    for kind in kinds:
        rows = classifier.support_ if kind == "support" else getattr(classifier.certificate_, kind)
        marker, text = _MARKS[kind]
        if len(rows):
            ax.plot(*P[rows].T, marker, markersize=7.5, mfc="none", mec=style.BLACK, mew=0.6, label=text)
    return ax


def level_lines(
    ax: Axes, grid: Grid, f: NDArray, levels: Sequence[float], color: str, linestyle: str, width: float, label: str
) -> None:
    """Draw the levels that f crosses, with one legend entry for them."""
    if crossed := [level for level in levels if f.min() < level < f.max()]:
        ax.contour(*grid, f, crossed, colors=color, linestyles=linestyle, linewidths=width, zorder=3)
        ax.plot([], [], color=color, linestyle=linestyle, linewidth=width, label=label)


def _regions(ax: Axes, grid: Grid, predicted: NDArray, classes: NDArray) -> None:
    for value, colour in zip(classes, cycle(_COLOURS), strict=False):
        inside = (predicted == value).reshape(grid.x1.shape).astype(float)
        ax.contourf(*grid, inside, [0.5, 1.5], colors=[colour], alpha=0.15, zorder=0)


def _is_training_data(model: Any, X: Any, y: NDArray) -> bool:
    """Whether these rows give the u in the model's certificate. Its sets are row numbers, which fit no other data."""
    certificate = getattr(final_step(model), "certificate_", None)
    if certificate is None or len(getattr(model, "classes_", ())) != 2 or getattr(certificate, "rows", None) is None:
        return False
    if certificate.rows[-1] >= len(y):
        return False
    u = 1 - np.where(y == model.classes_[1], 1, -1) * model.decision_function(X)
    return np.allclose(u[certificate.rows], certificate.u, rtol=1e-4, atol=1e-4)
