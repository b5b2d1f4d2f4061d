"""The work that a worker does. Each job returns a record in the types of JSON, and none raises."""

import warnings
from collections.abc import Callable, Mapping
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from threadpoolctl import ThreadpoolController

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.estimators import HingeSVM, MarginEstimator
from pinsvm_cvx.experiments.lssvm import LSSVM
from pinsvm_cvx.experiments.nested import Plan
from pinsvm_cvx.experiments.settings import (
    RELATIVE_C,
    RELATIVE_GAMMA,
    Search,
    Setting,
    full_name,
    last_step,
    parameters,
    plain,
)
from pinsvm_cvx.experiments.splits import Draw, Source
from pinsvm_cvx.kernels.scale import scale_gamma

Record = dict[str, Any]
Measure = Callable[[Any, Dataset], Mapping[str, float]]
_thread_pools = cache(ThreadpoolController)  # finding the pools takes longer than a small fit


def attempt(job: Callable[..., Record], *arguments: Any) -> Record:
    """Run a job, and put what it raises or warns of into its record."""
    # One thread, because the round-off of threaded sums would make results depend on the workers.
    with warnings.catch_warnings(record=True) as caught, _thread_pools().limit(limits=1):
        warnings.simplefilter("always")
        try:
            record = job(*arguments)
        except Exception as error:
            return failure(error)
    messages = dict.fromkeys(f"{warning.category.__name__}: {warning.message}" for warning in caught)
    if any("not certified" in message for message in messages):  # as from a fit inside an ensemble or a search
        record["certified"] = False
    return record | {"warning": " | ".join(list(messages)[:3]) or None}


def failure(error: BaseException) -> Record:
    return {"error": " ".join(f"{type(error).__name__}: {error}".split())}


def tune_shared(source: Source, draw: Draw, tuning: LSSVM, kernel: str) -> Record:
    """The LS-SVM search that all models of one split share."""
    data = draw.prepare(source)
    start = perf_counter()
    search = tuning.search(data, kernel, draw.seed_for("folds"))
    seconds = perf_counter() - start
    return {"kernel": kernel, "chosen": search.chosen, "scores": search.scores, "tune_seconds": seconds}


def run_trial(
    source: Source, draw: Draw, model: Any, shared: Setting, plan: Plan | None, measure: Measure | None
) -> Record:
    """Tune, fit and score one model on one split."""
    data = draw.prepare(source)
    unit = scale_gamma(data.X)
    model = _seeded(model, draw.seed_for("model"))
    model.set_params(**clone(parameters(model, shared, unit), safe=False))
    _load_solver(last_step(model))
    start = perf_counter()
    if plan:
        model, search, fit_seconds = plan.fit(model, data, draw)
        tune_seconds = perf_counter() - start - fit_seconds
    else:
        model.fit(data.X, data.y)
        search, fit_seconds, tune_seconds = Search({}), perf_counter() - start, 0.0
    chosen = shared | search.chosen
    if "gamma" in search.chosen:
        chosen.pop(RELATIVE_GAMMA, None)
    for name in [name for name in (RELATIVE_C, RELATIVE_GAMMA) if name in chosen]:
        chosen[name.removeprefix("relative_")] = model.get_params()[full_name(model, name)]
    classifier = last_step(getattr(last_step(model), "best_estimator_", model))
    certificate = getattr(classifier, "certificate_", None)
    checks = [search.certified, getattr(last_step(model), "certified_", None), getattr(certificate, "ok", None)]
    checks = [bool(check) for check in checks if check is not None]
    return _test_scores(model, data) | {
        "nonzero": len(classifier.support_) if hasattr(classifier, "support_") else None,
        "fit_seconds": fit_seconds,
        "tune_seconds": tune_seconds,
        "certified": all(checks) if checks else None,
        "chosen": plain(chosen),
        "scores": search.scores,
        "measures": {str(name): float(value) for name, value in measure(model, data).items()} if measure else {},
    }


def _load_solver(model: Any) -> None:
    """Keep the loading of a solver out of the time of a worker's first trial."""
    if isinstance(model, MarginEstimator):
        _fit_once(model.solver, "linear" if model.kernel == "linear" else "rbf")


@cache
def _fit_once(solver: str, kernel: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        HingeSVM(solver=solver, kernel=kernel).fit(np.eye(4), [0, 0, 1, 1])


def _seeded(model: Any, seed: int) -> Any:
    model = clone(model)
    unset = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unset, seed))


def _test_scores(model: Any, data: Dataset) -> Record:
    truth = np.asarray(data.y_test)
    right = np.ravel(model.predict(data.X_test)) == truth
    classes, counts = np.unique(data.y, return_counts=True)
    majority = truth == classes[np.argmax(counts)]
    _, codes = np.unique(truth, return_inverse=True)

    def mean_recall(hits: NDArray) -> float:
        return float(np.mean(np.bincount(codes, hits) / np.bincount(codes)))

    return {
        "accuracy": float(right.mean()),
        "balanced_accuracy": mean_recall(right),
        "auc": _auc(model, data.X_test, truth),
        "majority_accuracy": float(majority.mean()),
        "majority_balanced_accuracy": mean_recall(majority),
        "n_train": len(data.y),
        "n_test": len(truth),
    }


def _auc(model: Any, X: Any, truth: NDArray) -> float | None:
    """The area under the ROC curve; with more classes, its mean over each class against the rest."""
    method = getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)
    if method is None or not hasattr(model, "classes_") or len(np.unique(truth)) < 2:
        return None
    scores, classes = np.asarray(method(X)).reshape(len(truth), -1), list(model.classes_)
    if len(classes) == 2:
        scores, classes = scores[:, -1:], classes[1:]
    elif getattr(last_step(model), "decision_function_shape", None) == "ovo":
        return None  # the columns are pairs, not classes
    areas = [roc_auc_score(truth == c, f) for c, f in zip(classes, scores.T, strict=True) if c in truth]
    return float(np.mean(areas)) if areas else None
