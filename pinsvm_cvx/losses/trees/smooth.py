"""Expression trees without kinks: their derivatives, and values that neither overflow nor cancel.

A value is computed in floating point together with a bound on its error. Where an exponential overflows, it is
factored out and cancelled. Where the bound is still too large, mpmath computes the value with more digits.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from functools import cache, reduce
from math import inf, isnan, nan, pi, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pinsvm_cvx.losses.function import EPS, TINY, Array
from pinsvm_cvx.losses.trees.expression import (
    Node,
    as_constant,
    constant,
    linear,
    minus,
    negated,
    nodes,
    softplus,
    summands,
)

ACCURACY = 1e-10  # of a value, relative to the larger of itself and the loss's scale
_LEAST_ACCURACY = 1e-6  # a value that cannot be had to this accuracy is NaN
_MOST_BITS = 1 << 15  # of mpmath's numbers, which is about 10,000 digits
_LARGE_EXPONENT = 20.0  # smaller exponentials are not factored out: a few of them cannot overflow
_MOST_RESCALINGS = 3  # to each side of 0. One mostly serves all the points there.
_HUGE_ARGUMENT = 1e300  # mpmath would take too long over exp, sin or cos of a larger number
_PRECISION_LOCK = threading.Lock()  # mpmath keeps its precision in a shared context


def product(*factors: Node) -> Node:
    """The product, with its numbers gathered in front and equal factors as a power."""
    weight, exponents = 1.0, dict[Node, float]()
    for factor in factors:
        offset, terms = summands(factor)
        if not terms:
            weight *= offset
            continue
        if not offset and len(terms) == 1:
            weight, factor = weight * terms[0][0], terms[0][1]
        for part in factor.args if factor.name == "product" else (factor,):
            base, p = (part.args[0], part.data) if part.name == "raised" else (part, 1.0)
            exponents[base] = exponents.get(base, 0.0) + p
    kept = tuple(base if p == 1 else Node("raised", (base,), p) for base, p in exponents.items() if p)
    if not (weight and kept):
        return constant(weight)
    return linear([(weight, Node("product", kept) if len(kept) > 1 else kept[0])])


@np.errstate(all="ignore")
def raised(base: Node, p: float) -> Node:
    """The real power. Unlike cvxpy's, an odd one is defined for a negative base."""
    if (x := as_constant(base)) is not None:
        return constant(float(np.float64(x) ** p))
    if base.name == "raised" and float(p).is_integer():
        return raised(base.args[0], base.data * p)
    return constant(1) if not p else base if p == 1 else Node("raised", (base,), float(p))


@np.errstate(all="ignore")
def apply(name: str, x: Node) -> Node:
    """A function of `PRIMITIVES`."""
    number = as_constant(x)
    return Node(name, (x,)) if number is None else constant(float(PRIMITIVES[name].fast(number)))


class Primitive(NamedTuple):
    """A smooth function of one argument.

    It is `fast(x)` in floating point and `precise(mp, x)` in mpmath. `derivative` makes the tree of its derivative.
    `gain(x, value)` bounds the size of the derivative, and so the factor by which an error in x is passed on.
    """

    fast: Callable[[Any], Any]
    precise: Callable[[Any, Any], Any]
    derivative: Callable[[Node], Node]
    gain: Callable[[Any, Any], Any]


def _exp(mp: Any, x: Any) -> Any:
    """Even the exponent of exp(exp(1e6)) would have 400,000 digits."""
    if abs(x) < _HUGE_ARGUMENT or mp.isnan(x):
        return mp.exp(x)
    return mp.inf if x > 0 else mp.zero


