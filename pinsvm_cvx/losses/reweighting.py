"""A convex bound with row weights, for a loss that is a concave function of a convex one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses.formulas.convexity import function_of, is_convex
from pinsvm_cvx.losses.function import Array, ConvexFunction
from pinsvm_cvx.losses.trees import smooth
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.expression import Node, U, linear, nodes, substitute
from pinsvm_cvx.losses.trees.splitting import curve_of

_INNER = Node("variable", (), "inner")


@dataclass(frozen=True)
class Reweighting:
    """L(u) = outer(base(u)), where `base` is convex and `outer` is concave and never falls."""

    base: ConvexFunction
    outer: Curve

    def at(self, u: ArrayLike) -> tuple[Array, Array]:
        """Weights ≥ 0 and offsets such that L(v) ≤ weight·base(v) + offset for every v, with equality at v = u."""
        z = np.maximum(self.base(u), self.outer.domain[0])
        weights = np.maximum(self.outer.slope(z), 0.0)
        return weights, self.outer(z) - weights * z


def reweighting_of(tree: Node) -> Reweighting | None:
    """Try as the base each part of the formula that holds every u, and its square, from the inside out."""
    for part in dict.fromkeys(nodes(tree)):
        outer = _replaced(tree, part)
        if part == U or U in nodes(outer) or U not in nodes(part) or not is_convex(curve_of(part)):
            continue
        for found in _candidates(part, outer):
            negated = Curve([(low, high, linear([(-1, g)])) for low, high, g in found.outer.stretches])
            rises = all(np.all(found.outer.samples(k, 1)[1] >= 0) for k in range(len(negated.stretches)))
            if rises and is_convex(negated) and np.isfinite(found.outer.slope(max(found.outer.domain[0], -1.0))):
                return found
    return None


def _candidates(part: Node, outer: Node) -> Iterator[Reweighting]:
    base = function_of(curve_of(part), part)
    assert isinstance(base, ConvexFunction)
    least = -float(base.conjugate()(0.0))
    least = 0.0 if abs(least) < 1e-12 * base.curve.scale else least
    yield Reweighting(base, curve_of(substitute(outer, {_INNER: U}), least, inf))
    if least >= 0:
        square = function_of(curve_of(whole := smooth.raised(part, 2)), whole)
        assert isinstance(square, ConvexFunction)
        yield Reweighting(square, curve_of(substitute(outer, {_INNER: smooth.raised(U, 0.5)}), least**2, inf))


def _replaced(node: Node, part: Node) -> Node:
    return _INNER if node == part else node._replace(args=tuple(_replaced(arg, part) for arg in node.args))
