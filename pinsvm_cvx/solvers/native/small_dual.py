"""The dual of a small problem as compiled code holds it, and how far an iterate is from its optimum.

A problem has the rows `rows` of a kernel matrix that is in memory. The vectors g, up and down are those of `smo`. An
intercept's equality is kept exactly. Those of other free scalars are kept by the penalty of `scalars`, in the units
E = D√P: with the residual ρ = Eᵀc − cost, the kernel is K + κEEᵀ, and the scalars are z + κρ.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from pinsvm_cvx.kernels.subsets import add_product, gather
from pinsvm_cvx.losses.function import EPS, TINY, Array
from pinsvm_cvx.runtime.jit import inner
from pinsvm_cvx.solvers.native import smo

AIM = 0.25  # of tol·‖w‖², which is below all that the certificate measures the slack against


class Dual(NamedTuple):
    """A problem, whose K has at most `diagonal` on its diagonal; and the iterate, which is improved in place.

    `cost` has the intercept's entry if there is one, and else one for each column of E.
    """

    pieces: Array
    group: Array
    K: Array
    rows: Array
    y: Array
    C: Array
    e: Array
    t: Array
    E: Array
    cost: Array
    has_intercept: bool
    diagonal: float
    tol: float
    s: Array
    z: Array
    g: Array
    up: Array
    down: Array


class Scratch(NamedTuple):
    """All the memory that the loops work in. Many problems share it, since fresh pages cost more than filling them."""

    iterate: Array  # the rows g, up and down
    c: Array  # y∘λ at the last survey
    Kc: Array
    rho: Array
    change: Array
    everywhere: Array
    rough_K: Array
    work: Array  # of `smo`. What follows is of `pivoting`.
    factor: Array
    border: Array
    members: Array
    places: Array
    low: Array
    high: Array
    Z: Array
    letter: Array  # LAPACK takes every argument by its address
    sizes: Array

    @classmethod
    def of(cls, m: int, scalars: int, all_rows: int) -> "Scratch":
        """For problems of up to m rows."""
        room = m + m // 4 + 32  # rows of the factor, among which those that have left keep their places
        return cls(
            iterate=np.zeros((3, m)),
            c=np.empty(m),
            Kc=np.empty(m),
            rho=np.zeros(scalars),
            change=np.empty(room),
            everywhere=np.empty(all_rows),
            rough_K=np.empty(m**2, np.float32),
            work=np.empty(5 * (m + 1), np.float32),
            factor=np.empty(room**2),
            border=np.empty((most_joining.py_func(m), room)),
            members=np.empty(room, np.int64),
            places=np.empty(room, np.int64),
            low=np.empty(room),
            high=np.empty(room),
            Z=np.empty((2, room)),
            letter=np.array([ord("L")], np.uint8),
            sizes=np.zeros(3, np.int32),
        )


class Survey(NamedTuple):
    """The state of an iterate.

    `width` is max up − min down, and `noise` its round-off. `shortfall` is about the certificate's worst measure over
    the aim, and 0 at round-off. `imbalance` is the part of that which is due to ρ.
    """

    b: float
    width: float
    shortfall: float
    imbalance: float
    n_free: int
    n_violating: int
    noise: float


@inner
def most_joining(n_free: int) -> int:
    """Rows that join at a time. With more, most of them would only leave again."""
    return 4 + n_free // 10


@inner
def piece(dual: Dual, i: int, rising: bool) -> tuple[float, float, float]:
    """On the piece of L* that s_i enters by rising or falling: u at s_i, du/ds, and the far end."""
    return smo.side(dual.pieces, dual.group[i], dual.s[i], rising)


@inner
def kernel_row(dual: Dual, kappa: float, i: int, others: Array, places: Array, row: Array) -> None:
    """The entries of K + κEEᵀ between the problem's row i and its rows `others`, which are the rows `places` of K."""
    gather(dual.K[dual.rows[i]], places, 0.0, row)
    for j in range(dual.E.shape[1]):
        for k in range(len(others)):
            row[k] += kappa * dual.E[i, j] * dual.E[others[k], j]


