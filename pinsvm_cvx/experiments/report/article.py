"""The tables that a paper prints: scores with means, ranks and marks of significance, and the rank tests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments.report import summaries, wording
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
_NO_NOISE = "No noise"
# The kinds of noise that change nothing at level 0.
_NOISE = {
    "gaussian": "Gaussian noise on the training features",
    "gaussian-both": "Gaussian noise on all features",
    "labels": "Label noise",
    "targets": "Gaussian noise on the targets",
    "target-outliers": "Outlying targets",
    "outliers": "Outlying rows",
    "boundary": "Noise around the boundary",
    "uniform": "Uniform noise on the training features",
}


def by_noise(result: Analysis) -> Iterator[tuple[str, Analysis]]:
    """The part of a comparison at each kind and level of noise, with its name.

    All kinds have the same trials at level 0, so those come once.
    """
    has_had_clean = False
    for noise, level in result.trials[["noise", "level"]].drop_duplicates().itertuples(index=False):
        part = result.select(noise=noise, level=level)
        if level != 0 or noise not in _NOISE:
            yield f"{_NOISE.get(noise, f'Noise {noise}')}, level {level:g}", part
        elif not has_had_clean:
            has_had_clean = True
            yield _NO_NOISE, part


def results_table(
    result: Analysis, metric: Metric, reference: str | None, alpha: float, parameters: bool = False, times: bool = False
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
        if len(parts) > 1 or name != _NO_NOISE:
            table.add([name], rule=True)
        table.add_datasets(part, parameters, times)
        table.add_means(part)
    return Table(
        title=f"{metric.heading}: mean ± standard deviation.",
        headers=["Data set", *map(result.name_of, models)],
        rows=table.rows,
        notes=table.notes(result, parameters, times) + result.problems(),
        bold=table.bold,
        marks=table.marks,
        rules=table.rules,
        details=table.details,
        label="tab:" + re.sub("[^A-Za-z0-9]", "-", metric.name),
    )


@dataclass
class _Rows:
    """The table as it is built row by row, and what its notes will have to explain."""

    metric: Metric
    models: list[str]
    reference: str
    alpha: float
    rows: list[list[str]] = field(default_factory=list)
    bold: set[tuple[int, int]] = field(default_factory=set)
    marks: dict[tuple[int, int], str] = field(default_factory=dict)
    rules: set[int] = field(default_factory=set)
    details: set[int] = field(default_factory=set)
    tests: list[str] = field(default_factory=list)  # the names of those that were used
    counts: list[int] = field(default_factory=list)  # of the data sets behind each row of means
    parameters: dict[str, list[str]] = field(default_factory=dict)  # their names, by model
    has_mixed_rows: bool = False  # whether a row holds different parameters for different models

    def add(self, row: list[str], best: Any = (), rule: bool = False, is_detail: bool = False) -> None:
        """`best` has the positions of the models that are to be bold."""
        i = len(self.rows)
        self.rows.append(row)
        self.bold |= {(i, 1 + j) for j in best}
        if rule:
            self.rules.add(i)
        if is_detail:
            self.details.add(i)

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
                    self.tests.append(row.test)
                    if row.p_holm < self.alpha:
                        self.mark(row.model, row.difference * self.metric.direction)
            if parameters:
                self.add_parameters([_commonest_setting(own) for own in by_model])
            if times:
                self.add_times(part, by_model)

    def add_times(self, part: Analysis, by_model: list[pd.DataFrame]) -> None:
        """All data sets of the `part` get one unit. A model that was not tuned has a dash for that time."""
        for column, name in _TIMES.items():
            if part.trials[column].any():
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
        self.counts.append(len(scores))
        means = scores.mean().reindex(self.models)
        entries = ["-" if np.isnan(mean) else self.metric.shown(mean * self.metric.direction) for mean in means]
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
            tests = "; or ".join(EXPLANATIONS[test] for test in dict.fromkeys(self.tests))
            marks = f"{WORSE} and {BETTER} mark a model that is significantly worse or better than "
            notes.append(
                joined(marks, name, f" (p < {self.alpha:g} after Holm's correction in its row). Test: {tests}.")
            )
        for n in dict.fromkeys(self.counts):
            if n > 1 and len(self.models) > 1:
                ending = f" on {n} data sets. {summaries.threshold_note(n, self.alpha)}"
                notes.append(joined("W/T/L counts the wins, ties and losses of ", name, ending))
        if set(self.counts) - {result.trials["dataset"].nunique()} or not result.failures.empty:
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
        return notes + wording.class_notes(result.protocol, self.metric)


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
    """A float is rounded to so many significant digits, and then shown as 1200 and not as 1.2e+03."""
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
