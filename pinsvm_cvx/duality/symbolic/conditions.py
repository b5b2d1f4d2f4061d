"""What dualising a part of a model gives: its Lagrangian, its dual and the optimality conditions."""

from __future__ import annotations

from dataclasses import dataclass, field

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import Domain, Expr, Letter, Problem, Relation


@dataclass(frozen=True)
class Subgradient:
    """p ∈ weight·∂g(x), which keeps the multipliers in the box."""

    p: Expr
    weight: Expr
    g: Letter
    x: Letter
    domain: Domain
    box: Relation | None


@dataclass(frozen=True)
class Implication:
    """The conclusion holds at each index at which the premise does, or at all of them if there is no premise."""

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
        Each with the definition or constraint that it belongs to.
    cones
        The dual cones in which the constraints' multipliers lie.
    functions
        Each function, with what is known of its w put in.
    """

    primal: Problem = field(default_factory=lambda: Problem(1, []))
    lagrangian: list[Expr] = field(default_factory=list)
    stationarity: list[tuple[Letter, Relation | Subgradient]] = field(default_factory=list)
    dual: Problem = field(default_factory=lambda: Problem(-1, []))
    slackness: list[Implication] = field(default_factory=list)
    solved: dict[Letter, Expr] = field(default_factory=dict)
    equations: list[Implication] = field(default_factory=list)
    unsolved: list[Letter] = field(default_factory=list)
    multipliers: list[tuple[Letter, Relation]] = field(default_factory=list)
    cones: list[Relation] = field(default_factory=list)
    functions: list[Implication] = field(default_factory=list)

    @property
    def formulas(self) -> list[Expr]:
        relations = [c.conclusion for c in (*self.slackness, *self.equations, *self.functions)]
        return [*self.lagrangian, *self.dual.formulas, *(side for relation in relations for side in relation.sides)]


def plain(e: Expr) -> Expr:
    """The formula with each square's factor, and each absolute value's sign, taken out of it."""

    def outside(atom: Expr) -> Expr:
        inner = al.collected(atom.args[0])
        factor, rest = al.split(inner, al.has_multipliers)
        if isinstance(atom, al.Square):
            return factor**2 * al.Square(rest)
        return al.Absolute(-inner if inner.could_extract_minus_sign() else inner)

    return e.replace(lambda x: isinstance(x, al.Square | al.Absolute), outside)


def balanced(p: Expr, sign: str, bound: Expr, domain: Domain) -> Relation:
    """p compared with a bound, with the multipliers on the left and without a common factor."""
    unknown, known = sp.sift(al.multiplied_out(p - bound), al.has_multipliers, binary=True)
    left, right = al.collected(sp.Add(*unknown)), al.tidy(-sp.Add(*known))
    if all(term.could_extract_minus_sign() for term in sp.Add.make_args(left)):
        left, right, sign = -left, -right, al.flipped(sign)
    factor, rest = left.as_coeff_Mul()
    return Relation.of(rest, sign, right / factor, domain) if factor > 0 else Relation.of(left, sign, right, domain)


def rearranged(relation: Relation) -> Relation:
    """A constraint of the dual as a paper writes it. A symmetric box on Σ λ_i x_i becomes a bound on its ∞-norm."""
    if len(relation.signs) == 1:
        if isinstance(relation.sides[0], al.Norm | al.Largest):
            return relation
        return balanced(relation.sides[0], relation.signs[0], relation.sides[1], relation.domain)
    low, p, high = relation.sides
    if al.tidy(low + high) == 0 and p.has(al.Adjoint):
        return Relation.of(al.Largest(plain(al.Absolute(p)), relation.domain), "<=", high)
    return relation
