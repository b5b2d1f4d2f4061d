"""Indexed formulas, as SymPy expressions.

A formula is written without its index: over the rows, `y * lam` stands for y_i λ_i. Each letter knows the domain of its
index, and sums and matrix products say over which domain they run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from pinsvm_cvx.losses.printing.typesetting import letter_and_index

Expr: TypeAlias = sp.Expr
T = sp.Dummy("t")  # the argument of a function of one number
EACH_CLASS = "*"  # the tag of a letter that stands for one letter of each class
# What SymPy and NumPy raise on an expression that these formulas were not made for, or where a letter has no value.
FORMULA_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_LONGEST_NAME = 12  # characters; a longer name gets one of these letters
_STAND_INS = {"parameter": "c a p", "variable": "t r z", "function": "f g h"}


class NoShortForm(Exception):
    """The model cannot be written in these formulas. The message completes "because …"."""


class Domain(sp.Dummy):
    """The values of an index.

    Attributes
    ----------
    over
        "one" for a scalar, "rows", "coordinates", or "features" for a kernel's w, which has no coordinates.
    cells
        The smallest domains that it is made of, such as the two classes.
    ids
        In a probe, a number for each of its members, which a member keeps in every domain.
    size
        The number of its members, as a formula.
    tag, meaning
        As for a `Letter`.
    """

    over: str
    cells: frozenset[Domain]
    ids: Callable[[Any], Any]
    size: Expr
    tag: str
    meaning: tuple[Any, ...]

    @classmethod
    def of(
        cls,
        name: str,
        over: str,
        ids: Any,
        size: Any,
        cells: Iterable[Domain] = (),
        tag: str = "",
        meaning: tuple[Any, ...] = (),
    ) -> Domain:
        domain = cls(name)
        domain.over, domain.ids, domain.size = over, ids, size
        domain.cells = frozenset(cells) or frozenset([domain])
        domain.tag, domain.meaning = tag, meaning
        return domain

    def covers(self, other: Domain) -> bool:
        return other.cells <= self.cells

    def places(self, part: Domain, probe: Any) -> Any:
        """Where the members of a part stand among its own."""
        return np.searchsorted(self.ids(probe), part.ids(probe))


ONE = Domain.of("1", "one", lambda _: np.zeros(1, int), sp.S.One)


class Letter(sp.Dummy):
    """A named quantity.

    Attributes
    ----------
    role
        "parameter", "count", "data", "variable", "multiplier", "points", "matrix" or "function".
    tag
        Its fixed subscript, such as the 1 of c₁.
    domain
        That of its index; ONE for a scalar.
    value
        Gives its value in a probe. It is None for a variable or a multiplier.
    cases
        Its definition on each part of its domain, for an abbreviation.
    meaning
        Its entry in the legend: words, and formulas between them.
    """

    role: str
    tag: str = ""
    domain: Domain = ONE
    value: Any = None
    cases: Any = ()
    meaning: tuple[Any, ...] = ()
    is_sign: bool = False  # its entries are ±1
    is_indicator: bool = False  # its entries are 1 in one class and else 0
    is_slope: bool = False  # it is the δ of a convex step
    columns: Domain = ONE  # of a matrix
    function: Any = None  # the `FunctionLetters` of f's values or features; or the `NamedFunction` of a loss
    points: Any = None  # the letter of the points of those values or features

    @classmethod
    def of(cls, name: str, role: str, **facts: Any) -> Letter:
        letter = cls(name)
        for fact, value in {**facts, "role": role}.items():
            setattr(letter, fact, value)
        return letter

    def _eval_power(self, exponent: Expr) -> Expr | None:
        """SymPy's hook for powers, by which y² becomes 1 for a label."""
        return (self if exponent % 2 else sp.S.One) if self.is_sign and exponent.is_Integer else None


