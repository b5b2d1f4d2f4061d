"""Small problems on a kernel matrix that is in memory, solved one after another with no return to the interpreter.

SMO runs in single precision for as long as it is the cheaper method, and `pivoting` then finishes exactly. Work is
counted, in nanoseconds of a model machine, rather than timed, so that a fit is repeatable.

Whenever SMO has the turn, the weight κ of the scalars' penalty is 1.
"""

from typing import Any, NamedTuple

from pinsvm_cvx.kernels.subsets import gather
from pinsvm_cvx.losses.function import TINY, Array
from pinsvm_cvx.runtime.jit import in_place, inner
from pinsvm_cvx.solvers.native import pivoting, smo
from pinsvm_cvx.solvers.native.small_dual import Dual, Scratch, move_scalars, piece, survey
from pinsvm_cvx.solvers.native.updates import add_multiple

_SMO_SHARE = 0.15  # of the active-set method's cost, that SMO may spend before it hands over
_ON_THE_END = 1e-13  # of the largest multiplier: nearer than this to the end of its piece, only round-off keeps it free
NEGLIGIBLE = 1e-12  # of K's diagonal. Added in single precision, it keeps products clear of slow subnormal numbers
_FEWEST_SWEEPS = 2  # SMO steps for each row, before pivoting: each saves a pivot that would cost far more
_MOST_ROUNDS = 40  # after these, the caller's slower and surer methods take over


class Problems(NamedTuple):
    """A stack as plain arrays. Problem k has the entries from starts[k] to starts[k + 1] of those that go by row."""

    K: Array
    starts: Array
    rows: Array
    group: Array
    y: Array
    C: Array
    e: Array
    t: Array
    E: Array
    cost: Array
    has_intercept: bool
    tol: float


class Answers(NamedTuple):
    """s for each row. For each problem: the intercept, the other free scalars in the units of E, and the rounds."""

    s: Array
    b: Array
    z: Array
    rounds: Array


@inner
def _pivoting_work(n: int, m: int) -> float:
    """For n free rows of m: the factorisation, the pivots, the updates of g, and the surveys."""
    return n**3 / 100 + 5 * n**2 + n * m + 20 * m


@inner
def _tidy(dual: Dual) -> None:
    """Undo the drift of round-off: put multipliers on the ends that they all but touch, and restore the equality.

    A row that only seemed free would fix the intercept, where a whole interval is optimal.
    """
    y, C, s = dual.y, dual.C, dual.s
    imbalance = -dual.cost[0] if dual.has_intercept else 0.0
    roomiest, most_room, largest = 0, 0.0, 0.0
    for i in range(len(s)):
        largest = max(largest, abs(s[i]))
    for i in range(len(s)):
        if dual.up[i] == dual.down[i]:
            low, high = piece(dual, i, False)[2], piece(dual, i, True)[2]
            room = min(s[i] - low, high - s[i])
            if room <= _ON_THE_END * largest:
                s[i] = low if s[i] - low == room else high
            elif C[i] * min(room, abs(s[i])) > most_room:
                roomiest, most_room = i, C[i] * min(room, abs(s[i]))
        imbalance += y[i] * (C[i] * s[i] + dual.t[i])
    if dual.has_intercept and abs(imbalance) < most_room:
        s[roomiest] -= y[roomiest] * imbalance / C[roomiest]


@inner
def _solve(potrf: Any, dual: Dual, scratch: Scratch, rough_K: Array) -> tuple[float, int]:
    """Improve a feasible s. Gives the intercept and the number of rounds."""
    m, spent, rounds = len(dual.s), 0.0, 0
    step_cost = 0.45 * (m + 150)  # of SMO: two passes over the rows, and the choice of a pair
    state, f, work = survey(dual, scratch, 1.0), scratch.change[:m], scratch.work[: 5 * (m + 1)]
    while state.shortfall > 1 and rounds < _MOST_ROUNDS:
        rounds, budget = rounds + 1, _SMO_SHARE * _pivoting_work(state.n_free, m)
        if spent > budget:
            state, spent = pivoting.finish(potrf, dual, scratch, state), 0.0
            continue
        if len(dual.z):
            move_scalars(dual, scratch, 1.0)
            state = survey(dual, scratch, 1.0)
        for i in range(m):
            f[i] = dual.g[i] + state.b
        for i in range(len(work)):
            work[i] = 0
        goal = smo.goal_for(state.width, state.shortfall)
        most = max(_FEWEST_SWEEPS * m, int((budget - spent) / step_cost))
        if state.imbalance > 1:  # the goal moves with the scalars
            goal, most = smo.ROUND_REDUCTION * state.width, _FEWEST_SWEEPS * m
        problem = dual.pieces, dual.group, rough_K, dual.y, dual.C, f, dual.s, dual.has_intercept
        steps = smo.solve_block(*problem, goal, most, work.reshape(5, m + 1))
        spent += steps * step_cost if steps else smo.NEVER
        state = survey(dual, scratch, 1.0)
    _tidy(dual)
    state = survey(dual, scratch, 1.0)
    move_scalars(dual, scratch, 1.0)
    return state.b, rounds


