"""A model's problems as the user may ask for them: stated on data, and not solved."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import cvxpy as cp

from pinsvm_cvx.duality import short
from pinsvm_cvx.estimators.fitting import Stated
from pinsvm_cvx.estimators.workspace import Workspace
from pinsvm_cvx.kernels.choice import space_of
from pinsvm_cvx.modeling.explicit import Explicit
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.reporting.errors import DeclarationError, NoSolution

if TYPE_CHECKING:
    from pinsvm_cvx.estimators.base import Model


def only_sample(
    model: Model, X: Any, y: Any, sample_weight: Any, data: dict[str, Any], wanted: str
) -> tuple[Workspace, Sample]:
    """The data as one problem for cvxpy. `wanted` names that problem in the error if there are several."""
    workspace = model.workspace(*model.checked(X, y), sample_weight, data)
    if len(workspace.pairs) > 1:
        raise ValueError(f"y has {len(workspace.rows.classes)} classes, and the {wanted} is a problem for two.")
    workspace.make_space = lambda: space_of(workspace.kernel, workspace.rows.X, False, model.cache_size)
    return workspace, workspace.sample(workspace.pairs[0])


def stated(model: Model, X: Any, y: Any, sample_weight: Any, data: dict[str, Any], wanted: str) -> Stated:
    """The model's one problem on these data. Its features are as given, so that b is their intercept."""
    setting = model.setting()
    workspace, sample = only_sample(model, X, y, sample_weight, data, wanted)
    setting, _ = workspace.with_numbers(setting, workspace.pairs[0], sample)
    found = Stated(setting, replace(sample, may_centre=False))
    for problem in found.problems:
        if problem.subtracted:
            is_convex = not isinstance(problem, Form) and all(b.node.loss.is_convex for b in problem.explicit.bounds)
            cause = "cannot be stated in cvxpy's atoms" if is_convex else "is not convex"
            raise DeclarationError(f"The loss of {found.setting} {cause}, so it has no single {wanted}.")
        if isinstance(problem, Form):
            short.check_size(problem)
            try:
                problem.check_bounded()
            except NoSolution as error:
                raise NoSolution(f"{found.setting} {error}") from None
    return found


def primal(model: Model, X: Any, y: Any, sample_weight: Any, data: dict[str, Any]) -> cp.Problem:
    return Explicit(stated(model, X, y, sample_weight, data, "primal").statement.whole).problem


def dual(model: Model, X: Any, y: Any, sample_weight: Any, data: dict[str, Any], derived: bool) -> cp.Problem:
    found = stated(model, X, y, sample_weight, data, "dual")
    if not derived and (by_hand := found.hand_dual(for_solving=False)):
        return by_hand.problem
    names = [f"lambda_{part.name}" for part in found.parts] if len(found.parts) > 1 else ["lambda"]
    duals = [
        short.dual(problem, name=name) if isinstance(problem, Form) else problem.dual(name)
        for problem, name in zip(found.problems, names, strict=True)
    ]
    return reduce(add, (program.problem for program in duals))
