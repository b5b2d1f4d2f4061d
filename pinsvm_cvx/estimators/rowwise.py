"""One reading for every fold and pair of classes, where a model depends on a row through its label and weight alone.

The declaration is called on five rows that it cannot look into: X is sealed, and y and the weights are cvxpy
constants, on which Python cannot branch. If that gives the same loss and the same C as real rows do, then neither
depends on the data, nor on any number of rows in between.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import isclose
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.estimators.setting import Setting
from pinsvm_cvx.kernels import Kernel, LinearSpace
from pinsvm_cvx.kernels.choice import KernelChoice
from pinsvm_cvx.kernels.objects import Objects
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.reader import Reading, read
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.statement import Statement
from pinsvm_cvx.runtime.arguments import BadNumber

_SIGNS, _WEIGHTS = np.array([1.0, -1.0, 1.0, 1.0, -1.0]), np.sqrt([2.0, 3.0, 5.0, 7.0, 11.0])


class _Sealed:
    def __len__(self) -> int:
        return len(_SIGNS)


class _Vector(cp.Constant):
    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True, eq=False)
class Rowwise:
    """The model min ½‖w‖² + C Σ weight_i L(1 − y_i f_i), whose `form` has no rows. It holds for up to `m` of them."""

    form: Form
    C: float
    m: int
    loss: Loss | None
    notes: list[str]

    @classmethod
    def of(cls, statement: Statement, reading: Reading | None, weight: Array) -> Rowwise | None:
        sample = statement.H.sample
        if not (reading and reading.columns.is_plain and [statement.rule] == statement.whole.functions):
            return None
        form, C = reading.form, reading.form.C / weight
        if not form.L.single or form.has_linear_term or form.c.any() or form.constant or np.ptp(C) > 1e-14 * C[0]:
            return None
        if (
            np.ndim(form.e)
            or np.ndim(sample.targets)
            or not (form.e == sample.targets == 1 and np.array_equal(form.y, sample.signs))
        ):
            return None
        empty = replace(form, space=LinearSpace(np.empty((0, 1))), y=np.empty(0), C=np.empty(0))
        return cls(empty, float(C[0]), sample.m, reading.loss, statement.H.notes)

    @classmethod
    def sealed(cls, setting: Setting, fit_intercept: bool, kernel: str) -> Rowwise | None:
        """The model on sealed rows of two classes, or None if the declaration needs more than those."""
        space, choice = LinearSpace(_SIGNS[:, None]), KernelChoice(kernel, 1.0, 3, 0.0)
        rows = Objects(_Sealed()), _Vector(_SIGNS), _SIGNS, 1.0, _Vector(_WEIGHTS)
        sample = Sample(*rows, choice, Kernel(kernel), lambda: space, fit_intercept)
        try:
            statement = setting.declaration.state(sample, setting.parameters)
            return cls.of(statement, read(statement.whole), _WEIGHTS)
        except BadNumber:
            raise
        except Exception:  # the user's code looked into the rows; a true fault shows on real ones
            return None

    def is_like(self, other: Rowwise) -> bool:
        first, second = self.form, other.form
        same_loss = first.L.single is second.L.single and first.subtracted == second.subtracted
        same_rest = (first.scale, len(first.c), self.notes) == (second.scale, len(second.c), other.notes)
        return same_loss and same_rest and isclose(self.C, other.C, rel_tol=1e-14)

    def on(self, sample: Sample) -> tuple[Form, Array | None]:
        """The form on these rows, and the centre about which linear features were taken."""
        centre, space = None, sample.space()
        if self.form.has_intercept and isinstance(space, LinearSpace) and space.centred:
            centre, space = space.centred
        return replace(self.form, space=space, y=sample.signs, C=self.C * sample.weight), centre


@dataclass(eq=False)
class SharedReadings:
    """What is known of each setting: its `Rowwise`, or None if it has to be read for each set of rows."""

    known: dict[Any, Rowwise | None] = field(default_factory=dict)

    @staticmethod
    def _key(setting: Setting, sample: Sample) -> Any:
        key = None if sample.data else setting.key
        return key and (key, sample.fit_intercept, sample.kernel.name == "linear")

    def get(self, setting: Setting, sample: Sample) -> Rowwise | None:
        found = self.known.get(self._key(setting, sample))
        return found if found and found.m >= sample.m >= len(_SIGNS) else None

    def learn(self, setting: Setting, statement: Statement, reading: Reading | None) -> None:
        sample = statement.H.sample
        if (key := self._key(setting, sample)) is None or self.known.get(key, True) is None:
            return
        real = Rowwise.of(statement, reading, sample.weight)
        kernel = "linear" if sample.kernel.name == "linear" else "rbf"
        before = real and (self.known.get(key) or Rowwise.sealed(setting, sample.fit_intercept, kernel))
        if not (real and before and real.is_like(before)):
            self.known[key] = None
        else:
            self.known[key] = real if real.m >= before.m else before
