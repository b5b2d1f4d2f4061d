"""Models as users would declare them, shared by the tests."""

import cvxpy as cp
import numpy as np

import pinsvm_cvx as ps


@ps.classifier
def NuPinSVM(H, X, y, nu=0.5, tau=0.5):
    f, rho = H.function("f"), cp.Variable(name="rho")
    u = rho - cp.multiply(y, f(X))
    cost = cp.sum_squares(f.w) / 2 - nu * rho + cp.sum(cp.maximum(u, -tau * u)) / len(y)
    return cp.Problem(cp.Minimize(cost), [rho >= 0]), f


@ps.classifier
def TwinSVM(H, X, y, c=1.0, mu=0.1):
    f, g, cost = H.expansion("f"), H.expansion("g"), 0
    for h, label in ((f, 1), (g, -1)):
        cost += cp.sum_squares(h(X[y == label])) / 2 + c * cp.sum(cp.pos(1 + label * h(X[y != label])))
        cost += mu / 2 * (cp.sum_squares(h.w) + cp.square(h.b))
    return cp.Problem(cp.Minimize(cost)), lambda Z: cp.abs(g(Z)) / cp.norm(g.w) - cp.abs(f(Z)) / cp.norm(f.w)


@ps.classifier
def OneNormPinSVM(H, X, y, C=1.0, tau=0.5):
    f = H.expansion("f")
    u = 1 - cp.multiply(y, f(X))
    return cp.Problem(cp.Minimize(cp.norm(f.w, 1) + C * cp.sum(cp.maximum(u, -tau * u)))), f


@ps.regressor
def Quantile(H, X, y, C=1.0, q=0.5, *, sample_weight):
    f = H.function("f")
    r = y - f(X)
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * sample_weight @ cp.maximum(q * r, (q - 1) * r))), f


@ps.detector
def OneClass(H, X, nu=0.5):
    f, rho = H.function("f", intercept=False), cp.Variable(name="rho")
    cost = cp.sum_squares(f.w) / 2 - rho + cp.mean(cp.pos(rho - f(X))) / nu
    return cp.Problem(cp.Minimize(cost)), lambda Z: f(Z) - rho


@ps.classifier(multiclass=True)
def CrammerSinger(H, X, y, C=1.0):
    fs = [H.function(f"f{k}", intercept=False) for k in range(y.max() + 1)]
    F, own = cp.vstack([f(X) for f in fs]).T, np.eye(len(fs))[y]
    losses = cp.max(1 - own + F, axis=1) - cp.sum(cp.multiply(own, F), axis=1)
    cost = sum(cp.sum_squares(f.w) for f in fs) / 2 + C * cp.sum(losses)
    return cp.Problem(cp.Minimize(cost)), lambda Z: cp.vstack([f(Z) for f in fs]).T


@ps.classifier
def RobustSVM(H, X, y, C=1.0, delta=0.1):
    f = H.function("f")
    losses = cp.pos(1 - cp.multiply(y, f(X)) + delta * cp.norm(f.w))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.sum(losses))), f


@ps.classifier
def Universum(H, X, y, C=1.0, *, others):
    f = H.function("f")
    cost = C * cp.sum(cp.pos(1 - cp.multiply(y, f(X)))) + cp.sum(cp.pos(cp.abs(f(others)) - 0.1))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + cost)), f


@ps.classifier
def SVMPlus(H, X, y, C=1.0, *, privileged):
    f, g = H.function("f"), H.function("g")
    cost = cp.sum_squares(f.w) / 2 + cp.sum_squares(g.w) + C * cp.sum(slack := g(privileged))
    return cp.Problem(cp.Minimize(cost), [1 - cp.multiply(y, f(X)) <= slack, slack >= 0]), f


def hinge_with(change, rule=None):
    """The hinge SVM, whose objective and constraints `change(H, X, y, f, cost)` may alter."""

    @ps.classifier
    def Changed(H, X, y):
        f = H.function("f")
        cost = cp.sum_squares(f.w) / 2 + cp.sum(cp.pos(1 - cp.multiply(y, f(X))))
        cost, *constraints = change(H, X, y, f, cost)
        return cp.Problem(cp.Minimize(cost), constraints), rule(H, f) if rule else f

    return Changed
