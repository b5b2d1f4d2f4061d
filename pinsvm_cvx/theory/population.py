"""Statements about a loss alone, for any distribution: section III of the pin-SVM paper."""

from math import inf
from typing import Any

import numpy as np

from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import EPS
from pinsvm_cvx.theory.finding import Finding
from pinsvm_cvx.theory.risk import (
    ETA,
    THETA,
    conditional_risk,
    cost_of_wrong_sign,
    largest_answer,
    least_risk,
    minimiser,
    psi,
)
from pinsvm_cvx.theory.shapes import has_lost_digits, lipschitz_constant, pinball_slopes, sample_points

_ROUND_OFF = 1e-12
_SAME = 1e-9  # minimisers and slopes that are this close count as equal
_FAR_OUTLIER = 1e30  # the u at which the slope of a loss that is not convex stands for its limit
_LEAST_THETA = 1e-4  # nearer to η = ½, a grid search cannot tell the cost of the wrong sign from round-off
_LOST_DIGITS = "the parts of the loss cancel beyond the digits that can be computed"


def _why_no_risk(loss: Loss) -> str:
    if largest_answer(loss) < 0:
        return "the loss is infinite at f = 0, so no answer has a finite risk"
    return _LOST_DIGITS if has_lost_digits(loss) else ""


def _simplest_case(broken: np.ndarray) -> int:
    """Of the indices of `ETA` at which a statement fails, the one whose η is easiest to check by hand."""
    places = np.flatnonzero(broken)
    return int(min(places, key=lambda k: (len(repr(round(float(ETA[k]), 14))), abs(ETA[k] - 0.75))))


def bayes_rule(loss: Loss) -> Finding:
    """Check that the conditional risk has minimisers, and that all have the sign of the Bayes classifier.

    This is Theorem 1 of the pin-SVM paper. With η = P(y = 1 | x), the Bayes classifier is f_c = sign(η − ½), and for a
    pinball loss the minimiser must be f_c itself. The finding's margin is the least minimiser over η > ½.

    Parameters
    ----------
    loss : Loss
        The loss L.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.bayes_rule(ps.losses.pinball(tau=0.5)).text
    'the minimiser is f_c'
    >>> ps.theory.bayes_rule(ps.losses.pinball(tau=-0.3)).holds
    False
    """
    name = "Bayes rule (Theorem 1)"
    if reason := _why_no_risk(loss):
        return Finding(name, None, reason)
    low, high = minimiser(loss, ETA)
    values = {"eta": ETA, "least": low, "greatest": high}
    falls = np.isposinf(low) | np.isneginf(high)
    if falls.any():
        k = _simplest_case(falls)
        text = f"no minimiser at η = {ETA[k]:.12g}: the risk falls for ever"
        return Finding(name, False, text, -inf, _better_answer(loss, ETA[k], np.sign(low[k])), values)
    margin = float(np.round(low.min(), 12))
    wrong = low <= _ROUND_OFF
    if pinball_slopes(loss):
        wrong |= np.abs(low - 1) > _SAME
    if wrong.any():
        k = _simplest_case(wrong)
        example = {"η": ETA[k], "minimiser": _tidy(np.clip(0.0, low[k], high[k])), "f_c": 1.0}
        return Finding(name, False, "a minimiser lacks the Bayes sign", margin, example, values)
    minimisers = np.r_[low, high]
    if np.isfinite(minimisers).all() and np.ptp(minimisers) <= _SAME:
        text = "the minimiser is f_c" if abs(margin - 1) <= _SAME else f"the minimiser is {margin:.6g}·f_c"
    else:
        ends = dict.fromkeys(f"{t:.4g}" for t in minimiser(loss, 0.75))
        text = f"minimisers have the sign of f_c ({' to '.join(ends)} at η = 0.75)"
    return Finding(name, True, text, margin, values=values)


def _better_answer(loss: Loss, eta: float, side: float) -> dict[str, Any]:
    """Where the risk falls for ever towards one side: a round answer t that has less risk than f_c = 1."""
    bayes = conditional_risk(loss, eta, 1.0)
    for power in range(2, 13):
        t = float(side) * 10.0**power
        if not conditional_risk(loss, eta, t) >= bayes:
            break
    return {"η": eta, "t": t, "risk of t": conditional_risk(loss, eta, t), "risk of f_c": bayes}


def _tidy(t: Any) -> float:
    """A number for a counterexample, without round-off or a sign on zero."""
    return float(np.round(t, 12)) + 0.0


