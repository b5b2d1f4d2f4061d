"""A problem as a sum of convex terms of affine maps, with its slacks and its defined variables gone."""

from __future__ import annotations

from collections import defaultdict
from math import inf

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality, NonNeg, Zero

from pinsvm_cvx.kernels.spaces import pivoted_cholesky
from pinsvm_cvx.losses.trees.expression import Node, U, linear
from pinsvm_cvx.modeling.affine import (
    Affine,
    Numbers,
    Selection,
    Unknown,
    Unreadable,
    adjoint,
    all_of,
    any_of,
    matrix,
    plus,
    take,
    times,
    varies,
)
from pinsvm_cvx.modeling.expressions import constant, summands
from pinsvm_cvx.modeling.formulas import Call, Formula, at_most_zero, compact, in_one_variable, indicator, loss_of
from pinsvm_cvx.modeling.linear_atoms import linear_maps
from pinsvm_cvx.modeling.norms import is_square, stacked
from pinsvm_cvx.modeling.parsing import Parser, attribute_bounds
from pinsvm_cvx.modeling.slacks import Slack, eliminated
from pinsvm_cvx.modeling.statement import Part
from pinsvm_cvx.modeling.term import Bound, Source, Term
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.cvxpy_internals import AddExpression, Pnorm, Promote, QuadForm

_SQUARE = Node("power", (U,), 2.0)
_MEAN_ROUND_OFF = 1e-12  # relative; weights that are meant to add up to 1 do so only to this


