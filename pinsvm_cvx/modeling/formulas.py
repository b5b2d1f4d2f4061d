"""Elementwise expressions, and their reduction to one convex function of one affine map."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf, sqrt

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.losses.atom import LossAtom
from pinsvm_cvx.losses.convex.conic import Conic
from pinsvm_cvx.losses.convex.tracing import node_of
from pinsvm_cvx.losses.function import EPS, Array, Piece
from pinsvm_cvx.losses.loss import Loss
from pinsvm_cvx.losses.trees.expression import Node, U, affine, linear, summands
from pinsvm_cvx.losses.trees.levels import sublevel_sets
from pinsvm_cvx.modeling.affine import (
    Affine,
    Numbers,
    Selection,
    Unreadable,
    all_of,
    applied,
    matrix,
    take,
    times,
    varies,
)

MOST_KINDS = 16  # of rows in one term; beyond this its numbers are taken to differ from row to row
ROUND_OFF = 16 * EPS

Kind = tuple[Array | None, tuple[float, ...]]  # some rows, or None for all, and the numbers that they share


@dataclass(eq=False)
class Call:
    """A nonlinear atom. `make` gives its tree from those of its arguments."""

    make: Callable[[tuple[Node, ...]], Node]
    args: list[Formula]


@dataclass(eq=False)
class Formula:
    """In each row, an affine part plus weighted atoms of further formulas."""

    affine: Affine
    calls: list[tuple[Numbers, Call]] = field(default_factory=list)

    def mapped(self, A: Selection) -> Formula:
        moved = Selection(A.shape, A.columns)
        calls = [(applied(A, w), Call(call.make, [arg.mapped(moved) for arg in call.args])) for w, call in self.calls]
        return Formula(self.affine.mapped(A), calls)

    def rows(self, rows: Array | None) -> Formula:
        return self if rows is None else self.mapped(Selection((len(rows), self.affine.n), rows))

    def __add__(self, other: Formula) -> Formula:
        return Formula(self.affine + other.affine, self.calls + other.calls)

    def leaves(self) -> Iterator[Affine]:
        """The affine maps and the weights, in the order in which `tree` reads their numbers."""
        yield self.affine
        for weight, call in self.calls:
            yield Affine(self.affine.n, {}, weight)
            for arg in call.args:
                yield from arg.leaves()

    def tree(self, numbers: Iterator[float]) -> Node:
        """The formula in u, given (a, b) with leaf = a·u + b for each leaf."""
        terms, constant = [(next(numbers), U)], next(numbers)
        for _, call in self.calls:
            _, weight = next(numbers), next(numbers)
            terms.append((weight, call.make(tuple(arg.tree(numbers) for arg in call.args))))
        return linear(terms, constant)


def tree_of(atom: cp.Expression, args: tuple[Node, ...]) -> Node:
    """An elementwise atom, applied to these trees."""
    if isinstance(atom, LossAtom):
        return Node("call", args, atom.loss.function)
    try:
        return node_of(atom, args)
    except ValueError:  # an atom that no loss may hold
        raise Unreadable from None


def in_one_variable(formulas: Sequence[Formula]) -> list[tuple[Array | None, Affine, tuple[Node, ...]]]:
    """Write the formulas as functions of one affine map u, such as max(u, −τu).

    One leaf is taken for u, and every other leaf must be a·u + b. Rows with the same a and b in every leaf are of one
    kind. For each kind this gives its rows, u in those rows, and each formula as a tree in u.
    """
    leaves = [leaf for formula in formulas for leaf in formula.leaves()]
    leading = [leaf.leading() for leaf in leaves]
    if (first := next((k for k, lead in enumerate(leading) if all_of(lead)), None)) is not None:
        u, unit = leaves[first], leading[first]
    else:  # every leaf is constant in some rows
        first = int(np.argmax([np.mean(lead != 0) for lead in leading]))
        u, unit = leaves[first], np.where(leading[first], leading[first], 1.0)
    columns, tolerances = [], []
    for leaf, lead in zip(leaves, leading, strict=True):
        if leaf is u:
            a, b, round_off = 1.0, 0.0, 0.0
        else:
            a = compact(lead / unit) if leaf.blocks else 0.0
            _check_parallel(leaf, u, a, (lead, unit))
            b, round_off = difference(leaf.offset, times(a, u.offset))
        columns += [a, b]
        tolerances += [None, round_off]
    if (found := kinds(columns, tolerances)) is None:
        raise Unreadable
    parts = []
    for rows, shared in found:
        numbers = iter(shared)
        parts.append((rows, u.rows(rows), tuple(formula.tree(numbers) for formula in formulas)))
    return parts


def _check_parallel(leaf: Affine, u: Affine, a: Numbers, ratio: tuple[Numbers, Numbers]) -> None:
    """Raise Unreadable unless leaf = a·u + b for some b. `ratio` has the two leading coefficients that gave a."""
    for x in {*leaf.blocks, *u.blocks} if leaf.blocks else ():
        A, B = (side.blocks.get(x) if x in side.blocks else sparse.csr_array((u.n, x.size)) for side in (leaf, u))
        if isinstance(A, Selection) and isinstance(B, Selection) and A.is_like(B):
            if A.factor is ratio[0] and B.factor is ratio[1]:
                continue
            own, other = A.factor, times(a, B.factor)
        else:
            own, other = matrix(A), matrix(Selection((u.n, u.n), None, a)) @ matrix(B)
        if (error := np.max(abs(own - other))) and error > ROUND_OFF * np.max(abs(own)):
            raise Unreadable


def compact(numbers: Numbers) -> Numbers:
    """One number in place of an array that repeats it."""
    if not varies(numbers):
        return float(numbers)
    return float(numbers[0]) if numbers[0] == numbers[-1] and (numbers == numbers[0]).all() else numbers


def difference(x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """x − y, which is 0 if they differ by round-off alone; and for arrays, the size of that round-off."""
    result = x - y
    if not varies(x) and not varies(y):
        return (0.0 if abs(result) <= ROUND_OFF * abs(x) < inf else result), 0.0
    round_off = ROUND_OFF * np.max(np.abs(x) + np.abs(y))
    return (0.0 if np.abs(result).max() <= round_off else compact(result)), round_off


def kinds(columns: Sequence[Numbers], tolerances: Sequence[float | None]) -> list[Kind] | None:
    """Group the rows that agree in every column, or give None if there are more than MOST_KINDS groups.

    A column must agree to within its tolerance, or to within round-off if it has none.
    """
    varying = [k for k, column in enumerate(columns) if varies(column)]
    found: list[Kind] = []
    left: Array | None = None
    while len(found) < MOST_KINDS:
        first = 0 if left is None else left[0]
        shared = tuple(float(column[first] if varies(column) else column) for column in columns)
        if not varying:
            return [(None, shared)]
        same = np.logical_and.reduce(
            [
                np.abs(take(columns[k], left) - shared[k]) <= (tolerances[k] or ROUND_OFF * abs(shared[k]))
                for k in varying
            ]
        )
        if same.all():
            return [*found, (left, shared)]
        found.append((same.nonzero()[0] if left is None else left[same], shared))
        left = (~same).nonzero()[0] if left is None else left[~same]
    return None


@lru_cache(maxsize=512)  # working out a loss's pieces and conjugate takes as long as a small fit
def loss_of(tree: Node) -> Loss:
    """The function of a tree. A user's own loss is taken whole, and may only be scaled and added to the rest."""
    constant, terms = summands(tree)
    parts = []
    for weight, term in terms:
        if term.name == "call":
            if weight < 0 or not (line := affine(term.args[0])):
                raise Unreadable
            loss = Loss(term.data)
            parts.append(scaled(loss, weight, *line) if line[0] else _constant(weight * float(loss(line[1]))))
    rest = linear([(weight, term) for weight, term in terms if term.name != "call"], constant)
    if _holds_a_loss(rest):
        raise Unreadable
    if rest != linear([]) or not parts:
        parts.append(Loss(Conic.from_tree(rest)))
    return sum(parts[1:], parts[0])


