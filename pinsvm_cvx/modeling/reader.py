"""Reading a declared problem into the short form.

1. `Terms` writes the problem as a sum of convex functions of affine maps, without its slacks.
2. `Table` joins the terms that share an affine map into rows, each with one loss.
3. The objective's linear part in the values of f becomes a part of those rows.
4. The rows are stacked, and sorted by their loss.
5. `Columns` sorts the unknowns into w and z, and builds their matrices.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf

import numpy as np
from scipy import sparse

from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.loss import Loss
from pinsvm_cvx.losses.trees.expression import U
from pinsvm_cvx.modeling.affine import (
    Affine,
    Numbers,
    Selection,
    Unknown,
    Unreadable,
    adjoint,
    all_of,
    any_of,
    matrix,
    take,
    times,
    varies,
)
from pinsvm_cvx.modeling.columns import Columns
from pinsvm_cvx.modeling.form import Form, Losses
from pinsvm_cvx.modeling.formulas import ROUND_OFF, compact, kinds, loss_of, scaled
from pinsvm_cvx.modeling.multipliers import Multipliers
from pinsvm_cvx.modeling.rows import Rows, Table, joined, proportion, simplest
from pinsvm_cvx.modeling.slacks import Slack
from pinsvm_cvx.modeling.statement import Part
from pinsvm_cvx.modeling.terms import Terms
from pinsvm_cvx.reporting.errors import DeclarationError

_LARGEST_WEIGHT = 1e150  # its square must not overflow


@dataclass(eq=False)
class Reading:
    """A part of a problem in the short form.

    Attributes
    ----------
    columns, definitions, slacks
        The way from the form's w and z to the declared variables.
    multipliers
        The way from its λ to the declared constraints' multipliers.
    loss
        The first term's loss, in terms of the form's u.
    """

    form: Form
    columns: Columns
    definitions: dict[Unknown, Affine]
    slacks: list[Slack]
    multipliers: Multipliers
    loss: Loss | None


def read(part: Part) -> Reading | None:
    """The part in the short form, or None if it does not have that form."""
    try:
        return _read(part)
    except Unreadable:
        return None


def _read(part: Part) -> Reading:
    terms = Terms(part)
    table = Table(part.sample, terms.terms)
    linear = _Linear(terms)
    t = [linear.taken_by(block) for block in table.blocks]
    t_left = [_fold_into_losses(table, block, own) for block, own in zip(table.blocks, t, strict=True)]
    if extra := linear.row_for_the_rest(table.kind_of(loss_of(U))):
        table.blocks.append(extra)
        t.append(0.0)
        t_left.append(0.0)
    if not table.blocks:
        raise Unreadable

    sizes = [block.base.n for block in table.blocks]
    rows, t_left = _stacked(table.blocks), _concatenated(t_left, sizes)
    constant = linear.constant + table.constant + _merge_proportional_losses(rows, table.losses)
    order = _order(rows)
    rows, t_left = rows.some(order), take(t_left, order)

    # The form has u = e − y∘(…), so y is minus the sign of alpha, and the size of alpha goes into the matrices.
    n, size = rows.base.n, compact(abs(rows.alpha))
    y = np.copysign(1.0, -rows.alpha) if varies(rows.alpha) else np.full(n, -np.sign(rows.alpha))
    columns = Columns(part, terms, rows.base.scaled(size), linear.costs, y * rows.beta if varies(rows.beta) else 0.0)
    scale, C = columns.scale, np.broadcast_to(rows.C, n)
    if not 1 / _LARGEST_WEIGHT < C.min() / scale <= C.max() / scale < _LARGEST_WEIGHT:
        raise DeclarationError("C times the sample and class weights must lie between 1e-150 and 1e150.")
    if not (np.isfinite(rows.beta).all() and np.isfinite(size).all() and abs(constant) < inf):
        raise DeclarationError("The problem holds a number that is not finite.")

    groups = [(at, table.losses[kind].function) for at, kind in _runs(rows.kind, n)]
    form = Form(
        space=columns.space,
        y=y,
        C=rows.C if scale == 1 and varies(rows.C) else C / scale,
        L=Losses(tuple((at, L.convex if isinstance(L, Difference) else L) for at, L in groups)),
        e=rows.beta - y * columns.offsets if varies(columns.offsets) else compact(rows.beta),
        c=columns.c,
        D=columns.D,
        t=np.broadcast_to(t_left, n) / scale if any_of(t_left) else 0.0,
        constant=constant / scale,
        scale=part.sense * scale,
        subtracted=tuple((at, L.subtracted) for at, L in groups if isinstance(L, Difference)),
    )
    multipliers = Multipliers(part, table.placements, sizes, order, _concatenated(t, sizes), terms.linear)
    first = table.placements[0] if table.placements and not varies(table.placements[0].a) else None
    loss = scaled(first.term.loss, 1.0, first.a, first.b) if first else None
    return Reading(form, columns, terms.parser.definitions, terms.slacks, multipliers, loss)


class _Linear:
    """The objective's linear part, as it is shared out among the rows."""

    def __init__(self, terms: Terms) -> None:
        self.costs = {x: cost for x, cost in terms.linear.items() if not x.equality and any_of(cost)}
        self.penalised, self.constant = terms.ridge.keys(), terms.constant

    def taken_by(self, block: Rows) -> Numbers:
        """The t for which Σ t_r u_r carries the cost of the function's values in these rows."""
        if not (found := block.function_values()):
            return 0.0
        x, A = found
        if x not in self.costs or not A.is_one_to_one:
            return 0.0
        taken = compact(np.broadcast_to(self.costs[x], x.size)[A.numbered()])
        for other, B in block.base.blocks.items():
            left = self.costs.get(other, 0.0) - adjoint(B, taken)
            round_off = ROUND_OFF * adjoint(abs(matrix(B)), np.abs(taken))
            self.costs[other] = np.where(np.abs(left) > round_off, left, 0.0)
        t = taken / block.alpha
        moved = np.broadcast_to(t * block.beta, block.base.n)
        self.constant -= moved.sum()
        if abs(self.constant) <= ROUND_OFF * np.abs(moved).sum():
            self.constant = 0.0
        return t

    def row_for_the_rest(self, kind: int) -> Rows | None:
        """One row, with the loss L(u) = u, for the cost of functions' values and penalised variables that is left."""
        rest = [x for x in self.costs if x in self.penalised or x.is_function_values]
        costs = {x: self.costs.pop(x) for x in rest}
        blocks = {x: matrix(np.broadcast_to(cost, (1, x.size))) for x, cost in costs.items() if any_of(cost)}
        return Rows(Affine(1, blocks), 1.0, 0.0, 1.0, kind) if blocks else None


