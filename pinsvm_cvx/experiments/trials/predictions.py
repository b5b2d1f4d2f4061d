"""The one prediction for each row that is scored, also of a regressor that fits several quantiles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from pinsvm_cvx.experiments.trials.settings import last_step
from pinsvm_cvx.experiments.trials.tasks import Task
from pinsvm_cvx.formulations import NonCrossingQuantiles

_LEVEL_NAMES = ("quantiles", "quantile", "qs", "q", "taus", "tau", "levels")


def quantile_levels(model: Any) -> list[float]:
    """The levels that a model lists in one of its parameters, if it does."""
    given = last_step(model).get_params(deep=False)
    for levels in (given.get(name) for name in _LEVEL_NAMES):
        if isinstance(levels, list | tuple | np.ndarray) and np.ndim(levels) == 1:
            return list(levels)
    return []


def predictions(model: Any, X: Any, task: Task) -> NDArray:
    """What the model predicts. Of several quantiles, that is the one at the task's level."""
    if task.kind != "regression" or len(levels := quantile_levels(model)) < 2:
        return model.predict(X)
    while isinstance(model, Pipeline):
        if len(model) > 1:
            X = model[:-1].transform(X)
        model = model[-1]
    if isinstance(model, NonCrossingQuantiles):  # its `predict` gives only the one nearest the median
        columns = np.column_stack([f(X) for f in model.functions_.values()])
    else:
        columns = model.predict(X)
        if np.shape(columns)[1:] != (len(levels),):  # the model does not predict a column for each level
            return columns
    matches = np.isclose(levels, task.quantile)
    if not matches.any():
        raise ValueError(
            f"the model fits the quantiles {', '.join(f'{q:g}' for q in levels)}, and {task.quantile:g} is to be "
            "scored; choose one of them with quantile= (--quantile)"
        )
    return np.asarray(columns)[:, matches.argmax()]