@inner
def move_scalars(dual: Dual, scratch: Scratch, kappa: float) -> None:
    """The step of the augmented Lagrangian: take the scalars of the last survey as the centre of the penalty."""
    for j in range(len(dual.z)):
        dual.z[j] += kappa * scratch.rho[j]


@inner
def _update_g(dual: Dual, scratch: Scratch, kappa: float) -> None:
    y, g, E, c = dual.y, dual.g, dual.E, scratch.c
    for i in range(len(y)):
        now = y[i] * (dual.C[i] * dual.s[i] + dual.t[i])
        scratch.change[i], c[i] = now - c[i], now
    add_product(dual.K, dual.rows, scratch.change, scratch.Kc, scratch.everywhere)
    for i in range(len(y)):
        g[i] = scratch.Kc[i] - y[i] * dual.e[i]
    for j in range(len(dual.z)):
        rho = -dual.cost[j]
        for i in range(len(y)):
            rho += E[i, j] * c[i]
        scratch.rho[j] = rho
        for i in range(len(y)):
            g[i] += E[i, j] * (dual.z[j] + kappa * rho)


@inner
def _intercept(dual: Dual) -> tuple[float, float, int]:
    """The b that the free rows ask for, or else the middle of its interval; max up − min down; and the free rows."""
    up, down = dual.up, dual.down
    top, bottom, total, n_free = -smo.NEVER, smo.NEVER, 0.0, 0
    for i in range(len(up)):
        top, bottom = max(top, up[i]), min(bottom, down[i])
        if up[i] == down[i]:
            total, n_free = total + up[i], n_free + 1
    if not dual.has_intercept:
        return 0.0, max(top, 0.0) - min(bottom, 0.0), n_free
    if n_free:
        return total / n_free, top - bottom, n_free
    if bottom - top > smo.NEVER / 2:  # the interval has one end
        return (top if top > -smo.NEVER / 2 else bottom), 0.0, 0
    return (top + bottom) / 2, top - bottom, 0


@inner
def _imbalance(dual: Dual, scratch: Scratch, allowed_gap: float) -> float:
    """The larger of what ρ adds to the gap and its size beside its terms, each over what is allowed."""
    worst = 0.0
    for j in range(len(dual.z)):
        rho, terms = abs(scratch.rho[j]), abs(dual.cost[j]) + TINY
        for i in range(len(dual.y)):
            terms += abs(dual.E[i, j] * scratch.c[i])
        if rho > 16 * EPS * terms:
            worst = max(worst, rho * abs(dual.z[j]) / allowed_gap, rho / (AIM * dual.tol * terms))
    return worst


@inner
def survey(dual: Dual, scratch: Scratch, kappa: float) -> Survey:
    """Bring g up to date with the change in s since the last call, in double precision, and judge the result."""
    y, C, s, c, up, down = dual.y, dual.C, dual.s, scratch.c, dual.up, dual.down
    _update_g(dual, scratch, kappa)
    smo.thresholds(dual.pieces, dual.group, y, dual.g, s, up, down)
    b, width, n_free = _intercept(dual)
    slack = w_squared = c_squared = target = 0.0
    n_violating = 0
    for i in range(len(s)):
        w_squared, c_squared = w_squared + c[i] * scratch.Kc[i], c_squared + c[i] ** 2
        target = max(target, abs(dual.e[i]))
        violation = max(up[i] - b, b - down[i])
        if violation > 0:
            _, beta, end = piece(dual, i, (up[i] > b) == (y[i] > 0))
            # Past a bound on f the whole model has to be scaled back, which moves every free row off its kink.
            reach = violation / beta if beta else 1.0 + n_free
            slack += C[i] * violation * min(abs(end - s[i]), reach)
            n_violating += up[i] != down[i]
    noise = 8 * EPS * (target + dual.diagonal * (1 + 4 * kappa * len(dual.z)) * sqrt(c_squared))
    allowed = max(AIM * dual.tol * w_squared, TINY)
    imbalance = _imbalance(dual, scratch, allowed)
    shortfall = max(slack / allowed if width > 4 * noise else 0.0, imbalance)
    return Survey(b, width, shortfall, imbalance, n_free, n_violating, noise)
