"""Rows on a detector's boundary are not outliers, whichever way the fit's error falls."""

import cvxpy as cp
import numpy as np
import pytest
from declared import OneClass
from samples import blobs

import pinsvm_cvx as ps


@pytest.mark.parametrize("solver", ["native", "clarabel", "osqp"])
@pytest.mark.parametrize("nu", [0.01, 0.1, 0.5])
def test_at_most_the_share_nu_are_outliers(nu, solver):
    X, _ = blobs(80, d=6)
    model = OneClass(nu, solver=solver).fit(X)
    assert np.mean(model.predict(X) < 0) <= nu
    assert -1e-5 < model.offset_ < 0


RULES = {
    "twice": lambda f, rho, Z: 2 * (f(Z) - rho),
    "distance": lambda f, rho, Z: (f(Z) - rho) / f.norm(),
    "ratio": lambda f, rho, Z: f(Z) / rho - 1,
    "logarithm": lambda f, rho, Z: cp.log(f(Z)) - cp.log(rho),
}


def one_class(rule, in_a_cone=False):
    @ps.detector
    def Declared(H, X, nu=0.1):
        f, rho = H.function("f", intercept=False), cp.Variable(name="rho")
        cost = cp.mean(cp.pos(rho - f(X[::-1]))) / nu - rho
        if in_a_cone:
            return cp.Problem(cp.Minimize(cost), [cp.norm(f.w) <= 1]), lambda Z: rule(f, rho, Z)
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + cost)), lambda Z: rule(f, rho, Z)

    return Declared


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("solver", "in_a_cone"), [("native", False), ("clarabel", False), ("clarabel", True)])
def test_the_form_of_the_rule_does_not_matter(rule, solver, in_a_cone):
    X, _ = blobs(60, d=4)
    model = one_class(RULES[rule], in_a_cone)(solver=solver).fit(X)
    values = model.score_samples(X)
    assert (np.abs(values) < 1e-5).sum() > 10
    np.testing.assert_array_equal(model.predict(X) < 0, values < -1e-5)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_repeated_rows_on_the_ball_are_inside(kernel, solver):
    X = np.random.default_rng(0).integers(0, 3, (120, 2))
    model = ps.SVDD(0.05, kernel=kernel, solver=solver).fit(X)
    assert (model.predict(X) == 1).all()
    assert -1e-5 < model.offset_ < 0


def test_a_rule_whose_zero_is_beside_the_kink_keeps_its_boundary():
    X, _ = blobs(60, d=4)
    model = one_class(lambda f, rho, Z: f(Z) - rho - 1e-4)().fit(X)
    assert abs(model.offset_) < 1e-10


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_a_detector_whose_w_is_zero_flags_nothing(solver):
    X, _ = blobs(60, shift=0)
    assert (ps.OneClassSVM(0.1, kernel="linear", solver=solver).fit(X).predict(100 * X) == 1).all()