@inner
def _balance(dual: Dual) -> None:
    """Meet the intercept's equality, by moving one multiplier after another to the end of its piece."""
    y, C, s = dual.y, dual.C, dual.s
    excess, terms = -dual.cost[0], 0.0
    for i in range(len(s)):
        lam = C[i] * s[i] + dual.t[i]
        excess, terms = excess + y[i] * lam, terms + abs(lam)
    for _ in range(dual.pieces.shape[1]):
        for i in range(len(s)):
            if abs(excess) <= _ON_THE_END * terms:
                return
            end, wanted = piece(dual, i, y[i] * excess < 0)[2], s[i] - y[i] * excess / C[i]
            new = end if abs(end - s[i]) < abs(wanted - s[i]) else wanted
            excess, s[i] = excess + y[i] * C[i] * (new - s[i]), new


@inner
def _start_afresh(dual: Dual, scratch: Scratch, rough_K: Array) -> None:
    """From λ = 0."""
    m, E = len(dual.s), dual.E
    for i in range(m):
        dual.s[i], scratch.c[i], scratch.Kc[i] = -dual.t[i] / dual.C[i], 0.0, 0.0
        gather(dual.K[dual.rows[i]], dual.rows, NEGLIGIBLE * dual.diagonal, rough_K[i])
    for j in range(len(dual.z)):
        column = scratch.work[:m]
        for i in range(m):
            column[i] = E[i, j]
        for i in range(m):
            add_multiple(column[i], column, rough_K[i])


@inner
def _start_from(s_before: Array, C_before: Array, z_before: Array, dual: Dual, scratch: Scratch) -> None:
    """Multipliers at a bound grow with it. If there are none, λ is still near its optimum, and is kept."""
    is_at_a_bound, growth = False, dual.C[0] / C_before[0]
    for i in range(len(s_before)):
        is_at_a_bound |= dual.up[i] != dual.down[i] and s_before[i] != 0
    for i in range(len(s_before)):
        if is_at_a_bound:
            dual.s[i], scratch.c[i], scratch.Kc[i] = s_before[i], growth * scratch.c[i], growth * scratch.Kc[i]
        else:
            dual.s[i] = s_before[i] * C_before[i] / dual.C[i]
    for j in range(len(z_before)):
        dual.z[j] = z_before[j]


@in_place
def follow(
    potrf: Any, pieces: Array, stack: Problems, is_fresh: Array, first: int, last: int, answers: Answers,
    scratch: Scratch,
) -> None:  # fmt: skip
    """Solve the problems from `first` up to `last`. One that is not fresh starts from the one before it.

    It then has the same rows, losses and E, and `scratch` is as that one left it.
    """
    K, starts, s = stack.K, stack.starts, answers.s
    for k in range(first, last):
        own, m, diagonal = slice(starts[k], starts[k + 1]), starts[k + 1] - starts[k], TINY
        for row in stack.rows[own]:
            diagonal = max(diagonal, K[row, row])
        rough_K, vectors = scratch.rough_K[: m**2].reshape(m, m), scratch.iterate
        dual = Dual(
            pieces, stack.group[own], K, stack.rows[own], stack.y[own], stack.C[own], stack.e[own], stack.t[own],
            stack.E[own], stack.cost[k], stack.has_intercept, diagonal, stack.tol,
            s[own], answers.z[k], vectors[0, :m], vectors[1, :m], vectors[2, :m],
        )  # fmt: skip
        if is_fresh[k]:
            _start_afresh(dual, scratch, rough_K)
        else:
            before = slice(starts[k - 1], starts[k])
            _start_from(s[before], stack.C[before], answers.z[k - 1], dual, scratch)
        for i in range(m):
            dual.s[i] = min(max(dual.s[i], pieces[dual.group[i], 0, 0]), pieces[dual.group[i], -1, 1])
        if dual.has_intercept:
            _balance(dual)
        answers.b[k], answers.rounds[k] = _solve(potrf, dual, scratch, rough_K)
