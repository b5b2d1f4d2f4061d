"""What one call of a declaration returned: checked in the user's own terms, and split into independent parts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import inf, isnan
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import all_of, times
from pinsvm_cvx.modeling.expressions import Evaluator, Node, constant, described, nodes, scalar_multiple, summands
from pinsvm_cvx.modeling.functions import Function, Functions
from pinsvm_cvx.modeling.norms import misuse
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.sublevels import on_arguments
from pinsvm_cvx.reporting.errors import DeclarationError
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.runtime.cvxpy_internals import MulExpression, Sum


@dataclass(eq=False)
class Part:
    """Minimise Σ weight·term under the named constraints. The user's objective is `sense` times that."""

    sample: Sample
    sense: int
    terms: list[tuple[float, cp.Expression]] = field(default_factory=list)
    constraints: list[tuple[str, cp.Constraint]] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    variables: list[cp.Variable] = field(default_factory=list)  # the user's own

    @cached_property
    def nodes(self) -> list[Node]:
        return list(nodes(*(term for _, term in self.terms), *(constraint for _, constraint in self.constraints)))

    @property
    def name(self) -> str:
        return ", ".join(function.name for function in self.functions) or self.variables[0].name()

    def with_bounds_on_arguments(self) -> Part:
        constraints = on_arguments(self.constraints)
        is_same = all(new is old for (_, new), (_, old) in zip(constraints, self.constraints, strict=True))
        return self if is_same else replace(self, constraints=constraints)


