"""What the figures share: the settings of a run, the result, and the layout of panels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.stats import norm

from pinsvm_cvx import plots
from pinsvm_cvx.plots.style import entries

COLUMN, PAGE = 3.5, 7.16  # inches, in a two-column journal
HINGE, PIN = "hinge SVM", r"pin-SVM, $\tau = 0.5$"


@dataclass(frozen=True)
class FigureOptions:
    seed: int
    solver: str
    data_dir: str | Path | None
    repeats: int

    @property
    def seeds(self) -> range:
        """The seeds in which a claim is tried. The first is the one in the picture."""
        return range(self.seed, self.seed + self.repeats)


@dataclass(frozen=True)
class Claim:
    """A statement, and for each seed whether it holds."""

    text: str
    holds: NDArray

    def __str__(self) -> str:
        here = "including" if self.holds[0] else "not in"
        return f"{self.text}: {self.holds.sum()} of {len(self.holds)} seeds, {here} the one drawn"


@dataclass(frozen=True)
class Drawing:
    """A figure, the numbers behind it, the claims that it makes, and remarks to print beside it."""

    figure: Figure
    numbers: dict[str, Any]
    claims: list[Claim] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def save(self, path: str | Path) -> None:
        """Write the figure in the format of the path's suffix."""
        with plots.journal_style():  # ticks and formulas take their fonts when they are drawn
            plots.save(self.figure, path, dpi=300)


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, NDArray]:
    """A figure that pyplot does not manage, and its axes in reading order. By default they share both scales."""
    figure = Figure(figsize=(width, height))
    options = {"sharex": True, "sharey": True} | options
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def letter(axes: Iterable[Any], titles: Iterable[str]) -> None:
    """Give the panels their titles, after (a), (b) and so on."""
    for ax, mark, title in zip(axes, ascii_lowercase, titles, strict=False):
        ax.set_title(f"({mark}) {title}", loc="left")


def finish(figure: Figure, axes: Iterable[Any], columns: int | None = None, *, shared: bool = True) -> None:
    """Label shared axes once, and gather the panels' legends into one below them."""
    axes = list(axes)
    for ax in axes:
        if shared:
            ax.label_outer()
        if ax.get_legend():
            ax.get_legend().remove()
    handles, labels = entries(*axes)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns or len(labels), columnspacing=1.4)


def line_of(model: Any) -> tuple[NDArray, float]:
    """w and b of a linear model or pipeline, in the axes of the data."""
    b, *along = model.decision_function([[0, 0], [1, 0], [0, 1]])
    return np.array(along) - b, float(b)


def gaussian_error(model: Any, mean: NDArray, deviation: NDArray) -> float:
    """The exact error of a linear model on two equally likely classes N(±mean, diag(deviation²))."""
    w, b = line_of(model)
    return float(norm.sf((w @ mean + np.array([b, -b])) / np.linalg.norm(w * deviation)).mean())
