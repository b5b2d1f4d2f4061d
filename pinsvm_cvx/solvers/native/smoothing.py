"""The loss smoothed about a centre s̄: max_s s·u − L*(s) − (s − s̄)²/2t. Its derivative in u is the maximising s.

The few rows at a spread bound hold back all the others, so their multipliers are huge. On those outer pieces of
L*, the walls, s is therefore measured in larger units: the centre and the distance from it are in σ, where
s = edge + κ(σ − edge). A group's `pieces` has a row (low, high, u₀, β, edge, κ) per piece, with u = u₀ + βs.
Unless every loss is piecewise quadratic, it instead has a row (u, s) for each vertex of its polyline.

`tables` holds the pieces of every group, and group g has the rows from `bounds[g]` to `bounds[g + 1]`.
"""

from collections.abc import Callable

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.jit import compiled, exact

UNSMOOTHED = 2.0**100  # the t at which the smoothing is lost in round-off
LINE_SEARCH_SLACK = 0.05  # the share of its first slope that a line search may leave
LOOSE_SLACK = 0.3  # the same without smoothing, where the whole step is nearly always right
FLATTEST = 1e-2  # of the mean curvature. A flatter row's slack is not quadratic in its residual; estimates take this.
_VERTEX = 2  # the length of a row of `pieces` that is a vertex
_BLOCK = 256  # rows that are looked up together


def with_walls(pieces: Array, kappas: Callable[[], Array]) -> Array:
    """The tables for the pieces of `Run`. kappas() gives each group's κ."""
    tables = np.zeros((*pieces.shape[:2], 6))
    tables[..., :4], tables[..., 5] = pieces, 1.0
    low, high = pieces[..., 0], pieces[..., 1]
    if (is_wall := (high - low == np.inf) & (pieces[..., 3] == 0)).any():
        edge = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0.0))
        tables[..., 5] = np.where(is_wall, np.maximum(kappas(), 1)[:, None], 1.0)
        tables[..., 4] = np.where(tables[..., 5] > 1, edge, 0.0)
    return tables


@compiled
def to_sigma(tables: Array, bounds: Array, s: Array, sigma: Array) -> None:
    for i in range(len(s)):
        sigma[i] = s[i]
    for g in range(len(tables) if tables.shape[2] > _VERTEX else 0):
        for k in range(tables.shape[1]):
            low, high, edge, kappa = tables[g, k, 0], tables[g, k, 1], tables[g, k, 4], tables[g, k, 5]
            if kappa != 1:
                for i in range(np.uintp(bounds[g]), np.uintp(bounds[g + 1])):
                    sigma[i] = edge + (s[i] - edge) * (1 / kappa) if low < s[i] < high else sigma[i]


@exact
def _look_up(
    vertices: Array, t: float, centre: Array, u: Array, du: Array, alpha: float, s: Array, theta: Array
) -> None:
    """Find the segment on which u + s/t is the row's u + s̄/t. Many rows bisect in step, which vectorises."""
    n, size, softness = len(vertices) - 1, 1, 1 / t
    while vertices[n, 0] == vertices[n - 1, 0] and vertices[n, 1] == vertices[n - 1, 1]:  # the padding
        n -= 1
    while size < n:
        size *= 2
    knots, gains = np.full(size, np.inf), np.empty(n)
    for k in range(n):
        run, rise = vertices[k + 1, 0] - vertices[k, 0], vertices[k + 1, 1] - vertices[k, 1]
        knots[k], gains[k] = vertices[k, 0] + vertices[k, 1] * softness, rise / (t * run + rise)
    z, probes, places = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK, np.uintp)
    for start in range(0, len(s), _BLOCK):
        first, count, half = np.uintp(start), np.uintp(min(_BLOCK, len(s) - start)), np.uintp(size // 2)
        for j in range(count):
            z[j], places[j] = u[first + j] + alpha * du[first + j] + centre[first + j] * softness, 0
        while half:
            for j in range(count):  # in one loop, some processors' code would branch, at ten times the cost
                probes[j] = knots[places[j] + half]
            for j in range(count):
                places[j] += half * np.uintp(probes[j] <= z[j])
            half >>= np.uintp(1)
        for j in range(count):
            i, at = first + j, min(places[j], np.uintp(n - 1))
            beyond = (centre[i] - vertices[at, 1]) + t * ((u[i] - vertices[at, 0]) + alpha * du[i])
            s[i], theta[i] = vertices[at, 1] + gains[at] * beyond, gains[at]


@exact
def respond(
    tables: Array, bounds: Array, t: float, centre: Array, u: Array, du: Array, alpha: float, s: Array, theta: Array
) -> None:
    """Fill in s at u + α·du, exactly on a kink of L* where it rests on one, and θ = ds/du ÷ t."""
    for g in range(len(tables)):
        i, j = bounds[g], bounds[g + 1]
        if tables.shape[2] == _VERTEX:
            _look_up(tables[g], t, centre[i:j], u[i:j], du[i:j], alpha, s[i:j], theta[i:j])
        else:
            _by_pieces(tables[g], t, centre[i:j], u[i:j], du[i:j], alpha, s[i:j], theta[i:j])


@exact
def _by_pieces(
    pieces: Array, t: float, centre: Array, u: Array, du: Array, alpha: float, s: Array, theta: Array
) -> None:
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
    tables: Array, bounds: Array, t: float, C: Array, centre: Array, u: Array, du: Array, s_before: Array, s: Array,
    theta: Array, descent: float, curvature: float, slack: float,
) -> float:  # fmt: skip
    """Find where −descent + α·curvature + Σ C_i du_i (s_i(α) − s_i(0)) nearly vanishes, and move u, s and θ there.

    It is near enough at `slack` times its first value.
    """
    alpha, low, high = 1.0, 0.0, np.inf
    for trial in range(60):
        respond(tables, bounds, t, centre, u, du, alpha, s, theta)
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
    tables: Array, bounds: Array, y: Array, C: Array, centre: Array, s_before: Array, s: Array, theta: Array, dc: Array
) -> tuple[float, float, float]:
    """Fill in dc = y∘C∘(s − s_before). Gives Σ dc, the squared distance from the centre, and Σ Cθ."""
    excess = moved = curvature = 0.0
    to_sigma(tables, bounds, s, dc)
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
def within_reach(tables: Array, bounds: Array, t: float, centre: Array, u: Array, reach: Array, near: Array) -> None:
    """Mark the rows whose s would move if u moved by `reach`."""
    for g in range(len(tables)):
        for k in range(tables.shape[1]):
            u0, stretch = tables[g, k, 2], 1 / t + tables[g, k, 3]
            low, high = u0 + tables[g, k, 0] * stretch, u0 + tables[g, k, 1] * stretch
            for i in range(np.uintp(bounds[g]), np.uintp(bounds[g + 1])):
                z = u[i] + centre[i] * (1 / t)
                near[i] |= (z + reach[i] > low) & (z - reach[i] < high)
