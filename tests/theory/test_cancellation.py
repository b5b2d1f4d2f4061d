"""A difference of losses whose parts are far larger than itself."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinsvm_cvx as ps
from pinsvm_cvx import losses, theory

from_cvxpy = ps.Loss.from_cvxpy
FAR = np.array([5, 37, 38, 40, 800, 1e6, 1e17])


def capped_linex():
    return losses.linex() - from_cvxpy(lambda u: cp.pos(cp.exp(u) - u - 3))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (capped_linex(), 2),
        (0.1 * (3 * losses.linex()) - from_cvxpy(lambda u: cp.pos(0.3 * cp.exp(u) - 0.3 * u - 0.9)), 0.6),
        (capped_linex().shift(-1), 2),
        (losses.ramp(), 2),
        (losses.squared_hinge() - from_cvxpy(lambda u: cp.pos(cp.square(cp.pos(u)) - 4)), 4),
        (losses.logistic().shift(-100) - losses.logistic().shift(-97), 3),
    ],
    ids=repr,
)
def test_a_capped_loss_stays_at_its_cap(loss, expected):
    assert_allclose(loss(FAR), expected, rtol=1e-12)


def test_parts_that_cancel_without_sharing_a_term():
    loss = from_cvxpy(lambda u: cp.square(cp.exp(u)) + cp.abs(u)) - from_cvxpy(lambda u: cp.exp(2 * u))
    assert_allclose(loss(FAR[:5]), FAR[:5], rtol=1e-12)
    assert np.isnan(loss(1e6))
    for check in (theory.bayes_rule, theory.calibration, theory.excess_risk, theory.best_bound, theory.lipschitz):
        assert check(loss).holds is None and "cancel" in check(loss).text


def test_the_verdicts_on_a_capped_loss_are_those_of_its_formula():
    loss, t = capped_linex(), np.linspace(-6, 6, 120_001)
    plain = lambda u: np.minimum(np.exp(u) - u - 1, 2)  # noqa: E731
    for eta in (0.55, 0.75, 0.95):
        best = t[np.argmin(eta * plain(1 - t) + (1 - eta) * plain(1 + t))]
        assert_allclose(theory.minimiser(loss, eta), best, atol=2e-3)
    assert theory.calibration(loss).holds and theory.bayes_rule(loss).holds
    corner = t[np.searchsorted(np.exp(t[t > 0]) - t[t > 0], 3) + 60_001]
    assert theory.lipschitz_constant(loss) == pytest.approx(np.exp(corner) - 1, rel=1e-3)
