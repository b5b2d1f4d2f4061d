"""Declarations that are easy to write and easy to get a wrong answer from."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import pinsvm_cvx as ps
from pinsvm_cvx.duality.cones import ConeProgram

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


@pytest.mark.parametrize(
    "extra",
    [
        lambda f, X, y: cp.sum_squares(f(X[y == 0])),
        lambda f, X, y: cp.mean(f(X[np.flatnonzero(y == 2)]) ** 2),
        lambda f, X, y: cp.sum(cp.pos(f(X)[y == 0])),
    ],
    ids=["rows", "a mean", "values"],
)
def test_a_label_that_no_row_has_is_refused(extra):
    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return svm(f, X, y, extra(f, X, y)), f

    with pytest.raises(ValueError, match=r"compares y with [02].*−1 and \+1"):
        Model().fit(X, 1 * (y > 0))


def test_any_other_selection_may_be_empty():
    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return svm(f, X, y, cp.sum_squares(f(X[(y == -1) & (X[:, 0] > 99)])), f(X[y * y <= 0]) <= 0), f

    assert Model().fit(X, y).certificate_.primal == pytest.approx(ps.HingeSVM().fit(X, y).certificate_.primal, 1e-5)


SCALED = {
    "bound": lambda k, f, X: k * f(X) <= k * 0.5,
    "one side": lambda k, f, X: k * (f(X) - 0.5) <= 0,
    "some rows": lambda k, f, X: cp.multiply(np.where(X[:, 0] > 0, k, 1), f(X) - 0.5) <= 0,
    "matrix": lambda k, f, X: (k * X.T) @ f(X) == 0,
    "sum": lambda k, f, X: cp.sum(f(X) - 1) / (1 / k) == 0,
    "intercept": lambda k, f, X: k * (f.b - 1) >= 0,
    "rows and intercept": lambda k, f, X: k * (f(X) - f.b - 0.3) <= 0,
    "weights": lambda k, f, X: k * f.w <= k * 0.2,
    "another variable": lambda k, f, X: k * (f(X) - cp.Variable(bounds=[0, 0.5])) <= 0,
    "norm": lambda k, f, X: k * cp.norm(f.w) <= k * 0.3,
    "cone": lambda k, f, X: cp.SOC(cp.Constant(k * 0.3), k * f.w),
}


def fitted_and_plain(constraint, has_cones, factor=1e-9, **options):
    """The model with the constraint times the factor, and the optimum of plain cvxpy without that factor."""

    def problem(f, X, y, k):
        return svm(f, X, y, cp.norm(f.w) if has_cones else 0, constraint(k, f, X))

    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return problem(f, X, y, factor), f

    def plain(rows):
        return rows @ plain.w + plain.b

    plain.w, plain.b = cp.Variable(3), cp.Variable()
    return Model(kernel="linear", **options).fit(X, y), problem(plain, X, y, 1.0).solve("CLARABEL")


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("has_cones", [True, False])
@pytest.mark.parametrize("constraint", SCALED.values(), ids=SCALED)
def test_a_constraint_times_a_tiny_factor_matches_cvxpy(constraint, has_cones, form):
    model, optimum = fitted_and_plain(constraint, has_cones, form=form)
    assert model.certificate_.ok and model.certificate_.primal == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("has_cones", [True, False])
def test_each_term_of_infinite_cost_is_a_constraint(has_cones):
    @ps.classifier
    def Model(H, X, y, is_split=True):
        f = H.function("f")
        cost = cp.norm(f.w) if has_cones else cp.sum_squares(f.w)
        if not is_split:
            return cp.Problem(cp.Minimize(cost), [cp.multiply(y, f(X)) >= 1]), f
        cost += np.inf * cp.sum(cp.pos(1 - f(X[y > 0]))) + np.inf * cp.sum(-cp.minimum(-f(X[y < 0]) - 1, 0))
        return cp.Problem(cp.Minimize(cost)), f

    split, whole = (Model(is_split, gamma=2.0).fit(X, y) for is_split in (True, False))
    assert split.certificate_.primal == pytest.approx(whole.certificate_.primal, rel=1e-5)
    assert [len(split.multipliers_[name]) for name in ("infinite_cost", "infinite_cost_2")] == [sum(y > 0), sum(y < 0)]


def test_a_label_may_not_be_another_constraints_default_name():
    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return svm(f, X, y, 0, (f(X) <= 0.5).set_label("constraint_1"), f.b >= 0), f

    with pytest.raises(ValueError, match="two constraints named 'constraint_1'"):
        Model().fit(X, y)


@pytest.mark.parametrize("constraint", SCALED.values(), ids=SCALED)
def test_a_tiny_constraint_that_the_solver_ignores_is_not_certified(constraint, monkeypatch):
    build = ConeProgram.__init__

    def without_the_constraint(self, problem):
        build(self, cp.Problem(problem.objective, problem.constraints[1:]))

    monkeypatch.setattr(ConeProgram, "__init__", without_the_constraint)
    with pytest.warns(UserWarning, match="primal_feasibility"):
        fitted_and_plain(constraint, has_cones=True)


def test_a_tiny_bound_on_the_intercept_holds_with_a_kernel():
    @ps.classifier
    def Model(H, X, y):
        f = H.function("f")
        return svm(f, X, y, 0, SCALED["intercept"](1e-9, f, X)), f

    assert Model().fit(X, y).values_["f.b"] == pytest.approx(1, abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*not certified")
@pytest.mark.parametrize("factor", [1e6, 1e9])
def test_a_cone_times_a_huge_factor_is_certified_only_at_the_optimum(factor):
    model, optimum = fitted_and_plain(SCALED["cone"], has_cones=False, factor=factor, form="primal")
    assert model.certificate_.ok == (model.certificate_.primal == pytest.approx(optimum, rel=1e-5))
