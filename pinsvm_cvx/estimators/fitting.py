"""The one fitting routine: every pair of classes of one training set, for one setting after another."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from pinsvm_cvx import solvers
from pinsvm_cvx.estimators.training import Pair, Rows, make_pair, pairs
from pinsvm_cvx.kernels import Kernel, Space
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.problem import Model, Problem, Relative
from pinsvm_cvx.runtime.machine import each
from pinsvm_cvx.solvers import Fit, Options, Sweep, is_native


@dataclass(eq=False)
class PairFit:
    """A fit, with its intercept for the caller's own, uncentred features."""

    first: int
    second: int
    within: Array | None
    y: Array
    model: Model
    fit: Fit
    intercept: float


@dataclass(eq=False)
class Workspace:
    """A training set with its kernel. If `warm`, each fit starts from what the one before it left."""

    rows: Rows
    kernel: Kernel
    space: Space
    fit_intercept: bool
    notes: list[str]
    warm: bool = False
    _sweeps: dict[tuple[int, int], Sweep] = field(default_factory=dict)
    _unbounded: dict[tuple[int, int], tuple[object, Fit]] = field(default_factory=dict)

    def start_from(self, other: Workspace) -> None:
        """Take the last fits of a workspace on the same rows, and nothing that depends on its kernel."""
        self._sweeps = {key: Sweep(sweep.last) for key, sweep in other._sweeps.items()}

    def problem(self, pair: Pair, model: Model, C: float) -> Problem:
        if not 1e-150 < C * float(pair.weight.min()) <= C * float(pair.weight.max()) < 1e150:
            raise ValueError("C times the sample and class weights must lie between 1e-150 and 1e150.")
        return Problem(pair.space, pair.y, C * pair.weight, model, self.fit_intercept)

    def pair(self, first: int = 0, second: int = 1) -> Pair:
        return make_pair(self.rows, self.space, first, second, self.fit_intercept)

    def fit(self, model: Model, C: float, R: float | Relative, options: Options) -> list[PairFit]:
        def fit_pair(classes: tuple[int, int]) -> PairFit:
            return self._fit_pair(self.pair(*classes), model, C, R, options)

        return each(fit_pair, pairs(self.rows), threaded=is_native(model, options))

    def bounded(
        self, pair: Pair, model: Model, C: float, R: float | Relative, options: Options
    ) -> tuple[Problem, Fit | None]:
        """The problem with its bound as a number; and, for a relative bound, the unbounded fit that gave θ."""
        problem = self.problem(pair, model, C)
        if not isinstance(R, Relative):
            return problem.with_bound(R) if R < inf else problem, None
        if not problem.is_bounded:
            raise ValueError(
                "A relative R needs θ from the fit without a bound, which is unbounded here. Give R a number."
            )
        key, setting = (pair.first, pair.second), (C, model.loss.fingerprint(), repr(options))
        if self._unbounded.get(key, (None,))[0] != setting:
            self._unbounded[key] = setting, solvers.solve(problem, options, self._sweep(pair))
        free = self._unbounded[key][1]
        return problem.with_bound(R.of(float(np.abs(1 - free.certificate.u).max()))), free

    def _sweep(self, pair: Pair) -> Sweep | None:
        return self._sweeps.setdefault((pair.first, pair.second), Sweep()) if self.warm else None

    def _fit_pair(self, pair: Pair, model: Model, C: float, R: float | Relative, options: Options) -> PairFit:
        problem, free = self.bounded(pair, model, C, R, options)
        fit = solvers.solve(problem, options, self._sweep(pair) or (Sweep(free) if free else None))
        notes = [*fit.certificate.notes, *self.notes, *_remarks(problem.model, fit)]
        steps = [free.certificate, fit.certificate] if free and not free.certificate.ok else fit.certificate.steps
        fit = replace(fit, certificate=replace(fit.certificate, kept=pair.kept, notes=notes, steps=steps))
        intercept = fit.certificate.b - (0.0 if pair.centre is None else float(pair.centre @ fit.w))
        return PairFit(pair.first, pair.second, pair.within, pair.y, problem.model, fit, intercept)


def _remarks(model: Model, fit: Fit) -> list[str]:
    if model.R <= 1 and "tau" in model.parameters:
        return [f"With R = {model.R:g} ≤ 1 no row has u < 0, so τ has no effect."]
    if model.R < inf and (theta := np.abs(1 - fit.certificate.u).max()) < model.R * (1 - 1e-4):
        return [f"R = {model.R:g} does not bind: max |f| is {theta:.4g}."]
    return []
