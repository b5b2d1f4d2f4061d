"""The letters of a model's functions: their values, weights and features, and the losses that it applies."""

from __future__ import annotations

from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np
import sympy as sp

from pinsvm_cvx.duality.symbolic import conjugates
from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, Product, T, letters
from pinsvm_cvx.duality.symbolic.pieces import NamedFunction, NotPiecewise, Piece, Pieces
from pinsvm_cvx.duality.symbolic.probes import READING, PerProbe, Probe, Substitute, convex_part, whole_loss
from pinsvm_cvx.duality.symbolic.recognition import Recogniser, literal
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.convex.plq import PLQ
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.printing.symbolic import of_term, real
from pinsvm_cvx.modeling.basis import cross
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.runtime.arrays import dense

_CLOSED_FORM_TOLERANCE = 1e-3  # loose, as cvxpy rounds a power. It only picks a candidate, which the trials then check
_RANK_TOLERANCE = 1e-12  # eigenvalues of a kernel matrix below this share of the largest are round-off
_ZERO_SLOPE = 1e-70  # a slope that only tends to 0, as that of exp(u) does, is reported as less than this


def points_of(function: Function) -> Array:
    """All the rows at which functions of this basis are evaluated, with all their columns."""
    basis = function.basis
    return np.vstack([dense(rows) for rows in ([basis.sample.X, *basis.others] if basis.m else basis.others)])


def _feature_count(probe: Probe) -> int:
    return max(f.basis.size for f in probe.statement.whole.functions)


FEATURES = Domain.of("", "features", lambda probe: np.arange(_feature_count(probe)), sp.S.One)


def _features(function: Function, rows: Array, width: int) -> Array:
    """φ of each row. For a kernel, its coordinates in the span of the basis's points."""
    basis = function.basis

    def chosen(rows: Any) -> Array:
        return dense(rows if function.columns is None else rows[:, function.columns])

    if basis.centres is not None:
        return cross(basis.sample, basis.kernel, chosen(rows), chosen(basis.centres))
    if basis.is_explicit:
        return chosen(rows)
    points = chosen(points_of(function))
    eigenvalues, vectors = np.linalg.eigh(basis.kernel(points, points))
    kept = np.flatnonzero(eigenvalues > _RANK_TOLERANCE * eigenvalues[-1])[::-1]
    features = basis.kernel(chosen(rows), points) @ (vectors[:, kept] / np.sqrt(eigenvalues[kept]))
    return np.pad(features, ((0, 0), (0, width - len(kept))))


class FunctionLetters:
    """f(x) = w·φ(x) + b.

    Attributes
    ----------
    kind
        "kernel", "linear" or "expansion".
    kernel_tag
        The index of its K and φ, if they are not the estimator's.
    """

    def __init__(self, function: PerProbe[Function], known: Recogniser) -> None:
        self.function, self.known, first = function, known, function(known.probes[0])
        self.letter = known.names.own(first.name, "function")
        tag = (self.letter.tag or self.letter.name) if len(known.probes[0].statement.H.functions) > 1 else ""
        self.kind = "expansion" if first.centres is not None else "linear" if first.is_explicit else "kernel"
        self.kernel_tag = "" if first.basis.is_the_estimators else tag or self.letter.name
        self.columns = first.columns
        domain = known.domain_of(function.then(lambda f: f.w.size), create=True) if first.is_explicit else FEATURES
        self.w = known.names.own("w", "variable", tag, domain=domain)
        self.b = known.names.own("b", "variable", tag) if first.has_intercept else sp.S.Zero
        self.centres = (
            known.points(function.then(lambda f: dense(f.centres)), domain) if self.kind == "expansion" else None
        )
        self.values: dict[Letter, Letter] = {}  # by the points

    def at(self, points: Letter) -> Letter:
        """The letter of f(x_i), which abbreviates w·φ(x_i) + b."""
        if points not in self.values:
            features = PerProbe(lambda p: _features(self.function(p), points.value(p), len(self.w.domain.ids(p))))
            facts = {"domain": points.domain, "function": self, "points": points}
            Phi = Letter.of("phi", "matrix", columns=self.w.domain, value=features, **facts)
            facts["meaning"] = self.letter.meaning
            cases = [(Product(Phi, self.w, self.w.domain) + self.b, points.domain)]
            self.values[points] = Letter.of(self.letter.name, "variable", tag=self.letter.tag, cases=cases, **facts)
        return self.values[points]


def features_of(values: Letter) -> Letter:
    """The matrix Φ in the definition of a function's values."""
    return next(iter(values.cases[0][0].atoms(Product))).args[0]


