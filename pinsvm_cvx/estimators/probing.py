"""The data from which a model's printed problems are derived.

A declaration is ordinary Python, so its formulas are found by calling it on several small samples, numbered k, and
recognising the numbers that come out. The samples are made up, or drawn from the user's data where those are given.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from pinsvm_cvx.duality.symbolic.derivation import Derivation
from pinsvm_cvx.duality.symbolic.probes import EXTREME, READING, Prober
from pinsvm_cvx.estimators import training
from pinsvm_cvx.estimators.programs import only_sample
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.reporting.errors import DeclarationError
from pinsvm_cvx.runtime.arguments import BadNumber
from pinsvm_cvx.runtime.arrays import dense

if TYPE_CHECKING:
    from pinsvm_cvx.estimators.base import Model

# For each sample: the rows of each class, the features, and the rows of other data. No count is a simple function
# of the others, so each can be told by its values. Samples 6 and 7 are for models that need balanced or
# separable classes. The last two are large and lopsided, so that a cap on a count or on a ratio shows.
_SMALL_CLASSES = ((9, 7, 4), (8, 11, 6), (13, 10, 5), (10, 12, 7), (11, 9, 5), (7, 8, 6), (6, 6, 6), (7, 7, 7))
_CLASSES = (*_SMALL_CLASSES, (4, 310, 9), (1100, 5, 8))
_FEATURES = (3, 5, 4, 2, 4, 3, 3, 9, 120, 3)
_OTHER_ROWS = (11, 6, 7, 13, 5, 6, 4, 5, 130, 17)
_SCALES = {EXTREME[0]: 1e-4, EXTREME[1]: 1e6}  # of the targets and the weights
_OTHER_KERNEL = 2  # one of the samples that are read and not solved
_ANY_THETA = 3.0  # stands for the largest |f| in a Relative bound, which is printed as a symbol
_MOST_CHECKED_ROWS = 2000  # of the user's own; the check may make square matrices
_MOST_GIVEN_ROWS = 300  # where a declaration can be stated on no subset of them
_KINDS_OF_DATA = ("other rows", "a number for each row", "features of each row")
Data = tuple[Any, Any, Any, dict[str, Any]]  # X, y, sample_weight and the rest


def _labels(model: Model) -> str:
    if is_classifier(model):
        return "classes" if getattr(model, "is_multiclass", False) else "signs"
    return "targets" if is_regressor(model) else "none"


def _sample(model: Model, X: Any, y: Any, sample_weight: Any, data: dict[str, Any]) -> Sample:
    _, sample = only_sample(clone(model), dense(X), y, sample_weight, data, "printed problem")
    return replace(sample, may_centre=False)


def _class_sizes(k: int, count: int) -> list[int]:
    """The rows of each class in sample k. Past the three that are listed, they repeat with an offset."""
    return [_CLASSES[k][j % 3] + j // 3 * (k + 2) for j in range(count)]


def _made_up(labels: str, kinds: dict[str, str], k: int, classes: int = 3) -> Data:
    """Sample k, of Gaussian classes. `kinds` has one of `_KINDS_OF_DATA` for each of the model's other data."""
    rng, d = np.random.default_rng(k), _FEATURES[k]
    sizes = _class_sizes(k, classes if labels == "classes" else 2)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    separation = 0.5 if k < READING + 2 else 4  # the classes overlap, except in the last samples
    X = rng.standard_normal((len(y), d)) + separation * (y[:, None] - 0.5)
    shapes: dict[str, Any] = dict(zip(_KINDS_OF_DATA, [(_OTHER_ROWS[k], d), len(y), (len(y), 2)], strict=True))
    data = {name: rng.uniform(0.1, 1, shapes[kind]) for name, kind in kinds.items()}
    if labels == "targets":
        y = np.sin(X[:, 0]) + 0.3 * rng.standard_normal(len(y))
    return X, y, None, data


def _subset(labels: str, given: Data, per_row: tuple[str, ...], k: int) -> Data:
    """Sample k, drawn from the user's data."""
    X, y, _, data = given
    rng = np.random.default_rng(k)

    def draw(rows: Array, count: int) -> Array:
        return rng.choice(rows, count, replace=count > len(rows))

    if labels in ("signs", "classes"):
        classes = np.unique(y)[: 2 if labels == "signs" else None]
        sizes = _class_sizes(k, len(classes))
        rows = np.concatenate([draw(np.flatnonzero(y == c), size) for c, size in zip(classes, sizes, strict=True)])
    else:
        rows = draw(np.arange(X.shape[0]), sum(_class_sizes(k, 2)))
    rows, data = rng.permutation(rows), dict(data)
    for name, value in data.items():
        if name not in per_row and np.shape(value)[1:] == X.shape[1:]:  # other rows, such as unlabelled ones
            data[name] = dense(value[draw(np.arange(value.shape[0]), _OTHER_ROWS[k])])
    return X[rows], None if y is None else y[rows], None, training.data_of(data, per_row, rows)


