"""The arguments of `compare`, in each form that it takes, brought to one form."""

from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from pinsvm_cvx.data.sources import load, load_all
from pinsvm_cvx.experiments.trials.settings import kernel_of, last_step
from pinsvm_cvx.experiments.trials.splits import Noise, Source, as_dataset
from pinsvm_cvx.experiments.tuning.lssvm import LSSVM
from pinsvm_cvx.experiments.tuning.nested import Nested
from pinsvm_cvx.formulations import MarginClassifier
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.reporting.latex import Latex


def named_models(models: Any) -> dict[str, Any]:
    """Unfitted copies of the models, by name."""
    if isinstance(models, Mapping):
        pairs = list(models.items())
    else:
        pairs = _with_names(list(models) if isinstance(models, list | tuple) else [models])
    return {name: _estimator(name, model) for name, model in _unique("model", pairs).items()}


def _with_names(models: list[Any]) -> list[tuple[Any, Any]]:
    """A model goes by the name of its class or loss, or by its `repr` if another has that name too."""
    names = [model.name if isinstance(model, Loss) else type(last_step(model)).__name__ for model in models]
    pairs = []
    for name, model in zip(names, models, strict=True):
        if isinstance(model, tuple):  # (name, model)
            pairs.append(model)
        else:
            pairs.append((name if names.count(name) == 1 else " ".join(repr(model).split()), model))
    return pairs


def _estimator(name: str, model: Any) -> Any:
    if isinstance(model, Loss):
        return MarginClassifier(model)
    if isinstance(model, type) or not hasattr(model, "get_params") or not hasattr(model, "predict"):
        raise TypeError(
            f"model {name!r} must be a loss or an instance of a classifier, regressor or detector; got {model!r}"
        )
    if kernel_of(model) == "precomputed":
        raise ValueError(f"model {name!r} has a precomputed kernel; noise and scaling need the features")
    return clone(model)


def named_sources(datasets: Any, kind: str) -> dict[str, Source]:
    """The data sets, and the functions that draw one, by name."""
    if isinstance(datasets, str | PathLike):
        datasets = [datasets]
    if isinstance(datasets, Mapping) and not hasattr(datasets, "target"):  # scikit-learn's bunches are dicts too
        return _unique("data set", [(name, _source(data, str(name), kind)) for name, data in datasets.items()])
    if isinstance(datasets, list | tuple) and not (datasets and _is_matrix(datasets[0])):  # not (X, y)
        listed: list[Any] = []
        for data in datasets:
            listed += load_all([data], task=kind) if isinstance(data, str | PathLike) else [data]  # a folder has many
        unnamed = {f"data {k}": data for k, data in enumerate(listed, 1)}
    else:
        unnamed = {"data": datasets}
    sources = {name: _source(data, name, kind) for name, data in unnamed.items()}
    return _unique("data set", [(getattr(source, "name", name), source) for name, source in sources.items()])


def _is_matrix(value: Any) -> bool:
    if isinstance(value, list) and value and isinstance(value[0], list):
        return np.ndim(value[0]) == 1
    return sparse.issparse(value) or getattr(value, "ndim", None) == 2


def _source(data: Any, name: str, kind: str) -> Source:
    if isinstance(data, str | PathLike):
        return load(data, task=kind)
    return data if callable(data) else as_dataset(data, name, kind == "regression")


def label_for(label: Any, names: Iterable[str]) -> dict[str, Any]:
    """The class that the user named for each data set, or None."""
    if not isinstance(label, Mapping):
        return dict.fromkeys(names, label)
    labels = dict.fromkeys(names)
    if unknown := [name for name in label if name not in labels]:
        raise ValueError(f"a class is named for the data set {unknown[0]!r}, but there are {', '.join(labels)}")
    return labels | dict(label)


def noise_conditions(noise: Any) -> list[Noise]:
    """One `Noise` for each kind and level."""
    if noise is None:
        return [Noise()]
    if isinstance(noise, Mapping):
        listed = [Noise(kind, level) for kind, levels in noise.items() for level in np.ravel(levels).tolist()]
    elif isinstance(noise, str):
        raise TypeError(f"give the noise with its levels, as in noise={{{noise!r}: [0, 0.1]}}")
    else:
        items = noise if isinstance(noise, Iterable) else [noise]
        listed = [item if isinstance(item, Noise) else Noise("gaussian", item) for item in items]
    return list(_unique("noise level", [(f"{n.name} {n.level}", n) for n in listed]).values())


def tuning_stages(tuning: Any) -> tuple[LSSVM | None, Nested | None]:
    """The shared and the nested search, either of which may be absent."""
    shared, nested = [], []
    for stage in tuning if isinstance(tuning, list | tuple) else [tuning]:
        if isinstance(stage, LSSVM) or stage in ("lssvm", "ls-svm"):
            shared.append(stage if isinstance(stage, LSSVM) else LSSVM())
        elif isinstance(stage, Nested):
            nested.append(stage)
        elif isinstance(stage, Mapping) or stage == "nested":
            nested.append(Nested(None if stage == "nested" else stage))
        elif stage not in (None, "none"):
            raise ValueError(f"tuning must be None, 'nested', 'lssvm', a grid, Nested or LSSVM; got {stage!r}")
    if len(shared) > 1 or len(nested) > 1:
        raise ValueError("tuning takes at most one LS-SVM search and one nested search")
    return next(iter(shared), None), next(iter(nested), None)


def _unique(what: str, pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    if not pairs:
        raise ValueError(f"give at least one {what}")
    name, count = Counter(str(name) for name, _ in pairs).most_common(1)[0]
    if count > 1:
        raise ValueError(f"the {what} {name!r} is given {count} times; each needs a name of its own")
    return {_as_name(name): value for name, value in pairs}


def _as_name(name: Any) -> str:
    """A file's name may hold bytes that are no text, which could not be written into a table. They are spelled out."""
    return name if isinstance(name, Latex) else str(name).encode(errors="backslashreplace").decode()
