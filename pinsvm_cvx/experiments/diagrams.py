"""The pictures of a comparison."""

from __future__ import annotations

from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments.metrics import METRICS, Metric
from pinsvm_cvx.experiments.significance import RankTests
from pinsvm_cvx.plots import style
from pinsvm_cvx.reporting.text import plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = (style.BLUE, style.RED, style.GREEN, style.PURPLE, style.ORANGE, style.SKY, style.BLACK)
_MARKERS = "osD^vP"
_MOST_PANELS_IN_A_ROW = 4
_MOST_WRITTEN_CELLS = 48


def critical_difference(tests: RankTests, metric: Metric, alpha: float, ax: Axes | None) -> Axes:
    from scikit_posthocs import critical_difference_diagram

    k = len(tests.ranks)
    ax = ax or _panels(1, (7.5, 1.3 + 0.25 * k))[0]
    # Pairs are compared only once Friedman's test has found some difference.
    p = tests.wilcoxon_holm.clip(lower=1.0) if tests.friedman >= alpha else tests.wilcoxon_holm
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
    friedman = "" if np.isnan(tests.friedman) else f", Friedman p = {tests.friedman:.2g}"
    ax.set_title(
        f"Mean rank in {plot_text(metric.title)} on {tests.datasets} data sets{friedman}\n"
        f"A bar's dots mark models that Wilcoxon-Holm does not tell apart at {alpha}",
        fontsize="medium",
    )
    return ax


def against_noise(trials: pd.DataFrame, metric: Metric, ax: Axes | None) -> list[Axes]:
    groups = list(trials.groupby(["dataset", "noise"], sort=False))
    if ax is not None and len(groups) > 1:
        raise ValueError("one ax holds one data set and kind of noise; `select` them first, or give no ax")
    axes = [ax] if ax else _panels(len(groups), (3.6, 2.9), legend_inches=1.6)
    unit = 100 if metric.is_percentage else 1
    for panel, ((dataset, noise), group) in zip(axes, groups, strict=True):
        for (model, own), colour, marker in zip(group.groupby("model", sort=False), cycle(_COLOURS), cycle(_MARKERS)):
            scores = (unit * own[metric.name].astype(float)).groupby(own["level"]).agg(["mean", "sem"])
            look: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 4, "capsize": 2, "linewidth": 1.2}
            panel.errorbar(scores.index, scores["mean"], scores["sem"], label=plot_text(model), **look)
        panel.set(title=plot_text(dataset), xlabel=f"noise level ({plot_text(noise)})", ylabel=plot_text(metric.title))
    legend: dict[str, Any] = {"title": "mean ± standard error", "frameon": False, "fontsize": "small"}
    if ax:
        ax.legend(**legend)
    else:
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper", **legend)
    return axes


def heat_map(
    searches: pd.DataFrame, protocol: dict[str, Any], x: str | None, y: str | None, model: str | None, ax: Axes | None
) -> Axes:
    """Each trial gives a cell its best score over the other parameters, and the trials are averaged."""
    models = list(searches["model"].unique())
    if not models:
        raise ValueError("a heat map shows tuning scores, and nothing was tuned; give `compare` a tuning")
    model = models[0] if model is None else model
    if model not in models:
        raise ValueError(f"{model!r} has no tuning scores; choose from {', '.join(models)}")
    is_shared = model not in protocol["nested"]
    tried = searches[searches["model"] == model]
    grid = protocol["nested"][model]["grid"] if not is_shared else protocol["lssvm"]
    names = [name for name in grid if f"param_{name}" in tried and (not is_shared or tried[f"param_{name}"].any())]
    for name in (x, y):
        if name is not None and name not in names:
            raise ValueError(f"{name!r} was not tuned for {model}; choose from {', '.join(names)}")
    others = (name for name in sorted(names, key=lambda name: len(grid[name]) == 1) if name not in (x, y))
    x, y = x or next(others, None), y or next(others, None)

    def position(name: str | None) -> pd.Series:
        if name is None:
            return pd.Series(0, tried.index, name=name)
        return tried[f"param_{name}"].map(lambda v: grid[name].index(None if pd.isna(v) else v))

    cells = tried.assign(row=position(y), column=position(x))
    best = cells.groupby(["row", "column", "dataset", "noise", "level", "repeat", "fold"])["score"].max()
    # Data sets differ in their level of score, so a cell that a budget left out on one of them stays blank.
    means = best.groupby(["row", "column", "dataset"]).mean().unstack("dataset").mean(axis=1, skipna=False).unstack()
    means = means.reindex(range(len(grid[y]) if y else 1), columns=range(len(grid[x]) if x else 1))
    ax = ax or _panels(1, (5.6, 4))[0]
    image = ax.imshow(means, origin="lower", aspect="auto", cmap="viridis")
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        values = grid[name] if name else []
        axis.set_ticks(range(len(values)), [f"{v:.4g}" if isinstance(v, float) else plot_text(v) for v in values])
        axis.set_label_text(
            "gamma, in multiples of 1 / (d Var X)" if name == "relative_gamma" else plot_text(name or "")
        )
    if means.shape[1] > 6:
        ax.tick_params(axis="x", labelrotation=90)
    if means.size <= _MOST_WRITTEN_CELLS and means.shape[1] <= 8:
        for (i, j), score in np.ndenumerate(means):
            if np.isfinite(score):
                colour = "black" if np.asarray(image.norm(score)) > 0.6 else "white"
                ax.text(j, i, f"{score:.3f}", ha="center", va="center", fontsize="small", color=colour)
    scoring = protocol["lssvm"]["criterion"] if is_shared else protocol["nested"][model]["scoring"]
    if scoring in METRICS:
        scoring = ("negative " if METRICS[scoring].sign < 0 else "") + METRICS[scoring].words
    scoring = "negative squared error" if scoring == "squared" else scoring.replace("_", " ")
    ax.figure.colorbar(image, ax=ax, label=f"cross-validated {scoring}")
    datasets = tried["dataset"].unique()
    ax.set_title(plot_text(f"{model} on {datasets[0] if len(datasets) == 1 else f'{len(datasets)} data sets'}"))
    return ax


def heat_maps(searches: pd.DataFrame, protocol: dict[str, Any]) -> list[Axes]:
    """A heat map for each tuned model."""
    models = searches["model"].unique()
    panels = _panels(len(models), (5.6, 4), across=2)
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
    from matplotlib import pyplot

    rows = -(-count // across)
    columns = -(-count // rows)
    figure = pyplot.figure(figsize=(inches[0] * columns + legend_inches, inches[1] * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
