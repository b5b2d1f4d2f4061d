"""One against one keeps no pair's kernel matrix once that pair is fitted, and predicts in small blocks."""

import gc
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx.kernels.spaces import KernelSpace


@ps.classifier
def LooksAtLabels(H, X, y):
    f = H.function("f")
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) + np.mean(y > 0) * cp.sum(cp.pos(1 - cp.multiply(y, f(X)))))), f


@pytest.mark.parametrize("model", [ps.HingeSVM(), LooksAtLabels()])
def test_the_fits_of_pairs_hold_no_space(model):
    X, y = np.random.default_rng(0).normal(size=(155, 3)), np.arange(155) % 5
    fits = model.workspace(X, y, None, {}).fit(model.setting())
    gc.collect()
    assert fits.count == 10
    assert not [space for space in gc.get_objects() if KernelSpace in type(space).__mro__ and space.m == 62]


def test_many_classes_are_predicted_as_by_svc_in_little_memory():
    rng = np.random.default_rng(0)
    centres, y = 2 * rng.standard_normal((60, 10)), np.repeat(np.arange(60), 7)
    X, Z = centres[y] + rng.standard_normal((420, 10)), 2 * rng.standard_normal((500, 10))
    model, peer = (kind(tol=1e-8, decision_function_shape="ovo").fit(X, y) for kind in (ps.HingeSVM, SVC))
    np.testing.assert_allclose(model.decision_function(Z), peer.decision_function(Z), atol=1e-4)
    tracemalloc.start()
    try:
        model.predict(Z)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3e6  # the values of all pairs for all rows would take 7 MB
