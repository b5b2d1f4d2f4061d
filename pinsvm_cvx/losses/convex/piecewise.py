"""Recognising an expression tree as piecewise linear-quadratic.

`trees.splitting` could do this too, but it searches for roots. Here they have a formula, and every fit pays for this.
A polynomial is the row (a, b, c) of a·u² + b·u + c.
"""

from itertools import combinations, pairwise

import numpy as np

from pinsvm_cvx.losses.convex import plq
from pinsvm_cvx.losses.function import EPS, SAME_POINT, Array
from pinsvm_cvx.losses.trees.expression import Node

Pieces = tuple[Array, Array]  # the breaks, and the polynomial of each piece


class _NotQuadratic(Exception):
    pass


def as_plq(node: Node) -> plq.PLQ | None:
    """The same function as a PLQ, if it is made of polynomials of degree two at most."""
    try:
        return plq.from_pieces(*_pieces(node))
    except _NotQuadratic:
        return None


def _pieces(node: Node) -> Pieces:
    if node.name == "variable":
        return np.empty(0), np.array([[0.0, 1.0, 0.0]])
    inner = [_pieces(arg) for arg in node.args]

    def rows_at(u: float) -> Array:
        return np.array([rows[np.searchsorted(breaks, u)] for breaks, rows in inner]).reshape(-1, 3)

    breaks = _distinct([u for inner_breaks, _ in inner for u in inner_breaks])
    switches = [
        root
        for (low, high), u in zip(pairwise(np.r_[-np.inf, breaks, np.inf]), _insides(breaks), strict=True)
        for first, second in _rivals(node, rows_at(u))
        for root in _crossings(first, second)
        if low < root < high
    ]
    breaks = _distinct([*breaks, *switches])
    rows = np.array([_polynomial(node, rows_at(u), u) for u in _insides(breaks)])
    changes = np.any(rows[1:] != rows[:-1], axis=1)
    return breaks[changes], rows[np.r_[True, changes]]


def _distinct(points: list[float]) -> Array:
    """Sorted, and without the slivers that round-off leaves between two copies of a break."""
    ordered = np.sort(points)
    return ordered[np.diff(ordered, prepend=-np.inf) > SAME_POINT * np.abs(ordered)]


def _insides(breaks: Array) -> Array:
    """A point inside each piece."""
    if not len(breaks):
        return np.zeros(1)
    first, last = breaks[0], breaks[-1]
    return np.r_[first - 1 - abs(first), (breaks[1:] + breaks[:-1]) / 2, last + 1 + abs(last)]


def _rivals(node: Node, x: Array) -> list[tuple[Array, Array]]:
    """Pairs of polynomials at whose crossings the node changes its formula."""
    if node.name == "abs":
        return [(x[0], np.zeros(3))]
    if node.name == "huber":
        return [(x[0], np.array([0, 0, level])) for level in (node.data, -node.data)]
    return list(combinations(x, 2)) if node.name in ("maximum", "minimum") else []


def _crossings(first: Array, second: Array) -> list[float]:
    """Where two polynomials cross or touch."""
    difference = first - second
    a, b, c = np.where(np.abs(difference) > SAME_POINT * np.abs(first), difference, 0.0)
    if not a:
        return [-c / b] if b else []
    discriminant = b * b - 4 * a * c
    if discriminant <= SAME_POINT * b * b:
        return [-b / (2 * a)]  # they cannot be told apart there, so no piece may be sampled at that point
    q = -(b + np.copysign(np.sqrt(discriminant), b)) / 2
    return [q / a, c / q]


def _polynomial(node: Node, x: Array, u: float) -> Array:
    """The node around u, where its arguments are the polynomials x."""
    values = x @ [u * u, u, 1]
    match node.name:
        case "sum":
            total = np.array(node.data[1]) @ x + [0, 0, node.data[0]]
            return np.where(np.abs(total) > 8 * EPS * (np.abs(node.data[1]) @ np.abs(x)), total, 0.0)
        case "maximum":
            return x[values.argmax()]
        case "minimum":
            return x[values.argmin()]
        case "abs":
            return np.sign(values[0]) * x[0]
        case "huber" if abs(values[0]) > node.data:
            return 2 * node.data * np.sign(values[0]) * x[0] - [0, 0, node.data**2]
        case "huber" | "power" if not x[0, 0] and (node.name == "huber" or node.data == 2):  # the square of a line
            return np.convolve(x[0, 1:], x[0, 1:])
    raise _NotQuadratic
