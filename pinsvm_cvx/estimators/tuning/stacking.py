"""A search that gives to stacks all the fits that they take."""

from __future__ import annotations

import time
from collections import defaultdict
from concurrent.futures import CancelledError
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.fits import Fits
from pinsvm_cvx.estimators.kernel_free import KernelFree
from pinsvm_cvx.estimators.pairs import settled
from pinsvm_cvx.estimators.rowwise import may_stack
from pinsvm_cvx.estimators.setting import stating
from pinsvm_cvx.estimators.tuning.folds import Entry, Fold, read_entries
from pinsvm_cvx.estimators.tuning.layout import Layout, laid_out
from pinsvm_cvx.estimators.tuning.paths import Outcome, Search, Split, configured, is_as_declared
from pinsvm_cvx.estimators.tuning.scoring import DefaultScore
from pinsvm_cvx.kernels import Kernel
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.machine import each, thread_count

if TYPE_CHECKING:
    from pinsvm_cvx.solvers.native.stacks import StackFit

_MOST_STACKED_ROWS = 3200  # of the whole X. Beyond these, its kernel matrix costs more than the stacks save.
_MOST_LINEAR_ROWS = 1500  # beyond these, a linear model is solved faster in its features
_ROWS_PER_PROBLEM = 600  # a kernel matrix of m rows repays itself only if m/600 problems or more share it
_MOST_STACKED_ENTRIES = 500_000  # rows times problems that are solved at a time, which bounds their memory
_MOST_KEPT_ENTRIES = 4_000_000  # the same for the readings that are kept for the next kernel
_KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0")
# The linear kernel, without its features. A model that needs the coordinates of w refuses it, and is fitted alone.
_LINEAR = {"kernel": "poly", "gamma": 1.0, "degree": 1, "coef0": 0.0}

Answers = dict[int, tuple["StackFit", int]]  # for each part of an entry: its stack's answers, and its number among them


class Batch(NamedTuple):
    """The settings of a path, by their indices and as models, on folds that have the same kernel."""

    path: list[int]
    models: list[Model]
    folds: list[Fold]
    splits: list[Split]


class Misread(Exception):
    """A declaration's objective or constraints at an answer are not those of its reading."""


