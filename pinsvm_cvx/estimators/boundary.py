"""How far below zero a detector's rule is on the training rows that belong on its boundary.

The multipliers put some rows on a kink of the loss, and the distance by which they miss it is the fit's error. Moving
each function and variable by that error shows what it is worth in the rule, whatever the rule's form. A row whose value
is no further from zero than that is on the boundary.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pinsvm_cvx.estimators.learned import on_kinks
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import TINY, Array
from pinsvm_cvx.modeling.affine import adjoint
from pinsvm_cvx.modeling.answer import Solved, assign
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.reader import Reading
from pinsvm_cvx.modeling.statement import Statement, predicted
from pinsvm_cvx.solvers import Fit

_ROUND_OFF = 1e-12  # of a rule's value, relative to its terms
_SAFETY = 10  # times the error, which is measured against typical terms, while those of a row may be smaller
_LEAST_JUMP = 1e-3  # of the largest slope. A smooth loss changes its slope by less than this within the error.
_PROBES = 8  # rows at which the rule's response to the error is measured


def boundary_error(
    statement: Statement, readings: list[Reading | None], fits: list[Fit], solved: Solved, levels: dict[Function, float]
) -> float:
    """The distance, with room for round-off. `levels` has the value of each function that was made constant."""
    sample = statement.H.sample
    errors = [_relative_error(reading, fit) for reading, fit in zip(readings, fits, strict=True)]
    error = max(errors)
    is_candidate = np.full(sample.m, bool(levels))
    for reading, fit in zip(readings, fits, strict=True):
        is_candidate |= _near_a_kink(reading, fit, error, sample.m)
    if not is_candidate.any():
        return 0.0
    rows = np.flatnonzero(is_candidate)
    values = predicted(statement.rule, sample.X[rows]).ravel()

    probes = np.lexsort((np.abs(values), values >= 0))[:_PROBES]  # first those that are just below zero
    shifts = {f: error * (np.median(np.abs(at_points - b)) + abs(b)) for f, (_, b, at_points) in solved.items()}
    for f, level in levels.items():
        shifts[f] += np.abs(solved[f][2] - level).max()
    response = _response(statement, sample.X[rows[probes]], shifts, error)
    lowest = values.min(where=values >= -_SAFETY * response, initial=0.0)
    return float(response * _ROUND_OFF / error - lowest)


def _size_of_terms(reading: Reading, fit: Fit) -> float:
    """The typical |Φw| + |Dz| in u = e − y∘(Φw + Dz)."""
    form = reading.form
    assert fit.solution.z is not None
    shifts = form.shifts(fit.solution.z)
    return float(np.median(np.abs(form.y * (form.e - fit.certificate.u) - shifts) + np.abs(shifts)))


def _relative_error(reading: Reading | None, fit: Fit) -> float:
    """By how much of their terms the rows miss the kinks that their multipliers put them on."""
    if reading is None:  # a cone program has no u, and its certificate vouches for tol
        return max(fit.certificate.tol, _ROUND_OFF)
    u = on_kinks(fit.certificate)
    low, high = reading.form.L.subgradient(u)
    miss = float(np.abs(u - fit.certificate.u).max(where=low < high, initial=0.0))
    return max(miss / max(_size_of_terms(reading, fit), miss, TINY), _ROUND_OFF)


def _near_a_kink(reading: Reading | None, fit: Fit, error: float, m: int) -> Array:
    """Which training rows may lie on a kink. This saves evaluating the kernel at the others."""
    rows_of = {f: rows for f, rows in reading.columns.rows_of.items() if f.basis.m} if reading else {}
    if reading is None or not rows_of:
        return np.ones(m, bool)
    L, u = reading.form.L, fit.certificate.u
    reach = _SAFETY * error * _size_of_terms(reading, fit)
    before, after = (np.clip(u + side * reach, *L.domain) for side in (-1, 1))
    is_near = L.subgradient(after)[1] - L.subgradient(before)[0] > _LEAST_JUMP * np.abs(fit.certificate.s).max()
    weights = is_near * np.sqrt(np.arange(1, len(u) + 1))  # unequal, so that a row's terms do not cancel
    touched = [np.broadcast_to(adjoint(rows, weights), f.basis.size)[:m] for f, rows in rows_of.items()]
    return np.any(touched, axis=0)


def _response(statement: Statement, Z: Matrix, shifts: dict[Function, float], error: float) -> float:
    """The most that the rule changes on these rows if each function is shifted, and each variable has this error."""
    rule = statement.rule
    values, changes = predicted(rule, Z), []
    for f, shift in shifts.items():
        fitted = f.fitted
        assert fitted is not None
        f.fitted = replace(fitted, b=fitted.b + shift)
        changes.append(predicted(rule, Z) - values)
        f.fitted = fitted
    for variable in rule(Z).variables():
        value = variable.value
        assign(variable, (1 + error) * value)
        changes.append(predicted(rule, Z) - values)
        assign(variable, value)
    sizes = np.abs(changes)
    return float(np.sum(sizes, axis=0, where=np.isfinite(sizes)).max())
