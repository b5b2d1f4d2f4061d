"""Small problems with one smooth loss, on a kernel matrix that is in memory, by Newton's method in compiled code.

As in `kernel_newton`, w = Σ a_i φ(x_i), and r = y∘λ − a vanishes at the optimum. For the rows' curvatures D, a step

1. solves (1/D + K)·da + db = r/D by conjugate gradients in single precision, keeping Σa at the intercept's cost;
2. moves along (da, db) under a line search, in double precision.

The preconditioner is the diagonal until that proves dearer than a Cholesky factor, which is then made for each step.
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from pinsvm_cvx.kernels.subsets import add_product, gather
from pinsvm_cvx.losses.function import TINY, Array
from pinsvm_cvx.runtime.jit import compiled
from pinsvm_cvx.solvers.native.in_memory import NEGLIGIBLE, Answers, Problems
from pinsvm_cvx.solvers.native.small_dual import AIM
from pinsvm_cvx.solvers.native.smoothing import FLATTEST, LOOSE_SLACK, UNSMOOTHED, line_search, respond
from pinsvm_cvx.solvers.native.updates import add_multiple, backward, dot, forward

_ACCURACY = 0.03  # of a step, in the Hessian's norm
_LEAST_ERROR = 0.1  # of the slack that is allowed: no step need be more exact
_FLAT = 1e-9  # of the mean curvature: the least that a row is given, so that 1/D exists
_FEWEST_ITERATIONS = 10  # that a solve may take. With a factor it needs one or two.
_ROWS_PER_ITERATION = 14  # a factorisation of m rows costs about as much as m/14 iterations
_MOST_STEPS = 40  # after these, the caller's slower and surer methods take over


@compiled
def _factorise(potrf: Any, rough_K: Array, D: Array, roots: Array, U: Array) -> bool:
    """The factor of 1/D + K, scaled by `roots` to a unit diagonal; and whether single precision gave one."""
    m, scales = len(D), roots.astype(np.float32)
    for i in range(m):
        row, scaled, others = rough_K[i, i:], U[i, i:], scales[i:]
        for j in range(m - i):
            scaled[j] = scales[i] * row[j] * others[j] + np.float32(NEGLIGIBLE)
        U[i, i] = 1.0
    letter, sizes = np.full(1, ord("L"), np.uint8), np.full(2, m, np.int32)
    potrf(letter.ctypes.data, sizes.ctypes.data, U.ctypes.data, sizes.ctypes.data, sizes[1:].ctypes.data)
    return sizes[1] == 0 and letter[0] > 0  # the last use of `letter` keeps it alive during the call


@compiled
def _precondition(U: Array, roots: Array, residual: Array, z: Array, rough: Array) -> None:
    """z ≈ (1/D + K)⁻¹·residual; from the diagonal alone if U is empty."""
    size = TINY
    for i in range(len(z)):
        z[i] = roots[i] * residual[i]
        size = max(size, abs(z[i]))
    if len(U):
        for i in range(len(z)):
            rough[0, i] = z[i] / size
        forward(U, len(z), rough[:1])
        backward(U, len(z), rough[0], rough[1])
        for i in range(len(z)):
            z[i] = size * rough[1, i]
    for i in range(len(z)):
        z[i] *= roots[i]


@compiled
def _multiply(rough_K: Array, p: Array, Kp: Array, rough: Array) -> None:
    """Kp, from the upper triangle."""
    size = TINY
    for i in range(len(p)):
        size = max(size, abs(p[i]))
    for i in range(len(p)):
        rough[0, i], rough[1, i] = p[i] / size, 0.0
    for i in range(len(p)):
        row, x, mirrored, total = rough_K[i, i + 1 :], rough[0, i + 1 :], rough[1, i + 1 :], np.float32(0)
        own = rough[0, i]
        for j in range(len(row)):
            total += row[j] * x[j]
            mirrored[j] += row[j] * own
        Kp[i] = size * (rough[1, i] + total + rough_K[i, i] * own)


@compiled
def _direction(
    rough_K: Array, U: Array, roots: Array, D: Array, r: Array, has_intercept: bool, least: float, da: Array
) -> tuple[float, bool]:
    """Step 1, with Σda = 0. Gives db, and whether the error fell to `least` or to the accuracy that a step needs."""
    m = len(r)
    vectors, rough = np.zeros((6, m)), np.empty((2, m), np.float32)
    residual, z, p, Kp, df, of_ones = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]
    db, before, slack, weight = 0.0, np.inf, 0.0, TINY
    if has_intercept:
        _precondition(U, roots, np.ones(m), of_ones, rough)
    for i in range(m):
        da[i], residual[i] = 0.0, r[i] / D[i]
        slack, weight = slack + r[i] * residual[i], weight + of_ones[i]
    for _ in range(_FEWEST_ITERATIONS + m // _ROWS_PER_ITERATION):
        _precondition(U, roots, residual, z, rough)
        shift = error = size = 0.0
        for i in range(m):
            shift += z[i] / weight if has_intercept else 0.0
        db += shift
        for i in range(m):
            z[i], residual[i] = z[i] - shift * of_ones[i], residual[i] - shift
            error, size = error + D[i] * residual[i] ** 2, size + da[i] * df[i] + D[i] * (df[i] + db) ** 2
        now = dot(residual, z)
        if error <= max(_ACCURACY**2 * min(size, slack), least) or not now > 0:
            return db, True
        for i in range(m):
            p[i] = z[i] + now / before * p[i]
        _multiply(rough_K, p, Kp, rough)
        before, curvature = now, 0.0
        for i in range(m):
            z[i] = Kp[i] + p[i] / D[i]
            curvature += p[i] * z[i]
        add_multiple(now / curvature, p, da)
        add_multiple(now / curvature, Kp, df)
        add_multiple(-now / curvature, z, residual)
    return db, False


class _Primal(NamedTuple):
    """A problem, and its iterate: a with Ka, and the rows' u, slopes s and curvatures θ·UNSMOOTHED there."""

    polyline: Array
    K: Array
    rows: Array
    y: Array
    C: Array
    t: Array
    has_intercept: bool
    a: Array
    Ka: Array
    u: Array
    s: Array
    theta: Array


