"""A w that is only the fit's error decides no prediction, and a small w that is real still does."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import blobs, name
from sklearn.base import clone

import pinsvm_cvx as ps

ROWS, SIGNS = blobs(20, d=3)
SOLVERS = ["auto", "clarabel"]


def in_every_class(k):
    """The same rows under each of k labels, so that the optimal w is zero."""
    return np.tile(ROWS, (k, 1)), np.repeat(np.arange(k), len(ROWS))


@ps.classifier
def Planes(H, X, y, p=2):
    f, g, cost = H.expansion("f"), H.expansion("g"), 0
    for h, sign in ((f, 1), (g, -1)):
        cost += cp.norm(h.w, p) + 0.3 * cp.norm1(h(X[y == sign])) + cp.sum(cp.pos(1 + sign * h(X[y != sign])))
    return cp.Problem(cp.Minimize(cost)), lambda Z: cp.abs(g(Z)) - cp.abs(f(Z))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "model",
    [ps.NPSVM(0.1, epsilon=0.3, kernel="linear"), ps.NPSVM(), ps.CrammerSingerSVM(), Planes(1), Planes(2)],
    ids=name,
)
def test_a_rule_of_equal_constants_is_a_tie(model, solver):
    model = clone(model).set_params(solver=solver).fit(*in_every_class(2))
    assert_array_equal(model.decision_function(3 * ROWS), 0)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e3, 0), (1e-3, 0), (1, 1e3)])
def test_a_flat_model_predicts_the_tie(scale, offset, solver):
    X, y = blobs(60, shift=0)
    X = scale * X + offset
    model = ps.NuSVM(0.1, kernel="linear", solver=solver).fit(X, y)
    assert_array_equal(model.decision_function(X), 0)
    assert_array_equal(model.predict(X), 1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_flat_pairs_of_classes_are_ties(kernel):
    X, y = in_every_class(4)
    model = ps.PinSVM(kernel=kernel, decision_function_shape="ovo").fit(X + 100, y)
    assert_array_equal(model.decision_function(X + 100), 0)


@pytest.mark.parametrize("model", [ps.CrammerSingerSVM(1e-9), ps.NuSVM(0.9, kernel="linear")], ids=name)
def test_a_small_function_is_not_taken_for_a_constant(model):
    X = 1e-5 * ROWS
    model = clone(model).fit(X, SIGNS)
    assert np.abs(model.decision_function(X)).max() < 1e-7
    assert model.score(X, SIGNS) >= 0.9
