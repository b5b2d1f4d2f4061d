"""The cvxpy problem of a model, built from `formulations`, and kept for the next setting of a sweep."""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib import import_module
from math import inf
from types import ModuleType
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.formulations.shared import Dual, Primal
from pinsvm_cvx.kernels import GramSpace, LinearSpace
from pinsvm_cvx.kernels.definite import factor
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.problem import Problem


def formulation(name: str) -> ModuleType:
    return import_module(f"pinsvm_cvx.formulations.{name}")


@dataclass(eq=False)
class Program:
    """A cvxpy problem, the variables that its solution is read from, and its parameters if it is reusable."""

    problem: cp.Problem
    variables: Primal | Dual
    parameters: dict[str, cp.Parameter] = field(default_factory=dict)


def build(problem: Problem, form: str, reusable: bool = False) -> Program:
    """State one form of the problem. A reusable one has C, τ, ε and R as parameters."""
    name, values = problem.model.formulation(bounded=problem.model.R < inf)
    variables = _variables(problem, form)
    state = getattr(formulation(name), form)
    if name == "general":
        return Program(state(variables, problem.C, problem.L, problem.delta), variables)
    if not reusable:
        return Program(state(variables, problem.C, **values), variables)
    parameters = {key: cp.Parameter(name=key) for key in ("C", *values)}
    weights, arguments = problem.C / problem.C.max(), {key: parameters[key] for key in values}
    if form == "primal" or "tau" not in values:
        return Program(state(variables, parameters["C"] * weights, **arguments), variables, parameters)
    # τ·C is a product of parameters, which cvxpy cannot precompile. A variable pinned to C makes it linear.
    C = cp.Variable(len(weights))
    stated = state(variables, C, **arguments)
    pinned = cp.Problem(stated.objective, [*stated.constraints, C == parameters["C"] * weights])
    return Program(pinned, variables, parameters)


def _variables(problem: Problem, form: str) -> Primal | Dual:
    space, y = problem.space.in_memory, problem.y
    if isinstance(space, LinearSpace) and (form == "primal" or space.d < space.m or sparse.issparse(space.X)):
        signed = sparse.diags_array(y) @ space.X
        if form == "primal":
            return Primal(signed, y, problem.fit_intercept)
        return Dual(y, problem.fit_intercept, signed_features=signed)
    K: Array = space.K if isinstance(space, GramSpace) else space.block(np.arange(space.m))
    if form == "primal":
        return Primal(y[:, None] * factor(K), y, problem.fit_intercept)
    return Dual(y, problem.fit_intercept, Q=(K + K.T) * np.outer(y, 0.5 * y))


class Programs:
    """The compiled problems of a sweep over one set of rows."""

    def __init__(self) -> None:
        self._kept: dict[Any, tuple[Array, Program]] = {}

    def get(self, problem: Problem, form: str) -> Program:
        name, values = problem.model.formulation(bounded=problem.model.R < inf)
        key, weights = (name, form, problem.fit_intercept), problem.C / problem.C.max()
        if name == "general":  # the loss decides the problem's structure
            return build(problem, form)
        if key not in self._kept or not np.allclose(self._kept[key][0], weights, rtol=1e-14, atol=0):
            self._kept[key] = weights, build(problem, form, reusable=True)
        program = self._kept[key][1]
        for parameter, value in (values | {"C": problem.C.max()}).items():
            program.parameters[parameter].value = value
        return program
