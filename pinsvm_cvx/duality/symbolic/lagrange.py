"""The Lagrangian of a reduced primal, its dual, and the conditions that tie their solutions together.

A term g(u) whose argument is not a variable gets a variable u and a multiplier λ for its definition. An equality or a
one-sided bound gets a multiplier of its own. Every variable x then stands in the Lagrangian as g(x) − p·x, where p is
linear in the multipliers and g is 0 if x is free. The minimum over x is −g*(p), and it is attained where p ∈ ∂g(x).
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, Relation
from pinsvm_cvx.duality.symbolic.conditions import Duality, Implication, Subgradient, balanced, plain, rearranged
from pinsvm_cvx.duality.symbolic.functions import features_of
from pinsvm_cvx.duality.symbolic.pieces import ZERO, NamedFunction, Piece, Pieces
from pinsvm_cvx.duality.symbolic.recognition import Recogniser
from pinsvm_cvx.duality.symbolic.recovery import isolated, recover
from pinsvm_cvx.duality.symbolic.reduction import Cone, Reduced, Term, leading
from pinsvm_cvx.duality.symbolic.simplifying import simplified

_MULTIPLIERS = "lambda alpha beta mu theta nu kappa omega sigma pi"


class Dualiser:
    """Works out the `result`, step by step, in its constructor.

    Attributes
    ----------
    slopes
        The Lagrangian's linear coefficient of each variable, as summands on their domains.
    gain
        The terms of the dual's objective.
    eliminable
        The multipliers that a constraint of the dual may fix.
    """

    def __init__(self, reduced: Reduced, known: Recogniser) -> None:
        self.known, self.names = known, known.names
        self.result = result = Duality()
        self.slopes: dict[Letter, list[tuple[Expr, Domain]]] = defaultdict(list)
        self.gain: list[Expr] = []
        self.eliminable: list[Letter] = []
        self.curves: dict[Pieces, Letter] = {}

        # The Lagrangian. One term of each bare variable, such as ½w², stays as it is and needs no multiplier.
        own: dict[Letter, Term] = {}
        for term in sorted(reduced.terms, key=lambda term: term.is_constraint):
            if isinstance(term.u, Letter) and not term.u.cases and term.u.domain is term.domain:
                own.setdefault(term.u, term)
        for x, term in own.items():
            self._state(term, x)
        for domain, cost in reduced.linear.items():
            if (cost := al.total(cost, domain)) != 0:
                result.primal.terms.append(cost)
                result.lagrangian.append(cost)
                self._differentiate(cost, sp.S.One, ONE)
        defined = []
        for term, u, multiplier in self._lettered([term for term in reduced.terms if term not in own.values()]):
            if u is None:
                self._take_constraint(term, multiplier)
            else:
                defined.append((self._define(term, u, multiplier), u, multiplier))
        for cone in reduced.cones:
            self._take_cone(cone)

        # Its minimum over each variable, with w and b first.
        function_values = [x for x in self.slopes if x.cases]
        for values in function_values:
            self._pass_to_the_weights(values)
        for x in sorted({*self.slopes, *own}, key=lambda x: (x.name != "w", x.name != "b", x.dummy_index)):
            self._minimise(x, own.get(x), al.collected(-self._gathered(self.slopes[x], x.domain)))
        for term, u, multiplier in defined:
            self._minimise(u, term, multiplier)

        result.dual = simplified(sp.Add(*self.gain), result.dual.constraints, self.eliminable, known)
        result.slackness = [s for s in result.slackness if s.conclusion.sides[0] != s.conclusion.sides[1]]
        recover(result, function_values)

    def _named(self, pieces: Pieces) -> Letter:
        if pieces not in self.curves:
            self.curves[pieces] = self.names.fresh("g h psi chi", "function", function=NamedFunction(pieces))
        return self.curves[pieces]

    def _value(self, term: Term, x: Expr) -> Expr:
        if not term.pieces:
            return term.weight * al.Call(term.function, x) + term.tilt * x
        formula = term.pieces.formula(x)
        return term.weight * (al.Call(self._named(term.pieces), x) if formula is None else formula) + term.tilt * x

    def _state(self, term: Term, x: Expr) -> None:
        """Put a term into the primal and the Lagrangian, as a function of x."""
        if not term.is_constraint:
            value = sp.Add(*(al.summed(part, term.domain) for part in sp.Add.make_args(self._value(term, x))))
            self.result.primal.terms.append(value)
            self.result.lagrangian.append(value)
        if term.pieces and (bounds := Relation.between(term.pieces.domain[0], x, term.pieces.domain[1], term.domain)):
            self.result.primal.constraints.append(bounds)

    def _lettered(self, terms: list[Term]) -> list[tuple[Term, Letter | None, Letter]]:
        """Each term with the letters of its argument, unless it needs none, and of its multiplier.

        Terms on the two classes share their letters, as one vector over all rows. Terms that differ only in the
        subscripts of their letters get one letter with subscripts.
        """
        found: list[tuple[Term, Any, Letter]] = []
        classes, rows = self.known.classes, self.known.rows
        groups = sp.sift(sorted(terms, key=lambda term: term.is_constraint), self._shape)
        for group in groups.values():
            term = group[0]
            alike = (x for x in found if _kind(x[0]) == _kind(term) and x[2].domain is not rows and len(group) == 1)
            twin = next((x for x in alike if len(classes) == 2 and {x[0].domain, term.domain} == set(classes)), None)
            if twin:
                for letter in filter(None, twin[1:]):
                    letter.domain = rows
                found.append((term, *twin[1:]))
                continue
            arguments = [None] * len(group) if _is_plain_bound(term) else self._letters("u r t p", "variable", group)
            found += zip(group, arguments, self._letters(_MULTIPLIERS, "multiplier", group), strict=True)
        self.eliminable += [multiplier for term, _, multiplier in found if term.domain is ONE]
        return found

    def _shape(self, term: Term) -> Any:
        """Equal for terms that differ only in subscripts."""
        formulas = sp.Tuple(
            term.u, term.weight, *(x for piece in term.pieces.pieces for x in piece) if term.pieces else ()
        )
        stems = {x: sp.Symbol(x.name) for x in formulas.atoms(Letter) if x.tag}
        is_a_class = len(self.known.classes) > 2 and term.domain in self.known.classes
        return formulas.xreplace(stems), term.function, "a class" if is_a_class else term.domain

    def _letters(self, choices: str, role: str, group: list[Term]) -> list[Letter]:
        """A letter for each term of a group. They differ in a subscript: that of their functions, or else a number."""
        stem = self.names.fresh(choices, role, domain=group[0].domain)
        if len(group) == 1:
            return [stem]
        tags = [getattr(leading(al.linear(term.u)), "tag", "") for term in group]
        if "" in tags or len(set(tags)) < len(tags):
            tags = [str(k + 1) for k in range(len(group))]
        return [
            self.names.own(stem.name, role, ",".join(filter(None, (stem.tag, tag))), domain=term.domain)
            for tag, term in zip(tags, group, strict=True)
        ]

    def _define(self, term: Term, u: Letter, multiplier: Letter) -> Term:
        """Name the term's argument u, and add λ·(argument − u) to the Lagrangian."""
        if term.pieces and term.tilt == 0 and term.pieces.conjugate().domain[1] == 0:  # so that λ ≥ 0
            term = replace(term, u=-term.u, pieces=term.pieces.after(Pieces.line(-sp.S.One, ZERO, self.known.range)))
        u.cases = [*u.cases, (term.u, term.domain)]
        self._state(term, u)
        self.result.multipliers.append((multiplier, Relation.of(u, "=", term.u, term.domain)))
        self.result.lagrangian.append(al.summed(multiplier * sp.Add(term.u, -u), term.domain))
        self._differentiate(term.u, multiplier, term.domain)
        return term

    def _take_constraint(self, term: Term, multiplier: Letter) -> None:
        """e ≤ 0 has a multiplier λ ≥ 0, e = 0 has a free one, and each adds λ·e."""
        result, domain, (low, high) = self.result, term.domain, term.pieces.domain  # type: ignore[union-attr]
        e = low - term.u if high == sp.oo else term.u - high
        constraint, is_tight = isolated(e, "=" if low == high else "<=", domain), isolated(e, "=", domain)
        result.primal.constraints.append(constraint)
        result.multipliers.append((multiplier, constraint))
        result.lagrangian.append(al.summed(multiplier * e, domain))
        self._differentiate(e, multiplier, domain)
        is_active = None if low == high else Relation.of(multiplier, ">", 0, domain)
        result.equations.append(Implication(is_active, is_tight))
        if is_active:
            result.cones.append(Relation.of(multiplier, ">=", 0, domain))
            result.dual.constraints.append(result.cones[-1])
            result.slackness.append(Implication(is_active, is_tight))
            result.slackness.append(Implication(isolated(e, "<", domain), Relation.of(multiplier, "=", 0, domain)))

    def _take_cone(self, cone: Cone) -> None:
        """‖v‖ ≤ t has the multipliers (θ, α) with ‖θ‖_* ≤ α, and adds θ·v − αt."""
        p = cone.norm.args[0]
        if isinstance(p, al.MatrixNorm):
            q = al.MatrixNorm.of("spectral" if p.name == "nuclear" else "nuclear", p.places)
        else:
            q = p / (p - 1)
        alpha = self.names.fresh("alpha beta kappa omega", "multiplier")
        thetas = [self.names.fresh("theta sigma psi pi", "multiplier", domain=domain) for _, domain in cone.norm.blocks]
        inner = sp.Add(*(al.summed(theta * v, d) for theta, (v, d) in zip(thetas, cone.norm.blocks, strict=True)))
        for theta, (v, domain) in zip(thetas, cone.norm.blocks, strict=True):
            self._differentiate(v, theta, domain)
        self._differentiate(-cone.bound, alpha, ONE)
        self.eliminable += [*thetas, alpha]
        self.result.primal.constraints.append(Relation.of(cone.norm, "<=", cone.bound))
        self.result.lagrangian += [inner, -alpha * cone.bound]
        self.result.multipliers += [(x, self.result.primal.constraints[-1]) for x in (*thetas, alpha)]
        self.result.cones.append(Relation.of(al.Norm(q, *(x for t in thetas for x in (t, t.domain))), "<=", alpha))
        self.result.dual.constraints.append(self.result.cones[-1])
        self.result.slackness.append(Implication(None, Relation.of(inner, "=", alpha * cone.bound)))
        if p == 2:
            for theta, (v, domain) in zip(thetas, cone.norm.blocks, strict=True):
                aligned = Relation.of(v, "=", cone.bound * theta / alpha, domain)
                self.result.equations.append(Implication(Relation.of(alpha, ">", 0), aligned))

    def _differentiate(self, e: Expr, weight: Expr, domain: Domain) -> None:
        """Take Σ weight·e into the Lagrangian, for an affine e."""
        for key, coefficient in al.linear(e).items():
            factor = weight * coefficient
            if key == 1:
                self.gain.append(al.total(factor, domain))
            elif isinstance(key, al.Total):
                self._differentiate(key.args[0], al.total(factor, domain), key.args[1])
            elif isinstance(key, al.Product):
                self._differentiate(key.args[1], _adjoint(key.args[0], factor, domain), key.args[2])
            elif key.domain is ONE:
                self.slopes[key].append((al.total(factor, domain), ONE))
            else:
                self.slopes[key].append((factor, domain))

    def _cases(self, parts: list[tuple[Expr, Domain]]) -> list[tuple[Expr, Domain]]:
        """The sum of vectors on several domains, as formulas on domains that do not overlap."""
        if len({domain for _, domain in parts}) == 1:
            return [(al.collected(sp.Add(*(e for e, _ in parts))), parts[0][1])]
        cells = sorted({cell for _, domain in parts for cell in domain.cells}, key=lambda cell: cell.dummy_index)
        sums = {cell: sp.expand(sp.Add(*(e for e, domain in parts if domain.covers(cell)))) for cell in cells}
        y, classes = self.known.y, self.known.classes
        if y is not None and y.is_sign and set(classes) <= set(cells):
            plus, minus = (sums[cell].xreplace({y: sign}) for cell, sign in zip(classes, (1, -1), strict=True))
            both = sp.expand((plus + minus + y * (plus - minus)) / 2)
            if len(sp.Add.make_args(both)) <= max(len(sp.Add.make_args(e)) for e in (plus, minus)):
                sums = {self.known.rows: both} | {cell: e for cell, e in sums.items() if cell not in classes}
        return [(al.collected(e), cell) for cell, e in sums.items()]

    def _gathered(self, parts: list[tuple[Expr, Domain]], domain: Domain, tag: str = "") -> Expr:
        """One formula on the whole domain, which may be a new letter."""
        cases = self._cases(parts) if parts else [(ZERO, domain)]
        if cases[0][1] is domain:
            return cases[0][0]
        covered = {cell for _, part in cases for cell in part.cells}
        cases += [(ZERO, cell) for cell in sorted(domain.cells - covered, key=lambda cell: cell.dummy_index)]
        return -self.names.own("v", "multiplier", tag, domain=domain, cases=[(-e, part) for e, part in cases])

    def _pass_to_the_weights(self, values: Letter) -> None:
        """With the slope −v in f's values, w has the slope −Σ v_i φ(x_i), and b has −Σ v_i."""
        parts, f = self.slopes.pop(values), values.function
        cases = self._cases(parts)
        candidates = (d for d in (cases[0][1], *self.known.domains) if all(d.covers(part) for _, part in cases))
        domain = min(candidates, key=lambda d: len(d.cells))
        v = al.collected(-self._gathered(parts, domain, f.w.tag))
        if v.is_Add:
            v = self.names.own("v", "multiplier", f.w.tag, domain=domain, cases=[(v, domain)])
        self.slopes[f.w].append((-_adjoint(features_of(values), v, domain), f.w.domain))
        if f.b != 0:
            self.slopes[f.b].append((-al.summed(v, domain), ONE))

    def _minimise(self, x: Letter, term: Term | None, p: Expr) -> None:
        """Minimise term(x) − p·x over x. That gives the dual a conjugate and a box for p, and x its conditions."""
        result = self.result
        if term is None:
            result.stationarity.append((x, balanced(p, "=", ZERO, x.domain)))
            result.dual.constraints.append(Relation.of(p, "=", 0, x.domain))
            result.unsolved.append(x)
            return
        weight, domain, shifted = term.weight, term.domain, p - term.tilt
        conjugate = term.pieces.conjugate() if term.pieces else None
        value = conjugate.formula(shifted, weight) if conjugate else None
        if value is None:
            value = weight * al.Call(_conjugate_of(self._letter_of(term), conjugate), al.collected(shifted / weight))
        self.gain.append(-sp.Add(*(al.total(plain(part), domain) for part in sp.Add.make_args(value))))

        low, high = conjugate.domain if conjugate else self._letter_of(term).function.slopes
        box = Relation.between(term.scaled(low), p, term.scaled(high), domain)
        if box:
            box = rearranged(box)
            result.dual.constraints.append(box)

        if conjugate and term.pieces:
            self._add_slackness(x, term, term.pieces, conjugate, p)
            if len(conjugate.pieces) == 1 and not box and conjugate.pieces[0].a != 0:  # a parabola, so p gives x
                solution = _argument_for(conjugate.pieces[0], term, p)
                result.stationarity.append((x, Relation.of(x, "=", solution, domain)))
                if not x.cases:
                    result.equations.pop()
                    result.solved[x] = solution
                return
        if not x.cases:
            result.unsolved.append(x)
        if box and term.pieces and len(term.pieces.pieces) == 1 and term.pieces.is_linear:  # the box says it all
            result.stationarity.append((x, box))
        else:
            result.stationarity.append((x, Subgradient(shifted, weight, self._letter_of(term), x, domain, box)))

    def _letter_of(self, term: Term) -> Letter:
        return term.function or self._named(term.pieces)  # type: ignore[arg-type]

    def _add_slackness(self, x: Letter, term: Term, pieces: Pieces, conjugate: Pieces, p: Expr) -> None:
        """Inside a piece of the conjugate, p gives x. Inside a straight piece of the term, x gives p."""
        result, domain = self.result, term.domain
        for piece in conjugate.pieces:
            if piece.low == piece.high:
                continue
            inside = Relation.between(term.scaled(piece.low), p, term.scaled(piece.high), domain, "<")
            if inside and len(inside.signs) == 1:
                inside = rearranged(inside)
            solution = _argument_for(piece, term, p)
            result.equations.append(Implication(inside, Relation.of(term.u, "=", solution, domain)))
            if inside:
                result.slackness.append(Implication(inside, Relation.of(x, "=", solution, domain)))
        for piece in pieces.pieces:
            if piece.a == 0 and piece.low != piece.high:
                inside = Relation.between(piece.low, x, piece.high, domain, "<")
                result.slackness.append(Implication(inside, balanced(p, "=", term.scaled(piece.b), domain)))


def _argument_for(piece: Piece, term: Term, p: Expr) -> Expr:
    """The argument at which the term has the slope p, which is the slope of this piece of its conjugate."""
    return al.collected(2 * piece.a * (p - term.tilt) / term.weight + piece.b)


def _is_plain_bound(term: Term) -> bool:
    """Whether it is an equality or a one-sided bound."""
    if not (term.is_constraint and term.pieces):
        return False
    low, high = term.pieces.domain
    return low == high or (low == -sp.oo) != (high == sp.oo)


def _kind(term: Term) -> tuple[bool, bool]:
    return term.is_constraint, _is_plain_bound(term)


def _conjugate_of(function: Letter, pieces: Pieces | None) -> Letter:
    named = function.function
    if named.conjugate is None:
        named.conjugate = Letter.of(
            function.name, "function", tag=function.tag, function=NamedFunction(pieces, primal=function)
        )
    return named.conjugate


def _adjoint(M: Letter, e: Expr, domain: Domain) -> Expr:
    fixed, varying = al.split(e, al.varies)
    return fixed * al.Adjoint(M, varying, domain)
