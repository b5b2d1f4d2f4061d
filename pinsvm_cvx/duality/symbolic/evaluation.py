"""The formulas that are printed, as numbers and cvxpy problems on the data of a probe."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from operator import add, eq, ge, le
from typing import Any

import cvxpy as cp
import numpy as np
import sympy as sp
from scipy import special

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, Problem, Relation
from pinsvm_cvx.duality.symbolic.probes import Probe
from pinsvm_cvx.losses.convex import plq
from pinsvm_cvx.losses.function import ConvexFunction

_COMPARISONS = {"=": eq, "<": le, ">": ge}  # cvxpy has no strict ones
_ENTRYWISE: dict[type, tuple[Callable[..., Any], Callable[..., Any]]] = {  # in cvxpy and in NumPy
    al.Maximum: (cp.maximum, lambda *x: reduce(np.maximum, x)),
    al.Minimum: (cp.minimum, lambda *x: reduce(np.minimum, x)),
    al.XLogX: (lambda x: -cp.entr(x), lambda x: -special.entr(x)),
    al.Absolute: (cp.abs, np.abs),
    al.Square: (cp.square, np.square),
    sp.exp: (cp.exp, np.exp),
    sp.log: (cp.log, np.log),
}


def _is_cvxpy(*values: Any) -> bool:
    return any(isinstance(value, cp.Expression) for value in values)


def _times(a: Any, b: Any) -> Any:
    return cp.multiply(a, b) if _is_cvxpy(a, b) else a * b


def _closed_form(g: Letter) -> Expr | None:
    """The printed formula of a smooth loss's conjugate."""
    return g.function.primal and g.function.primal.function.conjugate_body


def _is_bare_conjugate(g: Letter) -> bool:
    """Whether it is a conjugate with neither pieces nor a formula. cvxpy can then state only a sum of its values."""
    return g.function.primal is not None and not g.function.pieces and _closed_form(g) is None


