"""Fit every setting of a grid on every split, along paths of warm starts."""

from __future__ import annotations

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError
from copy import copy
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.estimators.rowwise import SharedReadings
from pinsvm_cvx.estimators.training import data_of
from pinsvm_cvx.estimators.workspace import Workspace
from pinsvm_cvx.kernels import Kernel, Space
from pinsvm_cvx.kernels.choice import space_of
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.machine import each

_INNERMOST = ("C", "R")  # along these a fit differs least from its neighbour
_WORTH_STORING = 48  # features; with fewer, a compiled kernel value is computed faster than it is fetched

Score = Callable[[Model, Matrix, Array], float]  # of a model on checked rows, which have these indices


@dataclass
class Outcome:
    test_score: float = np.nan
    train_score: float = np.nan
    fit_time: float = 0.0
    score_time: float = 0.0
    shortfall: str = ""
    error: Exception | None = None
    score_error: Exception | None = None


def configured(estimator: Model, setting: dict[str, Any]) -> Model:
    """A copy with this setting. loss__tau and the like change an object in place, so none is shared."""
    model = clone(estimator).set_params(**{name: clone(value, safe=False) for name, value in setting.items()})
    if hasattr(estimator, "feature_names_in_"):
        model.feature_names_in_ = estimator.feature_names_in_
    return model


def is_as_declared(model: Model) -> bool:
    """Whether a decorator made its class. A subclass may have a `fit` of its own, which a search must then call."""
    return "declaration" in vars(type(model)) and "per_row" in vars(type(model))


@dataclass(eq=False)
class Search:
    """`given` is the caller's X and y, and X and y are checked. `per_row` names the `data` to split with the rows."""

    template: Model
    settings: list[dict[str, Any]]
    given: tuple[Any, Any]
    X: Matrix
    y: Array | None
    data: dict[str, Any]
    per_row: tuple[str, ...]
    score: Score
    score_training: bool
    verbose: bool
    shares_readings: bool

    def __post_init__(self) -> None:
        self.models = [configured(self.template, setting) for setting in self.settings]
        self._whole: tuple[Kernel, Space] | None = None
        self._shared = SharedReadings() if self.shares_readings else None
        self._lock = threading.RLock()

    def run(self, splits: list[tuple[Array, Array]], threaded: bool) -> list[list[Outcome]]:
        """The outcomes by setting and split."""
        own = [parameter.name for parameter in self.template.declared.parameters]
        tasks = [(path, split) for path in _paths(self.settings, own) for split in splits]
        # Users' kernels and subclasses are not known to be safe in threads.
        threaded = threaded and is_as_declared(self.template)
        threaded = threaded and all(_may_be_native(model) and not callable(model.kernel) for model in self.models)
        outcomes: list[list[Outcome]] = [[] for _ in self.settings]
        for (path, _), results in zip(tasks, each(lambda task: self._follow(*task), tasks, threaded), strict=True):
            for index, outcome in zip(path, results, strict=True):
                outcomes[index].append(outcome)
        return outcomes

    def _follow(self, path: list[int], split: tuple[Array, Array]) -> list[Outcome]:
        (train, test), outcomes, workspace = (np.arange(self.X.shape[0])[rows] for rows in split), [], None
        X, Z, data = self.X[train], self.X[test], data_of(self.data, self.per_row, train)
        if is_precomputed := self.models[path[0]].kernel == "precomputed":
            X, Z = X[:, train], Z[:, train]
        for index in path:
            model, outcome, start = copy(self.models[index]), Outcome(), time.perf_counter()
            outcomes.append(outcome)
            try:
                if is_as_declared(model):
                    model.n_features_in_ = X.shape[1]
                    workspace = workspace or self._workspace(model, X, train, data)
                    model.store(workspace, workspace.fit(model.setting()), X.shape)
                else:
                    X_given, y = (part if part is None else _safe_indexing(part, train) for part in self.given)
                    model = clone(model).fit(X if is_precomputed else X_given, y, **data)
            except Exception as error:  # as GridSearchCV does, for a declaration may raise anything
                if isinstance(error, CancelledError):
                    raise
                outcome.error = error
                continue
            outcome.fit_time = time.perf_counter() - start
            outcome.shortfall = "" if model.certificate_.ok else model.shortfall()
            try:
                outcome.test_score = self.score(model, Z, test)
                outcome.train_score = self.score(model, X, train) if self.score_training else np.nan
            except Exception as error:
                outcome.score_error = error
            outcome.score_time = time.perf_counter() - start - outcome.fit_time
            if self.verbose:
                print(f"{self.settings[index]}: score {outcome.test_score:.4g}", file=sys.stderr)
        return outcomes

    def _workspace(self, model: Model, X: Matrix, train: Array, data: dict[str, Any]) -> Workspace:
        data, y = dict(data), None if self.y is None else self.y[train]
        workspace = model.workspace(X, y, data.pop("sample_weight", None), data)
        kernel, kept, m = workspace.kernel, workspace.rows.kept, self.X.shape[0]

        def block_of_the_whole() -> Space:
            """One matrix for all rows is computed, and tested for definiteness, once for all the folds."""
            with self._lock:
                if not self._whole or self._whole[0] != kernel:
                    self._whole = kernel, space_of(kernel, self.X, _may_be_native(model), model.cache_size).in_memory
                return self._whole[1].subset(train if kept is None else train[kept])

        is_costly = not kernel.is_definite or X.shape[1] >= _WORTH_STORING or not _may_be_native(model)
        has_room = kernel.name == "precomputed" or 24 * m**2 <= 2**20 * model.cache_size
        make_space = block_of_the_whole if kernel.name != "linear" and is_costly and has_room else workspace.make_space
        return replace(workspace, make_space=make_space, is_warm=True, shared=self._shared, lock=self._lock)


def _may_be_native(model: Model) -> bool:
    return str(model.solver).lower() in ("auto", "native")


def _paths(settings: list[dict[str, Any]], own: list[str]) -> list[list[int]]:
    """Group the settings that differ only in the model's own parameters, with neighbours in each group alike."""
    groups = defaultdict(list)
    for index, setting in enumerate(settings):
        fixed = {name: value for name, value in setting.items() if name.split("__")[0] not in own}
        groups[tuple((name, id(v) if callable(v) else repr(v)) for name, v in sorted(fixed.items()))].append(index)
    varied = {name for setting in settings for name in setting if name.split("__")[0] in own}
    names = sorted(varied - set(_INNERMOST)) + [name for name in _INNERMOST if name in varied]

    def position(index: int, name: str) -> float:
        value = settings[index].get(name)
        value = value.share if isinstance(value, Relative) else value
        return (-float(value) if name == "R" else float(value)) if isinstance(value, Real) else -np.inf

    return [sorted(group, key=lambda index: [position(index, name) for name in names]) for group in groups.values()]
