"""The tables of a comparison, from its data frame of trials."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments.statistics.differences import EXPLANATIONS
from pinsvm_cvx.experiments.statistics.records import CELL
from pinsvm_cvx.experiments.statistics.significance import DIGITS, RankTests, wins_needed
from pinsvm_cvx.experiments.trials.metrics import BASELINES, METRICS, Metric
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
    title = metric.title
    title = f"{title[0].upper()}{title[1:]}: mean ± standard deviation, with the best mean marked"
    return Table(title, headers, rows, notes, bold, len(labels))


def best(by_model: list[pd.DataFrame], metric: Metric) -> list[int]:
    """The positions of the models with the best mean. One that lacks a split is not comparable, and never best."""
    means = metric.sign * np.array([own[metric.name].astype(float).mean(skipna=False) for own in by_model]).round(
        DIGITS
    )
    if len(means) < 2 or not metric.sign or np.isnan(means).all():
        return []
    return np.flatnonzero(means == np.nanmax(means)).tolist()


def entry(trials: pd.DataFrame, metric: Metric) -> str:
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
    if 2.0 ** (1 - tests.datasets) * len(models) * (len(models) - 1) / 2 >= alpha:
        notes.append(f"With so few data sets no pair can reach p < {alpha}, however large its difference.")
    title = f"Mean ranks in {metric.title} and Wilcoxon-Holm p-values, marked below {alpha}"
    return Table(title, ["", "Rank", *map(name_of, models)], rows, notes, bold)


def differences_table(differences: pd.DataFrame, metric: Metric, name_of: Namer) -> Table:
    rows = [
        [
            *(
                name_of(row.dataset, "datasets"),
                row.noise,
                f"{row.level:g}",
                name_of(row.model),
                metric.shown(row.difference),
            ),
            *(
                ["-"] * 3
                if np.isnan(row.p)
                else [metric.shown(row.standard_error), f"{row.p:.2g}", f"{row.p_holm:.2g}"]
            ),
            row.test,
        ]
        for row in differences.itertuples()
    ]
    headers = ["Data set", "Noise", "Level", "Model", "Difference", "Standard error", "p", "Holm's p", "Test"]
    title = f"Paired differences from {differences['reference'].iloc[0]}, in {metric.title}"
    notes = [f'Test "{name}": {EXPLANATIONS[name]}.' for name in differences["test"].unique()]
    notes.append("Holm's p is corrected for the number of rows in this table.")
    return Table(title, headers, rows, notes, labels=4)


def labels_by_dataset(protocol: dict[str, Any]) -> str:
    """The positive or the normal class of each data set, in words."""
    labels = {name: data.get("label") or "the mean over all classes" for name, data in protocol["datasets"].items()}
    if len(set(labels.values())) == 1:
        return next(iter(labels.values()))
    return ", ".join(f"{label} in {name}" for name, label in labels.items())


def class_notes(protocol: dict[str, Any], metric: Metric) -> list[str]:
    """Which class a precision, a recall or an F1 is of."""
    if not metric.is_score or metric.name not in ("f1", "precision", "recall"):
        return []
    is_detection = protocol["task"] == "detection"
    return [f"Positive class: {'the outliers' if is_detection else labels_by_dataset(protocol)}."]


def scoring_words(scoring: str) -> str:
    return METRICS[scoring].words if scoring in METRICS else scoring.replace("_", " ")


def ways_of_splitting(protocol: dict[str, Any], splits: Collection[str]) -> str:
    size = protocol["train_size"]
    stratified = "" if protocol["task"] == "regression" else "stratified "
    ways = {
        "random": f"{stratified}splits that train on {f'{100 * size:g}%' if size < 1 else f'{size:.0f}'} of the rows",
        "folds": f"{stratified}{protocol['outer_folds']}-fold cross-validation",
        "fixed": "the given test part",
        "drawn": "fresh samples",
        "unmatched": "samples that may share rows",
        "unmatched folds": f"{protocol['outer_folds']}-fold cross-validation of samples that may share rows",
    }
    return " or ".join(way for key, way in ways.items() if key in splits)


def data_notes(protocol: dict[str, Any]) -> list[str]:
    """What was done to each data set."""
    datasets, notes = protocol["datasets"], []
    kept = [name for name in datasets if datasets[name]["split"] not in ("folds", "unmatched folds")]
    if protocol["outer_folds"] and kept:
        notes.append(f"Scored on their own test part, and not in folds: {', '.join(kept)}.")
    if protocol["task"] == "detection":
        notes.append(f"Detectors are fitted to the training rows of the normal class: {labels_by_dataset(protocol)}.")
    return notes + [f"{name}: {note}." for name, data in datasets.items() for note in data["notes"]]


def protocol_notes(protocol: dict[str, Any]) -> list[str]:
    """The protocol in a few sentences."""
    ways = ways_of_splitting(protocol, {data["split"] for data in protocol["datasets"].values()})
    cap = f", at most {protocol['max_train']} training rows" if protocol["max_train"] else ""
    notes = [
        f"Repeats: {protocol['repeats']}, on {ways}{cap}. Scaling: {protocol['scaling']}. Seed: {protocol['seed']}."
    ]
    shared, nested = protocol["lssvm"], protocol["nested"]
    if shared:
        notes.append(f"C and any RBF width are shared, from {shared['folds']}-fold cross-validation of LS-SVM.")
    if nested:
        tried = ", ".join(f"{name} {plan['budget']} of {plan['settings']}" for name, plan in nested.items())
        notes.append(f"Settings tried by nested {next(iter(nested.values()))['folds']}-fold tuning: {tried}.")
        for parameter in dict.fromkeys(parameter for plan in nested.values() for parameter in plan["grid"]):
            if without := [name for name, plan in nested.items() if parameter not in plan["grid"]]:
                notes.append(f"The search leaves out {parameter} for: {', '.join(without)}.")
    tuned = {*nested, *(shared["models"] if shared else ())}
    if untuned := [name for name in protocol["models"] if name not in tuned]:
        notes.append(f"Not tuned: {', '.join(untuned)}." if tuned else "No tuning: the models are fitted as given.")
    return notes + data_notes(protocol)