class StackingSearch(Search):
    def _fit_together(self, paths: list[list[int]], splits: list[Split], threaded: bool) -> None:
        self._layouts: dict[Any, list[Layout]] = {}
        in_stacks = partial(self._in_stacks, splits=splits, threaded=threaded)
        # A grid usually ends with its largest gamma, which takes longest. With few paths the folds get the threads.
        try:
            each(in_stacks, paths[::-1], threaded and len(paths) >= 2 * thread_count())
        except Misread:
            self._outcomes, self._shared = {}, None  # each fit then reads for itself, and says what is wrong
        self._layouts = {}

    def _in_stacks(self, path: list[int], splits: list[Split], threaded: bool) -> None:
        """Fit as much of a path as stacks take."""
        models, m = [self.models[index] for index in path], self.X.shape[0]
        if not (self._shared and is_as_declared(models[0]) and m <= _MOST_STACKED_ROWS and self._has_room(models[0])):
            return
        if models[0].kernel == "linear" and m <= _MOST_LINEAR_ROWS:
            models = [configured(model, _LINEAR) for model in models]
        step = max(1, _MOST_STACKED_ENTRIES // (len(path) * m))
        try:
            for folds in self._by_kernel(models[0], splits):
                if _ROWS_PER_PROBLEM * len(folds) * len(path) < m:
                    continue
                for first in range(0, len(folds), step):
                    self._fit_batch(Batch(path, models, folds[first : first + step], splits), threaded)
        except (CancelledError, Misread):
            raise
        except Exception:  # bad input, such as an indefinite kernel. The fits that it concerns will each report it.
            return

    def _by_kernel(self, model: Model, splits: list[Split]) -> list[list[Fold]]:
        """The folds that are one problem each, in groups that have the same kernel."""
        groups: list[list[Fold]] = []
        if not may_stack(model.setting().unbounded, Kernel(model.kernel)):
            return []
        for k, (train, _) in enumerate(splits):
            workspace = self._workspace(model, self._rows(model, train, train), train, is_stacked=True)
            if len(workspace.pairs) == 1:
                fold = Fold(k, workspace, train if workspace.rows.kept is None else train[workspace.rows.kept])
                if alike := [group for group in groups if group[0].workspace.kernel == workspace.kernel]:
                    alike[0].append(fold)
                else:
                    groups.append([fold])
        return groups

    def _laid_out(self, batch: Batch) -> list[Layout]:
        """The stacks of a path. Another path that differs from it only in the kernel gets the same ones."""
        path, folds, m = batch.path, batch.folds, self.X.shape[0]
        settings = [model.setting() for model in batch.models]
        fixed = self.settings[path[0]].items()
        key = (
            tuple(setting.key for setting in settings),
            tuple((name, repr(value)) for name, value in fixed if name.split("__")[0] not in _KERNEL_PARAMETERS),
            batch.models[0].kernel == "precomputed",
            tuple(fold.number for fold in folds),
        )
        assert self._shared is not None
        with self._lock:
            if key in self._layouts:
                return self._layouts[key]
            layouts = laid_out(read_entries(settings, folds, self._shared), folds, m)
            if not layouts or len(path) * len(batch.splits) * m <= _MOST_KEPT_ENTRIES:
                self._layouts[key] = layouts
            return layouts

    def _fit_batch(self, batch: Batch, threaded: bool) -> None:
        from pinsvm_cvx.solvers.native import stacks

        model = batch.models[0]
        answers: dict[Entry, Answers] = defaultdict(dict)
        needs_only_values = isinstance(self.score, DefaultScore) and not (self.score_training or self.verbose)
        for layout in self._laid_out(batch):
            start, space = time.perf_counter(), self._whole_space(batch.folds[0].workspace.kernel, model)
            stack = layout.stack(space.in_memory.K)  # type: ignore[attr-defined]
            solved = stacks.solve(stack, model.tol, threaded=threaded, everywhere=True)
            seconds = (time.perf_counter() - start) / len(layout.problems)
            is_settled = settled(solved)
            self._check_new_readings(batch, layout, solved, is_settled)
            is_direct = is_settled & layout.is_the_rule & needs_only_values
            self._score_by_values(batch, layout, solved, is_direct, seconds)
            for k in np.flatnonzero(is_settled & ~is_direct).tolist():
                entry, part = layout.problems[k][:2]
                answers[entry][part] = solved, k
                if len(answers[entry]) == len(entry.forms):
                    self._score_by_model(batch, entry, answers[entry], space.ridge, seconds * len(entry.forms))

    def _check_new_readings(self, batch: Batch, layout: Layout, solved: StackFit, is_settled: Array) -> None:
        """Evaluate a declaration at its reading's first answer that is used, since a score by values does not."""
        for k, (entry, _, form, _) in enumerate(layout.problems):
            if entry.is_checked or not (layout.is_the_rule[k] and (is_settled[k] or entry.is_shared)):
                continue
            assert isinstance(entry.source, KernelFree)
            with self._lock, stating:
                if not entry.source.confirms(solved.fit(k, form), batch.folds[entry.fold].sample):
                    raise Misread
                entry.is_checked = True

    def _score_by_values(self, batch: Batch, layout: Layout, solved: StackFit, chosen: Array, seconds: float) -> None:
        """The default score needs no model, since a stack has f on every row."""
        b = np.vecdot(layout.beta, solved.z) + layout.offset
        for place in np.unique(layout.fold[chosen]):
            assert isinstance(self.score, DefaultScore) and solved.everywhere is not None
            start, fold, own = time.perf_counter(), batch.folds[place], np.flatnonzero(chosen & (layout.fold == place))
            test = batch.splits[fold.number][1]
            if not len(test):
                continue
            f = solved.everywhere[own][:, test] + b[own, None]
            scores = self.score.of_values(f, test, fold.workspace.rows.classes).tolist()
            score_time = (time.perf_counter() - start) / len(own)
            for setting, score in zip(layout.place[own].tolist(), scores, strict=True):
                self._outcomes[batch.path[setting], fold.number] = Outcome(score, np.nan, seconds, score_time)

    def _score_by_model(self, batch: Batch, entry: Entry, answers: Answers, ridge: float, seconds: float) -> None:
        """Carry the answers back to the declaration, and score the model if it is still certified."""
        index, fold = batch.path[entry.place], batch.folds[entry.fold]
        fits = [solved.fit(k, entry.forms[part]) for part, (solved, k) in sorted(answers.items())]
        model, (train, test), (solved, k) = copy(batch.models[entry.place]), batch.splits[fold.number], answers[0]
        X, Z = self._rows(model, train, train), self._rows(model, test, train)
        with self._lock, stating:
            learned = entry.learned(fits, model.setting(), fold.sample, solved.radius[k], ridge)
            if learned.certificate.ok:
                model.n_features_in_ = X.shape[1]
                model.store(fold.workspace, Fits(1, {0: learned}), X.shape)
                outcome = self._outcomes[index, fold.number] = Outcome(fit_time=seconds)
                self._score(index, model, outcome, (X, train), (Z, test))
