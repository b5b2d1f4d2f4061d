"""Gathering terms into rows: those that depend on one affine expression become one loss."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf, isclose

import numpy as np
from scipy import sparse

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.loss import Loss
from pinsvm_cvx.modeling.affine import (
    Affine,
    Numbers,
    Selection,
    Unknown,
    Unreadable,
    all_of,
    any_of,
    matrix,
    take,
    times,
    varies,
)
from pinsvm_cvx.modeling.form import breaks
from pinsvm_cvx.modeling.formulas import MOST_KINDS, compact, difference, kinds, scaled
from pinsvm_cvx.modeling.matching import entry_digests, places, row_sums
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.term import Term
from pinsvm_cvx.runtime.caching import cached_property

_MOST_PASSES = 4  # a term may name one expression several times, as a stack of two bounds does
SCALE_STEP = 6  # constraints are rescaled by powers of 2⁶, so that rows of about one size keep one loss
_LARGEST_SUM = 24  # a constraint up to 2²⁴ times too large, as a sum over the rows is, is only held more strictly
_COMPARED_BITS = 42  # of each coefficient, when rows are matched: about twelve digits
_SAME = 1e-14  # the relative difference up to which two losses' coefficients count as equal


@dataclass(eq=False)
class Rows:
    """Rows u = alpha∘base + beta with the losses C∘losses[kind]. Each row of `base` has the leading coefficient 1."""

    base: Affine
    alpha: Numbers
    beta: Numbers
    C: Numbers
    kind: Numbers

    @cached_property
    def digests(self) -> Array:
        """Equal for rows of `base` that are equal to twelve digits."""
        total = np.zeros(self.base.n, np.uint64)
        for x, A in self.base.blocks.items():
            A = matrix(A)
            mantissa, exponent = np.frexp(A.data)
            rounded = np.ldexp(np.round(mantissa * 2.0**_COMPARED_BITS), exponent)
            columns = A.indices + (np.int64(x.order) << 40)  # so that no two unknowns share a column's number
            total += row_sums(entry_digests(columns, rounded), A.indptr)
        return total

    def some(self, rows: Array | None) -> Rows:
        columns = (take(column, rows) for column in (self.alpha, self.beta, self.C, self.kind))
        return self if rows is None else Rows(self.base.rows(rows), *columns)

    def function_values(self) -> tuple[Unknown, Selection] | None:
        """The function's values and which of them each row holds, if each holds one value of one function."""
        found = [(x, A) for x, A in self.base.blocks.items() if x.function]
        if len(found) != 1:
            return None
        x, A = found[0]
        return (x, A) if x.is_function_values and isinstance(A, Selection) and all_of(A.factor == 1) else None


@dataclass(eq=False)
class Placement:
    """The rows `own` of a term became the `rows` of a block. There the term's own u is a·u + b, for the block's u."""

    term: Term
    own: Array | None
    block: int
    rows: Array | None
    a: Numbers
    b: Numbers


