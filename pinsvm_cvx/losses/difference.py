"""A function that need not be convex, as the difference of two that are."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses.function import Array, ConvexFunction, NotConic
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.expression import Node, call, linear
from pinsvm_cvx.losses.trees.splitting import curve_of


@dataclass(frozen=True)
class Difference:
    """The function `convex` − `subtracted`, which need not be convex.

    `whole` is the same function as one expression tree, where there is one that does not pass through the parts.
    """

    convex: ConvexFunction
    subtracted: ConvexFunction
    whole: Node | None = field(default=None, compare=False, repr=False)

    @cached_property
    def curve(self) -> Curve:
        """The difference as one formula between each two breaks, in which what the parts share has cancelled."""
        parts = linear([(1, call(self.convex)), (-1, call(self.subtracted))])
        return curve_of(self.whole or parts, *self.convex.domain)

    def __call__(self, u: ArrayLike) -> Array:
        """The values, which are right even where the parts are far larger; NaN if no digit can be had."""
        return self.curve(u)


@lru_cache(maxsize=256)
def is_conic(function: ConvexFunction | Difference) -> bool:
    """Whether cvxpy's atoms can state it."""
    import cvxpy as cp

    if isinstance(function, Difference):
        return False
    try:
        return bool(function.pieces() or function.total(cp.Variable(1), np.ones(1)))
    except NotConic:
        return False
