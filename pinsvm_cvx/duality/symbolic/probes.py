"""Calls of a declaration at several sizes and values, on which its formulas are read and checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any, Generic, TypeVar

import cvxpy as cp
import numpy as np

from pinsvm_cvx.duality.symbolic.tracing import COMPARISONS, Step, Traced
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.atom import LossAtom
from pinsvm_cvx.losses.convex import plq
from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.function import ConvexFunction
from pinsvm_cvx.modeling.declaration import Declaration
from pinsvm_cvx.modeling.expressions import Node, nodes, rewritten
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.reporting.errors import CannotRun

Value = TypeVar("Value")
READING, CHECKING = 4, 4  # so many samples are read, and so many more are kept for the check
EXTREME = range(READING + CHECKING, READING + CHECKING + 3)  # two large and lopsided samples, and the user's own
SLOPE = "slope of the subtracted part"  # the name of the Parameter δ in a convex step
_LONGEST_TUPLE = 9  # each entry of a parameter that is a tuple gets a letter, up to this many
_STEP = 0.1  # of a parameter's size: how far it is moved in the probes that are read
_SHARES = (1.0, 0.3, 0.01)  # of that step, tried in turn until the declaration builds the same problem
_NEXT_TO = 0.003  # the share of the first probe, which decides signs: at the model's own values they may be zero


class PerProbe(Generic[Value]):
    """Something that has a value in each probe, computed once for each."""

    def __init__(self, compute: Callable[..., Value]) -> None:
        self.compute = compute

    def __call__(self, probe: Probe) -> Value:
        if self not in probe.known:
            probe.known[self] = self.compute(probe)
        return probe.known[self]

    def then(self, change: Callable[..., Any]) -> PerProbe[Any]:
        """A function of this value, which is computed once for each probe too."""
        return PerProbe(lambda probe: change(self(probe)))


class Substitute(Loss):
    """What cvxpy is given for a loss that it cannot take: the convex part, or chords of that if it has no cones."""

    def __init__(self, whole: Loss) -> None:
        self.whole, convex = whole, convex_part(whole)
        super().__init__(convex if _has_cones(convex) else _chords(convex), whole.name)


def whole_loss(loss: Loss) -> Loss:
    """The loss that a substitute stands for, and any other as it is."""
    return loss.whole if isinstance(loss, Substitute) else loss


def convex_part(loss: Loss) -> ConvexFunction:
    """The loss itself if it is convex. For a substitute, that of the loss which it stands for."""
    function = whole_loss(loss).function
    return function.convex if isinstance(function, Difference) else function


def _has_cones(function: ConvexFunction) -> bool:
    try:
        function.elementwise(cp.Variable(2))
    except CannotRun:
        return False
    return True


def _chords(function: ConvexFunction) -> ConvexFunction:
    u = np.unique(np.clip(np.linspace(-3, 3, 7), *function.domain))
    slopes = np.diff(function(u)) / np.diff(u)
    return plq.from_lines(np.c_[slopes, function(u[1:]) - slopes * u[1:]]).restrict(*function.domain)


def _solvable(node: Node) -> Node | None:
    """A loss G − H becomes one convex step: G(u) − δu, where δ holds slopes of H at some points."""
    if not isinstance(node, LossAtom) or (node.loss.is_convex and _has_cones(node.loss.require_convex())):
        return None
    u, function = node.args[0], node.loss.function
    atom = LossAtom(u, Substitute(node.loss))
    if not isinstance(function, Difference):
        return atom
    slopes = function.subtracted.subgradient(3 * np.sin(np.arange(u.size)))[0]  # at any spread of points
    inside = np.clip(slopes, *atom.loss.slopes)  # which keeps the step bounded
    return atom - cp.multiply(cp.Parameter(u.shape, SLOPE, value=inside.reshape(u.shape)), u)


def numbers_of(parameters: dict[str, Any]) -> dict[str, float]:
    """The finite numbers among the parameters, under names such as C, loss__tau and quantiles__1."""
    found: dict[str, float] = {}
    for name, value in parameters.items():
        if isinstance(value, Real) and not isinstance(value, bool) and isfinite(value):
            found[name] = value  # type: ignore[assignment]
        found |= {f"{name}__{key}": x for key, x in numbers_of(_inner(value)).items()}
    return found


def _inner(value: Any) -> dict[str, Any]:
    if isinstance(value, Loss):
        return value.get_params(deep=False) or (value.formula.parameters if value.formula else {})
    if isinstance(value, tuple | list) and len(value) <= _LONGEST_TUPLE:
        return {str(k + 1): x for k, x in enumerate(value)}
    return {}


def with_numbers(parameters: dict[str, Any], numbers: dict[str, float]) -> dict[str, Any]:
    """The parameters with some of `numbers_of` replaced."""
    changed = {}
    for name, value in parameters.items():
        own = {key.removeprefix(f"{name}__"): x for key, x in numbers.items() if key.startswith(f"{name}__")}
        inner = with_numbers(_inner(value), own) if own else {}
        if not own:
            changed[name] = numbers.get(name, value)
        elif not isinstance(value, Loss):
            changed[name] = tuple(inner.values())
        elif value.get_params() or not value.formula:
            changed[name] = copy(value).set_params(**inner)
        else:
            formula = replace(value.formula, parameters=inner)
            changed[name] = Loss(formula.function(), value.name, formula).restrict(*value.domain)
    return changed


class Probe:
    """One call of the declaration, in which the parameters named in `values` are traced."""

    def __init__(
        self, declaration: Declaration, sample: Sample, parameters: dict[str, Any], values: dict[str, float]
    ) -> None:
        self.sample, self.values = sample, values
        self.known: dict[PerProbe[Any], Any] = {}
        log: list[Step] = []
        traced: dict[str, float] = {name: Traced.of(x, log) for name, x in values.items()}
        self.statement = declaration.state(sample, with_numbers(parameters, traced))
        whole, done = self.statement.whole, dict[int, Node]()
        self._declared = whole.terms  # `done` goes by the identities of these nodes
        whole.terms = [(weight, rewritten(term, _solvable, done)) for weight, term in whole.terms]
        self.parts, self.log = self.statement.declared_parts(), list(log)

    def nodes(self) -> Iterator[Node]:
        whole = self.statement.whole
        return (node for _, root in (*whole.terms, *whole.constraints) for node in nodes(root))

    @cached_property
    def structure(self) -> list[Any]:
        """Equal for two calls whose expressions differ only in their sizes and constants."""
        return [self.statement.whole.sense, *((type(node), len(node.args)) for node in self.nodes())]

    @cached_property
    def branches_and_structure(self) -> list[Any]:
        """Equal for two calls that also took the same branches on their parameters."""
        steps = [(step.operation, step.operation in COMPARISONS.values() and bool(step.result)) for step in self.log]
        return [*steps, *self.structure]


class Prober:
    """Makes probes of one model. `sample(k)` has another size for each k."""

    def __init__(self, declaration: Declaration, parameters: dict[str, Any], sample: Callable[[int], Sample]) -> None:
        self.declaration, self.parameters, self.sample = declaration, parameters, sample
        self.rng = np.random.default_rng(0)

    def at(self, sample: Sample, values: dict[str, float]) -> Probe:
        return Probe(self.declaration, sample, self.parameters, values)

    def like(self, model: Probe | None, k: int, values: dict[str, float]) -> Probe | None:
        """The probe at these values, unless the declaration refuses them or builds another problem than `model`."""
        try:
            probe = self.at(self.sample(k), values)
        except Exception:  # the user's code may refuse a value in any way
            return None
        return probe if model is None or probe.branches_and_structure == model.branches_and_structure else None

    def moves(self, names: list[str]) -> dict[str, float]:
        """For each of these parameters that can vary, a step from its value that keeps the problem's structure."""
        present, steps = numbers_of(self.parameters), {}
        whole_numbers = [name for name in names if isinstance(present[name], int)]
        start = {name: float(present[name]) for name in names}
        if whole_numbers and not self.like(None, 0, start):  # some are counts
            counts = [name for name in whole_numbers if not self.like(None, 0, {name: start[name]})]
            start = {name: x for name, x in start.items() if name not in counts}
        model = self.like(None, 0, start)
        wanted = {name: _STEP * (abs(x) or 1.0) for name, x in start.items()}
        if self.like(model, 0, {name: x + wanted[name] for name, x in start.items()}):
            return wanted
        for name, x in start.items():
            tried = (share * wanted[name] for share in (1, -1, 0.01, -0.01))
            if step := next((step for step in tried if self.like(model, 0, start | {name: x + step})), None):
                steps[name] = step
        return steps

    def for_reading(self, steps: dict[str, float], extremes: tuple[int, ...]) -> list[Probe] | None:
        """Probes at random values within the steps, and last one at the model's own; None if any is unlike it."""
        present = {name: float(x) for name, x in numbers_of(self.parameters).items() if name in steps}
        if not (actual := self.like(None, 0, present)):
            return None
        probes = []
        for k in (*range(READING), *extremes):
            for share in _SHARES if k else (_NEXT_TO,):
                values = {name: x + share * self.rng.uniform(0.2, 1) * steps[name] for name, x in present.items()}
                if probe := self.like(actual, k, values):
                    probes.append(probe)
                    break
            else:
                return None
        return [*probes, actual]
