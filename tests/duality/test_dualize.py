"""ps.dualize has no gap on any kind of cone."""

import cvxpy as cp
import numpy as np
import pytest

import pinsvm_cvx as ps


def problems(rng):
    A, b, c = rng.standard_normal((6, 4)), rng.standard_normal(6), rng.standard_normal(4)
    S, x = A.T @ A, cp.Variable(4)
    return {
        "unconstrained": (cp.sum_squares(A @ x - b) + 3, []),
        "linear": (c @ x - 2, [A @ x <= np.abs(b), cp.abs(x) <= 2, cp.sum(x) == 0]),
        "an infinite bound": (c @ x, [x <= np.array([1, np.inf, 1, 1]), x >= -1, cp.sum(x) <= 5]),
        "quadratic": (cp.quad_form(x, S) + c @ x, [x >= 0.1]),
        "second-order": (cp.norm(A @ x - b) + cp.sum(cp.norm(cp.vstack([x, x - c]), axis=0)), [cp.norm(x) <= 0.5]),
        "exponential": (cp.log_sum_exp(A @ x) - cp.sum(cp.entr(x)) + cp.sum(cp.logistic(x - c)), []),
        "power": (cp.sum(cp.power(cp.abs(x - c), 1.7, approx=False)) + cp.pnorm(A @ x, 3, approx=False), []),
        "power of many": (c @ x, [cp.PowConeND(x[:3], x[3] + 1, np.array([0.2, 0.3, 0.5])), x <= 2]),
        "semidefinite": (cp.lambda_max(S - cp.diag(x)) + cp.normNuc(cp.outer(x, c) - S[::-1]), [cp.sum(x) == 1]),
        "log det": (cp.trace(S @ (P := cp.Variable((4, 4), PSD=True))) - cp.log_det(P), []),
        "signs": (cp.sum_squares(cp.Variable(4, nonneg=True) - c) + cp.norm1(cp.Variable(4, nonpos=True) - c), []),
        "bounds": (c @ cp.Variable(4, bounds=[-1, np.arange(4.0)]), []),
        "symmetric": (cp.norm(cp.Variable((4, 4), symmetric=True) - A[:4], "fro"), []),
        "diagonal": (
            cp.sum_squares(cp.Variable((4, 4), diag=True) - S) + cp.norm(cp.Variable((4, 4), NSD=True) - S),
            [],
        ),
        "complex": (cp.norm(A @ cp.Variable(4, complex=True) - b - 1j * b[::-1]), []),
        "parameter": (cp.Parameter(nonneg=True, value=2.0) ** 2 * cp.norm1(x - c) + cp.sum_squares(x), []),
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize("kind", problems(np.random.default_rng(0)))
def test_there_is_no_gap(kind, sense, seed):
    cost, constraints = problems(np.random.default_rng(seed))[kind]
    problem = cp.Problem(cp.Minimize(cost) if sense > 0 else cp.Maximize(-cost), constraints)
    dual = ps.dualize(problem)
    assert type(dual.objective) is not type(problem.objective) and problem.value is None
    assert dual.solve("CLARABEL") == pytest.approx(problem.solve("CLARABEL"), rel=1e-6, abs=1e-6)


def test_the_dual_of_the_dual_has_the_primals_value():
    cost, constraints = problems(np.random.default_rng(0))["second-order"]
    problem = cp.Problem(cp.Minimize(cost), constraints)
    assert ps.dualize(ps.dualize(problem)).solve("CLARABEL") == pytest.approx(problem.solve("CLARABEL"), rel=1e-6)


def test_an_infeasible_problem_has_an_unbounded_dual():
    x = cp.Variable()
    assert ps.dualize(cp.Problem(cp.Minimize(x), [x >= 1, x <= 0])).solve("CLARABEL") == np.inf


@pytest.mark.parametrize(
    ("cost", "cause"),
    [
        (cp.sqrt(cp.Variable()), "not convex"),
        (cp.Variable(boolean=True), "integer"),
        (cp.Parameter() * cp.Variable(), "value"),
    ],
)
def test_what_has_no_dual_is_refused(cost, cause):
    with pytest.raises(ValueError, match=cause):
        ps.dualize(cp.Problem(cp.Minimize(cost)))
