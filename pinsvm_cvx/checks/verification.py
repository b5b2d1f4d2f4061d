"""Solve one model in both forms on several solvers, and set the certificates side by side."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from pinsvm_cvx.certificates.certificate import CONDITIONS, Certificate
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.printing.definitions import describe
from pinsvm_cvx.reporting.errors import CannotRun, SolverFailure
from pinsvm_cvx.reporting.text import Report, Table, table

SOLVERS = ("clarabel", "osqp", "native")
FORMS = ("primal", "dual")
_NUMBER_COLUMNS = ("primal", "dual", "raw", "gap", "p.feas", "d.feas", "stat", "compl", "Δf", "s")


@dataclass(eq=False)
class Attempt:
    """One model fitted in one form on one solver.

    Attributes
    ----------
    model, form, solver : str
        Which fit this is.
    status, reason : str
        "ok", "FAILS" or "skipped", and for the last two, why.
    certificate : Certificate or None
        The fit's certificate, if it ran.
    seconds : float or None
        How long it took.
    difference : float or None
        The largest difference between its f and that of the model's best-certified fit.
    """

    model: str
    form: str
    solver: str
    status: str
    certificate: Any = None
    seconds: float | None = None
    difference: float | None = None
    reason: str = ""

    @property
    def gap_before_polish(self) -> float | None:
        """The relative gap of the solver's own answer, if that was polished."""
        return self.certificate.polish.gap_before if self.certificate and self.certificate.polish else None

    def summary(self) -> dict[str, Any]:
        """The attempt as plain values for JSON."""
        facts = {name: value for name, value in vars(self).items() if name != "certificate"}
        if self.certificate:
            facts |= self.certificate.summary() | {"gap_before_polish": self.gap_before_polish}
        return {name: None if isinstance(x, float) and not np.isfinite(x) else x for name, x in facts.items()}

    def cells(self) -> list[str]:
        numbers = [""] * len(_NUMBER_COLUMNS)
        if c := self.certificate:
            before = "" if self.gap_before_polish is None else _small(self.gap_before_polish)
            numbers = [f"{c.primal:.8g}", f"{c.dual:.8g}", before, *(_small(getattr(c, name)) for name in CONDITIONS)]
            numbers += [_small(self.difference or 0.0), f"{self.seconds:.3f}"]
        return [self.model, self.form, self.solver, *numbers, self.status]


def _small(value: float) -> str:
    return f"{value:.0e}" if value else "0"


@dataclass(repr=False, eq=False)
class Verification(Report):
    """What `verify` returns. It prints as a table.

    Attributes
    ----------
    attempts : list of Attempt
        One for each model, form and solver.
    notes : list of str
        What the table says below its rows.
    """

    attempts: list[Attempt]
    notes: list[str] = field(default_factory=list)

    @property
    def _ran(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.status != "skipped"]

    @property
    def ok(self) -> bool:
        """Whether every model ran on some solver, and all the fits that ran are certified and agree."""
        ran = self._ran
        covered = {attempt.model for attempt in ran} == {attempt.model for attempt in self.attempts}
        return bool(ran) and covered and all(attempt.status == "ok" for attempt in ran)

    def summary(self) -> dict[str, Any]:
        """The verdict and the attempts, as plain values for JSON."""
        return {"ok": self.ok, "attempts": [attempt.summary() for attempt in self.attempts], "notes": self.notes}

    def table(self) -> Table:
        """The attempts as the table that is printed. It also has `to_markdown` and `to_latex`."""
        headers = ["model", "form", "solver", *_NUMBER_COLUMNS, ""]
        legend = [
            "gap is relative, and raw is the solver's own gap where Newton steps then polished its last digits.",
            "p.feas, d.feas, stat and compl are the KKT residuals (a kernel model is stored as λ, so its stat is 0).",
            "Δf is the largest difference in f from the model's best row, and s is seconds.",
        ]
        reasons = dict.fromkeys(f"{a.solver} {a.status}: {a.reason}" for a in self.attempts if a.reason)
        ran = self._ran
        passed = sum(attempt.status == "ok" for attempt in ran)
        verdict = f"{'Verified' if self.ok else 'NOT verified'}: {passed} of {len(ran)} fits are certified."
        verdict = verdict if ran else "NOT verified: nothing could be run."
        return table(headers, [a.cells() for a in self.attempts], "", [*legend, *reasons, *self.notes, verdict])


