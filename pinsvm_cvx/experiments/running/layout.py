"""Every trial of a comparison and the shared searches before them, each under a key of its content."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any
from uuid import uuid4

from sklearn import get_config

from pinsvm_cvx.experiments.running import inputs
from pinsvm_cvx.experiments.running.jobs import Job, changed_config
from pinsvm_cvx.experiments.running.trial import Measure, run_trial, tune_shared
from pinsvm_cvx.experiments.statistics.overlap import Sharing, sharing_of
from pinsvm_cvx.experiments.store.fingerprint import Contents, contents, fingerprint, versions
from pinsvm_cvx.experiments.store.folder import Record, Store
from pinsvm_cvx.experiments.store.reads import FileDigests
from pinsvm_cvx.experiments.trials import fit_data
from pinsvm_cvx.experiments.trials.splits import Draw, Noise, Source
from pinsvm_cvx.experiments.trials.tasks import Task
from pinsvm_cvx.reporting.latex import Latex


class Layout:
    """The jobs of a comparison.

    `draws` has one draw for each repeat, and `label` is the positive or the normal class that the user named.

    Attributes
    ----------
    rows : list of dict
        The labels and the key of each trial.
    searches : dict
        The jobs of the shared searches, by key.
    saved : dict
        The records of the store that still hold, by key.
    unseen : dict
        For each model whose trials cannot be fingerprinted, the reason.
    """

    def __init__(
        self,
        models: dict[str, Any],
        datasets: Any,
        noise: Any,
        tuning: Any,
        draws: list[Draw],
        label: Any,
        measure: Measure | None,
        store: Store | None,
    ) -> None:
        self.models, self.task = models, draws[0].task
        self.noises = inputs.noise_conditions(noise)
        self.shared, nested = inputs.tuning_stages(tuning)
        self.kernels = self.shared.kernels(self.models) if self.shared else {}
        self.plans = nested.plans(self.models, self.task) if nested else {}
        self.sources = inputs.named_sources(datasets, self.task.kind)
        self.draws, self.measure, self.store = draws, measure, store
        self.sharing: dict[str, Sharing] = {}
        self.tasks: dict[str, Task] = {}
        self._notes: dict[str, list[str]] = {}
        self.rows: list[Record] = []
        self.searches: dict[str, Job] = {}
        self.saved: dict[str, Record] = {}
        self.unseen: dict[str, str] = {}
        self._trials: dict[str, tuple[Job, str | None]] = {}
        self._contents: dict[tuple[int, ...], Contents] = {}
        self._files, self._call = FileDigests(), uuid4().hex
        self._config = get_config()
        self._changed_config = sorted(changed_config(self._config).items())
        for name, own_label in inputs.label_for(label, self.sources).items():
            try:
                self._check_data(name, own_label)
            except ValueError as error:
                raise ValueError(f"data set {name!r}: {error}") from error
        self.data_keys = {
            name: fingerprint(s if callable(s) else (s.X, s.y, s.X_test, s.y_test, s.gaps, s.row_data, s.extra_rows))
            for name, s in self.sources.items()
        }
        for dataset, noise, (repeat, draw) in product(self.sources, self.noises, enumerate(draws)):
            folds = draw.folds if self.sharing[dataset].has_folds else None  # a given test part is kept
            shared = Noise() if noise.is_clean else noise  # all kinds share level 0
            for fold in range(folds or 1):
                labels = {
                    "dataset": str(dataset),
                    "noise": noise.name,
                    "level": noise.level,
                    "repeat": repeat,
                    "fold": fold,
                }
                self._add_split(labels, replace(draw, noise=shared, task=self.tasks[dataset], folds=folds, fold=fold))

    def _check_data(self, name: str, label: Any) -> None:
        """Find a data set's task and design, and raise what would fail all its trials."""
        source = self.sources[name]
        uncoded = self.draws[0].uncoded(source)
        fit_data.check(self.models, uncoded)
        self._notes[name] = [*getattr(source, "notes", ()), *fit_data.notes(self.models, uncoded)]
        task = self.tasks[name] = self.task.on(uncoded, label)
        draw = replace(self.draws[0], task=task)
        for noise in self.noises:
            data = replace(draw, noise=noise).checked(task.coded(uncoded))
            if self.shared:
                self.shared.check(data, task.kind)
            if self.plans and task.kind == "detection":
                task.tuning_folds(data, next(iter(self.plans.values())).folds, seed=0)
        self.sharing[name] = sharing_of(source, draw, len(self.draws))

    def _add_split(self, labels: Record, draw: Draw) -> None:
        source, sharing = self.sources[labels["dataset"]], self.sharing[labels["dataset"]]
        # The kind of noise may be a user's function, so it is counted with the job's code.
        numbers = replace(draw, noise=Noise(level=draw.noise.level))
        split = fingerprint((versions(), self.data_keys[labels["dataset"]], numbers, *self._changed_config))
        searches = {}
        for kernel in dict.fromkeys(self.kernels.values()):
            job = self._job(tune_shared, source, draw, (self.shared, kernel))
            searches[kernel] = self._key(split, job)
            self.searches[searches[kernel]] = job
        for name, model in self.models.items():
            search = searches[self.kernels[name]] if name in self.kernels else None
            job = self._job(run_trial, source, draw, (sharing, model, self.plans.get(name), self.measure))
            key = self._key((split, search), job)
            self._trials[key] = job, search
            self.rows.append(labels | {"model": str(name), "seed": draw.seed, "key": key, "search": search})
            if job.contents.unseen:
                self.unseen[name] = job.contents.unseen

    def _job(self, function: Any, source: Source, draw: Draw, arguments: tuple[Any, ...]) -> Job:
        code = source if callable(source) else None, draw.noise.kind, *arguments
        if (identity := tuple(map(id, code))) not in self._contents:
            self._contents[identity] = contents(code)
        return Job(function, source, (draw, *arguments), code, self._contents[identity], self._config)

    def _key(self, before: Any, job: Job) -> str:
        """The job's key. A record whose files have changed stays with its own run, and the job takes the next key."""
        # What cannot be fingerprinted gets a key that no other call and no other model has.
        unique = job.contents.unseen and (self._call, id(job.contents))
        key = fingerprint((before, job.contents.digest, unique))
        while self.store and (record := self.store.get(key)) and "error" not in record:  # failures are tried again
            if self._files.are_current(record.get("reads", {})):
                self.saved[key] = record
                break
            key = fingerprint(key)
        return key

    def trial_jobs(self, records: Mapping[str, Record]) -> dict[str, Job]:
        """The trials, given the shared searches; a failed search leaves none."""
        jobs = {}
        for key, (job, search) in self._trials.items():
            chosen = records[search].get("chosen") if search else {}
            if chosen is not None:
                jobs[key] = job._replace(arguments=(*job.arguments, chosen))
        return jobs

    def protocol(self) -> Record:
        """All that a reader needs to know of the experiment, in the types of JSON."""
        first = self.draws[0]
        return {
            "task": self.task.kind,
            "metric": self.task.metric,
            "quantile": self.task.quantile if self.task.kind == "regression" else None,
            "models": {name: " ".join(repr(model).split()) for name, model in self.models.items()},
            "datasets": {
                name: {
                    "fingerprint": self.data_keys[name],
                    "split": self.sharing[name].design,
                    "label": None if self.tasks[name].label is None else str(self.tasks[name].label),
                    "notes": self._notes[name],
                }
                for name in self.sources
            },
            "latex": {"models": _latex_of(self.models), "datasets": _latex_of(self.sources)},
            "noise": [[noise.name, noise.level] for noise in self.noises],
            "lssvm": self.shared and self.shared.described() | {"models": list(self.kernels)},
            "nested": {name: plan.described() for name, plan in self.plans.items()},
            "repeats": len(self.draws),
            "outer_folds": first.folds and int(first.folds),
            "train_size": float(first.train_size),
            "max_train": first.max_train and int(first.max_train),
            "scaling": first.scaling,
        }


def _latex_of(names: Iterable[str]) -> dict[str, str]:
    return {str(name): name.code for name in names if isinstance(name, Latex)}
