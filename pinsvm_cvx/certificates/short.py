"""The duality gap and KKT residuals of a solution of the short form, from the data and its vectors alone.

The same lines judge one problem and a `Stack` of many, for which every number below is an array.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from pinsvm_cvx.certificates.certificate import CONDITIONS, Certificate
from pinsvm_cvx.certificates.intercept import best_intercept
from pinsvm_cvx.losses.function import EPS, TINY, Array, ConvexFunction
from pinsvm_cvx.modeling.affine import all_of, any_of
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.runtime.caching import cached_property

ROUND_OFF = 64 * EPS  # of a sum of many terms, relative to their size
_VANISHING = 1e-9  # an objective below this share of its natural size cannot be told from zero
_LEAST_UNIT = 1e-24  # of that size. An optimum of zero would otherwise leave round-off over round-off.
_STAND_IN_SHARE = 1e-3  # of a typical multiplier, which stands in where those of a column of D all vanish
_NOTICEABLE = 1e-2  # of the gap that is allowed. The last digit of f is priced only where it could cost this much.
_FORGIVEN = 1e-12  # of the targets: a breach of a bound that a solver's own round-off explains


class Units(NamedTuple):
    """What the gap, the complementary slack and w − w(λ) are measured against, and the least that Σ|λ| counts for."""

    objective: Any
    slack: Any
    w: Any
    lam: Any = 0.0


@dataclass(frozen=True, eq=False)
class Measures:
    """The fields of a certificate, before the objective has the scale that it was declared in."""

    numbers: dict[str, Any]
    by_row: dict[str, Array]
    tol: float

    @cached_property
    def ok(self) -> Any:
        return reduce(np.maximum, (self.numbers[name] for name in CONDITIONS)) <= self.tol  # and so not NaN

    def of(self, k: int, rows: Array) -> Measures:
        """Those of problem k of a stack, which has these rows."""
        numbers = {name: value[k] if np.ndim(value) else value for name, value in self.numbers.items()}
        return Measures(numbers, {name: vector[rows] for name, vector in self.by_row.items()}, self.tol)

    def certificate(self, form: Form) -> Certificate:
        numbers: dict[str, Any] = {name: float(value) for name, value in self.numbers.items()}
        mu, by_row = abs(form.scale), dict(self.by_row)
        numbers["is_bound"] = bool(numbers["is_bound"]) and form.D is None
        numbers["distance"] = sqrt(2 * numbers["gap"])
        for name, factor in (("primal", form.scale), ("dual", form.scale), ("gap", mu)):
            numbers[name] *= factor
        if mu != 1:
            by_row |= {"lam": mu * by_row["lam"], "C": mu * by_row["C"]}
        return Certificate(**numbers, **by_row, tol=self.tol, groups=form.L.groups)  # type: ignore[arg-type]


def completed(form: Form, solution: Solution, guess: float | None = None) -> tuple[Solution, Array]:
    """Fill in w(λ) if w is missing, and the best intercept for w if z is. Also gives Φw, for `certify`."""
    w = form.space.weights(form.y * solution.lam) if solution.w is None else solution.w
    g, z = form.space.values(w), solution.z
    if z is None:
        z = np.array([best_intercept(form, g, guess)] if form.has_intercept else [])
    return Solution(w, z, solution.lam), g


def certify(form: Form, solution: Solution, tol: float, g: Array | None = None) -> Certificate:
    """Certify a solution against the full kernel. g = Φw saves a product with it, and is overwritten."""
    return measure(form, solution, tol, g).certificate(form)


@np.errstate(invalid="ignore")  # an infinite gap gives inf − inf, which is replaced below
def measure(form: Form, solution: Solution, tol: float, g: Array | None = None) -> Measures:
    space, each, y, e, L = form.space, form.problems, form.y, form.e, form.L
    w, z, lam = solution.w, solution.z, solution.lam
    assert w is not None and z is not None
    g = space.values(w) if g is None else g
    w_squared, shifts = np.maximum(space.inner(w, w, g), 0.0), form.shifts(z)
    u = np.subtract(e, np.multiply(y, np.add(g, shifts, out=g), out=g), out=g)

    # Make both points feasible as far as possible, so that their gap is a true bound.
    given, (low, high) = form.slopes(lam), L.conjugate.domain
    if L.single:
        outside = np.maximum(np.maximum(low - each.least(given), each.largest(given) - high), 0.0)
    else:
        outside = np.maximum(each.largest(np.maximum(low - given, given - high)), 0.0)
    s = form.balanced(np.clip(given, low, high) if outside.any() else given)
    feasible_lam = lam if s is given else np.where(s == given, lam, form.lam(s))
    terms = space.term_size(w) + each.largest(abs(shifts))
    noise = EPS * (terms + each.largest(abs(e))) * (terms != 0)  # the round-off in u
    overshoot, factor = overshoot_of(form, u, noise)
    is_repaired, factor = np.not_equal(factor, 0), factor + (factor == 0)
    is_scaled = np.not_equal(factor, 1).any()
    scaled_u = np.where(each.by_row(factor == 1), u, e - each.by_row(factor) * (e - u)) if is_scaled else u
    feasible_u = u if L.is_finite else np.clip(scaled_u, *L.domain)

    # gap = ½‖w − w(λ)‖² + Σ C_r [L(u_r) + L*(s_r) − s_r u_r], and what the residuals that are left may be worth.
    error = w - space.weights(y * feasible_lam)
    mismatch = error_squared = space.norm_squared(error)
    if is_scaled:
        cross = space.inner(error, w, y * (e - u) - shifts)
        mismatch = np.maximum(error_squared + 2 * (factor - 1) * cross + (factor - 1) ** 2 * w_squared, 0.0)
    slack, losses = fenchel_young(form, feasible_u, s)
    gap = 0.5 * mismatch + slack + np.abs(z * form.imbalance(feasible_lam)).sum(axis=-1)
    if not is_repaired.all():
        gap = gap + ~is_repaired * each.dot(np.abs(feasible_lam), np.abs(feasible_u - u))
    primal = 0.5 * factor**2 * w_squared + each.total(losses) + factor * np.vecdot(z, form.c) + form.constant
    unit = units(form, lam, z, losses, w_squared, tol)
    is_noisy = noise * (form.total_C + each.total(np.abs(lam))) > _NOTICEABLE * tol * unit.objective
    is_noisy &= (unit.lam == 0) & (gap < inf)
    if is_noisy.any():
        cost = np.where(is_noisy, _cost_of_noise(form, feasible_u, s, each.by_row(noise)), 0.0)
        gap, primal = gap + cost, primal + cost
    dual, is_finite = np.where(gap < inf, primal - gap, -inf), (gap < inf) & (is_repaired | (overshoot <= tol))
    gap, primal = np.where(is_finite, gap, inf), np.where(is_finite, primal, inf)
    if outside.any():
        outside = outside / _or(np.maximum(each.largest(np.abs(given)), unit.lam / form.total_C), 1.0)
    numbers = {
        "primal": primal,
        "dual": dual,
        "gap": gap,
        "relative_gap": np.where(is_finite, gap / unit.objective, inf),
        "primal_feasibility": overshoot,
        "dual_feasibility": np.maximum(outside, imbalance_of(form, lam, unit.lam)),
        "stationarity": np.sqrt(error_squared) / unit.w,
        "complementarity": slack / unit.slack,
        "is_bound": is_repaired,
    } | ({"norm_w": np.sqrt(w_squared)} if len(w) else {})
    return Measures(numbers, {"u": u, "lam": lam, "C": form.C, "s": s}, tol)


def _or(value: Any, otherwise: Any) -> Any:
    """`value or otherwise`, for each problem."""
    return np.where(value, value, otherwise) if isinstance(value, np.ndarray) else value or otherwise


def objective_at(form: Form, solution: Solution, certificate: Certificate) -> float:
    """The declared objective at a solution as it stands, by the short form. Its losses need not be convex."""
    u = certificate.u if form.L.is_finite else np.clip(certificate.u, *form.L.domain)
    losses = float(form.C @ form.L(u)) - sum(float(form.C[rows] @ H(u[rows])) for rows, H in form.subtracted)
    linear = float(form.c @ solution.z) + (float(form.t @ u) if form.has_linear_term else 0.0)
    return form.scale * (0.5 * (certificate.norm_w or 0.0) ** 2 + losses + linear + form.constant)


def fenchel_young(form: Form, u: Array, s: Array) -> tuple[Any, Array]:
    """Σ C_r [L(u_r) + L*(s_r) − s_r u_r], in which no term is negative, and each row's part of the objective."""
    losses = form.L(u)
    terms = form.L.conjugate(s)
    terms += losses
    terms -= s * u
    losses *= form.C
    if form.has_linear_term:
        losses += form.t * u
    return form.problems.dot(form.C, np.maximum(terms, 0, out=terms)), losses


