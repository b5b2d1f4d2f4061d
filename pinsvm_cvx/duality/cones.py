"""The dual of any convex cvxpy problem, through the cone program that cvxpy makes of it.

primal   min ½xᵀPx + cᵀx + d     s.t. b − Ax ∈ K
dual     max −½xᵀPx − bᵀλ + d    s.t. Px + Aᵀλ + c = 0, λ ∈ K*
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from math import e
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.duality.program import Program, in_sense
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.solution import Solution


def dualize(problem: cp.Problem) -> cp.Problem:
    """The dual of a convex cvxpy problem, unsolved.

    Parameters
    ----------
    problem : cvxpy.Problem
        Any problem that is convex by cvxpy's rules. Its parameters are taken at their present values.

    Returns
    -------
    cvxpy.Problem
        It maximises where `problem` minimises, and the other way round. Where strong duality holds, as it does when
        some point lies strictly inside every curved cone, it has the same optimal value. Its variable "lambda" has
        a multiplier for each row of cvxpy's cone program.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import pinsvm_cvx as ps
    >>> x = cp.Variable(2)
    >>> dual = ps.dualize(cp.Problem(cp.Minimize(cp.norm(x, 1)), [cp.sum(x) >= 3]))
    >>> round(float(dual.solve()), 6)
    3.0
    """
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"dualize takes a cvxpy Problem, not {type(problem).__name__}. Models have the method dual.")
    if problem.is_mixed_integer() or not problem.is_dcp():
        cause = "has integer variables" if problem.is_mixed_integer() else "is not convex by cvxpy's rules"
        raise ValueError(f"The problem {cause}, so it has no dual with the same optimal value.")
    if unset := [parameter.name() for parameter in problem.parameters() if parameter.value is None]:
        raise ValueError(f"Give the parameter {unset[0]} a value first.")
    if not problem.variables():
        raise ValueError("The problem has no variables.")
    return ConeProgram(problem).dual().problem


@dataclass(frozen=True)
class Cones:
    """`count` cones of one kind and length, whose entries follow one another from `start`."""

    kind: str
    start: int
    length: int
    count: int = 1
    powers: Any = None  # of a power cone: a column for each

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.length * self.count)

    @property
    def is_curved(self) -> bool:
        """Whether it is more than equalities or inequalities, entry by entry."""
        return self.kind not in ("zero", "nonnegative")

    @property
    def order(self) -> int:
        """n, for a semidefinite cone of n × n matrices."""
        return round((np.sqrt(8 * self.length + 1) - 1) / 2)

    def unpacking(self) -> sparse.csr_array:
        """The map from a semidefinite cone's entries, an upper triangle with √2 off the diagonal, to its matrix."""
        n = self.order
        entry = np.zeros((n, n), int)
        entry[np.tril_indices(n)] = np.arange(self.length)
        weights = np.where(np.eye(n), 1.0, 0.5**0.5)
        return sparse.csr_array((weights.ravel(), np.maximum(entry, entry.T).ravel(), np.arange(n * n + 1)))

    def as_primal(self, point: Any) -> list[Any]:
        """The rows of a matrix of points, mapped so that a point of the dual cone lands in the cone itself."""
        rows = [point[k] for k in range(self.length)]
        if self.kind == "exponential":
            return [-rows[1], -rows[0], e * rows[2]]
        return [cp.multiply(1 / power, row) for row, power in zip(rows, self.powers, strict=False)] + rows[-1:]

    def constraints(self, vector: cp.Expression, is_dual: bool) -> list[cp.Constraint]:
        """The constraints that put the vector in these cones, or in their duals."""
        if self.kind == "zero":
            return [] if is_dual else [vector == 0]
        if self.kind == "nonnegative":
            return [vector >= 0]
        if self.kind == "semidefinite":
            return [cp.reshape(self.unpacking() @ vector, (self.order, self.order), order="F") >> 0]
        point = cp.reshape(vector, (self.length, self.count), order="F")
        if self.kind == "second-order":
            return [cp.SOC(point[0], point[1:], axis=0) if self.length > 1 else vector >= 0]
        rows = self.as_primal(point) if is_dual else [point[k] for k in range(self.length)]
        if self.kind == "exponential":
            return [cp.ExpCone(*rows)]
        if self.length == 3:
            return [cp.PowCone3D(*rows, self.powers[0])]
        return [cp.PowConeND(cp.vstack(rows[:-1]), rows[-1], self.powers, axis=0)]


