"""The time of a fit against the number of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.plots import style
from pinsvm_cvx.reporting.escaping import plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fit_times(
    models: Any, data: Any, sizes: Sequence[int], *, repeats: int = 3, limit: float = 60.0, seed: int = 0
) -> dict[str, NDArray]:
    """The numbers that `fit_time` draws.

    Parameters
    ----------
    models, data, sizes, repeats, limit, seed
        As for `fit_time`.

    Returns
    -------
    dict
        For each model, the seconds by size (in ascending order) and repeat; NaN where it was not fitted.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.plots.fit_times({"pin": ps.PinSVM()}, ps.experiments.synthetic.data1, [20, 40])["pin"].shape
    (2, 3)
    """
    from sklearn.base import clone

    if len(sizes) == 0 or not all(isinstance(n, Integral) and n >= 1 for n in [*sizes, repeats]):
        raise ValueError(f"the sizes and the repeats must be whole numbers, 1 or more; got {sizes!r} and {repeats!r}")
    if not callable(data) and max(sizes) > (rows := np.shape(next(iter(data)))[0]):
        raise ValueError(f"the data has {rows:,} rows, which is fewer than the size {max(sizes):,}")
    named = _named(models)
    seconds = {name: np.full((len(sizes), repeats), np.nan) for name in named}
    for i, size in enumerate(sorted(sizes)):
        X, y = data(size) if callable(data) else _sample(*data, size=size, seed=seed)
        for name, model in list(named.items()):
            if i == 0:
                clone(model).fit(X, y)  # a first fit also imports and compiles
            for k in range(repeats):
                fresh, start = clone(model), perf_counter()
                fresh.fit(X, y)
                seconds[name][i, k] = perf_counter() - start
                if seconds[name][i, k] > limit:
                    del named[name]
                    break
    return seconds


def fit_time(
    models: Any,
    data: Any,
    sizes: Sequence[int],
    ax: Axes | None = None,
    *,
    repeats: int = 3,
    limit: float = 60.0,
    seed: int = 0,
) -> Axes:
    """Draw the median time of a fit against the number of rows, on logarithmic axes, with the range of the repeats.

    Parameters
    ----------
    models : estimator, list or dict
        A dict chooses the names.
    data : (X, y) or callable
        Rows to sample from, or a function from a number of rows to `(X, y)`, such as `synthetic.ndc`.
    sizes : sequence of int
        The numbers of rows at which to fit.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    repeats : int
        Fits at each size. One more at the smallest size comes first, and is not timed.
    limit : float
        A model whose fit has taken more seconds than this is not fitted again, and its line ends.
    seed : int
        Of the sampling from `(X, y)`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ax = ps.plots.fit_time([ps.PinSVM(), ps.HingeSVM()], ps.experiments.synthetic.data1, [20, 40])
    """
    seconds = fit_times(models, data, sizes, repeats=repeats, limit=limit, seed=seed)
    ax = style.axes(ax)
    for (name, times), (colour, marker) in zip(seconds.items(), style.line_looks(), strict=False):
        was_fitted = ~np.isnan(times[:, 0])
        rows, times = np.sort(sizes)[was_fitted], times[was_fitted]
        ax.plot(rows, np.nanmedian(times, axis=1), color=colour, marker=marker, markersize=4, label=plot_text(name))
        ax.fill_between(rows, np.nanmin(times, axis=1), np.nanmax(times, axis=1), color=colour, alpha=0.15, linewidth=0)
    ax.set(xscale="log", yscale="log", xlabel="training rows", ylabel="seconds to fit")
    style.add_legend(ax)
    return ax


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        return dict(models)
    listed = list(models) if isinstance(models, list | tuple) else [models]
    named = {type(model).__name__: model for model in listed}
    return named if len(named) == len(listed) else {" ".join(repr(model).split()): model for model in listed}


def _sample(X: Any, y: Any, *, size: int, seed: int) -> tuple[Any, Any]:
    from sklearn.utils import resample
    from sklearn.utils.multiclass import type_of_target

    if y is None:
        return resample(X, n_samples=size, replace=False, random_state=seed), None
    has_classes = type_of_target(y) in ("binary", "multiclass") and len(np.unique(y)) <= size / 2
    return resample(X, y, n_samples=size, replace=False, random_state=seed, stratify=y if has_classes else None)
