"""One convex term of a problem, and the constraints that it came from."""

from __future__ import annotations

from dataclasses import dataclass, field

import cvxpy as cp

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.loss import Loss
from pinsvm_cvx.losses.trees.expression import Node
from pinsvm_cvx.modeling.affine import Affine, Numbers, take
from pinsvm_cvx.modeling.formulas import Formula


@dataclass(eq=False)
class Source:
    """The entries of a declared constraint that a term's rows come from.

    The constraint's multiplier is `factor` times that of the rows. A variable's attribute has no `name`.
    """

    name: str | None
    entries: Array | None = None
    factor: Numbers = 1.0

    def rows(self, rows: Array | None) -> Source:
        entries = rows if self.entries is None else take(self.entries, rows)
        return Source(self.name, entries, take(self.factor, rows))


@dataclass(eq=False)
class Term:
    """Σ_r weight_r·loss(u_r). A constraint has no weight: its loss is an indicator.

    The other fields lead back to the multipliers of declared constraints.

    Attributes
    ----------
    bounds
        The constraints that the term came from, each as a tree in u. Call their maximum ξ.
    power
        With a weight, the loss is ξ to this power.
    cap
        Without a weight, the term holds ξ below a constant. This is the upper bound on a slack that asked for that.
    """

    loss: Loss
    u: Affine
    weight: Numbers | None
    bounds: list[tuple[Source, Node]] = field(default_factory=list)
    power: int = 1
    cap: Source | None = None


@dataclass(eq=False)
class Bound:
    """formula ≤ 0. `constraint` is the declared one, if the formula has its entries one for one."""

    source: Source
    formula: Formula
    constraint: cp.Constraint | None
