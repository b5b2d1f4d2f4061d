"""The duality gap and KKT residuals of a model, from the data and its vectors alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf, sqrt
from typing import Any

import numpy as np

from pinsvm_cvx.certificates.intercept import best_intercept
from pinsvm_cvx.losses.function import EPS, Array, ConvexFunction
from pinsvm_cvx.modeling.problem import Problem
from pinsvm_cvx.reporting.text import Report, Table, table

CONDITIONS = ("relative_gap", "primal_feasibility", "dual_feasibility", "stationarity", "complementarity")


@dataclass(repr=False, eq=False)
class Certificate(Report):
    """How far a fitted model is from optimal. docs/certificate.md defines each measure.

    Attributes
    ----------
    primal, dual, gap
        The objectives at the nearest feasible points, and their difference. The optimum lies between them.
    relative_gap, primal_feasibility, dual_feasibility, stationarity, complementarity
        Free of scale. `ok` says that all five are at most `tol`.
    u, lam, C
        1 − y·f, λ and C for each row of positive weight; `rows` has the caller's indices of those.
    claimed
        The optimal value that a cvxpy solver reported, and the accuracy asked of it. It is no part of `ok`.
    steps, objectives
        For a difference of convex losses: each convex step's certificate, and the objective after it.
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
    norm_w: float
    b: float
    u: Array
    lam: Array
    C: Array
    s: Array
    L: ConvexFunction
    kept: Array | None = None
    claimed: tuple[float, float] | None = None
    notes: list[str] = field(default_factory=list)
    steps: list[Certificate] = field(default_factory=list)
    objectives: list[float] = field(default_factory=list)

    @property
    def failed(self) -> list[str]:
        """The conditions that do not hold."""
        failed = [name for name in CONDITIONS if not getattr(self, name) <= self.tol]
        return failed + ["an earlier convex step"] * any(not step.ok for step in self.steps[:-1])

    @property
    def ok(self) -> bool:
        return not self.failed

    @property
    def worst(self) -> float:
        """The largest of the five measures."""
        return max(value if (value := getattr(self, name)) >= 0 else inf for name in CONDITIONS)

    @property
    def distance(self) -> float:
        """A bound on ‖w − w*‖."""
        return sqrt(2 * self.gap)

    @property
    def rows(self) -> Array:
        return np.arange(len(self.u)) if self.kept is None else self.kept

    def _at(self, u: float) -> Array:
        """Which rows lie at u: to within tol, or because their multiplier fits no other point."""
        low, high = self.L.subgradient(u)
        slack = 1e-9 * np.abs(self.s).max()
        fits = (low + slack < self.s) & (self.s < high - slack)
        return np.abs(self.u - u) <= np.where(fits, 1e4 * self.tol, self.tol) * max(1.0, abs(u))

    @property
    def S_zero(self) -> Array:
        """The rows on the margin, u = 0."""
        return self.rows[self._at(0.0)]

    @property
    def S_plus(self) -> Array:
        """The rows with u > 0."""
        return self.rows[(self.u > 0) & ~self._at(0.0)]

    @property
    def S_minus(self) -> Array:
        """The rows with u < 0."""
        return self.rows[(self.u < 0) & ~self._at(0.0)]

    @property
    def at_bound(self) -> Array:
        """The rows at the spread bound, |f| = R."""
        at_ends = [self._at(end) for end in self.L.domain if abs(end) < inf]
        return self.rows[np.any(at_ends, axis=0)] if at_ends else self.rows[:0]

    def summary(self) -> dict[str, Any]:
        """The verdict, objectives and measures as plain numbers."""
        return {"ok": self.ok} | {name: getattr(self, name) for name in ("primal", "dual", "gap", *CONDITIONS)}

    def table(self) -> Table:
        rows = [("primal objective", f"{self.primal:.10g}", ""), ("dual objective", f"{self.dual:.10g}", "")]
        rows += [("gap", f"{self.gap:.1e}", ""), ("‖w − w*‖ ≤", f"{self.distance:.1e}", f"‖w‖ = {self.norm_w:.4g}")]
        for name in CONDITIONS:
            rows.append((name.replace("_", " "), f"{getattr(self, name):.1e}", _verdict(name not in self.failed)))
        sizes = map(len, (self.S_plus, self.S_zero, self.S_minus, self.at_bound))
        sets = "Rows: {} in S₊ (u > 0), {} in S₀ (u = 0), {} in S₋ (u < 0); {} at the spread bound.".format(*sizes)
        return table(("measure", "value", ""), rows, _title(self.ok, self.tol), [sets, *self.notes])


