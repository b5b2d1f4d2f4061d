"""The rows on which one problem is stated."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pinsvm_cvx.kernels import Kernel, Space
from pinsvm_cvx.kernels.choice import KernelChoice
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array


@dataclass(eq=False)
class Sample:
    """What a declaration is called with, and the estimator's kernel on it.

    Attributes
    ----------
    y
        Labels ±1, class numbers or real targets; None for a detector.
    signs, targets
        The deficit of row i is u_i = targets_i − signs_i·f(x_i). That is 1 − y·f for two classes, y − f for a
        regressor, and −f otherwise.
    data
        The other arguments of `fit`.
    space
        Gives the rows' space in the kernel. It is asked for only if a function lives there.
    rows
        The rows' indices in the caller's X.
    may_centre
        Whether linear features may be moved to their mean, which changes the meaning of the form's intercept.
    rule_columns
        How many values the rule must give for a row; None for any number.
    """

    X: Matrix
    y: Array | None
    signs: Array
    targets: Array | float
    weight: Array
    choice: KernelChoice
    kernel: Kernel
    space: Callable[[], Space]
    fit_intercept: bool = True
    data: dict[str, Any] = field(default_factory=dict)
    rows: Array | None = None
    may_centre: bool = True
    rule_columns: int | None = 1

    @property
    def m(self) -> int:
        return len(self.weight)

    @property
    def has_two_classes(self) -> bool:
        """Whether y holds the labels ±1. Only then is every target 1."""
        return isinstance(self.targets, float) and self.targets == 1

    def copied(self) -> Sample:
        """With arrays of its own, which the caller cannot change afterwards."""
        return replace(
            self, X=self.X.copy(), **{name: deepcopy(getattr(self, name)) for name in ("y", "weight", "data")}
        )

    @property
    def unit(self) -> float:
        """The natural size of f: the range of the targets, or else their size, or else 1."""
        return float(np.ptp(self.targets)) or float(np.max(np.abs(self.targets))) or 1.0
