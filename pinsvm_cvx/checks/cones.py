"""Each kind of cvxpy constraint as a point in a cone, with a multiplier in the dual cone."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.checks.jacobians import flat
from pinsvm_cvx.checks.tape import Step, Tape
from pinsvm_cvx.losses.convex.bisection import bisect
from pinsvm_cvx.losses.function import Array

_LINEAR = {"Equality": 1, "Zero": 1, "Inequality": 1, "NonPos": 1, "NonNeg": -1}  # their signs in the Lagrangian
_CONES = ("SOC", "RSOC", "PSD", "ExpCone", "PowCone3D", "PowConeND")


def _kind(constraint: cp.Constraint) -> str:
    name = type(constraint).__name__.removesuffix("Approx")
    if name not in (*_LINEAR, *_CONES):
        raise ValueError(f"cvxpy gives no multipliers for {name} constraints, so there are no KKT conditions to check.")
    return name


def expressions(constraint: cp.Constraint) -> list[cp.Expression]:
    return [constraint.expr] if _kind(constraint) in _LINEAR else constraint.args


def hermitian_part(entries: Array, shape: tuple[int, ...]) -> Array:
    A = entries.reshape(shape, order="F")
    return (A + np.conj(np.swapaxes(A, -1, -2))) / 2


def ratio(amount: Any, size: Any) -> float:
    """The largest amount / size. 0/0 counts as 0, and NaN as infinite."""
    ratios = np.where(amount == 0, 0.0, amount / np.asarray(size, dtype=float))
    return float(np.max(np.where(np.isnan(ratios), np.inf, ratios), initial=0.0))


class Condition:
    """A constraint at the tape's point. The Lagrangian holds sign·⟨multipliers, steps⟩."""

    def __init__(self, constraint: cp.Constraint, tape: Tape) -> None:
        self.constraint, self.kind = constraint, _kind(constraint)
        self.sign = _LINEAR.get(self.kind, -1)
        self.steps = [tape[expression] for expression in expressions(constraint)]
        duals = [variable.value for variable in constraint.dual_variables]
        self.multipliers = [] if any(dual is None for dual in duals) else [flat(dual) for dual in duals]

    def seeds(self) -> list[tuple[Step, Array]]:
        """Each of its expressions with its coefficient in the Lagrangian."""
        multipliers = self.multipliers
        if self.kind in _LINEAR and not self.steps[0].expression.is_affine():
            multipliers = [np.maximum(multipliers[0], 0)]  # so that the Lagrangian stays convex
        return [(step, self.sign * multiplier) for step, multiplier in zip(self.steps, multipliers, strict=True)]

    def primal_violation(self) -> float:
        values, sizes = [step.value for step in self.steps], [step.size for step in self.steps]
        if self.kind in ("Equality", "Zero"):
            return ratio(np.abs(values[0]), sizes[0])
        if self.kind in _LINEAR:
            return ratio(np.maximum(self.sign * values[0], 0), sizes[0])
        size = sizes[0].max() if self.kind == "PSD" else self._columns(sizes).max(axis=0)
        return ratio(self._outside(values, dual=False), size)

    def dual_violation(self, objective: float) -> float:
        """Relative to the largest multiplier, or to one that would be worth `objective` if all are negligible."""
        if self.kind in ("Equality", "Zero"):
            return 0.0
        largest = max(np.abs(multiplier).max(initial=0) for multiplier in self.multipliers)
        outside = np.maximum(-self.multipliers[0], 0) if self.kind in _LINEAR else self._outside(self.multipliers, True)
        return ratio(outside, largest + objective / sum(step.size.sum() for step in self.steps))

    def slackness(self) -> float:
        """This constraint's part of the duality gap."""
        if self.kind in ("Equality", "Zero"):
            return 0.0
        products = [
            np.where(dual == 0, 0.0, (np.conj(dual) * step.value).real)  # a bound of inf has infinite slack
            for dual, step in zip(self.multipliers, self.steps, strict=True)
        ]
        if self.kind == "PSD":
            return float(abs(products[0].sum()))
        return float(np.abs(products[0] if self.kind in _LINEAR else self._columns(products).sum(axis=0)).sum())

    def _columns(self, parts: list[Array]) -> Array:
        """One column for each cone of the constraint."""
        count, by_rows = self.constraint.num_cones(), getattr(self.constraint, "axis", 0) == 1
        return np.vstack([part.reshape(-1, count, order="C" if by_rows else "F") for part in parts])

    def _outside(self, parts: list[Array], dual: bool) -> Array:
        """How far each point must move along a fixed inward direction to enter the cone, or its dual."""
        if self.kind == "PSD":
            return np.maximum(-np.linalg.eigvalsh(hermitian_part(parts[0], self.steps[0].expression.shape)), 0)
        z = self._columns(parts)
        if self.kind == "RSOC":
            z = np.vstack([(z[0] + z[1]) / np.sqrt(2), (z[0] - z[1]) / np.sqrt(2), z[2:]])
        if self.kind in ("SOC", "RSOC"):
            return np.maximum(np.linalg.norm(z[1:], axis=0) - z[0], 0)
        if self.kind == "ExpCone":
            x, y, z = (-z[1], -z[0], np.e * z[2]) if dual else z
            return _least(lambda t: (y + t > 0) & (z + t > 0) & (x - t <= (y + t) * np.log((z + t) / (y + t))))
        alpha = flat(self.constraint.alpha.value)
        alpha = self._columns([alpha, 1 - alpha] if self.kind == "PowCone3D" else [alpha])
        W = z[:-1] / alpha if dual else z[:-1]
        return _least(lambda t: np.all(W + t >= 0, axis=0) & (np.prod((W + t) ** alpha, axis=0) >= np.abs(z[-1])))


def _least(inside: Callable[[Array], Array]) -> Array:
    """The least t ≥ 0 at which each point is inside, to within a few percent."""
    there = inside(np.zeros(1))
    return np.zeros(1) if there.all() else np.where(there, 0.0, bisect(inside, 0.0 * there, 1e150, steps=16)[1])
