"""Inputs that break SVM code in the field, on every solver and form."""

import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, every_route, five
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import pinsvm_cvx as ps
from benchmarks import independent

X, y = blobs()


def certified_or_told(model, X, y, advice):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    told = [str(warning.message).lower() for warning in caught if issubclass(warning.category, ConvergenceWarning)]
    assert model.certificate_.ok == (not told)
    assert all("relative gap" in message and advice in message for message in told)
    return model.certificate_.ok


@every_route
def test_large_features(route):
    reference = ps.PinSVM(kernel="linear", solver="clarabel", form="primal").fit(1000 * X, y)
    model = ps.PinSVM(kernel="linear", **route).fit(1000 * X, y)
    assert_allclose(model.decision_function(1000 * X), reference.decision_function(1000 * X), atol=1e-4)


@every_route
@pytest.mark.parametrize("gamma", [1e-6, 1e6])
def test_duplicates_with_an_extreme_gamma(route, gamma):
    X, y = blobs(300)
    X[200:] = X[1:101]
    first, second = (ps.PinSVM(gamma=gamma, **route).fit(X, y) for _ in range(2))
    assert_array_equal(first.decision_function(X), second.decision_function(X))
    assert max(independent.audit(first, independent.pinball(0.5), X, y, np.ones(300)).values()) <= 1e-6


@every_route
def test_one_large_column_is_never_a_silent_failure_nor_handed_to_another_solver(route):
    model = ps.PinSVM(kernel="linear", C=100, **route)
    certified_or_told(model, X * [1000, 1], y, "rescale")
    assert (model.solver_, model.form_) == (route["solver"], route["form"])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("size", [1e-5, 1, 1e5])
@pytest.mark.parametrize("C", [1e-6, 1e-3, 1, 1e3, 1e6])
def test_auto_certifies_every_scale(C, size, kernel):
    for model in five(C=C, kernel=kernel):
        assert model.fit(size * X, y).certificate_.ok


def test_a_hard_margin_at_a_huge_C_is_certified():
    X, y = blobs(shift=4)
    model = ps.HingeSVM(kernel="linear", C=1e6).fit(1e5 * X, y)
    assert independent.audit(model, independent.pinball(0), 1e5 * X, y, np.full(40, 1e6))["gap"] <= 1e-6


def test_auto_says_when_double_precision_cannot_do_it():
    X, y = blobs(10, d=30)
    assert not certified_or_told(ps.PinSVM(kernel="linear", C=1e6), 1e5 * X, y, "double precision")


@every_route
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_large_constant_in_every_feature(route, kernel):
    plain, moved = (ps.RRMM(kernel=kernel, tol=1e-8, **route).fit(X + shift, y) for shift in (0, 1.7e9))
    assert_allclose(moved.decision_function(X + 1.7e9), plain.decision_function(X), atol=1e-4)


@every_route
def test_two_points_in_closed_form(route):
    model = ps.HingeSVM(kernel="linear", C=0.1, **route).fit([[-1], [1]], [-1, 1])
    assert_allclose([model.coef_[0, 0], model.certificate_.primal, model.intercept_[0]], [0.2, 0.18, 0], atol=1e-7)
    assert_array_equal(model.multipliers_["lambda"], [0.1, 0.1])


@every_route
@pytest.mark.parametrize("R", [1e12, np.inf])
def test_a_far_bound_is_no_bound(route, R):
    bounded, free = ps.RRMM(R=R, tau=0.3, **route).fit(X, y), ps.PinSVM(tau=0.3, **route).fit(X, y)
    assert_allclose(bounded.decision_function(X), free.decision_function(X), atol=1e-5)


@every_route
@pytest.mark.parametrize("R", [0.5, 1.0])
def test_below_R_of_one_tau_has_no_effect(route, R):
    first, second = (ps.RRMM(R=R, tau=tau, **route).fit(X, y) for tau in (0.1, 0.9))
    assert "τ has no effect" in str(first.certificate_)
    assert_allclose(first.decision_function(X), second.decision_function(X), atol=1e-4)


