"""Splitting an expression tree at its kinks into the smooth stretches of a `Curve`.

The arguments of a node are split first. On each of the resulting intervals the node has *switches*, such as a − b for
max(a, b), at whose roots it changes its formula. Between two roots, the switches' signs say which formula holds.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import combinations, pairwise
from math import inf

import numpy as np

from pinsvm_cvx.losses.function import SAME_POINT, Interval
from pinsvm_cvx.losses.trees.curve import Curve, Stretch
from pinsvm_cvx.losses.trees.expression import (
    Node,
    U,
    affine,
    constant,
    linear,
    minus,
    nodes,
    polynomial,
    substitute,
    summands,
)
from pinsvm_cvx.losses.trees.radicals import power_between
from pinsvm_cvx.losses.trees.roots import MOST_BREAKS, TOO_MANY, inside, roots, sample, sign_between
from pinsvm_cvx.losses.trees.smooth import apply, product, raised


def curve_of(tree: Node, low: float = -inf, high: float = inf) -> Curve:
    """Split a tree at its kinks. On each stretch like terms are gathered, so that they cancel exactly."""
    return Curve(split(tree, low, high))


def split(node: Node, low: float, high: float) -> list[Stretch]:
    """The stretches between low and high on each of which the node is one smooth formula."""
    if node.name == "variable":
        return [(low, high, node)]
    inner = [split(arg, low, high) for arg in node.args]
    stretches: list[Stretch] = []
    for start, end in _intervals(low, high, [end for arg in inner for _, end, _ in arg]):
        x = [next(tree for _, last, tree in arg if last >= inside(start, end)) for arg in inner]
        switches = _switches(node, x)
        singular = roots(x[0], start, end, touching=True) if is_singular_at_zero(node) else []
        crossings = [u for switch in switches for u in roots(switch, start, end)]
        for a, b in _intervals(start, end, singular + crossings):
            tree = _branch(node, x, [sign_between(switch, a, b) for switch in switches])
            is_fractional_power = node.name == tree.name == "raised" and not tree.data.is_integer()
            parts = power_between(tree.args[0], tree.data, a, b) if is_fractional_power else [(a, b, tree)]
            for first, last, part in parts:
                is_same_formula = stretches and stretches[-1][2] == part
                if is_same_formula and not (first in singular or _is_singular(part, first)):
                    first = stretches.pop()[0]
                stretches.append((first, last, part))
        if len(stretches) > MOST_BREAKS:
            raise ValueError(TOO_MANY)
    return stretches


def _intervals(low: float, high: float, breaks: list[float]) -> Iterator[Interval]:
    """The intervals between the breaks, without the slivers that round-off leaves between two copies of one."""
    ends = [low]
    for u in sorted(breaks):
        if min(u - ends[-1], high - u) > SAME_POINT * abs(u) and u < high:
            ends.append(float(u))
    return pairwise([*ends, high])


def is_singular_at_zero(node: Node) -> bool:
    return node.name == "log" or (node.name == "raised" and (node.data < 0 or not node.data.is_integer()))


def _is_singular(tree: Node, u: float) -> bool:
    """Whether a root, a logarithm or a quotient in the tree meets 0 at u, as in the kink of √(u²)."""
    arguments = (node.args[0] for node in nodes(tree) if is_singular_at_zero(node))
    return any(not sample(x, np.array([u]))[1].all() for x in arguments)


def _switches(node: Node, x: list[Node]) -> list[Node]:
    """Expressions at whose changes of sign the node changes its formula."""
    match node.name:
        case "maximum" | "minimum":
            return [_cancelled(minus(first, second)) for first, second in combinations(x, 2)]
        case "abs" | "if_positive":
            return x[:1]
        case "norm":
            return x
        case "huber":
            return [linear([(1, x[0])], level) for level in (-node.data, node.data)]
        case "call":
            return [linear([(1, x[0])], -end) for end in node.data.curve.breaks]
    return []


def _branch(node: Node, x: list[Node], signs: list[float]) -> Node:
    """The node's smooth formula where its arguments are x and its switches have these signs."""
    match node.name:
        case "sum":
            return _cancelled(linear(zip(node.data[1], x, strict=True), node.data[0]))
        case "product":
            return product(*x)
        case "maximum" | "minimum":
            sign_of_difference = dict(zip(combinations(range(len(x)), 2), signs, strict=True))
            way, best = 1 if node.name == "maximum" else -1, 0
            for k in range(1, len(x)):
                if not way * sign_of_difference[best, k] >= 0:
                    best = k
            return x[best]
        case "abs":
            return linear([(signs[0], x[0])])
        case "if_positive":
            return x[1] if signs[0] > 0 else x[2]
        case "huber":
            side = 1 if signs[0] > 0 else -1 if signs[1] < 0 else 0
            return linear([(2 * side * node.data, x[0])], -(node.data**2)) if side else raised(x[0], 2)
        case "call":
            breaks_passed = sum(sign >= 0 for sign in signs)
            return _rebuilt(substitute(node.data.curve.tree(breaks_passed), {U: x[0]}))
        case "power" | "raised":
            return raised(x[0], node.data)
        case "norm":
            powers = (raised(linear([(sign, x_j)]), node.data) for sign, x_j in zip(signs, x, strict=True))
            return raised(linear((1, power) for power in powers), 1 / node.data)
        case "xexp":
            return product(x[0], apply("exp", x[0]))
        case "entr":
            return product(constant(-1), x[0], apply("log", x[0]))
        case "rel_entr":
            return product(x[0], minus(apply("log", x[0]), apply("log", x[1])))
        case "log_sum_exp":
            return reduce(lambda a, b: linear([(1, a), (1, apply("logistic", minus(b, a)))]), x)
        case "opaque":
            return node._replace(args=tuple(x))
    return apply(node.name, x[0])


def _cancelled(tree: Node) -> Node:
    """The sum with its squares of lines multiplied out, if their u² then cancels. If not, it would only lose digits."""
    offset, terms = summands(tree)
    lines = {
        term: line for _, term in terms if (term.name, term.data) == ("raised", 2) and (line := affine(term.args[0]))
    }
    if len(lines) < 2:
        return tree
    squares = {term: polynomial(b * b, 2 * b * c, c * c) for term, (b, c) in lines.items()}
    expanded = linear(((weight, squares.get(term, term)) for weight, term in terms), offset)
    return tree if raised(U, 2) in (term for _, term in summands(expanded)[1]) else expanded


def _rebuilt(tree: Node) -> Node:
    """A smooth tree in the form that `_branch` gives, after a substitution."""
    return _branch(tree, [_rebuilt(arg) for arg in tree.args], []) if tree.args else tree
