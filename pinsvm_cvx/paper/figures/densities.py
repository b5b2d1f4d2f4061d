"""Fig. 10: the density of y·f on three UCI problems."""

from typing import Any

import numpy as np

from pinsvm_cvx import plots
from pinsvm_cvx.data.uci import load_dataset
from pinsvm_cvx.experiments.trials.splits import Draw, Noise
from pinsvm_cvx.experiments.tuning.lssvm import LSSVM
from pinsvm_cvx.formulations import HingeSVM, PinSVM
from pinsvm_cvx.kernels.scale import scale_gamma
from pinsvm_cvx.paper.figures.common import HINGE, PAGE, PIN, Drawing, FigureOptions, finish, letter, panels
from pinsvm_cvx.plots.style import BLUE, GREEN, GREY, RED

LINES = {"Monk1": (BLUE, "-"), "SPECT": (RED, "--"), "Statlog": (GREEN, "-.")}


def fig10(run: FigureOptions) -> Drawing:
    draw = Draw(Noise(), run.seed, train_size=0.5, max_train=None, scaling="range")
    datasets = {name: draw.prepare(load_dataset(name, run.data_dir)) for name in LINES}
    figure, axes = panels(1, 2, PAGE, 2.8)
    margins, remarks = {}, []
    for name, data in datasets.items():
        chosen = LSSVM().search(data, "rbf", draw.seed_for("folds")).chosen
        gamma = chosen["relative_gamma"] * scale_gamma(data.X)
        shared: dict[str, Any] = {"C": chosen["C"], "gamma": gamma, "solver": run.solver}
        colour, dashes = LINES[name]
        X, y = data.X_test, np.asarray(data.y_test)
        pair = HingeSVM(**shared).fit(*data), PinSVM(tau=0.5, **shared).fit(*data)
        for ax, model in zip(axes, pair, strict=True):
            plots.margin_density(model, X, y, ax, color=colour, linestyle=dashes, label=name)
        hinge, pin = margins[name] = [plots.margins(model, X, y) for model in pair]
        remarks.append(
            f"{name}, hinge SVM and pin-SVM: deviation of y·f {hinge.std():.2f} and {pin.std():.2f}, "
            f"accuracy {np.mean(hinge > 0):.1%} and {np.mean(pin > 0):.1%}"
        )
    for ax in axes:
        ax.axvline(1, color=GREY, linewidth=0.5, zorder=0)
    letter(axes, [HINGE, PIN])
    finish(figure, axes)
    return Drawing(figure, {"margins": margins}, remarks=remarks)