def verify(
    model: Model | Sequence[Model],
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    solvers: Sequence[str] = SOLVERS,
    forms: Sequence[str] = FORMS,
    progress: Callable[[str], object] | None = None,
    **data: Any,
) -> Verification:
    """Fit copies of one or more models in each form on each solver, and compare them.

    A solver that cannot take the problem is skipped, with the reason. The report also names the pieces of the loss that
    no row reached, since an error in one of those would not show in any gap.

    Parameters
    ----------
    model : estimator or list of estimators
        Declared models. They are not changed, and need not be fitted.
    X : array or sparse matrix
        The training rows.
    y : array, optional
        Their labels or targets. A detector takes none.
    sample_weight : array, optional
        A weight for each row.
    solvers : list of str
        The solvers to try: "native", or the names of installed cvxpy solvers.
    forms : list of str
        "primal", "dual" or both.
    progress : callable, optional
        It is called with a description of each fit as that fit begins.
    **data
        Further data that the model's `fit` takes by name.

    Returns
    -------
    Verification
        It prints as a table. Its `ok` says that every model ran on some solver, and that all the fits that ran are
        certified and agree. `attempts` has each of them.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> report = ps.verify(ps.PinSVM(), X, y, solvers=["clarabel"])
    >>> report.ok, [attempt.form for attempt in report.attempts]
    (True, ['primal', 'dual'])
    """
    models = list(model) if isinstance(model, Sequence) else [model]
    for name in ("solver", "form"):
        if name in data:
            raise TypeError(f"verify has no argument {name!r}. Did you mean {name}s=[{data[name]!r}]?")
    solvers, forms = ([names] if isinstance(names, str) else names for names in (solvers, forms))
    if {"auto", "native"} & set(solvers):  # so that no row's time includes an import
        import_module("pinsvm_cvx.solvers.native")
    report = Verification([])
    for one, name in zip(models, _names(models), strict=True):
        attempts, values = [], []
        for solver in solvers:
            for form in forms:
                if progress:
                    progress(f"{name}, {form}, {solver}")
                attempt, f = _attempt(one, name, form, solver, X, y, sample_weight, data)
                attempts.append(attempt)
                values.append(f)
        report.attempts += attempts
        # A relative bound is computed from each solver's own first fit, so the solvers' problems then differ a little.
        is_one_problem = not any(isinstance(value, Relative) for value in one.get_params(deep=False).values())
        report.notes += _compare(name, attempts, values, is_one_problem)
    return report


def with_binding_bound(model: Model, X: Any, y: Any) -> Model:
    """A copy whose relative R is a number, so that every solver is given the same problem."""
    if not isinstance(getattr(model, "R", None), Relative):
        return model
    fitted = clone(model).set_params(solver="auto", form="auto", max_iter=None, tol=1e-6).fit(X, y)
    return clone(model).set_params(R=float(f"{np.min(fitted.R_):.4g}"))


def _names(models: list[Model]) -> list[str]:
    for model in models:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a declared model, such as PinSVM, not {type(model).__name__}.")
    names = [
        repr(model.loss) if type(model).__name__ == "MarginClassifier" else type(model).__name__ for model in models
    ]
    return [name if names.count(name) == 1 else f"{name} #{k + 1}" for k, name in enumerate(names)]


def _attempt(
    model: Model, name: str, form: str, solver: str, X: Any, y: Any, sample_weight: Any, data: dict[str, Any]
) -> tuple[Attempt, Array | None]:
    options = model.solver_options if solver.lower() == str(model.solver).lower() else None
    copy = clone(model).set_params(solver=solver, form=form, solver_options=options)
    if hasattr(copy, "decision_function_shape"):
        copy.set_params(decision_function_shape="ovo", break_ties=False)
    start = time.perf_counter()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the row says so
            copy.fit(X, y, **data, **({} if sample_weight is None else {"sample_weight": sample_weight}))
    except (CannotRun, MemoryError) as error:
        return Attempt(name, form, solver, "skipped", reason=str(error)), None
    except SolverFailure as error:
        return Attempt(name, form, solver, "FAILS", reason=str(error)), None
    seconds, ok = time.perf_counter() - start, copy.certificate_.ok
    attempt = Attempt(name, form, solver, "ok" if ok else "FAILS", copy.certificate_, seconds)
    attempt.reason = "" if ok else copy.shortfall()
    return attempt, getattr(copy, "decision_function", copy.predict)(X)


def _compare(name: str, attempts: list[Attempt], values: list[Any], same_problem: bool) -> list[str]:
    """Fill in the differences, fail a fit whose interval for the optimum misses the best fit's, and return notes."""
    fitted = [(attempt, f) for attempt, f in zip(attempts, values, strict=True) if f is not None]
    if not fitted:
        return [f"{name}: nothing could be run."]
    best, reference = min(fitted, key=lambda pair: pair[0].certificate.worst)
    bounds = best.certificate
    best_low, best_high = sorted((bounds.dual, bounds.primal))
    for attempt, f in fitted:
        attempt.difference = float(np.abs(f - reference).max())
        own = attempt.certificate
        low, high = sorted((own.dual, own.primal))
        is_apart = max(low - best_high, best_low - high) > own.tol * max(_unit(own), _unit(bounds))
        # Where the loss is not convex, each solver may end at another local optimum.
        if attempt.status == "ok" and same_problem and not own.is_local and is_apart:
            attempt.status, attempt.reason = "FAILS", f"its objectives and {best.solver}'s break weak duality."
    notes = list(bounds.remarks)
    if not all(attempt.certificate.is_bound for attempt, _ in fitted):
        notes.append("The gaps hold up to the residuals.")
    if isinstance(bounds, Certificate) and bounds.L and (pieces := bounds.L.unreached(bounds.u)):
        notes.append(
            f"No row lies inside {' or '.join(map(describe, pieces))}, so these fits do not test the loss there."
        )
    return [f"{name}: {note}" for note in notes]


def _unit(certificate: Any) -> float:
    """What its gap was measured against. An optimal value may be zero although its terms are not."""
    if not isinstance(certificate, Certificate):
        return sum(map(_unit, certificate.parts.values()))
    return max(abs(certificate.primal), certificate.gap / certificate.relative_gap if certificate.relative_gap else 0)
