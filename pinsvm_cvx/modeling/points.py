"""The rows of many short forms as points of one kernel matrix.

Most rows are f at a training row. Any other is a combination Σ a_i f(x_i), such as a mean, or 0 in a row that holds
only free variables. It becomes a point of its own, Σ a_i φ(x_i), which borders the matrix.
"""

from __future__ import annotations

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import Linear, Selection, all_of, matrix

_MOST_COMBINATIONS = 8  # in one form
_LARGEST_BORDER = 256  # combinations of all the forms. With more, the border would cost more than the matrix itself.


def _is_selection(rows: Linear) -> bool:
    return isinstance(rows, Selection) and all_of(rows.factor == 1)


def _combinations(rows: Linear) -> Array:
    """The rows of a sparse matrix that are not a single 1."""
    counts, first = np.diff(rows.indptr), np.append(rows.data, 0.0)[rows.indptr[:-1]]
    return np.flatnonzero((counts != 1) | (first != 1))


def has_few_combinations(rows: Linear) -> bool:
    return _is_selection(rows) or len(_combinations(matrix(rows))) <= _MOST_COMBINATIONS


class Points:
    """The m rows of X, and then the different combinations that have been met."""

    def __init__(self, m: int) -> None:
        self.m, self.numbers = m, dict[bytes, int]()  # by the bytes of the coefficients a

    @property
    def is_full(self) -> bool:
        return len(self.numbers) >= _LARGEST_BORDER

    def of(self, rows: Linear, places: Array) -> Array:
        """The point of each row of a form. `rows` acts on the values of f at these places of X."""
        if _is_selection(rows):
            return places[rows.numbered()]
        rows = matrix(rows)
        points = places[np.append(rows.indices, 0)[rows.indptr[:-1]]]
        for row in _combinations(rows):
            own = slice(*rows.indptr[row : row + 2])
            a = np.bincount(places[rows.indices[own]], rows.data[own], self.m).astype(float)
            points[row] = self.numbers.setdefault(a.tobytes(), self.m + len(self.numbers))
        return points

    def kernel_matrix(self, K: Array) -> Array:
        """That of all the points, from that of the rows of X."""
        if not self.numbers:
            return K
        A = np.array([np.frombuffer(a) for a in self.numbers])
        border = A @ K
        return np.block([[K, border.T], [border, border @ A.T]])
