"""`compare` with regressors, detectors, further data for `fit`, and outer folds."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from declared import OneClass, Quantile, SVMPlus, Universum
from sklearn import metrics
from sklearn.datasets import load_iris, make_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, OneClassSVM

import pinsvm_cvx as ps
from pinsvm_cvx import cli
from pinsvm_cvx.experiments import LSSVM, Comparison, Dataset, Nested, Noise
from pinsvm_cvx.experiments.trials.splits import Draw

X, y = make_classification(80, 4, weights=[0.6], flip_y=0.1, random_state=0)
t = X[:, 0] + np.random.default_rng(0).normal(0, 0.3, 80)
is_outlier = np.arange(80) % 5 == 0
Z = np.random.default_rng(1).normal(size=(80, 3)) * np.where(is_outlier, 4, 1)[:, None]


def compare(models, datasets, **options):
    return ps.compare(models, datasets, **{"n_jobs": 1, "store": False, "repeats": 2} | options)


def observed(models, datasets, **options):
    """The comparison, and each trial's row, fitted model and data."""
    seen = []
    result = compare(models, datasets, measure=lambda *pair: seen.append(pair) or {}, **options)
    assert result.ok
    return result, [(row, *pair) for row, pair in zip(result.trials.itertuples(), seen, strict=True)]


def test_the_scores_of_regressors_are_scikit_learns():
    result, seen = observed([Quantile(q=0.8), QuantileRegressor(quantile=0.8, alpha=0), DummyRegressor()], (X, t))
    for row, model, data in seen:
        pair = data.y_test, model.predict(data.X_test)
        assert row.rmse == pytest.approx(metrics.root_mean_squared_error(*pair))
        assert row.mae == pytest.approx(metrics.mean_absolute_error(*pair))
        assert row.pinball == pytest.approx(metrics.mean_pinball_loss(*pair, alpha=0.8))
        assert row.r2 == pytest.approx(metrics.r2_score(*pair))
    assert row.rmse == pytest.approx(row.constant_rmse)
    assert "pinball score at the quantile 0.8" in str(result)
    assert result.wins("rmse").query("model == 'DummyRegressor'")["losses"].tolist() == [1, 1]
    assert (result.differences("rmse", "DummyRegressor")["difference"] < 0).all()


@pytest.mark.parametrize(
    ("data", "positive", "averaging"),
    [
        ((X, np.where(y, "yes", "no")), None, {"pos_label": "yes"}),
        ((X, y + 1.0), "1", {"pos_label": 1}),
        (load_iris(), None, {"average": "macro"}),
        (load_iris(), {"data": 1}, {"average": "macro", "labels": [1]}),
    ],
)
def test_precision_recall_f1_and_g_mean_are_scikit_learns(data, positive, averaging):
    _, seen = observed([LogisticRegression(), DummyClassifier()], data, positive=positive, noise={"labels": [0.3]})
    for row, model, data in seen:
        pair = data.y_test, model.predict(data.X_test)
        expected = metrics.precision_recall_fscore_support(*pair, zero_division=0, **{"average": "binary"} | averaging)
        assert (row.precision, row.recall, row.f1) == pytest.approx(expected[:3])
        recalls = metrics.recall_score(*pair, average=None)
        assert row.g_mean == pytest.approx(np.prod(recalls) ** (1 / len(recalls)))


@pytest.mark.parametrize("model", [Quantile(), SVR()], ids=["declared", "SVR"])
@pytest.mark.parametrize("q", [0.5, 0.9])
def test_a_regressor_is_tuned_as_by_a_grid_search(model, q):
    grid = {"C": [0.1, 3.0], "gamma": [0.03, 1.0]}
    result, [(row, _, data)] = observed(model, (X, t), tuning=Nested(grid, 3), quantile=q, repeats=1)
    folds = KFold(3, shuffle=True, random_state=Draw(Noise(), row.seed, 0.5, None, "none").seed_for("folds"))
    pinball = metrics.make_scorer(metrics.mean_pinball_loss, alpha=q, greater_is_better=False)
    search = GridSearchCV(model, grid, cv=folds, scoring=pinball if q == 0.9 else "neg_root_mean_squared_error")
    np.testing.assert_allclose(
        result.searches["score"], search.fit(data.X, data.y).cv_results_["mean_test_score"], 1e-3
    )


def test_lssvm_tunes_regressors():
    result = compare(SVR(), (X, t), tuning=LSSVM(C=[1e-4, 10], relative_gamma=[0.25], folds=3))
    assert result.trials["param_C"].tolist() == [10, 10]


def test_noise_on_targets_has_its_level_and_spares_the_test_part():
    data = np.zeros((4000, 1)), np.random.default_rng(0).normal(5, 3, 4000)
    _, seen = observed(DummyRegressor(), data, noise={"targets": [0, 0.25], "target-outliers": [0.1]}, repeats=1)
    clean, noisy, thrown = (data for *_, data in seen)
    assert np.var(noisy.y - clean.y) == pytest.approx(0.25 * 9, rel=0.1) and np.sum(thrown.y != clean.y) == 200
    assert np.array_equal(clean.y_test, noisy.y_test) and np.array_equal(clean.y_test, thrown.y_test)


