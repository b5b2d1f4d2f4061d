"""Losses from the literature, as functions of u = 1 − y·f(x). docs/losses.md gives their sources."""

from pinsvm_cvx.losses.loss import Loss
from pinsvm_cvx.runtime.arguments import number


@Loss.family
def hinge() -> Loss:
    """max(0, u)."""
    return Loss.from_lines([(0, 0), (1, 0)])


@Loss.family
def pinball(tau: float = 0.5) -> Loss:
    """max(u, −τu), for τ ≥ −1."""
    return Loss.from_lines([(1, 0), (-number("tau", tau, least=-1), 0)])


@Loss.family
def eps_pinball(tau: float = 0.5, epsilon: float = 0.1) -> Loss:
    """max(u − ε, 0, −τu − ε): pinball with the insensitive zone [−ε/τ, ε]."""
    tau, epsilon = number("tau", tau, least=0), number("epsilon", epsilon, least=0)
    return Loss.from_lines([(1, -epsilon), (0, 0), (-tau, -epsilon)])


@Loss.family
def generalized_pinball(tau1: float = 1.0, tau2: float = 0.5, epsilon1: float = 0.1, epsilon2: float = 0.1) -> Loss:
    """max(τ₁u − ε₁, 0, −τ₂u − ε₂): each side has its own slope and zone."""
    right = (number("tau1", tau1, above=0), -number("epsilon1", epsilon1, least=0))
    left = (-number("tau2", tau2, least=0), -number("epsilon2", epsilon2, least=0))
    return Loss.from_lines([right, (0, 0), left])


@Loss.family
def squared_hinge() -> Loss:
    """max(0, u)²."""
    return Loss.from_pieces([0], [(0, 0, 0), (1, 0, 0)])


@Loss.family
def least_squares() -> Loss:
    """u², the loss of LS-SVM."""
    return Loss.from_pieces([], [(1, 0, 0)])


@Loss.family
def asymmetric_least_squares(p: float = 0.8) -> Loss:
    """p·u² for u ≥ 0 and (1 − p)·u² below: the expectile loss."""
    p = number("p", p, above=0, most=1)
    return Loss.from_pieces([0], [(1 - p, 0, 0), (p, 0, 0)])


@Loss.family
def huber_hinge(delta: float = 0.5) -> Loss:
    """0, then u²/2δ on [0, δ], then u − δ/2."""
    return huber_pinball(0.0, delta)


@Loss.family
def huber_pinball(tau: float = 0.5, delta: float = 0.5) -> Loss:
    """−τu − τ²δ/2, then u²/2δ on [−τδ, δ], then u − δ/2: the Moreau envelope of pinball."""
    tau, delta = number("tau", tau, above=-1), number("delta", delta, above=0)
    pieces = [(0, -tau, -(tau**2) * delta / 2), (1 / (2 * delta), 0, 0), (0, 1, -delta / 2)]
    return Loss.from_pieces([-tau * delta, delta], pieces)


@Loss.family
def soft_spread(tau: float = 0.0, R: float = 2.0, penalty: float = 1.0) -> Loss:
    """Pinball + penalty·max(0, |1 − u| − R): the spread bound |f| ≤ R with slack."""
    R, penalty = number("R", R, above=0), number("penalty", penalty, above=0)
    return pinball(tau) + penalty * Loss.from_lines([(-1, 1 - R), (0, 0), (1, -1 - R)])


@Loss.family
def logistic() -> Loss:
    """log(1 + exp(u − 1)), which is log(1 + exp(−y·f))."""
    import cvxpy as cp

    return Loss.from_cvxpy(lambda u: cp.logistic(u - 1))


@Loss.family
def linex(a: float = 1.0) -> Loss:
    """exp(au) − au − 1: exponential on one side and linear on the other."""
    import cvxpy as cp

    if number("a", a) == 0:
        raise ValueError("a must not be 0, which makes the LINEX loss vanish.")
    return Loss.from_cvxpy(lambda u: cp.exp(a * u) - a * u - 1)


@Loss.family
def ramp(cap: float = 2.0) -> Loss:
    """min(max(0, u), cap). Not convex."""
    return hinge() - hinge().shift(number("cap", cap, above=0))


@Loss.family
def truncated_pinball(tau: float = 0.5, s: float = 1.0) -> Loss:
    """max(u, min(−τu, τs)): pinball, flat below u = −s. Not convex."""
    tau, s = number("tau", tau, least=0), number("s", s, above=0)
    return pinball(tau) - Loss.from_lines([(0, 0), (-tau, -tau * s)])
