"""A declared problem as plain cvxpy: each stand-in tied to its function, and each w given coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.losses.atom import LossAtom
from pinsvm_cvx.losses.difference import is_conic
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.expressions import Node, rewritten
from pinsvm_cvx.modeling.features import Features, check_memory
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.norms import combination, euclidean_argument, other_arguments, stacked, with_argument
from pinsvm_cvx.modeling.statement import Part
from pinsvm_cvx.modeling.tangents import TangentBound
from pinsvm_cvx.reporting.errors import DeclarationError


@dataclass(eq=False)
class Tied:
    """A function's own variables, and for each call the equality that gives its values."""

    w: cp.Variable
    b: cp.Expression
    ties: list[tuple[cp.Constraint, Array, Array | float]]  # with its points, and the factor of f in it


class Explicit:
    """Each call f(rows) is a variable, tied by one equality. That keeps the dense matrix out of every other
    constraint, and keeps cvxpy from inferring false bounds on it, which mislead HiGHS and PIQP.

    Attributes
    ----------
    problem
        It minimises or maximises, as declared.
    constraints
        The declared constraints by name.
    bounds
        Given an `anchor`, each loss that cvxpy cannot state is replaced by a convex bound that touches it there.
        The anchor is one number, or has an entry for each argument of those losses in turn.
    """

    def __init__(self, part: Part, anchor: Array | float | None = None) -> None:
        self.part, self._anchor = part, anchor
        self.bounds: list[TangentBound] = []
        self._done: dict[int, Node] = {}  # the new node for each declared one, by its id
        self._needed: list[cp.Constraint] = []  # the constraints with which losses are stated
        self._spaces = {f.w.id: f.basis for f in part.functions if not f.is_explicit}
        calls = sum(values.size for f in part.functions for values, _ in f.calls)
        check_memory(calls, sum(f.basis.entries for f in part.functions), sum(f.w.size for f in part.functions))
        self.tied = {f: self._tie(f) for f in part.functions}
        cost = sum(weight * self._plain(term) for weight, term in part.terms) + cp.Constant(0.0)
        self.constraints = {name: self._plain(constraint) for name, constraint in part.constraints}
        ties = [tie for tied in self.tied.values() for tie, _, _ in tied.ties]
        objective = cp.Minimize(cost) if part.sense > 0 else cp.Maximize(-cost)
        self.problem = cp.Problem(objective, [*self.constraints.values(), *self._needed, *ties])
        stand_ins = {variable.id: variable for f in part.functions for variable in f.variables}
        if left := [stand_ins[v.id].name() for v in self.problem.variables() if v.id in stand_ins]:
            raise DeclarationError(f"{left[0]} stands inside an atom that holds a problem of its own, which it cannot.")

    def _tie(self, f: Function) -> Tied:
        """The only function of a classifier has the papers' variables w, b and u = 1 − y·f."""
        part, space = self.part, f.basis.space
        is_alone = len(part.functions) == 1 and not {"w", "b", "u"} & {v.name() for v in part.variables}
        Phi = space.X if isinstance(space, LinearSpace) else Features(space).matrix
        w = cp.Variable(Phi.shape[1], name="w" if is_alone else f.w.name())
        b = cp.Variable(name="b" if is_alone else f.b.name()) if f.has_intercept else f.b
        self._done[id(f.b)] = b
        if f.is_explicit:
            self._done[id(f.w)] = w
        ties: list[tuple[cp.Constraint, Array, Array | float]] = []
        for values, points in f.calls:
            is_all = points is None
            points = np.arange(values.size) if points is None else points
            rows = Phi if is_all and len(points) == space.m else Phi[points]
            if is_all and is_alone:
                y, e, u = part.sample.signs, part.sample.targets, cp.Variable(values.size, name="u")
                self._done[id(values)] = cp.multiply(y, e - u)
                ties.append((e - (sparse.diags_array(y) @ rows) @ w - y * b - u == 0, points, y))
            else:
                self._done[id(values)] = own = cp.Variable(values.size, name=f"{values.name()} {len(ties) + 1}")
                ties.append((own - rows @ w - b == 0, points, 1.0))
        return Tied(w, b, ties)

    def _plain(self, node: Node) -> Node:
        return rewritten(node, self._replacement, self._done)

    def _replacement(self, node: Node) -> Node | None:
        if isinstance(node, LossAtom):
            return self._loss_in_atoms(node)
        v = euclidean_argument(node)
        if v is not None and any(x.id in self._spaces for x in v.variables()):
            return self._norm_in_coordinates(node, v)
        return None

    def _loss_in_atoms(self, node: LossAtom) -> cp.Expression:
        u = self._plain(node.args[0])
        if self._anchor is not None and not is_conic(node.loss.function):
            start = sum(bound.node.size for bound in self.bounds)
            anchor = np.resize(self._anchor, start + node.size)[start:]
            self.bounds.append(TangentBound(node, anchor))
            expression, needed = self.bounds[-1].stated(u)
        elif node.loss.is_convex:
            expression, needed = node.loss.require_convex().elementwise(u)
        else:
            raise DeclarationError(f"{node.loss.name} is not convex, so this model has no single primal or dual.")
        self._needed += needed
        return expression

    def _norm_in_coordinates(self, norm: Node, v: cp.Expression) -> Node:
        """The norm of v, in which each kernel's w is replaced by its true coordinates, which have another length."""
        weights = {f.w.id: tied.w for f, tied in self.tied.items()}
        parts = []
        for factor, part in stacked(v):
            if terms := combination(part, self._spaces):
                first, *rest = (weights[w.id] if factor * a == 1 else factor * a * weights[w.id] for a, w in terms)
                parts.append(sum(rest, first))
            else:
                parts.append(factor * cp.vec(self._plain(part), order="F"))
        others = [self._plain(arg) for arg in other_arguments(norm)]
        return with_argument(norm, parts[0] if len(parts) == 1 else cp.hstack(parts), others)

    def weights(self, f: Function) -> Array:
        """The solved w of a function, as its space holds it."""
        w, space = self.tied[f].w, f.basis.space
        value = np.zeros(w.size) if w.value is None else w.value
        return value if isinstance(space, LinearSpace) else Features(space).held(value)
