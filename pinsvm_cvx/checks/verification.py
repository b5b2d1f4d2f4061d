"""Solve one model in both forms on several solvers, and set the certificates side by side."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from pinsvm_cvx.certificates import certificate
from pinsvm_cvx.certificates.certificate import CONDITIONS, Certificate
from pinsvm_cvx.estimators import MarginEstimator
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.losses.printing import describe
from pinsvm_cvx.modeling.problem import Relative
from pinsvm_cvx.reporting.text import Report, Table, table
from pinsvm_cvx.solvers import CannotRun, SolverFailure

SOLVERS = ("clarabel", "osqp", "native")
FORMS = ("primal", "dual")


@dataclass(eq=False)
class Attempt:
    """One model in one form on one solver. `difference` is max |f − f of the best-certified attempt|."""

    model: str
    form: str
    solver: str
    status: str
    certificate: Any = None
    seconds: float | None = None
    difference: float | None = None
    reason: str = ""

    def summary(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name != "certificate"}
        facts |= self.certificate.summary() if self.certificate else {}
        return {name: None if isinstance(x, float) and not np.isfinite(x) else x for name, x in facts.items()}

    def cells(self) -> list[str]:
        numbers = [""] * 9
        if c := self.certificate:
            numbers = [f"{c.primal:.8g}", f"{c.dual:.8g}", *(_small(getattr(c, name)) for name in CONDITIONS)]
            numbers += [_small(self.difference or 0.0), f"{self.seconds:.3f}"]
        return [self.model, self.form, self.solver, *numbers, self.status]


def _small(value: float) -> str:
    return f"{value:.0e}" if value else "0"


@dataclass(repr=False, eq=False)
class Verification(Report):
    """`ok` says that every model ran somewhere, and that every attempt that ran is certified and agrees."""

    attempts: list[Attempt]
    notes: list[str] = field(default_factory=list)

    @property
    def _ran(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.status != "skipped"]

    @property
    def ok(self) -> bool:
        ran = self._ran
        covered = {attempt.model for attempt in ran} == {attempt.model for attempt in self.attempts}
        return bool(ran) and covered and all(attempt.status == "ok" for attempt in ran)

    def summary(self) -> dict[str, Any]:
        return {"ok": self.ok, "attempts": [attempt.summary() for attempt in self.attempts], "notes": self.notes}

    def table(self) -> Table:
        headers = [
            "model",
            "form",
            "solver",
            "primal",
            "dual",
            "gap",
            "p.feas",
            "d.feas",
            "stat",
            "compl",
            "Δf",
            "s",
            "",
        ]
        legend = [
            "gap is relative. p.feas, d.feas, stat and compl are the KKT residuals (a kernel model is stored as λ,",
            "so its stat is 0). Δf is the largest difference in f from the model's best row, and s is seconds.",
        ]
        reasons = dict.fromkeys(f"{a.solver} {a.status}: {a.reason}" for a in self.attempts if a.reason)
        ran = self._ran
        passed = sum(attempt.status == "ok" for attempt in ran)
        verdict = f"{'Verified' if self.ok else 'NOT verified'}: {passed} of {len(ran)} fits are certified."
        verdict = verdict if ran else "NOT verified: nothing could be run."
        return table(headers, [a.cells() for a in self.attempts], "", [*legend, *reasons, *self.notes, verdict])


def verify(
    model: MarginEstimator | Sequence[MarginEstimator],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    solvers: Sequence[str] = SOLVERS,
    forms: Sequence[str] = FORMS,
    progress: Callable[[str], object] | None = None,
) -> Verification:
    """Fit copies of one or more models in each form on each solver, and compare them.

    A solver that cannot take the problem is skipped, with the reason. The report also names the pieces of the
    loss that no row reached, since an error in one of those would not show in any gap.
    """
    models = list(model) if isinstance(model, Sequence) else [model]
    solvers, forms = ([names] if isinstance(names, str) else names for names in (solvers, forms))
    for solver in solvers:  # so that no row's time includes an import
        import_module("pinsvm_cvx.solvers." + ("native" if solver in ("auto", "native") else "cvxpy_route"))
    report = Verification([])
    for one, name in zip(models, _names(models), strict=True):
        attempts, values = [], []
        for solver in solvers:
            for form in forms:
                if progress:
                    progress(f"{name}, {form}, {solver}")
                attempt, f = _attempt(one, name, form, solver, X, y, sample_weight)
                attempts.append(attempt)
                values.append(f)
        report.attempts += attempts
        # A local optimum's last step, or a bound taken from each solver's own θ, is not one problem for all.
        same_problem = one._model().loss.is_convex and not isinstance(getattr(one, "R", None), Relative)
        report.notes += _compare(name, attempts, values, same_problem)
    return report


def with_binding_bound(model: MarginEstimator, X: Any, y: Any) -> MarginEstimator:
    """A copy whose relative R is a number, so that every solver is given the same problem."""
    if not isinstance(getattr(model, "R", None), Relative):
        return model
    fitted = clone(model).set_params(solver="auto", form="auto", max_iter=None, tol=1e-6).fit(X, y)
    return clone(model).set_params(R=float(f"{np.min(fitted.R_):.4g}"))


def _names(models: list[MarginEstimator]) -> list[str]:
    for model in models:
        if not isinstance(model, MarginEstimator):
            raise TypeError(f"model must be one of this package's classifiers, not {type(model).__name__}.")
    names = [repr(model.loss) if hasattr(model, "loss") else type(model).__name__ for model in models]
    return [name if names.count(name) == 1 else f"{name} #{k + 1}" for k, name in enumerate(names)]


def _attempt(
    model: MarginEstimator, name: str, form: str, solver: str, X: Any, y: Any, sample_weight: Any
) -> tuple[Attempt, Array | None]:
    options = model.solver_options if solver.lower() == str(model.solver).lower() else None
    twin = clone(model).set_params(solver=solver, form=form, solver_options=options, decision_function_shape="ovo")
    start = time.perf_counter()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the row says so
            twin.fit(X, y, sample_weight)
    except (CannotRun, MemoryError) as error:
        return Attempt(name, form, solver, "skipped", reason=str(error)), None
    except SolverFailure as error:
        return Attempt(name, form, solver, "FAILS", reason=str(error)), None
    seconds, ok = time.perf_counter() - start, twin.certificate_.ok
    attempt = Attempt(name, form, solver, "ok" if ok else "FAILS", twin.certificate_, seconds)
    attempt.reason = "" if ok else twin._shortfall()
    return attempt, twin.decision_function(X)


def _compare(name: str, attempts: list[Attempt], values: list[Any], same_problem: bool) -> list[str]:
    """Fill in the differences, hold every dual below every primal, and return notes on the best fit."""
    fitted = [(attempt, f) for attempt, f in zip(attempts, values, strict=True) if f is not None]
    if not fitted:
        return [f"{name}: nothing could be run."]
    best, reference = min(fitted, key=lambda pair: pair[0].certificate.worst)
    bounds = best.certificate
    for attempt, f in fitted:
        attempt.difference, own = float(np.abs(f - reference).max()), attempt.certificate
        crossing = max(own.dual - bounds.primal, bounds.dual - own.primal)
        if attempt.status == "ok" and same_problem and crossing > own.tol * max(abs(bounds.primal), 1e-300):
            attempt.status, attempt.reason = "FAILS", f"its objectives and {best.solver}'s break weak duality."
        if attempt.status == "ok" and (claimed := getattr(own, "claimed", None)):
            # Polishing can mend the answer to a misstated problem, but not the value that the solver found for it.
            value, accuracy = claimed
            if abs(value - own.primal) > own.gap + 1e3 * max(accuracy, 1e-8) * (1 + abs(own.primal) + own.norm_w**2):
                attempt.status = "FAILS"
                attempt.reason = f"it gave the {attempt.form} of {name} the value {value:.8g}, not {own.primal:.8g}."
    notes = [note for note in bounds.notes if "polished" not in note]
    if polished := [f"{a.solver} {a.form}" for a, _ in fitted if any("polished" in n for n in a.certificate.notes)]:
        notes.append(f"Newton steps polished the answer of {', '.join(polished)}.")
    if isinstance(bounds, Certificate) and isinstance(bounds.L, PLQ) and (pieces := bounds.L.unreached(bounds.u)):
        notes.append(
            f"No row lies inside {' or '.join(map(describe, pieces))}, so these fits do not test the loss there."
        )
    return [f"{name}: {note}" for note in notes]


def certify(model: MarginEstimator, X: Any, y: Any, sample_weight: Any = None) -> Certificate:
    """Certify a two-class model afresh from its stored `coef_`, `dual_coef_` and `intercept_`, on its training data."""
    check_is_fitted(model)
    twin = clone(model).set_params(solver="auto")
    stated, C, _, options = twin._setting()
    stated.loss.require_convex()
    X, y = twin._checked(X, y)
    workspace = twin._workspace(X, y, sample_weight)
    if len(model.classes_) > 2 or X.shape != model.shape_fit_:
        raise ValueError(f"certify needs a two-class model and the {model.shape_fit_} rows that it was fitted on.")
    pair, c = workspace.pair(), np.zeros(X.shape[0])
    c[model.support_] = model.dual_coef_[0]
    c = c if pair.kept is None else c[pair.kept]
    w = model.coef_[0] if hasattr(model, "coef_") else c
    b = model.intercept_[0] + (0.0 if pair.centre is None else pair.centre @ w)
    problem = workspace.problem(pair, stated, C).with_bound(float(model.R_))
    return replace(certificate.certify(problem, w, pair.y * c, options.tol, float(b)), kept=pair.kept)
