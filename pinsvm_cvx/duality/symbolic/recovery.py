"""From the dual's solution back to the functions and the primal's other variables."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, Relation
from pinsvm_cvx.duality.symbolic.conditions import Duality, Implication
from pinsvm_cvx.duality.symbolic.functions import features_of
from pinsvm_cvx.duality.symbolic.reduction import leading


def recover(result: Duality, function_values: list[Letter]) -> None:
    """Put the known weights into each function, and solve each equation that then has one unknown number."""
    known: dict[Letter, Expr] = {}
    for values in function_values:
        f = values.function
        premise, w = _weights(result, f.w)
        terms = [al.split(term, al.varies) for term in al.multiplied_out(w)]
        if f.kind == "expansion" or not all(isinstance(vector, al.Adjoint) for _, vector in terms):
            premise, terms = None, [(sp.S.One, f.w)]
        body = sp.Add(*(factor * al.Product(features_of(values), vector, f.w.domain) for factor, vector in terms)) + f.b
        if f.w in result.solved:
            known[values] = body
        if all(f is not other.conclusion.sides[0].function for other in result.functions):
            result.functions.append(Implication(premise, Relation.of(values, "=", body, values.domain)))

    equations = [replace(e, conclusion=_solved(e.conclusion, known, result.unsolved)) for e in result.equations]
    is_direct = [e.conclusion.sides[0] in result.unsolved for e in equations]
    is_settled = len(result.unsolved) == 1 and any(is_direct)  # then a variance's equation, say, adds nothing
    result.equations = [
        e for e, direct in zip(equations, is_direct, strict=True) if direct or e.premise or not is_settled
    ]


def _weights(result: Duality, w: Letter) -> tuple[Relation | None, Expr]:
    """The value of w, and the condition under which it has it. A cone gives it a direction unless the cone is slack."""
    if w in result.solved or w.domain.over != "features":
        return None, result.solved.get(w, w)
    for equation in result.equations:
        left, right = equation.conclusion.sides
        if left == w:
            vectors = [x for x in right.atoms(Letter) if x.cases and x.domain is w.domain]
            return equation.premise, right.xreplace({x: x.cases[0][0] for x in vectors})
    return None, w


def _solved(equation: Relation, known: dict[Letter, Expr], unsolved: list[Letter]) -> Relation:
    """The equation solved for its one unknown number, if the `known` values of f leave just one."""
    left, right = equation.sides
    if left in unsolved:
        return equation
    form = al.linear(left - right)
    if all(key == 1 or key in known or (key in unsolved and key.domain is ONE) for key in form):
        e = sp.Add(*al.multiplied_out(sp.Add(*(a * known.get(key, key) for key, a in form.items()))))
        if len(unknowns := [x for x in unsolved if e.has(x)]) == 1:
            x, a = unknowns[0], e.coeff(unknowns[0])
            if a != 0 and (a**2).is_number:  # so that nothing that may be 0 is divided by
                rest = (-term / a for term in sp.Add.make_args(e) if not term.has(x))
                return Relation.of(x, "=", sp.Add(*rest), equation.domain)
    return isolated(left - right, "=", equation.domain)


def isolated(e: Expr, sign: str, domain: Domain) -> Relation:
    """An affine e compared with 0, with a function's values alone on the left: y·f ≥ 1 for 1 − y·f ≤ 0."""
    form = al.linear(e)
    if not form.keys() - {1} or any(a.is_Add and al.varies(a) for a in form.values()):
        return Relation.of(e, sign, 0, domain)
    key = leading(form)
    if form[key].could_extract_minus_sign():
        form, sign = {x: -a for x, a in form.items()}, al.flipped(sign)
    return Relation.of(form[key] * key, sign, -sp.Add(*(a * x for x, a in form.items() if x != key)), domain)
