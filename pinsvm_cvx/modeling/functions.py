"""H, the first argument of a declaration, and the functions that it makes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels.choice import KernelChoice
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.kernels.objects import Objects
from pinsvm_cvx.kernels.spaces import pivoted_cholesky
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.basis import Basis, Fitted, cross
from pinsvm_cvx.modeling.features import norm_squared
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.reporting.errors import DeclarationError
from pinsvm_cvx.runtime.cvxpy_internals import get_id

# With a kernel, w has no coordinates. A vector of this length stands in for it, and after a fit holds coordinates
# in the span of the model's own functions, so that norms in a rule have their true values.
STAND_IN_LENGTH = 64
_DIAGONAL_BLOCK = 256  # rows; a user's kernel gives only whole matrices


class OtherWidth(Exception):
    """A linear function was given rows that are not as wide as X, so its w must be made again."""


class Function:
    """f(x) = w·φ(x) + b. Call it on rows for a cvxpy vector of its values.

    Attributes
    ----------
    w : cvxpy.Variable
        With a kernel it has no coordinates, and may appear only in Euclidean norms.
    b : cvxpy.Variable
        The intercept, or the constant 0 for a function without one.
    centres : array or None
        The rows z_j of an expansion Σ w_j K(x, z_j). None for any other function, and so with the linear kernel.
    """

    def __init__(
        self, H: Functions, name: str, intercept: bool, choice: KernelChoice, columns: Any, centres: Matrix, on: Matrix
    ) -> None:
        sample = H.sample
        width = (sample.X if on is None else on).shape[1]
        self.name, self.H, self.choice = name, H, choice
        self.columns = None if columns is None else self._column_numbers(columns, width)
        self.centres = None if choice.name == "linear" else centres
        self.is_explicit = choice.name == "linear" or centres is not None
        if self.centres is not None:
            length = centres.shape[0]
        elif self.is_explicit:
            length = width if self.columns is None else len(self.columns)
        else:
            length = STAND_IN_LENGTH
        self.w = cp.Variable(H.lengths.get(name, length), name=f"{name}.w")
        self.b = cp.Variable(name=f"{name}.b") if intercept and sample.fit_intercept else cp.Constant(0.0)
        self.calls: list[tuple[cp.Variable, Array | None]] = []  # a stand-in and its points; None is all of X
        self.fitted: Fitted | None = None
        self._basis = None if on is None else Basis(sample, choice, self.columns, on, has_other_features=True)
        self.is_constant = False  # whether the fitted w is zero but for round-off
        self._fitted_norm: float | None = None  # an expansion's, which outlasts its centres

    def _column_numbers(self, columns: Any, width: int) -> Array:
        try:
            numbers = np.atleast_1d(np.arange(width)[columns if isinstance(columns, slice) else np.array(columns)])
        except IndexError:
            numbers = np.empty(0, int)
        if numbers.ndim != 1 or not numbers.size:
            raise DeclarationError(f"columns must pick some of X's {width} columns by number, not {columns!r}.")
        return numbers

    @property
    def basis(self) -> Basis:
        return self._basis or self._basis_for(self.H.sample.X)

    @property
    def has_intercept(self) -> bool:
        return isinstance(self.b, cp.Variable)

    @property
    def variables(self) -> list[cp.Variable]:
        own = [self.w, self.b] if self.has_intercept else [self.w]
        return own + [values for values, _ in self.calls]

    def _basis_for(self, rows: Matrix) -> Basis:
        """The basis, shared with any function of the same kernel and columns so that their w can be compared."""
        if self._basis is None:
            columns = None if self.columns is None else self.columns.tolist()
            key = (self.choice, columns, rows.shape[1], id(self.centres))
            self._basis = next((basis for known, basis in self.H.bases if known == key), None)
            if self._basis is None:
                self._basis = Basis(self.H.sample, self.choice, self.columns, rows, self.centres)
                self.H.bases.append((key, self._basis))
        if rows.shape[1] != self._basis.width:
            raise DeclarationError(
                f"{self.name} was given rows of {self._basis.width} features, and then rows of {rows.shape[1]}."
            )
        return self._basis

    def __call__(self, rows: Any) -> cp.Expression:
        if getattr(rows, "shape", (1,))[:1] == (0,):  # as a mask gives that no row meets; a sum over them is 0
            self.H.has_empty_call = True
            return cp.Constant(np.zeros(0))
        if self.fitted:
            return cp.Constant(self.fitted(self.H.as_rows(rows, self.name)))
        has_other_features = self._basis is not None and not self._basis.m
        is_all = rows is self.H.sample.X and not has_other_features
        if is_all and (known := [values for values, points in self.calls if points is None]):
            return known[0]
        rows = rows if is_all else self.H.as_rows(rows, self.name)
        if self.choice.name == "linear" and self.columns is None and rows.shape[1] != self.w.size and not self._basis:
            raise OtherWidth(self.name, rows.shape[1])
        basis = self._basis_for(rows)
        values = cp.Variable(rows.shape[0], name=f"{self.name}({'X' if is_all else 'rows'})")
        if self.H.is_stating:
            self.calls.append((values, None if is_all else basis.locate(rows)))
        else:
            self.H.in_the_rule[values.id] = self
        return values

    def norm(self) -> cp.Expression:
        """The norm of f − b in the kernel's space: ‖w‖, or √(wᵀKw) for an expansion. |f| / norm is a distance."""
        if self.is_constant:
            return cp.Constant(0.0)
        if self.fitted and self.centres is not None:
            self._fitted_norm = np.sqrt(max(self.w.value @ (self.fitted(self.centres) - self.fitted.b), 0.0))
        if self._fitted_norm is not None:
            return cp.Constant(self._fitted_norm)
        if self.centres is None or not self.H.is_stating:  # before the fit, a rule is only checked for its variables
            return cp.norm(self.w)
        centres = self.centres if self.columns is None else self.centres[:, self.columns]
        return cp.norm(pivoted_cholesky(cross(self.H.sample, self.basis.kernel, centres, centres))[0].T @ self.w)

    def release(self) -> None:
        """Let go of the training rows, so that a fitted rule is small."""
        self.calls, self._basis, self.centres = [], None, None

    def __repr__(self) -> str:
        return f"Function({self.name!r})"


