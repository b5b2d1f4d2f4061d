"""A training set with its kernel, on which one setting after another is fitted."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from pinsvm_cvx.estimators.fits import Fits
from pinsvm_cvx.estimators.fitting import learn
from pinsvm_cvx.estimators.learned import Learned
from pinsvm_cvx.estimators.pairs import fit_in_stacks, settled
from pinsvm_cvx.estimators.rowwise import SharedReadings, may_stack
from pinsvm_cvx.estimators.setting import Setting
from pinsvm_cvx.estimators.training import Rows
from pinsvm_cvx.kernels import Kernel, Space
from pinsvm_cvx.kernels.choice import KernelChoice
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.reporting.errors import NoSolution, SolverFailure
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.runtime.machine import each
from pinsvm_cvx.solvers import Fit

Pair = tuple[int, int] | None  # the classes −1 and +1 of a problem; None for a model that takes all rows at once
_PAIRS_WORTH_SHARING = 4  # with fewer, reading each is no slower than finding out that one reading will do


@dataclass(eq=False)
class Workspace:
    """If `is_warm`, each fit starts from the one before it.

    Attributes
    ----------
    make_space
        Gives the space of all the rows. It is called once, and only if a function lives there.
    is_pairwise
        Whether there is a problem for each pair of classes.
    shared, lock
        Readings that hold for other rows too, and what keeps solves through cvxpy from overlapping.
    """

    rows: Rows
    choice: KernelChoice
    kernel: Kernel
    make_space: Callable[[], Space]
    fit_intercept: bool
    is_pairwise: bool
    is_warm: bool = False
    shared: SharedReadings | None = None
    lock: Any = field(default_factory=threading.RLock)
    last: dict[Pair, list[Fit]] = field(default_factory=dict)
    _unbounded: dict[Pair, tuple[Any, Learned]] = field(default_factory=dict)
    _space: Space | None = None

    def space(self) -> Space:
        if self._space is None:
            with self.lock:
                self._space = self._space or self.make_space()
        return self._space

    def _space_of(self, rows: Array) -> Space:
        return self.space().subset(rows)

    @cached_property
    def pairs(self) -> list[Pair]:
        return list(combinations(range(len(self.rows.classes)), 2)) if self.is_pairwise else [None]

    def within(self, pair: Pair) -> Array | None:
        """The pair's rows, or None if that is all."""
        if pair is None or len(self.rows.classes) == 2:
            return None
        return np.sort(np.concatenate([self.members[code] for code in pair]), kind="stable")

    @cached_property
    def members(self) -> list[Array]:
        return [np.flatnonzero(self.rows.y == code) for code in range(len(self.rows.classes))]

    def sample(self, pair: Pair) -> Sample:
        rows, space, within = self.rows, self.space, self.within(pair)
        if within is not None:
            rows = rows.subset(within, self.kernel.name == "precomputed")
            space = partial(self._space_of, within)
        y, signs, targets, columns = rows.y, np.ones(len(rows.weight)), 0.0, 1
        if pair:
            y = signs = 2.0 * (rows.y == pair[1]) - 1
            targets = 1.0
        elif rows.classes is not None:
            columns = len(rows.classes)
        elif y is not None:
            targets, columns = y, 0
        X, y, weight = (_read_only(array) for array in (rows.X, y, rows.weight))
        kept = np.arange(len(weight)) if rows.kept is None else rows.kept
        data = {name: _read_only(value) for name, value in rows.data.items()}
        return Sample(
            X,
            y,
            signs,
            targets,
            weight,
            self.choice,
            self.kernel,
            space,
            self.fit_intercept,
            data,
            kept,
            rule_columns=columns or None,
        )

    def fit(self, setting: Setting) -> Fits:
        if len(self.pairs) > 1:
            return self._fit_pairs(setting)
        if self.is_warm:  # among many pairs, the factors of them all would be held at once
            setting = replace(setting, options=replace(setting.options, keeps_factors=True))
        return Fits(1, {0: self._fit(setting, self.pairs[0], self.shared)})

    def _fit_pairs(self, setting: Setting) -> Fits:
        """In stacks as far as they go, and the rest one by one, the largest first."""
        pairs, shared, fits = self.pairs, self.shared, Fits(len(self.pairs), {})
        if not shared and len(pairs) >= _PAIRS_WORTH_SHARING:
            shared = SharedReadings(is_weighted=bool((self.rows.weight != 1).any()))
        threaded = setting.options.may_be_native and not callable(self.kernel.name)
        class_sizes = np.bincount(self.rows.y)
        sizes = np.add(*(class_sizes[classes] for classes in np.triu_indices(len(class_sizes), 1)))
        resumes = self.is_warm and not self.shared  # as warm_start asks
        if shared and may_stack(setting, self.kernel) and not resumes:
            self._stack_pairs(setting, shared, int(sizes.argmax()), fits, threaded)
        is_left = np.ones(len(pairs), bool)
        is_left[list(fits.alone)] = False
        for stack in fits.stacks:
            is_left[stack.numbers[settled(stack.solved)]] = False
        left = sorted(np.flatnonzero(is_left).tolist(), key=lambda number: -sizes[number])
        learned = each(lambda number: self._fit(setting, pairs[number], shared), left, threaded)
        fits.alone |= dict(zip(left, learned, strict=True))
        return fits

    def _stack_pairs(self, setting: Setting, shared: SharedReadings, largest: int, fits: Fits, threaded: bool) -> None:
        """Add the stacks to `fits`. The `largest` pair is fitted first, since its reading holds for fewer rows."""
        sample = self.sample(self.pairs[largest])
        if not shared.get(setting, sample):
            fits.alone[largest] = self._fit(setting, self.pairs[largest], shared)
        if rowwise := shared.get(setting, sample):
            holds = partial(shared.holds, rowwise, setting, sample)
            fits.stacks = fit_in_stacks(setting, rowwise, holds, self.rows, self.space(), self.members, threaded)

    def _fit(self, setting: Setting, pair: Pair, shared: SharedReadings | None) -> Learned:
        sample = self.sample(pair)
        bounded, free = self.with_numbers(setting, pair, sample, shared)
        starts = self.last.get(pair) or (free.fits if free else [])
        learned = self._learn(bounded, sample, starts, None if free else shared)
        if free and not free.certificate.ok:
            failure = ("the fit without a bound", "The fit without a bound, which gave θ, is not certified.")
            learned.certificate = learned.certificate.failing(failure)
        if self.is_warm:
            self.last[pair] = learned.fits
        return learned

    def _learn(self, setting: Setting, sample: Sample, starts: list[Fit], shared: SharedReadings | None) -> Learned:
        try:
            return learn(setting, sample, starts, shared, self.lock)
        except NoSolution as error:
            raise NoSolution(f"{setting} {error}") from None
        except SolverFailure as error:
            raise SolverFailure(f"{setting}: {error}") from error

    def with_numbers(
        self, setting: Setting, pair: Pair, sample: Sample, shared: SharedReadings | None = None
    ) -> tuple[Setting, Learned | None]:
        """The setting with each relative bound as a number, and the fit without those bounds that gave θ."""
        if not setting.relative:
            return setting, None
        unbounded = setting.unbounded
        key = unbounded.key or object(), repr(setting.options)
        if self._unbounded.get(pair, (None,))[0] != key:
            try:
                self._unbounded[pair] = key, self._learn(unbounded, sample, self.last.get(pair, []), shared)
            except NoSolution as error:
                raise NoSolution(f"A relative bound needs θ from the fit without it; give a number. {error}") from None
        free = self._unbounded[pair][1]
        if self.is_warm and pair not in self.last:
            self.last[pair] = free.fits
        theta = float(np.abs(free.on_rows()).max())
        return setting.with_values({name: R.of(theta) for name, R in setting.relative.items()}), free


def _read_only(array: Any) -> Any:
    """A view that the declaration cannot change, since the array may be the caller's own."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array
