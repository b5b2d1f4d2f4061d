"""What a model is shown in one trial: a split, the filling of cells, noise, then scaling; the same for all."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import train_test_split
from sklearn.utils import assert_all_finite

from pinsvm_cvx.data.datasets import Dataset, Scaling
from pinsvm_cvx.experiments import noise
from pinsvm_cvx.experiments.trials.tasks import Task, shuffled_folds

Source = Dataset | Callable[[int], Any]  # a data set, or a function from a seed to a sample
BOTH_PARTS = "gaussian-both"
MOST_DENSE_CELLS = 200_000_000
# The uses of randomness in a trial. Each gets a seed from its position, so a new one goes at the end.
_STREAMS = ("sample", "split", "training noise", "test noise", "folds", "settings", "model", "halves")
_NEEDS_CLASSES = ("labels", "boundary")


@dataclass(frozen=True)
class Noise:
    """One kind of noise at one level.

    Parameters
    ----------
    kind : str or callable
        "gaussian" (level: the noise's variance over each feature's), "labels", "boundary", "outliers" (level: the share
        of rows), another name in `noise.MODELS`, or a function `(X, y, level, seed)` that returns `(X, y)`. These
        corrupt the training part. "gaussian-both" corrupts the test part too. Real targets take "targets" (level: the
        noise's variance over theirs) and "target-outliers" (level: the share of rows) in place of "labels" and
        "boundary".
    level : float
        How much noise there is, in the unit that its kind says. 0 is none.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> noise = [ps.experiments.Noise("labels", 0.1), ps.experiments.Noise("outliers", 0.05)]
    >>> ps.compare([ps.PinSVM()], (X, y), noise=noise, repeats=1, n_jobs=1).trials["noise"].tolist()
    ['labels', 'outliers']
    """

    kind: str | Callable[..., noise.Sample] = "gaussian"
    level: float = 0.0

    def __post_init__(self) -> None:
        kinds = [*noise.MODELS, *noise.TARGET_MODELS, BOTH_PARTS]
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
        """Whether it changes nothing. "bi-zhang" adds noise at level 0 too, and so may a user's function."""
        return self.level == 0 and isinstance(self.kind, str) and self.kind != "bi-zhang"

    def apply(self, data: Dataset, training_seed: int, test_seed: int) -> Dataset:
        """Corrupt a data set that has a test part."""
        if data.continuous and self.kind in _NEEDS_CLASSES:
            raise ValueError(
                f"the noise {self.kind!r} needs classes; for regressors use 'targets' or 'target-outliers'"
            )
        if not data.continuous and isinstance(self.kind, str) and self.kind in noise.TARGET_MODELS:
            raise ValueError(f"the noise {self.kind!r} is for regressors; for classes use 'labels'")
        if self.is_clean:
            return data
        of_y = {"labels": noise.flip_labels, **noise.TARGET_MODELS}
        if isinstance(self.kind, str) and self.kind in of_y:  # without the features, so that sparse ones stay sparse
            _, y = of_y[self.kind](np.empty((len(data.y), 0)), data.y, self.level, training_seed)
            return replace(data, y=y)
        X, X_test = _dense_within_limit(data.X), _dense_within_limit(data.X_test)
        if self.kind == BOTH_PARTS:
            X_test, _ = noise.gaussian(X_test, np.asarray(data.y_test), self.level, test_seed, reference=X)
        corrupt = self.kind if callable(self.kind) else noise.MODELS[self.kind.removesuffix("-both")]
        X, y = corrupt(X, data.y, self.level, training_seed)
        return replace(data, X=X, y=y, X_test=X_test)


@dataclass(frozen=True)
class Draw:
    """How one trial draws its training and test parts from a data set: by a split, or as `fold` of `folds`."""

    noise: Noise
    seed: int
    train_size: float
    max_train: int | None
    scaling: Scaling
    task: Task = Task()  # noqa: RUF009 (it is frozen)
    folds: int | None = None
    fold: int = 0

    def seed_for(self, purpose: str) -> int:
        """An independent seed for each use of randomness, so that adding noise never moves the split."""
        seed = derive_seed(self.seed, _STREAMS.index(purpose))
        is_same_in_all_folds = not self.folds or purpose in ("sample", "split")
        return seed if is_same_in_all_folds else derive_seed(seed, self.fold)

    def sample(self, source: Source) -> Dataset:
        """The data set of this repeat, before it is split."""
        return self.task.coded(self.uncoded(source))

    def uncoded(self, source: Source) -> Dataset:
        """The `sample` with the labels that the source gave it."""
        if not callable(source):
            return source
        return as_dataset(source(self.seed_for("sample")), "sample", self.task.kind == "regression")

    def prepare(self, sample: Dataset) -> Dataset:
        """A private copy of the `sample`, split, corrupted and scaled."""
        data = replace(self._split(sample), gaps=None)  # noise is added to the filled cells, which then stay
        data = self.noise.apply(data, self.seed_for("training noise"), self.seed_for("test noise"))
        is_seen = self.task.is_fitted_to(data.y)
        return data.scaled(self.scaling, None if is_seen.all() else np.flatnonzero(is_seen))

    def _split(self, data: Dataset) -> Dataset:
        if data.y_test is None:
            data = data.split(*self.parts(data))
        else:
            data = replace(data, X=data.X.copy(), y=data.y.copy(), X_test=data.X_test.copy())
        return data.subsample(self.max_train or len(data.y), self.seed_for("split"))

    def parts(self, data: Dataset) -> Any:
        """The positions of the training rows and of the test rows, in a data set without a test part."""
        seed, m = self.seed_for("split"), len(data.y)
        if self.folds:
            if 2 * self.folds > m:
                raise ValueError(f"its {m} rows are too few for {self.folds} outer folds, which need two rows each")
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class may miss some folds
                return shuffled_folds(data, self.folds, seed)[self.fold]
        rows = int(self.train_size if self.train_size >= 1 else self.train_size * m + 0.5)  # a half is rounded up
        rows = min(rows, self.max_train or rows)
        classes = None if data.continuous else data.y
        return train_test_split(np.arange(m), train_size=rows, stratify=classes, random_state=seed)

    def checked(self, sample: Dataset) -> Dataset:
        """`prepare`, raising now what would fail every trial on this data."""
        for name, X in {"X": sample.X, "X_test": sample.X_test, **sample.extra_rows}.items():
            if X is not None:
                assert_all_finite(X, input_name=name)
        data = self.prepare(sample)
        assert_all_finite(data.X, input_name="X")
        self.task.check(data)
        return data


def derive_seed(seed: int, number: int) -> int:
    """The seed of the `number`-th child of `seed`."""
    return int(np.random.SeedSequence(seed, spawn_key=(number,)).generate_state(1)[0])


def as_dataset(data: Any, name: str, continuous: bool = False) -> Dataset:
    """A `Dataset` from itself, `(X, y)`, `(X, y, X_test, y_test)` or one of scikit-learn's bunches."""
    if isinstance(data, Dataset):
        return data
    if hasattr(data, "data") and hasattr(data, "target"):
        return Dataset(name, data.data, data.target, continuous=continuous)
    if isinstance(data, tuple | list) and len(data) in (2, 4):
        X, y, X_test, y_test = data if len(data) == 4 else (data[0], data[1], None, None)
        return Dataset(name, X, y, X_test, y_test, continuous=continuous)
    raise TypeError(f"data set {name!r} must be a Dataset, (X, y) or (X, y, X_test, y_test); got {type(data).__name__}")


def _dense_within_limit(X: Any) -> Any:
    if not sparse.issparse(X):
        return X
    if X.shape[0] * X.shape[1] > MOST_DENSE_CELLS:
        raise ValueError(
            f"noise on the features would fill a sparse {X.shape[0]:,} × {X.shape[1]:,} matrix, and the limit "
            f"is {MOST_DENSE_CELLS:,} cells; use label noise or fewer rows"
        )
    return X.toarray()
