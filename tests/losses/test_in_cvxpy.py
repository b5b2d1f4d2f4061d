"""A loss applied to a cvxpy expression."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinsvm_cvx as ps
from pinsvm_cvx.losses.lookup import CATALOGUE

CONVEX = [family() for family in CATALOGUE.values() if family().is_convex]
CONVEX += [ps.losses.logistic() + ps.losses.huber_pinball(), ps.losses.pinball(-0.3).compose(-2, 0.5)]


@pytest.mark.parametrize("loss", CONVEX, ids=repr)
def test_cvxpy_solves_a_problem_that_holds_a_loss(loss):
    u, z = cp.Variable((3, 3)), np.linspace(-4, 4, 9).reshape(3, 3)
    cp.Problem(cp.Minimize(cp.sum(stated := loss(u)) + cp.sum_squares(u - z) / 2)).solve("CLARABEL")
    assert_allclose(u.value, loss.prox(z), atol=2e-3)
    if loss.name.startswith("dwd"):  # its pieces have variables of their own, which only the solver sets
        assert_allclose(stated.value, loss(u.value), atol=1e-6)
    else:
        assert_allclose(loss(u).value, loss(u.value), atol=1e-9)


@pytest.mark.parametrize("loss", [ps.losses.pinball().restrict(-1, 2), ps.losses.logistic().conjugate()], ids=repr)
def test_the_domain_becomes_a_constraint(loss):
    u, z = cp.Variable(3), np.array([-4, 0.5, 4])
    cp.Problem(cp.Minimize(cp.sum(loss(u)) + cp.sum_squares(u - z) / 2)).solve("CLARABEL")
    assert_allclose(u.value, loss.prox(z), atol=2e-3)


@pytest.mark.parametrize("loss", [*CONVEX, ps.losses.ramp(), ps.losses.hinge().restrict(-1, 3)], ids=repr)
def test_composing_with_a_line(loss):
    u = np.linspace(-3, 3, 41)
    assert_allclose(loss.compose(-0.7, 1.3)(u), loss(-0.7 * u + 1.3), atol=1e-12)
