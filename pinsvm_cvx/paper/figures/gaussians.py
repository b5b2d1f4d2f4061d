"""Data 1: Fig. 9, and all five models side by side."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from numpy.typing import NDArray
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pinsvm_cvx import plots
from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.experiments.synthetic import DATA1_BAYES_SLOPE, DATA1_MEAN, DATA1_VARIANCE, data1
from pinsvm_cvx.formulations import RMM, RRMM, EpsPinSVM, HingeSVM, PinSVM
from pinsvm_cvx.paper.figures.common import (
    PAGE,
    Drawing,
    FigureOptions,
    finish,
    gaussian_error,
    letter,
    line_of,
    panels,
)
from pinsvm_cvx.plots.plane import around
from pinsvm_cvx.plots.style import BLACK, BLUE

XI = 0.1  # the share of noise in the noisy samples


def fig9(run: FigureOptions) -> Drawing:
    figure, axes = panels(1, 2, PAGE, 3.2)
    samples = [data1(500, run.seed, xi=xi) for xi in (0, XI)]
    for ax, (X, y) in zip(axes, samples, strict=True):
        plots.points(X, y, ax)
        ax.axline((0, 0), slope=DATA1_BAYES_SLOPE, color=BLUE, label="Bayes boundary, $x(2) = 2.5\\,x(1)$")
    letter(axes, ["Data 1", rf"Data 1 with noise, $\xi = {XI}$"])
    finish(figure, axes)
    return Drawing(figure, {"samples": samples})


def _five(run: FigureOptions, X: NDArray, y: NDArray) -> dict[str, Any]:
    shared: dict[str, Any] = {"C": 1000, "kernel": "linear", "solver": run.solver}
    five = {
        "hinge SVM": HingeSVM(**shared),
        "pin-SVM": PinSVM(tau=0.5, **shared),
        "ε-pin-SVM": EpsPinSVM(tau=0.5, epsilon=0.2, **shared),
        "RMM": RMM(R=Relative(0.5), **shared),
        "RRMM": RRMM(tau=0.5, R=Relative(0.5), **shared),
    }
    return {name: make_pipeline(StandardScaler(), model).fit(X, y) for name, model in five.items()}


def _error(model: Any) -> float:
    return gaussian_error(model, DATA1_MEAN, np.sqrt(DATA1_VARIANCE))


def models(run: FigureOptions) -> Drawing:
    figure, axes = panels(2, 5, PAGE, 4.4)
    limits = around(np.vstack([data1(200, run.seed, xi=xi)[0] for xi in (0, XI)]))
    drawn, titles, remarks = {}, [], []
    for row, kind, xi in zip(axes.reshape(2, 5), ("clean", "noisy"), (0, XI), strict=True):
        samples = [data1(200, seed, xi=xi) for seed in run.seeds]
        fits = [_five(run, X, y) for X, y in samples]
        drawn[kind] = samples[0], fits[0]
        for ax, (name, fit) in zip(row, fits[0].items(), strict=True):
            with rc_context({"lines.markersize": 2.8}):
                plots.decision_boundary(fit, *samples[0], ax, mark="at_bound", limits=limits)
            ax.axline((0, 0), slope=DATA1_BAYES_SLOPE, color=BLACK, linestyle="--", linewidth=0.8, label="Bayes")
            w, _ = line_of(fit)
            titles.append(f"{name}\nslope {-w[0] / w[1]:.2f}, error {_error(fit):.1%}")
        row[0].set_ylabel(f"{kind} data\n$x(2)$")
        means = (f"{name} {np.mean([_error(five[name]) for five in fits]):.2%}" for name in fits[0])
        remarks.append(f"mean error over {run.repeats} seeds, {kind}: {', '.join(means)}")
    letter(axes, titles)
    finish(figure, axes)
    return Drawing(figure, drawn, remarks=remarks)
