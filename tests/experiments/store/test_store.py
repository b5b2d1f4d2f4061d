"""What the store reuses, and what it must not."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx.experiments import LSSVM, Comparison, Nested
from pinsvm_cvx.experiments.running import layout
from pinsvm_cvx.experiments.store.fingerprint import fingerprint, versions

X, y = make_classification(40, 4, random_state=0)
SAMPLE = Path(__file__).parent / "store-v1"


def compare(models=None, datasets=(X, y), **options):
    return ps.compare(models or SVC(), datasets, **{"n_jobs": 1, "repeats": 2} | options)


def defined(source):
    """`made`, as a script or a notebook would define it."""
    namespace = {"__name__": "__main__"}
    exec("import numpy as np, pinsvm_cvx as ps\nfrom sklearn.svm import SVC\n" + source, namespace)
    return namespace["made"]


def test_trials_are_saved_by_default_and_reused_under_other_names_and_more_repeats():
    first = compare(tuning="lssvm")
    again = compare(tuning="lssvm")
    assert (first.reused, again.reused) == (0, 2)
    pd.testing.assert_frame_equal(first.trials, again.trials)
    pd.testing.assert_frame_equal(first.trials, Comparison.load().trials)
    assert (
        compare({"renamed": SVC(), "new": SVC(kernel="linear")}, {"d": (X, y)}, tuning="lssvm", repeats=3).reused == 2
    )
    assert compare(tuning="lssvm", store=False).reused == 0


@pytest.mark.parametrize(
    "change",
    [
        {"datasets": (np.where(X.max() == X, np.nextafter(X.max(), 0), X), y)},
        {"datasets": (X, np.r_[1 - y[0], y[1:]])},
        {"models": SVC(C=1.0000001)},
        {"noise": [0.1]},
        {"tuning": Nested({"C": [1, 2]}, folds=2)},
        {"tuning": LSSVM(C=[1.0])},
        {"train_size": 0.6},
        {"max_train": 10},
        {"scaling": "range"},
        {"seed": 1},
        {"measure": lambda model, data: {"one": 1}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_experiment_reuses_nothing(change):
    compare()
    assert compare(**change).reused == 0
    assert compare(**change).reused == 2


def test_other_versions_reuse_nothing(monkeypatch):
    compare()
    monkeypatch.setattr(layout, "versions", lambda: versions() | {"source": "edited"})
    assert compare().reused == 0


def test_a_loss_is_known_by_its_content_at_every_setting():
    source = "@ps.Loss.family\ndef made(tau=0.0): return ps.Loss.from_lines([(1, 0), (-{} * tau, 0)])"
    options = {"tuning": Nested({"loss__tau": [0.0, 0.5]}, folds=2), "repeats": 1}
    reused = [compare(defined(source.format(k))(), **options).reused for k in (1, 1, 2)]
    assert reused == [0, 1, 0]


@pytest.mark.parametrize(
    "source",
    [
        "made = SVC(kernel=lambda A, B: {} * A @ B.T)",
        "k = {}\nmade = SVC(kernel=lambda A, B: k * A @ B.T)",
        "def outer(k): return lambda A, B: k * A @ B.T\nmade = SVC(kernel=outer({}))",
        "def helper(): return {}\nmade = lambda rows: [helper() for _ in rows]",
        "import functools\n@functools.cache\ndef made(k={}): return made(k - 1) if k else 0",
        "class Mine(SVC):\n    def fit(self, X, y): return super().fit({} * X, y)\nmade = Mine()",
        "class Base(SVC):\n    k = property(lambda self: {})\nclass Mine(Base): pass\nmade = Mine()",
        "import dataclasses\n@dataclasses.dataclass\nclass K:\n    k: int = {}\nmade = K()",
        "big = np.zeros(10_000)\nbig[5000] = {}\nmade = SVC(class_weight=big)",
    ],
)
def test_users_code_is_known_by_its_content(source):
    one, same, other = (fingerprint(defined(source.format(k))) for k in (1, 1, 2))
    assert one == same != other


def test_what_cannot_be_read_is_never_reused():
    lock = threading.Lock()
    for _ in range(2):
        with pytest.warns(UserWarning, match="never reused"):
            assert compare(SVC(kernel=lambda A, B: lock and A @ B.T)).reused == 0


def test_failed_and_damaged_trials_are_run_again(tmp_path):
    kernel = defined(f"def made(A, B): return A @ B.T * np.loadtxt({str(tmp_path / 'factor')!r})")
    store = tmp_path / "store"
    with pytest.warns(FitFailedWarning, match="FileNotFoundError"):
        compare(SVC(kernel=kernel), store=store)
    assert len(Comparison.load(store).failures) == 2
    (tmp_path / "factor").write_text("1", encoding="utf-8")
    assert compare(SVC(kernel=kernel), store=store).ok
    next(store.glob("records/*.json")).write_text('{"accuracy": 0.', encoding="utf-8")
    result = compare(SVC(kernel=kernel), store=store)
    assert result.ok and result.reused == 1


def test_a_store_that_cannot_be_used_is_refused(tmp_path):
    (tmp_path / "file").write_text("mine", encoding="utf-8")
    with pytest.raises(OSError, match="cannot save trials"):
        compare(store=tmp_path / "file")
    marker = tmp_path / "pinsvm-store.json"
    marker.write_text(json.dumps({"format": "pinsvm-store", "version": 2}), encoding="utf-8")
    with pytest.raises(ValueError, match="format version 2"):
        compare(store=tmp_path)
    assert json.loads(marker.read_text("utf-8"))["version"] == 2


def test_a_store_of_version_1_is_still_read_and_added_to(tmp_path):
    store = shutil.copytree(SAMPLE, tmp_path / "store")
    compare(store=store)
    result = Comparison.load(store, run=0)
    assert result.trials["model"].tolist() == ["pin", "svc", "broken"] * 2
    assert result.trials["accuracy"].dropna().tolist() == [27 / 30, 27 / 30, 28 / 30, 28 / 30]
    assert result.trials["certified"].tolist()[:2] == [True, pd.NA]
    assert set(result.failures["model"]) == {"broken"}
    assert set(result.searches["model"]) == {"shared LS-SVM (rbf)", "pin"}
    assert result.differences("nonzero")["test"].tolist() == ["corrected t"]
    assert len(result.save(tmp_path / "out")) == 5
