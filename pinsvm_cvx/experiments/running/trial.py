"""The work of a job: one shared search, or one trial. Each gives a record in the types of JSON."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.experiments.statistics.overlap import Sharing, identities_of_test_rows
from pinsvm_cvx.experiments.store.folder import INFLUENCE, ROW, Record, packed
from pinsvm_cvx.experiments.trials import fit_data
from pinsvm_cvx.experiments.trials.metrics import BASELINES
from pinsvm_cvx.experiments.trials.scores import baseline_scores, scores_of
from pinsvm_cvx.experiments.trials.settings import RELATIVE_C, RELATIVE_GAMMA, Setting, full_name, last_step, parameters
from pinsvm_cvx.experiments.trials.splits import Draw, Source
from pinsvm_cvx.experiments.trials.tasks import Task
from pinsvm_cvx.experiments.tuning.lssvm import LSSVM
from pinsvm_cvx.experiments.tuning.nested import Plan
from pinsvm_cvx.experiments.tuning.search import Search, as_json
from pinsvm_cvx.formulations import HingeSVM
from pinsvm_cvx.kernels.scale import scale_gamma

Measure = Callable[[Any, Dataset], Mapping[str, float]]


def tune_shared(source: Source, draw: Draw, tuning: LSSVM, kernel: str) -> Record:
    """The LS-SVM search that all models of one split share."""
    data = draw.prepare(draw.sample(source))
    start = perf_counter()
    search = tuning.search(data, kernel, draw.seed_for("folds"))
    seconds = perf_counter() - start
    return {"kernel": kernel, "chosen": search.chosen, "scores": search.scores, "tune_seconds": seconds}


def run_trial(
    source: Source,
    draw: Draw,
    sharing: Sharing,
    model: Any,
    plan: Plan | None,
    measure: Measure | None,
    shared: Setting,
) -> Record:
    """Tune, fit and score one model on one split. `shared` is the setting that LS-SVM chose, if any."""
    sample = draw.sample(source)
    prepared = draw.prepare(sample)
    data = draw.task.seen_part(prepared)
    model = _seeded(model, draw.seed_for("model"))
    model.set_params(**clone(parameters(model, shared, scale_gamma(data.X)), safe=False))
    _load_solver(last_step(model))
    start = perf_counter()
    if plan:
        model, search, fit_seconds = plan.fit(model, prepared, draw)
        tune_seconds = perf_counter() - start - fit_seconds
    else:
        fit_data.fit(model, data)
        fit_seconds = perf_counter() - start
        search, tune_seconds = Search({}), 0.0
    estimator = last_step(getattr(last_step(model), "best_estimator_", model))  # the model may be a search itself
    scores = scores_of(model, data.X_test, data.y_test, draw.task)
    baseline, _ = BASELINES[draw.task.kind]
    record: Record = {
        **{metric: score.value for metric, score in scores.items()},
        **{f"{baseline}_{metric}": value for metric, value in baseline_scores(data, draw.task).items()},
        "n_train": len(data.y),
        "n_test": data.X_test.shape[0],
        "nonzero": len(estimator.support_) if hasattr(estimator, "support_") else None,
        "fit_seconds": fit_seconds,
        "tune_seconds": tune_seconds,
        "certified": _is_certified(model, estimator, search),
        "chosen": as_json(_chosen(model, shared, search)),
        "scores": search.scores,
        "measures": {str(name): float(value) for name, value in measure(model, data).items()} if measure else {},
    }
    if sharing.design != "drawn":
        record["outcomes"] = {
            "rows": packed(identities_of_test_rows(source, sample, draw, sharing), ROW),
            "influence": {metric: packed(score.influence, INFLUENCE) for metric, score in scores.items()},
        }
    if sharing.design not in ("drawn", "random"):
        with suppress(Exception):  # half the rows may be too few for the model, and the table of tests then says so
            record["outcomes"]["halves"] = _between_halves(model, data, draw.task, draw.seed_for("halves"))
    return record


def _chosen(model: Any, shared: Setting, search: Search) -> Setting:
    """What both kinds of tuning chose, with the value that each relative parameter came to."""
    chosen = shared | search.chosen
    if "gamma" in search.chosen:  # it has replaced LS-SVM's
        chosen.pop(RELATIVE_GAMMA, None)
    for relative, absolute in ((RELATIVE_C, "C"), (RELATIVE_GAMMA, "gamma")):
        if relative in chosen:
            chosen[absolute] = model.get_params()[full_name(model, relative)]
    return chosen


def _is_certified(model: Any, estimator: Any, search: Search) -> bool | None:
    """Whether every fit passed its certificate, or None if no fit has one."""
    verdicts = [
        search.certified,
        getattr(last_step(model), "certified_", None),  # a model that makes several fits of its own
        getattr(getattr(estimator, "certificate_", None), "ok", None),
    ]
    given = [verdict for verdict in verdicts if verdict is not None]
    return all(given) if given else None


def _between_halves(model: Any, data: Dataset, task: Task, seed: int) -> Record:
    """Half the gap between the scores of fits to two stratified halves of the training part, with its influences.

    Trials that train on the same rows, or nearly, cannot show how much a score owes to those rows, and this can.
    """
    shuffled = np.random.default_rng(seed).permutation(len(data.y))
    by_class = shuffled if data.continuous else shuffled[np.argsort(data.y[shuffled], kind="stable")]
    fits = (fit_data.fit(clone(model), data.take(half)) for half in (by_class[::2], by_class[1::2]))
    a, b = (scores_of(fitted, data.X_test, data.y_test, task) for fitted in fits)
    return {
        "half_gap": {metric: (a[metric].value - b[metric].value) / 2 for metric in a},
        "influence": {metric: packed((a[metric].influence - b[metric].influence) / 2, INFLUENCE) for metric in a},
    }


def _load_solver(model: Any) -> None:
    """Keep the loading of a solver out of the time of a worker's first trial."""
    if isinstance(model, Model):
        _fit_once(model.solver, "linear" if model.kernel == "linear" else "rbf")


@cache
def _fit_once(solver: str, kernel: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        HingeSVM(solver=solver, kernel=kernel).fit(np.eye(4), [0, 0, 1, 1])


def _seeded(model: Any, seed: int) -> Any:
    model = clone(model)
    unset = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unset, seed))
