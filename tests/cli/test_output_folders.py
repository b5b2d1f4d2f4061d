"""No command loses a user's file, leaves a stale one, or finds out late that it cannot write."""

import os
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx import cli
from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.data.uci import DataUnavailable
from pinsvm_cvx.paper import figures, tables
from pinsvm_cvx.reporting.storage import OutputFolder

X, y = make_classification(40, 4, random_state=0)
COMPARE = "compare --jobs 1 --repeats 2 --model svc"


@pytest.fixture
def pinsvm(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)  # so that what main() sets is undone
    pd.DataFrame(X, columns=list("abcd")).assign(label=y).to_csv("data.csv", index=False)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["pinsvm", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


def files(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


def has_run_trials():
    return any(Path(os.environ["PINSVM_STORE"]).iterdir())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{COMPARE} trials.csv", "trials.csv"),
        (f"{COMPARE} data.csv --test trials.csv", "trials.csv"),
        (f"{COMPARE} data.csv", "summary.md"),
        (f"{COMPARE} data.csv --noise 0,0.1", "noise.png"),
        ("tables 1 --quick --jobs 1", "table1.csv"),
        ("figures fig3", "fig3.png"),
        ("theory hinge", "hinge.png"),
    ],
)
def test_a_users_file_is_never_replaced(pinsvm, command, name):
    Path(name).write_bytes(Path("data.csv").read_bytes())
    before = files()
    code, out, err = pinsvm(f"{command} --out .")
    assert (code, out, files()) == (2, "", before) and name in err and not has_run_trials()


@pytest.mark.parametrize("command", [f"{COMPARE} data.csv", "tables 1 --quick --jobs 1", "figures 3", "theory", "demo"])
@pytest.mark.parametrize(
    ("place", "cause"), [("data.csv/out.png", "must be a folder"), ("/proc/out.png", "cannot write into")]
)
def test_an_unwritable_place_is_refused_before_any_work(pinsvm, monkeypatch, command, place, cause):
    if place.startswith("/") and sys.platform != "linux":
        pytest.skip("needs a folder that not even root can write to")
    monkeypatch.setattr(ps.PinSVM, "fit", pytest.fail)
    monkeypatch.setattr(figures, "draw", pytest.fail)
    code, out, err = pinsvm(f"{command} --out {place}")
    assert (code, out) == (2, "") and cause in err
    assert not has_run_trials()


def test_a_second_run_removes_its_old_pictures_and_nothing_else(pinsvm):
    assert pinsvm(f"{COMPARE} data.csv --noise 0,0.1 --out results")[0] == 0
    assert "noise.png" in files("results")
    for name in ("notes.txt", "parameters.png"):
        Path("results", name).write_text("mine", encoding="utf-8")
    assert pinsvm(f"{COMPARE} data.csv --out results")[0] == 0
    left = files("results")
    assert "noise.png" not in left and left["notes.txt"] == left["parameters.png"] == b"mine"
    assert len(pd.read_csv("results/trials.csv")) == 2


def test_save_replaces_other_formats_but_keeps_what_a_user_edited(tmp_path):
    result = ps.compare(SVC(), (X, y), [0, 0.1], repeats=2, n_jobs=1)
    result.save(tmp_path)
    assert {path.name for path in result.save(tmp_path, picture_format="svg")} == set(files(tmp_path))
    before = files(tmp_path)
    with pytest.raises(ValueError, match="not supported"):
        result.save(tmp_path, "auc", picture_format="doc")
    (tmp_path / "summary.tex").write_text("edited", encoding="utf-8")
    with pytest.raises(FileExistsError, match=r"summary\.tex"):
        result.select(level=0).save(tmp_path)
    assert files(tmp_path) == before | {"summary.tex": b"edited"}


def test_a_figure_is_drawn_again_in_every_format_that_it_has(pinsvm):
    pinsvm("figures 2 --repeats 1 --format svg")
    old = files("figures")
    pinsvm("figures 2 --repeats 1 --seed 1")
    assert files("figures").keys() == {"fig2.svg", "fig2.png"} and files("figures")["fig2.svg"] != old["fig2.svg"]


@pytest.mark.filterwarnings("ignore:.*not written")
def test_a_table_that_cannot_be_made_again_is_kept(pinsvm, monkeypatch):
    real = tables.TABLES["table4"]
    result = ps.compare(SVC(), (X, y), repeats=1, n_jobs=1)
    made = tables.Reproduction([result.summary()], result.trials.assign(repeats=1), result)
    monkeypatch.setattr(tables, "TABLES", {"table4": lambda run: made})
    assert pinsvm("tables --out set")[0] == 0 and len(files("set")) == 3
    tables.TABLES["table4"] = real
    assert pinsvm("tables 4 --out set")[0] == 2 and len(files("set")) == 3  # bad input loses nothing
    assert pinsvm("tables --out set")[0] == 0 and len(files("set")) == 3


@pytest.mark.filterwarnings("ignore:.*(not written|are empty)")
def test_a_table_does_not_lose_the_rows_whose_data_is_gone(pinsvm, monkeypatch):
    def load(name, folder):
        if name not in present:
            raise DataUnavailable(f"no {name}")
        return Dataset(name, X, y)

    monkeypatch.setattr(tables.run, "load_dataset", load)
    monkeypatch.setattr(tables, "TABLES", {"table5": tables.TABLES["table5"]})
    written = []
    for present in (["monk1"], ["monk1", "spect"], ["monk1"]):  # noqa: B007 (`load` reads it)
        assert pinsvm("tables --quick --jobs 1 --out set")[0] == 0
        written.append(files("set"))
    assert written[0] != written[1] == written[2]


@pytest.mark.filterwarnings("always:.*not drawn")
def test_a_figure_that_cannot_be_drawn_again_is_kept(pinsvm, monkeypatch):
    monkeypatch.setattr(figures, "FIGURES", {"fig10": figures.FIGURES["fig10"]})
    with OutputFolder("figures").writing(["fig10.png"]) as drafts:
        (drafts / "fig10.png").write_text("earlier", encoding="utf-8")
    code, _, err = pinsvm("figures")
    assert code == 0 and "kept from an earlier run: fig10.png" in err
    assert files("figures") == {"fig10.png": b"earlier"}
