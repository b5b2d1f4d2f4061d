"""A declared problem as indexed formulas.

Each node of cvxpy's tree is read from the top down: given some of its entries, which make up a vector on a domain, find
their formula. Nodes and entries differ from probe to probe, and the formula is the same.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import cvxpy as cp
import numpy as np
import sympy as sp
from cvxpy.constraints import Equality, Inequality
from scipy import sparse

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, NoShortForm, Problem, Relation
from pinsvm_cvx.duality.symbolic.functions import FEATURES, FunctionLetters, LossLetters, points_of
from pinsvm_cvx.duality.symbolic.probes import SLOPE, PerProbe, Probe
from pinsvm_cvx.duality.symbolic.recognition import Recogniser, literal
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.atom import LossAtom
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import Selection, matrix
from pinsvm_cvx.modeling.expressions import Node, constant
from pinsvm_cvx.modeling.linear_atoms import broadcast, linear_maps, reduced_entries
from pinsvm_cvx.modeling.norms import STACKS
from pinsvm_cvx.modeling.parsing import attribute_bounds, other_attributes
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.cvxpy_internals import (
    AddExpression,
    DivExpression,
    Elementwise,
    HuberAtom,
    Pnorm,
    Power,
    QuadForm,
    Sum,
    multiply,
)

Entries = PerProbe[Array]  # places in a node's values, flattened column by column
Block = tuple[Entries, Domain]
_MOST_BLOCKS = 9  # a vector or matrix that always has so few entries or columns is written out one by one
_CURVES = {cp.exp: sp.exp(al.T), cp.log: sp.log(al.T), cp.logistic: sp.log(1 + sp.exp(al.T))}
_FIRST = PerProbe(lambda _: np.zeros(1, int))


def _flat(node: Node) -> Array:
    return np.broadcast_to(constant(node), node.size)


def _child(node: PerProbe[Node], j: int) -> PerProbe[Node]:
    return node.then(lambda atom: atom.args[j])


class Reader:
    """Reads the parts of one model, with letters that they share."""

    def __init__(self, known: Recogniser) -> None:
        self.known, self.first, self.losses = known, known.probes[0], LossLetters(known)
        whole = PerProbe(lambda probe: probe.statement.whole)
        self.variables: dict[int, list[tuple[Letter, Entries, PerProbe[Node]]]] = {}  # by the id in the first probe
        variables = [whole.then(lambda part, k=k: part.variables[k]) for k in range(len(whole(self.first).variables))]
        functions = [whole.then(lambda part, k=k: part.functions[k]) for k in range(len(whole(self.first).functions))]
        self.functions: list[FunctionLetters] = []
        # Letters are given out in this order, so that a name that the user chose is never taken already.
        is_named = {v: v(self.first).name() != f"var{v(self.first).id}" for v in variables}
        for variable in filter(is_named.get, variables):
            self._take(variable, partial(known.names.own, variable(self.first).name()))
        self.functions = [FunctionLetters(function, known) for function in functions]
        for variable in (variable for variable in variables if not is_named[variable]):
            choices = "xi eta zeta chi psi" if variable(self.first).size > 1 else "t r rho"
            self._take(variable, lambda role, tag, choices=choices, **facts: known.names.fresh(choices, role, **facts))

    def _take(self, variable: PerProbe[Node], letter: Callable[..., Letter]) -> None:
        """Give a declared variable a letter for each of its blocks."""
        first = variable(self.first)
        if attributes := other_attributes(first):
            raise NoShortForm(f"it has a variable with the attribute {attributes[0]}")
        blocks = self.blocks(variable)
        self.variables[first.id] = [
            (letter("variable", str(k + 1) if len(blocks) > 1 else "", domain=domain), entries, variable)
            for k, (entries, domain) in enumerate(blocks)
        ]

    def problem(self, k: int) -> Problem:
        """Part k, as it was declared."""
        part = PerProbe(lambda probe: probe.parts[k])
        problem = Problem(part(self.first).sense, [])
        for j in range(len(part(self.first).terms)):
            term = part.then(lambda part, j=j: part.terms[j])
            weight = self.known.number(term.then(lambda term: term[0] * problem.sense))
            problem.terms.append(weight * self.read(term.then(itemgetter(1)), _FIRST, ONE))
        for j in range(len(part(self.first).constraints)):
            problem.constraints += self._constraint(part.then(lambda part, j=j: part.constraints[j][1]))
        for variable in part(self.first).variables:
            for letter, entries, node in self.variables[variable.id]:
                for j, (side, _) in enumerate(attribute_bounds(variable)):
                    ends = PerProbe(partial(_bound_on, node, j, entries))
                    if not (end := self.known.array(ends, letter.domain)).is_infinite:
                        problem.constraints.append(Relation.of(letter, "<=" if side > 0 else ">=", end, letter.domain))
        problem.terms = [term for term in problem.terms if term != 0]
        return problem

    def _constraint(self, node: PerProbe[Node]) -> list[Relation]:
        if not isinstance(node(self.first), Equality | Inequality):
            raise NoShortForm(f"it has a constraint of the type {type(node(self.first)).__name__}")
        found, difference = [], node.then(lambda constraint: constraint.expr)
        for entries, domain in self.blocks(difference):
            left, right = (self._broadcast(_child(node, j), difference, entries, domain) for j in (0, 1))
            if left == -sp.oo or right == sp.oo:
                continue
            if isinstance(node(self.first), Equality):
                found.append(Relation.of(left, "=", right, domain))
            elif not al.has_variables(left) or (
                isinstance(right, Letter) and al.has_variables(right) and not right.cases
            ):
                found.append(Relation.of(right, ">=", left, domain))
            else:
                found.append(Relation.of(left, "<=", right, domain))
        return found

    def blocks(self, node: PerProbe[Node]) -> list[Block]:
        """The vectors that a node's entries make up: one vector, the parts of a stack, or the lines of a matrix."""
        first, known, size = node(self.first), self.known, node.then(lambda atom: atom.size)
        everything = size.then(np.arange)
        kernel_weights = {f.function(self.first).w.id for f in self.functions if f.kind == "kernel"}
        if isinstance(first, cp.Variable) and first.id in kernel_weights:
            return [(everything, FEATURES)]
        if isinstance(first, STACKS) and not first.is_constant():
            maps = node.then(linear_maps)
            return [
                (PerProbe(partial(_moved, maps, j, entries)), domain)
                for j in range(len(first.args))
                for entries, domain in self.blocks(_child(node, j))
            ]
        if any(variable.id in kernel_weights for variable in first.variables()):
            for j, arg in enumerate(first.args):
                if not arg.is_constant() and first.size == arg.size > 1:
                    return self.blocks(_child(node, j))
        domain, most = known.domain_of(size), max(_MOST_BLOCKS, len(known.classes))
        if not domain and first.ndim == 2:
            numbered = node.then(lambda atom: np.arange(atom.size).reshape(atom.shape, order="F"))
            for lines in (numbered.then(np.transpose), numbered):
                count, length = lines.then(len), lines.then(lambda table: table.shape[1])
                if known.is_fixed(count) and count(self.first) <= most and (own := known.domain_of(length)):
                    return [(lines.then(itemgetter(k)), own) for k in range(count(self.first))]
        if not domain and known.is_fixed(size) and first.size <= most:
            return [(everything.then(itemgetter([k])), ONE) for k in range(first.size)]
        return [(everything, domain or known.domain_of(size, create=True))]

    def _vectors(self, node: PerProbe[Node]) -> list[tuple[Expr, Domain]]:
        return [(self.read(node, entries, domain), domain) for entries, domain in self.blocks(node)]

    def _broadcast(self, arg: PerProbe[Node], node: PerProbe[Node], entries: Entries, domain: Domain) -> Expr:
        return self.read(arg, PerProbe(lambda p: broadcast(arg(p), node(p)).numbered()[entries(p)]), domain)

    def read(self, node: PerProbe[Node], entries: Entries, domain: Domain) -> Expr:
        """The formula of these entries of a node, which make up a vector on the domain."""
        first, known = node(self.first), self.known
        if domain is not ONE and known.everywhere(lambda probe: not np.ptp(entries(probe))):
            entries, domain = entries.then(itemgetter([0])), ONE
        if first.is_complex():
            raise NoShortForm("it has complex numbers")
        if isinstance(first, cp.Parameter) and first.name() == SLOPE:
            values = PerProbe(lambda probe: _flat(node(probe))[entries(probe)])
            return known.names.fresh("delta", "data", domain=domain, value=values, is_slope=True)
        if first.is_constant():
            return known.array(PerProbe(lambda probe: _flat(node(probe))[entries(probe)]), domain)
        if isinstance(first, cp.Variable):
            return self._variable(node, entries, domain)
        if isinstance(first, AddExpression | multiply | DivExpression | Elementwise):
            args = [self._broadcast(_child(node, j), node, entries, domain) for j in range(len(first.args))]
            return self._entrywise(node, args)
        if isinstance(first, Sum | cp.max | cp.min) and not known.everywhere(lambda probe: node(probe).size == 1):
            members = node.then(reduced_entries)
            if known.is_fixed(members.then(lambda table: table.shape[1])):
                columns = (
                    PerProbe(lambda p, k=k: members(p)[entries(p), k]) for k in range(members(self.first).shape[1])
                )
                args = [self.read(_child(node, 0), column, domain) for column in columns]
                return sp.Add(*args) if isinstance(first, Sum) else _extreme(args, isinstance(first, cp.max))
        elif first.size == 1 and (found := self._reduction(node)) is not None:
            return found
        if not first.is_atom_affine() or not linear_maps(first):
            raise NoShortForm(f"it has the atom {type(first).__name__}")
        maps = node.then(linear_maps)
        return sp.Add(*(self._mapped(maps.then(itemgetter(j)), entries, domain) for j in range(len(maps(self.first)))))

    def _variable(self, node: PerProbe[Node], entries: Entries, domain: Domain) -> Expr:
        first, known = node(self.first), self.known
        for f in self.functions:
            if first is f.function(self.first).b:
                return f.b
            if first is f.function(self.first).w:
                return f.w if f.kind == "kernel" else self._picked(f.w, entries, domain)
            if any(first is values for values, _ in f.function(self.first).calls):
                rows = PerProbe(partial(_rows_called, f.function, node))
                picked = PerProbe(lambda probe, rows=rows: rows(probe)[entries(probe)])
                own = known.domain_of(rows.then(len), create=True)
                if known.known_points(picked, domain) or own is domain:
                    return f.at(known.points(picked, domain))
                return self._picked(f.at(known.points(rows, own)), entries, domain, own)
        for letter, own_entries, _ in self.variables[first.id]:
            if known.everywhere(lambda p, own=own_entries: np.isin(entries(p), own(p)).all()):
                return self._picked(
                    letter, PerProbe(lambda p, own=own_entries: np.searchsorted(own(p), entries(p))), domain
                )
        raise NoShortForm("it picks entries from several columns of a matrix variable")

    def _picked(self, x: Letter, places: Entries, domain: Domain, own: Domain | None = None) -> Expr:
        """These places of a letter on the domain `own`: the letter itself if its index picks them, or a product."""
        own = own or x.domain
        if own is ONE or (
            own.covers(domain) and self.known.everywhere(lambda p: np.array_equal(own.places(domain, p), places(p)))
        ):
            return x
        return self._product(PerProbe(lambda probe: np.eye(len(own.ids(probe)))[places(probe)]), x, own, domain)

    def _mapped(self, pair: PerProbe[Any], entries: Entries, domain: Domain) -> Expr:
        """These entries of A·arg."""
        arg, A, known = pair.then(itemgetter(0)), pair.then(itemgetter(1)), self.known
        if isinstance(A(self.first), Selection):
            source = PerProbe(lambda probe: A(probe).numbered()[entries(probe)])
            factor = PerProbe(lambda probe: np.broadcast_to(A(probe).factor, A(probe).shape[0])[entries(probe)])
            if known.everywhere(lambda probe: not factor(probe).any()):
                return sp.S.Zero
            if known.everywhere(lambda probe: factor(probe).all()):
                return known.array(factor, domain) * self.read(arg, source, domain)
        rows = PerProbe(lambda probe: sparse.csr_array(matrix(A(probe)))[entries(probe)])
        terms = []
        for own_entries, own in self.blocks(arg):
            block = PerProbe(lambda probe, own_entries=own_entries: rows(probe)[:, own_entries(probe)])
            if not known.everywhere(lambda probe, block=block: not block(probe).count_nonzero()):
                terms.append(self._product(block, self.read(arg, own_entries, own), own, domain))
        return sp.Add(*terms)

    def _product(self, M: PerProbe[Any], e: Expr, over: Domain, domain: Domain) -> Expr:
        """M·e, from the domain `over` to `domain`. A diagonal M stays sparse, for the sake of large samples."""
        known, diagonal = self.known, M.then(lambda A: A.diagonal())
        if domain is ONE:
            return al.summed(known.array(M.then(lambda A: dense(A)[0]), over) * e, over)
        if over is ONE:
            return known.array(M.then(lambda A: dense(A).ravel()), domain) * e
        if over is domain and known.everywhere(lambda p: (M(p) != 0).sum() == np.count_nonzero(diagonal(p))):
            return known.array(diagonal, domain) * e
        if not al.is_affine(e):
            raise NoShortForm("it multiplies a matrix by terms that are not affine")
        return al.Product(known.matrix(M.then(dense), domain, over, "a matrix that the declaration computes"), e, over)

    def _entrywise(self, node: PerProbe[Node], args: list[Expr]) -> Expr:
        first = node(self.first)
        if isinstance(first, AddExpression):
            return self._sum(sp.Add(*args))
        if isinstance(first, multiply | DivExpression):
            return args[0] * args[1] if isinstance(first, multiply) else args[0] / args[1]
        if isinstance(first, cp.maximum | cp.minimum):
            return _extreme(args, isinstance(first, cp.maximum))
        if isinstance(first, cp.abs):
            return al.Absolute(*args)
        if isinstance(first, LossAtom):
            return al.Call(self.losses.of(node.then(lambda atom: atom.loss)), *args)
        if isinstance(first, HuberAtom):
            return al.Call(self.losses.huber(self.known.number(node.then(lambda atom: constant(atom.M)))), *args)
        if isinstance(first, Power) and self.known.everywhere(lambda probe: constant(node(probe).p) in (1, 2)):
            if isinstance(args[0], al.Norm) and args[0].args[0] == 2 and constant(first.p) == 2:
                return _sum_of_squares(args[0].blocks)
            return args[0] if constant(first.p) == 1 else al.Square(*args)
        if len(args) > 1:
            raise NoShortForm(f"it has the atom {type(first).__name__}")
        return self._smooth(node, args[0])

    def _smooth(self, node: PerProbe[Node], e: Expr) -> Expr:
        """A curved atom of e, as a loss. A power of max(e, 0) or of |e| is one loss of e."""
        first = node(self.first)
        sign = 1 if first.is_atom_convex() else -1
        inner, body = (lambda u: u), _CURVES.get(type(first))
        if isinstance(first, Power):
            p, base = self.known.number(node.then(lambda atom: constant(atom.p))), al.T
            self.known.range.sign(p * (p - 1), is_strict=True)
            if first.p.value > 1 and isinstance(e, al.Absolute):
                inner, base, e = cp.abs, sp.Abs(al.T), e.args[0]
            elif first.p.value > 1 and isinstance(e, al.Maximum) and len(e.args) == 2 and 0 in e.args:
                inner, base, e = cp.pos, sp.Max(0, al.T), sp.Add(*e.args)
            body = base**p
        loss = node.then(lambda atom: Loss.from_cvxpy(lambda u: sign * atom.copy([inner(u)])))
        return sign * al.Call(self.losses.of(loss, None if body is None else sign * body), e)

    def _sum(self, e: Expr) -> Expr:
        """Products of several matrices with one vector, or with its parts, become one."""
        groups: dict[Any, list[tuple[Expr, Expr]]] = {}
        for term in sp.Add.make_args(e):
            factor, rest = term.as_coeff_Mul()
            if isinstance(rest, al.Product):
                groups.setdefault((rest.args[1], rest.args[0].domain), []).append((factor, rest))
        for (x, domain), group in groups.items():
            cells = frozenset().union(*(product.args[2].cells for _, product in group))
            if len(group) > 1 and (over := next((d for d in self.known.domains if d.cells == cells), None)):
                M = PerProbe(partial(_joined_matrix, group, over))
                e += self._product(M, x, over, domain) - sum(a * product for a, product in group)
        return e

    def _reduction(self, node: PerProbe[Node]) -> Expr | None:
        """A number that an atom makes of all its argument's entries."""
        first, arg = node(self.first), _child(node, 0)
        if isinstance(first, Sum):
            return sp.Add(*(al.summed(*vector) for vector in self._vectors(arg)))
        if isinstance(first, cp.quad_over_lin) and first.args[1].is_constant():
            return _sum_of_squares(self._vectors(arg)) / self.read(_child(node, 1), _FIRST, ONE)
        if isinstance(first, cp.norm1):
            return sp.Add(*(al.summed(al.Absolute(e), domain) for e, domain in self._vectors(arg)))
        if isinstance(first, cp.max | cp.min | cp.norm_inf):
            sign = -1 if isinstance(first, cp.min) else 1
            change = al.Absolute if isinstance(first, cp.norm_inf) else lambda e: sign * e
            largest = [al.Largest(change(e), d) if al.varies(e) else change(e) for e, d in self._vectors(arg)]
            return sign * _extreme(largest, True)
        if isinstance(first, Pnorm) and first.p > 1 and self.known.is_fixed(lambda probe: float(node(probe).p)):
            return al.Norm(literal(float(first.p)), *(x for vector in self._vectors(arg) for x in vector))
        if isinstance(first, cp.normNuc | cp.sigma_max):
            blocks = self.blocks(arg)
            order = PerProbe(lambda probe: np.argsort(np.concatenate([entries(probe) for entries, _ in blocks])))
            places = PerProbe(lambda probe: order(probe).reshape(arg(probe).shape, order="F"))
            kind = al.MatrixNorm.of("nuclear" if isinstance(first, cp.normNuc) else "spectral", places)
            return al.Norm(kind, *(x for entries, domain in blocks for x in (self.read(arg, entries, domain), domain)))
        if isinstance(first, QuadForm) and first.args[1].is_constant() and first.is_convex():
            domain = self.known.domain_of(arg.then(lambda x: x.size), create=True)
            root = node.then(lambda atom: (atom.args[0], _root(dense(atom.args[1].value))))
            return al.summed(al.Square(self._mapped(root, arg.then(lambda x: np.arange(x.size)), domain)), domain)
        return None

    def rule(self) -> tuple[PerProbe[Node], list[tuple[Entries, Expr]]] | None:
        """The rule on the training rows, with a formula for each of its columns; or None if it has no formula."""
        node = PerProbe(_rule_on_training_rows)
        try:
            columns = [(entries, self.read(node, entries, domain)) for entries, domain in self.blocks(node)]
        except (NoShortForm, KeyError):  # a function or variable that the rule alone uses
            return None
        arrays = [x for x in al.letters([e for _, e in columns], "data") if x.domain is not ONE]
        return None if set(arrays) - {self.known.diagonal} else (node, columns)