class Table:
    """Blocks of rows, the losses that they use, and the constant that terms without variables add."""

    def __init__(self, sample: Sample, terms: list[Term]) -> None:
        self.sample = sample
        self.blocks: list[Rows] = []
        self.losses: list[Loss] = []
        self.placements: list[Placement] = []
        self.constant = 0.0
        # If nothing in the problem gives f a size, u = 1 − y·f would give its solver and its certificate a false unit.
        self._is_scale_free = all(not any_of(t.u.offset) and _homogeneity(t.loss) is not None for t in terms)
        for term in terms:
            self._add(term)

    def kind_of(self, loss: Loss) -> int:
        if loss not in self.losses:
            self.losses.append(loss)
        return self.losses.index(loss)

    def _add(self, term: Term) -> None:
        """Join each row of the term to an earlier row on the same expression, and append those that have none."""
        u, weight = term.u, 1.0 if term.weight is None else term.weight
        own = None  # the term's rows that are still to be placed
        alpha = compact(u.leading())
        if not all_of(alpha):  # some rows hold no variable
            own, is_fixed = np.flatnonzero(alpha), np.broadcast_to(alpha, u.n) == 0
            values = term.loss(np.broadcast_to(u.offset, u.n)[is_fixed])
            self.constant += float(np.broadcast_to(weight, u.n)[is_fixed] @ values)
            if not self.constant < inf:
                raise Unreadable  # a constraint that nothing can meet, which a solver will report
            if not len(own):
                return
            u, alpha, weight = u.rows(own), take(alpha, own), take(weight, own)
        new, stretch = Rows(_divided(u, alpha), alpha, u.offset, weight, 0), 1.0

        # L(a·u) = a^degree·L(u): a weight written inside such a loss is taken out of it. Only in an entrywise
        # expression does alpha tell a row's size.
        if varies(alpha) and all(isinstance(A, Selection) for A in u.blocks.values()):
            degree = _homogeneity(term.loss)
            if degree is not None and varies(size := compact(abs(alpha))):
                new, stretch = Rows(new.base, alpha / size, new.beta / size, weight * size**degree, 0), size

        for k, block in list(enumerate(self.blocks)) * _MOST_PASSES:
            taken = self._join(term, new, own, stretch, k, block)
            if taken is None or len(taken) == new.base.n:
                return
            if len(taken):
                left = np.setdiff1d(np.arange(new.base.n), taken)
                new, stretch = new.some(left), take(stretch, left)
                own = left if own is None else own[left]
        self._append(term, new, own, stretch)

    def _join(self, term: Term, new: Rows, own: Array | None, stretch: Numbers, k: int, block: Rows) -> Array | None:
        """Add the term to the losses of the block's rows that it shares. Gives its rows that joined; None is all."""
        mine = theirs = None  # the rows of `new` and of `block` that are equal, in pairs
        if not _is_same(new.base, block.base):
            if _are_apart(new.base, block.base):
                return np.empty(0, int)
            theirs, mine = np.unique(places(new.digests, block.digests), return_index=True)
            theirs, mine = theirs[theirs >= 0], mine[theirs >= 0]
            if not len(mine):
                return mine
        a = compact(take(new.alpha, mine) / take(block.alpha, theirs))
        b, round_off = difference(take(new.beta, mine), times(a, take(block.beta, theirs)))
        ratio = 1.0 if term.weight is None else compact(take(new.C, mine) / take(block.C, theirs))
        if (found := kinds([take(block.kind, theirs), ratio, a, b], [None, None, None, round_off])) is None:
            return np.empty(0, int)
        for rows, (kind, *numbers) in found:
            loss = joined(self.losses[int(kind)], term.loss, term.weight is None, *numbers)
            at = rows if theirs is None else take(theirs, rows)
            block.kind = _with_kind(block.kind, at, self.kind_of(loss), block.base.n)
            part = rows if mine is None else take(mine, rows)
            self._place(term, own, part, k, at, take(stretch, part), *numbers[1:])
        return mine

    def _append(self, term: Term, new: Rows, own: Array | None, stretch: Numbers) -> None:
        """Add a block. Its u is the first candidate that gives at most two losses, or else the term's own."""
        for alpha, beta in [*self._usual_arguments(new), _own_argument(term, new)]:
            a = 1.0 if alpha is new.alpha else compact(new.alpha / alpha)
            beta = compact(new.beta / a) if beta is None else beta
            b, round_off = (0.0, 0.0) if beta is new.beta else difference(new.beta, times(a, beta))
            if (found := kinds([a, b], [None, round_off])) is not None and len(found) <= 2:
                break
        block = replace(new, alpha=alpha, beta=beta)
        for rows, numbers in found or ():
            block.kind = _with_kind(block.kind, rows, self.kind_of(scaled(term.loss, 1.0, *numbers)), block.base.n)
            self._place(term, own, rows, len(self.blocks), rows, take(stretch, rows), *numbers)
        self.blocks.append(block)

    def _usual_arguments(self, new: Rows) -> list[tuple[Numbers, Numbers | None]]:
        """For values of f at training rows, the (alpha, beta) of the papers' u, which is 1 − y·f or y − f.

        A second candidate has the same alpha and leaves beta open, as None.
        """
        if not (found := new.function_values()):
            return []
        x, A = found
        points = A.columns if A.columns is not None or A.shape[0] == self.sample.m else A.numbered()
        if not x.function.basis.m or (points is not None and points.max() >= self.sample.m):
            return []
        alpha = compact(-take(self.sample.signs, points))
        has_other_variables = any(other is not x and other.variable is not x.function.b for other in new.base.blocks)
        if has_other_variables or self._is_scale_free:
            return [(alpha, None)]
        return [(alpha, take(self.sample.targets, points)), (alpha, None)]

    def _place(
        self, term: Term, own: Array | None, part: Array | None, block: int, rows: Array | None,
        stretch: Numbers, a: float, b: float,
    ) -> None:  # fmt: skip
        own = part if own is None else take(own, part)
        self.placements.append(Placement(term, own, block, rows, a * stretch, b * stretch))


def _own_argument(term: Term, new: Rows) -> tuple[Numbers, Numbers]:
    """The alpha and beta of a term's own u. A constraint is rescaled so that its coefficients are about 1.

    Its writer may have multiplied it by any number, and its violation could then pass for round-off.
    """
    if term.weight is not None:
        return new.alpha, new.beta
    blocks = new.base.blocks
    of_values = [A for x, A in blocks.items() if x.is_function_values]
    intercepts = {id(x.function.b) for x in blocks if x.function}
    is_on_f_alone = bool(of_values) and all(x.variable is None or id(x.variable) in intercepts for x in blocks)
    sizes = abs(new.alpha) * sum(abs(matrix(A)).sum(axis=1) for A in (of_values if is_on_f_alone else blocks.values()))
    digits = np.round(np.log2(np.where(sizes > 0, sizes, 1.0)) / SCALE_STEP) * SCALE_STEP
    # Large coefficients of another variable, as in X @ w, may only mean that the variable is tiny.
    digits[(digits > 0) & (digits < (_LARGEST_SUM if is_on_f_alone else inf))] = 0
    if not digits.any():
        return new.alpha, new.beta
    factor = compact(2.0 ** (digits if len(np.unique(digits)) <= MOST_KINDS else np.median(digits)))
    return new.alpha / factor, new.beta / factor


