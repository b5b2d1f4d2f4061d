"""Trials run the code that the caller holds, and are reused only while that code and what it reads are the same."""

import importlib
import os
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import sklearn
from sklearn.datasets import make_classification
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx.experiments import Comparison

DATA = make_classification(40, 4, class_sep=3, flip_y=0, random_state=0)
MODEL = """
import functools
from sklearn.svm import SVC

@functools.cache
def answer():
    return {}

class Mine(SVC):
    def answer(self):
        return answer()
"""
DECLARED = """
import functools
import cvxpy as cp
import pinsvm_cvx as ps

@functools.cache
def helper():
    return {}

@ps.classifier
def Mine(H, X, y, C=1.0):
    f, k = H.function("f"), cp.Variable(name="k")
    cost = cp.sum_squares(f.w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, f(X)))) + cp.square(k - helper())
    return cp.Problem(cp.Minimize(cost)), f
"""
on_any_workers = pytest.mark.parametrize("n_jobs", [1, 2])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(autouse=True)
def in_one_folder(folder, monkeypatch):
    """The same folder and environment for all tests, so that they share their workers."""
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PINSVM_DATA_DIR", str(folder))
    monkeypatch.setenv("PINSVM_STORE", str(folder))
    yield
    for name in ("own_model", "own_helper"):
        sys.modules.pop(name, None)


@pytest.fixture
def measured(tmp_path):
    def run(expression, model=None, n_jobs=1, setup=""):
        """The values of an expression in the trials, and how many trials were reused."""
        os.environ.pop("PYTEST_CURRENT_TEST", None)
        importlib.invalidate_caches()
        measure = expression
        if isinstance(expression, str):
            measure = notebook(f"{setup}\ndef measure(model, data): return {{'v': {expression}}}")["measure"]
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "the workers cannot")
            result = ps.compare(model or SVC(), DATA, repeats=3, measure=measure, n_jobs=n_jobs, store=tmp_path)
        return set(result.trials["v"]), result.reused

    return run


