"""Naming the constants of a declaration by their values in the probes: τ, 1/(νm), C·s, y, or else a new letter."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, partial
from itertools import combinations, product
from math import isclose, isfinite
from typing import Any

import numpy as np
import sympy as sp

from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, Maximum, Minimum, Names, NoShortForm
from pinsvm_cvx.duality.symbolic.evaluation import Evaluator
from pinsvm_cvx.duality.symbolic.probes import READING, PerProbe, Probe
from pinsvm_cvx.duality.symbolic.ranges import Range
from pinsvm_cvx.duality.symbolic.tracing import COMPARISONS
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.printing.typesetting import letter_and_index
from pinsvm_cvx.runtime.arrays import dense

_POWERS = [sp.Rational(p) for p in ("1", "-1", "2", "-2", "1/2", "-1/2")]
_FUNCTIONS = {"sqrt": sp.sqrt, "exp": sp.exp, "log": sp.log, "square": lambda x: x**2}
_MOST_FACTORS = 16  # among which products of three are tried
_FAR_ROUNDING = 1e-7  # relative; more digits cancel at far values, and near an end of the range
_ROUNDING = 1e-10  # relative, in the probes that are read
_DATA_LETTERS = "z a e h o"
# The formulas that are tried for a number, simplest first: how many factors, and whether a constant is added.
_SHAPES = ((1, False), (1, True), (2, False), (3, False), (2, True))


def literal(x: float) -> Expr:
    """A number as a simple fraction if it is one, and else with twelve digits."""
    if not isfinite(x):
        return sp.sympify(x)
    ratio = Fraction(x).limit_denominator(1000)
    return sp.Rational(ratio) if isclose(ratio, x, rel_tol=1e-11) else sp.Rational(f"{x:.12g}")


def are_close(a: Any, b: Any, tolerance: float = _ROUNDING) -> bool:
    """Entry by entry, with a floor for entries that are far below the largest."""
    size = 1e-3 * tolerance * float(np.max(np.abs(b), initial=0, where=np.isfinite(b)))
    return np.shape(a) == np.shape(b) and bool(np.allclose(a, b, tolerance, size))


class Recogniser:
    """Finds formulas for numbers, arrays and sizes. A formula is accepted only if it fits every probe.

    Every test that a formula rests on is kept, so that `holds` can repeat them on a new probe.
    """

    def __init__(self, probes: list[Probe], names: Names, parameters: dict[str, Letter], labels: str) -> None:
        self.probes, self.names, self.parameters = probes, names, parameters
        self.range = Range(probes[0])
        self.domains: list[Domain] = []
        self.classes: list[Domain] = []
        self.arrays: list[Letter] = []
        self.matrices: list[Letter] = []
        self._relied_on: list[Callable[[Probe], Any]] = []  # the tests that every probe passed
        # Of each known number, its value in every probe and a function that gives its formula, if that is ever needed.
        self._numbers: list[tuple[Array, Callable[[], Expr]]] = []
        for letter in parameters.values():
            self._add_number(letter)
        self._take_rows(labels)
        self._take_data()
        self._take_log()
        self._take_extreme_counts()

    def everywhere(self, test: Callable[..., Any]) -> bool:
        """Whether every probe passes the test. If so, the derivation from now on relies on it."""
        if passed := all(test(probe) for probe in self.probes):
            self._relied_on.append(test)
        return passed

    def attempted(self, read: Callable[[], Any]) -> Any:
        """The result of a reading. If that is None, nothing rests on the tests that it made."""
        before = len(self._relied_on)
        if (found := read()) is None:
            del self._relied_on[before:]
        return found

    def holds(self, probe: Probe) -> bool:
        """Whether a new probe has the same structure, and every size, array and number that was recognised in it."""
        try:
            return probe.structure == self.probes[0].structure and all(test(probe) for test in self._relied_on)
        except (LookupError, ValueError):  # sizes that were alike are no longer
            return False

    def _rely_on(self, formula: Expr | None, each: Callable[[Probe], Any], domain: Domain = ONE) -> None:
        def agrees(probe: Probe) -> bool:
            found, wanted = Evaluator(probe)(formula, domain), np.ravel(each(probe))
            size = len(wanted if domain.over == "features" else domain.ids(probe))  # a kernel's features have no count
            return are_close(np.broadcast_to(found, size), wanted, _FAR_ROUNDING)

        if formula is not None:
            self._relied_on.append(agrees)

    def fits(self, probe: Probe) -> bool:
        """Whether a new probe has no weights, classes or data for which there are no letters."""
        first, sample = self.probes[0].sample, probe.sample
        is_weighted = not (first.weight == 1).all()
        is_alike = sample.rule_columns == first.rule_columns and sample.data.keys() == first.data.keys()
        return is_alike and (is_weighted or bool((sample.weight == 1).all()))

    def is_fixed(self, each: Callable[[Probe], Any]) -> bool:
        return self.everywhere(lambda probe: np.array_equal(each(probe), each(self.probes[0])))

    def _add_number(self, letter: Letter) -> Letter:
        self._numbers.append((np.array([letter.value(probe) for probe in self.probes], float), lambda: letter))
        return letter

    def _domain(self, name: str, kind: str, ids: PerProbe[Any], counts: str, cells: Any = (), **more: Any) -> Domain:
        """A new domain. Its size gets one of the letters `counts`; or for a class, m with the class's tag."""
        size = ids.then(len)
        if "tag" in more:
            count = self.names.own(self.rows.size.name, "count", more["tag"], value=size)
        else:
            count = self.names.fresh(counts, "count", value=size)
        self.domains.append(Domain.of(name, kind, ids, self._add_number(count), cells, **more))
        return self.domains[-1]

    def _take_rows(self, labels: str) -> None:
        """Letters for m, y, the classes, d and the weights. `labels` is "signs", "classes", "targets" or "none"."""
        sample = PerProbe(lambda probe: probe.sample)
        self.rows = self._domain("", "rows", sample.then(lambda s: np.arange(s.m)), "m N M")
        self.rows.size.meaning = ("the number of training rows",)
        self.y = None
        if labels != "none":
            self.y = self.names.own("y", "data", domain=self.rows, value=sample.then(lambda s: s.y))
            self.y.is_sign = labels == "signs"
            self.y.meaning = ({"signs": "the label, 1 or −1", "classes": "the class"}.get(labels, "the target"),)
            self.arrays.append(self.y)
        if labels == "signs":
            self._take_class(1, "+", has_indicator=False)
            self._take_class(-1, "-", has_indicator=False)
        elif labels == "classes":
            for label in sorted(set(sample(self.probes[0]).y)):
                self._take_class(int(label), str(label), has_indicator=True)
        self.rows.cells = frozenset(self.classes) or self.rows.cells
        if len(self.classes) > 2:
            for cell in self.classes:
                self._take_complement(cell)
        self.coordinates = self._domain("", "coordinates", sample.then(lambda s: np.arange(s.X.shape[1])), "d D")
        self.coordinates.size.meaning = ("the number of features",)
        if not self.everywhere(lambda probe: (probe.sample.weight == 1).all()):
            facts = {"domain": self.rows, "value": sample.then(lambda s: s.weight), "meaning": ("the row's weight",)}
            self.arrays.append(self.names.fresh("s omega", "data", **facts))

    def _take_class(self, label: int, tag: str, has_indicator: bool) -> None:
        is_member, number = PerProbe(lambda probe: 1.0 * (probe.sample.y == label)), sp.Integer(label)
        cell = self._domain(
            "I", "rows", is_member.then(np.flatnonzero), "", tag=tag, meaning=("the rows of class ", number)
        )
        cell.size.meaning = ("the number of rows of class ", number)
        self.classes.append(cell)
        if has_indicator:
            meaning = ("1 for a row of class ", number, ", and else 0")
            e = self.names.own("e", "data", tag, domain=self.rows, value=is_member, is_indicator=True, meaning=meaning)
            self.arrays.append(e)

    def _take_complement(self, cell: Domain) -> None:
        ids = PerProbe(lambda probe: np.setdiff1d(self.rows.ids(probe), cell.ids(probe)))
        more: dict[str, Any] = {"tag": cell.tag, "meaning": ("the rows that are not in ", cell)}
        self.domains.append(Domain.of("O", "rows", ids, self.rows.size - cell.size, self.rows.cells - {cell}, **more))

    def _take_data(self) -> None:
        """Letters for X, for K(x, x) and for the other data. Further rows like those of X are numbered after them."""
        X = PerProbe(lambda probe: dense(probe.sample.X))
        self.x = self.names.own("x", "points", domain=self.rows, value=X)
        self.point_sets = [self.x]
        diagonal = PerProbe(lambda probe: probe.statement.H.diagonal(probe.sample.X))
        self.diagonal = Letter.of("K", "data", domain=self.rows, value=diagonal)
        self.arrays.append(self.diagonal)
        for name, first in self.probes[0].sample.data.items():
            value = PerProbe(partial(lambda name, probe: np.asarray(dense(probe.sample.data[name])), name))
            if value(self.probes[0]).dtype.kind not in "biuf" or np.ndim(first) > 2:
                continue
            is_row_like = self.everywhere(lambda p, value=value: value(p).shape[1:] == X(p).shape[1:])
            if is_row_like and not self.domain_of(value.then(len)):
                self._append_rows(name, value)
                continue
            domain = self.domain_of(value.then(len), create=True) if np.ndim(first) else ONE
            make = partial(self.names.own, name) if letter_and_index(name) else partial(self.names.fresh, _DATA_LETTERS)
            role = "points" if np.ndim(first) == 2 else "data"
            letter = make(
                role, domain=domain, value=value.then(lambda a: a.astype(float)), meaning=(f"the data given as {name}",)
            )
            if domain is ONE:
                self._add_number(letter)
            else:
                (self.point_sets if role == "points" else self.arrays).append(letter)

    def _append_rows(self, name: str, rows: PerProbe[Any]) -> None:
        before, domain = self.x.value, self.x.domain
        ids = PerProbe(lambda probe: len(before(probe)) + np.arange(len(rows(probe))))
        own = self._domain(
            self.names.fresh("U V W", "count").name, "rows", ids, "n l", meaning=(f"the rows given as {name}",)
        )
        own.size.meaning = ("the size of ", own)
        self.x.value = PerProbe(lambda probe: np.vstack([before(probe), rows(probe)]))
        ids, meaning = self.x.value.then(lambda x: np.arange(len(x))), ("the training rows and those in ", own)
        label = self.names.fresh("J A B", "count").name
        self.x.domain = self._domain(label, "rows", ids, "N M", domain.cells | own.cells, meaning=meaning)
        self.x.domain.size.meaning = ("the size of ", self.x.domain)

    def _take_log(self) -> None:
        """Each traced result is a candidate for a constant, and each comparison bounds the range."""
        for steps in zip(*(probe.log for probe in self.probes), strict=True):
            operands, name = np.array([step.operands for step in steps]).T, steps[0].operation
            if not np.isfinite(operands).all():
                continue
            known = len(self._numbers)
            arguments = cache(
                partial(lambda operands, known: [self._formula(x, known) for x in operands], operands, known)
            )
            if name not in COMPARISONS.values():
                apply = _FUNCTIONS.get(name) or getattr(operator, name)
                self._numbers.append((np.array([step.result for step in steps]), partial(_applied, apply, arguments)))
            elif name not in ("eq", "ne") and None not in (sides := arguments()):
                is_less = (name in ("lt", "le")) == bool(steps[0].result)
                is_strict = (name in ("lt", "gt")) == bool(steps[0].result)
                self.range.require((sides[1] - sides[0]) * (1 if is_less else -1), is_strict)

    def _take_extreme_counts(self) -> None:
        """The sizes of the smallest and of the largest class."""
        sizes = [cell.size for cell in self.classes]
        counts = np.array([[size.value(probe) for size in sizes] for probe in self.probes], float)
        for extreme, function in ((np.min, Minimum), (np.max, Maximum)) if sizes else ():
            self._numbers.append((extreme(counts, axis=1), partial(function, *sizes)))

    def domain_of(self, size: Callable[[Probe], int], create: bool = False) -> Any:
        """The domain of a vector of this size."""
        for domain in (ONE, *self.domains):
            if self.everywhere(lambda probe, domain=domain: len(domain.ids(probe)) == size(probe)):
                return domain
        if not create:
            return None
        name, meaning = self.names.fresh("E F D", "count"), "the indices of a vector that the declaration computes"
        ids = PerProbe(lambda probe: np.arange(size(probe)))
        domain = self._domain(name.name + name.tag, "coordinates", ids, "n l p", meaning=(meaning,))
        count = self._formula(self._numbers[-1][0], len(self._numbers) - 1)
        self._rely_on(count, size)
        if count is not None:
            self._numbers[-1] = self._numbers[-1][0], lambda: count
        domain.size.meaning = ("the size of ", domain)
        domain.size = domain.size if count is None else count
        return domain

    def number(self, each: Callable[[Probe], Any], or_letter: bool = True) -> Any:
        """A number's formula. If it has none, a new letter, or None if `or_letter` is false."""
        values = np.array([each(probe) for probe in self.probes], float)
        if (found := self._formula(values, len(self._numbers))) is not None or not or_letter:
            self._rely_on(found, each)
            return found
        factor, meaning = self._factor_of(values), ("a number that the declaration computes",)
        factor *= -1 if (values < 0).all() else 1
        value = PerProbe(lambda probe: each(probe) / Evaluator(probe)(factor))
        return factor * self._add_number(self.names.fresh("kappa", "data", value=value, meaning=meaning))

    def _factor_of(self, values: Array) -> Expr:
        """The product of powers of parameters by which a number changes on one sample, if there is one; or else 1.

        The first and the last probe share their sample.
        """
        first, last = (Evaluator(self.probes[k]) for k in (0, -1))
        powers = [x**p for x in self.parameters.values() if last(x) > 0 for p in _POWERS]
        for factor in (sp.S.One, *powers, *(a * b for a, b in combinations(powers, 2))):
            if are_close(values[0] / first(factor), values[-1] / last(factor)):
                self.range.sign(factor, is_strict=True)
                return factor
        return sp.S.One

    def _formula(self, values: Array, known: int) -> Any:
        """A literal, one of the first `known` numbers, or a + b·(a product of powers of those)."""
        if are_close(values, np.full(len(values), values[0])):
            return literal(float(values[0]))
        if not np.isfinite(values).all():
            return None
        numbers = [(x, build) for x, build in self._numbers[:known] if np.ptp(x) and np.isfinite(x).all()]
        for x, build in numbers:
            if are_close(x, values) and (found := build()) is not None:
                return found
        factors = [(x, build, p) for p in _POWERS for x, build in numbers[:_MOST_FACTORS]]
        with np.errstate(all="ignore"):
            table = np.array([x ** float(p) for x, _, p in factors]).reshape(len(factors), len(values))
            for count, has_offset in _SHAPES:
                chosen = _choices(len(factors), count)
                for k, slope, offset in _lines(table[chosen].prod(axis=1), values, has_offset):
                    bases = [(factors[j][1](), factors[j][2]) for j in chosen[k]]
                    if all(base is not None for base, _ in bases):
                        return literal(offset) + literal(slope) * sp.Mul(*(base**p for base, p in bases))
        return None

    def array(self, each: Callable[[Probe], Array], domain: Domain) -> Expr:
        """A vector on this domain. Only its formula is relied on: the search for one needs entries that differ."""
        before = len(self._relied_on)
        formula = self._array(each, domain)
        del self._relied_on[before:]
        self._rely_on(formula, each, domain)
        return formula

    def _array(self, each: Callable[[Probe], Array], domain: Domain) -> Expr:
        """A number, a multiple of a monomial in known arrays, a line in one of them, or else a new letter."""
        if self.everywhere(lambda probe: are_close(each(probe), np.full(len(each(probe)), each(probe)[0]))):
            return self.number(lambda probe: each(probe)[0])
        if not self.everywhere(lambda probe: np.isfinite(each(probe)).all()):
            raise NoShortForm("one of its arrays has infinite entries")
        known = [letter for letter in self.arrays if letter.domain.covers(domain)]
        on = {x: PerProbe(partial(lambda x, probe: x.value(probe)[x.domain.places(domain, probe)], x)) for x in known}
        monomials: list[Any] = [((x, p),) for p in (1, sp.S.Half, -1, 2) for x in known]
        monomials += [((x, 1), (z, 1)) for x, z in combinations(known, 2)]

        def fitted_line(monomial: Any, has_offset: bool, probe: Probe) -> tuple[float, float] | None:
            return _line(np.prod([on[x](probe) ** float(p) for x, p in monomial], 0), each(probe), has_offset)

        with np.errstate(all="ignore"):
            for has_offset, monomial in product((False, True), monomials):
                if has_offset and (len(monomial) > 1 or monomial[0][1] != 1 or monomial[0][0].is_sign):
                    continue
                line = PerProbe(partial(fitted_line, monomial, has_offset))
                if self.everywhere(line):
                    base = sp.Mul(*(x**p for x, p in monomial))
                    if has_offset and self.everywhere(lambda p: abs(np.mean(each(p))) < 1e-12 * np.ptp(each(p))):
                        return self._centred(base, on[base], domain) * self.number(line.then(lambda ab: ab[0]))
                    slope, offset = (self.number(line.then(operator.itemgetter(k)), not has_offset) for k in (0, 1))
                    if slope is not None and offset is not None:
                        return slope * base + offset
        return self._by_class(each, domain) or self._new_array(each, domain, "an array that the declaration computes")

    def _new_array(self, value: Any, domain: Domain, *meaning: Any) -> Letter:
        self.arrays.append(self.names.fresh("a e h o z", "data", domain=domain, value=value, meaning=meaning))
        return self.arrays[-1]

    def _centred(self, letter: Letter, values: PerProbe[Array], domain: Domain) -> Letter:
        return self._new_array(values.then(lambda x: x - x.mean()), domain, letter, " less its mean")

    def _by_class(self, each: Callable[[Probe], Array], domain: Domain) -> Letter | None:
        """A letter that is defined class by class, if the array is constant in each."""
        if domain is not self.rows or not self.classes:
            return None
        parts = {cell: partial(lambda cell, probe: each(probe)[cell.ids(probe)], cell) for cell in self.classes}
        if not all(self.everywhere(lambda probe, part=part: not np.ptp(part(probe))) for part in parts.values()):
            return None
        letter = self._new_array(each, domain)
        letter.cases = [(self.array(part, cell), cell) for cell, part in parts.items()]
        return letter

    def known_points(self, rows: Callable[[Probe], Array], domain: Domain) -> Letter | None:
        for x in self.point_sets:
            if x.domain.covers(domain) and self.everywhere(
                lambda probe, x=x: np.array_equal(x.value(probe)[x.domain.places(domain, probe)], rows(probe))
            ):
                return x
        return None

    def points(self, rows: Callable[[Probe], Array], domain: Domain) -> Letter:
        if known := self.known_points(rows, domain):
            return known
        for z in (z for z in self.arrays if z.domain is domain):
            if self.everywhere(lambda probe, z=z: np.array_equal(z.value(probe)[:, None], rows(probe))):
                self.point_sets.append(
                    Letter.of(z.name, "points", tag=z.tag, domain=domain, value=rows, meaning=z.meaning)
                )
                return self.point_sets[-1]
        meaning = ("a point that the declaration computes",)
        self.point_sets.append(self.names.fresh("z", "points", domain=domain, value=rows, meaning=meaning))
        return self.point_sets[-1]

    def matrix(self, value: Callable[[Probe], Array], domain: Domain, columns: Domain, meaning: str) -> Letter:
        for M in self.matrices:
            if (M.domain, M.columns) == (domain, columns) and self.everywhere(
                lambda p, M=M: are_close(M.value(p), value(p))
            ):
                return M
        if domain is self.rows and self.everywhere(lambda probe: are_close(value(probe), dense(probe.sample.X))):
            meaning = "the matrix of the training rows"
        elif columns is self.rows and self.everywhere(lambda p: _is_factor(value(p), _gram(p))):
            meaning = "a matrix whose Gram matrix is the kernel matrix"
        elif columns is domain is self.rows and self.everywhere(lambda probe: are_close(value(probe), _gram(probe))):
            meaning = "the kernel matrix"
        facts = {"domain": domain, "columns": columns, "value": value, "meaning": (meaning,)}
        self.matrices.append(self.names.fresh("A B M P S Q W Y Z", "matrix", **facts))
        return self.matrices[-1]


