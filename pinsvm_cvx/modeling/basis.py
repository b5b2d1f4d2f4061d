"""The feature map that one or more functions share, and the points at which a problem evaluates them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels import Kernel, KernelSpace, LinearSpace, Space, kernel_space
from pinsvm_cvx.kernels.choice import KernelChoice, space_of
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.kernels.objects import Objects
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.matching import training_rows
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.reporting.errors import DeclarationError
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.runtime.machine import require_memory

_WORTH_COMPILING = 20_000  # kernel values; with fewer, NumPy is as fast as laying out the tiles
_EXPANSION_BYTES = 40  # per kernel value: the matrix, and the copies of it in two forms and their solver
_CACHE_SIZE = 1024  # megabytes, for a kernel other than the estimator's


@dataclass(eq=False)
class Fitted:
    """f(x) = w·x + b, or Σ w_i K(x, vectors_i) + b. For a precomputed kernel, `vectors` are the columns to read."""

    kernel: Kernel
    columns: Array | None
    vectors: Any
    w: Array
    b: float

    def __call__(self, Z: Matrix) -> Array:
        Z = np.asarray(Z, float) if not callable(self.kernel.name) and not sparse.issparse(Z) else Z
        Z = Z if self.columns is None else Z[:, self.columns]
        if self.vectors is None:
            return Z @ self.w + self.b
        return kernel_sums(self.kernel, Z, len(self.w))(self.vectors, self.w) + self.b


def kernel_sums(kernel: Kernel, Z: Matrix, count: int) -> Callable[[Any, Array], Array]:
    """The function (vectors, coefficients) ↦ K(Z, vectors) @ coefficients, for `count` vectors in all."""
    if kernel.name == "precomputed":
        return lambda columns, coefficients: dense(Z[:, columns]) @ coefficients
    return kernel_space(kernel, Z, Z.shape[0] * count > _WORTH_COMPILING).against


def kernel_values(kernel: Kernel, Z: Matrix, count: int) -> Callable[[Any], Array]:
    """The function vectors ↦ K(vectors, Z), for `count` vectors in all."""
    if kernel.name == "precomputed":
        return lambda columns: dense(Z[:, columns]).T
    return kernel_space(kernel, Z, Z.shape[0] * count > _WORTH_COMPILING).cross


class Basis:
    """A kernel on some columns, and the points at which functions in that kernel are called.

    Points are numbered: first the `m` training rows, then the `others` in the order in which they came. For a function
    of other features than those of X, `m` is 0.

    Parameters
    ----------
    first
        The first rows given to a function. If they are not as wide as X, they set gamma="scale".
    centres
        For an expansion, the rows z_j of its features K(x, z_j).
    has_other_features
        Whether `first` has other features than X, even if it is as wide.
    """

    def __init__(
        self,
        sample: Sample,
        choice: KernelChoice,
        columns: Array | None,
        first: Matrix,
        centres: Matrix = None,
        has_other_features: bool = False,
    ) -> None:
        self.sample, self.columns, self.width, self.centres = sample, columns, first.shape[1], centres
        self.m = sample.m if self.width == sample.X.shape[1] and not has_other_features else 0
        self.is_the_estimators = choice == sample.choice and columns is None and self.m > 0
        self.others: list[Matrix] = []
        if self.is_the_estimators:
            self.kernel = sample.kernel
        elif choice.name == "precomputed":
            raise DeclarationError(
                "With kernel='precomputed', a function takes rows of X alone, and no columns. "
                "Give this one a kernel of its own: H.function(name, kernel='rbf')."
            )
        else:
            rows = sample.X if self.m else first
            weights = sample.weight if self.m or (has_other_features and rows.shape[0] == sample.m) else None
            self.kernel = choice.on(self._own_columns(rows), weights)
        self.is_explicit = self.kernel.name == "linear" or centres is not None

    @property
    def size(self) -> int:
        return self.m + sum(rows.shape[0] for rows in self.others)

    @property
    def entries(self) -> int:
        """The size of the matrix that cvxpy would be given, known without evaluating a kernel."""
        if self.kernel.name == "linear":
            return self.points.size
        return self.size * (self.size if self.centres is None else self.centres.shape[0])

    def _own_columns(self, rows: Matrix) -> Matrix:
        return rows if self.columns is None else rows[:, self.columns]

    def locate(self, rows: Matrix) -> Array:
        """The number of each row's point. Rows that are not among the training rows become new points."""
        numbers = training_rows(self.sample, rows) if self.m else np.full(rows.shape[0], -1)
        if (new := np.flatnonzero(numbers < 0)).size:
            if self.kernel.name == "precomputed" and not self.is_explicit:
                raise DeclarationError(
                    "With kernel='precomputed', a function takes rows of X alone: its kernel between other rows "
                    "is not known."
                )
            numbers[new] = self.size + np.arange(len(new))
            self.others.append(rows[new])
        return numbers

    @cached_property
    def points(self) -> Matrix:
        parts = [self.sample.X, *self.others] if self.m else self.others
        if len(parts) == 1:
            return self._own_columns(parts[0])
        if isinstance(parts[0], Objects):
            return parts[0].followed_by(parts[1:])
        return self._own_columns(sparse.vstack(parts, "csr") if any(map(sparse.issparse, parts)) else np.vstack(parts))

    @cached_property
    def space(self) -> Space:
        """The space of all the points."""
        if self.centres is not None:
            what = f"An expansion in {self.centres.shape[0]:,} rows, at {self.size:,} points,"
            advice = "Use some of the rows: H.expansion(rows=...), or `basis` in a model that has it."
            require_memory(_EXPANSION_BYTES * self.entries, what, advice)
            return LinearSpace(cross(self.sample, self.kernel, self.points, self._own_columns(self.centres)))
        if self.is_the_estimators and not self.others:
            return self.sample.space()
        return space_of(self.kernel, self.points, self.size**2 > _WORTH_COMPILING, _CACHE_SIZE)

    def fitted(self, w: Array, b: float) -> Fitted:
        """The function for w, held as `space` holds it."""
        if self.kernel.name == "linear":
            return Fitted(self.kernel, self.columns, None, w, b)
        support = np.flatnonzero(w)
        if self.kernel.name == "precomputed":
            vectors = support if self.centres is None else training_rows(self.sample, self.centres)[support]
        else:
            vectors = (self.points if self.centres is None else self._own_columns(self.centres))[support].copy()
        return Fitted(self.kernel, self.columns, vectors, w[support], b)


def cross(sample: Sample, kernel: Kernel, A: Matrix, B: Matrix) -> Array:
    """K(A, B). With a precomputed kernel, A already holds its values against every training row."""
    if kernel.name != "precomputed":
        space = kernel_space(kernel, B, A.shape[0] * B.shape[0] > _WORTH_COMPILING)
        return np.ascontiguousarray(space.cross(A)) if type(space) is not KernelSpace else kernel(A, B)
    if ((columns := training_rows(sample, B)) < 0).any():
        raise DeclarationError("With kernel='precomputed', the kernel is known only against rows of X.")
    return dense(A[:, columns])
