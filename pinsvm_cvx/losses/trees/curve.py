"""A function of u as smooth formulas between breaks, and the splitting of an expression tree into one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import combinations, pairwise
from math import inf, nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses.function import EPS, Array, Interval
from pinsvm_cvx.losses.trees import smooth
from pinsvm_cvx.losses.trees.expression import Node, U, affine, linear, substitute, summands
from pinsvm_cvx.losses.trees.radicals import power_between
from pinsvm_cvx.losses.trees.roots import MOST_BREAKS, TOO_MANY, grid, inside, landmarks, roots, sample, sign_between
from pinsvm_cvx.losses.trees.smooth import apply, constant, derivative, minus, product, raised

_ACCURACIES = (smooth.ACCURACY, smooth.ACCURACY, 1e-8)  # of values, slopes and curvatures
_BLOCK = 8192  # entries whose intermediate results stay in the processor's cache
_MOST_TURNS = 16  # peaks and dips of one stretch that are sampled more closely
_LARGEST_ROUND_OFF = 1e-6  # relative. A greater error comes from a singularity, and must not excuse a jump.

Stretch = tuple[float, float, Node]  # a smooth tree, and the ends between which it holds


class Curve:
    """Smooth trees on adjacent intervals. Beyond the first and the last, the function is +inf."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches: list[Stretch] = list(stretches)
        self.breaks = np.array([high for _, high, _ in self.stretches[:-1]], dtype=float) + 0.0
        self.domain: Interval = self.stretches[0][0], self.stretches[-1][1]
        self._derivatives = {(k, 0): tree for k, (_, _, tree) in enumerate(self.stretches)}
        self._samples: dict[tuple[int, int], tuple[Array, Array]] = {}

    def samples(self, k: int, order: int) -> tuple[Array, Array]:
        """Points of stretch k and a derivative at them, with more points around each of its peaks and dips."""
        if (k, order) not in self._samples:
            low, high, formula = self.stretches[k]
            tree = self.tree(k, order)
            u = grid(low, high, landmarks(formula, low, high)) if tree.args else np.array([inside(low, high)])
            u, values = sample(tree, u)
            for _ in range(2):
                with np.errstate(invalid="ignore", over="ignore"):
                    rises = np.sign(np.diff(values))
                    turns = np.flatnonzero(rises[:-1] * rises[1:] < 0)
                    depths = np.abs(values[turns] + values[turns + 2] - 2 * values[turns + 1])
                if len(turns := turns[np.argsort(-depths)[:_MOST_TURNS]]):
                    u, values = sample(tree, np.union1d(u, np.linspace(u[turns], u[turns + 2], 32)))
            self._samples[k, order] = u, values
        return self._samples[k, order]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_samples": {}}

    def tree(self, k: int, order: int = 0) -> Node:
        """The formula of stretch k, or that of its first or second derivative."""
        if (k, order) not in self._derivatives:
            self._derivatives[k, order] = derivative(self.tree(k, order - 1))
        return self._derivatives[k, order]

    @cached_property
    def scale(self) -> float:
        """How much the function changes over a margin of 1. Errors are measured against it where the value is less."""
        u = np.clip([0.0, 1, -1, 2, -2, 10, -10], *self.domain)
        values, errors = self._estimate(u, 0, 1)
        with np.errstate(invalid="ignore"):
            changes = np.abs(values - values[0])
        return float(next(iter(changes[changes > 1e3 * (errors + errors[0])]), 1.0))

    def _estimate(self, u: Array, order: int, side: int) -> tuple[Array, Array]:
        """As `measure`, in floating point alone."""
        values, errors = np.empty((2, len(u)))
        for k, rows in self._places(u, side):
            values[rows], errors[rows] = smooth.estimate(self.tree(k, order), u[rows])
        return values, errors

    def _places(self, u: Array, side: int) -> Iterator[tuple[int, Array | slice]]:
        if len(self.stretches) == 1:
            yield 0, slice(None)
            return
        places = np.searchsorted(self.breaks, u, "right" if side > 0 else "left")
        for k in np.flatnonzero(np.bincount(places)):
            yield int(k), np.flatnonzero(places == k)

    def measure(self, u: ArrayLike, order: int = 0, side: int = 1) -> tuple[Array, Array]:
        """The derivative of that order to the right (side 1) or left (−1) of each u, and a bound on its error."""
        u = np.asarray(u, dtype=float)
        points, found = np.clip(u.ravel(), *self.domain), np.empty((2, u.size))
        for start in range(0, u.size, _BLOCK):
            block, (values, errors) = points[start : start + _BLOCK], found[:, start : start + _BLOCK]
            for k, rows in self._places(block, side):
                tree = self.tree(k, order)
                values[rows], errors[rows] = smooth.evaluate(tree, block[rows], self.scale, side, _ACCURACIES[order])
        found[0, np.isnan(points)] = nan
        return found[0].reshape(u.shape), found[1].reshape(u.shape)

    def __call__(self, u: ArrayLike) -> Array:
        u = np.asarray(u, dtype=float)
        return np.where((u < self.domain[0]) | (u > self.domain[1]), inf, self.measure(u)[0])[()]

    def slope(self, u: ArrayLike, side: int = 1) -> Array:
        """The slope on one side. It is −inf left of the domain and +inf right of it."""
        u, (low, high) = np.asarray(u, dtype=float), self.domain
        slope = self.measure(u, 1, side)[0]
        if high < inf:
            slope[(u > high) | ((u == high) & (side > 0))] = inf
        if low > -inf:
            slope[(u < low) | ((u == low) & (side < 0))] = -inf
        return slope[()]

    def curvature(self, u: ArrayLike, side: int = 1) -> Array:
        return self.measure(u, 2, side)[0][()]

    def jumps(self, order: int) -> Array:
        """By how much the value (order 0) or the slope (1) rises at each break; 0 where that is only round-off."""
        if not len(self.breaks):
            return np.empty(0)
        (left, left_error), (right, right_error) = (self.measure(self.breaks, order, side) for side in (-1, 1))
        with np.errstate(invalid="ignore"):
            # A break is itself rounded, which moves the two sides apart by their next derivatives.
            steepness = sum(np.abs(self.measure(self.breaks, order + 1, side)[0]) for side in (-1, 1))
            moved = 64 * EPS * np.abs(self.breaks) * np.nan_to_num(steepness, posinf=0)
            size = np.maximum(np.abs(left), self.scale)
            # It was found in floating point, so further digits of the two sides do not bring them closer.
            rough = sum(self._estimate(self.breaks, order, side)[1] for side in (-1, 1))
            rough = np.where(rough <= _LARGEST_ROUND_OFF * size, rough, 0.0)
            noise = 8 * np.maximum(left_error + right_error, rough) + moved + 1e-12 * size
            return np.where((np.abs(right - left) <= noise) & np.isfinite(noise), 0.0, right - left)

    @cached_property
    def kinks(self) -> Array:
        """The points at which the slope jumps."""
        return self.breaks[self.jumps(1) != 0]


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
        for a, b in _intervals(start, end, [*singular, *(u for s in switches for u in roots(s, start, end))]):
            tree = _branch(node, x, [sign_between(switch, a, b) for switch in switches])
            is_root = tree.name == "raised" == node.name and not tree.data.is_integer()
            for first, last, part in power_between(tree.args[0], tree.data, a, b) if is_root else [(a, b, tree)]:
                joins = stretches and stretches[-1][2] == part and not (first in singular or _is_singular(part, first))
                stretches.append((stretches.pop()[0] if joins else first, last, part))
        if len(stretches) > MOST_BREAKS:
            raise ValueError(TOO_MANY)
    return stretches


