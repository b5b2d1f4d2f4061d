"""The user's own objective and constraints at the answer, so that the reading of them need not be trusted."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.certificates.short import ROUND_OFF
from pinsvm_cvx.losses.atom import LossAtom
from pinsvm_cvx.modeling.affine import Numbers, applied
from pinsvm_cvx.modeling.expressions import Evaluator, Node
from pinsvm_cvx.modeling.linear_atoms import linear_maps
from pinsvm_cvx.modeling.norms import is_square
from pinsvm_cvx.modeling.rows import SCALE_STEP
from pinsvm_cvx.modeling.statement import Part
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.cvxpy_internals import Atom

# The short form rescales a constraint only to within this factor of the units of f. Judging it more strictly here
# would fail fits that the solver rightly took to be done.
_LEEWAY = 2.0 ** (SCALE_STEP / 2)


class Evaluation(NamedTuple):
    """The objective, the sum of its terms' sizes, and the worst relative violation of a constraint."""

    objective: float
    size: float
    violation: float


@np.errstate(all="ignore")
def evaluated(part: Part, evaluate: Evaluator) -> Evaluation:
    """At the values that the variables hold. Constraints include variables' attributes and the domains of losses."""
    terms = [weight * float(np.real(np.reshape(dense(evaluate(term)), ()))) for weight, term in part.terms]
    unit = part.sample.unit
    violations = [_violation(part, constraint, evaluate) for _, constraint in part.constraints]
    for variable in part.variables:
        if variable.num_attributes:
            value = dense(variable.value)
            violations.append(np.max(np.abs(value - dense(variable.project(value)))) / max(unit, np.abs(value).max()))
    for atom in part.nodes:
        if type(atom) is LossAtom and np.isfinite(atom.loss.domain).any():
            u = evaluate(atom.args[0])
            outside = np.max(np.abs(u - np.clip(u, *atom.loss.domain)), initial=0)
            violations.append(outside / np.abs(u).max(initial=unit))
    worst = np.inf if np.isnan(violations).any() else max(violations, default=0.0)
    return Evaluation(part.sense * sum(terms), sum(map(abs, terms)), float(worst))


def _violation(part: Part, constraint: Node, evaluate: Evaluator) -> float:
    """The worst excess of an entry, relative to the larger side or else to the size of f.

    Each entry is judged as if its factor were 1, so multiplying a constraint by a number changes nothing.
    """
    sides = [dense(evaluate(side)) for side in constraint.args]
    is_entrywise = isinstance(constraint, Inequality | Equality)
    if is_entrywise:
        excess = np.ravel(np.subtract(*sides), order="F")
        excess = excess if isinstance(constraint, Inequality) else np.abs(excess)
    else:
        excess = np.max(constraint.residual)
    if np.all(excess <= 0):
        return 0.0
    values_of_f = {values.id for f in part.functions for values, _ in f.calls}
    if is_entrywise:
        factors = _factors(constraint.expr, values_of_f)
    else:
        factors = max(np.max(_factors(side, values_of_f)) for side in constraint.args)
    factors = np.where(factors > 0, np.maximum(factors, np.minimum(_LEEWAY * factors, 1.0)), 1.0)
    largest_side = max(np.max(np.abs(side), where=np.isfinite(side), initial=0) for side in sides)
    return float(np.max(excess / factors) / max(part.sample.unit, largest_side / factors.max()))


def _factors(expression: Node, values_of_f: set[int]) -> Numbers:
    """For each entry, about how far it moves when the variables move by 1.

    A factor above 1 counts only for values of f. On another variable, as in X @ w, it may mean that the variable is
    tiny, and would excuse a true violation.
    """
    if expression.is_constant():
        return 0.0
    if not isinstance(expression, Atom) or not expression.args:
        return 1.0
    if maps := linear_maps(expression):
        parts = (applied(abs(A), _factors(arg, values_of_f)) for arg, A in maps)
        factors = reduce(np.maximum, parts)
    else:
        factors = max(np.max(_factors(arg, values_of_f)) for arg in expression.args)
        if is_square(expression) or isinstance(expression, cp.quad_over_lin):
            factors *= min(factors, 1.0)
    if np.max(factors) > 1 and values_of_f.isdisjoint(variable.id for variable in expression.variables()):
        return np.minimum(factors, 1.0)
    return factors


def confirmed(certificate: Certificate, own: Evaluation, objective: float, size_of_u: float) -> Certificate:
    """The short form's certificate, which fails unless the declaration has the same `objective` at the answer."""
    tol, lam = certificate.tol, np.abs(certificate.lam)
    # The two differ by round-off, and by what the rows that overstep a bound are worth.
    allowed = tol * max(own.size, abs(objective)) + 2 * certificate.gap
    allowed += (lam.sum() + certificate.C.sum()) * size_of_u * (ROUND_OFF + 2 * certificate.primal_feasibility)
    if abs(own.objective - objective) > allowed or np.isnan(own.objective):
        sentence = f"At the answer the declared objective is {own.objective:.10g}, and not {objective:.10g}."
        certificate = certificate.failing(("the declared objective", sentence))
    if own.violation > max(tol, certificate.primal_feasibility):
        certificate = replace(certificate, primal_feasibility=own.violation)
    return certificate