PRIMITIVES: dict[str, Primitive] = {
    "exp": Primitive(np.exp, _exp, lambda x: apply("exp", x), lambda x, v: v),
    "log": Primitive(np.log, lambda mp, x: mp.log(x), lambda x: raised(x, -1), lambda x, v: 1 / abs(x)),
    "logistic": Primitive(
        softplus,
        lambda mp, x: max(x, 0) + mp.log1p(_exp(mp, -abs(x))),
        lambda x: apply("sigmoid", x),
        lambda x, v: v / (1 + v) * 2,
    ),
    "sigmoid": Primitive(
        special.expit,
        lambda mp, x: 1 / (1 + _exp(mp, -x)),
        lambda x: product(apply("sigmoid", x), apply("sigmoid", negated(x))),
        lambda x, v: v * (1 - v),
    ),
    "atan": Primitive(
        np.arctan,
        lambda mp, x: mp.atan(x),
        lambda x: raised(linear([(1, raised(x, 2))], 1), -1),
        lambda x, v: 1 / (1 + x * x),
    ),
    "erf": Primitive(
        special.erf,
        lambda mp, x: mp.erf(x),
        lambda x: linear([(2 / sqrt(pi), apply("exp", negated(raised(x, 2))))]),
        lambda x, v: 2 / (1 + x * x),
    ),
    "sin": Primitive(
        np.sin,
        lambda mp, x: mp.sin(x) if abs(x) < _HUGE_ARGUMENT else mp.nan,
        lambda x: apply("cos", x),
        lambda x, v: 1,
    ),
    "cos": Primitive(
        np.cos,
        lambda mp, x: mp.cos(x) if abs(x) < _HUGE_ARGUMENT else mp.nan,
        lambda x: negated(apply("sin", x)),
        lambda x, v: 1,
    ),
}


def derivative(node: Node) -> Node:
    """The derivative in u. An "opaque" node holds a convex function that has no formula, and an order of derivative."""
    match node.name:
        case "variable":
            return constant(1)
        case "sum":
            return linear((weight, derivative(term)) for weight, term in summands(node)[1])
        case "product":
            return linear(
                (1, product(*node.args[:k], derivative(x), *node.args[k + 1 :])) for k, x in enumerate(node.args)
            )
        case "raised":
            outer = linear([(node.data, raised(node.args[0], node.data - 1))])
        case "opaque":
            outer = node._replace(data=(node.data[0], node.data[1] + 1))
        case _:
            outer = PRIMITIVES[node.name].derivative(node.args[0])
    return product(outer, derivative(node.args[0]))


def quadratic(node: Node) -> tuple[float, float, float] | None:
    """(a, b, c) if the tree is a·u² + b·u + c."""
    if node.name == "variable":
        return 0.0, 1.0, 0.0
    if node.name not in ("sum", "product") and (node.name, node.data) != ("raised", 2):
        return None
    rows = [row for arg in node.args if (row := quadratic(arg)) is not None]
    if len(rows) < len(node.args):
        return None
    if node.name == "sum":
        total = np.array(node.data[1]) @ np.reshape(rows, (-1, 3)) + [0, 0, node.data[0]]
    else:
        total = reduce(np.convolve, rows * 2 if node.name == "raised" else rows, np.ones(1))
    return None if total[:-3].any() else (float(total[-3]), float(total[-2]), float(total[-1]))


def _sized(node: Node, u: Any, mp: Any, known: dict[int, tuple[Any, Any]]) -> tuple[Any, Any]:
    """The value at u, and a size whose multiple by the unit of round-off bounds its error.

    `mp` is mpmath's context, or None for floats. `known` has the results so far, since a derivative repeats its parts.
    """
    if node.name == "variable":
        return u, 0.0
    if id(node) in known:
        return known[id(node)]
    inner = [_sized(arg, u, mp, known) for arg in node.args]
    if node.name == "sum":
        v, size = node.data[0], abs(node.data[0])
        for weight, (x, x_size) in zip(node.data[1], inner, strict=True):
            v, size = v + weight * x, size + abs(weight) * (abs(x) + x_size)
    elif node.name == "product":
        v, size = inner[0]
        for x, x_size in inner[1:]:
            v, size = v * x, size * abs(x) + abs(v) * (x_size + abs(x))
    else:
        x, x_size = inner[0]
        v, gain = unary(node, x, mp)
        passed_on = 0 if node.args[0].name == "variable" else gain * x_size  # u is exact, even where the gain is inf
        size = abs(v) + passed_on + (0 if mp else TINY)
    known[id(node)] = v, size
    return v, size


