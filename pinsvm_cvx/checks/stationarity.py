"""The distance from zero to the Lagrangian's subdifferential.

cvxpy reports no multipliers for kinks, for variable attributes such as nonneg=True, or for the domains of
atoms. They are chosen here. The gradient that remains with them is the stationarity residual. Where a kink or bound
is not quite reached, its multiplier adds to the duality gap, and that counts towards complementarity.
"""

from typing import Any, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.checks.cones import hermitian_part, ratio
from pinsvm_cvx.checks.jacobians import flat, matrix
from pinsvm_cvx.checks.tape import FLOOR_SHARE, NEAR_SHARE, Kink, Step, Tape, value_of
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.parsing import attribute_bounds

Seeds = list[tuple[Step, Any]]

_ANY_DISTANCE = 1e100  # finite, so that an infinite bound stays out of reach
_TINY = 1e-300  # keeps a denominator positive
_DESCENT_RADIUS = 0.02  # of each variable's size


class ObjectiveScale(NamedTuple):
    """The `size` against which a gap is judged, and the `floor` that gives a scale to a gradient without terms."""

    size: float
    floor: float


def slacks(step: Step) -> list[tuple[float, Array]]:
    """For each side on which attributes bound a variable: the outward direction, and the distances to the bound."""
    nearest: dict[float, Array] = {}
    for side, end in attribute_bounds(step.expression):
        if np.isfinite(end).any():
            nearest[side] = np.minimum(nearest.get(side, np.inf), side * (end - step.value))
    return sorted(nearest.items())


def definiteness(step: Step) -> int:
    """1 for a variable declared PSD, −1 for NSD, else 0."""
    return int(step.expression.attributes["PSD"]) - int(step.expression.attributes["NSD"])


def _within_structure(step: Step, gradient: Any) -> Any:
    """The part of a gradient (or of each column of several) along which the variable can move."""
    variable = step.expression
    numbers = np.arange(variable.size).reshape(variable.shape, order="F")
    if variable.attributes["symmetric"] or definiteness(step):
        return (gradient + gradient[flat(np.swapaxes(numbers, -1, -2))]) / 2
    if variable.attributes["diag"] or variable.sparse_idx is not None:
        kept = np.diag(numbers) if variable.attributes["diag"] else numbers[variable.sparse_idx]
        return matrix(1.0, kept, kept, (variable.size, variable.size)) @ gradient
    return gradient


def residuals(tape: Tape, seeds: Seeds, objective: ObjectiveScale, refine: bool = False) -> tuple[float, float]:
    """The relative stationarity residual, and the gap that the chosen multipliers add.

    Only kinks and bounds that are nearly reached get a multiplier. To `refine` that choice, all of them may have one,
    and the residual is weighed by the multipliers chosen before, which can be far smaller than a kink allows.
    """
    within, scales = (_ANY_DISTANCE, _scales(tape, seeds, objective)) if refine else (NEAR_SHARE, None)
    for kink in tape.kinks:
        if not kink.is_norm:  # a norm has no other piece, and is smooth away from zero
            kink.find_free(within)
    domains = [(step, -1.0, step.value) for step in tape.domains if np.any(step.value <= within * step.size)]
    gap = 0.0
    if domains or any(kink.free.any() for kink in tape.kinks):
        extra = _choose(tape, seeds, objective, domains, within, scales)
        gap += sum(np.abs(seed) @ np.abs(step.value) for step, seed in extra)
        seeds = seeds + extra
    adjoints, scales = tape.backpropagate(seeds), _scales(tape, seeds, objective)
    gap += sum(np.abs(adjoints[kink.step]) @ kink.shortfall() for kink in tape.kinks if kink.step in adjoints)
    worst = 0.0
    for step in tape.variables:
        gradient = _within_structure(step, adjoints.get(step, np.zeros(len(step.value))))
        for side, slack in slacks(step):
            multiplier = np.where(slack <= within * step.size, np.maximum(-side * gradient, 0), 0)
            gradient = gradient + side * multiplier
            gap += float(multiplier @ np.where(multiplier > 0, np.abs(slack), 0))
        if sign := definiteness(step):
            eigenvalues, V = np.linalg.eigh(hermitian_part(sign * gradient, step.expression.shape))
            multiplier = sign * flat((V * np.maximum(eigenvalues, 0)[..., None, :]) @ np.swapaxes(V, -1, -2))
            gradient, gap = gradient - multiplier, gap + abs(float(multiplier @ step.value))
            scales[step] = scales[step].max()
        worst = max(worst, ratio(np.abs(gradient), scales[step]))
    return worst, float(gap)