def _rule_on_training_rows(probe: Probe) -> Node:
    H = probe.statement.H
    H.is_stating = True  # so that its calls and norms are those of the problem
    try:
        return probe.statement.rule(probe.sample.X)
    finally:
        H.is_stating = False


def _rows_called(function: PerProbe[Any], values: PerProbe[Node], probe: Probe) -> Array:
    points = next(points for stand_in, points in function(probe).calls if stand_in is values(probe))
    return points_of(function(probe))[slice(probe.sample.m) if points is None else points]


def _joined_matrix(products: list[tuple[Expr, Expr]], over: Domain, probe: Probe) -> Array:
    """The one matrix, with columns in `over`, of a weighted sum of products."""
    spread = np.eye(len(over.ids(probe)))
    return np.sum([float(a) * x.args[0].value(probe) @ spread[over.places(x.args[2], probe)] for a, x in products], 0)


def _bound_on(variable: PerProbe[Node], j: int, entries: Entries, probe: Probe) -> Array:
    _, end = attribute_bounds(variable(probe))[j]
    return np.broadcast_to(end, variable(probe).size)[entries(probe)]


def _moved(maps: PerProbe[Any], j: int, entries: Entries, probe: Probe) -> Array:
    """Where entries of a stack's argument j stand in the stack."""
    selection = maps(probe)[j][1]
    places = np.flatnonzero(np.broadcast_to(selection.factor, selection.shape[0]))
    return places[np.argsort(selection.numbered()[places])][entries(probe)]


def _extreme(args: list[Expr], is_largest: bool) -> Expr:
    if len(args) == 1:
        return args[0]
    return al.Maximum(*args) if is_largest else -al.Maximum(*(-arg for arg in args))


def _sum_of_squares(vectors: list[tuple[Expr, Domain]]) -> Expr:
    return sp.Add(*(al.summed(al.Square(e) if al.has_variables(e) else e**2, domain) for e, domain in vectors))


def _root(P: Array) -> Array:
    eigenvalues, vectors = np.linalg.eigh(P)
    return (vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T
