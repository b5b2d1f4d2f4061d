"""`compare`: lay out the trials, run those that the store lacks, and gather the results."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from pinsvm_cvx.data.datasets import Scaling
from pinsvm_cvx.experiments import inputs
from pinsvm_cvx.experiments.fingerprint import UNREADABLE, fingerprint, versions
from pinsvm_cvx.experiments.nested import Plan
from pinsvm_cvx.experiments.results import Comparison
from pinsvm_cvx.experiments.settings import check_count, parameters
from pinsvm_cvx.experiments.splits import Draw, Noise, derive_seed
from pinsvm_cvx.experiments.store import Store
from pinsvm_cvx.experiments.trial import Measure, Record, run_trial, tune_shared
from pinsvm_cvx.experiments.workers import Job, Runner, runner


def compare(
    models: Any,
    datasets: Any,
    noise: Any = None,
    tuning: Any = None,
    repeats: int = 10,
    *,
    train_size: float = 0.5,
    max_train: int | None = None,
    scaling: Scaling = "standard",
    measure: Measure | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    scheduler: Any = None,
    store: str | Path | bool | None = True,
    progress: bool = True,
) -> Comparison:
    """Run every model on every data set, at every noise level, on the same repeated splits.

    Parameters
    ----------
    models : dict or list
        scikit-learn classifiers, pipelines or losses. A `random_state` left at None is set from `seed`.
    datasets : dict or list
        Each is a `Dataset`, `(X, y)`, `(X, y, X_test, y_test)`, a file, the name of a UCI problem, or a
        function from a seed to a fresh sample. A test part that is given is kept in every repeat.
    noise : list of float, dict, or list of `Noise`, optional
        Levels of Gaussian noise on the training features, or `{kind: levels}` with the kinds of `Noise`.
    tuning : None, "nested", "lssvm", dict, `Nested` or `LSSVM`
        None fits the models as given, and a dict is the grid of `Nested`. With `[LSSVM(), Nested(grid)]`
        the nested search starts from what LS-SVM chose.
    repeats : int
    train_size : float or int
        The share or the number of rows in the stratified training part.
    max_train : int, optional
        A cap on the training rows.
    scaling : "standard", "range" or "none"
        Fitted to the training part, after the noise.
    measure : callable, optional
        `measure(fitted model, Dataset as the model saw it)` gives a dict of further numbers for each trial.
    seed : int
    n_jobs : int
        Worker processes, as in joblib; -1 is one for each core. Results do not depend on it.
    scheduler : str or distributed.Client, optional
        A Dask scheduler that runs the trials instead.
    store : path or bool
        Where trials are saved as they end, and taken from if nothing about them has changed. True is
        $PINSVM_STORE or the user's cache; False saves nothing.
    progress : bool
        Show a progress bar, if there is a terminal.

    Returns
    -------
    Comparison
        Its `trials` is a data frame with a row for each trial. A failed trial is a row with an `error`;
        failures and uncertified fits also raise a warning.
    """
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    if max_train is not None:
        check_count("max_train", max_train, 2)
    if not (isinstance(train_size, Real) and 0 < float(train_size) < 1):
        check_count("train_size, unless it is a share between 0 and 1,", train_size, 2)
    draws = [Draw(Noise(), derive_seed(seed, k), train_size, max_train, scaling) for k in range(repeats)]
    layout = _Layout(models, datasets, noise, tuning, draws, measure)
    run = {
        "started": datetime.now(UTC).isoformat(timespec="microseconds"),
        "protocol": layout.protocol() | {"seed": int(seed)},
        "versions": versions(),
        "trials": layout.rows,
    }
    saved = Store(None if store is True else store) if store else None
    with runner(n_jobs, scheduler) as run_jobs:
        if saved:
            saved.begin(fingerprint(layout.rows), run)
        work = _Work(run_jobs, saved, progress)
        work.finish("LS-SVM tuning", layout.searches)
        reused = work.finish("Trials", layout.trial_jobs(work.records))
    result = Comparison.from_records(run, work.records.get, reused)
    for message, category in (
        (result.failure_note(), FitFailedWarning),
        (result.uncertified_note(), ConvergenceWarning),
    ):
        if message:
            warnings.warn(message, category, stacklevel=2)
    return result


class _Layout:
    """Every trial of a comparison and the shared searches before them, each under a key of its content."""

    def __init__(
        self, models: Any, datasets: Any, noise: Any, tuning: Any, draws: list[Draw], measure: Measure | None
    ) -> None:
        self.models = inputs.named_models(models)
        self.noises = inputs.noise_conditions(noise)
        self.shared, nested = inputs.tuning_stages(tuning)
        self.kernels = self.shared.kernels(self.models) if self.shared else {}
        self.plans = nested.plans(self.models) if nested else {}
        self.sources = inputs.named_sources(datasets)
        self.draws, self.measure = draws, measure
        self.rows: list[Record] = []
        self.searches: dict[str, Job] = {}
        self._trials: dict[str, tuple[Any, Draw, str, str | None]] = {}
        self._check_data()
        self._lay_out()

    def _check_data(self) -> None:
        for (name, source), noise in product(self.sources.items(), self.noises):
            try:
                data = replace(self.draws[0], noise=noise).checked(source)
                if self.shared:
                    self.shared.check(data)
            except ValueError as error:
                raise ValueError(f"data set {name!r}: {error}") from error

    def _lay_out(self) -> None:
        self.data_keys = {
            name: fingerprint(s if callable(s) else (s.X, s.y, s.X_test, s.y_test, s.gaps))
            for name, s in self.sources.items()
        }
        model_keys = {
            name: fingerprint((model, _variants(model, self.plans.get(name)), self.measure))
            for name, model in self.models.items()
        }
        for name, key in [*self.data_keys.items(), *model_keys.items()]:
            if key.startswith(UNREADABLE):
                message = f"{name!r} holds something that cannot be pickled, so its trials are never reused"
                warnings.warn(message, stacklevel=4)
        for (dataset, source), noise, (repeat, draw) in product(
            self.sources.items(), self.noises, enumerate(self.draws)
        ):
            draw = draw if noise.is_clean else replace(draw, noise=noise)  # all kinds share their level 0
            split = fingerprint((versions(), self.data_keys[dataset], draw))
            for name in self.models:
                search = None
                if name in self.kernels:
                    search = fingerprint((split, self.shared, self.kernels[name]))
                    self.searches[search] = Job(tune_shared, source, (draw, self.shared, self.kernels[name]))
                key = fingerprint((split, search, model_keys[name]))
                self._trials[key] = source, draw, name, search
                labels = {"dataset": dataset, "noise": noise.name, "level": noise.level, "repeat": repeat}
                self.rows.append(labels | {"model": name, "seed": draw.seed, "key": key, "search": search})

    def trial_jobs(self, records: Mapping[str, Record]) -> dict[str, Job]:
        """The trials, given the shared searches; a failed search leaves none."""
        jobs = {}
        for key, (source, draw, name, search) in self._trials.items():
            chosen = records[search].get("chosen") if search else {}
            if chosen is not None:
                arguments = draw, self.models[name], chosen, self.plans.get(name), self.measure
                jobs[key] = Job(run_trial, source, arguments)
        return jobs

    def protocol(self) -> Record:
        """All that a reader needs to know of the experiment, in the types of JSON."""
        first = self.draws[0]
        return {
            "models": {name: " ".join(repr(model).split()) for name, model in self.models.items()},
            "datasets": {
                name: {
                    "fingerprint": self.data_keys[name],
                    "split": "drawn" if callable(s) else "random" if s.y_test is None else "fixed",
                    "notes": list(getattr(s, "notes", ())),
                }
                for name, s in self.sources.items()
            },
            "noise": [[noise.name, noise.level] for noise in self.noises],
            "lssvm": self.shared and self.shared.described() | {"models": list(self.kernels)},
            "nested": {name: plan.described() for name, plan in self.plans.items()},
            "repeats": len(self.draws),
            "train_size": float(first.train_size),
            "max_train": first.max_train and int(first.max_train),
            "scaling": first.scaling,
        }


def _variants(model: Any, plan: Plan | None) -> Any:
    """The plan with the model at each of its settings: a family of losses may change at one value only."""
    return plan and (plan, [clone(model).set_params(**clone(parameters(model, s, 1.0), safe=False)) for s in plan.grid])


@dataclass
class _Work:
    run_jobs: Runner
    store: Store | None
    progress: bool
    records: dict[str, Record] = field(default_factory=dict)

    def finish(self, title: str, jobs: Mapping[str, Job]) -> int:
        """Get a record for every job, and say how many came from the store. Failures are tried again."""
        for key in jobs:
            if self.store and (record := self.store.get(key)) and "error" not in record:
                self.records[key] = record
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