def calibration(loss: Loss) -> Finding:
    """Check that, wherever η = P(y = 1 | x) is not ½, an answer of the wrong sign costs more than the best one.

    The finding's margin is the least such extra cost, divided by |2η − 1|.

    Parameters
    ----------
    loss : Loss
        The loss L.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.calibration(ps.losses.hinge()).holds
    True
    """
    name = "calibration"
    if reason := _why_no_risk(loss):
        return Finding(name, None, reason)
    cost = cost_of_wrong_sign(loss)
    # Near η = ½ the cost is lost in round-off, but a convex risk's minimiser still shows its side.
    free = minimiser(loss, ETA)[0] <= _ROUND_OFF if loss.is_convex else (cost <= 0) & (THETA > _LEAST_THETA)
    if free.any():
        k = _simplest_case(free)
        t = _tidy(np.clip(0.0, *minimiser(loss, ETA[k], most=0.0)))
        return Finding(name, False, "an answer t ≤ 0 is as good as any although η > ½", 0.0, {"η": ETA[k], "t": t})
    return Finding(name, True, "the wrong sign always costs more", float((cost / THETA).min()))


def excess_risk(loss: Loss) -> Finding:
    """Check that c·(excess error) ≤ excess risk for some c > 0. The finding's margin is the largest such c.

    The excess error is a classifier's error rate less the least possible, and the excess risk is the same for its
    expected loss. This is Theorem 2 of the pin-SVM paper, whose (10) has c = 1. A pinball loss of slope c must reach c.

    Parameters
    ----------
    loss : Loss
        The loss L.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.excess_risk(ps.losses.eps_pinball(epsilon=0.2)).margin
    0.8
    """
    name = "excess risk (Theorem 2)"
    if reason := _why_no_risk(loss):
        return Finding(name, None, reason)
    if np.isneginf(least_risk(loss, ETA)).any():
        example = dict(bayes_rule(loss).counterexample or {})
        example["risk of t − risk of f_c"] = example.pop("risk of t") - example.pop("risk of f_c")
        example["excess error"] = (2 * example["η"] - 1) * (example["t"] < 0)
        return Finding(name, False, "the risk has no minimum, and falls below that of f_c", -inf, example)
    if not (calibrated := calibration(loss)).holds:
        example = dict(calibrated.counterexample or {})
        example |= {"excess error": 2 * example["η"] - 1, "excess risk": 0.0}
        return Finding(name, False, "no bound is possible without calibration", 0.0, example)
    theta, bound = psi(loss)
    # ψ is convex, so the best c is the limit of ψ(θ)/θ at θ = 0. It is judged from these three small θ.
    small, middle, large = 1e-5, 1e-4, 1e-3
    ratio = {x: np.interp(x, theta, bound) / x for x in (small, middle, large)}
    if ratio[small] < ratio[large] / 2:  # it is still falling, so its limit is 0
        cost = large * ratio[large]
        text = f"no linear bound: an excess error of {large:g} can cost only {cost:.2g}; see the best bound"
        return Finding(name, None, text, values={"constant": 0.0})
    limit = ratio[small] - small * (ratio[middle] - ratio[small]) / (middle - small)
    c = float(f"{limit:.7g}")  # the further digits are round-off
    if (slopes := pinball_slopes(loss)) and c < slopes[1] * (1 - 1e-6):
        example = {"η": (1 + small) / 2, "t": 0.0, "excess error": small, "excess risk": small * ratio[small]}
        return Finding(name, False, f"the constant is {c:.6g}, not {slopes[1]:g}", c - slopes[1], example)
    text = f"{'' if c == 1 else f'{c:.6g}·'}excess error ≤ excess risk, and no larger constant holds"
    return Finding(name, True, text, c, values={"constant": c})


