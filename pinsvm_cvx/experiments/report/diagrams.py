"""The pictures of a comparison."""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments.report.wording import scoring_words
from pinsvm_cvx.experiments.statistics.significance import RankTests
from pinsvm_cvx.experiments.trials.metrics import METRICS, Metric
from pinsvm_cvx.experiments.trials.settings import RELATIVE_GAMMA
from pinsvm_cvx.plots import style
from pinsvm_cvx.reporting.escaping import plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS_IN_A_ROW = 4
_PAGE_INCHES = 5.2  # the width of a picture in a results section
_HEAT_MAP_INCHES = 5.6, 4
# A heat map has its scores written into it up to this size, and its values lie flat under up to this many columns.
_MOST_WRITTEN_CELLS, _MOST_WRITTEN_COLUMNS, _MOST_FLAT_TICKS = 48, 8, 6
_LIGHT = 0.6  # from this place in the colour map upwards, black shows better than white


def critical_difference(tests: RankTests, metric: Metric, test: str, ax: Axes | None) -> Axes:
    if test not in ("wilcoxon", "nemenyi"):
        raise ValueError(f"the test must be 'wilcoxon' or 'nemenyi'; got {test!r}")
    ax = _rank_diagram(tests, test, ax or _panels(1, (7.5, 1.3 + 0.25 * len(tests.ranks)))[0])
    if test == "wilcoxon":
        name = "Wilcoxon-Holm"
        overall = "" if np.isnan(tests.friedman) else f", Friedman p = {tests.friedman:.2g}"
    else:
        name = "Nemenyi's test"
        overall = f", {_nemenyi_words(tests)}"
    ax.set_title(
        f"Mean rank in {plot_text(metric.title)} on {tests.datasets} data sets{overall}\n"
        f"A bar's dots mark models that {name} does not tell apart at {tests.alpha}",
        fontsize="medium",
    )
    return ax


def nemenyi_panels(tests: Mapping[str, RankTests]) -> list[Axes]:
    """A diagram for each named test, as wide as a page of text."""
    k = max(len(own.ranks) for own in tests.values())
    panels = _panels(len(tests), (_PAGE_INCHES, 0.8 + 0.12 * k), across=1)
    for (name, own), ax in zip(tests.items(), panels, strict=True):
        _rank_diagram(own, "nemenyi", ax).set_title(f"{plot_text(name)}: {_nemenyi_words(own)}")
    return panels


def _nemenyi_words(tests: RankTests) -> str:
    return f"Iman-Davenport p = {tests.f_p:.2g}, CD = {tests.critical_difference:.2f}"


def _rank_diagram(tests: RankTests, test: str, ax: Axes) -> Axes:
    from scikit_posthocs import critical_difference_diagram

    k, alpha = len(tests.ranks), tests.alpha
    overall, p = (tests.friedman, tests.wilcoxon_holm) if test == "wilcoxon" else (tests.f_p, tests.nemenyi)
    if overall >= alpha:  # pairs are compared only once the test of all models has found some difference
        p = p.clip(lower=1.0)
    critical_difference_diagram(
        tests.ranks.rename(plot_text),
        p.rename(index=plot_text, columns=plot_text),
        alpha=alpha,
        ax=ax,
        label_fmt_left="{label} ({rank:.2f}) ",
        label_fmt_right=" ({rank:.2f}) {label}",
        text_h_margin=0.05 * k,
        color_palette=["0.25"] * k,
        elbow_props={"linewidth": 1},
        marker_props={"s": 14},
        crossbar_props={"color": style.RED, "linewidth": 3, "marker": "o"},
    )
    ax.set_xticks(range(1, k + 1))
    return ax


def against_noise(trials: pd.DataFrame, metric: Metric, ax: Axes | None, for_print: bool = False) -> list[Axes]:
    groups = list(trials.groupby(["dataset", "noise"], sort=False))
    if ax is not None and len(groups) > 1:
        raise ValueError("one ax holds one data set and kind of noise; `select` them first, or give no ax")
    if for_print:
        axes = _panels(len(groups), (_PAGE_INCHES / min(len(groups), 3), 1.9), across=3)
    else:
        axes = [ax] if ax else _panels(len(groups), (3.6, 2.9), legend_inches=1.6)
    unit = 100 if metric.is_percentage else 1
    for panel, ((dataset, noise), group) in zip(axes, groups, strict=True):
        for (model, own), (colour, marker) in zip(group.groupby("model", sort=False), style.line_looks(), strict=False):
            scores = (unit * own[metric.name].astype(float)).groupby(own["level"]).agg(["mean", "sem"])
            look: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 4, "capsize": 2, "linewidth": 1.2}
            panel.errorbar(scores.index, scores["mean"], scores["sem"], label=plot_text(model), **look)
        panel.set(title=plot_text(dataset), xlabel=f"noise level ({plot_text(noise)})", ylabel=plot_text(metric.title))
    legend: dict[str, Any] = {"title": "mean ± standard error", "frameon": False, "fontsize": "small"}
    if ax:
        ax.legend(**legend)
    elif for_print:
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    else:
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper", **legend)
    return axes


