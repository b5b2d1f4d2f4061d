"""Grid search that shares kernels between folds, and starts each fit from its neighbour."""

from __future__ import annotations

import time
import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils.metadata_routing import process_routing

from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.by_row import data_by_row
from pinsvm_cvx.estimators.kinds import Classifier, Regressor
from pinsvm_cvx.estimators.training import checked_data, checked_weights
from pinsvm_cvx.estimators.tuning.paths import Outcome, configured, is_as_declared
from pinsvm_cvx.estimators.tuning.scoring import Accuracy, RSquared, Score, Scoring, as_long
from pinsvm_cvx.estimators.tuning.stacking import StackingSearch
from pinsvm_cvx.kernels.objects import Objects
from pinsvm_cvx.reporting.warnings import NotCertifiedWarning


class MarginClassifierCV(GridSearchCV):
    """Grid search for a declared model. It chooses what GridSearchCV would, with less work.

    Settings that have the same kernel share its values, and each fit starts from the solution of a neighbouring
    setting. To scale the features, make the search the last step of a pipeline.

    Parameters
    ----------
    estimator : estimator
        A declared model.
    param_grid : dict or list of dict
        The values to try for each parameter, as in GridSearchCV. Those of R may be `Relative`.
    cv : int or splitter, optional
        The number of folds, or a scikit-learn splitter.
    scoring : str or callable, optional
        One score, as in GridSearchCV. By default it is the model's own `score`.
    refit : bool or callable
        Whether to fit the best setting to all rows afterwards, or a function that picks the setting to fit.
    error_score : float or "raise"
        The score of a fit that fails.
    return_train_score : bool
        Whether `cv_results_` also has the scores on the training folds.
    n_jobs : int, optional
        With 1, one fold runs at a time. Otherwise the folds share the threads that a fit may use.
    verbose : int
        Above 0, print progress.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_, n_splits_, scorer_, refit_time_
        As in GridSearchCV. ``cv_results_["certified"]`` says for each setting whether all its folds were.
    certified_
        Whether every fit ran and was certified, the final one included.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> search = ps.MarginClassifierCV(ps.PinSVM(), {"C": [0.001, 1]}, cv=2).fit(X, y)
    >>> search.best_params_, search.certified_
    ({'C': 1}, True)
    """

    def __init__(
        self,
        estimator: Model,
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, **data: Any) -> Self:
        """Cross-validate every setting, and refit the best.

        Parameters
        ----------
        X : array or sparse matrix
            The training rows.
        y : array, optional
            Their labels or targets. A detector takes none.
        sample_weight : array, optional
            A weight for each row.
        groups : array, optional
            The group of each row, for a splitter that keeps groups together.
        **data
            Further data for the model's `fit`. If metadata routing is enabled, it goes where that says.
        """
        if not isinstance(self.estimator, Model):
            raise ValueError(
                f"estimator must be a declared model, such as PinSVM, not {type(self.estimator).__name__}. Make "
                "MarginClassifierCV the last step of a pipeline, or use GridSearchCV."
            )
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one score; for several, use GridSearchCV.")
        template = clone(self.estimator)
        if is_as_declared(template) or template.kernel == "precomputed":
            X_checked, y_checked = template.checked(X, y)
        else:  # a subclass's own `fit` may take rows that a declaration would not
            X_checked, y_checked = X if sparse.issparse(X) else Objects(X), None if y is None else np.asarray(y)
        if not (settings := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid holds no setting.")
        m, scorer = X_checked.shape[0], check_scoring(template, self.scoring)
        to_fit, to_split, to_score = self._routed({"sample_weight": sample_weight, "groups": groups, **data}, m)
        labels = y_checked if y_checked is not None or y is None else np.asarray(y)  # a detector's are for scoring
        splitter = check_cv(self.cv, labels, classifier=is_classifier(template))
        splits = list(splitter.split(X, labels, **to_split))
        score: Score = Scoring(scorer, X, labels, to_score, m)
        if is_as_declared(template) and isinstance(template, Classifier) and self.scoring in (None, "accuracy"):
            score = Accuracy(y_checked, to_score.get("sample_weight"))
        elif is_as_declared(template) and isinstance(template, Regressor) and self.scoring in (None, "r2"):
            score = RSquared(y_checked, to_score.get("sample_weight"))
        declared = {name: value for name, value in to_fit.items() if name in template.declared.data}
        per_row = tuple(as_long(to_fit, m).keys() - declared.keys())
        if declared:
            models = [configured(template, setting) for setting in settings]
            per_row += data_by_row(models, X_checked, y_checked, declared)
        # A scorer of the user's own may read values_ or multipliers_, which a fit from a shared reading lacks.
        shares_readings = not callable(self.scoring)
        search = StackingSearch(
            *(template, settings, (X, y), X_checked, y_checked, to_fit, per_row, score),
            *(self.return_train_score, self.verbose > 0, shares_readings),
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
            self.best_estimator_ = clone(configured(template, self.best_params_)).fit(X, y, **to_fit)
            self.refit_time_ = time.perf_counter() - start
            self.certified_ &= self.best_estimator_.certificate_.ok
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def _routed(self, given: dict[str, Any], m: int) -> tuple[dict[str, Any], ...]:
        """The arguments of the model's `fit`, of the splitter and of the scorer."""
        given = {name: value for name, value in given.items() if value is not None}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **given)
            to_fit, to_split, to_score = routed.estimator.fit, routed.splitter.split, routed.scorer.score
        else:
            to_split = {"groups": given.pop("groups", None)}
            to_fit, to_score = given, {name: given[name] for name in given.keys() & {"sample_weight"}}

        def checked(data: dict[str, Any]) -> dict[str, Any]:
            return {k: checked_weights(v, m) if k == "sample_weight" else checked_data(k, v) for k, v in data.items()}

        return checked(to_fit), to_split, checked(to_score)

    def _report(self, outcomes: list[list[Outcome]]) -> None:
        fits = [outcome for row in outcomes for outcome in row]
        errors = [outcome.error for outcome in fits if outcome.error]
        if errors and (self.error_score == "raise" or len(errors) == len(fits)):
            raise errors[0]
        if errors:
            warnings.warn(f"{len(errors)} of {len(fits)} fits failed, the first with: {errors[0]}", FitFailedWarning, 3)
        if failed := [outcome.score_error for outcome in fits if outcome.score_error]:
            if self.error_score == "raise":
                raise failed[0]
            message = f"Scoring failed on {len(failed)} of {len(fits)} fits, the first time with: {failed[0]!r}"
            warnings.warn(message, UserWarning, 3)
        elif any(not (outcome.error or np.isfinite(outcome.test_score)) for outcome in fits):
            warnings.warn("Some test scores are not finite; their settings rank last.", UserWarning, 3)
        if short := [outcome.shortfall for outcome in fits if outcome.shortfall]:
            warnings.warn(f"{len(short)} of {len(fits)} fits are not certified. {short[0]}", NotCertifiedWarning, 3)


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
            [[error_score if fit.error or fit.score_error else getattr(fit, name) for fit in row] for row in outcomes],
            float,
        )
        results |= {f"split{k}_{name}": column for k, column in enumerate(scores.T)}
        results |= {f"mean_{name}": scores.mean(axis=1), f"std_{name}": scores.std(axis=1)}
    results["rank_test_score"] = rankdata(-np.nan_to_num(results["mean_test_score"], nan=-np.inf), "min").astype(
        np.int32
    )
    results["certified"] = np.array([not any(fit.error or fit.shortfall for fit in row) for row in outcomes])
    return results
