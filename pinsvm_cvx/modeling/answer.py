"""Giving a solution to the declared variables, so that the user's own expressions can be evaluated at it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import Unknown
from pinsvm_cvx.modeling.expressions import Evaluator
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.reader import Reading
from pinsvm_cvx.modeling.statement import Part

Solved = dict[Function, tuple[Array, float, Array]]  # w as its space holds it, b, and f at the function's points


def assign(variable: cp.Variable, value: Any) -> None:
    """Unlike setting `value`, this takes a point that oversteps an attribute such as nonneg by round-off."""
    variable.save_value(np.reshape(value, variable.shape, order="F"))


def assign_functions(solved: Solved) -> None:
    """Give each function's w, b and stand-ins their values."""
    by_basis = defaultdict(list)
    for f, (w, b, at_points) in solved.items():
        if f.has_intercept:
            assign(f.b, b)
        for values, points in f.calls:
            assign(values, at_points[: values.size] if points is None else at_points[points])
        if f.is_explicit:
            assign(f.w, w)
        else:
            by_basis[f.basis].append(f)
    for functions in by_basis.values():
        _assign_kernel_weights(functions, solved)


def _assign_kernel_weights(functions: list[Function], solved: Solved) -> None:
    """A kernel's w stands only in norms, so any coordinates will do that give the true inner products."""
    coefficients = [solved[f][0] for f in functions]
    without_b = [solved[f][2] - solved[f][1] for f in functions]
    gram = np.array([[c @ values for values in without_b] for c in coefficients])
    if len(functions) == 1 or len(functions) > functions[0].w.size:  # too many to fit get only their norms
        coordinates = np.sqrt(np.maximum(gram.diagonal(), 0))[:, None]
    else:
        eigenvalues, vectors = np.linalg.eigh(gram)
        coordinates = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    for f, own in zip(functions, coordinates, strict=True):
        assign(f.w, np.append(own, np.zeros(f.w.size - len(own))))


def assign_solution(part: Part, reading: Reading, w: Array, z: Array, u: Array) -> tuple[Solved, Evaluator]:
    """Carry the short form's w and z to every variable. u is the form's, computed from the data for that w and z."""
    columns, form = reading.columns, reading.form
    values: dict[Unknown, Any] = columns.unpacked(w, z)
    weights = {x.function: values[x] for x in columns.unknowns if x.function}
    by_id = {x.variable.id: x for x in (*columns.unknowns, *reading.definitions) if x.variable is not None}
    at_points = None
    for f, x in columns.values.items():
        if columns.is_plain:  # u gives f, which saves a product with the kernel matrix
            at_points = form.y * (form.e - u)
            values[x] = at_points - values[by_id[f.b.id]] if f.has_intercept and reading.definitions else at_points
        else:
            values[x] = f.basis.space.values(weights[f])
    values |= {slack.unknown: np.zeros(slack.unknown.size) for slack in reading.slacks}
    values |= {x: definition.value(values) for x, definition in reading.definitions.items()}
    solved: Solved = {}
    for f, x in columns.values.items():
        b = float(values[by_id[f.b.id]][0]) if f.has_intercept else 0.0
        solved[f] = weights[f], b, values[x] + b if at_points is None else at_points
    assign_functions(solved)
    for variable in part.variables:
        assign(variable, values[by_id[variable.id]] if variable.id in by_id else np.zeros(variable.size))
    return solved, _assign_slacks(reading, values)


def _assign_slacks(reading: Reading, values: dict[Unknown, Any]) -> Evaluator:
    """Raise each slack from zero to its greatest lower bound. The evaluator keeps what was computed on the way."""
    slacks = {slack.unknown for slack in reading.slacks}
    dependent = {
        x: definition for x, definition in reading.definitions.items() if not slacks.isdisjoint(definition.blocks)
    }
    evaluate = Evaluator({x.variable.id for x in (*slacks, *dependent)})  # type: ignore[union-attr]
    for slack in reversed(reading.slacks):  # with a slack at zero, a constraint's excess is what it must make up
        best = np.full(slack.unknown.size, slack.floor)
        for constraint, A in slack.bounds:
            sign = -1.0 if isinstance(constraint, cp.NonNeg) else 1.0
            bound = np.ravel(evaluate(constraint.expr), order="F") * (-sign / A.factor)
            entries = slice(len(bound)) if A.columns is None else A.columns
            best[entries] = np.maximum(best[entries], bound)
        values[slack.unknown] = best
        assign(slack.unknown.variable, best)
        for x, definition in dependent.items():
            assign(x.variable, definition.value(values))
    return evaluate
