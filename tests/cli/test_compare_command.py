"""`pinsvm compare`."""

import json
import sys

import pandas as pd
import pytest
from sklearn.datasets import make_classification

import pinsvm_cvx as ps
from pinsvm_cvx import cli

X, y = make_classification(60, 4, flip_y=0.1, random_state=0)
X = X.round(4)
MINE = """
import pinsvm_cvx as ps
from sklearn.svm import SVC

@ps.Loss.family
def tilted(slope):
    return ps.Loss.from_lines([(1, 0), (-slope, 0)])

class Broken(SVC):
    def fit(self, X, y):
        raise RuntimeError("out of order")
"""


@pytest.fixture
def pinsvm(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)  # so that what main() sets is undone
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=y)
    frame.to_csv("data.csv", index=False)
    frame[:20].to_csv("test.csv", index=False)
    frame[["b", "a", "c", "d", "label"]].to_csv("swapped.csv", index=False)
    (tmp_path / "mine.py").write_text(MINE, encoding="utf-8")

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["pinsvm", "compare", "--jobs", "1", "--repeats", "2", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_the_command_gives_the_trials_of_the_function(pinsvm):
    models = "--model pin,tau=0.3,name=pin --model mine.py:tilted,slope=0.3 --model rrmm,R=50% --model svc"
    code, out, _ = pinsvm(f"data.csv {models} --noise labels=0,0.1 --grid C=1,10 --folds 2 --seed 3 --json")
    trials = pd.DataFrame(json.loads(out)["trials"])
    tuning = ps.experiments.Nested({"C": [1, 10]}, folds=2)
    expected = ps.compare(ps.PinSVM(tau=0.3), (X, y), {"labels": [0, 0.1]}, tuning, 2, seed=3, n_jobs=1, store=False)
    assert code == 0
    for model in ("pin", "mine.py:tilted,slope=0.3"):
        assert trials["auc"][trials["model"] == model].tolist() == pytest.approx(expected.trials["auc"].tolist())


def test_what_a_users_file_prints_stays_out_of_the_json(pinsvm, tmp_path):
    (tmp_path / "loud.py").write_text(f"print('loading'){MINE}", encoding="utf-8")
    _, out, err = pinsvm("data.csv --model loud.py:tilted,slope=0.3 --repeats 1 --json")
    assert json.loads(out)["ok"] and "loading" in err


def test_the_five_models_are_the_default_and_a_second_run_computes_nothing(pinsvm, tmp_path):
    code, out, err = pinsvm("data.csv --test test.csv --out results")
    assert code == 0 and all(name in out for name in ("hinge", "eps-pin", "rrmm", "Majority class"))
    assert set(pd.read_csv(tmp_path / "results" / "trials.csv")["n_test"]) == {20}
    _, again, err = pinsvm("data.csv --test test.csv")
    assert again == out and "10 of the 10 trials were saved" in err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
def test_a_failed_trial_exits_1_and_the_rest_is_shown(pinsvm):
    code, out, _ = pinsvm("data.csv --model mine.py:Broken --model sklearn.naive_bayes.GaussianNB --out results")
    assert code == 1 and "RuntimeError: out of order" in out and "±" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "absent.csv"),
        ("data.csv --model pinn", "unknown model 'pinn'"),
        ("data.csv --model pin,tau", "parameter=value"),
        ("data.csv --model pin,tau=0.1,tau=0.2", "gives tau twice"),
        ("monk1 --label 2", "such as --label, need a FILE"),
        ("data.csv --scoring f1", "--scoring needs --tuning nested"),
        ("data.csv --model pin,tau=-5", "tau"),
        ("data.csv --model pin,width=1", "width"),
        ("data.csv --model mine.py:absent", "absent"),
        ("data.csv --model pin,C=5 --tuning lssvm", "tuning would replace"),
        ("data.csv --tuning none --grid C=1,2", "need --tuning nested"),
        ("data.csv --noise much", "noise level"),
        ("data.csv --metric rmse", "unknown metric"),
        ("data.csv --test swapped.csv", "columns"),
        ("data.csv --out data.csv", "must be a folder"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(pinsvm, arguments, message):
    code, out, err = pinsvm(arguments)
    assert (code, out) == (2, "") and message in err and err.count("\n") == 1


def test_each_model_may_have_its_own_grid_of_powers(pinsvm):
    models = "--model hinge --model sklearn.neighbors.KNeighborsClassifier,name=kNN --model svc"
    grids = "--grid C=2^-1..2^1 --grid kNN:n_neighbors=1,3 --grid svc:C=10^2 --budget all --folds 2 --repeats 1"
    _, out, _ = pinsvm(f"data.csv {models} {grids} --json")
    tried = {name: plan["grid"] for name, plan in json.loads(out)["protocol"]["nested"].items()}
    assert tried == {"hinge": {"C": [0.5, 1, 2]}, "kNN": {"n_neighbors": [1, 3]}, "svc": {"C": [100]}}
    assert "names the model 'knn'" in pinsvm(f"data.csv {models} --grid knn:n_neighbors=1")[2]
    assert "powers of one base" in pinsvm("data.csv --grid C=2^1..10^2")[2]


def test_further_data_is_that_of_a_dataset(pinsvm):
    frame, extra = pd.read_csv("data.csv"), X[:10, :3] + 0.5
    others = pd.DataFrame(extra, columns=list("abc"))
    others[list("cab")].to_csv("others.csv", index=False)
    pd.concat([frame, others.assign(d=0.5, label=2)]).to_csv("three.csv", index=False)
    data = ps.experiments.Dataset("d", X[:, :3], y, row_data={"sensitive": X[:, 3]}, extra_rows={"universum": extra})
    expected = ps.compare([ps.UniversumSVM(), ps.FairSVM()], data, repeats=1, n_jobs=1, store=False).trials["auc"]
    for given in ("data.csv --extra-rows universum=others.csv", "three.csv --extra-rows universum=2"):
        _, out, _ = pinsvm(f"{given} --row-data sensitive=d --model universum --model fair --repeats 1 --json")
        assert [trial["auc"] for trial in json.loads(out)["trials"]] == pytest.approx(expected.tolist())
    assert "without its optional data 'universum'" in pinsvm("data.csv --model universum --repeats 1")[1]
    assert "lacks the feature 'd'" in pinsvm("data.csv --model universum --extra-rows universum=others.csv")[2]
    assert "no model's fit takes" in pinsvm("data.csv --model svc --row-data sensitive=d")[2]
    assert "no feature 'e'" in pinsvm("data.csv --model fair --row-data sensitive=e")[2]


def test_verify_takes_further_data(pinsvm, monkeypatch, capsys):
    given = "pinsvm verify data.csv --model fair --row-data sensitive=d --solver clarabel --form primal"
    monkeypatch.setattr(sys, "argv", given.split())
    with pytest.raises(SystemExit) as stop:
        cli.main()
    assert stop.value.code == 0 and "3 features" in capsys.readouterr().out
