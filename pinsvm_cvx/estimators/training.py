"""Training data as the solvers need it: checked, weighted, and split into two-class problems."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from math import inf
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from pinsvm_cvx.kernels import GramSpace, Kernel, LinearSpace, Space, kernel_space
from pinsvm_cvx.kernels.functions import Matrix, dense
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.arguments import number

KERNELS = ("rbf", "linear", "poly", "precomputed")


@dataclass(eq=False)
class Rows:
    """The rows of positive weight. `kept` has their indices in the caller's X, or is None if that is all."""

    X: Matrix
    codes: Array
    classes: Array
    sample_weight: Array | None
    weight: Array
    class_weight: Array
    kept: Array | None


@dataclass(eq=False)
class Pair:
    """The two-class problem of classes `first` (−1) and `second` (+1). A linear space lies about `centre`."""

    first: int
    second: int
    within: Array | None
    kept: Array | None
    y: Array
    weight: Array
    space: Space
    centre: Array | None


def is_ready(X: Any, y: Any) -> bool:
    """Whether scikit-learn's checks would pass these as they are. They take a tenth of a small fit."""
    if not (type(X) is type(y) is np.ndarray and X.dtype == np.float64 and X.flags.c_contiguous):
        return False
    return (
        X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1] and y.dtype.kind in "biu" and np.isfinite(np.vdot(X, X))
    )


def weighted_rows(X: Matrix, y: Array, sample_weight: Any, class_weight: Any, precomputed: bool) -> Rows:
    """Drop the rows of weight zero, and number the classes of the others."""
    if precomputed and X.shape[0] != X.shape[1]:
        raise ValueError(f"With kernel='precomputed', X must be a square kernel matrix, not of shape {X.shape}.")
    classes, codes = _numbered(y)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two.")
    given = None if sample_weight is None else checked_weights(sample_weight, len(y))
    factors, weight = np.ones(len(classes)), np.ones(len(y)) if given is None else given
    if class_weight is not None:
        factors = _class_factors(class_weight, classes, np.bincount(codes, given))
        weight = factors[codes] * weight
    if weight.all():
        return Rows(X, codes, classes, given, weight, factors, None)
    kept = np.flatnonzero(weight)
    present = np.unique(codes[kept])
    if len(present) < 2:
        empty = np.delete(classes, present).tolist()
        raise ValueError(
            f"All the weight of class {' and '.join(map(repr, empty))} is zero, which leaves no two classes."
        )
    X = X[kept][:, kept] if precomputed else X[kept]
    given = None if given is None else given[kept]
    return Rows(X, np.searchsorted(present, codes[kept]), classes[present], given, weight[kept], factors[present], kept)


def _numbered(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them. Two numeric classes need no sort."""
    if y.dtype.kind in "biuf" and (low := y.min()) < (high := y.max()):
        is_high = y == high
        if np.count_nonzero(is_high) + np.count_nonzero(y == low) == len(y):
            return np.array([low, high]), is_high.view(np.int8)
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def checked_weights(sample_weight: Any, m: int) -> Array:
    weights = np.asarray(sample_weight, dtype=float)
    if weights.ndim and weights.shape != (m,):
        raise ValueError(f"sample_weight must have one entry per row, shape ({m},), not {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight must be finite and not negative; it holds NaN, inf or a negative number.")
    return np.full(m, weights)


def _class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(totals.sum(), np.count_nonzero(totals) * totals, out=np.zeros(len(totals)), where=totals > 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict by label, not {class_weight!r}.")
    labels = classes.tolist()
    # A fold may lack a class, so a surplus key is an error only where it might be a misspelt label.
    if (unknown := [key for key in class_weight if key not in labels]) and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the labels {labels}.")
    return np.array([number(f"class_weight[{label!r}]", class_weight.get(label, 1.0), least=0) for label in labels])


def make_kernel(name: Any, gamma: Any, degree: Any, coef0: Any, rows: Rows) -> Kernel:
    if not (callable(name) or (isinstance(name, str) and name in KERNELS)):
        raise ValueError(f"kernel must be one of {', '.join(KERNELS)} or a callable, not {name!r}.")
    if not (isinstance(degree, Integral) and int(degree) >= 0):
        raise ValueError(f"degree must be an integer ≥ 0, not {degree!r}.")
    d = rows.X.shape[1]
    if not isinstance(gamma, str):
        gamma = number("gamma", gamma, least=0)
    elif gamma not in ("scale", "auto"):
        raise ValueError(f"gamma must be 'scale', 'auto' or a number ≥ 0, not {gamma!r}.")
    elif gamma == "scale" and name in ("rbf", "poly"):
        variance = _variance(rows.X, rows.sample_weight)
        gamma = 1 / (d * variance) if 1e-300 < variance < inf else 1.0
    else:
        gamma = 1 / d
    name = clone(name) if hasattr(name, "get_params") else name  # set_params would change a fitted model
    kernel = Kernel(name, gamma, int(degree), number("coef0", coef0))
    kernel.check_range(rows.X)
    return kernel


def _variance(X: Matrix, weights: Array | None) -> float:
    """The variance of all entries, with each row counted as often as its weight says."""
    shares = np.full(X.shape[0], 1 / X.size if not sparse.issparse(X) else 1 / np.prod(X.shape))
    if weights is not None:
        shares *= weights / weights.mean()
    mean = float((shares @ X).sum())
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            stored = np.diff(X.indptr)
            return float(shares.repeat(stored) @ (X.data - mean) ** 2 + shares @ (X.shape[1] - stored) * mean**2)
        centred = X - mean
        return float(shares @ np.einsum("ij,ij->i", centred, centred))


def whole_space(kernel: Kernel, X: Matrix, compiled: bool, cache_size: float) -> Space:
    if kernel.name == "linear":
        return LinearSpace(X.toarray() if sparse.issparse(X) and 2 * X.nnz > np.prod(X.shape) else X)
    if kernel.name == "precomputed":
        return GramSpace(dense(X))
    space = kernel_space(kernel, X, compiled)
    if callable(kernel.name) and 8 * space.m**2 <= 2**20 * cache_size / 2:
        return space.in_memory
    return space


def pairs(rows: Rows) -> list[tuple[int, int]]:
    return list(combinations(range(len(rows.classes)), 2))


def make_pair(rows: Rows, space: Space, first: int, second: int, fit_intercept: bool) -> Pair:
    within, kept, codes, weight = None, rows.kept, rows.codes, rows.weight
    if len(rows.classes) > 2:
        within = np.flatnonzero((codes == first) | (codes == second))
        kept = within if kept is None else kept[within]
        codes, weight, space = codes[within], weight[within], space.subset(within)
    centre = None
    if fit_intercept and isinstance(space, LinearSpace) and space.radii[0] > 10 * space.radii[1]:
        centre, space = _centred(space)
    return Pair(first, second, within, kept, 2.0 * (codes == second) - 1, weight, space, centre)


def _centred(space: LinearSpace) -> tuple[Array, LinearSpace]:
    """The intercept absorbs a shift, and far from the origin w·x + b would cancel its own digits."""
    X, centre = space.X, np.asarray(space.X[space.sample].mean(axis=0)).ravel()
    if not sparse.issparse(X):
        return centre, LinearSpace(X - centre)
    centre[np.bincount(X.indices, minlength=space.d) < space.m] = 0  # only a full column can move and stay as sparse
    return centre, LinearSpace(sparse.csr_array((X.data - centre[X.indices], X.indices, X.indptr), shape=X.shape))
