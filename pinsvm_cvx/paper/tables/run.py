"""What every table is run with, and what it gives back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.data.uci import DataUnavailable, load_dataset
from pinsvm_cvx.experiments.engine import compare
from pinsvm_cvx.experiments.report.export import csv_text, latex_document, write_texts
from pinsvm_cvx.experiments.results import Comparison
from pinsvm_cvx.experiments.tuning.lssvm import LSSVM
from pinsvm_cvx.experiments.tuning.nested import Nested
from pinsvm_cvx.formulations import HingeSVM, PinSVM
from pinsvm_cvx.paper.tables import printed
from pinsvm_cvx.reporting.storage import OutputFolder
from pinsvm_cvx.reporting.text import Table

QUICK_DATASETS = ("monk1", "monk2", "monk3", "spect", "haberman", "ionosphere", "statlog")
TSVC_TUNING = Nested({printed.TSVC: {"delta": [0.01, 0.03, 0.1, 0.3]}}, folds=5)
MAX_TRAIN = 500  # Table V counts 500 multipliers for Magic and Spambase, although the text says half the rows


@dataclass
class TableRun:
    """The options that all tables share.

    Attributes
    ----------
    quick : bool
        A tenth of the repeats, but at least two, and only the small data sets.
    half : bool
        Train on half of Magic and Spambase, as the paper's text says, and not on 500 rows.
    data_dir : path, optional
        As in `load_dataset`.
    options : dict
        For `compare`: `seed`, `n_jobs`, `scheduler`, `store`, `progress`.
    required : collection of str
        The data sets without which a table is not made. Any other that cannot be loaded leaves its rows empty.
    unavailable : dict
        For each data set that could not be loaded, how to supply it.
    """

    quick: bool = False
    half: bool = False
    data_dir: str | Path | None = None
    options: dict[str, Any] = field(default_factory=dict)
    required: Collection[str] = ()
    unavailable: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def names(self) -> Sequence[str]:
        """The UCI problems of this run."""
        return QUICK_DATASETS if self.quick else printed.DATASETS

    @cached_property
    def datasets(self) -> list[Dataset]:
        found = []
        for name in self.names:
            try:
                found.append(load_dataset(name, self.data_dir))
            except DataUnavailable as error:
                self.unavailable[name] = str(error)
        return found

    def compare(self, models: Any, datasets: Any, repeats: int, **protocol: Any) -> Comparison:
        repeats = max(2, repeats // 10) if self.quick else repeats
        return compare(models, datasets, repeats=repeats, **protocol, **self.options)

    def compare_on_uci(self, models: Any, repeats: int, noise: Any, nested: Nested | None = None) -> Comparison:
        """Compare with C and σ from LS-SVM, and then whatever `nested` tunes."""
        if not self.datasets:
            raise DataUnavailable(next(iter(self.unavailable.values())))
        if missing := [name for name in self.required if name in self.unavailable]:
            raise DataUnavailable(self.unavailable[missing[0]])
        cap = None if self.half else MAX_TRAIN
        tuning = [LSSVM(max_rows=10_000), nested]  # enough for half of Magic
        return self.compare(models, self.datasets, repeats, noise=noise, tuning=tuning, max_train=cap, scaling="range")

    def notes(self, result: Comparison) -> list[str]:
        """What a reader must know of how a table was run."""
        trials, certified = result.trials, result.trials["certified"].sum()
        notes = [
            f"Repeats: {result.protocol['repeats']}. Seed: {result.protocol['seed']}. "
            f"Every convex fit was certified in {certified:,} of the {len(trials):,} trials.",
            result.failure_note(),
            result.skipped_note(),
            result.uncertified_note(),
            "A quick run, with too few repeats to judge the paper by." if self.quick else "",
        ]
        return list(filter(None, notes))


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction:
    """One table of a paper: its tables, a data frame of its cells, and the comparison behind it."""

    tables: list[Table]
    cells: pd.DataFrame
    comparison: Comparison

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.tables))

    def to_markdown(self) -> str:
        return "\n".join(table.to_markdown() for table in self.tables)

    _repr_markdown_ = to_markdown

    def save(self, folder: str | Path, name: str) -> list[Path]:
        texts = [self.to_markdown(), latex_document(self.tables, numbered=False), csv_text(self.cells)]
        names = file_names(name)
        with OutputFolder(folder).writing(names) as drafts:
            write_texts(drafts, dict(zip(names, texts, strict=True)))
        return [Path(folder) / name for name in names]


def file_names(table: str) -> list[str]:
    return [f"{table}.{suffix}" for suffix in ("md", "tex", "csv")]


def recorded_datasets(folder: Path, table: str) -> list[str]:
    """The UCI problems that have results in the saved table."""
    if not (file := folder / f"{table}.csv").exists():
        return list(printed.DATASETS)  # the table's other files may have any of them
    cells = pd.read_csv(file)
    names = set(cells.loc[cells["repeats"] > 0].iloc[:, 0])
    return [name for name in printed.DATASETS if name in names]


def convex_models(**parameters: Any) -> dict[str, Any]:
    """The columns that Tables I to IV share."""
    pins = {name: PinSVM(tau=tau, **parameters) for name, tau in printed.TAUS.items()}
    return pins | {printed.HINGE: HingeSVM(**parameters)}


def values(result: Comparison, metric: str, **labels: Any) -> pd.Series:
    """One value for each repeat of a cell, with accuracy in percent; empty if it was not run."""
    trials = result.trials
    found = trials[(trials[list(labels)] == pd.Series(labels)).all(axis=1)].reindex(columns=[metric])
    return found[metric].astype(float) * (100 if metric == "accuracy" else 1)