def _fold_into_losses(table: Table, block: Rows, t: Numbers) -> Numbers:
    """Make t·u a part of the losses, unless that would split the rows into more kinds. Gives the t that is left.

    Two kinds are always allowed, since the two classes often have two.
    """
    if not any_of(t):
        return 0.0
    found, before = kinds([block.kind, t / block.C], [None, None]), len(np.unique(block.kind))
    if found is None or len(found) > max(before, 2):
        return t
    kind = np.zeros(block.base.n, np.int16)
    for rows, (old, slope) in found:
        loss = table.losses[int(old)]
        new = table.kind_of(joined(loss, loss_of(U), is_constraint=False, ratio=1.0, a=slope, b=0.0) if slope else loss)
        kind[slice(None) if rows is None else rows] = new
    block.kind = kind
    return 0.0


def _concatenated(columns: list[Numbers], sizes: list[int]) -> Numbers:
    if len(columns) == 1:
        return columns[0]
    return np.concatenate([np.broadcast_to(column, n) for column, n in zip(columns, sizes, strict=True)])


def _stacked(blocks: list[Rows]) -> Rows:
    """The blocks as one. A matrix stays a `Selection` where it can."""
    if len(blocks) == 1:
        return replace(blocks[0])
    sizes, stacks = [block.base.n for block in blocks], {}
    for x in dict.fromkeys(x for block in blocks for x in block.base.blocks):
        parts = [
            block.base.blocks.get(x, Selection((n, x.size), np.zeros(n, int), 0.0))
            for block, n in zip(blocks, sizes, strict=True)
        ]
        if all(isinstance(part, Selection) for part in parts):
            factor = compact(_concatenated([part.factor for part in parts], sizes))
            numbers = np.concatenate([part.numbered() for part in parts]) if x.size > 1 else None
            stack = Selection((sum(sizes), x.size), numbers, factor)
            stacks[x] = stack if all_of(factor) else matrix(stack)
        else:
            stacks[x] = simplest(sparse.vstack([matrix(part) for part in parts], format="csr"))
    columns = ([getattr(block, name) for block in blocks] for name in ("alpha", "beta", "C", "kind"))
    return Rows(Affine(sum(sizes), stacks), *(_concatenated(column, sizes) for column in columns))


def _merge_proportional_losses(rows: Rows, losses: list[Loss]) -> float:
    """Give one kind to the rows whose losses differ by a factor and a constant. Returns the constants' total."""
    if not varies(rows.kind):
        return 0.0
    used = np.flatnonzero(np.bincount(rows.kind)).tolist()
    new, factors, constants = np.arange(len(losses)), np.ones(len(losses)), np.zeros(len(losses))
    for k, kind in enumerate(used):
        for earlier in (earlier for earlier in used[:k] if new[earlier] == earlier):
            if found := proportion(losses[earlier], losses[kind]):
                new[kind], (factors[kind], constants[kind]) = earlier, found
                break
    total = float(np.sum(rows.C * constants[rows.kind])) if constants.any() else 0.0
    rows.C = times(rows.C, factors[rows.kind]) if (factors != 1).any() else rows.C
    rows.kind = int(new[used[0]]) if len(set(new[used])) == 1 else new[rows.kind]
    return total


def _order(rows: Rows) -> Array | None:
    """By kind, and then by point, so that the rows of a model over one loss are the training rows in order."""
    found = rows.function_values()
    points: Numbers = found[1].columns if found else None
    keys = [key for key in (points, rows.kind) if varies(key)]
    if not keys:
        return None
    rank = keys[0] if len(keys) == 1 else keys[1].astype(np.int64) * (int(keys[0].max()) + 1) + keys[0]
    return None if np.all(rank[:-1] <= rank[1:]) else np.argsort(rank, kind="stable")


def _runs(kind: Numbers, n: int) -> list[tuple[slice, int]]:
    """Each run of rows of one kind, with that kind."""
    if not varies(kind):
        return [(slice(None), int(kind))]
    starts = [0, *(np.flatnonzero(np.diff(kind)) + 1).tolist(), n]
    return [(slice(start, stop), int(kind[start])) for start, stop in pairwise(starts)]
