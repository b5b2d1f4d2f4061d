"""From cvxpy's expressions to affine maps and elementwise formulas of the unknowns."""

from __future__ import annotations

from functools import partial

import cvxpy as cp
import numpy as np

from pinsvm_cvx.modeling.affine import Affine, Numbers, Selection, Unknown, Unreadable
from pinsvm_cvx.modeling.expressions import constant
from pinsvm_cvx.modeling.formulas import MOST_KINDS, Call, Formula, tree_of
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.linear_atoms import broadcast, linear_maps, reduced_entries
from pinsvm_cvx.modeling.statement import Part
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.cvxpy_internals import Elementwise

_BOUNDING = {"nonneg", "nonpos", "pos", "neg", "bounds"}  # the attributes that are plain inequalities


class Parser:
    """Knows a part's unknowns, and the variables that its equalities define."""

    def __init__(self, part: Part) -> None:
        self.values: dict[Function, Unknown] = {}
        self.unknowns: dict[int, Unknown] = {}  # by the variable's id
        self.definitions: dict[Unknown, Affine] = {}
        self._calls = {values.id: (f, points) for f in part.functions for values, points in f.calls}
        self._known: dict[int, tuple[cp.Expression, Formula]] = {}
        self._count = 0
        for f in part.functions:
            self.values[f] = self.unknown(f.basis.size, function=f)
        for f in part.functions:
            self.unknown(f.w.size, variable=f.w, function=f)
            if f.has_intercept:
                self.unknown(1, variable=f.b)
        for variable in part.variables:
            if other_attributes(variable):
                raise Unreadable
            self.unknown(variable.size, variable=variable)

    def unknown(self, size: int, **what: object) -> Unknown:
        self._count += 1
        unknown = Unknown(size, self._count, **what)  # type: ignore[arg-type]
        if unknown.variable is not None:
            self.unknowns[unknown.variable.id] = unknown
        return unknown

    def define(self, unknown: Unknown, definition: Affine) -> None:
        self.definitions[unknown] = definition
        self._known.clear()

    def itself(self, unknown: Unknown) -> Affine:
        """The unknown as an affine map, or its definition if it has one."""
        n = unknown.size
        return self.definitions.get(unknown) or Affine(n, {unknown: Selection((n, n))})

    def affine(self, expression: cp.Expression) -> Affine:
        if (formula := self.formula(expression)).calls:
            raise Unreadable
        return formula.affine

    def formula(self, expression: cp.Expression) -> Formula:
        if id(expression) not in self._known:
            self._known[id(expression)] = expression, self._formula(expression)
        return self._known[id(expression)][1]

    def _formula(self, atom: cp.Expression) -> Formula:
        n = atom.size
        if isinstance(atom, cp.Variable):
            return Formula(self._variable(atom))
        if atom.is_complex():
            raise Unreadable
        if atom.is_constant():
            return Formula(Affine(n, {}, constant(atom)))
        if maps := linear_maps(atom):
            parts = [self._mapped(self.formula(arg), A) for arg, A in maps]
            return sum(parts[1:], parts[0])
        if isinstance(atom, Elementwise):
            args = [self.formula(arg).mapped(broadcast(arg, atom)) for arg in atom.args]
        elif isinstance(atom, cp.max | cp.min) and atom.args[0].size <= MOST_KINDS * n:
            args = [self.formula(atom.args[0]).rows(entries) for entries in reduced_entries(atom).T]
        else:
            raise Unreadable
        return Formula(Affine(n, {}), [(1.0, Call(partial(tree_of, atom), args))])

    @staticmethod
    def _mapped(formula: Formula, A: object) -> Formula:
        if isinstance(A, Selection):
            return formula.mapped(A)
        if formula.calls:  # each row would mix several losses
            raise Unreadable
        return Formula(formula.affine.mapped(A))

    def _variable(self, variable: cp.Variable) -> Affine:
        if variable.id not in self._calls:
            return self.itself(self.unknowns[variable.id])
        (f, points), n = self._calls[variable.id], variable.size
        values = Affine(n, {self.values[f]: Selection((n, f.basis.size), points)})
        if not f.has_intercept:
            return values
        return values + self.itself(self.unknowns[f.b.id]).mapped(Selection((n, 1)))


def other_attributes(variable: cp.Variable) -> list[str]:
    """The attributes that it has beyond signs and bounds, such as PSD."""
    given = [name for name, value in variable.attributes.items() if value is not None and value is not False]
    return [name for name in given if name not in _BOUNDING]


def attribute_bounds(variable: cp.Variable) -> list[tuple[float, Numbers]]:
    """Pairs (side, end) that stand for side·(variable − end) ≤ 0."""
    attributes = variable.attributes
    bounds: list[tuple[float, Numbers]] = []
    if attributes["nonneg"] or attributes["pos"]:
        bounds.append((-1.0, 0.0))
    if attributes["nonpos"] or attributes["neg"]:
        bounds.append((1.0, 0.0))
    for side, end in zip((-1.0, 1.0), attributes["bounds"] or (), strict=False):
        end = dense(end.value if isinstance(end, cp.Expression) else end)
        bounds.append((side, np.broadcast_to(end, variable.shape).ravel(order="F").astype(float)))
    return bounds
