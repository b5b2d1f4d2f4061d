"""Searches that read a declaration once for all kernels, held to scikit-learn's models and to single fits."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from samples import blobs
from sklearn.exceptions import FitFailedWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR, NuSVC, NuSVR

import pinsvm_cvx as ps
from benchmarks import random_declarations
from pinsvm_cvx.estimators.tuning.paths import Search
from pinsvm_cvx.modeling import points

GAMMAS = {"gamma": [0.1, 0.5, 2.0]}


@pytest.fixture
def alone(monkeypatch):
    """The settings that a search fits one at a time."""
    found, follow = [], Search._follow
    monkeypatch.setattr(Search, "_follow", lambda self, path, *split: found.extend(path) or follow(self, path, *split))
    return found


def curve(m=60, offset=0.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, 2))
    return X, offset + np.sin(X[:, 0]) + 0.2 * rng.standard_normal(m)


def scores(search, model, grid, X, y, fitting=(), **options):
    return search(model, grid, cv=3, refit=False, **options).fit(X, y, **dict(fitting)).cv_results_["mean_test_score"]


def assert_as_grid_search(model, grid, X, y, peer=None, fitting=(), error=1e-3, **options):
    ours = scores(ps.MarginClassifierCV, model, grid, X, y, fitting, **options)
    assert ours == pytest.approx(scores(GridSearchCV, peer or model, grid, X, y, fitting, **options), abs=error)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_search_of_the_nu_svm_scores_as_libsvm_does(scoring, alone):
    grid = {"nu": [0.5, 0.6, 0.8], **GAMMAS}
    assert_as_grid_search(ps.NuSVM(), grid, *blobs(61, shift=0.7), peer=NuSVC(tol=1e-9), scoring=scoring)
    assert len(alone) < 9  # of 27: those with an interval of intercepts


@pytest.mark.parametrize("offset", [0.0, 1e4])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_searches_of_regressors_score_as_libsvm_does(scoring, offset, alone):
    X, y = curve(offset=offset)
    grid = {"C": [0.1, 10.0], "epsilon": [0.0, 0.3], **GAMMAS}
    assert_as_grid_search(ps.EpsSVR(), grid, X, y, peer=SVR(tol=1e-9), scoring=scoring)
    grid = {"nu": [0.23, 0.61], **GAMMAS}  # each fold trains on 40 rows
    assert_as_grid_search(ps.NuSVR(C=40.0), grid, X, y, peer=NuSVR(tol=1e-9), scoring=scoring)
    assert not alone


def test_a_search_of_kernel_ridge_regression_scores_as_its_closed_form_does(alone):
    @ps.regressor
    def Ridge(H, X, y, alpha=1.0):
        f = H.function("f", intercept=False)
        return cp.Problem(cp.Minimize(alpha * cp.sum_squares(f.w) + cp.sum_squares(y - f(X)))), f

    assert_as_grid_search(Ridge(), {"alpha": [0.01, 1.0], **GAMMAS}, *curve(), peer=KernelRidge(kernel="rbf"))
    assert not alone


def test_a_search_of_the_logistic_loss_scores_as_logistic_regression_does(alone):
    (X, y), grid = blobs(90, shift=0.5), {"C": [0.01, 1.0, 100.0, 1e4]}
    model = ps.MarginClassifier(ps.losses.logistic(), kernel="linear")
    assert_as_grid_search(model, grid, X, y, peer=LogisticRegression(tol=1e-10), scoring="roc_auc")
    assert not alone


@pytest.mark.parametrize("text", ["log(1 + exp(u))", "exp(u)", "max(u, 0)^1.5", "sqrt(1 + u^2)"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_search_of_a_smooth_formula_scores_as_single_fits_do(text, fit_intercept, alone):
    X, y = blobs(75, shift=0.5)
    model = ps.MarginClassifier(ps.Loss.from_formula(text), fit_intercept=fit_intercept)
    weights = {"sample_weight": np.arange(75.0) % 4}
    assert_as_grid_search(model, {"C": [0.01, 1.0, 100.0], **GAMMAS}, X, y, fitting=weights)
    assert len(alone) <= 3  # of 27


def test_many_classes_with_a_smooth_loss_are_the_pairs_fitted_one_by_one():
    X, y = np.random.default_rng(0).standard_normal((60, 2)), np.arange(60) % 5
    model = ps.MarginClassifier(ps.losses.logistic(), C=10.0, gamma=1.0)
    assert model.workspace(X, y, None, {}).fit(model.setting()).alone.keys() == {0}
    for pair, certificate in model.fit(X, y).certificate_.pairs.items():
        rows = np.isin(y, pair)
        assert certificate.primal == pytest.approx(model.fit(X[rows], y[rows]).certificate_.primal, rel=2e-6)


@pytest.mark.parametrize(
    ("model", "grid"), [(ps.NPSVM(), {"C1": [0.1, 10.0]}), (ps.TwinParametricSVM(), {"nu1": [0.4, 0.7]})]
)
def test_a_search_of_two_planes_scores_as_single_fits_do(model, grid, alone, monkeypatch):
    monkeypatch.setattr(points, "_LARGEST_BORDER", 5)  # so that the rows that are means fill several stacks
    assert_as_grid_search(model, grid | GAMMAS, *blobs(61), scoring="roc_auc")
    assert not alone


def test_a_search_of_the_twin_svm_scores_as_single_fits_do():
    """Its squares are eliminated once for each c3, and kept while c1 changes."""
    grid = {"c1": [0.1, 10.0], "c3": [0.01, 10.0]}
    assert_as_grid_search(ps.TwinSVM(gamma=0.5), grid, *blobs(330, shift=0.5), scoring="roc_auc", error=2e-4)


def test_the_declaration_is_called_for_one_kernel_only(alone):
    calls = []

    @ps.classifier
    def Costly(H, X, y, C=5.0, *, group):
        calls.append(C)
        f = H.function("f")
        losses = cp.pos(1 - cp.multiply(y, f(X)))
        cost = cp.sum_squares(f.w) / 2 + C * (3 * cp.sum(losses[y > 0]) + cp.sum(losses[y < 0]))
        return cp.Problem(cp.Minimize(cost), [cp.mean(f(X)[group]) <= 0.1]), f

    (X, y), counts = blobs(60), []
    data = {"group": np.arange(60) % 3 == 0}
    assert_as_grid_search(Costly(), {"C": [0.1, 5.0], **GAMMAS}, X, y, fitting=data, scoring="roc_auc")
    alone.clear()
    for grid in ({"gamma": [1.0]}, GAMMAS):
        calls.clear()
        scores(ps.MarginClassifierCV, Costly(), grid, X, y, data)
        counts.append(len(calls))
    assert not alone and counts[0] == counts[1]


def weighted_by(weights_of, **kernel):
    def declaration(H, X, y):
        f = H.function("f", **kernel)
        losses = weights_of(H, X) @ cp.pos(1 - cp.multiply(y, f(X)))
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + losses)), f

    return ps.classifier(declaration)


USES = SimpleNamespace(
    its_matrix=weighted_by(lambda H, X: H.kernel(X, X).mean(axis=1) ** 3),
    its_diagonal=weighted_by(lambda H, X: 10 / H.diagonal(X) ** 2),
    a_gamma_of_its_own=weighted_by(lambda H, X: np.ones(len(X)), gamma=0.5),
)


@pytest.mark.parametrize("use", vars(USES))
def test_a_model_that_looks_at_the_kernel_is_read_for_each_kernel(use):
    model = getattr(USES, use)(kernel="poly", coef0=1.0)
    assert_as_grid_search(model, GAMMAS, *blobs(60, shift=0.4), scoring="roc_auc")


def test_paths_that_differ_in_more_than_the_kernel_share_no_reading():
    grid = {"class_weight": [None, "balanced"], "fit_intercept": [True, False], "C1": [0.3], "gamma": [0.3, "scale"]}
    X, y = blobs(80, shift=0.4)
    kept = (y == y[0]) | (np.arange(80) % 3 == 0)
    assert_as_grid_search(ps.NPSVM(), grid, X[kept], y[kept], scoring="roc_auc")


@pytest.mark.parametrize("model", [ps.ElasticNetSVM(), ps.TwinSVM(), ps.NuSVM(), ps.PinSVM()], ids=repr)
@pytest.mark.parametrize("offset", [0.0, 1e6])
def test_a_linear_search_scores_as_single_fits_do(model, offset):
    X, y = blobs(61, shift=0.7)
    grid = {"kernel": ["linear"], "fit_intercept": [True]}
    assert_as_grid_search(model, grid, X * [1, 30] + offset, y, scoring="roc_auc")


def test_among_equal_optima_a_search_finds_the_one_that_a_single_fit_does():
    """Where νm/2 is a whole number, a range of (b, ε) is optimal."""
    assert_as_grid_search(ps.NuSVR(C=3.0), {"nu": [0.1, 0.2, 0.5, 1.0], **GAMMAS}, *curve(), error=1e-5)


def test_a_precomputed_kernel_gives_the_same_scores(alone):
    (X, y), grid = blobs(60, shift=0.7), {"nu": [0.5, 0.7]}
    given = scores(ps.MarginClassifierCV, ps.NuSVM(kernel="precomputed"), grid, rbf_kernel(X, gamma=1), y)
    assert np.array_equal(given, scores(GridSearchCV, NuSVC(gamma=1, tol=1e-9), grid, X, y)) and not alone


def test_a_setting_without_a_solution_fails_alone():
    @ps.classifier
    def Margin(H, X, y, nu=0.5):
        f, rho = H.function("f"), cp.Variable()
        losses = cp.mean(cp.pos(rho - cp.multiply(y, f(X))))
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 - nu * rho + losses)), f

    with pytest.warns(FitFailedWarning, match="3 of 6 fits failed.*unbounded"):
        found = scores(ps.MarginClassifierCV, Margin(), {"nu": [0.5, 1.5]}, *blobs(60))
    assert found[0] > 0.5 and np.isnan(found[1])


def test_random_declarations_reach_the_optimum_of_plain_cvxpy_in_a_search(alone):
    verdicts = [verdict for seed in range(40) for verdict, _ in random_declarations.outcomes_in_a_search(seed)]
    assert verdicts == ["agrees"] * 40 and len(alone) < 70  # of 80
