"""Affine maps of a problem's unknowns, and the linear map that each of cvxpy's affine atoms applies.

Arrays are flattened column by column. A single number stands for the same number in every row.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.expressions import constant
from pinsvm_cvx.modeling.norms import STACKS
from pinsvm_cvx.runtime.cvxpy_internals import (
    AddExpression,
    DivExpression,
    MulExpression,
    NegExpression,
    Promote,
    Sum,
    index,
    multiply,
    special_index,
    transpose,
)

Numbers = Any  # an array with an entry for each row, or one number for all
_MOST_ENTRIES = 50_000_000  # of a matrix that the reader makes itself


class Unreadable(Exception):
    """The problem does not have the short form, so it goes through cones."""


@dataclass(eq=False)
class Unknown:
    """A vector of unknowns: a variable, or a function's values w·φ at its points.

    Or else a shift of an equality's right-hand side, which stays zero. The derivative by it is the multiplier.
    """

    size: int
    order: int
    variable: cp.Variable | None = None
    function: Any = None
    equality: str | None = None


def varies(numbers: Numbers) -> bool:
    """Whether it is an array. These three tests spare a number NumPy's overhead, which a small fit would feel."""
    return isinstance(numbers, np.ndarray) and numbers.ndim > 0


def any_of(numbers: Numbers) -> bool:
    return bool(numbers.size and (numbers.flat[0] or numbers.any()) if varies(numbers) else numbers)


def all_of(numbers: Numbers) -> bool:
    return bool(numbers.all() if varies(numbers) else numbers)


def take(numbers: Numbers, rows: Array | slice | None) -> Numbers:
    return numbers[rows] if rows is not None and varies(numbers) else numbers


def times(a: Numbers, b: Numbers) -> Numbers:
    """a·b, without copying a million rows to multiply them by 1 or 0."""
    if isinstance(a, float) and a in (0.0, 1.0):
        return b if a else 0.0
    if isinstance(b, float) and b in (0.0, 1.0):
        return a if b else 0.0
    return a * b


def plus(a: Numbers, b: Numbers) -> Numbers:
    return b if isinstance(a, float) and not a else a if isinstance(b, float) and not b else a + b


@dataclass(eq=False, slots=True)
class Selection:
    """The matrix whose row r holds factor_r in column columns_r. No columns means r itself, or 0 at width 1."""

    shape: tuple[int, int]
    columns: Array | None = None
    factor: Numbers = 1.0

    def numbered(self) -> Array:
        if self.columns is not None:
            return self.columns
        return np.arange(self.shape[0]) if self.shape[1] > 1 else np.zeros(self.shape[0], int)

    def __abs__(self) -> Selection:
        return Selection(self.shape, self.columns, abs(self.factor))

    def is_like(self, other: Selection) -> bool:
        if self.columns is other.columns or self.shape[1] == 1:
            return True
        return np.array_equal(self.numbered(), other.numbered())

    @property
    def is_one_to_one(self) -> bool:
        """Whether each row has an entry, in a column of its own."""
        rows, width = self.shape
        is_distinct = rows <= width if self.columns is None else np.bincount(self.columns).max() == 1
        return is_distinct and bool(all_of(self.factor))


Linear = Any  # a Selection, or a dense or sparse matrix


def matrix(A: Linear) -> sparse.csr_array:
    """Without duplicates or stored zeros. It may be A itself."""
    if isinstance(A, Selection):
        factors = A.factor * np.ones(A.shape[0])
        if all_of(factors):
            return sparse.csr_array((factors, A.numbered(), np.arange(A.shape[0] + 1)), A.shape)
        used = factors != 0
        return sparse.csr_array((factors[used], A.numbered()[used], np.append(0, np.cumsum(used))), A.shape)
    if isinstance(A, np.ndarray):
        rows, columns = A.nonzero()
        return sparse.csr_array((A[rows, columns], columns, np.searchsorted(rows, np.arange(len(A) + 1))), A.shape)
    if isinstance(A, sparse.csr_array) and A.has_canonical_format and A.data.all():
        return A
    A = sparse.csr_array(A, copy=True)
    A.sum_duplicates()
    A.eliminate_zeros()
    return A


