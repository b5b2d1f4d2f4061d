"""Which rows the repeats on one data set have in common. That decides which test compares two models."""

from collections import Counter
from dataclasses import replace
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import scale

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.experiments.store.fingerprint import contents
from pinsvm_cvx.experiments.store.reads import FileDigests, Reads
from pinsvm_cvx.experiments.trials.splits import Draw, Source

Design = Literal[
    "random",  # random splits of the same rows
    "folds",  # folds of the same rows
    "fixed",  # one test part for all repeats
    "drawn",  # a fresh sample for each repeat
    "unmatched",  # samples that may share rows which cannot be matched
    "unmatched folds",  # the folds of such samples
]
_CHANCE = 1e-4  # the probability that one of the checks takes fresh samples for overlapping ones
_PROBES = 300  # rows whose neighbours are looked up
_PROBES_AT_ONCE = 25  # bounds the memory, since each has its distance to every row


class Sharing(NamedTuple):
    """A design, and whether a function's rows are known by their ranks in each column instead of their values."""

    design: Design
    by_ranks: bool = False

    @property
    def has_folds(self) -> bool:
        return self.design in ("folds", "unmatched folds")


def sharing_of(source: Source, draw: Draw, repeats: int) -> Sharing:
    """A function is called with two seeds, since it may resample one table, or keep one test part."""
    one = draw.sample(source)
    has_folds = bool(draw.folds) and one.y_test is None
    resampled: Design = "folds" if has_folds else "random"
    if not callable(source):
        return Sharing(resampled if one.y_test is None else "fixed")
    reads = Reads(FileDigests())
    with reads.watching((), has_users_code=False):
        other = replace(draw, seed=draw.seed + 1).sample(source)
    has_test_parts = one.y_test is not None and other.y_test is not None
    for by_ranks in (False, True):  # ranks outlast a scaling that is fitted anew in each call
        if has_test_parts and _are_same(_test_part(one), _test_part(other), by_ranks):
            return Sharing("fixed", by_ranks)
        if _are_same(_whole(one), _whole(other), by_ranks):
            return Sharing(resampled, by_ranks)
    if _test_rows_recur(one, other) or (has_folds and repeats == 1):
        return Sharing(resampled)
    has_table = reads.has_read or _holds_a_table(source, len(_whole(one)[1]))
    if has_table or _agree_by_position(one, other) or _have_close_pairs(one, other):
        return Sharing("unmatched folds" if has_folds else "unmatched")
    return Sharing("folds" if has_folds else "drawn")  # folds share rows even within a fresh sample


def identities_of_test_rows(source: Source, sample: Dataset, draw: Draw, sharing: Sharing) -> NDArray:
    """A number for each test row, which is the same in every repeat that tests the row."""
    rows = draw.parts(sample)[1] if sample.y_test is None else np.arange(len(sample.y_test))
    if not callable(source):
        return rows
    if sample.y_test is None or sharing.design == "fixed" or not sharing.by_ranks:
        return _identities(*_test_part(sample), sharing.by_ranks)[rows]
    return _identities(*_whole(sample), by_ranks=True)[len(sample.y) :]


def _whole(data: Dataset) -> tuple[Any, NDArray]:
    if data.y_test is None:
        return data.X, data.y
    return _stacked(data.X, data.X_test), np.concatenate([data.y, data.y_test])


def _test_part(data: Dataset) -> tuple[Any, NDArray]:
    """The rows that may be tested."""
    return (data.X, data.y) if data.y_test is None else (data.X_test, data.y_test)


def _stacked(A: Any, B: Any) -> Any:
    return sparse.vstack([A, B], format="csr") if sparse.issparse(A) or sparse.issparse(B) else np.vstack([A, B])


def _are_same(one: tuple[Any, NDArray], other: tuple[Any, NDArray], by_ranks: bool) -> bool:
    return Counter(_row_digests(*one, by_ranks)) == Counter(_row_digests(*other, by_ranks))


