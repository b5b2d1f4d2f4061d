"""The tables of a comparison, from its data frame of trials."""

from typing import Any

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments.differences import EXPLANATIONS
from pinsvm_cvx.experiments.export import Sheet
from pinsvm_cvx.experiments.significance import DIGITS, RankTests

CELL = ["dataset", "noise", "level"]
PERCENTAGES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "AUC"}
COSTS = {"nonzero": "nonzero multipliers", "fit_seconds": "seconds to fit", "tune_seconds": "seconds to tune"}


def metric_title(metric: str) -> str:
    return f"test {PERCENTAGES[metric]} (%)" if metric in PERCENTAGES else COSTS.get(metric, metric)


def shown(value: float, metric: str) -> str:
    if metric in PERCENTAGES:
        return f"{100 * value:.2f}"
    return f"{value:.1f}" if metric == "nonzero" else f"{value:.3g}"


def mean_and_deviation(values: pd.Series, metric: str) -> str:
    return shown(values.mean(), metric) + (f" ± {shown(values.std(), metric)}" if values.count() > 1 else "")


def majority(trials: pd.DataFrame, metric: str) -> float:
    """The score of always predicting the training part's largest class."""
    return 0.5 if metric == "auc" else trials.groupby("repeat")[f"majority_{metric}"].first().mean()


def summary_sheet(trials: pd.DataFrame, metric: str, notes: list[str]) -> Sheet:
    """Mean ± standard deviation over the repeats, for each data set, noise level and model."""
    models = list(trials["model"].unique())
    is_noisy = trials["level"].any() or (trials["noise"] != "gaussian").any()
    labels = ["Data set", "Noise", "Level"] if is_noisy else ["Data set"]
    rows, bold = [], set()
    for i, ((dataset, noise, level), cell) in enumerate(trials.groupby(CELL, sort=False)):
        row = [dataset, noise, f"{level:g}"][: len(labels)]
        by_model = [cell[cell["model"] == model] for model in models]
        # A mean over fewer splits is not comparable, so it cannot be the best.
        means = np.array([own[metric].astype(float).mean(skipna=False) for own in by_model]).round(DIGITS)
        if len(models) > 1 and (metric in PERCENTAGES or metric in COSTS) and not np.isnan(means).all():
            best = np.nanmin(means) if metric in COSTS else np.nanmax(means)
            bold |= {(i, len(labels) + int(j)) for j in np.flatnonzero(means == best)}
        row += [_entry(own, metric) for own in by_model]
        if metric in PERCENTAGES:
            row.append(shown(majority(cell, metric), metric) if cell["accuracy"].count() else "-")
        rows.append(row)
    headers = [*labels, *models, *(["Majority class"] if metric in PERCENTAGES else [])]
    title = metric_title(metric)
    title = f"{title[0].upper()}{title[1:]}: mean ± standard deviation, with the best mean marked"
    return Sheet(title, headers, rows, notes, bold, len(labels))


def _entry(trials: pd.DataFrame, metric: str) -> str:
    values = trials[metric].dropna().astype(float)
    if values.empty:
        return "no result" if trials["error"].notna().any() else "-"
    partial = f" ({len(values)} of {len(trials)})" if len(values) < len(trials) else ""
    uncertified = " (uncertified)" if not trials["certified"].all() else ""
    return mean_and_deviation(values, metric) + partial + uncertified


def wins_sheet(wins: pd.DataFrame, metric: str) -> Sheet:
    models = list(wins["model"].unique())
    counts = {(row.model, row.opponent): f"{row.wins}/{row.ties}/{row.losses}" for row in wins.itertuples()}
    rows = [[model, *(counts.get((model, opponent), "") for opponent in models)] for model in models]
    note = "One count for each data set and noise level, by the mean over the repeats."
    return Sheet(f"Wins/ties/losses of row against column, in {metric_title(metric)}", ["", *models], rows, [note])


def tests_sheet(tests: RankTests, metric: str, alpha: float = 0.05) -> Sheet:
    models = list(tests.ranks.sort_values(kind="stable").index)
    p = tests.wilcoxon_holm
    rows = [[a, f"{tests.ranks[a]:.2f}", *("" if a == b else f"{p.loc[a, b]:.2g}" for b in models)] for a in models]
    bold = {(i, j + 2) for i, a in enumerate(models) for j, b in enumerate(models) if p.loc[a, b] < alpha}
    notes = [f"Each of the {tests.datasets} data sets counts once, by its mean over repeats and noise levels."]
    if not np.isnan(tests.friedman):
        notes.append(f"Friedman's test that all models rank alike: p = {tests.friedman:.2g}.")
    if 2.0 ** (1 - tests.datasets) * len(models) * (len(models) - 1) / 2 >= alpha:
        notes.append(f"With so few data sets no pair can reach p < {alpha}, however large its difference.")
    title = f"Mean ranks in {metric_title(metric)} and Wilcoxon-Holm p-values, marked below {alpha}"
    return Sheet(title, ["", "Rank", *models], rows, notes, bold)


def differences_sheet(differences: pd.DataFrame, metric: str) -> Sheet:
    rows = [
        [
            *(row.dataset, row.noise, f"{row.level:g}", row.model, shown(row.difference, metric)),
            *(
                ["-"] * 3
                if np.isnan(row.p)
                else [shown(row.standard_error, metric), f"{row.p:.2g}", f"{row.p_holm:.2g}"]
            ),
            row.test,
        ]
        for row in differences.itertuples()
    ]
    headers = ["Data set", "Noise", "Level", "Model", "Difference", "Standard error", "p", "Holm's p", "Test"]
    title = f"Paired differences from {differences['reference'].iloc[0]}, in {metric_title(metric)}"
    notes = [f'Test "{name}": {EXPLANATIONS[name]}.' for name in differences["test"].unique()]
    notes.append("Holm's p is corrected for the number of rows in this table.")
    return Sheet(title, headers, rows, notes, labels=4)


def protocol_notes(protocol: dict[str, Any]) -> list[str]:
    """The protocol in a few sentences."""
    size, splits = protocol["train_size"], {data["split"] for data in protocol["datasets"].values()}
    ways = {
        "random": f"stratified splits that train on {f'{100 * size:g}%' if size < 1 else f'{size:.0f}'} of the rows",
        "fixed": "the given test part",
        "drawn": "fresh samples",
    }
    cap = f", at most {protocol['max_train']} training rows" if protocol["max_train"] else ""
    notes = [
        f"Repeats: {protocol['repeats']}, on {' or '.join(way for key, way in ways.items() if key in splits)}{cap}. "
        f"Scaling: {protocol['scaling']}. Seed: {protocol['seed']}."
    ]
    shared, nested = protocol["lssvm"], protocol["nested"]
    if shared:
        notes.append(f"C and any RBF width are shared, from {shared['folds']}-fold cross-validation of LS-SVM.")
    if nested:
        tried = ", ".join(f"{name} {plan['budget']} of {plan['settings']}" for name, plan in nested.items())
        notes.append(f"Settings tried by nested {next(iter(nested.values()))['folds']}-fold tuning: {tried}.")
    tuned = {*nested, *(shared["models"] if shared else ())}
    if untuned := [name for name in protocol["models"] if name not in tuned]:
        notes.append(f"Not tuned: {', '.join(untuned)}." if tuned else "No tuning: the models are fitted as given.")
    return notes + [f"{name}: {note}." for name, data in protocol["datasets"].items() for note in data["notes"]]
