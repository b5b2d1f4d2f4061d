"""What the models of a comparison are for, and what that makes of a data set's targets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_outlier_detector, is_regressor
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.experiments.trials.settings import full_name

Kind = Literal["classification", "regression", "detection"]
NORMAL, OUTLIER = 1, -1  # as scikit-learn's detectors predict them
_NOUNS = {"classification": "classifier", "regression": "regressor", "detection": "detector"}


@dataclass(frozen=True)
class Task:
    """The kind of the models, and what their scores need.

    Attributes
    ----------
    kind : "classification", "regression" or "detection"
    label
        A classifier's positive class, or None to average over the classes. A detector's normal class.
    quantile : float
        The level of a regressor's pinball score.
    """

    kind: Kind = "classification"
    label: Any = None
    quantile: float = 0.5

    @property
    def metric(self) -> str:
        """The metric that tables show and tuning improves, unless another is named."""
        if self.kind == "regression":
            return "rmse" if self.quantile == 0.5 else "pinball"
        return "accuracy" if self.kind == "classification" else "auc"

    @property
    def positive(self) -> Any:
        """The class whose precision, recall and F1 are scored."""
        return OUTLIER if self.kind == "detection" else self.label

    def on(self, data: Dataset, label: Any) -> "Task":
        """The task on one data set, with the `label` that the user named or else the usual one."""
        targets = data.y if data.y_test is None else np.concatenate([data.y, data.y_test])
        if self.kind == "regression":
            if targets.dtype.kind not in "biuf":
                raise ValueError(f"a regressor needs numbers as targets, and the first is {targets.tolist()[0]!r}")
            assert_all_finite(targets, input_name="y")
            return self
        check_classification_targets(data.y)
        classes, counts = (part.tolist() for part in np.unique(data.y, return_counts=True))
        if label is not None:
            if not (named := [c for c in classes if c == label or str(label) in _spellings(c)]):
                raise ValueError(f"it has no class {label!r}; its classes are {', '.join(map(repr, classes))}")
            return replace(self, label=named[0])
        if self.kind == "classification":
            return replace(self, label=classes[1] if len(classes) == 2 else None)
        if set(classes) == {NORMAL, OUTLIER}:
            return replace(self, label=NORMAL)
        if counts.count(max(counts)) > 1:
            raise ValueError("no class is the largest, so say which one is normal with normal= (--normal)")
        return replace(self, label=classes[counts.index(max(counts))])

    def coded(self, data: Dataset) -> Dataset:
        """The data set with real targets for a regressor, and with `NORMAL` and `OUTLIER` for a detector."""
        if self.kind == "classification":
            return data

        def code(y: NDArray) -> NDArray:
            return y.astype(float) if self.kind == "regression" else np.where(y == self.label, NORMAL, OUTLIER)

        y_test = None if data.y_test is None else code(data.y_test)
        return replace(data, y=code(data.y), y_test=y_test, continuous=self.kind == "regression")

    def check(self, data: Dataset) -> None:
        """Raise what would leave a coded training and test part without scores."""
        if self.kind == "classification":
            if len(np.unique(data.y)) < 2:
                raise ValueError("its training part has one class only")
            if not np.isin(np.asarray(data.y_test), data.y).any():
                raise ValueError("its test part has none of the labels of its training part")
        elif self.kind == "detection" and len(np.unique(np.asarray(data.y_test))) < 2:
            raise ValueError(
                "a detector is scored on normal rows and outliers, and its test part has one of them only; "
                "give labels that mark the outliers (in a file, name their column with --label)"
            )

    def is_fitted_to(self, y: NDArray) -> NDArray:
        """Which training rows a model sees. A detector sees the normal ones, and the outliers serve its tuning."""
        return y == NORMAL if self.kind == "detection" else np.ones(len(y), bool)

    def seen_part(self, data: Dataset) -> Dataset:
        """The data set without the training rows that a model does not see."""
        is_seen = self.is_fitted_to(data.y)
        return data if is_seen.all() else data.take(np.flatnonzero(is_seen))

    def tuning_folds(self, data: Dataset, count: int, seed: int) -> list[tuple[NDArray, NDArray]]:
        """The rows to fit and the rows to score, in each fold of the training part."""
        is_seen = self.is_fitted_to(data.y)
        if self.kind == "detection" and (outliers := np.sum(~is_seen)) < count:
            raise ValueError(
                f"tuning a detector needs an outlier in each of its {count} folds, and the training part has "
                f"{outliers}; use fewer folds, or no tuning"
            )
        return [(kept[is_seen[kept]], held) for kept, held in shuffled_folds(data, count, seed)]


def shuffled_folds(data: Dataset, count: int, seed: int) -> list[tuple[NDArray, NDArray]]:
    """The kept and the held-out rows of each fold, stratified if there are classes."""
    splitter = KFold if data.continuous else StratifiedKFold
    return list(splitter(count, shuffle=True, random_state=seed).split(data.X, data.y))


def kind_of(models: Mapping[str, Any]) -> Kind:
    """The one kind of all the models."""
    first_of_kind: dict[Kind, str] = {}
    for name, model in models.items():
        first_of_kind.setdefault(_kind(model), name)
    if len(first_of_kind) > 1:
        found = " and ".join(f"{name!r} is a {_NOUNS[kind]}" for kind, name in sorted(first_of_kind.items()))
        raise TypeError(f"{found}; their targets and scores differ, so give one kind at a time")
    return next(iter(first_of_kind))


def task_of(models: Mapping[str, Any], positive: Any, normal: Any, quantile: float | None) -> Task:
    """The models' task. An option that belongs to another kind is refused."""
    kind = kind_of(models)
    for option, value, its_kind in [
        ("positive", positive, "classification"),
        ("normal", normal, "detection"),
        ("quantile", quantile, "regression"),
    ]:
        if value is not None and its_kind != kind:
            raise ValueError(f"{option} is for {_NOUNS[its_kind]}s, and these models are {_NOUNS[kind]}s")
    if kind != "regression":
        return Task(kind)
    if quantile is None:
        quantile = _common_quantile(models)
    if not _is_share(quantile):
        raise ValueError(f"quantile must lie strictly between 0 and 1; got {quantile!r}")
    return Task(kind, quantile=float(quantile))


def _common_quantile(models: Mapping[str, Any]) -> float:
    """The level that the quantile regressors among the models agree on, or else the median's."""
    levels = [model.get_params().get(full_name(model, name)) for model in models.values() for name in ("quantile", "q")]
    shares = set(filter(_is_share, levels))
    return shares.pop() if len(shares) == 1 else 0.5


def _kind(model: Any) -> Kind:
    if not hasattr(model, "__sklearn_tags__"):  # it does not derive from scikit-learn's classes
        return "classification"
    return "regression" if is_regressor(model) else "detection" if is_outlier_detector(model) else "classification"


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1


def _spellings(label: Any) -> set[str]:
    """A command line gives the class 1.0 as the text 1."""
    return {str(label), f"{label:g}"} if isinstance(label, float) else {str(label)}
