"""Dual coordinate ascent for sparse rows with many features.

Each pass maximises the dual in one multiplier after another, in a random order, and keeps w = Σ c_i x_i up to date.
The equalities are kept by an augmented Lagrangian: within a pass each free scalar acts as the weight of a feature,
a constant one for the intercept, and after it the scalar moves once more by its imbalance.
"""

import numpy as np

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.kernels.functions import squared_norms
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.jit import compiled
from pinsvm_cvx.solvers.native import scalars
from pinsvm_cvx.solvers.native.design import frozen
from pinsvm_cvx.solvers.native.run import Run
from pinsvm_cvx.solvers.native.tables import group_numbers

_OVER_RELAXATION = 1.3  # any factor below 2 converges; this one saves a quarter of the passes
_MOST_PASSES = 1000  # about the cost of the other methods
_PASSES_TO_JUDGE = 40  # before these, the rate of convergence says little
_FIRMLY, _FULL_PASS_EVERY = 4, 16  # a row held by this many times the mean violation waits for every 16th pass
# The penalty on an imbalance, beside a typical ‖x‖². It shortens every step, so it is small, but a pass must move a
# scalar at least as much as a few rows would.
_PENALTY, _FEWEST_ROWS = 0.005, 4


@compiled
def _sweep(
    indptr: Array, indices: Array, data: Array, tables: Array, group: Array, order: Array, y: Array, e: Array,
    C: Array, t: Array, rho: float, s: Array, v: Array, held: Array,
) -> tuple[float, float]:  # fmt: skip
    """Maximise in each multiplier in turn. Gives Σ dc and Σ C·|ds|/t; `held` is how firmly each rests on a kink."""
    b, excess, violation = v[len(v) - 1], 0.0, 0.0
    for i in order:
        first, last, f = np.uintp(indptr[i]), np.uintp(indptr[i + 1]), b + rho * excess
        for p in range(first, last):
            f += data[p] * v[np.uintp(indices[p])]
        own = group[i]
        u, new, held[i] = e[i] - y[i] * f, tables[own, 0, 0], np.inf
        for k in range(tables.shape[1]):
            free = (s[i] + t[i] * (u - tables[own, k, 2])) / (1 + t[i] * tables[own, k, 3])
            new = min(free, tables[own, k, 1]) if free > tables[own, k, 0] else new
            held[i] = min(held[i], max(tables[own, k, 0] - free, free - tables[own, k, 1]) / t[i])
        if new != s[i]:
            dc = y[i] * C[i] * (new - s[i])
            for p in range(first, last):
                v[np.uintp(indices[p])] += dc * data[p]
            s[i], excess, violation = new, excess + dc, violation + abs(dc) / t[i]
    v[len(v) - 1] = b + rho * excess
    return excess, violation


def solve(run: Run, s: Array, z: Array | None) -> tuple[Array, Array]:
    """Take passes until they are plainly too slow. Returns s and v = (w, z, b), as `Newton` holds it."""
    problem, m, s = run.problem, len(s), s.copy()
    space, y, e, C = problem.space, problem.y, np.full(m, problem.e), problem.C
    assert isinstance(space, LinearSpace)
    X, share, free = space.X, max(_PENALTY, _FEWEST_ROWS / m), slice(space.d, -1)
    roots = np.empty(0) if problem.D is None else np.sqrt(scalars.penalties(problem, share))
    X = scalars.beside(X, problem.D * roots) if len(roots) else X  # z is held as z/√P
    norms, arrays, group = squared_norms(X), frozen(X.indptr, X.indices, X.data), group_numbers(problem.L, m)
    typical = norms.mean() or 1.0
    rho = typical * share * problem.has_intercept
    t = _OVER_RELAXATION / (C * (norms + rho + 1e-12 * typical))
    c = y * problem.lam(s)
    z = np.zeros(len(problem.c)) if z is None else z
    w, held = space.weights(c) if c.any() else np.zeros(space.d), np.zeros(m)
    v = np.r_[w, z / roots, 0.0] if len(roots) else np.append(w, z.sum())
    rng, excess = np.random.default_rng(0), float(c.sum() - problem.c.sum())
    goal, level, history = run.tol, np.inf, []  # rows that are held more firmly than `level` are left out of a pass
    for sweep in range(_MOST_PASSES):
        # A row that rests firmly on a kink is looked at only now and then.
        order = rng.permutation(np.flatnonzero(held <= (level if sweep % _FULL_PASS_EVERY else np.inf)))
        change, violation = _sweep(*arrays, run.pieces, group, order, y, e, C, t, rho, s, v, held)
        excess += change
        v[-1] += rho * excess
        if len(roots):
            v[free] += (step := roots * problem.imbalance(problem.lam(s)))
            violation += float(step @ step) / (np.abs(s).mean() or 1.0)
        run.n_iter += 1
        level = _FIRMLY * violation / (C @ (held <= 0) or 1.0)
        history.append(violation * np.abs(s).mean() / (C @ np.abs(s) or 1.0))
        run.note("coordinate", history[-1], len(order))
        if history[-1] <= goal:
            goal, held[:] = history[-1] / 3, 0
            run.certify(s, v[: space.d], roots * v[free] if len(roots) else v[-1])
        if run.is_over or _is_too_slow(history, run.tol) or not violation:
            break
    v[free] *= roots
    return s, v


def _is_too_slow(history: list[float], tol: float) -> bool:
    """Whether the rate of the later half of the passes would not reach tol within the most that are allowed."""
    last = len(history) - 1
    return (
        last >= _PASSES_TO_JUDGE and history[-1] * (history[-1] / history[last // 2]) ** (2 * _MOST_PASSES / last) > tol
    )
