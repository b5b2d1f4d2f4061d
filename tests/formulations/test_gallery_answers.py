"""The published models against other libraries, and against plain cvxpy on explicit features."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs
from scipy import linalg, optimize
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.base import is_regressor
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import scale

import pinsvm_cvx as ps
from pinsvm_cvx.paper.tables.tsvc import TSVC

(X, y), (Z, _) = blobs(40, shift=0.7, d=3), blobs(12, seed=1, d=3)
RNG = np.random.default_rng(0)
TARGETS = np.sin(X[:, 0]) + RNG.standard_normal(40) / 3
WEIGHTS, STAR, RADII = RNG.uniform(0.5, 2, 40), RNG.standard_normal((40, 3)) * 2, RNG.uniform(0, 2, 40)
A, B, SHARE = y > 0, y < 0, WEIGHTS / WEIGHTS.sum()
kernels = pytest.mark.parametrize("kernel", ["linear", "rbf"])


def fitted(Model, rows, labels, kernel, **parameters):
    return Model(kernel=kernel, gamma=0.5, tol=1e-9, **parameters).fit(rows, labels)


@kernels
def test_the_nu_svm_is_libsvms(kernel):
    ours, theirs = (fitted(Model, X, y, kernel, nu=0.61) for Model in (ps.NuSVM, svm.NuSVC))
    assert_allclose(ours.decision_function(Z) / ours.values_["rho"], theirs.decision_function(Z), atol=1e-3)


@pytest.mark.parametrize(
    ("Model", "kernel", "factor"), [("OneClassSVM", "linear", 1), ("OneClassSVM", "rbf", 1), ("SVDD", "rbf", 2)]
)
def test_the_detectors_are_libsvms(Model, kernel, factor):
    ours, theirs = (fitted(M, X + 3, None, kernel, nu=0.31) for M in (getattr(ps, Model), svm.OneClassSVM))
    assert_allclose(0.31 * 40 / factor * ours.decision_function(Z + 3), theirs.decision_function(Z + 3), atol=1e-3)


@kernels
@pytest.mark.parametrize(
    ("Ours", "own", "Theirs", "other"),
    [
        (ps.EpsSVR, dict(C=3, epsilon=0.2), svm.SVR, dict(C=3, epsilon=0.2)),
        (ps.NuSVR, dict(C=80, nu=0.33), svm.NuSVR, dict(C=2, nu=0.33)),
        (ps.QuantileSVR, dict(C=4), svm.SVR, dict(C=2, epsilon=0)),
        (ps.NonCrossingQuantiles, dict(C=4, quantiles=[0.5]), svm.SVR, dict(C=2, epsilon=0)),
    ],
)
def test_the_regressors_are_libsvms(Ours, own, Theirs, other, kernel):
    ours, theirs = fitted(Ours, X, TARGETS, kernel, **own), fitted(Theirs, X, TARGETS, kernel, **other)
    assert_allclose(ours.predict(Z), theirs.predict(Z), atol=1e-3)


def test_the_one_norm_svm_is_a_linear_program():
    margins = y[:, None] * np.c_[X, -X, np.ones(40), -np.ones(40)]
    costs = np.r_[np.full(6, 0.15), 0, 0, np.full(40, 1 / 40)]
    program = optimize.linprog(costs, -np.c_[margins, np.eye(40)], -np.ones(40), method="highs")
    model = fitted(ps.ElasticNetSVM, X, y, "linear", l1=0.15, l2=0)
    assert_allclose(model.certificate_.primal, program.fun, rtol=1e-7)
    assert_allclose(model.coef_[0], program.x[:3] - program.x[3:6], atol=1e-5)


def test_the_sigma_svm_is_the_svm_of_whitened_rows():
    whiten = linalg.inv(linalg.sqrtm(0.2 * np.eye(3) + 0.8 * np.cov(X.T, bias=True)))
    expected = fitted(svm.SVC, X @ whiten, y, "linear").decision_function(Z @ whiten)
    assert_allclose(fitted(ps.SigmaSVM, X, y, "linear", D=0.8).decision_function(Z), expected, atol=1e-3)


def test_the_multiclass_svm_is_liblinears():
    rows, labels = load_iris(return_X_y=True)
    peer = svm.LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0)
    ours, theirs = fitted(ps.CrammerSingerSVM, scale(rows), labels, "linear"), peer.fit(scale(rows), labels)
    assert_allclose(ours.decision_function(scale(rows)), theirs.decision_function(scale(rows)), atol=2e-3)


def test_the_fair_svm_is_rehlines():
    rehline = pytest.importorskip("rehline")
    covariance = (X[:, 0] - X[:, 0].mean()) @ X / 40
    peer = rehline.ReHLine(C=1.0, tol=1e-10, max_iter=10**6)
    peer._U, peer._V = -y[None, :].astype(float), np.ones((1, 40))
    peer._A, peer._b = np.array([covariance, -covariance]), np.full(2, 0.1)
    peer.fit(X)
    model = fitted(ps.FairSVM, X, y, "linear", bound=0.1, columns=0, fit_intercept=False)
    assert_allclose(model.coef_[0], peer.coef_, atol=1e-4)
    assert_allclose(covariance @ model.coef_[0], 0.1, atol=1e-6)


@kernels
def test_the_twin_svm_is_the_papers_dual(kernel):
    K, K_new = (rows if kernel == "linear" else gram(rows, X, kernel) for rows in (X, Z))
    model, distances = fitted(ps.TwinSVM, X, y, kernel), []
    for name, own, sign in (("f1", A, -1), ("f2", B, 1)):
        E, F = (np.c_[K[rows], np.ones(rows.sum())] for rows in (own, ~own))
        inverse, alpha = linalg.inv(E.T @ E + np.eye(E.shape[1]) / 128), cp.Variable(len(F))
        gain = cp.sum(alpha) - cp.sum_squares(linalg.cholesky(inverse) @ F.T @ alpha) / 2
        cp.Problem(cp.Maximize(gain), [alpha >= 0, alpha <= 1]).solve("CLARABEL")
        *w, b = sign * inverse @ F.T @ alpha.value
        assert_allclose(model.functions_[name](Z), K_new @ w + b, atol=1e-3)
        distances.append(np.abs(K_new @ w + b) / np.sqrt(np.dot(w, w) if kernel == "linear" else w @ K @ w))
    assert_allclose(model.decision_function(Z), distances[1] - distances[0], atol=1e-3)


def test_the_total_svc_is_the_alternating_algorithm_at_its_own_norm():
    alternating = TSVC(C=0.3, delta=0.1, kernel="linear", tol=1e-12, max_rounds=200).fit(X, y)
    w, delta = alternating.svm_.coef_[0], 0.1 * np.sqrt(X.var(axis=0).mean())
    assert_allclose(fitted(ps.TotalSVC, X, y, "linear", bound=np.linalg.norm(w), delta=delta).coef_[0], w, atol=1e-3)


def gram(first, second, kernel):
    return pairwise_kernels(first, second, kernel, filter_params=True, gamma=0.5)


class Plain:
    """w·φ + b on explicit features of X and Z: `f` on the training rows, and `new` on the others."""

    def __init__(self, kernel, intercept=True, rows=None, is_expansion=False):
        rows = np.r_[X, Z] if rows is None else rows
        if kernel != "linear":
            rows = gram(rows, X, kernel) if is_expansion else linalg.cholesky(gram(rows, rows, kernel), lower=True)
        self.phi, self.w, self.b = rows, cp.Variable(rows.shape[1]), cp.Variable() if intercept else 0.0
        self.all = rows @ self.w + self.b
        self.f, self.new, self.W = self.all[:40], self.all[-12:], cp.sum_squares(self.w) / 2
        self.u = 1 - cp.multiply(y, self.f)
        self.ridge = cp.sum_squares(self.w / np.sqrt(WEIGHTS)) / 2 if is_expansion and kernel != "linear" else self.W


def P(u):
    return cp.maximum(u, -0.3 * u)


# Each of these gives the cost, the constraints, and the rule's values on Z.
def nu_svm(kernel):
    h, rho = Plain(kernel), cp.Variable(nonneg=True)
    return h.W - 0.6 * rho + SHARE @ P(rho + h.u - 1), [], h.new


def one_class(kernel):
    h, rho = Plain(kernel, False), cp.Variable()
    return h.W - rho + SHARE @ P(rho - h.f) / 0.3, [], h.new - rho


def svdd(kernel):  # in the paper's own variables, which are convex for the hinge
    h, r2 = Plain(kernel, False), cp.Variable()
    excess = cp.hstack([cp.sum_squares(row - h.w) for row in h.phi]) - r2
    return r2 + SHARE @ cp.pos(excess[:40]) / 0.3, [], -excess[40:]


def eps_svr(kernel):
    h = Plain(kernel)
    return h.W + 2 * WEIGHTS @ cp.square(cp.pos(cp.abs(TARGETS - h.f) - 0.2)), [], h.new


def nu_svr(kernel):
    h, epsilon = Plain(kernel), cp.Variable(nonneg=True)
    return h.W + 30 * (0.4 * epsilon + SHARE @ cp.pos(cp.abs(TARGETS - h.f) - epsilon)), [], h.new


def quantile(kernel, q=0.8, h=None):
    h = h or Plain(kernel)
    return h.W + 5 * WEIGHTS @ (q * cp.pos(TARGETS - h.f) + (1 - q) * cp.neg(TARGETS - h.f)), [], h.new


def non_crossing(kernel):
    hs = [Plain(kernel) for _ in range(3)]
    cost = sum(quantile(kernel, q, h)[0] for q, h in zip((0.35, 0.45, 0.6), hs, strict=True))
    return cost, [hs[0].f <= hs[1].f, hs[1].f <= hs[2].f], hs[1].new


def elastic_net(kernel):
    h = Plain(kernel, is_expansion=True)
    return 0.02 * cp.norm1(h.w) + 0.05 * h.ridge + SHARE @ P(h.u), [], h.new


def sigma(kernel):
    h = Plain(kernel)
    S = np.cov(h.phi[:40].T, aweights=WEIGHTS, bias=True)
    return 0.3 * h.W + 0.35 * cp.quad_form(h.w, cp.psd_wrap(S)) + 0.5 * WEIGHTS @ P(h.u), [], h.new


def ldm(kernel):  # the paper's variance is a mean over all pairs
    h = Plain(kernel, False)
    i, j = np.triu_indices(40, 1)
    signed = y[:, None] * h.phi[:40]
    pairs = np.sqrt(2 * SHARE[i] * SHARE[j])[:, None] * (signed[i] - signed[j])
    variance = cp.sum_squares(np.linalg.qr(pairs, "r") @ h.w)
    return h.W + 3 * variance - 2 * SHARE @ (1 - h.u) + 0.5 * WEIGHTS @ P(h.u), [], h.new


def laplacian(kernel):
    h, edges = Plain(kernel), np.zeros((52, 52))
    np.put_along_axis(edges, cdist(np.r_[X, Z], np.r_[X, Z]).argsort(axis=1)[:, 1:4], 1, axis=1)
    edges = np.maximum(edges, edges.T)
    graph = cp.quad_form(h.all, cp.psd_wrap(np.diag(edges.sum(axis=0)) - edges))
    return cp.mean(P(h.u)) + 2 * 0.02 * h.W + 9 * graph / 52**2, [], h.new


def universum(kernel):
    h = Plain(kernel)
    return h.W + 2 * WEIGHTS @ P(h.u) + 0.7 * cp.sum(cp.pos(h.new - 0.2) + cp.pos(-h.new - 0.2)), [], h.new


def fair(kernel):
    h = Plain(kernel)
    covariances = [(SHARE * (z - SHARE @ z)) @ h.f for z in (X[:, 1], X[:, 0] > 0)]
    return h.W + 2 * WEIGHTS @ P(h.u), [cp.abs(each) <= 0.1 for each in covariances], h.new


def svm_plus(kernel):
    h, g = Plain(kernel), Plain(kernel, rows=STAR)
    return h.W + 0.2 * g.W + 2 * WEIGHTS @ g.f, [P(h.u) <= g.f], h.new


def twin(kernel):
    h, g = Plain(kernel, is_expansion=True), Plain(kernel, is_expansion=True)
    cost = WEIGHTS[A] @ h.f[A] ** 2 / 2 + 2 * WEIGHTS[B] @ P(1 + h.f[B]) + 0.1 * (h.ridge + h.b**2 / 2)
    cost += WEIGHTS[B] @ g.f[B] ** 2 / 2 + 3 * WEIGHTS[A] @ P(1 - g.f[A]) + 0.4 * (g.ridge + g.b**2 / 2)
    root = np.eye(3) if kernel == "linear" else linalg.cholesky(gram(X, X, kernel))
    return cost, [], cp.abs(g.new) / cp.norm(root @ g.w) - cp.abs(h.new) / cp.norm(root @ h.w)


def twin_parametric(kernel):
    h, g, a, b = Plain(kernel), Plain(kernel), WEIGHTS[A] / WEIGHTS[A].sum(), WEIGHTS[B] / WEIGHTS[B].sum()
    cost = h.W + 1.2 * b @ h.f[B] + 2 * a @ P(-h.f[A]) + g.W - 2.2 * a @ g.f[A] + 3 * b @ P(g.f[B])
    return cost, [], h.new / cp.norm(h.w) + g.new / cp.norm(g.w)


def npsvm(kernel):
    h, g = Plain(kernel), Plain(kernel)
    cost = h.W + 2 * WEIGHTS[A] @ cp.pos(cp.abs(h.f[A]) - 0.2) + 3 * WEIGHTS[B] @ P(1 + h.f[B])
    cost += g.W + 4 * WEIGHTS[B] @ cp.pos(cp.abs(g.f[B]) - 0.2) + 5 * WEIGHTS[A] @ P(1 - g.f[A])
    return cost, [], cp.abs(g.new) - cp.abs(h.new)


def crammer_singer(kernel):
    h, g = Plain(kernel, False), Plain(kernel, False)
    return h.W + g.W + 2 * WEIGHTS @ cp.pos(1 - cp.multiply(y, h.f - g.f)), [], h.new - g.new


def total(kernel):
    h = Plain(kernel)
    return WEIGHTS @ P(h.u - 0.6 * 0.2 * RADII), [cp.norm(h.w) <= 0.6], h.new


def robust(kernel):
    h = Plain(kernel)
    reach = 0.05 * RADII * cp.norm(h.w)
    return h.W + 2 * WEIGHTS @ cp.maximum(h.u + reach, 0.3 * (reach - h.u)), [], h.new


PIN, WEIGHTED = ps.losses.pinball(0.3), {"sample_weight": WEIGHTS}
CASES = {
    nu_svm: (ps.NuSVM(0.6, PIN), WEIGHTED),
    one_class: (ps.OneClassSVM(0.3, PIN), WEIGHTED),
    svdd: (ps.SVDD(0.3), WEIGHTED),
    eps_svr: (ps.EpsSVR(2, 0.2, ps.losses.squared_hinge()), WEIGHTED),
    nu_svr: (ps.NuSVR(30, 0.4), WEIGHTED),
    quantile: (ps.QuantileSVR(5, 0.8), WEIGHTED),
    non_crossing: (ps.NonCrossingQuantiles(5, (0.35, 0.45, 0.6)), WEIGHTED),
    elastic_net: (ps.ElasticNetSVM(0.02, 0.05, PIN), WEIGHTED),
    sigma: (ps.SigmaSVM(0.5, 0.7, PIN), WEIGHTED),
    ldm: (ps.LDM(0.5, 3, 2, PIN), WEIGHTED),
    laplacian: (ps.LaplacianSVM(0.02, 9, 3, PIN), {"unlabelled": Z}),
    universum: (ps.UniversumSVM(2, 0.7, 0.2, PIN), WEIGHTED | {"universum": Z}),
    fair: (ps.FairSVM(2, 0.1, 1, PIN), WEIGHTED | {"sensitive": X[:, 0] > 0}),
    svm_plus: (ps.SVMPlus(2, 0.2, 0.3, gamma_star=0.5), WEIGHTED | {"privileged": STAR}),
    twin: (ps.TwinSVM(2, 3, 0.1, 0.4, PIN), WEIGHTED),
    twin_parametric: (ps.TwinParametricSVM(2, 3, 1.2, 2.2, PIN), WEIGHTED),
    npsvm: (ps.NPSVM(2, 3, 4, 5, 0.2, PIN), WEIGHTED),
    crammer_singer: (ps.CrammerSingerSVM(2), WEIGHTED),
    total: (ps.TotalSVC(0.6, 0.2, PIN), WEIGHTED | {"uncertainty": RADII}),
    robust: (ps.RobustSVM(2, 0.05, PIN), WEIGHTED | {"uncertainty": RADII}),
}


@kernels
@pytest.mark.parametrize("plain", CASES, ids=lambda plain: plain.__name__)
def test_each_model_is_its_mathematics_in_plain_cvxpy(plain, kernel):
    (cost, constraints, rule), (model, data) = plain(kernel), CASES[plain]
    optimum = cp.Problem(cp.Minimize(cost), constraints).solve("CLARABEL")
    model.set_params(kernel=kernel, gamma=0.5, tol=1e-8).fit(X, TARGETS if is_regressor(model) else y, **data)
    assert_allclose(model.certificate_.primal, optimum, rtol=1e-6, atol=1e-7)
    assert_allclose(getattr(model, "decision_function", model.predict)(Z), rule.value, atol=2e-3)
