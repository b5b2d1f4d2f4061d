"""Classifiers, regressors and detectors: what each makes of its labels and of its rule's values."""

from __future__ import annotations

from collections.abc import Callable
from math import comb
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.estimators import training
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.fits import Fits
from pinsvm_cvx.estimators.setting import Setting
from pinsvm_cvx.estimators.voting import one_against_rest, votes
from pinsvm_cvx.estimators.workspace import Workspace
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array

# With k classes a row has k(k − 1)/2 values, so rows are predicted in blocks.
_MOST_ROWS = 1024  # in a block, whose kernel values against a batch of support vectors then take 2 MB
_MOST_VALUES = 160_000  # in a block, which is 1.3 MB. Smaller blocks would spend most of their time in Python.
_MOST_VALUES_OF_RULES = 500_000  # where each pair has its own declared rule, which costs far more to call
_FEWEST_ROWS = 12  # each block reads all of dual_coef_; with 200 classes, 8 rows took 40% longer than 12


class Classifier(ClassifierMixin, Model):
    """Two classes at a time, with y = ±1; or, if `is_multiclass`, all at once."""

    is_multiclass: ClassVar[bool] = False
    decision_function_shape: str
    break_ties: bool

    @property
    def _is_pairwise(self) -> bool:
        return not self.is_multiclass

    def setting(self) -> Setting:
        if self._is_pairwise and self.decision_function_shape not in ("ovr", "ovo"):
            raise ValueError(f"decision_function_shape must be 'ovr' or 'ovo', not {self.decision_function_shape!r}.")
        if self._is_pairwise and not isinstance(self.break_ties, bool | np.bool_):
            raise ValueError(f"break_ties must be True or False, not {self.break_ties!r}.")
        return super().setting()

    def checked(self, X: Any, y: Any, is_finite_later: bool = False) -> tuple[Matrix, Array]:
        X, y = super().checked(X, y, is_finite_later)
        are_whole = y.dtype.kind in "biu" or (y.dtype.kind == "f" and (y == np.rint(y)).all())
        if not are_whole:  # scikit-learn's check is slow, and whole numbers always pass it
            check_classification_targets(y)
        return X, y

    def _rows(self, X: Matrix, y: Array | None, sample_weight: Any) -> training.Rows:
        rows = training.with_classes(super()._rows(X, y, sample_weight), getattr(self, "class_weight", None))
        if self.is_multiclass:
            rows.y = rows.y.astype(int)
        return rows

    def store(self, workspace: Workspace, fits: Fits, shape: tuple[int, int]) -> None:
        super().store(workspace, fits, shape)
        self.classes_: Any = workspace.rows.classes
        self.class_weight_ = workspace.rows.class_weight
        if fits.count > 1:
            self.certificate_ = cast(Certificate, fits.certificate(self.classes_.tolist()))

    def decision_function(self, X: Any) -> Array:
        """The rule's value, positive for `classes_[1]`. With more classes, a column per class or pair, as in SVC.

        Parameters
        ----------
        X : array or sparse matrix
            The rows to evaluate. With a precomputed kernel, their kernel values against the training rows.
        """
        X = self._to_predict(X)
        if (k := len(self.classes_)) > 2 and self._is_pairwise:
            return self._from_pairs(X, np.asarray if self.decision_function_shape == "ovo" else one_against_rest)
        values = self.rule_values(X)
        if self.is_multiclass:
            return values[:, 1] - values[:, 0] if k == 2 else values
        return values[:, 0]

    def _from_pairs(self, X: Matrix, summary: Callable[[Array], Array]) -> Array:
        """A summary of each row's values for all pairs of classes, which are held for a few rows at a time."""
        most_values = _MOST_VALUES_OF_RULES if self._rules else _MOST_VALUES
        step = max(_FEWEST_ROWS, min(_MOST_ROWS, most_values // comb(len(self.classes_), 2)))
        return np.concatenate([summary(self.rule_values(X[k : k + step])) for k in range(0, X.shape[0], step)])

    def predict(self, X: Any) -> Array:
        """The class of each row. Ties go as in SVC: f = 0 to `classes_[1]`, and equal votes to the first class.

        Parameters
        ----------
        X : array or sparse matrix
            The rows to evaluate. With a precomputed kernel, their kernel values against the training rows.
        """
        return self.labels(self._to_predict(X))

    def labels(self, X: Matrix) -> Array:
        """`predict`, for rows that are already checked."""
        if self.is_multiclass:
            return self.classes_[self.rule_values(X).argmax(axis=1)]
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        if len(self.classes_) == 2:
            return self.classes_[(self.rule_values(X)[:, 0] >= 0).astype(int)]
        merits = one_against_rest if self.break_ties else lambda values: votes(values > 0)
        return self.classes_[self._from_pairs(X, lambda values: merits(values).argmax(axis=1))]


class Regressor(RegressorMixin, Model):
    """Real targets."""

    def checked(self, X: Any, y: Any, is_finite_later: bool = False) -> tuple[Matrix, Array]:
        X, y = super().checked(X, y, is_finite_later)
        return X, check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def predict(self, X: Any) -> Array:
        """The rule's value, or its columns if it has several.

        Parameters
        ----------
        X : array or sparse matrix
            The rows to evaluate. With a precomputed kernel, their kernel values against the training rows.
        """
        values = self.rule_values(self._to_predict(X))
        return values[:, 0] if values.shape[1] == 1 else values


class Detector(OutlierMixin, Model):
    """No labels. The rule is negative for an outlier."""

    _takes_y = False

    def store(self, workspace: Workspace, fits: Fits, shape: tuple[int, int]) -> None:
        super().store(workspace, fits, shape)
        self.offset_ = -fits.first.boundary_error

    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`, which is negative for an outlier.

        Parameters
        ----------
        X : array or sparse matrix
            The rows to evaluate. With a precomputed kernel, their kernel values against the training rows.
        """
        return self.score_samples(X) - self.offset_

    def score_samples(self, X: Any) -> Array:
        """The rule's value. `offset_` is just below 0, so that the rows on the boundary are not outliers.

        Parameters
        ----------
        X : array or sparse matrix
            The rows to evaluate. With a precomputed kernel, their kernel values against the training rows.
        """
        return self.rule_values(self._to_predict(X))[:, 0]

    def predict(self, X: Any) -> Array:
        """−1 for an outlier, and 1 otherwise.

        Parameters
        ----------
        X : array or sparse matrix
            The rows to evaluate. With a precomputed kernel, their kernel values against the training rows.
        """
        return np.where(self.decision_function(X) >= 0, 1, -1)
