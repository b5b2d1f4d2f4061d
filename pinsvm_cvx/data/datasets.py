"""A named data set, with scaling, subsampling and the filling of missing cells."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Scaling = Literal["none", "standard", "range"]
# A class of which a test part should have this many rows is absent by chance with a probability of only 5%.
_EXPECTED_ROWS = 3


@dataclass(frozen=True, eq=False)
class Gaps:
    """Which cells of a data set were missing, so that they can be filled again when its training rows change."""

    method: str  # "median" or "mean"
    train: NDArray  # true where a cell of X was missing
    test: NDArray | None = None  # the same for X_test


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Features and labels under a name. `X, y = dataset` unpacks the training part.

    Attributes
    ----------
    name : str
        Its name in tables and pictures.
    X, y : arrays of shapes (m, d) and (m,)
        X may be sparse. The labels are the source's own.
    X_test, y_test : arrays or None
        The official test part, where there is one.
    features : tuple of str
        The columns' names, where they are known.
    notes : tuple of str
        What was done to the data, such as filling cells or leaving out rows.
    gaps : Gaps or None
        The cells that were missing. `subsample`, `split` and `with_test` fill them from the training rows that they
        leave.
    continuous : bool
        Whether y holds a regressor's targets and not classes. It is true by itself if any of them is a fraction.
    row_data : dict
        Data for a model's `fit`, by name, with an entry for each row of X: a sensitive feature, privileged features or
        `sample_weight`. It is split with the rows, and never scaled.
    extra_rows : dict
        Data for a model's `fit`, by name, that is further rows with the features of X: unlabelled rows or a universum.
        It is scaled as X is, and never split.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> data = ps.experiments.Dataset("mine", X, y).subsample(20).scaled()
    >>> data.X.shape
    (20, 2)
    """

    name: str
    X: Any
    y: NDArray
    X_test: Any = None
    y_test: NDArray | None = None
    features: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    gaps: Gaps | None = None
    continuous: bool = False
    row_data: Mapping[str, Any] = field(default_factory=dict)
    extra_rows: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (self.X_test is None) != (self.y_test is None):
            raise ValueError(f"{self.name}: give both X_test and y_test, or neither")
        self._make_arrays("X", "y")
        if self.X_test is not None:
            self._make_arrays("X_test", "y_test")
            if self.X_test.shape[1] != self.X.shape[1]:
                raise ValueError(f"{self.name}: X has {self.X.shape[1]} features and X_test {self.X_test.shape[1]}")
        if self.y.dtype.kind == "f" and np.any(self.y > np.floor(self.y)):
            object.__setattr__(self, "continuous", True)
        if self.y_test is not None and not self.continuous:
            self._check_spelling(Counter(self.y.tolist()), self.y_test.tolist())
        self._check_fit_data()

    def _make_arrays(self, X_name: str, y_name: str) -> None:
        X, y = getattr(self, X_name), np.asarray(getattr(self, y_name)).ravel()
        X = X.tocsr() if sparse.issparse(X) else np.asarray(X, dtype=float)
        if X.ndim != 2 or X.shape[0] != len(y):
            raise ValueError(f"{self.name}: {X_name} has shape {X.shape}, but {y_name} has {len(y)} labels")
        object.__setattr__(self, X_name, X)
        object.__setattr__(self, y_name, y)

    def _check_fit_data(self) -> None:
        for kind in ("row_data", "extra_rows"):
            given = getattr(self, kind).items()
            object.__setattr__(self, kind, {k: v.tocsr() if sparse.issparse(v) else np.asarray(v) for k, v in given})
        m, d = self.X.shape
        for name, value in self.row_data.items():
            if name in self.extra_rows:
                raise ValueError(f"{self.name}: {name!r} is in both row_data and extra_rows")
            if value.shape[:1] != (m,):
                raise ValueError(f"{self.name}: the row_data {name!r} has shape {value.shape}, but X has {m} rows")
        for name, rows in self.extra_rows.items():
            if rows.shape[1:] != (d,):
                raise ValueError(
                    f"{self.name}: the extra_rows {name!r} have shape {rows.shape}, but X has {d} features"
                )

    def _check_spelling(self, trained: Counter, tested: list) -> None:
        """A new test label beside a class that is absent, and too large to be so by chance, is another spelling."""
        new = dict.fromkeys(label for label in tested if label not in trained)
        present = set(tested)
        expected = {label: count * len(tested) / len(self.y) for label, count in trained.items()}
        absent = [label for label in trained if label not in present and expected[label] >= _EXPECTED_ROWS]
        if new and absent:
            raise ValueError(
                f"{self.name}: the test part has the label {next(iter(new))!r}, which the training part lacks, "
                f"and lacks {absent[0]!r}; write the labels of both parts alike"
            )

    def __iter__(self) -> Any:
        return iter((self.X, self.y))

    def __repr__(self) -> str:
        test = "" if self.y_test is None else f", {len(self.y_test):,} test rows"
        targets = "real targets" if self.continuous else f"{len(np.unique(self.y))} classes"
        return f"Dataset({self.name!r}: {len(self.y):,} rows{test}, {self.X.shape[1]:,} features, {targets})"

    def scaled(self, method: Scaling = "standard", rows: NDArray | None = None) -> "Dataset":
        """A copy with each feature scaled, by constants from the training part alone.

        Parameters
        ----------
        method : "standard", "range" or "none"
            "standard" gives mean 0 and variance 1, and "range" gives [−1, 1]. Sparse data is not shifted, so that it
            stays sparse.
        rows : array, optional
            The training rows that the constants come from. By default all are used.
        """
        from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

        if method == "none":
            return self
        dense = not sparse.issparse(self.X)
        scalers = {
            "standard": StandardScaler(with_mean=dense),
            "range": MinMaxScaler((-1, 1)) if dense else MaxAbsScaler(),
        }
        if method not in scalers:
            raise ValueError(f"the scaling must be 'none', 'standard' or 'range'; got {method!r}")
        scale = scalers[method].fit(self.X if rows is None else self.X[rows]).transform
        extra = {name: scale(Z.toarray() if dense and sparse.issparse(Z) else Z) for name, Z in self.extra_rows.items()}
        X_test = None if self.X_test is None else scale(self.X_test)
        return replace(self, X=scale(self.X), X_test=X_test, extra_rows=extra)

    def take(self, rows: NDArray) -> "Dataset":
        """A copy with only some of the training rows.

        Parameters
        ----------
        rows : array
            Their indices.
        """
        gaps = self.gaps and replace(self.gaps, train=self._checked_gaps().train[rows])
        row_data = {name: value[rows] for name, value in self.row_data.items()}
        return replace(self, X=self.X[rows], y=self.y[rows], gaps=gaps, row_data=row_data).filled()

    def subsample(self, rows: int, seed: int = 0) -> "Dataset":
        """A copy with random training rows, in their order, and with any class in about its proportion.

        Parameters
        ----------
        rows : int
            The most rows to keep.
        seed : int
            The seed of the draw.
        """
        m = len(self.y)
        if rows >= m:
            return self
        classes = np.zeros(m) if self.continuous else self.y
        _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
        if rows < len(counts):
            raise ValueError(f"a subsample of {rows} rows cannot hold the {len(counts)} classes of {self.name}")
        # A row's rank in its shuffled class, as a share of the class. Each class has a 0, so none is lost,
        # which scikit-learn's stratified samplers do not promise.
        shuffled = np.random.default_rng(seed).permutation(m)
        by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
        share = np.concatenate([np.arange(count) / count for count in counts])
        kept = np.sort(by_class[np.argsort(share, kind="stable")[:rows]])
        note = f"a {'random' if self.continuous else 'stratified'} subsample of {rows:,} of the {m:,} rows"
        return replace(self.take(kept), notes=(*self.notes, note))

    def split(self, train: NDArray, test: NDArray) -> "Dataset":
        """A copy whose training and test parts are rows of X, as for one fold.

        Parameters
        ----------
        train, test : array
            The indices of the rows of each part.
        """
        gaps = self.gaps and Gaps(self.gaps.method, self._checked_gaps().train[train], self.gaps.train[test])
        row_data = {name: value[train] for name, value in self.row_data.items()}
        X, y, X_test, y_test = self.X[train], self.y[train], self.X[test], self.y[test]
        return replace(self, X=X, y=y, X_test=X_test, y_test=y_test, gaps=gaps, row_data=row_data).filled()

    def with_test(self, test: "Dataset") -> "Dataset":
        """A copy with another test part.

        Parameters
        ----------
        test : Dataset
            Its X and y become the test part.
        """
        if self.features and test.features and self.features != test.features:
            raise ValueError(
                f"{test.name} does not have the columns of {self.name}, in the same order; "
                "read two files together with read_data(path, test=...)"
            )
        gaps = None
        if known := self.gaps or test.gaps:
            train = self.gaps.train if self.gaps else np.zeros(self.X.shape, dtype=bool)
            gaps = Gaps(known.method, train, test.gaps.train if test.gaps else None)
        notes = (*self.notes, *(f"{test.name}: {note}" for note in test.notes))
        return replace(self, X_test=test.X, y_test=test.y, notes=notes, gaps=gaps).filled()

    def filled(self) -> "Dataset":
        """Fill the `gaps` of both parts with the median or mean of the training cells that were not missing."""
        if self.gaps is None:
            return self
        gaps = self._checked_gaps()
        average = np.median if gaps.method == "median" else np.mean
        X = self.X.copy()
        X_test = None if self.X_test is None else self.X_test.copy()
        has_gaps = gaps.train.any(axis=0)
        if gaps.test is not None:
            has_gaps |= gaps.test.any(axis=0)
        for k in np.flatnonzero(has_gaps):
            known = X[~gaps.train[:, k], k]
            value = average(known) if len(known) else 0.0
            X[gaps.train[:, k], k] = value
            if X_test is not None and len(known) == 0:
                X_test[:, k] = value  # a feature that training never saw must not move a prediction
            elif X_test is not None and gaps.test is not None:
                X_test[gaps.test[:, k], k] = value
        return replace(self, X=X, X_test=X_test)

    def _checked_gaps(self) -> Gaps:
        assert self.gaps is not None
        if self.gaps.train.shape != self.X.shape:
            raise ValueError(f"{self.name}: X was replaced by one of another shape, so replace `gaps` too, or by None")
        return self.gaps
