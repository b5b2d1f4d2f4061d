"""Certifying a fitted model afresh, from what it stores and from how it predicts."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.certificates.short import ROUND_OFF
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.fitting import Stated
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.solvers import Fit


def certify(model: Model, X: Any, y: Any = None, sample_weight: Any = None, **data: Any) -> Certificate:
    """Certify a fitted model again, on the data that it was fitted on.

    Parameters
    ----------
    model
        A fitted model that is one problem, so not one against one. It is judged as it now stands: with its fitted
        kernel, its stored arrays and its present parameters.
    X, y, sample_weight, **data
        As they were given to `fit`.

    Returns
    -------
    Certificate
        It fails, too, if the model's predictions on X are not those of the certified solution.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> model = ps.PinSVM().fit(X, y)
    >>> ps.certify(model, X, y).ok
    True
    >>> model.intercept_ += 0.1
    >>> ps.certify(model, X, y).ok
    False
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must be a declared model, such as PinSVM, not {type(model).__name__}.")
    check_is_fitted(model)
    unfitted = clone(model).set_params(solver="auto", solver_options=None)
    X, y = unfitted.checked(X, y)
    workspace = unfitted.workspace(X, y, sample_weight, data, model.kernel_)
    if len(workspace.pairs) > 1 or hasattr(model.certificate_, "pairs") or X.shape != model.shape_fit_:
        raise ValueError(f"certify needs a two-class model and the {model.shape_fit_} rows that it was fitted on.")
    if not np.array_equal(workspace.rows.classes, getattr(model, "classes_", None)):  # type: ignore[arg-type]
        raise ValueError("certify needs the labels that the model was fitted on.")
    setting, details, sample = unfitted.setting(), model.details("certify"), workspace.sample(workspace.pairs[0])
    stated = Stated(setting.with_values({name: details.parameters[name] for name in setting.relative}), sample)
    solutions = details.solutions or ([_from_attributes(model, stated)] if stated.plain else [])
    try:
        fits = [Fit.of(*pair, model.tol) for pair in zip(stated.problems, solutions, strict=True)]
    except ValueError:  # the shapes differ
        raise ValueError("These data, weights or parameters state a problem of another shape than the fit's.") from None
    learned = stated.learned(fits)

    certified = learned.on_rows().reshape(sample.m, -1)
    difference = np.abs(model.rule_values(X)[sample.rows] - certified).max()
    coefficients = np.concatenate([[0], *(np.abs(fit.solution.w) for fit in fits if fit.solution.w is not None)])
    # Predictions have the round-off of terms as large as b. They also lack the ridge that the fit may have added to
    # make a rounded kernel matrix positive semidefinite.
    terms = np.abs(getattr(model, "intercept_", 0.0)).sum() + coefficients.sum() + sample.unit
    if difference <= model.tol * np.abs(certified).max() + ROUND_OFF * terms + 2 * learned.ridge * coefficients.max():
        return learned.certificate
    sentence = f"On these rows the model's predictions differ from the certified solution's by up to {difference:.3g}."
    return learned.certificate.failing(("the model's predictions", sentence))


def _from_attributes(model: Model, stated: Stated) -> Solution:
    assert stated.plain
    form, centre, c = stated.plain.form, stated.plain.columns.centre, np.zeros(model.shape_fit_[0])
    c[model.support_] = model.dual_coef_[0]
    c = c[stated.sample.rows]
    w = model.coef_[0] if model.kernel_.name == "linear" else c
    b = model.intercept_[0] + (0.0 if centre is None else centre @ w)
    return Solution(w, np.array([b] * form.has_intercept), form.y * c)
