"""The matrix of explicit variables in the rows of the short form. A dense one is written once, in place."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import Linear, Numbers, Selection, all_of, matrix, take
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.machine import in_ranges

_CHUNK = 100_000  # entries, which stay in the processor's cache between their steps
_WORK_PER_ENTRY = 20  # in multiply-adds: copying is bound by memory


class Block(NamedTuple):
    """The columns of one variable: own + rows @ features, with each column times its `stretch`.

    `own` is the variable's matrix where it stands by itself, and `rows` that of the values of its function, if it is a
    function's w. Either may be None.
    """

    width: int
    own: Linear | None
    rows: Linear | None
    features: Matrix
    stretch: Numbers

    @property
    def entries(self) -> float:
        """About how many are not zero."""
        count: float = 0 if self.own is None else _entries(self.own)
        if self.rows is not None:
            n, points = self.rows.shape
            used = _entries(self.rows)
            count += min(min(used, n) * self.width, used * self.features.size / points)
        return count

    def as_sparse(self, n: int) -> Matrix:
        total = sparse.csr_array((n, self.width)) if self.own is None else matrix(self.own)
        if self.rows is not None:
            total = total + matrix(self.rows) @ matrix(self.features)
        return total if all_of(self.stretch == 1) else total * self.stretch

    def write(self, out: Array) -> None:
        if self.rows is None:
            out[:] = 0
        else:
            self._write_features(out)
        if isinstance(self.own, Selection) and self.width == 1:
            out[:, 0] += self.own.factor * self.stretch
        elif self.own is not None:
            own = matrix(self.own)
            rows = np.repeat(np.arange(len(out)), np.diff(own.indptr))
            out[rows, own.indices] += own.data * take(self.stretch, own.indices)

    def _write_features(self, out: Array) -> None:
        """Most rows are a multiple of one point's features, and are copied. Those that combine several come last."""
        rows, features, step = self.rows, self.features, max(1, _CHUNK // self.width)
        if not isinstance(rows, Selection):
            rows = matrix(rows)
            counts = np.diff(rows.indptr)
            if not rows.nnz:
                out[:] = 0
                return
            first = rows.indptr[:-1] * (counts > 0)
            rows = Selection(rows.shape, rows.indices[first], rows.data[first] * (counts > 0))
            combined = np.flatnonzero(counts > 1)
        else:
            combined = np.empty(0, int)
        points = rows.numbered()

        def write(first: int, last: int) -> None:
            for start in range(first, last, step):
                own = slice(start, min(start + step, last))
                part = dense(features[points[own]]) if sparse.issparse(features) else features.take(points[own], axis=0)
                for factor in (np.reshape(take(rows.factor, own), (-1, 1)), self.stretch):
                    if not all_of(factor == 1):
                        part *= factor
                out[own] = part

        in_ranges(write, len(out), _WORK_PER_ENTRY * out.size)
        if len(combined):
            out[combined] = dense(matrix(self.rows)[combined] @ features) * self.stretch


def _entries(A: Linear) -> int:
    return A.shape[0] if isinstance(A, Selection) else A.size


def side_by_side(n: int, blocks: list[Block]) -> Matrix:
    """One matrix of n rows, which is sparse if most of it is zero."""
    width = sum(block.width for block in blocks)
    if 2 * sum(block.entries for block in blocks) < n * width:
        whole = sparse.hstack([block.as_sparse(n) for block in blocks], format="csr")
        whole.sort_indices()
        return whole
    whole, start = np.empty((n, width)), 0
    for block in blocks:
        block.write(whole[:, start : start + block.width])
        start += block.width
    return whole
