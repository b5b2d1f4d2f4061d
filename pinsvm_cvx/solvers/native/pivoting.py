"""An active-set method that takes a small dual to its exact optimum, one pivot at a time.

1. Factorise K on the free rows, each of which is held to one piece of L*.
2. Take Newton's step, as far as the first row that reaches an end of its piece. Remove that row, and repeat.
3. After a full step, let the rows that most violate the optimality conditions join, and go to 2. If none does, move
   the free scalars instead.

A pivot costs n² for n free rows. With many thousands of them, `active_set` is faster, since it moves many at once.
"""

from typing import Any

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.jit import inner
from pinsvm_cvx.solvers.native.small_dual import (
    Dual,
    Scratch,
    Survey,
    kernel_row,
    most_joining,
    move_scalars,
    piece,
    survey,
)
from pinsvm_cvx.solvers.native.updates import add_multiple, append, backward, dot, forward, remove

KAPPA = 100.0  # the weight of the scalars' penalty, over SMO's. Each move of the scalars then gains about three digits.
_RIDGE = 1e-10  # of K's diagonal. It makes the factor exist, and only damps the steps: the optimum stays exact
_MOST_REPEATS = 5  # of a step on the same rows, which only removes the ridge's damping, round-off and ρ
_MOST_STEPS = 200  # of kind 3, before SMO has another turn


@inner
def _descend(dual: Dual, scratch: Scratch, U: Array, n: int, b: float) -> None:
    """Step 2. Row k of the factor is row members[k] of the problem, and low[k] ≤ s ≤ high[k]."""
    y, C, s, members, low, high = dual.y, dual.C, dual.s, scratch.members, scratch.low, scratch.high
    Z, dc = scratch.Z, scratch.change  # Z has U⁻ᵀ of the gradient, and of the ones that stand for Σc = 0
    for k in range(n):
        if U[k, k]:
            i = members[k]
            Z[0, k], Z[1, k] = -y[i] * piece(dual, i, s[i] < high[k])[0] - dual.g[i] - b, dual.has_intercept
    forward(U, n, Z)
    while True:
        length = dot(Z[1, :n], Z[1, :n])
        if length:
            add_multiple(-dot(Z[0, :n], Z[1, :n]) / length, Z[1, :n], Z[0, :n])
        backward(U, n, Z[0], dc)
        imbalance, count = 0.0, 0  # an ill-conditioned solve loses digits of Σc = 0
        for k in range(n):
            imbalance, count = imbalance + dc[k] * dual.has_intercept, count + (U[k, k] > 0)
        step, blocking = 1.0, -1
        for k in range(n):
            if U[k, k]:
                i = members[k]
                dc[k] -= imbalance / count
                room = C[i] * (high[k] - s[i] if y[i] * dc[k] > 0 else s[i] - low[k])
                if room < step * abs(dc[k]):
                    step, blocking = room / abs(dc[k]), k
        for k in range(n):
            Z[0, k] *= 1 - step
            if dc[k]:
                i = members[k]
                s[i] = min(max(s[i] + step * y[i] * dc[k] / C[i], low[k]), high[k])
        if blocking < 0:
            return
        for k in range(n - 1, -1, -1):
            i = members[k]
            end = high[k] if y[i] * dc[k] > 0 else low[k]
            if k == blocking or (dc[k] and s[i] == end):
                s[i] = end
                remove(U, n, k, Z)


@inner
def _factorise(potrf: Any, dual: Dual, scratch: Scratch, U: Array) -> int:
    """Step 1. Gives the number of rows, or −1 if K is too far from definite."""
    s, members, places, room, n = dual.s, scratch.members, scratch.places, scratch.change, 0
    for i in range(len(s)):
        above, below = piece(dual, i, True), piece(dual, i, False)
        room[i] = min(above[2] - s[i], s[i] - below[2]) if dual.up[i] == dual.down[i] and above[1] == below[1] else 0
    for least in (0.3, 0.1, 0.03, 0.0):  # the rows nearest an end come last, where they are cheapest to remove
        for i in range(len(s)):
            if room[i] > least:
                members[n], places[n], room[i], n = i, dual.rows[i], 0.0, n + 1
    for k in range(n):
        i = members[k]
        (_, beta, scratch.high[k]), scratch.low[k] = piece(dual, i, True), piece(dual, i, False)[2]
        kernel_row(dual, KAPPA, i, members[k:n], places[k:n], U[k, k:n])
        U[k, k] += _RIDGE * dual.diagonal + beta / dual.C[i]
    sizes = scratch.sizes
    sizes[0], sizes[1] = n, len(U)
    potrf(scratch.letter.ctypes.data, sizes.ctypes.data, U.ctypes.data, sizes[1:].ctypes.data, sizes[2:].ctypes.data)
    return -1 if sizes[2] else n


@inner
def _admit(dual: Dual, scratch: Scratch, U: Array, n: int, state: Survey) -> int:
    """Step 3. Gives the number of rows that joined."""
    s, up, down = dual.s, dual.up, dual.down
    members, places, violation = scratch.members, scratch.places, scratch.change
    for i in range(len(s)):
        violation[i] = max(up[i] - state.b, state.b - down[i])
    for k in range(n):
        if U[k, k]:
            violation[members[k]] = 0.0
    count = 0
    for k in range(n, min(n + most_joining(state.n_free), len(U))):
        i = 0
        for other in range(len(s)):
            i = other if violation[other] > violation[i] else i
        if violation[i] <= state.noise:
            break
        _, beta, end = piece(dual, i, (up[i] > state.b) == (dual.y[i] > 0))
        members[k], places[k], violation[i] = i, dual.rows[i], 0.0
        scratch.low[k], scratch.high[k] = min(end, s[i]), max(end, s[i])
        kernel_row(dual, KAPPA, i, members[: k + 1], places[: k + 1], scratch.border[count])
        scratch.border[count, k] += _RIDGE * dual.diagonal + beta / dual.C[i]
        count += 1
    append(U, n, scratch.border[:count], _RIDGE * dual.diagonal)
    return count


@inner
def finish(potrf: Any, dual: Dual, scratch: Scratch, state: Survey) -> Survey:
    """Steps 1 to 3, until the aim is reached or the factor has no room for more rows."""
    room = min(state.n_free + state.n_violating + state.n_free // 4 + 32, len(scratch.members))
    U = scratch.factor[: room**2].reshape(room, room)
    n, repeats = _factorise(potrf, dual, scratch, U), 0
    if len(dual.z):
        move_scalars(dual, scratch, 1.0)
        state = survey(dual, scratch, KAPPA)
    for _ in range(_MOST_STEPS * (n >= 0)):
        _descend(dual, scratch, U, n, state.b)
        state = survey(dual, scratch, KAPPA)
        while n and not U[n - 1, n - 1]:
            n -= 1
        if state.shortfall <= 1 or n == room or repeats == _MOST_REPEATS:
            break
        joined = _admit(dual, scratch, U, n, state)
        n, repeats = n + joined, 0 if joined else repeats + 1
        if len(dual.z) and not joined:
            move_scalars(dual, scratch, KAPPA)
            state = survey(dual, scratch, KAPPA)
    if len(dual.z):  # keep the scalars where they are, under the weaker penalty
        move_scalars(dual, scratch, KAPPA - 1.0)
        state = survey(dual, scratch, 1.0)
    return state
