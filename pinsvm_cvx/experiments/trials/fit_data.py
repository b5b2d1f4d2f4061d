"""Giving each model the data that its `fit` takes besides X and y."""

import inspect
from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.experiments.trials.settings import last_step


def held_by(data: Dataset) -> dict[str, Any]:
    """All the further data of a data set, by name."""
    return {**data.row_data, **data.extra_rows}


def fit(model: Any, data: Dataset) -> Any:
    """Fit a model to the training part."""
    return model.fit(data.X, data.y, **arguments(model, data))


def arguments(model: Any, data: Dataset) -> dict[str, Any]:
    """The keyword arguments of the model's `fit` that the data set holds."""
    given = held_by(data)
    if not given:
        return {}
    prefix, step = "", model
    while isinstance(step, Pipeline):
        name, step = step.steps[-1]
        prefix += f"{name}__"
    return {prefix + name: given[name] for name in _keywords(model) if name in given}


def check(models: Mapping[str, Any], data: Dataset) -> None:
    """Refuse a model that lacks its data, and data that would be ignored."""
    taken = {name: _keywords(model) for name, model in models.items()}
    given = held_by(data)
    for name, keywords in taken.items():
        if missing := [key for key, is_required in keywords.items() if is_required and key not in given]:
            raise ValueError(
                f"{name} needs the data {missing[0]!r}. Give it as a Dataset's row_data (--row-data) if it has an "
                "entry for each row, or as its extra_rows (--extra-rows) if it is further rows with the same features"
            )
        if "sample_weight" in given and "sample_weight" not in keywords:
            raise ValueError(f"it has weights, and {name} takes no sample_weight")
        if isinstance(models[name], Pipeline) and (rows := keywords.keys() & data.extra_rows.keys()):
            raise ValueError(
                f"the pipeline {name} would transform X and not the rows {min(rows)!r}; "
                "give the model itself, and leave the scaling to compare"
            )
    if unused := [key for key in given if not any(key in keywords for keywords in taken.values())]:
        raise ValueError(f"it holds the data {unused[0]!r}, which no model's fit takes ({', '.join(models)})")


def notes(models: Mapping[str, Any], data: Dataset) -> list[str]:
    """Which models go without data that they could take, since such a model may then be a plainer one."""
    given = held_by(data)
    return [
        f"{name} is fitted without its optional data {key!r}"
        for name, model in models.items()
        if isinstance(step := last_step(model), Model)
        for key in step.optional
        if key not in given
    ]


def _keywords(model: Any) -> dict[str, bool]:
    """The names that `fit` takes after X and y, and whether each is required."""
    model = last_step(model)
    listed = list(inspect.signature(model.fit).parameters.values())
    named = {p.name: p.default is p.empty for p in listed[2:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    if isinstance(model, Model):  # its `fit` always names sample_weight, and a subclass's may not name the data
        named |= {name: name not in model.optional for name in model.declared.data}
        return {name: named[name] for name in named if name != "sample_weight" or model.declared.takes_weights}
    passes_on = any(p.kind == p.VAR_KEYWORD for p in listed) and hasattr(getattr(model, "estimator", None), "fit")
    return named | _keywords(model.estimator) if passes_on else named
