"""Statements about the models that a loss gives on a sample."""

from collections.abc import Callable, Iterator
from itertools import product
from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np

from pinsvm_cvx.kernels.spaces import pivoted_cholesky
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.convex.bisection import bisect
from pinsvm_cvx.losses.convex.plq import PLQ
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.reporting.errors import NoSolution, SolverFailure
from pinsvm_cvx.theory.finding import Finding
from pinsvm_cvx.theory.risk import largest_answer
from pinsvm_cvx.theory.sample import Sample, Uncertified
from pinsvm_cvx.theory.shapes import is_plq, lipschitz_constant, pinball_slopes, slope_range

_SCATTER_ROWS = 500  # (12) goes to an interior-point solver, whose memory grows as m² and whose time as m³
_SCATTER_TOL = 1e-4  # on the relative difference between its solution and pin-SVM's
_ZONES = 0.0, 0.05, 0.1, 0.2, 0.35, 0.5  # the values of ε in `sparsity`
# The values of R in `spread_bound`: in shares of half the range of f, which bind, and of max |f|, which do not.
_BINDING, _NOT_BINDING = np.array([0.3, 0.45, 0.6, 0.75, 0.9]), np.array([1.0, 1.1, 1.3])


class Outcome(NamedTuple):
    """A `Finding` without its name, which `_check` adds."""

    holds: bool | None
    text: str
    margin: float | None = None
    counterexample: dict[str, Any] | None = None
    values: dict[str, Any] | None = None


class Check(Protocol):
    def __call__(self, loss: Loss, sample: Sample | None = None) -> Finding: ...


def _accuracy(loss: Loss) -> float:
    """How well a certified fit knows u. Where the loss curves, an error in u shows in the gap only as its square."""
    is_piecewise_linear = isinstance(loss.function, PLQ) and not any(piece.a for piece in loss.function.pieces())
    return 1e-5 if is_piecewise_linear else 1e-3


def _check(name: str, convex_only: bool = True) -> Callable[[Callable[[Loss, Sample], Outcome]], Check]:
    """Name a check, give it the default sample, and turn fits that cannot be had into findings."""

    def decorate(run: Callable[[Loss, Sample], Outcome]) -> Check:
        def check(loss: Loss, sample: Sample | None = None) -> Finding:
            if convex_only and not loss.is_convex:
                return Finding(name, None, "it needs a convex loss, whose optimum is global")
            if largest_answer(loss) < 0:
                return Finding(name, None, "the loss is infinite at f = 0, so the sample may allow no model")
            try:
                holds, text, margin, counterexample, values = run(loss, sample or Sample())
            except NoSolution:
                return Finding(name, None, "the training problem is unbounded on this sample")
            except (Uncertified, SolverFailure) as error:
                return Finding(name, False, str(error))
            return Finding(name, holds, text, margin, counterexample, values or {})

        for attribute in ("__name__", "__qualname__", "__doc__"):  # `wraps` would also show the signature of `run`
            setattr(check, attribute, getattr(run, attribute))
        return check

    return decorate


@_check("robustness (14)")
def robustness(loss: Loss, sample: Sample) -> Outcome:
    """Check that moving the rows' weights by ΔC moves w by at most |L|·κ·‖ΔC‖₁, or twice that with an intercept.

    This is (14) of the pin-SVM paper. |L| is the Lipschitz constant and κ = max √K_ii. The finding's margin is the
    share of the bound that is never used.

    Parameters
    ----------
    loss : Loss
        The loss L.
    sample : Sample, optional
        The data and settings of the fits. By default it is ``Sample()``.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.robustness(ps.losses.pinball()).holds
    True
    """
    if (constant := lipschitz_constant(loss)) == inf:
        return Outcome(None, "the loss is not Lipschitz, so an outlier's pull has no bound")
    trials = [
        trial
        for intercept, factor_on_C in product((False, True), (1.0, 1e-3))  # the bound is tightest at small C
        for trial in _contaminations(loss, sample, constant, intercept, factor_on_C)
    ]
    shifts, bounds = (np.array([trial[name] for trial in trials]) for name in ("‖Δw‖", "bound"))
    used = np.divide(shifts, bounds, out=np.zeros(len(trials)), where=bounds > 0)
    holds = bool(used.max() <= 1)
    text = f"‖Δw‖ reaches {used.max():.0%} of its bound in {len(trials)} contaminations"
    values = {"intercept": np.array([trial["intercept"] for trial in trials]), "shift": shifts, "bound": bounds}
    return Outcome(holds, text, float(1 - used.max()), None if holds else trials[used.argmax()], values)


