"""Expressions in one real variable, with their one-sided slopes and a bound on their round-off.

A loss written in cvxpy is copied into such a tree. Unlike cvxpy's own, it holds no values, so threads can
share it; it has no size, so it takes any array; and it pickles without the user's code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from pinsvm_cvx.losses.function import EPS, Array

if TYPE_CHECKING:
    import cvxpy as cp


class Node(NamedTuple):
    """The operation of this name applied to its arguments, or else the "variable".

    A tree from cvxpy has the operations of `RULES`. One from a formula also has "product", "raised", "if_positive" and
    the functions of `smooth.PRIMITIVES`. "power" is cvxpy's, with its domain, and "raised" is the ordinary power.

    `data` is (constant, weights) for "sum", the exponent for "power", "raised" and "norm", the threshold for "huber",
    and a ConvexFunction for "call". A sum without arguments is a constant.
    """

    name: str
    args: tuple[Node, ...] = ()
    data: Any = None


U = Node("variable")


def call(function: Any, x: Node = U) -> Node:
    """A function of this package, applied to x."""
    return Node("call", (x,), function)


def linear(terms: Iterable[tuple[float, Node]], constant: float = 0.0) -> Node:
    """constant + Σ weight·node, with nested sums opened and like terms gathered.

    Weights that cancel but for their round-off, as 3·0.1 and −0.3 do, leave no term.
    """
    gathered: dict[Node, float] = {}
    for weight, node in terms:
        inner_constant, inner_terms = summands(node)
        constant += weight * inner_constant
        for inner_weight, inner in inner_terms:
            before = gathered.get(inner, 0.0)
            after = before + weight * inner_weight
            gathered[inner] = 0.0 if abs(after) < 4 * EPS * abs(before) else after
    kept = {node: float(weight) for node, weight in gathered.items() if weight}
    if not constant and list(kept.values()) == [1.0]:
        return next(iter(kept))
    return Node("sum", tuple(kept), (float(constant), tuple(kept.values())))


def constant(x: float) -> Node:
    return linear([], x)


def as_constant(node: Node) -> float | None:
    return node.data[0] if node.name == "sum" and not node.args else None


def negated(node: Node) -> Node:
    return linear([(-1, node)])


def minus(first: Node, second: Node) -> Node:
    return linear([(1, first), (-1, second)])


def polynomial(a: float, b: float, c: float, power: str = "raised") -> Node:
    """a·u² + b·u + c, whose square is the operation of the name `power`."""
    return linear([(a, Node(power, (U,), 2.0)), (b, U)], c)


def nodes(node: Node) -> Iterator[Node]:
    """The node and all below it, the innermost first."""
    for arg in node.args:
        yield from nodes(arg)
    yield node


def summands(node: Node) -> tuple[float, list[tuple[float, Node]]]:
    """The constant and the weighted terms of any node, seen as a sum."""
    if node.name != "sum":
        return 0.0, [(1.0, node)]
    return node.data[0], list(zip(node.data[1], node.args, strict=True))


def affine(node: Node) -> tuple[float, float] | None:
    """(b, c) if the node is b·u + c."""
    constant, terms = summands(node)
    if any(term.name != "variable" for _, term in terms):
        return None
    return sum(weight for weight, _ in terms), constant


def substitute(node: Node, variables: dict[Node, Node]) -> Node:
    """The node with expressions in the place of variables."""
    if node.name == "variable":
        return variables.get(node, node)
    args = tuple(substitute(arg, variables) for arg in node.args)
    if node.name == "sum":
        return linear(zip(node.data[1], args, strict=True), node.data[0])
    return node._replace(args=args)


def nonnegative_args(node: Node) -> tuple[Node, ...]:
    """The arguments that must not be negative for the node to be defined."""
    if node.name == "power":
        p = node.data
        return () if p > 1 and np.log2(p).is_integer() else node.args  # cvxpy's rule: 2, 4, 8, … are even
    return node.args if node.name in ("log", "entr", "rel_entr", "xexp") else ()


class Rule(NamedTuple):
    """An operation's value(x, p) and partials(x, d, v, p), for its arguments x, its data p and its value v.

    At a kink the partial derivatives depend on the directions d in which the arguments move.
    """

    value: Callable[[list[Array], Any], Array]
    partials: Callable[[list[Array], list[Array], Array, Any], Iterable[Any]]


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), which cvxpy calls logistic, without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _leader(x: list[Array], d: list[Array], value: Array, sign: int) -> list[Array]:
    """Of the arguments that attain a maximum (sign 1) or minimum (−1), the one that goes on attaining it."""
    tied = [np.where(x_j == value, sign * d_j, -np.inf) for x_j, d_j in zip(x, d, strict=True)]
    first = np.argmax(tied, axis=0)
    return [first == j for j in range(len(x))]


def _norm(x: list[Array], p: float) -> Array:
    largest = np.abs(x).max(axis=0)  # scaled, since the powers overflow long before the norm does
    return np.where(np.isfinite(largest) & (largest > 0), largest * np.linalg.norm(x / largest, p, 0), largest)


def _norm_partials(x: list[Array], d: list[Array], value: Array, p: float) -> Array:
    direction = np.where(value > 0, x / value, np.nan_to_num(d / _norm(d, p)))
    return np.sign(direction) * np.abs(direction) ** (p - 1)


def _call_partials(x: list[Array], d: list[Array], _: Array, function: Any) -> list[Array]:
    low, high = function.subgradient(x[0])
    return [np.where(d[0] > 0, high, low)]


RULES = {
    "sum": Rule(lambda x, p: sum((w * x_j for w, x_j in zip(p[1], x, strict=True)), p[0]), lambda x, d, v, p: p[1]),
    "call": Rule(lambda x, function: function(x[0]), _call_partials),
    "maximum": Rule(lambda x, p: reduce(np.maximum, x), lambda x, d, v, p: _leader(x, d, v, 1)),
    "minimum": Rule(lambda x, p: reduce(np.minimum, x), lambda x, d, v, p: _leader(x, d, v, -1)),
    "abs": Rule(lambda x, p: np.abs(x[0]), lambda x, d, v, p: [np.sign(np.where(v > 0, x[0], d[0]))]),
    "power": Rule(lambda x, p: x[0] ** p, lambda x, d, v, p: [p * x[0] ** (p - 1)]),
    "huber": Rule(lambda x, M: 2 * special.huber(M, x[0]), lambda x, d, v, M: [2 * np.clip(x[0], -M, M)]),
    "exp": Rule(lambda x, p: np.exp(x[0]), lambda x, d, v, p: [v]),
    "xexp": Rule(lambda x, p: x[0] * np.exp(x[0]), lambda x, d, v, p: [v + np.exp(x[0])]),
    "log": Rule(lambda x, p: np.log(x[0]), lambda x, d, v, p: [1 / x[0]]),
    "logistic": Rule(lambda x, p: softplus(x[0]), lambda x, d, v, p: [special.expit(x[0])]),
    "entr": Rule(lambda x, p: special.entr(x[0]), lambda x, d, v, p: [-np.log(x[0]) - 1]),
    "rel_entr": Rule(lambda x, p: special.rel_entr(*x), lambda x, d, v, p: [np.log(x[0] / x[1]) + 1, -x[0] / x[1]]),
    "log_sum_exp": Rule(lambda x, p: reduce(np.logaddexp, x), lambda x, d, v, p: special.softmax(x, axis=0)),
    "norm": Rule(_norm, _norm_partials),
}


def _arguments(node: Node, x: list[Array]) -> list[Array]:
    """The arguments moved into the node's domain, which round-off can make them leave at its very end."""
    if node.name == "call":
        return [np.clip(x[0], *node.data.domain)]
    return [np.maximum(x_j, 0.0) + 0.0 for x_j in x] if nonnegative_args(node) else x


