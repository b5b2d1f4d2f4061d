"""The papers' tables: TSVC, the verdicts and the command."""

import shutil
import subprocess
import sys
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx.data.uci import DataUnavailable
from pinsvm_cvx.experiments import synthetic
from pinsvm_cvx.paper.figures import FIGURES
from pinsvm_cvx.paper.tables import TABLES, TableRun, printed, rrmm, table_names, uci
from pinsvm_cvx.paper.tables.cells import Cell
from pinsvm_cvx.paper.tables.run import file_names
from pinsvm_cvx.paper.tables.synthetic import boundary
from pinsvm_cvx.paper.tables.tsvc import TSVC
from pinsvm_cvx.reporting.storage import OutputFolder

X, y = synthetic.data1(60, 0, xi=0.2)
X /= X.std(axis=0)


def test_printed_values_lie_under_their_labels():
    assert printed.TABLE_I["C-SVM", "w(1)", 200] == (2.686, 1.026)
    assert printed.TABLE_II["TSVC", "b", (200, 0.05)] == (-0.138, 0.143)
    assert printed.TABLE_III[("Data 2", 50), "pin τ=0.2"][0] == 93.19
    assert printed.TABLE_IV["haberman", 0.05, "TSVC"] == (67.23, 1.66)
    assert printed.TABLE_V["magic", "ε=0.1", "nonzero"][0] == 359


def test_linear_tsvc_reaches_a_stationary_point_of_its_own_objective():
    model = TSVC(C=1, delta=0.2, kernel="linear", tol=1e-9, max_rounds=200).fit(X, y)
    w, b = model.svm_.coef_[0], model.svm_.intercept_[0]

    def objective(w, b):  # with the best shift put in
        return w @ w / 2 + np.maximum(0, 1 - y * (X @ w + b) - 0.2 * np.linalg.norm(w)).sum()

    assert model.certified_ and model.objectives_[-1] == pytest.approx(objective(w, b), rel=1e-4)
    steps = 0.02 * np.random.default_rng(0).normal(size=(200, 3))
    assert min(objective(w + step[:2], b + step[2]) for step in steps) > objective(w, b) - 1e-4


def test_kernel_tsvc_moves_points_by_delta_up_the_gradient():
    hinge = ps.HingeSVM(gamma=0.5).fit(X, y)
    np.testing.assert_allclose(TSVC(delta=0, gamma=0.5).fit(X, y).decision_function(X), hinge.decision_function(X))
    model = TSVC(delta=0.1, gamma=0.5, max_rounds=2).fit(X, y)
    g = np.column_stack([hinge.decision_function(X + h) - hinge.decision_function(X - h) for h in 1e-5 * np.eye(2)])
    np.testing.assert_allclose(model.shift_, 0.1 * y[:, None] * g / np.linalg.norm(g, axis=1, keepdims=True), atol=1e-6)
    assert model.objectives_[1] < model.objectives_[0]


def test_the_boundary_is_read_in_the_original_axes():
    Z, labels = synthetic.data1(200, 1)
    model = make_pipeline(StandardScaler(), SVC(kernel="linear")).fit(Z + 3, labels)
    slope, b = boundary(model, None).values()
    np.testing.assert_allclose(model.decision_function([[x, slope * x + b] for x in (-2, 5)]), 0, atol=1e-9)


def test_the_verdict_is_welchs_test():
    ours = pd.Series(np.random.default_rng(0).normal(80, 2, 10))
    for mean, verdict in [(80.5, "agrees"), (76, "higher"), (84, "lower")]:
        cell = Cell(ours, (mean, 3.0), 20, digits=12)
        expected = stats.ttest_ind_from_stats(ours.mean(), ours.std(), 10, mean, 3.0, 20, equal_var=False)
        assert (cell.p, cell.verdict) == (pytest.approx(expected.pvalue), verdict)
    assert Cell(pd.Series([124.0] * 5), (124, nan), 20, 0).verdict == "agrees"
    assert Cell(pd.Series([122.0] * 5), (169, nan), 20, 0).verdict == "lower"


