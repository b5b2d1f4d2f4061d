"""`compare`: lay out the trials, run those that the store lacks, and gather the results."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from numbers import Real
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from sklearn.exceptions import FitFailedWarning

from pinsvm_cvx.data.datasets import Scaling
from pinsvm_cvx.experiments.results import Comparison
from pinsvm_cvx.experiments.running.inputs import named_models
from pinsvm_cvx.experiments.running.jobs import Job
from pinsvm_cvx.experiments.running.layout import Layout
from pinsvm_cvx.experiments.running.trial import Measure
from pinsvm_cvx.experiments.running.workers import Runner, runner
from pinsvm_cvx.experiments.store.fingerprint import fingerprint, versions
from pinsvm_cvx.experiments.store.folder import Record, Store
from pinsvm_cvx.experiments.store.imports import temporary_imports
from pinsvm_cvx.experiments.trials.settings import check_count
from pinsvm_cvx.experiments.trials.splits import Draw, Noise, derive_seed
from pinsvm_cvx.experiments.trials.tasks import task_of
from pinsvm_cvx.reporting.warnings import NotCertifiedWarning


def compare(
    models: Any,
    datasets: Any,
    noise: Any = None,
    tuning: Any = None,
    repeats: int | None = None,
    *,
    outer_folds: int | None = None,
    train_size: float | None = None,
    max_train: int | None = None,
    scaling: Scaling = "standard",
    positive: Any = None,
    normal: Any = None,
    quantile: float | None = None,
    measure: Measure | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    scheduler: Any = None,
    store: str | Path | bool | None = True,
    progress: bool = True,
) -> Comparison:
    """Run every model on every data set, at every noise level, on the same repeated splits or folds.

    Parameters
    ----------
    models : dict or list
        Classifiers and losses, or regressors, or detectors: declared models, scikit-learn's, or pipelines. A
        `random_state` left at None is set from `seed`.
    datasets : dict or list
        Each is a `Dataset`, `(X, y)`, `(X, y, X_test, y_test)`, a file, the name of a UCI problem, or a function from a
        seed to a fresh sample. A test part that is given is kept in every repeat. A `Dataset` may hold further data for
        the models' `fit`.
    noise : list of float, dict, or list of `Noise`, optional
        Levels of Gaussian noise on the training features, or `{kind: levels}` with the kinds of `Noise`.
    tuning : None, "nested", "lssvm", dict, `Nested` or `LSSVM`
        None fits the models as given, and a dict is the grid of `Nested`. With `[LSSVM(), Nested(grid)]` the nested
        search starts from what LS-SVM chose.
    repeats : int, optional
        By default 10, or 1 with `outer_folds`.
    outer_folds : int, optional
        Each repeat is a cross-validation with this many folds, in place of one split.
    train_size : float or int, optional
        The share or the number of rows in the training part of a split; by default half. Splits and folds are
        stratified if there are classes.
    max_train : int, optional
        A cap on the training rows.
    scaling : "standard", "range" or "none"
        Fitted to the training part, after the noise.
    positive : label or dict, optional
        The class of a classifier's precision, recall and F1, or a dict of them by data set. By default the later of two
        classes in sorted order, and the mean over more.
    normal : label or dict, optional
        The class to which detectors are fitted; the others are outliers. By default 1 if the labels are ±1, and
        otherwise the largest class.
    quantile : float, optional
        The level of a regressor's pinball score. By default the models' parameter `quantile` or `q`, if all that have
        one agree, and otherwise 0.5.
    measure : callable, optional
        `measure(fitted model, Dataset as the model saw it)` gives a dict of further numbers for each trial.
    seed : int
        The seed of everything random.
    n_jobs : int
        Worker processes, as in joblib; -1 is one for each core. Results do not depend on it.
    scheduler : str or distributed.Client, optional
        A Dask scheduler that runs the trials instead.
    store : path or bool
        Where trials are saved as they end, and taken from if nothing about them has changed. True is $PINSVM_STORE or
        the user's cache; False saves nothing.
    progress : bool
        Show a progress bar, if there is a terminal.

    Returns
    -------
    Comparison
        Its `trials` is a data frame with a row for each trial. A failed trial is a row with an `error`;
        failures, skipped settings and uncertified fits also raise a warning.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> result = ps.compare([ps.PinSVM(), ps.HingeSVM()], (X, y), noise=[0, 0.1], repeats=2, n_jobs=1)
    >>> len(result.trials), result.ok
    (8, True)
    """
    if outer_folds is not None:
        check_count("outer_folds", outer_folds, 2)
        if train_size is not None:
            raise ValueError("give outer_folds or train_size, not both: the folds decide the size of the training part")
    if repeats is None:
        repeats = 1 if outer_folds else 10
    if train_size is None:
        train_size = 1 - 1 / outer_folds if outer_folds else 0.5
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    if max_train is not None:
        check_count("max_train", max_train, 2)
    if not (isinstance(train_size, Real) and 0 < float(train_size) < 1):
        check_count("train_size, unless it is a share between 0 and 1,", train_size, 2)
    models = named_models(models)
    task = task_of(models, positive, normal, quantile)
    draws = [
        Draw(Noise(), derive_seed(seed, k), train_size, max_train, scaling, task, outer_folds) for k in range(repeats)
    ]
    saved = Store(None if store is True else store) if store else None
    with temporary_imports():  # a module that only the trials import is read afresh by the next call
        label = normal if positive is None else positive
        layout = Layout(models, datasets, noise, tuning, draws, label, measure, saved)
        run = {
            "started": datetime.now(UTC).isoformat(timespec="microseconds"),
            "protocol": layout.protocol() | {"seed": int(seed)},
            "versions": versions(),
            "trials": layout.rows,
        }
        with runner(n_jobs, scheduler) as run_jobs:
            if saved:
                saved.begin(fingerprint(layout.rows), run)
                for name, reason in layout.unseen.items():
                    warnings.warn(f"the trials of {name!r} are never reused, since their code {reason}", stacklevel=2)
            work = _Work(run_jobs, saved, progress, dict(layout.saved))
            work.finish("LS-SVM tuning", layout.searches)
            reused = work.finish("Trials", layout.trial_jobs(work.records))
    result = Comparison.from_records(run, work.records.get, reused)
    for message, category in (
        (result.failure_note(), FitFailedWarning),
        (result.skipped_note(), FitFailedWarning),
        (result.uncertified_note(), NotCertifiedWarning),
    ):
        if message:
            warnings.warn(message, category, stacklevel=2)
    return result


@dataclass
class _Work:
    """Runs jobs behind a progress bar, and keeps their records."""

    run_jobs: Runner
    store: Store | None
    progress: bool
    records: dict[str, Record]

    def finish(self, title: str, jobs: Mapping[str, Job]) -> int:
        """Get a record for every job, and say how many came from the store."""
        waiting = {key: job for key, job in jobs.items() if key not in self.records}
        reused = len(jobs) - len(waiting)
        if not waiting:
            return reused
        console = Console(stderr=True)
        shown = self.progress and (console.is_terminal or console.is_jupyter)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=console, transient=True, disable=not shown) as bar:
            task = bar.add_task(title, total=len(jobs), completed=reused)
            with closing(self.run_jobs(waiting)) as results:
                for key, record in results:
                    if self.store:
                        self.store.put(key, record)
                    self.records[key] = record
                    bar.advance(task)
        return reused
