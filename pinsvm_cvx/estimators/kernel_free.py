"""One reading for every kernel of a search, where a model meets the kernel only through the values of its functions.

The declaration is called with a kernel that cannot be evaluated. If that succeeds, the problem does not depend on it.
"""

from __future__ import annotations

from dataclasses import replace
from math import pi
from typing import NoReturn

import numpy as np

from pinsvm_cvx.estimators.carrying import carried_back
from pinsvm_cvx.estimators.fitting import Stated
from pinsvm_cvx.estimators.setting import Setting
from pinsvm_cvx.kernels import Kernel, KernelSpace
from pinsvm_cvx.kernels.choice import KernelChoice
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import Linear, all_of, matrix
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.reader import Reading
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.solvers import Fit


class NeedsTheKernel(Exception):
    """The problem depends on the kernel's values, or a part of it is not one function on the training rows."""


def _unknown(A: Matrix, B: Matrix) -> NoReturn:
    raise NeedsTheKernel


# No function that is given a gamma, degree or coef0 of its own will be taken for one in the estimator's kernel.
_UNKNOWN = KernelChoice(_unknown, gamma=pi, degree=314_159, coef0=pi)


class KernelFree(Stated):
    """A setting on a sample, in which each part is a short form of one function in the estimator's kernel.

    Attributes
    ----------
    forms
        That of each part. Its space is not to be used.
    rows
        For each part, the matrix from its function's values at the training rows to the rows of its form.
    """

    def __init__(self, setting: Setting, sample: Sample) -> None:
        kernel, choice = sample.kernel, sample.choice
        if kernel.name != "precomputed":  # X is then the kernel, and the only one of the search
            kernel, choice = Kernel(_unknown), _UNKNOWN
        space = KernelSpace(Kernel(_unknown), sample.X)
        super().__init__(setting, replace(sample, choice=choice, kernel=kernel, space=lambda: space))
        self.rows = [_rows(reading) for reading in self.readings]
        self.forms = [reading.form for reading in self.readings if reading]

    def intercept(self) -> tuple[Array, float] | None:
        """β and β₀ such that the rule is w·φ(x) + β·z + β₀ for the form's w and z; None if it is another rule."""
        (reading, *others), f = self.readings, self.statement.rule
        if others or reading is None or not isinstance(f, Function):
            return None
        columns, k = reading.columns, len(reading.form.c)
        if self.plain or not f.has_intercept:
            return np.full(k, float(f.has_intercept)), 0.0
        place = 0
        for x in columns.free:
            if x.variable is f.b:
                at_zero, *at_units = (columns.declared_z(z)[place] for z in np.eye(k + 1, k, -1))
                return np.array(at_units) - at_zero, at_zero
            place += x.size
        return None

    def confirms(self, fit: Fit, sample: Sample) -> bool:
        """Whether a declaration of one part has the objective and the constraints of its form at this fit."""
        (part,), (reading,) = self.parts, self.readings
        assert reading is not None
        part.functions[0].basis.space = sample.space()
        return set(carried_back(part, reading, fit)[1].certificate.failed) <= set(fit.certificate.failed)

    def take_the_kernel_of(self, sample: Sample) -> None:
        """Become the statement on a sample of the same rows, so that `learned` can carry back a fit in its kernel."""
        from pinsvm_cvx.kernels.sums import SumSpace

        H, space = self.statement.H, sample.space()
        self.sample = H.sample = replace(self.sample, choice=sample.choice, kernel=sample.kernel, space=sample.space)
        for k, reading in enumerate(self.readings):
            assert reading is not None
            ((f, rows),) = reading.columns.rows_of.items()
            f.basis.sample, f.basis.kernel, f.basis.space = self.sample, sample.kernel, space
            f.fitted, f.is_constant = None, False
            own = space if reading.columns.is_plain else SumSpace([(matrix(rows), space)])
            self.problems[k] = reading.form = replace(reading.form, space=own)


def _rows(reading: Reading | None) -> Linear:
    if reading is None:
        raise NeedsTheKernel
    columns = reading.columns
    if columns.explicit or not len(columns.values) == len(columns.implicit) == len(columns.rows_of) == 1:
        raise NeedsTheKernel
    ((f, rows),), (root,) = columns.rows_of.items(), columns.stretches.values()
    if not f.basis.is_the_estimators or f.basis.others or not all_of(root == 1):
        raise NeedsTheKernel
    return rows
