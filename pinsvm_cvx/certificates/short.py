"""The duality gap and KKT residuals of a solution of the short form, from the data and its vectors alone."""

from __future__ import annotations

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.certificates.intercept import best_intercept
from pinsvm_cvx.losses.function import EPS, Array, ConvexFunction
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution

ROUND_OFF = 64 * EPS  # of a sum of many terms, relative to their size
_VANISHING = 1e-9  # an objective below this share of its natural size cannot be told from zero


class Units(NamedTuple):
    """What the gap, the complementary slack and w − w(λ) are measured against, and the least that Σ|λ| counts for."""

    objective: float
    slack: float
    w: float
    lam: float = 0.0


def completed(form: Form, solution: Solution, guess: float | None = None) -> tuple[Solution, Array]:
    """Fill in w(λ) if w is missing, and the best intercept for w if z is. Also gives Φw, for `certify`."""
    w = form.space.weights(form.y * solution.lam) if solution.w is None else solution.w
    g, z = form.space.values(w), solution.z
    if z is None:
        z = np.array([best_intercept(form, g, guess)] if form.has_intercept else [])
    return Solution(w, z, solution.lam), g


def certify(form: Form, solution: Solution, tol: float, g: Array | None = None) -> Certificate:
    """Certify a solution against the full kernel. g = Φw saves a product with it, and is overwritten."""
    space, y, e, L = form.space, form.y, form.e, form.L
    w, z, lam = solution.w, solution.z, solution.lam
    assert w is not None and z is not None
    g = space.values(w) if g is None else g
    w_squared, shifts = max(0.0, space.inner(w, w, g)), form.shifts(z)
    u = np.subtract(e, np.multiply(y, np.add(g, shifts, out=g), out=g), out=g)

    # Make both points feasible as far as possible, so that their gap is a true bound.
    given, (low, high) = form.slopes(lam), L.conjugate.domain
    least, greatest = (given.min(), given.max()) if L.single else (given, given)
    outside = max(_largest(low - least), _largest(greatest - high), 0.0)
    s = form.balanced(np.clip(given, low, high) if outside else given)
    feasible_lam = lam if s is given else np.where(s == given, lam, form.lam(s))
    terms = space.term_size(w) + _largest(abs(shifts))
    noise = EPS * (terms + _largest(abs(e))) if terms else 0.0  # the round-off in u
    overshoot, factor = overshoot_of(form, u, noise)
    scaled_u = e - factor * (e - u) if factor and factor != 1 else u
    feasible_u, is_repaired, factor = u if L.is_finite else np.clip(scaled_u, *L.domain), bool(factor), factor or 1.0

    # gap = ½‖w − w(λ)‖² + Σ C_r [L(u_r) + L*(s_r) − s_r u_r], and what the residuals that are left may be worth.
    error = w - space.weights(y * feasible_lam)
    mismatch = error_squared = space.norm_squared(error)
    if factor != 1:
        cross = space.inner(error, w, y * (e - u) - shifts)
        mismatch = max(0.0, error_squared + 2 * (factor - 1) * cross + (factor - 1) ** 2 * w_squared)
    slack, losses = fenchel_young(form, feasible_u, s)
    imbalance = form.imbalance(feasible_lam)
    gap = 0.5 * mismatch + slack + float(np.abs(z) @ np.abs(imbalance))
    if not is_repaired:
        gap += float(np.abs(feasible_lam) @ np.abs(feasible_u - u))
    primal = 0.5 * factor**2 * w_squared + float(losses.sum()) + factor * float(form.c @ z) + form.constant
    unit = units(form, lam, z, losses, w_squared, tol)
    if not unit.lam and noise * (form.total_C + np.abs(lam).sum()) > 1e-2 * tol * unit.objective and gap < inf:
        cost = _cost_of_noise(form, feasible_u, s, noise)
        gap, primal = gap + cost, primal + cost
    dual = primal - gap if gap < inf else -inf
    if not (gap < inf and (is_repaired or overshoot <= tol)):
        gap = primal = inf
    mu, outside = abs(form.scale), outside and outside / (max(np.abs(given).max(), unit.lam / form.total_C) or 1.0)
    return Certificate(
        primal=form.scale * primal,
        dual=form.scale * dual,
        gap=mu * gap,
        relative_gap=gap / unit.objective if gap < inf else inf,
        primal_feasibility=overshoot,
        dual_feasibility=float(max(outside, imbalance_of(form, lam, unit.lam))),
        stationarity=sqrt(error_squared) / unit.w,
        complementarity=slack / unit.slack,
        tol=tol,
        is_bound=is_repaired and form.D is None,
        norm_w=sqrt(w_squared) if len(w) else None,
        distance=sqrt(2 * gap),
        u=u,
        lam=lam if mu == 1 else mu * lam,
        C=form.C if mu == 1 else mu * form.C,
        s=s,
        groups=L.groups,
    )


def _largest(numbers: Array | float) -> float:
    return numbers.max() if isinstance(numbers, np.ndarray) else numbers


def objective_at(form: Form, solution: Solution, certificate: Certificate) -> float:
    """The declared objective at a solution as it stands, by the short form. Its losses need not be convex."""
    u = certificate.u if form.L.is_finite else np.clip(certificate.u, *form.L.domain)
    losses = float(form.C @ form.L(u)) - sum(float(form.C[rows] @ H(u[rows])) for rows, H in form.subtracted)
    linear = float(form.c @ solution.z) + (float(form.t @ u) if form.has_linear_term else 0.0)
    return form.scale * (0.5 * (certificate.norm_w or 0.0) ** 2 + losses + linear + form.constant)