def product(A: Linear, B: Linear) -> Linear:
    shape = A.shape[0], B.shape[1]
    if isinstance(A, Selection) and isinstance(B, Selection):
        rows = A.columns if A.columns is not None or shape[0] == A.shape[1] else A.numbered()
        columns = B.columns if rows is None else take(B.columns, rows) if B.columns is not None else rows
        return Selection(shape, columns if shape[1] > 1 else None, times(A.factor, take(B.factor, rows)))
    A, B = matrix(A), matrix(B)
    if min(np.diff(B.indptr)[A.indices].sum(), shape[0] * shape[1]) > _MOST_ENTRIES:
        raise Unreadable
    return A @ B


def applied(A: Linear, x: Numbers) -> Numbers:
    """A @ x."""
    if not isinstance(A, Selection):
        return A @ np.broadcast_to(x, A.shape[1]) if any_of(x) else 0.0
    if not varies(x) or x.size == 1:
        return times(A.factor, x.item() if varies(x) else float(x))
    return times(A.factor, x[: A.shape[0]] if A.columns is None else x[A.columns])


def adjoint(A: Linear, weights: Numbers) -> Numbers:
    """Aᵀ @ weights."""
    if not isinstance(A, Selection):
        if isinstance(A, np.ndarray) and len(A) == 1:
            row = A[0] if A.strides[1] and A.size > 1 else float(A[0, 0])  # a sum's row is one number, broadcast
            return times(row, weights.item() if varies(weights) else float(weights))
        return A.T @ np.broadcast_to(weights, A.shape[0])
    weights, (rows, width) = times(weights, A.factor), A.shape
    if width == 1:
        return float(np.sum(weights) if varies(weights) else rows * weights)
    if A.columns is None and rows == width:
        return weights
    return np.bincount(A.numbered(), np.broadcast_to(weights, rows), width)


@dataclass(eq=False, slots=True)
class Affine:
    """n rows of Σ blocks[x] @ x + offset."""

    n: int
    blocks: dict[Unknown, Linear]
    offset: Numbers = 0.0

    def mapped(self, A: Linear) -> Affine:
        if isinstance(A, Selection) and A.columns is None and A.shape[0] == self.n and _is_one(A.factor):
            return self
        if isinstance(A, Selection) and A.columns is None and A.shape[0] == self.n:
            # f's values and its intercept have one array of factors, and keep one.
            factors = {id(B.factor): B.factor for B in self.blocks.values() if isinstance(B, Selection)}
            factors = {key: times(A.factor, factor) for key, factor in factors.items()}
            blocks = {
                x: Selection(B.shape, B.columns, factors[id(B.factor)]) if isinstance(B, Selection) else product(A, B)
                for x, B in self.blocks.items()
            }
            return Affine(self.n, blocks, times(A.factor, self.offset))
        return Affine(A.shape[0], {x: product(A, B) for x, B in self.blocks.items()}, applied(A, self.offset))

    def scaled(self, factor: Numbers) -> Affine:
        return self.mapped(Selection((self.n, self.n), None, factor))

    def rows(self, rows: Array | None) -> Affine:
        return self if rows is None else self.mapped(Selection((len(rows), self.n), rows))

    def without(self, unknown: Unknown) -> Affine:
        return Affine(self.n, {x: A for x, A in self.blocks.items() if x is not unknown}, self.offset)

    def __add__(self, other: Affine) -> Affine:
        blocks = dict(self.blocks)
        for x, B in other.blocks.items():
            A = blocks.get(x)
            if isinstance(A, Selection) and isinstance(B, Selection) and A.is_like(B):
                blocks[x] = Selection(A.shape, A.columns, A.factor + B.factor)
            else:
                blocks[x] = B if A is None else matrix(A) + matrix(B)
        return Affine(self.n, blocks, plus(self.offset, other.offset))

    def value(self, values: dict[Unknown, Numbers]) -> Array:
        terms = (applied(A, values[x]) for x, A in self.blocks.items() if not x.equality)
        return np.broadcast_to(sum(terms, self.offset), self.n)

    def leading(self) -> Numbers:
        """Each row's first coefficient that is not negligible, or 0. A function's values come first."""
        leading: Numbers = 0.0
        for x in sorted((x for x in self.blocks if not x.equality), key=lambda x: x.order):
            A = self.blocks[x]
            first = A.factor if isinstance(A, Selection) else _first_entries(matrix(A))
            leading = np.where(leading, leading, first) if any_of(leading) else first
            if all_of(leading):
                break
        return leading