def _own(model: Model, given: Data) -> Data:
    """The user's data, or as many of its rows as can be checked quickly."""
    X, y, weights, data = given
    X, y = clone(model).checked(X, y)
    data, per_row = _checked_data(model, X, data)
    rows = np.sort(np.random.default_rng(0).permutation(X.shape[0])[:_MOST_CHECKED_ROWS])
    weights = np.asarray(weights)[rows] if np.shape(weights) == X.shape[:1] else None
    return X[rows], None if y is None else y[rows], weights, training.data_of(data, per_row, rows)


def _checked_data(model: Model, X: Any, data: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The other data, and the names of those that have an entry for each row."""
    data = training.given_data(data)
    return data, training.as_long_as(X, data) if model.per_row is None else model.per_row


def _sources(model: Model, X: Any, y: Any, data: dict[str, Any]) -> Iterator[Callable[[int], Data]]:
    """Ways to make sample k, the most telling first."""
    labels, names = _labels(model), model.declared.data
    if X is None:
        needed = [name for name in names if name not in model.optional]
        for wanted in [names] if len(needed) == len(names) else [names, needed]:
            # Data that is declared to go with the rows of X cannot be other rows.
            options = [_KINDS_OF_DATA[1:] if name in (model.per_row or ()) else _KINDS_OF_DATA for name in wanted]
            for kinds in product(*options):
                yield partial(_made_up, labels, dict(zip(wanted, kinds, strict=True)))
        return
    X, y = clone(model).checked(X, y)
    data, per_row = _checked_data(model, X, data)
    yield partial(_subset, labels, (X, y, None, data), per_row)
    if X.shape[0] <= _MOST_GIVEN_ROWS:
        yield lambda _: (X, y, None, data)


def derivation(model: Model, X: Any, y: Any, sample_weight: Any, data: dict[str, Any]) -> Derivation:
    """The derivation from the first source of samples on which the declaration runs."""
    if X is None and (y is not None or data):
        raise ValueError("Give X along with y and the other data, or give none of them.")
    setting = model.setting()
    parameters = setting.with_values({name: R.of(_ANY_THETA) for name, R in setting.relative.items()}).parameters
    is_weighted = sample_weight is not None or getattr(model, "class_weight", None) is not None
    own, model = clone(model), clone(model)
    if callable(model.kernel) or model.kernel == "precomputed":  # K is only a symbol, so one that takes any rows serves
        X, y = (X, y) if data else (None, None)
        model.set_params(kernel="rbf")
    if hasattr(model, "class_weight"):
        model.set_params(class_weight=None)

    given = X, y, sample_weight, data

    def sample(source: Callable[[int], Data], varies_kernel: bool, k: int) -> Sample:
        if k < len(_CLASSES):
            X, y, weights, data = source(k)
        else:
            X, y, weights, data = source(0) if given[0] is None else _own(model, given)
        scale = _SCALES.get(k, 1.0)
        if is_weighted and weights is None:
            weights = scale * np.random.default_rng([k, 1]).uniform(0.5, 1.5, X.shape[0])
        stated = clone(model).set_params(kernel="poly") if varies_kernel and k == _OTHER_KERNEL else model
        return _sample(stated, X, scale * y if is_regressor(model) else y, weights, data)

    def prober_of(source: Callable[..., Data], **options: int) -> Prober:
        """One sample has another kernel if the declaration allows it, so that K(x, x) is not taken for the RBF's 1."""
        plain, varied = (
            Prober(setting.declaration, parameters, cache(partial(sample, partial(source, **options), varies)))
            for varies in (False, True)
        )
        first = plain.like(None, 0, {}) if model.kernel == "rbf" else None
        return varied if first and varied.like(first, _OTHER_KERNEL, {}) else plain

    errors = []
    for source in _sources(model, X, y, data):
        prober = prober_of(source)
        try:
            prober.at(prober.sample(0), {})
        except Exception as error:  # the user's code may refuse these rows in any way
            errors.append(error)
        else:
            with_classes = partial(lambda source, count: prober_of(source, classes=count), source)
            return Derivation(prober, _labels(model), partial(_sample, own), with_classes if X is None else None)
    if X is not None or (isinstance(errors[0], DeclarationError | BadNumber) and not model.declared.data):
        raise errors[-1]
    wanted = "X, y" if model.declared.takes_y else "X"
    wanted += "".join(f", {name}=..." for name in model.declared.data)
    raise DeclarationError(
        f"{setting.declaration.name} cannot be stated on made-up data ({errors[0]}). "
        f"Give it yours: derivation({wanted})."
    ) from errors[0]
