"""One convex term of a problem, and the constraints that it came from."""

from __future__ import annotations

from dataclasses import dataclass, field

import cvxpy as cp

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.loss import Loss
from pinsvm_cvx.losses.trees.expression import Node
from pinsvm_cvx.modeling.affine import (
    Affine,
    Numbers,
    take,
)
from pinsvm_cvx.modeling.formulas import (
    Formula,
)


@dataclass(eq=False)
class Source:
    """The entries of a constraint that a term's rows come from. Its multiplier is `factor` times theirs."""

    name: str | None
    entries: Array | None = None
    factor: Numbers = 1.0

    def rows(self, rows: Array | None) -> Source:
        entries = rows if self.entries is None else take(self.entries, rows)
        return Source(self.name, entries, take(self.factor, rows))


@dataclass(eq=False)
class Term:
    """Σ_r weight_r·loss(u_r). A constraint has no weight: its loss is an indicator.

    If constraints gave the term, then for the maximum ξ of the `bounds` it is ξ to the `power`; or, without a
    weight, it holds ξ below a constant, as the constraint `cap` may have asked.
    """

    loss: Loss
    u: Affine
    weight: Numbers | None
    bounds: list[tuple[Source, Node]] = field(default_factory=list)
    power: int = 1
    cap: Source | None = None


@dataclass(eq=False)
class Bound:
    """formula ≤ 0."""

    source: Source
    formula: Formula
    constraint: cp.Constraint | None
