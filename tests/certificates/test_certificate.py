"""The certificate is a true bound, and fails on the right condition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, every_route, five, name
from sklearn.exceptions import ConvergenceWarning

import pinsvm_cvx as ps
from benchmarks import independent, random_problems
from pinsvm_cvx.certificates.intercept import best_intercept
from pinsvm_cvx.certificates.short import certify
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.modeling.form import Form, Losses
from pinsvm_cvx.modeling.solution import Solution

X, y = blobs()


def form(X, y, C, loss):
    return Form(LinearSpace(X), y, C, Losses(((slice(None), loss.function),)))


def fitted(model):
    model.set_params(tol=1e-10).fit(X, y).set_params(tol=1e-6)
    assert ps.certify(model, X, y).ok
    return model


def test_a_perturbed_w_fails_stationarity():
    model = fitted(ps.PinSVM(kernel="linear"))
    model.coef_ = model.coef_ + 1e-3
    failed = ps.certify(model, X, y).failed
    assert "stationarity" in failed and "dual_feasibility" not in failed and "primal_feasibility" not in failed


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_perturbed_b_fails_complementarity(kernel):
    model = fitted(ps.PinSVM(kernel=kernel))
    model.intercept_ += 1e-2
    assert ps.certify(model, X, y).failed == ["relative_gap", "complementarity"]


def test_multipliers_outside_their_box_or_out_of_balance_fail_dual_feasibility():
    model = fitted(ps.PinSVM(kernel="linear"))
    model.dual_coef_ *= 1.01
    assert_allclose(ps.certify(model, X, y).dual_feasibility, 0.01 / 1.01)
    model = fitted(ps.PinSVM(kernel="linear"))
    model.dual_coef_[0, 0] *= 0.9
    assert "dual_feasibility" in ps.certify(model, X, y).failed


def test_overshooting_the_bound_fails_primal_feasibility():
    model = fitted(ps.RMM(kernel="linear", R=1.5))
    model.coef_, model.intercept_ = 1.1 * model.coef_, 1.1 * model.intercept_
    certificate = ps.certify(model, X, y)
    assert_allclose(certificate.primal_feasibility, 0.1)
    assert_allclose(certificate.primal, model.certificate_.primal)  # scaled back, it is the optimum again
    assert not certificate.ok


def test_a_sign_flipped_w_at_tiny_C_has_a_tiny_gap_and_still_fails():
    model = fitted(ps.HingeSVM(kernel="linear", C=1e-6))
    model.coef_ = -model.coef_
    certificate = ps.certify(model, X, y)
    assert certificate.gap < 1e-8 and certificate.stationarity > 1 and not certificate.ok


def test_the_wrong_multipliers_at_tiny_C_fail_complementarity_although_the_gap_passes():
    labels = np.where(np.arange(40) % 4 == 0, 1, -1)
    model = ps.HingeSVM(kernel="linear", C=1e-9).fit(X, labels)
    c = np.where(labels > 0, 1e-9, -1e-9 / 3)  # feasible, with the same Σλ as the optimum
    model.support_, model.dual_coef_, model.coef_ = np.arange(40), c[None], (c @ X)[None]
    assert ps.certify(model, X, labels).failed == ["complementarity"]


@every_route
def test_a_solver_cut_short_warns_and_its_gap_still_brackets_the_optimum(route):
    X, y = blobs(200, shift=0.3)
    optimum = ps.PinSVM(C=100, tol=1e-9).fit(X, y).certificate_.primal
    with pytest.warns(ConvergenceWarning, match="relative gap is .* Raise max_iter"):
        short = ps.PinSVM(C=100, max_iter=1, **route).fit(X, y).certificate_
    assert not short.ok and short.dual < optimum < short.primal
    assert "NOT certified" in str(short)


@given(st.integers(0, 10_000), st.sampled_from(five()), st.sampled_from(["linear", "rbf"]))
def test_any_point_gives_a_true_bracket(seed, model, kernel):
    model, rng = fitted(model.set_params(kernel=kernel)), np.random.default_rng(seed)
    optimum, best_w = model.certificate_.primal, getattr(model, "coef_", None)
    size = 10 ** rng.uniform(-4, 0)
    model.dual_coef_ += size * rng.standard_normal(model.dual_coef_.shape)
    model.intercept_ += size * rng.standard_normal()
    if kernel == "linear":
        model.coef_ = best_w + size * rng.standard_normal(2)
    certificate = ps.certify(model, X, y)
    assert certificate.dual <= optimum * (1 + 1e-9) and optimum <= certificate.primal * (1 + 1e-9)
    if kernel == "linear" and not certificate.primal_feasibility:
        assert np.linalg.norm(model.coef_ - best_w) <= certificate.distance


@given(st.integers(0, 10_000))
def test_the_intercept_is_the_midpoint_of_the_minimisers(seed):
    rng = np.random.default_rng(seed)
    referee = random_problems.random_piecewise(rng) if seed % 2 else independent.pinball(seed % 4 / 4, 0.2)
    loss = ps.Loss.from_pieces(referee.breaks, referee.coefficients)
    g, labels, C = rng.standard_normal(6), y[:6].astype(float), np.ones(6)
    b = best_intercept(form(X[:6], labels, C, loss), g)
    grid = np.append(np.linspace(-8, 8, 4001), b)
    values = referee((1 - labels * (g + grid[:, None])).ravel()).reshape(len(grid), 6).sum(axis=1)
    best = grid[values <= values.min() + 1e-11]
    assert b in best and abs((best.min() + best.max()) / 2 - b) <= 0.004


@every_route
def test_the_point_sets_use_the_callers_indices(route):
    weights = np.where(np.arange(40) % 5, 1.0, 0.0)
    model = ps.RRMM(kernel="linear", R=1.5, **route).fit(X, y, weights)
    certificate, f = model.certificate_, model.decision_function(X)
    u = np.where(weights > 0, 1 - y * f, np.nan)
    assert_array_equal(certificate.S_plus, np.flatnonzero(u > 1e-4))
    assert_array_equal(certificate.S_minus, np.flatnonzero(u < -1e-4))
    assert_array_equal(certificate.S_zero, np.flatnonzero(abs(u) <= 1e-4))
    assert_array_equal(certificate.at_bound, np.flatnonzero(abs(abs(1 - u) - 1.5) <= 1e-4))
    assert len(certificate.at_bound)


@every_route
@pytest.mark.parametrize("model", five()[::2], ids=name)
def test_multipliers_on_a_kink_are_stored_exactly(route, model):
    certificate = model.set_params(**route).fit(X, y).certificate_
    assert_array_equal(certificate.lam[certificate.u > 0.2], 1.0)
    assert not np.any((certificate.lam != 0) & (np.abs(certificate.lam) < 1e-6))


def test_it_prints_in_a_terminal_and_a_notebook_with_labels_as_text():
    labels = np.resize(["<b>", "\x1b[31m", "[red]"], 40)
    certificate = ps.PinSVM().fit(X, labels).certificate_
    assert "\x1b" not in str(certificate) and "[red]" in str(certificate)
    assert "<b>" not in certificate._repr_html_() and "&lt;b&gt;" in certificate._repr_html_()
    assert "complementarity" in repr(ps.PinSVM().fit(X, y).certificate_)


def test_random_problems_survive_an_independent_audit():
    outcomes = [random_problems.outcome(random_problems.random_case(seed)) for seed in range(400)]
    assert "refuted" not in outcomes
    assert outcomes.count("certified") >= 399


def test_the_multipliers_of_a_smooth_loss_are_stored_inside_their_box():
    assert random_problems.outcome(random_problems.random_case(1126)) == "certified"


def test_the_audit_can_refute():
    model = fitted(ps.PinSVM())
    model.intercept_ += 1e-3
    assert independent.audit(model, independent.pinball(0.5), X, y, np.ones(40))["gap"] > 1e-5


def test_a_u_one_ulp_outside_the_domain_is_no_infinite_gap():
    loss = ps.losses.pinball().restrict(np.nextafter(-0.25, 0), 3)
    problem = form(np.array([[1.0], [-1.0]]), np.array([1.0, -1.0]), np.ones(2), loss)
    assert np.isfinite(certify(problem, Solution(np.array([1.25]), np.zeros(1), np.zeros(2)), 1e-6).gap)


@every_route
def test_a_limit_that_is_not_reached_changes_nothing(route):
    free, limited = (ps.RRMM(C=100, R=1.05, max_iter=limit, **route).fit(X, y) for limit in (None, 20_000))
    assert_array_equal(free.dual_coef_, limited.dual_coef_)


@pytest.mark.parametrize("error", [0, 5e-4, 1e-3, 0.5, -3])
@pytest.mark.parametrize("loss", [ps.losses.hinge(), ps.losses.eps_pinball()], ids=repr)
def test_a_guess_never_changes_the_intercept(loss, error):
    X, y = blobs(3000, shift=0.3)
    problem = form(X, y.astype(float), np.ones(3000), loss)
    b = best_intercept(problem, X[:, 0])
    assert best_intercept(problem, X[:, 0], b + error) == b
