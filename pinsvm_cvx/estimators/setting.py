"""A model at some values of its parameters."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from numbers import Number
from typing import Any

from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.modeling.declaration import Declaration
from pinsvm_cvx.solvers import Options

# Held while a declaration runs. Neither it nor cvxpy is known to be safe in threads, and threads would not speed them.
stating = threading.RLock()


@dataclass(frozen=True, eq=False)
class Setting:
    """A declaration, the values of its parameters, how to solve it, and any dual written by hand."""

    declaration: Declaration
    parameters: dict[str, Any]
    options: Options
    hand_dual: Callable[..., Any] | None = None

    @property
    def relative(self) -> dict[str, Relative]:
        return {name: value for name, value in self.parameters.items() if isinstance(value, Relative)}

    @property
    def unbounded(self) -> Setting:
        """With inf for each relative bound."""
        return self.with_values(dict.fromkeys(self.relative, inf))

    @property
    def key(self) -> tuple[Any, ...] | None:
        """Equal for equal values of the parameters; None if some are of a kind that may change in place."""
        values = self.parameters.values()
        if not all(value is None or isinstance(value, Number | str | Loss) for value in values):
            return None
        return self.declaration, *(value.function if isinstance(value, Loss) else value for value in values)

    def with_values(self, values: dict[str, Any]) -> Setting:
        return replace(self, parameters=self.parameters | values)

    def __str__(self) -> str:
        def shown(value: Any) -> str:
            return f"{value:g}" if isinstance(value, float) else " ".join(repr(value).split())[:60]

        values = ", ".join(f"{name} = {shown(value)}" for name, value in self.parameters.items())
        return f"{self.declaration.name} with {values}" if values else self.declaration.name
