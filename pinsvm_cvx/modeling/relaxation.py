"""The problem whose optimal value is zero if a part's constraints can be met."""

from __future__ import annotations

from dataclasses import replace

import cvxpy as cp

from pinsvm_cvx.losses.atom import LossAtom
from pinsvm_cvx.losses.difference import is_conic
from pinsvm_cvx.losses.function import between
from pinsvm_cvx.modeling.expressions import Node, nodes, rewritten
from pinsvm_cvx.modeling.statement import Part


def relaxed(part: Part) -> Part | None:
    """Minimise the slacks by which the constraints' losses that need convex steps are lowered; None if none do."""
    slacks: list[cp.Variable] = []

    def lowered(node: Node) -> Node | None:
        if not isinstance(node, LossAtom) or is_conic(node.loss.function):
            return None
        slacks.append(cp.Variable(node.shape, nonneg=True))
        return node - node.loss.function.curve.scale * slacks[-1]

    done: dict[int, Node] = {}
    constraints = [(name, rewritten(constraint, lowered, done)) for name, constraint in part.constraints]
    if not slacks:
        return None
    # The objective is dropped, but not the limits that its domain sets.
    limits = [limit for _, term in part.terms for limit in term.domain]
    for node in nodes(*(term for _, term in part.terms)):
        limits += between(node.args[0], *node.loss.domain) if isinstance(node, LossAtom) else []
    constraints += [(f"domain {k}", limit) for k, limit in enumerate(limits) if limit.variables() and limit.is_dcp()]
    terms = [(1 / slack.size, cp.sum(slack)) for slack in slacks]
    return replace(part, sense=1, terms=terms, constraints=constraints, variables=[*part.variables, *slacks])
