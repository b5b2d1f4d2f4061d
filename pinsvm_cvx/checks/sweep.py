"""Trying a pair of builders on instance after instance, until one fails or every part has been tested."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import cycle, islice, product

import cvxpy as cp
import numpy as np

from pinsvm_cvx.checks.coverage import Coverage
from pinsvm_cvx.checks.instances import Data, effect_of_targets, random_data
from pinsvm_cvx.checks.pair import AGREE, NO_OPTIMUM, NOT_SOLVED, Case, compare
from pinsvm_cvx.checks.settings import Setting, Settings, call
from pinsvm_cvx.losses.function import Array

Builder = Callable[..., cp.Problem]
Instance = tuple[Hashable, Array, Array, Setting]  # The first entry identifies the user's setting and data set.

# With this many random instances in agreement, an error that shows on one in ten escapes once in 40,000 sweeps.
AGREEMENTS_NEEDED = 100
MOST_INSTANCES = 400  # The sweep must end even if a constraint is redundant, and so never binds.
REACHES_NEEDED = 5  # Each constraint must bind in this many instances, and each piece be reached in as many.
_FEWEST_INSTANCES = 12  # The diagnosis compares several instances, so the sweep does not stop at the first failure.
_FEWEST_PER_SETTING = 6  # Each combination of the user's values is tried on at least this many random sets.
_LARGEST_GROWTH = 100  # If w is made any larger than this many times, C is too large for a solver's accuracy.
_LARGEST_STRETCH = 20  # The last random sets may have a scale this many times more extreme than the first.
_FURTHER_SCALES = (3, 0.1, 10, 0.03, 30, 100)  # of the user's own sets, for as long as a part is not reached


class Sweep:
    """The instances tried on two builders.

    Attributes
    ----------
    cases
        The instances that both builders accepted.
    unsolved
        The cases of any given value or data set on which the solver failed more often than not.
    notes
        What a reader of the verdict should know about the instances.
    """

    def __init__(self, builders: tuple[Builder, Builder], settings: Settings, tol: float, solver: str) -> None:
        self.builders, self.settings, self.tol, self.solver = builders, settings, tol, solver
        self.cases: list[Case] = []
        self.unsolved: list[Case] = []
        self.notes: list[str] = []

    def attempt(self, X: Array, y: Array, setting: Setting) -> Case | None:
        """The case of one instance, or None if a builder refuses it."""
        outcome = self._outcome(X, y, setting)
        return outcome if isinstance(outcome, Case) else None

    def _outcome(self, X: Array, y: Array, setting: Setting) -> Case | Exception:
        # The instances are our choice, and may lie outside what a builder is meant for.
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                primal, dual = (call(builder, X.copy(), y.copy(), parameters=setting) for builder in self.builders)
                return compare(primal, dual, self.tol, self.solver, X=X, y=y, parameters=setting)
        except Exception as error:
            return error

    def run(self, data: list[Data] | None, coverage: Coverage, seed: int) -> None:
        """Go on until a case fails, or until enough agree and each part of the problems has been reached."""
        rng, grid = np.random.default_rng(seed), self.settings.grid
        if data is None:
            needed, instances = max(AGREEMENTS_NEEDED, _FEWEST_PER_SETTING * len(grid)), self._random(rng)
        else:
            draws = list(islice(self.settings.draws(rng), 2 ** min(len(self.settings.ranges), 3)))
            needed, instances = 2 * len(data) * len(grid) * len(draws), self._variants(data, draws)
        outcomes: dict[Hashable, list[Case | Exception]] = defaultdict(list)
        agreed, has_failed = 0, False
        for tried, (group, X, y, setting) in enumerate(instances, 1):
            case = self._outcome(X, y, setting)
            outcomes[group].append(case)
            if isinstance(case, Case):
                self.cases.append(case)
                coverage.add(case)
                agreed += case.verdict == AGREE
                has_failed |= case.verdict not in (AGREE, NO_OPTIMUM, NOT_SOLVED)
            if has_failed and tried >= _FEWEST_INSTANCES:
                break
            if not self.cases and tried >= max(2 * _FEWEST_INSTANCES, len(grid)):
                break
            counted, reaches = (agreed, REACHES_NEEDED) if data is None else (tried, 1)
            if counted >= needed and not coverage.fewer_than(reaches):
                break
        self._account_for(list(outcomes.values()), has_failed)

    def _account_for(self, groups: list[list[Case | Exception]], has_failed: bool) -> None:
        """Instances may be skipped, but not all of those that stand for something the user asked for."""
        refusals = [outcome for group in groups for outcome in group if isinstance(outcome, Exception)]
        for group in groups:
            cases = [outcome for outcome in group if isinstance(outcome, Case)]
            if not cases and not has_failed and isinstance(error := group[0], Exception):
                if self.settings.guessed:
                    name = self.settings.guessed[0]
                    raise ValueError(
                        f"With {name} between 0 and 1 no instance could be solved ({error}). "
                        f"Give values for the builders' argument: parameters={{{name!r}: [...]}}."
                    ) from error
                raise error
            unsolved = [case for case in cases if case.verdict == NOT_SOLVED]
            if len(unsolved) > sum(case.verdict == AGREE for case in cases):
                self.unsolved += unsolved
        if refusals:
            self.notes.append(f"{len(refusals)} more instances were refused, the first with {refusals[0]!r}.")

    def _random(self, rng: np.random.Generator) -> Iterator[Instance]:
        """Random instances. After AGREEMENTS_NEEDED of them the scales widen, to reach parts that were missed.

        No scale of X alone gives large weights, since ½‖w‖² ≤ mC. With X / s and s²C they are s times as large.
        """
        grid, draws = self.settings.grid, self.settings.draws(rng)
        first = next(draws)
        real_targets = self._is_regression(grid[0] | first)
        most = max(MOST_INSTANCES, 4 * _FEWEST_PER_SETTING * len(grid))
        for k, (place, given) in zip(range(most), cycle(enumerate(grid))):
            width = min(max(k / AGREEMENTS_NEEDED - 1, 0), 1)
            growth = _LARGEST_GROWTH ** rng.uniform(0, width) if width and rng.random() < 0.5 else 1.0
            X, y = random_data(rng, real_targets, _LARGEST_STRETCH**width if growth == 1 else 1.0)
            setting = given | (first if k < len(grid) else next(draws))
            yield place, X / growth, y, self.settings.with_larger_costs(setting, growth**2)

    def _variants(self, data: list[Data], draws: list[Setting]) -> Iterator[Instance]:
        """The user's sets at two scales; then with y negated, which turns w round, and at further scales."""
        changes = [(1.0, 1), (0.3, 1), (1.0, -1), *product(_FURTHER_SCALES, (1, -1))]
        for (scale, sign), draw, (k, (X, y)), (place, given) in product(
            changes, draws, enumerate(data), enumerate(self.settings.grid)
        ):
            yield (k, place), scale * X, sign * y, given | draw

    def _is_regression(self, setting: Setting) -> bool:
        """Whether both builders take real targets. Labels would hide errors there, since y² = 1."""
        X, y = np.random.default_rng(0).normal(size=(20, 2)), np.tile([1.0, -1.0], 10)

        def effect(builder: Builder) -> str:
            with warnings.catch_warnings(action="ignore"):
                return effect_of_targets(lambda X, y: call(builder, X.copy(), y.copy(), parameters=setting), X, y)

        if effect(self.builders[0]) != "constants":
            return False
        if effect(self.builders[1]) == "structure":
            self.notes.append("The dual uses y as labels, so only y = ±1 was tried. Pass data to try real targets.")
            return False
        self.notes.append("The primal is a regression, so y was given real values.")
        return True