def unary(node: Node, x: Any, mp: Any = None) -> tuple[Any, Any]:
    """A function of one argument, and the factor by which it passes on that argument's error."""
    if node.name == "opaque":
        if mp:
            raise ArithmeticError("A function without a formula has no further digits.")
        function, order = node.data
        x = np.clip(x, *function.domain)
        left, right = function.subgradient(x)
        slope = np.where(x < function.domain[1], right, left)
        if order == 1:
            return slope, abs(slope)
        return function(x) if order == 0 else function.curvature(x), abs(slope)
    if node.name == "log" or (node.name == "raised" and not node.data.is_integer()):
        x = max(x, mp.zero) if mp else np.maximum(x, 0.0)  # at the end of a piece, round-off can make it negative
    if node.name == "raised":
        is_root_of_zero = mp and not x and node.data > 0
        return x**node.data, 0 if is_root_of_zero else abs(node.data * x ** (node.data - 1))
    primitive = PRIMITIVES[node.name]
    v = primitive.precise(mp, x) if mp else primitive.fast(x)
    return v, primitive.gain(x, v)


@np.errstate(all="ignore")
def in_floats(node: Node, u: Array) -> tuple[Array, Array]:
    """The values of the tree as it is written, and bounds on their errors, which are not finite after an overflow."""
    v, size = _sized(node, u, None, {})
    return v + np.zeros(u.shape), 2 * EPS * size + np.zeros(u.shape)


def estimate(node: Node, u: Array) -> tuple[Array, Array]:
    """As `in_floats` at a vector u, but exponentials that cancel one another do not overflow."""
    values, errors = in_floats(node, u)
    failed = ~np.isfinite(errors)
    for rows, exponent, rest in rescalings(node, u, failed):
        again, bounds = in_floats(product(apply("exp", exponent), rest), u[rows])
        known = np.isfinite(bounds)
        failed[rows] = ~known
        values[rows[known]], errors[rows[known]] = again[known], bounds[known]
    return values, errors


def rescalings(node: Node, u: Array, failed: Array) -> Iterator[tuple[Array, Node, Node]]:
    """Other ways to write the tree for the points u at which it overflowed, which `failed` marks.

    Each is (rows, exponent, rest): the tree equals exp(exponent)·rest, and that may not overflow at these rows. The
    caller clears `failed` where it does not, and gets another way for the rest as long as that makes progress.
    """
    if not (failed.any() and any(part.name == "exp" for part in nodes(node))):
        return
    for side in (u < 0, u >= 0):
        failed_before = len(u) + 1
        for _ in range(_MOST_RESCALINGS):
            rows = np.flatnonzero(failed & side & np.isfinite(u))
            if not 0 < len(rows) < failed_before:
                break
            failed_before = len(rows)
            nearest = rows[np.abs(u[rows]).argmin()]
            yield rows, *_factored(node, u[[nearest]], {})


def _factored(node: Node, u: Array, known: dict[int, tuple[Node, Node]]) -> tuple[Node, Node]:
    """The node as exp(exponent)·rest, where the exponent gathers all that is huge or tiny at the one point u."""
    if not node.args:
        return constant(0), node
    if id(node) in known:
        return known[id(node)]
    inner = [_factored(arg, u, known) for arg in node.args]
    exponent, rest = inner[0]
    if node.name == "sum":
        inner, weights = [*inner, (constant(0), constant(1))], [*node.data[1], node.data[0]]
        terms = [(weight, *parts) for weight, parts in zip(weights, inner, strict=True) if weight]
        exponent = max((own for _, own, _ in terms), key=lambda own: in_floats(own, u)[0][0])
        rest = linear((weight, product(apply("exp", minus(own, exponent)), x)) for weight, own, x in terms)
    elif node.name == "product":
        exponent, rest = linear((1, own) for own, _ in inner), product(*(x for _, x in inner))
    elif node.name == "raised":
        exponent, rest = linear([(node.data, exponent)]), raised(rest, node.data)
    elif node.name == "log":
        exponent, rest = constant(0), linear([(1, exponent), (1, apply("log", rest))])
    else:
        x = product(apply("exp", exponent), rest)
        is_extreme = node.name == "exp" and abs(in_floats(x, u)[0][0]) > _LARGE_EXPONENT
        exponent, rest = (x, constant(1)) if is_extreme else (constant(0), node._replace(args=(x,)))
    known[id(node)] = exponent, rest
    return exponent, rest