def fenchel_young(form: Form, u: Array, s: Array) -> tuple[float, Array]:
    """Σ C_r [L(u_r) + L*(s_r) − s_r u_r], in which no term is negative, and each row's part of the objective."""
    losses = form.L(u)
    terms = form.L.conjugate(s)
    terms += losses
    terms -= s * u
    losses *= form.C
    if form.has_linear_term:
        losses += form.t * u
    return float(form.C @ np.maximum(terms, 0, out=terms)), losses


def units(form: Form, lam: Array, z: Array, losses: Array, w_squared: float, tol: float) -> Units:
    """At small C the objective is mostly a constant and f hardly varies, so the slack is measured against the
    variation of f. The size of w counts its terms λ_r φ_r as well, since they may cancel to w = 0.
    """
    total_C, total_lam = form.total_C, float(np.abs(lam).sum())
    floor = 1e-24 * total_C * (form.target_size or 1.0)  # an optimum of zero leaves round-off over round-off
    w_unit = max(sqrt(w_squared), form.radius * sqrt(lam @ lam), sqrt(floor))
    objective = 0.5 * w_squared + float(np.abs(losses).sum()) + float(np.abs(form.c) @ np.abs(z))
    if form.constant:
        objective = max(objective, abs(0.5 * w_squared + losses.sum() + form.c @ z + form.constant))
    variation = form.radius * w_unit + (0.0 if form.D is None else np.ptp(form.shifts(z)))
    size = form.target_size or variation or 1.0
    spread = min(size, variation) if form.radius else size
    slack_unit = max(total_lam * spread, ROUND_OFF / tol * (total_lam * size + objective), floor)

    # An optimum of zero has no relative gap. It is taken as that only if f is constant as well, or has no norm: at
    # a large C the objective of a separating function is tiny too.
    # A linear term gives λ a size of its own, which may be far below C.
    weights, total = (lam, total_lam) if form.has_linear_term or any(form.c) else (form.C, total_C)
    size = form.target_size or form.radius**2 * sqrt(weights @ weights) or 1.0
    zero = _VANISHING * total * size
    if objective <= zero and form.radius * sqrt(w_squared) <= sqrt(_VANISHING) * size:
        least_w = size / form.radius if form.radius else 1.0
        return Units(zero / tol, zero / tol, max(w_unit, least_w), _VANISHING * total_C / tol)
    return Units(max(objective, floor), slack_unit if total_lam > sqrt(floor) else max(slack_unit, objective), w_unit)


def imbalance_of(form: Form, lam: Array, least: float) -> float:
    """The worst residual of Dᵀ(y∘λ) = c, relative to its terms."""
    if not len(form.c):
        return 0.0
    sizes = np.abs(lam)
    terms = sizes.sum() + least
    if form.D is not None:  # where a column's own multipliers all vanish, a typical multiplier stands in for them
        magnitudes = abs(form.D)
        terms = magnitudes.T @ (sizes + 1e-3 * sizes.mean() + least / len(lam))
    return float((abs(form.imbalance(lam)) / (terms + abs(form.c) + 1e-300)).max())


def _cost_of_noise(form: Form, u: Array, s: Array, noise: float) -> float:
    """What the last digit of f may add to the primal. It averages out along a line, but not on a kink or a bound."""

    def cost(rows: slice, L: ConvexFunction) -> Array:
        either_side = sum(L(np.clip(u[rows] + side * noise, *L.domain)) for side in (-1, 1))
        cost = np.maximum(either_side / 2 - L(u[rows]), 0)
        if L.domain != (-inf, inf):  # beyond the slopes at the two ends, s is the price of the bound
            least, greatest = (
                L.subgradient(end)[k] if abs(end) < inf else end for k, end in zip((1, 0), L.domain, strict=True)
            )
            least, greatest = (0.0, 0.0) if least > greatest else (least, greatest)
            cost += noise * np.maximum(np.maximum(least - s[rows], s[rows] - greatest), 0)
        return cost

    return float(form.C @ form.L.each(cost))


def overshoot_of(form: Form, u: Array, noise: float) -> tuple[float, float]:
    """How far u leaves the domain, relative to the bound; and the factor on (w, z) that brings it back, or 0."""
    low, high = form.L.domain
    if form.L.is_finite or not len(rows := np.flatnonzero((u < low) | (u > high))):
        return 0.0, 1.0
    e = np.broadcast_to(form.e, len(u))
    reached, limit = e[rows] - u[rows], e[rows] - np.clip(u, low, high)[rows]  # y·f, and the bound on it
    size = form.target_size or max(np.abs(u).max(), form.radius**2 * form.C.min(), 1e-300)
    overshoot = float(np.max(np.abs(reached - limit) / np.where(limit, np.abs(limit), size)))
    factors = np.divide(limit, reached, out=np.zeros(len(rows)), where=reached != 0)
    factor = float(factors[np.abs(factors - 1).argmax()])
    scaled, slack = e - factor * (e - u), 8 * EPS * (np.abs(e) + np.abs(u))
    if factor > 0 and np.all((low - slack <= scaled) & (scaled <= high + slack)):
        return overshoot, factor
    # Where no factor fits (a domain on one side of f = 0), only a breach at round-off can be forgiven.
    return overshoot, float(np.abs(reached - limit).max() <= max(64 * noise, 1e-12 * size))
