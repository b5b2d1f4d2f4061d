"""Tuning each model by cross-validation inside the training part, on a budget that is the same for all."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import GridSearchCV, ParameterGrid, cross_val_score

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.tuning import MarginClassifierCV
from pinsvm_cvx.experiments.store.folder import failure
from pinsvm_cvx.experiments.trials import fit_data
from pinsvm_cvx.experiments.trials.metrics import METRICS, SCORES
from pinsvm_cvx.experiments.trials.predictions import predictions, quantile_levels
from pinsvm_cvx.experiments.trials.scores import scores_of, scores_of_predictions
from pinsvm_cvx.experiments.trials.settings import (
    RELATIVE_GAMMA,
    Setting,
    check_count,
    full_name,
    last_step,
    loss_that_fixes,
    parameters,
)
from pinsvm_cvx.experiments.trials.splits import Draw
from pinsvm_cvx.experiments.trials.tasks import Task
from pinsvm_cvx.experiments.tuning.search import Search, as_json
from pinsvm_cvx.kernels.scale import scale_gamma


class _Values(NamedTuple):
    """The default values of a weight. Both grids have twenty settings, so that an equal budget cuts neither."""

    with_widths: list[float]  # five, each tried with the four `_WIDTHS`
    alone: list[float]


_WIDTHS = [1 / 16, 1 / 4, 1.0, 4.0]
_COSTS = _Values([0.1, 1.0, 10.0, 100.0, 1000.0], np.geomspace(1e-3, 100, 20).tolist())
_SHARES = _Values([0.02, 0.05, 0.1, 0.25, 0.5], np.geomspace(0.02, 0.8, 20).tolist())
_DEFAULTS = {"C": _COSTS, "c1": _COSTS, "C1": _COSTS, "nu": _SHARES}  # a model tunes the first that it has
# A declared model with none of those tunes its first parameter that is named as a weight, in multiples of its default.
_WEIGHT_NAME = re.compile(r"[cC]_?\d*|[lL][12]|lam(bda)?_?\d*|mu\d*|alpha|reg\w*|gamma_A|bound")
_FACTORS = _Values(np.geomspace(0.01, 100, 5).tolist(), np.geomspace(0.001, 1000, 20).tolist())
# scikit-learn's names for our metrics. With a scorer given by name, the folds share one reading of a declaration.
_SCORERS = {"auc": "roc_auc", "rmse": "neg_root_mean_squared_error", "mae": "neg_mean_absolute_error"}
_FAILED = -1e100  # the score of a fit that failed; NaN would draw a second warning from the search
_LEAST_SCORE = _FAILED / 1e6  # a mean over the folds is below this if any of its fits failed


@dataclass(frozen=True)
class Nested:
    """Tuning by a grid search inside each trial, on the same folds of the training part for every model.

    Give it to `compare` as `tuning`.

    Parameters
    ----------
    grid : dict, optional
        `{parameter: values}`, of which each model takes the parameters that it or its loss has, or `{model's name:
        {parameter: values}}`. "relative_gamma" gives gamma in multiples of 1 / (d · Var X), and "relative_C" gives C in
        multiples of the model's own, or of LS-SVM's choice. By default twenty settings of C (or else c1, C1, nu, or a
        declared model's weight such as l1 or lam) and of any gamma. A model with no grid is not tuned.
    folds : int
        The number of folds of the cross-validation.
    budget : int or "all", optional
        The most settings that a model may try; from a larger grid each repeat draws that many at random. By default the
        size of the smallest grid, so that all tuned models try equally many.
    scoring : str, optional
        One of the comparison's test scores, such as "g_mean", or the name of one of scikit-learn's scorers. By default
        the accuracy of classifiers, the AUC of detectors, and the RMSE of regressors, or their pinball score if its
        quantile is not 0.5.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> tuning = ps.experiments.Nested({"C": [0.1, 1, 10]}, folds=2)
    >>> len(ps.compare([ps.PinSVM()], (X, y), tuning=tuning, repeats=1, n_jobs=1).searches)
    3
    """

    grid: Mapping[str, Any] | None = None
    folds: int = 5
    budget: int | Literal["all"] | None = None
    scoring: str | None = None

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)
        if self.budget not in (None, "all"):
            check_count("budget", self.budget, 1)
        own = dict.fromkeys(name for names in SCORES.values() for name in names)
        if self.scoring not in (None, *own, *get_scorer_names()):
            raise ValueError(
                f"unknown scoring {self.scoring!r}; choose from {', '.join(own)} or scikit-learn's get_scorer_names()"
            )

    def plans(self, models: Mapping[str, Any], task: Task | None = None) -> dict[str, "Plan"]:
        """What each tuned model will try. Without a `task`, only the grids count."""
        scoring = self.scoring or (task or Task()).metric
        if task and scoring in METRICS and scoring not in SCORES[task.kind]:
            raise ValueError(f"{task.kind} has no score {scoring!r}; choose from {', '.join(SCORES[task.kind])}")
        grids = {name: list(ParameterGrid(grid)) for name, grid in self.grids(models).items() if grid}
        if not grids:
            raise ValueError("nested tuning found no parameter to tune; give it a grid")
        sizes = [len(grid) for grid in grids.values()]
        budget = max(sizes) if self.budget == "all" else self.budget or min(sizes)
        return {name: Plan(grid, min(int(budget), len(grid)), self.folds, scoring) for name, grid in grids.items()}

    def grids(self, models: Mapping[str, Any]) -> dict[str, Setting]:
        """The values that each model may try."""
        if self.grid is None:
            return {name: _default_grid(model) for name, model in models.items()}
        is_by_model = all(isinstance(values, Mapping) for values in self.grid.values())
        if not is_by_model:
            for parameter in self.grid:
                _check_common_parameter(parameter, models)
            return {name: _usable(self.grid, model) for name, model in models.items()}
        for name, grid in self.grid.items():
            if name not in models:
                raise ValueError(f"the grid names the model {name!r}; the models are {', '.join(models)}")
            if unused := set(grid) - set(_usable(grid, models[name])):
                raise ValueError(f"the grid names {min(unused)!r}, but {name} does not use that parameter")
        return {name: dict(grid) for name, grid in self.grid.items()}


@dataclass(frozen=True)
class Plan:
    """The nested search of one model."""

    grid: list[Setting]
    budget: int
    folds: int
    scoring: str

    def described(self) -> Setting:
        """The plan in the types of JSON."""
        values = {name: list(dict.fromkeys(as_json(s)[name] for s in self.grid)) for name in self.grid[0]}
        counts = {"settings": len(self.grid), "budget": self.budget, "folds": int(self.folds)}
        return {"grid": values, **counts, "scoring": self.scoring}

    def fit(self, model: Any, data: Dataset, draw: Draw) -> tuple[Any, Search, float]:
        """The model refitted at its best setting, the search, and the seconds that the refit took.

        A setting at which the model cannot be fitted is skipped. If all are, the first one's error is raised.
        """
        drawn = np.random.default_rng(draw.seed_for("settings")).permutation(len(self.grid))[: self.budget]
        settings = [self.grid[k] for k in np.sort(drawn)]
        seen = draw.task.seen_part(data)
        scorer = self._scorer(model, draw.task)
        unit = scale_gamma(seen.X)
        arguments = [parameters(model, setting, unit) for setting in settings]
        folds = draw.task.tuning_folds(data, self.folds, draw.seed_for("folds"))
        scores, certified = self._cross_validated(model, arguments, data, folds, scorer)
        errors: dict[int, Exception] = {}
        # A search does not keep what a fit raised, so each setting that failed or scored NaN is tried again alone.
        for k in np.flatnonzero(~(scores > _LEAST_SCORE)).tolist():
            with _noting(errors, k):
                scores[k] = self._score(_configured(model, arguments[k]), data, folds, scorer)
        # The best setting may still fail on the whole training part, and the next best then takes its place.
        for best in [k for k in np.argsort(-scores, kind="stable").tolist() if k not in errors]:
            with _noting(errors, best):
                start = perf_counter()
                fitted = fit_data.fit(_configured(model, arguments[best]), seen)
                seconds = perf_counter() - start
                break
        else:
            raise errors[0]
        tried = [
            as_json(setting | ({"score": None} | failure(errors[k]) if k in errors else {"score": scores[k]}))
            for k, setting in enumerate(settings)
        ]
        is_certified = None if certified is None else bool(np.delete(certified, list(errors)).all())
        return fitted, Search(settings[best], tried, is_certified), seconds

    def _scorer(self, model: Any, task: Task) -> Any:
        """The scoring as scikit-learn takes it."""
        needs_task = self.scoring in ("f1", "g_mean", "precision", "recall", "pinball")
        picks_a_quantile = self.scoring in SCORES["regression"] and bool(quantile_levels(model))
        may_have_more_classes = self.scoring == "auc" and task.kind == "classification"  # roc_auc takes two only
        if needs_task or picks_a_quantile or may_have_more_classes:
            return partial(_signed_score, self.scoring, task)
        return _SCORERS.get(self.scoring, self.scoring)

    def _cross_validated(
        self, model: Any, arguments: list[Setting], data: Dataset, folds: Any, scorer: Any
    ) -> tuple[NDArray, Any]:
        """Each setting's score, which is hugely negative if a fit failed, and whether its fits were certified."""
        is_ours = isinstance(model, Model)
        searcher = MarginClassifierCV if is_ours else GridSearchCV
        is_own_score = is_ours and is_classifier(model) and scorer == "accuracy"
        scoring = None if is_own_score else scorer  # a scorer costs a third of a fit
        points = [{name: [value] for name, value in setting.items()} for setting in arguments]
        search = searcher(model, points, cv=folds, scoring=scoring, refit=False, error_score=_FAILED)
        try:
            with warnings.catch_warnings(action="ignore", category=FitFailedWarning):
                results = search.fit(data.X, data.y, **fit_data.arguments(model, data)).cv_results_
        except (ValueError, TypeError):  # every fit failed, or a loss refused a value before any fit
            return np.full(len(points), _FAILED), None
        return np.array(results["mean_test_score"]), results.get("certified")

    def _score(self, model: Any, data: Dataset, folds: Any, scorer: Any) -> float:
        options = {"scoring": scorer, "params": fit_data.arguments(model, data), "error_score": "raise"}
        score = cross_val_score(model, data.X, data.y, cv=folds, **options).mean()
        if not np.isfinite(score):
            raise ValueError(f"{self.scoring} is undefined on some folds; use fewer folds")
        return score


def _usable(grid: Mapping[str, Any], model: Any) -> Setting:
    return {name: values for name, values in grid.items() if full_name(model, name)}


def _check_common_parameter(parameter: str, models: Mapping[str, Any]) -> None:
    """Refuse a parameter of the common grid that no model has, or that a model shows but cannot set."""
    for name, model in models.items():
        if not full_name(model, parameter) and (loss := loss_that_fixes(model, parameter)):
            raise ValueError(
                f"the grid names {parameter!r}, which is fixed in the loss {loss.name} of {name!r}. To "
                "tune it, return that loss from a function decorated with @Loss.family; to keep it "
                "fixed, give each model its own grid, as {model's name: grid}"
            )
    if not any(full_name(model, parameter) for model in models.values()):
        raise ValueError(f"the grid names {parameter!r}, but no model uses that parameter")


def _default_grid(model: Any) -> Setting:
    name, values = _default_weight(model)
    if full_name(model, RELATIVE_GAMMA):
        return _usable({name: values.with_widths, RELATIVE_GAMMA: _WIDTHS}, model)
    return _usable({name: values.alone}, model)


def _default_weight(model: Any) -> tuple[str, _Values]:
    """The parameter that weighs the loss against the penalty, and its values."""
    for name, values in _DEFAULTS.items():
        if full_name(model, name):
            return name, values
    if isinstance(step := last_step(model), Model):
        for parameter in step.declared.parameters:
            default = parameter.default
            if _WEIGHT_NAME.fullmatch(parameter.name) and isinstance(default, int | float) and default > 0:
                multiples = ([float(f"{default * factor:.3g}") for factor in factors] for factors in _FACTORS)
                return parameter.name, _Values(*multiples)
    return "C", _COSTS


def _signed_score(metric: str, task: Task, model: Any, X: Any, y: NDArray) -> float:
    """One of our scores as a scorer of scikit-learn, for which higher is better."""
    if metric == "auc":
        scores = scores_of(model, X, y, task)
    else:  # this spares the decision values
        scores = scores_of_predictions(predictions(model, X, task), y, task)
    return METRICS[metric].sign * scores[metric].value if metric in scores else np.nan


def _configured(model: Any, arguments: Setting) -> Any:
    return clone(model).set_params(**clone(arguments, safe=False))


@contextmanager
def _noting(errors: dict[int, Exception], setting: int) -> Iterator[None]:
    """Note an error against a setting. A lack of memory is no property of the setting, and fails the trial."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        errors[setting] = error
