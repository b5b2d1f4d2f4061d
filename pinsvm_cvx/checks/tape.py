"""A cvxpy problem's expressions, evaluated and linearised at the values that its variables hold."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.checks.jacobians import Matrix, as_node, flat, is_smooth, jacobians, kind, matrix, places
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.trees.expression import nonnegative_args
from pinsvm_cvx.modeling.linear_atoms import reduced_entries
from pinsvm_cvx.runtime.cvxpy_internals import AffAtom

FLOOR_SHARE = 1e-3  # a variable that is all zeros is judged at this share of its natural unit
NEAR_SHARE = 1e-2  # a kink or an unstated bound this close, relative to its terms, may carry a multiplier


@dataclass(eq=False)
class Step:
    """One node of the expressions.

    `size` is the scale against which an error in `value` is judged: the root of the sum of the squares of its terms. A
    sum of absolute values would grow with the dimension, and hide errors. `squares` holds the squared entries of the
    Jacobians. To each is added the squared change that curvature causes over a distance of `size`, so that it stays
    positive where a gradient vanishes. `x` has the values of all the arguments, and `inputs` the steps of those that
    are not constant.
    """

    expression: cp.Expression
    value: Array
    inputs: list["Step"] = field(default_factory=list)
    x: list[Any] = field(default_factory=list)
    jacobians: list[Matrix] = field(default_factory=list)
    squares: list[Matrix] = field(default_factory=list)
    size: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def is_affine(self) -> bool:
        return isinstance(self.expression, AffAtom)

    @property
    def varying(self) -> list[int]:
        return [j for j, arg in enumerate(self.expression.args) if not arg.is_constant()]


class Kink:
    """A maximum, minimum or Euclidean norm, with a chosen subgradient.

    Entry i reduces `pieces[i]`. Its subgradient is `weights[i]`, which lies in the simplex (the unit ball, for
    a norm), and can be chosen where `free[i]` says so.
    """

    def __init__(self, step: Step) -> None:
        atom, name = step.expression, kind(step.expression)
        self.step, self.is_norm, self.sign = step, name == "pnorm", -1 if name in ("min", "minimum") else 1
        # A source (j, at, factor) says that factor·argument_j[at] gives some pieces of each entry.
        if name in ("maximum", "minimum"):
            self.sources = [(j, places(arg, atom.shape)[:, None], 1.0) for j, arg in enumerate(atom.args)]
        elif name == "abs":
            self.sources = [(0, np.arange(atom.size)[:, None], factor) for factor in (1.0, -1.0)]
        else:
            self.sources = [(0, reduced_entries(atom), 1.0)]
        self.pieces = np.hstack([factor * flat(step.x[j])[at] for j, at, factor in self.sources])
        self.gaps = self.sign * (step.value[:, None] - self.pieces)
        lengths = np.where(step.value > 0, step.value, 1.0)[:, None]
        self.free = np.zeros(self.pieces.shape, dtype=bool)
        self.choose(self.pieces / lengths if self.is_norm else _nearest_piece(self.gaps))

    def largest_piece(self) -> Array:
        """For each entry, the largest size among its pieces."""
        sizes = dict(zip(self.step.varying, (source.size for source in self.step.inputs), strict=True))
        return np.hstack([sizes[j][at] for j, at, _ in self.sources if j in sizes]).max(axis=1)

    def find_free(self, within: float) -> None:
        """Free the pieces that are `within` this share of their size from the entry's value."""
        distance = within * self.largest_piece()[:, None]
        if self.is_norm:
            self.free[:] = self.step.value[:, None] <= distance
            self.choose(self.weights)
        else:
            near = self.gaps <= distance
            self.free = near & (near.sum(axis=1, keepdims=True) > 1)

    def choose(self, weights: Array) -> None:
        """Make these weights the step's subgradient."""
        self.weights = weights
        rows, height = np.arange(len(weights))[:, None], len(weights)
        self.step.jacobians = self.spread(weights, rows, height)
        self.step.squares = [J * J for J in self.step.jacobians]
        if self.is_norm and len(self.step.size):
            self.step.squares = self.spread(weights**2 + self._turning() ** 2, rows, height)

    def _turning(self) -> Array:
        """How far a norm's gradient turns as its argument moves by its size."""
        sizes = self.step.inputs[0].size[self.sources[0][1]]
        return np.where(self.free, 0.0, sizes / self.step.value[:, None])

    def spread(self, weights: Array, rows: Array, height: int) -> list[Matrix]:
        """For each varying argument, a matrix with each piece's weight in the given row and its entry's column."""
        arg = np.hstack([np.full(at.shape, j) for j, at, _ in self.sources])
        columns = np.hstack([at for _, at, _ in self.sources])
        entries = weights * np.hstack([np.full(at.shape[1], factor) for _, at, factor in self.sources])
        rows, sizes = np.broadcast_to(rows, arg.shape), [arg.size for arg in self.step.expression.args]
        chosen = [(j, (arg == j) & (entries != 0)) for j in self.step.varying]
        return [matrix(entries[k], rows[k], columns[k], (height, sizes[j])) for j, k in chosen]

    def shortfall(self) -> Array:
        """How far the linearisation with the chosen weights lies from each entry's value."""
        return np.abs(self.step.value - (self.weights * self.pieces).sum(axis=1))


