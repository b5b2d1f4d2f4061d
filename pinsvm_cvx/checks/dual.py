"""Checking a dual that was derived by hand against its primal."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.checks import sweep
from pinsvm_cvx.checks.pair import (
    AGREE,
    NO_OPTIMUM,
    NOT_SOLVED,
    OFFSET,
    Case,
    compare,
    is_negated,
    looks_like_offset,
    used_constraints,
)
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.losses.printing import describe
from pinsvm_cvx.reporting.text import Report, Table, table
from pinsvm_cvx.runtime.arguments import number

Builder = Callable[..., cp.Problem]


@dataclass(frozen=True, repr=False)
class DualReport(Report):
    """What is wrong with a dual, if anything.

    Attributes
    ----------
    verdict
        "constant offset", or else the verdict of `case`.
    case
        The smallest failing case; if none failed, the one with the largest relative difference.
    cases
        Every instance of the sweep.
    unreached
        The pieces of the loss, and the primal's constraints, that played no part in any instance.
        An error in their terms cannot have shown.
    """

    verdict: str
    case: Case
    cases: tuple[Case, ...]
    unreached: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return self.verdict == AGREE

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> Table:
        case = self.case
        title = "The dual agrees with the primal." if self.ok else f"The dual does not pass: {self.verdict}."
        which = (
            "the instance" if case.y is None else f"{'smallest failing' if case.failed else 'worst'}: {case.setting}"
        )
        row = (which, f"{case.primal:.8g}", f"{case.dual:.8g}", f"{case.offset:.3g}")
        untested = [f"Untested, since no point reached it: {part}." for part in self.unreached]
        return table(("case", "primal", "dual", "dual − primal"), [row], title, [*self.notes, *untested])


def check_dual(
    primal: cp.Problem | Builder,
    dual: cp.Problem | Builder,
    parameters: Mapping[str, Any] | None = None,
    *,
    data: Iterable[tuple[Any, Any]] | None = None,
    loss: Loss | Callable[..., Loss] | None = None,
    tol: float = 1e-6,
    solver: str = cp.CLARABEL,
    seed: int = 0,
) -> DualReport:
    """Solve a primal problem and its supposed dual, and say what is wrong if their optimal values differ.

    Parameters
    ----------
    primal, dual
        Two cvxpy problems, which get solved. Or two builders ``f(X, y, **parameters) -> Problem``, with y in
        {−1, +1}: one instance can hide an error that a sweep shows.
    parameters
        The values to sweep, by argument name. Arguments named C, tau, epsilon, eps and R have default sweeps.
    data
        Pairs (X, y) to sweep. By default three small sets, drawn with `seed`.
    loss
        The primal's loss, or its family, to name the pieces that no point reached. The primal then needs a
        variable named "u", or for builders of a linear model variables named "w" and "b".
    tol
        The largest relative difference between the optimal values that passes.
    """
    tol, solver = number("tol", tol, above=0), solver.upper()
    if solver not in cp.installed_solvers():
        raise ValueError(f"solver must be one of {', '.join(cp.installed_solvers())}, not {solver!r}.")
    if callable(primal) != callable(dual):
        raise TypeError("Give two cvxpy problems, or two functions that build them from (X, y).")
    if callable(primal):

        def attempt(X: Array, y: Array, setting: dict[str, Any]) -> Case:
            problems = (sweep.call(builder, X.copy(), y.copy(), parameters=setting) for builder in (primal, dual))
            return compare(next(problems), next(problems), tol, solver, X=X, y=y, parameters=setting)

        settings = sweep.settings((primal, dual), parameters or {})
        cases = [attempt(X, y, setting) for X, y in sweep.datasets(data, seed) for setting in settings]
    elif parameters is not None or data is not None:
        raise TypeError("To sweep parameters or data, give functions that build the problems from (X, y).")
    else:
        cases = [compare(primal, dual, tol, solver)]

    wrong = sorted((case for case in cases if case.failed), key=lambda case: case.verdict == NOT_SOLVED)
    solved = [case for case in cases if case.verdict != NO_OPTIMUM]
    if not wrong:
        case = max(solved, key=lambda case: abs(case.offset) / (abs(case.primal) or 1), default=cases[0])
    else:
        case = sweep.shrink(wrong[0], attempt) if callable(primal) else wrong[0]
    verdict, notes = case.verdict, [] if case.verdict == AGREE else [case.explanation()]
    if wrong and callable(primal) and verdict != NOT_SOLVED and sweep.is_constant_offset(solved, attempt, tol):
        formula = sweep.offset_formula(wrong)
        verdict = OFFSET
        notes = [f"The difference does not depend on X{f': dual − primal = {formula}' if formula else ''}."]
    elif wrong and not callable(primal) and (evidence := looks_like_offset(case, tol)):
        verdict = OFFSET
        notes.append(f"It looks like a constant offset: {evidence}. A sweep with builders would confirm it.")
    if len(cases) > 1:
        counts = Counter(case.verdict for case in cases)
        notes.append(f"Of {len(cases)} cases: {', '.join(f'{count} {name}' for name, count in counts.items())}.")
    if is_negated(*case.problems):
        notes.append("The dual is written in the primal's sense, so its value was taken with the opposite sign.")
    optimal = [case for case in cases if np.isfinite(case.primal)]
    unreached = [*(_unreached_pieces(optimal, loss) if loss else []), *_idle_constraints(optimal)]
    return DualReport(verdict, case, tuple(cases), tuple(unreached), tuple(notes))


def _idle_constraints(cases: list[Case]) -> list[str]:
    used = [used_constraints(case.problems[0]) for case in cases]
    if len({len(row) for row in used}) != 1:
        return []  # the constraints of different instances cannot be matched
    return [f"constraint {k} of the primal" for k in np.flatnonzero(~np.any(used, axis=0))]


def _unreached_pieces(cases: list[Case], loss: Loss | Callable[..., Loss]) -> list[str]:
    """Pieces are matched across parameters by their place from the left."""
    names: dict[tuple[int, int], str] = {}
    reached = set()
    for case in cases:
        function = (loss if isinstance(loss, Loss) else sweep.call(loss, parameters=case.parameters)).function
        if isinstance(function, PLQ):
            pieces, missed = function.pieces(), function.unreached(_deficits(case))
            for k, piece in enumerate(pieces):
                names.setdefault((len(pieces), k), f"piece {k + 1} of {len(pieces)} of the loss, {describe(piece)}")
                reached |= set() if piece in missed else {(len(pieces), k)}
    return [name for place, name in names.items() if place not in reached]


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