def _test_rows_recur(one: Dataset, other: Dataset) -> bool:
    """In independent samples, a row is as likely to have a twin in the other sample as in its own."""
    rows = _row_digests(*_whole(one))
    tested = rows[-len(_test_part(one)[1]) :]
    in_own, in_other = Counter(rows), set(_row_digests(*_whole(other)))
    twins = sum(in_own[row] > 1 for row in tested)
    shared = sum(row in in_other for row in tested)
    table = [[shared, len(tested) - shared], [twins, len(tested) - twins]]
    return stats.fisher_exact(table, alternative="greater").pvalue < _CHANCE


def _holds_a_table(source: Source, rows: int) -> bool:
    """Whether a function holds an array that is long and large enough to have supplied a sample's rows."""
    return any(2 * max(shape, default=0) >= rows and np.prod(shape) > rows for shape in contents(source).shapes)


def _agree_by_position(one: Dataset, other: Dataset) -> bool:
    """Whether rows at the same position deviate alike from their class's mean, as noisy copies of a table do."""

    def deviations(data: Dataset) -> NDArray:
        X, y = _whole(data)
        ranks = pd.DataFrame(X).rank(pct=True)
        return (ranks - ranks.groupby(np.zeros(len(y)) if data.continuous else y).transform("mean")).to_numpy()

    if sparse.issparse(one.X) or sparse.issparse(other.X):  # added noise makes a table dense
        return False
    a, b = deviations(one), deviations(other)
    if a.shape != b.shape:
        return False
    products = np.sum(a * b, axis=1)
    return products.sum() > stats.norm.isf(_CHANCE) * np.linalg.norm(products)


def _have_close_pairs(one: Dataset, other: Dataset) -> bool:
    """Of two independent samples, rows that are each other's nearest come as often from one as from both."""
    A, B = (_whole(data)[0] for data in (one, other))
    if A.shape[1] != B.shape[1]:
        return True
    X = _stacked(*(scale(part.astype(float), with_mean=not sparse.issparse(part)) for part in (A, B)))

    def nearest(rows: NDArray) -> NDArray:
        found = []
        for some in np.array_split(rows, 1 + len(rows) // _PROBES_AT_ONCE):
            distances = pairwise_distances(X[some], X)
            distances[np.arange(len(some)), some] = np.inf
            found.append(distances.argmin(axis=1))
        return np.concatenate(found)

    rows = np.random.default_rng(0).permutation(X.shape[0])[:_PROBES]
    neighbours = nearest(rows)
    is_mutual = nearest(neighbours) == rows
    pairs = np.unique(np.sort(np.column_stack([rows, neighbours])[is_mutual]), axis=0)
    across = np.sum((pairs[:, 0] < A.shape[0]) & (pairs[:, 1] >= A.shape[0]))
    return stats.binom.sf(across - 1, len(pairs), 0.5) < _CHANCE


def _identities(X: Any, y: Any, by_ranks: bool) -> NDArray:
    """Numbers from the rows' contents, since a function may reorder them. Equal rows are counted apart."""
    seen: Counter[int] = Counter()
    identities = []
    for content in _row_digests(X, y, by_ranks):
        identities.append(content + seen[content])
        seen[content] += 1
    return np.array(identities)


def _ranks(X: Any) -> Any:
    """Each cell's rank in its column. The zeros of a sparse matrix stay."""
    if not sparse.issparse(X):
        return stats.rankdata(X, axis=0)
    ranks = pd.Series(X.data).groupby(X.indices).rank().to_numpy()
    return sparse.csr_matrix((ranks, X.indices, X.indptr), X.shape, copy=True).sorted_indices()


def _row_digests(X: Any, y: Any, by_ranks: bool = False) -> list[int]:
    """A digest of each row with its label. It has seven bytes, so that `_identities` can add to it within eight."""
    if by_ranks:
        X, y = _ranks(X), np.unique(y, return_inverse=True)[1]  # real targets may be scaled too
    if sparse.issparse(X):
        ends = X.indptr[1:-1]
        rows = [
            a.tobytes() + b.tobytes() for a, b in zip(np.split(X.indices, ends), np.split(X.data, ends), strict=True)
        ]
    else:
        rows = [row.tobytes() for row in X]
    return [
        int.from_bytes(blake2b(row + str(label).encode(), digest_size=7).digest())
        for row, label in zip(rows, y.tolist(), strict=True)
    ]
