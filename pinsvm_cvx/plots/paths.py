"""How a model's solution changes along one of its parameters."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.plots import style
from pinsvm_cvx.plots.plane import final_step
from pinsvm_cvx.reporting.errors import NoSolution
from pinsvm_cvx.reporting.escaping import plot_text
from pinsvm_cvx.runtime.arrays import floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_QUANTITIES = ("weights", "multipliers", "objective", "score")
_MOST_NAMED_LINES = 10  # as many as there are colours
_LOG_SPAN = 50  # positive values that span this factor get a logarithmic axis


def path_values(
    model: Any,
    X: Any,
    y: Any,
    parameter: str,
    values: Sequence[Any],
    show: str = "weights",
    *,
    cv: Any = 5,
    scoring: Any = None,
    **data: Any,
) -> dict[str, NDArray]:
    """The numbers that `solution_path` draws.

    Parameters
    ----------
    model, X, y, parameter, values, show, cv, scoring, **data
        As for `solution_path`.

    Returns
    -------
    dict
        Arrays with a row for each value. The weights or multipliers have a column each, under their variable's name;
        "primal" and "dual" have one column; and the scores "validation" and "training" have one for each fold.
        A row is NaN, with a warning, where the problem is unbounded or infeasible.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.plots.path_values(ps.PinSVM(), X, y, "C", [0.1, 1, 10], show="objective")["primal"].shape
    (3, 1)
    """
    from sklearn.base import clone, is_classifier
    from sklearn.exceptions import FitFailedWarning
    from sklearn.model_selection import check_cv, cross_validate

    if show not in _QUANTITIES:
        raise ValueError(f"show must be one of {', '.join(map(repr, _QUANTITIES))}; got {show!r}")
    if len(values) == 0:
        raise ValueError(f"give at least one value of {parameter}")
    # Every value gets the same folds, even from a splitter that shuffles without a seed.
    folds = list(check_cv(cv, y, classifier=is_classifier(model)).split(X, y)) if show == "score" else None
    found: list[dict[str, NDArray]] = []
    errors = []
    for value in values:
        own = clone(model).set_params(**{parameter: clone(value, safe=False)})
        try:
            if show == "score":
                options = {"cv": folds, "scoring": scoring, "error_score": "raise", "params": data}
                scores = cross_validate(own, X, y, return_train_score=True, **options)
                found.append({"validation": scores["test_score"], "training": scores["train_score"]})
            else:
                read = _READERS[show](final_step(own.fit(X, y, **data)))
                found.append({name: np.ravel(array) for name, array in read.items()})
        except NoSolution as error:
            found.append({})
            errors.append(error)
    if len(errors) == len(values):
        raise errors[0]
    if errors:
        warnings.warn(
            f"the path has a gap at {len(errors)} of its {len(values)} values. {errors[0]}",
            FitFailedWarning,
            stacklevel=2,
        )
    # A constraint may be absent at some values, as the bound on the spread is at R = inf.
    sizes = {name: len(array) for own in found for name, array in own.items()}
    if any(len(array) != sizes[name] for own in found for name, array in own.items()):
        raise ValueError(f"the number of {show} changes with {parameter}, so they form no path")
    return {name: np.array([own.get(name, np.full(size, np.nan)) for own in found]) for name, size in sizes.items()}


def solution_path(
    model: Any,
    X: Any,
    y: Any,
    parameter: str,
    values: Sequence[Any],
    show: str = "weights",
    ax: Axes | None = None,
    *,
    cv: Any = 5,
    scoring: Any = None,
    **data: Any,
) -> Axes:
    """Fit a copy of the model at each value of a parameter, and draw how the solution changes.

    Parameters
    ----------
    model : estimator
        It is not changed, and need not be fitted.
    X, y : arrays
        y is None for a detector, unless its score needs labels.
    parameter : str
        Any name that `set_params` takes, such as "C", "gamma" or "loss__tau".
    values : sequence
        Positive numbers that span a factor of 50 or more get a logarithmic axis.
    show : "weights", "multipliers", "objective" or "score"
        Each entry of w; each row's multiplier; the primal and the dual optimum; or the validation and the training
        score, with their standard deviations over the folds.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    cv, scoring
        For "score", as in scikit-learn.
    **data
        Given to the model's `fit`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ax = ps.plots.solution_path(ps.PinSVM(kernel="linear"), X, y, "tau", [0, 0.5, 1])
    """
    curves = path_values(model, X, y, parameter, values, show, cv=cv, scoring=scoring, **data)
    ax = style.axes(ax)
    x = _positions(ax, values)
    order = np.argsort(x, kind="stable")
    x, curves = x[order], {name: array[order] for name, array in curves.items()}
    is_few = sum(array.shape[1] for array in curves.values()) <= _MOST_NAMED_LINES
    for k, (name, array) in enumerate(curves.items()):
        colour = style.LINE_COLOURS[k % len(style.LINE_COLOURS)]
        if show in ("objective", "score"):
            mean, deviation = array.mean(axis=1), array.std(axis=1)
            ax.plot(x, mean, "--" if k else "o-", color=colour, markersize=4, label=name)
            ax.fill_between(x, mean - deviation, mean + deviation, color=colour, alpha=0.15, linewidth=0)
        elif is_few:
            is_by_feature = show == "weights" and len(curves) == 1 and len(getattr(X, "columns", ())) == array.shape[1]
            names = X.columns if is_by_feature else [f"{name}({j + 1})" for j in range(array.shape[1])]
            ax.plot(x, array, label=[plot_text(own) for own in names] if len(names) > 1 else plot_text(names[0]))
        else:
            ax.plot(x, array, color=colour, linewidth=0.7, alpha=0.5)[0].set_label(plot_text(name))
    quantity = scoring if show == "score" and isinstance(scoring, str) else show
    ax.set(xlabel=plot_text(parameter), ylabel=plot_text(quantity))
    style.add_legend(ax, beside=show in ("weights", "multipliers"))
    return ax


def _positions(ax: Axes, values: Sequence[Any]) -> NDArray:
    """Numbers stand at their values. Anything else, such as names of kernels or inf, is evenly spaced."""
    if all(isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value)) for value in values):
        x = np.array(values, dtype=float)
        ax.set_xscale("log" if 0 < _LOG_SPAN * x.min() <= x.max() else "linear")
        return x
    ax.set_xticks(range(len(values)), [plot_text(value) for value in values])
    return np.arange(len(values))


def _weights(model: Any) -> dict[str, Any]:
    if hasattr(model, "coef_"):
        return {"w": floats(model.coef_)}
    functions = getattr(model, "functions_", ())
    if weights := {f"{name}.w": model.values_[f"{name}.w"] for name in functions if f"{name}.w" in model.values_}:
        return weights
    raise ValueError(f"this {type(model).__name__} has no explicit weights; use a linear kernel, or show='multipliers'")


def _multipliers(model: Any) -> dict[str, Any]:
    if hasattr(model, "multipliers_"):
        of_rows = {name: value for name, value in model.multipliers_.items() if name.startswith("lambda")}
        return of_rows or model.multipliers_
    if getattr(model, "dual_coef_", np.empty((0, 0))).shape[0] == 1 and hasattr(model, "support_"):  # as in SVC
        return {"dual_coef_": np.bincount(model.support_, floats(model.dual_coef_)[0], model.shape_fit_[0])}
    raise ValueError(f"this {type(model).__name__} has no multipliers of one problem; with more classes, fit one pair")


def _objective(model: Any) -> dict[str, Any]:
    if not hasattr(model, "certificate_"):
        raise ValueError(f"the objective comes from a certificate, and {type(model).__name__} has none")
    return {"primal": model.certificate_.primal, "dual": model.certificate_.dual}


_READERS = {"weights": _weights, "multipliers": _multipliers, "objective": _objective}