class Evaluator:
    """The values of formulas in a probe. A variable or a multiplier is a cvxpy variable, unless `values` has it."""

    def __init__(self, probe: Probe, values: dict[Letter, Any] | None = None) -> None:
        self.probe, self.values = probe, dict(values or {})
        self.needed: list[cp.Constraint] = []  # by the named functions

    def problem(self, problem: Problem) -> cp.Problem:
        objective = reduce(add, map(self, problem.terms), cp.Constant(0.0))
        constraints = []
        for relation in problem.constraints:
            for sign, (a, b) in self.sides(relation):
                a = a if _is_cvxpy(a) else cp.Constant(a)
                constraints.append(_COMPARISONS[sign[0]](a, b))
        return cp.Problem((cp.Minimize if problem.sense > 0 else cp.Maximize)(objective), constraints + self.needed)

    def sides(self, relation: Relation) -> list[tuple[str, tuple[Any, Any]]]:
        return list(zip(relation.signs, pairwise(self(side, relation.domain) for side in relation.sides), strict=True))

    def solution(self) -> dict[Letter, Any]:
        return {letter: np.zeros(x.shape) if x.value is None else x.value for letter, x in self.values.items()}

    def vector(self, e: Expr, domain: Domain) -> Any:
        value = self(e, domain)
        return value if np.shape(value) else _times(np.ones(len(domain.ids(self.probe))), value)

    def at(self, body: Expr, t: Any) -> Any:
        """A formula in T and the parameters, at these values of T."""
        argument = Letter.of("t", "variable")
        return Evaluator(self.probe, {argument: t})(body.xreplace({al.T: argument}))

    def __call__(self, e: Expr, domain: Domain = ONE) -> Any:
        """A number, or a vector with an entry for each member of the domain."""
        if e.is_number:
            return np.float64(e)
        if isinstance(e, Letter):
            return self._letter(e, domain)
        if isinstance(e, al.Total):
            return self._total(*e.args)
        if isinstance(e, al.Largest):
            x = self.vector(*e.args)
            return cp.max(x) if _is_cvxpy(x) else np.max(x)
        if isinstance(e, al.Product):
            return self._block(e.args[0], domain, e.args[2]) @ self.vector(*e.args[1:])
        if isinstance(e, al.Adjoint):
            return self._block(e.args[0], e.args[2], domain).T @ self.vector(*e.args[1:])
        if isinstance(e, al.Gram):
            Phi, v, rows, offset = e.args
            features = al.Total(al.Square(al.Adjoint(Phi, v, rows)), Phi.columns)
            return self(features + offset * al.Square(al.Total(v, rows)))
        if isinstance(e, al.Norm):
            return self._norm(e)
        if isinstance(e, al.Call):
            return self._call(e.args[0], e.args[1], domain)
        args = [self(arg, domain) for arg in e.args]
        if e.is_Add or e.is_Mul:
            return reduce(add if e.is_Add else _times, sorted(args, key=_is_cvxpy))
        if e.is_Pow:
            return cp.power(*args, approx=False) if _is_cvxpy(*args) else args[0] ** args[1]
        in_cvxpy, in_numpy = _ENTRYWISE[type(e)]
        return in_cvxpy(*args) if _is_cvxpy(*args) else in_numpy(*args)

    def _call(self, g: Letter, argument: Expr, domain: Domain) -> Any:
        x = self(argument, domain)
        if _is_cvxpy(x) and (body := _closed_form(g)) is not None:
            sign = -1 if g.function.primal.function.slopes[1] == 0 else 1  # cvxpy's powers are of positive numbers
            bound = cp.Variable(x.shape)  # the formula itself has no value a round-off outside its domain
            self.needed.append(bound >= self.at(body.xreplace({al.T: sign * al.T}), sign * x))
            return bound
        function = self.function(g)
        if not _is_cvxpy(x):
            return function(np.clip(x, *function.domain))
        if not x.is_affine():  # cvxpy has found the declared function monotone here, but cannot see that in pieces
            x, bounded = cp.Variable(x.shape), x
            self.needed.append(x >= bounded if bounded.is_convex() else x <= bounded)
        value, needed = function.elementwise(x if x.ndim else cp.reshape(x, (1,), order="F"))
        self.needed += needed
        return value if x.ndim else cp.sum(value)

    def _letter(self, x: Letter, domain: Domain) -> Any:
        if x.cases and x not in self.values:
            for body, part in x.cases:
                if part is ONE or part.covers(domain):
                    return self(body, domain)
            spread = np.eye(len(domain.ids(self.probe)))
            parts = ((body, part) for body, part in x.cases if domain.covers(part))
            return reduce(add, (spread[:, domain.places(d, self.probe)] @ self.vector(body, d) for body, d in parts))
        if x.value is None and x not in self.values:
            self.values[x] = cp.Variable(() if x.domain is ONE else len(x.domain.ids(self.probe)), name=x.name + x.tag)
        value = self.values[x] if x in self.values else np.asarray(x.value(self.probe), float)[()]
        return value if x.domain in (ONE, domain) else value[x.domain.places(domain, self.probe)]

    def _block(self, M: Letter, rows: Domain, columns: Domain) -> Any:
        return M.value(self.probe)[np.ix_(M.domain.places(rows, self.probe), M.columns.places(columns, self.probe))]

    def _total(self, e: Expr, domain: Domain) -> Any:
        weight, call = al.split(e, lambda factor: isinstance(factor, al.Call))
        if isinstance(call, al.Call) and _is_bare_conjugate(call.args[0]):
            g, argument = call.args
            if _is_cvxpy(s := self.vector(argument, domain)):
                C = self.vector(weight, domain)
                value, needed = self.function(g.function.primal).conjugate_total(cp.multiply(C, s), C)
                self.needed += needed
                return value
        if isinstance(e, al.Square) and _is_cvxpy(x := self.vector(e.args[0], domain)) and x.is_affine():
            return cp.sum_squares(x)
        x = self.vector(e, domain)
        return cp.sum(x) if _is_cvxpy(x) else np.sum(x)

    def _norm(self, e: al.Norm) -> Any:
        p, blocks = e.args[0], [self.vector(*block) for block in e.blocks]
        stack = cp.hstack(blocks)
        if isinstance(p, al.MatrixNorm):
            places = p.places(self.probe)
            matrix = cp.reshape(stack[places.ravel()], places.shape, order="C")
            norm = cp.normNuc(matrix) if p.name == "nuclear" else cp.sigma_max(matrix)
        else:
            norm = cp.norm(stack, float(p))
        return norm if _is_cvxpy(*blocks) else norm.value

    def function(self, letter: Letter) -> ConvexFunction:
        """A named function, from its printed pieces if it has some."""
        named = letter.function
        if not named.pieces:
            return self.function(named.primal).conjugate() if named.primal else named.numeric(self.probe)
        pieces = np.array([[self(x) for x in piece] for piece in named.pieces.pieces])
        low, high = pieces[0, 0], pieces[-1, 1]
        pieces = pieces[pieces[:, 0] < pieces[:, 1]] if low < high else pieces[:1]
        return plq.from_pieces(pieces[1:, 0], pieces[:, 2:]).restrict(low, high)