def notebook(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace


def imported(name, source):
    Path(f"{name}.py").write_text(source, encoding="utf-8")
    importlib.invalidate_caches()
    return importlib.reload(sys.modules[name]) if name in sys.modules else importlib.import_module(name)


def test_workers_run_a_reloaded_module(measured):
    for k, reused in [(1, 0), (2, 0), (1, 3)]:
        assert measured("model.answer()", imported("own_model", MODEL.format(k)).Mine(), 2) == ({k}, reused)


def test_workers_run_the_callers_code_and_not_the_file(measured):
    module = imported("own_model", MODEL.format(1))
    Path("own_model.py").write_text(MODEL.format(2), encoding="utf-8")
    assert measured("model.answer()", module.Mine(), 2) == ({1}, 0)
    module.Mine.answer = lambda self: 3
    assert measured("model.answer()", module.Mine(), 2) == ({3}, 0)


@pytest.mark.parametrize("home", ["notebook", "runpy", "module"])
def test_a_declared_model_is_known_by_its_declaration(measured, home):
    def made(source):
        Path("script.py").write_text(source, encoding="utf-8")
        if home == "module":
            return imported("own_model", source).Mine()
        return (notebook(source) if home == "notebook" else runpy.run_path("script.py"))["Mine"]()

    for k, reused in [(1, 0), (1, 3), (2, 0)]:
        assert measured("round(float(model.values_['k']))", made(DECLARED.format(k)), 2) == ({k}, reused)


@on_any_workers
@pytest.mark.parametrize("body", ["import own_helper; k = own_helper.K", "from own_helper import K as k"])
def test_a_module_imported_in_a_body_is_followed(measured, body, n_jobs):
    for k, reused in [(1, 0), (1, 3), (2, 0)]:
        Path("own_helper.py").write_text(f"K = {k}", encoding="utf-8")
        assert measured("get()", n_jobs=n_jobs, setup=f"def get(): {body}; return k") == ({k}, reused)


def test_code_that_no_worker_can_reproduce_runs_in_the_caller(tmp_path):
    imported("own_helper", "K = 1").K = 2
    measure = notebook("def measure(model, data): import own_helper; return {'v': own_helper.K}")["measure"]
    with pytest.warns(UserWarning, match="run in this process"):
        assert ps.compare(SVC(), DATA, repeats=1, measure=measure, n_jobs=2, store=False).trials["v"][0] == 2


@on_any_workers
@pytest.mark.parametrize(
    "get",
    [
        "def get(): return np.loadtxt('values/' + 'k')",
        "@functools.cache\ndef get(): return float(Path('values', 'k').read_text())",
        "def get(): return len(os.listdir('values'))",
        "def get(): return 1 + Path('values/2.txt').exists()",
        "def get(): return 1 + os.path.exists(os.path.join('values', str(2) + '.' + 'txt'.lower()))",
        "from os.path import isfile\ndef get(): return 1 + isfile('values/2_txt'.replace('_', '.'))",
        "def get(): return 1 + Path('values/2_txt'.replace('_', '.')).is_file()",
    ],
    ids=["read", "cached", "listed", "exists", "computed", "imported", "pathlib"],
)
def test_a_file_that_a_trial_reads_is_followed(measured, tmp_path, get, n_jobs):
    measure = notebook(
        f"import functools, os, numpy as np\nfrom pathlib import Path\n{get}\nmeasure = lambda *_: {{'v': get()}}"
    )["measure"]
    Path("values").mkdir(exist_ok=True)
    Path("values/2.txt").unlink(missing_ok=True)
    Path("values/k").write_text("1", encoding="utf-8")
    assert [measured(measure, n_jobs=n_jobs) for _ in range(2)] == [({1}, 0), ({1}, 3)]
    Path("values/k").write_text("2", encoding="utf-8")
    Path("values/2.txt").touch()
    assert [measured(measure, n_jobs=n_jobs) for _ in range(2)] == [({2}, 0), ({2}, 3)]
    assert set(Comparison.load(tmp_path, run=0).trials["v"]) == {1}


def test_a_folder_that_is_looked_for_counts_but_its_content_does_not(measured):
    lookups = os.stat, os.path.isdir
    assert measured("os.path.isdir('a' + str(1))", setup="import os") == ({0}, 0)
    Path("a1").mkdir()
    assert measured("os.path.isdir('a' + str(1))", setup="import os") == ({1}, 0)
    Path("a1/other").touch()
    assert measured("os.path.isdir('a' + str(1))", setup="import os") == ({1}, 3)
    assert lookups == (os.stat, os.path.isdir)


def test_the_command_line_is_followed(measured, monkeypatch):
    for k, reused in [(1, 0), (1, 3), (2, 0)]:
        monkeypatch.setattr(sys, "argv", ["run.py", str(k)])
        assert measured("int(sys.argv[1])", setup="import sys") == ({k}, reused)


@pytest.mark.parametrize("extend", ["sys.path.insert(0, 'lib')", "getattr(sys, 'path').insert(0, 'lib')"])
@pytest.mark.filterwarnings("ignore:.*never reused")
def test_a_module_that_only_the_trial_can_find_is_followed(measured, monkeypatch, extend):
    Path("lib").mkdir(exist_ok=True)
    setup, path = f"import sys\ndef get(): {extend}; import own_late; return own_late.K", list(sys.path)
    for factor, k in [(1, 1), (2, 1), (2, 3)]:
        monkeypatch.setattr(sys, "path", list(path))
        Path("lib/own_late.py").write_text(f"import numpy\nK = {factor} * numpy.loadtxt('lib/k')", encoding="utf-8")
        Path("lib/k").write_text(str(k), encoding="utf-8")
        assert measured("get()", setup=setup) == ({factor * k}, 0)


@on_any_workers
def test_trials_run_under_the_callers_scikit_learn_settings(measured, n_jobs):
    def run(**config):
        with sklearn.config_context(**config):
            expression = "hasattr(StandardScaler().fit_transform(data.X), 'iloc')"
            return measured(expression, ps.PinSVM(), n_jobs, "from sklearn.preprocessing import StandardScaler")

    assert [run(), run(transform_output="pandas"), run(display="text")] == [({0}, 0), ({1}, 0), ({0}, 3)]


def test_a_log_or_a_temporary_file_does_not_end_reuse(measured):
    setup = """
import pathlib, tempfile
def get():
    with open("fits.log", "a") as log, tempfile.TemporaryDirectory() as folder:
        log.write("x")
        pathlib.Path(folder, "k").write_text("1")
        return int(pathlib.Path(folder, "k").read_text())
"""
    assert [measured("get()", setup=setup) for _ in range(2)] == [({1}, 0), ({1}, 3)]


@pytest.mark.filterwarnings("ignore:.*never reused")
@pytest.mark.parametrize(
    ("expression", "n_jobs"),
    [
        ("importlib.import_module('own_' + 'helper').K", 2),
        ("int(os.environ['OWN_K'])", 1),
        ("int(subprocess.check_output([sys.executable, '-Sc', 'from own_helper import K; print(K)']))", 1),
    ],
    ids=["import_module", "environ", "subprocess"],
)
def test_what_cannot_be_followed_is_never_reused(measured, monkeypatch, expression, n_jobs):
    for k in (1, 2):
        Path("own_helper.py").write_text(f"K = {k}", encoding="utf-8")
        if "OWN_K" in expression:
            monkeypatch.setenv("OWN_K", str(k))
        assert measured(expression, n_jobs=n_jobs, setup="import importlib, os, subprocess, sys") == ({k}, 0)


def test_a_new_process_reuses_the_trials_of_a_users_code(tmp_path):
    Path("own_model.py").write_text(MODEL.format(1), encoding="utf-8")
    Path("own_script.py").write_text(
        "import numpy as np, own_model, pinsvm_cvx as ps\n"
        "X, y = np.arange(40.0)[:, None], np.arange(40) % 2\n"
        "models = [own_model.Mine(), ps.Loss.family(lambda t=0.5: ps.losses.pinball(t))(), ps.PinSVM()]\n"
        "measure = lambda model, data: {'v': np.loadtxt('factor' + str(1))}\n"
        f"print(ps.compare(models, (X, y), repeats=1, measure=measure, n_jobs=1, store={str(tmp_path)!r}).reused)\n",
        encoding="utf-8",
    )
    reused = []
    for factor in "112":
        Path("factor1").write_text(factor, encoding="utf-8")
        reused.append(int(subprocess.check_output([sys.executable, "-c", "import own_script"])))
    assert reused == [0, 3, 0]
