"""The native solver in the dual: a decomposition method, which improves one working set of rows at a time.

1. Find the free multipliers, and those on a bound that violate the optimality conditions most.
2. Improve them by SMO. Once that has become slow, take proximal Newton steps on them instead.
3. Update g = Kc from the rows that changed, and certify when the gap that g shows is small enough.

An intercept's equality is kept exactly, and those of other free scalars by a penalty: see `scalars`. Work is counted,
in nanoseconds of a model machine, rather than timed, so that a fit is repeatable.
"""

from math import inf, sqrt
from typing import Any

import numpy as np
from scipy.linalg import blas

from pinsvm_cvx.losses.function import EPS, Array
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.runtime.machine import blas_threads, memory_available
from pinsvm_cvx.solvers.native import scalars, smo
from pinsvm_cvx.solvers.native.active_set import Equalities, solve_box
from pinsvm_cvx.solvers.native.cholesky import cholesky
from pinsvm_cvx.solvers.native.run import AIM, Run
from pinsvm_cvx.solvers.native.tables import are_squares, group_numbers

_NEWTON_BYTES = 22  # per entry of the block: its factor, and the columns of the inverse that are watched
_LARGEST_NEWTON_BLOCK = 8000  # a factorisation cannot be interrupted, and this one takes about a second
_FIRST_PART = 2400  # rows of a Newton step, where not all fit. Many small steps gain more than one of the same cost.
_MOST_SWEEPS, _PART_GROWTH = 8, 1.5  # passes over the free rows without progress, after which the parts grow
_ALWAYS_FITS = 5000  # rows; for so few, asking how much memory is free would take longer than it is worth
_MOST_IDLE_ROUNDS = 12
_MOST_REFUSALS = 7  # certificates that fail where the running estimate said they would hold
_ONE_BLOCK = 1400  # rows whose whole matrix stays in the processor's cache in single precision
_FEWEST_VIOLATORS = 192  # on each side; with fewer, a round's fixed cost would outweigh its steps
_ROUND_REDUCTION = 0.1  # of the violation on a block. The other rows' moves would undo more.
_SINGLE_PRECISION = 2e-6  # the share of the violation that one call of SMO can still resolve
_KERNEL_NOISE = 1.5e-7  # the typical error of a kernel value in single precision
_PROGRESS = 3  # a fall of the gap by this factor counts as progress
_SWITCH_SHARE = 0.2  # Newton's steps begin when SMO has spent this share of one without progress
_MOST_SMO_ROUNDS, _MOST_NEWTON_ROUNDS = 60, 300  # without progress
_AVERAGING = 0.25  # the weight of the latest f in its running average
_FIRST_DAMPING, _LEAST_DAMPING = 0.15, 1e-6  # of a Newton step, in units of violation over multiplier
_NEWTON_PENALTY = 10.0  # times SMO's, over the damping. Only a step that the block cannot balance needs a limit.
_FAR = 1e9  # stands for the gap at λ = 0, which is not worth computing


def newton_work(n: int, m: int) -> float:
    """Of a step on n of m rows: the factorisation, the block, the update of g, and the interpreter."""
    return n**3 / 250 + 4 * n**2 + 0.2 * n * m + 1e6


def _smo_work(steps: int, n: int) -> float:
    return 0.25 * steps * (n + 300) + 1e5


