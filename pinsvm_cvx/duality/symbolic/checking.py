"""Trials: each formula of a derivation is compared with the declared problem, on data that it was not read from."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic import conjugates
from pinsvm_cvx.duality.symbolic.algebra import Expr, Letter, NoShortForm, Problem, Relation
from pinsvm_cvx.duality.symbolic.conditions import Duality, Implication, Subgradient
from pinsvm_cvx.duality.symbolic.evaluation import Evaluator
from pinsvm_cvx.duality.symbolic.probes import Probe, whole_loss
from pinsvm_cvx.duality.symbolic.reading import Reader
from pinsvm_cvx.duality.symbolic.reduction import Reduced
from pinsvm_cvx.modeling.explicit import Explicit

VALUE_TOLERANCE = 1e-6  # of optimal values, relative to 1 + their size
POINT_TOLERANCE = 2e-3  # an interior-point solver finds a point to about the root of its gap
_CLEARLY = 10 * POINT_TOLERANCE  # by how much a strict inequality must hold to count as a premise
_TEST_POINTS = (-2.3, -0.4, 0.3, 1.9)  # on both sides of the usual kinks at −1, 0 and 1
_ATTEMPTS: list[tuple[str, dict[str, float]]] = [
    *((cp.CLARABEL, dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tol)) for tol in (1e-10, 1e-8)),
    (cp.CLARABEL, {"max_step_fraction": 0.8}),  # where it stalls on exponential cones
    (cp.SCS, {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 20_000}),
]


@dataclass(frozen=True)
class Trial:
    """One numerical check.

    Attributes
    ----------
    rows, values
        The number of training rows, and the parameters' values by name.
    declared, primal, dual
        The optimal values of the declared problem, and of the two that are printed.
    residual
        The largest relative error in the other printed equations, at the solutions.
    is_constant
        Whether every w is 0 at the solution, which hides an error in the kernel's term.
    classes
        Their number, for a model of several classes at once.
    """

    rows: int
    values: dict[str, float]
    declared: float
    primal: float
    dual: float
    residual: float
    is_constant: bool = False
    classes: int | None = None


@dataclass(eq=False)
class Derived:
    """One part of a model."""

    primal: Problem
    reduced: Reduced
    duality: Duality

    @property
    def dual(self) -> Problem:
        """In the sense that gives the declared problem's optimal value."""
        dual, sense = self.duality.dual, self.primal.sense
        return Problem(-sense, [sense * term for term in dual.terms], dual.constraints)


@dataclass(eq=False)
class Findings:
    """A checked derivation.

    Attributes
    ----------
    rule
        A formula for each column of the rule; empty if it has none.
    held
        The parameters that are printed as their values.
    class_counts
        If the formulas have an index for the classes, the numbers of classes for which they were derived.
    """

    reader: Reader
    parts: list[Derived]
    rule: list[Expr]
    held: dict[str, float]
    trials: list[Trial]
    class_counts: tuple[int, ...] = ()


def optimum(problem: cp.Problem, expected: float = np.nan) -> float:
    """NaN if there is none, or if no attempt finds it accurately.

    Where the primal's infimum is not attained, the dual has no interior and solvers call any answer inaccurate. After
    the first attempt, such an answer counts if it agrees with the `expected` one, which was found accurately.
    """
    for k, (solver, options) in enumerate(_ATTEMPTS):
        with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
            problem.solve(solver, ignore_dpp=True, warm_start=False, **options)
            if problem.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED):
                return float(problem.value) if problem.status == cp.OPTIMAL else np.nan
            if k and problem.status == cp.OPTIMAL_INACCURATE and agree(expected, problem.value):
                return float(problem.value)
    return np.nan


def agree(a: float, b: float) -> bool:
    return abs(a - b) <= VALUE_TOLERANCE * (1 + abs(a))


def _solved(problem: Problem, probe: Probe, wanted: float, name: str) -> tuple[float, dict[Letter, Any]]:
    evaluator = Evaluator(probe)
    stated = evaluator.problem(problem)
    if not stated.is_dcp() or not agree(wanted, found := optimum(stated, wanted)):
        raise NoShortForm(f"the {name} that was derived for it failed its numerical check")
    return found, evaluator.solution()


def trial(parts: list[Derived], probe: Probe) -> Trial | None:
    """None if the declared problem has no solution here. A formula that is wrong raises NoShortForm."""
    totals, errors, is_constant = np.zeros(3), [0.0], True
    for part, stated in zip(parts, probe.parts, strict=True):
        wanted = optimum(Explicit(stated).problem)
        if np.isnan(wanted):
            return None
        minimum = part.primal.sense * wanted
        primal, with_slacks = _solved(part.primal, probe, wanted, "primal")
        _, values = _solved(part.duality.primal, probe, minimum, "primal without slacks")
        dual, multipliers = _solved(part.dual, probe, wanted, "dual")
        totals += wanted, primal, dual
        is_constant &= all(np.abs(w).max() < POINT_TOLERANCE for x, w in values.items() if x.name == "w")
        at = Evaluator(probe, values | multipliers)
        errors += _condition_errors(part.duality, at, minimum)
        errors += [_error(Evaluator(probe, with_slacks), slack) for slack in part.reduced.slacks]
        errors += [_definition_error(at, g) for g in al.letters(part.primal.formulas, "function")]
    residual = float(np.max(errors))
    if not residual <= POINT_TOLERANCE:
        raise NoShortForm("the optimality conditions that were derived for it failed their numerical check")
    declared, primal, dual = totals.tolist()
    classes = None if probe.sample.rule_columns == 1 else probe.sample.rule_columns
    return Trial(probe.sample.m, probe.values, declared, primal, dual, residual, is_constant, classes)


