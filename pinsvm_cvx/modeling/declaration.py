"""A user's function as a model: its arguments, and the dual that may be attached to it."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pinsvm_cvx.losses.atom import declaring
from pinsvm_cvx.modeling.functions import STAND_IN_LENGTH, Functions, OtherWidth
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.statement import Statement
from pinsvm_cvx.reporting.errors import DeclarationError
from pinsvm_cvx.runtime.caching import cached_property

_Parameter = inspect.Parameter


class _WatchedLabels(np.ndarray):
    """A view of y that records each single value in `y == value`. Arrays computed from it record nothing."""

    compared_with: list[Any] | None = None

    def __eq__(self, other: Any) -> Any:
        if self.compared_with is not None and np.isscalar(other):
            self.compared_with.append(other)
        return np.asarray(self) == other


@dataclass(eq=False)
class Declaration:
    """function(H, X, y, *parameters, *, data) returns a cvxpy problem and a rule. A detector's has no y.

    Attributes
    ----------
    parameters
        The hyper-parameters.
    data
        The arguments that `fit` takes besides X, y and sample_weight.
    """

    function: Callable[..., Any]
    name: str
    takes_y: bool
    parameters: list[_Parameter]
    data: list[str]
    takes_weights: bool
    _free_of_length: set[int] = field(default_factory=set)  # the node counts of statements that passed that check

    @classmethod
    def of(cls, function: Callable[..., Any], takes_y: bool) -> Declaration:
        leading = ["H", "X", "y"] if takes_y else ["H", "X"]
        if not inspect.isfunction(function):
            raise TypeError(f"A model is declared by a function of ({', '.join(leading)}), not by {function!r}.")
        name, arguments = function.__name__, list(inspect.signature(function).parameters.values())
        first, rest = arguments[: len(leading)], arguments[len(leading) :]
        if sum(a.kind <= a.POSITIONAL_OR_KEYWORD and a.default is a.empty for a in first) < len(leading):
            raise DeclarationError(f"{name} must begin with the arguments {', '.join(leading)}, without defaults.")
        parameters, data, takes_weights = [], [], False
        for argument in rest:
            if argument.kind not in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
                raise DeclarationError(f"{name} must name each of its arguments, and cannot take {argument}.")
            if argument.name == "y":
                raise DeclarationError(f"{name} is a detector, which takes no y.")
            if argument.name == "sample_weight":
                takes_weights = True
            elif argument.kind == argument.KEYWORD_ONLY and argument.default is argument.empty:
                data.append(argument.name)
            else:
                parameters.append(argument)
        return cls(function, name, takes_y, parameters, data, takes_weights)

    def state(self, sample: Sample, parameters: dict[str, Any]) -> Statement:
        """Call the function with stand-ins for its functions' values. No kernel is evaluated."""
        lengths: dict[str, int] = {}
        while True:
            H = Functions(sample, lengths)
            try:
                statement = Statement(self.name, H, self.call(self.function, H, parameters))
            except OtherWidth as other:
                name, width = other.args
                lengths[name] = width
                continue
            except Exception as error:  # cvxpy raises bare ones too
                self._check_labels(H, parameters)
                if not isinstance(error, DeclarationError):
                    self._look_for_misused_weights(H, parameters)
                raise
            if H.has_empty_call or statement.has_empty_expression:
                self._check_labels(H, parameters)
            self._check_free_of_length(statement, parameters)
            return statement

    def _check_labels(self, H: Functions, parameters: dict[str, Any]) -> None:
        """Refuse a two-class declaration that compares y with a label which no row can have, as X[y == 0] does.

        This takes a second call, so it is done only after an error or an empty selection of rows.
        """
        sample = H.sample
        if not (sample.has_two_classes and isinstance(sample.y, np.ndarray)):
            return
        y = sample.y.view(_WatchedLabels)
        y.compared_with = []
        with suppress(Exception):  # only the comparisons matter
            self.call(self.function, Functions(replace(sample, y=y), H.lengths), parameters)
        if wrong := [label for label in y.compared_with if label not in (-1, 1)]:
            raise DeclarationError(
                f"{self.name} compares y with {wrong[0]}, which selects no rows. Inside a classifier's declaration "
                "the labels are always −1 and +1, whatever fit was given. Write y == -1 and y == 1."
            )

    @cached_property
    def reads_weights(self) -> bool:
        """Whether the function's body mentions sample_weight."""
        steps = dis.get_instructions(inspect.unwrap(self.function))
        names = (name for step in steps for name in (step.argval if type(step.argval) is tuple else [step.argval]))
        return any(name in ("sample_weight", "locals") for name in names)

    def _check_free_of_length(self, statement: Statement, parameters: dict[str, Any]) -> None:
        """The length of a kernel's w is made up, so a problem whose numbers change with it means nothing."""
        H, node_count = statement.H, len(statement.whole.nodes)
        names = _without_coordinates(H)
        if not names or node_count in self._free_of_length:
            return

        def numbers(length: int) -> list[float]:
            again = _with_length(H, length)
            return Statement(self.name, again, self.call(self.function, again, parameters)).numbers

        # The second test excuses a declaration that draws random numbers, which differ in every call.
        if numbers(STAND_IN_LENGTH + 1) != statement.numbers and numbers(STAND_IN_LENGTH) == statement.numbers:
            raise DeclarationError(
                f"{self.name} depends on the length of {names[0]}.w, as a mean of its entries does. With a kernel, w "
                "has no coordinates. For a function whose weights have coordinates, use H.expansion."
            )
        self._free_of_length.add(node_count)

    def _look_for_misused_weights(self, H: Functions, parameters: dict[str, Any]) -> None:
        """Code such as X @ f.w fails on the made-up length of a kernel's w, with cvxpy's message about shapes.

        With a length that fits, the code runs, and `Statement` raises an error that names the true cause.
        """
        if not _without_coordinates(H):
            return
        for length in reversed(H.sample.X.shape):
            again = _with_length(H, length)
            try:
                returned = self.call(self.function, again, parameters)
            except Exception:
                continue
            Statement(self.name, again, returned)

    def call(self, function: Callable[..., Any], H: Functions, parameters: dict[str, Any]) -> Any:
        """Call the declaration, or a function attached to it, with those of the arguments that it names."""
        sample = H.sample
        named = parameters | dict.fromkeys(self.data) | sample.data  # data that was left out is None
        named |= {"sample_weight": sample.weight} if self.takes_weights else {}
        if function is not self.function:
            named = taken_by(function, named)
        with declaring(), np.errstate(invalid="ignore"):  # C = inf times a weight of 0 is caught afterwards
            return function(H, sample.X, sample.y, **named) if self.takes_y else function(H, sample.X, **named)


def _without_coordinates(H: Functions) -> list[str]:
    """The names of the functions whose w lies in a kernel's feature space."""
    return [function.name for function in H.functions if not function.is_explicit]


def _with_length(H: Functions, length: int) -> Functions:
    """A new H, in which each such w has this length."""
    return Functions(H.sample, H.lengths | dict.fromkeys(_without_coordinates(H), length))


def taken_by(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of the arguments that the function takes."""
    taken = inspect.signature(function).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in taken.values())
    return {name: value for name, value in arguments.items() if takes_any or name in taken}