def value(node: Node, u: Array) -> Array:
    """The node at points u of its domain."""
    if node.name == "variable":
        return u
    x = _arguments(node, [value(arg, u) for arg in node.args])
    return RULES[node.name].value(x, node.data) if x else np.full(u.shape, node.data[0])


class Jet(NamedTuple):
    """A value, its rate of change along a direction, and a size whose ε-multiple bounds its round-off."""

    value: Array
    rate: Array
    size: Array


def jet(node: Node, u: Array, direction: Array) -> Jet:
    """The node at points u of its domain, as each moves right (direction 1) or left (−1)."""
    if node.name == "variable":
        return Jet(u, direction, np.abs(u))
    inner = [jet(arg, u, direction) for arg in node.args]
    x, d = _arguments(node, [j.value for j in inner]), [j.rate for j in inner]
    v = RULES[node.name].value(x, node.data) if x else np.full(u.shape, node.data[0])
    rate, size = np.zeros(u.shape), np.abs(v)
    for partial, arg in zip(RULES[node.name].partials(x, d, v, node.data), inner, strict=True):
        rate = rate + _product(partial, arg.rate)
        size = size + _product(np.abs(partial), arg.size)
    if node.name == "call":
        size = size + node.data.round_off(x[0]) / EPS
    return Jet(v, rate, size)


def _product(a: Array, b: Array) -> Array:
    """a·b with 0·inf = 0."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def to_cvxpy(node: Node, u: cp.Expression) -> cp.Expression:
    """The node at each entry of a cvxpy vector."""
    import cvxpy as cp

    if node.name == "variable":
        return u
    x = [to_cvxpy(arg, u) for arg in node.args]
    match node.name:
        case "sum":
            return RULES["sum"].value(x, node.data) if x else cp.Constant(np.full(u.shape, node.data[0]))
        case "power" | "huber":
            return getattr(cp, node.name)(x[0], node.data)
        case "raised":
            return cp.power(x[0], node.data, approx=False)
        case "log_sum_exp":
            return cp.log_sum_exp(cp.vstack(x), axis=0)
        case "norm" if node.data == 2:
            return cp.norm(cp.vstack(x), axis=0)
        case "norm":  # cvxpy takes an axis for p = 2 only
            return cp.hstack([cp.pnorm(cp.hstack([x_j[i] for x_j in x]), node.data) for i in range(u.size)])
    return getattr(cp, node.name)(*x)