def _condition_errors(duality: Duality, at: Evaluator, minimum: float) -> list[float]:
    """The relative errors of the Lagrangian and of each optimality condition, at the two solutions."""
    for x in al.letters(duality.lagrangian, "variable", "multiplier"):
        if not x.cases:  # one that has cancelled out may take any value
            at.values.setdefault(x, np.zeros(() if x.domain is al.ONE else len(x.domain.ids(at.probe))))
    errors = [abs(sum(map(at, duality.lagrangian)) - minimum) / (1 + abs(minimum))]
    errors += [_error(at, condition) for _, condition in duality.stationarity]
    errors += [_error(at, condition) for condition in duality.slackness + duality.equations + duality.functions]
    return errors + [_error(at, Relation.of(x, "=", e, x.domain)) for x, e in duality.solved.items()]


def _slacks(at: Evaluator, relation: Relation) -> Any:
    """For each index, by how much the relation holds, relative to the size of its sides."""
    least = inf
    for sign, (a, b) in at.sides(relation):
        slack = b - a if "<" in sign else a - b
        if sign == "=":
            slack = -np.abs(slack)
        least = np.minimum(least, slack / (1 + np.max(np.abs(a)) + np.max(np.abs(b))))
    return least


def _error(at: Evaluator, condition: Relation | Implication | Subgradient) -> float:
    if isinstance(condition, Subgradient):  # p ∈ ∂g(x) says that x is the proximal point of x + p
        x, p, weight = (at.vector(e, condition.domain) for e in (condition.x, condition.p, condition.weight))
        s = p / np.where(weight == 0, 1, weight)
        error = np.where(weight == 0, p, at.function(condition.g).prox(x + s, 1.0) - x)
        return float(np.max(np.abs(error) / (1 + np.abs(x) + np.abs(s))))
    if isinstance(condition, Relation):
        condition = Implication(None, condition)
    applies = _slacks(at, condition.premise) > _CLEARLY if condition.premise else True
    with np.errstate(all="ignore"):
        return float(np.max(np.where(applies, -_slacks(at, condition.conclusion), 0.0), initial=0.0))


def _definition_error(at: Evaluator, letter: Letter) -> float:
    """How far the printed formulas of a loss and of its conjugate are from the function that the trial solved with."""
    named = letter.function
    if named is None or named.pieces or named.body is None:
        return 0.0
    loss = whole_loss(named.loss(at.probe))
    body = named.body.xreplace({x: at(x) for x in named.body.atoms(Letter)})
    points = np.clip(_TEST_POINTS, *loss.domain)
    errors = [abs(float(body.subs(al.T, u)) - loss(u)) / (1 + abs(loss(u))) for u in points if np.isfinite(loss(u))]
    if named.conjugate_body is not None:
        errors.append(conjugates.error(named.conjugate_body, loss.require_convex(), at.probe))
    return float(np.max(errors))


def rule_agrees(reader: Reader, rule: Any, probe: Probe) -> bool:
    """Whether the rule's formulas have the declared rule's values, for random values of the variables."""
    node, columns = rule
    declared, rng, at = node(probe), np.random.default_rng(0), Evaluator(probe)
    for letter, entries, variable in (block for blocks in reader.variables.values() for block in blocks):
        if variable(probe).value is None:
            variable(probe).save_value(rng.uniform(0.5, 1, variable(probe).shape))
        at.values[letter] = np.ravel(variable(probe).value, order="F")[entries(probe)].squeeze()
    for f in reader.functions:
        function = f.function(probe)
        # The letter and the stand-in of a kernel's w differ in length. Three entries fit both, and give them one norm.
        at.values[f.w] = w = np.zeros(len(f.w.domain.ids(probe)))
        w[:3] = rng.standard_normal(len(w[:3]))
        function.w.value = np.r_[w[:3], np.zeros(function.w.size)][: function.w.size]
        if f.b != 0:
            function.b.value = at.values[f.b] = rng.standard_normal()
        for values, points in function.calls:
            if points is None:
                values.value = at(f.at(reader.known.x), reader.known.rows)
    found = declared.value
    return found is not None and all(
        np.allclose(np.ravel(found, order="F")[entries(probe)], at(e, reader.known.rows)) for entries, e in columns
    )