def _intervals(low: float, high: float, breaks: list[float]) -> Iterator[Interval]:
    """The intervals between the breaks, without the slivers that round-off leaves between two copies of one."""
    ends = [low]
    for u in sorted(breaks):
        if min(u - ends[-1], high - u) > 64 * EPS * abs(u) and u < high:
            ends.append(float(u))
    return pairwise([*ends, high])


def is_singular_at_zero(node: Node) -> bool:
    return node.name == "log" or (node.name == "raised" and (node.data < 0 or not node.data.is_integer()))


def _is_singular(tree: Node, u: float) -> bool:
    """Whether a root, a logarithm or a quotient in the tree meets 0 at u, as in the kink of √(u²)."""
    arguments = (node.args[0] for node in smooth.nodes(tree) if is_singular_at_zero(node))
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
            way, order = (
                1 if node.name == "maximum" else -1,
                dict(zip(combinations(range(len(x)), 2), signs, strict=True)),
            )
            return x[reduce(lambda best, k: best if way * order[best, k] >= 0 else k, range(len(x)))]
        case "abs":
            return linear([(signs[0], x[0])])
        case "if_positive":
            return x[1] if signs[0] > 0 else x[2]
        case "huber":
            side = 1 if signs[0] > 0 else -1 if signs[1] < 0 else 0
            return linear([(2 * side * node.data, x[0])], -(node.data**2)) if side else raised(x[0], 2)
        case "call":
            return _rebuilt(substitute(node.data.curve.tree(sum(sign >= 0 for sign in signs)), {U: x[0]}))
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
    """Squares of lines are multiplied out if their u² cancels. Otherwise that would only cost digits."""
    offset, terms = summands(tree)
    lines = {
        term: line for _, term in terms if (term.name, term.data) == ("raised", 2) and (line := affine(term.args[0]))
    }
    if len(lines) < 2:
        return tree
    squares = {term: linear([(b * b, raised(U, 2)), (2 * b * c, U)], c * c) for term, (b, c) in lines.items()}
    expanded = linear(((weight, squares.get(term, term)) for weight, term in terms), offset)
    return tree if raised(U, 2) in (term for _, term in summands(expanded)[1]) else expanded


def _rebuilt(tree: Node) -> Node:
    """A smooth tree in the form that `_branch` gives, after a substitution."""
    return _branch(tree, [_rebuilt(arg) for arg in tree.args], []) if tree.args else tree
