"""A bound on a loss in each row is an interval of u, however flat the loss is and whether or not it is convex."""

from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs
from sklearn.metrics.pairwise import rbf_kernel

import pinsvm_cvx as ps

formula = ps.Loss.from_formula
X, y = blobs(24, shift=1.0)
FLAT = formula("pos(u)^4")


@cache
def least_squared_norm(is_one_sided):
    """‖w‖² under y·f ≥ 1, or else under y·f = 1."""
    w, b = cp.Variable(len(y)), cp.Variable()
    margins = cp.multiply(y, np.linalg.cholesky(rbf_kernel(X, gamma=2.0)) @ w + b)
    constraint = margins >= 1 if is_one_sided else margins == 1
    return cp.Problem(cp.Minimize(cp.sum_squares(w)), [constraint]).solve("CLARABEL")


@pytest.mark.parametrize("text", ["pos(u)^3", "log(1 + pos(u)^4)", "u^4", "log(cosh(u))", "1 - exp(-u^2)"])
def test_an_infinite_cost_holds_u_where_the_loss_is_zero(text):
    model = ps.MarginClassifier(formula(text), C=np.inf, gamma=2.0).fit(X, y)
    assert model.certificate_.ok and not model.certificate_.is_local and ps.certify(model, X, y).ok
    assert 2 * model.certificate_.primal == pytest.approx(least_squared_norm("pos" in text), rel=2e-6)


HARD_MARGINS = {
    "atoms": lambda u, xi: [cp.pos(u) ** 3 <= 0],
    "shifted": lambda u, xi: [formula("pos(u - 1/3)^4 + 0.1")(u + 1 / 3) <= 0.1],
    "weighted": lambda u, xi: [cp.multiply(np.arange(1.0, 25), FLAT(u)) <= 0],
    "largest": lambda u, xi: [cp.max(FLAT(u)) <= 0],
    "mean": lambda u, xi: [cp.mean(FLAT(u)) <= 0],
    "squares": lambda u, xi: [cp.sum_squares(cp.pos(u)) <= 0],
    "two arguments": lambda u, xi: [FLAT(u) + FLAT(2 * u) <= 0],
    "slack": lambda u, xi: [xi >= FLAT(u), xi <= 0],
}


@pytest.mark.parametrize("has_cones", [False, True])
@pytest.mark.parametrize("constraints", HARD_MARGINS.values(), ids=HARD_MARGINS)
def test_each_way_to_write_a_hard_margin_gives_it(constraints, has_cones):
    @ps.classifier
    def Hard(H, X, y):
        f = H.function("f")
        cost = cp.norm(f.w) if has_cones else cp.sum_squares(f.w)
        return cp.Problem(cp.Minimize(cost), constraints(1 - cp.multiply(y, f(X)), cp.Variable(len(y)))), f

    model = Hard(gamma=2.0).fit(X, y)
    assert model.certificate_.ok
    assert model.certificate_.primal == pytest.approx(least_squared_norm(True) ** (0.5 if has_cones else 1), rel=2e-6)


@ps.regressor
def Tube(H, X, y, loss=None, B=1.0):
    f = H.function("f")
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2), [(loss(y - f(X)) <= B).set_label("tube")]), f


@pytest.mark.parametrize("radius", [1.0, np.linspace(1, 1.5, 24)], ids=["one bound", "a bound for each row"])
@pytest.mark.parametrize("text", ["u*atan(u)", "log(1 + u^2)", "min(abs(u), 2)"])
def test_a_tube_has_the_solution_and_the_multipliers_of_its_interval(text, radius):
    loss, targets = formula(text), 3 * X[:, 0] + np.cos(np.arange(24))
    w, b = cp.Variable(2), cp.Variable()
    within = cp.abs(targets - X @ w - b) <= radius
    best = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [within]).solve("CLARABEL")
    model = Tube(loss=loss, B=loss(radius), kernel="linear").fit(X, targets)
    assert model.certificate_.ok and model.certificate_.primal == pytest.approx(best, rel=2e-6)
    assert_allclose(model.multipliers_["tube"] * loss.derivative(radius), within.dual_value, atol=1e-4)


def test_a_bound_that_the_loss_only_approaches():
    with pytest.raises(ValueError, match="is infeasible: infinite_cost needs a loss of at most 0"):
        ps.MarginClassifier(formula("exp(u)"), C=np.inf, gamma=2.0).fit(X, y)
    free = Tube(loss=formula("1 - exp(-u^2)"), B=1.0, kernel="linear").fit(X, 100 * X[:, 0])
    assert_allclose(free.coef_, 0, atol=1e-6)


def test_two_intervals_are_not_joined():
    loss, targets = formula("min(abs(u), abs(u - 10))"), np.r_[5.0, np.zeros(23)]
    with pytest.raises(ValueError, match="no function was found"):
        Tube(loss=loss, B=0.1, kernel="linear").fit(X, targets)