@every_route
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_negative_tau_up_to_its_limit(route, kernel):
    labels = np.where(np.arange(40) % 4 == 0, 1, -1)
    for tau in (-0.30, -1 / 3):
        assert ps.PinSVM(tau=tau, kernel=kernel, **route).fit(X, labels).certificate_.ok
    with pytest.raises(ValueError, match=r"tau = -0.34 .* 1/3 = 0.3333"):
        ps.PinSVM(tau=-0.34, kernel=kernel, **route).fit(X, labels)
    for tau in (-0.30, -0.34, -1):
        assert ps.RRMM(tau=tau, kernel=kernel, **route).fit(X, labels).certificate_.ok


@every_route
def test_weights_drop_and_repeat_rows(route):
    weights = np.arange(40) % 3
    far = np.where(weights[:, None] == 0, 1e3, X)  # a dropped row must not enter gamma or the spread bound
    weighted = ps.RRMM(R=1.1, tol=1e-9, **route).fit(far, y, weights)
    repeated = ps.RRMM(R=1.1, tol=1e-9, **route).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-5)
    assert weights[weighted.support_].all()


@every_route
def test_one_class(route):
    with pytest.raises(ValueError, match="only one class"):
        ps.PinSVM(**route).fit(X, np.ones(40))
    with pytest.raises(ValueError, match="weight of class -1 is zero"):
        ps.PinSVM(**route).fit(X, y, y > 0)


@every_route
def test_indefinite_kernels(route):
    with pytest.raises(ValueError, match=r"smallest eigenvalue is -0.5\b"):
        ps.PinSVM(kernel="precomputed", **route).fit(np.diag([-0.5] + [1.0] * 39), y)
    for kernel in (dict(kernel=lambda A, B: np.tanh(A @ B.T)), dict(kernel="poly", coef0=-1, degree=2)):
        with pytest.raises(ValueError, match="smallest eigenvalue"):
            ps.PinSVM(**kernel, **route).fit(X, y)
    with pytest.raises(ValueError, match="not symmetric"):
        ps.PinSVM(kernel="precomputed", **route).fit(np.tri(40), y)


@every_route
def test_a_gram_matrix_in_single_precision_is_accepted(route):
    single = X.astype(np.float32)
    model = ps.PinSVM(kernel="precomputed", tol=1e-4, **route).fit(single @ single.T, y)
    assert_allclose(
        model.decision_function(X @ X.T), ps.PinSVM(kernel="linear").fit(X, y).decision_function(X), atol=0.02
    )


@every_route
def test_polynomial_overflow(route):
    with pytest.raises(ValueError, match="overflows"):
        ps.PinSVM(kernel="poly", degree=40, **route).fit(X + 1e6, y)


@every_route
@pytest.mark.parametrize("gamma", ["scale", 1.0])
def test_an_unscaled_polynomial_kernel_is_not_certified_and_the_remedy_is_named(route, gamma):
    told = ConvergenceWarning if route["solver"] == "native" else (ConvergenceWarning, RuntimeError)
    with pytest.raises(told, match=r"[Rr]escale the features"):  # pyproject.toml makes that warning an error
        ps.PinSVM(kernel="poly", degree=2, gamma=gamma, **route).fit(X + 1e5, y)


