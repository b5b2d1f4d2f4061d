"""Eliminating a slack: a variable whose best value is the greatest of its lower bounds."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Any

import cvxpy as cp
import numpy as np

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
from pinsvm_cvx.modeling.formulas import (
    Formula,
    at_most_zero,
    compact,
    in_one_variable,
    kinds,
    loss_of,
)
from pinsvm_cvx.modeling.term import Bound, Source, Term


@dataclass(eq=False)
class Slack:
    """A variable whose best value is the greatest of its lower bounds: (constraint, entries, coefficient) or floor."""

    unknown: Unknown
    bounds: list[tuple[cp.Constraint, Selection]]
    floor: Numbers


def eliminated(x: Unknown, own: list[Bound], cost: Numbers, ridge: Numbers) -> tuple[list[Term], Slack]:
    """The terms that stand for a slack with the cost `cost`·x + ½ `ridge`·x²."""
    lower: list[tuple[Source, Formula, Any]] = []  # a bound, and the row in which it holds each entry of x, or −1
    caps: list[tuple[Source, float]] = []
    slack = Slack(x, [], -inf)
    for inequality in own:
        formula, A = inequality.formula, inequality.formula.affine.blocks.get(x)
        rest = Formula(formula.affine.without(x), formula.calls)
        if not (isinstance(A, Selection) and A.is_one_to_one) or any(x in leaf.blocks for leaf in rest.leaves()):
            raise Unreadable
        bound = rest.mapped(Selection((A.shape[0],) * 2, None, -1 / A.factor))
        source = Source(inequality.source.name, inequality.source.entries, 1 / abs(A.factor))
        is_number = not bound.calls and not bound.affine.blocks
        is_whole = A.columns is None and A.shape[0] == x.size
        if all_of(A.factor < 0) and (is_number or inequality.constraint is not None):
            place = None if is_whole else adjoint(Selection(A.shape, A.columns), np.arange(A.shape[0]) + 1.0) - 1
            lower.append((source, bound, place))
            if is_number:
                floor = np.full(x.size, -inf) if not is_whole else bound.affine.offset
                if not is_whole:
                    floor[A.numbered()] = bound.affine.offset
                slack.floor = np.maximum(slack.floor, floor)
            else:
                slack.bounds.append((inequality.constraint, A))
        elif all_of(A.factor > 0) and is_number and is_whole and not varies(cap := compact(bound.affine.offset)):
            caps.append((source, cap))
        else:
            raise Unreadable
    if any_of(ridge) and not all_of(slack.floor >= 0):  # x² falls until x = 0, so that is a bound too
        if any_of(cost) or not all_of(ridge) or any(cap < 0 for _, cap in caps):
            raise Unreadable
        lower.append((Source(None), Formula(Affine(x.size, {})), None))
        slack.floor = np.maximum(slack.floor, 0.0)
    if not lower or any_of(cost < 0):
        raise Unreadable

    places = [place for _, _, place in lower]
    patterns = kinds(
        [1.0 if place is None else 1.0 * (place >= 0) for place in places] + [1.0 * (cost > 0), 1.0 * (ridge > 0)],
        [None] * (len(places) + 2),
    )
    if patterns is None:
        raise Unreadable
    terms = []
    for entries, (*holds, has_cost, has_ridge) in patterns:
        chosen = [
            (source, bound, entries if place is None else np.atleast_1d(take(place, entries)).astype(int))
            for (source, bound, place), does_hold in zip(lower, holds, strict=True)
            if does_hold
        ]
        if not chosen:
            raise Unreadable
        for rows, u, trees in in_one_variable([bound.rows(place) for _, bound, place in chosen]):
            xi = trees[0] if len(trees) == 1 else Node("maximum", trees)
            bounds = [
                (source.rows(place).rows(rows), tree) for (source, _, place), tree in zip(chosen, trees, strict=True)
            ]
            if has_cost:
                terms.append(Term(loss_of(xi), u, take(take(cost, entries), rows), bounds))
            if has_ridge:
                terms.append(
                    Term(loss_of(Node("power", (xi,), 2.0)), u, take(take(ridge, entries), rows) / 2, bounds, 2)
                )
            for source, cap in caps:
                wall = at_most_zero(linear([(1, xi)], -cap))
                terms.append(Term(wall, u, None, bounds, cap=source.rows(entries).rows(rows)))
            if not (has_cost or has_ridge or caps) and loss_of(xi).domain != (-inf, inf):
                raise Unreadable
    return terms, slack