class LossLetters:
    """One letter for each loss, however often it is applied."""

    def __init__(self, known: Recogniser) -> None:
        self.known = known
        self.letters: dict[Any, Letter] = {}

    def of(self, loss: PerProbe[Loss], atom: Expr | None = None) -> Letter:
        """The letter of a loss: L, or G for the convex part of one that is not convex.

        `atom` is the formula in T of a loss that is one of cvxpy's atoms.
        """
        first = loss(self.known.probes[0])
        key = whole_loss(first).fingerprint()
        if key in self.letters:
            return self.letters[key]
        is_convex = whole_loss(first).is_convex
        named = NamedFunction(numeric=loss.then(lambda L: L.function), loss=loss)
        body = self.body(loss.then(whole_loss)) if atom is None else atom
        if is_convex:
            named.body = body
        else:
            named.whole = body
        if isinstance(convex_part(first), PLQ):
            named.pieces = self._from_body(named.body, loss)
            named.pieces = named.pieces or self.known.attempted(partial(self._from_numbers, named.numeric))
        if is_convex and not named.pieces:
            if body is not None:
                self._keep_shape(body)
            named.slopes = self._slopes(loss, is_atom=atom is not None)
            if body is not None and not isinstance(first, Substitute):
                named.conjugate_body = self._conjugate(body, named.numeric)
        self.letters[key] = self.known.names.fresh("L" if is_convex else "G", "function", function=named)
        return self.letters[key]

    def _slopes(self, loss: PerProbe[Loss], is_atom: bool) -> tuple[Expr, Expr]:
        """The least and the greatest slope of a smooth loss. One that has no formula is taken as infinite."""
        slopes = loss.then(lambda L: [x * (abs(x) > _ZERO_SLOPE) for x in convex_part(L).conjugate().domain])
        if is_atom:  # they depend on no parameter
            low, high = map(literal, slopes(self.known.probes[0]))
        else:
            low, high = (self.known.number(slopes.then(itemgetter(k)), or_letter=False) for k in (0, 1))
        return -sp.oo if low is None else low, sp.oo if high is None else high

    def _keep_shape(self, formula: Expr) -> None:
        """Limit the range so that the loss keeps its shape.

        A parameter's sign may decide the ends of the slopes. A power changes its curvature at the exponents 0 and 1.
        """
        for parameter in letters([formula], "parameter"):
            self.known.range.sign(parameter, is_strict=True)
        for power in formula.atoms(sp.Pow):
            if power.base.has(T) and not power.exp.has(T):
                self.known.range.sign(sp.factor(power.exp), is_strict=True)
                self.known.range.sign(sp.factor(power.exp - 1), is_strict=True)

    def _conjugate(self, body: Expr, function: PerProbe[Any]) -> Expr | None:
        for candidate, probe in product(conjugates.candidates(body), self.known.probes[:READING]):
            if conjugates.error(candidate, function(probe), probe) <= _CLOSED_FORM_TOLERANCE:
                return candidate
        return None

    def body(self, loss: PerProbe[Loss]) -> Expr | None:
        """Its formula in T, with its parameters in the model's own letters."""
        formula = loss(self.known.probes[0]).formula
        if not formula or not self.known.everywhere(lambda p: getattr(loss(p).formula, "term", None) == formula.term):
            return None
        values = {
            real(name): self.known.number(loss.then(partial(lambda name, L: L.formula.parameters[name], name)))
            for name in formula.parameters
        }
        return of_term(formula.term, formula.parameters).xreplace(values | {real("u"): T})

    def _ends(self, function: PerProbe[Any]) -> list[Expr]:
        return [self.known.number(function.then(lambda L, k=k: L.domain[k])) for k in (0, 1)]

    def _from_body(self, body: Expr | None, loss: PerProbe[Loss]) -> Pieces | None:
        if body is None:
            return None
        try:
            pieces = Pieces.of(body, self.known.range)
        except NotPiecewise:
            return None
        return pieces.plus(Pieces.line(sp.S.Zero, sp.S.Zero, self.known.range, *self._ends(loss)))

    def _from_numbers(self, function: PerProbe[PLQ]) -> Pieces | None:
        """A loss that was built from numbers has pieces whose numbers can be recognised."""
        table = function.then(lambda L: np.array(L.pieces(), float))
        if not self.known.is_fixed(table.then(len)):
            return None
        rows = range(len(table(self.known.probes[0])))
        entries = [[self.known.number(table.then(lambda t, at=(r, k): t[at]), False) for k in range(5)] for r in rows]
        if any(entry is None for row in entries for entry in row):
            return None
        pieces = Pieces(tuple(Piece(*row) for row in entries), self.known.range)
        pieces.check_convex()
        return pieces

    def huber(self, M: Expr) -> Letter:
        if M not in self.letters:
            self.known.range.sign(M, is_strict=True)
            zero, one = sp.S.Zero, sp.S.One
            rows = (-sp.oo, -M, zero, -2 * M, -(M**2)), (-M, M, one, zero, zero), (M, sp.oo, zero, 2 * M, -(M**2))
            named = NamedFunction(Pieces(tuple(Piece(*row) for row in rows), self.known.range))
            self.letters[M] = self.known.names.fresh("h L", "function", function=named, domain=ONE)
        return self.letters[M]
