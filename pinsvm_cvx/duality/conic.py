"""A declared problem that does not have the short form."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pinsvm_cvx.duality.cones import ConeProgram
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.answer import Solved, assign, assign_functions
from pinsvm_cvx.modeling.explicit import Explicit
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.modeling.statement import Part


class ConicProblem(ConeProgram):
    """The cone program of a part, on a factor of its kernel matrix.

    A loss that cvxpy cannot state is replaced by a convex bound that touches it at `anchor`, or at u = 0. Programs
    that differ only in their anchors have the same variables and rows.
    """

    has_a_solution = False

    def __init__(self, part: Part, anchor: Array | None = None, is_step: bool = False) -> None:
        self.part, self.explicit = part, Explicit(part, 0.0 if anchor is None else anchor)
        self.anchor = np.concatenate([[], *(bound.anchor.ravel() for bound in self.explicit.bounds)])
        self.is_step = is_step  # whether the bounds are themselves the problem
        super().__init__(self.explicit.problem)
        self._row_scales = self._scales_for_small_rows()
        self.A, self.b = sparse.diags_array(self._row_scales) @ self.A, self._row_scales * self.b

    def _scales_for_small_rows(self) -> Array:
        """For each row of A and b, a power of two that brings the largest entry of its cone up to about 1.

        Solvers' tolerances are absolute, so they would ignore a constraint that was multiplied by a tiny number.
        """
        sizes = np.abs(self.b)
        entries = self.A.tocoo()
        np.maximum.at(sizes, entries.row, np.abs(entries.data))
        for cones in self.cones:
            if cones.is_curved:  # its rows need one factor
                largest = sizes[cones.rows].reshape(cones.count, cones.length).max(axis=1)
                sizes[cones.rows] = np.repeat(largest, cones.length)
        is_small = (sizes < 1) & (sizes >= np.finfo(float).tiny)
        return np.ldexp(1.0, np.where(is_small, -np.frexp(sizes)[1], 0))

    @property
    def subtracted(self) -> bool:
        """Whether a loss was replaced by a bound, so that the true problem needs a descent. `Form` has the same."""
        return bool(self.explicit.bounds) and not self.is_step

    def at(self, anchor: Array, is_step: bool = False) -> ConicProblem:
        return ConicProblem(self.part, anchor, is_step)

    def assign(self, solution: Solution) -> Solved:
        """Give the declared variables their values. The functions' values come from the true kernel."""
        assert solution.z is not None
        self.unpack(solution.z, self._row_scales * solution.lam)
        for variable in self.part.variables:
            if variable.value is None:  # it stood only in terms of weight zero
                assign(variable, np.zeros(variable.size))
        solved: Solved = {}
        for f, tied in self.explicit.tied.items():
            w, b = self.explicit.weights(f), 0.0 if tied.b.value is None else float(tied.b.value)
            solved[f] = w, b, f.basis.space.values(w) + b
        assign_functions(solved)
        return solved

    def coefficients(self, f: Function) -> Array:
        """Minus the derivative of the Lagrangian by f's value at each of its points, after `assign`."""
        ties = self.explicit.tied[f].ties
        return sum((np.bincount(at, y * tie.dual_value, f.basis.size) for tie, at, y in ties), np.zeros(f.basis.size))
