"""The Lagrangian of a reduced primal, its dual, and the conditions that tie their solutions together.

A term g(u) whose argument is not a variable gets a variable u and a multiplier λ for its definition. Every variable
x then stands in the Lagrangian as g(x) − p·x, where p is linear in the multipliers and g is 0 if x is free. The
minimum over x is −g*(p), and it is attained where p ∈ ∂g(x).
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, Problem, Relation
from pinsvm_cvx.duality.symbolic.functions import features_of
from pinsvm_cvx.duality.symbolic.pieces import ZERO, Named, Pieces
from pinsvm_cvx.duality.symbolic.recognition import Recogniser
from pinsvm_cvx.duality.symbolic.reduction import Cone, Reduced, Term

_MULTIPLIERS = "lambda alpha beta mu theta nu kappa omega sigma pi"


@dataclass(frozen=True)
class Subgradient:
    """p ∈ weight·∂g(x) + tilt."""

    p: Expr
    term: Term
    function: Letter
    x: Letter


@dataclass(frozen=True)
class Implication:
    premise: Relation | None
    conclusion: Relation


@dataclass
class Duality:
    """Everything that is printed about one part of a model. `primal` is the reduced one, and always minimises.

    Attributes
    ----------
    stationarity
        For each variable, the condition for the Lagrangian's minimum over it.
    slackness
        What those conditions say at each kink and on each straight or curved piece.
    solved
        The variables that the dual's solution gives directly.
    equations
        The equations among `slackness`, which the other variables, the `unsolved` ones, solve.
    multipliers
        Each with the variable whose definition it belongs to, or with its cone.
    cones
        The dual cones in which the cones' multipliers lie.
    functions
        Each function, with what is known of its w and b put in.
    """

    primal: Problem = field(default_factory=lambda: Problem(1, []))
    lagrangian: list[Expr] = field(default_factory=list)
    stationarity: list[tuple[Letter, Relation | Subgradient]] = field(default_factory=list)
    dual: Problem = field(default_factory=lambda: Problem(-1, []))
    slackness: list[Implication] = field(default_factory=list)
    solved: dict[Letter, Expr] = field(default_factory=dict)
    equations: list[Implication] = field(default_factory=list)
    unsolved: list[Letter] = field(default_factory=list)
    multipliers: list[tuple[Letter, Letter | Relation]] = field(default_factory=list)
    cones: list[Relation] = field(default_factory=list)
    functions: list[Relation] = field(default_factory=list)

    @property
    def formulas(self) -> list[Expr]:
        relations = [c.conclusion for c in (*self.slackness, *self.equations)] + self.functions
        return [*self.lagrangian, *self.dual.formulas, *(side for relation in relations for side in relation.sides)]


class Dualiser:
    def __init__(self, reduced: Reduced, known: Recogniser) -> None:
        self.known, self.names, self.result = known, known.names, Duality()
        self.slopes: dict[Letter, list[tuple[Expr, Domain]]] = defaultdict(list)  # the Lagrangian's, in each variable
        self.gain: list[Expr] = []
        self.spare: list[Letter] = []  # the multipliers that an equality of the dual may eliminate
        self.curves: dict[Pieces, Letter] = {}
        own: dict[Letter, Term] = {}
        for term in sorted(reduced.terms, key=lambda term: term.is_constraint):
            if isinstance(term.u, Letter) and not term.u.cases and term.u.domain is term.domain:
                own.setdefault(term.u, term)
        for x, term in own.items():
            self._state(term, x)
        for domain, cost in reduced.linear.items():
            if (cost := al.total(cost, domain)) != 0:
                self.result.primal.terms.append(cost)
                self.result.lagrangian.append(cost)
                self._differentiate(cost, sp.S.One, ONE)
        defined = self._define([term for term in reduced.terms if term not in own.values()])
        for cone in reduced.cones:
            self._take_cone(cone)
        self.values = [x for x in self.slopes if x.cases]
        self._pass_to_the_weights()
        for x in sorted({*self.slopes, *own}, key=lambda x: (x.name != "w", x.name != "b", x.dummy_index)):
            self._minimise(x, own.get(x), al.collected(-self._gathered(self.slopes[x], x.domain)))
        for term, u, multiplier in defined:
            self._minimise(u, term, multiplier)
        self._finish()
        self._recover()

    def _named(self, pieces: Pieces) -> Letter:
        if pieces not in self.curves:
            self.curves[pieces] = self.names.fresh("g h", "function", function=Named(pieces))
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

    def _define(self, terms: list[Term]) -> list[tuple[Term, Letter, Letter]]:
        """Terms on the two classes share their letters, as one vector over all rows."""
        found: list[tuple[Term, Letter, Letter]] = []
        classes, rows = self.known.classes, self.known.rows
        for term in sorted(terms, key=lambda term: term.is_constraint):
            alike = (x for x in found if x[0].is_constraint == term.is_constraint and x[1].domain is not rows)
            twin = next((x for x in alike if len(classes) == 2 and {x[0].domain, term.domain} == set(classes)), None)
            if twin:
                _, u, multiplier = twin
                u.domain = multiplier.domain = rows
            else:
                u = self.names.fresh("u r t p", "variable", domain=term.domain)
                multiplier = self.names.fresh(_MULTIPLIERS, "multiplier", domain=term.domain)
                self.result.multipliers.append((multiplier, u))
                self.spare += [multiplier] * (term.domain is ONE)
            if term.pieces and term.tilt == 0 and term.pieces.conjugate().domain[1] == 0:  # so that λ ≥ 0
                term = replace(
                    term, u=-term.u, pieces=term.pieces.after(Pieces.line(-sp.S.One, ZERO, self.known.range))
                )
            u.cases = [*u.cases, (term.u, term.domain)]
            found.append((term, u, multiplier))
            self._state(term, u)
            self.result.lagrangian.append(al.summed(multiplier * sp.Add(term.u, -u), term.domain))
            self._differentiate(term.u, multiplier, term.domain)
        return found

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
        self.spare += [*thetas, alpha]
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

    def _pass_to_the_weights(self) -> None:
        """With the slope −v in f's values, w has the slope −Σ v_i φ(x_i), and b has −Σ v_i."""
        for values in self.values:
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
        result = self.result
        if term is None:
            result.stationarity.append((x, _balanced(p, "=", ZERO, x.domain)))
            result.dual.constraints.append(Relation.of(p, "=", 0, x.domain))
            result.unsolved.append(x)
            return
        weight, domain, shifted = term.weight, term.domain, p - term.tilt
        conjugate = term.pieces.conjugate() if term.pieces else None
        function = term.function
        value = conjugate.formula(shifted, weight) if conjugate else None
        if value is None:
            function = function or self._named(term.pieces)  # type: ignore[arg-type]
            value = weight * al.Call(_conjugate_of(function, conjugate), al.collected(shifted / weight))
        self.gain.append(-sp.Add(*(al.total(_plain(part), domain) for part in sp.Add.make_args(value))))

        def scaled(slope: Expr) -> Expr:
            return slope if slope.is_infinite else al.tidy(weight * slope + term.tilt)

        low, high = conjugate.domain if conjugate else function.function.slopes  # type: ignore[union-attr]
        box = Relation.between(scaled(low), p, scaled(high), domain)
        result.dual.constraints += [box] if box else []
        if not (conjugate and term.pieces):
            result.stationarity.append((x, Subgradient(p, term, function, x)))  # type: ignore[arg-type]
            result.unsolved += [] if x.cases else [x]
            return
        argument = term.u
        for piece in conjugate.pieces:
            inside = Relation.between(scaled(piece.low), p, scaled(piece.high), domain, "<")
            solution = al.collected(2 * piece.a * shifted / weight + piece.b)
            if piece.low != piece.high:
                result.equations.append(Implication(inside, Relation.of(argument, "=", solution, domain)))
                result.slackness += [Implication(inside, Relation.of(x, "=", solution, domain))] if inside else []
        for piece in term.pieces.pieces:
            if piece.a == 0 and piece.low != piece.high:
                inside = Relation.between(piece.low, x, piece.high, domain, "<")
                result.slackness.append(Implication(inside, _balanced(p, "=", scaled(piece.b), domain)))
        if len(conjugate.pieces) == 1 and not box and conjugate.pieces[0].a != 0:
            result.stationarity.append((x, Relation.of(x, "=", solution, domain)))
            if not x.cases:
                result.solved[x] = result.equations.pop().conclusion.sides[1]
            return
        result.unsolved += [] if x.cases else [x]
        if box and (term.is_constraint or len(term.pieces.pieces) == 1) and term.pieces.is_linear:
            result.stationarity.append((x, _rearranged(box)))
        else:
            result.stationarity.append((x, Subgradient(p, term, function or self._named(term.pieces), x)))

    def _finish(self) -> None:
        """Eliminate the cones' multipliers, write sums of squares with the kernel, and put the dual in order."""
        dual, gain = self.result.dual, sp.Add(*self.gain)
        for x in self.spare:
            for relation in dual.constraints:
                if relation.signs != ("=",) or relation.domain is not x.domain:
                    continue
                e = sp.Add(*al.multiplied_out(relation.sides[0] - relation.sides[1]))
                if (a := e.coeff(x)).is_number and a != 0 and not (e - a * x).has(x):
                    x.cases = [(al.collected(x - e / a), x.domain)]
                    dual.constraints.remove(relation)
                    dual.constraints = [c.replaced({x: x.cases[0][0]}) for c in dual.constraints]
                    gain = gain.xreplace({x: x.cases[0][0]})
                    break
        for relation in list(dual.constraints):  # a bound that only costs is as small as it can be
            x, others = relation.sides[-1], [c for c in dual.constraints if c is not relation]
            if (
                x in self.spare
                and isinstance(relation.sides[0], al.Norm)
                and not any(side.has(x) for c in others for side in c.sides)
            ):
                gain = sp.Add(*al.multiplied_out(gain))
                if not (gain - gain.coeff(x) * x).has(x) and self.known.range.sign(gain.coeff(x)) < 0:
                    x.cases, dual.constraints = [(relation.sides[0], ONE)], others
                    gain = gain.xreplace({x: relation.sides[0]})
        terms = sp.Add.make_args(_with_kernels(self._joined(al.collected(gain))))
        dual.terms = sorted(
            terms,
            key=lambda t: (t.has(al.Gram), t.has(al.Square), t.could_extract_minus_sign(), sp.default_sort_key(t)),
        )
        constraints = self._joined_constraints([_rearranged(relation) for relation in dual.constraints])
        dual.constraints = sorted(
            constraints, key=lambda c: (not c.sides[0].has(al.Largest, al.Norm), c.domain is not ONE)
        )
        self.result.slackness = [s for s in self.result.slackness if s.conclusion.sides[0] != s.conclusion.sides[1]]

    def _recover(self) -> None:
        """Put the known weights into each function. If only its intercept is then unknown, solve for that."""
        result, without_intercept = self.result, {}
        for values in self.values:
            f, terms = values.function, []
            for term in al.multiplied_out(result.solved.get(f.w, f.w)):
                factor, vector = al.split(term, al.varies)
                terms.append(factor * al.Product(features_of(values), vector, f.w.domain))
            is_known = all(t.has(al.Adjoint) for t in terms) and f.kind != "expansion"
            without_intercept[values] = sp.Add(*terms) if is_known else al.Product(features_of(values), f.w, f.w.domain)
            if all(f is not known.sides[0].function for known in result.functions):
                result.functions.append(Relation.of(values, "=", without_intercept[values] + f.b, values.domain))
        for k, equation in enumerate(result.equations):
            form = al.linear(equation.conclusion.sides[0] - equation.conclusion.sides[1])
            constant = form.pop(sp.S.One, ZERO)
            if (
                len(form) == 1
                and (values := next(iter(form))) in self.values
                and result.unsolved == [values.function.b]
            ):
                b = sp.expand(-constant / form[values]) - without_intercept[values]
                result.equations[k] = replace(
                    equation, conclusion=Relation.of(values.function.b, "=", b, equation.conclusion.domain)
                )

    def _joined(self, gain: Expr) -> Expr:
        """The same sum over each of two classes is one over all rows."""
        if len(self.known.classes) == 2:
            first, second = self.known.classes
            for own in [t for t in gain.atoms(al.Total) if t.args[1] is first]:
                if (a := gain.coeff(own)) != 0 and a == gain.coeff(other := al.Total(own.args[0], second)):
                    gain += a * al.Total(own.args[0], self.known.rows) - a * own - a * other
        return gain

    def _joined_constraints(self, constraints: list[Relation]) -> list[Relation]:
        classes = self.known.classes
        for relation in list(constraints) if len(classes) == 2 else ():
            if relation.domain is classes[0] and (other := replace(relation, domain=classes[1])) in constraints:
                constraints[constraints.index(relation)] = replace(relation, domain=self.known.rows)
                constraints.remove(other)
        return constraints


