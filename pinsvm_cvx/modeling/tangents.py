"""A convex bound in cvxpy's atoms on a loss that they cannot state."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from pinsvm_cvx.losses.atom import LossAtom
from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.formulas.convexity import difference_of
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.expressions import Evaluator

_FLOOR_SHARE = 1e-3  # of a loss's own scale, which gives it a size where it is zero on every row


class TangentBound:
    """For a loss L − H: L less the tangent of H at `anchor`. It lies above the loss, and touches it there."""

    def __init__(self, node: LossAtom, anchor: Array) -> None:
        function = node.loss.function
        self.node = node
        self.parts = function if isinstance(function, Difference) else difference_of(function.curve)
        self.anchor = np.clip(anchor, *node.loss.domain).reshape(node.shape)
        self.slopes = np.clip(0.0, *self.parts.subtracted.subgradient(self.anchor))

    def stated(self, u: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        # A cone that bounds a square loses digits unless the square is near 1, so a large u is given a larger unit.
        unit = 2.0 ** np.floor(np.log2(max(1.0, np.abs(self.anchor).mean())))
        convex, needed = self.parts.convex.compose(unit, 0.0).elementwise(u / unit)
        return convex - cp.multiply(self.slopes, u - self.anchor) - self.parts.subtracted(self.anchor), needed

    def argument(self) -> Array:
        """u, at the values that the declared variables hold."""
        return np.clip(np.reshape(Evaluator()(self.node.args[0]), self.node.shape), *self.node.loss.domain)

    def size(self) -> float:
        """The loss's mean size at that u."""
        loss = self.node.loss
        return float(np.abs(loss(self.argument())).mean() + _FLOOR_SHARE * loss.function.curve.scale)

    def excess(self) -> float:
        """How far the bound lies above the loss at that u, relative to the loss's size."""
        u, H = self.argument(), self.parts.subtracted
        above = H(u) - H(self.anchor) - self.slopes * (u - self.anchor)
        return max(0.0, float(np.mean(above)) / self.size())