def _contaminations(
    loss: Loss, sample: Sample, lipschitz: float, intercept: bool, factor_on_C: float
) -> Iterator[dict[str, Any]]:
    """Move a share θ of the weight to the best fitted, the worst fitted and the longest row, and see how far w moves.

    A case whose problem is unbounded is left out.
    """
    m = len(sample.y)
    lengths = np.sqrt(sample.K.diagonal())
    try:
        base = sample.fit(loss, np.full(m, factor_on_C), fit_intercept=intercept)
    except NoSolution:
        return
    for row, theta in product((base.u.argmin(), base.u.argmax(), lengths.argmax()), (0.005, 0.2)):
        weights = (1 - theta) + theta * m * (np.arange(m) == row)  # (1 − θ)ρ + θρ̃, with ρ̃ at one row
        try:
            moved = sample.fit(loss, factor_on_C * weights, fit_intercept=intercept)
        except NoSolution:
            continue
        shift = sample.norm(moved.lam - base.lam)
        bound = (2 if intercept else 1) * lipschitz * lengths.max() * np.abs(moved.C - base.C).sum()
        yield {"intercept": intercept, "C": base.C[0], "row": row, "θ": theta, "‖Δw‖": shift, "bound": bound}


@_check("quantile property")
def quantile(loss: Loss, sample: Sample) -> Outcome:
    """Check that a fit leaves the share of rows on each side of the margin that the loss's slopes predict.

    With n₊ rows on the loss's right tail and n₀ between its tails, n₊/m ≤ (τ + Σλ/mC)/(1 + τ) ≤ (n₊ + n₀)/m. For the
    pinball loss with τ > 0, the t that minimises Σ L(t − y_i f_i) must also be the τ/(1 + τ) quantile of the margins
    y_i f_i. The finding's margin is the distance to the nearest of these limits.

    Parameters
    ----------
    loss : Loss
        The loss L.
    sample : Sample, optional
        The data and settings of the fits. By default it is ``Sample()``.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.quantile(ps.losses.pinball(tau=0.5)).holds
    True
    """
    low, high = loss.slopes
    if not (isinstance(loss.function, PLQ) and -inf < low < high < inf):
        return Outcome(None, "it needs a loss that ends in a straight line on each side")
    fit, pieces, accuracy = sample.fit(loss), loss.function.pieces(), _accuracy(loss)
    on_right_tail = np.mean(fit.u > pieces[-1].low + accuracy)
    off_left_tail = np.mean(fit.u >= pieces[0].high - accuracy)
    level = (fit.s.mean() - low) / (high - low)
    brackets = [(on_right_tail, level, off_left_tail)]  # each must be in ascending order
    text = f"n₊/m = {on_right_tail:.3g} ≤ {level:.3g} ≤ (n₊ + n₀)/m = {off_left_tail:.3g}"
    if pinball_slopes(loss) and low < 0:
        margins = 1 - fit.u

        def is_rising(t: Array) -> Array:
            return loss.subgradient(t - margins)[1].sum(keepdims=True) >= 0

        _, t = bisect(is_rising, margins.min() - 1, margins.max())
        share = -low / (high - low)  # τ/(1 + τ)
        brackets.append((np.mean(margins < t), share, np.mean(margins <= t)))
        text += f"; the loss picks the {share:.3g} quantile"
    slacks = [min(level - lower, upper - level) for lower, level, upper in brackets]
    margin = float(np.round(min(slacks), 9))
    numbers = dict(zip(("lower", "level", "upper"), brackets[np.argmin(slacks)], strict=True))
    return Outcome(margin >= 0, text, margin, numbers if margin < 0 else None, numbers)


