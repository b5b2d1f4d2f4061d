"""The outcome of tuning, in the form in which it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from pinsvm_cvx.experiments.trials.settings import Setting


@dataclass(frozen=True)
class Search:
    """What a round of tuning chose, and the cross-validated score of each setting that it tried.

    A setting that was skipped has an "error" and no score.
    """

    chosen: Setting
    scores: list[Setting] = field(default_factory=list)
    certified: bool | None = None


def as_json(setting: Mapping[str, Any]) -> Setting:
    """A setting in the types of JSON; whatever else it holds is described in words."""

    def value_of(value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, Real) and np.isfinite(float(value)):
            return int(value) if isinstance(value, Integral) else float(value)
        return getattr(value, "__name__", None) or str(value)

    return {name: value_of(value) for name, value in setting.items()}