def _nearest_piece(gaps: Array) -> Array:
    return 1.0 * (np.arange(gaps.shape[1]) == gaps.argmin(axis=1)[:, None])


def _in_known_atoms(atom: cp.Expression) -> cp.Expression:
    """The same function, written in atoms whose derivatives `jacobians` knows."""
    match kind(atom):
        case "norm1":
            return cp.sum(cp.abs(atom.args[0]), atom.axis, keepdims=atom.keepdims)
        case "norm_inf":
            return cp.max(cp.abs(atom.args[0]), atom.axis, keepdims=atom.keepdims)
        case "log1p":
            return cp.log(1 + atom.args[0])
        case "kl_div":
            return cp.rel_entr(*atom.args) - atom.args[0] + atom.args[1]
    return atom


def value_of(expression: cp.Expression) -> Any:
    if getattr(expression, "sparse_idx", None) is None:
        return expression.value
    with warnings.catch_warnings(action="ignore"):  # cvxpy discourages dense values of sparse variables
        return expression.value


class Tape:
    """The steps of some expressions, each after its inputs.

    Attributes
    ----------
    has_gradient, has_every_subgradient
        Whether each atom gave a subgradient, and whether its others, if any, can be chosen.
    domains
        The steps that must not be negative because of the atoms that they stand in.
    units
        For each variable, its largest entry, or its natural unit if that is larger.
    """

    def __init__(self, expressions: Iterable[cp.Expression]) -> None:
        self.steps: list[Step] = []
        self.variables: list[Step] = []
        self.kinks: list[Kink] = []
        self.domains: list[Step] = []
        self.has_gradient = self.has_every_subgradient = True
        self._known: dict[int, tuple[cp.Expression, Step]] = {}
        for expression in expressions:
            self[expression]
        self._measure()

    def __getitem__(self, expression: cp.Expression) -> Step:
        if id(expression) not in self._known:
            plain = expression if expression.is_constant() else _in_known_atoms(expression)
            self._known[id(expression)] = expression, self._step(plain)
        return self._known[id(expression)][1]

    def _step(self, atom: cp.Expression) -> Step:
        if atom.is_constant() or not atom.args:
            step = Step(atom, flat(value_of(atom)))
            if not atom.is_constant():
                self.variables.append(step)
        else:
            step = self._atom(atom)
        if np.iscomplexobj(step.value):
            self.has_gradient = False
        self.steps.append(step)
        return step

    def _atom(self, atom: cp.Expression) -> Step:
        name = kind(atom)
        if name in ("suppfunc", "partialproblem", "indicator", "perspective"):  # these hold problems of their own
            self.has_gradient = False
            return Step(atom, flat(atom.value), [self[variable] for variable in atom.variables()])
        x = [value_of(arg) if arg.is_constant() else self[arg].value.reshape(arg.shape, order="F") for arg in atom.args]
        if (node := as_node(atom)) and nonnegative_args(node):
            self.domains += [self[arg] for arg in atom.args if not arg.is_constant() and not arg.is_nonneg()]
            x = [np.maximum(x_j, 1e-100) for x_j in x]  # solvers overstep a little, which counts as infeasibility
        step = Step(atom, flat(atom.numeric(x)), x=x)
        step.inputs = [self[atom.args[j]] for j in step.varying]
        if any(map(np.iscomplexobj, x)):
            self.has_gradient = False
        elif name in ("abs", "maximum", "minimum", "max", "min") or (name == "pnorm" and atom.p == 2):
            self.kinks.append(Kink(step))
        else:
            step.jacobians = jacobians(atom, x, step.varying) or []
            step.squares = [J * J for J in step.jacobians]
            self.has_gradient &= bool(step.jacobians)
            self.has_every_subgradient &= is_smooth(atom)
        return step

    def _measure(self) -> None:
        """Give each variable its unit and each step its size, and free the kinks that are nearly reached."""
        largest = {step: float(np.abs(step.value).max(initial=0)) for step in self.variables}
        overall, inverse_unit = max([1.0, *largest.values()]), self._inverse_units()
        self.units = {step: max(largest[step], 1 / max(inverse_unit[step], 1 / overall)) for step in self.variables}
        kinks = {kink.step: kink for kink in self.kinks}
        for step in self.steps:
            if step in self.units:
                step.size = np.full(len(step.value), max(largest[step], FLOOR_SHARE * self.units[step]))
            elif step.squares:
                inputs = zip(step.squares, step.inputs, strict=True)
                step.size = np.sqrt(np.abs(step.value) ** 2 + sum(J @ source.size**2 for J, source in inputs))
                if is_smooth(step.expression) and not step.is_affine:
                    self._add_curvature(step)
            else:
                step.size = np.abs(step.value) + max((source.size.max() for source in step.inputs), default=0.0)
            if step in kinks:  # pos(u) is 0 for u < 0, but is still measured in the units of u
                step.size = np.maximum(step.size, kinks[step].largest_piece())
        for kink in self.kinks:
            kink.find_free(NEAR_SHARE)

    def _inverse_units(self) -> dict[Step, float]:
        """For each step, 1 over its natural unit: the least change that is as large as a constant it is added to."""
        inverse_unit = dict.fromkeys(self.steps, 0.0)
        for step in reversed(self.steps):
            if kind(step.expression) == "addexpression":
                constants = [np.abs(flat(x_j)).max() for j, x_j in enumerate(step.x) if j not in step.varying]
                inverse_unit[step] = max([inverse_unit[step], *(1 / constant for constant in constants if constant)])
            if step.is_affine and inverse_unit[step]:
                for J, source in zip(step.squares, step.inputs, strict=False):
                    inverse_unit[source] = max(inverse_unit[source], inverse_unit[step] * np.sqrt(J.max()))
        return inverse_unit

    @staticmethod
    def _add_curvature(step: Step, h: float = 1e-3) -> None:
        """Add to a step's `squares` how its Jacobians change, by a difference over the share h of its inputs' sizes."""
        x = list(step.x)
        for j, source in zip(step.varying, step.inputs, strict=True):
            x[j] = x[j] + h * source.size.reshape(np.shape(x[j]), order="F")
        if moved := jacobians(step.expression, x, step.varying):
            step.squares = [J * J + ((J2 - J) / h) ** 2 for J, J2 in zip(step.jacobians, moved, strict=True)]

    def steepest(self, step: Step) -> dict[Step, Any]:
        """The size of a scalar step's gradient if every piece of every kink counted, reached or not."""
        chosen = [kink.weights for kink in self.kinks]
        for kink in self.kinks:
            kink.choose(np.ones(kink.pieces.shape))
        slopes = self.backpropagate([(step, np.ones(1))], magnitudes=True)
        for kink, weights in zip(self.kinks, chosen, strict=True):
            kink.choose(weights)
        return slopes

    def backpropagate(self, seeds: Iterable[tuple[Step, Any]], magnitudes: bool = False) -> dict[Step, Any]:
        """The gradient of Σ seed·step with respect to each step, or else the size of its terms."""
        adjoints: dict[Step, Any] = {}

        def add(step: Step, adjoint: Any) -> None:
            adjoints[step] = adjoints[step] + adjoint if step in adjoints else adjoint

        for step, seed in seeds:
            add(step, seed**2 if magnitudes else seed)
        for step in reversed(self.steps):
            if step in adjoints:
                for J, source in zip(step.squares if magnitudes else step.jacobians, step.inputs, strict=False):
                    add(source, J.T @ adjoints[step])
        return {step: np.sqrt(square) for step, square in adjoints.items()} if magnitudes else adjoints