@_check("optimality (11)", convex_only=False)
def optimality(loss: Loss, sample: Sample) -> Outcome:
    """Check that a fit has w/C = Σ ζ_i y_i φ(x_i) and Σ ζ_i y_i = 0, where each ζ_i is a slope of L at u_i.

    This is (11) of the pin-SVM paper. The finding's margin is the tolerance less the residual.

    Parameters
    ----------
    loss : Loss
        The loss L.
    sample : Sample, optional
        The data and settings of the fits. By default it is ``Sample()``.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.optimality(ps.losses.pinball()).holds
    True
    """
    tolerance = _accuracy(loss)
    fit = sample.fit(loss)
    given = fit.lam / sample.C
    zeta = np.clip(given, *slope_range(loss.function, fit.u - tolerance, fit.u + tolerance))
    size = np.abs(zeta).sum() or 1.0
    kappa = np.sqrt(sample.K.diagonal().max() or 1.0)
    residual = max(sample.norm(given - zeta) / kappa, abs(sample.y @ zeta)) / size
    row = int(np.abs(given - zeta).argmax())
    example = {"row": row, "u": fit.u[row], "λ/C": given[row], "nearest slope": zeta[row]}
    text = f"residual {residual:.1g}; {len(fit.S_plus)} rows in S₊, {len(fit.S_zero)} in S₀, {len(fit.S_minus)} in S₋"
    holds = bool(residual <= tolerance)
    return Outcome(holds, text, float(tolerance - residual), None if holds else example, {"u": fit.u, "zeta": given})


@_check("scatter identity (12)")
def scatter(loss: Loss, sample: Sample) -> Outcome:
    """Check that the pin-SVM minimises ½‖w‖² + C₁ Σ|u_i| + C₂ Σ max(0, u_i), with C = C₁ + C₂ and τ = C₁/C.

    This is (12) of the pin-SVM paper, which calls Σ|u_i| the scatter. That problem is solved separately, on at most 500
    of the rows, since the identity holds on any sample. The finding's margin is 1e-4 less the relative difference
    between the two models.

    Parameters
    ----------
    loss : Loss
        The loss L.
    sample : Sample, optional
        The data and settings of the fits. By default it is ``Sample()``.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.scatter(ps.losses.pinball(tau=0.25)).holds
    True
    """
    if not (slopes := pinball_slopes(loss)):
        return Outcome(None, "only a pinball loss is a sum of |u| and the hinge")
    C1 = -slopes[0] * sample.C + 0.0  # adding 0 turns the hinge's −0 into 0
    C2 = (slopes[0] + slopes[1]) * sample.C
    if min(C1, C2) < 0:
        return Outcome(None, f"it needs 0 ≤ τ ≤ 1, and here C₁ = {C1:g} and C₂ = {C2:g}")
    import cvxpy as cp

    all_rows = len(sample.y)
    sample = sample.at_most(_SCATTER_ROWS)
    features = pivoted_cholesky(sample.K)[0]
    fit = sample.fit(loss)
    w, b, u = cp.Variable(features.shape[1]), cp.Variable(), cp.Variable(len(sample.y))
    cost = cp.sum_squares(w) / 2 + C1 * cp.norm1(u) + C2 * cp.sum(cp.pos(u))
    problem = cp.Problem(cp.Minimize(cost), [u == 1 - cp.multiply(sample.y, features @ w + b)])
    problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-11)
    ours = fit.primal - sample.C * len(sample.y) * loss(0.0)  # (12) lacks any constant in the loss
    distance = np.linalg.norm(w.value - features.T @ (sample.y * fit.lam)) / np.sqrt(2 * ours)
    difference = float(max(distance, abs(problem.value / ours - 1)))
    numbers = {"C₁": C1, "C₂": C2, "objective of pin-SVM": ours, "objective of (12)": problem.value}
    text = f"C₁ = {C1:g} and C₂ = {C2:g} give the same w and objective, to {difference:.1g}"
    text += f", on {len(sample.y)} of the rows" if len(sample.y) < all_rows else ""
    holds = difference <= _SCATTER_TOL
    return Outcome(holds, text, _SCATTER_TOL - difference, None if holds else numbers, numbers)