@np.errstate(all="ignore")
def is_accurate(values: Array, errors: Array, scale: float, accuracy: float = ACCURACY) -> Array:
    return (errors <= accuracy * np.maximum(np.abs(values), scale)) & np.isfinite(values)


def evaluate(node: Node, u: Array, scale: float, side: int = 1, accuracy: float = ACCURACY) -> tuple[Array, Array]:
    """Values at a vector u to the accuracy asked for, and bounds on their errors; NaN where no digit can be had.

    Where the formula reads 0/0 or 0·∞, the value is the limit from the right (side 1) or the left (−1).
    """
    values, errors = estimate(node, u)
    doubtful = np.flatnonzero(~is_accurate(values, errors, scale, accuracy))
    doubtful = doubtful[np.isfinite(u[doubtful])]
    if len(doubtful):
        points, places = np.unique(u[doubtful], return_inverse=True)
        with _PRECISION_LOCK:
            again = np.array([_limit(node, float(x), scale, side) for x in points])[places]
        rough = values[doubtful]  # where mpmath fails, as it does on an opaque node, a value with some digits is kept
        kept = np.isnan(again) & (is_accurate(rough, errors[doubtful], scale, _LEAST_ACCURACY) | np.isinf(rough))
        values[doubtful] = np.where(kept, rough, again)
        errors[doubtful] = np.where(kept, errors[doubtful], EPS * np.maximum(np.abs(again), EPS * scale))
    return values, errors


@cache
def _context() -> Any:
    import mpmath

    return mpmath.MPContext()


def taylor(node: Node, u: float, side: int, degree: int) -> Array:
    """The coefficients of the tree at u + side·t as a series in t ≥ 0; NaN if they cannot be had."""
    with _PRECISION_LOCK:
        mp = _context()
        mp.prec = 64
        try:
            series = mp.taylor(
                lambda t: _sized(node, u + side * t, mp, {})[0], 0, degree, chop=False, direction=1, singular=True
            )
        except ArithmeticError:
            return np.full(degree + 1, nan)
        return np.array(series, float)


def _limit(node: Node, u: float, scale: float, side: int) -> float:
    """The value at u in mpmath. Where that divides by zero, it is the limit, if the values at two near points agree."""
    try:
        return _precise(node, u, 0.0, scale)
    except ZeroDivisionError:
        near, nearer = (_precise_or_nan(node, u, side * 2.0**-k, scale) for k in (400, 800))
        if isnan(nearer):  # a rounded break may lie just outside the formula's own stretch
            near, nearer = (_precise_or_nan(node, u, side * k * EPS * abs(u), scale) for k in (256, 64))
        if abs(nearer - near) <= ACCURACY * max(abs(near), scale):
            return nearer if abs(nearer) > EPS**2 * scale else 0.0
        return nearer * inf
    except ArithmeticError:
        return nan


def _precise_or_nan(node: Node, u: float, offset: float, scale: float) -> float:
    try:
        return _precise(node, u, offset, scale)
    except ArithmeticError:
        return nan


def _precise(node: Node, u: float, offset: float, scale: float) -> float:
    """The value at u + offset, with more and more bits until cancellation leaves a float's worth of them."""
    mp, bits = _context(), 1024 if offset else 128
    while bits <= _MOST_BITS:
        mp.prec = bits
        try:
            v, size = _sized(node, mp.mpf(u) + offset, mp, {})
        except ZeroDivisionError:
            if not offset:
                raise
            bits *= 4  # beside a multiple root, the divisor has cancelled to nothing
            continue
        if not (mp.isfinite(v) and mp.isfinite(size)):
            return float(v)
        if mp.ldexp(size, 64 - bits) <= max(abs(v), EPS * scale):  # 64 bits are right, and a float has 53
            return float(v)
        bits *= 4
    return nan