@dataclass(repr=False, eq=False)
class PairwiseCertificate(Report):
    """The certificates of a one-against-one model, by pair of labels.

    Objectives and gaps are sums over the pairs, and each of the five measures is that of the worst pair.
    """

    pairs: dict[tuple[Any, Any], Certificate]

    def __getattr__(self, name: str) -> Any:
        if name in ("primal", "dual", "gap"):
            return sum(getattr(pair, name) for pair in self.pairs.values())
        if name in (*CONDITIONS, "tol", "worst"):
            return max(getattr(pair, name) for pair in self.pairs.values())
        if name in ("failed", "notes"):
            return list(dict.fromkeys(entry for pair in self.pairs.values() for entry in getattr(pair, name)))
        raise AttributeError(f"With more than two classes, read {name!r} from a certificate in `.pairs`.")

    @property
    def ok(self) -> bool:
        return not self.failed

    summary = Certificate.summary

    def table(self) -> Table:
        rows = [
            (f"{a} against {b}", *(f"{getattr(pair, name):.1e}" for name in CONDITIONS), _verdict(pair.ok))
            for (a, b), pair in self.pairs.items()
        ]
        headers = ("pair", *(name.replace("_", " ") for name in CONDITIONS), "")
        return table(headers, rows, _title(self.ok, self.tol), self.notes)


def _verdict(ok: bool) -> str:
    return "ok" if ok else "FAILS"


def _title(ok: bool, tol: float) -> str:
    return f"{'Certified' if ok else 'NOT certified'} at tol = {tol:g}"


def certify(
    problem: Problem, w: Array, lam: Array, tol: float, b: float | None = None, guess: float | None = None
) -> Certificate:
    """Certify (w, b) and λ against the full kernel. Without b, take the best one for w, perhaps near `guess`."""
    space, y, L = problem.space, problem.y, problem.L
    g = space.values(w)
    b = best_intercept(problem, g, guess) if b is None else b
    u = 1 - y * (g + b)
    w_squared = max(0.0, space.inner(w, w, g))
    del g

    # Make both points feasible, so that their gap is a true bound.
    given, (low, high) = problem.slopes(lam), L.conjugate().domain
    least, greatest = given.min(), given.max()
    outside = max(low - least, greatest - high, 0.0) / (max(-least, greatest) or 1.0)
    imbalance = abs(y @ lam) / (np.abs(lam).sum() or 1.0) if problem.fit_intercept else 0.0
    s = problem.balanced(np.clip(given, low, high) if outside else given)
    feasible_lam = lam if s is given else np.where(s == given, lam, problem.lam(s))
    terms = space.term_size(w) + abs(b)
    noise = EPS * (terms + 1) if terms else 0.0  # the round-off in u
    overshoot, scale = _overshoot(L, u, noise)
    feasible_u = u if L.domain == (-inf, inf) else np.clip(1 - scale * (1 - u) if overshoot else u, *L.domain)

    # gap = ½‖w − w(λ)‖² + Σ [C_i L(u_i) + C_i L*(s_i) − λ_i u_i] − b·yᵀλ, whose last term is round-off.
    error = w - space.weights(y * feasible_lam)
    mismatch = error_squared = space.norm_squared(error)
    if scale != 1:
        cross = space.inner(error, w, y * (1 - u) - b)
        mismatch = max(0.0, error_squared + 2 * (scale - 1) * cross + (scale - 1) ** 2 * w_squared)
    slack, losses = fenchel_young(problem, feasible_u, s)
    gap = 0.5 * mismatch + slack + abs(b * float(y @ feasible_lam))
    primal = 0.5 * scale**2 * w_squared + float(problem.C @ losses)
    objective_unit, slack_unit, w_unit = units(problem, lam, losses, w_squared, tol)
    if noise * (problem.C.sum() + np.abs(lam).sum()) > 1e-2 * tol * objective_unit and gap < inf:
        doubt = _cost_of_noise(problem, feasible_u, s, noise)
        gap, primal = gap + doubt, primal + doubt
    if not (scale > 0 and gap < inf):
        gap = primal = inf
    return Certificate(
        primal=primal,
        dual=primal - gap if gap < inf else -inf,
        gap=gap,
        relative_gap=gap / objective_unit if gap < inf else inf,
        primal_feasibility=overshoot,
        dual_feasibility=float(max(outside, imbalance)),
        stationarity=sqrt(error_squared) / w_unit,
        complementarity=slack / slack_unit,
        tol=tol,
        norm_w=sqrt(w_squared),
        b=b,
        u=u,
        lam=lam,
        C=problem.C,
        s=s,
        L=L,
    )


