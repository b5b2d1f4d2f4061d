"""Missing cells are filled from the training rows alone; scikit-learn's imputer gives the answers."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.tree import DecisionTreeClassifier
from typer.testing import CliRunner

import pinsvm_cvx as ps
from pinsvm_cvx.cli import app

rng = np.random.default_rng(0)
Y = np.arange(60) % 2
X = np.column_stack([np.arange(60) + 0.5, rng.exponential(size=(60, 2))])  # the first column tells the row
X[:, 1:][rng.random((60, 2)) < 0.3] = np.nan


def write(path, X, y):
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(path, index=False)
    return path


def assert_filled_from_training(data, method):
    train, test = (X[part[:, 0].astype(int)] for part in (data.X, data.X if data.X_test is None else data.X_test))
    imputer = SimpleImputer(strategy=method).fit(train)
    np.testing.assert_allclose(data.X, imputer.transform(train))
    if data.X_test is not None:
        np.testing.assert_allclose(data.X_test, imputer.transform(test))


@pytest.mark.parametrize("method", ["median", "mean"])
@pytest.mark.parametrize("fixed_test", [False, True])
@pytest.mark.parametrize("max_train", [None, 15])
def test_compare_fills_from_each_training_part(tmp_path, method, fixed_test, max_train):
    rows = slice(40 if fixed_test else 60)
    data = ps.read_data(write(tmp_path / "a.csv", X[rows], Y[rows]), missing=method)
    assert_filled_from_training(data, method)
    assert_filled_from_training(data.subsample(20), method)
    if fixed_test:
        data = data.with_test(ps.read_data(write(tmp_path / "b.csv", X[40:], Y[40:]), missing=method))
    seen = []

    def measure(model, data):
        seen.append(data)
        return {}

    options = dict(repeats=3, max_train=max_train, scaling="none", measure=measure, n_jobs=1, store=False)
    ps.compare(DecisionTreeClassifier(), data, **options)
    assert len(seen) == 3
    for part in seen:
        assert_filled_from_training(part, method)


def test_the_command_fills_a_test_file_from_the_training_file(tmp_path):
    train = write(tmp_path / "a.csv", [[0.5], [1.5], [2.5], [10.5], [11.5]], [0, 0, 0, 1, 1])
    test = write(tmp_path / "b.csv", [[np.nan], [np.nan], [10.5], [11.5]], [0, 0, 1, 1])
    options = "--missing median --model sklearn.tree.DecisionTreeClassifier --repeats 1 --jobs 1 --no-store --json"
    result = CliRunner().invoke(app, ["compare", str(train), "--test", str(test), *options.split()])
    assert json.loads(result.stdout)["trials"][0]["accuracy"] == 1


def test_stored_trials_tell_filled_cells_from_given_ones(tmp_path):
    data = ps.read_data(write(tmp_path / "a.csv", X, Y), missing="median")
    options = dict(repeats=1, n_jobs=1, store=tmp_path / "store")
    reused = [ps.compare(DecisionTreeClassifier(), form, **options).reused for form in (data, tuple(data), data)]
    assert reused == [0, 0, 1]


def test_a_feature_that_training_never_saw_is_constant(tmp_path):
    data = ps.read_data(write(tmp_path / "a.csv", X, Y), missing="mean")
    parts = data.split(np.flatnonzero(np.isnan(X[:, 1])), np.flatnonzero(~np.isnan(X[:, 1])))
    assert not parts.X[:, 1].any() and not parts.X_test[:, 1].any()


def test_gaps_of_other_rows_are_not_used(tmp_path):
    data = ps.read_data(write(tmp_path / "a.csv", X, Y), missing="mean")
    with pytest.raises(ValueError, match="gaps"):
        replace(data, X=data.X[10:], y=data.y[10:]).subsample(20)
