"""Walks over cvxpy's expression trees: evaluating, rewriting, and splitting into summands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.cvxpy_internals import (
    AddExpression,
    Atom,
    DivExpression,
    MulExpression,
    NegExpression,
    PerspectiveAtom,
    Promote,
    SuppFuncAtom,
)

Node = Any  # an expression or a constraint
_EDGE = 1e-9  # how near a solver gets to the edge of an atom's domain
_LONGEST_TEXT = 160  # characters of an expression in a message
_HOLDING_A_PROBLEM = (PerspectiveAtom, SuppFuncAtom)


def constant(expression: cp.Expression) -> Array | float:
    """The value of a constant expression: one number if it is one broadcast, else flattened column by column."""
    while isinstance(expression, Promote):
        expression = expression.args[0]
    value = np.asarray(dense(expression.value), float)
    return value.item() if value.size == 1 else value.ravel(order="F")


def scalar_multiple(expression: cp.Expression) -> tuple[float, cp.Expression] | None:
    """(a, e) if the expression is a·e for a number a."""
    if isinstance(expression, NegExpression):
        return -1.0, expression.args[0]
    if not isinstance(expression, MulExpression | DivExpression):
        return None
    left, right = expression.args
    is_division = isinstance(expression, DivExpression)
    for factor, other in [(right, left)] if is_division else [(right, left), (left, right)]:
        if factor.is_constant() and other.shape == expression.shape and isinstance(a := constant(factor), float):
            if is_division:
                a = 1 / a if a else np.inf
            return a, other
    return None


def summands(expression: cp.Expression, weight: float = 1.0) -> Iterator[tuple[float, cp.Expression]]:
    """The terms of a sum with their factors, through brackets."""
    if isinstance(expression, AddExpression):
        for arg in expression.args:
            yield from summands(arg, weight)
    elif not expression.is_constant() and (multiple := scalar_multiple(expression)):
        yield from summands(multiple[1], weight * multiple[0])
    else:
        yield weight, expression


def nodes(*roots: Node) -> Iterator[Node]:
    """The roots and everything below them, each once."""
    seen, waiting = set(map(id, roots)), list(roots)
    while waiting:
        node = waiting.pop()
        yield node
        for arg in node.args:
            if id(arg) not in seen and hasattr(arg, "args"):
                seen.add(id(arg))
                waiting.append(arg)


def rewritten(node: Node, replacement: Callable[[Node], Node | None], done: dict[int, Node]) -> Node:
    """The tree with each node that has a replacement replaced. `done` keeps shared subtrees shared."""
    if id(node) not in done:
        new = replacement(node)
        if new is None:
            is_tree = all(isinstance(arg, cp.Expression | cp.Constraint) for arg in node.args)
            args = [rewritten(arg, replacement, done) for arg in node.args] if is_tree else node.args
            new = node if all(a is b for a, b in zip(args, node.args, strict=True)) else node.copy(args)
        done[id(node)] = new
    return done[id(node)]


class Evaluator:
    """The values of expressions at those that their variables hold, with shared subtrees computed once.

    Nothing is remembered that depends on the variables in `changing`, given by their ids.
    """

    def __init__(self, changing: Collection[int] = ()) -> None:
        self.changing = changing
        self.known: dict[int, tuple[cp.Expression, Any]] = {}

    def __call__(self, expression: cp.Expression) -> Any:
        if id(expression) in self.known:
            return self.known[id(expression)][1]
        if isinstance(expression, Atom) and not isinstance(expression, _HOLDING_A_PROBLEM):
            values = [self(arg) for arg in expression.args]
            if isinstance(expression, Promote):
                value = np.broadcast_to(np.reshape(values[0], ()), expression.shape)
            elif isinstance(expression, cp.quad_over_lin) and -_EDGE <= np.min(values[1]) <= 0:
                value = expression.numeric([values[0], _EDGE])  # 0 / 0 is 0 there, and a solver only gets near it
            else:
                value = expression.numeric(values)
            is_fixed = all(id(arg) in self.known for arg in expression.args)
        else:  # a leaf, or an atom that holds a problem of its own
            value = expression.value
            is_fixed = isinstance(expression, cp.Constant) or getattr(expression, "id", None) not in self.changing
        if is_fixed:
            self.known[id(expression)] = expression, value
        return value


class _Named(cp.Constant):
    """A constant that prints as a name."""

    def __init__(self, value: Any, text: str) -> None:
        super().__init__(value)
        self.text = text

    def name(self) -> str:
        return self.text


def described(node: Node, names: dict[str, Any]) -> str:
    """A short text for a message. Arrays are called by their names in `names`, or left out."""

    def short(part: Node) -> Node | None:
        if not isinstance(part, cp.Constant) or part.size == 1:
            return None
        name = next((name for name, array in names.items() if np.array_equal(array, part.value)), "[…]")
        return _Named(part.value, name)

    text = " ".join(str(rewritten(node, short, {})).split())
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