def _scales(tape: Tape, seeds: Seeds, objective: ObjectiveScale) -> dict[Step, Any]:
    """The size of each gradient entry's terms; a floor stands in where all vanish."""
    sizes, scales = tape.backpropagate(seeds, magnitudes=True), {}
    for step in tape.variables:
        size = _within_structure(step, sizes.get(step, np.zeros(len(step.value))))
        scales[step] = size + FLOOR_SHARE * size.max() + objective.floor / (tape.units[step] * len(size))
    return scales


def _choose(
    tape: Tape,
    seeds: Seeds,
    objective: ObjectiveScale,
    domains: list[tuple[Step, float, Array]],
    within: float,
    scales: dict[Step, Any] | None,
) -> Seeds:
    """Set the kinks' weights, and return the domains' multipliers, so as to minimise the residual and the gap.

    The unknowns θ are the multipliers of the free pieces and the near bounds. The gradient is affine in θ, even
    for a kink inside a kink, so this is a small cone program. It only proposes: `residuals` judges the outcome.
    """
    kinks = [kink for kink in tape.kinks if kink.free.any()]
    bounds = domains + [(step, *bound) for step in tape.variables for bound in slacks(step)]
    near = [np.flatnonzero(slack <= within * step.size) for step, _, slack in bounds]
    starts = np.cumsum([1, *(kink.free.sum() for kink in kinks), *map(len, near)])  # column 0 is the constant 1
    width = starts[-1]
    for kink in kinks:  # to begin with, every free piece takes part, so that the kinks inside it have a scale
        counts = kink.free.sum(axis=1, keepdims=True)
        kink.choose(np.where(counts > 0, kink.free / counts, kink.weights))
    scales, typical = scales or _scales(tape, seeds, objective), tape.backpropagate(seeds, magnitudes=True)

    def at(step: Step, entries: Any, rows: Array, columns: Array) -> tuple[Step, Any]:
        return step, matrix(entries, rows, columns, (len(step.value), width))

    # Each seed becomes a matrix with a column for each entry of θ. `cost` is the gap that each entry adds.
    columns = [at(step, seed, np.arange(len(seed)), np.zeros(len(seed), dtype=int)) for step, seed in seeds]
    numbers, unit, cost = [], np.ones(width), np.zeros(width)
    for kink, start in zip(kinks, starts, strict=False):
        number = np.where(kink.free, start - 1 + np.cumsum(kink.free).reshape(kink.free.shape), 0)
        numbers.append(number)
        # Each column is a share of the entry's typical multiplier, which keeps the unknowns near 1.
        share = np.broadcast_to(typical.get(kink.step, np.ones(len(number)))[:, None] + _TINY, number.shape)
        unit[number[kink.free]] = share[kink.free]
        lost = -kink.pieces if kink.is_norm else kink.gaps
        cost[number[kink.free]] = (share * lost)[kink.free]
        cost[0] += kink.is_norm * (share[:, 0] * kink.step.value)[kink.free[:, 0]].sum()
        pieces = kink.spread(kink.sign * share * kink.free, number, width)
        columns += [(source, J.T) for source, J in zip(kink.step.inputs, pieces, strict=True)]
        kink.choose(kink.weights * ~kink.free.any(axis=1, keepdims=True))
    for (step, side, slack), rows, start in zip(bounds, near, starts[len(kinks) :], strict=False):
        own = start + np.arange(len(rows))
        unit[own] = (typical.get(step, np.zeros(len(slack))) + objective.floor / step.size.sum())[rows]
        cost[own] = unit[own] * np.abs(slack[rows])
        columns.append(at(step, side * unit[own], rows, own))

    # The least residual and gap, with each kink's weights in their simplex or ball, and no negative multiplier.
    adjoints = tape.backpropagate(columns)
    gradient = [_scaled_rows(_within_structure(v, adjoints[v]), 1 / scales[v]) for v in tape.variables if v in adjoints]
    blocks = [
        block
        for kink, number in zip(kinks, numbers, strict=True)
        for block in _sum_constraints(kink, number, adjoints, unit)
    ]
    signed = np.concatenate([[0], *(n[k.free] for k, n in zip(kinks, numbers, strict=True) if k.is_norm)])
    positive = np.setdiff1d(np.arange(width), signed)
    identity = matrix(1.0, np.arange(len(positive)), positive, (len(positive), width))
    theta = _least_norm(
        [*gradient, cost[None] / objective.size], [*blocks, (identity, [clarabel.NonnegativeConeT(len(positive))])]
    )
    theta[positive] = np.maximum(theta[positive], 0)

    # The solver's θ is only nearly feasible, so the weights are scaled into their sets exactly.
    for kink, number in zip(kinks, numbers, strict=True):
        chosen, is_open = theta[number] * kink.free, kink.free.sum(axis=1) > 0
        if kink.is_norm:
            allowed = (adjoints[kink.step] @ theta) / unit[number[:, 0]] if kink.step in adjoints else 1.0
            total = np.maximum(np.linalg.norm(chosen, axis=1), allowed) + _TINY
        else:
            chosen = chosen + _TINY * kink.free
            total = np.where(is_open, chosen.sum(axis=1), 1.0)
        kink.choose(np.where(is_open[:, None], chosen / total[:, None], kink.weights))
    first_bound = len(columns) - len(bounds)
    return [(step, column @ theta) for step, column in columns[first_bound : first_bound + len(domains)]]


