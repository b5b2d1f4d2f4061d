"""The shortcuts in a product with K, held to scikit-learn's kernel matrices."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from pinsvm_cvx.kernels import GramSpace, Kernel, tiles
from pinsvm_cvx.kernels.fastest import kernel_space
from pinsvm_cvx.runtime import machine


@pytest.mark.parametrize("name", ["rbf", "poly"])
@pytest.mark.parametrize(("m", "density"), [(512, 1.0), (643, 1.0), (601, 0.1)])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_a_product_from_half_of_the_matrix(name, m, density, dtype, error, monkeypatch):
    monkeypatch.setattr(tiles, "_BURST", 1e6)  # several compiled calls, each on all threads
    monkeypatch.setattr(machine, "_WORTH_A_THREAD", 0)
    rng = np.random.default_rng(m)
    X, c = rng.standard_normal((m, 30)) * (rng.random((m, 30)) < density), rng.standard_normal(m)
    K = pairwise_kernels(X, metric=name, filter_params=True, gamma=0.02, degree=2, coef0=1.0)
    found = kernel_space(Kernel(name, 0.02, 2, 1.0), X).combine(c, dtype)
    assert np.abs(found - K @ c).max() <= error * (np.abs(K) @ np.abs(c)).max()


def test_updated_values_stay_exact_and_read_only_the_changed_rows(monkeypatch):
    rng, read = np.random.default_rng(0), []
    K = pairwise_kernels(rng.standard_normal((520, 3)), metric="rbf")
    space, w = GramSpace(K), 1e9 * rng.standard_normal(520)
    monkeypatch.setattr(space, "combine", lambda c: read.append(np.count_nonzero(c)) or GramSpace(K).combine(c))
    for rows in np.array_split(rng.permutation(520), 52):  # the huge entries go, and their round-off must too
        w[rows] = rng.standard_normal(10)
        values = space.values(w)
        assert np.abs(values - K @ w).max() <= 1e-14 * np.abs(w).sum()
        values[:] = 0  # as the certificate does
    assert read.count(10) > 30


@pytest.mark.parametrize("m", [1, 4])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_few_wide_rows_leave_the_support_vectors_sparse(m, compiled):
    vectors = sparse.random_array((200, 20_000), density=1e-3, format="csr", rng=0)
    space, c = kernel_space(Kernel("rbf", 0.1), vectors[:m], compiled), np.arange(200.0)
    tracemalloc.start()
    found = space.against(vectors, c)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(vectors.shape) / 10
    np.testing.assert_allclose(found, pairwise_kernels(vectors[:m], vectors, metric="rbf", gamma=0.1) @ c)
