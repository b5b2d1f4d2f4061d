"""Ten primal problems, each with its dual, written as a researcher would hand them to check_dual.

The first five are those of docs/mathematics.md. Each dual ends in a cp.Problem whose objective and constraints
stand in the call, which is where dual_mutants.py damages them.
"""

import cvxpy as cp
import numpy as np


def _linear_model(X):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return w, b, X @ w + b


def hinge_primal(X, y, C):
    (w, _, f), xi = _linear_model(X), cp.Variable(len(y))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), [xi >= 1 - cp.multiply(y, f), xi >= 0])


def hinge_dual(X, y, C):
    lam = cp.Variable(len(y))
    return cp.Problem(
        cp.Maximize(cp.sum(lam) - cp.sum_squares(X.T @ cp.multiply(y, lam)) / 2), [y @ lam == 0, lam >= 0, lam <= C]
    )


def pin_primal(X, y, C, tau):
    (w, _, f), xi = _linear_model(X), cp.Variable(len(y))
    u = 1 - cp.multiply(y, f)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), [xi >= u, xi >= -tau * u])


def pin_dual(X, y, C, tau):
    lam = cp.Variable(len(y))
    return cp.Problem(
        cp.Maximize(cp.sum(lam) - cp.sum_squares(X.T @ cp.multiply(y, lam)) / 2),
        [y @ lam == 0, lam >= -tau * C, lam <= C],
    )


def eps_pin_primal(X, y, C, tau, epsilon):
    (w, _, f), xi = _linear_model(X), cp.Variable(len(y))
    u = 1 - cp.multiply(y, f)
    return cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), [xi >= u - epsilon, xi >= -tau * u - epsilon, xi >= 0]
    )


def eps_pin_dual(X, y, C, tau, epsilon):
    lam, gamma = cp.Variable(len(y)), cp.Variable(len(y))
    return cp.Problem(
        cp.Maximize(cp.sum(lam) - epsilon * cp.sum(C - gamma) - cp.sum_squares(X.T @ cp.multiply(y, lam)) / 2),
        [y @ lam == 0, lam >= -tau * (C - gamma), lam <= C - gamma, gamma >= 0],
    )


def rmm_primal(X, y, C, R):
    return rrmm_primal(X, y, C, 0.0, R)


def rmm_dual(X, y, C, R):
    alpha, mu, nu, v = (cp.Variable(len(y)) for _ in range(4))
    return cp.Problem(
        cp.Maximize(cp.sum(alpha) - R * cp.sum(mu + nu) - cp.sum_squares(X.T @ v) / 2),
        [v == cp.multiply(y, alpha) - mu + nu, cp.sum(v) == 0, alpha >= 0, alpha <= C, mu >= 0, nu >= 0],
    )


def rrmm_primal(X, y, C, tau, R):
    (w, _, f), xi = _linear_model(X), cp.Variable(len(y))
    u = 1 - cp.multiply(y, f)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), [xi >= u, xi >= -tau * u, f <= R, f >= -R])


def rrmm_dual(X, y, C, tau, R):
    alpha, mu, nu, v = (cp.Variable(len(y)) for _ in range(4))
    return cp.Problem(
        cp.Maximize(cp.sum(alpha) - R * cp.sum(mu + nu) - cp.sum_squares(X.T @ v) / 2),
        [v == cp.multiply(y, alpha) - mu + nu, cp.sum(v) == 0, alpha >= -tau * C, alpha <= C, mu >= 0, nu >= 0],
    )


def signs_primal(X, y, C=1.0):
    """The hinge SVM with w ≥ 0."""
    w, _, f = _linear_model(X)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, f)))), [w >= 0])


def signs_dual(X, y, C=1.0):
    lam, mu = cp.Variable(len(y)), cp.Variable(X.shape[1])
    return cp.Problem(
        cp.Maximize(cp.sum(lam) - cp.sum_squares(X.T @ cp.multiply(y, lam) + mu) / 2),
        [y @ lam == 0, lam >= 0, lam <= C, mu >= 0],
    )


def one_norm_primal(X, y, cost=1.0, tau=0.5):
    w, _, f = _linear_model(X)
    u = 1 - cp.multiply(y, f)
    return cp.Problem(cp.Minimize(cp.norm1(w) + cost * cp.sum(cp.maximum(u, -tau * u))))


def one_norm_dual(X, y, cost=1.0, tau=0.5):
    lam = cp.Variable(len(y))
    v = X.T @ cp.multiply(y, lam)
    return cp.Problem(cp.Maximize(cp.sum(lam)), [v <= 1, v >= -1, y @ lam == 0, lam >= -tau * cost, lam <= cost])


def free_margin_primal(X, y, nu=0.5, tau=0.5):
    (w, _, f), rho = _linear_model(X), cp.Variable()
    u = rho - cp.multiply(y, f)
    cost = cp.sum_squares(w) / 2 - nu * rho + cp.sum(cp.maximum(u, -tau * u)) / len(y)
    return cp.Problem(cp.Minimize(cost), [rho >= 0])


def free_margin_dual(X, y, nu=0.5, tau=0.5):
    lam, m = cp.Variable(len(y)), len(y)
    return cp.Problem(
        cp.Maximize(-cp.sum_squares(X.T @ cp.multiply(y, lam)) / 2),
        [y @ lam == 0, cp.sum(lam) >= nu, lam >= -tau / m, lam <= 1 / m],
    )


def twin_primal(X, y, c1=1.0, mu=1.0, tau=0.5):
    """The plane that passes near the positive rows, with the negative ones pushed below −1."""
    w, b, f = _linear_model(X)
    u = 1 + f[y == -1]
    ridge = mu * (cp.sum_squares(w) + cp.square(b)) / 2
    return cp.Problem(cp.Minimize(ridge + cp.sum_squares(f[y == 1]) / 2 + c1 * cp.sum(cp.maximum(u, -tau * u))))


def twin_dual(X, y, c1=1.0, mu=1.0, tau=0.5):
    Z = np.c_[X, np.ones(len(y))]
    A, B = Z[y == 1], Z[y == -1]
    alpha, lam = cp.Variable(len(A)), cp.Variable(len(B))
    return cp.Problem(
        cp.Maximize(cp.sum(lam) - cp.sum_squares(alpha) / 2 - cp.sum_squares(A.T @ alpha + B.T @ lam) / 2 / mu),
        [lam >= -tau * c1, lam <= c1],
    )


def regression_primal(X, y, C=1, q=0.5, width=0.1):
    """Quantile regression with an insensitive zone."""
    w, _, f = _linear_model(X)
    loss = q * cp.pos(y - f - width) + (1 - q) * cp.pos(f - y - width)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(loss)))


def regression_dual(X, y, C=1, q=0.5, width=0.1):
    lam = cp.Variable(len(y))
    return cp.Problem(
        cp.Maximize(y @ lam - width * cp.norm1(lam) - cp.sum_squares(X.T @ lam) / 2),
        [cp.sum(lam) == 0, lam >= (q - 1) * C, lam <= q * C],
    )


PAIRS = {
    "hinge": (hinge_primal, hinge_dual),
    "pin": (pin_primal, pin_dual),
    "eps-pin": (eps_pin_primal, eps_pin_dual),
    "RMM": (rmm_primal, rmm_dual),
    "RRMM": (rrmm_primal, rrmm_dual),
    "sign constraints": (signs_primal, signs_dual),
    "1-norm": (one_norm_primal, one_norm_dual),
    "free margin": (free_margin_primal, free_margin_dual),
    "twin plane": (twin_primal, twin_dual),
    "regression": (regression_primal, regression_dual),
}