def with_insensitive_zone(loss: Loss, epsilon: float) -> Loss:
    """The loss with a flat stretch [−ε/τ, ε] inserted at its minimum.

    τ is the ratio of the loss's slopes far to the left and to the right, or 1 if it has no such ratio. The pinball loss
    becomes the ε-pinball loss. A spread bound stays where it is.

    Parameters
    ----------
    loss : Loss
        The loss L, which must be convex.
    epsilon : float
        ε, which is not negative.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.with_insensitive_zone(ps.losses.pinball(tau=0.5), 0.25)([-1, -0.5, 0.25, 1])
    array([0.25, 0.  , 0.  , 0.75])
    """
    low, high = loss.slopes
    tau = -low / high if -inf < low < 0 < high < inf else 1.0
    # Adding max(εs, −εs/τ) to the conjugate moves the positive slopes right by ε, and the negative ones left by ε/τ.
    widened = (loss.conjugate() + Loss.from_lines([(epsilon, 0), (-epsilon / tau, 0)])).conjugate()
    return Loss(widened.restrict(*loss.domain).function, f"{loss.name} with a zone of {epsilon:g}")


@_check("sparsity against ε")
def sparsity(loss: Loss, sample: Sample) -> Outcome:
    """Check that, with an insensitive zone in the loss, rows inside the zone have λ = 0 and rows outside do not.

    The finding's margin is the share of the multipliers that the widest zone, ε = 0.5, turns to zero.

    Parameters
    ----------
    loss : Loss
        The loss L.
    sample : Sample, optional
        The data and settings of the fits. By default it is ``Sample()``.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.sparsity(ps.losses.pinball()).holds
    True
    """
    if not is_plq(loss):
        return Outcome(None, "it needs a piecewise linear-quadratic loss, whose multipliers are exactly zero")
    if not loss.slopes[0] <= 0 <= loss.slopes[1]:
        return Outcome(None, "the loss has no minimum at which to insert a zone")
    accuracy = _accuracy(loss)
    counts, example = {}, None
    for epsilon in _ZONES:
        widened = with_insensitive_zone(loss, epsilon)
        fit = sample.fit(widened)
        counts[epsilon] = int(np.count_nonzero(fit.lam))
        left, right = widened.conjugate().subgradient(0.0)  # the ends of the zone
        depth = np.minimum(fit.u - left, right - fit.u)  # positive inside it
        is_wrong = np.where(fit.lam == 0, depth < -accuracy, depth > accuracy)
        if is_wrong.any():
            row = is_wrong.argmax()
            example = {"ε": epsilon, "row": row, "u": fit.u[row], "λ": fit.lam[row]}
    m = len(sample.y)
    text = f"nonzero λ at ε = 0, 0.1, 0.5: {counts[0]}, {counts[0.1]}, {counts[0.5]} of {m}"
    margin = -1.0 if example else max(counts[0] - counts[0.5], 0) / m
    return Outcome(
        example is None, text, margin, example, {"epsilon": _ZONES, "nonzero": [*counts.values()], "rows": m}
    )


@_check("where R stops binding")
def spread_bound(loss: Loss, sample: Sample) -> Outcome:
    """Check where the bound |f| ≤ R starts to change a fit.

    From θ = max |f| of the fit without the bound onwards, R changes nothing. Below half the range of f it must raise
    the objective. Between the two, a shift of b may absorb it. The finding's margin is the objective's relative rise
    just below that half.

    Parameters
    ----------
    loss : Loss
        The loss L.
    sample : Sample, optional
        The data and settings of the fits. By default it is ``Sample()``.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.spread_bound(ps.losses.hinge()).holds
    True
    """
    free = sample.fit(loss)
    f = sample.y * (1 - free.u)
    theta, half_range = float(np.abs(f).max()), float(np.ptp(f) / 2)
    if half_range < 1e-3:  # within the accuracy of a fit
        return Outcome(None, "the fitted f is constant")
    bounds = np.r_[half_range * _BINDING, theta * _NOT_BINDING]
    fits = [sample.fit(loss, R=R) for R in bounds]
    unit = max(abs(free.primal), free.norm_w**2 / 2)
    rises = np.array([fit.primal - free.primal for fit in fits]) / unit
    uncertainties = np.array([fit.gap + free.gap for fit in fits]) / unit + 1e-12
    broken = np.flatnonzero((rises > uncertainties) != (bounds < theta))
    example = {"R": bounds[broken[0]], "θ": theta, "relative rise": rises[broken[0]]} if len(broken) else None
    margin = -float(abs(rises[broken[0]])) if example else float(rises[len(_BINDING) - 1])
    values = {"theta": theta, "R": bounds, "rise": rises}
    return Outcome(example is None, f"at θ = max |f| = {theta:.4g}", margin, example, values)
