"""Which constraints, and which pieces of the objective and of the loss, have played a part in the optima so far."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from math import inf, isfinite
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from pinsvm_cvx.checks.jacobians import flat, kind
from pinsvm_cvx.checks.pair import SOLVER_ERROR, Case
from pinsvm_cvx.checks.settings import call
from pinsvm_cvx.checks.stationarity import slacks
from pinsvm_cvx.checks.tape import Step, value_of
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.convex.plq import PLQ
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.printing.definitions import describe

_NONZERO = 10 * SOLVER_ERROR  # a multiplier or a slack above this is not the solver's error
_BINDING_SHARE = 1e-5  # of a problem's largest multiplier: a smaller one does not count as binding
_MET_SHARE = 1e-6  # of a variable's or an atom's largest entry: a smaller slack counts as zero


class Part(NamedTuple):
    """An inequality, or a piece of a piecewise atom, in one solved problem.

    It `is_threshold` if it is slack where all variables are zero, as |w| ≤ 30 is and ξ ≥ 0 is not.
    """

    name: str
    is_reached: bool
    is_threshold: Callable[[], bool]


class Coverage:
    """Counts for each part of a problem the instances in which it was reached.

    An error in the terms that belong to a part cannot show until then.
    """

    def __init__(self, loss: Loss | Callable[..., Loss] | None, is_sweep: bool) -> None:
        self.loss, self.is_sweep = loss, is_sweep
        self.of_primal: dict[str, Part] = {}
        self.reached: Counter[str] = Counter()
        self.present: Counter[str] = Counter()
        self.pieces: dict[tuple[int, int], str] = {}
        self.optima = 0

    def add(self, case: Case) -> None:
        if not isfinite(case.primal):
            return
        self.optima += 1
        parts = list(self._pieces(case))
        for role, problem in zip(("primal", "dual") if self.is_sweep else ("primal",), case.problems, strict=False):
            if problem.status in cp.settings.SOLUTION_PRESENT:
                for part in (*_inequalities(problem), *(_atom_pieces(problem) if self.is_sweep else ())):
                    name = f"{part.name} of the {role}"
                    parts.append((name, part.is_reached))
                    if role == "primal":
                        self.of_primal[name] = part
        for name, is_reached in parts:
            self.present[name] += 1
            self.reached[name] += is_reached

    def fewer_than(self, times: int) -> list[str]:
        """The parts reached fewer times. Those that most instances lack, such as one constraint a row, are left out."""
        return [name for name, count in self.reached.items() if count < times and 2 * self.present[name] > self.optima]

    def misses_a_threshold(self) -> bool:
        """Whether larger optima might reach a further part of the primal. Other unreached parts count as redundant."""
        return any(self.of_primal[name].is_threshold() for name in self.fewer_than(1) if name in self.of_primal)

    def _pieces(self, case: Case) -> Iterator[tuple[str, bool]]:
        """Pieces are matched across parameters by their place from the left."""
        if self.loss is None:
            return
        function = (self.loss if isinstance(self.loss, Loss) else call(self.loss, parameters=case.parameters)).function
        if isinstance(function, PLQ):
            pieces, missed = function.pieces(), function.unreached(_margin_deficits(case))
            for k, piece in enumerate(pieces):
                name = f"piece {k + 1} of {len(pieces)} of the loss, {describe(piece)}"
                yield self.pieces.setdefault((len(pieces), k), name), piece not in missed


def _inequalities(problem: cp.Problem) -> Iterator[Part]:
    """Each inequality of a solved problem, with whether it binds.

    A constraint binds if its multiplier is not zero. A variable's attribute has none, and binds if it is met exactly.
    """
    largest = [
        max(np.abs(flat(v.value)).max(initial=0) if v.value is not None else inf for v in c.dual_variables)
        for c in problem.constraints
    ]
    scale = max(filter(isfinite, largest), default=0.0)
    for k, (constraint, multiplier) in enumerate(zip(problem.constraints, largest, strict=True)):
        if not isinstance(constraint, cp.constraints.Equality | cp.Zero):
            binds = bool(multiplier > max(_BINDING_SHARE * scale, _NONZERO))
            yield Part(f"constraint {k}", binds, partial(_is_loose_at_zero, constraint))
    for k, variable in enumerate(problem.variables()):
        value = flat(value_of(variable))
        at_zero = dict(slacks(Step(variable, np.zeros(variable.size))))
        for side, slack in slacks(Step(variable, value.real)):
            name = f"the {'lower' if side < 0 else 'upper'} bound on variable {k}"
            yield Part(name, _is_met(slack, value), partial(bool, at_zero[side].min() > 0))


def _atom_pieces(problem: cp.Problem) -> Iterator[Part]:
    """Each piece of each piecewise atom, with whether some entry lies on it. Atoms are counted as they are written."""
    roots = {"the objective": problem.objective} | {f"constraint {k}": c for k, c in enumerate(problem.constraints)}
    for place, root in roots.items():
        counts: Counter[str] = Counter()
        for atom in _atoms(root):
            for k, distance in enumerate(distances := _distances(atom)):
                name = f"piece {k + 1} of {len(distances)} of {kind(atom)} {counts[kind(atom)]} in {place}"
                is_reached = _is_met(flat(value_of(distance)), flat(value_of(atom)))
                yield Part(name, is_reached, partial(_is_positive_at_zero, distance))
            counts[kind(atom)] += 1


def _atoms(node: cp.Expression | cp.Constraint | cp.Minimize | cp.Maximize) -> Iterator[cp.Expression]:
    for arg in node.args:
        if not arg.is_constant():
            yield arg
            yield from _atoms(arg)


def _distances(atom: cp.Expression) -> list[cp.Expression]:
    """For each piece of an atom, an expression that is positive in the entries that do not lie on it."""
    match kind(atom):
        case "maximum" | "minimum":
            return [cp.abs(atom - arg) for arg in atom.args]
        case "abs" | "norm1" if atom.args[0].is_real():
            return [atom.args[0], -atom.args[0]]
        case "huber":
            return [cp.abs(atom.args[0]) - atom.M, atom.M - cp.abs(atom.args[0])]
    return []


def _is_met(slack: Array, value: Array) -> bool:
    return bool(slack.min() <= max(_MET_SHARE * np.abs(value).max(), _NONZERO))


def _is_loose_at_zero(constraint: cp.Constraint) -> bool:
    if isinstance(constraint, cp.constraints.Inequality):
        return _is_positive_at_zero(-constraint.expr)
    return isinstance(constraint, cp.NonNeg | cp.SOC) and _is_positive_at_zero(constraint.args[0])


def _is_positive_at_zero(expression: cp.Expression) -> bool:
    zeros = {id(variable): cp.Constant(np.zeros(variable.shape)) for variable in expression.variables()}
    with np.errstate(all="ignore"):  # zero may lie outside an atom's domain
        return bool(np.all(flat(value_of(expression.tree_copy(zeros))) > 0))


def _margin_deficits(case: Case) -> Array:
    """u = 1 − y·f at the primal's solution."""
    variables = {variable.name(): variable.value for variable in case.problems[0].variables()}
    if "u" in variables:
        return np.ravel(variables["u"])
    if "w" in variables and case.X is not None and np.size(variables["w"]) == case.X.shape[1]:
        return 1 - case.y * (case.X @ np.ravel(variables["w"]) + np.ravel(variables.get("b", 0.0)))
    raise ValueError(
        'To find the pieces of the loss that were reached, name the margin deficits cp.Variable(m, name="u"), '
        'or give builders with variables named "w" and "b".'
    )
