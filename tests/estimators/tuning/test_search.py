"""MarginClassifierCV against GridSearchCV, and warm starts against cold ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, every_route, five, name
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pinsvm_cvx as ps
from pinsvm_cvx.kernels import definite

X, y = blobs(90, d=3, shift=0.4)


@pytest.mark.parametrize(
    ("model", "grid", "options"),
    [
        (ps.HingeSVM(), {"C": [0.1, 1, 100], "gamma": [0.1, "scale"]}, {}),
        (ps.EpsPinSVM(kernel="linear"), {"C": [0.1, 10], "tau": [0, 0.5], "epsilon": [0, 0.2]}, {"scoring": "roc_auc"}),
        (ps.RRMM(), [{"R": [1.1, ps.Relative(0.5)], "tau": [-0.2, 1]}, {"kernel": ["poly"]}], {}),
        (ps.RRMM(solver="clarabel"), {"C": [1, 10], "tau": [0.1, 0.5], "R": [1.05, 2]}, {"cv": 3}),
        (ps.MarginClassifier(ps.losses.huber_pinball()), {"loss__tau": [0.1, 1], "loss__delta": [0.1, 1]}, {}),
        (ps.MarginClassifier(ps.losses.hinge()), {"loss": [ps.losses.ramp(), ps.losses.least_squares()]}, {}),
        (ps.PinSVM(kernel=laplacian_kernel), {"C": [1, 10], "class_weight": [None, {1: 3}]}, {}),
    ],
    ids=lambda value: name(value),
)
def test_it_chooses_what_grid_search_does(model, grid, options):
    ours, theirs = (search(model, grid, **options).fit(X, y) for search in (ps.MarginClassifierCV, GridSearchCV))
    assert ours.certified_ and ours.best_index_ == theirs.best_index_
    assert set(ours.cv_results_) == {*theirs.cv_results_, "certified"}
    for key in ("mean_test_score", "split0_test_score", "rank_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])
    assert_array_equal(ours.decision_function(X), theirs.decision_function(X))
    assert ours.score(X, y) == theirs.score(X, y)


def test_precomputed_kernels_groups_weights_and_more_classes():
    labels, groups, grid = np.arange(90) % 3, np.arange(90) // 10, {"C": [0.3, 3, 30]}
    wide = pd.DataFrame(np.tile(X, 20) + labels[:, None], columns=[f"x{k}" for k in range(60)])
    for model, A in ((ps.PinSVM(gamma=0.01), wide), (ps.PinSVM(kernel="precomputed"), rbf_kernel(wide))):
        ours, theirs = (
            search(model, grid, cv=GroupKFold(3)).fit(A, labels, groups=groups)
            for search in (ps.MarginClassifierCV, GridSearchCV)
        )
        assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    weights, (train, test) = np.arange(90) % 4, (np.arange(60), np.arange(60, 90))
    search = ps.MarginClassifierCV(ps.PinSVM(), {"C": [3]}, cv=[(train, test)]).fit(wide, labels, weights)
    alone = ps.PinSVM(C=3).fit(wide[:60], labels[train], weights[train])
    assert search.best_score_ == pytest.approx(alone.score(wide[60:], labels[test], weights[test]))


def test_it_is_the_last_step_of_a_pipeline_and_clones():
    search = ps.MarginClassifierCV(ps.PinSVM(), {"C": [1, 10]})
    assert make_pipeline(StandardScaler(), clone(search)).fit(X, y).score(X, y) > 0.7
    with pytest.raises(ValueError, match="last step"):
        ps.MarginClassifierCV(make_pipeline(ps.PinSVM()), {}).fit(X, y)


def test_failed_and_uncertified_fits_are_reported():
    with pytest.warns(FitFailedWarning, match="5 of 10 fits failed.*C must be"):
        search = ps.MarginClassifierCV(ps.PinSVM(), {"C": [-1, 1]}).fit(X, y)
    assert search.best_params_ == {"C": 1} and not search.certified_
    with pytest.warns(ConvergenceWarning, match="5 of 10 fits are not certified"):
        search = ps.MarginClassifierCV(ps.PinSVM(C=1e3), {"max_iter": [1, None]}, refit=False).fit(X, y)
    assert search.cv_results_["certified"].tolist() == [False, True]
    with pytest.raises(ValueError, match="C must be"):
        ps.MarginClassifierCV(ps.PinSVM(), {"C": [-1]}).fit(X, y)


@every_route
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("model", five(), ids=name)
def test_a_warm_start_reaches_the_cold_answer(route, kernel, model):
    warm = clone(model).set_params(warm_start=True, kernel=kernel, **route)
    for step in [{}, {"C": 10.0}, {"tau": 0.0}, {"tau": 1.0}, {"epsilon": 0.3}, {"R": 1.02}, {"C": 0.1}]:
        warm.set_params(**{key: value for key, value in step.items() if hasattr(warm, key)}).fit(X, y)
        cold = clone(warm).set_params(warm_start=False, solver="native").fit(X, y)
        assert_allclose(warm.certificate_.primal, cold.certificate_.primal, rtol=2e-6)


def test_a_warm_start_saves_work_and_notices_new_data():
    model = ps.PinSVM(kernel="linear", warm_start=True)
    cold = model.fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ < cold / 3
    other = X.copy()
    model.fit(other, y)
    other *= 2
    assert_allclose(model.fit(other, y).coef_, ps.PinSVM(kernel="linear").fit(other, y).coef_, atol=1e-4)


def test_a_users_scorer_gets_the_users_frame_and_training_scores_are_there():
    frame, grid = pd.DataFrame(X, columns=list("abc")), {"C": [1, 10]}
    options = dict(scoring=lambda model, Z, y: model.score(Z, y) + Z["a"].mean(), return_train_score=True, n_jobs=1)
    ours, theirs = (
        search(ps.PinSVM(), grid, **options).fit(frame, y) for search in (ps.MarginClassifierCV, GridSearchCV)
    )
    for key in ("mean_test_score", "split1_train_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        ours.fit(frame, y, np.ones(90))
    assert ps.MarginClassifierCV(ps.PinSVM(), grid, scoring="f1").fit(X, y, np.ones(90)).certified_


def test_a_warm_start_crosses_from_a_smooth_loss_to_a_piecewise_one():
    grid = {"loss": [ps.losses.logistic(), ps.losses.pinball()]}
    assert ps.MarginClassifierCV(ps.MarginClassifier(ps.losses.hinge()), grid, cv=2).fit(X, y).certified_


def test_a_kernel_objects_own_parameters_are_searched_and_never_stale():
    grid, masks = {"kernel__length_scale": [0.01, 1, 100]}, [(np.arange(90) % 3 > 0, np.arange(90) % 3 == 0)]
    ours, theirs = (s(ps.PinSVM(kernel=RBF()), grid, cv=masks).fit(X, y) for s in (ps.MarginClassifierCV, GridSearchCV))
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    for solver in ("native", "clarabel"):
        warm = ps.PinSVM(kernel=RBF(), warm_start=True, solver=solver).fit(X, y)
        warm.set_params(kernel__length_scale=0.1).fit(X, y)
        assert_allclose(warm.certificate_.primal, ps.PinSVM(gamma=50).fit(X, y).certificate_.primal, rtol=2e-6)


@pytest.mark.parametrize(("search", "matrices"), [(ps.MarginClassifierCV, 1), (GridSearchCV, 3)])
def test_a_search_tests_each_matrix_for_definiteness_once(search, matrices, monkeypatch):
    tested, failing_minor = [], definite._failing_minor
    monkeypatch.setattr(definite, "_WORTH_REMEMBERING", 0)
    monkeypatch.setattr(definite, "_passed", [])
    monkeypatch.setattr(definite, "_failing_minor", lambda K, ridge: tested.append(len(K)) or failing_minor(K, ridge))
    X, y = blobs(40)
    K = X @ X.T
    search(ps.PinSVM(kernel="precomputed"), {"C": [0.1, 1, 10]}, cv=2).fit(K, y)
    assert len(tested) == matrices
    K[3, 7] = K[7, 3] = 50.0
    with pytest.raises(ValueError, match="not positive semidefinite"):
        ps.PinSVM(kernel="precomputed").fit(K, y)