@pytest.mark.parametrize("kind", ["deviation", "none", "one run"])
def test_one_verdict_in_twenty_is_wrong_when_both_sides_are_the_same(kind):
    def differs(ours, theirs):
        printed = {"deviation": (theirs.mean(), theirs.std(ddof=1)), "none": (theirs.mean(), nan)}
        return Cell(pd.Series(ours), printed.get(kind, (theirs[0], 0.0)), 10, 6).verdict != "agrees"

    assert 0.03 < np.mean([differs(*pair) for pair in np.random.default_rng(0).normal(size=(1000, 2, 10))]) < 0.07


@pytest.fixture
def run(shared_data, tmp_path, monkeypatch):
    """A quick run on Haberman and SPECT, beside Pima, whose data is absent."""
    monkeypatch.setattr(TableRun, "names", ("spect", "pima", "haberman"))
    return TableRun(quick=True, data_dir=shared_data / "uci", options={"n_jobs": 1})


def test_tables_4_and_5_share_their_trials_and_say_that_pima_is_absent(run, monkeypatch):
    monkeypatch.setattr(printed, "RATIOS", (0.05,))
    four, five = (table(run).cells.query("Data == 'haberman'") for table in (uci.table_4, uci.table_5))
    four, five = four.query("r == '0.05'").set_index("column"), five.set_index(["Quantity", "column"])
    assert four["mean"]["C-SVM"] == five["mean"]["accuracy", "C-SVM"]
    assert four["mean"]["pin τ=0.5"] == five["mean"]["accuracy", "ε=0"]
    assert five["mean"]["nonzero", "ε=0.2"] < five["mean"]["nonzero", "ε=0"] <= 153
    assert ["pima", "accuracy", "ours", *["data not supplied"] * 5] in uci.table_5(run).tables[0].rows


def test_the_rrmm_protocol_tunes_each_model_on_its_own_grid(run, monkeypatch):
    monkeypatch.setattr(rrmm, "RATIOS", (0.1,))
    monkeypatch.setattr(rrmm, "FOLDS", 2)
    table = rrmm.rrmm_table(run)
    chosen = table.comparison.trials.groupby("model")[["param_tau", "param_R"]].count().astype(bool)
    assert table.comparison.ok and "data not supplied" in table.tables[0].rows[-1]
    assert chosen.T.to_dict("list") == {"SVM": [0, 0], "RMM": [0, 1], "pin-SVM": [1, 0], "RRMM": [1, 1]}


def test_tables_have_several_names_and_need_some_data(tmp_path):
    assert table_names(["IV", "table4", "2", "RRMM"]) == ["table4", "table2", "rrmm"]
    assert table_names([]) == list(TABLES)
    with pytest.raises(ValueError, match="unknown table '6'"):
        table_names(["6"])
    with pytest.raises(DataUnavailable, match="holds neither"):
        TABLES["table4"](TableRun(data_dir=tmp_path))


def test_the_command_writes_what_it_can_and_names_what_it_cannot(tmp_path):
    command = [sys.executable, "-c", "from pinsvm_cvx.cli import main; main()", "tables", "1", "3", "4", "--quick"]
    done = subprocess.run(
        [*command, "--data-dir", ".", "--jobs", "1"], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 2 and "table4 not written" in done.stderr
    folder = tmp_path / "figures" / "tables-quick"
    slopes = pd.read_csv(folder / "table1.csv").query("Quantity == 'w(1)' and column == 'm=500'")
    assert len(slopes) == 5 and (abs(slopes["mean"] - 2.5) < 4 * slopes["deviation"] / np.sqrt(10)).all()
    assert pd.read_csv(folder / "table3.csv")["mean"].between(85, 100).all()
    if not shutil.which("pdflatex"):
        pytest.skip("the tables are written, but compiling them needs pdflatex")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "table1.tex"], cwd=folder, check=True)


def test_the_published_tables_and_figures_can_be_written_again_in_place():
    published = Path(__file__).parents[2] / "figures"
    assert OutputFolder(published).own_files() == {f"{name}.png" for name in FIGURES}
    assert OutputFolder(published / "tables").own_files() == {file for name in TABLES for file in file_names(name)}