def units(form: Form, lam: Array, z: Array, losses: Array, w_squared: Any, tol: float) -> Units:
    """The natural sizes of a problem at a point, against which the certificate's residuals are measured."""
    each, radius, total_C, target_size = form.problems, form.radius, form.total_C, form.target_size
    total_lam, norm_w = each.total(np.abs(lam)), np.sqrt(w_squared)
    floor = _LEAST_UNIT * total_C * _or(target_size, 1.0)

    # The size of w counts its terms λ_r φ_r as well, since they may cancel to w = 0.
    w_unit = np.maximum(np.maximum(norm_w, radius * np.sqrt(each.dot(lam, lam))), floor**0.5)
    objective = 0.5 * w_squared + each.total(np.abs(losses)) + np.vecdot(np.abs(z), np.abs(form.c))
    if any_of(form.constant):
        value = 0.5 * w_squared + each.total(losses) + np.vecdot(z, form.c) + form.constant
        objective = np.maximum(objective, abs(value))

    # At small C the objective is mostly a constant and f hardly varies, so the slack is measured against the
    # variation of f.
    variation = radius * w_unit
    if form.D is not None:
        shifts = form.shifts(z)
        variation = variation + each.largest(shifts) - each.least(shifts)
    size = _or(target_size, _or(variation, 1.0))
    spread = _or(np.minimum(size, variation) * (radius != 0), size)
    round_off = ROUND_OFF / tol * (total_lam * size + objective)  # no slack can be shown to be less than this
    slack_unit = np.maximum(np.maximum(total_lam * spread, round_off), floor)
    slack_unit = np.maximum(slack_unit, objective * (total_lam <= floor**0.5))  # without multipliers it is the gap
    usual = Units(np.maximum(objective, floor), slack_unit, w_unit)

    # An optimum of zero has no relative gap. It is taken as that only if f is constant as well, or has no norm: at
    # a large C the objective of a separating function is tiny too.
    # A linear term gives λ a size of its own, which may be far below C.
    weights, total = (lam, total_lam) if form.has_linear_term or form.c.any() else (form.C, total_C)
    size = target_size
    if not all_of(size):
        size = _or(size, _or(radius**2 * np.sqrt(each.dot(weights, weights)), 1.0))
    zero = _VANISHING * total * size
    is_zero = (objective <= zero) & (radius * norm_w <= sqrt(_VANISHING) * size)
    if not is_zero.any():
        return usual
    least_w = _or(size / _or(radius, inf), 1.0)
    at_zero = zero / tol, zero / tol, np.maximum(w_unit, least_w), _VANISHING * total_C / tol
    return Units(*(np.where(is_zero, *pair)[()] for pair in zip(at_zero, usual, strict=True)))


