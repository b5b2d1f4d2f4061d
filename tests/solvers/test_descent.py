"""Losses that are not convex: the descent, and the certificate of stationarity."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs
from scipy import optimize
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

import pinsvm_cvx as ps
from benchmarks import any_loss
from pinsvm_cvx.formulations.twins import TwinSVM
from pinsvm_cvx.losses.lookup import CATALOGUE

formula = ps.Loss.from_formula
NOT_CONVEX = [loss for family in CATALOGUE.values() if not (loss := family()).is_convex]
OTHERS = [formula("min(u^2, 2)"), formula("1 - exp(-abs(u)^1.5)"), formula("min(log(1 + u^2), 1)")]
X, y = blobs(80, shift=1.0)
y[:6] *= -1


def descends(certificate):
    objectives = certificate.objectives
    return np.all(np.diff(objectives) <= 0) and objectives[-1] == certificate.primal and "local" in str(certificate)


def is_least_nearby(objective, v):
    nearby = v + 1e-3 * np.random.default_rng(0).standard_normal((100, len(v)))
    return min(map(objective, nearby)) >= objective(v) * (1 - 2e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("loss", NOT_CONVEX + OTHERS, ids=repr)
def test_the_fit_is_a_local_minimum_of_the_loss_itself(loss, kernel):
    model = ps.MarginClassifier(loss, C=5.0, kernel=kernel, gamma=0.5).fit(X, y)
    certificate, again = model.certificate_, ps.certify(model, X, y)
    assert certificate.ok and certificate.is_local and descends(certificate)
    assert all(step.ok for step in certificate.steps)
    assert again.ok and again.is_local and again.primal == pytest.approx(certificate.primal)

    K, a = X @ X.T if kernel == "linear" else rbf_kernel(X, gamma=0.5), np.zeros(len(y))
    a[model.support_] = model.dual_coef_[0]
    Phi, metric, w = (X, np.eye(2), model.coef_[0]) if kernel == "linear" else (K, K, a)

    def objective(v):
        return v[:-1] @ metric @ v[:-1] / 2 + 5 * loss(1 - y * (Phi @ v[:-1] + v[-1])).sum()

    v = np.r_[w, model.intercept_]
    assert objective(v) == pytest.approx(certificate.primal) and is_least_nearby(objective, v)


@pytest.mark.parametrize("loss", NOT_CONVEX, ids=repr)
def test_a_point_that_is_not_stationary_fails(loss):
    model = ps.MarginClassifier(loss, kernel="linear").fit(X, y)
    model.intercept_ += 0.02
    assert not ps.certify(model, X, y).ok
    convex = ps.MarginClassifier(ps.Loss(loss.function.convex), kernel="linear").fit(X, y)
    assert convex.certificate_.ok and not ps.certify(convex.set_params(loss=loss), X, y).ok


@pytest.mark.parametrize("family", CATALOGUE.values(), ids=CATALOGUE)
def test_verify_passes_for_the_whole_catalogue(family):
    report = ps.verify(ps.MarginClassifier(family(), kernel="linear"), X[:40], y[:40])
    assert report.ok, str(report)


def test_it_is_rarely_worse_than_lbfgs_from_zero(one_blas_thread):
    outcomes = [any_loss.against_lbfgs(seed) for seed in range(16)]
    assert all(is_certified for _, _, is_certified in outcomes)
    assert sum(ours <= theirs * (1 + 1e-6) for ours, theirs, _ in outcomes) >= 15


def test_a_spread_bound_holds():
    model = ps.MarginClassifier(ps.losses.wave(), R=1.2, kernel="linear").fit(X, y)
    assert model.certificate_.ok and descends(model.certificate_)
    assert np.abs(model.decision_function(X)).max() == pytest.approx(1.2, rel=1e-5)


def test_many_kernel_rows():
    X, y = blobs(1200, d=4, shift=0.5)
    model = ps.MarginClassifier(ps.losses.roboss(), C=10.0).fit(X, y)
    assert model.certificate_.ok and descends(model.certificate_) and ps.certify(model, X, y).ok
    assert len(model.support_) < len(y)


@pytest.mark.parametrize("loss", [ps.losses.ramp(1.0), ps.losses.rescaled_pinball(), formula("sigmoid(2*u)")], ids=repr)
def test_a_collapse_to_a_constant_is_reported(loss):
    labels = np.where(np.arange(len(y)) % 5, 1, -1)
    collapsed = ps.MarginClassifier(loss, C=1e-3, kernel="linear").fit(X, labels)
    assert len(set(collapsed.predict(X))) == 1 and collapsed.certificate_.ok
    assert "constant classifier" in str(collapsed.certificate_)
    assert "constant" not in str(ps.MarginClassifier(loss, kernel="linear").fit(X, y).certificate_)


def test_the_fit_does_not_depend_on_an_earlier_one():
    model = ps.MarginClassifier(ps.losses.wave(), C=100.0)
    fresh = clone(model).set_params(C=1.0).fit(X, y)
    assert_allclose(model.fit(X, y).set_params(C=1.0).fit(X, y).decision_function(X), fresh.decision_function(X))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("loss", [ps.losses.rescaled_pinball(), ps.losses.wave(), formula("u*atan(u)")], ids=repr)
def test_a_twin_takes_any_loss(loss, kernel):
    model = TwinSVM(loss=loss, kernel=kernel).fit(X[:50], y[:50])
    assert model.certificate_.ok and model.certificate_.is_local != loss.is_convex
    assert ps.certify(model, X[:50], y[:50]).ok and model.score(X[6:], y[6:]) > 0.7


@ps.classifier
def WithCone(H, X, y, loss=None, through_slacks=False):
    f, xi = H.function("f"), cp.Variable(len(y))
    losses = loss(1 - cp.multiply(y, f(X)) + 0)
    cost = cp.norm(f.w) + cp.sum_largest(xi if through_slacks else losses, len(y) - 1) / 4
    return cp.Problem(cp.Minimize(cost), [xi >= losses] * through_slacks), f


@pytest.mark.parametrize("through_slacks", [False, True])
@pytest.mark.parametrize(
    "loss", [ps.losses.ramp(), ps.losses.rescaled_pinball(), ps.losses.c_loss(), formula("u*atan(u)")], ids=repr
)
def test_a_model_with_cones_takes_any_loss(loss, through_slacks):
    model = WithCone(loss=loss, through_slacks=through_slacks, kernel="linear").fit(X, y)
    certificate = model.certificate_

    def objective(v):
        return np.linalg.norm(v[:2]) + np.sort(loss(1 - y * (X @ v[:2] + v[2])))[1:].sum() / 4

    v = np.r_[model.coef_[0], model.intercept_]
    assert certificate.ok and certificate.is_local != loss.is_convex and ps.certify(model, X, y).ok
    assert np.all(np.diff(certificate.objectives) <= 0)
    assert certificate.primal == pytest.approx(objective(v), rel=2e-6) and is_least_nearby(objective, v)
    if loss.is_convex:
        best = optimize.minimize(objective, np.ones(3), method="Nelder-Mead", options={"fatol": 1e-9})
        assert certificate.primal == pytest.approx(best.fun, rel=1e-5)
    with pytest.raises(ValueError, match="no single dual"):
        model.dual(X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("text", ["u^3", "u^2 + 0.01*u^3", "-exp(-u)"])
def test_an_objective_without_a_lower_bound_is_refused(text, kernel):
    for labels in (y, np.resize([1, -1], len(y))):  # with equal classes, the intercept alone does not show it
        with pytest.raises(ValueError, match="is unbounded"):
            ps.MarginClassifier(formula(text), C=0.01, kernel=kernel).fit(X, labels)
    assert ps.MarginClassifier(formula(text), R=2.0, kernel=kernel).fit(X, y).certificate_.ok


def test_a_loss_without_a_lower_bound_is_remarked_on():
    certificate = ps.MarginClassifier(formula("pos(u)^2 - 0.1*pos(-u)^1.5"), kernel="linear").fit(X, y).certificate_
    assert certificate.ok and "falls without limit as u → −∞" in str(certificate)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("text", ["-u^2", "pos(u) - 0.2*u^2"])
def test_a_descent_that_runs_away_is_refused_before_it_overflows(text, kernel, recwarn):
    gram = X @ X.T if kernel == "linear" else rbf_kernel(X, gamma=0.5)
    assert 0.2 * np.linalg.eigvalsh(gram)[-1] > 0.5  # along that eigenvector the loss outweighs ½‖w‖²
    with pytest.raises(ValueError, match="is unbounded"):
        ps.MarginClassifier(formula(text), kernel=kernel, gamma=0.5, fit_intercept=False).fit(X, y)
    assert not [caught for caught in recwarn if caught.category is RuntimeWarning]


@ps.classifier
def Budget(H, X, y, loss=None, B=1.0):
    f = H.function("f")
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2), [cp.mean(loss(1 - cp.multiply(y, f(X)))) <= B]), f


@pytest.mark.parametrize(
    ("text", "refusal"), [("u*atan(u)", "is infeasible"), ("log(1 + u^2)", "no function was found")]
)
def test_a_budget_is_met_although_its_first_convex_bound_cannot_be(text, refusal):
    loss = formula(text)

    def mean_loss(v):
        return loss(1 - y * (X @ v[:2] + v[2])).mean()

    least = optimize.minimize(mean_loss, np.zeros(3))
    B = 1.01 * least.fun
    within = {"type": "ineq", "fun": lambda v: B - mean_loss(v)}
    best = optimize.minimize(lambda v: v[:2] @ v[:2] / 2, least.x, constraints=within, tol=1e-12)
    model = Budget(loss=loss, B=B, kernel="linear").fit(X, y)
    assert model.certificate_.ok and model.certificate_.primal == pytest.approx(best.fun, rel=1e-4)
    assert mean_loss(np.r_[model.coef_[0], model.intercept_]) <= B * (1 + 1e-6)
    with pytest.raises(ValueError, match=refusal):
        model.set_params(B=0.9 * least.fun).fit(X, y)


def test_a_budget_on_large_targets():
    loss, noise = formula("u*atan(u)"), 30 * np.random.default_rng(0).standard_t(2, len(y))
    targets, B = 90 * X[:, 0] + noise, loss(noise).mean()

    @ps.regressor
    def Within(H, X, y):
        f = H.function("f")
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2), [cp.mean(loss(y - f(X))) <= B]), f

    within = {"type": "ineq", "fun": lambda v: B - loss(targets - X @ v[:2] - v[2]).mean()}
    best = optimize.minimize(lambda v: v[:2] @ v[:2] / 2, [90, 0, 0], constraints=within, tol=1e-10)
    assert Within(kernel="linear").fit(X, targets).certificate_.primal == pytest.approx(best.fun, rel=1e-4)