@compiled
def _move(primal: _Primal, da: Array, db: float, r: Array, allowed: float) -> float:
    """Step 2. Gives the change of the intercept."""
    m, y = len(r), primal.y
    vectors, bounds = np.zeros((4, m)), np.arange(2) * m
    Kda, du, s_before, centre = vectors[0], vectors[1], vectors[2], vectors[3]
    add_product(primal.K, primal.rows, da, Kda, np.empty(len(primal.K)))
    descent, alpha = 0.0, 1.0
    for i in range(m):
        du[i], s_before[i] = -y[i] * (Kda[i] + db), primal.s[i]
        descent += r[i] * (Kda[i] + db)
    if descent > allowed:
        state = primal.C, centre, primal.u, du, s_before, primal.s, primal.theta
        alpha = line_search(primal.polyline, bounds, UNSMOOTHED, *state, descent, dot(da, Kda), LOOSE_SLACK)
    else:  # f hardly moves, and the step only corrects the coefficients
        add_multiple(1.0, du, primal.u)
        respond(primal.polyline, bounds, UNSMOOTHED, centre, primal.u, du, 0.0, primal.s, primal.theta)
    add_multiple(alpha, da, primal.a)
    add_multiple(alpha, Kda, primal.Ka)
    return alpha * db


@compiled
def _solve(
    potrf: Any, primal: _Primal, tol: float, rough_K: Array, U: Array, needs_a_factor: Array
) -> tuple[float, int]:
    """Gives the change of the intercept, and the number of steps."""
    m, C, b = len(primal.a), primal.C, 0.0
    vectors = np.zeros((4, m))
    r, D, roots, da = vectors[0], vectors[1], vectors[2], vectors[3]
    for steps in range(_MOST_STEPS):
        mean_D, slack = UNSMOOTHED * dot(C, primal.theta) / m + sqrt(TINY), 0.0
        for i in range(m):
            r[i] = primal.y[i] * (C[i] * primal.s[i] + primal.t[i]) - primal.a[i]
            D[i] = max(UNSMOOTHED * C[i] * primal.theta[i], _FLAT * mean_D)
            roots[i] = sqrt(D[i] / (1 + D[i] * rough_K[i, i]))
            slack += r[i] ** 2 / (2 * max(D[i], FLATTEST * mean_D))
        allowed = AIM * tol * dot(primal.a, primal.Ka)
        if slack <= allowed:
            return b, steps
        db, is_solved, least = 0.0, False, _LEAST_ERROR * allowed
        if not needs_a_factor[0]:
            db, is_solved = _direction(rough_K, U[:0], roots, D, r, primal.has_intercept, least, da)
            needs_a_factor[0] = not is_solved
        if needs_a_factor[0] and _factorise(potrf, rough_K, D, roots, U):
            db, is_solved = _direction(rough_K, U, roots, D, r, primal.has_intercept, least, da)
        if not is_solved:
            return b, steps
        b += _move(primal, da, db, r, allowed)
    return b, _MOST_STEPS


@compiled
def follow(
    potrf: Any, polyline: Array, stack: Problems, is_fresh: Array, first: int, last: int, answers: Answers,
    matrices: Array,
) -> None:  # fmt: skip
    """As `in_memory.follow`, for the polyline of a smooth loss. `matrices` has room for K and for its factor."""
    K, starts, needs_a_factor = stack.K, stack.starts, np.zeros(1, np.bool_)
    for k in range(first, last):
        own, m = slice(starts[k], starts[k + 1]), starts[k + 1] - starts[k]
        rows, y, C, e, t = stack.rows[own], stack.y[own], stack.C[own], stack.e[own], stack.t[own]
        rough_K, U = matrices[0, : m**2].reshape(m, m), matrices[1, : m**2].reshape(m, m)
        vectors, b, excess = np.zeros((6, m)), 0.0, -stack.cost[k, 0] if stack.has_intercept else 0.0
        a, Ka, u, s, theta, zeros = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]
        if is_fresh[k]:
            needs_a_factor[0] = False
            for i in range(m):
                gather(K[rows[i]], rows[i:], NEGLIGIBLE * K[rows[i], rows[i]], rough_K[i, i:])
        else:  # from the last function, which changes less with C than its slopes times C do
            b = answers.b[k - 1]
            for i in range(m):
                before = starts[k - 1] + i
                a[i] = y[i] * (stack.C[before] * answers.s[before] + stack.t[before])
                excess += a[i] * stack.has_intercept
        for i in range(m):
            a[i] -= excess / m
        add_product(K, rows, a, Ka, np.empty(len(K)))
        for i in range(m):
            u[i] = e[i] - y[i] * (Ka[i] + b)
        respond(polyline, np.arange(2) * m, UNSMOOTHED, zeros, u, u, 0.0, s, theta)
        primal = _Primal(polyline, K, rows, y, C, t, stack.has_intercept, a, Ka, u, s, theta)
        db, answers.rounds[k] = _solve(potrf, primal, stack.tol, rough_K, U, needs_a_factor)
        answers.b[k] = b + db
        for i in range(m):  # the coefficients are the multipliers, except on a straight piece, where those are exact
            answers.s[starts[k] + i] = (y[i] * a[i] - t[i]) / C[i] if theta[i] else s[i]
