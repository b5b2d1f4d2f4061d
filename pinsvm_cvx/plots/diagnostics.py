"""Pictures of how a fit came about: its margins, its optimality conditions, its sensitivity to one point."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinsvm_cvx.plots import style
from pinsvm_cvx.plots.boundaries import level_lines
from pinsvm_cvx.plots.plane import Grid, Limits, around, final_step, like, plane_points
from pinsvm_cvx.reporting.escaping import plot_text
from pinsvm_cvx.runtime.arguments import number
from pinsvm_cvx.runtime.arrays import floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def margins(model: Any, X: Any, y: ArrayLike) -> NDArray:
    """The margin y·f(x) of each row, with y = +1 for the class `model.classes_[1]`.

    Parameters
    ----------
    model : estimator
        A fitted two-class classifier with a `decision_function`.
    X : array or data frame
        The rows.
    y : array
        Their labels.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = [[-1], [1], [3]], ["a", "b", "b"]
    >>> ps.plots.margins(ps.HingeSVM(C=10, kernel="linear").fit(X, y), X, y).round(3)
    array([1., 1., 3.])
    """
    f, labels = model.decision_function(X), np.asarray(y).ravel()
    _check_two_classes(model, labels)
    if len(labels) != len(f):
        raise ValueError(f"X has {len(f)} rows, but y has {len(labels)} labels.")
    return np.where(labels == model.classes_[1], f, -f)


def margin_density(
    model: Any,
    X: Any,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    bandwidth: float | None = None,
    limits: tuple[float, float] | None = None,
    **line: Any,
) -> Axes:
    """Draw a Gaussian kernel estimate of the density of y·f(x), as in Fig. 10 of the pin-SVM paper.

    Parameters
    ----------
    model : estimator
        A fitted two-class classifier with a `decision_function`.
    X : array or data frame
        The rows.
    y : array
        Their labels.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    bandwidth : float, optional
        The standard deviation of that kernel. By default it follows Scott's rule.
    limits : (float, float), optional
        The range of the horizontal axis.
    **line
        Options for matplotlib's `plot`, such as `label` and `color`.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ax = ps.plots.margin_density(ps.PinSVM().fit(X, y), X, y, label="pin-SVM")
    """
    from sklearn.neighbors import KernelDensity

    yf = margins(model, X, y)
    # The floor is for fits that put every point on the margin, whose deviation is round-off.
    scott = max(yf.std() * len(yf) ** -0.2, 0.01 * np.abs(yf).max()) or 0.01
    h = scott if bandwidth is None else number("bandwidth", bandwidth, above=0)
    low, high = (yf.min() - 4 * h, yf.max() + 4 * h) if limits is None else limits
    t = np.linspace(low, high, 400)
    density = np.exp(KernelDensity(bandwidth=h, rtol=1e-6).fit(yf[:, None]).score_samples(t[:, None]))
    ax = style.axes(ax)
    (curve,) = ax.plot(t, density, **line)
    curve.sticky_edges.y.append(0)
    ax.set(xlabel="$yf(x)$", ylabel="density")
    style.add_legend(ax)
    return ax


def kkt(model: Any, ax: Axes | None = None, *, legend: bool = True) -> Axes:
    """Draw each row's multiplier λ against u = 1 − y·f over the graph of C·∂L; at the optimum all lie on it.

    With unequal weights the height is λ_i/C_i. A spread bound shows as vertical ends of the graph. A model
    with several losses has a graph for each, against that loss's own argument.

    Parameters
    ----------
    model : estimator
        A fitted two-class classifier, regressor or detector of this package, whose problem is a sum of losses.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    legend : bool
        Whether to add a legend.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ax = ps.plots.kkt(ps.PinSVM().fit(X, y))
    """
    certificate = getattr(final_step(model), "certificate_", None)
    if certificate is None or hasattr(certificate, "pairs"):
        raise ValueError("kkt needs a fitted two-class model of this package, or a regressor or detector.")
    parts = getattr(certificate, "parts", {"": certificate})
    if any(not part.groups for part in parts.values()):
        raise ValueError("kkt needs a model that is a sum of losses, and this one has cones.")
    groups = [(name, part, *group) for name, part in parts.items() for group in part.groups]
    first, ax = groups[0][1], style.axes(ax)
    if first.is_local:
        scale, height, graph = 1.0, "slope of the convex part", r"$\partial L$ of the convex part"
    elif len(groups) > 1 or np.ptp(first.C) > 0:
        scale, height, graph = 1.0, r"$\lambda_i / C_i$", r"$\partial L(u)$"
    else:
        scale, height, graph = first.C[0], r"$\lambda$", r"$C\,\partial L(u)$"

    width = np.ptp(np.concatenate([part.u for part in parts.values()])) or 1.0
    rise = np.ptp(np.concatenate([part.s for part in parts.values()])) or 1.0
    step, room = width / rise, 0.08 * width
    for k, ((name, part, rows, L), colour) in enumerate(zip(groups, cycle(style.LINE_COLOURS))):
        u, s = part.u[rows], part.s[rows]
        # Minty's parametrisation: z = u + step·s runs once along the graph, its vertical stretches included.
        z = np.linspace(u.min() + step * s.min() - room, u.max() + step * s.max() + room, 2001)
        along = L.prox(z, step)
        if len(groups) == 1:
            line, label = style.GREY, "rows"
        else:
            count = f"{len(u)} row{'s' * (len(u) > 1)}"
            line, label = colour, plot_text(f"{name}: {count}" if name else count)
        ax.plot(along, scale * (z - along) / step, color=line, linewidth=1, label=None if k else graph)
        is_raster = len(u) > style.MOST_VECTOR_POINTS
        ax.plot(u, scale * s, "o", color=colour, mfc="none", mew=0.8, label=label, rasterized=is_raster)
    is_margin = first.rows is not None and hasattr(model, "classes_")
    ax.set(xlabel="$u = 1 - yf(x)$" if is_margin else "$u$", ylabel=height)
    if legend:
        style.add_legend(ax)
    return ax


def sensitivity(
    model: Any, X: Any, y: ArrayLike, point: ArrayLike, label: Any, Z: ArrayLike
) -> tuple[NDArray, NDArray]:
    """How much f changes when one point is added to the training rows.

    Parameters
    ----------
    model : estimator
        A two-class classifier. Copies of it are fitted, so it need not be fitted itself.
    X : array or data frame
        The rows.
    y : array
        Their labels.
    point : array
        The features of the added point.
    label : object
        The class of the added point.
    Z : array
        The rows at which f is evaluated.

    Returns
    -------
    curve : array
        m·(f with the point − f without it) at each row of Z, where m counts the rows with the added one.
    f : array
        f without the point, at each row of Z.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> curve, f = ps.plots.sensitivity(ps.PinSVM(), X, y, point=[0.5, -3], label=-1, Z=[[0.5, -3]])
    >>> bool(curve[0] < 0 < f[0])
    True
    """
    from sklearn.base import clone

    P, labels, added = floats(X), np.asarray(y).ravel(), np.asarray(point, dtype=float).ravel()
    if P.shape[1:] != added.shape:
        raise ValueError(f"The added point has {len(added)} features, but X has shape {P.shape}.")
    before = clone(model).fit(like(X, P), labels)
    _check_two_classes(before, np.array([label]))
    after = clone(model).fit(like(X, np.vstack([P, added])), np.append(labels, label))
    f, moved = (fit.decision_function(like(X, floats(Z))) for fit in (before, after))
    return (len(labels) + 1) * (moved - f), f


def sensitivity_curve(
    model: Any,
    X: Any,
    y: ArrayLike,
    point: ArrayLike,
    label: Any,
    ax: Axes | None = None,
    *,
    normalize: bool = False,
    limits: Limits | None = None,
    vmax: float | None = None,
    colorbar: bool = True,
) -> Axes:
    """Draw `sensitivity` as a map over the plane, with the added point and the boundary f = 0.

    This is Fig. 7 of the pin-SVM paper.

    Parameters
    ----------
    model : estimator
        A two-class classifier. Copies of it are fitted, so it need not be fitted itself.
    X : array or data frame
        The rows, which have two features.
    y : array
        Their labels.
    point : array
        The features of the added point.
    label : object
        The class of the added point.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    normalize : bool
        Whether to divide by the largest |f| in the picture, so that models of different scale compare.
    limits : ((float, float), (float, float)), optional
        The ranges of the two axes.
    vmax : float, optional
        The colours run from −vmax to vmax. By default it is the curve's own peak.
    colorbar : bool
        Whether to add a colour bar.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ax = ps.plots.sensitivity_curve(ps.PinSVM(), X, y, point=[0.5, -3], label=-1)
    """
    from matplotlib.colors import Normalize

    P, _ = plane_points(X, y)
    grid = Grid.over(around(np.vstack([P, np.reshape(point, (1, -1))])) if limits is None else limits, 101)
    curve, f = sensitivity(model, X, y, point, label, grid.points)
    curve = curve / (np.abs(f).max() or 1.0) if normalize else curve
    top = vmax or np.abs(curve).max() or 1.0
    ax = style.axes(ax)
    image = sensitivity_map(ax, grid, curve, f, point, Normalize(-top, top))
    if colorbar:
        ax.figure.colorbar(image, ax=ax, label=r"SC / max $|f|$" if normalize else "SC")
    return ax


def sensitivity_map(ax: Axes, grid: Grid, curve: NDArray, f: NDArray, point: ArrayLike, norm: Any) -> Any:
    """Draw a curve that is already computed, and return its image for a colour bar."""
    extent = (grid.x1.min(), grid.x1.max(), grid.x2.min(), grid.x2.max())
    look: dict[str, Any] = {
        "cmap": style.diverging(0.72),
        "origin": "lower",
        "aspect": "auto",
        "interpolation": "bilinear",
    }
    image = ax.imshow(curve.reshape(grid.x1.shape), norm=norm, extent=extent, interpolation_stage="data", **look)
    level_lines(ax, grid, f.reshape(grid.x1.shape), [0], style.BLACK, "-", 0.7, "$f = 0$ without the point")
    ax.plot(*np.ravel(point), "s", mfc="white", mec=style.BLACK, label="added point")
    ax.set(xlabel="$x(1)$", ylabel="$x(2)$")
    return image


def _check_two_classes(model: Any, labels: NDArray) -> None:
    if len(model.classes_) != 2:
        raise ValueError(f"This needs a model of two classes, not {len(model.classes_)}.")
    if unknown := set(labels.tolist()) - set(model.classes_.tolist()):
        raise ValueError(f"The label {unknown.pop()!r} is not one of the model's classes {model.classes_.tolist()}.")
