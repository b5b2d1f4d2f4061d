"""One reading for every fold and pair of classes, where a model depends on a row through its label and weight alone.

The declaration is called on rows that it cannot look into: X is sealed, and y and the weights are cvxpy constants, on
which Python cannot branch. If that gives the same loss and the same C as real rows do, then neither depends on the
data. That is tried once for each number of rows. If the declaration's code cannot count them, five rows stand for all.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import isclose
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.estimators.learned import Learned, Single
from pinsvm_cvx.estimators.remarks import is_flat, remarks_on, ridge_remarks
from pinsvm_cvx.estimators.setting import Setting, stating
from pinsvm_cvx.kernels import Kernel, LinearSpace
from pinsvm_cvx.kernels.choice import KernelChoice
from pinsvm_cvx.kernels.objects import Objects
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.reader import Reading, read
from pinsvm_cvx.modeling.row_count import may_count_rows
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.statement import Statement
from pinsvm_cvx.runtime.arguments import BadNumber
from pinsvm_cvx.solvers import Fit

_SIGNS, _WEIGHTS = np.array([1.0, -1.0, 1.0, 1.0, -1.0]), np.sqrt([2.0, 3.0, 5.0, 7.0, 11.0])


@dataclass(frozen=True)
class _Sealed:
    _m: int

    def __len__(self) -> int:
        return self._m


class _Vector(cp.Constant):
    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True, eq=False)
class Rowwise:
    """The model min ½‖w‖² + C Σ weight_i L(1 − y_i f_i), whose `form` has no rows. It holds for `sizes` of them."""

    form: Form
    C: float
    sizes: range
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
        return cls(empty, float(C[0]), range(sample.m, sample.m + 1), reading.loss, statement.H.notes)

    @classmethod
    def sealed(
        cls, setting: Setting, fit_intercept: bool, kernel: str, signs: Array = _SIGNS, is_weighted: bool = True
    ) -> Rowwise | None:
        """The model on sealed rows with these labels, or None if the declaration needs more than those."""
        weights = np.resize(_WEIGHTS if is_weighted else 1.0, len(signs))
        space, choice = LinearSpace(signs[:, None]), KernelChoice(kernel, 1.0, 3, 0.0)
        rows = Objects(_Sealed(len(signs))), _Vector(signs), signs, 1.0, _Vector(weights)
        sample = Sample(*rows, choice, Kernel(kernel), lambda: space, fit_intercept)
        try:
            statement = setting.declaration.state(sample, setting.parameters)
            return cls.of(statement, read(statement.whole), weights)
        except BadNumber:
            raise
        except Exception:  # the user's code looked into the rows; a true fault shows on real ones
            return None

    def is_like(self, other: Rowwise) -> bool:
        first, second = self.form, other.form
        (_, L), (_, other_L) = *first.L.groups, *second.L.groups
        # The same pieces can come about in another order, as they do with the label of the first row.
        same_loss = (L is other_L or [] != L.pieces() == other_L.pieces()) and first.subtracted == second.subtracted
        same_rest = (first.scale, len(first.c), self.notes) == (second.scale, len(second.c), other.notes)
        return same_loss and same_rest and isclose(self.C, other.C, rel_tol=1e-14)

    def on_any_space(self, sample: Sample) -> Form:
        """The form on these rows, but for its space."""
        return replace(self.form, y=sample.signs, C=self.C * sample.weight)

    def on(self, sample: Sample) -> tuple[Form, Array | None]:
        """The form on these rows, and the centre about which linear features were taken."""
        centre, space = None, sample.space()
        if self.form.has_intercept and isinstance(space, LinearSpace) and space.centred:
            centre, space = space.centred
        return replace(self.on_any_space(sample), space=space), centre

    def learned(
        self, parameters: dict[str, Any], fit: Fit, y: Array, rows: Array | None, radius: float, ridge: float
    ) -> Learned:
        """The kernel model of a fit on the caller's `rows`, which have the labels y."""
        certificate = fit.certificate
        remarks = (
            *certificate.remarks,
            *self.notes,
            *ridge_remarks(ridge),
            *remarks_on(self.form, certificate, radius),
        )
        flat = is_flat(self.form, certificate, radius, float(np.mean(y * (1 - certificate.u))))
        return Learned(
            [fit],
            replace(certificate, remarks=remarks, rows=rows),
            parameters,
            lambda: y * (1 - certificate.u),
            ridge,
            self.loss,
            Single(y * fit.solution.lam, 0.0 if flat else fit.intercept, None, flat),
            is_plain=True,
            has_unit_margin=True,
        )


