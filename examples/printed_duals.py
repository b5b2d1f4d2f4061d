"""Duals (17) and (18) of the pin-SVM paper as printed, caught by check_dual, and then corrected.

Huang, Shi and Suykens, "Support Vector Machine Classifier with Pinball Loss", section IV-B.
"""

import cvxpy as cp

import pinsvm_cvx as ps


def primal_16(X, y, C, tau, epsilon):
    w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(y))
    margin = cp.multiply(y, X @ w + b)
    constraints = [margin >= 1 - (xi + epsilon), margin <= 1 + (xi + epsilon) / tau, xi >= 0]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), constraints)


def printed_17(X, y, C, tau, epsilon):
    alpha, beta, gamma = (cp.Variable(len(y), nonneg=True) for _ in range(3))
    objective = -cp.sum_squares(X.T @ cp.multiply(y, alpha - beta)) / 2 + cp.sum(alpha - beta - epsilon * gamma)
    return cp.Problem(cp.Maximize(objective), [y @ (alpha - beta) == 0, alpha + beta / tau - gamma == C])


def printed_18(X, y, C, tau, epsilon):
    lam, beta, gamma = cp.Variable(len(y)), cp.Variable(len(y), nonneg=True), cp.Variable(len(y), nonneg=True)
    objective = -cp.sum_squares(X.T @ cp.multiply(y, lam)) / 2 + cp.sum(lam + epsilon * gamma)
    constraints = [y @ lam == 0, lam + (1 + 1 / tau) * beta + gamma == C, lam + beta >= 0]
    return cp.Problem(cp.Maximize(objective), constraints)


def corrected_18(X, y, C, tau, epsilon):
    printed = printed_18(X, y, C, tau, epsilon)
    return cp.Problem(cp.Maximize(printed.objective.expr - len(y) * C * epsilon), printed.constraints)


reports = {}
for dual in (printed_17, printed_18, corrected_18):
    report = ps.check_dual(primal_16, dual, loss=ps.losses.eps_pinball)
    reports[dual.__name__] = report
    print(f"{dual.__name__}\n{report}\n")
