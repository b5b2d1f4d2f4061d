"""Hyper-parameters by their short names, on a model or on the estimator or loss inside it."""

from numbers import Integral
from typing import Any

from sklearn.pipeline import Pipeline

from pinsvm_cvx.losses import Loss

Setting = dict[str, Any]  # a value for each of some hyper-parameters
# Parameters that no model has: gamma in multiples of 1 / (d Var X), and C in multiples of the model's own.
RELATIVE_GAMMA, RELATIVE_C = "relative_gamma", "relative_C"


def last_step(model: Any) -> Any:
    """The estimator itself, out of any pipelines around it."""
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def full_name(model: Any, name: str) -> str | None:
    """The name under which `model.set_params` takes a parameter, or None if the model has no use for it.

    A name that is not the model's own is looked for in its losses, and in the estimator that it wraps.
    """
    own = {RELATIVE_GAMMA: "gamma", RELATIVE_C: "C"}.get(name, name)
    is_unused = name == "gamma" and kernel_of(model) == "linear"
    is_unused |= name == RELATIVE_GAMMA and kernel_of(model) not in ("rbf", "poly", "sigmoid")
    if own in model.get_params() and not is_unused:
        return own
    found = [f"{key}__{inner}" for key, part in _parts(model).items() if (inner := full_name(part, name))]
    if len(found) > 1:
        raise ValueError(f"{name!r} may mean {' or '.join(found)}; write the one that you mean")
    return next(iter(found), None)


def loss_that_fixes(model: Any, name: str) -> Loss | None:
    """A loss of the model that shows this parameter in its formula but cannot set it, as `2 * pinball()` does tau."""
    if isinstance(model, Loss) and model.formula and name.rpartition("__")[2] in model.formula.parameters:
        return None if full_name(model, name.rpartition("__")[2]) else model
    return next(filter(None, (loss_that_fixes(part, name) for part in _parts(model).values())), None)


def _parts(model: Any) -> dict[str, Any]:
    """The losses and the estimator inside a model whose parameters may be tuned, by their keys in `set_params`."""
    if isinstance(model, Pipeline):
        return dict(model.steps[-1:])
    given = model.get_params(deep=False)
    parts = {key: part for key, part in given.items() if isinstance(part, Loss)}
    tunes_itself = "param_grid" in given or "param_distributions" in given
    if hasattr(given.get("estimator"), "get_params") and not tunes_itself:
        parts["estimator"] = given["estimator"]
    return parts


def kernel_of(model: Any) -> Any:
    return getattr(last_step(model), "kernel", None)


def parameters(model: Any, setting: Setting, gamma_unit: float) -> Setting:
    """A setting as arguments of `model.set_params`."""
    units = {RELATIVE_GAMMA: gamma_unit, RELATIVE_C: model.get_params().get(full_name(model, RELATIVE_C))}
    return {
        str(full_name(model, name)): value * units[name] if name in units else value for name, value in setting.items()
    }


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}")
