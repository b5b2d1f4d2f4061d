"""Whether a loss that is not convex lets the objective fall without limit, which a descent need never notice.

The objective is followed far out along a few rays: those of the free scalars, and that of the fitted model.
"""

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.reporting.errors import NoSolution

UNBOUNDED = "is unbounded: its loss falls without limit. Bound f, as a finite R does."
_DISTANCES = np.array([1e20, 1e30, 1e40])  # beyond any bend that a loss is meant to have
_CANCELLED = 1e-12  # a fall below this share of the terms that are added may be round-off


@np.errstate(all="ignore")
def falling_ends(problem: Form) -> list[str]:
    """The ends of the line towards which some loss that is not convex falls without limit."""
    return [
        end
        for end, u in (("−∞", -_DISTANCES), ("+∞", _DISTANCES))
        if any(
            _keeps_falling(np.column_stack([L(u), -H(u)]))
            for rows, L in problem.L.groups
            for own, H in problem.subtracted
            if own == rows
        )
    ]


@np.errstate(all="ignore")
def check_ray(problem: Form, direction: Solution) -> None:
    """Refuse a problem whose objective falls without limit along the line through this w and z. No w stands for 0."""
    w, z = direction.w, direction.z
    assert z is not None
    length = max(np.abs(z).max(initial=0), 0.0 if w is None else np.abs(w).max(initial=0)) or 1.0
    w, z = None if w is None else w / length, z / length  # a descent that runs away ends near overflow
    g = np.zeros(len(problem.y)) if w is None else problem.space.values(w)
    w_squared = 0.0 if w is None else problem.space.inner(w, w, g)
    for t in (-_DISTANCES, _DISTANCES):
        u = problem.e - np.outer(t, problem.y * (g + problem.shifts(z)))
        terms = [w_squared * t**2 / 2, t * (problem.c @ z), problem.t * u]
        terms += [problem.C[rows] * L(u[:, rows]) for rows, L in problem.L.groups]
        terms += [-problem.C[rows] * H(u[:, rows]) for rows, H in problem.subtracted]
        if _keeps_falling(np.column_stack(terms)):
            raise NoSolution(UNBOUNDED)


def _keeps_falling(terms: Array) -> bool:
    """Whether the sum of the terms, which have a row for each distance, falls ever faster, or overflows downwards."""
    values, sizes = terms.sum(axis=1), np.abs(terms).sum(axis=1)
    falls = -np.diff(values)
    return bool(values[-1] == -np.inf or (np.all(falls > _CANCELLED * sizes[1:]) and falls[1] > falls[0]))
