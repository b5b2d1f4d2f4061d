"""From the fits of a problem's parts to the fitted model: its variables, its functions and its certificate."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.certificates.certificate import CombinedCertificate
from pinsvm_cvx.certificates.declared import confirmed, evaluated
from pinsvm_cvx.certificates.short import objective_at
from pinsvm_cvx.duality.conic import ConicProblem
from pinsvm_cvx.estimators.boundary import boundary_error
from pinsvm_cvx.estimators.hand_dual import HandDual
from pinsvm_cvx.estimators.learned import ConstraintMultipliers, Learned, Single
from pinsvm_cvx.estimators.remarks import constant_level, is_round_off, remarks_on, ridge_remarks, rule_remarks
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import adjoint
from pinsvm_cvx.modeling.answer import Solved, assign_solution
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.reader import Reading
from pinsvm_cvx.modeling.statement import Part, predicted
from pinsvm_cvx.reporting.errors import DeclarationError, NoSolution
from pinsvm_cvx.runtime.machine import blas_threads
from pinsvm_cvx.solvers import Fit

if TYPE_CHECKING:
    from pinsvm_cvx.estimators.fitting import Stated

_ROWS_TO_TRY_THE_RULE_ON = 64


class Carried:
    """The fits of a stated problem, carried back to its declared variables and held to the declaration itself.

    Attributes
    ----------
    coefficients
        For each function, the multipliers c of its values at the training rows.
    multipliers
        As in `Learned`.
    """

    def __init__(self, stated: Stated, fits: list[Fit]) -> None:
        self.stated, self.statement, self.sample, self.setting = stated, stated.statement, stated.sample, stated.setting
        self.fits: list[Fit] = []
        self.solved: Solved = {}
        self.coefficients: dict[Function, Array] = {}
        self.multipliers: list[Any] = []
        for part, reading, problem, fit in zip(stated.parts, stated.readings, stated.problems, fits, strict=True):
            if reading:
                self._add_short_form(part, reading, fit)
            else:
                assert isinstance(problem, ConicProblem)
                self._add_cone_program(part, problem, fit)
        m, signs, lam = self.sample.m, self.sample.signs, self.fits[0].certificate.lam
        self.coefficients = {f: np.atleast_1d(c)[:m] for f, c in self.coefficients.items() if f.basis.m}
        names = {f: "lambda" if len(self.solved) == 1 else f"lambda_{f.name}" for f in self.coefficients}
        self.multipliers.insert(0, {names[f]: lam if stated.plain else signs * c for f, c in self.coefficients.items()})

    def _add_short_form(self, part: Part, reading: Reading, fit: Fit) -> None:
        with blas_threads.held_for(len(reading.form.y)):
            solved, fit = carried_back(part, reading, fit)
        if len(solved) == 1 and not self.stated.plain:
            next(iter(solved)).is_constant = is_round_off(reading.form, fit.certificate)
        c = reading.form.y * fit.certificate.lam
        self.fits.append(fit)
        self.solved |= solved
        self.coefficients |= {f: adjoint(rows, c) for f, rows in reading.columns.rows_of.items()}
        self.multipliers.append(ConstraintMultipliers(reading.multipliers, fit.certificate))

    def _add_cone_program(self, part: Part, problem: ConicProblem, fit: Fit) -> None:
        self.fits.append(fit)
        self.solved |= problem.assign(fit.solution)
        self.coefficients |= {f: problem.coefficients(f) for f in part.functions}
        self.multipliers.append({name: c.dual_value for name, c in problem.explicit.constraints.items()})

    def learned(self, by_hand: HandDual | None) -> Learned:
        """The model. A dual `by_hand` is solved too, and fails the certificate unless it agrees."""
        stated, sample, solved, rule = self.stated, self.sample, self.solved, self.statement.rule
        levels, is_detector = self._constant_levels(), sample.y is None
        single = _single(rule, solved, self.coefficients, abs(getattr(stated.problems[0], "scale", 1.0)))
        on_rows = solved[rule][2][: sample.m] if single else None
        if single and levels.get(rule) == 0:  # at any other level, the error of w changes no sign
            single, on_rows = replace(single, b=0.0, is_flat=True), np.zeros(sample.m)
        is_plain = bool(stated.plain and single)
        for f, (w, b, _) in solved.items():  # a plain model's estimator holds its function, in SVC's attributes
            f.fitted = None if is_plain and not is_detector else f.basis.fitted(w, b)
        ridge = max((f.basis.space.ridge for f in solved), default=0.0)
        remarks = self._remarks(ridge, is_plain, on_rows, levels)
        for f, level in levels.items():  # only now, so that an expansion keeps the norm that a rule may divide by
            if f.fitted:
                f.fitted = f.basis.fitted(np.zeros_like(solved[f][0]), level)
        certificate, error = self._certificate(remarks, by_hand), 0.0
        if is_detector and certificate.ok:
            error = boundary_error(self.statement, stated.readings, self.fits, solved, levels)
        return Learned(
            fits=self.fits,
            certificate=certificate,
            parameters=self.setting.parameters,
            on_rows=lambda: predicted(rule, sample.X) if on_rows is None else on_rows,
            ridge=ridge,
            loss=stated.readings[0].loss if stated.readings[0] else None,
            single=single,
            is_plain=is_plain,
            has_unit_margin=isinstance(rule, Function) and any(map(_has_unit_margin, stated.readings)),
            rule=rule,
            functions={f.name: None if single and f is rule else f.fitted for f in solved},
            values=self._values(),
            multipliers=self.multipliers,
            boundary_error=error,
        )

    def _constant_levels(self) -> dict[Function, float]:
        """The one value of each function whose w is only the fit's error, which must not pass for a direction."""
        levels = {}
        for part, reading, fit in zip(self.stated.parts, self.stated.readings, self.fits, strict=True):
            form, is_alone = reading.form if reading else None, len(part.functions) == 1
            for f in part.functions:
                if f in self.solved and f.calls:
                    values, c = self.solved[f][2], self.coefficients.get(f)
                    levels[f] = constant_level(f, values, c, form, fit.certificate, is_alone)
        return {f: level for f, level in levels.items() if level is not None}

    def _remarks(self, ridge: float, is_plain: bool, on_rows: Array | None, levels: dict[Function, float]) -> list[str]:
        remarks, plain = [*self.statement.H.notes, *ridge_remarks(ridge)], self.stated.plain
        if plain:
            remarks += remarks_on(plain.form, self.fits[0].certificate, plain.form.radius)
        if not is_plain:
            remarks += self._tried(predicted(self.statement.rule, self._some_rows()) if on_rows is None else on_rows)
        if not any(remark.startswith("The model is constant") for remark in remarks):
            remarks += [f"{f.name} is constant: its w is zero to within the fit's error." for f in levels]
        return remarks

    def _certificate(self, remarks: list[str], by_hand: HandDual | None) -> Any:
        first, *others = (fit.certificate for fit in self.fits)
        rows = self.sample.rows if self.stated.plain else None
        certificate: Any = replace(first, remarks=(*first.remarks, *remarks), rows=rows)
        if others:
            names = [part.name for part in self.stated.parts]
            certificate = CombinedCertificate(dict(zip(names, [certificate, *others], strict=True)))
        if by_hand and certificate.ok:
            found = by_hand.discrepancies(certificate, self.setting.options, lambda c: self._beside(self.solved, c))
            return certificate.failing(*found)
        return certificate

    def _values(self) -> dict[str, Any]:
        """Those of the variables that have names."""
        intercepts, weights = [f.b for f in self.solved if f.has_intercept], [f.w for f in self.solved if f.is_explicit]
        variables = [*self.statement.whole.variables, *intercepts, *weights]
        return {variable.name(): _plain(variable.value) for variable in variables if _is_named(variable)}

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
