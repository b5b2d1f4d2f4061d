"""The tables that a paper prints: scores with means, ranks and marks of significance, and the rank tests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments.report import summaries
from pinsvm_cvx.experiments.statistics import significance
from pinsvm_cvx.experiments.statistics.analysis import Analysis
from pinsvm_cvx.experiments.statistics.differences import EXPLANATIONS
from pinsvm_cvx.experiments.trials.metrics import Metric
from pinsvm_cvx.experiments.trials.settings import RELATIVE_C, RELATIVE_GAMMA
from pinsvm_cvx.reporting.latex import joined
from pinsvm_cvx.reporting.text import Table

WORSE, BETTER = "•", "◦"  # than the reference
_PARAMETERS = {RELATIVE_GAMMA: "rel. gamma"}
_TIMES = {"fit_seconds": "fit", "tune_seconds": "tuning"}
_NOISE = {
    "gaussian": "Gaussian noise on the training features",
    "gaussian-both": "Gaussian noise on all features",
    "labels": "Label noise",
    "targets": "Gaussian noise on the targets",
    "target-outliers": "Outlying targets",
    "outliers": "Outlying rows",
}


def by_noise(result: Analysis) -> Iterator[tuple[str, Analysis]]:
    """The part of a comparison at each kind and level of noise, with its name."""
    for noise, level in result.trials[["noise", "level"]].drop_duplicates().itertuples(index=False):
        is_clean = level == 0 and noise in _NOISE
        name = "No noise" if is_clean else f"{_NOISE.get(noise, f'Noise {noise}')}, level {level:g}"
        yield name, result.select(noise=noise, level=level)


def results_table(
    result: Analysis, metric: Metric, reference: str | None, alpha: float, parameters: bool, times: bool
) -> Table:
    """A row for each data set, then the mean, the mean rank and the reference's wins, at each level of noise."""
    significance.check_alpha(alpha)
    models = list(result.trials["model"].unique())
    if reference is not None and reference not in models:
        raise ValueError(f"the reference must be one of the models {models}; got {reference!r}")
    if parameters and not any(column.startswith("param_") for column in result.trials):
        raise ValueError("nothing was tuned, so there are no chosen parameters to show")
    reference = reference or next(iter(result.paired(metric.name)), models[0])
    table = _Rows(metric, models, reference, alpha)
    parts = list(by_noise(result))
    for name, part in parts:
        if len(parts) > 1 or name != "No noise":
            table.add([name], rule=True)
        table.add_datasets(part, parameters, times)
        table.add_means(part)
    title = f"{metric.title[0].upper()}{metric.title[1:]}: mean ± standard deviation."
    notes = table.notes(result, parameters, times) + result.problems()
    headers = ["Data set", *map(result.name_of, models)]
    label = "tab:" + re.sub("[^A-Za-z0-9]", "-", metric.name)
    return Table(title, headers, table.rows, notes, table.bold, 1, table.marks, table.rules, table.details, label)


