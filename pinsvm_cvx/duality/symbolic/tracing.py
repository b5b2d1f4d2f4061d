"""Floats that log the arithmetic and the comparisons that a declaration does with its parameters."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pinsvm_cvx.runtime.arguments import WatchedFloat

ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "power": "pow"}
COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}
_OPERATORS = ARITHMETIC | COMPARISONS | {"negative": "neg"}  # by the name of NumPy's ufunc
_FUNCTIONS = ("sqrt", "exp", "log", "square")
_LIBRARIES = ("cvxpy", "numpy", "scipy", "sklearn", "fractions", "pinsvm_cvx.losses", "pinsvm_cvx.duality")


class Step(NamedTuple):
    operation: str
    operands: tuple[float, ...]
    result: float  # 1 or 0 for a comparison


class Traced(WatchedFloat):
    """A float that logs its operations. What libraries do with it is no part of the model, and is not logged."""

    log: list[Step]

    @classmethod
    def of(cls, value: float, log: list[Step]) -> Traced:
        traced = cls(value)
        traced.log = log
        return traced

    def _logged(self, operation: str, operands: tuple[Any, ...], result: Any) -> Any:
        caller = sys._getframe(2).f_globals.get("__name__", "")  # the module whose code used the operator
        is_internal = caller.startswith(_LIBRARIES) and caller != "pinsvm_cvx.losses.catalogue"
        if is_internal or not isinstance(result, float | bool | np.bool_):
            return result
        if operation in ("maximum", "minimum"):
            self.log.append(Step("le", tuple(map(float, operands)), bool(float(operands[0]) <= float(operands[1]))))
        else:
            self.log.append(Step(operation, tuple(map(float, operands)), float(result)))
        return Traced.of(result, self.log) if isinstance(result, float) else result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*(float(x) if isinstance(x, Traced) else x for x in inputs), **options)
        name = _OPERATORS.get(ufunc.__name__, ufunc.__name__)
        is_known = method == "__call__" and name in (*_OPERATORS.values(), *_FUNCTIONS, "maximum", "minimum")
        return self._logged(name, inputs, result) if is_known else result

    def __neg__(self) -> Any:
        return self._logged("neg", (self,), -float(self))

    def __abs__(self) -> Any:
        return self._logged("maximum", (self, -float(self)), abs(float(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)

    __hash__ = float.__hash__


def _method(name: str, is_reflected: bool) -> Callable[[Traced, Any], Any]:
    def method(self: Traced, other: Any) -> Any:
        if not isinstance(other, int | float | np.integer):
            return NotImplemented
        operands = (other, self) if is_reflected else (self, other)
        return self._logged(name, operands, getattr(operator, name)(*map(float, operands)))

    return method


for _name in (*ARITHMETIC.values(), *COMPARISONS.values()):
    setattr(Traced, f"__{_name}__", _method(_name, False))
for _name in ARITHMETIC.values():
    setattr(Traced, f"__r{_name}__", _method(_name, True))
