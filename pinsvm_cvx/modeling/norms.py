"""Where the w of a kernel function may stand: inside a Euclidean norm, which needs no coordinates."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

import cvxpy as cp

from pinsvm_cvx.modeling.expressions import Node, constant, scalar_multiple, summands
from pinsvm_cvx.runtime.cvxpy_internals import AddExpression, Concatenate, Hstack, Pnorm, Power, Sum, Vstack

STACKS = (Hstack, Vstack, Concatenate, cp.reshape)  # these change no entry, and so no Euclidean norm


def is_square(atom: cp.Expression) -> bool:
    return isinstance(atom, Power) and constant(atom.p) == 2


def euclidean_argument(node: Node) -> cp.Expression | None:
    """v, if the node depends on v through ‖v‖₂ alone."""
    if isinstance(node, cp.SOC):
        return node.args[1] if node.args[0].size == 1 else None
    if not isinstance(node, Pnorm | cp.quad_over_lin | Sum) or getattr(node, "axis", None) is not None:
        return None
    if isinstance(node, Sum):
        return node.args[0].args[0] if is_square(node.args[0]) else None
    return node.args[0] if isinstance(node, cp.quad_over_lin) or node.p == 2 else None


def other_arguments(norm: Node) -> list[cp.Expression]:
    """Those beside its `euclidean_argument`."""
    return norm.args[:1] if isinstance(norm, cp.SOC) else norm.args[1:]


def with_argument(norm: Node, v: cp.Expression, others: list[cp.Expression]) -> Node:
    """The same norm of another vector."""
    if isinstance(norm, cp.SOC):
        return cp.SOC(others[0], v)
    return cp.sum_squares(v) if isinstance(norm, Sum) else norm.copy([v, *others])


def stacked(expression: cp.Expression, factor: float = 1.0) -> Iterator[tuple[float, cp.Expression]]:
    """The parts that an expression stacks, each with its factor."""
    if isinstance(expression, STACKS):
        for arg in expression.args:
            yield from stacked(arg, factor)
    elif not expression.is_constant() and (multiple := scalar_multiple(expression)):
        yield from stacked(multiple[1], factor * multiple[0])
    else:
        yield factor, expression


def combination(part: cp.Expression, spaces: Mapping[int, object]) -> list[tuple[float, cp.Variable]] | None:
    """The terms of a sum of multiples of kernel weights that lie in one space, if the part is such a sum."""
    terms = list(summands(part)) if isinstance(part, AddExpression) else [(1.0, part)]
    if not all(isinstance(term, cp.Variable) and term.id in spaces for _, term in terms):
        return None
    return terms if len({id(spaces[term.id]) for _, term in terms}) == 1 else None


def misuse(node: Node, spaces: Mapping[int, object], parent: Node, cleared: set[int]) -> tuple[Node, Node] | None:
    """A kernel weight that stands outside a Euclidean norm, and the node that holds it.

    `spaces` has the basis of each kernel weight, by its id. `cleared` collects the nodes that were found to be right.
    """
    if id(node) in cleared:
        return None
    if isinstance(node, cp.Variable):
        return (node, parent) if node.id in spaces else None
    below: Collection[Node] = node.args
    if (v := euclidean_argument(node)) is not None:
        below = [*(part for _, part in stacked(v) if not combination(part, spaces)), *other_arguments(node)]
    elif not all(isinstance(arg, cp.Expression | cp.Constraint) for arg in below):
        below = node.variables()
    for arg in below:
        if found := misuse(arg, spaces, node, cleared):
            return found
    cleared.add(id(node))
    return None
