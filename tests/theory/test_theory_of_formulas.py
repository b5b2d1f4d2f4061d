"""The theory of losses that are smooth, bounded or given by a formula."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import pinsvm_cvx as ps
from pinsvm_cvx import losses, theory

formula = ps.Loss.from_formula


@pytest.mark.parametrize(
    ("loss", "bound", "margin"),
    [
        (losses.pinball(3), 3, 0),
        (losses.dwd(), 1, 0),
        (losses.ramp(), 1, 1),
        (losses.c_loss(0.01), 100 * np.exp(-0.5), 1),
        (losses.roboss(2, 3), 6 / np.e, 1),
        (losses.rescaled_pinball(0.5, 2), 0.5 / (1 - np.exp(-0.5)), 1),
        (formula("log(1 + u^2)"), 1, 1),
        (formula("min(4*|u|, |u| + 3)"), 4, 0.75),
    ],
    ids=repr,
)
def test_the_bound_of_the_influence_function(loss, bound, margin):
    finding = theory.influence(loss)
    assert finding.holds and (finding.values["bound"], finding.margin) == pytest.approx((bound, margin), rel=1e-6)


@pytest.mark.parametrize("loss", [losses.odm(), formula("u^2 + 3*sin(u)"), losses.hinge().restrict(-1, 3)], ids=repr)
def test_an_influence_function_without_a_bound(loss):
    finding = theory.influence(loss)
    assert finding.holds is None and finding.values["bound"] == np.inf


@pytest.mark.parametrize("text", ["2*sigmoid(u - 1)", "1 + (u - 1)/sqrt(1 + (u - 1)^2)"])
def test_a_risk_that_only_tends_to_its_infimum(text):
    """With L(1 − t) + L(1 + t) = 2, the risk falls to 2(1 − η) and is 1 at t = 0, so that ψ(θ) = θ."""
    loss = formula(text)
    assert theory.minimiser(loss, 0.8) == (np.inf, np.inf) and theory.bayes_rule(loss).holds is False
    theta, psi = theory.psi(loss)
    assert_allclose(psi, theta, atol=1e-9)
    assert theory.calibration(loss).holds and theory.excess_risk(loss).margin == pytest.approx(1)


def test_a_loss_that_no_solver_takes_still_has_a_report():
    report = theory.report(formula("u*atan(u)"))
    assert report.ok and report["calibration"].holds and report["influence"].values["bound"] == pytest.approx(np.pi / 2)


def test_optimality_holds_at_a_local_minimum_and_fails_beside_it():
    class Spoilt(theory.Sample):
        def fit(self, *args, **kwargs):
            fit = super().fit(*args, **kwargs)
            return replace(fit, u=fit.u + 0.1)

    for seed in range(5):
        assert theory.optimality(losses.bounded_quantile(), theory.Sample(seed=seed)).holds
        assert theory.optimality(losses.bounded_quantile(), Spoilt(seed=seed)).holds is False


def test_the_pictures_show_the_slope_and_its_kink():
    u, slope = ps.plots.influence(losses.bounded_quantile(0.5, 2)).lines[0].get_xydata().T
    assert_allclose(slope[u == 0], [-1, 2])
    assert_allclose(slope[u > 0], 2 / (1 + 2 * u[u > 0]) ** 2)
    assert theory.report(losses.wave()).plot().axes[1].get_title() == "influence function"
    pyplot.close("all")