def _constant(value: float) -> Loss:
    if not abs(value) < inf:
        raise Unreadable
    return Loss.from_lines([(0, value)])


def _holds_a_loss(node: Node) -> bool:
    return node.name == "call" or any(map(_holds_a_loss, node.args))


@lru_cache(maxsize=512)
def scaled(loss: Loss, factor: float, a: float, b: float) -> Loss:
    """u ↦ factor·L(a·u + b)."""
    loss = loss if (a, b) == (1, 0) else loss.compose(a, b)
    return loss if factor == 1 else factor * loss


@lru_cache(maxsize=512)
def indicator(low: float, high: float) -> Loss:
    """0 on [low, high], and +inf elsewhere."""
    return _constant(0.0).restrict(low, high)


@lru_cache(maxsize=512)
def at_most_zero(tree: Node) -> Loss:
    """The indicator of the u at which a tree is not positive, if they are an interval."""
    loss = loss_of(tree)
    if loss.is_convex and (pieces := loss.require_convex().pieces()):
        ends = [end for piece in pieces for end in _where_not_positive(piece)]
    else:
        found = sublevel_sets(loss.function.curve, (0.0,))
        ends = [end.item() for end in found] if found and found[0] <= found[1] else []
    if not ends:
        raise Unreadable  # the cones then find that no u will do, or convex steps choose among the intervals
    return indicator(min(ends), max(ends))


def _where_not_positive(piece: Piece) -> tuple[float, ...]:
    """The ends of the interval on which a piece is at most 0, or () if there is none."""
    low, high, a, b, c = piece
    if a:
        if (discriminant := b * b - 4 * a * c) < 0:
            return ()
        low, high = max(low, (-b - sqrt(discriminant)) / (2 * a)), min(high, (sqrt(discriminant) - b) / (2 * a))
    elif b:
        low, high = (low, min(high, -c / b)) if b > 0 else (max(low, -c / b), high)
    elif c > 0:
        return ()
    return (low + 0.0, high + 0.0) if low <= high else ()  # adding 0 turns −0 into 0