class WorkingSets:
    """The dual iterate s, with g = Kc − y∘e for c = y∘λ.

    `b` is what the free scalars z add to f: the intercept itself, or else Dz, with an entry for each row.
    """

    def __init__(self, run: Run, s: Array, z: Array | None = None) -> None:
        problem = run.problem
        self.run, self.problem, self.yC, self.ye = run, problem, problem.y * problem.C, problem.y * problem.e
        self.s, self.group = s.copy(), group_numbers(problem.L, len(s))
        self.b: Any = 0.0
        self.g = self._exact_g()
        self.up, self.down = np.empty(len(s)), np.empty(len(s))
        self.exact_s: Array | None = None  # s when g was last exact, if single precision has updated it since
        self.averaged_f: Array | None = None  # over the last few rounds
        self.damping = _FIRST_DAMPING
        if problem.D is not None:
            self.z, self.penalties = np.zeros(len(problem.c)), scalars.penalties(problem, scalars.SMO_PENALTY)
            self._move_scalars(self.z if z is None else z)
        room = run.options.cache_size * 2**20
        room = min(room, memory_available() / 2) if len(s) > _ALWAYS_FITS else room
        self.smo_rows = max(16, min(smo.LARGEST_BLOCK, int(sqrt(room / 4))))
        self.newton_rows = max(16, min(_LARGEST_NEWTON_BLOCK, int(sqrt(room / _NEWTON_BYTES))))
        self.part_rows = min(_FIRST_PART, self.newton_rows)
        # The multiplier of a square is always free, so its row would be in every block.
        squares = np.count_nonzero(are_squares(run.pieces)[self.group]) if len(s) > _ONE_BLOCK else 0
        self.is_one_block = len(s) <= min(_ONE_BLOCK + squares, self.smo_rows)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @property
    def _scalars(self) -> Any:
        return self.b if self.problem.D is None else self.z

    def _exact_g(self) -> Array:
        space = self.problem.space
        return space.values(space.weights(self.problem.y * self.problem.lam(self.s))) - self.ye

    def solve(self, newton: bool = False) -> None:
        run, y, m = self.run, self.problem.y, len(self.s)
        goal, refusals = AIM * run.tol, 0
        milestone, work, rounds, idle = inf, 0.0, 0, 0.0  # the gap at the last progress, and what came since
        while not run.is_over and idle < _MOST_IDLE_ROUNDS:
            free, misplaced = self._survey()
            c = y * self.problem.lam(self.s)
            untouched = not (run.n_iter or newton or c.any())
            u = -y * (self.g + self.b)
            estimate = _FAR if untouched else run.estimate(u, self.s, self._scalars, float(c @ (self.g + self.ye)))
            run.note("Newton" if newton else "SMO", estimate, len(free))
            if estimate <= goal or self.width <= 0 or (estimate < 1e-2 and estimate < 5 * self._drift(free)):
                goal, refusals = goal / 2 if estimate <= goal else goal, refusals + 1
                milestone = estimate = self._certify()
                goal = goal if estimate < inf else goal / 100  # no scaling brings it into the domain: be exact
                if run.is_over or refusals > _MOST_REFUSALS:
                    return
                (free, misplaced), newton = self._survey(), newton or refusals > 2
            if estimate < milestone / _PROGRESS:
                milestone, work, rounds, idle = estimate, 0.0, 0, 0.0
            q = max(_FEWEST_VIOLATORS, len(free) // 4, m // 32)
            n = min(len(free) + min(misplaced, q), self.newton_rows)
            is_slow = work > _SWITCH_SHARE * newton_work(n, m)
            if not newton and is_slow and (misplaced <= q or rounds > _MOST_SMO_ROUNDS):
                newton, rounds = True, 0
            run.n_iter, rounds = run.n_iter + 1, rounds + 1
            if newton:
                if self.part_rows < self.newton_rows == n and rounds * self.part_rows > _MOST_SWEEPS * len(free):
                    self.part_rows, rounds = min(int(_PART_GROWTH * self.part_rows), self.newton_rows), 0
                gain = self._newton_round(free, min(max(q, misplaced // 2), misplaced + 16 + len(free) // 20))
                if not gain > 1e-3 * estimate * run.unit or rounds > _MOST_NEWTON_ROUNDS:
                    idle += 1 if n < self.newton_rows else 0.1 * self.part_rows / max(len(free), n)  # a part only
            else:
                work += self._smo_round(free, q, misplaced, estimate / goal)
        if not (run.best and run.best.certificate.ok):
            run.certify(self.s, z=None if self.problem.D is None else self.z)

    def _survey(self) -> tuple[Array, int]:
        """Update the thresholds and the intercept. Gives the free rows, and how many of the others want to move.

        The thresholds are those of `smo`, less Dz, so that at the optimum up ≤ level ≤ down.
        """
        problem, up, down = self.problem, self.up, self.down
        smo.thresholds(
            self.run.pieces, self.group, problem.y, self.g if problem.D is None else self.g + self.b, self.s, up, down
        )
        is_free = (up == down) & (self.s != 0)  # a row that has never moved is not worth a place yet
        free, top, bottom = is_free.nonzero()[0], float(up.max()), float(down.min())
        if not problem.has_intercept:
            top, bottom = max(top, 0.0), min(bottom, 0.0)
        elif len(free):
            self.b = float(up[free].sum()) / len(free)
        elif ends := [end for end in (top, bottom) if abs(end) < smo.NEVER / 2]:
            self.b = sum(ends) / len(ends)
        self.width, self.level = top - bottom, self.b if problem.D is None else 0.0
        if problem.D is not None:
            self.imbalance = problem.imbalance(problem.lam(self.s))
            self.pull = problem.D @ (self.penalties * self.imbalance)  # what the penalty adds to f
            self.width = max(self.width, float(np.abs(self.pull).max()))
        return free, int(np.count_nonzero(((up > self.level) | (down < self.level)) & ~is_free))

    def _drift(self, free: Array) -> float:
        """The relative gap that single precision's errors in g can hide, if that is well above tol."""
        if self.exact_s is None:
            return 0.0
        dc = self.yC * (self.s - self.exact_s)
        error = _KERNEL_NOISE * self.problem.space.radii[0] ** 2 * sqrt(dc @ dc)
        drift = error * float(self.problem.C[free].sum()) / self.run.unit
        return drift if drift > 3 * self.run.tol else 0.0

    def _certify(self) -> float:
        fit = self.run.certify(self.s, z=self._scalars)
        self.s, self.exact_s = fit.certificate.s.copy(), None
        self.b = fit.intercept if self.problem.D is None else self.b
        self.g = -self.problem.y * fit.certificate.u - self.b
        return fit.certificate.worst

    def _violators(self, free: Array, q: int, far: bool) -> Array:
        """Mark the q rows that most want to rise, and to fall, besides the free ones.

        Far from the optimum the worst rows all pull one way and the rounds zigzag. So they are judged by an
        averaged f, and drawn at random in proportion to their violation.
        """
        m, f, before = len(self.s), self.g + self.b, self.averaged_f
        q = min(q, m)
        self.averaged_f = f if before is None or not far else before + _AVERAGING * (f - before)
        level, chosen = self.averaged_f - (self.g if self.problem.D is None else f), np.zeros(m, bool)
        for violation in (self.up - level, level - self.down):
            if far:
                violation *= self.rng.random(m)
            violation[free] = -inf
            chosen[violation.argpartition(m - q)[m - q :]] = True
        return chosen

    def _smo_round(self, free: Array, q: int, misplaced: int, shortfall: float) -> float:
        """Returns the work done. A small problem is one block, which is kept and aims straight at the goal."""
        problem, m, has_penalty = self.problem, len(self.s), self.problem.D is not None
        goal = _ROUND_REDUCTION * self.width
        if whole := self.is_one_block:
            W, K, most = np.arange(m), self._whole_block, 5 * m
            if not has_penalty:  # else the goal moves with z
                goal = min(goal, self.width * max(0.5 / max(shortfall, 1), _SINGLE_PRECISION))
        else:
            room = self.smo_rows // 2
            if len(free) > room:
                violation = np.abs(self.up[free] - self.level)
                drawn = np.argpartition(-violation * self.rng.random(len(free)), room)[:room]
                free, goal = free[drawn], min(goal, float(violation[drawn].mean()))
            chosen = self._violators(free, min(q, room // 2), misplaced > 2 * q)
            chosen[free] = True
            W = chosen.nonzero()[0]
            K, most = self._penalised(np.ascontiguousarray(problem.space.block(W, np.float32)), W), 25 * len(W)
        s, scratch = self.s[W], np.zeros((5, len(W) + 1), np.float32)
        f = (self.g + self.b + self.pull)[W] if has_penalty else self.g[W] + self.b
        state = problem.y[W], problem.C[W], f, s
        steps = smo.solve_block(self.run.pieces, self.group[W], K, *state, problem.has_intercept, goal, most, scratch)
        work = _smo_work(steps, len(W))
        if steps:
            self.exact_s = self.s.copy() if self.exact_s is None else self.exact_s
            if whole:
                self.s, self.g = s, self.g + scratch[smo.CHANGE_IN_G, :m]
            else:
                work += 0.3 * len(W) ** 2 + 0.1 * m * self._move_roughly(W, s)
        if has_penalty:
            before = self.b
            self._move_scalars(self.penalties * problem.imbalance(problem.lam(self.s)))
            if whole:  # SMO's change in g holds that of the penalty
                self.g -= self.b - before - self.pull
        return work if steps else inf

    @cached_property
    def _whole_block(self) -> Array:
        K = self.problem.space.rough_gram
        return K if self.problem.D is None else self._penalised(K.copy(), np.arange(len(K)))

    def _penalised(self, K: Array, W: Array) -> Array:
        """K + D P Dᵀ on the rows W, in the place of K."""
        if self.problem.D is None:
            return K
        E = (dense(self.problem.D[W]) * np.sqrt(self.penalties)).astype(np.float32)
        return blas.sgemm(1.0, E, E, 1.0, K.T, trans_b=True, overwrite_c=True).T

    def _newton_rows(self, free: Array, q: int) -> Array:
        m, space = len(self.s), self.problem.space
        if m <= min(2 * q + len(free), self.newton_rows):
            return np.arange(m)
        chosen = self._violators(free, q, far=False)
        chosen[free] = True
        W = chosen.nonzero()[0]
        if len(W) <= self.newton_rows:
            return W
        # Rows that are alike correct each other, so take those nearest a misplaced one, and the worst of the rest.
        violation = np.maximum(np.maximum(self.up[W] - self.level, self.level - self.down[W]), 0) ** 2 + 1e-300
        seed = np.zeros(m)
        seed[self.rng.choice(W, p=violation / violation.sum())] = 1
        nearness, worst = space.combine(seed)[W], self.part_rows // 4
        nearness[np.argpartition(-violation, worst)[:worst]] = inf
        return W[np.argpartition(-nearness, self.part_rows)[: self.part_rows]]

    def _newton_round(self, free: Array, q: int) -> float:
        """Maximise the dual less δ/2·Σ C_i Δs_i², with each row held to one piece of L*. Returns the gain."""
        problem = self.problem
        if self.exact_s is not None:
            self.g, self.exact_s = self._exact_g(), None
            free, _ = self._survey()
        W = self._newton_rows(free, q)
        W = W[self.down[W] - self.up[W] < 1.5 * smo.NEVER]  # the multiplier of a linear loss cannot move
        if not len(W):
            return 0.0
        s, rise, fall = self.s[W], self.up[W] - self.level, self.level - self.down[W]
        piece = self._pieces_entered(W, (rise >= fall) == (problem.y[W] > 0))
        order = np.argsort((s == piece[:, 0]) | (s == piece[:, 1]), kind="stable")
        W, s, gradient = W[order], s[order], np.where(rise >= fall, rise, -fall)[order]
        (s_low, s_high, _, beta), yC = piece[order].T, self.yC[W]
        ends = np.array([s_low - s, s_high - s]) * yC

        delta = self.damping * sqrt(np.mean(np.maximum(np.maximum(rise, fall), 0) ** 2)) / (np.abs(s).mean() or 1.0)
        least = 4 * EPS * len(W) * problem.space.radii[0] ** 2 * max(1.0, self.damping) + 1e-200
        equalities = self._equalities(W)
        with blas_threads.released(len(W) ** 3 / 6):
            L = cholesky(lambda: problem.space.block(W), np.maximum((beta + delta) / problem.C[W], least))
            found = solve_box(L, gradient, ends.min(axis=0), ends.max(axis=0), equalities)
        del L
        self.damping = 10 * self.damping if found is None else max(0.3 * self.damping, _LEAST_DAMPING)
        if found is None:
            return 0.0
        x, dz = found
        inside = np.clip(s + x / yC, s_low, s_high)
        self.s[W] = np.where(x == ends[0], s_low, np.where(x == ends[1], s_high, inside))
        self.g = self._exact_g()
        if problem.D is not None:
            self._move_scalars(dz)
        return float(abs(gradient @ x) + np.abs(dz) @ np.abs(equalities.target)) / 2

    def _pieces_entered(self, W: Array, is_rising: Array) -> Array:
        """For each of the rows W, the piece of L* that its s enters by rising or by falling."""
        pieces, s = self.run.pieces[self.group[W]], self.s[W, None]
        k = np.where(is_rising, (pieces[:, :, 0] <= s).sum(axis=1) - 1, (pieces[:, :, 1] < s).sum(axis=1))
        return pieces[np.arange(len(W)), k.clip(0, pieces.shape[1] - 1)]

    def _equalities(self, W: Array) -> Equalities:
        """Those on the changes of c in the rows W."""
        if self.problem.D is None:
            k = len(self.problem.c)
            return Equalities(np.ones((len(W), k)), np.zeros(k), np.zeros(k))
        return Equalities(dense(self.problem.D[W]), -self.imbalance, self.damping / (_NEWTON_PENALTY * self.penalties))

    def _move_roughly(self, W: Array, s: Array) -> int:
        """Give the rows W these s, and update g in single precision. Returns how many changed."""
        dc = np.zeros(len(self.s))
        dc[W] = self.yC[W] * (s - self.s[W])
        self.s[W] = s
        self.g += self.problem.space.combine(dc, np.float32)
        return int(np.count_nonzero(dc))

    def _move_scalars(self, dz: Array) -> None:
        self.z = self.z + dz
        self.b = self.problem.D @ self.z
