"""A dual that the user wrote by hand: solved in place of the derived one, or beside it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.duality.program import Program
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.declaration import Declaration
from pinsvm_cvx.modeling.functions import Functions
from pinsvm_cvx.modeling.reader import Reading
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.reporting.errors import DeclarationError, SolverFailure
from pinsvm_cvx.solvers import Options, cvxpy_route
from pinsvm_cvx.solvers.backends import backend

Discrepancy = tuple[str, str]
_COEFFICIENT_ERROR = 1e-2  # in f, relative to its size: an objective that is right to 1e-6 fixes f only to about 1e-3


@dataclass(eq=False)
class HandDual:
    """The problem and, if it came with them, the coefficients c of w = Σ c_i φ(x_i)."""

    problem: cp.Problem
    c: cp.Expression | None
    sign: int

    @classmethod
    def of(
        cls, function: Callable[..., Any], declaration: Declaration, sample: Sample, parameters: dict, sense: int
    ) -> HandDual | None:
        """None where the function returns None, which it may for values that it does not cover."""
        returned = declaration.call(function, Functions(sample, {}), parameters)
        if returned is None:
            return None
        problem, c = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, None)
        if not isinstance(problem, cp.Problem) or not (c is None or getattr(c, "shape", None) == (sample.m,)):
            raise DeclarationError(
                f"The dual of {declaration.name} must return a cvxpy Problem, or that and the cvxpy vector c for "
                "which w = Σ c_i φ(x_i)."
            )
        if not problem.is_dcp():
            raise DeclarationError(
                f"The dual of {declaration.name} is not convex by cvxpy's rules. Write its quadratic term as "
                "H.norm_squared(lam, y)."
            )
        # Papers often negate the dual, so that it is minimised as the primal is.
        is_negated = isinstance(problem.objective, cp.Minimize) == (sense > 0)
        return cls(problem, c, -1 if is_negated else 1)

    def program(self, reading: Reading) -> Program:
        """For a model with a plain reading and one loss, whose whole solution follows from c."""
        c, y = self.c, reading.form.y
        assert c is not None
        return Program(self.problem, lambda: Solution(None, None, y * c.value), self.sign)

    def discrepancies(self, certificate: Any, options: Options, g: Callable[[Array], Any]) -> tuple[Discrepancy, ...]:
        """Solve it, ever more accurately, and say how it differs from the model that has this certificate.

        g(c) gives w·φ on the training rows twice: for that model, and for the coefficients c.
        """
        options = replace(options, solver="clarabel") if options.may_be_native else options
        entry = backend(options.solver)
        found: tuple[Discrepancy, ...] = ()
        program = Program(self.problem, lambda: Solution(None, None, np.empty(0)), self.sign)
        for accuracy, further in entry.attempts(options.tol):
            settings = entry.options(accuracy, None, self.problem.size_metrics.num_scalar_data, False)
            try:
                cvxpy_route.run(program, entry, options, settings | further | options.solver_options)
            except SolverFailure as error:
                found = found or ((cvxpy_route.BY_HAND, f"The dual written by hand has no solution: {error}."),)
                continue
            found = cvxpy_route.value_by_hand(certificate, program, accuracy)
            if not found and self.c is not None:
                derived, own = g(self.c.value)
                size = max(np.abs(derived).max(), _COEFFICIENT_ERROR)
                if np.abs(own - derived).max() > _COEFFICIENT_ERROR * size:
                    found = (cvxpy_route.OTHER_COEFFICIENTS,)
            if not found and accuracy <= options.tol / 10:
                break
        return found
