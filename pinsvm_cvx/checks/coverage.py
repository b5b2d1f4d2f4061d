"""Which constraints, and which pieces of the loss, have played a part in the optima so far."""

from collections import Counter
from collections.abc import Callable, Iterator
from math import inf, isfinite

import cvxpy as cp
import numpy as np

from pinsvm_cvx.checks.jacobians import flat
from pinsvm_cvx.checks.pair import NOISE, Case
from pinsvm_cvx.checks.settings import call
from pinsvm_cvx.checks.stationarity import slacks
from pinsvm_cvx.checks.tape import Step, value_of
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.losses.printing import describe


class Coverage:
    """Counts for each part of a problem the instances in which it was reached.

    An error in the terms that belong to a part cannot show until then.
    """

    def __init__(self, loss: Loss | Callable[..., Loss] | None, with_dual: bool) -> None:
        self.loss, self.roles = loss, ("primal", "dual") if with_dual else ("primal",)
        self.reached: Counter[str] = Counter()
        self.present: Counter[str] = Counter()
        self.pieces: dict[tuple[int, int], str] = {}
        self.optima = 0

    def add(self, case: Case) -> None:
        if not isfinite(case.primal):
            return
        self.optima += 1
        parts = list(self._pieces(case))
        for role, problem in zip(self.roles, case.problems, strict=False):
            if problem.status in cp.settings.SOLUTION_PRESENT:
                parts += [(f"{name} of the {role}", binds) for name, binds in _inequalities(problem)]
        for name, is_reached in parts:
            self.present[name] += 1
            self.reached[name] += is_reached

    def fewer_than(self, times: int) -> list[str]:
        """The parts reached fewer times. Those that most instances lack, such as one constraint a row, are left out."""
        return [name for name, count in self.reached.items() if count < times and 2 * self.present[name] > self.optima]

    def _pieces(self, case: Case) -> Iterator[tuple[str, bool]]:
        """Pieces are matched across parameters by their place from the left."""
        if self.loss is None:
            return
        function = (self.loss if isinstance(self.loss, Loss) else call(self.loss, parameters=case.parameters)).function
        if isinstance(function, PLQ):
            pieces, missed = function.pieces(), function.unreached(_deficits(case))
            for k, piece in enumerate(pieces):
                name = f"piece {k + 1} of {len(pieces)} of the loss, {describe(piece)}"
                yield self.pieces.setdefault((len(pieces), k), name), piece not in missed


def _inequalities(problem: cp.Problem) -> Iterator[tuple[str, bool]]:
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
            yield f"constraint {k}", bool(multiplier > max(1e-5 * scale, 10 * NOISE))
    for k, variable in enumerate(problem.variables()):
        value = flat(value_of(variable))
        for side, slack in slacks(Step(variable, value.real)):
            reach = max(1e-6 * np.abs(value).max(), 10 * NOISE)
            yield f"the {'lower' if side < 0 else 'upper'} bound on variable {k}", bool(slack.min() <= reach)


def _deficits(case: Case) -> Array:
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