class Statement:
    """A convex problem in stand-in variables, and the rule that predicts from its solution."""

    def __init__(self, name: str, H: Functions, returned: Any) -> None:
        if not (isinstance(returned, tuple | list) and len(returned) == 2 and isinstance(returned[0], cp.Problem)):
            raise DeclarationError(
                f"{name} must return a cvxpy Problem and a rule, as in `return cp.Problem(cp.Minimize(cost)), f`."
            )
        self.name, self.H, (problem, self.rule) = name, H, returned
        H.is_stating = False
        sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
        self.whole = whole = Part(H.sample, sense)
        whole.constraints = [(c.label or f"constraint_{k}", c) for k, c in enumerate(problem.constraints)]
        self._spaces = {f.w.id: f.basis for f in H.functions if not f.is_explicit}
        self._check_norms([problem.objective.expr, *problem.constraints])
        for weight, term in summands(problem.objective.expr, sense):
            if (hard := _at_infinite_cost(weight, term)) is not None:
                earlier = len(whole.constraints) - len(problem.constraints)
                whole.constraints.append((f"infinite_cost_{earlier + 1}" if earlier else "infinite_cost", hard <= 0))
            else:
                whole.terms.append((weight, term))
        self._take_variables(problem)
        self._check_numbers()
        self._check_convex()
        self._check_broadcasts()
        self._check_rule()
        self._check_kernel_is_used()

    @property
    def numbers(self) -> list[float]:
        """The problem's scalar constants."""
        scalars = [node.value for node in self.whole.nodes if isinstance(node, cp.Constant) and not node.shape]
        return [weight for weight, _ in self.whole.terms] + scalars

    @property
    def has_empty_expression(self) -> bool:
        return any(isinstance(node, cp.Expression) and 0 in node.shape for node in self.whole.nodes)

    @property
    def may_hold_rows(self) -> bool:
        """Whether the rule may have kept arrays that the declaration was given, which the caller could later change."""
        if isinstance(self.rule, Function):
            return False
        cells = getattr(self.rule, "__closure__", None)
        if cells is None or self.rule.__defaults__:
            return True
        return not all(isinstance(cell.cell_contents, Function | cp.Variable | float | int) for cell in cells)

    def _check_kernel_is_used(self) -> None:
        choice = self.H.sample.choice
        is_chosen = choice.name not in ("linear", "precomputed") and (choice.name, choice.gamma) != ("rbf", "scale")
        if is_chosen and not (self.H.functions or self.H.has_given_kernel):
            raise DeclarationError(f"{self.name} takes no function from H, so its kernel would be ignored.")

    def _check_numbers(self) -> None:
        arrays = [node.value for node in self.whole.nodes if isinstance(node, cp.Constant)]
        arrays = [array.data if sparse.issparse(array) else array for array in arrays]
        if any(isnan(weight) for weight, _ in self.whole.terms) or any(np.isnan(array).any() for array in arrays):
            raise DeclarationError(f"The problem of {self.name} holds NaN, in a weight, a coefficient or a bound.")

    def _text(self, node: Node) -> str:
        return described(node, {"y": self.H.sample.y, "sample_weight": self.H.sample.weight})

    def _check_norms(self, roots: list[Node]) -> None:
        cleared: set[int] = set()
        for root in roots if self._spaces else ():
            if found := misuse(root, self._spaces, root, cleared):
                w, place = found
                raise DeclarationError(
                    f"{self.name} uses {w.name()} in {self._text(place)}. With a kernel, w has no coordinates and may "
                    f"stand only in Euclidean norms, such as cp.sum_squares({w.name()}). For a function whose "
                    "weights have coordinates, use H.expansion."
                )

    def _take_variables(self, problem: cp.Problem) -> None:
        whole, used = self.whole, {variable.id: variable for variable in problem.variables()}
        for function in self.H.functions:
            function.calls = [call for call in function.calls if call[0].id in used]
            own = [variable.id for variable in function.variables if variable.id in used]
            if own:
                whole.functions.append(function)
            for key in own:
                del used[key]
        whole.variables = list(used.values())
        if not whole.functions and not whole.variables:
            raise DeclarationError(f"The problem of {self.name} has no variables.")
        for variable in whole.variables:
            if variable.id < self.H.first_id:
                raise DeclarationError(
                    f"{self.name} uses the variable {variable.name()}, which was made outside it, so every fit would "
                    "overwrite its value. Make it inside the function."
                )
            if variable.attributes["boolean"] or variable.attributes["integer"]:
                raise DeclarationError(f"{self.name} is not convex: {variable.name()} takes whole numbers only.")
        names = [variable.name() for variable in whole.variables]
        for kind, given in (("variables", names), ("constraints", [name for name, _ in whole.constraints])):
            if len(set(given)) < len(given):
                twice = [name for name in given if given.count(name) > 1]
                raise DeclarationError(f"{self.name} has two {kind} named {twice[0]!r}.")
        for parameter in problem.parameters():
            if parameter.value is None:
                raise DeclarationError(
                    f"{self.name} holds the cvxpy Parameter {parameter.name()}, which has no value. "
                    "Make it an argument with a default."
                )

    def _check_convex(self) -> None:
        for weight, term in self.whole.terms:
            if not (term.is_convex() if weight >= 0 else term.is_concave()):
                way = "minimised" if weight >= 0 else "maximised"
                raise self._not_convex(term, f"is {term.curvature.lower()}, and in effect it is {way}")
        for name, constraint in self.whole.constraints:
            if not constraint.is_dcp():
                raise self._not_convex(constraint, f"({name}) does not describe a convex set")

    def _check_broadcasts(self) -> None:
        """A column of m labels times a vector of m values is an m × m matrix, which is hardly ever meant."""
        m = self.H.sample.m
        for node in self.whole.nodes if m > 1 else ():
            if len(node.args) > 1 and getattr(node, "shape", None) == (m, m):
                shapes = {arg.args[0].shape if isinstance(arg, cp.broadcast_to) else arg.shape for arg in node.args}
                if {(m, 1), (m,)} <= shapes:
                    raise DeclarationError(
                        f"{self.name} combines a column of shape ({m}, 1) with a row of shape ({m},) in "
                        f"{self._text(node)}, which gives all {m} × {m} pairs. Use vectors for both; or, if all pairs "
                        "are meant, write the row as v[None, :]."
                    )

    def _not_convex(self, root: Node, otherwise: str) -> DeclarationError:
        """An error that names the smallest expression at fault, or else says `otherwise` of the root."""
        for node in nodes(root):
            if isinstance(node, cp.Expression) and not node.is_dcp() and all(arg.is_dcp() for arg in node.args):
                root, otherwise = node, "is neither convex nor concave by cvxpy's rules"
                if isinstance(node, MulExpression):
                    otherwise = "is a product of variables; write a square as cp.square or cp.sum_squares"
        return DeclarationError(f"{self.name} is not convex: {self._text(root)} {otherwise}.")

    def _check_rule(self) -> None:
        whole, rule = self.whole, self.rule
        solved = {variable.id for variable in whole.variables}
        solved |= {variable.id for function in whole.functions for variable in function.variables}
        rows = whole.sample.X[: 4 if whole.sample.rule_columns == 3 else 3]  # not square, so a transposed rule shows
        if isinstance(rule, Function):
            functions, variables, shape = [rule], [], (rows.shape[0],)
        elif callable(rule):
            result = rule(rows)
            if not isinstance(result, cp.Expression):
                raise DeclarationError(
                    f"The rule of {self.name} must give a cvxpy expression, not {type(result).__name__}. "
                    "Write it with cvxpy's atoms, such as cp.abs and cp.vstack."
                )
            self._check_norms([result])
            called, shape = self.H.in_the_rule, result.shape
            functions = [called[variable.id] for variable in result.variables() if variable.id in called]
            variables = [variable for variable in result.variables() if variable.id not in called]
        else:
            raise DeclarationError(
                f"The rule of {self.name} must be one of its functions, such as f, or `lambda Z: ...`; "
                f"it is of type {type(rule).__name__}."
            )
        n, columns = rows.shape[0], whole.sample.rule_columns
        if shape[:1] != (n,) or len(shape) > 2 or columns not in (None, int(np.prod(shape[1:]))):
            wanted = f"a column for each of the {columns} classes" if columns and columns > 1 else "a value"
            raise DeclarationError(
                f"The rule of {self.name} must give each row {wanted}. For {n} rows its shape is {shape}."
            )
        unsolved = [function.name for function in functions if function not in whole.functions or not function.calls]
        unsolved += [variable.name() for variable in variables if variable.id not in solved]
        if unsolved:
            raise DeclarationError(f"The rule of {self.name} uses {unsolved[0]}, which its problem does not solve for.")

    def parts(self) -> list[Part]:
        """The parts as they are solved, with each bound on a loss restated as one on its argument."""
        return [part.with_bounds_on_arguments() for part in self.declared_parts()]

    def declared_parts(self) -> list[Part]:
        """The smallest problems that share no variable."""
        whole = self.whole
        if len(whole.functions) < 2:
            return [whole]
        connected: dict[int, set[int]] = {}  # for each variable's id, the ids of all those in its part

        def join(variables: list[cp.Variable]) -> None:
            joined = set().union(*(connected.get(variable.id, {variable.id}) for variable in variables))
            connected.update(dict.fromkeys(joined, joined))

        for f in whole.functions:
            join(f.variables)
        for _, node in (*whole.terms, *whole.constraints):
            join(node.variables())
        parts: dict[int, Part] = {}

        def part_with(variables: list[cp.Variable]) -> Part:
            first = variables[0] if variables else whole.functions[0].w  # a constant goes with the first function
            key = min(connected.get(first.id, {first.id}))
            return parts.setdefault(key, Part(whole.sample, whole.sense))

        for f in whole.functions:
            part_with(f.variables).functions.append(f)
        for variable in whole.variables:
            part_with([variable]).variables.append(variable)
        for weight, term in whole.terms:
            part_with(term.variables()).terms.append((weight, term))
        for name, constraint in whole.constraints:
            part_with(constraint.variables()).constraints.append((name, constraint))
        return list(parts.values())


@np.errstate(invalid="ignore")
def _at_infinite_cost(weight: float, term: cp.Expression) -> cp.Expression | None:
    """The entries that a term weights by +inf, as C = inf does to the slacks. They must then not be positive."""
    weights: Any = weight  # inf times a weight of 0 is NaN, which is refused afterwards
    while not term.is_constant():
        if isinstance(term, Sum):
            term = term.args[0]
        elif multiple := scalar_multiple(term):
            weights, term = weights * multiple[0], multiple[1]
        elif isinstance(term, MulExpression) and term.args[0].shape == term.args[1].shape and term.args[0].ndim == 1:
            given, term = term.args if term.args[0].is_constant() else term.args[::-1]
            if not given.is_constant():
                return None
            weights = times(weights, constant(given))
        elif all_of(weights == inf):
            return term
        else:
            return -term if all_of(weights == -inf) else None
    return None


def predicted(rule: Any, Z: Any) -> Array:
    """The values of a fitted rule."""
    if isinstance(rule, Function) and rule.fitted:
        return rule.fitted(Z)
    with np.errstate(all="ignore"):
        return np.asarray(dense(Evaluator()(rule(Z))), float)
