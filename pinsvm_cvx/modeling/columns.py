"""Sorting a problem's unknowns into the w and the z of the short form."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels import LinearSpace, Space
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import (
    Affine,
    Linear,
    Numbers,
    Selection,
    Unknown,
    Unreadable,
    adjoint,
    all_of,
    matrix,
    varies,
)
from pinsvm_cvx.modeling.assembly import Block, side_by_side
from pinsvm_cvx.modeling.conditioning import far_origin, orthogonalised
from pinsvm_cvx.modeling.formulas import compact
from pinsvm_cvx.modeling.statement import Part
from pinsvm_cvx.modeling.terms import Terms


class Columns:
    """Φ, D and c for the rows `base`, which have the `targets` y∘e.

    Every variable x with a penalty ½ μ_x‖x‖² is a part of w, and the others are parts of z. The columns of x are
    stretched by √(scale / μ_x), so that one norm ½ scale·‖w‖² covers all the penalties.

    Attributes
    ----------
    implicit, explicit, free
        The parts of w that have no coordinates, those that have some, and the parts of z.
    unit
        If z is one number with the same coefficient in every row, that coefficient. D is then None.
    rows_of
        For each function, the matrix from its values at its points to the rows.
    centre, T
        If they are not None: the mean that was taken from the features, and the matrix from the form's z to the
        declared one.
    origin, offsets
        The declared z at the form's z = 0, and what that adds to each row's Φw + Dz.
    is_plain
        Whether the rows are the training rows in order, w is one function's, and z at most its intercept.
    """

    def __init__(self, part: Part, terms: Terms, base: Affine, costs: dict[Unknown, Numbers], targets: Numbers) -> None:
        parser, ridge = terms.parser, terms.ridge
        self.n, self.values = base.n, parser.values
        self.rows_of = {f: base.blocks[x] for f, x in self.values.items() if x in base.blocks}
        left_out = {*parser.definitions, *(slack.unknown for slack in terms.slacks), *self.values.values()}
        self.unknowns = [x for x in dict.fromkeys([*parser.unknowns.values(), *base.blocks]) if x not in left_out]
        self.scale = float(np.max(ridge[min(ridge, key=lambda x: x.order)])) if ridge else 1.0
        self.stretches = {x: np.sqrt(self.scale / compact(ridge[x])) for x in self.unknowns if x in ridge}
        self.implicit = [x for x in self.unknowns if x.function and not x.function.is_explicit]
        if any(x in base.blocks or x not in ridge for x in self.implicit):
            raise Unreadable  # such as a bound on ‖w‖, or a norm of w₁ − w₂
        self.explicit = [x for x in self.stretches if x not in self.implicit]
        self.free = [x for x in self.unknowns if x not in ridge]
        self.space = self._space(base)

        self.c = np.concatenate([[], *(np.broadcast_to(costs.get(x, 0.0), x.size) for x in self.free)]) / self.scale
        self.D = self.T = self.centre = None
        self.unit = 1.0
        self.origin: Numbers = 0.0
        self.offsets: Numbers = 0.0
        may_centre = part.sample.may_centre
        unit = _repeated(base.blocks.get(self.free[0])) if len(self.c) == 1 and not self.free[0].function else 0.0
        if unit:  # z is an intercept, which needs no matrix
            self.unit, self.c = unit, self.c / unit
            if may_centre and isinstance(self.space, LinearSpace) and not self.c[0] and self.space.centred:
                self.centre, self.space = self.space.centred
        elif len(self.c):
            self.D = self._matrix(self.free, base)
            if may_centre and varies(targets) and (z := far_origin(self.D, self.c, targets)) is not None:
                self.origin, self.offsets = z, self.D @ z
            if may_centre and (found := orthogonalised(self.D, self.c)):
                self.D, self.c, self.T = found
        self.is_plain = self._is_plain()

    def _is_plain(self) -> bool:
        if len(self.values) != 1 or len(self.rows_of) != 1 or len(self.stretches) != 1:
            return False
        (f,), (w,) = self.rows_of, self.stretches
        z_is_b = len(self.free) == f.has_intercept and all(x.variable is f.b for x in self.free)
        has_training_rows = f.basis.is_the_estimators and f.centres is None and self.n == f.basis.m
        return (
            self._is_space_own
            and has_training_rows
            and w.variable is f.w
            and z_is_b
            and self.unit == 1
            and self.D is None
        )

    def _matrix(self, unknowns: list[Unknown], base: Affine) -> Matrix:
        """The stretched columns of variables that have coordinates."""
        blocks = []
        for x in unknowns:
            rows = self.rows_of.get(x.function)
            features = None if rows is None else x.function.basis.space.X
            blocks.append(Block(x.size, base.blocks.get(x), rows, features, self.stretches.get(x, 1.0)))
        return side_by_side(self.n, blocks)

    def _space(self, base: Affine) -> Space:
        """The rows of Φ. Where they are points of one function, they stay in its space, and nothing is copied."""
        self._is_space_own = False
        if len(self.stretches) == 1:
            ((x, stretch),) = self.stretches.items()
            rows = self.rows_of.get(x.function)
            if (
                isinstance(rows, Selection)
                and all_of(rows.factor == 1)
                and x not in base.blocks
                and all_of(stretch == 1)
            ):
                space, self._is_space_own = x.function.basis.space, _is_identity(rows)
                # Where points repeat, a `SumSpace` computes their kernel values once.
                if self._is_space_own or x.function.is_explicit or rows.is_one_to_one:
                    return space if self._is_space_own else space.subset(rows.numbered())
        self._linear = LinearSpace(self._matrix(self.explicit, base))
        parts = [
            (matrix(self.rows_of[x.function]) * self.stretches[x], x.function.basis.space)
            for x in self.implicit
            if x.function in self.rows_of
        ]
        if not parts:
            return self._linear
        from pinsvm_cvx.kernels.sums import SumSpace

        return SumSpace([*parts, (sparse.eye_array(self.n), self._linear)] if self.explicit else parts)

    def declared_z(self, z: Array) -> Array:
        """The free variables, end to end, for the form's z and features that are not centred."""
        z = z / self.unit
        return self.origin + (z if self.T is None else self.T @ z)

    def unpacked(self, w: Array, z: Array) -> dict[Unknown, Array]:
        """Each unknown's value. The w of a kernel function is given by its coefficients at the function's points."""
        z = self.declared_z(z if self.centre is None else z - self.centre @ w)
        values = dict(zip(self.free, np.split(z, np.cumsum([x.size for x in self.free])), strict=False))
        for x in self.implicit:
            size, rows = x.function.basis.size, self.rows_of.get(x.function)
            values[x] = (
                np.zeros(size) if rows is None else np.broadcast_to(adjoint(rows, w) * self.stretches[x] ** 2, size)
            )
        if self.explicit:
            w = w if isinstance(self.space, LinearSpace) else self._linear.weights(w)
            parts = np.split(w, np.cumsum([x.size for x in self.explicit]))
            values |= {x: part * self.stretches[x] for x, part in zip(self.explicit, parts, strict=False)}
        return values


def _is_identity(A: Linear) -> bool:
    if not (isinstance(A, Selection) and A.shape[0] == A.shape[1] and all_of(A.factor == 1)):
        return False
    return A.columns is None or np.array_equal(A.columns, np.arange(A.shape[0]))


def _repeated(column: Linear | None) -> float:
    """The entry that a column has in every row, or 0."""
    factor = compact(column.factor) if isinstance(column, Selection) else 0.0
    return 0.0 if varies(factor) else factor
