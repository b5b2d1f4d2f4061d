"""check_kkt passes right answers, and fails wrong ones on the right condition."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy_problems import PROBLEMS
from sklearn.datasets import make_moons

import pinsvm_cvx as ps
from pinsvm_cvx.checks.tape import value_of

pytestmark = pytest.mark.filterwarnings("ignore:Reading from a sparse", "ignore:Solution may be inaccurate")


def solved(problem, **options):
    problem.solve(solver="CLARABEL", **options)
    return problem


def multiply(variable, factor):
    value = value_of(variable)
    variable.save_value(value * factor)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_solution_passes_and_a_moved_one_fails(name):
    problem = solved(PROBLEMS[name]())
    before = problem.objective.value
    assert (report := ps.check_kkt(problem)).ok, report
    assert problem.objective.value == before
    for variable in problem.variables():
        multiply(variable, 1.03)
    assert not ps.check_kkt(problem).ok


@pytest.mark.parametrize("name", [name for name, make in PROBLEMS.items() if make().constraints])
def test_wrong_multipliers_fail(name):
    problem = solved(PROBLEMS[name]())
    for constraint in problem.constraints:
        for multiplier in constraint.dual_variables:
            multiplier.save_value(-multiplier.value - 0.5)
    report = ps.check_kkt(problem)
    only_equalities = all(isinstance(constraint, cp.constraints.Equality) for constraint in problem.constraints)
    assert "stationarity" in report.failed if only_equalities else "dual_feasibility" in report.failed
    assert "primal_feasibility" not in report.failed


@pytest.mark.parametrize("name", ["quadratic_program", "lasso", "svm_dual", "semidefinite", "psd_variable"])
def test_the_default_solvers_pass(name):
    problem = PROBLEMS[name]()
    problem.solve()
    assert ps.check_kkt(problem).ok


@pytest.mark.parametrize("name", ["hinge_svm", "svm_dual", "lasso", "nested_kinks", "group_lasso", "matrix_variable"])
def test_problems_large_enough_for_sparse_jacobians(name):
    problem = solved(PROBLEMS[name](110))
    assert ps.check_kkt(problem).ok
    for variable in problem.variables():
        multiply(variable, 1.1)
    assert not ps.check_kkt(problem).ok


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize("worth", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize(
    ("centre", "point", "multiplier", "failed"),
    [
        (0, 1.0, 2.0, []),
        (0.9, 0.9, 0.0, ["primal_feasibility"]),
        (2, 1.0, -2.0, ["dual_feasibility"]),
        (0, 1.0, 2.1, ["stationarity"]),
        (0, 1.1, 2.2, ["complementarity"]),
    ],
)
def test_each_condition_fails_alone_at_any_scale(unit, worth, centre, point, multiplier, failed):
    x = cp.Variable(value=point * unit)
    bound = x >= unit
    bound.dual_variables[0].value = multiplier * worth / unit
    problem = cp.Problem(cp.Minimize(worth * cp.square(x / unit - centre) + 1e9 * worth), [bound])
    assert ps.check_kkt(problem).failed == failed


def test_a_flipped_w_fails_at_tiny_C():
    X, y = make_moons(40, random_state=0)
    w = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 1e-6 * cp.sum(cp.pos(1 - (2 * y - 1)[:, None] * X @ w))))
    w.value = 1e-6 * (2 * y - 1) @ X
    assert ps.check_kkt(problem).ok
    w.value = -w.value
    assert ps.check_kkt(problem).failed == ["stationarity"]


@pytest.mark.parametrize(
    "build",
    [
        lambda x: cp.Problem(cp.Minimize(cp.sum_squares(x)), [x >= -1]),
        lambda x: cp.Problem(cp.Minimize(cp.sum(x)), [x >= 0]),
        lambda x: cp.Problem(cp.Minimize(cp.norm(x))),
        lambda x: cp.Problem(cp.Minimize(cp.sum(cp.pos(x - 1)))),
        lambda x: cp.Problem(cp.Minimize(0), [x >= 1, cp.sum(x) <= 9]),
        lambda x: cp.Problem(cp.Minimize(cp.square(x[0] - 1)), [x <= 5, x >= -5]),
    ],
)
def test_solutions_at_which_every_term_vanishes_pass(build):
    assert (report := ps.check_kkt(solved(build(cp.Variable(3))))).ok, report


@pytest.mark.parametrize("point", [[-0.1, 1.0], [np.nan, 1.0]])
def test_attributes_count_as_constraints(point):
    x = cp.Variable(2, nonneg=True)
    x.save_value(np.array(point))
    assert "primal_feasibility" in ps.check_kkt(cp.Problem(cp.Minimize(cp.sum_squares(x - [-0.1, 1])))).failed


def test_constraints_inside_the_objective():
    x = cp.Variable(3)
    problem = solved(cp.Problem(cp.Minimize(cp.sum_squares(x - 1) + cp.transforms.indicator([x <= 0]))))
    assert ps.check_kkt(problem).ok
    x.value = x.value - 0.1
    assert ps.check_kkt(problem).failed == ["stationarity"]


@pytest.mark.skipif(not hasattr(cp, "RSOC"), reason="this cvxpy has no rotated cone")
def test_rotated_cone():
    x, t = cp.Variable(3), cp.Variable()
    problem = solved(cp.Problem(cp.Minimize(t - cp.sum(x)), [cp.RSOC(t, 2.0, x)]))
    assert ps.check_kkt(problem).ok
    t.value *= 0.9
    assert "primal_feasibility" in ps.check_kkt(problem).failed


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize(
    "model",
    [
        ps.HingeSVM(),
        ps.EpsPinSVM(C=10),
        ps.RRMM(R=1.1),
        ps.MarginClassifier(ps.losses.huber_pinball(), R=1.1),
        ps.MarginClassifier(ps.losses.logistic(), kernel="linear"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_models_own_problems(model, form):
    X, y = make_moons(40, noise=0.3, random_state=0)
    assert (report := ps.check_kkt(solved(getattr(model, form)(X, y)))).ok, report
    assert not ps.check_kkt(solved(getattr(model, form)(X, y), max_iter=3)).ok


def test_what_cannot_be_checked():
    x = cp.Variable()
    with pytest.raises(ValueError, match="not been solved"):
        ps.check_kkt(cp.Problem(cp.Minimize(x)))
    with pytest.raises(ValueError, match="integer"):
        ps.check_kkt(cp.Problem(cp.Minimize(cp.Variable(integer=True))))
    with pytest.raises(ValueError, match="not convex"):
        ps.check_kkt(cp.Problem(cp.Maximize(cp.square(x))))
    with pytest.raises(TypeError, match="certificate_"):
        ps.check_kkt(ps.PinSVM())
    report = ps.check_kkt(solved(cp.Problem(cp.Minimize(x), [x >= 1, x <= 0])))
    assert not report and "infeasible" in str(report)
    x.value = 1.0
    report = ps.check_kkt(cp.Problem(cp.Minimize(x), [x >= 1]))
    assert report.stationarity == np.inf and "no multiplier" in report._repr_html_()


def test_a_bound_of_infinity_needs_no_multiplier():
    x = cp.Variable(3)
    problem = solved(cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [x <= np.array([0, np.inf, 2])]))
    assert ps.check_kkt(problem).ok
    x.value = x.value - [0, 0.1, 0]
    assert ps.check_kkt(problem).failed == ["stationarity"]


SEPARABLE = {
    "sum": lambda w, u: cp.sum(cp.pos(u)),
    "weighted": lambda w, u: 1e4 * cp.sum(cp.pos(u)),
    "squares": lambda w, u: cp.sum_squares(cp.pos(u)),
    "largest": lambda w, u: cp.max(cp.pos(u)),
    "norm": lambda w, u: cp.norm(cp.pos(u)),
    "hard margin": lambda w, u: cp.sum_squares(w) / 2 + 1e4 * cp.sum(cp.pos(u)),
}


@pytest.mark.parametrize("cost", SEPARABLE.values(), ids=SEPARABLE)
@pytest.mark.parametrize(("m", "d"), [(10, 2), (40, 5), (200, 3)])
def test_a_loss_that_is_zero_on_separable_rows(cost, m, d):
    y = np.repeat([1.0, -1.0], m // 2)
    X = np.random.default_rng(m).normal(size=(m, d)) + 4 * y[:, None]
    w, b, u = cp.Variable(d), cp.Variable(), cp.Variable(m)
    definition = u == 1 - cp.multiply(y, X @ w + b)
    problem = solved(cp.Problem(cp.Minimize(cost(w, u)), [definition]))
    assert (report := ps.check_kkt(problem)).ok, report

    multiplier = definition.dual_variables[0]
    multiplier.save_value((right := multiplier.value) + (10.0 if cost is SEPARABLE["weighted"] else 0.05))
    assert "stationarity" in ps.check_kkt(problem).failed
    multiplier.save_value(right)

    shrink = 0.95 / (1 - u.value.max())  # the closest row moves to a margin of 0.95, and the point stays feasible
    w.value, b.value, u.value = shrink * w.value, shrink * b.value, 1 - shrink * (1 - u.value)
    assert "stationarity" in ps.check_kkt(problem).failed