class Terms:
    """Σ terms + Σ_x (½ ridge[x]·x² + linear[x]·x) + constant."""

    def __init__(self, part: Part) -> None:
        self.parser = Parser(part)
        self.terms: list[Term] = []
        self.linear: dict[Unknown, Numbers] = defaultdict(float)
        self.ridge: dict[Unknown, Numbers] = defaultdict(float)
        self.constant = 0.0
        self.slacks: list[Slack] = []
        self._constraints: list[Term] = []

        equalities = [(name, c) for name, c in part.constraints if isinstance(c, Equality | Zero)]
        remaining = [(name, c) for name, c in equalities if not self._defines(name, c)]
        for weight, term in part.terms:
            self._add(term, weight)
        inequalities = [self._inequality(name, c) for name, c in part.constraints if not isinstance(c, Equality | Zero)]
        for name, constraint in remaining:
            self._constraints.append(Term(indicator(0.0, 0.0), self._shifted(name, constraint), None))
        for variable in part.variables:
            own = self.parser.itself(self.parser.unknowns[variable.id])
            for side, end in attribute_bounds(variable):
                bound = (own + Affine(own.n, {}, -compact(end))).scaled(side)
                inequalities.append(Bound(Source(None), Formula(bound), None))
        inequalities = [kept for inequality in inequalities if (kept := _finite(inequality))]
        for variable in sorted(part.variables, key=lambda variable: -variable.size):
            inequalities = self._without_slack(self.parser.unknowns[variable.id], inequalities)
        for inequality in inequalities:
            for rows, u, (tree,) in in_one_variable([inequality.formula]):
                self._constraints.append(Term(at_most_zero(tree), u, None, [(inequality.source.rows(rows), tree)]))
        self._keep_whole_ridges()
        self.terms += self._constraints  # last, so that a row has its weight before a constraint joins it

    def _shifted(self, name: str, equality: cp.Constraint) -> Affine:
        """The side of an equality that is zero, with the unknown by which its multiplier is found."""
        side = self.parser.affine(equality.expr)
        return side + self.parser.itself(self.parser.unknown(side.n, equality=name))

    def _defines(self, name: str, equality: cp.Constraint) -> bool:
        """Solve an equality for a variable that it gives entry by entry, if there is one."""
        side, definitions = self._shifted(name, equality), self.parser.definitions
        if not all(isinstance(A, Selection) for A in side.blocks.values()):
            return False  # its dense rows would be repeated wherever the variable is
        for x, A in sorted(side.blocks.items(), key=lambda block: -block[0].order):
            is_free = x.variable is not None and not x.function and all(x not in d.blocks for d in definitions.values())
            if is_free and x.size == side.n and A.is_one_to_one:
                order = None if A.columns is None else np.argsort(A.columns)
                self.parser.define(x, side.without(x).scaled(-1 / A.factor).rows(order))
                return True
        return False

    def _inequality(self, name: str, constraint: cp.Constraint) -> Bound:
        if not isinstance(constraint, Inequality | NonNeg):
            raise Unreadable
        side = -constraint.expr if isinstance(constraint, NonNeg) else constraint.expr
        terms = list(summands(side)) if side.size == 1 else []
        largest = [term for _, term in terms if isinstance(term, cp.max | cp.norm_inf) and term.args[0].size > 1]
        if len(largest) != 1:
            return Bound(Source(name), self.parser.formula(side), constraint)
        # A bound on the largest entry is a bound on each.
        each = largest[0].args[0] if isinstance(largest[0], cp.max) else cp.abs(largest[0].args[0])
        side = cp.sum([weight * (each if term is largest[0] else cp.sum(term)) for weight, term in terms])
        return Bound(Source(name, np.zeros(side.size, int)), self.parser.formula(side), None)

    def _add(self, atom: cp.Expression, weight: Numbers) -> None:
        """Add Σ_i weight_i·atom_i to the objective."""
        if isinstance(atom, cp.Variable) or atom.is_constant():
            self._add_linear(self.parser.affine(atom), weight)
        elif maps := linear_maps(atom):
            for arg, A in maps:
                self._add(arg, adjoint(A, weight))
        elif isinstance(atom, cp.quad_over_lin) and atom.size == 1 and atom.args[1].is_constant():
            self._add_norm_squared(atom.args[0], weight / constant(atom.args[1]))
        elif is_square(atom) and isinstance(norm := atom.args[0], Pnorm) and norm.p == 2 and norm.size == 1:
            self._add_norm_squared(norm.args[0], weight)
        elif is_square(atom) and not varies(weight := compact(weight)):
            self._add_norm_squared(atom.args[0], weight)
        elif is_square(atom):
            squared = self._about_a_free_mean(atom.args[0], weight) or self.parser.formula(atom.args[0])
            self._add_squares(squared, weight)
        elif isinstance(atom, QuadForm) and atom.args[1].is_constant():
            root = pivoted_cholesky(weight * dense(atom.args[1].value))[0]
            self._add_squares(Formula(self.parser.affine(atom.args[0]).mapped(root.T)), 1.0)
        elif isinstance(atom, cp.norm1) and atom.size == 1:
            self._add(cp.abs(atom.args[0]), weight)
        else:
            self._add_formula(self.parser.formula(atom), weight)

    def _add_linear(self, affine: Affine, weight: Numbers) -> None:
        for x, A in affine.blocks.items():
            self.linear[x] = plus(self.linear[x], adjoint(A, weight))
        self.constant += adjoint(Selection((affine.n, 1)), times(weight, affine.offset))

    def _add_norm_squared(self, vector: cp.Expression, weight: float) -> None:
        for factor, part in stacked(vector):
            self._add_squares(self._about_a_free_mean(part) or self.parser.formula(part), weight * factor**2)

    def _about_a_free_mean(self, deviations: cp.Expression, weight: Numbers = 1.0) -> Formula | None:
        """v − z for a new scalar z, in place of v − mean(v): the best z is the weighted mean, and no row is dense."""
        if not isinstance(deviations, AddExpression) or not deviations.is_affine():
            return None
        means = [arg for arg in deviations.args if isinstance(arg, Promote) and not arg.is_constant()]
        if len(means) != 1 or len(deviations.args) == 1:
            return None
        others = [self.parser.affine(arg) for arg in deviations.args if arg is not means[0]]
        v, n = sum(others[1:], others[0]), deviations.size
        subtracted = self.parser.affine(means[0].args[0])
        weight = np.broadcast_to(weight, (1, n))
        error = subtracted + v.mapped(weight / (weight.sum() or 1.0))  # zero if it is the mean with these weights
        for x, A in error.blocks.items():
            if abs(matrix(A)).sum() > _MEAN_ROUND_OFF * abs(matrix(subtracted.blocks.get(x, A))).sum():
                return None
        if any_of(abs(error.offset) > _MEAN_ROUND_OFF * abs(subtracted.offset)):
            return None
        return Formula(v + Affine(n, {self.parser.unknown(1): Selection((n, 1), None, -1.0)}))

    def _add_squares(self, formula: Formula, weight: Numbers) -> None:
        """Add Σ weight·formula². Squares of a variable's own entries are a ridge, and any others are rows."""
        v = formula.affine
        if not formula.calls and len(v.blocks) == 1 and not any_of(v.offset):
            ((x, A),) = v.blocks.items()
            if x.variable is not None and isinstance(A, Selection):
                squared = Selection(A.shape, A.columns, A.factor**2)
                self.ridge[x] = plus(self.ridge[x], adjoint(squared, 2 * weight))
                return
        square = Call(lambda args: Node("power", args, 2.0), [formula])
        self._add_formula(Formula(Affine(v.n, {}), [(1.0, square)]), weight)

    def _add_formula(self, formula: Formula, weight: Numbers) -> None:
        weight = compact(weight)
        rows = None if all_of(weight) else np.flatnonzero(weight)
        if rows is not None and not len(rows):
            return
        formula, weight = formula.rows(rows), take(weight, rows)
        sign = 1.0 if all_of(weight > 0) else -1.0  # a concave atom has a negative weight
        if any_of(times(sign, weight) < 0):
            raise Unreadable
        for rows, u, (tree,) in in_one_variable([formula]):
            self.terms.append(Term(loss_of(linear([(sign, tree)])), u, times(sign, take(weight, rows))))

    def _without_slack(self, x: Unknown, inequalities: list[Bound]) -> list[Bound]:
        """If x is a slack, put the maximum of its lower bounds in its place. Gives the inequalities that are left."""
        own = [i for i in inequalities if any(x in leaf.blocks for leaf in i.formula.leaves())]
        if x in self.parser.definitions or any(x in term.u.blocks for term in (*self.terms, *self._constraints)):
            return inequalities
        try:
            terms, slack = eliminated(x, own, self.linear.get(x, 0.0), self.ridge.get(x, 0.0))
        except Unreadable:  # it stays, as one of the free variables
            return inequalities
        for term in terms:
            (self._constraints if term.weight is None else self.terms).append(term)
        self.slacks.append(slack)
        self.linear.pop(x, None)
        self.ridge.pop(x, None)
        return [inequality for inequality in inequalities if inequality not in own]

    def _keep_whole_ridges(self) -> None:
        """A function's weights, or a scalar, join ‖w‖² if every entry is penalised. Other squares become rows."""
        for x, ridge in list(self.ridge.items()):
            if not ((x.function or x.size == 1) and all_of(ridge)):
                rows = None if all_of(ridge) else np.flatnonzero(ridge)
                if any_of(self.ridge.pop(x)):
                    self.terms.append(Term(loss_of(_SQUARE), self.parser.itself(x).rows(rows), take(ridge, rows) / 2))


def _finite(inequality: Bound) -> Bound | None:
    """The inequality without the rows whose bound is infinite; None if no row is left."""
    is_finite = inequality.formula.affine.offset > -inf
    if all_of(is_finite):
        return inequality
    rows = np.flatnonzero(is_finite)
    return Bound(inequality.source.rows(rows), inequality.formula.rows(rows), None) if len(rows) else None
