"""check_dual names each kind of mistake in a derivation."""

import runpy
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import pinsvm_cvx as ps

X = np.random.default_rng(0).normal(size=(20, 2)) + np.repeat([[1.0], [-1.0]], 10, axis=0)
y = np.repeat([1.0, -1.0], 10)
ONE = {"C": 2.0, "tau": 0.4}


def primal(X, y, C, tau):
    w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(y))
    u = 1 - cp.multiply(y, X @ w + b)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), [xi >= u, xi >= -tau * u])


def dual(change=lambda objective, lam: objective, box=lambda lam, C, tau: [lam >= -tau * C, lam <= C]):
    def build(X, y, C, tau):
        lam = cp.Variable(len(y))
        objective = cp.sum(lam) - cp.sum_squares(X.T @ cp.multiply(y, lam)) / 2
        return cp.Problem(cp.Maximize(change(objective, lam)), [y @ lam == 0, *box(lam, C, tau)])

    return build


MISTAKES = [
    ("ok", dual()),
    ("unbounded", dual(box=lambda lam, C, tau: [])),
    ("infeasible", dual(box=lambda lam, C, tau: [lam <= -tau * C, lam >= C])),
    ("weak duality broken", dual(box=lambda lam, C, tau: [lam >= -C, lam <= C])),
    ("gap", dual(box=lambda lam, C, tau: [lam >= 0, lam <= C])),
    ("constant offset", dual(lambda objective, lam: objective - 3)),
]


@pytest.mark.parametrize(("verdict", "builder"), MISTAKES)
def test_one_instance(verdict, builder):
    report = ps.check_dual(primal(X, y, **ONE), builder(X, y, **ONE))
    assert (report.verdict, report.ok) == (verdict, verdict == "ok")
    assert report.ok or verdict in str(report)


@pytest.mark.parametrize(("verdict", "builder"), MISTAKES)
def test_a_sweep(verdict, builder):
    report = ps.check_dual(primal, builder, ONE)
    assert report.verdict == verdict and len(report.cases) == 6
    if not report.ok:
        case = report.case
        assert len(case.y) <= 4
        assert not ps.check_dual(primal(case.X, case.y, **ONE), builder(case.X, case.y, **ONE)).ok


def test_a_sweep_finds_what_one_instance_hides():
    careless = dual(box=lambda lam, C, tau: [lam >= -C, lam <= C])
    assert ps.check_dual(primal(X, y, 1e-3, 0.4), careless(X, y, 1e-3, 0.4)).unreached == (
        "constraint 1 of the primal",
    )
    hidden = ps.check_dual(primal, careless, {"C": 1e-3, "tau": 0.4}, data=[(X, y)], loss=ps.losses.pinball)
    assert hidden.ok and "piece 1 of 2 of the loss, u ≤ 0" in str(hidden)
    found = ps.check_dual(primal, careless, loss=ps.losses.pinball)
    assert found.verdict == "weak duality broken" and not found.unreached


def test_a_dual_written_as_a_minimisation():
    right = dual()(X, y, **ONE)
    report = ps.check_dual(primal(X, y, **ONE), cp.Problem(cp.Minimize(-right.objective.expr), right.constraints))
    assert report.ok and "opposite sign" in str(report)


def test_the_roles_can_be_exchanged():
    assert ps.check_dual(dual()(X, y, **ONE), primal(X, y, **ONE)).ok
    assert ps.check_dual(MISTAKES[4][1](X, y, **ONE), primal(X, y, **ONE)).verdict == "gap"


def test_no_optimum_is_no_pass():
    report = ps.check_dual(primal, dual(), {"C": 1.0, "tau": -0.9}, data=[(X[:13], y[:13])])
    assert report.verdict == "no optimum" and not report.ok


def test_the_models_own_problems():
    model = ps.MarginClassifier(ps.losses.soft_spread(R=50), C=3)
    report = ps.check_dual(model.primal(X, y), model.dual(X, y), loss=model.loss)
    assert report.ok and [part[-7:] for part in report.unreached] == ["u ≤ −49", " u ≥ 51"]


def test_the_papers_printed_duals_are_caught():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "printed_duals.py"))
    verdicts = {name: report.verdict for name, report in example["reports"].items()}
    assert verdicts == {"printed_17": "unbounded", "printed_18": "constant offset", "corrected_18": "ok"}
    assert "dual − primal = m·C·epsilon." in str(example["reports"]["printed_18"])
    single = ps.check_dual(*(example[name](X, y, 2.0, 0.4, 0.1) for name in ("primal_16", "printed_18")))
    assert single.verdict == "constant offset" and single.case.offset == pytest.approx(20 * 2.0 * 0.1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"dual": dual()(X, y, **ONE)}, TypeError, "two cvxpy problems"),
        ({"dual": lambda X, y: 3}, TypeError, "dual must be a cvxpy Problem"),
        ({"dual": lambda X, y: cp.Problem(cp.Maximize(cp.Variable() ** 2))}, ValueError, "not convex"),
        ({"dual": lambda X, y, nu: None}, ValueError, "'nu'"),
        ({"parameters": {"tua": [1]}}, ValueError, "'tua'"),
        ({"parameters": {"C": []}}, ValueError, "'C'"),
        ({"data": [(X, y > 0)]}, ValueError, "−1 or \\+1"),
        ({"data": (X, y)}, ValueError, "list of pairs"),
        ({"solver": "none"}, ValueError, "solver must be"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        ps.check_dual(**{"primal": primal, "dual": dual()} | arguments)


def test_a_builder_that_ignores_the_scale_of_x_does_not_turn_a_gap_into_an_offset():
    right, tight = ps.PinSVM(tau=0.5, gamma="scale"), ps.PinSVM(tau=0.1, gamma="scale")
    assert ps.check_dual(right.primal, tight.dual).verdict == "gap"


def test_sparse_data_is_swept():
    assert ps.check_dual(primal, dual(), ONE, data=[(sparse.csr_array(X), y)]).ok
