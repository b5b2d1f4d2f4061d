"""Pictures of models and losses. Each function draws on `ax`, or on a new figure, and returns the axes."""

from pinsvm_cvx.plots.boundaries import decision_boundary, mark_points, points
from pinsvm_cvx.plots.diagnostics import kkt, margin_density, margins, sensitivity, sensitivity_curve
from pinsvm_cvx.plots.graphs import conjugate, influence, loss
from pinsvm_cvx.plots.paths import path_values, solution_path
from pinsvm_cvx.plots.style import journal_style, save
from pinsvm_cvx.plots.timing import fit_time, fit_times

__all__ = [
    "conjugate",
    "decision_boundary",
    "fit_time",
    "fit_times",
    "influence",
    "journal_style",
    "kkt",
    "loss",
    "margin_density",
    "margins",
    "mark_points",
    "path_values",
    "points",
    "save",
    "sensitivity",
    "sensitivity_curve",
    "solution_path",
]