@every_route
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_containers_and_labels(route, kernel):
    whole = np.round(4 * X)
    frozen = whole.copy()
    frozen.flags.writeable = False
    expected = ps.PinSVM(kernel=kernel, tol=1e-9, **route).fit(whole, y).decision_function(whole)
    features = [whole.astype(np.float32), whole.astype(int), frozen, np.asfortranarray(whole), pd.DataFrame(whole)]
    features += [sparse.csr_array(whole), sparse.coo_matrix(whole), whole.tolist()]
    labels = [y[:, None], np.where(y > 0, "yes", "no"), y > 0, (y + 1) // 2, pd.Series(y).astype("category")]
    for A, b in [(A, y) for A in features] + [(whole, b) for b in labels]:
        assert_allclose(ps.PinSVM(kernel=kernel, tol=1e-9, **route).fit(A, b).decision_function(A), expected, atol=1e-5)
    assert_array_equal(whole, frozen)


@every_route
@pytest.mark.parametrize(
    ("model", "argument", "value"),
    [
        *[(ps.PinSVM, "C", value) for value in (0, -1, np.nan, "1")],
        *[(ps.PinSVM, "tau", value) for value in (-1.1, np.nan, np.inf)],
        (ps.EpsPinSVM, "tau", -0.1),
        *[(ps.EpsPinSVM, "epsilon", value) for value in (-0.1, np.nan)],
        *[(ps.RMM, "R", value) for value in (0, -1, np.nan)],
        *[(ps.PinSVM, name, np.nan) for name in ("gamma", "coef0", "degree", "tol", "cache_size", "max_iter")],
        *[(ps.PinSVM, name, "nope") for name in ("kernel", "gamma", "solver", "form", "class_weight", "fit_intercept")],
        (ps.PinSVM, "class_weight", {1: np.nan}),
        (ps.PinSVM, "class_weight", {"1": 2}),
    ],
)
def test_bad_arguments_are_named(route, model, argument, value):
    with pytest.raises(ValueError, match=rf"^{argument}\b"):
        model(**route | {argument: value}).fit(X, y)


@every_route
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.filterwarnings("error")
def test_bad_numbers_are_named(route, bad):
    spoilt = np.where(np.arange(40) == 3, bad, 1.0)
    for name, arguments in [("X", (X * spoilt[:, None], y)), ("y", (X, y * spoilt)), ("sample_weight", (X, y, spoilt))]:
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            ps.PinSVM(**route).fit(*arguments)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_infinities_of_both_signs_give_the_error_and_no_warning(kernel):
    spoilt = X.copy()
    spoilt[3, 0], spoilt[5, 0] = np.inf, -np.inf
    fitted = ps.PinSVM(kernel=kernel).fit(X, y)
    for call in (fitted.predict, lambda X: fitted.fit(X, y), ps.OneClassSVM(kernel=kernel).fit):
        with pytest.raises(ValueError, match="X contains infinity"):
            call(spoilt)


def test_a_missing_solver_gets_its_install_command():
    if "MOSEK" in cp.installed_solvers():
        pytest.skip("MOSEK is installed")
    with pytest.raises(ValueError, match="pip install mosek"):
        ps.PinSVM(solver="mosek").fit(X, y)


@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
def test_a_kernel_matrix_that_cannot_fit_is_refused(solver):
    X, y = blobs(400_000)
    with pytest.raises(MemoryError, match=r"400,000 rows .* GB.*solver='native'"):
        ps.PinSVM(solver=solver).fit(X, y)
    with pytest.raises(MemoryError, match="native"):
        ps.PinSVM().dual(X, y)


@every_route
def test_a_hard_margin_is_certified_or_called_infeasible(route):
    model = ps.MarginClassifier(ps.losses.hinge().restrict(high=0), kernel="linear", **route)
    assert model.fit(*blobs(shift=4)).certificate_.ok
    with pytest.raises((ConvergenceWarning, ValueError), match="hard margin needs"):
        model.fit(*blobs(shift=0.2))


def test_a_difference_that_falls_for_ever_is_refused():
    with pytest.raises(ValueError, match="falls without limit"):
        ps.MarginClassifier(ps.losses.hinge() - ps.losses.least_squares()).fit(X, y)


@every_route
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("empty_columns", [0, 50, 5000])
def test_a_large_constant_in_sparse_features(route, kernel, empty_columns):
    Z = sparse.hstack([sparse.csr_array(X + 1e8), sparse.csr_array((40, empty_columns))], format="csr")
    expected = ps.PinSVM(kernel=kernel, gamma=0.5, tol=1e-8).fit(X, y).decision_function(X)
    model = ps.PinSVM(kernel=kernel, gamma=0.5, tol=1e-8, **route).fit(Z, y)
    assert_allclose([model.decision_function(Z), model.decision_function(Z.toarray())], [expected] * 2, atol=1e-4)


def test_gamma_scale_keeps_its_digits_on_sparse_features():
    assert_allclose(ps.PinSVM().fit(sparse.csr_array(X + 1e9), y).kernel_.gamma, 1 / (2 * X.var()), rtol=1e-5)


def test_a_barrier_loss_gets_an_intercept_inside_its_walls():
    barrier = ps.Loss.from_cvxpy(lambda u: -cp.log(2 - u))
    sample = ps.theory.Sample()
    assert ps.MarginClassifier(barrier, kernel="linear").fit(sample.X, sample.y).certificate_.ok