def heat_map(
    searches: pd.DataFrame, protocol: dict[str, Any], x: str | None, y: str | None, model: str | None, ax: Axes | None
) -> Axes:
    """A model's tuning scores over x and y.

    Each trial gives a cell its best score over the other parameters, and the trials are averaged.
    """
    models = list(searches["model"].unique())
    if not models:
        raise ValueError("a heat map shows tuning scores, and nothing was tuned; give `compare` a tuning")
    model = models[0] if model is None else model
    if model not in models:
        raise ValueError(f"{model!r} has no tuning scores; choose from {', '.join(models)}")
    tried = searches[searches["model"] == model]
    if model in protocol["nested"]:
        grid, scoring = protocol["nested"][model]["grid"], protocol["nested"][model]["scoring"]
    else:  # a shared LS-SVM search, which has no width if its kernel is linear
        lssvm = protocol["lssvm"]
        grid = {name: lssvm[name] for name in ("C", RELATIVE_GAMMA) if tried.filter([f"param_{name}"]).any(axis=None)}
        scoring = lssvm["criterion"]
    for name in (x, y):
        if name is not None and name not in grid:
            raise ValueError(f"{name!r} was not tuned for {model}; choose from {', '.join(grid)}")
    varied_first = sorted(grid, key=lambda name: len(grid[name]) == 1)
    others = iter([name for name in varied_first if name not in (x, y)])
    x, y = x or next(others, None), y or next(others, None)
    means = _mean_scores(tried, grid, x, y)

    ax = ax or _panels(1, _HEAT_MAP_INCHES)[0]
    image = ax.imshow(means, origin="lower", aspect="auto", cmap="viridis")
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        values = grid[name] if name else []
        axis.set_ticks(range(len(values)), [f"{v:.4g}" if isinstance(v, float) else plot_text(v) for v in values])
        axis.set_label_text("gamma, in multiples of 1 / (d Var X)" if name == RELATIVE_GAMMA else plot_text(name or ""))
    if means.shape[1] > _MOST_FLAT_TICKS:
        ax.tick_params(axis="x", labelrotation=90)
    if means.size <= _MOST_WRITTEN_CELLS and means.shape[1] <= _MOST_WRITTEN_COLUMNS:
        for (i, j), score in np.ndenumerate(means):
            if np.isfinite(score):
                colour = "black" if np.asarray(image.norm(score)) > _LIGHT else "white"
                ax.text(j, i, f"{score:.3f}", ha="center", va="center", fontsize="small", color=colour)
    ax.figure.colorbar(image, ax=ax, label=f"cross-validated {_signed_words(scoring)}")
    datasets = tried["dataset"].unique()
    ax.set_title(plot_text(f"{model} on {datasets[0] if len(datasets) == 1 else f'{len(datasets)} data sets'}"))
    return ax


def _mean_scores(tried: pd.DataFrame, grid: dict[str, list[Any]], x: str | None, y: str | None) -> pd.DataFrame:
    """A row for each value of `y` and a column for each of `x`. An axis without a parameter has one cell."""

    def position(name: str | None) -> pd.Series:
        if name is None:
            return pd.Series(0, tried.index)
        return tried[f"param_{name}"].map(lambda value: grid[name].index(None if pd.isna(value) else value))

    cells = tried.assign(row=position(y), column=position(x))
    best = cells.groupby(["row", "column", "dataset", "noise", "level", "repeat", "fold"])["score"].max()
    by_dataset = best.groupby(["row", "column", "dataset"]).mean().unstack("dataset")
    # Data sets differ in their level of score, so a cell that a budget left out on one of them stays blank.
    means = by_dataset.mean(axis=1, skipna=False).unstack()
    return means.reindex(range(len(grid[y]) if y else 1), columns=range(len(grid[x]) if x else 1))


def _signed_words(scoring: str) -> str:
    """Tuning seeks the highest score, so it holds an error as its negative."""
    if scoring == "squared":
        return "negative squared error"
    is_error = scoring in METRICS and METRICS[scoring].sign < 0
    return f"negative {scoring_words(scoring)}" if is_error else scoring_words(scoring)


def heat_maps(searches: pd.DataFrame, protocol: dict[str, Any]) -> list[Axes]:
    """A heat map for each tuned model."""
    models = searches["model"].unique()
    panels = _panels(len(models), _HEAT_MAP_INCHES, across=2)
    return [heat_map(searches, protocol, None, None, model, ax) for model, ax in zip(models, panels, strict=True)]


def save(axes: Any, path: Path) -> Path:
    """Write and close the figure that holds `axes`."""
    from matplotlib import pyplot

    figure = np.ravel(axes)[0].figure
    try:
        style.save(figure, path, dpi=150)
    finally:
        pyplot.close(figure)
    return path


def _panels(
    count: int, inches: tuple[float, float], legend_inches: float = 0, across: int = _MOST_PANELS_IN_A_ROW
) -> list[Axes]:
    """A new figure of `count` panels, each of these `inches`, in even rows of at most `across`."""
    from matplotlib import pyplot

    rows = ceil(count / across)
    columns = ceil(count / rows)
    figure = pyplot.figure(figsize=(inches[0] * columns + legend_inches, inches[1] * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