def test_whole_numbers_are_targets_for_a_regressor():
    assert compare(Ridge(), (X[:2], [1, 2], X[2:8], [3, 4, 5, 6, 7, 8])).ok
    assert compare(Ridge(), (X, np.arange(80))).ok


@pytest.mark.parametrize(
    "labels", [np.where(is_outlier, -1, 1), is_outlier.astype(int), np.where(is_outlier, "a", "b")]
)
def test_detectors_learn_the_normal_rows_and_are_scored_on_all(labels):
    result, seen = observed([OneClass(nu=0.1), OneClassSVM(nu=0.1)], (Z, labels))
    for row, model, data in seen:
        assert len(data.y) == row.n_train == 32 and np.allclose(data.X.std(axis=0), 1)
        assert row.auc == pytest.approx(metrics.roc_auc_score(data.y_test, model.decision_function(data.X_test)))
        assert row.f1 == pytest.approx(metrics.f1_score(data.y_test, model.predict(data.X_test), pos_label=-1))
        assert row.auc > 0.8 and row.majority_accuracy == 0.8
    assert "AUC" in result.summary().title


def test_detectors_are_tuned_alike_and_label_noise_lets_outliers_in():
    grid = {"nu": [0.1, 0.5], "gamma": [0.1, 1.0]}
    result = compare([OneClass(), OneClassSVM(tol=1e-9)], (Z, is_outlier), tuning=Nested(grid, 3), repeats=1)
    np.testing.assert_allclose(*result.searches["score"].to_numpy().reshape(2, 4), atol=0.02)
    _, [(*_, data)] = observed(OneClassSVM(), (Z, is_outlier), noise={"labels": [0.3]}, scaling="none", repeats=1)
    assert np.isin(data.X[:, 0], Z[is_outlier, 0]).any()
    assert len(compare(OneClassSVM(), (Z, is_outlier), tuning="nested", repeats=1).searches) == 20


@pytest.mark.parametrize(
    ("models", "data"),
    [
        ([Quantile(), SVR()], (X, t)),
        ([OneClass(), OneClassSVM()], (Z, is_outlier)),
        ([Universum(), SVMPlus(), SVC()], Dataset("d", X, y, row_data={"privileged": Z}, extra_rows={"others": X[:9]})),
    ],
    ids=["regressors", "detectors", "data"],
)
def test_workers_and_the_store_give_the_same_trials(models, data, tmp_path):
    options = {"tuning": Nested({"gamma": [0.1, 1.0]}, 2), "repeats": 1, "outer_folds": 2}
    here, there = compare(models, data, **options), compare(models, data, n_jobs=2, store=tmp_path, **options)
    assert here.ok and here.trials["certified"][0]
    assert str(here) == str(there) == str(Comparison.load(tmp_path))
    assert here.differences()["test"][0] == "rows and folds"


def test_further_data_is_split_or_scaled_with_the_rows():
    data = Dataset("d", X, y, row_data={"privileged": X}, extra_rows={"others": X})
    _, seen = observed([Universum(), make_pipeline(StandardScaler(), SVMPlus())], data, max_train=30, repeats=1)
    _, model, shown = seen[0]
    scaler = StandardScaler().fit(shown.row_data["privileged"])
    np.testing.assert_allclose(shown.X, scaler.transform(shown.row_data["privileged"]))
    direct = Universum().fit(shown.X, shown.y, others=scaler.transform(X))
    np.testing.assert_allclose(model.decision_function(X), direct.decision_function(X), atol=1e-6)


def test_weights_reach_the_models_and_changed_data_is_not_reused(tmp_path):
    for weights in (np.where(y, 1e-6, 1), np.where(y, 1, 1e-6)):
        result = compare([SVC(), ps.PinSVM()], Dataset("d", X, y, row_data={"sample_weight": weights}), store=tmp_path)
        assert result.reused == 0 and (result.trials["recall"] == round(weights[y == 1][0])).all()


def test_outer_folds_test_each_row_once_in_each_repeat():
    result, seen = observed([SVC(), LogisticRegression()], (X, y), outer_folds=4, scaling="none")
    assert result.trials[["repeat", "fold"]][::2].to_numpy().tolist() == [[r, k] for r in (0, 1) for k in range(4)]
    parts = [data for *_, data in seen[::2]]
    for repeat in (parts[:4], parts[4:]):
        assert sorted(np.concatenate([data.X_test[:, 0] for data in repeat])) == sorted(X[:, 0])
        assert np.ptp([data.y_test.sum() for data in repeat]) <= 1
    assert all(sorted(np.r_[data.X[:, 0], data.X_test[:, 0]]) == sorted(X[:, 0]) for data in parts)
    assert set(parts[0].X_test[:, 0]) != set(parts[4].X_test[:, 0])
    result = compare(SVC(), {"a": (X, y), "b": (X[:40], y[:40], X[40:], y[40:])}, outer_folds=4, repeats=None)
    assert result.trials["dataset"].tolist() == [*"aaaab"] and "not in folds: b." in str(result)


