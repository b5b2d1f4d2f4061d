"""Which rows the repeats on one data set have in common. That decides which test compares two models."""

from collections import Counter
from dataclasses import replace
from hashlib import blake2b
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.experiments.splits import Draw, Source

# Random splits of the same rows; one test part for all repeats; a fresh sample for each repeat; the folds
# of the same rows.
Design = Literal["random", "fixed", "drawn", "folds"]
_CHANCE = 1e-3  # the probability of taking fresh samples of discrete features for overlapping ones


def design_of(source: Source, draw: Draw) -> Design:
    """A function is called with two seeds, since it may resample one table, or keep one test part."""
    one = draw.sample(source)
    resampled: Design = "folds" if draw.folds and one.y_test is None else "random"
    if not callable(source):
        return resampled if one.y_test is None else "fixed"
    other = replace(draw, seed=draw.seed + 1).sample(source)
    if one.y_test is not None and _contents(one.X_test, one.y_test) == _contents(other.X_test, other.y_test):
        return "fixed"
    rows, other_rows = _all_contents(one), _all_contents(other)
    if Counter(rows) == Counter(other_rows) or resampled == "folds":  # folds share rows even within a fresh sample
        return resampled
    # In independent samples, a row is as likely to have a twin in the other sample as in its own.
    counts, in_other = Counter(rows), set(other_rows)
    twins, shared = sum(counts[row] > 1 for row in rows), sum(row in in_other for row in rows)
    table = [[shared, len(rows) - shared], [twins, len(rows) - twins]]
    return "random" if stats.fisher_exact(table, alternative="greater").pvalue < _CHANCE else "drawn"


def identities_of_test_rows(source: Source, sample: Dataset, draw: Draw) -> NDArray:
    """A number for each test row, which is the same in every repeat that tests the row."""
    if sample.y_test is None:
        rows = draw.parts(sample)[1]
        return _identities(sample.X, sample.y)[rows] if callable(source) else rows
    return _identities(sample.X_test, sample.y_test) if callable(source) else np.arange(len(sample.y_test))


def _identities(X: Any, y: Any) -> NDArray:
    """Numbers from the rows' contents, since a function may reorder them. Equal rows are counted apart."""
    seen: Counter[int] = Counter()
    identities = []
    for content in _contents(X, y):
        identities.append(content + seen[content])
        seen[content] += 1
    return np.array(identities)


def _all_contents(data: Dataset) -> list[int]:
    return _contents(data.X, data.y) + ([] if data.y_test is None else _contents(data.X_test, data.y_test))


def _contents(X: Any, y: Any) -> list[int]:
    """A digest of each row with its label."""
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
