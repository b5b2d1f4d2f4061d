"""Training data as a declaration needs it: checked, weighted, and without the rows of weight zero."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.arguments import number


@dataclass(eq=False)
class Rows:
    """The rows of positive weight. `kept` has their indices in the caller's X, or is None if that is all.

    Attributes
    ----------
    y
        Each row's place among the `classes`, or its real target, or None for a detector.
    sample_weight, weight
        Before and after the class weights.
    data, per_row
        The declaration's other data, and the names of those that have an entry for each row.
    """

    X: Matrix
    y: Any
    sample_weight: Array | None
    weight: Array
    classes: Any = None
    class_weight: Any = None
    kept: Array | None = None
    data: dict[str, Any] = field(default_factory=dict)
    per_row: tuple[str, ...] = ()

    def subset(self, rows: Array, precomputed: bool) -> Rows:
        X = self.X.take(rows, axis=0) if isinstance(self.X, np.ndarray) else self.X[rows]
        return Rows(
            X[:, rows] if precomputed else X,
            None if self.y is None else self.y[rows],
            None if self.sample_weight is None else self.sample_weight[rows],
            self.weight[rows],
            self.classes,
            self.class_weight,
            rows if self.kept is None else self.kept[rows],
            data_of(self.data, self.per_row, rows),
            self.per_row,
        )


def data_of(data: dict[str, Any], per_row: tuple[str, ...], rows: Array) -> dict[str, Any]:
    return {name: _safe_indexing(value, rows) if name in per_row else value for name, value in data.items()}


def given_data(data: dict[str, Any]) -> dict[str, Any]:
    """The declaration's other data, without those given as None."""
    return {name: checked_data(name, value) for name, value in data.items() if value is not None}


def as_long_as(X: Matrix, data: dict[str, Any]) -> tuple[str, ...]:
    """The names of the data that have as many entries as X has rows."""
    return tuple(name for name, value in data.items() if np.shape(value)[:1] == X.shape[:1])


def checked_data(name: str, value: Any) -> Any:
    """Lists and frames of numbers become arrays, as X does."""
    if sparse.issparse(value):
        value = sparse.csr_array(value)
    elif isinstance(value, list | tuple) or hasattr(value, "iloc"):
        try:
            value = np.asarray(value)
        except ValueError:  # ragged
            return value
    numbers = value.data if sparse.issparse(value) else value
    if isinstance(numbers, np.ndarray) and numbers.dtype.kind == "f" and np.isnan(numbers).any():
        raise ValueError(f"{name} holds NaN.")
    return value


def is_ready(X: Any, y: Any) -> bool:
    """Whether scikit-learn's checks would pass these as they are, if X is finite. They take a tenth of a small fit."""
    is_in_rows = X.flags.c_contiguous if type(X) is np.ndarray else sparse.issparse(X) and X.format == "csr"
    if not (is_in_rows and X.dtype == np.float64 and type(y) is np.ndarray):
        return False
    return X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1] and y.dtype.kind in "biu"


def weighted_rows(X: Matrix, y: Array | None, sample_weight: Any) -> Rows:
    given = None if sample_weight is None else checked_weights(sample_weight, X.shape[0])
    return Rows(X, y, given, np.ones(X.shape[0]) if given is None else given)


def with_classes(rows: Rows, class_weight: Any) -> Rows:
    """Number the classes, and weight them."""
    rows.classes, rows.y = _numbered(rows.y)
    if len(rows.classes) < 2:
        raise ValueError(f"y has only one class, {rows.classes.tolist()[0]!r}; a classifier needs two.")
    rows.class_weight = np.ones(len(rows.classes))
    if class_weight is not None:
        rows.class_weight = _class_factors(class_weight, rows.classes, np.bincount(rows.y, rows.sample_weight))
        rows.weight = rows.class_weight[rows.y] * rows.weight
    return rows


def of_positive_weight(rows: Rows, precomputed: bool) -> Rows:
    """Drop the rows of weight zero, and any class that has no others."""
    if rows.weight.all():
        return rows
    if not rows.weight.any():
        raise ValueError("Every row has a weight of zero.")
    rows = rows.subset(np.flatnonzero(rows.weight), precomputed)
    if rows.classes is not None:
        present, rows.y = np.unique(rows.y, return_inverse=True)
        if len(present) < 2:
            empty = " and ".join(map(repr, np.delete(rows.classes, present).tolist()))
            raise ValueError(f"All the weight of class {empty} is zero, which leaves no two classes.")
        rows.classes, rows.class_weight = rows.classes[present], rows.class_weight[present]
    return rows


def _numbered(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them. Two numeric classes need no sort."""
    if y.dtype.kind in "biuf":
        low, high = y.min(), y.max()
        is_high = y == high
        if np.count_nonzero(is_high) + np.count_nonzero(y == low) == len(y):
            return np.array([low, high]), is_high.view(np.int8)
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def checked_weights(sample_weight: Any, m: int) -> Array:
    weights = np.asarray(sample_weight, dtype=float)
    if weights.ndim and weights.shape != (m,):
        raise ValueError(f"sample_weight must have one entry per row, shape ({m},), not {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight must be finite and not negative; it holds NaN, inf or a negative number.")
    return np.full(m, weights)


def _class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(totals.sum(), np.count_nonzero(totals) * totals, out=np.zeros(len(totals)), where=totals > 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict by label, not {class_weight!r}.")
    labels = classes.tolist()
    # A fold may lack a class, so a surplus key is an error only where it might be a misspelt label.
    unknown = [key for key in class_weight if key not in labels]
    if unknown and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the labels {labels}.")
    return np.array([number(f"class_weight[{label!r}]", class_weight.get(label, 1.0), least=0) for label in labels])