@pytest.mark.parametrize(
    ("models", "data", "options", "message"),
    [
        ([SVC(), SVR()], (X, y), {}, "'SVC' is a classifier and 'SVR' is a regressor"),
        (SVR(), (X, np.where(y, "a", "b")), {}, "needs numbers"),
        (SVR(), (X, np.where(y, np.nan, t)), {}, "y contains NaN"),
        (SVR(), (X, t), {"noise": {"labels": [0, 0.1]}}, "use 'targets'"),
        (SVC(), (X, y), {"noise": {"targets": [0.1]}}, "is for regressors"),
        (SVR(), (X, t), {"tuning": Nested(scoring="accuracy")}, "regression has no score 'accuracy'"),
        (SVR(), (X, t), {"quantile": 1}, "between 0 and 1"),
        (SVC(), (X, y), {"quantile": 0.5}, "quantile is for regressors"),
        (SVC(), (X, y), {"positive": 2}, "no class 2"),
        (SVC(), (X, y), {"positive": {"other": 1}}, "data set 'other'"),
        (OneClass(), (Z, np.ones(80)), {}, "labels that mark the outliers"),
        (OneClass(), (Z, np.arange(80) % 2), {}, "which one is normal"),
        (OneClass(), (Z, is_outlier), {"tuning": Nested(folds=9)}, "an outlier in each"),
        (Universum(), (X, y), {}, "needs the data 'others'"),
        (SVC(), Dataset("d", X, y, row_data={"z": t}), {}, "no model's fit takes"),
        ([SVC(), KNeighborsClassifier()], Dataset("d", X, y, row_data={"sample_weight": t**2}), {}, "no sample_weight"),
        (make_pipeline(StandardScaler(), Universum()), Dataset("d", X, y, extra_rows={"others": X}), {}, "pipeline"),
        (SVC(), (X, y), {"outer_folds": 5, "train_size": 0.5}, "not both"),
        (SVC(), (X, y), {"outer_folds": 41}, "too few"),
    ],
)
def test_what_does_not_go_together_is_refused_before_any_trial(models, data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(models, data, **options)


@pytest.mark.parametrize(
    ("specs", "models", "data", "options"),
    [
        ("--model {}:Quantile,q=0.9 --model svr", [Quantile(q=0.9), SVR()], (X, t), {}),
        ("--model {}:OneClass --normal 1", [OneClass()], (Z, 1 * is_outlier), {"normal": 1}),
    ],
)
def test_the_command_gives_the_trials_of_the_function(specs, models, data, options, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("warnings.showwarning", None)  # so that what main() sets is undone
    pd.DataFrame(data[0]).add_prefix("x").assign(y=data[1]).to_csv(tmp_path / "data.csv", index=False)
    given = [word.format(sys.modules["declared"].__file__) for word in specs.split()]
    given += [str(tmp_path / "data.csv"), "--outer-folds", "2", "--jobs", "1", "--json", "--out", str(tmp_path / "out")]
    monkeypatch.setattr(sys, "argv", ["pinsvm", "compare", *given])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    expected = compare(models, data, outer_folds=2, repeats=1, **options)
    metric = expected.protocol["metric"]
    assert [trial[metric] for trial in json.loads(capsys.readouterr().out)["trials"]] == pytest.approx(
        expected.trials[metric].tolist()
    )


class Shifts(Ridge):
    """Ridge's prediction plus each level, as a column for each."""

    def __init__(self, alpha=1.0, quantiles=(0.1, 0.9)):
        super().__init__(alpha)
        self.quantiles = quantiles

    def predict(self, X):
        return super().predict(X)[:, None] + self.quantiles


def test_of_several_quantiles_the_one_at_the_level_of_the_score_counts():
    models = [make_pipeline(StandardScaler(), ps.NonCrossingQuantiles(kernel="linear")), Shifts()]
    tuning = Nested({"alpha": [1, 2]}, folds=2, scoring="mae")
    _, ((one, ours, data), (other, shifts, _)) = observed(models, (X, t), quantile=0.9, repeats=1, tuning=tuning)
    highest = ours[-1].functions_["f2"](ours[0].transform(data.X_test)), shifts.predict(data.X_test)[:, 1]
    assert [one.pinball, other.pinball] == pytest.approx(
        [metrics.mean_pinball_loss(data.y_test, f, alpha=0.9) for f in highest]
    )
    with pytest.warns(FitFailedWarning, match="quantiles 0.1, 0.9, and 0.5 is to be scored"):
        compare([Shifts()], (X, t), repeats=1)