@dataclass(eq=False)
class SharedReadings:
    """What is known of each setting: the readings that hold for it, or None if each set of rows needs its own.

    `is_weighted` says whether any of the rows that will share them may have a weight other than 1.
    """

    is_weighted: bool
    known: dict[Any, list[Rowwise] | None] = field(default_factory=dict)
    _tried: set[tuple[Any, int]] = field(default_factory=set)

    @staticmethod
    def _key(setting: Setting, sample: Sample) -> Any:
        key = None if sample.data else setting.key
        return key and (key, sample.fit_intercept, sample.kernel.name == "linear")

    def get(self, setting: Setting, sample: Sample, m: int | None = None) -> Rowwise | None:
        """The reading for this sample, or for one like it that has m rows."""
        key, m = self._key(setting, sample), m or sample.m
        if not (found := self.known.get(key)):
            return None
        if not any(m in one.sizes for one in found):
            with stating:
                sealed = (key, m) not in self._tried and self._sealed(setting, sample, m)
                self._tried.add((key, m))
                found += [replace(one, sizes=sealed.sizes) for one in found if sealed and one.is_like(sealed)][:1]
        return next((one for one in found if m in one.sizes), None)

    def holds(self, rowwise: Rowwise, setting: Setting, sample: Sample, m: int) -> bool:
        """Whether this reading holds for m rows too."""
        return (found := self.get(setting, sample, m)) is not None and found.form is rowwise.form

    def may_learn(self, setting: Setting, sample: Sample) -> bool:
        """Whether a reading on these rows could still turn out to hold for others."""
        return (key := self._key(setting, sample)) is not None and self.known.get(key, True) is not None

    def learn(self, setting: Setting, statement: Statement, reading: Reading | None) -> None:
        sample, few = statement.H.sample, len(_SIGNS)
        if not self.may_learn(setting, sample):
            return
        key, real = self._key(setting, sample), Rowwise.of(statement, reading, sample.weight)
        is_blind = few < sample.m and not may_count_rows(setting.declaration.function)
        for m in (few, sample.m)[not is_blind :]:
            with stating:
                sealed = real and self._sealed(setting, sample, m)
            if real and sealed and real.is_like(sealed):
                self.known[key] = [*(self.known.get(key) or ()), replace(real, sizes=range(m, sample.m + 1))]
                return
            if not sealed:
                break
        self.known[key] = None

    def _sealed(self, setting: Setting, sample: Sample, m: int) -> Rowwise | None:
        signs = np.resize(_SIGNS, m)
        if m > 2 and abs(signs.sum()) * sample.m == abs(sample.signs.sum()) * m:
            signs[1] = 1.0  # a use of the classes' shares must show
        kernel = "linear" if sample.kernel.name == "linear" else "rbf"
        return Rowwise.sealed(setting, sample.fit_intercept, kernel, signs, self.is_weighted)


def may_stack(setting: Setting, kernel: Kernel) -> bool:
    """Whether the user leaves the method free, so that many problems may be solved in one compiled call."""
    options = setting.options
    is_free = options.may_be_native and options.form != "primal" and not (options.max_iter or options.verbose)
    return is_free and kernel.name != "linear" and setting.key is not None