def _with_kind(numbers: Numbers, rows: Array | None, value: int, n: int) -> Numbers:
    """The kinds of n rows, with a new one in some of them."""
    if rows is None:
        return value
    numbers = np.array(np.broadcast_to(numbers, n), np.int16)
    numbers[rows] = value
    return numbers


def _divided(u: Affine, alpha: Numbers) -> Affine:
    """The linear part of u over alpha, without the equalities' shifts and without blocks of zeros."""
    blocks = {}
    for x, A in u.blocks.items():
        if isinstance(A, Selection):
            A = Selection(A.shape, A.columns, 1.0 if A.factor is alpha else compact(A.factor / alpha))
        else:
            A = matrix(A)
            entries = A.data / np.repeat(np.broadcast_to(alpha, u.n), np.diff(A.indptr))
            A = simplest(sparse.csr_array((entries, A.indices, A.indptr), A.shape))
        if not x.equality and (any_of(A.factor) if isinstance(A, Selection) else A.nnz):
            blocks[x] = A
    return Affine(u.n, blocks)


def simplest(A: sparse.csr_array) -> Selection | sparse.csr_array:
    """A as a `Selection`, if it has one entry in each row."""
    return Selection(A.shape, A.indices, compact(A.data)) if (np.diff(A.indptr) == 1).all() else A


def _are_apart(first: Affine, second: Affine) -> bool:
    """Whether it is plain, without comparing them, that no row of one is a row of the other."""
    for one, other in ((first, second), (second, first)):
        for x, A in one.blocks.items():
            if isinstance(A, Selection) and all_of(A.factor):  # x is in every row of this one
                if (B := other.blocks.get(x)) is None:
                    return True
                if isinstance(B, Selection) and x.size > 1:
                    is_used = np.zeros(x.size, bool)
                    is_used[A.numbered()] = True
                    if not is_used[B.numbered()].any():
                        return True
                elif not isinstance(B, Selection) and not np.any(np.diff(matrix(B).indptr) == 1):
                    return True
    return not first.blocks.keys() & second.blocks.keys()


def _is_same(first: Affine, second: Affine) -> bool:
    if first.n != second.n or first.blocks.keys() != second.blocks.keys():
        return False
    pairs = [(A, second.blocks[x]) for x, A in first.blocks.items()]
    return all(
        isinstance(A, Selection) and isinstance(B, Selection) and A.is_like(B) and all_of(A.factor == B.factor)
        for A, B in pairs
    )


@lru_cache(maxsize=512)
def _homogeneity(loss: Loss) -> int | None:
    """The degree p, if L(a·u) = a^p·L(u) for every a > 0."""
    if not loss.is_convex or not (pieces := loss.require_convex().pieces()) or any(breaks(loss.require_convex())):
        return None
    has_line, has_parabola = any(piece.b for piece in pieces), any(piece.a for piece in pieces)
    if any(piece.c for piece in pieces) or (has_line and has_parabola):
        return None
    return 2 if has_parabola else int(has_line)


@lru_cache(maxsize=512)
def joined(loss: Loss, other: Loss, is_constraint: bool, ratio: float, a: float, b: float) -> Loss:
    """u ↦ loss(u) + ratio·other(a·u + b). If `other` is a constraint, it only restricts the domain."""
    other = scaled(other, ratio, a, b)
    if max(loss.domain[0], other.domain[0]) > min(loss.domain[1], other.domain[1]):
        raise Unreadable  # the constraints contradict each other, which a solver will report
    return loss.restrict(*other.domain) if is_constraint else loss + other


@lru_cache(maxsize=512)
def proportion(loss: Loss, other: Loss) -> tuple[float, float] | None:
    """(κ, c) with other = κ·loss + c and κ > 0, if there are such numbers."""
    pieces = [each.require_convex().pieces() if each.is_convex else [] for each in (loss, other)]
    if not all(pieces):
        return (1.0, 0.0) if loss.fingerprint() == other.fingerprint() else None
    if len(pieces[0]) != len(pieces[1]):
        return None
    first, second = np.array(pieces)  # a row for each piece: its two ends, and then a, b and c of a·u² + b·u + c
    largest = np.abs(first[:, 2:4]).max()
    kappa = np.abs(second[:, 2:4]).max() / largest if largest else 1.0
    kappa = 1.0 if isclose(kappa, 1, rel_tol=_SAME) else float(kappa)
    has_same_breaks = np.allclose(first[:, :2], second[:, :2], rtol=_SAME, atol=_SAME / 10)
    has_same_shape = np.allclose(kappa * first[:, 2:4], second[:, 2:4], rtol=0, atol=_SAME * kappa * largest)
    if not (kappa and has_same_breaks and has_same_shape):
        return None
    return kappa, difference(second[0, 4], kappa * first[0, 4])[0]
