"""Losses written in cvxpy, against cvxpy's own values and closed forms."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, xlog1py, xlogy
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression

import pinsvm_cvx as ps
from pinsvm_cvx.losses.convex.conic import Conic
from pinsvm_cvx.losses.convex.plq import PLQ

from_cvxpy = ps.Loss.from_cvxpy
inf = np.inf

# Each with its domain and the limits of its slope.
CURVED = {
    "logistic": (lambda u: cp.logistic(u - 1), (-inf, inf), (0, 1)),
    "linex": (lambda u: cp.exp(-u / 2) + u / 2 - 1, (-inf, inf), (-inf, 0.5)),
    "pseudo-Huber": (lambda u: cp.norm(cp.vstack([u, np.ones(u.shape)]), axis=0), (-inf, inf), (-1, 1)),
    "3-norm": (lambda u: cp.hstack([cp.pnorm(cp.hstack([x, 1]), 3) for x in u]), (-inf, inf), (-1, 1)),
    "soft pinball": (lambda u: cp.log_sum_exp(cp.vstack([u, -0.5 * u]), axis=0), (-inf, inf), (-0.5, 1)),
    "power of hinge": (lambda u: cp.pos(u) ** 1.5, (-inf, inf), (0, inf)),
    "quartic": (lambda u: u**4, (-inf, inf), (-inf, inf)),
    "kinked": (lambda u: cp.maximum(cp.exp(u) - 1, -0.3 * u) + cp.huber(u), (-inf, inf), (-2.3, inf)),
    "inverse": (lambda u: cp.inv_pos(3 - u), (-inf, 3), (0, inf)),
    "slow limit": (lambda u: u - cp.log1p(u), (-1, inf), (-inf, 1)),
    "entropy": (lambda u: cp.kl_div(u + 2, 1) - cp.entr(3 - u), (-2, 3), (-inf, inf)),
    "barrier": (lambda u: -cp.log(9 - cp.square(u)), (-3, 3), (-inf, inf)),
    "narrow": (lambda u: -cp.sqrt(cp.minimum(u - 3.1, 3.2 - u)), (3.1, 3.2), (-inf, inf)),
    "xexp": (lambda u: cp.xexp(cp.pos(u)), (-inf, inf), (0, inf)),
}


def cvxpy_values(function, u):
    variable = cp.Variable(len(u), value=u)
    return function(variable).value


def inside(domain, count=41):
    return np.linspace(max(domain[0], -4), min(domain[1], 4), count)[1:-1]


@pytest.mark.parametrize("name", CURVED)
def test_values_domain_and_slopes(name):
    function, domain, slopes = CURVED[name]
    loss, u = from_cvxpy(function), inside(domain)
    assert isinstance(loss.function, Conic)
    assert_allclose(loss(u), cvxpy_values(function, u), rtol=1e-13, atol=1e-15)
    assert_allclose(loss.domain, domain, rtol=1e-14)
    assert_allclose(loss.slopes, slopes, atol=1e-14)
    assert all(loss(end + side) == inf for end, side in zip(domain, (-1, 1), strict=True) if np.isfinite(end))
    for left in (u - 1e-9, u):  # u may be a kink, so the chords end there
        chord = (loss(left + 1e-9) - loss(left)) / 1e-9
        assert_allclose(loss.subgradient(left + 5e-10), [chord, chord], rtol=1e-4, atol=1e-4)


def test_subgradients_at_kinks_and_ends():
    loss = from_cvxpy(lambda u: cp.maximum(cp.exp(u) - 1, -0.3 * u) + cp.abs(u - 1) + cp.norm(u[None] - 2, axis=0))
    low, high = loss.restrict(-1, 2).subgradient([-2, -1, 0, 1, 2, 3])
    assert_allclose(low, [-inf, -inf, -2.3, np.e - 2, np.e**2, inf])
    assert_allclose(high, [-inf, -2.3, -1, np.e, inf, inf])


@pytest.mark.parametrize("name", CURVED)
def test_conjugate_is_tight_and_never_too_low(name):
    loss = from_cvxpy(CURVED[name][0])
    conjugate, u = loss.conjugate(), inside(loss.domain)
    for s in loss.subgradient(u):
        slack = loss(u) + conjugate(s) - s * u
        assert np.all(slack >= 0)
        assert np.all(slack <= 1e-12 * (1 + np.abs(s * u) + np.abs(loss(u))))
        low, high = conjugate.subgradient(s)
        assert np.all((low - 1e-6 <= u) & (u <= high + 1e-6))
    assert np.isfinite(conjugate(np.clip([-100, 0, 100], *loss.slopes))).all()
    assert conjugate.conjugate().function is loss.function


@pytest.mark.parametrize("name", CURVED)
def test_the_cvxpy_form_of_the_conjugate_has_its_values(name):
    loss = from_cvxpy(CURVED[name][0])
    C, s = np.array([0.5, 1.0, 3.0]), loss.subgradient(inside(loss.domain, 5))[0]
    lam = cp.Variable(3)
    total, constraints = loss.function.conjugate_total(lam, C)
    value = cp.Problem(cp.Minimize(total), [*constraints, lam == C * s]).solve(solver="CLARABEL")
    assert value == pytest.approx(C @ loss.conjugate()(s), rel=1e-5, abs=1e-5)


def test_conjugates_against_closed_forms():
    s = np.r_[0, 1e-300, 1e-17, np.linspace(0.001, 0.999, 200), 1 - 1e-16, 1]
    excess = ps.losses.logistic().conjugate()(s) - (xlogy(s, s) + xlog1py(1 - s, -s) + s)
    assert np.all((excess >= 0) & (excess < 1e-12))
    assert_array_equal(ps.losses.logistic().conjugate()([-1e-9, 1 + 1e-9]), inf)
    s = np.r_[-2, np.geomspace(1e-9, 1e9, 50) - 2]
    assert_allclose(ps.losses.linex(2).conjugate()(s), xlogy(s / 2 + 1, s / 2 + 1) - s / 2, rtol=1e-12, atol=1e-12)


def test_a_limit_at_which_the_conjugate_is_infinite_is_left_out():
    loss = from_cvxpy(lambda u: u - cp.log(u))
    s = loss.slopes[1]
    assert s < 1 and loss.conjugate()(1.0) == inf
    assert -1 - np.log(1 - s) <= loss.conjugate()(s) < inf


@pytest.mark.parametrize("name", ["logistic", "kinked", "entropy"])
def test_prox_against_a_solver(name):
    function, z = CURVED[name][0], np.linspace(-6, 6, 7)
    loss, u = from_cvxpy(function), cp.Variable(7)
    cp.Problem(cp.Minimize(0.7 * cp.sum(function(u)) + cp.sum_squares(u - z) / 2)).solve(solver="CLARABEL")
    assert_allclose(loss.prox(z, 0.7), u.value, atol=1e-3)
    s = loss.conjugate().prox(z, 2.0)
    low, high = loss.subgradient((z - s) / 2 + np.array([[-1e-9], [1e-9]]))
    assert np.all((low[0] - 1e-14 <= s) & (s <= high[1] + 1e-14))


def test_algebra_with_piecewise_losses_and_conjugates():
    u = np.linspace(-0.9, 3.1, 41)
    loss = (2 * ps.losses.logistic() + ps.losses.pinball(0.3).restrict(-1, 3) + 1).shift(0.1)
    assert_allclose(loss(u), 2 * np.logaddexp(0, u - 1.1) + np.maximum(u - 0.1, 0.03 - 0.3 * u) + 1)
    assert_allclose(loss.subgradient(0.1), 2 * expit(-1) + np.array([-0.3, 1]))
    assert loss.domain == (-0.9, 3.1) and loss(3.2) == inf
    moved = (3 * ps.losses.linex().conjugate()).shift(1) + ps.losses.least_squares()
    u = u[u > 0]
    assert_allclose(moved(u), 3 * (u * np.log(u) - u + 1) + u**2)
    with pytest.raises(ValueError, match="inf everywhere"):
        from_cvxpy(lambda u: -cp.log(u)).restrict(high=0)


@pytest.mark.parametrize(
    "function",
    [
        cp.pos,
        lambda u: u**1 - 3,
        lambda u: cp.scalene(u, 1, 0.3) + cp.huber(u - 1, 0.3),
        lambda u: cp.square(cp.maximum(u, -u / 3, 0.1)),
        lambda u: cp.maximum(cp.square(u), 2 * u - 1, 0.25),
        lambda u: cp.abs(u) - cp.minimum(1 - cp.square(u), u),
        lambda u: cp.max(cp.vstack([u, 2 * u - 1]), axis=0) + cp.norm1(cp.vstack([u, u - 1]), axis=0),
        lambda u: cp.hstack([cp.sum_squares(x - 1) for x in u]),
        lambda u: -cp.log_normcdf(1 - u),
    ],
)
def test_piecewise_quadratic_expressions_become_exact(function):
    loss, u = from_cvxpy(function), np.linspace(-6, 6, 121)
    assert isinstance(loss.function, PLQ)
    assert_allclose(loss(u), cvxpy_values(function, u), atol=1e-12)


def test_a_large_constant_costs_the_slope_no_digits():
    assert from_cvxpy(lambda u: 0.1 * u + 1e17).slopes == (0.1, 0.1)


numbers = st.integers(-20, 20).map(lambda k: k / 10)
lines = st.tuples(numbers, numbers).map(lambda bc: lambda u: bc[0] * u + bc[1])
polyhedral = st.lists(lines, min_size=1, max_size=3).map(lambda fs: lambda u: cp.maximum(0, *(f(u) for f in fs)))
atoms = st.sampled_from([cp.square, cp.abs, lambda x: cp.huber(x, 0.7)])
terms = st.tuples(atoms, lines | polyhedral).map(lambda pair: lambda u: pair[0](pair[1](u)))


@given(st.lists(terms, min_size=3, max_size=3))
def test_random_piecewise_expressions(parts):
    def function(u):
        return cp.maximum(parts[0](u), parts[1](u) / 3) + parts[2](u)

    loss, u = from_cvxpy(function), np.linspace(-30, 30, 601)
    assert isinstance(loss.function, PLQ)
    assert_allclose(loss(u), cvxpy_values(function, u), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda u: u * u, r"cp\.square\(u\)"),
        (lambda u: cp.multiply(u, u), r"cp\.square\(u\)"),
        (lambda u: 1 / u, r"cp\.inv_pos"),
        (lambda u: cp.minimum(cp.pos(u), 2), "minimum.* not convex.* above the chord.*difference"),
        (lambda u: cp.log(1 + cp.exp(u)), r"cvxpy's rules.*cp\.logistic"),
        (lambda u: cp.pos(u[::-1]), "not elementwise"),
        (cp.cumsum, "not elementwise"),
        (lambda u: cp.pos(u) + 1e-12 * cp.sum(u), "not elementwise"),
        (lambda u: u + cp.max(u), "not elementwise"),
        (lambda u: cp.multiply(np.arange(u.size), cp.pos(u)), "sample_weight"),
        (lambda u: cp.pos(u) / u.size, "length of u"),
        (cp.sum_squares, "turns shape"),
        (lambda u: cp.pos(u)[:, None], "turns shape"),
        (lambda u: u + cp.Variable(), "variable other than u"),
        (lambda u: cp.Parameter(nonneg=True, value=1) * cp.pos(u), "Parameter"),
        (lambda u: cp.huber(u, cp.Parameter(nonneg=True, value=1)), "Parameter"),
        (np.exp, "not NumPy's"),
        (lambda u: max(u, 0), "or Python's"),
        (lambda u: cp.maximum(u, np.inf), "finite"),
        (lambda u: -cp.log(u - 1) - cp.log(-u), "inf everywhere"),
        (lambda u: cp.hstack([cp.sum_largest(cp.hstack([x, 1, -x]), 2) for x in u]), "sum_largest cannot"),
    ],
)
def test_refusals(function, reason):
    with pytest.raises(ValueError, match=reason):
        from_cvxpy(function)


@pytest.mark.parametrize("given", [cp.pos(cp.Variable(3)), "u", lambda u: 3.0])
def test_refuses_what_is_no_function_to_expressions(given):
    with pytest.raises(TypeError):
        from_cvxpy(given)


def test_a_loss_keeps_its_loop_variable_and_pickles():
    made = [from_cvxpy(lambda u: cp.exp(a * u)) for a in (1.0, 2.0)]  # noqa: B023
    copies = pickle.loads(pickle.dumps([*made, made[0].conjugate()]))
    assert_allclose([loss(1.0) for loss in copies], [np.e, np.e**2, -1])
    assert copies[0].fingerprint() == made[0].fingerprint() != made[1].fingerprint()


def test_shapes_nan_and_threads():
    loss = ps.losses.logistic()
    for function in (loss, loss.conjugate(), loss.prox, lambda u: loss.conjugate().subgradient(u)[0]):
        assert [np.shape(function(np.full(shape, 0.5))) for shape in [(), (0,), (2, 3)]] == [(), (0,), (2, 3)]
    assert np.isnan(loss(np.nan)) and np.isnan(loss.conjugate()(np.nan))
    batches = list(np.random.default_rng(0).random((8, 500)))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(loss.conjugate(), batches)), loss.conjugate()(batches))


X, y = make_moons(50, noise=0.3, random_state=0)


@pytest.mark.parametrize("name", ["logistic", "linex", "pseudo-Huber", "power of hinge", "kinked", "barrier"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("R", [None, 0.5])
def test_both_forms_are_certified_and_agree(name, kernel, R):
    loss = from_cvxpy(CURVED[name][0])
    primal, dual = (ps.MarginClassifier(loss, C=3, R=R, kernel=kernel, form=f).fit(X, y) for f in ("primal", "dual"))
    assert primal.certificate_.ok and dual.certificate_.ok
    assert_allclose(primal.decision_function(X), dual.decision_function(X), atol=2e-3)


def test_logistic_is_logistic_regression():
    ours = ps.MarginClassifier(ps.losses.logistic(), C=3, kernel="linear", form="dual").fit(X, y)
    theirs = LogisticRegression(C=3, tol=1e-10).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
