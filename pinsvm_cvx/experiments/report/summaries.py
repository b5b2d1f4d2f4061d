"""The tables that a comparison prints: its summary, wins, ranks and differences."""

from collections.abc import Callable
from math import comb

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments.statistics.differences import EXPLANATIONS
from pinsvm_cvx.experiments.statistics.records import CELL
from pinsvm_cvx.experiments.statistics.significance import DIGITS, RankTests, wins_needed
from pinsvm_cvx.experiments.trials.metrics import BASELINES, Metric
from pinsvm_cvx.reporting.text import Table

Namer = Callable[..., str]  # `Comparison.name_of`


def mean_and_deviation(values: pd.Series, metric: Metric) -> str:
    if values.count() < 2:
        return metric.shown(values.mean())
    size = max(abs(values.mean()), values.std())
    return f"{metric.shown(values.mean(), size)} ± {metric.shown(values.std(), size)}"


def baseline(trials: pd.DataFrame, metric: Metric, kind: str) -> float:
    """The score of the best constant prediction."""
    column = f"{BASELINES[kind][0]}_{metric.name}"
    return 0.5 if metric.name == "auc" else trials.groupby(["repeat", "fold"])[column].first().mean()


def summary_table(trials: pd.DataFrame, metric: Metric, kind: str, notes: list[str], name_of: Namer) -> Table:
    """Mean ± standard deviation over the repeats, for each data set, noise level and model."""
    models = list(trials["model"].unique())
    is_noisy = trials["level"].any() or (trials["noise"] != "gaussian").any()
    labels = ["Data set", "Noise", "Level"] if is_noisy else ["Data set"]
    rows, bold = [], set()
    for i, ((dataset, noise, level), cell) in enumerate(trials.groupby(CELL, sort=False)):
        row = [name_of(dataset, "datasets"), noise, f"{level:g}"][: len(labels)]
        by_model = [cell[cell["model"] == model] for model in models]
        bold |= {(i, len(labels) + j) for j in best(by_model, metric)}
        row += [entry(own, metric) for own in by_model]
        if metric.is_score:
            row.append("-" if np.isnan(constant := baseline(cell, metric, kind)) else metric.shown(constant))
        rows.append(row)
    headers = [*labels, *map(name_of, models), *([BASELINES[kind][1]] if metric.is_score else [])]
    title = f"{metric.heading}: mean ± standard deviation, with the best mean marked"
    return Table(title, headers, rows, notes, bold, labels=len(labels))


def best(by_model: list[pd.DataFrame], metric: Metric) -> list[int]:
    """The positions of the models with the best mean. One that lacks a split is not comparable, and never best."""
    means = np.array([own[metric.name].astype(float).mean(skipna=False) for own in by_model])
    means = metric.sign * means.round(DIGITS)
    if len(means) < 2 or not metric.sign or np.isnan(means).all():
        return []
    return np.flatnonzero(means == np.nanmax(means)).tolist()


def entry(trials: pd.DataFrame, metric: Metric) -> str:
    """The cell of one model's trials, which says if some are missing or uncertified."""
    values = trials[metric.name].dropna().astype(float)
    if values.empty:
        return "no result" if trials["error"].notna().any() else "-"
    partial = f" ({len(values)} of {len(trials)})" if len(values) < len(trials) else ""
    uncertified = " (uncertified)" if not trials["certified"].all() else ""
    return mean_and_deviation(values, metric) + partial + uncertified


def threshold_note(n: int, alpha: float) -> str:
    return f"The sign test at {alpha:g} needs {wins_needed(n, alpha):.2f} wins or losses, where two ties count as one."


def wins_table(wins: pd.DataFrame, metric: Metric, name_of: Namer, alpha: float = 0.05) -> Table:
    models = list(wins["model"].unique())
    counts = {(row.model, row.opponent): f"{row.wins}/{row.ties}/{row.losses}" for row in wins.itertuples()}
    rows = [[name_of(model), *(counts.get((model, opponent), "") for opponent in models)] for model in models]
    notes = ["One count for each data set and noise level, by the mean over the repeats."]
    won = wins[wins["significant"].fillna(False) & (wins["wins"] > wins["losses"])]
    bold = {(models.index(row.model), 1 + models.index(row.opponent)) for row in won.itertuples()}
    if wins["threshold"].notna().all():
        notes.append(threshold_note(int(wins[["wins", "ties", "losses"]].iloc[0].sum()), alpha))
    title = f"Wins/ties/losses of row against column, in {metric.title}"
    return Table(title, ["", *map(name_of, models)], rows, notes, bold)


def tests_table(tests: RankTests, metric: Metric, name_of: Namer) -> Table:
    models, alpha = list(tests.ranks.sort_values(kind="stable").index), tests.alpha
    p = tests.wilcoxon_holm
    rows = [
        [name_of(a), f"{tests.ranks[a]:.2f}", *("" if a == b else f"{p.loc[a, b]:.2g}" for b in models)] for a in models
    ]
    bold = {(i, j + 2) for i, a in enumerate(models) for j, b in enumerate(models) if p.loc[a, b] < alpha}
    notes = [f"Each of the {tests.datasets} data sets counts once, by its mean over repeats and noise levels."]
    if not np.isnan(tests.friedman):
        notes.append(tests.sentence())
    least_p = 2.0 ** (1 - tests.datasets)  # of Wilcoxon's test, when one model wins on every data set
    if least_p * comb(len(models), 2) >= alpha:
        notes.append(f"With so few data sets no pair can reach p < {alpha}, however large its difference.")
    title = f"Mean ranks in {metric.title} and Wilcoxon-Holm p-values, marked below {alpha}"
    return Table(title, ["", "Rank", *map(name_of, models)], rows, notes, bold)


def differences_table(differences: pd.DataFrame, metric: Metric, name_of: Namer) -> Table:
    rows = []
    for row in differences.itertuples():
        labels = [name_of(row.dataset, "datasets"), row.noise, f"{row.level:g}", name_of(row.model)]
        verdict = (
            ["-"] * 3 if np.isnan(row.p) else [metric.shown(row.standard_error), f"{row.p:.2g}", f"{row.p_holm:.2g}"]
        )
        rows.append([*labels, metric.shown(row.difference), *verdict, row.test])
    headers = ["Data set", "Noise", "Level", "Model", "Difference", "Standard error", "p", "Holm's p", "Test"]
    title = f"Paired differences from {differences['reference'].iloc[0]}, in {metric.title}"
    notes = [f'Test "{name}": {EXPLANATIONS[name]}.' for name in differences["test"].unique()]
    notes.append("Holm's p is corrected for the number of rows in this table.")
    return Table(title, headers, rows, notes, labels=4)
