"""Summaries, tests, pictures and exported files of a comparison."""

import io
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import scikit_posthocs
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx.experiments import Nested
from pinsvm_cvx.experiments.report.export import latex_document
from pinsvm_cvx.experiments.report.summaries import mean_and_deviation
from pinsvm_cvx.experiments.statistics import significance
from pinsvm_cvx.experiments.trials.metrics import METRICS
from pinsvm_cvx.reporting.text import Table

AWKWARD = r"=50% a_b & $\input{x}$ |<b>*"
SECOND = "[2] τ #~^"


@pytest.fixture(scope="module")
def result():
    models = {AWKWARD: SVC(), "linear": SVC(kernel="linear"), "_dummy": DummyClassifier()}
    datasets = {
        name: make_classification(60, 5, weights=[0.6], random_state=k) for k, name in enumerate(["@a", SECOND])
    }
    tuning = Nested({"C": [0.1, 1, 10], "gamma": [0.1, 1]}, folds=2, budget="all")
    yield ps.compare(models, datasets, [0, 0.2], tuning, repeats=3, n_jobs=1, store=False)
    pyplot.close("all")


def test_the_summary_has_means_deviations_the_best_and_the_majority_class(result):
    summary = result.summary()
    for i, (dataset, _, level, *cells, majority) in enumerate(summary.rows):
        trials = result.select(dataset=dataset, level=float(level)).trials
        scores = 100 * trials["accuracy"].to_numpy().reshape(3, 3)
        assert cells == [f"{column.mean():.2f} ± {column.std(ddof=1):.2f}" for column in scores.T]
        assert majority == cells[2].split()[0]
        assert (i, 3 + scores.mean(axis=0).argmax()) in summary.bold and (i, 5) not in summary.bold


def test_fewer_multipliers_are_better_and_models_without_any_are_left_out(result):
    means = result.trials.groupby(["dataset", "level", "model"])["nonzero"].mean().unstack()
    row = result.wins("nonzero").set_index(["model", "opponent"]).loc["linear", AWKWARD]
    assert row["wins"] == (means["linear"] < means[AWKWARD]).sum() > row["losses"]
    assert list(result.tests("nonzero").ranks.index) == [AWKWARD, "linear"]


def test_noise_levels_do_not_count_as_further_data_sets(result):
    tests = result.tests()
    assert tests.datasets == 2 and tests.ranks["_dummy"] == 3
    assert "no pair can reach" in str(result.tables()[-1])
    with pytest.raises(ValueError, match="two or more models and data sets"):
        result.select(dataset="@a").tests()


@given(st.integers(0, 10_000), st.integers(3, 5))
def test_rank_tests_agree_with_an_independent_calculation(seed, k):
    n = 9
    scores = pd.DataFrame(np.random.default_rng(seed).normal(np.arange(k) / 2, size=(n, k)))
    tests = significance.rank_tests(scores)
    np.testing.assert_allclose(
        tests.wilcoxon_holm, scikit_posthocs.posthoc_wilcoxon(scores.T.to_numpy(), p_adjust="holm")
    )
    ranks = 1 + (-scores.to_numpy()).argsort().argsort().mean(axis=0)
    chi2 = 12 * n / (k * (k + 1)) * (np.sum(ranks**2) - k * (k + 1) ** 2 / 4)
    np.testing.assert_allclose(tests.ranks, ranks)
    assert tests.friedman == pytest.approx(stats.chi2.sf(chi2, k - 1))


def test_scores_that_differ_by_round_off_tie():
    scores = pd.DataFrame({"a": [0.1 + 0.2] * 9, "b": [0.3] * 9, "c": [0.3] * 9})
    tests = significance.rank_tests(scores)
    assert tests.friedman == 1 and (tests.wilcoxon_holm == 1).all(axis=None)
    assert (significance.wins_ties_losses(scores)["ties"] == 9).all()


def test_pictures_show_the_numbers(result):
    panel = result.plot_noise()[0]
    means = result.select(dataset="@a", model="linear").trials.groupby("level")["accuracy"].mean()
    np.testing.assert_allclose(panel.containers[1].lines[0].get_xydata().astype(float), np.c_[[0, 0.2], 100 * means])
    scores = result.select(model=AWKWARD).searches.groupby(["param_gamma", "param_C"])["score"].mean().unstack()
    np.testing.assert_allclose(result.plot_parameters("C", "gamma").images[0].get_array(), scores)
    assert " (3.00)  _dummy" in [text.get_text() for text in result.plot_critical_difference().texts]


def test_saved_files_hold_the_trials_and_keep_names_as_text(result, tmp_path):
    assert {path.name for path in result.save(tmp_path)} == {path.name for path in tmp_path.glob("[!.]*")}
    assert len(list(tmp_path.glob("*.png"))) == 3
    trials = pd.read_csv(io.StringIO(result.to_csv()))
    assert (trials["model"][0], trials["dataset"][0]) == ("'" + AWKWARD, "'@a")
    assert trials["accuracy"].tolist() == pytest.approx(result.trials["accuracy"].tolist(), rel=1e-14)
    content = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert content["version"] == 1 and content["trials"][0]["model"] == AWKWARD
    assert content["versions"]["numpy"] == np.__version__ and content["protocol"]["seed"] == 0
    grid = [line for line in result.summary().to_markdown().splitlines() if line.startswith("|")]
    assert {line.count("|") for line in grid} == {8} and "<b>" not in grid[0]


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex, pdftotext")
def test_latex_compiles_and_shows_the_names(result, tmp_path):
    long = Table(AWKWARD, ["name", "value"], [[SECOND, str(k)] for k in range(90)], [AWKWARD], {(0, 1)})
    (tmp_path / "tables.tex").write_text(latex_document([*result.tables(), long]), encoding="utf-8")
    run = {"cwd": tmp_path, "check": True, "capture_output": True, "text": True, "errors": "replace"}
    log = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "tables.tex"], **run)
    assert "Overfull" not in (tmp_path / "tables.log").read_text("utf-8", errors="replace"), log.stdout
    assert r"$\input{x}$" in subprocess.run(["pdftotext", "tables.pdf", "-"], **run).stdout


@pytest.mark.parametrize("count", range(24, 40))
def test_a_continued_table_starts_with_a_data_set(count):
    rows = [row for k in range(count) for row in ([f"data {k}", "1"], ["", "2"])] + [["Mean", "1"], ["Rank", "1"]]
    parts = Table("Scores", ["", "model"], rows, rules={2 * count}).to_latex().split("\\toprule")[1:]
    assert len(parts) > 1 and all(part.split("\\midrule\n")[1].startswith("data") for part in parts)


def test_a_mean_and_its_deviation_have_the_same_decimals():
    assert mean_and_deviation(pd.Series([53.0, 55.4, 57.8]), METRICS["rmse"]) == "55.40 ± 2.40"


def test_a_name_from_a_file_in_another_encoding_can_be_saved(tmp_path):
    name = b"caf\xe9".decode(errors="surrogateescape")  # as Python hands over a Latin-1 file name
    result = ps.compare(DummyClassifier(), {name: make_classification(20, random_state=0)}, repeats=1, n_jobs=1)
    result.save(tmp_path)
    assert pd.read_csv(tmp_path / "trials.csv")["dataset"].tolist() == [r"caf\udce9"]
