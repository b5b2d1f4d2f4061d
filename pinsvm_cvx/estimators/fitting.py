"""The one fitting routine: state the declared problem, read it, solve each part, and judge the answer."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from math import inf
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx import solvers
from pinsvm_cvx.certificates.certificate import CombinedCertificate
from pinsvm_cvx.certificates.declared import confirmed, evaluated
from pinsvm_cvx.certificates.short import objective_at
from pinsvm_cvx.duality import short
from pinsvm_cvx.duality.conic import ConicProblem
from pinsvm_cvx.estimators.boundary import boundary_error
from pinsvm_cvx.estimators.hand_dual import HandDual
from pinsvm_cvx.estimators.learned import ConstraintMultipliers, Learned, Single
from pinsvm_cvx.estimators.remarks import constant_level, is_round_off, remarks_on, ridge_remarks, rule_remarks
from pinsvm_cvx.estimators.rowwise import Rowwise, SharedReadings
from pinsvm_cvx.estimators.setting import Setting, stating
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import adjoint
from pinsvm_cvx.modeling.answer import Solved, assign_solution
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.reader import Reading, read
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.statement import Part, Statement, predicted
from pinsvm_cvx.reporting.errors import DeclarationError, NoSolution
from pinsvm_cvx.runtime.machine import blas_threads
from pinsvm_cvx.solvers import Fit, Options, Problem
from pinsvm_cvx.solvers.result import better

_ROWS_TO_TRY_THE_RULE_ON = 64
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
        """Carry the fits back to the declared variables, and hold them to the declaration itself."""
        statement, sample = self.statement, self.sample
        solved: Solved = {}
        multipliers: list[Any] = []
        coefficients: dict[Function, Array] = {}
        fits, rule = list(fits), statement.rule
        for k, (part, reading, problem) in enumerate(zip(self.parts, self.readings, self.problems, strict=True)):
            if reading:
                with blas_threads.held_for(len(reading.form.y)):
                    own, fits[k] = carried_back(part, reading, fits[k])
                multipliers.append(ConstraintMultipliers(reading.multipliers, fits[k].certificate))
                for f in own if len(own) == 1 and not self.plain else ():
                    f.is_constant = is_round_off(reading.form, fits[k].certificate)
                c = reading.form.y * fits[k].certificate.lam
                coefficients |= {f: adjoint(rows, c) for f, rows in reading.columns.rows_of.items()}
            else:
                assert isinstance(problem, ConicProblem)
                own = problem.assign(fits[k].solution)
                multipliers.append({name: c.dual_value for name, c in problem.explicit.constraints.items()})
                coefficients |= {f: problem.coefficients(f) for f in part.functions}
            solved |= own
        coefficients = {f: np.atleast_1d(c)[: sample.m] for f, c in coefficients.items() if f.basis.m}
        names = {f: "lambda" if len(solved) == 1 else f"lambda_{f.name}" for f in coefficients}
        lam = fits[0].certificate.lam
        multipliers.insert(0, {names[f]: lam if self.plain else sample.signs * c for f, c in coefficients.items()})

        single = _single(rule, solved, coefficients, abs(getattr(self.problems[0], "scale", 1.0)))
        levels = self._constant_levels(fits, solved, coefficients)
        if single and levels.get(rule) == 0:  # at any other level, the error of w changes no sign
            single = replace(single, b=0.0, is_flat=True)
        is_detector = sample.y is None
        for f, (w, b, _) in solved.items():  # a plain model's estimator holds its function, in SVC's attributes
            f.fitted = None if single and self.plain and not is_detector else f.basis.fitted(w, b)
        ridge = max((f.basis.space.ridge for f in solved), default=0.0)
        remarks = [*statement.H.notes, *ridge_remarks(ridge)]
        if self.plain:
            remarks += remarks_on(self.plain.form, fits[0].certificate, self.plain.form.radius)
        on_rows = solved[rule][2][: sample.m] if single else None
        on_rows = np.full(sample.m, single.b) if single and single.is_flat else on_rows
        if not (self.plain and single):
            remarks += self._tried(predicted(rule, self._some_rows()) if on_rows is None else on_rows)
        for f, level in levels.items():  # only now, so that an expansion keeps the norm that a rule may divide by
            if f.fitted:
                f.fitted = f.basis.fitted(np.zeros_like(solved[f][0]), level)
            if not any(remark.startswith("The model is constant") for remark in remarks):
                remarks.append(f"{f.name} is constant: its w is zero to within the fit's error.")
        functions = {f.name: None if single and f is rule else f.fitted for f in solved}
        first = fits[0].certificate
        first = replace(first, remarks=(*first.remarks, *remarks), rows=sample.rows if self.plain else None)
        certificate = self._combined([first, *(fit.certificate for fit in fits[1:])])
        if by_hand and certificate.ok:
            found = by_hand.discrepancies(certificate, self.setting.options, lambda c: self._beside(solved, c))
            certificate = certificate.failing(*found)

        error = 0.0
        if is_detector and certificate.ok:
            error = boundary_error(statement, self.readings, fits, solved, levels)

        variables = [*statement.whole.variables, *(f.b for f in solved if f.has_intercept)]
        values = {v.name(): _plain(v.value) for v in variables + [f.w for f in solved if f.is_explicit] if _is_named(v)}
        return Learned(
            fits,
            certificate,
            self.setting.parameters,
            lambda: predicted(rule, sample.X) if on_rows is None else on_rows,
            ridge,
            self.readings[0].loss if self.readings[0] else None,
            single,
            bool(self.plain and single),
            isinstance(rule, Function) and any(_has_unit_margin(reading) for reading in self.readings),
            rule,
            functions,
            values,
            multipliers,
            error,
        )

    def _constant_levels(
        self, fits: list[Fit], solved: Solved, coefficients: dict[Function, Array]
    ) -> dict[Function, float]:
        """The one value of each function whose w is only the fit's error, which must not pass for a direction."""
        levels = {}
        for part, reading, fit in zip(self.parts, self.readings, fits, strict=True):
            form, is_alone = reading.form if reading else None, len(part.functions) == 1
            for f in part.functions:
                if f in solved and f.calls:
                    levels[f] = constant_level(f, solved[f][2], coefficients.get(f), form, fit.certificate, is_alone)
        return {f: level for f, level in levels.items() if level is not None}

    def _combined(self, certificates: list[Any]) -> Any:
        names = [part.name for part in self.parts]
        return certificates[0] if len(names) == 1 else CombinedCertificate(dict(zip(names, certificates, strict=True)))

    def _some_rows(self) -> Any:
        return self.sample.X[np.arange(0, self.sample.m, -(-self.sample.m // _ROWS_TO_TRY_THE_RULE_ON))]

    def _tried(self, values: Array) -> list[str]:
        """Remarks on the rule's values at training rows."""
        if not np.isfinite(values).all():
            if constant := [f.name for f in self.statement.H.functions if f.is_constant]:
                raise NoSolution(
                    f"has no rule on these rows: it divides by the norm of {constant[0]}, whose optimal w is zero. "
                    "Try other parameters or another kernel."
                )
            raise DeclarationError(
                f"The rule of {self.setting} is not finite on the training rows. It may divide by a norm that is zero."
            )
        return rule_remarks(values, self.sample.unit)

    def _beside(self, solved: Solved, c: Array) -> tuple[Array, Array]:
        """w·φ on the training rows, for the model and for the coefficients of a dual written by hand."""
        if len(solved) != 1 or not (f := next(iter(solved))).basis.is_the_estimators:
            raise DeclarationError(
                f"{self.statement.name} is not a model of one function in the estimator's kernel, so its dual must "
                "return the problem alone."
            )
        return solved[f][2][: self.sample.m] - solved[f][1], self.sample.space().combine(c)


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


def carried_back(part: Part, reading: Reading, fit: Fit) -> tuple[Solved, Fit]:
    """The functions of a fit; and the fit, which now fails unless the declaration agrees with the form at it."""
    solution, certificate, form = fit.solution, fit.certificate, reading.form
    assert solution.w is not None and solution.z is not None
    solved, evaluate = assign_solution(part, reading, solution.w, solution.z, certificate.u)
    own, size = evaluated(part, evaluate), np.max(np.abs(form.e)) + np.abs(certificate.u).max()
    return solved, replace(
        fit, certificate=confirmed(certificate, own, objective_at(form, solution, certificate), size)
    )


def _single(rule: Any, solved: Solved, coefficients: dict[Function, Array], scale: float) -> Single | None:
    if not (isinstance(rule, Function) and rule.basis.is_the_estimators):
        return None
    (w, b, _), sample = solved[rule], rule.basis.sample
    if sample.kernel.name == "linear":
        return Single(coefficients[rule] / scale if scale != 1 else coefficients[rule], b, w)
    is_on_training_rows = rule.centres is sample.X if rule.is_explicit else not rule.basis.others
    return Single(w, b, None) if is_on_training_rows else None


def _has_unit_margin(reading: Reading | None) -> bool:
    return reading is not None and bool(np.any(reading.form.e == 1))


def _is_named(variable: cp.Variable) -> bool:
    return variable.name() != f"{cp.settings.VAR_PREFIX}{variable.id}"


def _plain(value: Any) -> Any:
    return value.item() if np.ndim(value) == 0 else value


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
