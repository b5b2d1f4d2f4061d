"""Fit every setting of a grid on every split, along paths of warm starts."""

from __future__ import annotations

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from pinsvm_cvx.estimators import MarginEstimator
from pinsvm_cvx.estimators.fitting import Workspace
from pinsvm_cvx.kernels import GramSpace, Kernel, kernel_space
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.problem import Relative
from pinsvm_cvx.runtime.machine import each
from pinsvm_cvx.solvers import SolverFailure

_ALONG_A_PATH = ("tau", "epsilon", "loss", "C", "R")  # from the outermost loop to the innermost
_WORTH_STORING = 48  # features; with fewer, a compiled kernel value is computed faster than it is fetched

Score = Callable[[MarginEstimator, Matrix, Array], float]  # of a model on a matrix, whose rows have these indices


@dataclass
class Outcome:
    test_score: float = np.nan
    train_score: float = np.nan
    fit_time: float = 0.0
    score_time: float = 0.0
    shortfall: str = ""
    error: Exception | None = None


def configured(estimator: MarginEstimator, setting: dict[str, Any]) -> MarginEstimator:
    """A copy with this setting. loss__tau and the like change an object in place, so none is shared."""
    model = clone(estimator).set_params(
        **{name: clone(v) if hasattr(v, "get_params") else v for name, v in setting.items()}
    )
    if hasattr(estimator, "feature_names_in_"):
        model.feature_names_in_ = estimator.feature_names_in_
    return model


@dataclass(eq=False)
class Search:
    template: MarginEstimator
    settings: list[dict[str, Any]]
    X: Matrix
    y: Array
    weights: Array | None
    score: Score
    score_training: bool
    verbose: bool

    def __post_init__(self) -> None:
        self.models = [configured(self.template, setting) for setting in self.settings]
        self._gram: tuple[Kernel, Array] | None = None
        self._lock = threading.Lock()

    def run(self, splits: list[tuple[Array, Array]], threaded: bool) -> list[list[Outcome]]:
        """The outcomes by setting and split."""
        tasks = [(path, split) for path in _paths(self.settings) for split in splits]
        # cvxpy's problems and users' kernels are not known to be safe in threads.
        threaded = threaded and all(model._is_native() and not callable(model.kernel) for model in self.models)
        outcomes: list[list[Outcome]] = [[] for _ in self.settings]
        for (path, _), results in zip(tasks, each(lambda task: self._follow(*task), tasks, threaded), strict=True):
            for index, outcome in zip(path, results, strict=True):
                outcomes[index].append(outcome)
        return outcomes

    def _follow(self, path: list[int], split: tuple[Array, Array]) -> list[Outcome]:
        (train, test), outcomes, workspace = (np.arange(len(self.y))[rows] for rows in split), [], None
        X, Z = self.X[train], self.X[test]
        if self.models[path[0]].kernel == "precomputed":
            X, Z = X[:, train], Z[:, train]
        for index in path:
            model, start = copy(self.models[index]), time.perf_counter()
            try:
                model.n_features_in_ = X.shape[1]
                workspace = workspace or self._workspace(model, X, train)
                model._store(workspace, workspace.fit(*model._setting()), len(train))
            except (ValueError, SolverFailure) as error:
                outcomes.append(Outcome(error=error))
                continue
            fitted = time.perf_counter()
            scores = self.score(model, Z, test), self.score(model, X, train) if self.score_training else np.nan
            shortfall = "" if model.certificate_.ok else model._shortfall()
            outcomes.append(Outcome(*scores, fitted - start, time.perf_counter() - fitted, shortfall))
            if self.verbose:
                print(f"{self.settings[index]}: score {scores[0]:.4g}", file=sys.stderr)
        return outcomes

    def _workspace(self, model: MarginEstimator, X: Matrix, train: Array) -> Workspace:
        def shared(kernel: Kernel, kept: Array | None) -> GramSpace | None:
            """The fold's block of one matrix for all rows, where that is cheaper than evaluating the kernel."""
            costly = callable(kernel.name) or X.shape[1] >= _WORTH_STORING or not model._is_native()
            if (
                kernel.name in ("linear", "precomputed")
                or not costly
                or 24 * len(self.y) ** 2 > 2**20 * model.cache_size
            ):
                return None
            with self._lock:
                if not self._gram or self._gram[0] != kernel:
                    space = kernel_space(kernel, self.X, model._is_native())
                    self._gram = kernel, space.block(np.arange(len(self.y)))
                return GramSpace(self._gram[1]).subset(train if kept is None else train[kept])

        weights = None if self.weights is None else self.weights[train]
        return replace(model._workspace(X, self.y[train], weights, shared=shared), warm=True)


def _paths(settings: list[dict[str, Any]]) -> list[list[int]]:
    """Group the settings that can share a workspace, and order each group so that neighbours are alike."""
    groups = defaultdict(list)
    for index, setting in enumerate(settings):
        fixed = {name: value for name, value in setting.items() if name.split("__")[0] not in _ALONG_A_PATH}
        groups[tuple((name, id(v) if callable(v) else repr(v)) for name, v in sorted(fixed.items()))].append(index)
    varied = {name for setting in settings for name in setting if name.split("__")[0] in _ALONG_A_PATH}
    names = sorted(varied, key=lambda name: (_ALONG_A_PATH.index(name.split("__")[0]), name))

    def position(index: int, name: str) -> float:
        value = settings[index].get(name)
        value = value.share if isinstance(value, Relative) else value
        return (-float(value) if name == "R" else float(value)) if isinstance(value, Real) else -np.inf

    return [sorted(group, key=lambda index: [position(index, name) for name in names]) for group in groups.values()]
