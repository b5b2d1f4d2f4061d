"""Real worker processes: on this machine, on a Dask cluster, killed and interrupted."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx.experiments import Comparison
from pinsvm_cvx.experiments.running import cluster

DATA = make_classification(80, 4, flip_y=0.1, random_state=0)
MODELS = {"svc": SVC(), "trees": ExtraTreesClassifier(3), "pin": ps.PinSVM()}
PROTOCOL = {"noise": [0, 0.1], "tuning": "lssvm", "repeats": 4, "store": False}
posix_only = pytest.mark.skipif(os.name != "posix", reason="sends signals to a process group")


def assert_same(one, other):
    pd.testing.assert_frame_equal(
        *(result.trials.drop(columns=["fit_seconds", "tune_seconds"]) for result in (one, other)), check_exact=True
    )


def test_results_do_not_depend_on_the_number_of_workers():
    assert_same(*(ps.compare(MODELS, DATA, n_jobs=n, **PROTOCOL) for n in (1, 2)))


def test_a_trial_that_kills_its_worker_fails_alone():
    models = {"svc": SVC(), "crash": SVC(kernel=lambda A, B: os._exit(1)), "linear": SVC(kernel="linear")}
    with pytest.warns(FitFailedWarning, match="worker process died"):
        result = ps.compare(models, DATA, repeats=1, n_jobs=2)
    assert result.failures["model"].tolist() == ["crash"]


SCRIPT = """
import multiprocessing, sys, time
from pathlib import Path
from sklearn.datasets import make_classification
from sklearn.svm import SVC
import pinsvm_cvx as ps
from pinsvm_cvx.experiments.trials.splits import Draw, derive_seed

SEEDS = [Draw(None, derive_seed(0, k), 0, 0, None).seed_for("model") for k in range(8)]

class Logged(SVC):
    def fit(self, X, y):
        if multiprocessing.parent_process() and self.random_state in SEEDS[3:]:  # only the first run has workers
            Path("held").touch()
            time.sleep(600)
        with open(f"fit-{self.random_state}", "a") as log:
            log.write("x")
        return super().fit(X, y)

try:
    result = ps.compare(Logged(), make_classification(40, random_state=0), repeats=8, n_jobs=int(sys.argv[1]))
except KeyboardInterrupt:
    sys.exit(130)
print(result.reused)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@posix_only
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_leaves_no_worker_and_resumes_with_nothing_lost_or_repeated(tmp_path, stop):
    # A process that a shell starts in the background ignores Ctrl-C, and so would its children.
    heed_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    (tmp_path / "run.py").write_text(heed_ctrl_c + SCRIPT, encoding="utf-8")
    store = Path(os.environ["PINSVM_STORE"])

    def count(folder, pattern):
        return len(list(folder.glob(pattern)))

    command = [sys.executable, "run.py"]
    run = subprocess.Popen(
        [*command, "2"], cwd=tmp_path, start_new_session=True, stderr=subprocess.PIPE, encoding="utf-8"
    )
    try:
        wait_until(lambda: (tmp_path / "held").exists() and count(store, "records/[!.]*") == 3)
    finally:
        run.kill() if stop == "SIGKILL" else os.killpg(run.pid, signal.SIGINT)  # Ctrl-C reaches the workers too
    try:
        _, errors = run.communicate(timeout=60)  # which also waits for the workers, since they hold the pipe
    finally:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
    assert run.returncode == {"SIGKILL": -signal.SIGKILL, "SIGINT": 130}[stop]
    assert stop == "SIGKILL" or errors.strip() == ""  # after a kill, joblib remarks on what it cleans up
    finished = Comparison.load().reused
    assert finished == 3

    resumed = subprocess.run([*command, "1"], cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    assert int(resumed.stdout) == finished
    assert [log.read_text("utf-8") for log in tmp_path.glob("fit-*")] == ["x"] * 8


@pytest.fixture
def dask(request):
    """A scheduler on the loopback interface, and some worker processes that nothing restarts."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "protocol": "tcp://", "processes": False}
    with distributed.LocalCluster(
        n_workers=0, dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}, **options
    ) as local:
        address = local.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1"]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(request.param)]
        try:
            wait_until(lambda: len(local.scheduler.workers) == request.param)
            yield address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


@pytest.mark.parametrize("dask", [2], indirect=True)
def test_a_dask_cluster_gives_the_same_trials_though_a_worker_is_killed(dask, tmp_path, monkeypatch):
    address, processes = dask
    victim, log = processes[0].pid, str(tmp_path / "trials")

    def kill_the_victim_in_its_second_trial(model, data):
        if os.getpid() == victim:
            if Path(log).exists():
                psutil.Process(victim).kill()
            Path(log).touch()
        time.sleep(0.03)  # so that one worker cannot finish everything before the other has started
        return {}

    remote = ps.compare(MODELS, DATA, scheduler=address, measure=kill_the_victim_in_its_second_trial, **PROTOCOL)
    assert processes[0].wait(timeout=10) != 0 and processes[1].poll() is None
    assert remote.ok
    assert_same(remote, ps.compare(MODELS, DATA, n_jobs=1, **PROTOCOL))

    here, ours = os.getpid(), cluster.versions
    monkeypatch.setattr(cluster, "versions", lambda: ours() | {"numpy": "0.1"} if os.getpid() == here else ours())
    with pytest.raises(ValueError, match=r"Dask worker .* has numpy .*, not 0\.1"):
        ps.compare(MODELS, DATA, scheduler=address)


@pytest.mark.parametrize("dask", [3], indirect=True)
@pytest.mark.filterwarnings("error:the workers cannot")
def test_a_model_that_kills_dask_workers_fails_alone_and_a_cluster_without_workers_says_so(dask, tmp_path, monkeypatch):
    address, processes = dask
    (tmp_path / "callers_module.py").write_text("def dot(A, B):\n    return A @ B.T\n", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)  # the workers cannot import it
    from callers_module import dot

    models = {"crash": SVC(kernel=lambda A, B: os._exit(1)), "own": SVC(kernel=dot)}
    models |= {f"C={C}": SVC(C=C) for C in range(1, 9)}
    with pytest.warns(FitFailedWarning, match="worker process died"):
        result = ps.compare(models, DATA, repeats=1, scheduler=address)
    assert result.failures["model"].tolist() == ["crash"]
    assert sum(process.poll() is None for process in processes) == 1

    monkeypatch.setattr(cluster, "WORKER_SECONDS", 1)
    with pytest.raises(OSError, match=r"lost every worker.*1 trials are unfinished"):
        ps.compare({"new": SVC(C=10), "crash": models["crash"]}, DATA, repeats=1, scheduler=address)
    assert Comparison.load().reused == 1
