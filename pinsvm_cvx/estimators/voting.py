"""The decision values of all pairs of classes from SVC's attributes, and the votes that they give."""

from __future__ import annotations

from functools import lru_cache
from math import comb, isqrt

import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels import Kernel
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.basis import kernel_sums, kernel_values

# The support vectors are taken in batches, so that their kernel values and scaled copies stay in the cache.
_BATCH_ENTRIES = 20_000
_FEWEST_VECTORS = 256  # in a batch; with fewer, the calls of a sparse or callable kernel take most of the time


def decision_values(kernel: Kernel, Z: Matrix, vectors: Matrix, n_support: Array, dual_coef: Array) -> Array:
    """w·φ(z) for each row and pair. For a precomputed kernel, `vectors` are the columns of Z to read.

    The support vectors of class i have a line of `dual_coef` for each of the k − 1 pairs that class i is in.
    """
    k, count = len(n_support), vectors.shape[0]
    if k <= 2:
        return kernel_sums(kernel, Z, count)(vectors, dual_coef[0])[:, None]
    values = np.zeros((comb(k, 2), Z.shape[0]))
    pairs_of_class = _sides(len(values)).indices.reshape(k, k - 1)
    class_starts = np.append(0, n_support.cumsum())
    against_Z = kernel_values(kernel, Z, count)
    step = max(_FEWEST_VECTORS, _BATCH_ENTRIES // (Z.shape[0] + Z.shape[1]))
    for start in range(0, count, step):
        K, coefficients = against_Z(vectors[start : start + step]), dual_coef[:, start : start + step]
        cuts = np.clip(class_starts - start, 0, step).tolist()
        for i in np.flatnonzero(np.diff(cuts)).tolist():
            own, pairs = slice(cuts[i], cuts[i + 1]), pairs_of_class[i]
            values[pairs] = values.take(pairs, axis=0) + coefficients[:, own] @ K[own]
        del K  # so that the next batch takes the same memory
    return values.T


@lru_cache(maxsize=4)
def _sides(count: int) -> Matrix:
    """For `count` pairs: a row for each class, with 1 where it is a pair's first, and −1 where it is its second."""
    k = isqrt(2 * count) + 1
    entries = np.repeat([1, -1], count), (np.concatenate(np.triu_indices(k, 1)), np.tile(np.arange(count), 2))
    return sparse.csr_array(entries, shape=(k, count), dtype=np.int16)  # a product copies its factor to this type


def votes(is_won: Array) -> Array:
    """Each class's wins, given for each pair whether its first class won."""
    sides = _sides(is_won.shape[1])
    return (sides @ is_won.T).T + np.arange(sides.shape[0])  # class j is the second of j pairs


def one_against_rest(pairwise: Array) -> Array:
    """SVC's column for each class: its wins, plus its summed decision values on a scale that never outweighs one."""
    confidence = (_sides(pairwise.shape[1]) @ pairwise.T).T
    return votes(pairwise >= 0) + confidence / (3 * (np.abs(confidence) + 1))
