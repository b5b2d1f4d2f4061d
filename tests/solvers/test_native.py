"""The native solver against Clarabel and an independent audit, and how it treats the machine."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import cvxpy as cp
import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, five, name
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import pinsvm_cvx as ps
from benchmarks import data, independent, measuring, random_problems
from pinsvm_cvx.kernels import Kernel, kernel_space
from pinsvm_cvx.kernels.tiles import TiledSpace
from pinsvm_cvx.runtime import machine
from pinsvm_cvx.solvers.native.active_set import BoxSolver
from pinsvm_cvx.solvers.native.newton_rounds import NewtonRounds


@given(st.integers(0, 10**6), st.sampled_from(["primal", "dual"]))
def test_it_agrees_with_clarabel_on_random_losses_kernels_and_weights(seed, form):
    case = random_problems.random_case(seed, decades_of_C=2, decades_of_scale=0.5)
    native, reference = (
        clone(case.model).set_params(**route).fit(case.X, case.y, case.weights).certificate_
        for route in (dict(solver="native", form=form), dict(solver="clarabel"))
    )
    assert abs(native.primal - reference.primal) <= native.gap + reference.gap + 1e-12 * abs(reference.primal)
    assert abs(native.norm_w - reference.norm_w) <= native.distance + reference.distance + 1e-7


@given(st.integers(0, 10**6), st.sampled_from(["rbf", "poly"]), st.booleans())
def test_compiled_tiles_give_the_kernel(seed, name, mostly_zero):
    rng = np.random.default_rng(seed)
    m, d = rng.integers(1, 150), rng.integers(1, 40)
    X = rng.standard_normal((m + 5, d)) * (rng.random((m + 5, d)) < (0.1 if mostly_zero else 1))
    kernel = Kernel(name, 10 ** rng.uniform(-2, 0), int(rng.integers(0, 5)), rng.random())
    K = independent.gram(X, name, kernel.gamma, kernel.degree, kernel.coef0).astype(float)
    space, c, rows = kernel_space(kernel, X[:m]), rng.standard_normal(m), rng.permutation(m)[: m // 2 + 1]
    size = np.abs(K).max()
    assert_allclose(space.block(rows), K[np.ix_(rows, rows)], atol=1e-13 * size)
    assert_allclose(space.block(rows, np.float32), K[np.ix_(rows, rows)], atol=1e-4 * size)
    assert_allclose(space.combine(c), K[:m, :m] @ c, atol=1e-12 * size)
    assert_allclose(space.against(X[m:], c[:1].repeat(5)), K[:m, m:] @ c[:1].repeat(5), atol=1e-12 * size)
    assert_allclose(space.cross(X[m:]), K[m:, :m], atol=1e-13 * size)


REFEREES = dict(
    HingeSVM=independent.pinball(0),
    PinSVM=independent.pinball(0.5),
    EpsPinSVM=independent.pinball(0.5, 0.1),
    RMM=independent.pinball(0, R=1.1),
    RRMM=independent.pinball(0.5, R=1.1),
)


def audited(model, X, y):
    model.set_params(solver="native").fit(X, y)
    return max(independent.audit(model, REFEREES[name(model)], X, y, np.full(len(y), model.C)).values()) <= 1e-6


@pytest.mark.parametrize("cache_size", [1024, 1])
@pytest.mark.parametrize("model", five(C=30.0), ids=name)
def test_working_sets_with_and_without_room_for_the_free_rows(model, cache_size):
    X, y = blobs(1500, d=4, shift=0.4)
    X[1400:] = X[:100]
    assert audited(model.set_params(cache_size=cache_size, fit_intercept=name(model) != "EpsPinSVM"), X, y)


@pytest.mark.parametrize("kind", [*data.AWKWARD, "sparse", "sparse and wide"])
def test_the_linear_solver_on_awkward_data(kind):
    X, y = data.sparse_and_wide(1500, 4000, 20) if kind == "sparse and wide" else data.awkward(kind, m=10_000)
    X = sparse.csr_array(X > 1, dtype=float) if kind == "sparse" else X
    for model in five(kernel="linear"):
        assert audited(model, X, y), name(model)
        assert model.form_ == ("dual" if X.shape[1] > X.shape[0] else "primal")


def fit_memory(model, X, y):
    clone(model).fit(X[:3000], y[:3000])  # loads the compiled code
    return measuring.peak_bytes(lambda: model.fit(X, y))


def test_no_gram_matrix_is_formed():
    X, y = blobs(100_000, d=50, shift=0.15)
    assert fit_memory(ps.PinSVM(kernel="linear"), X, y) < X.nbytes / 2
    X, y = blobs(12_000, d=5, shift=0.4)
    assert fit_memory(ps.PinSVM(cache_size=8), X, y) < 8 * 2**20 + 16 * X.nbytes


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_fits_are_the_same_in_threads_workers_and_on_one_core(kernel):
    X, y = blobs(3000, d=6, shift=0.3)

    def fit(_=None):
        return ps.PinSVM(kernel=kernel).fit(X, y).decision_function(X)

    limits, expected = [library["num_threads"] for library in threadpool_info()], fit()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(fit, range(3)))
    results += joblib.Parallel(2)(joblib.delayed(fit)() for _ in range(2))
    with threadpool_limits(1):
        assert machine.thread_count() == 1
        results.append(fit())
    assert_array_equal(fit(), expected)
    assert_allclose(results, [expected] * 6, atol=1e-9)
    assert [library["num_threads"] for library in threadpool_info()][: len(limits)] == limits


def test_a_thread_limit_keeps_all_work_on_the_calling_thread():
    seen = set()
    with threadpool_limits(1):
        machine.in_ranges(lambda *_: seen.add(threading.get_ident()), 100, 1e12)
        machine.each(lambda _: seen.add(threading.get_ident()), range(9))
    assert seen == {threading.get_ident()}


def test_verbose_shows_progress_and_changes_nothing(capsys):
    X, y = blobs(200)
    loud, quiet = (ps.PinSVM(verbose=verbose).fit(X, y) for verbose in (True, False))
    assert "gap about" in capsys.readouterr().err
    assert_array_equal(loud.dual_coef_, quiet.dual_coef_)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize(
    ("rows", "classes", "solver"),
    [(40_000, 2, "native"), (40_000, 3, "native"), (1500, 2, "clarabel"), (1500, 2, "osqp")],
)
def test_ctrl_c_stops_a_long_fit(rows, classes, solver):
    script = (
        "import signal, numpy as np, pinsvm_cvx as ps\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"X, y = np.random.default_rng(0).standard_normal(({rows}, 8)), np.arange({rows}) % {classes}\n"
        f"ps.PinSVM(C=1e4, solver={solver!r}, form='dual', verbose=True).fit(X, y)"
    )
    with subprocess.Popen(
        [sys.executable, "-u", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as process:
        try:
            next(line for line in process.stdout if "SMO" in line or line.split()[:1] in (["1"], ["200"]))
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.stdout.read()
        finally:
            process.kill()


@pytest.mark.parametrize("seed", range(5))
def test_a_bordered_factor_solves_one_box_problem_after_another(seed):
    rng = np.random.default_rng(seed)
    H, A = (B := rng.standard_normal((30, 40))) @ B.T, rng.standard_normal((30, 2))
    solver = BoxSolver(np.zeros(2))
    for start, stop in pairwise([0, 14, 22, 30]):
        solver.extend(H[:start, start:stop], H[start:stop, start:stop].copy, np.zeros(stop - start), A[start:stop], 3)
        q, low, high = 3 * rng.standard_normal(stop), -0.1 * rng.integers(2, size=stop), np.full(stop, 0.1)
        x = cp.Variable(stop)
        cost = cp.quad_form(x, H[:stop, :stop]) / 2 - q @ x
        cp.Problem(cp.Minimize(cost), [x >= low, x <= high, A[:stop].T @ x == 0]).solve(cp.CLARABEL)
        assert solver.solve(q, low, high, np.zeros(2))[0] == pytest.approx(x.value, abs=1e-5)


def test_the_late_steps_of_a_descent_share_a_factorisation(monkeypatch):
    made, make = [], NewtonRounds._block_of
    steps, step = [], NewtonRounds._step
    monkeypatch.setattr(NewtonRounds, "_block_of", lambda *arguments: made.append(1) or make(*arguments))
    monkeypatch.setattr(NewtonRounds, "_step", lambda *arguments: steps.append(1) or step(*arguments))
    model = ps.MarginClassifier(ps.losses.rescaled_pinball(), C=10.0).fit(*blobs(400, d=5, shift=0.4))
    assert model.certificate_.ok and 0 < 2 * len(made) <= len(steps)


def test_extending_a_block_evaluates_the_kernel_on_its_own_rows_only(monkeypatch):
    widths, rows = [], TiledSpace.rows
    monkeypatch.setattr(TiledSpace, "rows", lambda space, *arguments: widths.append(space.m) or rows(space, *arguments))
    ps.MarginClassifier(ps.losses.rescaled_pinball(), C=10.0).fit(*blobs(1100, d=5, shift=0.4))
    assert 0 < max(widths) < 1100