@dataclass
class _Rows:
    metric: Metric
    models: list[str]
    reference: str
    alpha: float
    rows: list[list[str]] = field(default_factory=list)
    bold: set[tuple[int, int]] = field(default_factory=set)
    marks: dict[tuple[int, int], str] = field(default_factory=dict)
    rules: set[int] = field(default_factory=set)
    details: set[int] = field(default_factory=set)
    tests: dict[str, None] = field(default_factory=dict)
    counts: dict[int, None] = field(default_factory=dict)  # of the data sets behind the means
    parameters: dict[str, list[str]] = field(default_factory=dict)  # their names, by model
    has_mixed_rows: bool = False

    def add(self, row: list[str], best: Any = (), rule: bool = False, is_detail: bool = False) -> None:
        i = len(self.rows)
        self.rows.append(row)
        self.bold |= {(i, 1 + j) for j in best}
        self.rules |= {i} if rule else set()
        self.details |= {i} if is_detail else set()

    def mark(self, model: str, lead: float) -> None:
        """Mark a model in the last row. `lead` is positive if it beats the reference."""
        self.marks[len(self.rows) - 1, 1 + self.models.index(model)] = BETTER if lead > 0 else WORSE

    def add_datasets(self, part: Analysis, parameters: bool, times: bool) -> None:
        for dataset in part.trials["dataset"].unique():
            cell = part.select(dataset=dataset)
            by_model = [cell.trials[cell.trials["model"] == model] for model in self.models]
            entries = [summaries.entry(own, self.metric) for own in by_model]
            self.add([part.name_of(dataset, "datasets"), *entries], summaries.best(by_model, self.metric))
            scores = cell.paired(self.metric.name)
            if len(scores) and scores.shape[1] > 1 and self.reference in scores:
                for row in cell.differences(self.metric.name, self.reference).itertuples():
                    self.tests[row.test] = None
                    if row.p_holm < self.alpha:
                        self.mark(row.model, row.difference * (self.metric.sign or 1))
            if parameters:
                self.add_parameters([_commonest_setting(own) for own in by_model])
            for column, name in _TIMES.items():
                if times and part.trials[column].any():
                    unit, factor = ("ms", 1000) if part.trials[column].mean() < 1 else ("s", 1)
                    means = (_number(factor * own[column].mean() or np.nan, 2) for own in by_model)
                    self.add([f"{name} ({unit})", *means], is_detail=True)

    def add_parameters(self, chosen: list[dict[str, str]]) -> None:
        """Row k has each model's k-th parameter. If their names differ, a note gives them."""
        self.parameters |= {model: list(own) for model, own in zip(self.models, chosen, strict=True) if own}
        for k, pairs in enumerate(zip_longest(*(own.items() for own in chosen), fillvalue=(None, "-"))):
            name, *others = {name for name, _ in pairs if name}
            self.has_mixed_rows |= bool(others)
            self.add([f"param. {k + 1}" if others else name, *(value for _, value in pairs)], is_detail=True)

    def add_means(self, part: Analysis) -> None:
        scores = part.paired(self.metric.name).groupby("dataset").mean().round(significance.DIGITS)
        if scores.empty:
            return
        self.counts[len(scores)] = None
        means = scores.mean().reindex(self.models)
        entries = ["-" if np.isnan(mean) else self.metric.shown(mean * (self.metric.sign or 1)) for mean in means]
        self.add(["Mean", *entries], self._highest(means), rule=True)
        if scores.shape[1] < 2:
            return
        ranks = scores.rank(axis=1, ascending=False).mean().reindex(self.models)
        self.add(["Mean rank", *("-" if np.isnan(rank) else f"{rank:.2f}" for rank in ranks)], self._highest(-ranks))
        if len(scores) > 1 and self.reference in scores:
            wins = significance.sign_tests(scores, self.alpha).query("model == @self.reference")
            counts = {row.opponent: f"{row.wins}/{row.ties}/{row.losses}" for row in wins.itertuples()}
            self.add(["W/T/L", *(counts.get(model, "-") for model in self.models)])
            for row in wins[wins["significant"]].itertuples():
                self.mark(row.opponent, row.losses - row.wins)

    def _highest(self, values: pd.Series) -> Any:
        values = values.round(significance.DIGITS)
        return np.flatnonzero(values == values.max()).tolist() if self.metric.sign and values.count() > 1 else []

    def notes(self, result: Analysis, parameters: bool, times: bool) -> list[str]:
        name, notes = result.name_of(self.reference), []
        if self.tests:
            tests = "; or ".join(EXPLANATIONS[test] for test in self.tests)
            marks = f"{WORSE} and {BETTER} mark a model that is significantly worse or better than "
            notes.append(
                joined(marks, name, f" (p < {self.alpha:g} after Holm's correction in its row). Test: {tests}.")
            )
        for n in (n for n in self.counts if n > 1 and len(self.models) > 1):
            notes.append(
                joined(
                    "W/T/L counts the wins, ties and losses of ",
                    name,
                    f" on {n} data sets. {summaries.threshold_note(n, self.alpha)}",
                )
            )
        if self.counts.keys() - {result.trials["dataset"].nunique()} or not result.failures.empty:
            notes.append("Means, ranks and tests leave out each split on which some model has no result.")
        if parameters:
            unit = f"; {_PARAMETERS[RELATIVE_GAMMA]} is in multiples of 1 / (d Var X)"
            is_relative = f"param_{RELATIVE_GAMMA}" in result.trials
            notes.append(f"The parameters are the setting that tuning chose most often{unit if is_relative else ''}.")
        if self.has_mixed_rows:
            listed = [(result.name_of(model), f": {', '.join(own)}. ") for model, own in self.parameters.items()]
            notes.append(joined("Their names, in order. ", *(part for pair in listed for part in pair)))
        if times:
            notes.append("Times are means for one split, on one thread.")
        return notes + summaries.class_notes(result.protocol, self.metric)


def _commonest_setting(trials: pd.DataFrame) -> dict[str, str]:
    chosen = trials.filter(regex="^param_").dropna(axis=1, how="all").rename(columns=lambda c: c.removeprefix("param_"))
    # With a relative gamma, gamma itself differs in every split. A relative C is already part of C.
    chosen = chosen.drop(columns=[RELATIVE_C, *(["gamma"] if RELATIVE_GAMMA in chosen else [])], errors="ignore")
    if chosen.empty:
        return {}
    chosen = chosen.rename(columns=_PARAMETERS)
    shown = chosen[trials["error"].isna()].map(lambda v: "None" if pd.isna(v) else _number(v, 4))
    return dict(zip(shown.columns, shown.value_counts(sort=False).idxmax(), strict=True))


def _number(value: Any, digits: int) -> str:
    if not isinstance(value, float):
        return str(value)
    return "-" if np.isnan(value) else f"{float(f'{value:.{digits}g}'):g}"


def friedman_table(result: Analysis, metric: Metric, alpha: float) -> Table:
    """Friedman's, Iman and Davenport's and Nemenyi's statistics at each level of noise."""
    rows = []
    for name, part in by_noise(result):
        if part.can_rank(metric.name):
            t = part.tests(metric.name, alpha)
            statistics = (f"{value:.2f}" for value in (t.chi2, t.f, t.critical_f))
            rows.append([name, str(t.datasets), *statistics, f"{t.f_p:.2g}", f"{t.critical_difference:.2f}"])
    notes = [
        "N is the number of data sets, χ² is Friedman's statistic, and F is Iman and Davenport's, whose p-value is p. "
        f"Two mean ranks differ by Nemenyi's test if they are at least CD apart. Critical values are at {alpha:g}."
    ]
    return Table(f"Tests of the ranks in {metric.title}.", ["", "N", "χ²", "F", "Critical F", "p", "CD"], rows, notes)
