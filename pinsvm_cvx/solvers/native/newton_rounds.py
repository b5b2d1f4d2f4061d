"""A round of `working_sets` by a proximal Newton step, in double precision.

1. Choose a block: the free rows and the worst violators or, if they do not fit, a neighbourhood among them.
2. Hold each row to one piece of L*, and maximise the dual less δ/2·Σ C_i Δs_i² on the block, by `active_set`.
3. Lower the damping δ for the next block, or raise it if the step failed.

While its steps gain digits, a block keeps its factorisation, and the few rows that want to join are added to it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf, sqrt

import numpy as np

from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.machine import blas_threads
from pinsvm_cvx.solvers.native import smo
from pinsvm_cvx.solvers.native.active_set import BoxSolver
from pinsvm_cvx.solvers.native.dual_iterate import DualIterate

_BYTES = 22  # per entry of a block: its factor, and the columns of the inverse that are watched
_FEWEST_ROWS = 16  # of a block, however small `cache_size` is
_LARGEST_BLOCK = 8000  # a factorisation cannot be interrupted, and this one takes about a second
_FIRST_PART = 2400  # rows of a block, where not all fit. Many small steps gain more than one of the same cost.
_PART_GROWTH = 1.5  # where such parts make no progress
_WORST_SHARE = 0.25  # of a part goes to the worst rows, wherever they lie
_FIRST_DAMPING, _LEAST_DAMPING = 0.15, 1e-6  # δ, in units of violation over multiplier
_AFTER_SUCCESS, _AFTER_FAILURE = 0.3, 10  # the factors on the damping after a step
_PENALTY = 10.0  # on the scalars: times SMO's, over the damping. Only a step that the block cannot balance needs it.
_KEPT_GAIN = 10  # a block is kept while each step lowers the gap this many times. A new one has a smaller δ.
# A new block is cheaper than adding more than this share of its rows, or than watching more than this share (but at
# least so many) of them for their bounds.
_MOST_ADDED = 0.25
_MOST_WATCHED, _FEW_WATCHED = 0.5, 200


def newton_work(n: int, m: int) -> float:
    """Of a step on n of m rows: the factorisation, the block, the update of g, and the interpreter."""
    return n**3 / 250 + 4 * n**2 + 0.2 * n * m + 1e6


@dataclass(eq=False)
class Block:
    """Its `rows`, whose pieces have the curvatures β, factorised with max((β + δ)/C, least) on the diagonal."""

    solver: BoxSolver
    delta: float
    least: float
    rows: Array = field(default_factory=lambda: np.empty(0, int))
    beta: Array = field(default_factory=lambda: np.empty(0))


class NewtonRounds:
    def __init__(self, iterate: DualIterate, room: float) -> None:
        """`room` is the bytes that a block may take."""
        self.iterate, self.problem = iterate, iterate.problem
        self.most_rows = max(_FEWEST_ROWS, min(_LARGEST_BLOCK, int(sqrt(room / _BYTES))))
        self.part_rows = min(_FIRST_PART, self.most_rows)
        self.damping, self.most_delta = _FIRST_DAMPING, inf
        self.block: Block | None = None
        self._last_gap = inf

    def enlarge_parts(self) -> None:
        self.part_rows = min(int(_PART_GROWTH * self.part_rows), self.most_rows)

    def improve(self, q: int, gap: float) -> float:
        """One round from this gap, with q violators on each side; with none if q is 0. Gives the gain in the dual."""
        it = self.iterate
        if it.exact_s is not None:
            it.make_g_exact()
            it.survey()
        has_gained, self._last_gap = _KEPT_GAIN * gap <= self._last_gap, gap
        if self.block and has_gained and self._extends(self.block, with_violators=q > 0):
            return self._step(self.block) or 0.0
        self.block = None  # its memory is needed for the next
        W = self._movable(self._chosen(q))
        if not len(W):
            return 0.0
        self.block = self._block_of(W)
        gain = self._step(self.block)
        self.damping = (
            _AFTER_FAILURE * self.damping if gain is None else max(_AFTER_SUCCESS * self.damping, _LEAST_DAMPING)
        )
        return gain or 0.0

    def _chosen(self, q: int) -> Array:
        it, m = self.iterate, len(self.iterate.s)
        if m <= min(2 * q + len(it.free), self.most_rows):
            return np.arange(m)
        W = it.working_set(it.free, q, is_far=False) if q else it.free
        if len(W) <= self.most_rows:
            return W
        # Rows that are alike correct each other, so take those nearest a misplaced one, and the worst of the rest.
        violation, seed = it.violation(W) ** 2 + EPS**2, np.zeros(m)
        seed[it.rng.choice(W, p=violation / violation.sum())] = 1
        nearness, worst = self.problem.space.combine(seed)[W], int(_WORST_SHARE * self.part_rows)
        nearness[np.argpartition(-violation, worst)[:worst]] = inf
        return W[np.argpartition(-nearness, self.part_rows)[: self.part_rows]]

    def _movable(self, W: Array) -> Array:
        """Without the rows of a linear loss, whose multipliers can neither rise nor fall."""
        return W[self.iterate.down[W] - self.iterate.up[W] < 1.5 * smo.NEVER]

    def _directions(self, W: Array) -> tuple[Array, Array]:
        """For the rows W: the dual's slope in c on the side that pays more, and the piece of L* that lies there."""
        it = self.iterate
        rise, fall = it.up[W] - it.level, it.level - it.down[W]
        pieces, s = it.run.pieces[it.group[W]], it.s[W, None]
        above, below = (pieces[:, :, 0] <= s).sum(axis=1) - 1, (pieces[:, :, 1] < s).sum(axis=1)
        entered = np.where((rise >= fall) == (self.problem.y[W] > 0), above, below).clip(0, pieces.shape[1] - 1)
        return np.where(rise >= fall, rise, -fall), pieces[np.arange(len(W)), entered].T

    def _block_of(self, W: Array) -> Block:
        it, problem = self.iterate, self.problem
        delta = self.damping * sqrt(np.mean(it.violation(W) ** 2)) / (np.abs(it.s[W]).mean() or 1.0)
        round_off = 4 * EPS * len(W) * problem.space.radii[0] ** 2 * max(1.0, self.damping) + 1e-200
        softness = np.zeros(len(problem.c)) if problem.D is None else self.damping / (_PENALTY * it.penalties)
        block = Block(BoxSolver(softness), min(delta, self.most_delta), round_off)
        self._add(block, W)
        return block

    def _extends(self, block: Block, with_violators: bool) -> bool:
        """Add the rows that the block lacks. False, with nothing added, says that a new block would be better."""
        it, n = self.iterate, len(block.rows)
        is_wanted = it.violation(slice(None)) > 0 if with_violators else np.zeros(len(it.s), bool)
        is_wanted[it.free], is_wanted[block.rows] = True, False
        new = self._movable(np.flatnonzero(is_wanted))
        room = min(
            _MOST_ADDED * n, max(_MOST_WATCHED * n, _FEW_WATCHED) - len(block.solver.watched), self.most_rows - n
        )
        if len(new) > room or not np.array_equal(self._directions(block.rows)[1][3], block.beta):
            return False
        if len(new):
            self._add(block, new)
        return True

    def _add(self, block: Block, W: Array) -> None:
        problem, s = self.problem, self.iterate.s[W]
        s_low, s_high, _, beta = self._directions(W)[1]
        is_at_a_bound = (s == s_low) | (s == s_high)
        order = np.argsort(is_at_a_bound, kind="stable")
        W, beta = W[order], beta[order]
        A = np.ones((len(W), len(problem.c))) if problem.D is None else dense(problem.D[W])
        ridge = np.maximum((beta + block.delta) / problem.C[W], block.least)
        n, block.rows, block.beta = len(block.rows), np.r_[block.rows, W], np.r_[block.beta, beta]
        border = problem.space.subset(block.rows).rows(n + np.arange(len(W)))[:, :n].T if n else np.empty((0, len(W)))
        with blas_threads.released(len(block.rows) ** 2 * len(W) / 6):
            block.solver.extend(border, lambda: problem.space.block(W), ridge, A, int(is_at_a_bound.sum()))

    def _step(self, block: Block) -> float | None:
        """The gain in the dual, or None if the step failed. The variables x are the changes of c."""
        it, problem, W = self.iterate, self.problem, block.rows
        s, yC = it.s[W], it.yC[W]
        gradient, (s_low, s_high, _, _) = self._directions(W)
        ends = np.array([s_low - s, s_high - s]) * yC
        target = np.zeros(len(problem.c)) if problem.D is None else -it.imbalance
        with blas_threads.released(len(W) ** 3 / 6):
            found = block.solver.solve(gradient, ends.min(axis=0), ends.max(axis=0), target)
        if found is None:
            self.block, self.most_delta = None, inf
            return None
        x, dz = found
        it.s[W] = np.where(x == ends[0], s_low, np.where(x == ends[1], s_high, np.clip(s + x / yC, s_low, s_high)))
        it.make_g_exact()
        if problem.D is not None:
            it.move_scalars(dz)
        return float(abs(gradient @ x) + np.abs(dz) @ np.abs(target)) / 2
