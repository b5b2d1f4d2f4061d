"""A round of `working_sets` by SMO, in single precision: on a block of rows, or on all rows of a small problem."""

from math import inf, sqrt

import numpy as np
from scipy.linalg import blas

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.solvers.native import smo
from pinsvm_cvx.solvers.native.dual_iterate import DualIterate
from pinsvm_cvx.solvers.native.tables import are_squares

_ONE_BLOCK = 1400  # rows whose whole matrix stays in the processor's cache in single precision
_FEWEST_ROWS = 16  # of a block, however small `cache_size` is
_SWEEPS_OF_ALL, _SWEEPS_OF_A_BLOCK = 5, 25  # steps for each row in a round. A block's round has a dearer start.


def _work(steps: int, n: int) -> float:
    """Of steps on n rows: two passes over them and the choice of a pair; and the interpreter."""
    return 0.25 * steps * (n + 300) + 1e5


def _block_work(n: int, changed: int, m: int) -> float:
    """Of computing a block of n rows, and of updating g on all m from the rows that changed."""
    return 0.3 * n**2 + 0.1 * changed * m


class SmoRounds:
    def __init__(self, iterate: DualIterate, room: float) -> None:
        """`room` is the bytes that a block may take."""
        self.iterate, self.problem, m = iterate, iterate.problem, len(iterate.s)
        self.most_rows = max(_FEWEST_ROWS, min(smo.LARGEST_BLOCK, int(sqrt(room / 4))))
        # The multiplier of a square is always free, so its row would be in every block.
        squares = np.count_nonzero(are_squares(iterate.run.pieces)[iterate.group]) if m > _ONE_BLOCK else 0
        self.is_one_block = m <= min(_ONE_BLOCK + squares, self.most_rows)

    def improve(self, q: int, shortfall: float) -> float:
        """One round, with q violators on each side, from a gap of `shortfall` times its aim. Gives the work done."""
        it, problem, m, has_penalty = self.iterate, self.problem, len(self.iterate.s), self.problem.D is not None
        goal = smo.ROUND_REDUCTION * it.width
        if self.is_one_block:
            W, K, most = np.arange(m), self._whole_block, _SWEEPS_OF_ALL * m
            goal = goal if has_penalty else smo.goal_for.py_func(it.width, shortfall)  # with z, the goal itself moves
        else:
            W, goal = self._chosen(q, goal)
            K = self._penalised(np.ascontiguousarray(problem.space.block(W, np.float32)), W)
            most = _SWEEPS_OF_A_BLOCK * len(W)
        s, scratch = it.s[W], np.zeros((5, len(W) + 1), np.float32)
        f = (it.g + it.b + it.pull)[W] if has_penalty else it.g[W] + it.b
        block = it.run.pieces, it.group[W], K, problem.y[W], problem.C[W], f, s
        steps = smo.solve_block(*block, problem.has_intercept, goal, most, scratch)
        work = _work(steps, len(W))
        if steps:
            it.exact_s = it.s.copy() if it.exact_s is None else it.exact_s
            if self.is_one_block:
                it.s, it.g = s, it.g + scratch[smo.CHANGE_IN_G, :m]
            else:
                work += _block_work(len(W), self._move_roughly(W, s), m)
        if has_penalty:
            before = it.b
            it.move_scalars(it.penalties * problem.imbalance(problem.lam(it.s)))
            if self.is_one_block:  # SMO's change in g holds that of the penalty
                it.g -= it.b - before - it.pull
        return work if steps else inf

    def _chosen(self, q: int, goal: float) -> tuple[Array, float]:
        """A block, half of which may be free rows; and its goal, which is lower if only some of those are in it."""
        it, free, half = self.iterate, self.iterate.free, self.most_rows // 2
        if len(free) > half:
            violation = it.violation(free)
            drawn = np.argpartition(-violation * it.rng.random(len(free)), half)[:half]
            free, goal = free[drawn], min(goal, float(violation[drawn].mean()))
        return it.working_set(free, min(q, half // 2), is_far=it.misplaced > 2 * q), goal

    @cached_property
    def _whole_block(self) -> Array:
        K = self.problem.space.rough_gram
        return K if self.problem.D is None else self._penalised(K.copy(), np.arange(len(K)))

    def _penalised(self, K: Array, W: Array) -> Array:
        """K + D P Dᵀ on the rows W, in the place of K."""
        if self.problem.D is None:
            return K
        E = (dense(self.problem.D[W]) * np.sqrt(self.iterate.penalties)).astype(np.float32)
        return blas.sgemm(1.0, E, E, 1.0, K.T, trans_b=True, overwrite_c=True).T

    def _move_roughly(self, W: Array, s: Array) -> int:
        """Give the rows W these s, and update g in single precision. Returns how many changed."""
        it, dc = self.iterate, np.zeros(len(self.iterate.s))
        dc[W] = it.yC[W] * (s - it.s[W])
        it.s[W] = s
        it.g += self.problem.space.combine(dc, np.float32)
        return int(np.count_nonzero(dc))
