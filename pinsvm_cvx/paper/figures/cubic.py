"""Figs. 5 and 7: a cubic boundary learnt with the RBF kernel, under feature noise and added points."""

from typing import Any

import numpy as np
from matplotlib.colors import SymLogNorm
from numpy.typing import NDArray

from pinsvm_cvx import plots
from pinsvm_cvx.experiments import noise
from pinsvm_cvx.experiments.synthetic import cubic, cubic_boundary
from pinsvm_cvx.formulations import HingeSVM, PinSVM
from pinsvm_cvx.paper.figures.common import HINGE, PAGE, PIN, Claim, Drawing, FigureOptions, finish, letter, panels
from pinsvm_cvx.plots.diagnostics import sensitivity_map
from pinsvm_cvx.plots.plane import Grid
from pinsvm_cvx.plots.style import BLACK, GREY, diverging

M, C = 100, 1000
SIGMA = 0.5  # the RBF kernel's width
NOISE = 0.2  # the half-width of the uniform noise
ADDED = [((0.3, 0.6), -1), ((0.7, 0.5), 1), ((0.38, 0.48), -1)]  # the points of Fig. 7, each with its label
SQUARE = Grid.over(((0, 1), (0, 1)), 61)


def _models(run: FigureOptions) -> list[Any]:
    shared: dict[str, Any] = {"C": C, "gamma": 1 / SIGMA**2, "solver": run.solver}
    return [HingeSVM(**shared), PinSVM(tau=0.5, **shared)]


def _fits(run: FigureOptions, seed: int) -> list[tuple[Any, NDArray, NDArray]]:
    """The four panels of Fig. 5."""
    clean = cubic(M, seed)
    return [(model.fit(X, y), X, y) for X, y in (clean, noise.uniform(*clean, NOISE, seed)) for model in _models(run)]


def _error(model: Any) -> float:
    """The share of the unit square that is put in the wrong class."""
    Z = Grid.over(((0.005, 0.995), (0.005, 0.995)), 100).points  # the centres of 100 × 100 cells
    return float(np.mean((model.decision_function(Z) > 0) != (Z[:, 1] > cubic_boundary(Z[:, 0]))))


def fig5(run: FigureOptions) -> Drawing:
    fits = [_fits(run, seed) for seed in run.seeds]
    errors = np.array([[_error(model) for model, _, _ in four] for four in fits])  # by seed, then panel

    figure, axes = panels(2, 2, PAGE * 0.9, 5.7)
    limits = ((-NOISE, 1 + NOISE), (-NOISE, 1 + NOISE))
    x1, x2 = Grid.over(limits)
    pale = diverging(0.32)
    for ax, (model, X, y) in zip(axes, fits[0], strict=True):
        values = ax.contourf(x1, x2, cubic_boundary(x1) - x2, np.linspace(-1, 1, 11), cmap=pale, extend="both")
        plots.decision_boundary(model, X, y, ax, margins=False, mark=None, limits=limits, label="fitted boundary")
        ax.plot(x1[0], cubic_boundary(x1[0]), "--", color=BLACK, linewidth=1, label="true boundary")
        ax.fill([0, 1, 1, 0], [0, 0, 1, 1], fill=False, edgecolor=GREY, linewidth=0.4)  # where errors are counted
    positions = np.array([point for point, _ in ADDED])
    for ax in axes[:2]:
        ax.plot(*positions.T, "s", mfc="white", mec=BLACK, zorder=4, label="added points of Fig. 7")
    axes[0].set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    names = [f"{model}, {data}" for data in ("clean", "noisy") for model in (HINGE, PIN)]
    letter(axes, [f"{name}: error {error:.1%}" for name, error in zip(names, errors[0], strict=True)])
    finish(figure, axes)
    figure.colorbar(values, ax=axes, shrink=0.6, aspect=28, label="$4(x(1) - 0.5)^3 - x(2) + 0.5$")

    claims = [
        Claim("pin-SVM errs less than the hinge SVM on noisy data", errors[:, 3] < errors[:, 2]),
        Claim("pin-SVM errs less than the hinge SVM on clean data", errors[:, 1] < errors[:, 0]),
    ]
    remark = "mean error, hinge SVM and pin-SVM: {:.1%} and {:.1%} clean, {:.1%} and {:.1%} noisy"
    return Drawing(figure, {"errors": errors}, claims, [remark.format(*errors.mean(axis=0))])


def fig7(run: FigureOptions) -> Drawing:
    def curves(seed: int) -> list[list[tuple[NDArray, NDArray]]]:
        X, y = cubic(M, seed)
        return [[plots.sensitivity(model, X, y, *z, SQUARE.points) for z in ADDED] for model in _models(run)]

    # Indexed by seed, then model, then added point, then place in the square.
    SC, f = np.moveaxis(np.array([curves(seed) for seed in run.seeds]), 3, 0)
    size = np.abs(f).max(axis=-1, keepdims=True)
    normalised = SC / size

    figure, axes = panels(4, 3, PAGE * 0.92, 8.2)
    for block, maps, name in (
        (axes[:6], SC[0], "sensitivity curve SC"),
        (axes[6:], normalised[0], r"normalised, SC / max $|f\,|$"),
    ):
        # Logarithmic beyond a hundredth of the peak, or the shape of pin-SVM's curves would not show.
        top = np.abs(maps).max()
        colours = SymLogNorm(10 ** np.round(np.log10(top / 100)), vmin=-top, vmax=top)
        for ax, (k, j) in zip(block, np.ndindex(2, 3), strict=True):
            image = sensitivity_map(ax, SQUARE, maps[k, j], f[0, k, j], ADDED[j][0], colours)
            ax.set_title(f"peak {np.abs(maps[k, j]).max():.0f}", loc="right")
        figure.colorbar(image, ax=block, shrink=0.85, aspect=28, label=name, format=lambda x, _: f"${x:g}$")
    axes[0].set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    letter(axes, 2 * [f"{model}, $z_m^{j}$" for model in (HINGE, "pin-SVM") for j in (1, 2, 3)])
    finish(figure, axes)

    peaks = {"peak": np.abs(SC).max(axis=-1), "normalised peak": np.abs(normalised).max(axis=-1)}
    claims = [
        Claim(f"pin-SVM has the lower {kind} for point {j + 1}", peak[:, 1, j] < peak[:, 0, j])
        for kind, peak in peaks.items()
        for j in range(3)
    ]
    remark = "median of max |f|: {:.1f} for the hinge SVM, {:.1f} for pin-SVM"
    return Drawing(figure, peaks, claims, [remark.format(*np.median(size[:, :, 0, 0], axis=0))])
