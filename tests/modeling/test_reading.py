"""The reader reaches one form however a model is phrased, and never a nearby model."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from declared import NuPinSVM, OneNormPinSVM, RobustSVM, TwinSVM, hinge_with
from numpy.testing import assert_allclose
from samples import blobs, every_route

import pinsvm_cvx as ps
from benchmarks import random_declarations
from pinsvm_cvx.estimators import programs
from pinsvm_cvx.modeling import formulas, terms

X, y = blobs(30, shift=0.7)
X[20:24] = X[:4]  # repeated rows with the same labels
X[25] = X[0]  # a repeated row with the other label
TAU, m = 0.4, len(y)
WEIGHTS = np.linspace(0.5, 2, m)


def slacks(f, X, y, C):
    xi, u = cp.Variable(len(y)), 1 - cp.multiply(y, f(X))
    return C @ xi, [xi >= u, xi >= -TAU * u]


def as_the_paper(f, X, y, C):
    xi, margins = cp.Variable(len(y)), cp.multiply(y, f(X))
    return cp.sum(cp.multiply(C, xi)), [margins >= 1 - xi, margins <= 1 + xi / TAU]


def two_slacks(f, X, y, C):
    above, below, u = cp.Variable(len(y), nonneg=True), cp.Variable(len(y), bounds=[0, None]), 1 - np.diag(y) @ f(X)
    return C @ (above + TAU * below), [above >= u, below + u >= 0]


def defined(f, X, y, C):
    u = cp.Variable(len(y))
    return C @ cp.maximum(u, -TAU * u), [u == 1 - cp.multiply(y, f(X))]


def by_class(f, X, y, C):
    return sum(C[y == k] @ (cp.pos(1 - k * f(X[y == k])) + TAU * cp.pos(k * f(X[y == k]) - 1)) for k in (1, -1)), []


def slacks_by_class(f, X, y, C):
    xi, A, B = cp.Variable(len(y)), y > 0, y < 0
    u = 1 - cp.multiply(y, f(X))
    return xi @ C, [f(X[A]) >= 1 - xi[A], f(X[B]) <= xi[B] - 1, xi >= -TAU * u]


def of_u(total):
    return lambda f, X, y, C: (total(1 - cp.multiply(y, f(X)), C), [])


PHRASINGS = {
    **{
        phrasing.__name__: phrasing
        for phrasing in (slacks, as_the_paper, two_slacks, defined, by_class, slacks_by_class)
    },
    "maximum": of_u(lambda u, C: C @ cp.maximum(-TAU * u, u)),
    "minimum": of_u(lambda u, C: -C @ cp.minimum(-u, TAU * u)),
    "pos and neg": of_u(lambda u, C: C @ cp.pos(u) + TAU * cp.neg(u) @ C),
    "abs": of_u(lambda u, C: C @ ((1 + TAU) / 2 * cp.abs(u) + (1 - TAU) / 2 * u)),
    "1-norm": of_u(lambda u, C: (1 + TAU) / 2 * cp.norm(cp.multiply(C, u), 1) + (1 - TAU) / 2 * C @ u),
    "mean": of_u(lambda u, C: u.size * cp.mean(cp.multiply(C, cp.scalene(u, 1, TAU)))),
    "weights inside": of_u(lambda u, C: cp.sum(cp.maximum(cp.multiply(C, u), -TAU * cp.multiply(C, u)))),
    "stack": of_u(lambda u, C: C @ cp.max(cp.vstack([u, -TAU * u]), axis=0)),
    "shuffled": of_u(lambda u, C: C[::-1] @ cp.maximum(u[::-1], -TAU * u[::-1])),
    "loss": of_u(lambda u, C: C @ ps.losses.pinball(TAU)(u)),
    "mirrored loss": of_u(lambda u, C: (C * TAU) @ ps.losses.pinball(1 / TAU)(-u)),
}
BOUNDS = {
    "none": lambda F, y: [],
    "two sides": lambda F, y: [F <= 1.1, -1.1 <= F],
    "abs of the margin": lambda F, y: [cp.abs(cp.multiply(y, F)) <= 1.1],
    "stack": lambda F, y: [cp.hstack([F, -F]) <= 1.1],
    "norm": lambda F, y: [cp.norm(F, "inf") <= 1.1],
    "squares": lambda F, y: [cp.square(F) / 2 <= 1.1**2 / 2],
}


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("phrasing", PHRASINGS)
def test_every_phrasing_of_the_pin_svm_has_one_form(phrasing, bound):
    @ps.classifier
    def Phrased(H, X, y, *, sample_weight):
        f = H.function("f")
        cost, constraints = PHRASINGS[phrasing](f, X, y, 3 * sample_weight)
        return cp.Problem(cp.Maximize(-(cp.norm(f.w) ** 2) - 2 * cost), constraints + BOUNDS[bound](f(X), y)), f

    stated = programs.stated(Phrased(), X, y, WEIGHTS, {}, "form")
    form, u = stated.plain.form, np.linspace(-0.099, 2.099, m)
    assert_allclose(form.y, y)
    assert form.e == 1 and form.scale == -2 and not form.has_linear_term and not form.constant and not form.c.any()
    assert_allclose(form.C * form.L(u), 3 * WEIGHTS * np.maximum(u, -TAU * u), atol=1e-12)
    assert_allclose(form.L.domain, (-np.inf, np.inf) if bound == "none" else (-0.1, 2.1))
    model, known = Phrased().fit(X, y, WEIGHTS), ps.RRMM(3, TAU, np.inf if bound == "none" else 1.1).fit(X, y, WEIGHTS)
    assert model.solver_ == "native"
    assert_allclose(model.decision_function(X), known.decision_function(X), atol=1e-4)
    assert_allclose(model.certificate_.primal, -2 * known.certificate_.primal, rtol=2e-6)


@pytest.mark.parametrize("seed", [*range(60), 194, 367])  # terms that cancel, and an optimum of zero
def test_random_declarations_agree_with_plain_cvxpy_in_both_forms(seed):
    assert [verdict for verdict, _ in random_declarations.outcomes(seed)] == ["agrees"] * 2


@pytest.mark.parametrize(
    ("model", "groups", "free"),
    [(NuPinSVM(), [2], [2]), (TwinSVM(), [2, 2], [0, 0]), (OneNormPinSVM(kernel="linear"), [2], [3])],
    ids=repr,
)
def test_other_models_have_the_short_form(model, groups, free):
    forms = programs.stated(model, X, y, None, {}, "form").problems
    assert [len(form.L.groups) for form in forms] == groups and [len(form.c) for form in forms] == free


def test_a_variance_is_squares_about_a_free_scalar_and_a_mean_is_one_row():
    def change(H, X, y, f, cost):
        return cost + cp.var(f(X)), cp.abs(cp.mean(cp.multiply(X[:, 0], f(X)))) <= 0.1

    (form,) = programs.stated(hinge_with(change)(), X, y, None, {}, "form").problems
    assert (len(form.y), len(form.c)) == (2 * m + 1, 2)


def test_what_the_reader_cannot_place_goes_through_cones():
    model = RobustSVM().fit(X, y)
    assert model.solver_ == "clarabel" and not model.certificate_.is_bound and "residuals" in str(model.certificate_)
    assert_allclose(model.certificate_.primal, model.primal(X, y).solve("CLARABEL"), rtol=1e-6)
    with pytest.raises(ValueError, match="'native' needs"):
        RobustSVM(solver="native").fit(X, y)


def test_a_wrong_reading_is_not_certified(monkeypatch):
    monkeypatch.setattr(terms, "loss_of", lambda tree: 1.01 * formulas.loss_of(tree))
    with pytest.warns(UserWarning, match="the declared objective"):
        assert not hinge_with(lambda H, X, y, f, cost: [cost])().fit(X, y).certificate_.ok


def test_a_constraint_that_the_reading_lost_is_not_certified(monkeypatch):
    monkeypatch.setattr(terms, "at_most_zero", lambda tree: formulas.indicator(-np.inf, np.inf))
    with pytest.warns(UserWarning, match="primal_feasibility"):
        ps.RMM(R=1.0).fit(X, y)


@every_route
def test_editing_a_formulation_changes_the_fit_on_every_solver(route):
    source = (Path(__file__).parents[2] / "formulations" / "pin.py").read_text(encoding="utf-8")
    edited = {"__name__": "edited"}
    exec(source.replace("-tau *", "-2 * tau *"), edited)
    model = edited["PinSVM"](tau=0.4, kernel="linear", tol=1e-9, **route).fit(X, y)
    assert_allclose(model.coef_, ps.PinSVM(tau=0.8, kernel="linear", tol=1e-9).fit(X, y).coef_, atol=1e-5)
    assert np.abs(model.coef_ - ps.PinSVM(tau=0.4, kernel="linear").fit(X, y).coef_).max() > 1e-2