class Names:
    """Gives out letters so that no two look alike."""

    def __init__(self) -> None:
        self.taken: set[tuple[str, str]] = {("K", ""), ("phi", ""), ("i", ""), ("j", "")}

    def own(self, name: str, role: str, tag: str = "", **facts: Any) -> Letter:
        """The user's own name, with primes if need be. A name that is too long for a formula gets a letter."""
        if len(name) > _LONGEST_NAME:
            return self.fresh(_STAND_INS[role], role, **{**facts, "meaning": (f"called {name}",)})
        name, index = letter_and_index(name) or (name, "")
        tag = ",".join(filter(None, (index, tag)))
        while (name, tag) in self.taken:
            name += "'"
        self.taken.add((name, tag))
        return Letter.of(name, role, tag=tag, **facts)

    def fresh(self, choices: str, role: str, **facts: Any) -> Letter:
        """The first of the choices that is free, or else the first with a number."""
        used = {name for name, _ in self.taken}
        if name := next((name for name in choices.split() if name not in used), None):
            return self.own(name, role, **facts)
        name = choices.split()[0]
        number = next(str(k) for k in count(2) if (name, str(k)) not in self.taken)
        return self.own(name, role, number, **facts)


class Total(sp.Function):
    """(e, domain): the sum of e."""


class Largest(sp.Function):
    """(e, domain): the largest entry of e."""


class Product(sp.Function):
    """(M, e, domain): Σ_j M_ij e_j, with j in the domain."""


class Adjoint(sp.Function):
    """(M, e, domain): Σ_i M_ij e_i, with i in the domain."""


class Gram(sp.Function):
    """(Φ, e, domain, c): Σ_i Σ_j e_i e_j (K(x_i, x_j) + c)."""


class Norm(sp.Function):
    """(p, e₁, domain₁, e₂, …): the p-norm of the stacked vectors. For a matrix norm, p is a `MatrixNorm`."""

    @property
    def blocks(self) -> list[tuple[Expr, Domain]]:
        return list(zip(self.args[1::2], self.args[2::2], strict=True))


class ClassSum(sp.Function):
    """(e, index): the sum of e over the classes. The index is a symbol."""


class ClassMaximum(sp.Function):
    """(e, index): the largest e over the classes."""


class MatrixNorm(sp.Dummy):
    """Named "nuclear" or "spectral". In a probe, `places` gives the matrix of the places of its entries in a vector."""

    places: Any

    @classmethod
    def of(cls, name: str, places: Any) -> MatrixNorm:
        norm = cls(name)
        norm.places = places
        return norm


class Maximum(sp.Function):
    """Entry by entry. SymPy's own would reorder the arguments, and is slow."""


class Minimum(sp.Function):
    """Of numbers that are known."""


class XLogX(sp.Function):
    """x·log x, entry by entry, which is 0 at 0."""


class Absolute(sp.Function):
    """Entry by entry."""


class Square(sp.Function):
    """Entry by entry. Unlike a power, it is not multiplied out."""


class Call(sp.Function):
    """(g, e): a named function of each entry."""


@dataclass(frozen=True)
class Relation:
    """A chain such as a ≤ b ≤ c, for each index in the domain. The signs are "<", "<=", "=", ">=" and ">"."""

    sides: tuple[Expr, ...]
    signs: tuple[str, ...]
    domain: Domain = ONE

    @classmethod
    def of(cls, left: Any, sign: str, right: Any, domain: Domain = ONE) -> Relation:
        return cls((sp.sympify(left), sp.sympify(right)), (sign,), domain)

    @classmethod
    def between(cls, low: Expr, x: Expr, high: Expr, domain: Domain = ONE, sign: str = "<=") -> Relation | None:
        """None if both ends are infinite."""
        if low == high:
            return cls.of(x, "=", low, domain)
        if low == -sp.oo:
            return None if high == sp.oo else cls.of(x, sign, high, domain)
        if high == sp.oo:
            return cls.of(x, flipped(sign), low, domain)
        return cls((low, x, high), (sign, sign), domain)

    def replaced(self, values: dict[Letter, Expr]) -> Relation:
        return Relation(tuple(side.xreplace(values) for side in self.sides), self.signs, self.domain)


@dataclass
class Problem:
    """Minimise the sum of the terms if `sense` is 1, and maximise it if that is −1."""

    sense: int
    terms: list[Expr]
    constraints: list[Relation] = field(default_factory=list)

    @property
    def formulas(self) -> list[Expr]:
        return [*self.terms, *(side for constraint in self.constraints for side in constraint.sides)]