def _cones(dims: Any) -> Iterator[Cones]:
    """In the order in which cvxpy lays them out for Clarabel."""
    layout: list[tuple[str, int, int, Any]] = [("zero", dims.zero, 1, None), ("nonnegative", dims.nonneg, 1, None)]
    layout += [("second-order", length, len(list(run)), None) for length, run in groupby(dims.soc)]
    layout += [("semidefinite", n * (n + 1) // 2, 1, None) for n in dims.psd]
    layout += [("exponential", 3, dims.exp, None)]
    layout += [("power", 3, len(dims.p3d), np.array([dims.p3d, 1 - np.array(dims.p3d)]))]
    layout += [("power", len(powers) + 1, 1, np.reshape(powers, (-1, 1))) for powers in dims.pnd]
    start = 0
    for kind, length, count, powers in layout:
        if length * count:
            yield Cones(kind, start, length, count, powers)
            start += length * count


class ConeProgram:
    """P, c, d, A, b and the cones of a problem. One that maximises is first turned into one that minimises."""

    def __init__(self, problem: cp.Problem) -> None:
        self.problem, self.sense = problem, 1 if isinstance(problem.objective, cp.Minimize) else -1
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # cvxpy's advice on solving it again
            data, self._chain, self._inverse = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True, solver_opts={})
        self.c, self.d = data["c"], float(self._inverse[-1]["offset"])
        n = len(self.c)
        self.P = sparse.csr_array(data["P"]) if "P" in data else sparse.csr_array((n, n))
        self.P = (self.P + self.P.T) / 2
        is_finite = data["b"] < np.inf  # an infinite bound becomes 0 ≤ 1
        self.A = sparse.diags_array(1.0 * is_finite) @ sparse.csr_array(data["A"])
        self.b = np.where(is_finite, data["b"], 1.0)
        self.cones = list(_cones(data["dims"]))
        self._quadratic_entries = np.flatnonzero(self.P.diagonal())

    def _quadratic(self, x: cp.Expression) -> cp.Expression:
        """½xᵀPx, given the entries of x on which it depends."""
        return cp.quad_form(x, cp.psd_wrap(self.P[self._quadratic_entries][:, self._quadratic_entries] / 2))

    def primal(self) -> Program:
        """The primal, with one constraint for each block of rows, whose multiplier is that block's λ.

        For a curved cone that is an equality with a slack, which lies in the cone.
        """
        x = cp.Variable(len(self.c), name="x")
        cost = (
            self.c @ x + self.d + (self._quadratic(x[self._quadratic_entries]) if len(self._quadratic_entries) else 0)
        )
        rows, constraints = [], []
        for cones in self.cones:
            excess = self.A[cones.rows] @ x - self.b[cones.rows]
            if not cones.is_curved:
                rows.append(excess == 0 if cones.kind == "zero" else excess <= 0)
            else:
                slack = cp.Variable(excess.size)
                rows.append(excess + slack == 0)
                constraints += cones.constraints(slack, is_dual=False)

        def solution() -> Solution:
            return Solution(None, x.value, np.concatenate([[], *(np.ravel(row.dual_value) for row in rows)]))

        return Program(in_sense(self.sense, cost, [*rows, *constraints]), solution)

    def dual(self, name: str = "lambda") -> Program:
        """The dual. The primal's x is minus the multiplier of its equality."""
        cost, gradient, constraints = cp.Constant(-self.d), cp.Constant(self.c), []
        lam = cp.Variable(len(self.b), name=name) if len(self.b) else None
        if lam is not None:
            cost, gradient = cost + self.b @ lam, gradient + self.A.T @ lam
            constraints = [c for cones in self.cones for c in cones.constraints(lam[cones.rows], is_dual=True)]
        if len(self._quadratic_entries):
            x = cp.Variable(len(self._quadratic_entries), name="x" + name.removeprefix("lambda"))
            cost, gradient = cost + self._quadratic(x), gradient + self.P[:, self._quadratic_entries] @ x
        stationarity = gradient == 0

        def solution() -> Solution:
            return Solution(None, -np.ravel(stationarity.dual_value), np.zeros(0) if lam is None else lam.value)

        return Program(in_sense(-self.sense, cost, [*constraints, stationarity]), solution)

    def unpack(self, x: Array, lam: Array) -> None:
        """Give the problem's own variables and constraints the values of this point, as a solver's answer would."""
        answer = SimpleNamespace(status="Solved", x=x, z=lam, obj_val=0.0, solve_time=0.0, iterations=0)
        with np.errstate(all="ignore"):
            self.problem.unpack_results(answer, self._chain, self._inverse)
