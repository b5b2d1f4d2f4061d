"""The test scores of a fitted model, and each test row's influence on them.

To first order, a score's sampling error is the sum of its rows' influences, so the sum of their squares estimates
its variance. For the AUC this is the method of DeLong, DeLong and Clarke-Pearson.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.experiments.trials.predictions import predictions
from pinsvm_cvx.experiments.trials.settings import last_step
from pinsvm_cvx.experiments.trials.tasks import NORMAL, OUTLIER, Task


class Score(NamedTuple):
    value: float
    influence: NDArray


def scores_of(model: Any, X: Any, truth: Any, task: Task) -> dict[str, Score]:
    """The task's scores on these rows. There is an AUC only if the model ranks them."""
    scores = scores_of_predictions(predictions(model, X, task), truth, task)
    auc = None if task.kind == "regression" else _auc(model, X, np.asarray(truth), task)
    return scores if auc is None else scores | {"auc": auc}


def scores_of_predictions(predicted: Any, truth: Any, task: Task) -> dict[str, Score]:
    """All the scores but the AUC."""
    truth = np.asarray(truth)
    if np.size(predicted) != len(truth):
        advice = "; if its columns are quantiles, list their levels in a parameter named quantiles"
        raise ValueError(
            f"the scores need one prediction for each row, and the model gives {np.shape(predicted)}"
            + (advice if task.kind == "regression" else "")
        )
    if task.kind == "regression":
        return _errors(np.ravel(predicted), truth, task.quantile)
    return _hit_rates(np.ravel(predicted), truth, task.positive)


def baseline_scores(data: Dataset, task: Task) -> dict[str, float]:
    """The test scores of the constant that is best on the training part: its largest class, mean or quantile."""

    def of(constant: Any) -> dict[str, Score]:
        return scores_of_predictions(np.full(data.X_test.shape[0], constant), data.y_test, task)

    if task.kind == "regression":
        median, quantile = np.quantile(data.y, [0.5, task.quantile])
        best = {"rmse": data.y.mean(), "r2": data.y.mean(), "mae": median, "pinball": quantile}
        return {metric: of(constant)[metric].value for metric, constant in best.items()}
    classes, counts = np.unique(data.y, return_counts=True)
    return {metric: score.value for metric, score in of(classes[np.argmax(counts)]).items()}


def _errors(predicted: NDArray, truth: NDArray, q: float) -> dict[str, Score]:
    if not np.isfinite(predicted).all():
        raise ValueError("the model's predictions are not all finite")
    r = truth - predicted
    squared, variance = _mean(r**2), _mean((truth - truth.mean()) ** 2)
    rmse = float(np.sqrt(squared.value))
    scores = {
        "rmse": Score(rmse, squared.influence / (2 * rmse or 1)),
        "mae": _mean(np.abs(r)),
        "pinball": _mean(np.maximum(q * r, (q - 1) * r)),
    }
    if variance.value == 0:  # R² is undefined; these are scikit-learn's stand-ins
        return scores | {"r2": Score(float(rmse == 0), np.zeros(len(r)))}
    unexplained = squared.value / variance.value
    influence = (unexplained * variance.influence - squared.influence) / variance.value
    return scores | {"r2": Score(1 - unexplained, influence)}


def _hit_rates(predicted: NDArray, truth: NDArray, positive: Any) -> dict[str, Score]:
    is_right = predicted == truth
    recalls = [_mean(is_right, truth == label) for label in np.unique(truth)]
    g = float(np.prod([recall.value ** (1 / len(recalls)) for recall in recalls]))
    g_influence = np.mean([g / (recall.value or 1) * recall.influence for recall in recalls], axis=0)
    labels = np.union1d(truth, predicted) if positive is None else [positive]
    sides = [(truth == label, predicted == label) for label in labels]
    return {
        "accuracy": _mean(is_right),
        "balanced_accuracy": _average(recalls),
        # F1 = 2 TP / (2 TP + FP + FN) is the share of right rows, when a true positive counts twice.
        "f1": _average([_mean(is_right, is_true.astype(int) + is_predicted) for is_true, is_predicted in sides]),
        "g_mean": Score(g, g_influence),
        "precision": _average([_mean(is_right, is_predicted) for _, is_predicted in sides]),
        "recall": _average([_mean(is_right, is_true) for is_true, _ in sides]),
    }


def _mean(values: NDArray, counts: NDArray | None = None) -> Score:
    """The mean of the values, each counted so many times; 0 if none counts."""
    counts = np.ones(len(values)) if counts is None else counts
    total = max(counts.sum(), 1)
    mean = np.sum(counts * values) / total
    n = max(int(np.count_nonzero(counts)), 2)  # √(n / (n − 1)) makes the sum of the squared influences unbiased
    return Score(float(mean), counts * (values - mean) / total * np.sqrt(n / (n - 1)))


def _average(scores: list[Score]) -> Score:
    if len(scores) == 1:
        return scores[0]
    return Score(float(np.mean([s.value for s in scores])), np.mean([s.influence for s in scores], axis=0))


def _auc(model: Any, X: Any, truth: NDArray, task: Task) -> Score | None:
    """The area under the ROC curve; with more classes, its mean over each class against the rest."""
    method = getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)
    classes = [OUTLIER, NORMAL] if task.kind == "detection" else list(getattr(model, "classes_", ()))
    if method is None or not classes or len(np.unique(truth)) < 2:
        return None
    values = np.asarray(method(X)).reshape(len(truth), -1)
    if len(classes) == 2:
        values, classes = values[:, -1:], classes[1:]
    elif getattr(last_step(model), "decision_function_shape", None) == "ovo":
        return None  # the columns are pairs, not classes
    if np.isnan(values).any():
        raise ValueError("the model's decision values hold NaN")
    areas = [_area(f, truth == c) for c, f in zip(classes, values.T, strict=True) if c in truth]
    return _average(areas) if areas else None


def _area(f: NDArray, is_positive: NDArray) -> Score:
    share_below = rankdata(f)  # becomes the share of the other class that lies below each row
    for own in (is_positive, ~is_positive):
        share_below[own] = (share_below[own] - rankdata(f[own])) / np.sum(~own)
    positives, negatives = _mean(share_below, is_positive), _mean(1 - share_below, ~is_positive)
    return Score(positives.value, positives.influence + negatives.influence)