class Functions:
    """H: the functions that a model may choose from, in the estimator's kernel."""

    def __init__(self, sample: Sample, lengths: dict[str, int]) -> None:
        self.sample = sample
        self.lengths = lengths  # of each w that is not to have its usual length, by its function's name
        self.functions: list[Function] = []
        self.bases: list[tuple[Any, Basis]] = []
        self.notes: list[str] = []
        self.is_stating = True  # until the declaration returns; after that, calls of a function come from the rule
        self.has_given_kernel = False
        self.has_empty_call = False
        self.first_id = get_id()  # cvxpy numbers its variables in the order in which they are made
        self.in_the_rule: dict[int, Function] = {}  # the function of each stand-in that the rule made, by its id

    def function(
        self, name: str = "f", intercept: bool = True, *, on: Any = None, columns: Any = None, **kernel: Any
    ) -> Function:
        """f(x) = w·φ(x) + b, where φ is the kernel's feature map.

        Parameters
        ----------
        name : str
            The function's name in messages and in `values_`.
        intercept : bool
            Whether it has b. The estimator's fit_intercept=False takes b from every function.
        on : array, optional
            Rows of other features than X's, such as privileged ones, that it is a function of. They set gamma="scale".
        columns : list of int or slice, optional
            The features that it sees.
        **kernel
            `kernel`, `gamma`, `degree` and `coef0`, where they differ from the estimator's.
        """
        if on is None or on is self.sample.X:
            return self._new_function(name, intercept, columns, kernel, None)
        return self._new_function(name, intercept, columns, kernel, None, self.as_rows(on, name))

    def expansion(
        self, name: str = "f", intercept: bool = True, *, rows: Any = None, columns: Any = None, **kernel: Any
    ) -> Function:
        """f(x) = K(x, rows)·w + b, whose w has a coordinate for each row. With the linear kernel, `function`.

        Parameters
        ----------
        rows : array, optional
            The rows of the expansion; by default X.
        name, intercept, columns, **kernel
            As for `function`.
        """
        centres = self.sample.X if rows is None else self.as_rows(rows, name)
        return self._new_function(name, intercept, columns, kernel, centres)

    def kernel(self, A: Any, B: Any) -> Array:
        """The matrix of the estimator's kernel between the rows of A and those of B.

        Parameters
        ----------
        A, B : array
            Two sets of rows, such as X or a part of it.
        """
        self.has_given_kernel = True
        return cross(self.sample, self.sample.kernel, self.as_rows(A, "H.kernel"), self.as_rows(B, "H.kernel"))

    def diagonal(self, rows: Any) -> Array:
        """K(x, x) for each of the rows, without their kernel matrix.

        Parameters
        ----------
        rows : array
            The rows x.
        """
        kernel, rows = self.sample.kernel, self.as_rows(rows, "H.diagonal")
        if kernel.name == "precomputed":
            raise DeclarationError("This model needs K(x, x) for new rows, which kernel='precomputed' does not give.")
        if kernel.name == "rbf":
            return np.ones(rows.shape[0])
        blocks = (rows[k : k + _DIAGONAL_BLOCK] for k in range(0, rows.shape[0], _DIAGONAL_BLOCK))
        return np.concatenate([kernel(block, block).diagonal().copy() for block in blocks])

    @property
    def has_features(self) -> bool:
        """Whether X is a matrix of features, and not a kernel matrix or objects for the user's own kernel."""
        return self.sample.kernel.name != "precomputed" and not isinstance(self.sample.X, Objects)

    @property
    def has_intercept(self) -> bool:
        """The estimator's fit_intercept, on which the equality of a dual written by hand depends."""
        return self.sample.fit_intercept

    def norm_squared(self, lam: cp.Expression, y: Array | None = None) -> cp.Expression:
        """‖Σ λ_i y_i φ(x_i)‖² = ΣΣ λ_i λ_j y_i y_j K(x_i, x_j) over the training rows, for a dual written by hand.

        Parameters
        ----------
        lam : cvxpy.Expression
            The multipliers λ, one for each training row.
        y : array, optional
            The signs y_i, which are all 1 by default.
        """
        if lam.shape != (self.sample.m,):
            raise DeclarationError(f"H.norm_squared takes a vector with an entry for each row, not shape {lam.shape}.")
        return norm_squared(self.sample.space(), lam, np.ones(self.sample.m) if y is None else y)

    def note(self, text: str) -> None:
        """Add a remark to the certificate.

        Parameters
        ----------
        text : str
            The remark, as a sentence.
        """
        self.notes.append(str(text))

    def _new_function(
        self, name: str, intercept: bool, columns: Any, kernel: dict[str, Any], centres: Matrix, on: Matrix = None
    ) -> Function:
        if not isinstance(name, str) or name in [function.name for function in self.functions]:
            raise DeclarationError(f"Each function needs a name of its own, as a string; {name!r} is not one.")
        if unknown := kernel.keys() - {"kernel", "gamma", "degree", "coef0"}:
            raise DeclarationError(f"A function takes kernel, gamma, degree, coef0 and columns, not {min(unknown)!r}.")
        own = {"name" if key == "kernel" else key: value for key, value in kernel.items() if value is not None}
        choice = replace(self.sample.choice, **own) if own else self.sample.choice
        self.functions.append(Function(self, name, intercept, choice, columns, centres, on))
        return self.functions[-1]

    def as_rows(self, rows: Any, taker: str) -> Matrix:
        """The rows as a checked matrix. `taker` is what a message calls their receiver."""
        if isinstance(rows, cp.Expression):
            raise DeclarationError(f"{taker} takes rows of data, not a cvxpy expression.")
        if isinstance(self.sample.X, Objects):
            rows = rows if isinstance(rows, Objects) else Objects(rows)
        else:
            rows = sparse.csr_array(rows, dtype=float) if sparse.issparse(rows) else np.asarray(rows, float)
            if rows.ndim != 2 or not np.isfinite(rows.data if sparse.issparse(rows) else rows).all():
                raise DeclarationError(f"{taker} takes a matrix of finite numbers, with a row for each point.")
        if not rows.shape[0]:
            raise DeclarationError(f"{taker} was given no rows.")
        return rows

    def release(self) -> None:
        """Keep only what a fitted rule can ask for."""
        for function in self.functions:
            function.release()
        sample, nothing = self.sample, np.empty(0)
        self.bases, self.in_the_rule = [], {}
        self.sample = replace(sample, y=None, targets=0.0, space=_no_space, data={}, rows=None)
        if sample.kernel.name != "precomputed":
            self.sample = replace(self.sample, X=sample.X[:0].copy(), signs=nothing, weight=nothing)


def _no_space() -> Any:
    raise DeclarationError("A rule cannot make new functions.")
