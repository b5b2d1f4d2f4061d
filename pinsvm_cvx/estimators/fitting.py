"""The one fitting routine: state the declared problem, read it, solve each part, and judge the answer."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from math import inf
from typing import Any

from pinsvm_cvx import solvers
from pinsvm_cvx.duality import short
from pinsvm_cvx.duality.conic import ConicProblem
from pinsvm_cvx.estimators.carrying import Carried
from pinsvm_cvx.estimators.hand_dual import HandDual
from pinsvm_cvx.estimators.learned import Learned
from pinsvm_cvx.estimators.remarks import is_round_off
from pinsvm_cvx.estimators.rowwise import Rowwise, SharedReadings
from pinsvm_cvx.estimators.setting import Setting, stating
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.reader import Reading, read
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.statement import Statement
from pinsvm_cvx.reporting.errors import DeclarationError
from pinsvm_cvx.solvers import Fit, Options, Problem
from pinsvm_cvx.solvers.result import better

_ALMOST_EXACT = 1e-11  # the least tol that the native solver usually reaches


class Stated:
    """A setting on a sample: its parts, and each one's reading in the short form or else its cone program."""

    def __init__(self, setting: Setting, sample: Sample) -> None:
        self.setting, self.sample = setting, sample
        with stating:
            self.statement: Statement = setting.declaration.state(sample, setting.parameters)
            if self.statement.may_hold_rows:
                self.sample = sample.copied()
                self.statement = setting.declaration.state(self.sample, setting.parameters)
            self.parts = self.statement.parts()
            self.readings = [read(part) for part in self.parts]
            self.problems: list[Problem] = [
                reading.form if reading else ConicProblem(part)
                for part, reading in zip(self.parts, self.readings, strict=True)
            ]

    @property
    def plain(self) -> Reading | None:
        """The reading, if the model is one function with one loss on the training rows."""
        reading, *others = self.readings
        return reading if reading and not others and reading.columns.is_plain and reading.form.L.single else None

    def share(self, shared: SharedReadings) -> None:
        """Offer the reading to other folds and pairs of classes."""
        shared.learn(self.setting, self.statement, self.plain)

    def hand_dual(self, for_solving: bool) -> HandDual | None:
        setting, sample, plain = self.setting, self.sample, self.plain
        if not setting.hand_dual:
            return None
        if plain and for_solving:  # its features may have been centred
            sample = replace(sample, space=lambda: plain.form.space)
        with stating:
            return HandDual.of(setting.hand_dual, setting.declaration, sample, setting.parameters, self.parts[0].sense)

    def solve(self, starts: Sequence[Fit | None]) -> Learned:
        options, plain = self.setting.options, self.plain
        through_cvxpy = [
            p for p in self.problems if options.solver.lower() != "native" and not solvers.is_native(p, options)
        ]
        for problem in through_cvxpy:  # before a dual by hand builds its matrix
            if isinstance(problem, Form):
                short.check_size(problem)
        is_dual = any(solvers.chosen_form(problem, options) == "dual" for problem in through_cvxpy)
        by_hand = self.hand_dual(for_solving=True) if is_dual else None
        if by_hand and any(problem.subtracted for problem in self.problems):
            raise DeclarationError(f"{self.statement.name} is not convex at these values, so it has no single dual.")
        if by_hand and plain and by_hand.c is not None:
            return self.learned([solvers.solve(plain.form, options, by_hand=by_hand.program(plain))])
        starts = starts if len(starts) == len(self.parts) else [None] * len(self.parts)
        fits = [solvers.solve(problem, options, start) for problem, start in zip(self.problems, starts, strict=True)]
        if not isinstance(self.statement.rule, Function):
            fits = [_with_a_direction(problem, options, fit) for problem, fit in zip(self.problems, fits, strict=True)]
        return self.learned(fits, by_hand)

    def learned(self, fits: list[Fit], by_hand: HandDual | None = None) -> Learned:
        return Carried(self, fits).learned(by_hand)


def _with_a_direction(problem: Problem, options: Options, fit: Fit) -> Fit:
    """Solve further if the gap leaves open that w is zero, since a rule may divide by its norm."""
    certificate = fit.certificate
    if not (
        isinstance(problem, Form) and certificate.ok and 0 < (certificate.norm_w or 0.0) <= certificate.distance < inf
    ):
        return fit
    if fit.solver != "native" or options.tol <= _ALMOST_EXACT or is_round_off(problem, certificate):
        return fit
    further = solvers.solve(problem, replace(options, solver="native", tol=_ALMOST_EXACT), fit)
    judged = Fit.of(problem, further.solution, options.tol)
    return better(fit, replace(further, certificate=judged.certificate, n_iter=fit.n_iter + further.n_iter))


def learn(
    setting: Setting,
    sample: Sample,
    starts: Sequence[Fit | None] = (),
    shared: SharedReadings | None = None,
    one_at_a_time: Any = None,
) -> Learned:
    """Fit one problem. `starts` are the parts of an earlier fit. Solves through cvxpy hold the lock `one_at_a_time`."""
    options = setting.options
    if shared and (rowwise := shared.get(setting, sample)) and solvers.is_native(rowwise.form, options):
        return _by_shared_reading(setting, sample, rowwise, starts[0] if starts else None)
    stated = Stated(setting, sample)
    is_native = all(solvers.is_native(problem, options) for problem in stated.problems)
    if shared and is_native:
        stated.share(shared)
    with nullcontext() if is_native or not one_at_a_time else one_at_a_time:
        learned = stated.solve(starts)
    stated.statement.H.release()
    return learned


def _by_shared_reading(setting: Setting, sample: Sample, rowwise: Rowwise, start: Fit | None) -> Learned:
    form, centre = rowwise.on(sample)
    fit = solvers.solve(form, setting.options, start)
    learned = rowwise.learned(setting.parameters, fit, form.y, sample.rows, form.radius, form.space.ridge)
    if sample.kernel.name == "linear":
        single, w = learned.single, fit.solution.w
        assert single is not None
        single.w = w
        if centre is not None and not single.is_flat:
            single.b -= float(centre @ w)
    return learned
