"""Grid search that shares kernels between folds and warm-starts along C, τ, ε and R."""

from __future__ import annotations

import inspect
import threading
import time
import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import _safe_indexing

from pinsvm_cvx.estimators import MarginEstimator
from pinsvm_cvx.estimators.training import checked_weights
from pinsvm_cvx.estimators.tuning.paths import Outcome, Score, Search, configured
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.reporting.errors import NotCertifiedWarning


class MarginClassifierCV(GridSearchCV):
    """Choose what GridSearchCV would for one of this package's classifiers, with less work.

    Settings with one kernel share it, and each fit starts from its neighbour in C, τ, ε, R and the loss's own
    parameters. On the cvxpy route they share the compiled problem. To scale inside a pipeline, make this its
    last step.

    Parameters
    ----------
    estimator, param_grid, cv, scoring, refit, error_score, return_train_score, verbose
        As in GridSearchCV, with one score. The grid may give R as `Relative` values.
    n_jobs
        1 runs one fold at a time. Otherwise the folds share the threads that a fit may use.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_, n_splits_, scorer_, refit_time_
        As in GridSearchCV. ``cv_results_["certified"]`` says for each setting whether all its folds were.
    certified_
        Whether every fit ran and was certified, the final one included.
    """

    def __init__(
        self,
        estimator: MarginEstimator,
        param_grid: Any,
        cv: Any = 5,
        *,
        scoring: Any = None,
        refit: Any = True,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(estimator, param_grid, scoring=scoring, refit=refit, cv=cv, error_score=error_score)
        self.return_train_score, self.n_jobs, self.verbose = return_train_score, n_jobs, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        if not isinstance(self.estimator, MarginEstimator):
            raise ValueError(
                f"estimator must be one of this package's classifiers, not {type(self.estimator).__name__}. Make "
                "MarginClassifierCV the last step of a pipeline, or use GridSearchCV."
            )
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one score; for several, use GridSearchCV.")
        template = clone(self.estimator)
        X_checked, y_checked = template._checked(X, y)
        if not (settings := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid holds no setting.")
        splits = list(check_cv(self.cv, y_checked, classifier=True).split(X_checked, y_checked, groups))
        scorer = check_scoring(template, self.scoring)
        weights = None if sample_weight is None else checked_weights(sample_weight, len(y_checked))
        score = _accuracy(y_checked, weights) if self.scoring is None else _scoring(scorer, X, y_checked, weights)
        search = Search(
            template, settings, X_checked, y_checked, weights, score, self.return_train_score, self.verbose > 0
        )
        outcomes = search.run(splits, threaded=self.n_jobs != 1)
        self._report(outcomes)
        self.cv_results_ = _results(settings, outcomes, self.error_score, self.return_train_score)
        self.scorer_, self.n_splits_, self.multimetric_ = scorer, len(splits), False
        self.certified_ = bool(self.cv_results_["certified"].all())
        if callable(self.refit):
            self.best_index_ = self.refit(self.cv_results_)
        else:
            self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
            self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.best_params_ = settings[self.best_index_]
        if self.refit:
            start = time.perf_counter()
            self.best_estimator_ = configured(template, self.best_params_).fit(X, y, sample_weight)
            self.refit_time_ = time.perf_counter() - start
            self.certified_ &= self.best_estimator_.certificate_.ok
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def _report(self, outcomes: list[list[Outcome]]) -> None:
        fits = [outcome for row in outcomes for outcome in row]
        errors = [outcome.error for outcome in fits if outcome.error]
        if errors and (self.error_score == "raise" or len(errors) == len(fits)):
            raise errors[0]
        if errors:
            warnings.warn(f"{len(errors)} of {len(fits)} fits failed, the first with: {errors[0]}", FitFailedWarning, 3)
        if any(not (outcome.error or np.isfinite(outcome.test_score)) for outcome in fits):
            warnings.warn("Some test scores are not finite; their settings rank last.", UserWarning, 3)
        if short := [outcome.shortfall for outcome in fits if outcome.shortfall]:
            warnings.warn(f"{len(short)} of {len(fits)} fits are not certified. {short[0]}", NotCertifiedWarning, 3)


def _accuracy(y: Array, weights: Array | None) -> Score:
    """The default score, without scikit-learn's checks, which cost more than a warm fit."""

    def score(model: MarginEstimator, Z: Matrix, rows: Array) -> float:
        right = model._labels(model._values(Z)) == y[rows]
        return float(np.average(right, weights=None if weights is None else weights[rows]))

    return score


def _scoring(scorer: Any, X: Any, y: Array, weights: Array | None) -> Score:
    """A user's scorer gets rows of the user's own X, and one call at a time."""
    parameters, lock = inspect.signature(scorer).parameters, threading.Lock()
    if weights is not None and not {"sample_weight", "kwargs"} & parameters.keys():
        warnings.warn("The scorer takes no sample_weight, so the scores are not weighted.", UserWarning, 3)
        weights = None

    def score(model: MarginEstimator, Z: Matrix, rows: Array) -> float:
        given = _safe_indexing(X, rows) if hasattr(X, "columns") and model.kernel != "precomputed" else Z
        with lock:
            return scorer(model, given, y[rows], **({} if weights is None else {"sample_weight": weights[rows]}))

    return score


def _results(settings: list[dict], outcomes: list[list[Outcome]], error_score: Any, training: bool) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = np.array([[getattr(outcome, name) for outcome in row] for row in outcomes])
        results |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
    for name in sorted({name for setting in settings for name in setting}):
        values = [setting.get(name) for setting in settings]
        column = np.array(values) if all(isinstance(v, Real) for v in values) else np.fromiter(values, object)
        results[f"param_{name}"] = np.ma.masked_array(column, [name not in setting for setting in settings])
    results["params"] = settings
    for name in ("test_score", "train_score")[: 1 + training]:
        scores = np.array(
            [[error_score if fit.error else getattr(fit, name) for fit in row] for row in outcomes], float
        )
        results |= {f"split{k}_{name}": column for k, column in enumerate(scores.T)}
        results |= {f"mean_{name}": scores.mean(axis=1), f"std_{name}": scores.std(axis=1)}
    results["rank_test_score"] = rankdata(-np.nan_to_num(results["mean_test_score"], nan=-np.inf), "min").astype(
        np.int32
    )
    results["certified"] = np.array([not any(fit.error or fit.shortfall for fit in row) for row in outcomes])
    return results
