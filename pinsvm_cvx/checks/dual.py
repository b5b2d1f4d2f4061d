"""Checking a dual that was derived by hand against its primal."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp

from pinsvm_cvx.checks import diagnosis
from pinsvm_cvx.checks.coverage import Coverage
from pinsvm_cvx.checks.instances import given_data
from pinsvm_cvx.checks.pair import AGREE, NO_OPTIMUM, NOT_SOLVED, OFFSET, Case, compare, is_negated, looks_like_offset
from pinsvm_cvx.checks.settings import Settings
from pinsvm_cvx.checks.sweep import Builder, Sweep
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.reporting.text import Report, Table, table
from pinsvm_cvx.runtime.arguments import number

_CLEAREST_FIRST = ("unbounded", "infeasible", "weak duality broken", "gap")
_UNTESTED = (
    "The values agree, but no optimum reached a threshold of the primal, so a dual that ignores it would agree too. "
    "Make the threshold an argument of the builders and give it smaller values in `parameters`, or remove it."
)


@dataclass(frozen=True, repr=False)
class DualReport(Report):
    """What is wrong with a dual, if anything.

    Attributes
    ----------
    verdict
        "constant offset" or "untested", or else the verdict of `case`.
    case
        The smallest failing case; if none failed, the one with the largest relative difference.
    cases
        Every instance of the sweep.
    unreached
        The inequalities, and the pieces of the loss and of atoms such as `pos`, that played no part in any instance.
        An error in their terms cannot have shown.
    """

    verdict: str
    case: Case
    cases: tuple[Case, ...]
    unreached: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether the dual passes."""
        return self.verdict == AGREE

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> Table:
        """The verdict as the table that is printed. It also has `to_markdown` and `to_latex`."""
        case = self.case
        if case.y is None:
            agreement, which = "The optimal values agree on this one instance.", "the instance"
        else:
            agreement = "The dual agrees with the primal."
            which = f"{'smallest failing' if case.failed else 'worst'}: {case.setting}"
        title = agreement if self.ok else f"The dual does not pass: {self.verdict}."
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
        Two cvxpy problems, which get solved. Or two builders ``f(X, y, **parameters) -> Problem``, which are tried on
        many instances: one can hide an error that a sweep shows. y is −1 or +1, or real for a regression.
    parameters
        The values to sweep, by argument name. Other numeric arguments are varied over a range that follows from their
        name or default; docs/checks.md lists the ranges.
    data
        Pairs (X, y) to sweep. By default, small random sets are drawn until each constraint has bound and each piece of
        an atom such as `pos` has been reached.
    loss
        The primal's loss, or its family, to name the pieces that no point reached. The primal then needs a variable
        named "u", or for builders of a linear model variables named "w" and "b".
    tol
        The largest relative difference between the optimal values that passes.
    solver
        The cvxpy solver for both problems.
    seed
        The seed of the random sets and values.

    Returns
    -------
    DualReport
        It prints as a table, and is true if the dual passes.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import pinsvm_cvx as ps
    >>> x, lam = cp.Variable(), cp.Variable(nonneg=True)
    >>> primal = cp.Problem(cp.Minimize(x**2 / 2), [x >= 1])
    >>> ps.check_dual(primal, cp.Problem(cp.Maximize(lam - lam**2 / 2))).verdict
    'ok'
    >>> ps.check_dual(primal, cp.Problem(cp.Maximize(lam - lam**2))).verdict
    'gap'
    """
    tol, solver = number("tol", tol, above=0), solver.upper()
    if solver not in cp.installed_solvers():
        raise ValueError(f"solver must be one of {', '.join(cp.installed_solvers())}, not {solver!r}.")
    if callable(primal) != callable(dual):
        raise TypeError("Give two cvxpy problems, or two functions that build them from (X, y).")
    coverage = Coverage(loss, is_sweep=callable(primal))
    if callable(primal):
        sweep = Sweep((primal, dual), Settings((primal, dual), parameters or {}), tol, solver)
        sweep.run(None if data is None else given_data(data), coverage, seed)
        cases = sweep.cases
        verdict, case, notes = _judge_sweep(sweep)
        if verdict == AGREE and coverage.misses_a_threshold():
            if data is None:
                verdict, notes = "untested", [_UNTESTED, *notes]
            else:
                notes.insert(0, "That holds for these data only, since they leave a threshold of the primal unreached.")
    elif parameters is not None or data is not None:
        raise TypeError("To sweep parameters or data, give functions that build the problems from (X, y).")
    else:
        case = compare(primal, dual, tol, solver)
        cases = [case]
        coverage.add(case)
        verdict, notes = case.verdict, [] if case.verdict == AGREE else [case.explanation()]
        if case.failed and (evidence := looks_like_offset(case, tol)):
            verdict = OFFSET
            notes.append(f"It looks like a constant offset: {evidence}. A sweep with builders would confirm it.")
    if is_negated(*case.problems):
        notes.append("The dual is written in the primal's sense, so its value was taken with the opposite sign.")
    return DualReport(verdict, case, tuple(cases), tuple(coverage.fewer_than(1)), tuple(notes))


def _judge_sweep(sweep: Sweep) -> tuple[str, Case, list[str]]:
    """The verdict, the case that shows it best, and notes."""
    solved = [case for case in sweep.cases if case.verdict not in (NO_OPTIMUM, NOT_SOLVED)]
    if wrong := [case for case in solved if case.failed]:
        clearest = min(wrong, key=lambda case: (_CLEAREST_FIRST.index(case.verdict), len(case.y)))
        case = diagnosis.shrink(clearest, sweep.attempt)
    elif sweep.unsolved:
        case = sweep.unsolved[0]
    else:
        case = max(solved, key=lambda case: abs(case.offset) / (abs(case.primal) or 1), default=sweep.cases[0])
    verdict, notes = case.verdict, [] if case.verdict == AGREE else [case.explanation()]
    if wrong and diagnosis.is_constant_offset(solved, sweep.attempt, sweep.tol):
        formula = diagnosis.offset_formula(wrong)
        verdict = OFFSET
        notes = [f"The difference does not depend on X{f': dual − primal = {formula}' if formula else ''}."]
    counts = Counter(case.verdict for case in sweep.cases)
    notes.append(f"Of {len(sweep.cases)} cases: {', '.join(f'{count} {name}' for name, count in counts.items())}.")
    if varied := ", ".join(sweep.settings.ranges):
        notes.append(f"The sweep chose the values of {varied}; `parameters` sets others.")
    return verdict, case, [*notes, *sweep.notes]
