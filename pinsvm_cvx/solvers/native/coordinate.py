"""Dual coordinate ascent for sparse rows with many features.

yᵀλ = c is kept by an augmented Lagrangian: within a pass, b acts as the weight of a constant feature.
"""

import numpy as np

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.kernels.functions import squared_norms
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.jit import compiled
from pinsvm_cvx.solvers.native.design import frozen
from pinsvm_cvx.solvers.native.run import Run

_OVER_RELAXATION = 1.3  # any factor below 2 converges; this one saves a quarter of the passes


@compiled
def _sweep(
    indptr: Array, indices: Array, data: Array, pieces: Array, order: Array, y: Array, e: Array, C: Array,
    t: Array, rho: float, s: Array, v: Array, held: Array,
) -> tuple[float, float]:  # fmt: skip
    """Maximise in each multiplier in turn. Gives Σ dc and Σ C·|ds|/t; `held` is how firmly each rests on a kink."""
    b, excess, violation = v[len(v) - 1], 0.0, 0.0
    for i in order:
        first, last, f = np.uintp(indptr[i]), np.uintp(indptr[i + 1]), b + rho * excess
        for p in range(first, last):
            f += data[p] * v[np.uintp(indices[p])]
        u, new, held[i] = e[i] - y[i] * f, pieces[0, 0], np.inf
        for k in range(len(pieces)):
            free = (s[i] + t[i] * (u - pieces[k, 2])) / (1 + t[i] * pieces[k, 3])
            new = min(free, pieces[k, 1]) if free > pieces[k, 0] else new
            held[i] = min(held[i], max(pieces[k, 0] - free, free - pieces[k, 1]) / t[i])
        if new != s[i]:
            dc = y[i] * C[i] * (new - s[i])
            for p in range(first, last):
                v[np.uintp(indices[p])] += dc * data[p]
            s[i], excess, violation = new, excess + dc, violation + abs(dc) / t[i]
    v[len(v) - 1] = b + rho * excess
    return excess, violation


def solve(run: Run, s: Array, b: float, most: int) -> tuple[Array, Array]:
    """Take up to `most` passes, or fewer once they are plainly too slow. Returns s and v = (w, b)."""
    problem, m, s = run.problem, len(s), s.copy()
    space, y, e, C = problem.space, problem.y, np.full(m, problem.e), problem.C
    assert isinstance(space, LinearSpace)
    norms, arrays = squared_norms(space.X), frozen(space.X.indptr, space.X.indices, space.X.data)
    typical = norms.mean() or 1.0
    rho = typical * max(0.005, 4 / m) * problem.has_intercept
    t = _OVER_RELAXATION / (C * (norms + rho + 1e-12 * typical))
    c = y * problem.lam(s)
    v, held = np.append(space.weights(c) if c.any() else np.zeros(space.d), b), np.zeros(m)
    rng, excess, goal, level, history = np.random.default_rng(0), float(c.sum() - problem.c.sum()), run.tol, np.inf, []
    for sweep in range(most):
        # A row that rests firmly on a kink is looked at only now and then.
        order = rng.permutation(np.flatnonzero(held <= (level if sweep % 16 else np.inf)))
        change, violation = _sweep(*arrays, run.pieces, order, y, e, C, t, rho, s, v, held)
        excess += change
        v[-1] += rho * excess
        run.n_iter += 1
        level = 4 * violation / (C @ (held <= 0) or 1.0)
        history.append(violation * np.abs(s).mean() / (C @ np.abs(s) or 1.0))
        run.note("coordinate", history[-1], len(order))
        if history[-1] <= goal:
            goal, held[:] = history[-1] / 3, 0
            run.certify(s, v[:-1], v[-1])
        too_slow = sweep >= 40 and history[-1] * (history[-1] / history[sweep // 2]) ** (2 * most / sweep) > run.tol
        if run.is_over or too_slow or not violation:
            break
    return s, v