def fenchel_young(problem: Problem, u: Array, s: Array) -> tuple[float, Array]:
    """Σ C_i [L(u_i) + L*(s_i) − s_i u_i], in which no term is negative, and each row's loss."""
    losses = problem.L(u)
    terms = problem.L.conjugate()(s)
    terms += losses
    terms -= s * u
    if problem.is_tilted:
        losses = losses - problem.delta * u
    return float(problem.C @ np.maximum(terms, 0, out=terms)), losses


def units(problem: Problem, lam: Array, losses: Array, w_squared: float, tol: float) -> tuple[float, float, float]:
    """What the gap, the complementary slack and w − w(λ) are measured against.

    At small C the objective is mostly a constant and f hardly varies, so the slack is measured against the
    variation of f. The size of w counts its terms λ_i φ(x_i) as well, since they may cancel to w = 0.
    """
    floor = 1e-24 * float(problem.C.sum())  # an optimum of zero leaves round-off over round-off
    w_unit = max(sqrt(w_squared), problem.radius * sqrt(lam @ lam), sqrt(floor))
    objective, total = 0.5 * w_squared + float(problem.C @ np.abs(losses)), float(np.abs(lam).sum())
    slack_unit = max(total * min(1.0, problem.radius * w_unit), 64 * EPS / tol * (total + objective), floor)
    return max(objective, floor), slack_unit, w_unit


def _cost_of_noise(problem: Problem, u: Array, s: Array, noise: float) -> float:
    """What the last digit of f may add to the primal. It averages out along a line, but not on a kink or a bound."""
    L = problem.L
    either_side = sum(L(np.clip(u + side * noise, *L.domain)) for side in (-1, 1))
    cost = np.maximum(either_side / 2 - L(u), 0)
    if L.domain != (-inf, inf):  # beyond the slopes at the two ends, s is the price of the bound
        least, greatest = (
            L.subgradient(end)[k] if abs(end) < inf else end for k, end in zip((1, 0), L.domain, strict=True)
        )
        cost += noise * np.maximum(np.maximum(least - s, s - greatest), 0)
    return float(problem.C @ cost)


def _overshoot(L: ConvexFunction, u: Array, noise: float) -> tuple[float, float]:
    """How far u leaves the domain of L, relative to the bound, and the factor on (w, b) that brings it back."""
    low, high = L.domain
    if (low, high) == (-inf, inf):
        return 0.0, 1.0
    pairs = [(1 - float(u.min()), 1 - low), (1 - float(u.max()), 1 - high)]  # (y·f, its limit), above and below
    breaches = [(yf, limit) for side, (yf, limit) in zip((1, -1), pairs, strict=True) if side * (yf - limit) > 0]
    if not breaches:
        return 0.0, 1.0
    overshoot = max(abs(yf - limit) / (abs(limit) or 1.0) for yf, limit in breaches)
    scale = max((limit / yf if yf else 0.0 for yf, limit in breaches), key=lambda factor: abs(factor - 1))
    (top, upper), (bottom, lower) = pairs
    fits = scale > 0 and scale * top <= upper + 8 * EPS * abs(top) and scale * bottom >= lower - 8 * EPS * abs(bottom)
    # Where no factor fits (a domain on one side of f = 0), only a breach at round-off can be forgiven.
    return overshoot, scale if fits else float(overshoot <= max(64 * noise, 1e-12))
