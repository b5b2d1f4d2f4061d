"""The five models against LIBSVM, each other, and their own cvxpy problems."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs, every_route, five, name
from sklearn.datasets import load_breast_cancer
from sklearn.svm import SVC, SVR

import pinsvm_cvx as ps
from pinsvm_cvx.checks.verification import with_binding_bound


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("data", ["cancer", "ionosphere", "statlog", "haberman"])
def test_every_model_form_and_solver_is_certified_on_real_data(request, data, kernel):
    if data == "cancer":  # it comes with scikit-learn, so a plain clone has it
        rows = ps.experiments.Dataset(data, *load_breast_cancer(return_X_y=True)).subsample(300)
    else:
        rows = ps.read_data(request.getfixturevalue("shared_data") / "uci" / f"{data}.csv")
    X, y = rows.scaled("standard")
    models = five(kernel=kernel)[:3] + [with_binding_bound(m, X, y) for m in five(ps.Relative(0.5), kernel=kernel)[3:]]
    if (data, kernel) == ("haberman", "linear"):  # pin-SVM's f is the constant 1 here, so only R < 1 binds
        models[4].R = 0.9
    report = ps.verify(models, X, y)
    assert report.ok, report
    assert [attempt.status for attempt in report.attempts] == ["ok"] * 30
    assert all(len(attempt.certificate.at_bound) for attempt in report.attempts[18:])
    assert max(attempt.difference for attempt in report.attempts) < 5e-3


@every_route
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_the_three_libsvm_identities(route, kernel):
    (X, y), (Z, _) = blobs(80, shift=0.6), blobs(seed=1)
    shared = dict(C=2.0, kernel=kernel, gamma=0.3, coef0=1.0, tol=1e-9)
    pairs = [
        (ps.HingeSVM(**shared), SVC(**shared).fit(X, y).decision_function(Z)),
        (ps.PinSVM(tau=1, **shared), SVR(epsilon=0, **shared).fit(X, y).predict(Z)),
        (ps.EpsPinSVM(tau=1, epsilon=0.2, **shared), SVR(epsilon=0.2, **shared).fit(X, y).predict(Z)),
    ]
    for model, expected in pairs:
        assert_allclose(model.set_params(**route).fit(X, y).decision_function(Z), expected, atol=1e-4)


@every_route
@pytest.mark.parametrize(
    ("general", "special"),
    [
        (ps.PinSVM(tau=0), ps.HingeSVM()),
        (ps.RRMM(tau=0, R=1.2), ps.RMM(R=1.2)),
        (ps.EpsPinSVM(epsilon=0), ps.PinSVM()),
        (ps.EpsPinSVM(tau=0, epsilon=0), ps.HingeSVM()),
        (ps.RMM(R=50), ps.HingeSVM()),
        (ps.RRMM(R=50), ps.PinSVM()),
    ],
    ids=repr,
)
def test_reductions(route, general, special):
    X, y = blobs()
    first, second = (model.set_params(tol=1e-9, **route).fit(X, y) for model in (general, special))
    assert_allclose(first.decision_function(X), second.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "precomputed", lambda A, B: (1 + A @ B.T) ** 2])
@pytest.mark.parametrize("model", five(), ids=name)
def test_the_returned_problems_have_the_fitted_optimum(model, kernel):
    X, y = blobs()
    X, weights = X @ X.T if kernel == "precomputed" else X, np.linspace(0.5, 2, len(y))
    fitted = model.set_params(kernel=kernel).fit(X, y, weights)
    primal, dual = model.primal(X, y, weights), model.dual(X, y, weights)
    assert primal.value is None
    assert {"w", "b", "xi"} <= set(primal.var_dict) and "lambda" in dual.var_dict
    assert_allclose([primal.solve("CLARABEL"), dual.solve("CLARABEL")], fitted.certificate_.primal, rtol=2e-6)
    assert_allclose(dual.constraints[-1].dual_value, fitted.intercept_[0], atol=1e-3)


def test_a_constraint_can_be_added():
    X, y = blobs()
    problem = ps.PinSVM(kernel="linear").primal(X + 1000, y)
    w, b = problem.var_dict["w"], problem.var_dict["b"]
    cp.Problem(problem.objective, [*problem.constraints, w[1] == 0]).solve("CLARABEL")
    alone = ps.PinSVM(kernel="linear").fit(X[:, :1] + 1000, y)
    assert_allclose([w.value[0], b.value], [alone.coef_[0, 0], alone.intercept_[0]], rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "constraints"),
    [
        (ps.HingeSVM(), {"alpha": 1, "gamma": 1}),
        (ps.PinSVM(tau=0.4), {"alpha": 1, "beta": 0.4}),  # the paper divides β's constraint by τ
        (ps.EpsPinSVM(tau=0.4), {"alpha": 1, "beta": 0.4, "gamma": 1}),
        (ps.RMM(R=1.05), {"alpha": 1, None: 1, "mu": 1, "nu": 1}),
    ],
    ids=repr,
)
def test_the_papers_multipliers_are_those_of_the_primal_constraints(model, constraints):
    X, y = blobs(25)
    multipliers = model.set_params(gamma=2.0, tol=1e-10).fit(X, y).multipliers_
    problem = model.primal(X, y)
    problem.solve("CLARABEL", tol_gap_rel=1e-11, tol_gap_abs=1e-11)
    for (key, factor), constraint in zip(constraints.items(), problem.constraints, strict=False):
        if key:
            assert_allclose(multipliers[key], factor * constraint.dual_value, atol=1e-4)


@pytest.mark.parametrize("R", [0.8, 1.005])
def test_rrmm_multipliers_are_the_dual_variables(R):
    X, y = blobs(25)
    model = ps.RRMM(R=R, gamma=2.0, tol=1e-10).fit(X, y)
    problem = model.dual(X, y)
    problem.solve("CLARABEL", tol_gap_rel=1e-11, tol_gap_abs=1e-11)
    assert len(model.certificate_.at_bound)
    for key, values in model.multipliers_.items():
        assert_allclose(values, problem.var_dict[key].value, atol=1e-4)


@pytest.mark.parametrize("solver", ["scs", "highs", "piqp"])
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_other_solvers(solver, form):
    if solver.upper() not in cp.installed_solvers():
        pytest.skip(f"{solver} is not installed")
    X, y = blobs()
    for model in five(solver=solver, form=form, kernel="linear"):
        assert model.fit(X, y).certificate_.ok and model.solver_ == solver


@every_route
@pytest.mark.parametrize("loss", [ps.losses.ramp(1.5), ps.losses.truncated_pinball(0.5, 0.3)], ids=repr)
def test_the_concave_convex_procedure_descends_through_certified_steps(route, loss):
    X, y = blobs(60, shift=1.5)
    y[:4] *= -1
    model = ps.MarginClassifier(loss, kernel="linear", **route).fit(X, y)
    certificate = model.certificate_
    assert certificate.ok and len(certificate.steps) > 1 and all(step.ok for step in certificate.steps)
    assert np.all(np.diff(certificate.objectives) <= 0) and "local" in str(certificate)

    def objective(v):
        return 0.5 * v[:2] @ v[:2] + loss(1 - y * (X @ v[:2] + v[2])).sum()

    v = np.r_[model.coef_[0], model.intercept_]
    assert_allclose([certificate.objectives[-1], certificate.primal], objective(v))
    nearby = v + 1e-3 * np.random.default_rng(0).standard_normal((200, 3))
    assert min(map(objective, nearby)) >= objective(v) * (1 - 1e-6)


@pytest.mark.parametrize("text", ["log(1 + exp(-u))", "max(0, 1 - u)"])
def test_a_loss_that_is_written_in_the_margin_is_pointed_out(text):
    with pytest.warns(UserWarning, match="function of u = 1 − y·f"):
        ps.MarginClassifier(ps.Loss.from_formula(text)).fit(*blobs())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", ["hinge", "pinball", "least_squares", "logistic", "ramp", "wave"])
def test_a_published_loss_is_not_taken_for_one_in_the_margin(loss):
    assert ps.MarginClassifier(getattr(ps.losses, loss)()).fit(*blobs()).certificate_.ok
