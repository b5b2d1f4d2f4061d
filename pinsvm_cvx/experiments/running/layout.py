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

    `draws` has one draw for each repeat, and `label` is the positive or the normal class that the user named. A
    *shared search* is the LS-SVM tuning of one split, whose choice all the models of one kernel take.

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
        self.models = models
        self.draws = draws
        self.measure = measure
        self.store = store
        self.task = draws[0].task
        self.noises = inputs.noise_conditions(noise)
        self.lssvm, nested = inputs.tuning_stages(tuning)
        self.kernels = self.lssvm.kernels(models) if self.lssvm else {}
        self.plans = nested.plans(models, self.task) if nested else {}
        self.sources = inputs.named_sources(datasets, self.task.kind)

        # By the name of the data set.
        self.sharing: dict[str, Sharing] = {}
        self.tasks: dict[str, Task] = {}
        self._notes: dict[str, list[str]] = {}
        for name, own_label in inputs.label_for(label, self.sources).items():
            try:
                self._check_data(name, own_label)
            except ValueError as error:
                raise ValueError(f"data set {name!r}: {error}") from error
        self.data_keys = {name: _data_key(source) for name, source in self.sources.items()}

        self.rows: list[Record] = []
        self.searches: dict[str, Job] = {}
        self.saved: dict[str, Record] = {}
        self.unseen: dict[str, str] = {}
        self._trials: dict[str, tuple[Job, str | None]] = {}  # each with the key of its shared search
        self._contents: dict[tuple[int, ...], Contents] = {}  # so that the same objects are walked through once
        self._files = FileDigests()
        self._call = uuid4().hex  # tells this call of `compare` from all others
        self._config = get_config()
        self._changed_config = sorted(changed_config(self._config).items())
        for dataset, condition, repeat in product(self.sources, self.noises, range(len(draws))):
            self._add_repeat(dataset, condition, repeat)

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
            if self.lssvm:
                self.lssvm.check(data, task.kind)
            if self.plans and task.kind == "detection":
                task.tuning_folds(data, next(iter(self.plans.values())).folds, seed=0)
        self.sharing[name] = sharing_of(source, draw, len(self.draws))

    def _add_repeat(self, dataset: str, noise: Noise, repeat: int) -> None:
        labels = {"dataset": str(dataset), "noise": noise.name, "level": noise.level, "repeat": repeat}
        draw = replace(
            self.draws[repeat],
            noise=Noise() if noise.is_clean else noise,  # all kinds share their trials at level 0
            task=self.tasks[dataset],
            folds=self.draws[repeat].folds if self.sharing[dataset].has_folds else None,  # a given test part is kept
        )
        for fold in range(draw.folds or 1):
            self._add_split(labels | {"fold": fold}, replace(draw, fold=fold))

    def _add_split(self, labels: Record, draw: Draw) -> None:
        source, sharing = self.sources[labels["dataset"]], self.sharing[labels["dataset"]]
        # The kind of noise may be a user's function, so it is counted with the job's code.
        numbers = replace(draw, noise=Noise(level=draw.noise.level))
        split = fingerprint((versions(), self.data_keys[labels["dataset"]], numbers, *self._changed_config))
        searches = {}
        for kernel in dict.fromkeys(self.kernels.values()):
            job = self._job(tune_shared, source, draw, (self.lssvm, kernel))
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
        """The job's key, from its code and all that comes `before` it. Notes the stored record, if one still holds.

        A record whose files have changed stays with its own run, and the job takes the next key.
        """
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
            "lssvm": self.lssvm and self.lssvm.described() | {"models": list(self.kernels)},
            "nested": {name: plan.described() for name, plan in self.plans.items()},
            "repeats": len(self.draws),
            "outer_folds": first.folds and int(first.folds),
            "train_size": float(first.train_size),
            "max_train": first.max_train and int(first.max_train),
            "scaling": first.scaling,
        }


def _data_key(source: Source) -> str:
    """The fingerprint of a data set's values. Its name and its notes change no result."""
    if callable(source):
        return fingerprint(source)
    values = source.X, source.y, source.X_test, source.y_test
    return fingerprint((*values, source.gaps, source.row_data, source.extra_rows))


def _latex_of(names: Iterable[str]) -> dict[str, str]:
    return {str(name): name.code for name in names if isinstance(name, Latex)}
