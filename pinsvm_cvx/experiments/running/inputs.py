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
        listed = list(models) if isinstance(models, list | tuple) else [models]
        names = [m.name if isinstance(m, Loss) else type(last_step(m)).__name__ for m in listed]
        pairs = [
            m if isinstance(m, tuple) else (name if names.count(name) == 1 else " ".join(repr(m).split()), m)
            for name, m in zip(names, listed, strict=True)
        ]
    return {name: _estimator(name, model) for name, model in _unique("model", pairs).items()}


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
    if isinstance(datasets, Mapping) and not hasattr(datasets, "target"):
        pairs = [(name, _source(data, str(name), kind)) for name, data in datasets.items()]
    elif isinstance(datasets, list | tuple) and not (datasets and _is_matrix(datasets[0])):
        listed = [one for d in datasets for one in (load_all([d], task=kind) if isinstance(d, str | PathLike) else [d])]
        sources = {f"data {k + 1}": _source(data, f"data {k + 1}", kind) for k, data in enumerate(listed)}
        pairs = [(getattr(source, "name", name), source) for name, source in sources.items()]
    else:
        source = _source(datasets, "data", kind)
        pairs = [(getattr(source, "name", "data"), source)]
    return _unique("data set", pairs)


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
    return {name if isinstance(name, Latex) else str(name): value for name, value in pairs}
