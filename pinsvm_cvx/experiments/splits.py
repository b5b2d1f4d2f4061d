"""What a model is shown in one trial: a split, the filling of cells, noise, then scaling; the same for all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.model_selection import train_test_split
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from pinsvm_cvx.data.datasets import Dataset, Scaling
from pinsvm_cvx.experiments import noise

Source = Dataset | Callable[[int], Any]
BOTH_PARTS = "gaussian-both"
MOST_DENSE_CELLS = 200_000_000
_STREAMS = ("sample", "split", "training noise", "test noise", "folds", "settings", "model", "halves")


@dataclass(frozen=True)
class Noise:
    """One kind of noise at one level.

    Parameters
    ----------
    kind : str or callable
        "gaussian" (level: the noise's variance over each feature's), "labels", "boundary", "outliers"
        (level: the share of rows), another name in `noise.MODELS`, or a function `(X, y, level, seed)`
        that returns `(X, y)`. These corrupt the training part. "gaussian-both" corrupts the test part too.
    level : float
    """

    kind: str | Callable[..., noise.Sample] = "gaussian"
    level: float = 0.0

    def __post_init__(self) -> None:
        kinds = [*noise.MODELS, BOTH_PARTS]
        if not callable(self.kind) and self.kind not in kinds:
            raise ValueError(f"unknown noise {self.kind!r}; choose from {', '.join(kinds)}")
        if not isinstance(self.level, Real) or not 0 <= float(self.level) < np.inf:
            raise ValueError(f"a noise level must be a finite number, 0 or more; got {self.level!r}")
        object.__setattr__(self, "level", float(self.level))

    @property
    def name(self) -> str:
        return self.kind if isinstance(self.kind, str) else getattr(self.kind, "__name__", "custom")

    @property
    def is_clean(self) -> bool:
        return self.level == 0 and isinstance(self.kind, str) and self.kind != "bi-zhang"

    def apply(self, data: Dataset, training_seed: int, test_seed: int) -> Dataset:
        """Corrupt a data set that has a test part."""
        if self.is_clean:
            return data
        if self.kind == "labels":  # the features are left out, so that sparse ones stay sparse
            _, y = noise.flip_labels(np.empty((len(data.y), 0)), data.y, self.level, training_seed)
            return replace(data, y=y)
        X, X_test = _dense(data.X), _dense(data.X_test)
        if self.kind == BOTH_PARTS:
            X_test, _ = noise.gaussian(X_test, np.asarray(data.y_test), self.level, test_seed, reference=X)
        corrupt = self.kind if callable(self.kind) else noise.MODELS[self.kind.removesuffix("-both")]
        X, y = corrupt(X, data.y, self.level, training_seed)
        return replace(data, X=X, y=y, X_test=X_test)


@dataclass(frozen=True)
class Draw:
    """How one repeat draws its training and test parts from any data set."""

    noise: Noise
    seed: int
    train_size: float
    max_train: int | None
    scaling: Scaling

    def seed_for(self, purpose: str) -> int:
        """An independent seed for each use of randomness, so that adding noise never moves the split."""
        return derive_seed(self.seed, _STREAMS.index(purpose))

    def sample(self, source: Source) -> Dataset:
        """The data set of this repeat, before it is split."""
        return as_dataset(source(self.seed_for("sample")), "sample") if callable(source) else source

    def prepare(self, source: Source) -> Dataset:
        """A private copy of the data as every model sees it."""
        data = replace(
            self._split(self.sample(source)), gaps=None
        )  # noise is added to the filled cells, which then stay
        data = self.noise.apply(data, self.seed_for("training noise"), self.seed_for("test noise"))
        return data.scaled(self.scaling)

    def _split(self, data: Dataset) -> Dataset:
        if data.y_test is None:
            return data.split(*self.parts(data))
        data = replace(data, X=data.X.copy(), y=data.y.copy(), X_test=data.X_test.copy())
        return data.subsample(self.max_train or len(data.y), self.seed_for("split"))

    def parts(self, data: Dataset) -> list[NDArray]:
        """The positions of the training rows and of the test rows, in a data set without a test part."""
        rows = self.train_size if self.train_size >= 1 else self.train_size * len(data.y) + 0.5
        rows = min(int(rows), self.max_train or int(rows))
        seed = self.seed_for("split")
        return train_test_split(np.arange(len(data.y)), train_size=rows, stratify=data.y, random_state=seed)

    def checked(self, source: Source) -> Dataset:
        """`prepare`, raising now what would fail every trial on this data."""
        if not callable(source):
            assert_all_finite(source.X, input_name="X")
            check_classification_targets(source.y)
        data = self.prepare(source)
        assert_all_finite(data.X, input_name="X")
        assert_all_finite(data.X_test, input_name="X_test")
        if len(np.unique(data.y)) < 2:
            raise ValueError("its training part has one class only")
        if not np.isin(np.asarray(data.y_test), data.y).any():
            raise ValueError("its test part has none of the labels of its training part")
        return data


def derive_seed(seed: int, number: int) -> int:
    """The seed of the `number`-th child of `seed`."""
    return int(np.random.SeedSequence(seed, spawn_key=(number,)).generate_state(1)[0])


def as_dataset(data: Any, name: str) -> Dataset:
    """A `Dataset` from itself, `(X, y)`, `(X, y, X_test, y_test)` or one of scikit-learn's bunches."""
    if isinstance(data, Dataset):
        return data
    if hasattr(data, "data") and hasattr(data, "target"):
        return Dataset(name, data.data, data.target)
    if isinstance(data, tuple | list) and len(data) in (2, 4):
        return Dataset(name, *data)
    raise TypeError(f"data set {name!r} must be a Dataset, (X, y) or (X, y, X_test, y_test); got {type(data).__name__}")


def _dense(X: Any) -> Any:
    if not sparse.issparse(X):
        return X
    if X.shape[0] * X.shape[1] > MOST_DENSE_CELLS:
        raise ValueError(
            f"noise on the features would fill a sparse {X.shape[0]:,} × {X.shape[1]:,} matrix, and the limit "
            f"is {MOST_DENSE_CELLS:,} cells; use label noise or fewer rows"
        )
    return X.toarray()