def letters(formulas: Iterable[Expr], *roles: str) -> list[Letter]:
    """The letters of these roles, or of any, in the formulas and in their abbreviations, oldest first."""
    found: set[Letter] = set()
    waiting = list(formulas)
    while waiting:
        for letter in waiting.pop().atoms(Letter) - found:
            found.add(letter)
            waiting += [body for body, _ in letter.cases]
    return sorted((x for x in found if not roles or x.role in roles), key=lambda letter: letter.dummy_index)


def has_variables(e: Expr) -> bool:
    """Whether it holds a variable of the primal."""
    return any(letter.role == "variable" for letter in e.atoms(Letter))


def has_multipliers(e: Expr) -> bool:
    return bool(letters([e], "multiplier"))


def has_variables_or_multipliers(e: Expr) -> bool:

    return bool(letters([e], "variable", "multiplier"))


def flipped(sign: str) -> str:
    """≥ for ≤, and so on."""
    return sign.translate(str.maketrans("<>", "><"))


def varies(e: Expr) -> bool:
    """Whether it depends on the index."""
    if isinstance(e, Letter):
        return e.domain is not ONE
    if isinstance(e, Total | Largest | Norm | Gram):
        return False
    return isinstance(e, Product | Adjoint) or any(map(varies, e.args))


def split(e: Expr, belongs: Callable[[Expr], bool]) -> tuple[Expr, Expr]:
    """The product of the factors that fail a test, and of those that pass it."""
    passed, failed = sp.sift(sp.Mul.make_args(e), lambda factor: bool(belongs(factor)), binary=True)
    return sp.Mul(*failed), sp.Mul(*passed)


def summed(e: Expr, domain: Domain) -> Expr:
    """Σ e, with the factors that do not vary in front."""
    if domain is ONE or e == 0:
        return e
    if not varies(e):
        return e * domain.size
    fixed, varying = split(e, varies)
    return fixed * Total(varying, domain)


def multiplied_out(e: Expr) -> Iterator[Expr]:
    """The terms of a sum of products, where only brackets that vary or hold unknowns are opened."""
    for term in sp.Add.make_args(e):
        factors = sp.Mul.make_args(term)
        if bracket := next((x for x in factors if x.is_Add and (varies(x) or has_variables_or_multipliers(x))), None):
            rest = sp.Mul(*(x for x in factors if x is not bracket))
            yield from (inner for part in bracket.args for inner in multiplied_out(rest * part))
        elif term != 0:
            yield term


def total(e: Expr, domain: Domain) -> Expr:
    """Σ e, as a sum for each term."""
    return sp.Add(*(summed(term, domain) for term in multiplied_out(e)))


def tidy(e: Expr) -> Expr:
    """The shorter of the factored and the expanded form of a coefficient."""
    if e.is_Atom or not e.has(sp.Add):
        return e
    return min(sp.factor(e), sp.expand(e), key=sp.count_ops)


def collected(e: Expr) -> Expr:
    """With like terms gathered, and their coefficients tidied."""
    if e.is_Atom:
        return e
    gathered: dict[Expr, Expr] = {}
    for term in multiplied_out(e):
        coefficient, rest = split(term, lambda x: has_variables_or_multipliers(x) or x.has(T))
        gathered[rest] = gathered.get(rest, 0) + coefficient
    return sp.Add(*(tidy(coefficient) * rest for rest, coefficient in gathered.items()))


def is_affine(e: Expr) -> bool:
    if e.is_Atom or not has_variables(e):
        return True
    if e.is_Mul and sum(map(has_variables, e.args)) > 1:
        return False
    return isinstance(e, sp.Add | sp.Mul | Total | Product | Adjoint) and all(map(is_affine, e.args))


def linear(e: Expr) -> dict[Expr, Expr]:
    """The coefficient of each variable, sum or product in an affine formula. The key 1 has the constant."""
    found: dict[Expr, Expr] = {}
    for term in multiplied_out(e):
        coefficient, unknown = split(term, has_variables)
        opened = total(*unknown.args) if isinstance(unknown, Total) else unknown  # Σ(a + b) as Σa + Σb
        parts = {unknown: sp.S.One} if opened == unknown else linear(opened)
        for key, factor in parts.items():
            found[key] = found.get(key, 0) + coefficient * factor
    found = {key: tidy(coefficient) for key, coefficient in found.items()}
    return {key: coefficient for key, coefficient in found.items() if coefficient != 0}
