"""Declarations that are easy to write and easy to get a wrong answer from."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import pinsvm_cvx as ps

rng = np.random.default_rng(0)
X = rng.normal(size=(36, 3))
y = np.where(X[:, 0] + rng.normal(size=36) > 0, 1, -1)


def hinge(values, y):
    return cp.sum(cp.pos(1 - cp.multiply(y, values)))


def svm(f, X, y, extra=0, *constraints):
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + hinge(f(X), y) + extra), list(constraints))


@pytest.mark.parametrize("penalty", [lambda w: cp.mean(w**2), lambda w: 0.3 / w.size * cp.sum_squares(w)])
def test_a_kernels_w_has_no_length(penalty):
    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return svm(f, X, y, penalty(f.w)), f

    assert Model(kernel="linear").fit(X, y).certificate_.ok
    with pytest.raises(ValueError, match=r"length of f\.w"):
        Model().fit(X, y)


def test_a_variable_from_outside_is_refused():
    b = cp.Variable(name="b")

    @ps.classifier
    def Model(H, X, y):
        f = H.function("f", intercept=False)
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) + hinge(f(X) + b, y))), lambda Z: f(Z) + b

    with pytest.raises(ValueError, match="made outside"):
        Model().fit(X, y)


def test_numbers_of_rows_are_refused_where_rows_are_dropped_and_numbers_of_columns_are_not():
    @ps.classifier
    def Model(H, X, y, *, sample_weight, rows, columns):
        f = H.function("f")
        cost = cp.sum_squares(f.w) + sample_weight @ cp.pos(1 - cp.multiply(y, f(X)))
        return cp.Problem(cp.Minimize(cost), [cp.multiply(y[rows], f(X[rows])) >= 2, f.w[columns] >= 0]), f

    model, weights = Model(kernel="linear"), np.r_[0, np.ones(35)]
    with pytest.raises(ValueError, match="rows holds numbers of rows"):
        model.fit(X, y, sample_weight=weights, rows=[5, 9], columns=[0])
    model.fit(X, y, sample_weight=weights, rows=np.isin(np.arange(36), [5, 9]), columns=[0])
    assert (y * model.decision_function(X))[[5, 9]].min() >= 2 - 1e-5


def test_a_slack_split_into_two_parts_matches_cvxpy():
    def problem(w, values, y):
        p, q = cp.Variable(len(y), name="p"), cp.Variable(len(y), name="q")
        cost = cp.sum_squares(w) / 2 + cp.sum(p) + 0.3 * cp.sum(q)
        return cp.Problem(cp.Minimize(cost), [1 - cp.multiply(y, values) == p - q, p >= 0, q >= 0])

    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return problem(f.w, f(X), y), f

    model, w = Model(kernel="linear").fit(X, y), cp.Variable(3)
    plain = problem(w, X @ w + cp.Variable(), y)
    assert model.solver_ == "native"
    assert model.certificate_.primal == pytest.approx(plain.solve("CLARABEL"), rel=1e-6)
    for name in "pq":
        assert model.values_[name] == pytest.approx(plain.var_dict[name].value, abs=1e-4)
    for k, constraint in enumerate(plain.constraints):
        assert model.multipliers_[f"constraint_{k}"] == pytest.approx(constraint.dual_value, abs=1e-3)


@pytest.mark.parametrize("spread", [5, 30])
def test_a_graph_with_tiny_weights_matches_cvxpy(spread):
    def cost(w, values, X, y):
        W = rbf_kernel(X)
        return cp.sum_squares(w) / 2 + cp.quad_form(values, cp.psd_wrap(np.diag(W.sum(1)) - W)) + hinge(values, y)

    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return cp.Problem(cp.Minimize(cost(f.w, f(X), X, y))), f

    wide, w = spread * X, cp.Variable(3)
    expected = cp.Problem(cp.Minimize(cost(w, wide @ w + cp.Variable(), wide, y))).solve("CLARABEL")
    assert Model(kernel="linear").fit(wide, y).certificate_.primal == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("C", "factor", "divisor"), [(1, 1.01, 2), (1e-5, 1, 1), (1e-5, 1, 2), (1, 1, 2)])
def test_a_slightly_wrong_dual_by_hand_fails(C, factor, divisor):
    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * hinge(f(X), y))), f

    @Model.attach_dual
    def dual(H, X, y):
        lam = cp.Variable(len(y))
        value = cp.sum(lam) - H.norm_squared(lam, y) / divisor
        return cp.Problem(cp.Maximize(value), [lam >= 0, lam <= C, y @ lam == 0]), factor * cp.multiply(lam, y)

    assert ps.verify(Model(kernel="linear"), 3 * X, y).ok == (factor == 1 and divisor == 2)


def test_a_rule_does_not_follow_the_callers_arrays():
    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return svm(f, X, y), lambda Z: f(Z) - cp.mean(f(X))

    own = X.copy()
    model = Model().fit(own, y)
    before = model.decision_function(X)
    own += 5
    assert np.array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_kernel_may_get_the_weight_zero(kernel):
    @ps.classifier
    def Model(H, X, y):
        f, g = H.function("f"), H.function("g", columns=[1], intercept=False)
        d = cp.Variable(2, nonneg=True, name="d")
        cost = (cp.quad_over_lin(f.w, d[0]) + cp.quad_over_lin(g.w, d[1])) / 2 + hinge(f(X) + g(X), y)
        return cp.Problem(cp.Minimize(cost), [cp.sum(d) == 1]), lambda Z: f(Z) + g(Z)

    model = Model(kernel=kernel).fit(X, y)
    assert model.values_["d"] == pytest.approx([1, 0], abs=1e-5)
    assert model.certificate_.primal == pytest.approx(ps.HingeSVM(kernel=kernel).fit(X, y).certificate_.primal, 1e-5)


def test_weights_that_are_never_used_are_refused():
    @ps.classifier
    def Model(H, X, y, *, sample_weight):
        f = H.function("f")
        return svm(f, X, y), f

    with pytest.raises(ValueError, match="never uses"):
        Model(class_weight={1: 9}).fit(X, y)


@pytest.mark.parametrize("extra", [lambda f, X: np.nan * f.b, lambda f, X: np.r_[np.nan, np.ones(35)] @ cp.pos(f(X))])
def test_a_nan_is_named(extra):
    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return svm(f, X, y, extra(f, X)), f

    with pytest.raises(ValueError, match="holds NaN"):
        Model().fit(X, y)


def test_large_entries_do_not_pass_an_indefinite_kernel_as_rounded():
    K = np.tanh(X @ X.T)
    for spoilt in (K + 1e6, K + np.diag(np.r_[1e8, np.zeros(35)])):
        with pytest.raises(ValueError, match="not positive semidefinite"):
            ps.HingeSVM(kernel="precomputed").fit(spoilt, y)


def test_a_kernel_that_is_never_used_is_refused():
    @ps.classifier
    def Model(H, X, y):
        w = cp.Variable(X.shape[1])
        return cp.Problem(cp.Minimize(cp.sum_squares(w) + hinge(X @ w, y))), lambda Z: Z @ w

    assert Model().fit(X, y).certificate_.ok
    with pytest.raises(ValueError, match="kernel would be ignored"):
        Model(kernel="poly").fit(X, y)
