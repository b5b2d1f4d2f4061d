"""Convex analysis on random piecewise linear-quadratic losses, the derived duals, the catalogue and families."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import huber
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV

import pinsvm_cvx as ps
from pinsvm_cvx.losses.convex.plq import PLQ
from pinsvm_cvx.losses.lookup import CATALOGUE

U = np.linspace(-5, 5, 201)
X, y = make_blobs([14, 16], centers=[[-1, -1], [1, 1]], cluster_std=1.5, random_state=0)


@st.composite
def plq_losses(draw, bounded_below=False):
    """A loss, and the same function computed without it: a line plus one-sided ramps and parabolas."""
    tenths = st.integers(-30, 30).map(lambda k: k / 10)
    sizes = st.integers(0, 8).map(lambda k: k / 4)
    slope, level = 0.0 if bounded_below else draw(tenths), draw(tenths)
    bends = draw(st.lists(st.tuples(tenths, st.sampled_from([-1, 1]), sizes, sizes), min_size=1, max_size=4))
    low, high = draw(st.sampled_from([-np.inf, -2.0, 0.3])), draw(st.sampled_from([np.inf, 1.5, 4.0]))
    loss = ps.Loss.from_lines([(slope, level)])
    for at, side, b, a in bends:
        loss += ps.Loss.from_pieces([0], [(0, 0, 0), (a, side * b, 0)][::side]).shift(at)

    def plain(u):
        runs = [(np.maximum(side * (u - at), 0), b, a) for at, side, b, a in bends]
        value = slope * u + level + sum(b * run + a * run**2 for run, b, a in runs)
        return np.where((low <= u) & (u <= high), value, np.inf)

    return loss.restrict(low, high), plain


@given(plq_losses())
def test_the_conjugate_of_the_conjugate_is_the_loss(case):
    loss, plain = case
    dual = loss.conjugate().function
    fresh = PLQ(dual.u, dual.s, dual.left, dual.right, dual.value)  # one that does not remember its origin
    assert_allclose(fresh.conjugate()(U), plain(U), atol=1e-10)


@given(plq_losses())
def test_fenchel_young(case):
    loss, plain = case
    u = U[np.isfinite(plain(U))]
    s = np.linspace(-20, 20, 81)[:, None]
    assert np.all(plain(u) + loss.conjugate()(s) >= s * u - 1e-10)
    low, high = np.clip(loss.subgradient(u), -100, 100)
    for s in (low, (low + high) / 2, high):
        assert_allclose(plain(u) + loss.conjugate()(s), s * u, atol=1e-9)


@given(plq_losses(), st.sampled_from([0.01, 1.0, 30.0]))
def test_moreau(case, step):
    loss, plain = case
    near = loss.prox(U, step)
    assert_allclose(near + step * loss.conjugate().prox(U / step, 1 / step), U, atol=1e-10)
    rivals = np.linspace(-50, 50, 4001)[:, None]
    least = (step * plain(rivals) + (rivals - U) ** 2 / 2).min(axis=0)
    assert np.all(step * plain(near) + (near - U) ** 2 / 2 <= least + 1e-9)


@settings(max_examples=25)
@given(plq_losses(bounded_below=True), st.sampled_from(["linear", "rbf"]), st.sampled_from([0.1, 5.0]))
def test_strong_duality(case, kernel, C):
    loss, plain = case
    model, weights = ps.MarginClassifier(loss, C=C, kernel=kernel), 1 + np.arange(len(y)) % 3
    primal, dual = model.primal(X, y, weights), model.dual(X, y, weights)
    assert primal.solve(solver="CLARABEL") == pytest.approx(dual.solve(solver="CLARABEL"), rel=1e-6, abs=1e-6)
    w, u = primal.var_dict["w"].value, np.clip(primal.var_dict["u"].value, *loss.domain)
    assert w @ w / 2 + C * weights @ plain(u) == pytest.approx(primal.value, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("written", "loss", "R"),
    [
        (ps.HingeSVM(), lambda u: cp.pos(u), None),
        (ps.PinSVM(tau=0.3), lambda u: cp.maximum(u, -0.3 * u), None),
        (ps.EpsPinSVM(tau=0.3, epsilon=0.1), lambda u: cp.maximum(u - 0.1, 0, -0.3 * u - 0.1), None),
        (ps.RMM(R=1.1), lambda u: cp.pos(u), 1.1),
        (ps.RRMM(tau=0.3, R=1.1), lambda u: cp.maximum(u, -0.3 * u), 1.1),
    ],
)
def test_the_derived_dual_is_the_one_written_by_hand(written, loss, R, kernel):
    """Not only at the optimum: held at any λ, the two take the same value."""
    derived = ps.MarginClassifier(ps.Loss.from_cvxpy(loss), C=3, R=R, kernel=kernel)
    duals = [model.dual(X, y) for model in (derived, clone(written).set_params(C=3, kernel=kernel))]
    assert duals[0].solve(solver="CLARABEL") == pytest.approx(duals[1].solve(solver="CLARABEL"), rel=1e-7)
    signs, rng = 2.0 * y - 1, np.random.default_rng(0)
    for low, high in [(0.5, 2.5), (-0.6, 2.5), (-5, 9)]:
        lam = rng.uniform(low, high, len(y))
        lam -= signs * (signs @ lam) / len(y)
        held = [cp.Problem(dual.objective, [*dual.constraints, dual.var_dict["lambda"] == lam]) for dual in duals]
        assert held[0].solve(solver="CLARABEL") == pytest.approx(held[1].solve(solver="CLARABEL"), rel=1e-7)


def pinball(u, tau):
    return np.where(u >= 0, u, -tau * u)


def huber_pinball(u, tau, delta):
    return np.where(u >= 0, huber(delta, u), huber(tau * delta, u)) / delta


CLOSED_FORMS = {
    "hinge": ((), lambda u: u.clip(0)),
    "pinball": ((-0.2,), lambda u: pinball(u, -0.2)),
    "eps_pinball": ((0.4, 0.2), lambda u: pinball(u - u.clip(-0.5, 0.2), 0.4)),
    "generalized_pinball": ((2, 0.4, 0.6, 0.2), lambda u: 2 * (u - 0.3).clip(0) + 0.4 * (-u - 0.5).clip(0)),
    "squared_hinge": ((), lambda u: u.clip(0) ** 2),
    "least_squares": ((), lambda u: u**2),
    "asymmetric_least_squares": ((0.7,), lambda u: np.where(u >= 0, 0.7, 0.3) * u**2),
    "huber_hinge": ((0.3,), lambda u: huber(0.3, u.clip(0)) / 0.3),
    "huber_pinball": ((0.4, 0.3), lambda u: huber_pinball(u, 0.4, 0.3)),
    "soft_spread": ((0.4, 1.5, 3), lambda u: pinball(u, 0.4) + 3 * (np.abs(1 - u) - 1.5).clip(0)),
    "logistic": ((), lambda u: np.log(1 + np.exp(u - 1))),
    "linex": ((-0.7,), lambda u: np.exp(-0.7 * u) + 0.7 * u - 1),
    "ramp": ((1.5,), lambda u: u.clip(0, 1.5)),
    "truncated_pinball": ((0.4, 2), lambda u: pinball(u.clip(-2), 0.4)),
    "rescaled_pinball": ((0.3, 2.0), lambda u: np.expm1(-np.maximum(u, -0.3 * u) / 2) / np.expm1(-0.5)),
    "bounded_quantile": ((0.3, 2.0), lambda u: 1 - 1 / (1 + 2 * np.maximum(u, -0.3 * u))),
    "c_loss": ((0.5,), lambda u: 1 - np.exp(-2 * u**2)),
    "roboss": ((2.0, 3.0), lambda u: np.where(u > 0, 3 * (1 - (2 * u + 1) * np.exp(-2 * u)), 0)),
    "wave": ((-0.5, 3.0), lambda u: u**2 / (np.exp(u / 2) + 3 * u**2)),
    "guardian": ((2.0,), lambda u: 1 - 1 / (1 + u * np.expm1(2 * u))),
    "dwd": ((2.0,), lambda u: np.where(1 - u <= 2 / 3, u, 4 / (27 * np.maximum(1 - u, 0.5) ** 2))),
    "odm": ((0.3, 0.6), lambda u: np.maximum(u - 0.3, 0) ** 2 + 0.6 * np.minimum(u + 0.3, 0) ** 2),
}


@pytest.mark.parametrize("name", CATALOGUE)
def test_the_catalogue_against_closed_forms(name):
    parameters, closed_form = CLOSED_FORMS[name]
    loss = CATALOGUE[name](*parameters)
    assert_allclose(loss(U), closed_form(U), atol=1e-12)
    if loss.is_convex:
        fine, s = np.linspace(-6, 6, 12001), loss.subgradient(U[::10])[0]
        assert_allclose(loss.conjugate()(s), (s[:, None] * fine - closed_form(fine)).max(axis=1), atol=1e-5)


def test_a_family_of_the_users_own_clones_pickles_and_is_searched():
    @ps.Loss.family
    def smooth(tau=0.5, delta=1.0):
        return ps.Loss.from_cvxpy(lambda u: cp.huber(cp.pos(u), delta) + tau * cp.huber(cp.neg(u), delta))

    model = ps.MarginClassifier(smooth(), kernel="linear")
    twin = pickle.loads(pickle.dumps(clone(model))).set_params(loss__tau=0.1)
    assert (twin.loss(-1.0), model.loss(-1.0)) == pytest.approx((0.1, 0.5))

    def size_of_w(fitted, X, y):
        return np.linalg.norm(fitted.coef_)

    search = GridSearchCV(model, {"loss__tau": [1.0, 0.01, 0.3]}, cv=2, scoring=size_of_w).fit(X, y)
    assert search.best_params_ == {"loss__tau": 0.01}  # the flatter the left side, the larger f may grow
    direct = ps.MarginClassifier(smooth(0.01), kernel="linear").fit(X, y)
    assert_allclose(search.best_estimator_.coef_, direct.coef_)
    assert model.loss.get_params() == {"tau": 0.5, "delta": 1.0}


def test_a_family_may_take_another_loss_or_any_keywords():
    @ps.Loss.family
    def bounded(base, **ends):
        return base.restrict(**ends)

    base = ps.losses.pinball(0.5)
    model = ps.MarginClassifier(bounded(base, low=-2))
    twin = clone(model).set_params(loss__base__tau=0.25, loss__low=-4)
    assert twin.loss.name == "bounded(base=pinball(tau=0.25), low=-4)"
    assert (twin.loss(-4), twin.get_params()["loss__base__tau"]) == (1, 0.25)
    assert model.loss(-2) == base(-2) == 1 and model.loss(-4) == np.inf
    with pytest.raises(ValueError, match="no parameter 'low__x'"):
        model.set_params(loss__low__x=1)
    with pytest.raises(TypeError, match="set by name"):
        ps.Loss.family(lambda *slopes: ps.losses.hinge())


def test_lines_may_be_zipped_and_ragged_tables_are_named():
    assert ps.Loss.from_lines(zip([0, 2], [0, 0], strict=True))(1.5) == 3
    with pytest.raises(ValueError, match="lines must be"):
        ps.Loss.from_lines([(0, 0), (1,)])
    with pytest.raises(ValueError, match="coefficients must be"):
        ps.Loss.from_pieces([0], [(0, 0), (1, 0, 0)])
