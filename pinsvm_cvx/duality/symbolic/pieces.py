"""Piecewise linear-quadratic functions of one number with symbolic coefficients, and their conjugates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import sympy as sp

from pinsvm_cvx.duality.symbolic.algebra import Absolute, Call, Expr, Maximum, NoShortForm, Square, T, tidy

if TYPE_CHECKING:
    from pinsvm_cvx.duality.symbolic.ranges import Range

ZERO = sp.S.Zero


class NotPiecewise(NoShortForm):
    def __init__(self) -> None:
        super().__init__("one of its terms is not made of lines and parabolas")


class Piece(NamedTuple):
    """a·t² + b·t + c on [low, high]."""

    low: Expr
    high: Expr
    a: Expr
    b: Expr
    c: Expr

    def __call__(self, t: Expr) -> Expr:
        return self.a * t**2 + self.b * t + self.c

    def slope(self, t: Expr) -> Expr:
        return self.b if self.a == 0 else t if t.is_infinite else tidy(2 * self.a * t + self.b)

    def with_coefficients(self, *coefficients: Expr) -> Piece:
        return Piece(self.low, self.high, *map(tidy, coefficients))


@dataclass(frozen=True)
class Pieces:
    """From left to right; the function is +∞ outside them. Their order is decided by `range`, which records it."""

    pieces: tuple[Piece, ...]
    range: Range

    @classmethod
    def line(cls, b: Expr, c: Expr, range: Range, low: Expr = -sp.oo, high: Expr = sp.oo) -> Pieces:
        return cls((Piece(low, high, ZERO, b, c),), range)

    @classmethod
    def of(cls, e: Expr, range: Range) -> Pieces:
        """The function that a formula in T states."""
        if e == T or not e.has(T):
            return cls.line(sp.S.One, ZERO, range) if e == T else cls.line(ZERO, e, range)
        if isinstance(e, sp.Piecewise):
            (body, condition), *rest = e.args
            if condition == sp.true:
                return cls.of(body, range)
            if not isinstance(condition, sp.Lt | sp.Le | sp.Gt | sp.Ge):
                raise NotPiecewise
            test = cls.of(condition.gts - condition.lts, range)
            return test.where_positive(cls.of(body, range), cls.of(sp.Piecewise(*rest), range))
        if isinstance(e, Call):
            if not e.args[0].function.pieces:
                raise NotPiecewise
            return e.args[0].function.pieces.after(cls.of(e.args[1], range))
        args = [cls.of(arg, range) for arg in e.args]
        if e.is_Add or e.is_Mul:
            return reduce(cls.plus if e.is_Add else cls.times, args)
        if isinstance(e, Square) or (e.is_Pow and e.exp == 2):
            return args[0].times(args[0])
        if isinstance(e, Absolute | sp.Abs):
            return args[0].where_positive(args[0], args[0].scaled(-sp.S.One))
        if isinstance(e, Maximum | sp.Max | sp.Min):
            order = -1 if isinstance(e, sp.Min) else 1
            return reduce(lambda f, g: f.plus(g.scaled(-sp.S.One)).where_positive(*(f, g)[::order]), args)
        raise NotPiecewise

    @property
    def domain(self) -> tuple[Expr, Expr]:
        return self.pieces[0].low, self.pieces[-1].high

    @property
    def is_linear(self) -> bool:
        return all(piece.a == 0 for piece in self.pieces)

    def _is_less(self, a: Expr, b: Expr) -> bool:
        if a.is_infinite or b.is_infinite:
            return a != b and (a == -sp.oo or b == sp.oo)
        return self.range.sign(b - a) > 0

    def _from_pieces(self, pieces: Any) -> Pieces:
        """The function of these pieces, in which neighbours with the same coefficients become one."""
        joined: list[Piece] = []
        for piece in pieces:
            if joined and all(tidy(x - y) == 0 for x, y in zip(joined[-1][2:], piece[2:], strict=True)):
                piece = piece._replace(low=joined.pop().low)
            joined.append(piece)
        if not joined:
            raise NotPiecewise
        return Pieces(tuple(joined), self.range)

    def _overlaps(self, other: Pieces) -> Iterator[tuple[Piece, Piece]]:
        """Pairs of pieces, cut to the interval that they share."""
        mine, theirs = list(self.pieces), list(other.pieces)
        is_point = any(f.domain[0] == g.domain[1] for f in (self, other) for g in (self, other))
        while mine and theirs:
            p, q = mine[0], theirs[0]
            low = q.low if self._is_less(p.low, q.low) else p.low
            ends_first = self._is_less(p.high, q.high)
            high = p.high if ends_first else q.high
            if self._is_less(low, high) or (is_point and not self._is_less(high, low)):
                yield p._replace(low=low, high=high), q._replace(low=low, high=high)
                if is_point:
                    return
            (mine if ends_first else theirs).pop(0)

    def scaled(self, factor: Expr) -> Pieces:
        return self._from_pieces(p.with_coefficients(*(factor * x for x in p[2:])) for p in self.pieces)

    def plus(self, other: Pieces) -> Pieces:
        return self._from_pieces(p.with_coefficients(p.a + q.a, p.b + q.b, p.c + q.c) for p, q in self._overlaps(other))

    def times(self, other: Pieces) -> Pieces:
        pairs = list(self._overlaps(other))
        if any(p.a * q.a != 0 or p.a * q.b + p.b * q.a != 0 for p, q in pairs):
            raise NotPiecewise
        return self._from_pieces(
            p.with_coefficients(p.a * q.c + p.b * q.b + p.c * q.a, p.b * q.c + p.c * q.b, p.c * q.c) for p, q in pairs
        )

    def _signed(self) -> Iterator[tuple[Expr, Expr, int]]:
        """Intervals on which the function keeps one sign, with that sign."""
        for p in self.pieces:
            if p.a != 0:
                roots, sign = [], self.range.sign(p.a, is_strict=True)
                discriminant = tidy(p.b**2 - 4 * p.a * p.c)
                if self.range.sign(discriminant) > 0:
                    root = sp.powdenest(sp.sqrt(sp.factor(discriminant)), force=True)
                    roots = sorted((tidy((x - p.b) / (2 * p.a)) for x in (-root, root)), key=self.range.value)
            elif p.b != 0:
                roots, sign = [tidy(-p.c / p.b)], -self.range.sign(p.b)
            else:
                roots, sign = [], self.range.sign(p.c)
            low = p.low
            for root in roots:  # `sign` holds to the left of it
                if not self._is_less(root, p.high):
                    break
                if self._is_less(low, root):
                    yield low, root, sign
                    low = root
                sign = -sign
            yield low, p.high, sign

    def _within(self, low: Expr, high: Expr) -> Iterator[Piece]:
        return (p for p, _ in self._overlaps(Pieces.line(ZERO, ZERO, self.range, low, high)))

    def where_positive(self, positive: Pieces, otherwise: Pieces) -> Pieces:
        """One function where this one is positive, and another elsewhere."""
        return self._from_pieces(
            p for *ends, sign in self._signed() for p in (positive if sign > 0 else otherwise)._within(*ends)
        )

    def not_positive(self) -> Pieces:
        """The indicator of the interval on which this convex function is at most 0."""
        return self._from_pieces(Piece(low, high, ZERO, ZERO, ZERO) for low, high, sign in self._signed() if sign <= 0)

    def after(self, inner: Pieces) -> Pieces:
        """t ↦ self(inner(t))."""
        if not inner.is_linear:
            raise NotPiecewise
        found: list[Piece] = []
        for q in inner.pieces:
            if not (sign := self.range.sign(q.b, is_strict=True)):
                found += [q.with_coefficients(ZERO, ZERO, p(q.c)) for p in self._within(q.c, q.c)]
                continue
            moved = []
            for p in self.pieces[::sign]:
                ends = [sign * end if end.is_infinite else tidy((end - q.c) / q.b) for end in p[:2]][::sign]
                moved.append(Piece(*ends, *map(tidy, (p.a * q.b**2, (2 * p.a * q.c + p.b) * q.b, p(q.c)))))
            found += Pieces(tuple(moved), self.range)._within(q.low, q.high)
        return self._from_pieces(found)

    def conjugate(self) -> Pieces:
        """A kink or an end of the domain gives a line, and a parabola gives a parabola."""
        found, before = [], -sp.oo

        def corner(p: Piece, t: Expr, after: Expr) -> None:
            if not t.is_infinite and self._is_less(before, after):
                found.append(Piece(before, after, ZERO, t, tidy(-p(t))))

        for p in self.pieces:
            corner(p, p.low, p.slope(p.low))
            before = p.slope(p.high)
            if p.a != 0:
                self.range.sign(p.a, is_strict=True)
                coefficients = 1 / (4 * p.a), -p.b / (2 * p.a), p.b**2 / (4 * p.a) - p.c
                found.append(Piece(p.slope(p.low), before, *map(tidy, coefficients)))
        corner(p, p.high, sp.oo)
        return self._from_pieces(found or [Piece(p.b, p.b, ZERO, ZERO, -p.c)])

    def formula(self, t: Expr, weight: Expr = sp.S.One) -> Expr | None:
        """weight·self(t / weight) within the domain, if one formula says that."""
        first, last = self.pieces[0], self.pieces[-1]

        def polynomial(p: Piece, t: Expr) -> Expr:
            return p.a * Square(t) / weight + p.b * t + p.c * weight

        if len(self.pieces) == 1:
            return polynomial(first, t)
        if self._is_even():
            if len(self.pieces) == 2:
                return last.a * Square(t) / weight + last.b * Absolute(t) + last.c * weight
            if len(self.pieces) == 3 and self.pieces[1][2:4] == (0, 0):  # flat in the middle, as a tube is
                beyond = Maximum(0, Absolute(t) - last.low * weight)
                return polynomial(last._replace(b=last.slope(last.low), c=self.pieces[1].c), beyond)
        if self.is_linear:
            shared = _common_factor([x for p in self.pieces for x in (p.b, p.c) if x != 0])
            shared *= self.range.sign(shared)
            lines = [tidy(p.b / shared) * t + tidy(p.c / shared) * weight for p in reversed(self.pieces)]
            return shared * Maximum(*lines)
        if len(self.pieces) == 2 and first[3:] == last[3:] == (0, 0) and last.low == 0:  # a parabola on each side of 0
            return (last.a * Square(Maximum(0, t)) + first.a * Square(Maximum(0, -t))) / weight
        return None

    def _is_even(self) -> bool:
        """Whether f(−t) = f(t), the ends of the domain aside."""
        first, *middle, last = self.pieces
        unbounded = [first._replace(low=-sp.oo), *middle, last._replace(high=sp.oo)]
        mirrored = [Piece(-p.high, -p.low, p.a, -p.b, p.c) for p in reversed(unbounded)]
        pairs = zip(unbounded, mirrored, strict=True)
        return all(x == y or tidy(x - y) == 0 for p, q in pairs for x, y in zip(p, q, strict=True))

    def check_convex(self) -> None:
        """Record in the range that the pieces and their slopes are in rising order."""
        for p, q in pairwise(self.pieces):
            self.range.sign(q.slope(q.low) - p.slope(p.high))
            self._is_less(q.low, q.high)


def _common_factor(coefficients: list[Expr]) -> Expr:
    """The product of the factors that all of them have, up to their signs."""
    factors = [{abs(x) if x.is_number else x for x in sp.Mul.make_args(sp.factor(e))} for e in coefficients]
    return sp.Mul(*set.intersection(*factors))


@dataclass(eq=False)
class NamedFunction:
    """What is known of a function that has a letter.

    Attributes
    ----------
    pieces
        If it is piecewise linear-quadratic.
    body
        Its formula in T, if it has one and no pieces.
    conjugate_body
        The formula in T of its conjugate, if it has no pieces and one is known.
    whole
        If it is the convex part of a loss, the formula of that loss.
    numeric
        In a probe, the function as `losses` has it. It is what is solved with where there are no pieces.
    loss
        In a probe, the loss that it comes from.
    primal, conjugate
        The letter of the function whose conjugate it is, and that of its own conjugate.
    slopes
        The domain of its conjugate, where it has no pieces.
    """

    pieces: Pieces | None = None
    body: Expr | None = None
    conjugate_body: Expr | None = None
    whole: Expr | None = None
    numeric: Any = None
    loss: Any = None
    primal: Any = None
    conjugate: Any = None
    slopes: tuple[Expr, Expr] = (-sp.oo, sp.oo)