def imbalance_of(form: Form, lam: Array, least: Any) -> Any:
    """The worst residual of Dᵀ(y∘λ) = c, relative to its terms. Σ|λ| counts for at least `least`."""
    if not form.c.size:
        return 0.0
    each, sizes = form.problems, np.abs(lam)
    if form.D is None:
        terms = (each.total(sizes) + least)[..., None]
    else:
        typical = _STAND_IN_SHARE * each.mean(sizes) + least / each.total(np.ones(len(lam)))
        terms = each.dot(sizes + each.by_row(typical), abs(form.D))
    return (abs(form.imbalance(lam)) / (terms + abs(form.c) + TINY)).max(axis=-1)


def _cost_of_noise(form: Form, u: Array, s: Array, noise: Any) -> Any:
    """What the last digit of f may add to the primal. It averages out along a line, but not on a kink or a bound."""

    def cost(rows: slice, L: ConvexFunction) -> Array:
        error = noise[rows] if np.ndim(noise) else noise
        either_side = sum(L(np.clip(u[rows] + side * error, *L.domain)) for side in (-1, 1))
        cost = np.maximum(either_side / 2 - L(u[rows]), 0)
        if L.domain != (-inf, inf):  # beyond the slopes at the two ends, s is the price of the bound
            least, greatest = (
                L.subgradient(end)[k] if abs(end) < inf else end for k, end in zip((1, 0), L.domain, strict=True)
            )
            least, greatest = (0.0, 0.0) if least > greatest else (least, greatest)
            cost += error * np.maximum(np.maximum(least - s[rows], s[rows] - greatest), 0)
        return cost

    return form.problems.dot(form.C, form.L.each(cost))


def overshoot_of(form: Form, u: Array, noise: Any) -> tuple[Any, Any]:
    """How far u leaves the domain, relative to the bound; and the factor on (w, z) that brings it back, or 0."""
    each, e, (low, high) = form.problems, form.e, form.L.domain
    if form.L.is_finite or not (is_outside := (u < low) | (u > high)).any():
        return 0.0, 1.0
    reached, limit = e - u, e - np.clip(u, low, high)  # y·f, and the bound on it
    size = form.target_size
    if not all_of(size):  # without targets, f has the size that it reached, or that one multiplier would give it
        size = _or(size, np.maximum(each.largest(np.abs(u)), form.radius**2 * each.least(form.C)) + TINY)
    breach = np.abs(reached - limit)
    overshoot = each.largest(breach / np.where(limit, np.abs(limit), each.by_row(size)))
    factors = np.divide(limit, reached, out=1.0 - is_outside, where=is_outside & (reached != 0))
    least, greatest = each.least(factors), each.largest(factors)
    factor = np.where(1 - least >= greatest - 1, least, greatest)
    scaled, slack = e - each.by_row(factor) * reached, 8 * EPS * (np.abs(e) + np.abs(u))
    fits = (factor > 0) & each.least((low - slack <= scaled) & (scaled <= high + slack))
    # Where no factor fits (a domain on one side of f = 0), only a breach at round-off can be forgiven.
    return overshoot, np.where(fits, factor, each.largest(breach) <= np.maximum(64 * noise, _FORGIVEN * size))[()]
