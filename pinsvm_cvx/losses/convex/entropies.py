"""The conjugate of one exponential or logistic term plus a line, which is an entropy, in closed form."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from pinsvm_cvx.losses.function import EPS, TINY, Array
from pinsvm_cvx.losses.trees.expression import Node, U, affine, linear, summands


class Entropy(NamedTuple):
    """The conjugate of a·f(b·u + c) + d·u + e, where f is the rule of that name: "exp" or "logistic".

    It is a·f*(x) − a·c·x − e at x = (s − d)/ab.
    """

    name: str
    a: float
    b: float
    c: float
    d: float
    e: float

    @classmethod
    def of(cls, tree: Node) -> Entropy | None:
        """The conjugate of a tree on the whole line, if the tree has that form."""
        e, terms = summands(tree)
        d = sum(weight for weight, term in terms if term == U)
        match [(weight, term) for weight, term in terms if term != U]:
            case [(a, f)] if f.name in ("exp", "logistic") and (line := affine(f.args[0])) and line[0]:
                return cls(f.name, a, *line, d, e)
        return None

    def tree(self) -> Node:
        name, a, b, c, d, e = self
        x = linear([(1 / (a * b), U)], -d / (a * b))
        rest = x if name == "exp" else Node("entr", (linear([(-1, x)], 1),))
        return linear([(-a, Node("entr", (x,))), (-a, rest), (-a * c, x)], -e)

    def _x(self, s: Array) -> Array:
        return np.clip((s - self.d) / (self.a * self.b), 0, np.inf if self.name == "exp" else 1)

    def upper_bound(self, s: Array) -> Array:
        """The values at points of the domain, raised by a bound on their round-off."""
        name, a, b, c, d, e = self
        x = self._x(s)
        error = 4 * EPS * (x + abs(d / (a * b))) + TINY  # of x
        log_x = np.log(np.maximum(x, error))
        log_rest = -1.0 if name == "exp" else np.log1p(-np.minimum(x, 1 - error))
        rest = -x if name == "exp" else (1 - x) * log_rest
        round_off = a * error * (np.abs(log_x) + np.abs(log_rest) + abs(c) + 4) * 2 + 4 * EPS * abs(e)
        return a * (x * log_x + rest - c * x) - e + round_off

    def slope(self, s: Array) -> Array:
        x = self._x(s)
        return ((np.log(x) if self.name == "exp" else special.logit(x)) - self.c) / self.b
