"""Losses from the literature, as functions of u = 1 − y·f(x). docs/loss-gallery.md gives their sources."""

import functools
import inspect
from collections.abc import Callable

from pinsvm_cvx.losses.formulas.formula import Formula
from pinsvm_cvx.losses.formulas.syntax import parse
from pinsvm_cvx.losses.loss import Loss, Parameters
from pinsvm_cvx.runtime.arguments import number


def _family(text: str) -> Callable[[Callable[Parameters, Loss]], Callable[Parameters, Loss]]:
    """A family that is built from exact pieces, with the formula that `Loss.symbolic` gives for it."""

    def decorate(make: Callable[Parameters, Loss]) -> Callable[Parameters, Loss]:
        signature = inspect.signature(make)

        @functools.wraps(make)
        def with_formula(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Loss:
            function, call = make(*args, **kwargs).function, signature.bind(*args, **kwargs)
            call.apply_defaults()
            values = {name: float(value) for name, value in call.arguments.items()}
            return Loss(function, formula=Formula(parse(text), values, text, is_printed=False))

        return Loss.family(with_formula)

    return decorate


@_family("max(0, u)")
def hinge() -> Loss:
    """max(0, u).

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.hinge()([-2, 0.5, 3])
    array([0. , 0.5, 3. ])
    """
    return Loss.from_lines([(0, 0), (1, 0)])


@_family("max(u, -tau*u)")
def pinball(tau: float = 0.5) -> Loss:
    """max(u, −τu), for τ ≥ −1.

    Parameters
    ----------
    tau : float
        The slope of the charge on rows beyond the margin, where u < 0. It is at least −1.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.pinball()([-2, 0.5, 3])
    array([1. , 0.5, 3. ])
    """
    return Loss.from_lines([(1, 0), (-number("tau", tau, least=-1), 0)])


@_family("max(u - epsilon, 0, -tau*u - epsilon)")
def eps_pinball(tau: float = 0.5, epsilon: float = 0.1) -> Loss:
    """max(u − ε, 0, −τu − ε): pinball with the insensitive zone [−ε/τ, ε].

    Parameters
    ----------
    tau : float
        The slope on the left, which is not negative.
    epsilon : float
        The right end of the zone without cost, which is not negative.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.eps_pinball()([-2, 0.5, 3])
    array([0.9, 0.4, 2.9])
    """
    tau, epsilon = number("tau", tau, least=0), number("epsilon", epsilon, least=0)
    return Loss.from_lines([(1, -epsilon), (0, 0), (-tau, -epsilon)])


@_family("max(tau1*u - epsilon1, 0, -tau2*u - epsilon2)")
def generalized_pinball(tau1: float = 1.0, tau2: float = 0.5, epsilon1: float = 0.1, epsilon2: float = 0.1) -> Loss:
    """max(τ₁u − ε₁, 0, −τ₂u − ε₂): each side has its own slope and zone.

    Parameters
    ----------
    tau1, tau2 : float
        The slopes on the right and on the left. The first is positive, and the second is not negative.
    epsilon1, epsilon2 : float
        How far each of those two lines is lowered. Neither is negative.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.generalized_pinball()([-2, 0.5, 3])
    array([0.9, 0.4, 2.9])
    """
    right = (number("tau1", tau1, above=0), -number("epsilon1", epsilon1, least=0))
    left = (-number("tau2", tau2, least=0), -number("epsilon2", epsilon2, least=0))
    return Loss.from_lines([right, (0, 0), left])


@_family("max(0, u)^2")
def squared_hinge() -> Loss:
    """max(0, u)².

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.squared_hinge()([-2, 0.5, 3])
    array([0.  , 0.25, 9.  ])
    """
    return Loss.from_pieces([0], [(0, 0, 0), (1, 0, 0)])


@_family("u^2")
def least_squares() -> Loss:
    """u², the loss of LS-SVM.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.least_squares()([-2, 0.5, 3])
    array([4.  , 0.25, 9.  ])
    """
    return Loss.from_pieces([], [(1, 0, 0)])


@_family("(1 - p)*u^2 if u < 0 else p*u^2")
def asymmetric_least_squares(p: float = 0.8) -> Loss:
    """p·u² for u ≥ 0 and (1 − p)·u² below: the expectile loss.

    Parameters
    ----------
    p : float
        The weight of the side u ≥ 0, in (0, 1].

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.asymmetric_least_squares()([-2, 0.5, 3])
    array([0.8, 0.2, 7.2])
    """
    p = number("p", p, above=0, most=1)
    return Loss.from_pieces([0], [(1 - p, 0, 0), (p, 0, 0)])


@_family("0 if u < 0 else u^2/(2*delta) if u < delta else u - delta/2")
def huber_hinge(delta: float = 0.5) -> Loss:
    """0, then u²/2δ on [0, δ], then u − δ/2.

    Parameters
    ----------
    delta : float
        The width of the rounded part, which is positive.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.huber_hinge()([-2, 0.5, 3])
    array([0.  , 0.25, 2.75])
    """
    return huber_pinball(0.0, delta)


@_family("-tau*u - tau^2*delta/2 if u < -tau*delta else u^2/(2*delta) if u < delta else u - delta/2")
def huber_pinball(tau: float = 0.5, delta: float = 0.5) -> Loss:
    """−τu − τ²δ/2, then u²/2δ on [−τδ, δ], then u − δ/2: the Moreau envelope of pinball.

    Parameters
    ----------
    tau : float
        The slope on the left, which is above −1.
    delta : float
        The right end of the rounded part, which is positive.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.huber_pinball()([-2, 0.5, 3])
    array([0.9375, 0.25  , 2.75  ])
    """
    tau, delta = number("tau", tau, above=-1), number("delta", delta, above=0)
    pieces = [(0, -tau, -(tau**2) * delta / 2), (1 / (2 * delta), 0, 0), (0, 1, -delta / 2)]
    return Loss.from_pieces([-tau * delta, delta], pieces)


@_family("max(u, -tau*u) + penalty*max(0, abs(1 - u) - R)")
def soft_spread(tau: float = 0.0, R: float = 2.0, penalty: float = 1.0) -> Loss:
    """Pinball + penalty·max(0, |1 − u| − R): the spread bound |f| ≤ R with slack.

    Parameters
    ----------
    tau : float
        The pinball loss's slope on the left. 0 gives the hinge.
    R : float
        The largest |f| that is not charged, which is positive.
    penalty : float
        The charge for each unit of |f| above R, which is positive.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.soft_spread()([-2, 0.5, 3])
    array([1. , 0.5, 3. ])
    """
    R, penalty = number("R", R, above=0), number("penalty", penalty, above=0)
    return pinball(tau) + penalty * Loss.from_lines([(-1, 1 - R), (0, 0), (1, -1 - R)])


@_family("log(1 + exp(u - 1))")
def logistic() -> Loss:
    """log(1 + exp(u − 1)), which is log(1 + exp(−y·f)).

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.logistic()([-2, 0.5, 3]).round(3)
    array([0.049, 0.474, 2.127])
    """
    import cvxpy as cp

    return Loss.from_cvxpy(lambda u: cp.logistic(u - 1))


@_family("exp(a*u) - a*u - 1")
def linex(a: float = 1.0) -> Loss:
    """exp(au) − au − 1: exponential on one side and linear on the other.

    Parameters
    ----------
    a : float
        The rate of the exponential side, which is the right one if a > 0. It is not 0.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.linex()([-2, 0.5, 3]).round(3)
    array([ 1.135,  0.149, 16.086])
    """
    import cvxpy as cp

    if number("a", a) == 0:
        raise ValueError("a must not be 0, which makes the LINEX loss vanish.")
    return Loss.from_cvxpy(lambda u: cp.exp(a * u) - a * u - 1)


@_family("min(max(0, u), cap)")
def ramp(cap: float = 2.0) -> Loss:
    """min(max(0, u), cap). Not convex.

    Parameters
    ----------
    cap : float
        The largest value of the loss, which is positive.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.ramp()([-2, 0.5, 3])
    array([0. , 0.5, 2. ])
    """
    return hinge() - hinge().shift(number("cap", cap, above=0))


@_family("max(u, min(-tau*u, tau*s))")
def truncated_pinball(tau: float = 0.5, s: float = 1.0) -> Loss:
    """max(u, min(−τu, τs)): pinball, flat below u = −s. Not convex.

    Parameters
    ----------
    tau : float
        The slope on the left, which is not negative.
    s : float
        How far to the left of 0 the loss turns flat. It is positive.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.truncated_pinball()([-2, 0.5, 3])
    array([0.5, 0.5, 3. ])
    """
    tau, s = number("tau", tau, least=0), number("s", s, above=0)
    return pinball(tau) - Loss.from_lines([(0, 0), (-tau, -tau * s)])


@Loss.family
def rescaled_pinball(tau: float = 0.5, s: float = 1.0) -> Loss:
    """(1 − exp(−P/s)) / (1 − exp(−1/s)), with P = max(u, −τu); τ = 0 is the rescaled hinge. Not convex.

    Parameters
    ----------
    tau : float
        The slope of P on the left, which is not negative.
    s : float
        The scale, which is positive. The smaller it is, the sooner the loss levels off.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.rescaled_pinball()([-2, 0.5, 3]).round(3)
    array([1.   , 0.622, 1.503])
    """
    tau, s = number("tau", tau, least=0), number("s", s, above=0)
    return Loss.from_formula("(1 - exp(-max(u, -tau*u)/s)) / (1 - exp(-1/s))", tau=tau, s=s)


@Loss.family
def bounded_quantile(tau: float = 0.5, lam: float = 1.0) -> Loss:
    """1 − 1/(1 + λP), with P = max(u, −τu). Not convex.

    Parameters
    ----------
    tau : float
        The slope of P on the left, which is not negative.
    lam : float
        λ, which is positive. The larger it is, the sooner the loss levels off.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.bounded_quantile()([-2, 0.5, 3]).round(3)
    array([0.5  , 0.333, 0.75 ])
    """
    tau, lam = number("tau", tau, least=0), number("lam", lam, above=0)
    return Loss.from_formula("1 - 1/(1 + lam*max(u, -tau*u))", tau=tau, lam=lam)


@Loss.family
def c_loss(s: float = 1.0) -> Loss:
    """1 − exp(−u²/2s²), the correntropy loss. Not convex.

    Parameters
    ----------
    s : float
        The width of the Gaussian, which is positive.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.c_loss()([-2, 0.5, 3]).round(3)
    array([0.865, 0.118, 0.989])
    """
    return Loss.from_formula("1 - exp(-u^2/(2*s^2))", s=number("s", s, above=0))


@Loss.family
def roboss(a: float = 1.0, lam: float = 1.0) -> Loss:
    """λ(1 − (at + 1)·exp(−at)), with t = max(0, u): the RoBoSS loss. Not convex.

    Parameters
    ----------
    a : float
        The shape, which is positive. The larger it is, the sooner the loss levels off.
    lam : float
        λ, the positive bound to which the loss rises.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.roboss()([-2, 0.5, 3]).round(3)
    array([0.   , 0.09 , 0.801])
    """
    a, lam = number("a", a, above=0), number("lam", lam, above=0)
    return Loss.from_formula("lam*(1 - (a*max(0, u) + 1)*exp(-a*max(0, u)))", a=a, lam=lam)


@Loss.family
def wave(a: float = 1.0, lam: float = 1.0) -> Loss:
    """(1 − 1/(1 + λu²·exp(au))) / λ. Not convex.

    Parameters
    ----------
    a : float
        The asymmetry. Above 0, the loss falls back to 0 on the far left.
    lam : float
        λ, which is positive. The loss is bounded by 1/λ.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.wave()([-2, 0.5, 3]).round(3)
    array([0.351, 0.292, 0.994])
    """
    return Loss.from_formula("(1 - 1/(1 + lam*u^2*exp(a*u))) / lam", a=a, lam=number("lam", lam, above=0))


@Loss.family
def guardian(a: float = 1.0) -> Loss:
    """1 − 1/(1 + u(exp(au) − 1)). Not convex.

    Parameters
    ----------
    a : float
        The shape, which is positive. The larger it is, the steeper the loss rises on the right.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.guardian()([-2, 0.5, 3]).round(3)
    array([0.634, 0.245, 0.983])
    """
    return Loss.from_formula("1 - 1/(1 + u*(exp(a*u) - 1))", a=number("a", a, above=0))


@Loss.family
def dwd(q: float = 1.0) -> Loss:
    """u from 1/(q + 1) on, and a multiple of (1 − u)^−q below: distance-weighted discrimination.

    Parameters
    ----------
    q : float
        The power, which is positive. As it grows, the loss tends to the hinge.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.dwd()([-2, 0.5, 3]).round(3)
    array([0.083, 0.5  , 3.   ])
    """
    return Loss.from_formula("((q + 1)*(1 - u)/q)^-q / (q + 1) if u < 1/(q + 1) else u", q=number("q", q, above=0))


@Loss.family
def odm(theta: float = 0.2, mu: float = 0.5) -> Loss:
    """max(0, u − θ)² + μ·max(0, −u − θ)², the loss of the optimal margin distribution machine.

    Parameters
    ----------
    theta : float
        The half-width of the zone without cost, which is not negative.
    mu : float
        The weight of the left side, which is not negative.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.losses.odm()([-2, 0.5, 3])
    array([1.62, 0.09, 7.84])
    """
    theta, mu = number("theta", theta, least=0), number("mu", mu, least=0)
    return Loss.from_formula("max(0, u - theta)^2 + mu*max(0, -u - theta)^2", theta=theta, mu=mu)
