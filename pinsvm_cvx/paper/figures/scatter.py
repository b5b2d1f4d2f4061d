"""Fig. 6: scatter depends on the units of the features, so they are normalised first."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from pinsvm_cvx import plots
from pinsvm_cvx.experiments.synthetic import UNEQUAL_SCALES_DEVIATION as DEVIATION
from pinsvm_cvx.experiments.synthetic import UNEQUAL_SCALES_MEAN as MEAN
from pinsvm_cvx.experiments.synthetic import unequal_scales
from pinsvm_cvx.formulations import HingeSVM, PinSVM
from pinsvm_cvx.paper.figures.common import (
    PAGE,
    PIN,
    Claim,
    Drawing,
    FigureOptions,
    finish,
    gaussian_error,
    letter,
    panels,
)
from pinsvm_cvx.plots.plane import Grid
from pinsvm_cvx.plots.style import BLACK, BLUE, GREEN, RED

M, C = 100, 1000
PLENTY = 1000  # rows, enough for a fit to stand for that to the whole distribution


def least_scatter(X: NDArray, y: NDArray) -> tuple[NDArray, float]:
    """The unit w with the least Σ |w·x_i − median of its class|, to 0.1°, and the b midway between the medians.

    Unlike (12), this does not ask that the classes be apart.
    """
    angles = np.radians(np.arange(-90, 90, 0.1))
    W = np.array([np.cos(angles), np.sin(angles)])
    projections = [X[y == label] @ W for label in (-1, 1)]
    medians = np.array([np.median(p, axis=0) for p in projections])
    best = np.argmin(sum(np.abs(p - median).sum(axis=0) for p, median in zip(projections, medians, strict=True)))
    return W[:, best], -medians[:, best].mean()


def _normalised_fits(run: FigureOptions, seed: int) -> list[Any]:
    shared: dict[str, Any] = {"C": C, "kernel": "linear", "solver": run.solver}
    models = HingeSVM(**shared), PinSVM(tau=0.5, **shared)
    return [make_pipeline(MinMaxScaler((-1, 1)), model).fit(*unequal_scales(M, seed)) for model in models]


def _panel(ax: Any, X: NDArray, y: NDArray, hinge: Any, scale: NDArray, shift: NDArray, limits: Any) -> NDArray:
    """The densities and three boundaries in the axes scale·x + shift; returns the w of least scatter."""
    grid = Grid.over(limits)
    original = (grid.points - shift) / scale
    for label, colour in ((-1, RED), (1, GREEN)):
        density = np.exp(-0.5 * (((original - label * MEAN) / DEVIATION) ** 2).sum(axis=1)).reshape(grid.x1.shape)
        ax.contour(*grid, density, [0.1, 0.3, 0.5, 0.7, 0.9], colors=colour, linewidths=0.5, alpha=0.7)
    ax.axvline(shift[0], color=RED, linestyle=":", linewidth=1.8, zorder=4, label="ideal boundary")
    look: dict[str, Any] = {"margins": False, "mark": None, "show_points": False, "limits": limits}
    plots.decision_boundary(hinge, X, y, ax, label="least misclassification (hinge SVM)", **look)
    w, b = least_scatter(X, y)
    ax.axline(-b * w, -b * w + [-w[1], w[0]], color=BLUE, linestyle="--", label="least within-class scatter")
    return w


def fig6(run: FigureOptions) -> Drawing:
    figure, axes = panels(1, 2, PAGE, 3.35, sharex=False, sharey=False)
    X, y = unequal_scales(PLENTY, run.seed)
    hinge = HingeSVM(C=C, kernel="linear", solver=run.solver).fit(X, y)
    before = _panel(axes[0], X, y, hinge, np.ones(2), np.zeros(2), ((-5.5, 5.5), (-0.5, 0.5)))

    fits = [_normalised_fits(run, seed) for seed in run.seeds]
    (scaler, hinge), (_, pin) = fits[0]
    X, y = unequal_scales(M, run.seed)
    X, limits = scaler.transform(X), ((-1.25, 1.25), (-1.25, 1.25))
    after = _panel(axes[1], X, y, hinge, scaler.scale_, scaler.min_, limits)
    plots.decision_boundary(
        pin,
        X,
        y,
        axes[1],
        margins=False,
        mark=None,
        limits=limits,
        color=BLACK,
        linestyle="-.",
        label=PIN,
        show_points=False,
    )
    plots.points(X, y, axes[1])
    plots.mark_points(hinge, X, y, "support", axes[1])
    letter(axes, ["the original problem", "normalised, with 50 points from each class"])
    finish(figure, axes, columns=4, shared=False)
    axes[0].set(xlabel="$x(1)$", ylabel="$x(2)$")
    axes[1].set(xticks=np.linspace(-1, 1, 5), yticks=np.linspace(-1, 1, 5))

    errors = np.array([[gaussian_error(model, MEAN, DEVIATION) for model in pair] for pair in fits])
    claim = Claim("pin-SVM comes closer to the Bayes error than the hinge SVM", errors[:, 1] < errors[:, 0])
    remark = "error of the hinge SVM {:.2%} ± {:.2%}, of pin-SVM {:.2%} ± {:.2%}"
    summary = np.column_stack([errors.mean(axis=0), errors.std(axis=0)]).ravel()
    return Drawing(figure, {"errors": errors, "least scatter": (before, after)}, [claim], [remark.format(*summary)])
