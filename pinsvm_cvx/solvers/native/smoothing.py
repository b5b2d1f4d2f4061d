"""The loss smoothed about a centre s̄: max_s s·u − L*(s) − (s − s̄)²/2t. Its derivative in u is the maximising s.

The few rows at a spread bound hold back all the others, so their multipliers are huge. On those outer pieces of
L*, the walls, s is therefore measured in larger units: the centre and the distance from it are in σ, where
s = edge + κ(σ − edge). `pieces` has a row (low, high, u₀, β, edge, κ) per piece, with u = u₀ + βs.

For a loss that is not piecewise quadratic, `pieces` instead has a row (u, s) for each vertex of its polyline.
"""

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.jit import compiled, exact

_VERTEX = 2  # the length of a row of `pieces` that is a vertex
_BLOCK = 256  # rows that are looked up together


def with_walls(pieces: Array, kappa: float) -> Array:
    low, high, _, beta = pieces.T
    is_wall = (np.isinf(low) != np.isinf(high)) & (beta == 0) & (kappa > 1)
    edge = np.where(is_wall, np.where(np.isinf(low), high, low), 0.0)
    return np.column_stack([pieces, edge, np.where(is_wall, kappa, 1.0)])


@compiled
def to_sigma(pieces: Array, s: Array, sigma: Array) -> None:
    for i in range(len(s)):
        sigma[i] = s[i]
    for k in range(len(pieces) if pieces.shape[1] > _VERTEX else 0):
        low, high, edge, kappa = pieces[k, 0], pieces[k, 1], pieces[k, 4], pieces[k, 5]
        if kappa != 1:
            for i in range(len(s)):
                sigma[i] = edge + (s[i] - edge) * (1 / kappa) if low < s[i] < high else sigma[i]


@exact
def _look_up(
    vertices: Array, t: float, centre: Array, u: Array, du: Array, alpha: float, s: Array, theta: Array
) -> None:
    """Find the segment on which u + s/t is the row's u + s̄/t. Many rows bisect in step, which vectorises."""
    n, size, softness = len(vertices) - 1, 1, 1 / t
    while size < n:
        size *= 2
    knots, gains = np.full(size, np.inf), np.empty(n)
    for k in range(n):
        run, rise = vertices[k + 1, 0] - vertices[k, 0], vertices[k + 1, 1] - vertices[k, 1]
        knots[k], gains[k] = vertices[k, 0] + vertices[k, 1] * softness, rise / (t * run + rise)
    z, places = np.empty(_BLOCK), np.empty(_BLOCK, np.uintp)
    for start in range(0, len(s), _BLOCK):
        first, count, half = np.uintp(start), np.uintp(min(_BLOCK, len(s) - start)), np.uintp(size // 2)
        for j in range(count):
            z[j], places[j] = u[first + j] + alpha * du[first + j] + centre[first + j] * softness, 0
        while half:
            for j in range(count):
                places[j] += half * np.uintp(knots[places[j] + half] <= z[j])
            half >>= np.uintp(1)
        for j in range(count):
            i, at = first + j, min(places[j], np.uintp(n - 1))
            beyond = (centre[i] - vertices[at, 1]) + t * ((u[i] - vertices[at, 0]) + alpha * du[i])
            s[i], theta[i] = vertices[at, 1] + gains[at] * beyond, gains[at]


@exact
def respond(pieces: Array, t: float, centre: Array, u: Array, du: Array, alpha: float, s: Array, theta: Array) -> None:
    """Fill in s at u + α·du, exactly on a kink of L* where it rests on one, and θ = ds/du ÷ t."""
    if pieces.shape[1] == _VERTEX:
        _look_up(pieces, t, centre, u, du, alpha, s, theta)
        return
    for k in range(len(pieces)):
        low, high, u0, shrink = pieces[k, 0], pieces[k, 1], pieces[k, 2], 1 / (1 + t * pieces[k, 3])
        edge, gain = pieces[k, 4], shrink * pieces[k, 5]
        for i in range(len(s)):
            free = edge + gain * ((centre[i] - edge) + t * ((u[i] - u0) + alpha * du[i]))
            s_before, theta_before = (s[i], theta[i]) if k else (low, 0.0)
            s[i] = (free if free < high else high) if free > low else s_before
            theta[i] = (gain if free < high else 0.0) if free > low else theta_before


@compiled
def _derivatives(C: Array, du: Array, s_before: Array, s: Array, theta: Array) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(s)):
        first += C[i] * du[i] * (s[i] - s_before[i])
        second += C[i] * du[i] * du[i] * theta[i]
    return first, second


@exact
def line_search(
    pieces: Array, t: float, C: Array, centre: Array, u: Array, du: Array, s_before: Array, s: Array, theta: Array,
    descent: float, curvature: float, slack: float,
) -> float:  # fmt: skip
    """Find where −descent + α·curvature + Σ C_i du_i (s_i(α) − s_i(0)) nearly vanishes, and move u, s and θ there.

    It is near enough at `slack` times its first value.
    """
    alpha, low, high = 1.0, 0.0, np.inf
    for trial in range(60):
        respond(pieces, t, centre, u, du, alpha, s, theta)
        first, second = _derivatives(C, du, s_before, s, theta)
        slope = first + alpha * curvature - descent
        if abs(slope) <= slack * descent or trial == 59:
            break
        low, high = (alpha, high) if slope < 0 else (low, alpha)
        guess = alpha - slope / (curvature + t * second)
        if low < guess < high:
            alpha = min(guess, 16 * alpha)
        else:
            alpha = 4 * low if high == np.inf else high / 8 if low == 0 else np.sqrt(low * high)
    for i in range(len(u)):
        moved = u[i] + alpha * du[i]
        centre[i] += t * (alpha * du[i] - (moved - u[i]))  # t would magnify the rounding of u into noise in s
        u[i] = moved
    return alpha


@compiled
def tally(
    pieces: Array, y: Array, C: Array, centre: Array, s_before: Array, s: Array, theta: Array, dc: Array
) -> tuple[float, float, float]:
    """Fill in dc = y∘C∘(s − s_before). Gives Σ dc, the squared distance from the centre, and Σ Cθ."""
    excess = moved = curvature = 0.0
    to_sigma(pieces, s, dc)
    for i in range(len(s)):
        moved += C[i] * max(theta[i], 1.0) * (dc[i] - centre[i]) ** 2
        dc[i] = y[i] * C[i] * (s[i] - s_before[i])
        excess += dc[i]
        curvature += C[i] * theta[i]
    return excess, moved, curvature


@compiled
def reweigh(C: Array, theta: Array, D: Array, change: Array) -> tuple[int, int]:
    """Set D = C∘θ and fill in its change. Gives how many entries of each are not zero."""
    free = changed = 0
    for i in range(len(C)):
        weight = C[i] * theta[i]
        change[i] = weight - D[i] if weight != D[i] else 0.0
        free, changed, D[i] = free + (weight != 0), changed + (weight != D[i]), weight
    return free, changed


@exact
def within_reach(pieces: Array, t: float, centre: Array, u: Array, reach: Array, near: Array) -> None:
    """Mark the rows whose s would move if u moved by `reach`."""
    for k in range(len(pieces)):
        stretch = 1 / t + pieces[k, 3]
        low, high = pieces[k, 2] + pieces[k, 0] * stretch, pieces[k, 2] + pieces[k, 1] * stretch
        for i in range(len(u)):
            z = u[i] + centre[i] * (1 / t)
            near[i] |= (z + reach[i] > low) & (z - reach[i] < high)
