"""From the dual as the Lagrangian gives it to the one that a paper prints."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import permutations
from typing import Any

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import ONE, Expr, Letter, Problem, Relation
from pinsvm_cvx.duality.symbolic.conditions import rearranged
from pinsvm_cvx.duality.symbolic.recognition import Recogniser


def simplified(gain: Expr, constraints: list[Relation], eliminable: list[Letter], known: Recogniser) -> Problem:
    """The dual that maximises the gain. A multiplier that is eliminated becomes an abbreviation of its value."""

    def eliminate(x: Letter, value: Expr, used: Relation) -> tuple[Expr, list[Relation]]:
        x.cases = [(value, x.domain)]
        return gain.xreplace({x: value}), [c.replaced({x: value}) for c in constraints if c is not used]

    for x in eliminable:
        for relation in constraints:
            if (value := _fixed_by_an_equality(x, relation)) is not None:
                gain, constraints = eliminate(x, value, relation)
                break
    for x in eliminable:  # in ‖θ‖ ≤ α, an α that only lowers the gain equals ‖θ‖
        own = [c for c in constraints if any(side.has(x) for side in c.sides)]
        is_bound = len(own) == 1 and isinstance(own[0].sides[0], al.Norm) and own[0].sides[1] == x
        if is_bound and _only_lowers(x, gain, known):
            gain, constraints = eliminate(x, own[0].sides[0], own[0])
    terms = sp.Add.make_args(_with_kernels(_joined_sums(al.collected(gain), known)))
    constraints = _joined_constraints(_boxes([rearranged(relation) for relation in constraints]), known)
    constraints.sort(key=lambda c: (not c.sides[0].has(al.Largest, al.Norm), c.domain is not ONE))
    return Problem(-1, in_order(terms), constraints)


def in_order(terms: Iterable[Expr]) -> list[Expr]:
    """Constants come first, where no sum seems to hold them; then gains, costs, squares and the kernel's terms."""

    def place(t: Expr) -> tuple[Any, ...]:
        is_constant = not al.has_multipliers(t)
        return not is_constant, t.has(al.Gram), t.has(al.Square), t.could_extract_minus_sign(), sp.default_sort_key(t)

    return sorted(terms, key=place)


def _fixed_by_an_equality(x: Letter, relation: Relation) -> Expr | None:
    if relation.signs != ("=",) or relation.domain is not x.domain:
        return None
    e = sp.Add(*al.multiplied_out(relation.sides[0] - relation.sides[1]))
    a = e.coeff(x)
    return al.collected(x - e / a) if a.is_number and a != 0 and not (e - a * x).has(x) else None


def _only_lowers(x: Letter, gain: Expr, known: Recogniser) -> bool:
    gain = sp.Add(*al.multiplied_out(gain))
    return not (gain - gain.coeff(x) * x).has(x) and known.range.sign(gain.coeff(x)) < 0


def _boxes(constraints: list[Relation]) -> list[Relation]:
    """A lower and an upper bound on one expression are one chain."""
    for lower, upper in permutations(constraints, 2):
        is_pair = (lower.signs, upper.signs) == ((">=",), ("<=",)) and lower.domain is upper.domain
        if is_pair and lower.sides[0] == upper.sides[0]:
            box = Relation((lower.sides[1], *upper.sides), ("<=", "<="), lower.domain)
            return _boxes([box if c is lower else c for c in constraints if c is not upper])
    return constraints


def _joined_sums(gain: Expr, known: Recogniser) -> Expr:
    """The same sum over each of two classes is one over all rows."""
    if len(known.classes) == 2:
        first, second = known.classes
        for own in [t for t in gain.atoms(al.Total) if t.args[1] is first]:
            if (a := gain.coeff(own)) != 0 and a == gain.coeff(other := al.Total(own.args[0], second)):
                gain += a * al.Total(own.args[0], known.rows) - a * own - a * other
    return gain


def _joined_constraints(constraints: list[Relation], known: Recogniser) -> list[Relation]:
    """The same constraint on each of two classes is one on all rows."""
    if len(known.classes) == 2:
        first, second = known.classes
        for relation in [c for c in constraints if c.domain is first]:
            if (other := replace(relation, domain=second)) in constraints:
                constraints[constraints.index(relation)] = replace(relation, domain=known.rows)
                constraints.remove(other)
    return constraints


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