def _conjugate_of(function: Letter, pieces: Pieces | None) -> Letter:
    named = function.function
    if named.conjugate is None:
        named.conjugate = Letter.of(
            function.name, "function", tag=function.tag, function=Named(pieces, primal=function)
        )
    return named.conjugate


def _adjoint(M: Letter, e: Expr, domain: Domain) -> Expr:
    fixed, varying = al.split(e, al.varies)
    return fixed * al.Adjoint(M, varying, domain)


def _plain(e: Expr) -> Expr:
    """Without factors and signs inside squares and absolute values."""

    def outside(atom: Expr) -> Expr:
        inner = al.collected(atom.args[0])
        factor, rest = al.split(inner, lambda x: bool(al.letters([x], "multiplier")))
        if isinstance(atom, al.Square):
            return factor**2 * al.Square(rest)
        return al.Absolute(-inner if inner.could_extract_minus_sign() else inner)

    return e.replace(lambda x: isinstance(x, al.Square | al.Absolute), outside)


def _with_kernels(gain: Expr) -> Expr:
    """‖Σ v_i φ(x_i)‖² is ΣΣ v_i v_j K(x_i, x_j), and (Σ v_i)² adds a constant to K."""
    for squares in gain.atoms(al.Total):
        inner = squares.args[0].args[0] if isinstance(squares.args[0], al.Square) else None
        if isinstance(inner, al.Adjoint) and inner.args[0].function and inner.args[0].function.kind != "expansion":
            intercept = al.Square(al.Total(*inner.args[1:]))
            if (a := gain.coeff(squares)) != 0:
                b = gain.coeff(intercept)
                gain += a * al.Gram(*inner.args, al.tidy(b / a)) - a * squares - b * intercept
    return gain


def _balanced(p: Expr, sign: str, bound: Expr, domain: Domain) -> Relation:
    """p compared with a bound, with the multipliers on the left and without a common factor."""
    unknown, known = sp.sift(al.multiplied_out(p - bound), lambda t: bool(al.letters([t], "multiplier")), binary=True)
    left, right = al.collected(sp.Add(*unknown)), al.tidy(-sp.Add(*known))
    if all(term.could_extract_minus_sign() for term in sp.Add.make_args(left)):
        left, right, sign = -left, -right, sign.translate(str.maketrans("<>", "><"))
    factor, rest = left.as_coeff_Mul()
    return Relation.of(rest, sign, right / factor, domain) if factor > 0 else Relation.of(left, sign, right, domain)


def _rearranged(relation: Relation) -> Relation:
    if len(relation.signs) == 1:
        if isinstance(relation.sides[0], al.Norm):
            return relation
        return _balanced(relation.sides[0], relation.signs[0], relation.sides[1], relation.domain)
    low, p, high = relation.sides
    if al.tidy(low + high) == 0 and p.has(al.Adjoint):
        return Relation.of(al.Largest(_plain(al.Absolute(p)), relation.domain), "<=", high)
    return relation
