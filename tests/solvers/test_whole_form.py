"""The native solver on models with several losses, free variables and explicit weights, against other solvers."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import blobs, name
from scipy import optimize, sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

import pinsvm_cvx as ps
from benchmarks import data, measuring, random_declarations
from pinsvm_cvx.kernels import GramSpace
from pinsvm_cvx.kernels.sums import SumSpace
from pinsvm_cvx.runtime import machine


def native(model, X, y, **given):
    """Its certified optimal value."""
    certificate = clone(model).set_params(solver="native").fit(X, y, **given).certificate_
    assert certificate.ok
    return certificate.primal


@given(st.integers(0, 10**6), st.sampled_from([1, 3]), st.sampled_from([0, 2, 12]))
def test_combined_rows_have_the_kernel_of_their_combinations(seed, per_row, long_rows):
    rng = np.random.default_rng(seed)
    K, M = rbf_kernel(rng.standard_normal((40, 2))), np.zeros((60, 40))
    for row in M[rng.integers(2) * 20 :]:
        row[rng.integers(40, size=per_row)] = rng.choice([1, 1, -2], per_row)
    M[rng.permutation(60)[:long_rows]] = rng.standard_normal((long_rows, 40))
    space, expected = SumSpace([(sparse.csr_array(M), GramSpace(K))] * 2), 2 * M @ K @ M.T
    rows, c = rng.permutation(60)[: rng.integers(1, 60)], rng.standard_normal(60)
    assert_allclose(space.block(rows), expected[np.ix_(rows, rows)], atol=1e-11)
    assert_allclose(space.rows(rows), expected[rows], atol=1e-11)
    assert_allclose(space.combine(c), expected @ c, atol=1e-10)
    assert_allclose(space.norm_squared(c), c @ expected @ c)


def test_nu_models_on_several_blocks_agree_with_libsvm():
    X, y = blobs(1600, d=4, shift=0.4)
    model, peer = ps.NuSVM(nu=0.6, solver="native").fit(X, y), svm.NuSVC(nu=0.6, tol=1e-6).fit(X, y)
    assert_allclose(model.decision_function(X) / model.values_["rho"], peer.decision_function(X), atol=2e-3)
    X, targets = X[:800, 1:], np.sin(X[:800, 1]) + 0.3 * X[:800, 0]
    model, peer = ps.NuSVR(C=800, solver="native").fit(X, targets), svm.NuSVR(tol=1e-6).fit(X, targets)
    assert_allclose(model.predict(X), peer.predict(X), atol=2e-3)


@pytest.mark.parametrize("loss", [ps.losses.hinge(), ps.losses.logistic()], ids=["hinge", "logistic"])
@pytest.mark.parametrize("model", [ps.FairSVM(columns=0), ps.NuSVM()], ids=name)
def test_a_combined_row_or_a_free_scalar_needs_no_kernel_matrix(model, loss):
    X, y = blobs(5000, d=4, shift=0.8)
    model = clone(model).set_params(cache_size=8, loss=loss).fit(X[:1500], y[:1500])  # loads the compiled code
    assert measuring.peak_bytes(lambda: model.fit(X, y)) < 16 * 2**20 < len(y) ** 2
    assert model.solver_ == "native" and model.certificate_.ok


@pytest.mark.parametrize("model", [ps.TwinSVM(), ps.SigmaSVM(), ps.LDM(), ps.LaplacianSVM(gamma_I=1e3)], ids=name)
def test_squares_are_eliminated_exactly(model, capsys):
    (X, y), model = blobs(1000, d=40, shift=0.1), clone(model).set_params(kernel="linear")
    expected = clone(model).set_params(solver="clarabel").fit(X + 1, y).certificate_.primal
    assert_allclose(native(model.set_params(verbose=True), X + 1, y), expected, rtol=2e-6)
    assert "without the squares" in capsys.readouterr().err
    cold = model.set_params(warm_start=True).fit(X + 1, y).n_iter_
    has_one_intercept = not isinstance(model, ps.LaplacianSVM)  # here no row is on its margin, so it starts afresh
    assert (model.fit(X + 1, y).n_iter_ < cold) == has_one_intercept and model.certificate_.ok


def one_norm_optimum(X, y, l1, nonnegative):
    (m, d), A = X.shape, sparse.csr_array(y[:, None] * X)
    rows = sparse.hstack([-A, A, -sparse.eye_array(m), -y[:, None]])
    bounds = [(0, None)] * d + [(0, 0 if nonnegative else None)] * d + [(0, None)] * m + [(None, None)]
    return optimize.linprog(np.r_[np.full(2 * d, l1), np.full(m, 1 / m), 0], rows, -np.ones(m), bounds=bounds).fun


@ps.classifier
def OneNorm(H, X, y, l1=0.05, nonnegative=False):
    f = H.function("f")
    cost = l1 * cp.norm1(f.w) + cp.mean(cp.pos(1 - cp.multiply(y, f(X))))
    return cp.Problem(cp.Minimize(cost), [f.w >= 0] * nonnegative), f


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("d", [20, 3200])
def test_a_one_norm_on_few_or_many_features_agrees_with_highs(d, nonnegative):
    X, y = data.gaussian(30, d)
    model = OneNorm(kernel="linear", nonnegative=nonnegative)
    assert_allclose(native(model, X, y), one_norm_optimum(X, y, 0.05, nonnegative), rtol=2e-6)
    sizes = np.abs(model.fit(X, y).coef_)
    assert 0 < np.count_nonzero(sizes) == np.count_nonzero(sizes > 1e-5) < 30 and not sizes.all()


@pytest.mark.parametrize("model", [ps.NuSVM(), ps.ElasticNetSVM(l1=1e-3), ps.NPSVM()], ids=name)
def test_sparse_rows_with_many_features(model):
    (X, y), model = data.sparse_and_wide(200, 600, 10), clone(model).set_params(kernel="linear")
    expected = clone(model).set_params(solver="clarabel").fit(X, y).certificate_.primal
    assert_allclose(native(model, X, y), expected, rtol=5e-6)


@ps.regressor
def Unpenalised(H, X, y, power=1):
    f = H.function("f")
    return cp.Problem(cp.Minimize(cp.norm1(y - f(X)) if power == 1 else cp.sum_squares(y - f(X)))), f


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("power", [1, 2])
def test_nearly_dependent_features_without_a_norm_reach_the_true_optimum(power, solver):
    rng = np.random.default_rng(0)
    x, signal = rng.standard_normal((2, 100))
    y, model = signal + 0.3 * rng.standard_normal(100), Unpenalised(power, kernel="linear", solver=solver)
    expected = model.fit(np.c_[x, signal], y).certificate_.primal
    for X in (np.c_[x, x + 1e-9 * signal], np.c_[x, signal + 1e6], np.c_[x, signal, x - signal]):
        assert model.fit(X, y).certificate_.ok
        assert_allclose(model.certificate_.primal, expected, rtol=3e-6)


def test_an_unbounded_model_is_refused_without_a_second_solver():
    @ps.classifier
    def TooWide(H, X, y):
        f, rho = H.function("f"), cp.Variable()
        cost = cp.sum_squares(f.w) / 2 - 1.5 * rho + cp.mean(cp.pos(rho - cp.multiply(y, f(X))))
        return cp.Problem(cp.Minimize(cost)), f

    for kernel in ("linear", "rbf"):
        with pytest.raises(ValueError, match="is unbounded"):
            TooWide(kernel=kernel, solver="native").fit(*blobs(60))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_cone_on_w_is_its_norm_and_no_rows_add_nothing(kernel):
    def optimum(extra):
        def Model(H, X, y):
            f = H.function("f")
            cost, constraints = extra(f, X[X[:, 0] > 99])
            cost += cp.sum_squares(f.w) / 2 + cp.sum(cp.pos(1 - cp.multiply(y, f(X))))
            return cp.Problem(cp.Minimize(cost), constraints), f

        return ps.classifier(Model)(kernel=kernel).fit(*blobs(30)).certificate_.primal

    plain, bounded = optimum(lambda f, none: (0, [])), optimum(lambda f, none: (0, [cp.norm(f.w) <= 0.5]))
    assert bounded > 1.01 * plain
    assert_allclose(optimum(lambda f, none: (0, [cp.SOC(cp.Constant(0.5), f.w)])), bounded, rtol=2e-6)
    assert_allclose(optimum(lambda f, none: (cp.sum(cp.pos(f(none))), [f(none) <= 1])), plain, rtol=2e-6)


def test_an_expansion_that_would_not_fit_is_refused_before_its_kernel_is_computed(monkeypatch):
    monkeypatch.setattr(machine, "memory_available", lambda: 10**8)
    with pytest.raises(MemoryError, match="basis"):
        ps.TwinSVM().fit(*blobs(3000))
    assert ps.TwinSVM(basis=50).fit(*blobs(3000)).certificate_.ok


def test_a_constraint_is_met_in_its_declared_units():
    """This model's Σf = 0 is within tol in the short form's units one round before it is in its own."""
    assert [verdict for verdict, _ in random_declarations.outcomes(909)] == ["agrees"] * 2
