"""The test scores of a fitted model, and each test row's influence on them.

To first order, a score's sampling error is the sum of its rows' influences, so the sum of their squares estimates
its variance. For the AUC this is the method of DeLong, DeLong and Clarke-Pearson.
"""

import base64
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.experiments.settings import last_step

INFLUENCE, ROW = "<f4", "<u8"  # the types in which influences and the identities of rows are stored


class Score(NamedTuple):
    value: float
    influence: NDArray


def scores_on_test_part(model: Any, data: Dataset) -> dict[str, Score]:
    """Accuracy, balanced accuracy and, if the model ranks the rows, AUC."""
    truth = np.asarray(data.y_test)
    scores = _hit_rates(np.ravel(model.predict(data.X_test)) == truth, truth)
    auc = _auc(model, data.X_test, truth)
    return scores if auc is None else scores | {"auc": auc}


def majority_scores(data: Dataset) -> dict[str, Score]:
    """The scores of always predicting the training part's largest class."""
    truth = np.asarray(data.y_test)
    classes, counts = np.unique(data.y, return_counts=True)
    return _hit_rates(truth == classes[np.argmax(counts)], truth)


def packed(values: NDArray, dtype: str) -> str:
    """An array as text for JSON."""
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()


def unpacked(text: str, dtype: str) -> NDArray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def _hit_rates(is_right: NDArray, truth: NDArray) -> dict[str, Score]:
    recalls = [_mean(is_right, truth == label) for label in np.unique(truth)]
    return {"accuracy": _mean(is_right, np.ones(len(truth), bool)), "balanced_accuracy": _average(recalls)}


def _mean(values: NDArray, among: NDArray) -> Score:
    """The mean of the values of some rows."""
    n, mean = among.sum(), values[among].mean()
    return Score(float(mean), among * (values - mean) / np.sqrt(n * max(n - 1, 1)))


def _average(scores: list[Score]) -> Score:
    return Score(float(np.mean([s.value for s in scores])), np.mean([s.influence for s in scores], axis=0))


def _auc(model: Any, X: Any, truth: NDArray) -> Score | None:
    """The area under the ROC curve; with more classes, its mean over each class against the rest."""
    method = getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)
    if method is None or not hasattr(model, "classes_") or len(np.unique(truth)) < 2:
        return None
    values, classes = np.asarray(method(X)).reshape(len(truth), -1), list(model.classes_)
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
