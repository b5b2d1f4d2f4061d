"""Losses as SymPy expressions, and conjugates in closed form. SymPy is slow to import, so import this late."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import inf, isclose, isfinite
from typing import Any

import numpy as np
import sympy as sp

from pinsvm_cvx.losses.convex.conic import Conic, Conjugate
from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.formulas.syntax import Term
from pinsvm_cvx.losses.function import ConvexFunction, Interval
from pinsvm_cvx.losses.printing.notation import as_limit
from pinsvm_cvx.losses.trees.expression import Node, affine, summands
from pinsvm_cvx.losses.trees.roots import grid, roots
from pinsvm_cvx.losses.trees.smooth import derivative

Case = tuple[sp.Expr, Interval]  # a formula, and the interval on which it holds
_LARGEST_EXACT_POWER = 64  # SymPy multiplies out (2·u)^p
_MOST_OPERATIONS = 60  # of a slope that is to be inverted; SymPy may take minutes over a longer one


def _power(base: sp.Expr, p: sp.Expr) -> sp.Expr:
    is_costly = p.is_number and (base.is_number or abs(p) > _LARGEST_EXACT_POWER)
    return base ** (sp.Float(p) if is_costly else p)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": _power,
    "<": operator.lt,
    "<=": operator.le,
    "negative": operator.neg,
    "and": sp.And,
    "or": sp.Or,
    "true": lambda: sp.true,
    "if": lambda condition, first, second: sp.Piecewise((first, condition), (second, True)),
    "max": sp.Max,
    "min": sp.Min,
    "abs": sp.Abs,
    "pos": lambda x: sp.Max(0, x),
    "expm1": lambda x: sp.exp(x) - 1,
    "log1p": lambda x: sp.log(1 + x),
    "log2": lambda x: sp.log(x, 2),
    "log10": lambda x: sp.log(x, 10),
    "softplus": lambda x: sp.log(1 + sp.exp(x)),
    "logistic": lambda x: sp.log(1 + sp.exp(x)),
    "sigmoid": lambda x: 1 / (1 + sp.exp(-x)),
    "product": sp.Mul,
    **{
        name: getattr(sp, name)
        for name in ("atan", "cos", "cosh", "erf", "exp", "log", "sign", "sin", "sinh", "sqrt", "tanh")
    },
}


def real(name: str) -> sp.Symbol:
    return sp.Symbol(name, real=True)


def exact(x: float) -> sp.Expr:
    """A short fraction, or one times log 2, if x is that up to round-off; or else x itself."""
    for unit, largest in ((sp.Integer(1), 1e15), (sp.log(2), 100)):  # above that, any x is near some such fraction
        ratio = Fraction(x / float(unit)).limit_denominator(10_000)
        if isclose(ratio * float(unit), x, rel_tol=1e-14) and abs(x) < largest:
            return sp.Rational(ratio) * unit
    return sp.Float(x)


def of_term(term: Term, parameters: dict[str, float]) -> sp.Expr:
    if term.name == "number":
        return exact(term.data)
    if term.name == "symbol":
        if term.data == "u" or term.data in parameters:
            return real(term.data)
        return sp.E if term.data == "e" else sp.pi
    return _OPERATIONS[term.name](*(of_term(arg, parameters) for arg in term.args))


def of_node(node: Node, x: sp.Symbol) -> sp.Expr:
    """A smooth tree."""
    match node.name:
        case "variable":
            return x
        case "sum":
            offset, terms = summands(node)
            return sp.Add(exact(offset), *(exact(weight) * of_node(term, x) for weight, term in terms))
        case "raised":
            return _power(of_node(node.args[0], x), exact(node.data))
        case "opaque":
            return of_function(node.data[0], x).subs(x, of_node(node.args[0], x))
    return _OPERATIONS[node.name](*(of_node(arg, x) for arg in node.args))


def of_function(function: ConvexFunction | Difference, x: sp.Symbol) -> sp.Expr:
    """The function piece by piece, with numbers in the place of any parameters."""
    if not isinstance(function, Conjugate):
        cases = [(of_node(tree, x), (low, high)) for low, high, tree in function.curve.stretches]
    elif not (cases := conjugate_cases(function.primal, x)):
        raise ValueError("No closed form was found for this conjugate.")
    return within(cases, x)


def within(cases: list[Case], x: sp.Symbol) -> sp.Expr:
    """The formulas on their intervals, and +∞ elsewhere."""
    first, last = cases[0][1][0], cases[-1][1][1]
    rows = [(sp.oo, x < exact(first))] if first > -inf else []
    rows += [(body, x <= exact(high) if high < inf else True) for body, (_, high) in cases]
    return sp.Piecewise(*rows, *([(sp.oo, True)] if last < inf else []))


@lru_cache(maxsize=64)
def conjugate_cases(L: Conic, s: sp.Symbol) -> list[Case]:
    """L* from left to right, or nothing if some stretch of L has a slope that cannot be inverted.

    A kink or an end of the domain gives a line, and a curved stretch gives s·u − L(u) at the u where L′(u) = s.
    """
    curve, cases = L.curve, list[Case]()
    least, greatest = map(as_limit, L.conjugate().domain)
    corners = {*curve.kinks.tolist(), *filter(isfinite, L.domain)}

    def corner(u: float) -> None:
        before, after = map(float, L.subgradient(u))
        if u in corners and before < after:
            cases.append((exact(u) * s - exact(float(L(u))), (before, after)))

    for low, high, tree in curve.stretches:
        corner(low)
        if affine(tree):
            continue
        ends = [low, high]
        bodies = [_conjugate_of_stretch(L, tree, low, high, s)]
        if bodies[0] is None:  # an even power has one inverse slope on each side of its minimum
            ends = [low, *roots(derivative(tree), low, high), high]
            bodies = [_conjugate_of_stretch(L, tree, a, b, s) for a, b in pairwise(ends)]
        for body, (a, b) in zip(bodies, pairwise(ends), strict=True):
            if body is None:
                return []
            first = float(curve.slope(a, 1)) if a > -inf else least
            cases.append((body, (first, float(curve.slope(b, -1)) if b < inf else greatest)))
    corner(L.high)
    return cases


def _conjugate_of_stretch(L: Conic, tree: Node, low: float, high: float, s: sp.Symbol) -> sp.Expr | None:
    """Of the candidates for the inverse of the slope, the one whose conjugate has the right values."""
    u = sp.Dummy("u", real=True)
    try:
        g = of_node(tree, u)
    except ValueError:  # it holds a conjugate without a closed form
        return None
    points = grid(low, high)  # the candidates are tried at four points inside the stretch, near its end nearest to 0
    points = points[np.abs(points - np.clip(0, low, high)) < 4]
    points = np.linspace(points[0], points[-1], 9)[[1, 3, 5, 7]]
    slopes = L.curve.slope(points)
    wanted = slopes * points - L(points)
    for root in _solutions(sp.diff(g, u), s, u):
        body = s * root - g.subs(u, root)
        for _ in range(2):  # gathering terms once can leave others that are alike
            body = _tidy(body, s, float(slopes[1]))
        found = [body.subs(s, float(slope)).evalf() for slope in slopes]
        if all(x.is_real for x in found) and np.allclose(np.array(found, float), wanted, 1e-7, 1e-9 * L.curve.scale):
            return body
    return None


def _solutions(left: sp.Expr, right: sp.Expr, u: sp.Symbol) -> Iterator[sp.Expr]:
    """Candidates for the u at which left = right. Unlike `sympy.solve`, this always ends quickly."""
    if left == u:
        yield right
    elif left.is_Add or left.is_Mul:
        fixed, varying = left.as_independent(u, as_Add=left.is_Add)
        if varying != left:
            yield from _solutions(varying, right - fixed if left.is_Add else right / fixed, u)
        else:
            yield from _by_substitution(left, right, u)
    elif left.is_Pow and not left.exp.has(u):
        for base in (right ** (1 / left.exp), -((-right) ** (1 / left.exp)), -(right ** (1 / left.exp))):
            yield from _solutions(left.base, base, u)
    elif left.func in (inverses := {sp.exp: sp.log, sp.log: sp.exp, sp.atan: sp.tan, sp.erf: sp.erfinv}):
        yield from _solutions(left.args[0], inverses[left.func](right), u)


def _by_substitution(left: sp.Expr, right: sp.Expr, u: sp.Symbol) -> Iterator[sp.Expr]:
    """Where u stands in several places: an equation that is at most quadratic in u or in exp(k·u), once squared."""
    z = sp.Dummy("z", positive=True)
    rates = {sp.diff(power.args[0], u) for power in left.atoms(sp.exp) if power.has(u)}
    if any(rate.has(u) or not rate.is_Rational for rate in rates) or sp.count_ops(left) > _MOST_OPERATIONS:
        return
    rate = sp.gcd(list(rates)) if rates else None
    if rate and max(abs(each / rate) for each in rates) > 2:
        return
    left = sp.expand_power_exp(left).subs(u, sp.log(z) / rate) if rate else left.subs(u, z)
    for equation in (left - right, left**2 - right**2):
        top = sp.numer(sp.together(equation))
        if top.is_polynomial(z) and all(abs(p.exp) <= 4 for p in top.atoms(sp.Pow) if p.has(z)):
            polynomial = sp.Poly(top, z).terms_gcd()[1]
            if polynomial.degree() <= 2:
                for value in _quadratic_roots(*[0, 0, *polynomial.all_coeffs()][-3:]):
                    yield sp.log(value) / rate if rate else value
                return


def _quadratic_roots(a: sp.Expr, b: sp.Expr, c: sp.Expr) -> list[sp.Expr]:
    if not a:
        return [-c / b] if b else []
    root = sp.sqrt(sp.factor(b * b - 4 * a * c)).replace(sp.Abs, lambda x: x)  # both signs are tried anyway
    return [(root - b) / (2 * a), (-root - b) / (2 * a)]


def _tidy(body: sp.Expr, s: sp.Symbol, slope: float) -> sp.Expr:
    """Split logarithms and roots into factors that are positive at this slope, and gather like terms."""

    def sign(x: sp.Expr) -> int:
        return -1 if x.subs(s, slope).is_negative else 1

    def positive_factors(x: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
        for factor in sp.Mul.make_args(sp.factor(x) if x.is_rational_function(s) else x):
            base, p = factor.as_base_exp() if factor.is_Pow else (factor, 1)
            yield sign(base) * base, p

    body = body.replace(sp.log, lambda x: sp.Add(*(p * sp.log(base) for base, p in positive_factors(x))))
    body = body.replace(
        lambda x: x.is_Pow and x.has(s) and x.exp.is_number and not x.exp.is_Integer,
        lambda x: sp.Mul(*(base ** (p * x.exp) for base, p in positive_factors(x.base))),
    )
    body = body.replace(sp.Abs, lambda x: sign(x) * x)
    weights: dict[sp.Expr, sp.Expr] = {}  # of each term that is not a rational function
    for term in (x for part in sp.Add.make_args(body) for x in sp.Add.make_args(sp.expand_mul(part, deep=False))):
        rational, other = sp.sift(sp.Mul.make_args(term), lambda x: bool(x.is_rational_function(s)), binary=True)
        weights[sp.Mul(*other)] = weights.get(sp.Mul(*other), 0) + sp.Mul(*rational)
    gathered = sp.Add(
        *(
            sp.Mul(sign(weight), term, *(base**p for base, p in positive_factors(weight)))
            for term, weight in weights.items()
        )
    )
    return min(gathered, body, key=sp.count_ops)


def written(body: sp.Expr, latex: bool) -> str:
    """A closed form in the notation of the other formulas."""
    body = body.xreplace({x: sp.Float(x, 10) for x in body.atoms(sp.Float)})
    if latex:
        return sp.latex(body)
    return sp.sstr(body, full_prec=False).replace("**", "^").replace("*", "·").replace("-", "−")
