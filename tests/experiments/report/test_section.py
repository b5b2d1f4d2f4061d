"""Rank tests against Demšar's example, and tables and sections that fit their page."""

import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scikit_posthocs
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx import cli
from pinsvm_cvx.experiments import LSSVM, Comparison, Latex, Nested
from pinsvm_cvx.experiments.statistics import significance
from pinsvm_cvx.reporting.text import Table

needs_latex = pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex")
# The ranks of four variants of C4.5 on 14 data sets, from Table 6 of Demšar (JMLR 2006).
RANKS = [
    [4, 1, 4, 4, 4, 1, 3, 2.5, 4, 2.5, 4, 3, 4, 3],
    [3, 2, 1, 1, 2, 2.5, 2, 2.5, 3, 2.5, 2.5, 2, 1, 1],
    [2, 3, 2, 3, 3, 4, 4, 4, 2, 2.5, 1, 4, 2, 4],
    [1, 4, 3, 2, 1, 2.5, 1, 1, 1, 2.5, 2.5, 1, 3, 2],
]
AWKWARD = r"$\input{x}$ 50%_<b>"
X, y = make_classification(60, 4, class_sep=2, random_state=0)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def result(store):
    models = {Latex(r"$\nu$-SVM", "nu"): RidgeClassifier(), AWKWARD: GaussianNB(), "DummyClassifier": DummyClassifier()}
    models |= {f"RidgeClassifier(tol={k})": RidgeClassifier(tol=k) for k in range(5)}
    names = [Latex(r"\textsc{Heart}", "heart"), "breast-cancer-wisconsin-diagnostic", "[c]", "d", "e"]
    datasets = {name: make_classification(60, 4, class_sep=2, random_state=k) for k, name in enumerate(names)}
    tuning = Nested({"nu": {"alpha": [1.0, 1e6]}}, folds=2)
    return ps.compare(models, datasets, {"labels": [0, 0.1]}, tuning, outer_folds=2, n_jobs=1, store=store)


def compiled(folder, name):
    """The text of the PDF, in which nothing may be overfull or undefined."""
    run = {"cwd": folder, "check": True, "capture_output": True, "text": True, "errors": "replace"}
    for _ in range(2):
        subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", name], **run)
    log = (folder / f"{name}.log").read_text("utf-8", errors="replace")
    assert not re.findall(r"Overfull.*|Float too large.*|.*undefined.*|.*multiply.defined.*", log)
    return subprocess.run(["pdftotext", f"{name}.pdf", "-"], **run).stdout


def test_the_statistics_are_those_of_demsars_example():
    scores = -pd.DataFrame(RANKS).T
    tests = significance.rank_tests(scores)
    assert tests.ranks.round(3).tolist() == [3.143, 2.0, 2.893, 1.964]
    found = tests.chi2, tests.f, tests.critical_f, tests.critical_difference
    assert found == pytest.approx((9.28, 3.69, 2.85, 1.25), abs=0.006) and tests.f_p < 0.05
    assert significance.rank_tests(scores, 0.1).critical_difference == pytest.approx(1.12, abs=0.005)
    np.testing.assert_allclose(tests.nemenyi, scikit_posthocs.posthoc_nemenyi_friedman(scores.to_numpy()), atol=1e-9)
    # C4.5+m beats C4.5 on 10 data sets and ties on 2, which counts as the 11 wins that are needed.
    row = tests.wins.set_index(["model", "opponent"]).loc[1, 0]
    assert (row.wins, row.ties, row.losses, np.ceil(row.threshold), row.significant) == (10, 2, 2, 11, True)


def test_data_sets_that_all_rank_alike_get_the_exact_probability():
    tests = significance.rank_tests(pd.DataFrame([[1, 2, 3]] * 2))
    assert tests.f == np.inf and tests.f_p == pytest.approx(1 / 6)


def test_the_table_has_means_ranks_marks_parameters_and_times(result):
    part = result.select(level=0)
    table = part.table(parameters=True, times=True)
    rows = {row[0]: i for i, row in reversed(list(enumerate(table.rows)))}
    means = part.trials.groupby(["dataset", "model"], sort=False)["accuracy"].mean().unstack()[table.headers[1:]]
    assert table.rows[rows["Mean"]][1:] == [f"{100 * mean:.2f}" for mean in means.mean()]
    assert table.rows[rows["Mean rank"]][1:] == [f"{r:.2f}" for r in (-means).round(9).rank(axis=1).mean()]
    assert table.rows[rows["W/T/L"]][3] == "5/0/0" and table.rows[rows["alpha"]][1:3] == ["1", "-"]
    assert table.marks[rows["heart"], 3] == table.marks[rows["W/T/L"], 3] == "•" and (0, 4) not in table.marks
    assert part.table(reference="DummyClassifier").marks[0, 1] == "◦"
    seconds = part.select(dataset="heart", model="nu").trials["fit_seconds"].mean()
    assert float(table.rows[rows["fit (ms)"]][1]) == pytest.approx(1000 * seconds, rel=0.05)
    assert result.wins()["threshold"].isna().all() and part.wins()["threshold"][0] == pytest.approx(4.69, abs=0.005)


