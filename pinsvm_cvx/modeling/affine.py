"""Affine maps of a problem's unknowns.

Most matrices in a declared problem only pick and scale entries, so they are held as a `Selection`, which costs nothing
to build. Likewise a single number stands for the same number in every row, and the helpers here take either.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.losses.function import Array

Numbers = Any  # an array with an entry for each row, or one number for all
_MOST_ENTRIES = 50_000_000  # of a matrix that the reader makes itself; a larger one is left to cvxpy
_NEGLIGIBLE = 1e-8  # an entry below this share of its row's largest is not divided by


class Unreadable(Exception):
    """The problem does not have the short form, so it goes through cones."""


@dataclass(eq=False)
class Unknown:
    """A vector of unknowns, of one of three kinds.

    - A cvxpy `variable`. If it is the w of a function, `function` is set too.
    - The values w·φ(x) of a `function` at all its points. Then `variable` is None.
    - A shift of the right-hand side of the named `equality`. It stays zero, and the objective's derivative by it is
      that equality's multiplier.

    `order` is the place in which it was made. Functions' values come first.
    """

    size: int
    order: int
    variable: cp.Variable | None = None
    function: Any = None
    equality: str | None = None

    @property
    def is_function_values(self) -> bool:
        return self.function is not None and self.variable is None


def varies(numbers: Numbers) -> bool:
    """Whether it is an array. This and the next two tests spare a single number NumPy's overhead."""
    return isinstance(numbers, np.ndarray) and numbers.ndim > 0


def any_of(numbers: Numbers) -> bool:
    if not varies(numbers):
        return bool(numbers)
    return bool(numbers.size and (numbers.flat[0] or numbers.any()))  # the first entry usually decides


def all_of(numbers: Numbers) -> bool:
    return bool(numbers.all() if varies(numbers) else numbers)


def take(numbers: Numbers, rows: Array | slice | None) -> Numbers:
    """The numbers of these rows. None stands for all rows, here and throughout the reader."""
    return numbers[rows] if rows is not None and varies(numbers) else numbers


def times(a: Numbers, b: Numbers) -> Numbers:
    """a·b, without copying a million rows to multiply them by 1 or 0."""
    if isinstance(a, float) and a in (0.0, 1.0):
        return b if a else 0.0
    if isinstance(b, float) and b in (0.0, 1.0):
        return a if b else 0.0
    return a * b


def plus(a: Numbers, b: Numbers) -> Numbers:
    """a + b, without copying an array to add 0."""
    if isinstance(a, float) and not a:
        return b
    if isinstance(b, float) and not b:
        return a
    return a + b


@dataclass(eq=False, slots=True)
class Selection:
    """A matrix with one entry in each row: row r holds factor[r] in the column columns[r].

    If `columns` is None, row r uses column r; or column 0, if the matrix has only one.
    """

    shape: tuple[int, int]
    columns: Array | None = None
    factor: Numbers = 1.0

    def numbered(self) -> Array:
        """The column of each row, as an array."""
        if self.columns is not None:
            return self.columns
        return np.arange(self.shape[0]) if self.shape[1] > 1 else np.zeros(self.shape[0], int)

    def __abs__(self) -> Selection:
        return Selection(self.shape, self.columns, abs(self.factor))

    def is_like(self, other: Selection) -> bool:
        """Whether the two have their entries in the same places."""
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
    """A as a sparse matrix without duplicates or stored zeros. It may be A itself, so do not change it."""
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
    """A @ B."""
    shape = A.shape[0], B.shape[1]
    if isinstance(A, Selection) and isinstance(B, Selection):
        is_diagonal = A.columns is None and A.shape[0] == A.shape[1]
        rows = None if is_diagonal else A.numbered()  # of B
        columns = rows if B.columns is None else take(B.columns, rows)
        return Selection(shape, columns if shape[1] > 1 else None, times(A.factor, take(B.factor, rows)))
    A, B = matrix(A), matrix(B)
    multiplications = np.diff(B.indptr)[A.indices].sum()
    if min(multiplications, shape[0] * shape[1]) > _MOST_ENTRIES:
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
        """A @ self."""
        if isinstance(A, Selection) and A.columns is None and A.shape[0] == self.n:
            return self.scaled(A.factor)
        return Affine(A.shape[0], {x: product(A, B) for x, B in self.blocks.items()}, applied(A, self.offset))

    def scaled(self, factor: Numbers) -> Affine:
        """Each row times its factor."""
        if isinstance(factor, float) and factor == 1:
            return self
        # Blocks that share one array of factors, as f's values and its intercept do, go on sharing one.
        products: dict[int, Numbers] = {}
        blocks = {}
        for x, B in self.blocks.items():
            if isinstance(B, Selection):
                if id(B.factor) not in products:
                    products[id(B.factor)] = times(factor, B.factor)
                blocks[x] = Selection(B.shape, B.columns, products[id(B.factor)])
            else:
                blocks[x] = product(Selection((self.n, self.n), None, factor), B)
        return Affine(self.n, blocks, times(factor, self.offset))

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
    """Each row's first entry that is not negligible, or 0 for an empty row."""
    counts, sizes, first = np.diff(A.indptr), np.abs(A.data), np.zeros(A.shape[0])
    starts = A.indptr[:-1][counts > 0]
    if len(starts):
        largest_of_row = np.repeat(np.maximum.reduceat(sizes, starts), counts[counts > 0])
        large = np.flatnonzero(~(sizes < _NEGLIGIBLE * largest_of_row))
        first[counts > 0] = A.data[large[np.searchsorted(large, starts)]]
    return first