def best_bound(loss: Loss, seed: int = 0, trials: int = 2000) -> Finding:
    """Check ψ(excess error) ≤ excess risk, with the ψ of `psi`, on random distributions and classifiers.

    The finding's margin is the least amount by which the right side exceeds the left.

    Parameters
    ----------
    loss : Loss
        The loss L.
    seed : int
        The seed of the random draws.
    trials : int
        How many distributions are tried, each with one classifier.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.best_bound(ps.losses.least_squares()).text
    'ψ(excess error) ≤ excess risk, with ψ(0.1) = 0.01, ψ(0.5) = 0.25'
    """
    name = "best bound ψ"
    if reason := _why_no_risk(loss):
        return Finding(name, None, reason)
    best = least_risk(loss, ETA)
    if np.isneginf(best).any():
        return Finding(name, None, "the risk has no minimum, so every excess risk is infinite")
    theta, bound = psi(loss)
    rng = np.random.default_rng(seed)
    # Each distribution has three points x, with their η from `ETA`, uneven masses, and answers t of any size.
    k = rng.integers(len(ETA), size=(trials, 3))
    mass = rng.dirichlet(np.full(3, 0.3), trials)
    t = rng.standard_cauchy((trials, 3)) * 10 ** rng.uniform(-3, 0, (trials, 1))
    t = np.clip(t, -largest_answer(loss), largest_answer(loss))
    with np.errstate(invalid="ignore"):
        risk = np.nan_to_num(mass * (conditional_risk(loss, ETA[k], t) - best[k]), nan=inf, posinf=inf).sum(axis=1)
    error = (mass * THETA[k] * (t < 0)).sum(axis=1)
    slack = np.where(error > 0, risk - np.interp(error, theta, bound), inf)
    worst = int(slack.argmin())
    values = {"theta": theta, "psi": bound, "excess_error": error, "excess_risk": risk}
    tolerance = _ROUND_OFF if loss.is_convex else 1e-5  # the least risk then comes from a grid
    if slack[worst] < -tolerance * np.abs(best).max():
        example = {"excess error": error[worst], "excess risk": risk[worst]}
        return Finding(name, False, "a distribution breaks the bound", float(slack[worst]), example, values)
    shown = ", ".join(f"ψ({x:g}) = {np.interp(x, theta, bound):.3g}" for x in (0.1, 0.5))
    return Finding(name, True, f"ψ(excess error) ≤ excess risk, with {shown}", float(slack[worst]), values=values)


def lipschitz(loss: Loss) -> Finding:
    """Check that no chord of the loss is steeper than its `lipschitz_constant`.

    The finding's margin is that constant less the slope of the steepest chord.

    Parameters
    ----------
    loss : Loss
        The loss L.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.lipschitz(ps.losses.pinball(tau=2)).text
    '2'
    """
    name = "Lipschitz constant"
    if has_lost_digits(loss):
        return Finding(name, None, _LOST_DIGITS)
    if (constant := lipschitz_constant(loss)) == inf:
        return Finding(name, None, "the slope is unbounded", values={"constant": inf})
    u = sample_points(loss)
    L = loss(u)
    noise = 16 * EPS * (np.abs(L) + constant * np.abs(u))  # a bound on the round-off in L
    chords = (np.abs(np.diff(L)) - noise[1:] - noise[:-1]) / np.diff(u)
    margin, values = float(np.round(constant - chords.max(initial=0), 9)), {"constant": constant}
    tolerance = _SAME if loss.is_convex else 1e-3  # the constant then comes from sampled slopes
    if margin < -tolerance * constant:
        k = int(chords.argmax())
        example = {"u": u[k], "v": u[k + 1], "slope": chords[k]}
        return Finding(name, False, f"a chord is steeper than {constant:.6g}", margin, example, values)
    within = "" if loss.domain == (-inf, inf) else " inside the domain"
    return Finding(name, True, f"{constant:.6g}{within}", margin, values=values)


def influence(loss: Loss) -> Finding:
    """Check that the slope L′ is bounded, so that no row's multiplier can exceed C·sup |L′| in size.

    The finding's margin is the share of that bound which a far outlier does not use. It is 1 if the slope falls back to
    0.

    Parameters
    ----------
    loss : Loss
        The loss L.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.influence(ps.losses.ramp()).margin
    1.0
    """
    name = "influence function"
    if has_lost_digits(loss):
        return Finding(name, None, _LOST_DIGITS)
    if loss.domain != (-inf, inf):
        return Finding(name, None, "a row at an end of the domain can pull without bound", values={"bound": inf})
    if (bound := lipschitz_constant(loss)) == inf:
        return Finding(
            name, None, "it has no bound: the further out a row lies, the more it pulls", values={"bound": inf}
        )
    slopes = loss.slopes if loss.is_convex else loss.derivative([-_FAR_OUTLIER, _FAR_OUTLIER])
    left, right = (float(slope) if abs(slope) > _SAME * bound else 0.0 for slope in slopes)
    far = max(abs(left), abs(right))
    ending = f"tends to {left:.6g} on the left and {right:.6g} on the right" if far else "falls to 0 for far outliers"
    values = {"bound": bound, "left_limit": left, "right_limit": right}
    unused = max(1 - far / bound, 0.0) if bound else 1.0
    return Finding(name, True, f"|L′| ≤ {bound:.6g}, and it {ending}", unused, values=values)