def _scaled_rows(A: Any, factors: Array) -> Any:
    return A.multiply(factors[:, None]) if sparse.issparse(A) else A * factors[:, None]


def _sum_constraints(kink: Kink, number: Array, adjoints: dict[Step, Any], unit: Array) -> list[tuple[Any, list[Any]]]:
    """The multipliers of an entry's pieces add up to its own multiplier, or for a norm are at most as long."""
    if kink.step not in adjoints:
        return []
    rows = np.flatnonzero(kink.free.any(axis=1))
    adjoint = adjoints[kink.step]
    adjoint = (sparse.csr_array(adjoint) if sparse.issparse(adjoint) else adjoint)[rows]
    own = _scaled_rows(adjoint, kink.sign / unit[number[rows].max(axis=1)])
    entry, piece = np.nonzero(kink.free[rows])
    if not kink.is_norm:
        return [(own - matrix(1.0, entry, number[kink.free], own.shape), [clarabel.ZeroConeT(len(rows))])]
    count, length = len(rows), number.shape[1] + 1
    heads = matrix(1.0, np.arange(count) * length, np.arange(count), (count * length, count))
    tails = matrix(1.0, entry * length + piece + 1, number[kink.free], (count * length, len(unit)))
    return [(heads @ own + tails, [clarabel.SecondOrderConeT(length)] * count)]


def _least_norm(residual: list[Any], blocks: list[tuple[Any, list[Any]]]) -> Array:
    """The θ with θ[0] = 1 that minimises ‖residual·θ‖ with each block·θ in its cones."""
    parts = [*residual, *(block for block, _ in blocks)]
    M = sparse.vstack([sparse.coo_array(part) for part in parts], format="coo")
    # Column 0 moves to the right-hand side, and its place goes to the bound t on the norm, in a new first row.
    constant = M.col == 0
    b = np.bincount(M.row[constant] + 1, M.data[constant], M.shape[0] + 1)
    entries = -np.r_[1.0, M.data[~constant]], (np.r_[0, M.row[~constant] + 1], np.r_[0, M.col[~constant]])
    A = sparse.csc_array(entries, shape=(len(b), M.shape[1]))
    cones = [clarabel.SecondOrderConeT(1 + sum(part.shape[0] for part in residual))]
    cones += [cone for _, own in blocks for cone in own]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11  # at a large C, the weights are tiny
    t = np.eye(1, A.shape[1])[0]
    solution = clarabel.DefaultSolver(sparse.csc_array((len(t), len(t))), t, A, b, cones, settings).solve()
    return np.r_[1.0, np.nan_to_num(solution.x[1:])]


def by_descent(tape: Tape, seeds: Seeds, objective: float) -> float:
    """How steeply the Lagrangian falls near the point. This works for any atom, but takes a solve."""
    copies = {id(step.expression): _copy_of(step.expression) for step in tape.variables}
    lagrangian, here = cp.Constant(0.0), 0.0
    for step, seed in seeds:
        weights = np.conj(seed).reshape(step.expression.shape, order="F")
        term = cp.sum(cp.multiply(weights, step.expression.tree_copy(copies)))
        lagrangian += cp.real(term) if term.is_complex() else term
        here += np.vdot(seed, step.value).real
    box = [
        cp.abs(copies[id(step.expression)] - value_of(step.expression)) <= _DESCENT_RADIUS * tape.units[step]
        for step in tape.variables
    ]
    nearby = cp.Problem(cp.Minimize((lagrangian - here) / objective), box)
    try:
        nearby.solve(solver=cp.CLARABEL)
    except cp.SolverError:
        return np.inf
    if nearby.status not in cp.settings.SOLUTION_PRESENT:
        return np.inf
    return ratio(np.maximum(-nearby.solution.opt_val, 0), _DESCENT_RADIUS)


def _copy_of(variable: cp.Variable) -> cp.Variable:
    """A solve overwrites the values of its variables, so it must not get the user's."""
    return cp.Variable(variable.shape, **variable.attributes)
