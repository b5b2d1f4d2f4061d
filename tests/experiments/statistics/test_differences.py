"""The p-values of `differences`, against known answers and by simulation. benchmarks/ has the long simulation."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import pinsvm_cvx as ps
from benchmarks.significance import (
    DESIGNS,
    METRICS,
    Case,
    LeastSquares,
    NearestRow,
    OnColumns,
    experiment,
    rejections,
    sample,
)
from pinsvm_cvx.experiments.statistics import differences
from pinsvm_cvx.experiments.statistics.overlap import sharing_of
from pinsvm_cvx.experiments.trials.metrics import SCORES
from pinsvm_cvx.experiments.trials.scores import scores_of
from pinsvm_cvx.experiments.trials.splits import Draw, Noise
from pinsvm_cvx.experiments.trials.tasks import Task

STABLE, UNSTABLE = Case(LeastSquares(), 1, 60, 60, noise=0.1), Case(NearestRow(), 3, 30, 300)
X, y, X_test, y_test = sample(STABLE, 0, seed=0)


def compare(models, data, **options):
    return ps.compare(models, data, **{"n_jobs": 1, "store": False, "repeats": 3} | options)


@pytest.mark.parametrize("design", DESIGNS)
def test_equal_models_differ_as_often_as_their_standard_errors_say(design):
    """Sixty experiments cannot pin down a rate of 5%, but they can the scatter of the differences."""
    for case in (STABLE, UNSTABLE):
        tables = [experiment(case, design, seed, repeats=5).differences().iloc[0] for seed in range(60)]
        scatter, claimed = (np.mean([row[name] ** 2 for row in tables]) for name in ("difference", "standard_error"))
        assert 2 / 3 < np.sqrt(claimed / scatter) < 3 / 2
        assert sum(row["p"] < 0.05 for row in tables) <= stats.binom.ppf(0.99, 60, 0.08)


@pytest.mark.parametrize(
    ("design", "test"), [("random", "rows and splits"), ("fixed", "rows and halves"), ("drawn", "paired t")]
)
def test_a_clear_winner_is_found_and_the_table_names_the_test(design, test):
    case = Case(LeastSquares(), 1, 100, 2000)
    assert rejections(case, design, 2, handicap=1.0).to_dict() == dict.fromkeys(METRICS, 100)
    assert f'Test "{test}"' in str(experiment(case, design, 0, repeats=2).tables()[-1])


def test_fresh_samples_get_the_plain_paired_test():
    result = experiment(Case(LeastSquares(), 1, 100, 2000), "drawn", 0, handicap=0.1, repeats=30)
    expected = stats.ttest_rel(*result.trials["accuracy"].to_numpy().reshape(30, 2).T).pvalue
    assert result.differences()["p"][0] == pytest.approx(expected) and expected < 1e-4


def test_models_that_ignore_their_training_rows_get_the_paired_test_of_the_test_rows():
    models = {k: DummyClassifier(strategy="constant", constant=k) for k in (0, 1)}
    row = compare(models, (X, y, X_test, y_test)).differences().iloc[0]
    assert row["p"] == pytest.approx(stats.ttest_rel(y_test, 1 - y_test).pvalue, rel=1e-5)


@pytest.mark.parametrize("metric", [*SCORES["classification"], *SCORES["regression"]])
def test_the_influences_give_the_variance_of_the_jackknife(metric):
    X, y, X_test, y_test = sample(Case(None, 1, 60, 150), 0, seed=0)
    model, task, rows = GaussianNB().fit(X, y), Task(label=1), np.arange(len(y_test))
    if metric in SCORES["regression"]:
        model, task = LinearRegression().fit(X, y), Task("regression", quantile=0.8)

    def score(kept):
        return scores_of(model, X_test[kept], y_test[kept], task)[metric]

    left_out = [score(rows != i).value for i in rows]
    assert np.sum(score(rows).influence ** 2) == pytest.approx((len(rows) - 1) * np.var(left_out), rel=0.04)


def resplit(seed):
    a, b, c, d = train_test_split(X, y, random_state=seed)
    return a, c, b, d


def standardised(A, a, B, b):
    return (A - A.mean(0)) / A.std(0), a, (B - A.mean(0)) / A.std(0), b


def noisy(seed, level, shuffled=False, table=0):
    """The table is made anew in each call, so that only the samples can show that it is always the same."""
    rng, (Z, z, _, _) = np.random.default_rng(seed), sample(Case(None, 3, 120, 0), 0, table)
    rows = rng.permutation(len(z)) if shuffled else slice(None)
    return (Z + level * rng.normal(size=Z.shape))[rows], z[rows]


def some_rows(seed, Z, z):
    rows = np.random.default_rng(seed).choice(len(z), 40)
    return scale(Z[rows, :2]), z[rows]


def bits(seed):
    Z = np.random.default_rng(seed).integers(0, 2, (200, 7))
    return sparse.csr_matrix(Z[:, 1:]), Z[:, 0]


@pytest.mark.parametrize(
    ("source", "test"),
    [
        (lambda seed: (X, y), "rows and splits"),
        (resplit, "rows and splits"),
        (lambda seed: (*sample(STABLE, 0, seed)[:2], X_test, y_test), "rows and halves"),
        (bits, "paired t"),
        (lambda seed: standardised(*sample(STABLE, 0, seed)), "paired t"),
        (lambda seed: standardised(*sample(STABLE, 0, seed)[:2], X_test, y_test), "rows and halves"),
        (lambda seed: (sparse.csr_matrix(X * (1 + seed % 97)), y), "rows and splits"),
        (lambda seed: noisy(seed, 1), "one repeat"),
        (lambda seed: noisy(seed, 0.2, shuffled=True), "one repeat"),
        (lambda seed: some_rows(seed, X, y), "one repeat"),
        (lambda seed: some_rows(seed, *load_wine(return_X_y=True)), "one repeat"),
    ],
)
def test_a_function_gets_the_test_for_the_rows_that_it_really_gives(source, test):
    assert compare([SVC(), DummyClassifier()], source).differences()["test"][0] == test


@pytest.mark.parametrize("folds", [None, 3])
def test_scaling_in_a_function_changes_no_p_value(folds):
    def scaled(seed):
        return (X * (1 + seed % 97), y) if folds else standardised(*resplit(seed))

    models, plain = [GaussianNB(), KNeighborsClassifier(3)], (lambda seed: (X, y)) if folds else resplit
    one, other = (compare(models, source, outer_folds=folds).differences().iloc[0] for source in (plain, scaled))
    assert one["test"] == other["test"] and one["p"] == pytest.approx(other["p"])


@pytest.mark.parametrize("folds", [None, 3])
def test_noisy_copies_of_a_table_do_not_make_equal_models_differ(folds):
    models = {k: OnColumns(LeastSquares(), range(3 * k, 3 * k + 3)) for k in (0, 1)}
    results = [compare(models, partial(noisy, level=0.1, table=k), outer_folds=folds, repeats=4) for k in range(20)]
    table = pd.concat(result.differences() for result in results)
    assert set(table["test"]) == {"one repeat"} and "may share rows" in str(results[0])
    assert 0.8 < np.sqrt(np.mean(table["standard_error"] ** 2) / np.mean(table["difference"] ** 2)) < 2.5


@pytest.mark.parametrize("columns", [1, 3, 50])
def test_fresh_samples_are_taken_for_fresh(columns):
    source = partial(sample, Case(None, columns, 40, 40), 0)
    assert {sharing_of(source, Draw(Noise(), 2 * k, 0.5, None, "none"), 2).design for k in range(20)} == {"drawn"}


def test_where_a_test_has_too_little_to_go_on_the_table_says_so():
    data = X, y, X_test, y_test
    assert compare([SVC(), KNeighborsClassifier(45)], data).differences()["test"][0] == "test rows only"
    result = compare({"rbf": SVC(), "linear": SVC(kernel="linear"), "twin": SVC()}, data)
    assert result.differences("nonzero")["p"].isna().all() and 'Test "none"' in str(result.tables("nonzero")[-1])
    linear, twin = result.differences().itertuples()
    assert twin.p == 1 and linear.p_holm == pytest.approx(min(1, 2 * linear.p))


def test_the_corrected_t_test_is_the_paired_one_widened():
    d = np.random.default_rng(0).normal(0.5, 1, 10)
    assert differences.corrected_t_test(d, 0)[:2] == pytest.approx((stats.sem(d), stats.ttest_1samp(d, 0).pvalue))
    assert differences.corrected_t_test(d, 0.3).standard_error == pytest.approx(2 * stats.sem(d))
