"""The verdict on a solution. docs/certificate.md defines each measure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from pinsvm_cvx.losses.function import Array, ConvexFunction
from pinsvm_cvx.reporting.text import Report, Table, table
from pinsvm_cvx.runtime.caching import cached_property

CONDITIONS = ("relative_gap", "primal_feasibility", "dual_feasibility", "stationarity", "complementarity")

# A row counts as lying on a kink if its multiplier is strictly between the two slopes there, and its u is near.
_INSIDE_THE_SLOPES = 1e-9  # relative to the largest multiplier, so that round-off does not count as inside
_NEAR = 1e4  # times tol. A gap of tol fixes u only to about its square root.


@dataclass(frozen=True)
class Polish:
    """Newton steps that removed the last digits of a solver's error, and the relative gap before them."""

    steps: int
    gap_before: float


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(Report):
    """How far a fitted model is from optimal. Every fit has one, as `certificate_`, and it prints as a table.

    It is computed from the data and the model's stored solution, whatever the solver reports. `ok` is the verdict.

    Attributes
    ----------
    primal, dual, gap : float
        The two objectives at the nearest feasible points, and their difference. The optimum lies between them.
    relative_gap, primal_feasibility, dual_feasibility, stationarity, complementarity : float
        The gap and the residuals of the four KKT conditions, each relative to the size of its terms.
    tol : float
        `ok` needs those five measures to be at most this, and no discrepancies.
    is_bound
        Whether both points could be made exactly feasible. If not, the gap is a bound only to within the residuals.
    is_local
        Whether the loss is not convex. The measures then say that the model is a stationary point.
    norm_w, distance : float
        ‖w‖, and a bound on the distance from w to the optimal w.
    u, lam, C, s : array
        For each row of the sum of losses: the argument of its loss, its multiplier λ, its weight, and the slope λ/C.
    groups, L
        `groups` has a range of those rows for each loss. If there is only one loss, `L` is that loss.
    rows
        The caller's indices of those rows, where they are the training rows.
    polish
        A `Polish`, if the solver's answer was polished.
    discrepancies
        Anything else that is wrong, such as a dual written by hand that has another value. Each is a name and a
        sentence.
    remarks : tuple of str
        What the reader should know about the fit, without effect on the verdict.
    steps, descent : tuple
        For a loss that is not convex: the certificate of each convex step, and the objective after it.
    parts, pairs : dict
        They exist only if the model was solved as several problems, and hold a certificate for each: by the names of
        a part's functions, or by a pair of labels. The attributes of rows and of w are then read from those.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> certificate = ps.PinSVM().fit(X, y).certificate_
    >>> certificate.ok, certificate.relative_gap <= certificate.tol
    (True, True)
    """

    primal: float
    dual: float
    gap: float
    relative_gap: float
    primal_feasibility: float
    dual_feasibility: float
    stationarity: float
    complementarity: float
    tol: float
    is_bound: bool = True
    is_local: bool = False
    norm_w: Any = None
    distance: float = inf
    u: Any = None
    lam: Any = None
    C: Any = None
    s: Any = None
    groups: tuple[tuple[slice, ConvexFunction], ...] = ()
    rows: Any = None
    polish: Polish | None = None
    discrepancies: tuple[tuple[str, str], ...] = ()
    remarks: tuple[str, ...] = ()
    steps: tuple[Certificate, ...] = ()
    descent: tuple[float, ...] = ()

    if TYPE_CHECKING:  # Whether a fit gives a CombinedCertificate depends on its data, so users see one type for both.

        @property
        def parts(self) -> Mapping[str, Certificate]: ...
        @property
        def pairs(self) -> Mapping[tuple[Any, Any], Certificate]: ...

    def __post_init__(self) -> None:
        for array in (self.u, self.lam, self.C, self.s, self.rows):
            if array is not None:
                array.flags.writeable = False

    @property
    def L(self) -> ConvexFunction | None:
        return self.groups[0][1] if len(self.groups) == 1 else None

    @property
    def objectives(self) -> list[float]:
        """For a loss that is not convex, the objective after each step of the descent."""
        return list(self.descent)

    @property
    def notes(self) -> list[str]:
        notes = [*(sentence for _, sentence in self.discrepancies), *self.remarks]
        if not self.is_bound:
            notes.append("The gap is a bound only to within the residuals, as the points are not exactly feasible.")
        if polish := self.polish:
            notes.append(
                f"The solver's answer, at a relative gap of {polish.gap_before:.1e}, was polished by "
                f"{polish.steps} Newton steps."
            )
        return notes

    @property
    def failed(self) -> list[str]:
        """The conditions that do not hold."""
        failed = [name for name in CONDITIONS if not getattr(self, name) <= self.tol]
        return failed + [name for name, _ in self.discrepancies]

    @cached_property
    def ok(self) -> bool:
        """Whether all five measures are at most `tol`, and there is no discrepancy."""
        return not self.failed

    @cached_property
    def worst(self) -> float:
        """The largest of the five measures. One that is NaN counts as infinite."""
        measures = (getattr(self, name) for name in CONDITIONS)
        return max(value if value >= 0 else inf for value in measures)

    def failing(self, *discrepancies: tuple[str, str]) -> Certificate:
        """The same verdict with further discrepancies."""
        return replace(self, discrepancies=(*self.discrepancies, *discrepancies)) if discrepancies else self

    def _at(self, u: float) -> Array:
        """Which rows lie at u: to within tol, or because their multiplier fits no other point."""
        if self.rows is None or self.L is None:
            raise AttributeError("The sets of rows exist only for a model of one function and one loss for all rows.")
        low, high = self.L.subgradient(u)
        slack = _INSIDE_THE_SLOPES * np.abs(self.s).max()
        is_inside = (low + slack < self.s) & (self.s < high - slack)
        return np.abs(self.u - u) <= np.where(is_inside, _NEAR * self.tol, self.tol) * max(1.0, abs(u))

    @property
    def S_zero(self) -> Array:
        """The rows on the margin, u = 0."""
        on_the_margin = self._at(0.0)
        return self.rows[on_the_margin]

    @property
    def S_plus(self) -> Array:
        """The rows with u > 0."""
        beyond = ~self._at(0.0) & (self.u > 0)
        return self.rows[beyond]

    @property
    def S_minus(self) -> Array:
        """The rows with u < 0."""
        beyond = ~self._at(0.0) & (self.u < 0)
        return self.rows[beyond]

    @property
    def at_bound(self) -> Array:
        """The rows at an end of the loss's domain, such as the spread bound |f| = R."""
        at_an_end = np.zeros_like(self._at(0.0))
        for end in self.L.domain if self.L else ():
            at_an_end |= abs(end) < inf and self._at(end)
        return self.rows[at_an_end]

    def summary(self) -> dict[str, Any]:
        """The verdict, objectives and measures as plain numbers."""
        return {"ok": self.ok} | {name: getattr(self, name) for name in ("primal", "dual", "gap", *CONDITIONS)}

    def table(self) -> Table:
        """The measures as the table that is printed. It also has `to_markdown` and `to_latex`."""
        rows = [("primal objective", f"{self.primal:.10g}", ""), ("dual objective", f"{self.dual:.10g}", "")]
        rows += [("gap", f"{self.gap:.1e}", "")]
        if self.norm_w is not None and not self.is_local:
            rows += [("‖w − w*‖ ≤", f"{self.distance:.1e}", f"‖w‖ = {self.norm_w:.4g}")]
        for name in CONDITIONS:
            rows.append((name.replace("_", " "), f"{getattr(self, name):.1e}", _verdict(name not in self.failed)))
        notes = self.notes
        if self.rows is not None and self.L is not None:
            sizes = map(len, (self.S_plus, self.S_zero, self.S_minus, self.at_bound))
            notes.insert(
                0, "Rows: {} in S₊ (u > 0), {} in S₀ (u = 0), {} in S₋ (u < 0); {} at a bound on f.".format(*sizes)
            )
        return table(("measure", "value", ""), rows, _title(self.ok, self.tol), notes)


