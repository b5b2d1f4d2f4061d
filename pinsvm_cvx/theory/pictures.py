"""The curves behind a theory report."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import pyplot

from pinsvm_cvx import plots
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.plots.style import BLACK, BLUE, GREY, RED
from pinsvm_cvx.reporting.escaping import plot_text
from pinsvm_cvx.theory.finding import Finding
from pinsvm_cvx.theory.shapes import slope_range

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_REFERENCE: dict[str, Any] = {"color": BLACK, "linestyle": "--", "linewidth": 0.9}


def draw(loss: Loss, findings: Mapping[str, Finding]) -> Figure:
    with plots.journal_style():
        figure, grid = pyplot.subplots(2, 4, figsize=(11.5, 5.6))
        figure.suptitle(plot_text(textwrap.shorten(f"Theory of {loss.name}", 160)), fontsize=11)
        first, second, *others = grid.flat
        plots.loss(loss, first, label=None, color=BLUE).set_title("loss")
        if loss.is_convex:
            plots.conjugate(loss, second, label=None, color=BLUE).set_title("conjugate")
        else:  # only a convex loss is determined by its conjugate
            plots.influence(loss, second, label=None, color=BLUE).set_title("influence function")
        for ax, (key, panel) in zip(others, _PANELS.items(), strict=True):
            finding = findings[key]
            ax.set_title(f"{finding.name}: {finding.result}", color=RED if finding.holds is False else BLACK)
            if finding.values:
                panel(ax, loss, **finding.values)
            else:
                _explain(ax, finding.text)
    return figure


def _explain(ax: Axes, reason: str) -> None:
    ax.text(0.5, 0.5, textwrap.fill(plot_text(reason), 36), ha="center", va="center", color=GREY)
    ax.set(xticks=[], yticks=[])


def _minimiser(ax: Axes, loss: Loss, eta: Any, least: Any, greatest: Any) -> None:
    shown = np.abs(np.r_[least[eta < 0.99], greatest[eta < 0.99]])
    top = 1.5 * max(1.0, shown[np.isfinite(shown)].max(initial=0))
    for x, sign in ((eta, 1), (1 - eta, -1)):
        low, high = (sign * np.clip(t, -2 * top, 2 * top) for t in (least, greatest))
        ax.fill_between(x, low, high, color=BLUE, alpha=0.25, linewidth=0)
        ax.plot(x, low, color=BLUE, linewidth=2.2, label="minimiser" if sign > 0 else None)
        ax.plot(x, np.full(len(x), sign), **_REFERENCE, label="$f_c$" if sign > 0 else None)
    ax.set(xlabel=r"$\eta = P(y = 1 \mid x)$", ylabel="$f(x)$", xlim=(0, 1), ylim=(-top, top))
    ax.legend(loc="upper left")


def _bound(ax: Axes, loss: Loss, theta: Any, psi: Any, excess_error: Any, excess_risk: Any) -> None:
    ax.plot(excess_error, excess_risk, ".", color=GREY, markersize=1.5, alpha=0.5, label="random distributions")
    ax.plot(theta, psi, color=BLUE, linewidth=2.2, label=r"$\psi$")
    ax.plot([0, 1], [0, 1], **_REFERENCE, label="(10)")
    ax.set(xlabel="excess error", ylabel="excess risk", xlim=(0, 1), ylim=(0, 1.5 * max(1.0, psi[-1])))
    ax.legend(loc="upper left", frameon=True, edgecolor="none", framealpha=1, markerscale=2.5)


def _robustness(ax: Axes, loss: Loss, intercept: Any, shift: Any, bound: Any) -> None:
    if not (moved := shift > 1e-9 * bound).any():
        return _explain(ax, "no contamination moves w")
    for chosen, marker, color, label in ((~intercept, "o", BLUE, "no intercept"), (intercept, "x", RED, "intercept")):
        ax.loglog(bound[chosen & moved], shift[chosen & moved], marker, color=color, fillstyle="none", label=label)
    ends = [bound.min(), bound.max()]
    ax.loglog(ends, ends, **_REFERENCE, label="bound")
    ax.set(xlabel="bound", ylabel=r"$\|\Delta w\|$")
    ax.legend(loc="upper left")
    return None


def _optimality(ax: Axes, loss: Loss, u: Any, zeta: Any) -> None:
    t = np.linspace(u.min() - 0.2, u.max() + 0.2, 1201)
    span = np.ptp(zeta) or 1.0
    limits = zeta.min() - 0.15 * span, zeta.max() + 0.15 * span
    slopes = np.clip(slope_range(loss.function, t, t)[0], limits[0] - span, limits[1] + span)  # some are infinite
    ax.plot(t, slopes, **_REFERENCE, label=r"$\partial L$")
    ax.plot(u, zeta, "o", color=BLUE, markersize=3.5, fillstyle="none", label="rows")
    ax.set(xlabel="$u_i$", ylabel=r"$\zeta_i = \lambda_i / C$", ylim=limits)
    ax.legend()


def _sparsity(ax: Axes, loss: Loss, epsilon: Any, nonzero: Any, rows: int) -> None:
    ax.plot(epsilon, nonzero, "o-", color=BLUE)
    ax.set(xlabel=r"width $\varepsilon$ of the added zone", ylabel="nonzero multipliers", ylim=(0, 1.05 * rows))


def _spread(ax: Axes, loss: Loss, theta: float, R: Any, rise: Any) -> None:
    ax.plot(R, 100 * rise, "o-", color=BLUE)
    ax.axvline(theta, **_REFERENCE, label=r"$\theta$")
    ax.set(xlabel="$R$", ylabel="rise of the objective (%)")
    ax.legend(loc="upper right", frameon=True, edgecolor="none", framealpha=1)


# Each is called with the `values` of its check's finding as keywords.
_PANELS: dict[str, Any] = {
    "bayes_rule": _minimiser,
    "best_bound": _bound,
    "robustness": _robustness,
    "optimality": _optimality,
    "sparsity": _sparsity,
    "spread_bound": _spread,
}
