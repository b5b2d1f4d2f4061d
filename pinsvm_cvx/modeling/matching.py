"""Finding equal rows of two matrices, by a 64-bit digest of each row."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.kernels.objects import Objects
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.sample import Sample

_CHUNK = 100_000  # entries that are digested at a time, so that a large X is never copied whole


def training_rows(sample: Sample, rows: Matrix) -> Array:
    """Where each row stands in X, or −1. Equal rows are kept apart, so that each keeps its own label."""
    X = sample.X
    if rows is X:
        return np.arange(sample.m)
    if isinstance(X, Objects):
        if not (isinstance(rows, Objects) and rows.source is X.source):
            return np.full(len(rows), -1)
        return places(rows.numbers, X.numbers)
    wanted, known = _digests(rows), _digests(X)
    for sign in (1, -1):  # a row may occur in both classes, and X[y == sign] means the copy in that class
        in_class = np.flatnonzero(sample.signs == sign)
        if np.array_equal(wanted, known[in_class]):
            return in_class
    return places(wanted, known)


def places(wanted: Array, known: Array) -> Array:
    """For the k-th copy of each key in `wanted`, the place of its k-th (or last) copy in `known`; else −1."""
    order, own_order = np.argsort(known, kind="stable"), np.argsort(wanted, kind="stable")
    known, wanted = known[order], wanted[own_order]
    first, after = np.searchsorted(known, wanted), np.searchsorted(known, wanted, "right")
    copy = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
    is_known = first < after
    found = np.full(len(wanted), -1)
    found[own_order[is_known]] = order[np.minimum(first + copy, after - 1)[is_known]]
    return found


def entry_digests(columns: Array, values: Array) -> Array:
    """64 mixed bits for each entry of a matrix, and 0 for a zero. Their sum along a row identifies the row."""
    bits = np.ascontiguousarray(values, float).view(np.uint64) ^ (columns.astype(np.uint64) * np.uint64(2**61 - 1))
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # the mixing steps of SplitMix64
        bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(multiplier)
    return np.where(values == 0, np.uint64(0), bits ^ (bits >> np.uint64(32)))


def row_sums(digests: Array, indptr: Array) -> Array:
    """The sum of the digests in each row of a CSR matrix, modulo 2⁶⁴."""
    return np.diff(np.append(np.uint64(0), np.cumsum(digests))[indptr])


def _digests(X: Matrix) -> Array:
    if sparse.issparse(X):
        return row_sums(entry_digests(X.indices, X.data), X.indptr)
    columns, step = np.arange(X.shape[1]), max(1, _CHUNK // X.shape[1])
    return np.concatenate([entry_digests(columns, X[k : k + step]).sum(axis=1) for k in range(0, len(X), step)])
