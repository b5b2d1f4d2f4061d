"""Hyper-parameters by their short names, on a model or on the last step of a pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline

Setting = dict[str, Any]
RELATIVE_GAMMA, RELATIVE_C = "relative_gamma", "relative_C"


@dataclass(frozen=True)
class Search:
    """What a round of tuning chose, and the cross-validated score of each setting that it tried."""

    chosen: Setting
    scores: list[Setting] = field(default_factory=list)
    certified: bool | None = None


def last_step(model: Any) -> Any:
    """The classifier itself, out of any pipelines around it."""
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def full_name(model: Any, name: str) -> str | None:
    """The name under which `model.set_params` takes a parameter, or None if the model has no use for it."""
    if name == RELATIVE_GAMMA:
        return full_name(model, "gamma") if kernel_of(model) in ("rbf", "poly", "sigmoid") else None
    if name == RELATIVE_C:
        return full_name(model, "C")
    if name == "gamma" and kernel_of(model) == "linear":
        return None
    if name in model.get_params():
        return name
    if isinstance(model, Pipeline) and (inner := full_name(model[-1], name)):
        return f"{model.steps[-1][0]}__{inner}"
    return None


def kernel_of(model: Any) -> Any:
    return getattr(last_step(model), "kernel", None)


def parameters(model: Any, setting: Setting, gamma_unit: float) -> Setting:
    """A setting as arguments of `model.set_params`."""
    units = {RELATIVE_GAMMA: gamma_unit, RELATIVE_C: getattr(last_step(model), "C", None)}
    return {
        str(full_name(model, name)): value * units[name] if name in units else value for name, value in setting.items()
    }


def stratified_folds(count: int, seed: int) -> StratifiedKFold:
    return StratifiedKFold(count, shuffle=True, random_state=seed)


def plain(setting: Mapping[str, Any]) -> Setting:
    """A setting in the types of JSON; whatever else it holds is described in words."""

    def value_of(value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, Real) and np.isfinite(float(value)):
            return int(value) if isinstance(value, Integral) else float(value)
        return getattr(value, "__name__", None) or str(value)

    return {name: value_of(value) for name, value in setting.items()}


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}")