def _first_entries(A: sparse.csr_array) -> Array:
    """Each row's first entry by which it can be divided without overflow, or 0."""
    counts, sizes, first = np.diff(A.indptr), np.abs(A.data), np.zeros(A.shape[0])
    if len(starts := A.indptr[:-1][counts > 0]):
        largest = np.repeat(np.maximum.reduceat(sizes, starts), counts[counts > 0])
        large = np.flatnonzero(~(sizes < 1e-8 * largest))
        first[counts > 0] = A.data[large[np.searchsorted(large, starts)]]
    return first


def _is_one(factor: Numbers) -> bool:
    return isinstance(factor, float) and factor == 1


def linear_maps(atom: cp.Expression) -> list[tuple[cp.Expression, Linear]] | None:
    """Arguments e_j and matrices A_j with atom = Σ A_j e_j, or None if the atom is not known to be linear."""
    args, n = atom.args, atom.size
    if isinstance(atom, AddExpression | NegExpression | Promote | cp.conj | cp.broadcast_to):
        return [(arg, broadcast(arg, atom, -1.0 if isinstance(atom, NegExpression) else 1.0)) for arg in args]
    if isinstance(atom, multiply | DivExpression):
        given, arg = args if isinstance(atom, multiply) and args[0].is_constant() else args[::-1]
        factor = applied(broadcast(given, atom), constant(given))
        return [(arg, broadcast(arg, atom, factor if isinstance(atom, multiply) else np.divide(1.0, factor)))]
    if isinstance(atom, MulExpression) and all(1 <= arg.ndim <= 2 for arg in args):
        return [_matrix_product(*args)]
    if isinstance(atom, Sum):
        if n == 1:
            return [(args[0], np.broadcast_to(1.0, (1, args[0].size)))]
        members = reduced_entries(atom)
        starts = np.arange(n + 1) * members.shape[1]
        return [(args[0], sparse.csr_array((np.ones(members.size), members.ravel(), starts), (n, args[0].size)))]
    if isinstance(atom, (*STACKS, index, special_index, transpose)):
        return [(arg, _rearrangement(atom, j)) for j, arg in enumerate(args)]
    return None


def _numbered(expression: cp.Expression) -> Array:
    return np.arange(expression.size).reshape(expression.shape, order="F")


def broadcast(arg: cp.Expression, atom: cp.Expression, factor: Numbers = 1.0) -> Selection:
    is_plain = arg.size in (1, atom.size)
    columns = None if is_plain else np.broadcast_to(_numbered(arg), atom.shape).ravel(order="F")
    return Selection((atom.size, arg.size), columns, factor)


def _matrix_product(left: cp.Expression, right: cp.Expression) -> tuple[cp.Expression, Linear]:
    given, arg = (left, right) if left.is_constant() else (right, left)
    A = given.value
    A = A.reshape(1, -1) if A.ndim == 1 else A if given is left else A.T
    if arg.ndim == 2:
        factors = (sparse.eye_array(arg.shape[1]), A) if given is left else (A, sparse.eye_array(arg.shape[0]))
        A = sparse.kron(*factors, format="csr")
    return arg, A


def _rearrangement(atom: cp.Expression, j: int) -> Selection:
    """Follow numbered entries through an atom that only moves them."""
    x = [_numbered(arg) + 1.0 if k == j else np.zeros(arg.shape) for k, arg in enumerate(atom.args)]
    numbers = np.ravel(atom.numeric(x), order="F").astype(int)
    factor = 1.0 if numbers.all() else 1.0 * (numbers > 0)
    return Selection((atom.size, atom.args[j].size), np.maximum(numbers - 1, 0), factor)


def reduced_entries(atom: cp.Expression) -> Array:
    """A row for each entry of a reduction, such as a sum along an axis: the entries of its argument."""
    arg = atom.args[0]
    axes = np.atleast_1d(range(arg.ndim) if atom.axis is None else atom.axis).astype(int)
    return np.moveaxis(_numbered(arg), axes, range(-len(axes), 0)).reshape(atom.size, -1, order="F")
