"""How a search scores a model on rows that are already checked."""

from __future__ import annotations

import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import r2_score
from sklearn.utils import _safe_indexing

from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.training import data_of
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.kernels.objects import as_given
from pinsvm_cvx.losses.function import Array

Score = Callable[[Model, Matrix, Array], float]  # of a model on checked rows, which have these indices


def as_long(data: dict[str, Any], m: int) -> dict[str, Any]:
    return {name: value for name, value in data.items() if np.shape(value)[:1] == (m,)}


@dataclass(frozen=True)
class DefaultScore(ABC):
    """A model's own `score`, without the checks of its input, which cost more than a warm fit."""

    y: Any
    weights: Array | None

    @abstractmethod
    def __call__(self, model: Any, Z: Matrix, rows: Array) -> float:
        """That of a fitted model."""

    @abstractmethod
    def of_values(self, f: Array, rows: Array, classes: Any) -> Array:
        """Those of several models of one function, each of which has its values at the rows in a line of f."""

    def _weights(self, rows: Array) -> Array | None:
        return None if self.weights is None else self.weights[rows]


class Accuracy(DefaultScore):
    def __call__(self, model: Any, Z: Matrix, rows: Array) -> float:
        return float(self._of_labels(model.labels(Z), rows))

    def of_values(self, f: Array, rows: Array, classes: Any) -> Array:
        return self._of_labels(classes[(f >= 0).astype(int)], rows)

    def _of_labels(self, labels: Array, rows: Array) -> Array:
        return np.average(labels == self.y[rows], axis=-1, weights=self._weights(rows))


class RSquared(DefaultScore):
    def __call__(self, model: Any, Z: Matrix, rows: Array) -> float:
        return r2_score(self.y[rows], model.rule_values(Z), sample_weight=self._weights(rows))

    def of_values(self, f: Array, rows: Array, classes: Any) -> Array:
        y = np.tile(self.y[rows], (len(f), 1))
        scores = r2_score(y.T, f.T, sample_weight=self._weights(rows), multioutput="raw_values")
        return np.broadcast_to(scores, len(f))  # on a single row it is one NaN


class Scoring:
    """A user's scorer gets rows of the user's own X, and one call at a time."""

    def __init__(self, scorer: Any, X: Any, y: Any, data: dict[str, Any], m: int) -> None:
        self.scorer, self.X, self.y, self.data, self.per_row = scorer, X, y, data, tuple(as_long(data, m))
        self.may_drop_weights = bool(data) and not get_config()["enable_metadata_routing"]
        self.lock = threading.Lock()

    def __call__(self, model: Model, Z: Matrix, rows: Array) -> float:
        is_frame = hasattr(self.X, "columns") and model.kernel != "precomputed"
        given = [_safe_indexing(self.X, rows) if is_frame else as_given(Z), *([] if self.y is None else [self.y[rows]])]
        with self.lock:
            try:
                return self.scorer(model, *given, **data_of(self.data, self.per_row, rows))
            except TypeError:
                if not self.may_drop_weights:
                    raise
                score = self.scorer(model, *given)
                warnings.warn("The scorer takes no sample_weight, so the scores are not weighted.", UserWarning, 2)
                self.data, self.may_drop_weights = {}, False
                return score
