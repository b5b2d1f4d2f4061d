"""Formulas that were derived class by class, written with an index k for the classes.

Letters such as w₀, w₁ and w₂, one for each class, are a family. Terms or lines that differ only in which member of
each family they have are written once, if there is one for every class. Nothing else changes, so the result, written
out again, is what was solved.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import Domain, Expr, Letter, Problem
from pinsvm_cvx.duality.symbolic.checking import Derived, Findings
from pinsvm_cvx.duality.symbolic.simplifying import in_order

_OUTER, _INNER = sp.symbols("k l")


class _Unlike(Exception):
    """Something is said of one class and not of the others."""


def with_class_index(findings: Findings) -> Findings | None:
    """None unless the model has one part, which treats all classes alike."""
    known, (part, *others) = findings.reader.known, findings.parts
    if others or {name for name, _ in known.names.taken} & {_OUTER.name, _INNER.name}:
        return None
    duality, reduced = part.duality, part.reduced
    try:
        fold = _Folder([*part.primal.formulas, *duality.formulas, *findings.rule], known.classes)
        lists = ("stationarity", "slackness", "equations", "unsolved", "multipliers", "cones", "functions")
        dual = fold.problem(duality.dual)
        duality = replace(
            duality,
            primal=fold.problem(duality.primal),
            lagrangian=fold.terms(duality.lagrangian),
            dual=replace(dual, terms=in_order(dual.terms)),
            solved=dict(fold.lines(duality.solved.items())),
            **{name: fold.lines(getattr(duality, name)) for name in lists},
        )
        reduced = replace(reduced, slacks=fold.lines(reduced.slacks), bounds=dict(fold.lines(reduced.bounds.items())))
        part = Derived(fold.problem(part.primal), reduced, duality)
        return replace(findings, parts=[part], rule=fold.lines(findings.rule), class_counts=(len(known.classes),))
    except _Unlike:
        return None


def _mapped(change: Callable[[Expr], Expr], item: Any) -> Any:
    """A formula, or a tuple or record of formulas, with each one changed."""
    if isinstance(item, sp.Basic):
        return change(item)
    if isinstance(item, tuple):
        return tuple(_mapped(change, part) for part in item)
    if is_dataclass(item) and not isinstance(item, type):
        return replace(item, **{field.name: _mapped(change, getattr(item, field.name)) for field in fields(item)})
    return item


def _family(x: Letter) -> tuple[Any, str]:
    """What the members of its family share, and its own subscript."""
    if x.points is None:
        return (x.name, x.role), x.tag
    f = x.function
    return (x.name, x.role, x.points, f.kind, f.kernel_tag, f.centres, str(f.columns)), f.w.tag


def _copy(x: Any, **changes: Any) -> Any:
    copy = type(x)(x.name)
    vars(copy).update(vars(x), **changes)
    return copy


class _Folder:
    """Rewrites formulas with the index k, and raises _Unlike if a single class is still named afterwards."""

    def __init__(self, formulas: list[Expr], classes: list[Domain]) -> None:
        self.count = len(classes)
        self.place: dict[Any, int] = {}  # the class of each member of a family
        self.general: dict[Any, Any] = {}  # the letter with the index k that stands for it
        self.copies: dict[Letter, Letter] = {}  # of other abbreviations, whose definitions are folded
        letters = al.letters(formulas)
        families = sp.sift([x for x in letters if _family(x)[1].isdigit()], lambda x: _family(x)[0]).values()
        families = [
            sorted(family, key=lambda x: int(_family(x)[1])) for family in families if len(family) == self.count
        ]
        for family in (classes, *families):
            meaning = tuple(_OUTER if isinstance(part, sp.Integer) else part for part in family[0].meaning)
            general = _copy(family[0], tag=al.EACH_CLASS, meaning=meaning)
            self.place |= {x: k for k, x in enumerate(family)}
            self.general |= dict.fromkeys(family, general)
        self.copies = {x: _copy(x) for x in letters if x.cases and x not in self.place}
        for x, copy in self.copies.items():
            copy.cases = self.lines(x.cases)
        for family in families:
            general = self.general[family[0]]
            definitions = [self._line((x.domain, *x.cases)) for x in family]
            if any(self._classes(own) - {k} for k, own in enumerate(definitions)):
                raise _Unlike
            first, *others = map(self._generalised, definitions)
            if any(other != first for other in others):
                raise _Unlike
            general.domain, *general.cases = first

    def problem(self, problem: Problem) -> Problem:
        return Problem(problem.sense, self.terms(problem.terms), self.lines(problem.constraints))

    def terms(self, formulas: list[Expr]) -> list[Expr]:
        terms = [self._formula(term) for e in formulas for term in sp.Add.make_args(e)]
        return self._checked(self._gathered(terms, self._sum))

    def lines(self, items: Iterable[Any]) -> list[Any]:
        return self._checked(self._gathered([self._line(item) for item in items], lambda general: general))

    def _line(self, item: Any) -> Any:
        return _mapped(self._formula, item)

    def _checked(self, items: list[Any]) -> list[Any]:
        if self._classes(tuple(items)):
            raise _Unlike
        return items

    def _classes(self, item: Any) -> set[int]:
        """The classes whose letters it holds."""
        symbols: set[Any] = set()
        _mapped(lambda e: symbols.update(e.atoms(sp.Dummy)), item)
        return {self.place[x] for x in symbols if x in self.place}

    def _generalised(self, item: Any) -> Any:
        """With the index k for its own class, and so another index in its sums over all classes."""
        return _mapped(lambda e: e.xreplace(self.general | {_OUTER: _INNER}), item)

    def _gathered(self, items: list[Any], joined: Callable[[Any], Any]) -> list[Any]:
        """Each set of like items, one for every class, is joined in the place of its first."""
        general = [self._generalised(item) if len(self._classes(item)) == 1 else None for item in items]
        found = []
        for k, item in enumerate(items):
            alike = [j for j, other in enumerate(general) if other is not None and other == general[k]]
            if sorted(min(self._classes(items[j])) for j in alike) != list(range(self.count)):
                found.append(item)
            elif k == alike[0]:
                found.append(joined(general[k]))
        return found

    def _sum(self, term: Expr) -> Expr:
        fixed, varying = al.split(term, lambda x: al.varies(x) or x.has(*self.general.values()))
        return fixed * al.ClassSum(varying, _OUTER)

    def _factored(self, terms: list[Expr]) -> list[Expr]:
        """e₀·λ₀ + e₀·λ₁ + e₀·λ₂ is e₀·Σ λ_k."""
        for general in dict.fromkeys(self.general.values()):
            first, *others = (x for x in self.general if self.general[x] is general)
            for rest in [term / first for term in terms if first in sp.Mul.make_args(term)]:
                if all(rest * x in terms for x in others):
                    terms = [term for term in terms if all(term != rest * x for x in (first, *others))]
                    terms.append(rest * al.ClassSum(general, _OUTER))
        return terms

    def _formula(self, e: Expr) -> Expr:
        if not e.args:
            return self.copies.get(e, e)
        args = [self._formula(arg) for arg in e.args]
        if e.is_Add:
            terms = tuple(self._gathered(args, self._sum))
            if len(self._classes(terms)) > 1:  # as where (1 − e₀)·f₀ hides a term of Σ e_k·f_k
                terms = tuple(self._gathered(list(al.multiplied_out(sp.Add(*terms))), self._sum))
                terms = tuple(self._factored(list(terms)))
            return sp.Add(*terms)
        if isinstance(e, al.Maximum):
            args = self._gathered(args, lambda general: al.ClassMaximum(general, _OUTER))
            return al.Maximum(*args) if len(args) > 1 else args[0]
        return e.func(*args)
