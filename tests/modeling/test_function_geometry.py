"""Norms of functions, the kernel's diagonal, and weighted variances."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs
from scipy import sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

import pinsvm_cvx as ps

X, y = blobs(30)
K = rbf_kernel(X, gamma=2.0)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_an_expansions_norm_is_that_of_the_kernels_space(kernel):
    def declared(kind):
        @ps.regressor
        def Distance(H, X, y):
            f = getattr(H, kind)("f")
            return cp.Problem(cp.Minimize(f.norm() ** 2 + cp.sum_squares(y - f(X)))), lambda Z: f(Z) / f.norm()

        rows = K if kernel == "precomputed" else X
        return pickle.loads(pickle.dumps(Distance(kernel=kernel, gamma=2.0, tol=1e-9).fit(rows, y))).predict(rows)

    *c, b = np.linalg.solve(np.block([[K + np.eye(30), np.ones((30, 1))], [np.ones(30), 0]]), np.r_[y, 0])
    assert_allclose([declared("function"), declared("expansion")], [(K @ c + b) / np.sqrt(c @ K @ c)] * 2, atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_diagonal_is_the_kernel_matrixs(container):
    @ps.regressor
    def Diagonal(H, X, y):
        f = H.function("f")
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) + cp.sum_squares(f(X)))), lambda Z: f(Z) + H.diagonal(Z)

    Z, _ = blobs(600)
    model = Diagonal(kernel="poly", gamma=0.5, coef0=1).fit(X, y)
    assert_allclose(model.predict(container(Z)), polynomial_kernel(Z, gamma=0.5).diagonal(), atol=1e-6)
    with pytest.raises(ValueError, match="precomputed"):
        Diagonal(kernel="precomputed").fit(K, y)


@pytest.mark.parametrize("has_same_shares", [True, False])
def test_a_weighted_variance_is_squares_about_a_free_scalar(has_same_shares):
    p = np.arange(1, 31) / 465
    q = p if has_same_shares else p[::-1]

    def cost(w, values):
        return cp.sum_squares(w) + 50 * p @ cp.square(values - q @ values) + cp.sum(cp.abs(y - values))

    @ps.regressor
    def Spread(H, X, y):
        f = H.function("f", intercept=False)
        return cp.Problem(cp.Minimize(cost(f.w, f(X)))), f

    model, w = Spread(kernel="linear").fit(X, y), cp.Variable(2)
    assert_allclose(model.certificate_.primal, cp.Problem(cp.Minimize(cost(w, X @ w))).solve("CLARABEL"), rtol=1e-5)
    assert len(model.details("values_").solutions[0].z) == has_same_shares


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_function_on_other_features_takes_its_scale_from_them(width, kernel):
    @ps.regressor
    def Beside(H, X, y, *, other):
        f, g = H.function("f"), H.function("g", on=other)
        return cp.Problem(cp.Minimize(sum(cp.sum_squares(v) for v in (f.w, g.w, y - f(X), y - g(other))))), f

    other = 30 * blobs(30, seed=1, d=3)[0][:, :width]
    beside, alone = (Beside(kernel=kernel, tol=1e-10).fit(rows, y, other=other) for rows in (X, other))
    assert_allclose(beside.functions_["g"](other), alone.predict(other), atol=1e-4)


@pytest.mark.parametrize("size", [1e-4, 1, 1e4])
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_rule_does_not_divide_by_round_off(form, size):
    rows, labels = blobs(200, shift=0.2)
    model = ps.TwinParametricSVM(kernel="linear", form=form, nu1=0.3)
    with pytest.raises(ValueError, match="optimal w is zero"):
        model.fit(size * rows, labels)
    assert model.set_params(nu1=0.95).fit(size * rows, labels).score(size * rows, labels) > 0.55


@pytest.mark.parametrize("size", [1e-4, 1e4])
@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("Model", [ps.NuSVM, ps.TwinParametricSVM])
def test_a_model_without_a_unit_margin_scales_with_the_features(Model, form, size):
    optima = [Model(kernel="linear", form=form).fit(k * X, y).certificate_.primal / k**2 for k in (1, size)]
    assert_allclose(*optima, rtol=1e-5)
