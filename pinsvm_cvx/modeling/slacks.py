"""Eliminating a slack: a variable whose best value is the greatest of its lower bounds."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from math import inf
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.trees.expression import Node, linear
from pinsvm_cvx.modeling.affine import (
    Affine,
    Numbers,
    Selection,
    Unknown,
    Unreadable,
    adjoint,
    all_of,
    any_of,
    take,
    varies,
)
from pinsvm_cvx.modeling.formulas import Formula, at_most_zero, compact, in_one_variable, kinds, loss_of
from pinsvm_cvx.modeling.term import Bound, Source, Term


@dataclass(eq=False)
class Slack:
    """What is needed to give an eliminated slack its value after the fit: the greatest of its lower bounds.

    `bounds` has each constraint that bounds it by other variables, with the slack's matrix in it. `floor` is its
    greatest bound by a number.
    """

    unknown: Unknown
    bounds: list[tuple[cp.Constraint, Selection]]
    floor: Numbers


class _LowerBound(NamedTuple):
    """x ≥ formula. `place` has the row that bounds each entry of x, or −1; it is None if row i bounds entry i."""

    source: Source
    formula: Formula
    place: Array | None

    def rows_for(self, entries: Array | None) -> Array | None:
        return entries if self.place is None else np.atleast_1d(take(self.place, entries)).astype(int)


def eliminated(x: Unknown, own: list[Bound], cost: Numbers, ridge: Numbers) -> tuple[list[Term], Slack]:
    """The terms that stand for a slack with the cost `cost`·x + ½ `ridge`·x², given the inequalities that hold it."""
    slack, lower, caps = _sorted_bounds(x, own)
    if any_of(ridge) and not all_of(slack.floor >= 0):  # x² falls until x = 0, so that is a bound too
        if any_of(cost) or not all_of(ridge) or any(cap < 0 for _, cap in caps):
            raise Unreadable
        lower.append(_LowerBound(Source(None), Formula(Affine(x.size, {})), None))
        slack.floor = np.maximum(slack.floor, 0.0)
    if not lower or any_of(cost < 0):
        raise Unreadable

    # Entries of x are taken together if they have the same bounds, and the same kinds of cost.
    flags = [1.0 if bound.place is None else 1.0 * (bound.place >= 0) for bound in lower]
    flags += [1.0 * (cost > 0), 1.0 * (ridge > 0)]
    if (groups := kinds(flags, [None] * len(flags))) is None:
        raise Unreadable
    terms = []
    for entries, (*applies, has_cost, has_ridge) in groups:
        chosen = [(bound, bound.rows_for(entries)) for bound in compress(lower, applies)]
        if not chosen:
            raise Unreadable
        sources = [bound.source.rows(at) for bound, at in chosen]
        for rows, u, trees in in_one_variable([bound.formula.rows(at) for bound, at in chosen]):
            xi = trees[0] if len(trees) == 1 else Node("maximum", trees)
            bounds = [(source.rows(rows), tree) for source, tree in zip(sources, trees, strict=True)]
            if has_cost:
                terms.append(Term(loss_of(xi), u, take(take(cost, entries), rows), bounds))
            if has_ridge:
                square = loss_of(Node("power", (xi,), 2.0))
                terms.append(Term(square, u, take(take(ridge, entries), rows) / 2, bounds, power=2))
            for source, cap in caps:
                below_cap = at_most_zero(linear([(1, xi)], -cap))
                terms.append(Term(below_cap, u, None, bounds, cap=source.rows(entries).rows(rows)))
            if not (has_cost or has_ridge or caps) and loss_of(xi).domain != (-inf, inf):
                raise Unreadable  # no term would keep u within that domain
    return terms, slack


def _sorted_bounds(
    x: Unknown, inequalities: list[Bound]
) -> tuple[Slack, list[_LowerBound], list[tuple[Source, float]]]:
    """Solve each inequality for x. It must give a lower bound, or a cap: one number above all the entries."""
    slack, lower, caps = Slack(x, [], -inf), [], []
    for inequality in inequalities:
        formula, A = inequality.formula, inequality.formula.affine.blocks.get(x)
        rest = Formula(formula.affine.without(x), formula.calls)
        if not (isinstance(A, Selection) and A.is_one_to_one) or any(x in leaf.blocks for leaf in rest.leaves()):
            raise Unreadable
        bound = rest.mapped(Selection((A.shape[0], A.shape[0]), None, -1 / A.factor))
        source = Source(inequality.source.name, inequality.source.entries, 1 / abs(A.factor))
        is_number = not bound.calls and not bound.affine.blocks
        is_whole = A.columns is None and A.shape[0] == x.size
        if all_of(A.factor < 0) and (is_number or inequality.constraint is not None):
            place = None if is_whole else adjoint(Selection(A.shape, A.columns), np.arange(A.shape[0]) + 1.0) - 1
            lower.append(_LowerBound(source, bound, place))
            if not is_number:
                slack.bounds.append((inequality.constraint, A))
            elif is_whole:
                slack.floor = np.maximum(slack.floor, bound.affine.offset)
            else:
                floor = np.full(x.size, -inf)
                floor[A.numbered()] = bound.affine.offset
                slack.floor = np.maximum(slack.floor, floor)
        elif all_of(A.factor > 0) and is_number and is_whole and not varies(cap := compact(bound.affine.offset)):
            caps.append((source, cap))
        else:
            raise Unreadable
    return slack, lower, caps
