"""The engine of `compare`: pairing, tuning, metrics and its inputs."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx.experiments import LSSVM, Dataset, Nested, Noise
from pinsvm_cvx.experiments.trials.splits import Draw
from pinsvm_cvx.experiments.tuning.lssvm import held_out_residuals
from pinsvm_cvx.reporting.warnings import NotCertifiedWarning

X, y = make_classification(80, 4, weights=[0.6], flip_y=0.1, random_state=0)


def compare(models, datasets=(X, y), *arguments, **options):
    return ps.compare(models, datasets, *arguments, **{"n_jobs": 1, "store": False, "repeats": 2} | options)


def stratified_folds(count, seed):
    return StratifiedKFold(count, shuffle=True, random_state=seed)


def observed(models, datasets=(X, y), **options):
    """The trials, and the fitted model and data of each."""
    seen = []
    result = compare(models, datasets, measure=lambda *pair: seen.append(pair) or {}, **options)
    return result.trials, seen


@pytest.mark.parametrize("kind", ["gaussian", "gaussian-both", "labels", "boundary", "outliers"])
def test_models_share_splits_and_noise_and_only_one_kind_touches_the_test_part(kind):
    _, seen = observed([SVC(), GaussianNB()], noise={kind: [0, 0.2]}, scaling="none")
    clean, twin, next_repeat, _, noisy, noisy_twin, *_ = (data for _, data in seen)
    for a, b in [(clean, twin), (noisy, noisy_twin)]:
        for part in ("X", "y", "X_test", "y_test"):
            np.testing.assert_array_equal(getattr(a, part), getattr(b, part))
    assert not np.array_equal(clean.X, next_repeat.X)
    assert sorted(np.r_[clean.X[:, 0], clean.X_test[:, 0]]) == sorted(X[:, 0])
    assert abs(clean.y.sum() - clean.y_test.sum()) <= 1
    assert not (np.array_equal(clean.X, noisy.X) and np.array_equal(clean.y, noisy.y))
    assert np.array_equal(clean.X_test, noisy.X_test) == (kind != "gaussian-both")
    np.testing.assert_array_equal(clean.y_test, noisy.y_test)


@pytest.mark.parametrize("tuning", [Nested({"C": [0.1, 1, 10], "relative_gamma": [0.1, 1]}, folds=3), "lssvm"])
def test_the_test_part_reaches_neither_scaling_nor_noise_nor_tuning(tuning):
    options = {"tuning": tuning, "noise": {"gaussian-both": [0.1]}, "repeats": 1}
    _, [(model, _)] = observed(SVC(), (X[:50], y[:50], X[50:], y[50:]), **options)
    _, [(other, _)] = observed(SVC(), (X[:50], y[:50], 1000 * X[50:] + 7, 1 - y[50:]), **options)
    assert model.get_params() == other.get_params()
    np.testing.assert_array_equal(model.decision_function(X), other.decision_function(X))


@pytest.mark.parametrize("datasets", [(X, np.where(y, "yes", "no")), load_iris()], ids=["two", "three"])
def test_metrics_are_scikit_learns(datasets):
    trials, seen = observed([LogisticRegression(), GaussianNB()], datasets, noise={"labels": [0.3]})
    for row, (model, data) in zip(trials.itertuples(), seen, strict=True):
        predicted = model.predict(data.X_test)
        scores = getattr(model, "decision_function", model.predict_proba)(data.X_test)
        scores = scores[:, 1] if scores.shape[1:] == (2,) else scores
        one_hot = pd.get_dummies(data.y_test).to_numpy() if scores.ndim == 2 else data.y_test
        assert row.accuracy == pytest.approx(metrics.accuracy_score(data.y_test, predicted))
        assert row.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(data.y_test, predicted))
        assert row.auc == pytest.approx(metrics.roc_auc_score(one_hot, scores))
        assert row.majority_accuracy == pytest.approx(np.mean(data.y_test == pd.Series(data.y).mode()[0]))


@pytest.mark.parametrize("model", [SVC(), ps.PinSVM()], ids=["SVC", "PinSVM"])
def test_nested_tuning_chooses_what_a_grid_search_does(model):
    grid = {"C": [0.1, 1.0, 30.0], "gamma": [0.03, 0.3]}
    trials, seen = observed(model, tuning=Nested(grid, folds=3))
    for row, (_, data) in zip(trials.itertuples(), seen, strict=True):
        folds = stratified_folds(3, Draw(Noise(), row.seed, 0.5, None, "standard").seed_for("folds"))
        search = GridSearchCV(model, grid, cv=folds).fit(data.X, data.y)
        assert {"C": row.param_C, "gamma": row.param_gamma} == search.best_params_
        assert row.accuracy == search.score(data.X_test, data.y_test)


@pytest.mark.parametrize(("budget", "tried"), [(None, [3, 3]), (2, [2, 2]), ("all", [6, 3])])
def test_tuned_models_try_equally_many_settings(budget, tried):
    models = {"svc": make_pipeline(StandardScaler(), SVC()), "linear": SVC(kernel="linear"), "bayes": GaussianNB()}
    result = compare(models, tuning=Nested({"C": [0.1, 1, 10], "gamma": [0.1, 1]}, 2, budget), repeats=1)
    assert result.searches.groupby("model", sort=False).size().tolist() == tried
    assert "Not tuned: bayes." in result.summary().notes


@given(st.integers(0, 10_000), st.integers(2, 12), st.sampled_from([0.01, 1.0, 300.0]))
def test_closed_form_cross_validation_equals_refitting(seed, count, C):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(12, rng.integers(1, 20)))
    K, Y = Z @ Z.T, rng.choice([-1.0, 1.0], (12, 2))
    splits = list(KFold(count, shuffle=True, random_state=seed).split(Z))
    [residuals] = held_out_residuals(K, Y, [held for _, held in splits], [C])
    for kept, held in splits:
        ones = np.ones((len(kept), 1))
        system = np.block([[K[np.ix_(kept, kept)] + np.eye(len(kept)) / (2 * C), ones], [ones.T, 0]])
        solution = np.linalg.solve(system, np.vstack([Y[kept], [0, 0]]))
        f = K[np.ix_(held, kept)] @ solution[:-1] + solution[-1]
        np.testing.assert_allclose(residuals[held], Y[held] - f, atol=1e-7)


def test_lssvm_scores_are_those_of_the_least_squares_loss():
    signs = 2 * y - 1
    [tried] = LSSVM(C=[3.0], relative_gamma=[1.0], folds=4).search(Dataset("", X, y), "rbf", seed=1).scores
    model = ps.MarginClassifier(ps.losses.least_squares(), C=3.0, gamma=1 / (4 * X.var()), tol=1e-9)
    errors = [
        signs[held] - model.fit(X[kept], y[kept]).decision_function(X[held])
        for kept, held in stratified_folds(4, 1).split(X, y)
    ]
    assert tried["score"] == pytest.approx(-np.mean(np.concatenate(errors) ** 2), rel=1e-4)


def test_lssvm_gives_every_kernel_model_its_best_setting():
    result = compare([SVC(), ps.PinSVM(), LogisticRegression()], tuning="lssvm", repeats=1)
    best = result.searches.loc[result.searches["score"].idxmax()]
    chosen = result.trials[["param_C", "param_relative_gamma"]]
    assert chosen[:2].to_numpy().tolist() == [[best["param_C"], best["param_relative_gamma"]]] * 2
    assert chosen.iloc[2].isna().all()


def test_a_nested_search_can_start_from_the_choice_of_lssvm():
    tuning = [LSSVM(C=[8], relative_gamma=[2]), Nested({"relative_C": [0.25]})]
    trials, [(model, _)] = observed(make_pipeline(SVC()), tuning=tuning, repeats=1)
    assert (model[-1].C, model[-1].gamma) == (trials["param_C"][0], trials["param_gamma"][0]) == (2, pytest.approx(0.5))


def test_our_models_and_bare_losses_come_with_certificates():
    grids = {"loss": {"loss__tau": [0.1, 0.9]}, "rrmm": {"R": [ps.Relative(0.2), ps.Relative(1)]}}
    models = {"hinge": ps.HingeSVM(), "svc": SVC(tol=1e-8), "loss": ps.losses.pinball(), "rrmm": ps.RRMM()}
    result = compare(models, tuning=Nested(grids, folds=2), repeats=1)
    hinge, svc, loss, rrmm = result.trials.itertuples()
    assert result.ok and hinge.certified and loss.certified and rrmm.certified and svc.certified is pd.NA
    assert (hinge.accuracy, hinge.nonzero) == (svc.accuracy, svc.nonzero)
    assert loss.param_loss__tau in (0.1, 0.9)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: BaggingClassifier(model, 2)])
def test_an_uncertified_fit_is_never_silent(wrap):
    with pytest.warns(ConvergenceWarning, match="2 of 2 trials had an uncertified fit"):
        result = compare(wrap(ps.PinSVM(C=100, max_iter=1)))
    assert not result.ok
    assert "(uncertified)" in str(result)


class Fussy(ClassifierMixin, BaseEstimator):
    """Perfect on the splits that it accepts."""

    def fit(self, Z, labels):
        if Z[0, 0] > 0:
            raise RuntimeError("not this split")
        return self

    def predict(self, Z):
        return y[[np.flatnonzero(X[:, 0] == value)[0] for value in Z[:, 0]]]


def test_a_failed_trial_is_reported_and_its_model_cannot_be_best():
    with pytest.warns(FitFailedWarning, match="RuntimeError: not this split"):
        result = compare([Fussy(), SVC()], repeats=8, scaling="none")
    failed = len(result.failures)
    assert 0 < failed < 8 and set(result.failures["model"]) == {"Fussy"}
    assert result.trials["accuracy"].count() == 16 - failed
    summary = result.summary()
    assert summary.rows[0][1] == f"100.00 ± 0.00 ({8 - failed} of 8)"
    assert summary.bold == {(0, 2)}


def test_sparse_data_stays_sparse_and_the_callers_arrays_are_unchanged():
    _, seen = observed(SVC(), (sparse.csr_matrix(X), y), noise={"labels": [0.1]}, tuning="lssvm")
    assert sparse.issparse(seen[0][1].X)
    Z = X.copy()
    compare(make_pipeline(StandardScaler(copy=False), SVC()), (Z, y, Z, y), scaling="none")
    np.testing.assert_array_equal(Z, X)


def test_data_may_come_in_any_container():
    forms = [(X, y), (X.tolist(), y.tolist()), (pd.DataFrame(X), pd.Series(y)), [(X, y)], Dataset("d", X, y)]
    assert len({tuple(compare(SVC(), form).trials["auc"].round(12)) for form in forms}) == 1


def test_a_function_gives_a_fresh_sample_to_each_repeat():
    trials, seen = observed(SVC(), {"data 1": lambda seed: ps.experiments.synthetic.data1(60, seed)}, max_train=20)
    assert trials["n_train"].tolist() == [20, 20] and trials["n_test"].tolist() == [40, 40]
    assert not np.isin(seen[0][1].X, seen[1][1].X).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": []}, "at least one model"),
        ({"models": [SVC(), SVC()]}, "given 2 times"),
        ({"models": [SVC]}, "instance of a classifier"),
        ({"models": SVC(kernel="precomputed")}, "precomputed"),
        ({"datasets": {"d": (X, np.zeros(80))}}, "'d'.*one class"),
        ({"datasets": {"d": (X, X[:, 0])}}, "'d'.*continuous"),
        ({"datasets": {"d": (np.where(X > 2, np.nan, X), y)}}, "'d'.*NaN"),
        ({"datasets": {"d": X}}, r"must be a Dataset, \(X, y\)"),
        ({"noise": [-0.1]}, "0 or more"),
        ({"noise": {"salt": [0.1]}}, "unknown noise 'salt'"),
        ({"noise": {"labels": [2]}}, "between 0 and 1"),
        ({"tuning": "best"}, "tuning must be"),
        ({"tuning": {"tau": [0.1]}}, "no model uses"),
        ({"tuning": {"other": {"C": [1]}}}, "names the model 'other'"),
        ({"tuning": "lssvm", "models": SVC(kernel="poly")}, "RBF and linear"),
        ({"tuning": "lssvm", "datasets": (np.tile(X, (130, 1)), np.tile(y, 130))}, "up to 5,000"),
        ({"repeats": 0}, "repeats"),
        ({"train_size": 1.5}, "train_size"),
        ({"scaling": "unit"}, "scaling"),
    ],
)
def test_bad_input_is_refused_before_any_trial(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**{"models": SVC()} | options)


def test_noise_and_files_load_without_the_engine():
    code = "import sys, pinsvm_cvx.experiments.noise; assert not {'sklearn', 'pandas', 'joblib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_relative_gamma_of_one_is_the_width_of_scale_far_from_the_origin(container):
    tuning = Nested({"relative_gamma": [1.0]}, folds=2)
    trials, [(_, data)] = observed(ps.PinSVM(), (container(X + 1e9), y), tuning=tuning, scaling="none", repeats=1)
    entries = sparse.csr_array(data.X).toarray() - 1e9
    assert trials["param_gamma"][0] == pytest.approx(1 / (4 * entries.var()))


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (ps.PinSVM(), {"tau": [-0.9, 0, 0.5]}),  # the classes are too unequal for the first
        (make_pipeline(StandardScaler(), ps.PinSVM()), {"tau": [-0.9, 0, 0.5]}),
        (ps.losses.huber_pinball(), {"tau": [-5, 0.1, 0.5]}),
        (SVC(), {"C": [-1, 1, 10]}),
    ],
    ids=["unbounded", "pipeline", "loss", "SVC"],
)
def test_a_setting_that_cannot_be_fitted_is_skipped_and_named(model, grid, tmp_path):
    [(name, (bad, *good))] = grid.items()
    with pytest.warns(FitFailedWarning, match=f"skipped 2 of the 6 settings.*{name}={bad}"):
        result = compare(model, tuning=grid)
    columns = ["auc", f"param_{name}", "certified", "warning"]
    pd.testing.assert_frame_equal(result.trials[columns], compare(model, tuning={name: good}).trials[columns])
    assert result.ok and "Tuning skipped" in str(result)
    assert result.searches["score"].isna().tolist() == result.searches["error"].notna().tolist() == [1, 0, 0] * 2
    assert np.ma.is_masked(result.plot_parameters().images[0].get_array()[0, 0])


def test_a_trial_fails_if_no_setting_can_be_fitted():
    with pytest.warns(FitFailedWarning, match="2 of 2 trials have no result.*'C' parameter"):
        compare(SVC(), tuning={"C": [-1, -2]})


def test_one_name_tunes_a_models_own_parameter_its_losss_and_its_inner_classifiers():
    models = [ps.PinSVM(), ps.losses.huber_pinball(), OneVsRestClassifier(ps.PinSVM())]
    result = compare(models, tuning={"C": [0.1, 1], "tau": [0.1, 0.3, 0.9]}, repeats=1)
    assert result.searches.groupby("model").size().tolist() == [6, 6, 6]
    _, [(pin, _), (huber, _), (wrapper, _)] = observed(models, tuning={"tau": [0.3]}, repeats=1)
    assert pin.tau == huber.loss.get_params()["tau"] == wrapper.estimator.tau == 0.3


@pytest.mark.filterwarnings("ignore:.*uncertified fit")
def test_a_fit_counts_as_uncertified_by_its_warnings_category_and_not_its_words():
    def warning(*arguments):
        return lambda model, data: warnings.warn(*arguments, stacklevel=1) or {}

    assert compare(SVC(), measure=warning("this laboratory is not certified")).ok
    assert not compare(SVC(), measure=warning("gap too wide", NotCertifiedWarning)).ok