def _gram(probe: Probe) -> Array:
    return probe.statement.H.kernel(probe.sample.X, probe.sample.X)


def _is_factor(M: Array, K: Array) -> bool:
    return bool(np.allclose(M.T @ M, K, 0, 1e-9 * max(1.0, np.abs(K).max())))


def _applied(function: Callable[..., Expr], arguments: Callable[[], list[Expr | None]]) -> Expr | None:
    return None if None in arguments() else function(*arguments())


@cache
def _choices(n: int, count: int) -> Array:
    return np.array(list(combinations(range(n), count)), int).reshape(-1, count)


def _lines(candidates: Array, values: Array, has_offset: bool) -> Iterator[tuple[int, float, float]]:
    """The rows k with values = slope·candidates[k] + offset. The last probe, whose values may be 0, only confirms."""
    last = READING - 1
    slopes = (values[last] - has_offset * values[0]) / (candidates[:, last] - has_offset * candidates[:, 0])
    offsets = has_offset * (values[0] - slopes * candidates[:, 0])
    errors = np.abs(slopes[:, None] * candidates + offsets[:, None] - values).max(axis=1)
    for k in np.flatnonzero(errors <= _ROUNDING * np.ptp(values) + 1e-14 * np.abs(values).max()):
        yield int(k), float(slopes[k]), float(offsets[k])


def _line(x: Array, values: Array, has_offset: bool) -> tuple[float, float] | None:
    """(a, b) if values = a·x + b."""
    if not np.isfinite(x).all() or not (np.ptp(x) if has_offset else x.any()):
        return None
    centred = x - has_offset * x.mean()
    slope = centred @ values / (centred @ centred)
    offset = has_offset * float(np.mean(values - slope * x))
    return (slope, offset) if are_close(slope * x + offset, values) else None