def test_level_0_is_listed_once_whatever_the_kinds_of_noise():
    noise = {kind: [0, 0.1] for kind in ("boundary", "labels", "uniform")}
    table = ps.compare(GaussianNB(), (X, y), noise, repeats=1, n_jobs=1, store=False).table()
    headings = [row[0].partition(",")[0] for row in table.rows if len(row) == 1]
    assert headings == [
        "No noise",
        "Noise around the boundary",
        "Label noise",
        "Uniform noise on the training features",
    ]


def test_a_section_names_only_the_selected_models(tmp_path):
    models = {"kept": SVC(), "omitted": SVC(), "plain": GaussianNB()}
    result = ps.compare(models, (X, y), tuning=LSSVM(C=[1], folds=2), repeats=1, n_jobs=1, store=False)
    text = result.select(model=["kept", "plain"]).save_section(tmp_path)[0].read_text("utf-8")
    assert "LS-SVM for kept." in text and "omitted" not in text


def test_a_smaller_error_is_marked_as_better():
    result = ps.compare([DummyRegressor(), Ridge()], (X, X[:, 0]), outer_folds=3, n_jobs=1, store=False)
    table = result.table()
    assert table.marks == {(0, 2): "◦"} and table.bold == {(0, 2), (1, 2), (2, 2)}
    assert float(table.rows[1][1]) == pytest.approx(result.trials["rmse"][::2].mean(), rel=1e-3)


def test_only_a_name_given_as_latex_is_latex(result, store):
    code = Comparison.load(store).table(caption="50% & more", label="tab:mine").to_latex()
    assert r"$\nu$-SVM" in code and r"\textsc{Heart}" in code and r"\input" not in code
    assert r"\caption{50\% \& more}" in code and code.count(r"\label{tab:mine}") == 1
    assert r"\caption{At $\tau=1$}" in result.table(caption=Latex(r"At $\tau=1$")).to_latex()
    assert r"\nu" not in str(result) + result.to_csv() + result._repr_html_()
    assert "50%_&lt;b&gt;" in result._repr_html_() and result._repr_html_().count("<table>") == 3
    with pytest.raises(ValueError, match="a label may hold"):
        result.table(label="a}b")


@needs_latex
@pytest.mark.parametrize("options", ["", "12pt", "twocolumn", "twocolumn,a4paper"])
def test_eight_models_fit_an_article_in_one_table(result, options, tmp_path):
    wide = "twocolumn" in options
    assert (
        result.select(level=0).table(times=True).to_latex(wide).count(r"\begin{table*}" if wide else r"\begin{table}")
        == 1
    )
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("WMmwil08 _%é中τ@-"), rng.integers(1, 60))) for _ in range(40)]
    cells = [[name, *["-1.235e+04 ± 100.00 (3 of 10)", "100.00 ± 10.00"] * 6] for name in names]
    hard = Table(names[0], names[:13], cells, ["/a/long/path" * 30], {(0, j) for j in range(13)})
    tables = [result.table(parameters=True, times=True), *result.tables(), hard, replace(hard, notes=names * 3)]
    page = [rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\begin{{document}}"]
    (tmp_path / "t.tex").write_text("\n".join([*page, *(s.to_latex(wide) for s in tables), r"\end{document}"]), "utf-8")
    assert "Mean rank" in compiled(tmp_path, "t")


@needs_latex
@pytest.mark.parametrize("two_column", [False, True])
def test_a_section_compiles_and_a_later_one_leaves_nothing_stale(result, two_column, tmp_path):
    result.save_section(tmp_path, ["accuracy", "f1"], parameters=True, two_column=two_column)
    text = " ".join(compiled(tmp_path, "preview").split())
    assert f"F = {result.select(level=0.1).tests().f:.2f}" in text and "Figure 2" in text
    result.select(level=0, dataset="d", model="nu").save_section(tmp_path, two_column=two_column)
    assert "Figure" not in compiled(tmp_path, "preview") and not list(tmp_path.glob("section-*"))


def test_the_command_writes_a_section(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)  # so that what main() sets is undone
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv("a.csv", index=False)
    given = r"a.csv --model svc --model svc,C=2 --latex svc,C=2=$C_2$ --latex a=$A$ --outer-folds 2 --jobs 1"
    given += " --section out --show times --show g_mean --two-column"
    monkeypatch.setattr(sys, "argv", ["pinsvm", "compare", *given.split()])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    code = Path("out/section.tex").read_text("utf-8")
    assert all(part in code for part in ("$C_2$", "$A$", "fit (", "tab:g-mean", "table*"))


@needs_latex
def test_the_example_writes_a_section_that_fits(shared_data, tmp_path, monkeypatch):
    """On few training rows, to be quick."""
    script = Path(__file__).parents[3] / "examples" / "results_section.py"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PINSVM_DATA_DIR", str(shared_data / "uci"))
    real = partial(ps.compare, max_train=60, n_jobs=1)

    def quick(*given, tuning, **options):
        return real(*given, **options | {"outer_folds": 2, "tuning": replace(tuning, folds=2, budget=1)})

    monkeypatch.setattr(ps, "compare", quick)
    trials = runpy.run_path(str(script))["result"].trials
    assert len(script.read_text("utf-8").splitlines()) <= 20 and trials["error"].isna().all()
    assert (trials["model"].nunique(), trials["dataset"].nunique()) == (6, 8)
    assert "Nemenyi" in compiled(tmp_path / "results", "preview")