@dataclass(frozen=True, repr=False, eq=False)
class CombinedCertificate(Report):
    """The certificates of problems that were solved apart, in `parts`, by the names of their functions.

    Objectives and gaps are sums over the parts, and each of the five measures is that of the worst part.
    """

    parts: Mapping[Any, Any]

    def __getattr__(self, name: str) -> Any:
        if name in ("primal", "dual", "gap"):
            return sum(getattr(part, name) for part in self.parts.values())
        if name in (*CONDITIONS, "tol", "worst"):
            return max(getattr(part, name) for part in self.parts.values())
        if name in ("failed", "notes", "remarks", "discrepancies"):
            return list(dict.fromkeys(entry for part in self.parts.values() for entry in getattr(part, name)))
        if name == "is_bound":
            return all(part.is_bound for part in self.parts.values())
        if name == "is_local":
            return any(part.is_local for part in self.parts.values())
        if name == "polish":
            polishes = [part.polish for part in self.parts.values() if part.polish]
            return max(polishes, key=lambda polish: polish.gap_before, default=None)
        raise AttributeError(f"This model was solved as several problems: read {name!r} from one in `.{self._kind}s`.")

    _kind = "part"

    @property
    def ok(self) -> bool:
        return not self.failed

    summary = Certificate.summary

    def failing(self, *discrepancies: tuple[str, str]) -> CombinedCertificate:
        """The same verdict with further discrepancies, which are entered with the first part."""
        key, first = next(iter(self.parts.items()))
        return type(self)({**self.parts, key: first.failing(*discrepancies)})

    def _label(self, key: Any) -> str:
        return str(key)

    def table(self) -> Table:
        rows = [
            (self._label(key), *(f"{getattr(part, name):.1e}" for name in CONDITIONS), _verdict(part.ok))
            for key, part in self.parts.items()
        ]
        headers = (self._kind, *(name.replace("_", " ") for name in CONDITIONS), "")
        total = f"The objectives add up to {self.primal:.10g} in the primal and {self.dual:.10g} in the dual."
        return table(headers, rows, _title(self.ok, self.tol), [total, *self.notes])


@dataclass(frozen=True, repr=False, eq=False)
class PairwiseCertificate(CombinedCertificate):
    """The certificates of a one-against-one model, in `pairs`, by pair of labels.

    `are_all_ok` says that every pair is known to be certified, so that `ok` need not make thousands of certificates.
    """

    are_all_ok: bool = False
    _kind = "pair"

    @property
    def ok(self) -> bool:
        return self.are_all_ok or not self.failed

    @cached_property
    def pairs(self) -> dict[tuple[Any, Any], Any]:
        return dict(self.parts)

    def _label(self, key: Any) -> str:
        return "{} against {}".format(*key)


def _verdict(ok: bool) -> str:
    return "ok" if ok else "FAILS"


def _title(ok: bool, tol: float) -> str:
    return f"{'Certified' if ok else 'NOT certified'} at tol = {tol:g}"
