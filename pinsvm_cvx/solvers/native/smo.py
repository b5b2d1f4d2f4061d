"""Sequential minimal optimisation on blocks of the dual, for any piecewise linear-quadratic L*.

Each step takes the multiplier that most wants to rise, pairs it with the one whose fall then gains most, and
maximises the dual along that pair. Row i has the loss `pieces[group[i]]`; see `tables`.

With c = y∘λ and g = Kc − y∘e, raising c_i pays while b < up_i, and lowering it pays while b > down_i. Both
are −y_i u − g_i for the u on that side of s_i. The dual is optimal when max up ≤ min down.
"""

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.jit import exact

INDEX_BITS = 12
LARGEST_BLOCK = 2**INDEX_BITS - 1
CHANGE_IN_G = 2  # the row of `work`
_INDEX = np.int32(LARGEST_BLOCK)
NEVER = 1e30  # an infinity that single precision can still subtract from
ROUND_REDUCTION = 0.1  # of the violation in one call. On a block, the other rows' moves would undo more.
_SINGLE_PRECISION = 2e-6  # the share of the violation that one call can still resolve
_AIM = 0.4  # of the gap that is allowed, which falls in proportion to the violation


@exact
def goal_for(width: float, shortfall: float) -> float:
    """The goal of a call on all the rows, whose gap is `shortfall` times what is allowed."""
    return width * min(ROUND_REDUCTION, max(_AIM / max(shortfall, 1.0), _SINGLE_PRECISION))


@exact
def side(pieces: Array, own: int, s: float, rising: bool) -> tuple[float, float, float]:
    """On the piece of group `own` that s enters by rising or falling: u at s, du/ds, and the far end."""
    for k in range(pieces.shape[1]):
        low, high = pieces[own, k, 0], pieces[own, k, 1]
        if (low <= s < high) if rising else (low < s <= high):
            return pieces[own, k, 2] + pieces[own, k, 3] * s, pieces[own, k, 3], high if rising else low
    return NEVER if rising else -NEVER, 0.0, s


@exact
def thresholds(pieces: Array, group: Array, y: Array, g: Array, s: Array, up: Array, down: Array) -> None:
    for i in range(len(s)):
        up[i] = -y[i] * side(pieces, group[i], s[i], y[i] > 0)[0] - g[i]
        down[i] = -y[i] * side(pieces, group[i], s[i], y[i] < 0)[0] - g[i]


@exact
def _keyed(value: float, index: int) -> np.int32:
    """An integer that sorts like the value and ends in the index, so that an argmax is a vectorised max."""
    bits = np.float32(value).view(np.int32)
    return np.int32(np.int32((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_INDEX) | np.int32(index))


@exact
def solve_block(
    pieces: Array, group: Array, K: Array, y: Array, C: Array, g: Array, s: Array, balanced: bool, goal: float,
    most: int, work: Array,
) -> int:  # fmt: skip
    """Improve s on a block until max up − min down ≤ goal, or for `most` steps; returns the steps taken.

    g includes the intercept. The rows of `work` are up, down, the change in g, the diagonal, and zeros.
    Without an intercept, an extra variable with no bounds and a zero kernel row takes up any imbalance.
    """
    n = len(s)
    up, down, dg, diagonal, zeros = work[0], work[1], work[2], work[3], work[4]
    best = _keyed(0.0 if not balanced else -NEVER, n)
    for k in range(n):
        u, beta, _ = side(pieces, group[k], s[k], y[k] > 0)
        up[k], diagonal[k] = -y[k] * u - g[k], K[k, k] + beta / C[k]
        down[k] = -y[k] * side(pieces, group[k], s[k], y[k] < 0)[0] - g[k]
        best = max(best, _keyed(up[k], k))
    least = np.float32(1e-6 * diagonal.max() + 1e-30)
    for step in range(most):
        i = best & _INDEX
        Ki, top, own = K[i] if i < n else zeros, up[i] - dg[i], diagonal[i] + least
        if balanced and i == n:
            return step
        # Second-order choice of the partner: the largest gain of an exact step on the pair.
        best, widest = _keyed(0.0 if balanced or top <= 0 else top * top / own, n), np.int32(0)
        for k in range(n):
            width = top - (down[k] - dg[k])
            width = width if width > 0 else np.float32(0)
            gain = width * width / abs(own + diagonal[k] - Ki[k] - Ki[k])
            best = max(best, np.int32(np.int32(np.float32(gain).view(np.int32) & ~_INDEX) | np.int32(k)))
            widest = max(widest, np.float32(width).view(np.int32))
        j = best & _INDEX
        if max(np.int32(widest).view(np.float32), 0 if balanced else top) <= goal or (balanced and j == n):
            return step
        Kj = K[j] if j < n else zeros
        curvature, amount = least - 2.0 * (Ki[j] if j < n else 0.0), np.inf
        for k, sign in ((i, 1.0), (j, -1.0)):
            if k < n:
                _, beta, end = side(pieces, group[k], s[k], sign * y[k] > 0)
                curvature += K[k, k] + beta / C[k]
                amount = min(amount, C[k] * abs(end - s[k]))
        amount = min(amount, (top - (down[j] - dg[j])) / max(curvature, least))
        if not amount > 0:
            return step
        for k, sign in ((i, 1.0), (j, -1.0)):
            if k < n:
                end = side(pieces, group[k], s[k], sign * y[k] > 0)[2]
                s[k] = end if amount >= C[k] * abs(end - s[k]) else s[k] + sign * y[k] * amount / C[k]
                up[k] = -y[k] * side(pieces, group[k], s[k], y[k] > 0)[0] - g[k]
                down[k] = -y[k] * side(pieces, group[k], s[k], y[k] < 0)[0] - g[k]
        # Keys have few digits, so they are taken relative to the last leader.
        best, a = _keyed(-top if not balanced else -NEVER, n), np.float32(amount)
        for k in range(n):
            dg[k] += a * (Ki[k] - Kj[k])
            best = max(best, _keyed(up[k] - dg[k] - top, k))
    return most
